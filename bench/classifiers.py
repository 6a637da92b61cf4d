"""ResNet-50 and MobileNetV2 with seeded random weights, as PyTorch exports them for inference.

That is with each batch normalization folded into its convolution, and with an open batch axis.
"""

from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from typing import Any

import onnx

from branching import Network
from engines import Inputs

SIDE = 224
CLASSES = 1000


class Classifier(Network):
    def layer(
        self,
        x: str,
        channels: int,
        filters: int,
        size: int = 1,
        stride: int = 1,
        groups: int = 1,
        dilation: int = 1,
    ) -> str:
        seen = channels // groups
        return self.apply(
            "Conv",
            x,
            self.weights((filters, seen, size, size), seen * size * size),
            self.weights((filters,), 100),
            kernel_shape=[size] * 2,
            strides=[stride] * 2,
            pads=[size // 2 * dilation] * 4,
            dilations=[dilation] * 2,
            group=groups,
        )

    def relu(self, x: str) -> str:
        return self.apply("Relu", x)

    def relu6(self, x: str) -> str:
        return self.apply("Clip", x, self.number(0), self.number(6))

    def classify(self, x: str, channels: int) -> bytes:
        features = self.apply("Flatten", self.apply("GlobalAveragePool", x))
        weights = self.weights((CLASSES, channels), channels)
        scores = self.apply("Gemm", features, weights, self.weights((CLASSES,), 100), transB=1)
        return self.to_bytes(["batch", 3, SIDE, SIDE], scores)


def resnet50() -> bytes:
    network = Classifier()
    x = network.relu(network.layer("x", 3, 64, size=7, stride=2))
    x = network.apply("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    channels = 64

    for width, blocks, first_stride in [(64, 3, 1), (128, 4, 2), (256, 6, 2), (512, 3, 2)]:
        for block in range(blocks):
            stride = first_stride if block == 0 else 1
            branch = network.relu(network.layer(x, channels, width))
            branch = network.relu(network.layer(branch, width, width, size=3, stride=stride))
            branch = network.layer(branch, width, 4 * width)

            if block == 0:
                x = network.layer(x, channels, 4 * width, stride=stride)
            x = network.relu(network.apply("Add", branch, x))
            channels = 4 * width

    return network.classify(x, channels)


def mobilenet_v2() -> bytes:
    network = Classifier()
    x = network.relu6(network.layer("x", 3, 32, size=3, stride=2))
    channels = 32

    # The expansion, the filters, the blocks and the first block's stride.
    stages = [
        (1, 16, 1, 1),
        (6, 24, 2, 2),
        (6, 32, 3, 2),
        (6, 64, 4, 2),
        (6, 96, 3, 1),
        (6, 160, 3, 2),
        (6, 320, 1, 1),
    ]
    for expansion, filters, blocks, first_stride in stages:
        for block in range(blocks):
            stride = first_stride if block == 0 else 1
            wide = expansion * channels
            branch = x if expansion == 1 else network.relu6(network.layer(x, channels, wide))
            branch = network.layer(branch, wide, wide, size=3, stride=stride, groups=wide)
            branch = network.layer(network.relu6(branch), wide, filters)

            x = branch if block == 0 else network.apply("Add", x, branch)
            channels = filters

    return network.classify(network.relu6(network.layer(x, channels, 1280)), 1280)


def quantize(model: bytes, samples: Iterable[Inputs], form: str = "QDQ", **options: Any) -> bytes:
    """By ONNX Runtime's tool, with the types that it advises for x86-64 unless `options` differ."""
    from onnxruntime.quantization import QuantFormat, QuantType, quantize_static

    advised = {
        "per_channel": True,
        "activation_type": QuantType.QUInt8,
        "weight_type": QuantType.QInt8,
    }
    remaining = iter(samples)

    with TemporaryDirectory() as folder:
        path = Path(folder) / "model.onnx"
        quantize_static(
            onnx.load_from_string(model),
            path,
            SimpleNamespace(get_next=lambda: next(remaining, None)),
            QuantFormat[form],
            **(advised | options),
        )
        return path.read_bytes()
