"""Sampling, regions, suppression and the rarer windows, against ONNX Runtime."""

import numpy as np
import pytest

import headrace as hr
from single_node import Random, check_node, run_node


@pytest.fixture
def random():
    return Random()


@pytest.mark.parametrize("align_corners", [0, 1])
@pytest.mark.parametrize("padding_mode", ["zeros", "border", "reflection"])
@pytest.mark.parametrize(
    ("mode", "rank"), [("linear", 2), ("nearest", 2), ("cubic", 2), ("linear", 3), ("nearest", 3)]
)
def test_grid_sample(random, mode, rank, padding_mode, align_corners):
    calls = [
        [random.floats(batch, 3, *sizes[:rank]), random.floats(batch, *sizes[-rank:], rank)]
        for batch, sizes in [(2, (5, 7, 4)), (1, (2, 9, 3))]
    ]
    attributes = {"mode": mode, "padding_mode": padding_mode, "align_corners": align_corners}
    check_node("GridSample", calls, opset=20, **attributes)


@pytest.mark.parametrize("align_corners", [0, 1])
@pytest.mark.parametrize("rank", [2, 3])
def test_affine_grid(random, rank, align_corners):
    calls = [
        [random.floats(batch, rank, rank + 1), np.array([batch, 3, *sizes[:rank]])]
        for batch, sizes in [(2, (5, 7, 4)), (1, (2, 9, 3))]
    ]
    check_node("AffineGrid", calls, align_corners=align_corners)


def boxes(random, *shape):
    corners = abs(random.floats(*shape, 2)) * 4
    return np.concatenate([corners, corners + abs(random.floats(*shape, 2)) * 6], -1)


@pytest.mark.parametrize("mode", ["avg", "max"])
@pytest.mark.parametrize("sampling_ratio", [0, 1, 3])
@pytest.mark.parametrize("mapping", ["half_pixel", "output_half_pixel"])
def test_roi_align(random, mapping, sampling_ratio, mode):
    calls = [
        [random.floats(2, 3, *sizes), boxes(random, count) - 2, np.arange(count) % 2]
        for count, sizes in [(9, (7, 9)), (0, (4, 4)), (3, (12, 5))]
    ]
    attributes = {"output_height": 2, "output_width": 3, "spatial_scale": 0.75, "mode": mode}
    attributes |= {"coordinate_transformation_mode": mapping, "sampling_ratio": sampling_ratio}
    check_node("RoiAlign", calls, opset=16, **attributes)


def test_max_roi_pool(random):
    calls = [
        [random.floats(2, 3, *sizes), np.insert(boxes(random, count), 0, np.arange(count) % 2, 1)]
        for count, sizes in [(9, (7, 9)), (3, (12, 5))]
    ]
    check_node("MaxRoiPool", calls, opset=16, pooled_shape=[2, 3], spatial_scale=0.75)


def test_a_region_must_lie_in_one_of_the_images(random):
    with pytest.raises(hr.InputError, match="image 2"):
        run_node("RoiAlign", random.floats(2, 1, 4, 4), boxes(random, 1), np.array([2]))


@pytest.mark.parametrize("center_point_box", [0, 1])
def test_non_max_suppression(random, center_point_box):
    calls = []
    for batch, count, most, least_score in [(2, 40, 5, 0), (1, 7, 2**62, -9), (1, 9, 3, 9)]:
        limits = [np.array([most]), np.float32([0.3]), np.float32([least_score])]
        calls.append([boxes(random, batch, count), random.floats(batch, 3, count), *limits])
    check_node("NonMaxSuppression", calls, center_point_box=center_point_box)


def test_col2im(random):
    calls = [
        [random.floats(batch, 12, blocks), np.array(image), np.array([2, 3])]
        for batch, blocks, image in [(2, 9, [5, 6]), (1, 20, [8, 8])]
    ]
    check_node("Col2Im", calls, strides=[2, 1], dilations=[1, 2], pads=[1, 0, 0, 1])


def test_max_unpool(random):
    calls = []
    for shape in [(2, 3, 2, 4), (1, 1, 3, 1)]:
        count = np.prod(shape)
        indices = random.generator.permutation(4 * count)[:count].reshape(shape)
        calls.append([random.floats(*shape), indices])
    check_node("MaxUnpool", calls, opset=11, kernel_shape=[2, 2], strides=[2, 2])


@pytest.mark.parametrize("has_mask", [False, True])
def test_deformable_convolution(random, has_mask):
    calls = []
    for batch, height, width in [(2, 5, 6), (1, 8, 3)]:
        positions = (height, width // 2)
        calls.append(
            [
                random.floats(batch, 4, height, width),
                random.floats(6, 2, 3, 2),
                random.floats(batch, 24, *positions),
                random.floats(6),
                random.floats(batch, 12, *positions) if has_mask else None,
            ]
        )
    attributes = {"group": 2, "offset_group": 2, "strides": [1, 2], "pads": [1, 0, 1, 0]}
    check_node("DeformConv", calls, opset=19, **attributes)


@pytest.mark.parametrize(("group", "offset_group"), [(1, 1), (2, 3), (3, 2), (1, 6), (6, 1)])
def test_deformable_groups_need_not_nest(random, group, offset_group):
    call = [
        random.floats(2, 66, 9, 11),
        random.floats(6, 66 // group, 3, 3),
        random.floats(2, 18 * offset_group, 9, 11) * 3,
        random.floats(6),
        random.floats(2, 9 * offset_group, 9, 11),
    ]
    check_node("DeformConv", [call], opset=19, group=group, offset_group=offset_group, pads=[1] * 4)
