"""Real models for a machine without a network, to which they travel in a small folder.

Those that are too large travel as their graphs, and get seeded noise for their matrices.
"""

import os
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper

from real_models import model_path

WHOLE = ["magika", "ocr-detector", "ocr-orientation", "silero-vad"]
WITHOUT_MATRICES = ["minilm"]


def matrices_of(model: onnx.ModelProto) -> list[TensorProto]:
    weights = model.graph.initializer
    return [
        weight
        for weight in weights
        if weight.data_type == TensorProto.FLOAT and len(weight.dims) == 2
    ]


def save_all(folder: Path) -> None:
    folder.mkdir()
    for name in [*WHOLE, *WITHOUT_MATRICES]:
        model = onnx.load(model_path(name))
        if name in WITHOUT_MATRICES:
            for matrix in matrices_of(model):
                matrix.doc_string = str(numpy_helper.to_array(matrix).std())
                matrix.ClearField("raw_data")
        onnx.save(model, folder / f"{name}.onnx")


def load(name: str) -> bytes:
    """From the folder that HEADRACE_PORTABLE_MODELS names, and else as it is published."""
    folder = os.environ.get("HEADRACE_PORTABLE_MODELS")
    if not folder:
        return model_path(name).read_bytes()

    model = onnx.load(Path(folder, f"{name}.onnx"))
    if name in WITHOUT_MATRICES:
        random = np.random.default_rng(0)
        for matrix in matrices_of(model):
            noise = random.standard_normal(tuple(matrix.dims), np.float32)
            matrix.raw_data = (noise * float(matrix.doc_string)).tobytes()
    return bytes(model.SerializeToString())
