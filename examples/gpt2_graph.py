"""Builds GPT-2 as an ONNX graph with a cache, spelled with plain operators as exporters do.

Inputs and outputs have the names of Hugging Face's exports:

    input_ids, position_ids        [batch, new]
    attention_mask                 [batch, past + new]
    past_key_values.N.key, .value  [batch, heads, past, size]
    logits                         [batch, new, vocabulary]
    present.N.key, .value          [batch, heads, past + new, size]
"""

import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

Weights = Mapping[str, NDArray[np.float32]]

EPSILON = 1e-5


def pretrained(repository: str) -> onnx.ModelProto:
    """From the safetensors file of a GPT-2 on Hugging Face."""
    from safetensors.numpy import load_file

    settings = json.loads(Path(hf_hub_download(repository, "config.json")).read_bytes())
    stored = load_file(hf_hub_download(repository, "model.safetensors"))
    weights = {name.removeprefix("transformer."): array for name, array in stored.items()}
    return build(weights, settings["n_layer"], settings["n_head"])


def seeded(
    layers: int, heads: int, width: int, vocabulary: int, positions: int = 1024, seed: int = 0
) -> onnx.ModelProto:
    """With random weights, scaled so that each product keeps its input's size."""
    random = np.random.default_rng(seed)
    weights = {}

    def draw(name: str, shape: tuple[int, ...], deviation: float, mean: float = 0) -> None:
        weights[name] = mean + deviation * random.standard_normal(shape, np.float32)

    def draw_norm(name: str) -> None:
        draw(f"{name}.weight", (width,), 0.1, mean=1)
        draw(f"{name}.bias", (width,), 0.1)

    def draw_dense(name: str, inputs: int, outputs: int) -> None:
        draw(f"{name}.weight", (inputs, outputs), inputs**-0.5)
        draw(f"{name}.bias", (outputs,), 0.1)

    draw("wte.weight", (vocabulary, width), width**-0.5)
    draw("wpe.weight", (positions, width), width**-0.5)
    draw_norm("ln_f")

    for layer in range(layers):
        draw_norm(f"h.{layer}.ln_1")
        draw_dense(f"h.{layer}.attn.c_attn", width, 3 * width)
        draw_dense(f"h.{layer}.attn.c_proj", width, width)
        draw_norm(f"h.{layer}.ln_2")
        draw_dense(f"h.{layer}.mlp.c_fc", width, 4 * width)
        draw_dense(f"h.{layer}.mlp.c_proj", 4 * width, width)

    return build(weights, layers, heads)


def build(weights: Weights, layers: int, heads: int) -> onnx.ModelProto:
    """`weights` have the names that they have in Hugging Face's files."""
    return _Builder(weights, heads).build(layers)


class _Builder:
    def __init__(self, weights: Weights, heads: int) -> None:
        self.weights = weights
        self.vocabulary, self.width = weights["wte.weight"].shape
        self.heads = heads
        self.head_size = self.width // heads

        self.model = helper.make_model(
            helper.make_graph([], "gpt2", [], []),
            ir_version=8,
            opset_imports=[helper.make_opsetid("", 17)],
        )
        self.graph = self.model.graph

    def build(self, layers: int) -> onnx.ModelProto:
        tokens = self.input("input_ids", TensorProto.INT64, ["batch", "new"])
        mask = self.input("attention_mask", TensorProto.INT64, ["batch", "total"])
        positions = self.input("position_ids", TensorProto.INT64, ["batch", "new"])
        self.output("logits", ["batch", "new", self.vocabulary])

        embeddings = self.weight("wte.weight")
        places = self.node("Gather", self.weight("wpe.weight"), positions)
        hidden = self.node("Add", self.node("Gather", embeddings, tokens), places)
        bias = self.mask_bias(tokens, mask)

        for layer in range(layers):
            attended = self.attention(self.norm(hidden, f"h.{layer}.ln_1"), bias, layer)
            hidden = self.node("Add", hidden, attended)

            inner = self.dense(self.norm(hidden, f"h.{layer}.ln_2"), f"h.{layer}.mlp.c_fc")
            hidden = self.node("Add", hidden, self.dense(self.gelu(inner), f"h.{layer}.mlp.c_proj"))

        unembeddings = self.node("Transpose", embeddings, perm=[1, 0])
        self.node("MatMul", self.norm(hidden, "ln_f"), unembeddings, result="logits")
        return self.model

    def mask_bias(self, tokens: str, mask: str) -> str:
        """What is added to the scores: zero where a query sees a key."""
        one = self.integers(1)
        new = self.node("Gather", self.node("Shape", tokens), one)
        total = self.node("Gather", self.node("Shape", mask), one)

        keys = self.node("Range", self.integers(0), total, one)
        queries = self.node("Range", self.node("Sub", total, new), total, one)
        is_past = self.node("LessOrEqual", keys, self.unsqueeze(queries, [1]))
        is_text = self.node("Cast", self.unsqueeze(mask, [1, 2]), to=TensorProto.BOOL)

        lowest = self.number(float(np.finfo(np.float32).min))
        return self.node("Where", self.node("And", is_past, is_text), self.number(0), lowest)

    def attention(self, hidden: str, bias: str, layer: int) -> str:
        parts = [f"h.{layer}.{part}" for part in ("query", "key", "value")]
        joined = self.dense(hidden, f"h.{layer}.attn.c_attn")
        sizes = self.integers([self.width] * 3)
        self.graph.node.append(helper.make_node("Split", [joined, sizes], parts, axis=2))

        query, key, value = map(self.split_heads, parts)
        keys = self.append_to_cache(key, f"{layer}.key")
        values = self.append_to_cache(value, f"{layer}.value")

        scores = self.node("MatMul", query, self.node("Transpose", keys, perm=[0, 1, 3, 2]))
        scores = self.node("Div", scores, self.number(math.sqrt(self.head_size)))
        weights = self.node("Softmax", self.node("Add", scores, bias), axis=-1)

        mixed = self.node("Transpose", self.node("MatMul", weights, values), perm=[0, 2, 1, 3])
        merged = self.node("Reshape", mixed, self.integers([0, 0, self.width]))
        return self.dense(merged, f"h.{layer}.attn.c_proj")

    def split_heads(self, hidden: str) -> str:
        split = self.node("Reshape", hidden, self.integers([0, 0, self.heads, self.head_size]))
        return self.node("Transpose", split, perm=[0, 2, 1, 3])

    def append_to_cache(self, new: str, name: str) -> str:
        shape: list[int | str] = ["batch", self.heads, "past", self.head_size]
        past = self.input(f"past_key_values.{name}", TensorProto.FLOAT, shape)
        present = self.output(f"present.{name}", ["batch", self.heads, "total", self.head_size])
        return self.node("Concat", past, new, axis=2, result=present)

    def gelu(self, x: str) -> str:
        cube = self.node("Mul", self.node("Pow", x, self.number(3)), self.number(0.044715))
        inner = self.node("Mul", self.node("Add", x, cube), self.number(math.sqrt(2 / math.pi)))
        gate = self.node("Add", self.node("Tanh", inner), self.number(1))
        return self.node("Mul", self.node("Mul", x, self.number(0.5)), gate)

    def dense(self, x: str, name: str) -> str:
        product = self.node("MatMul", x, self.weight(f"{name}.weight"))
        return self.node("Add", product, self.weight(f"{name}.bias"))

    def norm(self, x: str, name: str) -> str:
        gain, shift = self.weight(f"{name}.weight"), self.weight(f"{name}.bias")
        return self.node("LayerNormalization", x, gain, shift, axis=-1, epsilon=EPSILON)

    def unsqueeze(self, x: str, axes: list[int]) -> str:
        return self.node("Unsqueeze", x, self.integers(axes))

    def node(self, operator: str, *inputs: str, result: str = "", **attributes: Any) -> str:
        result = result or f"{operator}_{len(self.graph.node)}"
        self.graph.node.append(helper.make_node(operator, inputs, [result], **attributes))
        return result

    def weight(self, name: str) -> str:
        return self.constant(self.weights[name], name)

    def number(self, value: float) -> str:
        return self.constant(np.array(value, np.float32))

    def integers(self, values: int | list[int]) -> str:
        return self.constant(np.array(values, np.int64))

    def constant(self, array: NDArray[Any], name: str = "") -> str:
        name = name or f"constant_{len(self.graph.initializer)}"
        self.graph.initializer.append(numpy_helper.from_array(array, name))
        return name

    def input(self, name: str, dtype: int, shape: list[int | str]) -> str:
        self.graph.input.append(helper.make_tensor_value_info(name, dtype, shape))
        return name

    def output(self, name: str, shape: list[int | str]) -> str:
        self.graph.output.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, shape))
        return name
