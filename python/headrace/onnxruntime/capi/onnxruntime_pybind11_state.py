# ruff: noqa: F401
"""Where ONNX Runtime has its exceptions and options."""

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
    NotImplemented,
    RuntimeException,
)
from headrace.onnxruntime._options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
)
from headrace.onnxruntime._providers import get_all_providers, get_available_providers, get_device
