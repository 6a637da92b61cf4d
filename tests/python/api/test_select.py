"""`select` returns a part of an output, as NumPy would cut it, and computes only that."""

import pickle

import numpy as np
import pytest

import headrace as hr
from encoders import Encoder
from reference import assert_close
from support import DTYPES, assert_same, identity, load

LAYER = """
layer (float[batch, tokens, 4] x, float[4, 6] w) => (float[batch, tokens, 6] y, float[] z) {
  product = MatMul(x, w)
  y = Relu(product)
  z = Neg(x)
}
"""


def layer_inputs(batch=3, tokens=5):
    random = np.random.default_rng(0)
    shapes = {"x": (batch, tokens, 4), "w": (4, 6)}
    return {name: random.integers(-4, 5, size).astype(np.float32) for name, size in shapes.items()}


def random_index(random, rank):
    def bound():
        return random.choice([None, None, 2**70, -(2**70), *range(-7, 8)])

    def item():
        if random.random() < 0.25:
            return int(random.integers(-2, 2))
        return slice(bound(), bound(), random.choice([None, None, 1, 2, -1, -3]))

    items = [item() for _ in range(random.integers(rank + 1))]
    if random.random() < 0.4:
        items.insert(random.integers(len(items) + 1), ...)
    return tuple(items)


@pytest.mark.parametrize("seed", range(100))
def test_any_basic_index_is_numpys(seed):
    index = random_index(np.random.default_rng(seed), 3)
    models = [load(LAYER, select={"y": index}, optimize=each) for each in (False, True)]

    for inputs in (layer_inputs(), layer_inputs(2, 9)):
        whole = np.maximum(inputs["x"] @ inputs["w"], 0)
        for model in models:
            results = model.run(inputs)
            np.testing.assert_array_equal(results["y"], whole[index], strict=True)
            assert_same(results["z"], -inputs["x"])


@pytest.mark.parametrize("seed", range(40))
def test_any_part_of_an_encoders_states_is_right(seed):
    encoder = Encoder(seed, head="states", mask="lowest", fixed=None)
    name, index = encoder.outputs[0].name, random_index(encoder.random, 3)
    inputs = encoder.random_call(4, 11)

    result = hr.load(encoder.bytes(), select={name: index}).run(inputs)[name]
    assert_close(result, hr.load(encoder.bytes()).run(inputs)[name][index], str(index))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_an_output_may_have_any_type_and_no_known_rank(dtype):
    x = np.arange(24).reshape(2, 3, 4).astype(dtype)
    index = np.s_[1, ..., :0:-2]
    assert_same(load(identity(dtype), select={"y": index}).run({"x": x})["y"], x[index])


@pytest.mark.parametrize(("index", "rows"), [(np.s_[:, -1:], 2), (np.s_[:, 30:], 20), (0, 40)])
def test_only_the_selected_rows_are_computed(index, rows):
    model = load(LAYER, select={"y": index})
    events = []
    model.run(layer_inputs(2, 40), observer=events.append)
    assert [event.flops for event in events if event.kernel == "unpacked_matmul"] == [
        2 * rows * 4 * 6
    ]


def test_an_output_is_described_as_it_is_returned():
    def shape(index):
        return load(LAYER, select={"y": index}).outputs[0].shape

    assert shape(np.s_[:, -1]) == ("batch", 6)
    assert shape(np.s_[:, -1:]) == ("batch", None, 6)
    assert shape(np.s_[..., 1:3]) == ("batch", "tokens", 2)


def test_a_variable_is_assigned_whole():
    graph = "g (float[n] x, float[m] past) => (float[k] all) { all = Concat<axis=0>(past, x) }"
    model = load(graph, state={"past": "all"}, select={"all": np.s_[-1:]})
    x = np.array([1, 2], np.float32)

    assert_same(model.run({"x": x, "past": x}, outputs=["all"])["all"], x[1:])
    assert_same(model.session["past"], np.tile(x, 2))


def test_a_selection_is_pickled():
    model = pickle.loads(pickle.dumps(load(LAYER, select={"y": np.s_[..., -1, ::2]})))
    assert model.run(layer_inputs())["y"].shape == (3, 3)


@pytest.mark.parametrize(
    ("select", "error", "message"),
    [
        ({"nothing": 0}, hr.InputError, "no output named 'nothing'"),
        ({"y": np.s_[::0]}, hr.InputError, "step of 0"),
        ({"y": np.s_[..., 0, ...]}, hr.InputError, "more than one ellipsis"),
        ({"y": np.s_[0, 0, 0, 0]}, hr.ModelError, "'y': it indexes 4 axes, but the output has 3"),
        ({"y": np.s_[:, None]}, TypeError, "but holds NoneType"),
        ({"y": [0, 1]}, TypeError, "but holds list"),
        ({"y": np.s_[0.5:]}, TypeError, "but holds float"),
        ({"y": True}, TypeError, "but holds bool"),
        (["y"], TypeError, "must be a mapping"),
    ],
)
def test_a_bad_selection_is_refused(select, error, message):
    with pytest.raises(error, match=message):
        load(LAYER, select=select)


def test_an_index_beyond_the_axis_is_an_error_of_the_call():
    model = load(LAYER, select={"y": np.s_[:, 7]})
    with pytest.raises(hr.InputError, match="index"):
        model.run(layer_inputs(tokens=7))
    assert model.run(layer_inputs(tokens=8))["y"].shape == (3, 6)
