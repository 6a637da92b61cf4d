"""SmolLM2 and Whisper as their exporters write them. `make test-generation` makes the files."""

import subprocess
import sys
import wave

import numpy as np
import pytest

import headrace as hr
from decoders import tokens
from real_models import speech
from reference import load_reference, relative_error
from support import ROOT, assert_same, run_python

SMOLLM2 = {
    "genai": ROOT / "build/generation/smollm2/all_logits",
    "optimum": ROOT / "build/optimum/smollm2",
}


@pytest.mark.parametrize("exporter", SMOLLM2)
def test_the_chat_remembers(exporter):
    questions = "What is the capital of France?\nAnd that of Italy?\n"
    command = [sys.executable, ROOT / "examples/chat.py", SMOLLM2[exporter], "--tokens", "20"]
    answers = subprocess.check_output(command, input=questions, text=True)
    assert answers.index("Paris") < answers.index("Rome")


def test_the_float32_export_agrees_with_onnx_runtime():
    path = SMOLLM2["optimum"] / "model.onnx"
    model, reference = hr.load(path, state="auto"), load_reference(path)

    pasts = [info.name for info in reference.get_inputs() if info.name.startswith("past")]
    cache = dict.fromkeys(pasts, np.zeros((1, 3, 0, 64), np.float32))
    for past, new in [(0, 140), (140, 1), (141, 5)]:
        inputs = tokens(model, past, new)
        logits, *present = reference.run(None, inputs | cache)
        cache = dict(zip(pasts, present, strict=True))
        assert relative_error(model.run(inputs)["logits"], logits) < 1e-4


@pytest.mark.parametrize("exporter", SMOLLM2)
def test_copies_that_step_together_have_the_bits_of_sessions_of_their_own(exporter):
    model = hr.load(SMOLLM2[exporter] / "model.onnx", state="auto")
    prompt = tokens(model, 0, 300)
    model.run(prompt)

    calls = [tokens(model, 300, new, seed=new) for new in (1, 2, 9)]
    results = model.run_many(calls, sessions=[model.session.copy() for _ in calls])

    for inputs, result in zip(calls, results, strict=True):
        model.run(prompt, session=(own := hr.Session()))
        assert_same(result["logits"], model.run(inputs, session=own)["logits"])


def test_whisper_writes_down_what_it_does_in_transformers(tmp_path):
    """There too it takes Piper's "water" for "war"."""
    with wave.open(str(path := tmp_path / "speech.wav"), "wb") as file:
        file.setparams((1, 2, 22050, 0, "NONE", ""))
        file.writeframes((speech(22050) * 32767).astype("<i2"))

    text = run_python(ROOT / "examples/transcribe.py", ROOT / "build/optimum/whisper", path)
    assert text == "The war runs down to the mill.\n"
