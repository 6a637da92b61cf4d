"""Real models against ONNX Runtime, over changing shapes, with the rewrites and without.

Each test also checks that the model made sense of its input, since blank results agree too easily.
"""

import json

import numpy as np
import pytest

import headrace as hr
from real_models import (
    PHONEMES,
    SENTENCE,
    magika_inputs,
    model_path,
    piper_inputs,
    speech,
    text_pictures,
)
from reference import Comparison
from support import ROOT


def compare(name):
    return Comparison(model_path(name))


def frames(rate, batch):
    """Silence and then speech, as [frames, batch, samples]. Each repeats the end of the last."""
    step, context = rate * 32 // 1000, rate * 4 // 1000
    sound = np.concatenate([np.zeros(4 * step, np.float32), speech(rate)])
    windows = np.lib.stride_tricks.sliding_window_view(sound, context + step)
    return np.stack([windows[37 * sample :: step][:30] for sample in range(batch)], axis=1)


@pytest.mark.parametrize(
    ("name", "streams"),
    [
        ("silero-vad", [(16000, 1), (8000, 3), (16000, 2), (8000, 1)]),
        ("silero-vad-opset-15", [(16000, 1), (16000, 3)]),
    ],
)
def test_silero_follows_a_stream(name, streams):
    model = compare(name)

    for rate, batch in streams:
        state = np.zeros((2, batch, 128), np.float32)
        chances = []
        for frame in frames(rate, batch):
            chance, state = model.run({"input": frame, "state": state, "sr": np.array(rate)})
            chances.append(chance)

        assert chances[0].max() < 0.5  # The threshold that Silero gives for speech.
        assert np.max(chances, axis=0).min() > 0.9


def test_silero_takes_a_whole_recording():
    model = compare("silero-vad-sequence")
    state = np.zeros((1, 1, 128), np.float32)

    for count in (30, 12, 21):
        chances, _, _ = model.run({"input": frames(16000, 1)[:count, 0], "h": state, "c": state})
        assert chances[0] < 0.1
        assert chances.max() > 0.9


def test_magika_names_file_types():
    model = compare("magika")
    settings = json.loads(model_path("magika").with_name("config.min.json").read_bytes())
    files = {
        "python": "bench/real_models.py",
        "cpp": "src/tools/arrays/files.cpp",
        "markdown": "docs/cpu.md",
    }

    for kinds in (["python"], list(files), ["markdown", "cpp"]):
        (chances,) = model.run(magika_inputs([ROOT / files[kind] for kind in kinds]))
        assert [settings["target_labels_space"][best] for best in chances.argmax(1)] == kinds


def test_ocr_finds_text():
    model = compare("ocr-detector")

    for shape in [(1, 96, 320), (2, 64, 160), (1, 224, 128)]:
        (chances,) = model.run({"x": text_pictures(*shape)})
        assert 0.05 < (chances > 0.5).mean() < 0.8


def test_ocr_tells_which_way_is_up():
    model = compare("ocr-orientation")

    for batch, width in [(1, 192), (3, 260), (2, 192)]:
        pictures = text_pictures(batch, 48, width)
        for turned, picture in enumerate([pictures, pictures[..., ::-1, ::-1].copy()]):
            (chances,) = model.run({"x": picture})
            assert chances.argmax(1).tolist() == [turned] * batch


def test_ocr_reads_text():
    model = compare("ocr-recognizer")
    letters = hr.load(model_path("ocr-recognizer")).metadata["character"].splitlines()
    alphabet = ["", *letters, " "]

    for batch, width in [(1, 480), (2, 173), (1, 320)]:
        (chances,) = model.run({"x": text_pictures(batch, 48, width)})
        best = chances[0].argmax(1)
        text = "".join(alphabet[letter] for letter in best[np.diff(best, prepend=0) != 0])
        assert text.startswith(SENTENCE if width == 480 else "The water")


def test_piper_speaks():
    model = compare("piper")

    for phonemes in (PHONEMES, "jˈɛs.", PHONEMES[:15]):
        (sound,) = model.run(piper_inputs(phonemes))
        assert sound.size > 500 * len(phonemes)
        assert sound.std() > 0.01
