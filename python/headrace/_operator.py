"""Operators written in Python. The other half is in python/src/plugins.cpp.

Stored pickles name `operator_from` and an operator's `_parts`, so those may never change.
"""

import functools
import inspect
import sys
from collections.abc import Callable, Iterable, Sequence
from operator import index
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import DTypeLike, NDArray

from headrace._convert import convert_values
from headrace._core import OpenSize
from headrace._errors import Error, ModelError

Sizes = tuple[int | OpenSize, ...]
OutputTypes = DTypeLike | list[DTypeLike | None] | None


def operator(
    domain: str,
    name: str,
    *,
    shape: Callable[..., Any] | None = None,
    dtype: OutputTypes = None,
    shape_inputs: Iterable[int] = (),
) -> Callable[[Callable[..., Any]], "Operator"]:
    """Makes an operator of a NumPy function, for `load(plugins=...)`. Nothing is registered.

    The function gets an array for each input, or None for one that is left out, and the node's
    attributes by keyword. It returns an array, or a tuple of them.

    Args:
        domain: That of the file's nodes. It is empty for ONNX's own.
        name: Their operator type.
        shape: Gets a tuple of sizes for each input, and those attributes that it has parameters
            for. It returns the output's shape, or a list of shapes. By default, each output has
            the shape of the first input.
        dtype: The outputs' type, or a list with one for each. None is the first input's.
        shape_inputs: The positions of integer inputs for which `shape` gets the elements instead.
    """
    return lambda function: Operator(function, domain, name, shape, dtype, tuple(shape_inputs))


class Operator:
    """What `headrace.operator` makes. Calling it calls the function."""

    __module__ = "headrace"

    def __init__(
        self,
        function: Callable[..., Any],
        domain: str,
        name: str,
        shape: Callable[..., Any] | None,
        dtype: OutputTypes,
        shape_inputs: tuple[int, ...],
    ) -> None:
        functools.update_wrapper(self, function)
        self.domain = domain
        self.name = name
        self._function = function
        self._shape = shape
        self._dtype = dtype
        self._shape_inputs = shape_inputs

        def parts() -> tuple[Any, ...]:
            return function, domain, name, shape, dtype, shape_inputs

        parts.__module__ = self.__module__
        parts.__qualname__ = f"{getattr(self, '__qualname__', '')}._parts"
        self._parts = parts

    def __call__(self, *inputs: Any, **attributes: Any) -> Any:
        return self._function(*inputs, **attributes)

    def __repr__(self) -> str:
        return f"headrace.operator({self.domain!r}, {self.name!r})({self._function!r})"

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        if _find_owner(self._parts) is not self:
            return Operator, self._parts()

        # As a decorator, it has taken the name that its function would be pickled by. So it travels
        # as a function that is found through it, which cloudpickle sends with its code if it is the
        # main script's. Older protocols have no dotted names.
        if index(protocol) < 4:
            return self._parts.__qualname__.partition(".")[0]
        return operator_from, (self._parts,)

    def _types(self, input_types: list[np.dtype[Any] | None], count: int) -> list[np.dtype[Any]]:
        wanted = self._dtype if isinstance(self._dtype, list | tuple) else [self._dtype] * count
        first = input_types[0] if input_types else None

        if first is None and any(dtype is None for dtype in wanted):
            raise ModelError("it has no first input, so its operator needs a dtype")
        return [np.dtype(first if dtype is None else dtype) for dtype in wanted]

    def _shapes(
        self, inputs: list[tuple[Sizes, Sizes] | None], attributes: dict[str, Any]
    ) -> list[Sizes]:
        """Takes each input's shape and elements. Returns no shapes if it cannot tell yet."""
        assert self._shape is not None
        arguments = [
            given and given[position in self._shape_inputs] for position, given in enumerate(inputs)
        ]

        try:
            shapes = self._shape(*arguments, **_accepted_by(self._shape, attributes))
            return [_to_sizes(shape) for shape in (shapes if _are_several(shapes) else [shapes])]
        except Exception:
            # It may have needed a number. If the fault is another, it comes again in a call.
            if any(isinstance(size, OpenSize) for sizes in arguments for size in sizes or ()):
                return []
            raise

    def _compute(
        self,
        inputs: list[NDArray[Any] | None],
        attributes: dict[str, Any],
        expected: list[tuple[np.dtype[Any], tuple[int, ...]]],
    ) -> list[NDArray[Any]]:
        returned = self._function(*inputs, **attributes)
        results = returned if isinstance(returned, tuple | list) else [returned]
        if len(results) < len(expected):
            raise Error(f"it has {len(expected)} outputs, but its function gives {len(results)}")

        return [
            _to_output(results[position], position, dtype, shape)
            for position, (dtype, shape) in enumerate(expected)
        ]


def operator_from(parts: Callable[[], tuple[Any, ...]]) -> Operator:
    return _find_owner(parts) or Operator(*parts())


def _find_owner(parts: Callable[[], tuple[Any, ...]]) -> Operator | None:
    """The operator that they are of, if it is at the top of its function's module."""
    found = getattr(sys.modules.get(parts.__module__), parts.__qualname__.partition(".")[0], None)
    return found if isinstance(found, Operator) and found._parts is parts else None


def _accepted_by(function: Callable[..., Any], attributes: dict[str, Any]) -> dict[str, Any]:
    if not attributes:
        return attributes

    parameters = inspect.signature(function).parameters
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        return attributes
    return {name: value for name, value in attributes.items() if name in parameters}


def _are_several(shapes: Sequence[Any]) -> bool:
    return any(isinstance(shape, tuple | list) for shape in shapes)


def _to_sizes(shape: Iterable[Any]) -> Sizes:
    return tuple(size if isinstance(size, OpenSize) else index(size) for size in shape)


def _to_output(
    result: object, position: int, dtype: np.dtype[Any], shape: tuple[int, ...]
) -> NDArray[Any]:
    try:
        array = convert_values(result, dtype)
    except (ArithmeticError, TypeError, ValueError) as error:
        raise Error(f"its output {position} must be {dtype}, but {error}") from None

    if array.shape != shape:
        raise Error(
            f"its function gives output {position} the shape {array.shape}, where its shape "
            f"function gives {shape}"
        )
    return array
