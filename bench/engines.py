"""Headrace and its peers behind one interface. Each is imported only when it is used."""

import importlib
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

from numpy.typing import NDArray

# Both peers report their use unless they are told not to before they are imported.
os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

Inputs = dict[str, NDArray[Any]]
Precision = Literal["fp32", "bf16", "int8"]


@dataclass(frozen=True)
class Loaded:
    run: Callable[[Inputs], Any]
    """The engine's own call, with no Python code of ours around it."""

    arrays: Callable[[Any], Iterable[NDArray[Any]]]
    """The outputs in what `run` returned, in the graph's order."""


def load_headrace(path: Path | bytes, threads: int, precision: Precision = "fp32") -> Loaded:
    import headrace

    return Loaded(headrace.load(path, threads=threads, precision=precision).run, dict.values)


def load_onnxruntime(path: Path | bytes, threads: int) -> Loaded:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])

    # Naming the outputs saves it from listing them in every call.
    return Loaded(partial(session.run, [output.name for output in session.get_outputs()]), list)


def compile_openvino(path: Path, threads: int, precision: Precision = "fp32") -> Any:
    import openvino

    settings = {
        "INFERENCE_PRECISION_HINT": {"fp32": "f32", "bf16": "bf16"}[precision],
        # With VNNI it would otherwise round the activations for 4-bit weights to bytes.
        "DYNAMIC_QUANTIZATION_GROUP_SIZE": 0,
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": threads,
        # The others use any logical processor, and all of them share the calling thread.
        "ENABLE_HYPER_THREADING": True,
        "ENABLE_CPU_PINNING": False,
    }
    return openvino.Core().compile_model(str(path), "CPU", settings)


def load_openvino(path: Path, threads: int, precision: Precision = "fp32") -> Loaded:
    request = compile_openvino(path, threads, precision).create_infer_request()
    return Loaded(partial(request.infer, share_inputs=True), lambda results: results.to_tuple())


ENGINES: dict[str, Callable[[Path, int], Loaded]] = {
    "headrace": load_headrace,
    "onnxruntime": load_onnxruntime,
    "openvino": load_openvino,
}


def version(engine: str) -> str:
    return str(importlib.import_module(engine).__version__).split("-")[0]
