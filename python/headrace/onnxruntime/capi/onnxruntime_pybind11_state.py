# ruff: noqa: F401
"""Where ONNX Runtime has its exceptions and options."""

from headrace.onnxruntime._descriptions import ModelMetadata, NodeArg
from headrace.onnxruntime._errors import (
    DeviceReset,
    EngineError,
    EPFail,
    Fail,
    InvalidArgument,
    InvalidGraph,
    InvalidProtobuf,
    ModelLoadCanceled,
    ModelLoaded,
    ModelRequiresCompilation,
    NoModel,
    NoSuchFile,
    NotFound,
    NotImplemented,
    RuntimeException,
)
from headrace.onnxruntime._options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
    set_seed,
)
from headrace.onnxruntime._providers import get_all_providers, get_available_providers, get_device
