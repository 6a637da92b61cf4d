import numpy as np
import pytest

import headrace as hr
from awkward_data import awkward
from graphs import random_graph
from placements import check_placement_changes_no_bits
from reference import check_against_reference
from support import assert_same

# Two have the same element count, and the first comes back.
SHAPES = [(2, 3), (1, 1), (3, 2), (1, 70), (5, 17), (2, 3)]


@pytest.mark.parametrize("seed", range(400))
def test_a_random_graph_agrees_with_the_reference(seed):
    graph, model = random_graph(seed)
    check_against_reference(model, [graph.feeds(*shape) for shape in SHAPES])


@pytest.mark.parametrize("seed", range(500, 600))
def test_the_rewrites_keep_a_finite_result_finite(seed):
    graph, model = random_graph(seed)
    plain, rewritten = (hr.load(model.SerializeToString(), optimize=on) for on in (False, True))

    for shape in SHAPES:
        inputs = {
            name: awkward(graph.random, x.shape, x.dtype) for name, x in graph.feeds(*shape).items()
        }
        expected = plain.run(inputs)
        for name, result in rewritten.run(inputs).items():
            assert np.isfinite(result)[np.isfinite(expected[name])].all(), name


@pytest.mark.parametrize("seed", range(400, 500))
def test_strides_threads_and_requests_change_no_bits(seed):
    graph, model = random_graph(seed)
    inputs = graph.feeds(3, 150)
    expected = hr.load(model.SerializeToString(), threads=1).run(inputs)

    engine = hr.load(model.SerializeToString())
    strided = {name: np.flip(np.asfortranarray(np.flip(x))) for name, x in inputs.items()}
    for name, result in engine.run(strided).items():
        assert_same(result, expected[name])
        assert_same(engine.run(inputs, [name])[name], expected[name])


@pytest.mark.parametrize("seed", range(200))
def test_streams_and_devices_change_no_bits(seed):
    graph, model = random_graph(seed)
    check_placement_changes_no_bits(model, [graph.feeds(*shape) for shape in SHAPES], seed)
