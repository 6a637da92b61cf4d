"""Another name for `onnxruntime_pybind11_state`, where the tools also find their compiled code."""

from typing import Any

from headrace.onnxruntime._absent import refuse
from headrace.onnxruntime._original import original
from headrace.onnxruntime.capi.onnxruntime_pybind11_state import *  # noqa: F403


def __getattr__(name: str) -> Any:
    if not name.startswith("quantize_"):
        refuse("onnxruntime.capi._pybind_state", name)
    return getattr(original().capi._pybind_state, name)
