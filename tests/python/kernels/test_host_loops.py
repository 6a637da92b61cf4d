"""The operators' own loops, at sizes that cross their blocks and that threads share."""

import numpy as np
import pytest
from onnx import TensorProto

import headrace as hr
from awkward_data import awkward
from reference import assert_close, load_reference
from single_node import feeds, node_model
from support import assert_same


@pytest.fixture
def random():
    return np.random.default_rng(0)


def run(op_type, *inputs, **options):
    """All outputs, which must be the same on one thread and on three."""
    source = node_model(op_type, inputs, **options).SerializeToString()
    given = feeds(inputs, options.get("constants", ()))
    alone, shared = (list(hr.load(source, threads=n).run(given).values()) for n in (1, 3))
    for pair in zip(alone, shared, strict=True):
        assert_same(*pair)
    return alone


def check(op_type, *inputs, **options):
    """Against ONNX Runtime."""
    reference = load_reference(node_model(op_type, inputs, **options).SerializeToString())
    expected = reference.run(None, feeds(inputs, options.get("constants", ())))
    for pair in zip(run(op_type, *inputs, **options), expected, strict=True):
        assert_close(*pair)


def with_ties(random, shape, dtype):
    """Few values, among them the type's extremes."""
    if np.dtype(dtype).kind == "f":
        rare = np.array([np.nan, -np.nan, np.inf, -np.inf, -0.0], dtype)
    else:
        rare = np.array([np.iinfo(dtype).min, np.iinfo(dtype).max], dtype)
    common = random.integers(-20, 20, shape).astype(dtype)
    return np.where(random.random(shape) < 0.002, random.choice(rare, shape), common)


RANKED_TYPES = [np.float32, np.float64, np.int8, np.int32, np.uint32, np.int64, np.uint64]
LINES = [(2100, 4, 1), (9, 24, 1), (3, 25, 1), (70, 777, 1), (2, 40, 300), (30, 300, 3), (1, 1, 9)]


@pytest.mark.parametrize("dtype", RANKED_TYPES)
@pytest.mark.parametrize("shape", LINES, ids=str)
def test_rankings(random, shape, dtype):
    x = with_ties(random, shape, dtype)
    for op_type, find in (("ArgMax", np.argmax), ("ArgMin", np.argmin)):
        assert_same(run(op_type, x, axis=1, keepdims=0)[0], find(x, 1))
        last = run(op_type, x, axis=1, keepdims=0, select_last_index=1)[0]
        assert_same(last, shape[1] - 1 - find(x[:, ::-1], 1))

    ranks = np.unique(x, return_inverse=True)[1].reshape(shape)
    for largest in (0, 1):
        order = (-ranks if largest else ranks).argsort(1, kind="stable")
        for k in {min(k, shape[1]) for k in (1, 3, 8, 9, 200)}:
            values, indices = run("TopK", x, np.int64([k]), axis=1, largest=largest, outputs=2)
            assert_same(indices, order[:, :k])
            assert_same(values, np.take_along_axis(x, indices, 1))


@pytest.mark.parametrize("shape", [(3, 50, 1100), (200, 300, 1), (2, 1, 5), (40, 7, 3)], ids=str)
@pytest.mark.parametrize(("exclusive", "reverse"), [(0, 0), (0, 1), (1, 0), (1, 1)])
def test_running_sums(random, shape, exclusive, reverse):
    for dtype in (np.float32, np.int64):
        x = random.integers(-9, 9, shape).astype(dtype)
        check("CumSum", x, np.array(1), exclusive=exclusive, reverse=reverse)


@pytest.mark.parametrize("dtype", [np.uint8, np.float16, np.float32, np.int64])
@pytest.mark.parametrize("axis", [0, 1, 2])
def test_elements_by_index(random, axis, dtype):
    x = random.integers(0, 99, (7, 50, 131)).astype(dtype)
    places = random.integers(-x.shape[axis], x.shape[axis], x.shape)
    check("GatherElements", x, places, axis=axis)
    check("ScatterElements", x, places, x[::-1].copy(), axis=axis)
    if dtype != np.float16:
        check("ScatterElements", x, places, x, axis=axis, reduction="add")

    places[-1, -1, -1] = x.shape[axis]
    with pytest.raises(hr.InputError, match="out of range"):
        run("GatherElements", x, places, axis=axis)


@pytest.mark.parametrize("constants", [(), (1,)])
def test_rows_by_index(random, constants):
    x = awkward(random, (40, 30, 200))
    places = random.integers(-30, 30, (25, 20, 2))
    check("GatherND", x, places, constants=constants)
    updates = random.integers(-9, 9, (25, 20, 200)).astype(np.float32)
    check("ScatterND", x.round(), places, updates, constants=constants, reduction="max")


@pytest.mark.parametrize("share", [0, 0.01, 0.5, 1])
@pytest.mark.parametrize("shape", [(1000,), (9, 7), (3, 5, 230)], ids=str)
def test_nonzero(random, shape, share):
    flags = random.random(shape) < share
    assert_same(run("NonZero", flags)[0], np.array(flags.nonzero()))


@pytest.mark.parametrize("dtype", [np.float32, np.int64, np.uint64])
@pytest.mark.parametrize("axis", [None, 0, 1])
def test_unique(random, axis, dtype):
    x = with_ties(random, (3000, 2), dtype)
    if axis is not None and dtype == np.float32:
        x = np.nan_to_num(x)
    x = x.T.copy() if axis == 1 else x

    expected = np.unique(x, True, True, True, axis=axis)
    found = run("Unique", x, outputs=4, axis=axis)
    np.testing.assert_array_equal(found[0], expected[0])
    for ours, theirs in zip(found[1:], expected[1:], strict=True):
        assert_same(ours, theirs.ravel())


@pytest.mark.parametrize("size", [1, 7, 8, 9, 17, 70])
def test_elimination(random, size):
    x = random.standard_normal((30, size, size))
    x[0] = np.eye(size)[random.permutation(size)]
    np.testing.assert_allclose(run("Det", x)[0], np.linalg.det(x), 1e-9)
    np.testing.assert_allclose(run("com.microsoft.Inverse", x)[0], np.linalg.inv(x), 0, 1e-8)

    x[:, :, size // 2] = 0
    assert not run("Det", x)[0].any()


def test_a_nan_under_a_zero_reaches_the_determinant():
    assert np.isnan(run("Det", np.array([[0, 1], [np.nan, 1]], np.float32))[0])


def test_functions_at_the_edges_of_their_vector_forms():
    assert_same(run("Sin", np.full(9, -0.0))[0], np.full(9, -0.0))
    powers = run("Pow", np.full(9, 2, np.float32), np.arange(-153, -144).astype(np.float32))[0]
    assert_same(powers, (2.0 ** np.arange(-153, -144)).astype(np.float32))


def test_a_diagonal_ignores_what_lies_beside_it(random):
    x = random.standard_normal((5, 3, 5, 5))
    x[0, :, 1] = np.nan
    assert_same(run("Einsum", x, equation="ijii->ji")[0], np.einsum("ijii->ji", x))
    with pytest.raises(hr.InputError, match="repeated label"):
        run("Einsum", x, equation="iijk->ijk")


@pytest.mark.parametrize("k", [-(2**63), -3, 0, 2**63 - 1])
def test_a_triangle_at_any_diagonal(k):
    x = np.ones((9, 40), np.float32)
    assert_same(run("Trilu", x, np.array(k))[0], np.triu(x, max(-99, min(k, 99))))


@pytest.mark.parametrize("order", [0, 1])
@pytest.mark.parametrize("stride", [1, 2, 3])
def test_max_pool_with_indices(random, order, stride):
    x = random.integers(-5, 5, (2, 3, 21, 300)).astype(np.float32)
    window = {"kernel_shape": [3, 4], "pads": [1, 2, 2, 1], "dilations": [1, 2]}
    check("MaxPool", x, outputs=2, storage_order=order, strides=[2, stride], **window)


def test_max_pool_finds_the_first_nan():
    x = np.float32([[[-np.inf, -np.inf, 1, np.nan, np.nan, 2]]])
    values, indices = run("MaxPool", x, outputs=2, kernel_shape=[2])
    np.testing.assert_array_equal(values[0, 0], [-np.inf, 1, np.nan, np.nan, np.nan])
    assert indices[0, 0].tolist() == [0, 2, 3, 3, 4]


@pytest.mark.parametrize("mode", ["linear", "nearest", "cubic"])
@pytest.mark.parametrize("padding", ["zeros", "border"])
def test_grid_sample(random, mode, padding):
    x = random.standard_normal((2, 5, 9, 11), np.float32)
    reach = 0.7 if (mode, padding) == ("cubic", "border") else 1.3
    grid = random.uniform(-reach, reach, (2, 30, 43, 2)).astype(np.float32)
    check("GridSample", x, grid, mode=mode, padding_mode=padding)


@pytest.mark.parametrize("size", [(2, 1, 90, 170), (2, 1, 9, 30, 40)], ids=str)
def test_affine_grid(random, size):
    theta = random.standard_normal((2, len(size) - 2, len(size) - 1), np.float32)
    check("AffineGrid", theta, np.int64(size))


def test_deformed_windows(random):
    x, filters, offsets, mask = (
        random.standard_normal(shape, np.float32)
        for shape in [(2, 4, 13, 17), (3, 4, 3, 2), (2, 24, 11, 16), (2, 12, 11, 16)]
    )
    check("DeformConv", x, filters, offsets, None, mask, offset_group=2)


@pytest.mark.parametrize(("image", "positions"), [([90], 45), ([20, 31], 160), ([5, 6, 9], 45)])
def test_col2im(random, image, positions):
    rank = len(image)
    x = random.standard_normal((2, 30 * 3**rank, positions), np.float32)
    check(
        "Col2Im", x, np.int64(image), np.int64([3] * rank), pads=[1] * 2 * rank, strides=[2] * rank
    )


def test_regions(random):
    x = random.standard_normal((2, 20, 40, 40), np.float32)
    boxes = np.sort(random.uniform(0, 40, (30, 2, 2)), 1).reshape(-1, 4).astype(np.float32)
    samples = random.integers(0, 2, 30)
    check("RoiAlign", x, boxes, samples, opset=21, output_height=2, output_width=3)
    check("MaxRoiPool", x, np.float32(np.c_[samples, boxes]), opset=21, pooled_shape=[2, 4])


@pytest.mark.parametrize("most", [3, 500])
def test_suppression(random, most):
    corners = random.uniform(0, 60, (2, 900, 2))
    boxes = np.float32(np.dstack([corners, corners + random.uniform(0, 9, corners.shape)]))
    scores = random.integers(0, 50, (2, 12, 900)).astype(np.float32)
    scores[:, 1::3] = 0
    check("NonMaxSuppression", boxes, scores, np.int64([most]), *np.float32([[0.3], [9]]))


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_a_picture_with_its_channels_last_is_resized_as_its_planes(random, mode):
    planes = random.integers(0, 256, (2, 3, 60, 70)).astype(np.float32)
    expected = run("Resize", planes, None, None, np.int64([2, 3, 41, 99]), mode=mode)[0]
    pixels = planes.transpose(0, 2, 3, 1).copy()
    found = run("Resize", pixels, None, None, np.int64([2, 41, 99, 3]), mode=mode)[0]
    assert_same(found, expected.transpose(0, 2, 3, 1))


def test_seeded_noise_does_not_depend_on_the_threads():
    (noise,) = run("RandomNormal", shape=[100_000], seed=1.0, dtype=TensorProto.DOUBLE)
    assert abs(noise.mean()) < 0.02
    assert abs(noise.std() - 1) < 0.02
