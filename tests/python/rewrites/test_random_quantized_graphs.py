"""Random graphs in the QDQ format, with the rewrites against without.

Scales are powers of two and weights are small, so float32 rounds nothing, and the bits must agree.
HEADRACE_DRAWS sets how many graphs are drawn.
"""

import os

import numpy as np
import onnx
import pytest
from onnx import helper

import headrace as hr
from branching import Network

DRAWS = int(os.environ.get("HEADRACE_DRAWS", "150"))
CHANNELS = 8


class QuantizedGraph(Network):
    """Each value is [batch, CHANNELS, side, side]. Some are left as floats, and many have several
    readers."""

    def __init__(self, seed):
        super().__init__()
        self.random = np.random.default_rng(seed)
        self.dtype = self.pick(np.uint8, np.int8)
        self.values = [self.rounded("x")]
        for _ in range(self.random.integers(1, 9)):
            step = self.pick(
                self.convolve, self.multiply, self.move, self.join, self.combine, self.clamp
            )
            value, needs_rounding = step(self.pick(*self.values[-2:]))
            self.values.append(
                self.rounded(value) if needs_rounding or self.random.random() < 0.6 else value
            )

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def parameters(self, shape):
        scales = 2.0 ** -self.random.integers(3, 5, shape)
        point = np.iinfo(self.dtype).min + self.pick(0, 128, 128, 131)
        return [
            self.constant(np.array(scales, np.float32)),
            self.constant(np.full(shape, point, self.dtype)),
        ]

    def rounded(self, x):
        parameters = self.parameters(self.pick((), (), (), (1,), (CHANNELS,)))
        return self.apply(
            "DequantizeLinear", self.apply("QuantizeLinear", x, *parameters), *parameters
        )

    def filters(self, *shape, axis):
        numbers = self.constant(
            self.random.integers(-7, 8, shape).astype(self.pick("int8", "int4"))
        )
        scales = 2.0 ** -self.random.integers(3, 5, self.pick((), shape[axis]) or ())
        return self.apply(
            "DequantizeLinear", numbers, self.constant(np.array(scales, np.float32)), axis=axis
        )

    def convolve(self, x):
        groups = self.pick(1, 2, CHANNELS)
        weights = self.filters(CHANNELS, CHANNELS // groups, 2, 2, axis=0)
        bias = self.constant(self.random.integers(-9, 9, CHANNELS).astype(np.float32) / 8)
        x = self.apply("Conv", x, weights, self.pick(bias, ""), group=groups, pads=[1, 0, 0, 1])
        return self.pick(x, self.clamp(x)[0]), True

    def multiply(self, x):
        rows = self.apply("Transpose", x, perm=[0, 2, 3, 1])
        weights = self.filters(CHANNELS, CHANNELS, axis=self.pick(0, 1))
        product = self.apply("MatMul", rows, self.pick(weights, self.apply("Transpose", weights)))
        return self.apply("Transpose", product, perm=[0, 3, 1, 2]), True

    def move(self, x):
        flat = self.apply("Reshape", x, self.integers(0, 0, -1))
        pads = self.integers(0, 0, 1, 0, 0, 0, -1, 0)
        large = self.apply("Resize", x, "", self.numbers(1, 1, 2, 2), mode="nearest")
        return self.pick(
            self.apply("Reshape", flat, self.apply("Shape", x)),
            self.apply("Transpose", x, perm=[0, 1, 3, 2]),
            self.apply("Pad", x, pads, self.number(self.pick(0, 0.5, 1 / 64, 100))),
            self.apply("Gather", x, self.integers(*self.random.permutation(CHANNELS)), axis=1),
            self.apply("MaxPool", x, kernel_shape=[3, 3], pads=[1] * 4),
            self.apply("MaxPool", large, kernel_shape=[2, 2], strides=[2, 2]),
        ), False

    def join(self, x):
        pieces = []
        for index, value in enumerate([x, self.pick(*self.values)]):
            halves = [f"half{len(self.nodes)} {side}" for side in range(2)]
            self.nodes.append(helper.make_node("Split", [value], halves, axis=1, num_outputs=2))
            pieces.append(halves[index])
        return self.apply("Concat", *pieces, axis=1), False

    def combine(self, x):
        return self.apply(self.pick("Add", "Sub", "Mul", "Max"), x, self.pick(*self.values)), True

    def clamp(self, x):
        clipped = self.apply(
            "Clip", x, self.number(self.pick(0, -1, -99)), self.number(self.pick(6, 99))
        )
        return self.pick(self.apply("Relu", x), clipped), False

    def model(self):
        shape = self.pick([2, CHANNELS, 5, 5], ["batch", CHANNELS, "side", "side"])
        model = onnx.load_from_string(self.to_bytes(shape, self.values[-1]))

        # An output keeps its value from being rewritten away.
        name = self.pick(*(name for node in self.nodes for name in node.output))
        if name != self.values[-1] and self.random.random() < 0.5:
            model.graph.output.append(helper.make_empty_tensor_value_info(name))
        return model.SerializeToString()


@pytest.mark.parametrize("seed", range(DRAWS))
def test_has_the_same_values_with_the_rewrites(seed):
    graph = QuantizedGraph(seed)
    model = graph.model()
    inputs = {"x": 3 * graph.random.standard_normal((2, CHANNELS, 5, 5), np.float32)}

    expected = hr.load(model, optimize=False).run(inputs)
    for name, actual in hr.load(model).run(inputs).items():
        np.testing.assert_array_equal(actual, expected[name], strict=True)
