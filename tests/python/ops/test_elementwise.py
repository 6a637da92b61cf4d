"""Activations, integer functions, and the operators that have no vector kernel for their type."""

import numpy as np
import pytest

import headrace as hr
from single_node import Random, check_node, run_node

SIZES = np.geomspace(1e-30, 1e30, 241)
SWEEP = np.concatenate([SIZES, -SIZES, np.linspace(-20, 20, 161), [np.nan]]).astype(np.float32)


def softplus(x):
    return np.logaddexp(x, 0)


@pytest.mark.parametrize(
    ("op_type", "attributes", "formula"),
    [
        ("LeakyRelu", {"alpha": 0.25}, lambda x: np.where(x < 0, x / 4, x)),
        ("LeakyRelu", {"alpha": -3.0}, lambda x: np.where(x < 0, -3 * x, x)),
        ("Elu", {"alpha": 2.0}, lambda x: np.where(x < 0, 2 * np.expm1(x), x)),
        ("Celu", {"alpha": 2.0}, lambda x: np.where(x < 0, 2 * np.expm1(x / 2), x)),
        ("Selu", {"alpha": 2.0, "gamma": 3.0}, lambda x: 3 * np.where(x < 0, 2 * np.expm1(x), x)),
        ("HardSigmoid", {"alpha": 0.25}, lambda x: np.clip(x / 4 + 0.5, 0, 1)),
        ("Softplus", {}, softplus),
        ("Softsign", {}, lambda x: x / (1 + abs(x))),
        ("Mish", {}, lambda x: x * np.tanh(softplus(x))),
        ("Swish", {"alpha": 2.0}, lambda x: x / (1 + np.exp(-2 * x))),
        ("ThresholdedRelu", {}, lambda x: np.where(x > 1, x, 0)),
        ("Sign", {}, np.sign),
    ],
)
def test_activations_keep_their_relative_accuracy_everywhere(op_type, attributes, formula):
    with np.errstate(all="ignore"):
        expected = formula(SWEEP.astype(np.float64))
    actual = run_node(op_type, SWEEP, opset=24, **attributes)
    np.testing.assert_allclose(actual, expected, rtol=1e-6, atol=1e-37)


def test_the_lowest_integer_has_a_remainder_and_zero_divides_nothing():
    lowest = np.array([np.iinfo(np.int64).min])
    assert run_node("Mod", lowest, np.array([-1])) == 0
    with pytest.raises(hr.InputError, match="zero"):
        run_node("Mod", lowest, np.array([0]))


@pytest.mark.parametrize("direction", ["LEFT", "RIGHT"])
def test_a_shift_by_the_width_leaves_nothing(direction):
    bits = np.full(2, 2**64 - 1, np.uint64)
    assert not run_node("BitShift", bits, np.array([64, 65], np.uint64), direction=direction).any()


@pytest.mark.parametrize("dtype", [np.float64, np.int32, np.int64, np.uint32])
@pytest.mark.parametrize(
    "shapes", [((2, 1, 3, 4), (5, 4, 2)), ((4,), (2, 4, 3)), ((3, 4), (4,)), ((2, 0), (0, 3))]
)
def test_multiplies_matrices_of_other_types(dtype, shapes):
    random = Random()
    limits = {"low": 0, "high": 2**20}
    left, right = (random.integers(np.int64, *shape, **limits).astype(dtype) for shape in shapes)
    np.testing.assert_array_equal(run_node("MatMul", left, right), left @ right, strict=True)


@pytest.mark.parametrize("op_type", ["Softmax", "LogSoftmax"])
@pytest.mark.parametrize("opset", [11, 13])
def test_softmax_takes_float64(op_type, opset):
    random = Random()
    calls = [[random.floats(*shape, dtype=np.float64) * 300] for shape in [(2, 3, 4), (1, 5, 2)]]
    check_node(op_type, calls, opset=opset, axis=1)


def test_layer_normalization_keeps_the_precision_of_float64():
    x = Random().floats(2, 3, 4, dtype=np.float64) + 1e6
    centered = x - x.mean((1, 2), keepdims=True)
    expected = centered / np.sqrt(x.var((1, 2), keepdims=True) + 0.5)
    actual = run_node("LayerNormalization", x, np.ones(4), axis=1, epsilon=0.5)
    np.testing.assert_allclose(actual, expected, atol=1e-8)
