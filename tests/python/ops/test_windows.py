"""Convolutions, pools and the normalizations between them, against ONNX Runtime."""

import numpy as np
import pytest
from onnx import helper

import headrace as hr
from named_operands import check_node, floats, integers, make_model, single_node
from reference import assert_close, check_against_reference
from support import assert_same

SEEDS = range(60)


def images(random, channels, least_sizes, count=3):
    """Calls of changing batch and size. The last axis is often longer than a vector."""
    calls = []
    for _ in range(count):
        sizes = [least + random.integers(0, 5) for least in least_sizes]
        sizes[-1] += random.choice([0, 17, 70])
        calls.append({"x": floats(random, random.integers(1, 4), channels, *sizes)})
    return calls


def random_window(random):
    """The attributes, and the sizes that the window spans."""
    rank = random.integers(1, 4)
    taps = integers(random, 1, 4, rank)
    window = {"kernel_shape": taps, "strides": integers(random, 1, 3, rank)}

    # ONNX Runtime strays from the standard where automatic padding meets dilations, or strides
    # longer than the window. test_differential.py holds those to the standard's text.
    if random.random() < 0.3:
        window["auto_pad"] = str(random.choice(["SAME_UPPER", "SAME_LOWER", "VALID"]))
        window["strides"] = np.minimum(window["strides"], taps).tolist()
        return window, taps

    window["dilations"] = integers(random, 1, 3, rank)
    window["pads"] = [int(random.integers(0, count)) for count in taps * 2]
    return window, (np.array(taps) - 1) * window["dilations"] + 1


def random_groups(random):
    """The number of groups, and the channels and filters of each."""
    return [(1, 3, 8), (1, 20, 7), (2, 3, 5), (7, 1, 1), (3, 1, 2)][random.integers(5)]


@pytest.mark.parametrize("seed", SEEDS)
def test_conv(seed):
    random = np.random.default_rng(seed)
    window, spans = random_window(random)
    groups, channels, filters = random_groups(random)

    constants = {"w": floats(random, groups * filters, channels, *window["kernel_shape"]) / 4}
    if seed % 2:
        constants["b"] = floats(random, groups * filters)
    calls = images(random, groups * channels, spans)
    check_node("Conv", "x w b", calls, constants, ranked=seed % 3 > 0, group=groups, **window)


@pytest.mark.parametrize("seed", SEEDS)
def test_conv_transpose(seed):
    random = np.random.default_rng(seed)
    window, spans = random_window(random)
    groups, channels, filters = random_groups(random)
    if "pads" in window:
        window["output_padding"] = random.integers(0, window["strides"]).tolist()

    constants = {"b": floats(random, groups * filters)}
    weights = floats(random, groups * channels, filters, *window["kernel_shape"]) / 4
    calls = images(random, groups * channels, spans)
    for holder in calls if seed % 2 else [constants]:
        holder["w"] = weights
    check_node(
        "ConvTranspose", "x w b", calls, constants, ranked=seed % 3 > 0, group=groups, **window
    )


@pytest.mark.parametrize("seed", SEEDS)
def test_pools(seed):
    random = np.random.default_rng(seed)
    window, spans = random_window(random)
    if "pads" in window:
        window["ceil_mode"] = seed % 2

    calls = images(random, 5, np.multiply(spans, 2))
    check_node("MaxPool", "x", calls, ranked=seed % 3 > 0, **window)
    check_node("MaxPool", "x", calls, outputs=2, storage_order=seed // 2 % 2, **window)
    check_node("AveragePool", "x", calls, count_include_pad=seed // 2 % 2, **window)
    check_node("LpPool", "x", calls, p=seed % 3 + 1, **window)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.float64])
def test_max_pool_of_other_types(dtype):
    x = np.random.default_rng(0).integers(-128, 128, (2, 3, 9, 40)).astype(dtype)
    check_node("MaxPool", "x", [{"x": x}], kernel_shape=[3, 2], pads=[1, 1, 0, 1], strides=[1, 2])


@pytest.mark.parametrize("ranked", [True, False])
@pytest.mark.parametrize("rank", [1, 2, 3])
def test_global_pools_and_normalizations(rank, ranked):
    random = np.random.default_rng(rank)
    calls = images(random, 6, [2] * rank)
    constants = {name: floats(random, 6) + 2 for name in ("gain", "shift", "mean", "variance")}

    def check(operator, names="x", **options):
        used = {name: constants[name] for name in names.split()[1:]}
        check_node(operator, names, calls, used, ranked=ranked, **options)

    check("GlobalAveragePool")
    check("GlobalMaxPool")
    check("GlobalLpPool", p=3, opset=21)
    check("BatchNormalization", "x gain shift mean variance", epsilon=0.1)
    check("BatchNormalization", "x gain shift mean variance", opset=7)
    check("BatchNormalization", "x gain shift mean variance", training_mode=1, outputs=3)
    check("InstanceNormalization", "x gain shift", epsilon=0.1)
    check("LpNormalization", p=1, axis=1, opset=21)
    check("MeanVarianceNormalization", axes=[0, 2])
    if ranked:
        check("GroupNormalization", "x gain shift", num_groups=2)
    if rank == 2:
        check("LRN", size=3, alpha=0.5, beta=0.6, bias=1.5)


def test_group_normalization_has_a_gain_per_group_before_opset_21():
    inputs = {"x": floats(np.random.default_rng(0), 2, 6, 5)}

    def run(opset, repeats):
        constants = {
            "gain": np.float32([2, 3]).repeat(repeats),
            "shift": np.float32([1, -1]).repeat(repeats),
        }
        model = single_node(
            "GroupNormalization", "x gain shift", inputs, constants, opset=opset, num_groups=2
        )
        return hr.load(model.SerializeToString()).run(inputs)["y0"]

    assert_same(run(18, repeats=1), run(21, repeats=3))


def residual_block(operator, groups):
    """A convolution, a batch norm, a residual, a gain for each column and an activation."""
    random = np.random.default_rng(0)
    constants = {
        name: floats(random, 48) + 2 for name in ("b", "gain", "shift", "mean", "variance")
    }
    constants["w"] = floats(random, 48, 48 // groups, 3, 3) / 8

    nodes = [
        helper.make_node(operator, ["x", "w", "b"], ["sums"], pads=[1] * 4, group=groups),
        helper.make_node(
            "BatchNormalization", ["sums", "gain", "shift", "mean", "variance"], ["normalized"]
        ),
        helper.make_node("Add", ["normalized", "x"], ["residual"]),
        helper.make_node("ReduceMax", ["x"], ["peaks"], axes=[1, 2]),
        helper.make_node("Mul", ["residual", "peaks"], ["scaled"]),
        helper.make_node("Relu", ["scaled"], ["y"]),
    ]
    model = make_model(nodes, {"x": floats(random, 1, 48, 1, 1)}, constants, ["y"], opset=17)
    model.graph.input[0].type.tensor_type.shape.dim[1].dim_value = 48
    return model


@pytest.mark.parametrize("groups", [1, 48])
@pytest.mark.parametrize("operator", ["Conv", "ConvTranspose"])
def test_epilogues_are_right_and_keep_their_bits_in_any_company(operator, groups):
    random = np.random.default_rng(1)
    model = residual_block(operator, groups)
    check_against_reference(model, images(random, 48, [1, 1], count=5))

    x = floats(random, 3, 48, 19, 37)
    together = hr.load(model.SerializeToString(), threads=3).run({"x": x})["y"]
    alone = hr.load(model.SerializeToString(), threads=1)
    assert_same(alone.run({"x": x[1:2]})["y"], together[1:2])
    assert alone.run({"x": x[:0]})["y"].shape == (0, 48, 19, 37)


@pytest.mark.parametrize(
    ("shape", "message"),
    [((1, 4, 9, 9), "channels"), ((1, 3, 1, 9), "does not fit"), ((1, 3, 9), "spatial axes")],
)
def test_conv_names_what_does_not_fit(shape, message):
    inputs = {"x": np.zeros(shape, np.float32)}
    weights = {"w": np.zeros((2, 3, 3, 3), np.float32)}
    model = hr.load(single_node("Conv", "x w", inputs, weights, ranked=False).SerializeToString())
    with pytest.raises(hr.InputError, match=message):
        model.run(inputs)


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize("operator", ["Conv", "ConvTranspose", "AveragePool", "LpPool"])
def test_float64_agrees_with_float32(operator, seed):
    random = np.random.default_rng(seed)
    window, spans = random_window(random)
    groups, channels, filters = random_groups(random)
    inputs = images(random, groups * channels, np.add(spans, 6), count=1)[0]

    if "Conv" in operator:
        first, second = (filters, channels) if operator == "Conv" else (channels, filters)
        inputs["w"] = floats(random, groups * first, second, *window["kernel_shape"]) / 4
        inputs["b"] = floats(random, groups * filters)
        window["group"] = groups
    elif operator == "AveragePool":
        window |= {"count_include_pad": seed % 2, "ceil_mode": seed // 2 % 2}

    def run(arrays):
        model = single_node(operator, " ".join(arrays), arrays, **window)
        return hr.load(model.SerializeToString()).run(arrays)["y0"]

    wide = run({name: array.astype(np.float64) for name, array in inputs.items()})
    assert_close(wide, run(inputs).astype(np.float64))


@pytest.mark.parametrize("operator", ["Conv", "ConvTranspose"])
def test_float64_keeps_its_precision(operator):
    inputs = {"x": np.full((1, 1, 1), 1 + 2.0**-40), "w": np.full((1, 1, 1), 3.0)}
    model = hr.load(single_node(operator, "x w", inputs).SerializeToString())
    assert_same(model.run(inputs)["y0"], 3 * inputs["x"])


@pytest.mark.parametrize("sizes", [(5, 7), (4, 6), (3, 5)])
def test_max_unpool_undoes_a_pool_of_the_shape_that_it_is_given(sizes):
    x = floats(np.random.default_rng(0), 2, 3, *sizes)
    window = {"kernel_shape": [2, 2], "strides": [2, 2]}
    nodes = [
        helper.make_node(
            "MaxPool", ["x"], ["peaks", "places"], ceil_mode=sizes == (3, 5), **window
        ),
        helper.make_node("Shape", ["x"], ["shape"]),
        helper.make_node("MaxUnpool", ["peaks", "places", "shape"], ["y"], **window),
    ]
    model = make_model(nodes, {"x": x}, {}, ["peaks", "y"])
    peaks, y = hr.load(model.SerializeToString()).run({"x": x}).values()
    np.testing.assert_array_equal(y, np.where(np.isin(x, peaks), x, 0))


@pytest.mark.parametrize("shape", [(0, 3, 2, 2), (2, 3, 0, 2), (0, 3)])
def test_local_response_normalization_of_nothing(shape):
    inputs = {"x": np.zeros(shape, np.float32)}
    model = hr.load(single_node("LRN", "x", inputs, size=3).SerializeToString())
    assert model.run(inputs)["y0"].shape == shape
