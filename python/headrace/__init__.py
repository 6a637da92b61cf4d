"""Runs ONNX models whose shapes change from call to call.

model = headrace.load("model.onnx")
results = model.run({"x": x})
"""

from headrace._as_strided import as_strided
from headrace._core import Event, Model, Profile, Stream, Tensor, __version__
from headrace._errors import (
    Cancelled,
    DeadlineExceeded,
    Error,
    InputError,
    ModelError,
    NoSuchFile,
    NotOnnx,
    OutOfMemory,
    Timeout,
    UnsupportedError,
)
from headrace._future import Future
from headrace._headers import get_include
from headrace._load import load
from headrace._mock import Mock, MockWarning
from headrace._operator import Operator, operator
from headrace._records import KernelEvent, Plan, ValueInfo
from headrace._session import Session

__all__ = [
    "Cancelled",
    "DeadlineExceeded",
    "Error",
    "Event",
    "Future",
    "InputError",
    "KernelEvent",
    "Mock",
    "MockWarning",
    "Model",
    "ModelError",
    "NoSuchFile",
    "NotOnnx",
    "Operator",
    "OutOfMemory",
    "Plan",
    "Profile",
    "Session",
    "Stream",
    "Tensor",
    "Timeout",
    "UnsupportedError",
    "ValueInfo",
    "__version__",
    "as_strided",
    "get_include",
    "load",
    "operator",
]
