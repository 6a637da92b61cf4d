"""Lists the stretches of speech in a WAV file, with Silero, whose state stays in the engine.

    pip install --no-deps silero-vad
    python examples/detect_voice.py recording.wav

The package is only there for the model in it.
"""

import argparse
import wave
from collections.abc import Iterable, Iterator
from importlib.metadata import PackageNotFoundError, distribution
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import headrace as hr

RATE = 16_000

# Silero takes 32 ms at a time, after the last 4 ms of the chunk before.
CHUNK = 512
CONTEXT = 64

# Speech begins above one chance, and ends after a pause below another.
BEGIN_CHANCE = 0.5
END_CHANCE = 0.35
PAUSE_SECONDS = 0.3


def read_sound(path: Path) -> NDArray[np.float32]:
    """One channel at `RATE`, from -1 to 1."""
    with wave.open(str(path)) as file:
        width, channels, rate = file.getsampwidth(), file.getnchannels(), file.getframerate()
        data = np.frombuffer(file.readframes(file.getnframes()), np.uint8)

    # A sample's last byte is its highest. It has a sign, unless it is the only one.
    samples = data[: len(data) - len(data) % (width * channels)].reshape(-1, channels, width)
    highest = samples[..., -1].view(np.int8) if width > 1 else samples[..., 0] - 128.0
    lower = samples[..., :-1] @ 256.0 ** np.arange(1 - width, 0)
    sound = (highest + lower).mean(axis=1) / 128

    # Cutting or padding the spectrum changes the rate, and leaves no aliases.
    length = len(sound) * RATE // rate
    if length == 0:
        return np.zeros(0, np.float32)
    return np.asarray(np.fft.irfft(np.fft.rfft(sound), length) * length / len(sound), np.float32)


def speech_chances(model: hr.Model, sound: NDArray[np.float32]) -> Iterator[float]:
    """For each chunk. Every recording has a session of its own, so many can share a model."""
    session = hr.Session()
    session["state"] = np.zeros((2, 1, 128), np.float32)
    padded = np.pad(sound, (CONTEXT, CHUNK))

    for start in range(0, len(sound), CHUNK):
        inputs = {"input": padded[None, start : start + CONTEXT + CHUNK], "sr": np.array(RATE)}
        yield model.run(inputs, session=session)["output"].item()


def find_speech(chances: Iterable[float]) -> Iterator[tuple[float, float]]:
    """The start and the end of each stretch, in seconds."""
    start, end = None, 0.0

    for index, chance in enumerate(chances):
        now = (index + 1) * CHUNK / RATE
        if start is None and chance > BEGIN_CHANCE:
            start = index * CHUNK / RATE
        if chance > END_CHANCE:
            end = now
        elif start is not None and now - end > PAUSE_SECONDS:
            yield start, end
            start = None

    if start is not None:
        yield start, end


def packaged_model() -> str:
    """Found by its file, since importing the package would need PyTorch."""
    return str(distribution("silero-vad").locate_file("silero_vad/data/silero_vad.onnx"))


def main() -> None:
    parser = argparse.ArgumentParser(description="List the stretches of speech in a WAV file.")
    parser.add_argument("recording", type=Path, help="with integer samples, at any rate")
    parser.add_argument("--model", help="silero_vad.onnx; by default the silero-vad package's")
    arguments = parser.parse_args()

    try:
        sound = read_sound(arguments.recording)
        model = hr.load(arguments.model or packaged_model(), state={"state": "stateN"})
    except (OSError, EOFError, wave.Error) as error:
        parser.error(f"cannot read {arguments.recording} as WAV with integer samples: {error}")
    except PackageNotFoundError:
        parser.error("install the silero-vad package, or give --model")

    for start, end in find_speech(speech_chances(model, sound)):
        print(f"{start:.2f} to {end:.2f} s")


if __name__ == "__main__":
    main()
