"""A detector with the layers of YOLOv8n and seeded random weights, up to its raw predictions."""

from onnx import helper

from classifiers import Classifier

SIDE = 640
CLASSES = 80
BOX_BINS = 64


class Detector(Classifier):
    def weights(self, shape: tuple[int, ...], fan_in: int) -> str:
        # This makes up for the power that SiLU loses, so that the picture reaches the heads.
        return super().weights(shape, fan_in * 9 // 20)

    def unit(self, x: str, channels: int, filters: int, size: int = 1, stride: int = 1) -> str:
        x = self.layer(x, channels, filters, size, stride)
        return self.apply("Mul", x, self.apply("Sigmoid", x))

    def join(self, *pieces: str, axis: int = 1) -> str:
        return self.apply("Concat", *pieces, axis=axis)

    def stage(self, x: str, channels: int, filters: int, blocks: int, residual: bool) -> str:
        """Half of the channels go through the blocks, and every step on the way is kept."""
        half = filters // 2
        x = self.unit(x, channels, filters)
        pieces = [f"{x} first", f"{x} second"]
        self.nodes.append(helper.make_node("Split", [x, self.integers(half, half)], pieces, axis=1))

        for _ in range(blocks):
            branch = self.unit(self.unit(pieces[-1], half, half, 3), half, half, 3)
            pieces.append(self.apply("Add", pieces[-1], branch) if residual else branch)
        return self.unit(self.join(*pieces), len(pieces) * half, filters)

    def pyramid(self, x: str, channels: int) -> str:
        pieces = [self.unit(x, channels, channels // 2)]
        for _ in range(3):
            pieces.append(self.apply("MaxPool", pieces[-1], kernel_shape=[5, 5], pads=[2] * 4))
        return self.unit(self.join(*pieces), 2 * channels, channels)

    def upsample(self, x: str) -> str:
        return self.apply("Resize", x, "", self.numbers(1, 1, 2, 2), mode="nearest")

    def head(self, x: str, channels: int) -> str:
        branches = [
            self.layer(self.unit(self.unit(x, channels, width, 3), width, width, 3), width, width)
            for width in (BOX_BINS, CLASSES)
        ]
        return self.apply("Reshape", self.join(*branches), self.integers(0, BOX_BINS + CLASSES, -1))


def detector() -> bytes:
    network = Detector()
    x = network.unit("x", 3, 16, size=3, stride=2)

    levels = []
    for channels, blocks in [(32, 1), (64, 2), (128, 2), (256, 1)]:
        x = network.unit(x, channels // 2, channels, size=3, stride=2)
        x = network.stage(x, channels, channels, blocks, residual=True)
        levels.append(x)

    def merge(first: str, second: str, channels: int, filters: int) -> str:
        return network.stage(network.join(first, second), channels, filters, 1, residual=False)

    coarse = network.pyramid(x, 256)
    middle = merge(network.upsample(coarse), levels[2], 384, 128)
    fine = merge(network.upsample(middle), levels[1], 192, 64)
    middle = merge(network.unit(fine, 64, 64, size=3, stride=2), middle, 192, 128)
    coarse = merge(network.unit(middle, 128, 128, size=3, stride=2), coarse, 384, 256)

    heads = [network.head(fine, 64), network.head(middle, 128), network.head(coarse, 256)]
    return network.to_bytes(["batch", 3, "height", "width"], network.join(*heads, axis=2))
