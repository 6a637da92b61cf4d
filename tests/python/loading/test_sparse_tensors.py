"""Sparse initializers and constants, which become dense at load."""

import numpy as np
import pytest
from onnx import helper, numpy_helper

import headrace as hr
from support import DTYPES, assert_same, parse


def sparse(values, indices, shape):
    return helper.make_sparse_tensor(
        numpy_helper.from_array(values, "w"), numpy_helper.from_array(np.int64(indices)), shape
    )


def model_with(tensor, as_node=False):
    model = parse("g () => (y) { y = Identity(w) }")
    if as_node:
        model.graph.node.insert(0, helper.make_node("Constant", [], ["w"], sparse_value=tensor))
    else:
        model.graph.sparse_initializer.append(tensor)
    return model.SerializeToString()


@pytest.mark.parametrize("as_node", [False, True])
@pytest.mark.parametrize("find_indices", [np.flatnonzero, np.argwhere])
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_both_forms_of_indices(tmp_path, dtype, find_indices, as_node):
    random = np.random.default_rng(0)
    for shape, share in (((3, 40, 100), 0.3), ((4, 2), 0), ((5,), 1)):
        is_kept = random.random(shape) < share
        dense = (random.integers(1, 100, shape) * is_kept).astype(dtype)

        tensor = sparse(dense[is_kept], find_indices(is_kept), shape)
        (tmp_path / "model.onnx").write_bytes(model_with(tensor, as_node))
        assert_same(hr.load(tmp_path / "model.onnx").run({})["y"], dense)


@pytest.mark.parametrize(
    ("indices", "words"),
    [
        ([0, 6], "outside"),
        ([-1, 2], "outside"),
        ([[0, 0], [0, 3]], "outside"),
        ([2, 2], "twice"),
        ([0, 1, 2], "do not fit"),
    ],
)
def test_bad_indices_are_refused(indices, words):
    with pytest.raises(hr.ModelError, match=f"initializer 'w'.*{words}"):
        hr.load(model_with(sparse(np.float32([1, 2]), indices, [2, 3])))


def test_the_dense_size_counts_against_the_limit():
    with pytest.raises(hr.OutOfMemory):
        hr.load(model_with(sparse(np.float32([1]), [0], [1 << 40])), memory_limit=1_000_000)
