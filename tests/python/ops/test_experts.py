"""MoE and QMoE, against their definition in NumPy and against ONNX Runtime."""

import numpy as np
import pytest

import headrace as hr
from reference import load_reference, relative_error
from single_node import Random, feeds, node_model
from support import assert_same

EXPERTS, WIDTH, INNER = 5, 64, 96
SWIGLU = {"activation_type": "swiglu", "swiglu_fusion": 1}
GPT_OSS = SWIGLU | {"activation_alpha": 1.702, "activation_beta": 1.0, "swiglu_limit": 1.5}


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softmax(x):
    return np.exp(x) / np.exp(x).sum(axis=-1, keepdims=True)


def activate(first, third, attributes):
    kind = attributes.get("activation_type", "relu")
    if kind != "swiglu":
        gelu = first * sigmoid(2 * np.sqrt(2 / np.pi) * (first + 0.044715 * first**3))
        by_kind = {"relu": first.clip(0), "gelu": gelu, "silu": first * sigmoid(first)}
        return by_kind.get(kind, first) * (1 if third is None else third)

    halves = {1: (first[::2], first[1::2]), 2: np.split(first, 2)}
    gate, linear = halves.get(attributes.get("swiglu_fusion"), (first, third))
    limit = attributes.get("swiglu_limit", np.inf)
    gate = np.minimum(gate, limit)
    opening = sigmoid(attributes.get("activation_alpha", 1) * gate)
    return gate * opening * (linear.clip(-limit, limit) + attributes.get("activation_beta", 0))


def by_definition(x, logits, layers, attributes, mixing=None):
    """`layers` are the weights and the biases of fc1, fc2 and perhaps fc3."""
    results = np.zeros((len(logits), WIDTH))
    for token, row in enumerate(x.reshape(-1, WIDTH).astype(np.float64)):
        chosen = np.argsort(-logits[token], kind="stable")[: attributes["k"]]
        shares = (softmax(logits[token]) if mixing is None else mixing[token])[chosen]
        shares = shares / shares.sum() if attributes.get("normalize_routing_weights") else shares

        for expert, share in zip(chosen, shares, strict=True):
            (w1, b1), (w2, b2), *rest = ((w[expert], b[expert]) for w, b in layers)
            third = rest[0][0] @ row + rest[0][1] if rest else None
            results[token] += share * (w2 @ activate(w1 @ row + b1, third, attributes) + b2)
    return results.reshape(x.shape).astype(np.float32)


def layer_shapes(attributes, has_third=False):
    first = INNER * (2 if attributes.get("swiglu_fusion") else 1)
    return [(first, WIDTH), (WIDTH, INNER), (INNER, WIDTH)][: 3 if has_third else 2]


def load(operator, inputs, attributes, **options):
    constants = [index for index in range(2, len(inputs)) if index != 14]
    model = node_model(f"com.microsoft.{operator}", inputs, constants=constants, **attributes)
    source = model.SerializeToString()
    return hr.load(source, **options), source, feeds(inputs, constants)


def tokens(random):
    """One expert is never chosen, and one token's logits tie."""
    logits = random.floats(14, EXPERTS)
    logits[:, 2] = -30
    logits[3] = 0
    return [random.floats(2, 7, WIDTH), logits]


@pytest.mark.parametrize("normalizes", [0, 1])
@pytest.mark.parametrize(
    ("attributes", "has_third"),
    [
        ({}, False),
        ({"activation_type": "gelu"}, False),
        ({"activation_type": "identity"}, False),
        ({"activation_type": "silu"}, False),
        ({"activation_type": "silu"}, True),
        ({"activation_type": "swiglu"}, True),
        (SWIGLU | {"swiglu_fusion": 2}, False),
        (GPT_OSS, False),
    ],
    ids=str,
)
def test_mixes_the_chosen_experts(attributes, has_third, normalizes):
    random = Random()
    attributes = attributes | {"k": 2, "normalize_routing_weights": normalizes}
    layers = [
        (random.floats(EXPERTS, *shape) / 8, random.floats(EXPERTS, shape[0]))
        for shape in layer_shapes(attributes, has_third)
    ]
    inputs = [*tokens(random), *(array for layer in layers for array in layer)]

    model, source, given = load("MoE", inputs, attributes)
    actual = model.run(given)["y0"]
    assert relative_error(actual, by_definition(*inputs[:2], layers, attributes)) < 1e-6

    # ONNX Runtime has no kernel for the other forms, and breaks ties in its own way.
    if not has_third and attributes.get("swiglu_fusion") != 2:
        given["x1"] = random.floats(14, EXPERTS)
        (expected,) = load_reference(source).run(None, given)
        assert relative_error(model.run(given)["y0"], expected) < 1e-5


def packed(numbers, bits):
    per_byte = 8 // bits
    padding = [(0, 0)] * (numbers.ndim - 1) + [(0, -numbers.shape[-1] % per_byte)]
    groups = np.pad(numbers, padding).reshape(*numbers.shape[:-1], -1, per_byte)
    return (groups << bits * np.arange(per_byte)).sum(axis=-1).astype(np.uint8)


def quantized_experts(attributes, has_zero_points):
    """The inputs of QMoE, and the layers that they stand for."""
    random, bits = Random(), attributes["expert_weight_bits"]
    inputs, zero_points, layers = tokens(random), [], []

    for columns, depth in layer_shapes(attributes):
        block = attributes.get("block_size", depth)
        sizes = (EXPERTS, columns, depth // block)
        numbers = random.generator.integers(0, 2**bits, (EXPERTS, columns, depth))
        points = np.full(sizes, 2 ** (bits - 1))
        points -= random.generator.integers(0, 2, sizes) * has_zero_points
        scales, bias = random.floats(*sizes) / 2 ** (bits + 1), random.floats(EXPERTS, columns)
        layers.append(((numbers - points.repeat(block, -1)) * scales.repeat(block, -1), bias))

        as_given = sizes if "block_size" in attributes else sizes[:2]
        inputs += [packed(numbers, bits), scales.reshape(as_given), bias]
        zero_points.append(packed(points.reshape(as_given), bits))

    return inputs + [None] * 3 + (zero_points if has_zero_points else [None] * 2), layers


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("blocks", [{}, {"block_size": 32}, {"block_size": 16}], ids=str)
@pytest.mark.parametrize("has_zero_points", [False, True])
@pytest.mark.parametrize("normalizes", [0, 1])
def test_mixes_quantized_experts(bits, blocks, has_zero_points, normalizes):
    attributes = GPT_OSS | blocks | {"k": 3, "expert_weight_bits": bits}
    attributes["normalize_routing_weights"] = normalizes
    inputs, layers = quantized_experts(attributes, has_zero_points)

    model, source, given = load("QMoE", inputs, attributes)
    exact = by_definition(*inputs[:2], layers, attributes | {"normalize_routing_weights": 1})
    assert relative_error(model.run(given)["y0"], exact) < 1e-6

    # ONNX Runtime rounds the activations for some of these.
    given["x1"] = Random().floats(14, EXPERTS)
    (expected,) = load_reference(source).run(None, given)
    assert relative_error(model.run(given)["y0"], expected) < 0.02


@pytest.mark.parametrize("normalizes", [0, 1])
def test_takes_other_weights_for_mixing_than_for_choosing(normalizes):
    attributes = SWIGLU | {"k": 2, "expert_weight_bits": 4, "normalize_routing_weights": normalizes}
    inputs, layers = quantized_experts(attributes, False)
    mixing = Random().scales(14, EXPERTS)

    model, source, given = load("QMoE", [*inputs, None, mixing], attributes)
    exact = by_definition(*inputs[:2], layers, attributes, mixing)
    assert relative_error(model.run(given)["y0"], exact) < 1e-6

    given["x1"] = Random().floats(14, EXPERTS)
    (expected,) = load_reference(source).run(None, given)
    assert relative_error(model.run(given)["y0"], expected) < 0.02


@pytest.mark.parametrize("level", [0, 4])
def test_a_token_has_the_same_bits_in_any_company(level):
    attributes = SWIGLU | {"k": 2, "expert_weight_bits": 4, "block_size": 32}
    attributes["normalize_routing_weights"] = 1
    inputs, layers = quantized_experts(attributes, True)
    model, _, given = load("QMoE", inputs, attributes | {"accuracy_level": level}, threads=2)

    whole = model.run(given)["y0"]
    assert relative_error(whole, by_definition(*inputs[:2], layers, attributes)) < 0.02
    alone = model.run({"x0": given["x0"][1:, 2:3], "x1": given["x1"][9:10]})["y0"]
    assert_same(alone, whole[1:, 2:3])
    assert model.run({"x0": given["x0"][:0], "x1": given["x1"][:0]})["y0"].shape == (0, 7, WIDTH)


def test_refuses_logits_for_other_experts_or_tokens():
    attributes = SWIGLU | {"k": 2, "expert_weight_bits": 4}
    model, _, given = load("QMoE", quantized_experts(attributes, False)[0], attributes)

    for shape in [(14, EXPERTS + 1), (13, EXPERTS)]:
        with pytest.raises(hr.InputError, match="QMoE"):
            model.run(given | {"x1": Random().floats(*shape)})
