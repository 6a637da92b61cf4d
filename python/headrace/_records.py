"""What a model tells about itself."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from headrace._slicing import Region


@dataclass(frozen=True, kw_only=True)
class ValueInfo:
    """One of a model's inputs or outputs."""

    name: str
    dtype: np.dtype[Any]

    shape: tuple[int | str | None, ...] | None
    """For each axis a size, the file's name for one, or None. None if the rank is unknown."""

    is_sequence: bool = False
    """Whether it is a list of arrays, each of which has that type and shape."""

    is_optional: bool = False
    """Whether it may be None."""


@dataclass(frozen=True, kw_only=True)
class Plan:
    """What a call would do, found without computing it."""

    outputs: dict[str, tuple[int, ...] | None]
    """The shape of each output, or None where it depends on the data."""

    arena_bytes: int
    """Memory for intermediate values, up to the first shape that depends on the data."""

    regions: list[Region]
