"""Runs ONNX models whose shapes change from call to call.

model = headrace.load("model.onnx")
results = model.run({"x": x})
"""

from headrace._as_strided import as_strided
from headrace._core import Model, __version__
from headrace._errors import Error, InputError, ModelError, UnsupportedError
from headrace._load import load
from headrace._records import Plan, ValueInfo

__all__ = [
    "Error",
    "InputError",
    "Model",
    "ModelError",
    "Plan",
    "UnsupportedError",
    "ValueInfo",
    "__version__",
    "as_strided",
    "load",
]
