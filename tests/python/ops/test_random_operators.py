import numpy as np
import pytest

from placements import check_placement_changes_no_bits
from support import assert_same, load, parse

COUNT = 200_000
ONES = np.ones(COUNT, np.float32)


def draw(node, x=ONES, constants=""):
    model = load(f"g (float[] x) => (float[] y) <{constants}> {{ {node} }}")
    return model.run({"x": x})["y"]


def assert_moments(values, mean, deviation):
    assert values.mean() == pytest.approx(mean, abs=5 * deviation / np.sqrt(COUNT))
    assert values.std() == pytest.approx(deviation, rel=0.01)
    assert abs(np.corrcoef(values[1:], values[:-1])[0, 1]) < 0.01


def test_uniform():
    values = draw("y = RandomUniformLike<low = -1.0, high = 3.0, seed = 1.0>(x)")
    assert_moments(values, 1, 4 / np.sqrt(12))
    assert -1 <= values.min() < values.max() <= 3


def test_normal():
    values = draw(f"y = RandomNormal<mean = 2.0, scale = 3.0, seed = 1.0, shape = [{COUNT}]>()")
    assert_moments(values, 2, 3)
    assert np.mean(np.abs(values - 2) > 6) == pytest.approx(0.0455, abs=0.003)


def test_bernoulli():
    assert_moments(draw("y = Bernoulli<seed = 1.0>(x)", ONES * 0.2), 0.2, 0.4)


def test_multinomial():
    node = f"z = Multinomial<sample_size = {COUNT}, seed = 1.0>(x) y = Cast<to = 1>(z)"
    classes = draw(node, np.log([[1, 3, 6]], dtype=np.float32))
    shares = np.bincount(classes[0].astype(int)) / COUNT
    np.testing.assert_allclose(shares, [0.1, 0.3, 0.6], atol=0.005)


def test_dropout_in_training_keeps_the_mean():
    node = "y = Dropout<seed = 1>(x, ratio, training)"
    values = draw(node, constants="float ratio = {0.75}, bool training = {1}")
    assert set(values) == {0, 4}
    assert_moments(values, 1, np.sqrt(3))


@pytest.mark.parametrize("optimize", [True, False])
def test_numbers_are_fresh_at_each_call_and_node_and_a_seed_repeats_them(optimize):
    graph = """g () => (float[8] a, float[8] b) {
      a = RandomUniform<shape = [8], seed = 5.0>()
      b = RandomUniform<shape = [8], seed = 5.0>()
    }"""
    model = load(graph, optimize=optimize)
    first, second = model.run({}), model.run({})

    assert len({values.tobytes() for values in [*first.values(), *second.values()]}) == 4
    assert_same(load(graph, optimize=optimize).run({})["a"], first["a"])


def test_seeded_numbers_do_not_depend_on_streams():
    graph = """noise (float[n] x) => (a, b, c) {
      a = RandomNormalLike<seed = 1.0>(x)
      b = RandomUniformLike<seed = 1.0>(x)
      c = RandomUniformLike<seed = 1.0>(x)
    }"""
    check_placement_changes_no_bits(parse(graph), [{"x": np.zeros(1000, np.float32)}] * 5)
