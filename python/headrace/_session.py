"""Variables that stay in the engine from call to call."""

import operator
import os
from collections.abc import Iterator, MutableMapping
from typing import Any, Self

from numpy.typing import NDArray

from headrace import _core
from headrace._convert import to_variable
from headrace._errors import InputError


class Session(MutableMapping[str, NDArray[Any]]):
    """Named variables. Every model that runs with a session sees the same ones.

    Reading and setting both copy. A value that is set is also what the variable starts as from then
    on. Calls and methods on one session take turns, from any thread.
    """

    __module__ = "headrace"
    __slots__ = ("__weakref__", "_variables")

    # A session is a thing, not a value.
    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def __init__(self) -> None:
        self._variables = _core.Variables()

    @classmethod
    def _of(cls, variables: _core.Variables) -> Self:
        session = cls.__new__(cls)
        session._variables = variables
        return session

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Reads what `save` wrote. Any other file gets an `InputError` that says what is wrong."""
        return cls._of(_core.Variables.load(os.fspath(path)))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the values and their starts as a safetensors file, atomically."""
        self._variables.save(os.fspath(path))

    def reset(self) -> None:
        """Returns each variable to its start. One that a call created by assigning to it goes."""
        self._variables.reset()

    def truncate(self, length: int) -> None:
        """Cuts each variable that calls append to back to `length`, and copies nothing.

        One that was written once, such as an encoder's cache, stays.

        Raises:
            InputError: One is shorter, or is recurrent state. Nothing has changed then.
        """
        self._variables.truncate(operator.index(length))

    def copy(self) -> Self:
        """A session with the same values and starts, which goes its own way from here."""
        return self._of(self._variables.copy())

    def __copy__(self) -> Self:
        return self.copy()

    def __deepcopy__(self, memo: object) -> Self:
        return self.copy()

    def __getstate__(self) -> bytes:
        """A pickle holds the file that `save` writes, so there is one format to keep readable."""
        return self._variables.to_bytes()

    def __setstate__(self, file: bytes) -> None:
        self._variables = _core.Variables.from_bytes(file)

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and self._variables.contains(name)

    def __getitem__(self, name: str) -> NDArray[Any]:
        try:
            return self._variables.get(name)
        except InputError:
            raise KeyError(name) from None

    def __setitem__(self, name: str, value: object) -> None:
        self._variables.set(name, to_variable(value, name))

    def __delitem__(self, name: str) -> None:
        if not self._variables.erase(name):
            raise KeyError(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._variables.names())

    def __len__(self) -> int:
        return len(self._variables.names())
