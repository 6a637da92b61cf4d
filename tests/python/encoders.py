"""Builds small attention models with a mask, in many spellings, and masks to call them with.

Every choice goes through `Builder.pick`, so a test can fix some and leave the rest to the seed.
"""

import numpy as np
from onnx import TensorProto, helper

from graphs import Builder, Value

WIDTH, HEADS, DEPTH, VOCABULARY, LONGEST = 16, 4, 4, 50, 40
LOWEST = np.finfo(np.float32).min

# How the mask reaches the scores.
MASKS = ("lowest", "ten thousand", "where", "expanded", "additive", "pairs", "standard")

# What reads the last layer. These drop the padding, and those do not.
POOLINGS = ("first", "last", "ends", "first two", "mean", "maximum", "weighted", "chosen")
MIXERS = ("plain mean", "convolution", "running sum")


class Encoder(Builder):
    """Its inputs are `ids` and `mask`, and for some choices `scores` or `chosen`."""

    def __init__(self, seed, **choices):
        super().__init__(seed, **choices)
        self.settle("mask", *MASKS)
        self.settle("window", None, None, "causal", "near", "others")
        self.settle("head", *POOLINGS)
        self.settle("layers", 2, 3)
        self.settle("key_heads", HEADS, HEADS, 2)
        self.settle("has_bias", False, True)
        self.settle("rotates", False, True)
        self.settle("merges_rows", False, True)
        self.settle("fixed", None, None, None, (1, 9), (3, WIDTH))

        self.rows = self.choices["fixed"] or ("B", "T")
        self.ids = self.named_input("ids", self.rows, np.int64)
        self.mask = self.named_input("mask", self.rows, np.int64)
        self.outputs = self.read(self.encode())

    def settle(self, name, *options):
        self.choices[name] = self.pick(name, *options)

    def named_input(self, name, shape, dtype):
        self.inputs.append((Value(name, shape), np.dtype(dtype)))
        return self.inputs[-1][0]

    def op(self, operator, *inputs, **attributes):
        """Shapes are left to the engine."""
        return self.node(operator, *inputs, shape=(), **attributes)

    def axes(self, operator, x, *axes, **attributes):
        return self.op(operator, x, self.integers(axes), **attributes)

    def cut(self, x, axis, start, stop):
        stop = stop if isinstance(stop, Value) else self.integers([stop])
        return self.op("Slice", x, self.integers([start]), stop, self.integers([axis]))

    def size(self, x, axis):
        return self.op("Shape", x, start=axis, end=axis + 1)

    def reshape_rows(self, x, like, *rest):
        """With the sizes of whichever value an exporter had at hand."""
        sources = {"itself": x, "ids": self.ids, "mask": self.mask}
        source = sources.get(self.pick("sizes_from", "layer", "layer", "ids", "mask"), like)
        return self.op("Reshape", x, self.sizes(self.size(source, 0), self.size(source, 1), *rest))

    def positions(self):
        length = self.op("Squeeze", self.size(self.ids, 1))
        return self.op("Range", self.integers(0), length, self.integers(1))

    def float_mask(self):
        return self.op("Cast", self.mask, to=TensorProto.FLOAT)

    def boolean_mask(self):
        return self.op("Cast", self.mask, to=TensorProto.BOOL)

    def dense(self, x, inner, outer):
        weights, bias = self.weights(inner, outer), self.weights(outer)
        if self.choices.get("quantizes"):
            return self.op("Add", self.quantized_product(x, inner, outer), bias)
        if not self.choices["merges_rows"]:
            return self.op("Add", self.op("MatMul", x, weights), bias)

        flat = self.op("Gemm", self.op("Reshape", x, self.integers([-1, inner])), weights, bias)
        return self.reshape_rows(flat, x, outer)

    def quantized_product(self, x, inner, outer):
        quantized = self.op("DynamicQuantizeLinear", x)
        scale, zero_point = (Value(f"{quantized.name}_{part}", ()) for part in ("scale", "zero"))
        self.nodes[-1].output.extend([scale.name, zero_point.name])

        weights = self.constant(self.random.integers(-127, 128, (inner, outer)), np.int8)
        sums = self.op("MatMulInteger", quantized, weights, zero_point)
        floats = self.op("Cast", sums, to=TensorProto.FLOAT)
        return self.op("Mul", floats, self.op("Mul", scale, 0.01 / inner**0.5))

    def norm(self, x):
        return self.op("LayerNormalization", x, self.constant(np.ones(WIDTH)), self.weights(WIDTH))

    def encode(self):
        table = self.constant(self.random.standard_normal((VOCABULARY, WIDTH)))
        places = self.cut(self.weights(LONGEST, WIDTH), 0, 0, self.size(self.ids, 1))
        x = self.norm(self.op("Add", self.op("Gather", table, self.ids), places))

        self.hiding = self.make_mask()
        for layer in range(self.choices["layers"]):
            if layer == 1 and "between" in self.choices:
                x = self.mix(x, self.choices["between"])

            x = self.norm(self.op("Add", x, self.dense(self.attention(x, layer), WIDTH, WIDTH)))
            wide = self.op("Relu", self.dense(x, WIDTH, 2 * WIDTH))
            x = self.norm(self.op("Add", x, self.dense(wide, 2 * WIDTH, WIDTH)))
        return x

    def make_mask(self):
        """A boolean that is true for a key that may be seen, or else floats to add."""
        kind = self.choices["mask"]
        if kind in ("additive", "pairs"):
            queries = 1 if kind == "additive" else self.rows[1]
            return self.named_input("scores", (self.rows[0], 1, queries, self.rows[1]), np.float32)
        if kind in ("where", "standard"):
            return self.axes("Unsqueeze", self.boolean_mask(), 1, 2)

        mask = self.axes("Unsqueeze", self.float_mask(), 1, 2)
        if kind == "expanded":
            mask = self.op("Expand", mask, self.sizes(1, 1, self.size(self.ids, 1), 1))
        factor = {"ten thousand": -1e4, "weak": -3}.get(kind, LOWEST)
        return self.op("Mul", self.op("Sub", 1, mask), factor)

    def heads(self, x, count):
        projected = self.reshape_rows(self.dense(x, WIDTH, count * DEPTH), x, -1, DEPTH)
        return self.op("Transpose", projected, perm=(0, 2, 1, 3))

    def rotate(self, x):
        positions = self.op("Cast", self.positions(), to=TensorProto.FLOAT)
        angles = self.op("Mul", self.axes("Unsqueeze", positions, 1), [1, 0.1, 1, 0.1])
        halves = [self.op("Neg", self.cut(x, 3, 2, DEPTH)), self.cut(x, 3, 0, 2)]
        turned = self.op("Mul", self.op("Concat", *halves, axis=3), self.op("Sin", angles))
        return self.op("Add", self.op("Mul", x, self.op("Cos", angles)), turned)

    def repeat_heads(self, x):
        groups = self.choices["key_heads"]
        if groups == HEADS:
            return x

        samples, tokens = self.size(x, 0), self.size(x, 2)
        shape = self.sizes(samples, groups, HEADS // groups, tokens, DEPTH)
        repeated = self.op("Expand", self.axes("Unsqueeze", x, 2), shape)
        return self.op("Reshape", repeated, self.sizes(samples, HEADS, tokens, DEPTH))

    def attention(self, x, layer):
        groups = self.choices["key_heads"]
        query, key, value = self.heads(x, HEADS), self.heads(x, groups), self.heads(x, groups)
        if self.choices["rotates"]:
            query, key = self.rotate(query), self.rotate(key)

        if self.choices["mask"] == "standard":
            is_causal = int(self.choices["window"] == "causal")
            result = self.op("Attention", query, key, value, self.hiding, is_causal=is_causal)
        else:
            transposed = self.op("Transpose", self.repeat_heads(key), perm=(0, 1, 3, 2))
            scores = self.op("Mul", self.op("MatMul", query, transposed), 0.5)
            weights = self.op("Softmax", self.masked(scores, layer))
            result = self.op("MatMul", weights, self.repeat_heads(value))

        return self.reshape_rows(self.op("Transpose", result, perm=(0, 2, 1, 3)), x, -1)

    def masked(self, scores, layer):
        positions = self.positions()
        distances = self.op("Sub", self.axes("Unsqueeze", positions, 1), positions)

        if self.choices["has_bias"]:
            biases = self.op("Gather", self.weights(2 * LONGEST, HEADS), distances)
            scores = self.op("Add", scores, self.op("Transpose", biases, perm=(2, 0, 1)))

        window = self.choices["window"]
        if window == "causal":
            seen = self.op("GreaterOrEqual", distances, self.integers(0))
        elif window == "others":
            seen = self.op("Not", self.op("Equal", distances, self.integers(0)))
        elif window == "near" and layer % 2 == 0:
            seen = self.op("Less", self.op("Abs", distances), self.integers(3))
        else:
            seen = None

        # No row is all -inf, which would be NaN and spread.
        if seen is not None:
            scores = self.op("Where", seen, scores, -1e30)
        if self.choices["mask"] == "where":
            return self.op("Where", self.hiding, scores, -1e9)
        return self.op("Add", scores, self.hiding)

    def mix(self, x, kind):
        if kind == "plain mean":
            return self.op("Sub", x, self.axes("ReduceMean", x, 1))
        if kind == "running sum":
            return self.op("CumSum", x, self.integers(1), reverse=1)

        channels = self.op("Transpose", x, perm=(0, 2, 1))
        convolved = self.op("Conv", channels, self.weights(WIDTH, WIDTH, 3), pads=(1, 1))
        return self.op("Transpose", convolved, perm=(0, 2, 1))

    def read(self, x):
        head = self.choices["head"]
        if head in MIXERS:
            x, head = self.mix(x, head), "mean"

        if head == "states":
            return [x]
        if head in ("first", "last", "ends"):
            indices = {"first": [0], "last": [-1], "ends": [0, -1]}[head]
            return [self.op("Gather", x, self.integers(index), axis=1) for index in indices]
        if head == "first two":
            return [self.cut(x, 1, 0, 2)]
        if head == "chosen":
            chosen = self.named_input("chosen", (self.rows[0], 1), np.int64)
            return [self.op("GatherND", x, chosen, batch_dims=1)]
        if head == "weighted":
            return [self.op("MatMul", self.axes("Unsqueeze", self.float_mask(), 1), x)]
        if head == "maximum":
            kept = self.op("Where", self.axes("Unsqueeze", self.boolean_mask(), 2), x, -1e9)
            return [self.axes("ReduceMax", kept, 1)]

        weights = self.axes("Unsqueeze", self.float_mask(), 2)
        count = self.op("Max", self.axes("ReduceSum", weights, 1), 1e-9)
        if self.pick("expands_weights", False, True):
            weights = self.op("Expand", weights, self.op("Shape", x))
        if self.pick("normalizes", False, True):
            # Zeros in place of a dead row would make this NaN, and so the mean.
            x = self.op("Div", x, self.axes("ReduceL2", x, 2))
        return [self.axes("ReduceSum", self.op("Div", self.op("Mul", x, weights), count), 1)]

    def proto(self):
        model = self.model(self.outputs)
        model.opset_import[0].CopyFrom(helper.make_opsetid("", 23))
        return model

    def bytes(self):
        return self.proto().SerializeToString()

    def call(self, mask):
        """Inputs for that mask of zeros and ones."""
        samples, tokens = mask.shape
        arrays = {
            "ids": self.random.integers(0, VOCABULARY, mask.shape),
            "mask": mask,
            "chosen": self.random.integers(-tokens, tokens, (samples, 1)),
        }

        # Each sample has its own idea of how far to lower a score, and some go only a little way.
        depths = self.choices.get("depths", [-np.inf, LOWEST, -1e4, -1e4, -20, -1])
        lowered = self.random.choice(depths, (samples, 1))
        lowered = np.where(mask.any(1, keepdims=True), lowered, np.maximum(lowered, LOWEST))
        scores = np.where(mask == 1, 0, lowered)[:, None, None]

        if self.choices["mask"] == "pairs":
            # Texts that share a row do not see each other.
            texts = self.random.integers(0, 2, mask.shape)[:, None]
            scores = scores + np.where(texts[..., None] == texts[:, :, None], 0, -1e5)

        arrays["scores"] = scores.astype(np.float32)
        return {value.name: arrays[value.name] for value, _ in self.inputs}

    def random_call(self, samples, tokens):
        return self.call(random_mask(self.random, *(self.choices["fixed"] or (samples, tokens))))


def random_mask(random, samples, tokens):
    """Padded on the right or the left, with holes, full, or empty."""
    positions = np.arange(tokens)
    rows = []
    for _ in range(samples):
        length = random.integers(1, tokens + 1)
        holes = random.random(tokens) < 0.5
        kinds = [positions < length] * 3 + [positions >= tokens - length, holes, holes]
        kinds += [positions >= 0, positions < 0]
        rows.append(kinds[random.integers(len(kinds))])
    return np.array(rows, np.int64).reshape(samples, tokens)
