"""Quantized operators, and MiniLM quantized by ONNX Runtime's own tools."""

import numpy as np
import onnx
import pytest
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

import headrace as hr
from real_models import model_path
from reference import Comparison, assert_nearest_step, load_reference, relative_error
from single_node import Random, check_node, feeds, node_model, run_node
from support import assert_same, load, minilm_inputs


@pytest.fixture
def random():
    return Random()


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.int16])
@pytest.mark.parametrize(
    ("attributes", "parameter_shape"),
    [
        ({}, lambda _: ()),
        ({"axis": -2}, lambda shape: shape[1:2]),
        ({"axis": 1, "block_size": 4}, lambda shape: (shape[0], -(-shape[1] // 4), shape[2])),
    ],
    ids=["tensor", "axis", "blocks"],
)
def test_quantizes_and_dequantizes(random, dtype, attributes, parameter_shape):
    there, back = [], []
    for shape in [(2, 8, 3), (1, 9, 5), (3, 2, 1)]:
        small = parameter_shape(shape)
        parameters = [random.scales(*small), random.integers(dtype, *small)]
        there.append([random.floats(*shape) * 5, *parameters])
        back.append([random.integers(dtype, *shape), *parameters])

    check_node("QuantizeLinear", there, **attributes)
    check_node("DequantizeLinear", back, **attributes)


@pytest.mark.parametrize("operator", ["QuantizeLinear", "DequantizeLinear"])
@pytest.mark.parametrize("constants", [[], [1, 2]])
@pytest.mark.parametrize(
    ("scales", "points", "attributes"),
    [
        ((3,), (3,), {}),
        ((4,), (3,), {}),
        ((2, 4), (2, 4), {}),
        ((2, 3), (2, 3), {"block_size": 2}),
        ((2, 2), (4, 1), {"block_size": 2}),
    ],
)
def test_refuses_parameters_that_do_not_fit(
    random, operator, constants, scales, points, attributes
):
    data = random.floats(2, 4) if operator == "QuantizeLinear" else random.integers(np.int8, 2, 4)
    parameters = [random.scales(*scales), random.integers(np.int8, *points)]
    with pytest.raises(
        (hr.InputError, hr.ModelError), match=f"'y0' .{operator}.*(scale|zero point)"
    ):
        run_node(operator, data, *parameters, constants=constants, **attributes)


@pytest.mark.parametrize("operator", ["QuantizeLinear", "DequantizeLinear"])
def test_one_channel_is_not_broadcast_to_constant_scales(random, operator):
    data = random.floats(2, 1) if operator == "QuantizeLinear" else random.integers(np.int8, 2, 1)
    with pytest.raises(hr.InputError, match="scales or zero points and of channels"):
        run_node(operator, data, random.scales(3), random.integers(np.int8, 3), constants=[1, 2])


def test_quantizes_dynamically(random):
    x = random.floats(7, 33)
    check_node("DynamicQuantizeLinear", [[x], [abs(x[:2])], [-abs(x)], [x * 0]], outputs=3)


@pytest.mark.parametrize("left_type", [np.uint8, np.int8])
@pytest.mark.parametrize("right_type", [np.uint8, np.int8])
@pytest.mark.parametrize(
    "shapes", [((2, 70, 131), (131, 67)), ((2, 1, 3, 5), (4, 5, 2)), ((3, 0), (0, 2))]
)
def test_integer_products_are_exact(random, left_type, right_type, shapes):
    left, right = random.integers(left_type, *shapes[0]), random.integers(right_type, *shapes[1])
    by_row = random.integers(left_type, left.shape[-2])
    by_column = random.integers(right_type, right.shape[-1])

    expected = (left.astype(np.int32) - by_row[:, None]) @ (right.astype(np.int32) - by_column)
    actual = run_node("MatMulInteger", left, right, by_row, by_column, constants=[1, 3])
    assert_same(actual, expected)
    assert_same(run_node("MatMulInteger", left, right), left.astype(np.int32) @ right)


@pytest.mark.parametrize("shapes", [((9,), (2, 9, 4)), ((3, 9), (9,)), ((9,), (9,))])
def test_integer_products_take_vectors(random, shapes):
    left, right = random.integers(np.uint8, *shapes[0]), random.integers(np.int8, *shapes[1])
    by_row = random.integers(np.uint8, *left.shape[:-1])
    zero_point = np.array(-7, np.int8)

    expected = (left.astype(np.int32) - by_row[..., None]) @ (right.astype(np.int32) - zero_point)
    assert_same(run_node("MatMulInteger", left, right, by_row, zero_point), np.asarray(expected))


@pytest.mark.parametrize("shapes", [((4, 4), ()), ((), (4, 4))])
def test_refuses_zero_points_that_vary_within_a_sum(random, shapes):
    operands = [random.integers(np.uint8, *shape) for shape in [(4, 4), (4, 4), *shapes]]
    with pytest.raises(hr.InputError, match="zero points"):
        run_node("MatMulInteger", *operands)


def quantized_inputs(random, left, right, channels):
    return [
        *(random.integers(np.uint8, *left), random.scales(), random.integers(np.uint8)),
        *(random.integers(np.uint8, *right), random.scales(channels)),
        np.full(channels, 120, np.uint8),
        *(np.array(2, np.float32), np.array(100, np.uint8)),
    ]


def test_requantizes_a_product(random):
    calls = [quantized_inputs(random, (2, rows, 20), (20, 9), 9) for rows in (1, 7)]
    check_node("QLinearMatMul", calls, opset=10)


@pytest.mark.parametrize(
    ("sizes", "taps", "attributes"),
    [
        ((9,), (3,), {"dilations": [2], "pads": [3, 1]}),
        ((6, 7), (3, 3), {"pads": [1, 1, 1, 1]}),
        ((7, 6), (3, 2), {"strides": [2, 1], "auto_pad": "SAME_UPPER", "group": 2}),
        ((4, 5, 3), (2, 3, 1), {"pads": [1, 1, 0, 0, 1, 1], "group": 4}),
    ],
)
def test_convolves_integers(random, sizes, taps, attributes):
    filters = (8, 4 // attributes.get("group", 1), *taps)
    calls = [quantized_inputs(random, (batch, 4, *sizes), filters, 8) for batch in (2, 1)]
    bias = random.integers(np.int32, 8, low=-9999, high=9999)

    check_node("ConvInteger", [[x[0], x[3], x[2], x[7]] for x in calls], **attributes)

    for x in calls:
        sums = np.moveaxis(run_node("ConvInteger", x[0], x[3], x[2], x[5], **attributes), 1, -1)
        steps = (sums + bias) * np.float64(x[1]) * x[4] / x[6] + x[7]
        model = node_model("QLinearConv", [*x, bias], **attributes).SerializeToString()

        for optimize in (True, False):
            actual = hr.load(model, optimize=optimize).run(feeds([*x, bias]))["y0"]
            assert_nearest_step(np.moveaxis(actual, 1, -1), steps)


@pytest.mark.parametrize("taps", [255, 256, 257, 301])
def test_depthwise_sums_of_the_largest_bytes_are_exact(taps):
    images = np.full((1, 2, taps), 255, np.uint8)
    weights = np.full((2, 1, taps), 127, np.int8)
    zero_points = [np.array(0, np.uint8), np.array([-128, 126], np.int8)]

    sums = run_node("ConvInteger", images, weights, *zero_points, constants=[1, 3], group=2)
    assert_same(sums, np.array([[[255 * 255 * taps], [255 * taps]]], np.int32))


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("has_zero_points", [False, True])
def test_multiplies_by_packed_weights(random, bits, has_zero_points):
    weights = [
        random.integers(np.uint8, 5, 3, 2 * bits),
        random.scales(5, 3) / 2**bits,
        random.integers(np.uint8, 5, -(-3 * bits // 8)) if has_zero_points else None,
        None,
        random.floats(5),
    ]
    calls = [[random.floats(2, rows, 40), *weights] for rows in (1, 6)]
    attributes = {"K": 40, "N": 5, "bits": bits, "block_size": 16}
    check_node("com.microsoft.MatMulNBits", calls, constants=range(1, 6), **attributes)


def test_multiplies_by_packed_weights_with_float_zero_points(random):
    weights = [random.integers(np.uint8, 5, 3, 8), random.scales(5, 3), random.floats(5, 3) + 8]
    calls = [[random.floats(rows, 40), *weights] for rows in (1, 6)]
    attributes = {"K": 40, "N": 5, "bits": 4, "block_size": 16}
    check_node("com.microsoft.MatMulNBits", calls, constants=range(1, 4), **attributes)


def test_refuses_rows_that_do_not_fit_packed_weights(random):
    inputs = [random.floats(2, 48), random.integers(np.uint8, 5, 3, 8), random.scales(5, 3)]
    attributes = {"K": 40, "N": 5, "bits": 4, "block_size": 16}
    with pytest.raises(hr.InputError, match="inner sizes"):
        run_node("com.microsoft.MatMulNBits", *inputs, constants=[1, 2], **attributes)


@pytest.mark.parametrize("has_zero_points", [False, True])
@pytest.mark.parametrize(("kind", "gather_axis"), [("uint8", 0), ("int4", 0), ("int4", 1)])
def test_gathers_from_packed_weights(random, kind, gather_axis, has_zero_points):
    is_packed = kind == "uint8"
    table = random.integers(np.uint8, 6, 24 if is_packed else 48).astype(kind)
    zero_points = random.integers(np.uint8, 6, 2 if is_packed else 3).astype(kind)
    parameters = [random.scales(6, 3), zero_points if has_zero_points else None]

    calls = [[table, random.integers(np.int64, 2, n, low=-6, high=5), *parameters] for n in (1, 4)]
    attributes = {"block_size": 16, "gather_axis": gather_axis, "quantize_axis": 1}
    check_node("com.microsoft.GatherBlockQuantized", calls, constants=[0, 2, 3], **attributes)


MINILM_SHAPES = [(1, 1), (3, 17), (1, 70)]


def launches_of(kernel, minilm):
    events = []
    hr.load(minilm).run(minilm_inputs(1, 5), observer=events.append)
    return [event for event in events if event.kernel == kernel]


def test_minilm_in_4_bits_agrees():
    # The quantizer declares opset 21, for its 4-bit types, without converting the nodes.
    model = onnx.version_converter.convert_version(onnx.load(model_path("minilm")), 21)
    quantizer = MatMulNBitsQuantizer(
        model, block_size=32, op_types_to_quantize=("MatMul", "Gather")
    )
    quantizer.process()
    model = quantizer.model.model
    assert {"MatMulNBits", "GatherBlockQuantized"} <= {node.op_type for node in model.graph.node}

    comparison = Comparison(model.SerializeToString())
    for shape in MINILM_SHAPES:
        comparison.run(minilm_inputs(*shape))

    assert len(launches_of("nbits_matmul", model.SerializeToString())) == 36


# In int8, an activation that lies halfway between two steps may round either way, and the layers
# after it amplify that: ONNX Runtime differs from itself by 4% when its rewrites are turned on. So
# one test stops such a difference from spreading, and the other measures against the float model.


def test_minilm_in_int8_agrees_between_its_roundings():
    model = onnx.load(model_path("minilm-int8"))
    roundings = [node for node in model.graph.node if node.op_type == "DynamicQuantizeLinear"]
    rounded = [name for node in roundings for name in (node.output[0], node.output[2])]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in rounded)
    reference = load_reference(model.SerializeToString())

    # Headrace still rounds, but the products read the bytes that the reference got.
    for node in model.graph.node:
        node.input[:] = [f"given {name}" if name in rounded else name for name in node.input]
    for name in rounded:
        model.graph.input.append(
            onnx.helper.make_tensor_value_info(f"given {name}", onnx.TensorProto.UINT8, None)
        )

    for optimize in (True, False):
        engine = hr.load(model.SerializeToString(), optimize=optimize)

        for shape in MINILM_SHAPES:
            inputs = minilm_inputs(*shape)
            expected, *steps = reference.run(None, inputs)
            given = {f"given {name}": step for name, step in zip(rounded, steps, strict=True)}
            actual, *own_steps = engine.run(inputs | given).values()

            assert relative_error(actual, expected) < 1e-5
            differences = np.concatenate(own_steps, None, dtype=int) - np.concatenate(steps, None)
            assert abs(differences).max() <= 1
            assert np.mean(differences != 0) < 1e-3


def test_minilm_in_int8_is_as_near_to_the_float_model_as_the_reference_is(minilm):
    comparison = Comparison(model_path("minilm-int8"))

    for shape in MINILM_SHAPES:
        inputs = minilm_inputs(*shape)
        (exact,) = minilm.run(inputs).values()
        for _, actual, expected in comparison.outputs(inputs):
            assert relative_error(actual, exact) < 1.1 * relative_error(expected, exact)


def test_minilm_in_int8_turns_its_sums_into_floats_within_the_product():
    products = launches_of("integer_matmul", model_path("minilm-int8"))
    assert len(products) == 36
    assert all("float32" in product.details.split("->")[1] for product in products)


@pytest.mark.parametrize(
    "ending",
    [
        "y = Cast<to=1>(sums)",
        "twice = Add(sums, sums) y = Cast<to=1>(twice)",
        "s = Cast<to=1>(scale) f = Cast<to=1>(sums) scaled = Mul(s, f) y = Sub(scaled, f)",
        "f = Cast<to=1>(sums) above = Greater(sums, scale) n = Neg(f) y = Where(above, f, n)",
    ],
)
def test_whatever_follows_an_integer_product_gives_the_same_bits_when_fused(random, ending):
    text = f"""g (uint8[rows, 20] x, int8[20, 70] w, int32[70] scale) => (float[rows, 70] y) {{
        sums = MatMulInteger(x, w) {ending}
    }}"""
    inputs = {
        "x": random.integers(np.uint8, 9, 20),
        "w": random.integers(np.int8, 20, 70),
        "scale": random.integers(np.int32, 70, low=-9, high=9),
    }
    assert_same(load(text).run(inputs)["y"], load(text, optimize=False).run(inputs)["y"])
