"""Programs that are linked against the real libonnxruntime, on it and on Headrace's."""

import os
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

from headrace.onnxruntime import library_path
from real_models import model_path
from support import PROGRAMS

MODELS = {
    "numbers": """
    numbers (float[rows, 2] x, float[2] bias) => (float[rows, 2] sum, float[rows, 2] negated)
    <float[2] bias = {10, 20}> {
      sum = Add(x, bias)
      negated = Neg(x)
    }""",
    "words": """
    words (string[n, 2] words) => (string[n, 2] doubled, seq(map(string, float)) scores) {
      doubled = StringConcat(words, words)
      n = ai.onnx.ml.LabelEncoder<keys_strings = ["a", "é"], values_floats = [2.0, 3.0]>(words)
      scores = ai.onnx.ml.ZipMap<classlabels_strings = ["yes", "no"]>(n)
    }""",
    "counts": """
    counts (map(string, float) counts) => (float[1, 3] row) {
      row = ai.onnx.ml.DictVectorizer<string_vocabulary = ["a", "b", "c"]>(counts)
    }""",
    "lists": """
    lists (seq(float[n]) items, optional(float[1]) extra) =>
        (seq(float[n]) longer, bool has_extra) {
      joined = ConcatFromSequence<axis = 0>(items)
      longer = SequenceInsert(items, joined)
      has_extra = OptionalHasElement(extra)
    }""",
}

HEADER = """<ir_version: 10, opset_import: ["": 21, "ai.onnx.ml": 2], producer_name: "é",
  domain: "example", model_version: 3, doc_string: "A tour", metadata_props: ["rate": "16000"]>"""


def run(*command, cwd=None, **variables):
    """A sanitized program has its own runtime, unlike Python."""
    environment = {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"}
    result = subprocess.run(
        list(map(str, command)),
        cwd=cwd,
        env=environment | variables,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result


def test_a_tour_of_the_api_sees_the_same_and_leaks_nothing(tmp_path):
    for name, graph in MODELS.items():
        onnx.save(onnx.parser.parse_model(HEADER + graph), tmp_path / f"{name}.onnx")

    theirs = run(PROGRAMS / "ort_tour", cwd=tmp_path)
    folder = str(Path(library_path()).parent)
    ours = run(PROGRAMS / "ort_tour", cwd=tmp_path, LD_LIBRARY_PATH=folder, ASAN_OPTIONS="")

    assert ["Headrace" in result.stderr for result in (ours, theirs)] == [True, False]
    assert ours.stdout.splitlines() == theirs.stdout.splitlines()


@pytest.mark.parametrize("program", ["ort_embed_c", "ort_embed_cpp"])
def test_the_command_runs_a_program_that_embeds_a_sentence(program):
    command = [PROGRAMS / program, model_path("minilm"), 2, 2, 101, 1996, 2300, 3216, 2091, 102]
    theirs = np.array(run(*command).stdout.split(), float)

    def run_ours(*options):
        return np.array(
            run(PROGRAMS / "headrace", "exec", *options, "--", *command).stdout.split(), float
        )

    def error_of(ours):
        return np.linalg.norm(ours - theirs) / np.linalg.norm(theirs)

    assert theirs.shape == (384,)
    assert 0 < error_of(run_ours()) < 1e-5
    assert 1e-4 < error_of(run_ours("--precision", "int8")) < 0.1
