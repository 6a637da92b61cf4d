"""Small models and inputs that several test files share."""

import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx

import headrace as hr

ROOT = Path(__file__).parents[2]

# The tests import the package from BUILD/python, and the programs are in BUILD/bin.
PROGRAMS = Path(hr.__file__).parents[2] / "bin"
PLUGINS = PROGRAMS.with_name("plugins")

DTYPES = [
    np.dtype(dtype)
    for dtype in [
        *(np.bool_, np.int8, np.int16, np.int32, np.int64),
        *(np.uint8, np.uint16, np.uint32, np.uint64),
        *(np.float16, ml_dtypes.bfloat16, np.float32, np.float64),
    ]
]

ARITHMETIC = """
arithmetic (float[rows, 3] x, float[3] bias) => (float[rows, 3] sum, float[rows, 3] product) {
  sum = Add(x, bias)
  negated = Neg(x)
  product = Mul(negated, bias)
}
"""


def parse(graph):
    """A model from a graph in ONNX's text format."""
    header = '<ir_version: 10, opset_import: ["": 21, "example": 1]>'
    return onnx.parser.parse_model(header + graph)


def load(graph, **options):
    return hr.load(parse(graph).SerializeToString(), **options)


def identity(dtype):
    """A graph from `x` to `y`, of any rank."""
    number = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    name = onnx.TensorProto.DataType.Name(number).lower()
    return f"identity ({name}[] x) => ({name}[] y) {{ y = Identity(x) }}"


def arithmetic_inputs(rows=2):
    return {
        "x": np.arange(rows * 3, dtype=np.float32).reshape(rows, 3),
        "bias": np.array([1, 2, 4], np.float32),
    }


def check_arithmetic(model, rows=2):
    inputs = arithmetic_inputs(rows)
    results = model.run(inputs)
    assert_same(results["sum"], inputs["x"] + inputs["bias"])
    assert_same(results["product"], -inputs["x"] * inputs["bias"])


def minilm_inputs(batch, length, seed=0):
    """A padded batch. The first sentence fills its row, and the others have any length."""
    random = np.random.default_rng(seed)
    lengths = np.append(length, random.integers(1, length + 1, batch - 1))
    mask = (np.arange(length) < lengths[:, None]).astype(np.int64)
    return {
        "input_ids": random.integers(1000, 30000, mask.shape) * mask,
        "attention_mask": mask,
        "token_type_ids": random.integers(0, 2, mask.shape) * mask,
    }


def assert_same(actual, expected):
    """Equal in type, shape and bits."""
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if actual.dtype == object:
        assert actual.tolist() == expected.tolist()
    else:
        assert actual.tobytes() == expected.tobytes(), f"{actual} is not {expected}"


def assert_same_results(model, reference, inputs):
    expected = reference.run(inputs)
    for name, result in model.run(inputs).items():
        assert_same(result, expected[name])


def run_python(*arguments):
    """The standard output of a Python process, which must succeed."""
    command = [sys.executable, *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr
    return result.stdout
