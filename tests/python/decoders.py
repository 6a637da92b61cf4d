"""Small decoders in the exporters' spellings, which take the same inputs."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

import gpt2_graph

VOCABULARY = 50
WIDTH, HEADS, KEY_HEADS, SIZE = 96, 6, 3, 16
EXPERTS = 4


class Builder:
    """Writes layers as ONNX Runtime GenAI's builder does."""

    def __init__(self, dtype, is_quantized):
        self.dtype, self.is_quantized = dtype, is_quantized
        self.random = np.random.default_rng(0)
        self.nodes, self.constants, self.inputs, self.outputs = [], [], [], []

    def declare(self, name, *shape):
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(self.dtype))
        return helper.make_tensor_value_info(name, kind, shape)

    def constant(self, array):
        self.constants.append(numpy_helper.from_array(array, f"constant_{len(self.constants)}"))
        return self.constants[-1].name

    def weights(self, *shape, deviation=1.0):
        return self.constant((deviation * self.random.standard_normal(shape)).astype(self.dtype))

    def node(self, operator, *inputs, presents=(), **attributes):
        domain, _, operator = operator.rpartition(".")
        name = f"value_{len(self.nodes)}"
        self.nodes.append(
            helper.make_node(operator, inputs, [name, *presents], domain=domain, **attributes)
        )
        return name

    def state(self, past, present, *shape):
        self.inputs.append(self.declare(past, "batch", *shape))
        self.outputs.append(self.declare(present, "batch", *(None for _ in shape)))
        return past

    def dense(self, x, columns, depth=WIDTH):
        if not self.is_quantized:
            return self.node("MatMul", x, self.weights(depth, columns, deviation=depth**-0.5))

        numbers = self.constant(self.random.integers(0, 256, (columns, depth // 32, 16), np.uint8))
        scales = self.weights(columns, depth // 32, deviation=0.2 * depth**-0.5)
        sizes = {"K": depth, "N": columns, "bits": 4, "block_size": 32, "accuracy_level": 4}
        return self.node("com.microsoft.MatMulNBits", x, numbers, scales, **sizes)

    def attention(self, x, layer, lengths, sinks=False, **attributes):
        names = [f"{layer}.key", f"{layer}.value"]
        pasts = [
            self.state(f"past_key_values.{name}", f"present.{name}", KEY_HEADS, "past", SIZE)
            for name in names
        ]
        angles = np.outer(np.arange(2048), 0.3 ** np.arange(SIZE // 2))
        tables = [
            self.constant(function(angles).astype(self.dtype)) for function in (np.cos, np.sin)
        ]

        return self.node(
            "com.microsoft.GroupQueryAttention",
            *(self.dense(x, (HEADS + 2 * KEY_HEADS) * SIZE), "", "", *pasts, *lengths, *tables),
            *(["", "", self.weights(HEADS)] if sinks else []),
            presents=[f"present.{name}" for name in names],
            **{"num_heads": HEADS, "kv_num_heads": KEY_HEADS, "do_rotary": 1} | attributes,
        )

    def recurrence(self, x, layer):
        past = self.state(f"past.{layer}.conv", f"present.{layer}.conv", WIDTH, 3)
        mixed = self.node(
            "com.microsoft.CausalConvWithState",
            self.node("Transpose", self.dense(x, WIDTH), perm=[0, 2, 1]),
            *(self.weights(WIDTH, 1, 4, deviation=0.2), self.weights(WIDTH, deviation=0.1), past),
            presents=[f"present.{layer}.conv"],
            activation="silu",
            ndim=1,
        )
        mixed = self.node("Transpose", mixed, perm=[0, 2, 1])

        names = f"past.{layer}.recurrent", f"present.{layer}.recurrent"
        gate = self.node("Sigmoid", self.dense(x, HEADS))
        return self.node(
            "com.microsoft.LinearAttention",
            *(x, mixed, x, self.state(*names, HEADS, SIZE, SIZE), self.node("Neg", gate), gate),
            presents=names[1:],
            q_num_heads=HEADS,
            kv_num_heads=HEADS,
        )

    def experts(self, x):
        rows = self.node("Reshape", x, self.constant(np.int64([-1, WIDTH])))
        first, second = (self.weights(EXPERTS, WIDTH, WIDTH, deviation=0.1) for _ in range(2))
        return self.node(
            "com.microsoft.MoE",
            *(x, self.dense(rows, EXPERTS), first, "", second),
            activation_type="silu",
            k=2,
        )

    def gated_layer(self, x):
        gate = self.dense(x, 2 * WIDTH)
        active = self.node("Mul", gate, self.node("Sigmoid", gate))
        return self.dense(self.node("Mul", active, self.dense(x, 2 * WIDTH)), WIDTH, 2 * WIDTH)

    def lengths(self):
        one = self.constant(np.int64([1]))
        last = self.node("Sub", self.node("ReduceSum", "attention_mask", one, keepdims=0), one)
        total = self.node(
            "Gather", self.node("Shape", "attention_mask"), self.constant(np.int64(1))
        )
        return [self.node("Cast", length, to=TensorProto.INT32) for length in (last, total)]

    def norm(self, x):
        return self.node("SimplifiedLayerNormalization", x, self.weights(WIDTH), epsilon=1e-5)

    def finish(self, x):
        self.nodes.append(helper.make_node("Identity", [self.dense(x, VOCABULARY)], ["logits"]))
        tokens = [
            helper.make_tensor_value_info(name, TensorProto.INT64, ["batch", length])
            for name, length in [("input_ids", "new"), ("attention_mask", "total")]
        ]
        logits = self.declare("logits", "batch", "new", VOCABULARY)

        graph = helper.make_graph(
            self.nodes, "decoder", tokens + self.inputs, [logits, *self.outputs], self.constants
        )
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def llama(dtype=np.float32, is_quantized=False, is_hybrid=False, **attention):
    builder = Builder(dtype, is_quantized)
    lengths = builder.lengths()
    x = builder.node("Gather", builder.weights(VOCABULARY, WIDTH), "input_ids")

    for layer in range(2):
        is_other = is_hybrid and layer == 0
        normal = builder.norm(x)
        mixed = (
            builder.recurrence(normal, layer)
            if is_other
            else builder.attention(normal, layer, lengths, **attention)
        )
        x = builder.node("Add", x, builder.dense(mixed, WIDTH))

        feed_forward = builder.experts if is_other else builder.gated_layer
        x = builder.node("Add", x, feed_forward(builder.norm(x)))

    return builder.finish(builder.norm(x))


# Those whose state is only a cache, and then all.
CACHING = {
    "grouped": llama,
    "4 bits": lambda: llama(is_quantized=True),
    "float16": lambda: llama(np.float16),
    "window and sinks": lambda: llama(local_window_size=20, sinks=True),
    "concatenated": lambda: gpt2_graph.seeded(2, 3, 48, VOCABULARY, positions=2048),
}
DECODERS = CACHING | {"hybrid": lambda: llama(is_hybrid=True)}


def tokens(model, past, new, seed=0, batch=1):
    """The inputs for so many new tokens."""
    inputs = {
        "input_ids": np.random.default_rng([past, seed]).integers(0, VOCABULARY, (batch, new)),
        "attention_mask": np.ones((batch, past + new), np.int64),
        "position_ids": np.arange(past, past + new)[None].repeat(batch, 0),
    }
    return {info.name: inputs[info.name] for info in model.inputs if info.name in inputs}
