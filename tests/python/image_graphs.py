"""Builds random networks of windows over rows: the graphs that are sliced with halos."""

import math

import numpy as np
from onnx import TensorProto, helper, numpy_helper


class ImageGraph:
    """From `x` [batch, 3, rows] or [batch, 3, rows, columns], with every size but 3 open."""

    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.rank = self.pick(1, 2, 2, 2)
        self.nodes, self.constants = [], []

        x, channels = "x", 3
        outputs = []
        for _ in range(self.pick(2, 3, 4, 6)):
            x, channels = self.pick(*BLOCKS)(self, x, channels)
            outputs += self.pick([], [], [], [x])
        self.outputs = list(dict.fromkeys([*outputs, x]))

    def pick(self, *options):
        return options[self.random.integers(len(options))]

    def per_axis(self, *options):
        return [self.pick(*options) for _ in range(self.rank)]

    def constant(self, array):
        name = f"constant_{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(array, np.float32), name))
        return name

    def weights(self, *shape):
        return self.constant(self.random.standard_normal(shape) / math.sqrt(math.prod(shape[1:])))

    def node(self, operator, *inputs, **attributes):
        name = f"value_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [name], **attributes))
        return name

    def serialized(self):
        shape = ["batch", 3, "rows", "columns"][: 2 + self.rank]
        graph = helper.make_graph(
            self.nodes,
            "generated",
            [helper.make_tensor_value_info("x", TensorProto.FLOAT, shape)],
            [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in self.outputs],
            self.constants,
        )
        opsets = [helper.make_opsetid("", 21)]
        return helper.make_model(graph, ir_version=10, opset_imports=opsets).SerializeToString()

    def feeds(self, batch, rows, columns):
        shape = [batch, 3, rows, columns][: 2 + self.rank]
        return {"x": self.random.standard_normal(shape).astype(np.float32)}


# Each block takes a value and its channels, and gives the same of its result.


def padding(graph, taps):
    given = {"pads": [graph.pick(0, size // 2, size - 1) for size in taps * 2]}
    return graph.pick(given, given, {"auto_pad": "SAME_UPPER"}, {"auto_pad": "SAME_LOWER"})


def keeping_size(graph, x, channels, filters):
    """With 16 channels and filters or more, 3x3 taps are Winograd's."""
    taps = graph.pick(1, 3, 3, 5)
    weights = graph.weights(filters, channels, *[taps] * graph.rank)
    return graph.node("Conv", x, weights, graph.weights(filters), pads=[taps // 2] * 2 * graph.rank)


def convolution(graph, x, channels):
    taps, filters = graph.per_axis(1, 2, 3), graph.pick(5, 16, 20)
    attributes = padding(graph, taps) | {"strides": graph.per_axis(1, 1, 2, 3)}
    if "pads" in attributes:
        attributes["dilations"] = graph.per_axis(1, 1, 2)

    y = graph.node("Conv", x, graph.weights(filters, channels, *taps), **attributes)
    return graph.node("Relu", y), filters


def wide(graph, x, channels):
    return keeping_size(graph, keeping_size(graph, x, channels, 16), 16, 18), 18


def depthwise(graph, x, channels):
    taps = [graph.pick(2, 3, 5)] * graph.rank
    weights = graph.weights(channels, 1, *taps)
    strides = [graph.pick(1, 2)] * graph.rank
    y = graph.node("Conv", x, weights, group=channels, strides=strides, **padding(graph, taps))
    return y, channels


def inverted(graph, x, channels):
    """The layers that are one kernel, each of which may be missing."""
    if graph.pick(False, True, True):
        x = graph.node("Conv", x, graph.weights(19, channels, *[1] * graph.rank))
        x, channels = graph.node("HardSwish", x), 19

    x, channels = depthwise(graph, x, channels)
    if graph.pick(False, True):
        x, channels = graph.node("Conv", x, graph.weights(6, channels, *[1] * graph.rank)), 6

    sides = graph.per_axis(1, 2)
    return graph.pick(x, graph.node("MaxPool", x, kernel_shape=sides, strides=sides)), channels


def atrous(graph, x, channels):
    """Many of its taps lie in the padding."""
    rates = graph.per_axis(3, 9, 20)
    x, weights = keeping_size(graph, x, channels, 40), graph.weights(33, 40, *[3] * graph.rank)
    return graph.node("Conv", x, weights, dilations=rates, pads=2 * rates), 33


def transposed(graph, x, channels):
    taps, strides = graph.per_axis(1, 2, 3, 4), graph.per_axis(1, 2, 3)
    y = graph.node(
        "ConvTranspose",
        x,
        graph.weights(channels, 4, *taps),
        strides=strides,
        dilations=graph.per_axis(1, 1, 2),
        pads=[graph.pick(0, (size - 1) // 2) for size in taps * 2],
        output_padding=[graph.pick(0, 0, stride - 1) for stride in strides],
    )
    return graph.node("Sigmoid", y), 4


def pool(graph, x, channels):
    taps = graph.per_axis(2, 3)
    attributes = padding(graph, taps) | {"kernel_shape": taps, "strides": graph.per_axis(1, 2)}
    if "pads" in attributes:
        attributes["ceil_mode"] = graph.pick(0, 1)

    if graph.pick(False, True):
        return graph.node("MaxPool", x, **attributes), channels
    return graph.node("AveragePool", x, count_include_pad=graph.pick(0, 1), **attributes), channels


def resize(graph, x, channels):
    scales = graph.constant([1, 1, *graph.per_axis(0.6, 1, 1.5, 2)])
    mode = graph.pick("nearest", "linear", "cubic")
    placing = graph.pick("half_pixel", "asymmetric", "align_corners")
    y = graph.node("Resize", x, "", scales, mode=mode, coordinate_transformation_mode=placing)
    return y, channels


def residual(graph, x, channels):
    inner = graph.node("Tanh", keeping_size(graph, x, channels, 16))
    return graph.node("Add", keeping_size(graph, inner, 16, channels), x), channels


def branches(graph, x, channels):
    pieces = [keeping_size(graph, x, channels, 4), x, keeping_size(graph, x, channels, 2)]
    return graph.node("Concat", *pieces, axis=1), channels + 6


def squeeze_and_excite(graph, x, channels):
    gate = graph.node("Sigmoid", graph.node("GlobalAveragePool", x))
    return graph.node("Mul", x, gate), channels


BLOCKS = [
    *(convolution, wide, depthwise, transposed, pool, resize),
    *(inverted, atrous, residual, branches, squeeze_and_excite),
]
