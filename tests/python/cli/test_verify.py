"""`headrace verify`."""

from pathlib import Path

import numpy as np
import onnx
import pytest

from command import FAILED_VERIFICATION, headrace, report_of, rows_of
from real_models import model_path, piper_inputs
from support import minilm_inputs, parse

NORM = """g (float[n, 300] x) => (float[] y) <float tiny = {1e-5}, int64[1] last = {-1}> {
  [before] a = Abs(x)
  [mean] mean = ReduceMean(a, last)
  [centre] centred = Sub(a, mean)
  [square] squares = Mul(centred, centred)
  [variance] variance = ReduceMean(squares, last)
  [guard] guarded = Add(variance, tiny)
  [root] deviation = Sqrt(guarded)
  [divide] normal = Div(centred, deviation)
  [after] y = Softmax(normal)
}"""


NOISE = np.random.default_rng(0).standard_normal((20, 300), np.float32)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def failure_of(graph, flags="", **inputs):
    onnx.save(parse(graph), "model.onnx")
    np.savez("inputs.npz", **inputs)
    return report_of(f"verify model.onnx inputs.npz {flags}", FAILED_VERIFICATION)


def test_minilm_passes_with_its_fusions_in_place(minilm_path):
    Path("minilm.onnx").symlink_to(minilm_path)

    # Its inner values take several calls.
    np.savez("inputs.npz", **minilm_inputs(4, 128))
    report = report_of("verify minilm.onnx inputs.npz")

    assert report["passed"]
    assert 0 < report["outputs"][0]["error"] < 1e-4
    assert report["first_difference"] is None
    assert 50 < report["compared_values"] < report["values"] / 2


@pytest.mark.parametrize(
    ("name", "shapes"),
    [
        ("ocr-orientation", "--shape x=2,3,48,192"),
        ("silero-vad", "--shape input=2,576 --shape state=2,2,128 sr=rate.npy"),
    ],
)
def test_other_real_models_pass(name, shapes):
    Path("model.onnx").symlink_to(model_path(name))
    np.save("rate.npy", np.int64(16000))
    assert rows_of(f"verify model.onnx {shapes}")[1].endswith("agrees")


def test_it_names_the_first_difference_and_what_was_fused_there():
    found = failure_of(NORM, "--tolerance 0", x=NOISE)["first_difference"]

    assert (found["node"], found["value"]) == ("divide", "normal")
    assert {"mean", "variance", "root"} <= set(found["fused_nodes"])

    result = headrace("verify model.onnx inputs.npz --tolerance 0", FAILED_VERIFICATION)
    assert "node 'divide' (Div) differs" in result.stderr
    assert "fused with" in result.stdout
    headrace("verify model.onnx inputs.npz")


def with_magnified_rounding(last_nodes):
    """The norm less itself, computed in double, leaves only its rounding.

    The transposes keep the subtraction from being fused with the norm.
    """
    graph = NORM.replace(
        "[after] y = Softmax(normal)",
        f"""
      wide = Cast<to = 11>(a)
      exact = MeanVarianceNormalization<axes = [1]>(wide)
      narrow = Cast<to = 1>(exact)
      turned_normal = Transpose(normal)
      turned_narrow = Transpose(narrow)
      [cancel] rest = Sub(turned_normal, turned_narrow)
      {last_nodes}""",
    )
    return graph.replace("1e-5", "0")


def test_magnified_rounding_is_told_from_a_fault():
    report = failure_of(with_magnified_rounding("y = Transpose(rest)"), x=NOISE)

    assert (report["first_difference"], report["first_drift"]["node"]) == (None, "cancel")
    assert "rounding" in headrace("verify model.onnx inputs.npz", FAILED_VERIFICATION).stderr


def test_rounding_that_reaches_no_output_passes():
    onnx.save(parse(with_magnified_rounding("y = Softmax(rest)")), "model.onnx")
    np.savez("inputs.npz", x=NOISE)
    report = report_of("verify model.onnx inputs.npz")

    assert (report["passed"], report["first_drift"]["node"]) == (True, "cancel")


def test_rounding_does_not_hide_a_later_difference():
    nodes = "turned = Transpose(rest) [draw] y = RandomUniformLike(turned)"
    report = failure_of(with_magnified_rounding(nodes), x=NOISE)

    assert (report["first_difference"]["node"], report["first_drift"]) == ("draw", None)


@pytest.mark.parametrize("name", ["minilm-int8", "piper"])
def test_no_node_of_a_sensitive_model_is_blamed(name):
    Path("model.onnx").symlink_to(model_path(name))
    np.savez("inputs.npz", **(piper_inputs() if name == "piper" else minilm_inputs(2, 64)))
    report = report_of("verify model.onnx inputs.npz", code=None)

    assert report["first_difference"] is None


@pytest.mark.parametrize(
    ("kind", "node"),
    [
        ("float[]", "RandomUniformLike(a)"),
        ("float16[]", "RandomUniformLike<dtype = 10>(a)"),
        ("int64[]", "Bernoulli<dtype = 7>(a)"),
    ],
)
def test_it_finds_a_difference_of_any_type(kind, node):
    graph = f"""g (float[n] x) => (seq({kind}) y) {{
      a = Abs(x)
      [draw] b = {node}
      y = SequenceConstruct(b)
    }}"""
    report = failure_of(graph, x=np.full(200, 0.5, np.float32))

    assert report["first_difference"]["node"] == "draw"
    assert not report["outputs"][0]["agrees"]


def test_it_names_the_first_nan_even_inside_a_fusion():
    graph = """g (float[n, m] x) => (float[] y) {
      [flip] a = Neg(x)
      [root] b = Sqrt(a)
      [grow] c = Exp(b)
      y = Softmax(c)
    }"""
    report = failure_of(graph, x=np.float32([[-1, -2, -3], [-1, 2, 3]]))

    assert report["first_difference"] is None
    assert report["first_nan"]["node"] == "root"
    assert report["first_nan"]["description"] == "2 of 6 elements, the first at [1, 1]"


MASKED = """g (float[n] x, float[n] z) => (float[] y) {
  [masked] a = Sqrt(x)
  is_bad = IsNaN(a)
  b = Where(is_bad, x, a)
  [real] c = Log(z)
  y = Add(b, c)
}"""


@pytest.mark.parametrize(
    ("z", "node", "value", "words"),
    [
        (-1, "real", "c", "on the way to an output"),
        (1, "masked", "a", "though no output has any"),
        (np.nan, None, "z", "it is an input"),
    ],
)
def test_a_nan_that_reaches_an_output_comes_first(z, node, value, words):
    found = failure_of(MASKED, x=np.float32([-1]), z=np.float32([z]))["first_nan"]

    assert (found["node"], found["value"]) == (node, value)
    assert words in headrace("verify model.onnx inputs.npz", FAILED_VERIFICATION).stdout


def test_it_looks_into_functions_and_only_at_what_the_outputs_need():
    graph = """g (float[n] x) => (float[] y, float[] z) { y = example.Root(x) z = Abs(x) }
    <domain: "example", opset_import: ["": 21]> Root (a) => (b) { [inner] b = Sqrt(a) }"""

    assert failure_of(graph, x=np.float32([-1]))["first_nan"]["node"] == "inner"
    assert report_of("verify model.onnx inputs.npz --output z")["passed"]
