"""The command's `--skip-padding` and `--select`, and what `inspect` says of them."""

import subprocess

import numpy as np
import pytest

import headrace as hr
from command import BAD_INPUT, headrace, rows_of
from encoders import Encoder
from support import PROGRAMS, assert_same


def save(tmp_path, monkeypatch, mask):
    monkeypatch.chdir(tmp_path)
    encoder = Encoder(0, mask=mask, head="states", fixed=None, layers=2)
    inputs = encoder.call(np.array([[1, 1, 1, 0, 0], [1, 1, 1, 1, 1]]))

    (tmp_path / "model.onnx").write_bytes(encoder.bytes())
    np.savez("inputs.npz", **inputs)
    return encoder.outputs[0].name, inputs


def test_run_has_both_options(tmp_path, monkeypatch):
    name, inputs = save(tmp_path, monkeypatch, "lowest")
    headrace(f"run model.onnx inputs.npz --save y.npz --skip-padding --select {name}=0,...,-2::-3")

    model = hr.load("model.onnx", skip_padding=True, select={name: np.s_[0, ..., -2::-3]})
    assert_same(np.load("y.npz")[name], model.run(inputs)[name])
    assert np.load("y.npz")[name].any(axis=1).tolist() == [True, True, True, False, False]


def test_inspect_says_what_is_skipped_or_why_not(tmp_path, monkeypatch):
    name, _ = save(tmp_path, monkeypatch, "lowest")

    rows = rows_of("inspect model.onnx")
    assert f"the output '{name}' has every token" in rows[rows.index("Not skipped") + 1]

    rows = rows_of("inspect model.onnx --skip-padding")
    assert "padding: 2 attentions and the nodes around run on live tokens only" in rows
    assert "Not skipped" not in rows


def test_a_model_that_cannot_skip_runs_as_usual_with_a_warning(tmp_path, monkeypatch):
    name, inputs = save(tmp_path, monkeypatch, "weak")
    arguments = ["run", "model.onnx", "inputs.npz", "--skip-padding", "--save", "y.npz"]
    result = subprocess.run([PROGRAMS / "headrace", *arguments], capture_output=True, check=True)

    assert b"warning: padding cannot be skipped" in result.stderr
    assert_same(np.load("y.npz")[name], hr.load("model.onnx").run(inputs)[name])


@pytest.mark.parametrize("selection", ["y", "y=a", "y=1,,2", "y=1:2:3:4"])
def test_a_selection_that_cannot_be_read_is_refused(selection):
    assert "selection" in headrace(f"inspect model.onnx --select {selection}", BAD_INPUT).stderr
