import ml_dtypes
import numpy as np
import pytest

import headrace as hr
from strided_views import expected_view, random_layout, random_view
from support import DTYPES, assert_same

OTHER_DTYPES = [
    *(np.complex64, np.complex128, np.longdouble, np.clongdouble, ">f4", "M8[ns]", "S3", "U5"),
    *(ml_dtypes.float8_e4m3fn, ml_dtypes.int4, [("tag", "u1"), ("point", "f4", 3)]),
]


def random_array(random, shape, dtype):
    size = np.prod(shape) * np.dtype(dtype).itemsize
    return np.frombuffer(random.bytes(size), dtype).reshape(shape)


@pytest.mark.parametrize("dtype", [*DTYPES, *map(np.dtype, OTHER_DTYPES)], ids=str)
def test_equals_numpy_on_random_views(dtype):
    random = np.random.default_rng(list(str(dtype).encode()))
    cube = random_array(random, (14, 20, 22), dtype)

    for _ in range(150):
        x = random_layout(random, cube)
        view = random_view(random, x.size)
        result = hr.as_strided(x, *view)

        assert_same(result, expected_view(x, *view))
        assert result.flags.c_contiguous
        assert not np.shares_memory(result, cube)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.uint32, np.uint64, np.complex128])
@pytest.mark.parametrize(("columns", "threads"), [(64, 1), (4160, None), (1001, 2)])
def test_large_transposes(dtype, columns, threads):
    rows = 9_000_000 // columns // np.dtype(dtype).itemsize
    x = random_array(np.random.default_rng(0), (columns, rows), dtype)
    result = hr.as_strided(x, (rows, columns), (1, rows), threads=threads)
    assert np.array_equal(result.view(np.uint8), x.T.copy().view(np.uint8))


def test_reads_and_writes_memory_with_no_alignment():
    records = np.zeros((6, 7), [("tag", "u1"), ("value", "f8")])
    records["value"] = np.arange(42).reshape(6, 7)
    out = np.zeros(42 * 8 + 1, np.uint8)[1:].view(np.float64).reshape(7, 6)

    assert hr.as_strided(records["value"], (7, 6), (1, 7), out=out) is out
    assert_same(out, records["value"].T)


def test_takes_lists_and_dlpack_tensors():
    class Producer:
        def __dlpack__(self, **options):
            return np.array([1j, 2j, 3j], np.complex64).__dlpack__(**options)

    assert hr.as_strided([1, 2, 3], np.array([2]), [-2], np.int8(2)).tolist() == [3, 1]
    assert_same(hr.as_strided(Producer(), [2], [2]), np.array([1j, 3j], np.complex64))


def test_numbers_that_select_nothing_may_be_anything():
    x = np.arange(4)
    assert hr.as_strided(x, (1, 2), (-(2**63), 2), 1).tolist() == [[1, 3]]
    assert hr.as_strided(x, (3, 0), (2**62, 1), -9).shape == (3, 0)
    assert hr.as_strided(x[:0], (0,), (1,)).shape == (0,)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"offset": 7}, "reaches element 12, outside a source of 12 elements"),
        ({"offset": -1}, "reaches element -1"),
        ({"strides": (-3, 1), "offset": 2}, "reaches element -1"),
        ({"x": np.arange(100.0)[50:55]}, "outside a source of 5 elements"),
        ({"x": np.zeros(0)}, "outside a source of 0 elements"),
        ({"strides": (1, 2**62)}, "overflows"),
        ({"strides": (2**63 - 1, 1)}, "overflows"),
        ({"strides": (2**64, 1)}, "overflows"),
        ({"offset": 2**63 - 1}, "overflows"),
        ({"strides": (1,)}, "one stride for each axis"),
        ({"strides": (1,) * 13}, "13 axes in the strides"),
        ({"strides": (3.0, 1)}, "not an integer"),
        ({"strides": 1}, "must be a sequence"),
        ({"shape": (3, 2)}, r"out must be float64\[3, 2\], but is float64\[2, 3\]"),
        ({"x": np.zeros(12, ">f8")}, "out must be >f8"),
        ({"x": np.zeros(12, object)}, "references"),
        ({"x": np.zeros(12, [("name", object)])}, "references"),
        ({"x": [[1.0], [1.0, 2.0]]}, "cannot be read"),
        ({"threads": 0}, "at least 1"),
    ],
)
def test_a_refusal_leaves_out_untouched(arguments, message):
    out = np.full((2, 3), -1.0)
    valid = {"x": np.arange(12.0), "shape": (2, 3), "strides": (3, 1)}

    with pytest.raises(hr.InputError, match=message):
        hr.as_strided(**valid | arguments, out=out)
    assert (out == -1).all()


@pytest.mark.parametrize(("shape", "message"), [((-1, 2), "negative"), ((2**40,) * 2, "too large")])
def test_refuses_a_shape_before_allocating_it(shape, message):
    with pytest.raises(hr.InputError, match=message):
        hr.as_strided(np.zeros(1), shape, (0, 0))


@pytest.mark.parametrize("out", [np.zeros(8)[::2], np.frombuffer(bytes(32)), [0.0] * 4])
def test_refuses_an_out_that_cannot_be_filled(out):
    with pytest.raises(hr.InputError, match="out must be"):
        hr.as_strided(np.ones(4), (4,), (1,), out=out)
    assert not np.any(out)


@pytest.mark.parametrize(("stride", "offset"), [(1, 4), (-1, 7)])
@pytest.mark.parametrize("start", range(9))
def test_out_may_lie_beside_the_view_but_not_on_it(start, stride, offset):
    x = np.arange(12)
    expected = x.copy()

    if start in (0, 8):
        expected[start : start + 4] = x[4:8][::stride]
        hr.as_strided(x, (4,), (stride,), offset, out=x[start : start + 4])
    else:
        with pytest.raises(hr.InputError, match="overlaps"):
            hr.as_strided(x, (4,), (stride,), offset, out=x[start : start + 4])
    assert_same(x, expected)
