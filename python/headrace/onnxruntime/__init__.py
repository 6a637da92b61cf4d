"""ONNX Runtime's Python API, on Headrace.

    import headrace.onnxruntime as ort  # for your own code
    headrace.onnxruntime.install()      # for every `import onnxruntime` from now on

docs/onnxruntime.md says what differs.
"""

from headrace.onnxruntime import capi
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
)
from headrace.onnxruntime._providers import get_all_providers, get_available_providers, get_device
from headrace.onnxruntime._redirect import install
from headrace.onnxruntime._session import InferenceSession
from headrace.onnxruntime._values import OrtValue

# Programs compare this with ONNX Runtime's releases, so it is the one whose API is followed here.
__version__ = "1.32.0"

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
    "OrtValue",
    "RunOptions",
    "RuntimeException",
    "SessionOptions",
    "__version__",
    "capi",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_device",
    "install",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
]
