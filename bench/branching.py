"""Made-up networks whose branches can run side by side."""

from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper


class Network:
    """A graph from "x" with random weights, built a node at a time."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.random = np.random.default_rng(0)

    def constant(self, values: NDArray[Any]) -> str:
        self.constants.append(numpy_helper.from_array(values, f"constant{len(self.constants)}"))
        return str(self.constants[-1].name)

    def weights(self, shape: tuple[int, ...], fan_in: int) -> str:
        return self.constant(self.random.normal(0, fan_in**-0.5, shape).astype(np.float32))

    def number(self, value: float) -> str:
        return self.constant(np.array(value, np.float32))

    def numbers(self, *values: float) -> str:
        return self.constant(np.array(values, np.float32))

    def integers(self, *values: int) -> str:
        return self.constant(np.array(values, np.int64))

    def apply(self, operator: str, *inputs: str, **attributes: int | str | list[int]) -> str:
        node = helper.make_node(operator, inputs, [f"value{len(self.nodes)}"])
        node.attribute.extend(helper.make_attribute(*item) for item in attributes.items())
        self.nodes.append(node)
        return str(node.output[0])

    def convolve(self, x: str, channels: int, filters: int, size: int) -> str:
        weights = self.weights((filters, channels, size, size), channels * size * size)
        return self.apply("Relu", self.apply("Conv", x, weights, pads=[size // 2] * 4))

    def to_bytes(self, shape: list[int | str], output: str) -> bytes:
        graph = helper.make_graph(
            self.nodes,
            "network",
            [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, shape)],
            [helper.make_tensor_value_info(output, onnx.TensorProto.FLOAT, None)],
            self.constants,
        )
        model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)])
        return bytes(model.SerializeToString())


def two_chains(length: int, width: int) -> bytes:
    """Each is `length` dense layers, too small to share among threads."""
    network = Network()
    ends = []
    for _ in range(2):
        x = "x"
        for _ in range(length):
            product = network.apply("MatMul", x, network.weights((width, width), width))
            x = network.apply("Tanh", product)
        ends.append(x)
    return network.to_bytes(["rows", width], network.apply("Add", *ends))


def inception(blocks: int, channels: int) -> bytes:
    """Each block joins a 1x1, a 3x3, a 5x5 and a pooling branch."""
    network = Network()
    part = channels // 4
    x = "x"

    for _ in range(blocks):
        pooled = network.apply("MaxPool", x, kernel_shape=[3, 3], pads=[1] * 4)
        branches = [
            network.convolve(x, channels, part, 1),
            network.convolve(network.convolve(x, channels, part, 1), part, part, 3),
            network.convolve(network.convolve(x, channels, part // 4, 1), part // 4, part, 5),
            network.convolve(pooled, channels, part, 1),
        ]
        x = network.apply("Concat", *branches, axis=1)
    return network.to_bytes(["batch", channels, "height", "width"], x)
