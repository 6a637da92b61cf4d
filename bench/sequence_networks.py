"""A vision transformer and an LSTM with seeded random weights, as PyTorch exports them."""

import math

from branching import Network
from classifiers import CLASSES, SIDE

LSTM_FEATURES = 80


class VisionTransformer(Network):
    """ViT-S/16."""

    LAYERS, WIDTH, HEADS, PATCH = 12, 384, 6, 16

    def linear(self, x: str, inputs: int, outputs: int) -> str:
        product = self.apply("MatMul", x, self.weights((inputs, outputs), inputs))
        return self.apply("Add", self.weights((outputs,), 100), product)

    def normalize(self, x: str) -> str:
        gain, shift = self.weights((self.WIDTH,), 1), self.weights((self.WIDTH,), 100)
        return self.apply("LayerNormalization", x, gain, shift)

    def heads(self, x: str, order: list[int]) -> str:
        shape = self.integers(0, 0, self.HEADS, -1)
        split = self.apply("Reshape", self.linear(x, self.WIDTH, self.WIDTH), shape)
        return self.apply("Transpose", split, perm=order)

    def attend(self, x: str) -> str:
        scores = self.apply("MatMul", self.heads(x, [0, 2, 1, 3]), self.heads(x, [0, 2, 3, 1]))
        scores = self.apply("Div", scores, self.number(math.sqrt(self.WIDTH / self.HEADS)))
        mixed = self.apply("MatMul", self.apply("Softmax", scores), self.heads(x, [0, 2, 1, 3]))

        tokens = self.apply("Transpose", mixed, perm=[0, 2, 1, 3])
        tokens = self.apply("Reshape", tokens, self.integers(0, 0, -1))
        return self.linear(tokens, self.WIDTH, self.WIDTH)

    def feed_forward(self, x: str) -> str:
        wide = self.apply("Gelu", self.linear(x, self.WIDTH, 4 * self.WIDTH))
        return self.linear(wide, 4 * self.WIDTH, self.WIDTH)

    def embed(self) -> str:
        filters = self.weights((self.WIDTH, 3, self.PATCH, self.PATCH), 3 * self.PATCH**2)
        patches = self.apply("Conv", "x", filters, strides=[self.PATCH] * 2)
        patches = self.apply("Reshape", patches, self.integers(0, 0, -1))
        patches = self.apply("Transpose", patches, perm=[0, 2, 1])

        batch = self.apply("Shape", "x", end=1)
        shape = self.apply("Concat", batch, self.integers(1, 1), axis=0)
        summary = self.apply("Expand", self.weights((1, 1, self.WIDTH), 1), shape)

        positions = self.weights((1, (SIDE // self.PATCH) ** 2 + 1, self.WIDTH), 100)
        return self.apply("Add", self.apply("Concat", summary, patches, axis=1), positions)


def vision_transformer() -> bytes:
    network = VisionTransformer()
    x = network.embed()

    for _ in range(network.LAYERS):
        x = network.apply("Add", x, network.attend(network.normalize(x)))
        x = network.apply("Add", x, network.feed_forward(network.normalize(x)))

    first = network.apply("Gather", network.normalize(x), network.integers(0), axis=1)
    return network.to_bytes(["batch", 3, SIDE, SIDE], network.linear(first, network.WIDTH, CLASSES))


def lstm(layers: int = 2, width: int = 256) -> bytes:
    """Bidirectional, as speech and handwriting models are."""
    network = Network()
    x, features = "x", LSTM_FEATURES

    for _ in range(layers):
        states = network.apply(
            "LSTM",
            x,
            network.weights((2, 4 * width, features), features),
            network.weights((2, 4 * width, width), width),
            network.weights((2, 8 * width), 100),
            hidden_size=width,
            direction="bidirectional",
        )
        states = network.apply("Transpose", states, perm=[0, 2, 1, 3])
        x, features = network.apply("Reshape", states, network.integers(0, 0, -1)), 2 * width

    return network.to_bytes(["steps", "batch", LSTM_FEATURES], x)
