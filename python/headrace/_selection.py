"""The parts of outputs that `load` can select."""

import operator
from collections.abc import Mapping
from types import EllipsisType
from typing import SupportsIndex, TypeAlias

import numpy as np

Item: TypeAlias = SupportsIndex | slice | EllipsisType
Selection: TypeAlias = Item | tuple[Item, ...]

# As the module takes them: a number, a slice's three, or None for an ellipsis.
_PlainItem: TypeAlias = int | tuple[int | None, int | None, int] | None

_LARGEST = 2**63 - 1


def plain_selections(select: Mapping[str, Selection] | None) -> dict[str, list[_PlainItem]]:
    if select is None:
        return {}
    if not isinstance(select, Mapping):
        raise TypeError(f"select must be a mapping, but is {type(select).__name__}")

    return {
        name: [_plain(name, item) for item in (items if isinstance(items, tuple) else (items,))]
        for name, items in select.items()
    }


def _plain(name: str, item: Item) -> _PlainItem:
    if isinstance(item, EllipsisType):
        return None
    if not isinstance(item, slice):
        return _number(name, item)

    start, stop, step = (
        None if bound is None else _number(name, bound)
        for bound in (item.start, item.stop, item.step)
    )
    return start, stop, 1 if step is None else step


def _number(name: str, value: object) -> int:
    # NumPy would read a boolean as a mask, and an array as many indices.
    if isinstance(value, bool | np.bool_ | np.ndarray) or not isinstance(value, SupportsIndex):
        raise TypeError(
            f"the selection of {name!r} may hold integers, slices and an ellipsis, "
            f"but holds {type(value).__name__}"
        )
    return max(-_LARGEST, min(operator.index(value), _LARGEST))
