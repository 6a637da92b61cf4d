"""`precision="bf16"`: which operands are rounded, and what stays as it is."""

import pickle

import ml_dtypes
import numpy as np
import pytest

import headrace as hr
from single_node import Random, feeds, node_model
from support import ARITHMETIC, assert_same, load, minilm_inputs


def rounded(array):
    return array.astype(ml_dtypes.bfloat16).astype(array.dtype)


def run(op_type, inputs, precision, **options):
    model = hr.load(node_model(op_type, inputs, **options).SerializeToString(), precision=precision)
    return model.run(feeds(inputs, options.get("constants", ())))["y0"]


@pytest.mark.parametrize("constants", [(), (1,)], ids=["given weights", "constant weights"])
@pytest.mark.parametrize(
    ("op_type", "shapes", "attributes"),
    [
        ("MatMul", [(2, 37, 70), (70, 45)], {}),
        ("MatMul", [(2, 1, 33), (2, 33, 5)], {}),
        ("Gemm", [(9, 64), (20, 64), (20,)], {"transB": 1}),
        ("Conv", [(2, 40, 9, 7), (19, 40, 1, 1), (19,)], {}),
        ("Conv", [(1, 16, 6, 7), (33, 16, 3, 3)], {"pads": [1, 1, 1, 1]}),
        ("Conv", [(1, 3, 30, 30), (9, 3, 7, 7)], {"strides": [2, 2]}),
        ("Conv", [(2, 26, 40), (18, 13, 3), (18,)], {"group": 2, "dilations": [2]}),
    ],
)
def test_rounds_both_operands_and_nothing_else(op_type, shapes, attributes, constants):
    random = Random()
    inputs = [random.floats(*shape) for shape in shapes]
    expected = run(op_type, [*map(rounded, inputs[:2]), *inputs[2:]], "fp32", **attributes)

    actual = run(op_type, inputs, "bf16", constants=constants, **attributes)
    assert actual.dtype == np.float32
    assert np.linalg.norm(actual - expected) < 1e-5 * np.linalg.norm(expected)


@pytest.mark.parametrize(
    ("op_type", "shapes", "attributes", "dtype"),
    [
        ("MatMul", [(50, 31), (31, 40)], {}, np.float32),
        ("MatMul", [(5, 64), (64, 4)], {}, np.float64),
        ("Conv", [(1, 3, 12, 12), (9, 3, 3, 3)], {}, np.float32),
        ("Conv", [(1, 3, 30, 30), (8, 3, 7, 7)], {"strides": [2, 2]}, np.float32),
        ("Conv", [(1, 8, 12, 12), (8, 1, 7, 7)], {"group": 8}, np.float32),
        ("Conv", [(1, 16, 12, 12), (16, 4, 3, 3)], {"group": 4}, np.float32),
        ("ConvTranspose", [(1, 64, 5, 5), (64, 8, 2, 2)], {}, np.float32),
    ],
    ids=[
        "shallow",
        "float64",
        "shallow window",
        "few filters",
        "depthwise",
        "narrow groups",
        "transposed",
    ],
)
def test_leaves_other_sums_as_they_are(op_type, shapes, attributes, dtype):
    random = Random()
    inputs = [random.floats(*shape, dtype=dtype) for shape in shapes]
    assert_same(*(run(op_type, inputs, each, **attributes) for each in ("bf16", "fp32")))


@pytest.mark.parametrize("channels", [17, 272], ids=["stored terms", "terms of each call"])
def test_winograds_method_rounds_the_weights_at_least(channels):
    random = Random()
    pixels = rounded(random.floats(1, channels, 30, 30))
    pixels[0, 3, 7, 9] = np.inf
    weights = random.floats(250, channels, 3, 3)

    expected = run("Conv", [pixels, rounded(weights)], "fp32")
    actual = run("Conv", [pixels, weights], "bf16", constants=(1,))

    finite = np.isfinite(expected)
    assert_same(actual[~finite], expected[~finite])
    error = np.linalg.norm(actual[finite] - expected[finite])
    assert error < 1e-5 * np.linalg.norm(expected[finite])


def test_refuses_other_precisions():
    with pytest.raises(
        hr.InputError, match="precision must be 'fp32', 'int8' or 'bf16', but is 'fp16'"
    ):
        load(ARITHMETIC, precision="fp16")


def embed(model, inputs):
    return model.run(inputs)["last_hidden_state"]


@pytest.fixture(scope="module")
def rounding_minilm(minilm_path):
    return hr.load(minilm_path, precision="bf16")


@pytest.mark.parametrize("shape", [(1, 1), (1, 16), (3, 77), (1, 512)])
def test_every_token_of_minilm_keeps_its_direction(minilm, rounding_minilm, shape):
    inputs = minilm_inputs(*shape)
    exact, near = embed(minilm, inputs), embed(rounding_minilm, inputs)

    lengths = np.linalg.norm(exact, axis=-1) * np.linalg.norm(near, axis=-1)
    assert ((exact * near).sum(axis=-1) / lengths).min() > 0.999
    assert np.abs(exact - near).max() > 1e-4


def test_a_sentence_has_the_same_bits_alone_whole_and_on_one_thread(rounding_minilm, minilm_path):
    inputs = minilm_inputs(24, 100)
    together = embed(rounding_minilm, inputs)

    alone = embed(rounding_minilm, {name: array[3:4] for name, array in inputs.items()})
    assert_same(alone, together[3:4])

    plain = hr.load(minilm_path, precision="bf16", threads=1, slicing=False)
    assert_same(embed(plain, inputs), together)


def test_a_pickled_model_keeps_its_precision(rounding_minilm):
    inputs = minilm_inputs(1, 9)
    copy = pickle.loads(pickle.dumps(rounding_minilm))
    assert_same(embed(copy, inputs), embed(rounding_minilm, inputs))
