"""EfficientNet-B0, and DeepLabV3 on MobileNetV3-Large, in the manner of `classifiers`."""

import numpy as np

from classifiers import Classifier

SEGMENTED_SIDE = 520
SEGMENTED_CLASSES = 21


class MobileNetwork(Classifier):
    def silu(self, x: str) -> str:
        return self.apply("Mul", x, self.apply("Sigmoid", x))

    def hard_swish(self, x: str) -> str:
        return self.apply("HardSwish", x)

    def excite(self, x: str, channels: int, squeezed: int, is_hard: bool) -> str:
        """Squeeze and excitation."""
        means = self.layer(self.apply("GlobalAveragePool", x), channels, squeezed)
        scores = self.layer(self.relu(means) if is_hard else self.silu(means), squeezed, channels)
        return self.apply("Mul", x, self.apply("HardSigmoid" if is_hard else "Sigmoid", scores))

    def resize(self, x: str, side: int) -> str:
        sizes = self.constant(np.array([side, side]))
        return self.apply("Resize", x, "", "", sizes, mode="linear", axes=[2, 3])


def efficientnet_b0() -> bytes:
    network = MobileNetwork()
    x = network.silu(network.layer("x", 3, 32, size=3, stride=2))
    channels = 32

    # The expansion, the window, the filters, the blocks and the first block's stride.
    stages = [
        (1, 3, 16, 1, 1),
        (6, 3, 24, 2, 2),
        (6, 5, 40, 2, 2),
        (6, 3, 80, 3, 2),
        (6, 5, 112, 3, 1),
        (6, 5, 192, 4, 2),
        (6, 3, 320, 1, 1),
    ]
    for expansion, size, filters, blocks, first_stride in stages:
        for block in range(blocks):
            stride = first_stride if block == 0 else 1
            wide = expansion * channels
            branch = x if expansion == 1 else network.silu(network.layer(x, channels, wide))
            branch = network.silu(network.layer(branch, wide, wide, size, stride, groups=wide))
            branch = network.excite(branch, wide, channels // 4, is_hard=False)
            branch = network.layer(branch, wide, filters)

            x = branch if block == 0 else network.apply("Add", x, branch)
            channels = filters

    return network.classify(network.silu(network.layer(x, channels, 1280)), 1280)


def dilated_mobilenet_v3(network: MobileNetwork) -> str:
    """Its last stage is dilated instead of strided, and gives 960 channels at a sixteenth."""
    x = network.hard_swish(network.layer("x", 3, 16, size=3, stride=2))
    channels = 16

    # The window, the expanded channels, the squeezed ones, the filters, the stride, the dilation.
    blocks = [
        (3, 16, 0, 16, 1, 1),
        (3, 64, 0, 24, 2, 1),
        (3, 72, 0, 24, 1, 1),
        (5, 72, 24, 40, 2, 1),
        *2 * [(5, 120, 32, 40, 1, 1)],
        (3, 240, 0, 80, 2, 1),
        (3, 200, 0, 80, 1, 1),
        *2 * [(3, 184, 0, 80, 1, 1)],
        (3, 480, 120, 112, 1, 1),
        (3, 672, 168, 112, 1, 1),
        (5, 672, 168, 160, 1, 2),
        *2 * [(5, 960, 240, 160, 1, 2)],
    ]
    for size, wide, squeezed, filters, stride, dilation in blocks:
        activate = network.hard_swish if filters >= 80 else network.relu
        branch = x if wide == channels else activate(network.layer(x, channels, wide))
        branch = activate(network.layer(branch, wide, wide, size, stride, wide, dilation))
        if squeezed:
            branch = network.excite(branch, wide, squeezed, is_hard=True)
        branch = network.layer(branch, wide, filters)

        x = network.apply("Add", x, branch) if stride == 1 and filters == channels else branch
        channels = filters

    return network.hard_swish(network.layer(x, channels, 960))


def deeplab_v3() -> bytes:
    network = MobileNetwork()
    x = dilated_mobilenet_v3(network)

    means = network.relu(network.layer(network.apply("GlobalAveragePool", x), 960, 256))
    pyramid = [
        network.relu(network.layer(x, 960, 256)),
        *(network.relu(network.layer(x, 960, 256, 3, dilation=rate)) for rate in (12, 24, 36)),
        network.resize(means, -(-SEGMENTED_SIDE // 16)),
    ]
    x = network.relu(network.layer(network.apply("Concat", *pyramid, axis=1), 5 * 256, 256))
    x = network.layer(network.relu(network.layer(x, 256, 256, size=3)), 256, SEGMENTED_CLASSES)

    shape: list[int | str] = ["batch", 3, SEGMENTED_SIDE, SEGMENTED_SIDE]
    return network.to_bytes(shape, network.resize(x, SEGMENTED_SIDE))
