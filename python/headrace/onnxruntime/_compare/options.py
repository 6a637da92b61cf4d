"""Gives Headrace the options that the program has given to ONNX Runtime."""

import functools
import weakref
from collections.abc import Callable
from types import ModuleType
from typing import Any

from headrace.onnxruntime._options import GraphOptimizationLevel, SessionOptions
from headrace.onnxruntime._values import OrtValue

# The original does not tell what these have added, so their calls are kept.
_RECORDED = (
    "add_external_initializers",
    "add_external_initializers_from_files_in_memory",
    "add_free_dimension_override_by_denotation",
    "add_free_dimension_override_by_name",
    "add_initializer",
    "add_session_config_entry",
)

_calls: weakref.WeakKeyDictionary[Any, list[tuple[str, tuple[Any, ...]]]]
_calls = weakref.WeakKeyDictionary()


def record_options(package: ModuleType) -> None:
    """It changes the class itself, since a subclass would take misspelt attributes."""

    def recording(name: str, method: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(method)
        def call_and_record(self: Any, *arguments: Any) -> None:
            method(self, *arguments)

            copies = (list(item) if isinstance(item, list) else item for item in arguments)
            _calls.setdefault(self, []).append((name, tuple(copies)))

        return call_and_record

    for name in _RECORDED:
        if method := getattr(package.SessionOptions, name, None):
            setattr(package.SessionOptions, name, recording(name, method))


def inherit(copy: Any, theirs: Any) -> None:
    """A session has a copy of its options, from which a program may make another session."""
    _calls[copy] = list(_calls.get(theirs, ()))


def our_options(theirs: Any) -> SessionOptions:
    """Without profiling and the optimized file, which are the original's to write."""
    ours = SessionOptions(
        intra_op_num_threads=theirs.intra_op_num_threads,
        graph_optimization_level=GraphOptimizationLevel(int(theirs.graph_optimization_level)),
    )
    for name, arguments in _calls.get(theirs, ()):
        getattr(ours, name)(*map(_with_our_values, arguments))
    return ours


def _with_our_values(argument: Any) -> Any:
    if isinstance(argument, list):
        return [_with_our_values(item) for item in argument]
    return OrtValue(argument.numpy()) if type(argument).__name__ == "OrtValue" else argument
