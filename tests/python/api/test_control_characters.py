"""A name in a file can neither command the terminal nor reorder what it shows."""

import numpy as np
import pytest
from onnx import TensorProto, helper

import headrace as hr
from command import headrace

CONTROLS = "\x1b\x7f\x85\x9b\u061c\u200e\u200f\u2028\u202a\u202e\u2066\u2069"
NAME = f"é模{CONTROLS}😀"


def model_bytes(kind="Sqrt"):
    values = [helper.make_tensor_value_info(NAME + end, TensorProto.FLOAT, [2]) for end in "xy"]
    node = helper.make_node(kind, [NAME + "x"], [NAME + "y"], NAME)
    model = helper.make_model(helper.make_graph([node], NAME, values[:1], values[1:]))
    helper.set_model_props(model, {NAME: NAME})
    return model.SerializeToString()


def assert_harmless(text):
    assert not set(text) & {*CONTROLS, "\ufffd"}
    assert "é模" in text or "\\u00e9" in text


@pytest.mark.parametrize("kind", ["Sqrt", NAME])
@pytest.mark.parametrize(
    "line",
    ["inspect", "inspect --json", "inspect --draw graph", "profile", "verify", "run --trace"],
)
def test_the_command_escapes_them(tmp_path, line, kind):
    # Alone, the byte 0x9b is a control character too, on a terminal that does not use UTF-8.
    (tmp_path / "model.onnx").write_bytes(model_bytes(kind).replace(b"\x7f", b"\x9b"))
    np.save(tmp_path / "x.npy", np.float32([1, -1]))

    inputs = "" if line.startswith("inspect") else tmp_path / "x.npy"
    result = headrace(f"{line} {tmp_path}/model.onnx {inputs}", code=None)
    assert_harmless(result.stdout + result.stderr)


def test_errors_warnings_and_profiles_escape_them():
    with pytest.raises(hr.UnsupportedError) as error:
        hr.load(model_bytes(NAME))
    assert_harmless(str(error.value))

    with pytest.warns(hr.MockWarning) as warnings:
        model = hr.load(model_bytes(NAME), mock=True)
    assert_harmless(str(warnings[0].message))

    profile = hr.Profile()
    model.run({NAME + "x": [1, 2]}, observer=profile)
    assert_harmless(str(profile))
