"""Writes down the speech in a WAV file, with Whisper, whose caches stay in the engine.

    pip install tokenizers
    python examples/transcribe.py whisper recording.wav

The folder comes from Optimum, which has packages of its own:

    optimum-cli export onnx -m openai/whisper-tiny whisper

It takes 30 seconds at a time, so a word that lies across such a cut may come out wrong.
"""

import argparse
import json
import wave
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

import headrace as hr
from detect_voice import RATE, read_sound

Floats = NDArray[np.float32]

# Takes the next tokens, and gives the logits of the one after them.
Decoder = Callable[[list[int]], Floats]

CHUNK = 30 * RATE
WINDOW = 400
HOP = 160


def mel_filters(count: int) -> Floats:
    """Triangles of equal area on Slaney's scale, which is linear up to 1 kHz, or 15 mels."""
    step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(RATE / 2 / 1000) / step, count + 2)
    edges = np.where(mels < 15, mels * 1000 / 15, 1000 * np.exp((mels - 15) * step))

    frequencies = np.fft.rfftfreq(WINDOW, 1 / RATE)
    corners = np.lib.stride_tricks.sliding_window_view(edges, 3)
    return np.array([np.interp(frequencies, x, [0, 2 / (x[2] - x[0]), 0]) for x in corners], "f")


def log_mel_spectrogram(sound: Floats, bands: int) -> Floats:
    """Of up to 30 seconds, as [1, bands, 3000]."""
    padded = np.pad(np.pad(sound, (0, CHUNK - len(sound))), WINDOW // 2, mode="reflect")
    frames = np.lib.stride_tricks.sliding_window_view(padded, WINDOW)[:CHUNK:HOP]
    power = abs(np.fft.rfft(frames * np.hanning(WINDOW + 1)[:-1].astype(np.float32))) ** 2

    levels = np.log10(np.maximum(mel_filters(bands) @ power.T, 1e-10))
    return np.asarray((np.maximum(levels, levels.max() - 8)[None] + 4) / 4, np.float32)


class Whisper:
    def __init__(self, folder: Path, threads: int | None = None) -> None:
        self.encoder = hr.load(folder / "encoder_model.onnx", threads=threads)
        self.decoder = hr.load(
            folder / "decoder_model_merged.onnx",
            threads=threads,
            state="auto",
            select={"logits": np.s_[:, -1:]},
        )

    def listen(self, features: Floats) -> Decoder:
        heard = self.encoder.run({"input_features": features})["last_hidden_state"]
        session = hr.Session()

        def step(tokens: list[int]) -> Floats:
            inputs = {"input_ids": np.array([tokens]), "encoder_hidden_states": heard}
            return np.asarray(self.decoder.run(inputs, session=session)["logits"][0, -1])

        return step


def likeliest_tokens(step: Decoder, settings: Any) -> Iterator[int]:
    """`settings` are those of generation_config.json."""
    new = [settings["decoder_start_token_id"]]
    if settings.get("is_multilingual"):
        languages = list(settings["lang_to_id"].values())
        new = [languages[step(new)[languages].argmax()], settings["task_to_id"]["transcribe"]]
    new.append(settings["no_timestamps_token_id"])

    for _ in range(settings["max_length"] // 2):
        # The tokens after the end's are marks, not text.
        logits = step(new)[: settings["eos_token_id"] + 1]
        logits[[token for token in settings["suppress_tokens"] if token < len(logits)]] = -np.inf

        new = [int(logits.argmax())]
        if new[0] == settings["eos_token_id"]:
            return
        yield new[0]


def main() -> None:
    parser = argparse.ArgumentParser(description="Write down the speech in a WAV file.")
    parser.add_argument("folder", type=Path, help="has Whisper, as Optimum exports it")
    parser.add_argument("recording", type=Path, help="with integer samples, at any rate")
    arguments = parser.parse_args()
    folder = arguments.folder

    try:
        sound = read_sound(arguments.recording)
    except (OSError, EOFError, wave.Error) as error:
        parser.error(f"cannot read {arguments.recording} as WAV with integer samples: {error}")

    try:
        settings = json.loads((folder / "generation_config.json").read_bytes())
        bands = json.loads((folder / "config.json").read_bytes())["num_mel_bins"]
        whisper = Whisper(folder)
    except (OSError, hr.NoSuchFile) as error:
        parser.error(f"{folder} does not hold Whisper: {error}")
    codec = Tokenizer.from_file(str(folder / "tokenizer.json")).compile()

    for start in range(0, len(sound), CHUNK):
        step = whisper.listen(log_mel_spectrogram(sound[start : start + CHUNK], bands))
        print(codec.decode(list(likeliest_tokens(step, settings))).strip(), flush=True)


if __name__ == "__main__":
    main()
