"""Stand-ins for the nodes that Headrace cannot run."""

from collections.abc import Collection
from dataclasses import dataclass


@dataclass(frozen=True)
class Mock:
    """Which nodes get stand-ins, for `load(mock=...)`. By default, all that have no converter."""

    __module__ = "headrace"

    override: bool = False
    """Whether supported operators get stand-ins too."""

    except_ops: Collection[str] = ()
    """Operators to spare, as "Type" or "domain.Type"."""

    except_nodes: Collection[str] = ()
    """Nodes to spare, by name."""


class MockWarning(UserWarning):
    """A model was loaded with stand-ins, so its results mean nothing."""

    __module__ = "headrace"
