"""Convolutions store the channels innermost, and what stands between them keeps that order."""

import numpy as np
import onnxruntime
import pytest
from onnx import numpy_helper

import headrace as hr
from support import assert_same_results, parse

RANDOM = np.random.default_rng(0)

WEIGHTS = {
    "widen": (24, 3, 1, 1),
    "mix": (24, 24, 1, 1),
    "mix_joined": (24, 48, 1, 1),
    "smooth": (24, 1, 3, 3),
    "boxes": (4, 24, 2, 2),
    "points": (10, 24, 2, 2),
    "faces": (1, 24, 2, 2),
    "scores": (1, 24, 1, 1),
    "shift_four": (4,),
    "shift_ten": (10,),
    "bias": (24,),
    "gain": (24, 1, 1),
}


def serialized(body, outputs="y"):
    """`wide` is a convolution's result."""
    model = parse(f"""image (float[batch, 3, height, width] x) => ({outputs}) {{
      wide = Conv(x, widen)
      {body}
    }}""")
    for name, shape in WEIGHTS.items():
        if name in body or name == "widen":
            values = np.random.default_rng(len(name)).normal(size=shape).astype(np.float32)
            model.graph.initializer.append(numpy_helper.from_array(values, name))
    return model.SerializeToString()


def image(batch=2, height=19, width=27):
    return {"x": RANDOM.normal(size=(batch, 3, height, width)).astype(np.float32)}


def kernels_of(source):
    events = []
    hr.load(source, streams=1).run(image(), observer=events.append)
    return [event.kernel for event in events]


def check(source, keeps_bits=True):
    """Against ONNX Runtime, and for the same bits with no rewrites and in slices."""
    model = hr.load(source)
    reference = onnxruntime.InferenceSession(source)

    for inputs in [image(), image(1, 40, 33), image(3, 2, 2)]:
        for ours, theirs in zip(
            model.run(inputs).values(), reference.run(None, inputs), strict=True
        ):
            assert np.linalg.norm(ours - theirs) <= 1e-5 * np.linalg.norm(theirs)
        if keeps_bits:
            assert_same_results(model, hr.load(source, optimize=False), inputs)
        assert_same_results(model, hr.load(source, slicing=(3, 2)), inputs)


BETWEEN = {
    "two readers": "a = Tanh(wide) b = Conv(wide, mix) c = Conv(a, mix) y = Add(b, c)",
    "a gate": "a = GlobalAveragePool(wide) b = Mul(wide, a) y = Conv(b, mix)",
    "a pool": "a = MaxPool<kernel_shape = [2, 2]>(wide) y = Conv(a, mix)",
    "joined channels": "a = Relu(wide) b = Concat<axis = 1>(wide, a) y = Conv(b, mix_joined)",
    "joined rows": "a = Relu(wide) b = Concat<axis = 2>(wide, a) y = Conv(b, mix)",
    "upsampling": """scales = Constant<value = float[4] {1, 1, 2, 3}>()
        a = Resize(wide, , scales) y = Conv(a, mix)""",
    "interpolation": """scales = Constant<value = float[4] {1, 1, 2, 3}>()
        a = Resize<mode = "linear">(wide, , scales) y = Conv(a, mix)""",
    "cubic interpolation of rows": """scales = Constant<value = float[4] {1, 1, 1.5, 1}>()
        a = Resize<mode = "cubic">(wide, , scales) y = Conv(a, mix)""",
    "a pooled picture that is spread again": """a = GlobalAveragePool(wide) b = Conv(a, mix)
        sizes = Shape(wide) c = Resize<mode = "linear">(b, , , sizes)
        d = Concat<axis = 1>(wide, c) y = Conv(d, mix_joined)""",
    "split channels": """a = Relu(wide) b = Concat<axis = 1>(wide, a)
        c, d = Split<axis = 1, num_outputs = 2>(b) y = Conv(d, mix)""",
}


@pytest.mark.parametrize("body", BETWEEN.values(), ids=BETWEEN)
def test_only_the_input_and_the_output_are_transposed(body):
    source = serialized(body)
    assert kernels_of(source).count("copy") == 2
    check(source)


@pytest.mark.parametrize(
    "body",
    [
        "y = Softmax<axis = 1>(wide)",
        "y = Flatten(wide)",
        "axes = Constant<value = int64[2] {1, 3}>() y = ReduceSum(wide, axes)",
        """scales = Constant<value = float[4] {1, 1, 2, 3}>()
        y = Resize<mode = "linear">(wide, , scales)""",
        "y = Concat<axis = 1>(x, wide)",
    ],
)
def test_other_operators_read_pixels(body):
    check(serialized(body))


@pytest.mark.parametrize("scales", ["1, 1, 2, 3", "1, 1, 0.6, 1", "1, 1, 1, 0.7", "1, 2, 2, 3"])
def test_an_interpolation_has_the_same_bits_in_any_layout(scales):
    source = parse(f"""resize (float[batch, 5, height, width] x) => (y) {{
      scales = Constant<value = float[4] {{{scales}}}>()
      a = Resize<mode = "linear">(x, , scales)
      y = Neg(a)
    }}""").SerializeToString()
    model = hr.load(source)
    pixels = RANDOM.normal(size=(2, 19, 27, 5)).astype(np.float32).transpose(0, 3, 1, 2)

    np.testing.assert_array_equal(
        model.run({"x": pixels})["y"], model.run({"x": np.ascontiguousarray(pixels)})["y"]
    )


@pytest.mark.parametrize(
    "pool",
    [
        "MaxPool<kernel_shape = [2, 2], strides = [2, 2], ceil_mode = 1>",
        "AveragePool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>",
        "AveragePool<kernel_shape = [2, 5], pads = [1, 2, 0, 2], count_include_pad = 1>",
    ],
)
def test_wide_planes_are_pooled_where_they_lie(pool):
    source = parse(f"pool (float[batch, 3, height, width] x) => (y) {{ y = {pool}(x) }}")
    source = source.SerializeToString()
    planes, events = image(2, 9, 75), []
    pixels = {"x": np.ascontiguousarray(planes["x"].transpose(0, 2, 3, 1)).transpose(0, 3, 1, 2)}

    result = hr.load(source).run(planes, observer=events.append)["y"]
    assert [event.kernel for event in events] == ["pool"]
    np.testing.assert_array_equal(result, hr.load(source).run(pixels)["y"])
    np.testing.assert_array_equal(result, hr.load(source, slicing=(2, 2)).run(planes)["y"])
    (expected,) = onnxruntime.InferenceSession(source).run(None, planes)
    np.testing.assert_allclose(result, expected, atol=1e-6)


DEPTHWISE = "Conv<group = 24, pads = [1, 1, 1, 1]>(wide, smooth, bias)"
HALVE = "MaxPool<kernel_shape = [2, 2], strides = [2, 2]>"

# Each with its kernels but for copies, where S is a separable convolution and C another.
SEPARABLE = {
    "expansion": (f"y = {DEPTHWISE}", "S"),
    "projection": (f"a = {DEPTHWISE} y = Conv(a, mix)", "S"),
    "pool": (f"a = {DEPTHWISE} b = Relu(a) y = {HALVE}(b)", "S"),
    "all": (f"a = {DEPTHWISE} b = Conv(a, mix, bias) c = Mul(b, gain) y = {HALVE}(c)", "S"),
    "strided": (
        """a = Conv<group = 24, strides = [2, 2], pads = [1, 1, 1, 1]>(wide, smooth)
        y = Conv(a, mix, bias)""",
        "S",
    ),
    "with epilogues": (
        f"""a = {DEPTHWISE} b = Mul(a, gain) c = Tanh(b)
        d = Conv(c, mix, bias) e = Add(d, wide) y = Elu(e)""",
        "CS",
    ),
    "inverted residual": (
        """a = Conv(wide, mix) b = Mul(a, gain) c = Elu(b)
        d = Conv<group = 24, auto_pad = "SAME_LOWER">(c, smooth) e = Conv(d, mix)
        y = Add(e, wide)""",
        "CS",
    ),
    "two in a row": (
        f"""a = {DEPTHWISE} b = Conv(a, mix) c = Relu(b)
        d = Conv<group = 24, pads = [2, 2, 2, 2], dilations = [2, 2]>(c, smooth) y = {HALVE}(d)""",
        "SS",
    ),
    "read again": (f"a = {DEPTHWISE} b = Conv(a, mix) y = Add(a, b)", "SC"),
    "an operand for each pixel": (f"a = {DEPTHWISE} b = Mul(a, wide) y = Conv(b, mix)", "CCC"),
    "a residual before a pool": (
        f"a = {DEPTHWISE} b = Conv(a, mix) c = Add(b, wide) y = {HALVE}(c)",
        "CSP",
    ),
    "a stride": (f"a = {DEPTHWISE} y = Conv<strides = [1, 2]>(a, mix)", "SC"),
    "padding": (f"a = {DEPTHWISE} y = Conv<pads = [0, 0, 0, 1]>(a, mix)", "SC"),
    "windows that overlap": (f"a = {DEPTHWISE} y = MaxPool<kernel_shape = [2, 2]>(a)", "SP"),
    "windows that overhang": (
        f"a = {DEPTHWISE} y = MaxPool<kernel_shape = [2, 2], strides = [2, 2], ceil_mode = 1>(a)",
        "SP",
    ),
    "a mean": (
        f"a = {DEPTHWISE} y = AveragePool<kernel_shape = [2, 2], strides = [2, 2]>(a)",
        "SP",
    ),
}


@pytest.mark.parametrize(("body", "kernels"), SEPARABLE.values(), ids=SEPARABLE)
def test_a_depthwise_convolution_is_one_kernel_with_the_layers_around_it(body, kernels):
    launched = [name for name in kernels_of(serialized(body)) if name != "copy"]
    assert "".join(name[0].upper() for name in launched) == kernels
    check(serialized(body))


@pytest.mark.parametrize("outputs", ["a, y", "wide, y"])
def test_a_result_between_those_layers_that_is_an_output_is_kept(outputs):
    check(serialized(SEPARABLE["projection"][0], outputs=outputs))


def test_joined_layers_count_the_operations_of_each():
    def flops(**options):
        profile = hr.Profile()
        model = hr.load(serialized(f"a = {DEPTHWISE} b = Conv(a, mix) y = {HALVE}(b)"), **options)
        model.run(image(2, 8, 12), observer=profile)
        return sum(entry.flops for entry in profile.operators if entry.operator_type == "Conv")

    assert flops() == flops(optimize=False) == 2 * (2 * 8 * 12) * 24 * (3 + 9 + 24)


def padded(pads, attributes="", mode="constant", value=0, axes=None):
    listed = "" if axes is None else f"axes = Constant<value_ints = {axes}>()"
    return f"""pads = Constant<value_ints = {pads}>() {listed}
        value = Constant<value_float = {value:.1f}>()
        a = Pad<mode = "{mode}">(wide, pads, value{", axes" if axes else ""})
        y = Conv{attributes}(a, points)"""


PADDED = {
    "after": (padded([0, 0, 0, 0, 0, 0, 1, 1], "<strides = [2, 2]>"), True),
    "twice": (padded([0, 0, 1, 2, 0, 0, 3, 0], "<pads = [1, 0, 0, 2]>"), True),
    "valid": (padded([2, 1], '<auto_pad = "VALID">', axes=[-1]), True),
    "same": (padded([0, 0, 1, 1, 0, 0, 0, 0], '<auto_pad = "SAME_UPPER">'), False),
    "ones": (padded([0, 0, 1, 1, 0, 0, 1, 1], value=1), False),
    "reflected": (padded([0, 0, 1, 1, 0, 0, 1, 1], mode="reflect"), False),
    "cropped": (padded([0, 0, -1, 1, 0, 0, 1, 1]), False),
    "samples": (padded([1, 0, 1, 1, 0, 0, 1, 1]), False),
}


@pytest.mark.parametrize(("body", "is_absorbed"), PADDED.values(), ids=PADDED)
def test_a_convolution_adds_the_zeros_of_a_pad_itself(body, is_absorbed):
    assert ("pad" not in kernels_of(serialized(body))) == is_absorbed

    # A convolution that knows its padding may skip it, and then sums in another order.
    check(serialized(body), keeps_bits=not is_absorbed)


def test_an_infinite_weight_meets_the_zeros_of_a_pad():
    source = parse("""pad (float[1, 2, 5] x) => (y) <int64[6] pads = {0, 0, 1, 0, 0, 1}> {
      a = Pad(x, pads)
      y = Conv<group = 2>(a, weights)
    }""")
    weights = np.array([[[np.inf, 1, 1]], [[1, 1, 1]]], np.float32)
    source.graph.initializer.append(numpy_helper.from_array(weights, "weights"))

    y = hr.load(source.SerializeToString()).run({"x": np.ones((1, 2, 5), np.float32)})["y"]
    np.testing.assert_array_equal(y[0], [[np.nan, *4 * [np.inf]], [2, 3, 3, 3, 2]])


HEADS = {
    "alike": ("a = Conv(wide, boxes) b = Conv(wide, points) c = Conv(wide, faces)", 1),
    "with biases": (
        """a = Conv(wide, boxes, shift_four) b = Conv(wide, points, shift_ten)
        c = Conv(wide, faces)""",
        2,
    ),
    "with what follows": (
        """scaled = Conv(wide, boxes) a = Abs(scaled) odds = Conv(wide, faces) b = Sigmoid(odds)
        spots = Conv(wide, points) c = Flatten(spots)""",
        1,
    ),
    "other windows": (
        "a = Conv(wide, boxes) b = Conv<strides = [2, 1]>(wide, points) c = Conv(wide, scores)",
        3,
    ),
}


@pytest.mark.parametrize(("body", "count"), HEADS.values(), ids=HEADS)
def test_narrow_convolutions_of_one_value_are_one_kernel(body, count):
    source = serialized(body, outputs="a, b, c")
    assert kernels_of(source).count("convolution") == 1 + count
    check(source)


def test_slices_never_cut_the_channels_of_pixels():
    body = """a = GlobalAveragePool(wide) b = Mul(wide, a)
        scales = Constant<value = float[4] {1, 1, 2, 2}>() y = Resize(b, , scales)"""
    regions = hr.load(serialized(body), slicing=(2, 1)).plan(image()).regions

    assert any(region.kind == "rows" or region.axis == 2 for region in regions)
    assert all(region.axis != 1 for region in regions)
