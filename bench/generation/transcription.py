"""Whisper on 30 seconds of speech, from its spectrogram to its tokens."""

import json
import statistics
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from detect_voice import RATE
from measure import print_table, speedup, time_calls_in_turns
from real_models import speech
from transcribe import CHUNK, Decoder, Floats, Whisper, likeliest_tokens, log_mel_spectrogram

# The opening of "A Tale of Two Cities", as Piper takes it.
PHONEMES = (
    "ɪt wʌzðə bˈɛst ʌv tˈaɪmz, ɪt wʌzðə wˈɜːst ʌv tˈaɪmz, ɪt wʌzðɪ ˈeɪdʒ ʌv wˈɪzdəm, "
    "ɪt wʌzðɪ ˈeɪdʒ ʌv fˈuːlɪʃnəs, ɪt wʌzðɪ ˈɛpək ʌv bɪlˈiːf, ɪt wʌzðɪ ˈɛpək ʌv ɪŋkɹədˈuːlɪɾi.",
    "ɪt wʌzðə sˈiːzən ʌv lˈaɪt, ɪt wʌzðə sˈiːzən ʌv dˈɑːɹknəs, ɪt wʌzðə spɹˈɪŋ ʌv hˈoʊp, "
    "ɪt wʌzðə wˈɪntɚɹ ʌv dɪspˈɛɹ.",
    "wiː hæd ˈɛvɹɪθˌɪŋ bɪfˈoːɹ ˌʌs, wiː hæd nˈʌθɪŋ bɪfˈoːɹ ˌʌs, wiː wɜːɹ ˈɔːl ɡˌoʊɪŋ dɚɹˈɛkt tə "
    "hˈɛvən, wiː wɜːɹ ˈɔːl ɡˌoʊɪŋ dɚɹˈɛkt ðɪ ˈʌðɚ wˈeɪ.",
    "ɪn ʃˈɔːɹt, ðə pˈiəɹɪəd wʌz sˈoʊ fˈɑːɹ lˈaɪk ðə pɹˈɛzənt pˈiəɹɪəd.",
)


class WhisperOnOnnxRuntime:
    """With a file for each branch of the decoder, which is faster there than the merged one. The
    caches pass as arrays, which it does not copy."""

    def __init__(self, folder: Path, threads: int) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads

        # An idle session's workers would take the cores from the next one's.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        self.encoder, self.first, self.later = (
            onnxruntime.InferenceSession(folder / f"{name}_model.onnx", options)
            for name in ("encoder", "decoder", "decoder_with_past")
        )

    def listen(self, features: Floats) -> Decoder:
        heard = self.encoder.run(None, {"input_features": features})[0]
        cache: dict[str, Any] = {}
        outputs = {x: [y.name for y in x.get_outputs()] for x in (self.first, self.later)}

        def step(tokens: list[int]) -> Floats:
            session = self.later if cache else self.first
            inputs = {"input_ids": np.array([tokens])} | (cache or {"encoder_hidden_states": heard})
            logits, *present = session.run(outputs[session], inputs)

            for name, array in zip(outputs[session][1:], present, strict=True):
                cache[name.replace("present", "past_key_values")] = array
            return np.asarray(logits[0, -1])

        return step


def report(folder: Path, thread_counts: list[int], rounds: int) -> None:
    settings = json.loads((folder / "generation_config.json").read_bytes())
    sound = np.concatenate([speech(RATE, phonemes) for phonemes in PHONEMES])[:CHUNK]
    features = log_mel_spectrogram(sound, bands=80)

    def transcribe(listen: Callable[[Floats], Decoder]) -> list[int]:
        return list(likeliest_tokens(listen(features), settings))

    rows = [["threads", "tokens", "headrace", "onnxruntime", "vs onnxruntime"]]
    for threads in thread_counts:
        calls = {
            "headrace": partial(transcribe, Whisper(folder, threads).listen),
            "onnxruntime": partial(transcribe, WhisperOnOnnxRuntime(folder, threads).listen),
        }
        if (tokens := calls["headrace"]()) != calls["onnxruntime"]():
            raise SystemExit("Headrace and ONNX Runtime heard different words.")

        times = time_calls_in_turns(calls, rounds)
        medians = [f"{statistics.median(seconds) * 1e3:.0f}" for seconds in times.values()]
        rows.append([str(threads), str(len(tokens)), *medians, speedup(times, "onnxruntime")])

    title = f"whisper-tiny on {len(sound) / RATE:.0f} s of speech, median ms (target: 1.4x)"
    print_table(title, rows)
