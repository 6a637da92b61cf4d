import pytest

import headrace as hr
from gpu import check_against_cpu
from graphs import random_graph
from image_graphs import ImageGraph
from reference import assert_close, load_reference

# Shapes come back, so that recordings are made and replayed with other data.
SHAPES = [(2, 3), (1, 1), (2, 3), (1, 70), (5, 17), (2, 3), (2, 3), (2, 3)]


@pytest.mark.parametrize("seed", range(200))
def test_a_random_graph_agrees_with_the_reference(seed):
    graph, model = random_graph(seed)
    options = [{}, {"optimize": False}, {"streams": 3}, {"streams": 1}][seed % 4]
    engine = hr.load(model.SerializeToString(), device="cuda", **options)
    reference = load_reference(model.SerializeToString())

    for shape in SHAPES:
        inputs = graph.feeds(*shape)
        results = engine.run(inputs).items()
        for (name, actual), expected in zip(results, reference.run(None, inputs), strict=True):
            assert_close(actual, expected, name)


@pytest.mark.parametrize("seed", range(150))
def test_a_random_network_of_windows_agrees_with_the_cpu(seed):
    graph = ImageGraph(seed)
    calls = [graph.feeds(*shape) for shape in [(2, 37, 20), (1, 40, 33), (1, 40, 33)]]
    check_against_cpu(graph.serialized(), calls)
