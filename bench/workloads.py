"""The table of workloads. A new one needs only an entry in `WORKLOADS`."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property, partial
from pathlib import Path

import numpy as np
import onnx
from huggingface_hub import hf_hub_download

from classifiers import classifier_inputs, classifier_path
from engines import Inputs
from real_models import model_path, text_pictures


@dataclass(frozen=True)
class Workload:
    model: Callable[[], Path]
    inputs: Callable[[], Inputs]
    count_flops: Callable[[], float]

    @cached_property
    def flops(self) -> float:
        """The multiplies and adds in a call's matrix products and convolutions, as they are
        defined. Winograd's method needs fewer, and so can pass the peak."""
        return self.count_flops()


@cache
def minilm_path() -> Path:
    return Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))


def minilm_inputs(batch: int, length: int) -> Inputs:
    shape = (batch, length)
    return {
        "input_ids": np.random.default_rng(0).integers(1000, 30000, shape),
        "attention_mask": np.ones(shape, np.int64),
        "token_type_ids": np.zeros(shape, np.int64),
    }


def minilm(batch: int, length: int) -> Workload:
    layers, width, inner_width = 6, 384, 1536
    products_per_token = 4 * width**2 + 2 * width * inner_width + 2 * width * length
    flops = 2 * layers * batch * length * products_per_token
    return Workload(minilm_path, partial(minilm_inputs, batch, length), lambda: flops)


def convolution_flops(path: Path, inputs: Inputs) -> float:
    graph = (model := onnx.load(path)).graph
    del graph.value_info[:]
    for value in graph.input:
        sizes = inputs[value.name].shape
        for axis, size in zip(value.type.tensor_type.shape.dim, sizes, strict=True):
            axis.dim_value = size

    graph = onnx.shape_inference.infer_shapes(model, data_prop=True).graph
    shapes = {tensor.name: list(tensor.dims) for tensor in graph.initializer}
    for value in [*graph.input, *graph.value_info, *graph.output]:
        shapes[value.name] = [axis.dim_value for axis in value.type.tensor_type.shape.dim]

    products = 0
    for node in graph.node:
        if node.op_type in ("Conv", "ConvTranspose"):
            # Each element of this tensor meets one row of the weights.
            tensor = node.output[0] if node.op_type == "Conv" else node.input[0]
            products += math.prod(shapes[tensor]) * math.prod(shapes[node.input[1]][1:])
    return 2 * products


def convolutional(model: Callable[[], Path], inputs: Callable[[], Inputs]) -> Workload:
    return Workload(model, inputs, lambda: convolution_flops(model(), inputs()))


def classifier(name: str, batch: int) -> Workload:
    return convolutional(partial(classifier_path, name), partial(classifier_inputs, batch))


def ocr_detector(side: int) -> Workload:
    return convolutional(
        partial(model_path, "ocr-detector"), lambda: {"x": text_pictures(1, side, side)}
    )


WORKLOADS = {
    "minilm-1x16": minilm(1, 16),
    "minilm-1x128": minilm(1, 128),
    "minilm-1x512": minilm(1, 512),
    "minilm-16x128": minilm(16, 128),
    "resnet50-224": classifier("resnet50", 1),
    "mobilenetv2-224": classifier("mobilenetv2", 1),
    "ocr-detector-640": ocr_detector(640),
}
