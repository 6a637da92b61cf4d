"""Element types, by ONNX's numbers and names."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from headrace._convert import extension_type


class ElementType(NamedTuple):
    number: int
    onnx_name: str
    numpy_name: str


_TYPES = [
    ElementType(1, "float", "float32"),
    ElementType(2, "uint8", "uint8"),
    ElementType(3, "int8", "int8"),
    ElementType(4, "uint16", "uint16"),
    ElementType(5, "int16", "int16"),
    ElementType(6, "int32", "int32"),
    ElementType(7, "int64", "int64"),
    ElementType(8, "string", "object"),
    ElementType(9, "bool", "bool"),
    ElementType(10, "float16", "float16"),
    ElementType(11, "double", "float64"),
    ElementType(12, "uint32", "uint32"),
    ElementType(13, "uint64", "uint64"),
    ElementType(16, "bfloat16", "bfloat16"),
    ElementType(17, "float8e4m3fn", "float8_e4m3fn"),
    ElementType(18, "float8e4m3fnuz", "float8_e4m3fnuz"),
    ElementType(19, "float8e5m2", "float8_e5m2"),
    ElementType(20, "float8e5m2fnuz", "float8_e5m2fnuz"),
    ElementType(21, "uint4", "uint4"),
    ElementType(22, "int4", "int4"),
    ElementType(23, "float4e2m1", "float4_e2m1fn"),
    ElementType(24, "float8e8m0", "float8_e8m0fnu"),
    ElementType(25, "uint2", "uint2"),
    ElementType(26, "int2", "int2"),
    ElementType(27, "float6e2m3", "float6_e2m3fn"),
    ElementType(28, "float6e3m2", "float6_e3m2fn"),
]

_BY_NUMBER = {entry.number: entry for entry in _TYPES}
_BY_NUMPY_NAME = {entry.numpy_name: entry for entry in _TYPES}

# ONNX Runtime packs several of these into a byte, and Headrace's arrays hold one in each.
_PACKED = {"uint4", "int4", "float4_e2m1fn", "uint2", "int2", "float6_e2m3fn", "float6_e3m2fn"}


def element_type_of(dtype: np.dtype[Any]) -> ElementType:
    if dtype.kind in "STU":
        return _BY_NUMPY_NAME["object"]
    if dtype.name not in _BY_NUMPY_NAME:
        raise RuntimeError(f"Headrace has no tensors of {dtype}")
    return _BY_NUMPY_NAME[dtype.name]


def memory_type(element_type: int | DTypeLike) -> np.dtype[Any]:
    """The type of the caller's memory, from ONNX's number or from anything that NumPy takes."""
    if not isinstance(element_type, int):
        name = element_type_of(np.dtype(element_type)).numpy_name
    elif element_type in _BY_NUMBER:
        name = _BY_NUMBER[element_type].numpy_name
    else:
        raise RuntimeError(f"Headrace has no tensors of ONNX's type {element_type}")

    if name == "object":
        raise RuntimeError("strings cannot lie in the caller's memory; pass an array")
    if name in _PACKED:
        raise RuntimeError(f"Headrace does not read packed {name}; pass an array of ml_dtypes")
    return np.dtype(name) if name in np.sctypeDict else extension_type(name)
