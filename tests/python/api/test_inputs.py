"""The kinds of Python object that an input can be."""

import array
import ctypes
import sys
import tracemalloc

import ml_dtypes
import numpy as np
import pytest

import headrace as hr
from support import DTYPES, assert_same, identity, load

BLOCK = np.arange(60, dtype=np.float32).reshape(3, 4, 5)


def through(value, dtype=np.float32):
    return load(identity(dtype)).run({"x": value})["y"]


def misaligned(values):
    return np.frombuffer(b"\0" + values.tobytes(), values.dtype, offset=1).reshape(values.shape)


def field_of_records(values):
    records = np.zeros(values.shape, [("value", values.dtype), ("flag", np.int8)])
    records["value"] = values
    return records["value"]


class Producer:
    """Offers an array through DLPack alone."""

    def __init__(self, values):
        self.values = values

    def __dlpack__(self, **options):
        return self.values.__dlpack__(**options)


class OldProducer(Producer):
    def __dlpack__(self):
        return self.values.__dlpack__()


class EditedProducer(Producer):
    """Changes one byte of the `DLTensor`, to stand in for what NumPy cannot export."""

    DEVICE_TYPE = 8
    TYPE_CODE = 20

    def __init__(self, values, offset, byte):
        super().__init__(values)
        self.offset, self.byte = offset, byte

    def __dlpack__(self):
        capsule = self.values.__dlpack__()
        signature = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        address = signature(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
        ctypes.c_uint8.from_address(address + self.offset).value = self.byte
        return capsule


VIEWS = {
    "contiguous": BLOCK,
    "transposed": BLOCK.transpose(2, 0, 1),
    "sliced": BLOCK[1:, ::2, 1:4],
    "reversed": BLOCK[::-1, :, ::-2],
    "broadcast": np.broadcast_to(BLOCK[:, :1], (2, 3, 7, 5)),
    "read-only": np.frombuffer(BLOCK.tobytes(), np.float32),
    "empty": BLOCK[:, :0],
    "no axes": BLOCK[1, 2, 3, ...],
}


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_type_passes_unchanged(dtype):
    values = np.arange(6).reshape(2, 3).astype(dtype).T

    assert load(identity(dtype)).inputs[0].dtype == dtype
    assert_same(through(values, dtype), values)
    assert_same(through(values.tolist(), dtype), values)


def test_both_of_numpys_names_for_int64():
    assert through(np.array([7], np.longlong), np.int64) == 7


@pytest.mark.parametrize("values", VIEWS.values(), ids=VIEWS)
@pytest.mark.parametrize("wrap", [np.asarray, Producer])
def test_any_strides(wrap, values):
    assert_same(through(wrap(values)), values)


@pytest.mark.parametrize(
    "value",
    [
        BLOCK.astype(">f4"),
        misaligned(BLOCK),
        field_of_records(BLOCK),
        Producer(misaligned(BLOCK)),
        OldProducer(BLOCK),
        memoryview(BLOCK),
        list(BLOCK),
    ],
    ids=["swapped", "misaligned", "odd strides", "misaligned DLPack", "old", "buffer", "arrays"],
)
def test_other_forms_of_an_array(value):
    assert_same(through(value), BLOCK)


@pytest.mark.parametrize("wrap", [np.asarray, np.transpose, np.flip, Producer, memoryview])
def test_an_array_is_not_copied(wrap):
    model = load("g (float[?, ?] x) => (float y) { y = ReduceSum<keepdims = 0>(x) }")
    values = np.ones((1000, 1000), np.float32)

    tracemalloc.start()
    total = model.run({"x": wrap(values)})["y"]
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()

    assert total == values.size
    assert peak < values.nbytes / 10


@pytest.mark.parametrize("wrap", [np.asarray, Producer, OldProducer])
def test_a_call_lets_go_of_its_inputs(wrap):
    good, bad = BLOCK.copy(), BLOCK.astype(np.int32)
    before = sys.getrefcount(good), sys.getrefcount(bad)

    through(wrap(good))
    with pytest.raises(hr.InputError):
        through(wrap(bad))
    assert (sys.getrefcount(good), sys.getrefcount(bad)) == before


def test_bfloat16_through_dlpack():
    values = BLOCK.astype(ml_dtypes.bfloat16)
    producer = EditedProducer(values.view(np.uint16), EditedProducer.TYPE_CODE, 4)
    assert_same(through(producer, values.dtype), values)


def test_refuses_memory_on_another_device():
    with pytest.raises(hr.InputError, match=r"input 'x'.*not in the CPU's memory"):
        through(EditedProducer(BLOCK, EditedProducer.DEVICE_TYPE, 2))


@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        (3, np.float32),
        (0.1, np.float32),
        (np.float64(0.1), np.float32),
        (2.0, np.int32),
        (True, np.int64),
        ([0, 1], np.bool_),
        ([[1, 2.5], (3, 4)], np.float16),
        ([np.inf, np.nan], np.float32),
        ([2**64 - 1, 1], np.uint64),
        ([2**53 + 1, 1.0], np.int64),
        ([], np.int64),
        (range(3), np.uint8),
    ],
)
def test_lists_and_scalars_take_the_inputs_type(value, dtype):
    assert_same(through(value, dtype), np.array(value, dtype))


@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        (1.5, np.int64),
        ([1, 2, 3.25], np.int32),
        (np.float32(1.5), np.int64),
        (np.int64(300), np.uint8),
        ([np.int64(-1)], np.uint64),
        ([np.array([300])], np.uint8),
        (256, np.uint8),
        (-1, np.uint32),
        (2**63, np.int64),
        (np.nan, np.int64),
        (np.inf, np.int64),
        (2, np.bool_),
        (1e39, np.float32),
        (70000, np.float16),
        (1e39, ml_dtypes.bfloat16),
        ([1j], np.float32),
        (["1"], np.float32),
        ([None], np.float32),
        ([[1, 2], [3]], np.float32),
        ("text", np.float32),
        (None, np.float32),
        ({}, np.float32),
    ],
)
def test_refuses_values_that_would_change(value, dtype):
    with pytest.raises(hr.InputError, match=f"input 'x'.*{np.dtype(dtype)}"):
        through(value, dtype)


@pytest.mark.parametrize(
    ("value", "given"),
    [
        (np.zeros(2), "float64"),
        (np.zeros(2, ">f8"), "float64"),
        (np.zeros(2, np.complex64), "complex64"),
        (np.zeros(2, ml_dtypes.bfloat16), "bfloat16"),
        (np.zeros(2, ml_dtypes.float8_e5m2), "float8_e5m2"),
        (np.zeros(2, object), "object"),
        (Producer(np.zeros(2, np.int32)), "int32"),
        (array.array("d", [1, 2]), "float64"),
    ],
)
def test_an_array_keeps_its_own_type(value, given):
    with pytest.raises(hr.InputError, match="'x'") as caught:
        through(value)

    assert "float32" in str(caught.value)
    assert given in str(caught.value)


@pytest.mark.parametrize("wrap", [np.asarray, Producer])
def test_refuses_too_many_axes(wrap):
    with pytest.raises(hr.InputError, match=r"input 'x'.*axes"):
        through(wrap(np.zeros([1] * 20, np.float32)))
