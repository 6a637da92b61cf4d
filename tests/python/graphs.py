"""Builds graphs of the patterns that the rewrites look for, in many spellings and near misses.

A value carries its shape, as a tuple of numbers and names: "B" for the batch, "T" for the length,
and "b" and "t" for sizes that are those in some calls and 1 in others. Every choice goes through
`Builder.pick`, so a test can fix some and leave the rest to the seed.
"""

import math
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


@dataclass(frozen=True)
class Value:
    name: str
    shape: tuple


def broadcast(*shapes):
    rank = max(map(len, shapes))
    columns = zip(*((1,) * (rank - len(shape)) + shape for shape in shapes), strict=True)
    return tuple(min(set(sizes) - {1}, key=str, default=1) for sizes in columns)


class Builder:
    def __init__(self, seed, *, miss_rate=0.0, **choices):
        self.random = np.random.default_rng(seed)
        self.miss_rate = miss_rate
        self.choices = choices
        self.nodes, self.constants, self.inputs, self.floats = [], [], [], []

    def pick(self, name, *options):
        return self.choices.get(name, options[self.random.integers(len(options))])

    def misses(self, name):
        """Whether to break the pattern at this point."""
        return self.choices.get(name, self.random.random() < self.miss_rate)

    def input(self, shape, dtype=np.float32):
        value = Value(f"input_{len(self.inputs)}", shape)
        self.inputs.append((value, np.dtype(dtype)))
        return value

    def constant(self, values, dtype=np.float32):
        array = np.asarray(values, dtype)
        value = Value(f"constant_{len(self.constants)}", array.shape)
        self.constants.append(numpy_helper.from_array(array, value.name))
        return value

    def integers(self, values):
        return self.constant(values, np.int64)

    def weights(self, *shape):
        return self.constant(self.random.standard_normal(shape) / math.sqrt(shape[0]))

    def node(self, operator, *inputs, shape=None, is_float=True, **attributes):
        """Without `shape`, the result is the inputs' broadcast. Numbers become float constants."""
        inputs = [item if isinstance(item, Value) else self.constant(item) for item in inputs]
        if shape is None:
            shape = broadcast(*(item.shape for item in inputs))
        if operator in ("Add", "Mul") and self.pick("swap", False, True):
            inputs.reverse()

        value = Value(f"value_{len(self.nodes)}", shape)
        names = [item.name for item in inputs]
        self.nodes.append(helper.make_node(operator, names, [value.name], **attributes))
        if is_float:
            self.floats.append(value)
        return value

    def size_of(self, x, axis):
        sizes = self.node("Shape", x, shape=(len(x.shape),), is_float=False)
        size = self.node("Gather", sizes, self.integers(axis), shape=(), is_float=False)
        return self.node("Unsqueeze", size, self.integers([0]), shape=(1,), is_float=False)

    def sizes(self, *items):
        parts = [item if isinstance(item, Value) else self.integers([item]) for item in items]
        return self.node("Concat", *parts, shape=(len(parts),), is_float=False, axis=0)

    def transpose(self, x, *order):
        return self.node("Transpose", x, shape=tuple(x.shape[i] for i in order), perm=order)

    def mean(self, x, axis):
        shape = list(x.shape)
        shape[axis] = 1
        return self.node("ReduceMean", x, self.integers([axis]), shape=tuple(shape))

    def model(self, outputs):
        inputs = [
            helper.make_tensor_value_info(
                value.name, helper.np_dtype_to_tensor_dtype(dtype), value.shape
            )
            for value, dtype in self.inputs
        ]
        names = dict.fromkeys(value.name for value in outputs)
        results = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in names]
        graph = helper.make_graph(self.nodes, "generated", inputs, results, self.constants)
        return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)])

    def feeds(self, batch, length):
        sizes = {"B": batch, "T": length}
        sizes |= {name.lower(): self.pick("size", 1, size) for name, size in sizes.items()}

        arrays = {}
        for value, dtype in self.inputs:
            numbers = self.random.standard_normal([sizes.get(size, size) for size in value.shape])
            arrays[value.name] = (numbers if dtype == np.float32 else numbers > -0.5).astype(dtype)
        return arrays


# Each block takes a value of shape [batch, length, width] and gives another of that kind.


def gelu(graph, x):
    inner = graph.node("Tanh", x) if graph.misses("gelu_other_input") else x
    error = 1.02 if graph.misses("gelu_constant") else 1

    if graph.pick("gelu", "erf", "tanh") == "erf":
        by_division = graph.pick("gelu_divides", False, True)
        scaling = ("Div", math.sqrt(2) * error) if by_division else ("Mul", math.sqrt(0.5) * error)
        gate = graph.node("Erf", graph.node(scaling[0], inner, scaling[1]))
    elif graph.pick("gelu_power", False, True):
        cubic = graph.node("Mul", graph.node("Pow", inner, 3), 0.044715 * error)
        scaled = graph.node("Mul", graph.node("Add", inner, cubic), math.sqrt(2 / math.pi))
        gate = graph.node("Tanh", scaled)
    else:
        square = graph.node("Mul", graph.node("Mul", inner, 0.044715 * error), inner)
        scaled = graph.node("Mul", inner, math.sqrt(2 / math.pi))
        gate = graph.node("Tanh", graph.node("Mul", scaled, graph.node("Add", square, 1)))

    half = 0.4 if graph.misses("gelu_half") else 0.5
    factors = [x, graph.node("Add", gate, 1), graph.constant(half)]
    first, second, third = (factors[i] for i in graph.random.permutation(3))
    return graph.node("Mul", graph.node("Mul", first, second), third)


def norm(graph, x):
    if graph.pick("norm", "layer", "root_mean_square") == "layer":
        source = graph.node("Tanh", x) if graph.misses("norm_other_mean") else x
        x = graph.node("Sub", x, graph.mean(source, 1 if graph.misses("norm_mean_axis") else -1))

    if graph.misses("norm_square"):
        square = graph.node("Abs", x)
    else:
        square = graph.node(*graph.pick("norm_squares", ("Pow", x, 2), ("Mul", x, x)))

    variance = graph.mean(square, 1 if graph.misses("norm_variance_axis") else 2)
    deviation = graph.node("Sqrt", graph.node("Add", variance, 0.1))
    match graph.pick("norm_division", "Div", "Reciprocal", "one_over"):
        case "Div":
            x = graph.node("Div", x, deviation)
        case "Reciprocal":
            x = graph.node("Mul", x, graph.node("Reciprocal", deviation))
        case _:
            one = 2 if graph.misses("norm_numerator") else 1
            x = graph.node("Mul", x, graph.node("Div", one, deviation))

    width = x.shape[-1]
    gain = graph.weights(*graph.pick("norm_gain", (width,), (1, 1, width), (1,)))
    return graph.node("Add", graph.node("Mul", x, gain), graph.weights(width))


def dense(graph, x, width=None):
    width = width or graph.pick("dense_width", 4, 8, 20, 68)
    columns = 1 if graph.misses("dense_widens") else width
    weights = graph.weights(x.shape[-1], columns)
    product = graph.node("MatMul", x, weights, shape=(*x.shape[:2], columns))

    if graph.misses("dense_open_addend"):
        return graph.node("Add", product, graph.input(("B", "T", width)))
    return graph.node("Add", product, graph.weights(width))


def masked(graph, scores):
    match graph.pick("mask", "none", "padding", "expanded", "full", "select", "causal"):
        case "none":
            return scores
        case "full":
            shape = graph.pick("mask_shape", ("B", 1, "T", "T"), ("b", 2, "t", "t"), ("T", 1))
            return graph.node("Add", scores, graph.input(shape))
        case "select":
            return graph.node("Where", graph.input(("B", 1, 1, "T"), bool), scores, -1e4)
        case "causal":
            length = graph.size_of(scores, -1)
            length = graph.node("Squeeze", length, shape=(), is_float=False)
            bounds = (graph.integers(0), length, graph.integers(1))
            keys = graph.node("Range", *bounds, shape=("t",), is_float=False)
            queries = graph.node(
                "Unsqueeze", keys, graph.integers([1]), shape=("t", 1), is_float=False
            )
            is_later = graph.node("Greater", keys, queries, is_float=False)
            return graph.node("Add", scores, graph.node("Where", is_later, -1e9, 0))
        case kind:
            keep = graph.input(("B", 1, 1, "T"), np.int64)
            if kind == "expanded":
                target = graph.sizes(1, 1, graph.size_of(keep, 3), 1)
                keep = graph.node("Expand", keep, target, shape=("B", 1, "T", "T"), is_float=False)
            hidden = graph.node("Sub", 1, graph.node("Cast", keep, to=TensorProto.FLOAT))
            return graph.node("Add", scores, graph.node("Mul", hidden, np.finfo(np.float32).min))


def attention(graph, x):
    def heads(*order):
        y = dense(graph, x, 8)
        target = graph.sizes(graph.size_of(y, 0), graph.size_of(y, 1), 2, graph.pick("rest", 4, -1))
        return graph.transpose(graph.node("Reshape", y, target, shape=(*y.shape[:2], 2, 4)), *order)

    query, key, value = heads(0, 2, 1, 3), heads(0, 2, 3, 1), heads(0, 2, 1, 3)
    scaling = graph.pick("scaling", "Div", "Mul", "operands", "capped", "none")
    if scaling == "operands":
        query, key = graph.node("Mul", query, 0.7), graph.node("Mul", key, 0.7)

    batch = broadcast(query.shape[:2], key.shape[:2])
    scores = graph.node("MatMul", query, key, shape=(*batch, query.shape[2], key.shape[3]))
    if scaling in ("Div", "Mul"):
        scores = graph.node(scaling, scores, 1.5)
    if scaling == "capped":
        scores = graph.node("Mul", graph.node("Tanh", graph.node("Div", scores, 5)), 5)
    if graph.misses("scores_used_twice"):
        scores = graph.node("Sub", graph.node("Mul", scores, 2), graph.node("Abs", scores))

    operator = "LogSoftmax" if scaling == "capped" and graph.misses("softmax_kind") else "Softmax"
    if operator == "Softmax":
        scores = masked(graph, scores)
    else:
        # These weights do not sum to 1. Small, positive values keep their sum well conditioned.
        value = graph.node("Mul", graph.node("Sigmoid", value), 0.01)
    weights = graph.node(operator, scores, axis=2 if graph.misses("softmax_axis") else -1)

    batch = broadcast(weights.shape[:2], value.shape[:2])
    y = graph.node("MatMul", weights, value, shape=(*batch, weights.shape[2], 4))
    y = graph.transpose(y, 0, 2, 1, 3)
    return graph.node("Reshape", y, graph.integers([0, 0, 8]), shape=(*y.shape[:2], 8))


def pointwise(graph, x):
    values = [x, graph.input(graph.pick("operand", ("b", "t", 1), (x.shape[-1],), ("B", 1, 1)))]

    for _ in range(graph.pick("chain_length", 1, 3, 30)):
        other = values[graph.random.integers(len(values))]
        operator = graph.pick("function", "Add", "Sub", "Mul", "Max", "Min")
        y = graph.node(operator, values[-1], other if len(values) > 2 else x)
        values.append(graph.node(graph.pick("squash", "Tanh", "Sigmoid", "Erf", "Sin"), y))
    return values[-1]


def movement(graph, x):
    *leading, width = x.shape

    match graph.pick("movement", "reverse", "rotate", "round_trip", "stack", "flatten"):
        case "reverse":
            bounds = ([-1], [-(2**63)], [graph.pick("axis", 0, 1, 2)], [-1])
            return graph.node("Slice", x, *map(graph.integers, bounds), shape=x.shape)
        case "rotate":
            halves = [
                graph.node("Slice", x, *map(graph.integers, ([a], [b], [2])), shape=(*leading, 2))
                for a, b in ((2, 4), (0, 2))
            ]
            pieces = (graph.node("Neg", halves[0]), halves[1], x)
            return graph.node("Concat", *pieces, shape=(*leading, width + 4), axis=-1)
        case "round_trip":
            return graph.transpose(graph.node("Tanh", graph.transpose(x, 2, 0, 1)), 1, 2, 0)
        case "stack":
            pieces = (graph.node("Tanh", x), graph.node("Sin", x), x)
            stacked = graph.node("Concat", *pieces, shape=(None, *x.shape[1:]), axis=0)
            target = graph.sizes(3, graph.size_of(x, 0), -1, width)
            stacked = graph.node("Reshape", stacked, target, shape=(3, *x.shape))
            return graph.node("ReduceSum", stacked, graph.integers([0]), shape=x.shape, keepdims=0)
        case _:
            rows = graph.node("Flatten", x, shape=(None, width), axis=2)
            rows = graph.node("Gemm", rows, graph.weights(8, width), shape=(None, 8), transB=1)
            target = graph.sizes(graph.size_of(x, 0), graph.size_of(x, 1), 8)
            return graph.node("Reshape", rows, target, shape=(*leading, 8))


def as_planes(graph, x):
    """The width becomes the channels, over one or two spatial axes."""
    batch, length, width = x.shape
    x = graph.transpose(x, 0, 2, 1)
    if width % 2 == 1 or graph.pick("spatial_rank", 1, 2) == 1:
        return x

    target = graph.sizes(graph.size_of(x, 0), width // 2, 2, graph.size_of(x, 2))
    return graph.node("Reshape", x, target, shape=(batch, width // 2, 2, length))


def from_planes(graph, x):
    batch, *middle, length = x.shape
    target = graph.sizes(graph.size_of(x, 0), math.prod(middle), graph.size_of(x, -1))
    x = graph.node("Reshape", x, target, shape=(batch, math.prod(middle), length))
    return graph.transpose(x, 0, 2, 1)


def convolve(graph, x):
    """Keeps the spatial sizes."""
    batch, channels, *sizes = x.shape
    groups = graph.pick("groups", 1, channels, math.gcd(channels, 2))
    filters = channels if groups > 1 else graph.pick("filters", 4, 8, 20)
    if groups == 1 and graph.misses("convolution_widens"):
        filters = 1

    taps = [graph.pick("taps", 1, 3) for _ in sizes]
    dilation = graph.pick("dilation", 1, 2)
    attributes = {
        "group": groups,
        "dilations": [dilation] * len(sizes),
        "pads": [size // 2 * dilation for size in taps] * 2,
    }

    operator = graph.pick("convolution", "Conv", "Conv", "ConvTranspose")
    shape = (filters, channels // groups) if operator == "Conv" else (channels, filters // groups)

    # Halved, or residual sums would grow until the attention after them is ill-conditioned.
    weights = graph.random.standard_normal((*shape, *taps)) / 2
    inputs = [x, weights / math.sqrt(channels // groups * math.prod(taps))]
    if graph.pick("convolution_bias", False, True):
        inputs.append(graph.weights(filters))
    return graph.node(operator, *inputs, shape=(batch, filters, *sizes), **attributes)


def convolution(graph, x):
    x = as_planes(graph, x)
    y = convolve(graph, x)
    _, filters, *sizes = y.shape
    ones = (1,) * len(sizes)

    if graph.pick("batch_norm", False, True):
        statistics = graph.random.uniform(0.5, 1.5, (4, filters))
        y = graph.node("BatchNormalization", y, *statistics, shape=y.shape)

    if filters == 1:
        y = graph.node("Add", y, graph.weights(4, *ones))
    elif graph.misses("convolution_open_addend"):
        y = graph.node("Add", y, graph.input(("B", 1, *sizes[:-1], "T")))
    elif y.shape == x.shape and graph.pick("residual", False, True):
        y = graph.node("Add", y, x)
    else:
        # Along the channels, or else along the spatial axis before the last.
        y = graph.node(
            "Mul", y, graph.weights(*graph.pick("gain", (filters, *ones), (y.shape[-2], 1)))
        )

    match graph.pick("activation", "Relu", "HardSwish", "swish", "none"):
        case "swish":
            y = graph.node("Mul", y, graph.node("Sigmoid", y))
        case "Relu" | "HardSwish" as operator:
            y = graph.node(operator, y)
    return from_planes(graph, y)


def pool(graph, x):
    x = as_planes(graph, x)
    rank = len(x.shape) - 2
    window = {"kernel_shape": [3] * rank, "pads": [1] * 2 * rank}

    match graph.pick("pool", "maximum", "mean", "gate"):
        case "maximum":
            y = graph.node("MaxPool", x, **window)
        case "mean":
            y = graph.node("AveragePool", x, count_include_pad=graph.pick("pads", 0, 1), **window)
        case _:
            # Squeeze and excitation: the last product broadcasts a convolution's result.
            mean = graph.node("GlobalAveragePool", x, shape=(*x.shape[:2], *[1] * rank))
            weights = graph.weights(x.shape[1], x.shape[1], *[1] * rank)
            gate = graph.node("HardSigmoid", graph.node("Conv", mean, weights, shape=mean.shape))
            y = graph.node("Mul", x, gate)
    return from_planes(graph, y)


BLOCKS = (gelu, norm, dense, attention, pointwise, movement, convolution, pool)


def random_graph(seed) -> tuple[Builder, onnx.ModelProto]:
    graph = Builder(seed, miss_rate=0.12)
    x = graph.input(("B", "T", 8))
    for _ in range(graph.pick("blocks", 1, 2, 4)):
        x = graph.pick("block", *BLOCKS)(graph, x)

    inner = [graph.pick("output", *graph.floats) for _ in range(graph.pick("outputs", 0, 0, 1, 3))]
    return graph, graph.model([x, *inner])
