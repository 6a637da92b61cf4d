"""The table of workloads. A new one needs only an entry in `WORKLOADS`."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx

import detector
from classifiers import SIDE, mobilenet_v2, quantize, resnet50
from engines import Inputs
from measure import TOLERANCE
from mobile_networks import SEGMENTED_SIDE, deeplab_v3, efficientnet_b0
from real_models import basic_pitch_inputs, magika_inputs, model_path, piper_inputs, text_pictures
from sequence_networks import LSTM_FEATURES, lstm, vision_transformer


def static(network: Callable[[], bytes], side: int, form: str) -> Callable[[], bytes]:
    return lambda: quantize(network(), [noise(1, 3, side, side)], form)


def static_minilm() -> bytes:
    """Only the operands of its products. With their results in bytes too, it loses its meaning."""
    return quantize(
        onnx.version_converter.convert_version(onnx.load(minilm_path()), 14).SerializeToString(),
        [minilm_inputs(4, 128)],
        op_types_to_quantize=["MatMul"],
        extra_options={"OpTypesToExcludeOutputQuantization": ["MatMul"]},
    )


NETWORKS: dict[str, Callable[[], bytes]] = {
    "resnet50": resnet50,
    "resnet50-int8": static(resnet50, SIDE, "QDQ"),
    "resnet50-qoperator": static(resnet50, SIDE, "QOperator"),
    "mobilenetv2": mobilenet_v2,
    "mobilenetv2-int8": static(mobilenet_v2, SIDE, "QDQ"),
    "mobilenetv2-qoperator": static(mobilenet_v2, SIDE, "QOperator"),
    "efficientnet": efficientnet_b0,
    "deeplab": deeplab_v3,
    "detector": detector.detector,
    "detector-int8": static(detector.detector, detector.SIDE, "QDQ"),
    "detector-qoperator": static(detector.detector, detector.SIDE, "QOperator"),
    "minilm-static": static_minilm,
    "vit": vision_transformer,
    "lstm": lstm,
}

# Each engine rounds activations to 8 bits, and a value on a boundary may fall either way. Two
# settings of ONNX Runtime alone differ by 0.04 on ResNet-50, and by 0.1 on the detector.
QUANTIZED_TOLERANCE = 0.15

# One fixed scale for a tensor with a transformer's outliers makes coarse steps. There the two
# settings differ by 0.25.
STATIC_TRANSFORMER_TOLERANCE = 0.35


@dataclass(frozen=True)
class Workload:
    model: Callable[[], Path]
    inputs: Callable[[], Inputs]
    count_flops: Callable[[], float] | None = None
    tolerance: float = TOLERANCE

    @cached_property
    def flops(self) -> float | None:
        """The multiplies and adds in a call's matrix products and convolutions, but for those
        with padding. Winograd's method needs fewer, and so can pass the peak."""
        return self.count_flops() if self.count_flops else None


@cache
def scratch_folder() -> TemporaryDirectory[str]:
    """It lasts as long as the process."""
    return TemporaryDirectory()


@cache
def network_path(name: str) -> Path:
    path = Path(scratch_folder().name) / f"{name}.onnx"
    path.write_bytes(NETWORKS[name]())
    return path


def noise(*shape: int) -> Inputs:
    return {"x": np.random.default_rng(0).standard_normal(shape, np.float32)}


def minilm_path() -> Path:
    return model_path("minilm")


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


def share_inside(convolution: onnx.NodeProto, shapes: dict[str, list[int]]) -> float:
    """Of its taps, those that lie in the input and not in its stated padding."""
    lists = {attribute.name: list(attribute.ints) for attribute in convolution.attribute}
    sizes = [shapes[name][2:] for name in (*convolution.input[:2], convolution.output[0])]
    share = 1.0

    for axis, (inputs, taps, outputs) in enumerate(zip(*sizes, strict=True)):
        if lists.get("pads") and outputs:
            stride, dilation = (lists.get(name, [1] * 3)[axis] for name in ("strides", "dilations"))
            places = np.arange(outputs)[:, None] * stride + np.arange(taps) * dilation
            places -= lists["pads"][axis]
            share *= float(np.mean((places >= 0) & (places < inputs)))
    return share


def convolution_flops(path: Path, inputs: Inputs, counts_padding: bool = True) -> float:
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

    products = 0.0
    for node in graph.node:
        if node.op_type in ("Conv", "ConvTranspose"):
            # Each element of this tensor meets one row of the weights.
            tensor = node.output[0] if node.op_type == "Conv" else node.input[0]
            count = math.prod(shapes[tensor]) * math.prod(shapes[node.input[1]][1:])
            is_whole = counts_padding or node.op_type == "ConvTranspose"
            products += count * (1 if is_whole else share_inside(node, shapes))
    return 2 * products


def convolutional(model: Callable[[], Path], inputs: Callable[[], Inputs]) -> Workload:
    return Workload(
        model, inputs, lambda: convolution_flops(model(), inputs(), counts_padding=False)
    )


def classifier(name: str, batch: int, side: int = SIDE) -> Workload:
    return convolutional(partial(network_path, name), partial(noise, batch, 3, side, side))


def quantized(name: str, side: int) -> Workload:
    inputs = partial(noise, 1, 3, side, side)
    return Workload(partial(network_path, name), inputs, tolerance=QUANTIZED_TOLERANCE)


def ocr_detector(side: int) -> Workload:
    return convolutional(
        partial(model_path, "ocr-detector"), lambda: {"x": text_pictures(1, side, side)}
    )


def silero_inputs() -> Inputs:
    return {
        "input": noise(1, 576)["x"] / 10,
        "state": np.zeros((2, 1, 128), np.float32),
        "sr": np.array(16000),
    }


def gtcrn_inputs() -> Inputs:
    return {
        "mix": noise(1, 257, 1, 2)["x"],
        "conv_cache": np.zeros((2, 1, 16, 16, 33), np.float32),
        "tra_cache": np.zeros((2, 3, 1, 1, 16), np.float32),
        "inter_cache": np.zeros((2, 1, 33, 16), np.float32),
    }


def ppocr_det(folder: Path, side: int) -> Workload:
    return Workload(
        lambda: folder / "ppocr_det.onnx", lambda: {"image": text_pictures(1, side, side)}
    )


def workloads_in(folder: Path) -> dict[str, Workload]:
    """For models that no package or hub has. A folder need not have them all."""
    workloads = {
        "ppocr_det-640": ppocr_det(folder, 640),
        "yunet-480x640": convolutional(
            lambda: folder / "yunet.onnx", lambda: {"input": 127 * (text_pictures(1, 480, 640) + 1)}
        ),
        "gtcrn": Workload(lambda: folder / "gtcrn.onnx", gtcrn_inputs),
    }
    return {name: workload for name, workload in workloads.items() if workload.model().exists()}


WORKLOADS = {
    "minilm-1x16": minilm(1, 16),
    "minilm-1x128": minilm(1, 128),
    "minilm-1x512": minilm(1, 512),
    "minilm-16x128": minilm(16, 128),
    "resnet50-224": classifier("resnet50", 1),
    "mobilenetv2-224": classifier("mobilenetv2", 1),
    "efficientnet-224": classifier("efficientnet", 1),
    "deeplab-520": classifier("deeplab", 1, SEGMENTED_SIDE),
    "basic-pitch": convolutional(partial(model_path, "basic-pitch"), basic_pitch_inputs),
    "detector-640": classifier("detector", 1, detector.SIDE),
    "ocr-detector-640": ocr_detector(640),
    "magika": Workload(partial(model_path, "magika"), partial(magika_inputs, [Path(__file__)])),
    "silero-vad": Workload(partial(model_path, "silero-vad"), silero_inputs),
    "vit-224": Workload(partial(network_path, "vit"), partial(noise, 1, 3, SIDE, SIDE)),
    "lstm-200": Workload(partial(network_path, "lstm"), partial(noise, 200, 1, LSTM_FEATURES)),
    "piper": Workload(partial(model_path, "piper"), piper_inputs),
    "minilm-int8-1x128": Workload(
        partial(model_path, "minilm-int8"),
        partial(minilm_inputs, 1, 128),
        tolerance=QUANTIZED_TOLERANCE,
    ),
    "minilm-static-1x128": Workload(
        partial(network_path, "minilm-static"),
        partial(minilm_inputs, 1, 128),
        tolerance=STATIC_TRANSFORMER_TOLERANCE,
    ),
    "resnet50-int8-224": quantized("resnet50-int8", SIDE),
    "resnet50-qoperator-224": quantized("resnet50-qoperator", SIDE),
    "mobilenetv2-int8-224": quantized("mobilenetv2-int8", SIDE),
    "mobilenetv2-qoperator-224": quantized("mobilenetv2-qoperator", SIDE),
    "detector-int8-640": quantized("detector-int8", detector.SIDE),
    "detector-qoperator-640": quantized("detector-qoperator", detector.SIDE),
}
