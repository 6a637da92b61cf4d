"""Models that have a DequantizeLinear in front of each operand of a product."""

import numpy as np
import onnx
import pytest

import headrace as hr
from classifiers import Classifier, quantize
from headrace import _core
from reference import load_reference, relative_error
from single_node import Random
from support import assert_same, assert_same_results, parse

# Other processors multiply floats faster than bytes.
USES_INTEGERS = _core.active_target() in ("AVX-512", "AVX2")

OPERANDS = "data = DequantizeLinear(x, half, point) weights = DequantizeLinear"
CONVOLUTION = f"{OPERANDS}<axis = 0>(w, scales, points) y = Conv"
IMAGES = (2, 12, 5, 6)


def model_of(body, weights, input_type=np.uint8, rank=4, filters=40, channels="?"):
    """Its scales are powers of two, so floats compute its products exactly too."""
    random = Random()
    constants = {
        "w": random.integers(np.int8, *weights),
        "half": np.float32(0.5),
        "coarse": np.float32(512),
        "fraction": np.float32(127.5),
        "point": np.array(120 if input_type == np.uint8 else -3, input_type),
        "scales": 2 ** -random.integers(np.int32, filters, low=1, high=3).astype(np.float32),
        "points": random.integers(np.int8, filters, low=-9, high=9),
        "same_points": np.full(filters, 7, input_type),
        "bias": random.integers(np.int8, filters).astype(np.float32),
    }
    sizes = ", ".join(["?", str(channels), *"?" * (rank - 2)])
    model = parse(f"g ({np.dtype(input_type)}[{sizes}] x) => (y) {{ {body} }}")
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(np.asarray(array), name) for name, array in constants.items()
    )
    return model.SerializeToString()


def check_bits(model, x):
    """Returns the integer products that were launched."""
    events = []
    actual = hr.load(model).run({"x": x}, observer=events.append)["y"]
    assert_same(actual, hr.load(model, optimize=False).run({"x": x})["y"])
    assert len(np.unique(actual)) > 10
    return [event for event in events if event.kernel.startswith("integer_")]


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
@pytest.mark.parametrize(
    ("body", "weights", "shape"),
    [
        (f"{CONVOLUTION}<pads = [1, 2, 1, 0]>(data, weights, bias)", (40, 12, 3, 3), IMAGES),
        (f"{CONVOLUTION}<group = 2, strides = [2, 1]>(data, weights)", (40, 6, 4, 5), IMAGES),
        (f"{OPERANDS}(w, half) y = Conv<dilations = [2]>(data, weights)", (40, 50, 3), (1, 50, 9)),
        (f"{OPERANDS}(w, half) y = Conv<group = 40>(data, weights)", (40, 1, 111), (1, 40, 111)),
        (
            """data = DequantizeLinear(x, scales, same_points)
            weights = DequantizeLinear<axis = 0>(w, scales) sums = Conv<group = 40>(data, weights)
            positive = Relu(sums) steps = Mul(scales, coarse)
            y = QuantizeLinear(positive, steps, same_points)""",
            (40, 1, 3),
            (2, 40, 9),
        ),
        (f"{OPERANDS}(w, scales, points) y = MatMul(data, weights)", (130, 40), (2, 3, 130)),
        (f"{OPERANDS}(w, scales, points) y = MatMul(data, weights)", (2, 40), (3, 2)),
        (
            f"{OPERANDS}<axis = 0>(w, scales, points) y = Gemm<transB = 1>(data, weights, bias)",
            (40, 130),
            (3, 130),
        ),
        (
            """floats = Cast<to = 1>(w) bytes = QuantizeLinear(floats, scales, points)
            data = DequantizeLinear(x, half) weights = DequantizeLinear(bytes, scales, points)
            y = MatMul(data, weights)""",
            (130, 40),
            (3, 130),
        ),
    ],
    ids=[
        "conv",
        "groups",
        "one scale",
        "depthwise",
        "by channel",
        "matmul",
        "small",
        "gemm",
        "float weights",
    ],
)
def test_multiplies_the_bytes_themselves(body, weights, shape, dtype):
    model = model_of(body, weights, dtype, len(shape), channels=shape[1])
    assert len(check_bits(model, Random().integers(dtype, *shape))) == USES_INTEGERS


@pytest.mark.parametrize(
    ("body", "weights", "shape"),
    [
        (f"{OPERANDS}<axis = 1>(w, scales) y = Conv(data, weights)", (40, 40, 3), (1, 40, 9)),
        (f"{OPERANDS}<axis = 0>(w, scales) y = MatMul(data, weights)", (40, 130), (3, 40)),
        (f"{OPERANDS}(w, half) y = ConvTranspose(data, weights)", (40, 40, 3), (1, 40, 9)),
        (
            """data = DequantizeLinear(x, scales) weights = DequantizeLinear(w, half)
            y = MatMul(data, weights)""",
            (40, 130),
            (3, 40),
        ),
        (
            """floats = Cast<to = 1>(x) centered = Sub(floats, fraction) data = Mul(centered, half)
            weights = DequantizeLinear(w, half) y = MatMul(data, weights)""",
            (40, 130),
            (3, 40),
        ),
    ],
    ids=["by channel", "by row", "transposed", "data by column", "fractional point"],
)
def test_keeps_floats_where_bytes_would_be_wrong(body, weights, shape):
    model = model_of(body, weights, rank=len(shape))
    assert not check_bits(model, Random().integers(np.uint8, *shape))


@pytest.mark.parametrize("dtype", ["uint8", "int8"])
@pytest.mark.parametrize("channels", [3, 37])
@pytest.mark.parametrize(
    "window",
    [
        "kernel_shape = [3, 3], pads = [1, 1, 1, 1]",
        "kernel_shape = [3, 2], pads = [1, 1, 2, 0], strides = [2, 1], count_include_pad = 1",
        "kernel_shape = [23, 25]",
    ],
)
def test_averages_the_bytes_themselves(dtype, channels, window):
    model = parse(f"""
        g ({dtype}[n, c, h, w] x) => (float[n, c, ?, ?] y)
        <float scale = {{0.3}}, {dtype} zero = {{17}}> {{
            floats = DequantizeLinear(x, scale, zero)
            y = AveragePool<{window}>(floats)
        }}
    """).SerializeToString()
    inputs = {"x": Random().integers(np.dtype(dtype).type, 2, channels, 24, 41)}
    events = []
    actual = hr.load(model).run(inputs, observer=events.append)["y"]

    assert relative_error(actual, hr.load(model, optimize=False).run(inputs)["y"]) < 1e-6
    (pool,) = (event for event in events if event.kernel == "pool")
    assert pool.details.startswith(dtype)


def test_multiplies_the_bytes_of_any_number_of_filters():
    body = f"{CONVOLUTION}(data, weights, bias)"
    model = model_of(body, (5000, 3, 1), rank=3, filters=5000)
    assert len(check_bits(model, Random().integers(np.uint8, 1, 3, 4))) == USES_INTEGERS


def test_still_checks_the_scales_of_a_result_along_an_open_axis():
    body = f"""{OPERANDS}(w, half) sums = Conv(data, weights)
        y = QuantizeLinear<axis = 0>(sums, scales, same_points)"""
    engine = hr.load(model_of(body, (40, 12, 3, 3)))
    with pytest.raises(hr.InputError, match="QuantizeLinear"):
        engine.run({"x": Random().integers(np.uint8, 1, *IMAGES[1:])})


def test_keeps_floats_where_a_sum_would_outgrow_an_integer():
    depth = 2**17
    model = parse(f"""g (uint8[1, {depth}] x, uint8[{depth}, 1] w) => (y) <float one = {{1}}> {{
        data = DequantizeLinear(x, one) weights = DequantizeLinear(w, one) y = MatMul(data, weights)
    }}""")
    x = np.full((1, depth), 128, np.uint8)
    assert hr.load(model.SerializeToString()).run({"x": x, "w": x.T})["y"] == 2.0**31


def test_quantizes_the_result_within_the_product():
    body = f"""{OPERANDS}<axis = 0>(w, scales, points) sums = Conv(data, weights, bias)
        positive = Relu(sums) y = QuantizeLinear(positive, coarse, point)"""
    products = check_bits(model_of(body, (40, 12, 3, 3)), Random().integers(np.uint8, *IMAGES))
    assert ["uint8" in event.details.split("->")[1] for event in products] == [True] * USES_INTEGERS


@pytest.fixture(scope="module")
def residual_network():
    network = Classifier()
    x = network.relu(network.layer("x", 3, 72, size=5, stride=2))
    for _ in range(2):
        branch = network.layer(network.relu(network.layer(x, 72, 24, size=3)), 24, 72, size=3)
        x = network.relu(network.apply("Add", branch, x))

    model = network.to_bytes(["batch", 3, "height", "width"], x)
    return model, quantize(model, [{"x": Random().floats(2, 3, 32, 32)}])


def test_is_as_near_to_the_float_model_as_the_reference_is(residual_network):
    original, quantized = residual_network
    inputs = {"x": Random().floats(2, 3, 27, 34)}

    (exact,) = hr.load(original).run(inputs).values()
    (actual,) = hr.load(quantized).run(inputs).values()
    (expected,) = load_reference(quantized).run(None, inputs)
    assert relative_error(actual, exact) < 1.1 * relative_error(expected, exact)


@pytest.mark.parametrize("shape", [(5, 3, 9, 8), (1, 3, 70, 11)])
def test_keeps_its_bits_in_slices(residual_network, shape):
    _, quantized = residual_network
    inputs = {"x": Random().floats(*shape)}
    sliced = hr.load(quantized, slicing=(2, 2))

    assert max(region.slice_count for region in sliced.plan(inputs).regions) > 1
    assert_same_results(sliced, hr.load(quantized, slicing=False, threads=1), inputs)
