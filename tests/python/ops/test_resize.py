"""Resize and Upsample against ONNX Runtime."""

import itertools

import numpy as np
import pytest

import headrace as hr
from named_operands import check_node, floats, integers, single_node

MAPPINGS = [
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
]
ROUNDINGS = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
FILTERS = [
    *({"mode": "nearest", "nearest_mode": rounding} for rounding in ROUNDINGS),
    {"mode": "linear"},
    {"mode": "cubic"},
    {"mode": "cubic", "cubic_coeff_a": -0.5, "exclude_outside": 1},
    {"mode": "linear", "antialias": 1, "exclude_outside": 1},
    {"mode": "cubic", "antialias": 1},
]


def images(random):
    return [{"x": floats(random, 2, 3, *integers(random, 4, 40, 2))} for _ in range(4)]


# ONNX Runtime's symmetric mapping misses places that are exactly whole, so the nearest ones have a
# test of their own.
PAIRS = [
    (mapping, attributes)
    for mapping, attributes in itertools.product(MAPPINGS, FILTERS)
    if (mapping, attributes["mode"]) != ("half_pixel_symmetric", "nearest")
]


@pytest.mark.parametrize(("mapping", "attributes"), PAIRS, ids=str)
def test_filters_and_mappings(mapping, attributes):
    random = np.random.default_rng(0)
    attributes = {**attributes, "coordinate_transformation_mode": mapping}

    calls = [
        {**call, "sizes": np.array([2, 3, *integers(random, 2, 50, 2)])} for call in images(random)
    ]
    check_node("Resize", "x roi scales sizes", calls, ranked=False, **attributes)

    scales = np.float32([1, 1, 0.7, 2.5])
    check_node("Resize", "x roi scales", images(random), {"scales": scales}, **attributes)


@pytest.mark.parametrize("rounding", ["round_prefer_floor", "round_prefer_ceil"])
@pytest.mark.parametrize("mapping", ["half_pixel", "half_pixel_symmetric", "asymmetric"])
def test_a_tie_goes_where_the_rounding_says(mapping, rounding):
    inputs = {"x": np.zeros(1, np.float32), "sizes": np.array([1])}
    attributes = {"coordinate_transformation_mode": mapping, "nearest_mode": rounding}
    model = single_node("Resize", "x roi scales sizes", inputs, **attributes)
    engine = hr.load(model.SerializeToString())

    for old, new in itertools.product(range(1, 40), range(1, 50)):
        # Each place plus a half, as a fraction of 2 * new.
        places = 2 * np.arange(new) * old + (new if mapping == "asymmetric" else old)
        expected = (places - (rounding == "round_prefer_floor")) // (2 * new)

        result = engine.run({"x": np.arange(old, dtype=np.float32), "sizes": np.array([new])})
        np.testing.assert_array_equal(result["y0"], np.minimum(expected, old - 1))


@pytest.mark.parametrize("scale", [0.75, 1.75])
def test_the_symmetric_mapping_keeps_the_middle(scale):
    attributes = {"coordinate_transformation_mode": "half_pixel_symmetric", "nearest_mode": "floor"}
    inputs, constants = {"x": np.zeros(1, np.float32)}, {"scales": np.float32([scale])}
    model = single_node("Resize", "x roi scales", inputs, constants, **attributes)
    engine = hr.load(model.SerializeToString())

    for old in range(2, 40):
        new = int(old * scale)
        places = (old - 1) / 2 + (np.arange(new) - (new - 1) / 2) / scale
        result = engine.run({"x": np.arange(old, dtype=np.float32)})
        np.testing.assert_array_equal(result["y0"], np.floor(places).clip(0, old - 1))


@pytest.mark.parametrize("policy", ["stretch", "not_larger", "not_smaller"])
def test_axes_and_aspect_ratio(policy):
    calls = images(np.random.default_rng(1))
    attributes = {"mode": "linear", "axes": [3, 2], "keep_aspect_ratio_policy": policy}
    check_node(
        "Resize", "x roi scales sizes", calls, {"sizes": [23, 11]}, ranked=False, **attributes
    )


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_crops_and_fills_what_lies_outside(mode):
    constants = {"roi": np.float32([0, 0, -0.21, 0.9, 1, 1, 0.83, -0.3]), "sizes": [2, 3, 9, 21]}
    attributes = {
        "coordinate_transformation_mode": "tf_crop_and_resize",
        "extrapolation_value": 7.0,
    }
    calls = images(np.random.default_rng(2))
    check_node("Resize", "x roi scales sizes", calls, constants, mode=mode, **attributes)

    constants = {"roi": constants["roi"], "scales": np.float32([1, 1, 0.7, 2.5])}
    check_node("Resize", "x roi scales", calls, constants, mode=mode, **attributes)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_channels_last_and_older_opsets(mode):
    calls = images(np.random.default_rng(3))
    check_node("Resize", "x roi scales", calls, {"scales": np.float32([1, 2, 1.5, 1])}, mode=mode)
    check_node(
        "Resize", "x scales", calls, {"scales": np.float32([1, 1, 0.6, 1.5])}, opset=10, mode=mode
    )
    check_node(
        "Upsample", "x scales", calls, {"scales": np.float32([1, 1, 2, 2])}, opset=9, mode=mode
    )
    check_node("Upsample", "x", calls, opset=7, mode=mode, scales=[1.0, 1.0, 1.5, 3.0])


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.int64, np.float64])
def test_nearest_moves_any_type(dtype):
    inputs = {"x": np.arange(12).reshape(3, 4).astype(dtype)}
    model = single_node("Resize", "x roi scales", inputs, {"scales": np.float32([2, 3])})
    result = hr.load(model.SerializeToString()).run(inputs)["y0"]
    np.testing.assert_array_equal(result, inputs["x"].repeat(2, 0).repeat(3, 1), strict=True)


@pytest.mark.parametrize("scales", [[1, 0], [1, np.nan], [2]])
def test_refuses_bad_scales(scales):
    inputs = {"x": np.zeros((3, 4), np.float32), "scales": np.float32(scales)}
    model = hr.load(single_node("Resize", "x roi scales", inputs).SerializeToString())
    with pytest.raises(hr.InputError, match="scale"):
        model.run(inputs)
