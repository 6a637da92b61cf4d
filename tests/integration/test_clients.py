"""Five unmodified packages do their jobs through the redirect, as they do on ONNX Runtime.

Each test also checks that the job was done well, since blank results agree too easily.
"""

import os
import pickle
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import client_jobs
from client_jobs import FILES, SENTENCES, SPEECH_RATE, SPOKEN_SENTENCES
from real_models import speech

REDIRECT = ["-m", "headrace.onnxruntime"]

# The engines' compiled code. A process that has not mapped one cannot have computed with it.
HEADRACE_LIBRARY = "/headrace/_core."
ONNXRUNTIME_LIBRARY = "/onnxruntime/capi/"


@pytest.fixture(scope="module")
def materials(tmp_path_factory):
    folder = tmp_path_factory.mktemp("materials")
    client_jobs.gather_materials(folder)
    return folder


def run_python(*arguments):
    search_path = os.pathsep.join(sys.path)
    environment = os.environ | {"HF_HUB_OFFLINE": "1", "PYTHONPATH": search_path}
    result = subprocess.run(
        [sys.executable, *arguments], env=environment, capture_output=True, text=True, timeout=600
    )
    assert result.returncode == 0, result.stderr
    return result.stderr


def do_job(launcher, client, folder):
    destination = folder / "results.pickle"
    run_python(*launcher, Path(__file__).with_name("run_job.py"), client, folder, destination)
    return pickle.loads(destination.read_bytes())


def on_both_engines(client, folder):
    ours, our_calls, our_libraries = do_job(REDIRECT, client, folder)
    assert HEADRACE_LIBRARY in our_libraries
    assert ONNXRUNTIME_LIBRARY not in our_libraries

    theirs, their_calls, their_libraries = do_job([], client, folder)
    assert HEADRACE_LIBRARY not in their_libraries
    assert ONNXRUNTIME_LIBRARY in their_libraries

    assert our_calls == their_calls > 0
    return ours, theirs


def relative_error(actual, expected):
    assert np.shape(actual) == np.shape(expected)
    return np.linalg.norm(np.subtract(actual, expected)) / np.linalg.norm(expected)


def test_silero_vad_finds_speech(materials):
    ours, theirs = on_both_engines("silero-vad", materials)
    assert ours["speech"] == theirs["speech"]

    period = 1 + len(speech(SPEECH_RATE)) / SPEECH_RATE
    starts = [stretch["start"] / SPEECH_RATE for stretch in ours["speech"]]
    assert starts == pytest.approx(1 + period * np.arange(SPOKEN_SENTENCES), abs=0.25)


def test_magika_names_file_types(materials):
    ours, theirs = on_both_engines("magika", materials)

    assert ours["labels"] == theirs["labels"] == [*FILES, "png"]
    assert relative_error(ours["scores"], theirs["scores"]) < 1e-4


def test_rapidocr_reads_a_page(materials):
    ours, theirs = on_both_engines("rapidocr", materials)

    assert ours["lines"] == theirs["lines"] == SENTENCES
    np.testing.assert_array_equal(ours["boxes"], theirs["boxes"])
    assert relative_error(ours["scores"], theirs["scores"]) < 1e-4


def test_fastembed_embeds_sentences(materials):
    ours, theirs = on_both_engines("fastembed", materials)
    assert relative_error(ours["vectors"], theirs["vectors"]) < 1e-4

    first, *others = ours["vectors"][: len(SENTENCES)]
    similarities = np.dot(others, first)
    assert similarities[0] > similarities[1:].max() + 0.3


def test_piper_tts_speaks(materials):
    ours, theirs = on_both_engines("piper-tts", materials)

    assert len(ours["sounds"]) == 3
    for sound, expected in zip(ours["sounds"], theirs["sounds"], strict=True):
        assert sound.size > 22050
        assert sound.std() > 0.05
        assert relative_error(sound, expected) < 1e-4


@pytest.mark.parametrize("client", ["silero-vad", "magika", "rapidocr", "fastembed", "piper-tts"])
def test_a_comparison_finds_every_call_in_agreement(materials, client):
    destination = materials / "compared.pickle"
    job = [Path(__file__).with_name("run_job.py"), client, materials, destination]
    report = run_python(*REDIRECT, "--compare", *job)

    _, call_count, _ = pickle.loads(destination.read_bytes())
    agreeing = re.findall(r"calls: (\d+), all agree.*\n.* ms: [\d.]+x", report)
    assert sum(map(int, agreeing)) == call_count > 0, report


def test_fastembeds_own_workers_are_redirected(materials, tmp_path):
    script = tmp_path / "embed.py"
    script.write_text(f"""
import multiprocessing, pathlib
import numpy as np
from client_jobs import SENTENCES, start_fastembed

if __name__ == "__main__":
    client = start_fastembed(pathlib.Path({str(materials)!r}))
    expected = list(client.embed(SENTENCES, batch_size=1))

    vectors = client.embed(SENTENCES, batch_size=1, parallel=2)
    first = next(vectors)
    assert len(multiprocessing.active_children()) == 2

    # ONNX Runtime's bits are not Headrace's.
    np.testing.assert_array_equal([first, *vectors], expected)
""")
    run_python(*REDIRECT, script)
