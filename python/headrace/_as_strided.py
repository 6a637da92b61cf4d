"""Copying a strided view of an array."""

import operator
from collections.abc import Iterable
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import NDArray

from headrace import _core
from headrace._convert import view_dlpack
from headrace._errors import InputError


def as_strided(
    x: object,
    shape: Iterable[SupportsIndex],
    strides: Iterable[SupportsIndex],
    offset: SupportsIndex = 0,
    *,
    out: NDArray[Any] | None = None,
    stream: _core.Stream | None = None,
    threads: int | None = None,
) -> NDArray[Any]:
    """Copies a view of `x` into a contiguous array, and returns that.

    The result at index `i` is `x.reshape(-1)[offset + dot(i, strides)]`, however `x` is laid out.

    Args:
        x: An array of any type that holds no Python objects, or a DLPack tensor, or a list.
        shape: The result's shape.
        strides: In elements, one for each axis. They may be zero or negative, and may overlap.
        offset: The position of the result's first element.
        out: A writable, contiguous array of that shape and of `x`'s type. By default, a new one.
        stream: Queues the copy, and returns the array at once. It is filled in its turn.
        threads: The most threads to use, the caller's included. By default, as many as the
            process may run at once.

    Raises:
        InputError: The view leaves `x`, overflows or overlaps `out`, or an argument does not fit.
            Nothing has been written.
    """
    source = _to_source(x)
    sizes = _to_integers(shape, "the shape")
    steps = _to_integers(strides, "the strides")
    start = _to_integer(offset, "the offset")
    if threads is not None:
        threads = _to_integer(threads, "threads", bits=32)
    if out is not None:
        _check_out(out, source.dtype, tuple(sizes))

    return _core.as_strided(source, sizes, steps, start, out, stream, threads)


def _to_source(x: object) -> NDArray[Any]:
    try:
        is_foreign = not isinstance(x, np.ndarray) and hasattr(x, "__dlpack__")
        source = view_dlpack(x) if is_foreign else np.asarray(x)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"x cannot be read as an array: {error}") from error

    if source.dtype.hasobject:
        raise InputError(f"x has the type {source.dtype}, whose references cannot be copied")
    return source


def _to_integer(value: SupportsIndex, role: str, bits: int = 64) -> int:
    try:
        number = operator.index(value)
    except TypeError as error:
        raise InputError(f"{value!r} in {role} is not an integer") from error

    if not -(1 << bits - 1) <= number < 1 << bits - 1:
        raise InputError(f"{number} in {role} overflows {bits} bits")
    return number


def _to_integers(values: Iterable[SupportsIndex], role: str) -> list[int]:
    try:
        return [_to_integer(value, role) for value in values]
    except TypeError as error:
        raise InputError(f"{role} must be a sequence of integers, not {values!r}") from error


def _check_out(out: object, dtype: np.dtype[Any], shape: tuple[int, ...]) -> None:
    if not isinstance(out, np.ndarray):
        raise InputError(f"out must be a NumPy array, but is {type(out).__name__}")
    if out.dtype != dtype or out.shape != shape:
        raise InputError(f"out must be {dtype}{list(shape)}, but is {out.dtype}{list(out.shape)}")
    if not (out.flags.c_contiguous and out.flags.writeable):
        raise InputError("out must be contiguous and writable")
