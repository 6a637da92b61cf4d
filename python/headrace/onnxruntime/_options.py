"""Options of the process, of a session and of a call. Most are accepted and have no effect.

Those that go into a session's pickle give their public home, so that stored pickles outlive a move.
"""

import contextlib
import enum
import os
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NoReturn

from headrace._future import Future
from headrace.onnxruntime import _errors
from headrace.onnxruntime._absent import ExplainsAbsence, refuse

# In the environment, so that the processes which a program starts inherit it.
PRECISION_VARIABLE = "HEADRACE_PRECISION"
SKIP_PADDING_VARIABLE = "HEADRACE_SKIP_PADDING"
PLUGINS_VARIABLE = "HEADRACE_PLUGINS"
PRECISIONS = ("fp32", "bf16", "int8")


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

    # These have no effect.
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    enable_profiling: bool = False
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    inter_op_num_threads: int = 0
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    profile_file_prefix: str = "onnxruntime_profile_"
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True

    _entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)

    def __setattr__(self, name: str, value: object) -> None:
        # A misspelt option would be lost without a word. A subclass may have attributes of its own.
        if type(self) is SessionOptions and name not in self.__dataclass_fields__:
            refuse("SessionOptions", name)
        super().__setattr__(name, value)

    def add_session_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return _find_entry(self._entries, key)

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        """No effect: Headrace needs no size fixed to be fast."""

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int) -> None:
        """No effect: Headrace needs no size fixed to be fast."""

    # To ignore one of these three would change a model's results.

    def add_initializer(self, name: str, value: object) -> NoReturn:
        raise _errors.NotImplemented("Headrace takes initializers only from the model's files")

    def add_external_initializers(self, names: object, values: object) -> NoReturn:
        raise _errors.NotImplemented("Headrace takes initializers only from the model's files")

    def register_custom_ops_library(self, path: str) -> NoReturn:
        raise _errors.NotImplemented("Headrace cannot load ONNX Runtime's custom operators")

    def _for_load(self) -> dict[str, Any]:
        # A program may go on to look for the file.
        if self.enable_profiling:
            warnings.warn("Headrace writes no file for enable_profiling", stacklevel=3)

        optimizes = self.graph_optimization_level != GraphOptimizationLevel.ORT_DISABLE_ALL
        return {
            "threads": self.intra_op_num_threads if self.intra_op_num_threads > 0 else None,
            "optimize": optimizes,
            "precision": os.environ.get(PRECISION_VARIABLE, "fp32"),
            "skip_padding": optimizes and os.environ.get(SKIP_PADDING_VARIABLE) == "1",
            "plugins": tuple(filter(None, os.environ.get(PLUGINS_VARIABLE, "").split(os.pathsep))),
        }


@dataclass(kw_only=True, eq=False)
class RunOptions(ExplainsAbsence):
    # These have no effect.
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    only_execute_path_to_fetches: bool = False

    _entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)
    _terminate: bool = field(default=False, init=False, repr=False)
    _calls: set[Future] = field(default_factory=set, init=False, repr=False)

    @property
    def terminate(self) -> bool:
        """While it is true, calls with these options stop with `Fail`, those under way too."""
        return self._terminate

    @terminate.setter
    def terminate(self, value: bool) -> None:
        self._terminate = bool(value)
        if value:
            for call in self._calls.copy():
                call.cancel()

    def add_run_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        return _find_entry(self._entries, key)

    @contextlib.contextmanager
    def _watching(self, call: Future) -> Iterator[None]:
        """Lets `terminate` reach a call, which has ended once the block is left."""
        self._calls.add(call)
        try:
            # The flag may have been set just before the setter could see this call.
            if self._terminate:
                call.cancel()
            yield
        finally:
            self._calls.discard(call)

            # After Ctrl-C it would otherwise go on, and write to the caller's buffers.
            call.cancel()
            call.exception()


def _find_entry(entries: dict[str, str], key: str) -> str:
    if key not in entries:
        raise RuntimeError(f"the options have no entry {key!r}")
    return entries[key]


def set_default_logger_severity(severity: int) -> None:
    """No effect: Headrace logs nothing."""


def set_default_logger_verbosity(verbosity: int) -> None:
    """No effect: Headrace logs nothing."""


def disable_telemetry_events() -> None:
    """No effect: Headrace has no telemetry."""


def enable_telemetry_events() -> None:
    """No effect: Headrace has no telemetry."""
