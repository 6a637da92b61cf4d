"""Single nodes of the QOperator format, against their exact meaning and against ONNX Runtime."""

import numpy as np
import pytest

import headrace as hr
from reference import assert_nearest_step, load_reference, relative_error
from single_node import Random, check_node, feeds, node_model, run_node

BYTES = [np.uint8, np.int8]


@pytest.fixture
def random():
    return Random()


class Operand:
    """Bytes with their scale and zero point, which may vary along an axis."""

    def __init__(self, random, dtype, *shape, axis=None, limit=127):
        middle = 128 if dtype == np.uint8 else 0
        channels = () if axis is None else (shape[axis],)
        integers = random.integers(dtype, *shape, low=middle - limit - 1, high=middle + limit)
        scale = random.scales(*channels)
        point = np.full(channels, random.integers(dtype, low=middle - 9, high=middle + 9))
        self.inputs = [integers, scale, point]

        along = channels + (1,) * (len(shape) - 1 - axis) if channels else ()
        self.scale = np.float64(scale)
        self.exact = (integers - np.float64(point).reshape(along)) * self.scale.reshape(along)


def weights_of(random, dtype, *shape, axis=None):
    """Of 7 bits, since without VNNI, ONNX Runtime's products of larger ones saturate."""
    return Operand(random, dtype, *shape, axis=axis, limit=63)


def parameters_for(exact, dtype):
    """A scale and a zero point with which the largest few saturate."""
    point = np.array(131 if dtype == np.uint8 else 3, dtype)
    return [np.array(abs(exact).max() / 140, np.float32), point]


def check(operator, inputs, exact, result, *, has_peer=True, **attributes):
    """With the first input open, and the others both open and constant."""
    steps = exact / np.float64(result[0]) + (0 if result[1] is None else result[1])

    for constants in [(), range(1, len(inputs))]:
        model = node_model(operator, inputs, constants=constants, **attributes).SerializeToString()
        for optimize in (True, False):
            actual = hr.load(model, optimize=optimize).run(feeds(inputs, constants))["y0"]
            assert_nearest_step(actual, steps)

    if has_peer:
        (expected,) = load_reference(model).run(None, feeds(inputs, constants))
        assert expected.dtype == actual.dtype
        assert abs(actual.astype(int) - expected).max() <= 1


def softmax(x, axes):
    return np.exp(x) / np.exp(x).sum(axes, keepdims=True)


def halved(x):
    """The means of squares of 2x2, along the last two axes."""
    return x.reshape(*x.shape[:2], x.shape[2] // 2, 2, x.shape[3] // 2, 2).mean((3, 5))


def with_channels_last(function):
    return lambda x: np.moveaxis(function(np.moveaxis(x, -1, 1)), 1, -1)


HALVING = {"kernel_shape": [2, 2], "strides": [2, 2]}


@pytest.mark.parametrize("dtype", BYTES)
@pytest.mark.parametrize(
    ("operator", "function", "attributes"),
    [
        ("Sigmoid", lambda x: 1 / (1 + np.exp(-x)), {}),
        ("LeakyRelu", lambda x: np.maximum(x, 0.25 * x), {"alpha": 0.25}),
        ("Softmax", lambda x: softmax(x, -1), {"opset": 13}),
        ("Softmax", lambda x: softmax(x, 1), {"opset": 13, "axis": 1}),
        ("Softmax", lambda x: softmax(x, (2, 3)), {"opset": 11, "axis": 2}),
        ("AveragePool", halved, HALVING),
        ("AveragePool", with_channels_last(halved), HALVING | {"channels_last": 1}),
        ("GlobalAveragePool", lambda x: x.mean((2, 3), keepdims=True), {}),
        ("GlobalAveragePool", lambda x: x.mean((1, 2), keepdims=True), {"channels_last": 1}),
    ],
)
def test_functions_of_one_tensor(random, dtype, operator, function, attributes):
    x = Operand(random, dtype, 2, 6, 4, 38)
    exact = function(x.exact)
    result = parameters_for(exact, dtype)
    if operator == "Softmax":
        # ONNX Runtime's kernel is right only for the scale that its quantizer writes.
        result = [np.array(1 / 256, np.float32), np.array(np.iinfo(dtype).min, dtype)]
    check(f"com.microsoft.QLinear{operator}", x.inputs + result, exact, result, extra=attributes)


@pytest.mark.parametrize("dtype", BYTES)
@pytest.mark.parametrize("shape", [(3, 5, 37), (5, 1), ()])
@pytest.mark.parametrize(("operator", "function"), [("Add", np.add), ("Mul", np.multiply)])
def test_functions_of_two_tensors(random, dtype, shape, operator, function):
    x, y = Operand(random, dtype, 3, 5, 37), Operand(random, dtype, *shape)
    exact = function(x.exact, y.exact)
    result = parameters_for(exact, dtype)
    check(f"com.microsoft.QLinear{operator}", x.inputs + y.inputs + result, exact, result)


@pytest.mark.parametrize("dtype", BYTES)
def test_zero_points_may_be_left_out(random, dtype):
    x, y = random.integers(dtype, 50), random.integers(dtype, 50)
    half, quarter, result = (np.array(scale, np.float32) for scale in (0.5, 0.25, 0.7))
    inputs = [x, half, None, y, quarter, None, result]
    check("com.microsoft.QLinearAdd", inputs, x / 2 + y / 4, [result, None], has_peer=False)


@pytest.mark.parametrize("dtype", BYTES)
def test_joins_and_chooses(random, dtype):
    x, y = Operand(random, dtype, 3, 40), Operand(random, dtype, 3, 40)
    result = x.inputs[1:]
    exact = np.concatenate([x.exact, y.exact], 1)
    check("com.microsoft.QLinearConcat", result + x.inputs + y.inputs, exact, result, axis=1)

    condition = random.floats(3, 1) > 0
    exact = np.where(condition, x.exact, y.exact)
    check("com.microsoft.QLinearWhere", [condition, *x.inputs, *y.inputs, *result], exact, result)


@pytest.mark.parametrize("dtype", BYTES)
def test_pools_with_channels_last(random, dtype):
    calls = [[random.integers(dtype, 2, 7, 6, 20)]]
    check_node("com.microsoft.NhwcMaxPool", calls, kernel_shape=[3, 2], pads=[1, 0, 1, 1])


@pytest.mark.parametrize("left_type", BYTES)
@pytest.mark.parametrize("right_type", BYTES)
@pytest.mark.parametrize("per_channel", [False, True])
class TestProducts:
    @pytest.mark.parametrize(("first", "second"), [(0, 0), (0, 1), (1, 1)])
    def test_gemm(self, random, left_type, right_type, per_channel, first, second):
        x = Operand(random, left_type, *(5, 70)[:: -1 if first else 1])
        shape = (70, 19)[:: -1 if second else 1]
        w = weights_of(random, right_type, *shape, axis=1 - second if per_channel else None)
        bias = random.integers(np.int32, 19, low=-9999, high=9999)

        product = (x.exact.T if first else x.exact) @ (w.exact.T if second else w.exact)
        exact = 0.75 * (product + bias * x.scale * w.scale)
        inputs, result = [*x.inputs, *w.inputs, bias], parameters_for(exact, left_type)
        attributes = {"transA": first, "transB": second, "alpha": 0.75}

        has_peer = (left_type, right_type) != (np.int8, np.uint8)
        check(
            "com.microsoft.QGemm", inputs + result, exact, result, has_peer=has_peer, **attributes
        )
        floats = run_node("com.microsoft.QGemm", *inputs, constants=range(1, 7), **attributes)
        assert relative_error(floats, exact.astype(np.float32)) < 1e-6

    @pytest.mark.parametrize("bias_limit", [9999, 2**31 - 1])
    @pytest.mark.parametrize("channels_last", [0, 1])
    def test_convolution(
        self, random, left_type, right_type, per_channel, bias_limit, channels_last
    ):
        x = (
            Operand(random, left_type, 2, 9, 24)
            if channels_last
            else Operand(random, left_type, 2, 24, 9)
        )
        w = weights_of(random, right_type, 18, 24, 3, axis=0 if per_channel else None)
        bias = np.resize(np.int32([bias_limit, -bias_limit, 5]), 18)

        pixels = x.exact if channels_last else x.exact.swapaxes(1, 2)
        windows = np.lib.stride_tricks.sliding_window_view(pixels, 3, axis=1)
        exact = np.einsum("npct,fct->npf", windows, w.exact) + bias * x.scale * w.scale
        exact = exact if channels_last else exact.swapaxes(1, 2)

        # ONNX Runtime adds the bias to the sums, which then wrap.
        has_peer = (left_type, right_type) != (np.int8, np.uint8) and bias_limit < 2**30
        result = parameters_for(exact, left_type)
        inputs = [*x.inputs, *w.inputs, *result, bias]
        check(
            "com.microsoft.QLinearConv",
            inputs,
            exact,
            result,
            has_peer=has_peer,
            channels_last=channels_last,
        )

    def test_to_floats(self, random, left_type, right_type, per_channel):
        x = Operand(random, left_type, 2, 5, 70)
        w = weights_of(random, right_type, 70, 19, axis=1 if per_channel else None)
        inputs = [part for pair in zip(x.inputs, w.inputs, strict=True) for part in pair]
        bias = random.floats(19)

        actual = run_node("com.microsoft.MatMulIntegerToFloat", *inputs, bias, constants=[1, 3, 5])
        assert relative_error(actual, (x.exact @ w.exact + bias).astype(np.float32)) < 1e-6


@pytest.mark.parametrize("dtype", BYTES)
@pytest.mark.parametrize("axis", [None, 1])
def test_quantizes_and_multiplies(random, dtype, axis):
    w = weights_of(random, dtype, 70, 19, axis=axis)
    calls = [[random.floats(2, rows, 70), *w.inputs, random.floats(19)] for rows in (1, 9)]
    check_node("com.microsoft.DynamicQuantizeMatMul", calls, constants=[1, 2, 3])


@pytest.mark.parametrize("axis", [None, 1])
@pytest.mark.parametrize("is_causal", [0, 1])
def test_attends(random, axis, is_causal):
    x, w = Operand(random, np.uint8, 2, 5, 24), weights_of(random, np.int8, 24, 72, axis=axis)
    inputs = [x.inputs[0], w.inputs[0], random.floats(72), x.inputs[1] / 16, w.inputs[1] / 4]
    inputs += [np.int32([5, 3]), x.inputs[2], w.inputs[2]]
    inputs = [np.asarray(part) for part in inputs]
    check_node(
        "com.microsoft.QAttention",
        [inputs],
        constants=[1, 2],
        num_heads=3,
        unidirectional=is_causal,
    )


def test_embeds(random):
    tables = [
        Operand(random, np.uint8, *shape) for shape in [(30, 16), (9, 16), (2, 16), (16,), (16,)]
    ]
    indices = [random.integers(np.int32, 2, 7, low=0, high=high) for high in (29, 1)]
    integers, scales, points = zip(*(table.inputs for table in tables), strict=True)
    mask = np.int32([[1] * 7, [1] * 4 + [0] * 3])

    inputs = [*indices, *integers, mask, *scales, *points]
    check_node("com.microsoft.QEmbedLayerNormalization", [inputs], constants=range(2, 7), outputs=2)


@pytest.mark.parametrize("quant_type", [0, 1])
def test_multiplies_by_the_weights_of_bitsandbytes(random, quant_type):
    weights = [random.integers(np.uint8, 21 * 5 // 2 + 1), random.scales(7)]
    attributes = {"K": 21, "N": 5, "block_size": 16, "quant_type": quant_type}
    check_node(
        "com.microsoft.MatMulBnb4",
        [[random.floats(3, 21), *weights]],
        constants=[1, 2],
        **attributes,
    )


@pytest.mark.parametrize("dtype", [np.uint8, np.int16])
def test_onnx_runtimes_own_quantizers(random, dtype):
    parameters = [random.scales(5), random.integers(dtype, 5)]
    check_node("com.microsoft.QuantizeLinear", [[random.floats(2, 5, 3), *parameters]], axis=1)
    check_node(
        "com.microsoft.DequantizeLinear", [[random.integers(dtype, 2, 5), *parameters]], axis=1
    )


@pytest.mark.parametrize("constants", [(), range(1, 8)])
@pytest.mark.parametrize("index", [1, 2, 4, 5, 6, 7])
@pytest.mark.parametrize("operator", ["com.microsoft.QLinearAdd", "QLinearConv"])
def test_names_the_node_whose_scale_or_zero_point_does_not_fit(random, operator, index, constants):
    x = Operand(random, np.uint8, 4, 4, 4)
    inputs = [*x.inputs, *x.inputs, *x.inputs[1:]]
    inputs[index] = inputs[index].repeat(3)

    with pytest.raises((hr.InputError, hr.ModelError), match=f"'y0' .{operator.split('.')[-1]}"):
        run_node(operator, *inputs, constants=constants)
