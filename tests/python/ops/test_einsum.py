"""Einsum and stacks of narrow products, against NumPy."""

import numpy as np
import pytest

import headrace as hr
from named_operands import single_node
from reference import assert_close
from single_node import Random
from support import assert_same


def check(equation, calls, ranked):
    random = Random()
    names = "a b c"[: 2 * len(calls[0])]
    calls = [
        {name: random.floats(*shape) for name, shape in zip(names.split(), shapes, strict=True)}
        for shapes in calls
    ]
    model = single_node("Einsum", names, calls[0], ranked=ranked, equation=equation)

    for optimize in (True, False):
        loaded = hr.load(model.SerializeToString(), optimize=optimize)
        for inputs in calls:
            assert_close(
                loaded.run(inputs)["y0"], np.asarray(np.einsum(equation, *inputs.values()))
            )


@pytest.mark.parametrize("ranked", [False, True])
def test_an_axis_of_one_is_summed_against_a_longer_one(ranked):
    check("ij,jk->ik", [[(3, 1), (4, 2)], [(3, 4), (1, 2)], [(3, 4), (4, 2)]], ranked)
    check("ijk,kj->i", [[(2, 1, 3), (1, 5)], [(2, 0, 3), (3, 1)]], ranked)
    check("i,i,i", [[(1,), (1,), (4,)], [(4,), (1,), (4,)]], ranked)


@pytest.mark.parametrize(
    ("equation", "calls"),
    [
        ("...ij,...jk->...ik", [[(2, 3), (3, 4)], [(5, 1, 2, 3), (6, 3, 4)], [(0, 2, 3), (3, 4)]]),
        ("i...j,j->j...i", [[(2, 3), (3,)], [(2, 4, 5, 3), (3,)]]),
        ("i...,i...", [[(3,), (3, 2)], [(3, 4, 1), (3, 5)]]),
        ("...ii->...i", [[(3, 3)], [(2, 4, 3, 3)]]),
        ("...", [[()], [(2, 3)]]),
    ],
)
def test_an_ellipsis_over_an_open_rank(equation, calls):
    check(equation, calls, ranked=False)


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
@pytest.mark.parametrize("columns", [1, 2])
def test_a_stack_of_narrow_matrices_is_not_padded_whole(precision, columns):
    random = Random()
    inputs = {"a": random.floats(20_000, 1, 64), "b": random.floats(20_000, 64, columns)}
    model = single_node("MatMul", "a b", inputs).SerializeToString()
    limit = 2 * inputs["b"].nbytes
    loaded = hr.load(model, precision=precision, slicing=False, memory_limit=limit)

    result = loaded.run(inputs)["y0"]
    tolerance = 1e-4 if precision == "fp32" else 0.2
    np.testing.assert_allclose(result, inputs["a"] @ inputs["b"], atol=tolerance)
    assert_same(loaded.run({name: array[:3] for name, array in inputs.items()})["y0"], result[:3])
