"""Turns an input that the engine cannot read in place into a NumPy array that it can."""

from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from headrace import _core
from headrace._errors import InputError, UnsupportedError

_PLAIN_VALUES = (list, tuple, range, int, float, np.generic)

# DLPack's numbers for an NVIDIA GPU, and for its default stream.
_CUDA = 2
_DEFAULT_STREAM = 1


def to_array(value: object, name: str, dtype: np.dtype[Any]) -> NDArray[Any] | _core.Tensor:
    """Returns an aligned array in native byte order or one on a GPU, and copies only if it must.

    Lists and scalars take the input's type. Anything with a type of its own keeps it, so that a
    wrong one is reported instead of costing a hidden copy on every call.
    """
    try:
        if (tensor := view_gpu_array(value)) is not None:
            return tensor
        array = convert_values(value, dtype) if isinstance(value, _PLAIN_VALUES) else _view(value)
    except (ArithmeticError, BufferError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"input '{name}' cannot be read as {dtype}: {error}") from error
    return _in_native_form(array)


def to_strings(value: object, name: str) -> NDArray[Any]:
    """A new, contiguous array of Python's strings, from NumPy's own, a list or a data frame.

    An array of numbers keeps its type, for the engine to report.
    """
    if isinstance(value, np.ndarray) and value.dtype.kind not in "OSTU":
        return value

    try:
        strings = np.array(value, dtype=object, order="C")
    except (TypeError, ValueError) as error:
        raise InputError(f"input '{name}' cannot be read as strings: {error}") from error

    if not isinstance(value, np.ndarray) and any(
        isinstance(item, (list, tuple, dict, np.ndarray)) for item in strings.flat
    ):
        raise InputError(f"input '{name}' must be strings in lists of equal lengths")
    return strings


def to_variable(value: object, name: str) -> NDArray[Any]:
    """The same for a value whose type no model declares. It is always in the CPU's memory."""
    try:
        if (tensor := view_gpu_array(value)) is not None:
            return tensor.numpy()
        return _in_native_form(_view(value))
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"variable '{name}' cannot be read as an array: {error}") from error


def _in_native_form(array: NDArray[Any]) -> NDArray[Any]:
    if not array.dtype.isnative:
        return array.astype(array.dtype.newbyteorder("="))
    return array if array.flags.aligned else array.copy()


def extension_type(name: str) -> np.dtype[Any]:
    """One of the element types that NumPy itself lacks."""
    try:
        import ml_dtypes
    except ImportError as error:
        raise UnsupportedError(f"{name} arrays need `pip install ml_dtypes`") from error

    dtype: np.dtype[Any] = np.dtype(getattr(ml_dtypes, name))
    return dtype


def view_dlpack(producer: object) -> NDArray[Any]:
    """A read-only view. NumPy's own from_dlpack refuses bfloat16."""
    view = _core.from_dlpack(_export(producer))
    if isinstance(view, _core.Tensor):
        raise BufferError("it is not in the CPU's memory")
    return view


def view_gpu_array(value: Any) -> _core.Tensor | None:
    """None for anything else. The producer makes the default stream wait until it is ready."""
    if not hasattr(value, "__dlpack_device__") or value.__dlpack_device__()[0] != _CUDA:
        return None
    if isinstance(value, _core.Tensor):
        return value
    return cast("_core.Tensor", _core.from_dlpack(_export(value, stream=_DEFAULT_STREAM)))


def _view(value: Any) -> NDArray[Any]:
    if isinstance(value, np.ndarray):
        return value
    if hasattr(value, "__dlpack__"):
        return view_dlpack(value)

    array = np.asarray(value)
    if array.dtype.kind in "OSU":
        raise TypeError(f"it is {type(value).__name__}, not an array, a list or a number")
    return array


def _export(producer: Any, **options: int) -> object:
    try:
        return producer.__dlpack__(max_version=(1, 0), **options)
    except TypeError:
        # The protocol's way to tell a producer from before version 1.0.
        return producer.__dlpack__(**options)


def convert_values(values: Any, dtype: np.dtype[Any]) -> NDArray[Any]:
    """Rounds to the nearest floating-point number, and refuses every other change of a value."""
    natural = np.asarray(values)
    if natural.dtype == dtype:
        return natural
    if not np.can_cast(natural.dtype, np.float64, "same_kind"):
        raise TypeError("it holds something other than real numbers of up to 64 bits")

    with np.errstate(all="ignore"):
        if dtype.kind == "V" and "int" in dtype.name:
            given = natural
            converted = natural.astype(dtype)
            changed = converted.astype(np.int8) != given
        elif dtype.kind in "biu":
            # Python compares exactly, where NumPy would round large integers beside other types.
            given = np.array(values, dtype=object)
            converted = given.astype(dtype)
            changed = converted.astype(object) != given
        else:
            given = natural
            converted = natural.astype(dtype)
            changed = np.isfinite(given) & ~np.isfinite(converted)

    if np.any(changed):
        raise ValueError(f"it holds {given[changed].flat[0]}, which would change")
    return converted
