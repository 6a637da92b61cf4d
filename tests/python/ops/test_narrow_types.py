"""Types of 8 bits and fewer, against ml_dtypes."""

import ml_dtypes
import numpy as np
import onnx
import pytest

import headrace as hr
from single_node import node_model, run_node, type_number
from support import assert_same

FLOAT8 = ["float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz"]
INTEGERS = ["int4", "uint4", "int2", "uint2"]
FLOAT6 = ["float6_e2m3fn", "float6_e3m2fn"]
ALL = [*FLOAT8, *FLOAT6, "float4_e2m1fn", "float8_e8m0fnu", *INTEGERS]


def every_value(name):
    bits = (ml_dtypes.iinfo if name in INTEGERS else ml_dtypes.finfo)(np.dtype(name)).bits
    return np.arange(2**bits, dtype=np.uint8).view(name)


def cast(array, dtype, **options):
    return run_node("Cast", array, opset=25, to=type_number(dtype), **options)


def assert_same_numbers(actual, expected):
    assert actual.dtype == expected.dtype
    np.testing.assert_array_equal(actual.astype(np.float64), expected.astype(np.float64))


@pytest.mark.parametrize("name", ALL)
def test_every_value_widens(name):
    values = every_value(name)
    assert_same_numbers(cast(values, np.float64), values.astype(np.float64))


@pytest.mark.parametrize("name", [*FLOAT8, *FLOAT6, "float4_e2m1fn"])
def test_floats_round_to_nearest_even_and_saturate_on_request(name):
    # These hold every tie, and numbers on either side of it.
    numbers = np.arange(2**16, dtype=np.uint16).view(np.float16).astype(np.float32)
    numbers = np.append(numbers[~np.isnan(numbers)], np.float32([np.nan, 1e30, -1e-30]))
    highest = float(ml_dtypes.finfo(np.dtype(name)).max)

    assert_same_numbers(cast(numbers, name, saturate=0), numbers.astype(name))
    assert_same_numbers(cast(numbers, name), numbers.clip(-highest, highest).astype(name))


def test_an_infinity_saturates_without_negative_zero_only_from_opset_24():
    infinity = np.float32([np.inf])
    to = type_number("float8_e4m3fnuz")
    assert np.isnan(run_node("Cast", infinity, opset=23, to=to))
    assert run_node("Cast", infinity, opset=24, to=to) == 240


@pytest.mark.parametrize(
    ("mode", "middle"), [("up", [1, 2, 2, 2]), ("down", [1, 1, 1, 1]), ("nearest", [1, 1, 2, 2])]
)
def test_powers_of_two_round_by_mode(mode, middle):
    numbers = np.array([0, 1, 1.4, 1.5, 1.9, 1e300, np.nan])
    for saturate, lowest, highest in [(1, 2.0**-127, 2.0**127), (0, np.nan, np.nan)]:
        actual = cast(numbers, "float8_e8m0fnu", round_mode=mode, saturate=saturate)
        np.testing.assert_array_equal(actual.astype(float), [lowest, *middle, highest, np.nan])


@pytest.mark.parametrize("name", INTEGERS)
def test_integers_wrap(name):
    numbers = np.arange(-300, 300)
    assert_same(cast(numbers, name), numbers.astype(name))


@pytest.mark.parametrize("name", [*INTEGERS, *FLOAT6, "float4_e2m1fn"])
@pytest.mark.parametrize("field", ["raw_data", "int32_data"])
def test_packed_constants_of_odd_length_are_unpacked(name, field):
    values = np.resize(every_value(name)[::-1], (3, 7))
    model = node_model("Identity", [values], opset=25, constants=[0])

    if field == "int32_data":
        tensor = model.graph.initializer[0]
        tensor.int32_data.extend(values.tobytes() if name in FLOAT6 else tensor.raw_data)
        tensor.ClearField("raw_data")
    assert_same(hr.load(model.SerializeToString()).run({})["y0"], values)


def test_bit_cast_reads_strided_bits_and_needs_equal_widths():
    numbers = np.arange(12, dtype=np.float32).reshape(3, 4).T
    assert_same(
        run_node("BitCast", numbers, opset=26, to=onnx.TensorProto.INT32), numbers.view(np.int32)
    )
    with pytest.raises(hr.ModelError, match="width"):
        run_node("BitCast", numbers, opset=26, to=onnx.TensorProto.INT64)


def test_nothing_computes_on_a_narrow_type():
    with pytest.raises(hr.UnsupportedError, match="int4"):
        run_node("Add", every_value("int4"), every_value("int4"))
