"""How far one engine's result is from the other's."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from headrace.onnxruntime._values import holds_maps

# Two orders of summation leave whole float32 networks 1e-6 to 2e-4 apart. A 16-bit float has three
# digits, and the engines round to it in different places.
_TOLERANCE = 1e-3
_NARROW_TOLERANCE = 2e-2

# The mildest of the numbers that exporters mask scores with.
_MASKED = -1e4


@dataclass(frozen=True, order=True)
class Difference:
    """Of two, the greater is the worse."""

    is_too_large: bool = False
    size: float = 0.0


_MISMATCH = Difference(True, math.inf)


def values_of(maps: list[dict[Any, float]]) -> NDArray[np.float32]:
    return np.array([list(row.values()) for row in maps], np.float32)


def difference(actual: Any, expected: Any) -> Difference:
    """The largest of any element, over the largest magnitude in `expected`.

    Masked scores do not count as that magnitude, or they would hide any fault beside them. Another
    shape, another type, or a NaN or an infinity on one side only is infinitely far.
    """
    if holds_maps(expected):
        if not holds_maps(actual) or [list(row) for row in actual] != [
            list(row) for row in expected
        ]:
            return _MISMATCH
        return difference(values_of(actual), values_of(expected))

    if isinstance(expected, list):
        if not isinstance(actual, list) or len(actual) != len(expected):
            return _MISMATCH
        return max(map(difference, actual, expected), default=Difference())

    if not isinstance(actual, np.ndarray) or not isinstance(expected, np.ndarray):
        return Difference() if actual is None and expected is None else _MISMATCH
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return _MISMATCH

    differs = (actual != expected) & ((actual == actual) | (expected == expected))
    if not differs.any():
        return Difference()
    if expected.dtype == object:
        return _MISMATCH

    given, wanted = (array[differs].astype(np.float64) for array in (actual, expected))
    if not (np.isfinite(given).all() and np.isfinite(wanted).all()):
        return _MISMATCH

    ordinary = expected[np.isfinite(expected) & (expected > _MASKED)].astype(np.float64)
    scale = np.maximum(np.abs(wanted), np.abs(ordinary).max(initial=0))
    with np.errstate(divide="ignore", over="ignore"):
        size = float((np.abs(given - wanted) / scale).max())

    if expected.dtype.kind in "biu":
        return Difference(True, size)
    return Difference(size > (_TOLERANCE if expected.itemsize > 2 else _NARROW_TOLERANCE), size)
