"""`precision="int8"`: which products are quantized, and how near they stay."""

import pickle

import numpy as np
import pytest

import headrace as hr
from single_node import Random, feeds, node_model
from support import assert_same, minilm_inputs


def run(op_type, inputs, precision, constants=(1,), optimize=True, **attributes):
    model = node_model(op_type, inputs, constants=constants, **attributes).SerializeToString()
    engine = hr.load(model, precision=precision, optimize=optimize)
    return engine.run(feeds(inputs, constants))["y0"]


def row_errors(op_type, inputs, **options):
    near, exact = (run(op_type, inputs, each, **options) for each in ("int8", "fp32"))
    near, exact = near.astype(np.float64), exact.astype(np.float64)
    return np.linalg.norm(near - exact, axis=-1) / np.linalg.norm(exact, axis=-1)


@pytest.mark.parametrize("optimize", [False, True])
@pytest.mark.parametrize(
    ("op_type", "shapes", "attributes"),
    [
        ("MatMul", [(2, 37, 70), (70, 45)], {}),
        ("MatMul", [(33,), (33, 100)], {}),
        ("Gemm", [(9, 64), (50, 64), (50,)], {"transB": 1, "alpha": 0.5}),
        ("Gemm", [(64, 9), (64, 50)], {"transA": 1}),
    ],
)
def test_quantizes_products_with_weights(op_type, shapes, attributes, optimize):
    random = Random()
    inputs = [random.floats(*shape) for shape in shapes]
    errors = row_errors(op_type, inputs, optimize=optimize, **attributes)
    assert 1e-4 < errors.min() <= errors.max() < 0.02


@pytest.mark.parametrize(
    ("op_type", "shapes", "constants"),
    [
        ("MatMul", [(9, 64), (64, 64)], ()),
        ("MatMul", [(9, 31), (31, 64)], (1,)),
        ("MatMul", [(9, 64), (64, 31)], (1,)),
        ("MatMul", [(2, 9, 64), (2, 64, 64)], (1,)),
        ("MatMul", [(2, 40_000), (40_000, 32)], (1,)),
        ("MatMul", [(0, 64), (64, 64)], (1,)),
        ("Conv", [(1, 40, 5, 5), (40, 40, 1, 1)], (1,)),
    ],
)
def test_leaves_other_products_as_they_are(op_type, shapes, constants):
    random = Random()
    inputs = [random.floats(*shape) for shape in shapes]
    assert_same(*(run(op_type, inputs, each, constants) for each in ("int8", "fp32")))


def test_each_row_and_each_column_has_its_own_scale():
    random = Random()
    x = random.floats(6, 96) * np.float32([1e-25, 1e-5, 1, 1e3, 1e10, 1e25])[:, None]
    sizes = np.float32(10.0 ** np.linspace(-4, 0, 64))
    near, exact = (
        run("MatMul", [x, Random().floats(96, 64) * sizes], each).astype(np.float64) / sizes
        for each in ("int8", "fp32")
    )
    assert (np.abs(near - exact).max(axis=1) < 0.05 * np.abs(exact).max(axis=1)).all()


def test_a_few_large_weights_do_not_cost_the_others_their_bits():
    random = Random()
    x, weights = random.floats(8, 256), random.floats(256, 64)
    x[:, 5] /= 1000
    weights[5] *= 1000
    assert row_errors("MatMul", [x, weights]).max() < 0.02


def test_zeros_stay_zeros_and_sparse_rows_stay_near():
    weights = Random().floats(64, 48)
    weights[7] = weights[:, 9] = 0
    x = np.eye(64, dtype=np.float32)
    x[3] = 0

    y = run("MatMul", [x, weights], "int8")
    assert not y[[3, 7]].any()
    assert not y[:, 9].any()
    assert np.abs(y - x @ weights).max() < np.abs(weights).max() / 127


def embed(model, inputs):
    return model.run(inputs)["last_hidden_state"]


@pytest.fixture(scope="module")
def quantizing_minilm(minilm_path):
    return hr.load(minilm_path, precision="int8")


@pytest.mark.parametrize("shape", [(1, 1), (1, 16), (3, 77), (1, 512)])
def test_minilm_keeps_the_direction_of_each_text(minilm, quantizing_minilm, shape):
    inputs = minilm_inputs(*shape)
    exact, near = (embed(model, inputs).mean(axis=1) for model in (minilm, quantizing_minilm))

    lengths = np.linalg.norm(exact, axis=-1) * np.linalg.norm(near, axis=-1)
    assert ((exact * near).sum(axis=-1) / lengths).min() > 0.995
    assert np.abs(exact - near).max() > 1e-4


def test_a_sentence_has_the_same_bits_in_any_company(quantizing_minilm, minilm_path):
    inputs = minilm_inputs(12, 70)
    together = embed(quantizing_minilm, inputs)

    alone = embed(quantizing_minilm, {name: array[3:4] for name, array in inputs.items()})
    assert_same(alone, together[3:4])

    plain = hr.load(minilm_path, precision="int8", threads=1, slicing=False)
    assert_same(embed(plain, inputs), together)
    assert_same(embed(pickle.loads(pickle.dumps(plain)), inputs), together)
