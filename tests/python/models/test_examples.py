"""The programs in examples/."""

import json
import re
import subprocess
import wave
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from huggingface_hub import hf_hub_download

import chat
import detect_voice
import gpt2_graph
import headrace as hr
from real_models import speech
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


def test_generate_text_continues_a_prompt():
    prompt = "One, two, three, four,"
    text = run_python(ROOT / "examples/generate_text.py", prompt, "--tokens", 4)
    assert text.strip() == f"{prompt} five, six,"


def test_generate_text_takes_an_onnx_file(tmp_path):
    path = tmp_path / "decoder.onnx"
    onnx.save(gpt2_graph.seeded(layers=1, heads=2, width=16, vocabulary=256), path)

    text = run_python(ROOT / "examples/generate_text.py", "A", "--tokens", 9, "--model", path)
    assert text.startswith("A")
    assert len(text) == len("A\n") + 9


def test_a_chat_that_rolls_its_cache_back_answers_as_one_that_starts_anew(tmp_path):
    """The template keeps only the start of each answer."""
    onnx.save(
        gpt2_graph.seeded(layers=1, heads=2, width=16, vocabulary=94), tmp_path / "model.onnx"
    )
    tokenizer = json.loads(
        Path(hf_hub_download("distilbert/distilgpt2", "tokenizer.json")).read_bytes()
    )
    tokenizer["model"]["merges"] = []
    (tmp_path / "tokenizer.json").write_text(json.dumps(tokenizer))
    (tmp_path / "tokenizer_config.json").write_text(json.dumps({"eos_token": "<|endoftext|>"}))
    (tmp_path / "chat_template.jinja").write_text(
        "{% for message in messages %}[{{ message.content[:5] }}]{% endfor %}"
    )

    going_on = chat.Chat(tmp_path)
    for question in ["One?", "Two?", "Three?"]:
        anew = chat.Chat(tmp_path)
        anew.messages = list(going_on.messages)

        pieces = list(going_on.answer(question, most_tokens=9))
        assert len(pieces) == 9
        assert pieces == list(anew.answer(question, most_tokens=9))


def write_wav(path, sound, rate, width, channels):
    numbers = np.round(sound * (2 ** (8 * width - 1) - 1)).astype("<i4") + 128 * (width == 1)
    with wave.open(str(path), "wb") as file:
        file.setparams((channels, width, rate, 0, "NONE", ""))
        file.writeframes(numbers.repeat(channels).view(np.uint8).reshape(-1, 4)[:, :width].copy())


@pytest.mark.parametrize("width", [1, 2, 3, 4])
def test_detect_voice_reads_samples_of_any_width(tmp_path, width):
    sound = np.sin(np.arange(1000) / 7)
    write_wav(tmp_path / "tone.wav", sound, 16000, width, channels=2)

    step = max(2.0 ** (1 - 8 * width), 1e-7)
    np.testing.assert_allclose(detect_voice.read_sound(tmp_path / "tone.wav"), sound, atol=2 * step)


@pytest.mark.parametrize(("rate", "channels"), [(16000, 1), (44100, 2)])
def test_detect_voice_finds_each_sentence(tmp_path, rate, channels):
    sentence, silence = speech(rate), np.zeros(rate)
    sound = np.concatenate([silence, sentence, silence, sentence])
    write_wav(tmp_path / "speech.wav", sound, rate, 2, channels)

    output = run_python(ROOT / "examples/detect_voice.py", tmp_path / "speech.wav")
    times = [float(time) for time in re.findall(r"\d+\.\d+", output)]
    length = len(sentence) / rate
    assert times == pytest.approx([1, 1 + length, 2 + length, 2 + 2 * length], abs=0.25)
