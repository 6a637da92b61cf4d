"""Options of the process, of a session and of a call. What they mean is in dropin/ort.

Those that go into a session's pickle give their public home, so that stored pickles outlive a move.
"""

import enum
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn

import numpy as np

from headrace import _core
from headrace._convert import to_variable
from headrace.onnxruntime import _errors
from headrace.onnxruntime._absent import ExplainsAbsence, refuse
from headrace.onnxruntime._values import OrtValue


class GraphOptimizationLevel(enum.IntEnum):
    __module__ = "headrace.onnxruntime"

    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    __module__ = "headrace.onnxruntime"

    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(enum.IntEnum):
    __module__ = "headrace.onnxruntime"

    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


@dataclass(kw_only=True, eq=False)
class SessionOptions(ExplainsAbsence):
    __module__ = "headrace.onnxruntime"

    intra_op_num_threads: int = 0
    """Headrace's `threads`. With 0, as many as the process may run at once."""

    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    """`ORT_DISABLE_ALL` is Headrace's `optimize=False`. The other levels are all alike."""

    optimized_model_filepath: str = ""
    """ONNX Runtime's own package writes this file, if it is installed."""

    enable_profiling: bool = False
    profile_file_prefix: str = "onnxruntime_profile_"

    # These have no effect.
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    inter_op_num_threads: int = 0
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True

    _native: _core.OrtSessionOptions = field(
        default_factory=_core.OrtSessionOptions, init=False, repr=False
    )

    _additions: list[tuple[str, str, Any]] = field(default_factory=list, init=False, repr=False)
    """What `_native` has been given: a kind, a name, and an array or a size. Pickles store these
    kinds, each of which has a method `add_<kind>` there."""

    def __setattr__(self, name: str, value: object) -> None:
        # A misspelt option would be lost without a word. A subclass may have attributes of its own.
        if type(self) is SessionOptions and name not in self.__dataclass_fields__:
            refuse("SessionOptions", name)
        super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        state = vars(self) | {"_entries": self._native.entries}
        del state["_native"]
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _native=_core.OrtSessionOptions(), _additions=[])
        self._native.entries = vars(self).pop("_entries")
        for addition in state.get("_additions", ()):
            self._add(*addition)

    def add_session_config_entry(self, key: str, value: str) -> None:
        self._native.add_entry(key, value)

    def get_session_config_entry(self, key: str) -> str:
        return _find_entry(self._native.entries, key)

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        self._add("size_by_name", name, size)

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int) -> None:
        self._add("size_by_denotation", denotation, size)

    def add_initializer(self, name: str, value: OrtValue) -> None:
        """Takes the place of the initializer of that name, in any model that has one."""
        self._add("initializer", name, _array_of(value, name))

    def add_external_initializers(self, names: Sequence[str], values: Sequence[OrtValue]) -> None:
        """The same for initializers that the model must have. Their files need not be there."""
        _require_equal_lengths(names, values)
        for name, value in zip(names, values, strict=True):
            self._add("external_initializer", name, _array_of(value, name))

    def add_external_initializers_from_files_in_memory(
        self, names: Sequence[str], buffers: Sequence[Any], lengths: Sequence[int]
    ) -> None:
        """The contents of external data files, by the locations that the model gives."""
        _require_equal_lengths(names, buffers, lengths)
        for name, buffer, length in zip(names, buffers, lengths, strict=True):
            self._add("external_file", name, np.frombuffer(buffer, np.uint8)[:length])

    def register_custom_ops_library(self, path: str) -> NoReturn:
        raise _errors.NotImplemented("Headrace cannot load ONNX Runtime's custom operators")

    def _add(self, kind: str, name: str, value: Any) -> None:
        getattr(self._native, f"add_{kind}")(name, value)
        self._additions.append((kind, name, value))

    def _added(self, *kinds: str) -> dict[str, Any]:
        return {name: value for kind, name, value in self._additions if kind in kinds}

    def _for_load(self) -> _core.OrtSessionOptions:
        native = self._native
        native.intra_op_num_threads = self.intra_op_num_threads
        native.graph_optimization_level = int(self.graph_optimization_level)
        native.enable_profiling = bool(self.enable_profiling)
        native.profile_file_prefix = os.fspath(self.profile_file_prefix)
        return native


@dataclass(kw_only=True, eq=False)
class RunOptions(ExplainsAbsence):
    # These have no effect.
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    only_execute_path_to_fetches: bool = False

    _native: _core.OrtRunOptions = field(
        default_factory=_core.OrtRunOptions, init=False, repr=False
    )

    @property
    def terminate(self) -> bool:
        """While it is true, calls with these options stop with `Fail`, those under way too."""
        return self._native.terminate

    @terminate.setter
    def terminate(self, value: bool) -> None:
        self._native.terminate = bool(value)

    def add_run_config_entry(self, key: str, value: str) -> None:
        self._native.add_entry(key, value)

    def get_run_config_entry(self, key: str) -> str:
        return _find_entry(self._native.entries, key)


def _array_of(value: OrtValue, name: str) -> Any:
    if not isinstance(value, OrtValue):
        raise RuntimeError(f"the initializer {name!r} is {type(value).__name__}, not an OrtValue")
    return to_variable(value.numpy(), name)


def _require_equal_lengths(*lists: Sequence[Any]) -> None:
    if len(set(map(len, lists))) > 1:
        raise RuntimeError(f"the lists have different lengths: {list(map(len, lists))}")


def _find_entry(entries: dict[str, str], key: str) -> str:
    if key not in entries:
        raise RuntimeError(f"the options have no entry {key!r}")
    return entries[key]


def set_seed(seed: int) -> None:
    """Seeds the random operators of the sessions that are made from now on."""
    _core.ort_set_seed(seed)


def set_default_logger_severity(severity: int) -> None:
    """No effect: Headrace logs nothing."""


def set_default_logger_verbosity(verbosity: int) -> None:
    """No effect: Headrace logs nothing."""


def disable_telemetry_events() -> None:
    """No effect: Headrace has no telemetry."""


def enable_telemetry_events() -> None:
    """No effect: Headrace has no telemetry."""
