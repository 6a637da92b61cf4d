"""The `slicing=` option, and what a plan tells of it. The records are free to change."""

import operator
from collections.abc import Callable
from dataclasses import dataclass, field

from headrace._errors import InputError

Slicing = bool | tuple[int, int] | Callable[[int, int, int], tuple[int, int]]


def with_checked_results(slicing: Slicing) -> Slicing:
    """Makes a tuner that returns anything but two integers fail with a message that says so."""
    if not callable(slicing):
        return slicing

    def tune(k: int, b: int, extent: int) -> tuple[int, int]:
        choice = slicing(k, b, extent)
        try:
            size, window = map(operator.index, choice)
        except (TypeError, ValueError):
            raise InputError(
                f"the slicing function must return a size and a window, but returned {choice!r}"
            ) from None
        return size, window

    return tune


@dataclass(frozen=True)
class Operand:
    """A tensor within a slice: its logical shape, and the strides that it is stored with."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]


@dataclass(frozen=True)
class SlicedNode:
    name: str
    inputs: list[Operand]
    outputs: list[Operand]


@dataclass(frozen=True)
class Slices:
    """Slices that have the same shapes, such as all but the last."""

    origins: list[int]
    """Where each starts, out of the extent."""

    nodes: list[SlicedNode]


@dataclass(frozen=True, kw_only=True)
class Region:
    """A run of nodes that can be computed a slice at a time."""

    kind: str
    """One of "batch", "tokens" and "rows"."""

    is_inner: bool
    """Whether it lies within the batch region before it, and so sees one slice of that."""

    nodes: list[str] = field(repr=False)

    axis: int
    """Of the first node's output."""

    extent: int

    bytes_per_index: int
    """A slice's working set is `bytes_per_index * slice_size + shared_bytes`."""

    shared_bytes: int
    slice_size: int
    slice_count: int

    window: int
    """How many slices are in flight."""

    slices: list[Slices] = field(repr=False)
    """Empty for one slice, which is the plain path."""
