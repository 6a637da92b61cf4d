"""all-MiniLM-L6-v2 against ONNX Runtime."""

import random

import numpy as np
import onnxruntime
import pytest

import headrace as hr
from support import assert_same, minilm_inputs

SHAPES = [
    *((1, length) for length in (1, 2, 5, 15, 16, 17, 63, 64, 65, 128, 257, 511, 512)),
    *[(2, 1), (2, 384), (3, 7), (5, 33), (7, 100), (16, 128), (32, 1), (32, 9), (32, 512)],
]


@pytest.fixture(scope="module")
def reference(minilm_path):
    session = onnxruntime.InferenceSession(minilm_path)
    return lambda inputs: session.run(None, inputs)[0]


def embed(model, inputs):
    return model.run(inputs)["last_hidden_state"]


def assert_agrees(actual, expected):
    """Each sentence on its own, so that a large batch cannot hide one that is wrong."""
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    errors = np.linalg.norm(actual - expected, axis=(1, 2)) / np.linalg.norm(expected, axis=(1, 2))
    assert errors.max() < 1e-4, f"at shape {actual.shape}"


def test_agrees_at_shapes_in_random_order(minilm, reference):
    # The small shapes come twice, with other tokens and padding, to meet their cached plans.
    shapes = SHAPES + [shape for shape in SHAPES if np.prod(shape) < 200]
    random.Random(0).shuffle(shapes)

    for seed, shape in enumerate(shapes):
        inputs = minilm_inputs(*shape, seed)
        assert_agrees(embed(minilm, inputs), reference(inputs))


def test_agrees_without_rewrites(minilm_path, reference):
    model = hr.load(minilm_path, optimize=False)
    for shape in [(3, 40), (1, 1), (2, 129)]:
        inputs = minilm_inputs(*shape)
        assert_agrees(embed(model, inputs), reference(inputs))


def test_agrees_with_left_padding_and_holes(minilm, reference):
    inputs = minilm_inputs(3, 150)
    inputs["attention_mask"][:] = 1
    inputs["attention_mask"][0, :140] = 0
    inputs["attention_mask"][1, ::2] = 0
    assert_agrees(embed(minilm, inputs), reference(inputs))


def test_agrees_on_a_sentence_that_is_all_padding(minilm, reference):
    inputs = minilm_inputs(2, 12)
    inputs["attention_mask"][1] = 0
    assert_agrees(embed(minilm, inputs), reference(inputs))


def test_a_sentence_has_the_same_bits_alone_and_on_one_thread(minilm, minilm_path):
    inputs = minilm_inputs(5, 37)
    together = embed(minilm, inputs)

    alone = embed(minilm, {name: array[3:4] for name, array in inputs.items()})
    assert_same(alone, together[3:4])
    assert_same(embed(hr.load(minilm_path, threads=1), inputs), together)


def test_takes_strided_inputs(minilm):
    inputs = minilm_inputs(3, 20)
    strided = {name: np.asfortranarray(array[::-1])[::-1] for name, array in inputs.items()}
    assert_same(embed(minilm, strided), embed(minilm, inputs))


def test_plans_memory_linear_in_length(minilm):
    def plan(length):
        return minilm.plan({value.name: (1, length) for value in minilm.inputs})

    assert plan(512).outputs == {"last_hidden_state": (1, 512, 384)}
    assert 0 < plan(512).arena_bytes <= 4.5 * plan(128).arena_bytes


@pytest.mark.parametrize(
    "change",
    [
        {"input_ids": np.full((2, 8), 30522)},
        {"input_ids": np.ones((2, 9), np.int64)},
        {"attention_mask": np.ones((2, 9), np.int64)},
        minilm_inputs(1, 513),
    ],
    ids=["unknown token", "longer tokens", "longer mask", "too long"],
)
def test_works_on_after_a_bad_call(minilm, change):
    inputs = minilm_inputs(2, 8)
    before = embed(minilm, inputs)

    with pytest.raises(hr.InputError):
        minilm.run(inputs | change)
    assert_same(embed(minilm, inputs), before)
