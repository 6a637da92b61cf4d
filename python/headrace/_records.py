"""What a model tells about itself."""

from dataclasses import dataclass, field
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

    key_type: np.dtype[Any] | None = None
    """Only for a dict, or a list of dicts, whose values have that `dtype`."""


@dataclass(frozen=True)
class MockedNode:
    """A node that has a stand-in."""

    name: str

    type: str
    """As "Type" or "domain.Type"."""

    shaped_by: str
    """Where its outputs' shapes come from: "rule", "annotation", "first input" or "nothing"."""


@dataclass(frozen=True, kw_only=True)
class Plan:
    """What a call would do, found without computing it."""

    outputs: dict[str, tuple[int, ...] | None]
    """The shape of each output, or None where it depends on the data."""

    arena_bytes: int
    """Memory for intermediate values, up to the first shape that depends on the data."""

    mocked: list[MockedNode]
    """If there are any, a call's results mean nothing."""

    regions: list[Region]


@dataclass(frozen=True, kw_only=True)
class KernelEvent:
    """One run of one kernel. As a string, it is a line of a trace."""

    kernel: str

    details: str
    """The kernel's own line, such as its operands' shapes."""

    nodes: tuple[str, ...]
    """The file's nodes that it works for, the main one first. The runtime's own have none."""

    operator_type: str
    stream: int
    worker: int

    depth: int
    """How many kernels it is nested in, such as loops and branches."""

    start: float
    """On the clock of `time.monotonic`."""

    end: float

    own_seconds: float
    """Its time, less that of the kernels that its thread ran meanwhile."""

    flops: float
    bytes: float
    line: str = field(repr=False)

    def __str__(self) -> str:
        return self.line


@dataclass(frozen=True, kw_only=True)
class ProfileEntry:
    """The sums for a node or an operator, over all calls so far."""

    name: str
    operator_type: str

    nodes: tuple[str, ...]
    """The file's nodes that it covers."""

    launches: int
    seconds: float
    flops: float
    bytes: float

    @property
    def flops_per_second(self) -> float:
        return self.flops / self.seconds if self.seconds else 0.0

    @property
    def bytes_per_second(self) -> float:
        return self.bytes / self.seconds if self.seconds else 0.0
