"""ONNX Runtime's Python API, on Headrace.

    import headrace.onnxruntime as ort  # for your own code
    headrace.onnxruntime.install()      # for every `import onnxruntime` from now on

docs/onnxruntime.md says what differs.
"""

import os
from typing import TYPE_CHECKING, NoReturn

from headrace import _core
from headrace.onnxruntime import _absent, capi
from headrace.onnxruntime._binding import IOBinding
from headrace.onnxruntime._descriptions import ModelMetadata, NodeArg
from headrace.onnxruntime._errors import (
    EngineError,
    EPFail,
    Fail,
    InvalidArgument,
    InvalidGraph,
    InvalidProtobuf,
    ModelLoaded,
    NoModel,
    NoSuchFile,
    NotImplemented,  # noqa: F401
    RuntimeException,
)
from headrace.onnxruntime._options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
    disable_telemetry_events,
    enable_telemetry_events,
    set_default_logger_severity,
    set_default_logger_verbosity,
    set_seed,
)
from headrace.onnxruntime._providers import (
    OrtDevice,
    get_all_providers,
    get_available_providers,
    get_device,
    has_collective_ops,
    preload_dlls,
)
from headrace.onnxruntime._redirect import install
from headrace.onnxruntime._session import InferenceSession
from headrace.onnxruntime._values import OrtValue

# Programs compare this with ONNX Runtime's releases, so it is the one whose API is followed here.
__version__ = "1.32.0"

SessionIOBinding = IOBinding


def get_version_string() -> str:
    return __version__


def get_build_info() -> str:
    return f"Headrace {_core.__version__}, with the API of ONNX Runtime {__version__}"


def library_path() -> str:
    """Of `libonnxruntime.so.1`, which has ONNX Runtime's C API."""
    return os.fspath(_core.ort_library_path())


# A type checker would take it to mean that any name is there.
if not TYPE_CHECKING:

    def __getattr__(name: str) -> NoReturn:
        _absent.refuse("onnxruntime", name)


# `NotImplemented` is left out, since `import *` would hide Python's own.
__all__ = [
    "EPFail",
    "EngineError",
    "ExecutionMode",
    "ExecutionOrder",
    "Fail",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "InvalidArgument",
    "InvalidGraph",
    "InvalidProtobuf",
    "ModelLoaded",
    "ModelMetadata",
    "NoModel",
    "NoSuchFile",
    "NodeArg",
    "OrtDevice",
    "OrtValue",
    "RunOptions",
    "RuntimeException",
    "SessionIOBinding",
    "SessionOptions",
    "__version__",
    "capi",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_build_info",
    "get_device",
    "get_version_string",
    "has_collective_ops",
    "install",
    "library_path",
    "preload_dlls",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_seed",
]
