"""The programs in examples/."""

import re
import subprocess

import numpy as np
import onnxruntime
import pytest

import headrace as hr
from support import PROGRAMS, ROOT, run_python

LANGUAGES = ROOT / "examples/languages"


def name_languages(model, *sentences):
    output = subprocess.check_output([PROGRAMS / "languages", model, *sentences], text=True)
    return [line.split()[0] for line in output.splitlines()[1:]]


def test_the_bundled_model_names_languages():
    model = LANGUAGES / "model.onnx"

    assert model.stat().st_size < 300_000
    assert name_languages(model) == ["English", "French", "German", "Spanish", "Italian", "Dutch"]
    assert name_languages(model, "Dove si trova il museo?") == ["Italian"]


def test_the_script_makes_the_bundled_model(tmp_path):
    run_python(LANGUAGES / "train.py", tmp_path / "model.onnx")
    text = np.random.default_rng(0).integers(ord("a"), ord("z"), (20, 30), np.uint8)
    text[::2, 11:] = 0

    expected = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, {"text": text})[0]
    actual = hr.load(LANGUAGES / "model.onnx").run({"text": text})["probabilities"]
    np.testing.assert_allclose(actual, expected, atol=1e-4)


def test_semantic_search_matches_meaning_not_words(tmp_path):
    script = ROOT / "examples/semantic_search.py"
    assert "loaf" in run_python(script).splitlines()[1]

    passages = tmp_path / "passages.txt"
    passages.write_text("Interest rates went up.\n\n" * 40 + "A puppy chased the ball.\n")
    assert "puppy" in run_python(script, "Dogs at play", "--passages", passages).splitlines()[1]


@pytest.mark.parametrize("page", ["python.md", "streams.md"])
def test_the_manuals_samples_print_what_they_say(page, monkeypatch):
    monkeypatch.chdir(ROOT)
    manual = (ROOT / "docs" / page).read_text()
    code = "".join(re.findall(r"```python\n(.*?)```", manual, re.DOTALL))

    assert run_python("-c", code).splitlines() == re.findall(r"print.*  # (.*)", code)
