"""Graphs far larger than real ones. Work that grew with the square of these would never end."""

import threading

import numpy as np
import pytest
from onnx import TensorProto, helper

import headrace as hr
from support import assert_same, assert_same_results

SQUARE = np.float32([[1, 2], [3, 4]])


def model_of(nodes):
    """From `v0` to the last node's output."""
    start = helper.make_tensor_value_info("v0", TensorProto.FLOAT, ["a", "b"])
    end = helper.make_tensor_value_info(nodes[-1].output[0], TensorProto.FLOAT, None)
    graph = helper.make_graph(nodes, "large", [start], [end])
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)]).SerializeToString()


def chain(length, *kinds, others=(), **attributes):
    return [
        helper.make_node(
            kinds[index % len(kinds)], [f"v{index}", *others], [f"v{index + 1}"], **attributes
        )
        for index in range(length)
    ]


def run_on_a_small_stack(nodes, value):
    data = model_of(nodes)
    results = []

    usual = threading.stack_size(512 << 10)
    thread = threading.Thread(
        target=lambda: results.extend(hr.load(data).run({"v0": value}).values())
    )
    thread.start()
    threading.stack_size(usual)
    thread.join()
    return results[0]


def test_a_long_chain_needs_no_deep_stack():
    nodes = chain(100_000, "Neg", "Softmax", "Abs", "Transpose")
    result = run_on_a_small_stack(nodes, np.ones((2, 2), np.float32))
    assert_same(result, np.full((2, 2), 0.5, np.float32))


def test_a_chain_of_views():
    assert_same(run_on_a_small_stack(chain(50_001, "Transpose"), SQUARE), SQUARE.T)


def test_a_chain_of_pieces_that_each_lie_in_the_next():
    nodes = chain(20_000, "Concat", others=["v0"], axis=0)
    assert_same(run_on_a_small_stack(nodes, SQUARE), np.tile(SQUARE, (20_001, 1)))


def test_a_node_with_many_inputs():
    nodes = chain(20_000, "Neg")
    nodes.append(helper.make_node("Concat", [node.output[0] for node in nodes], ["all"], axis=1))
    assert_same(run_on_a_small_stack(nodes, SQUARE), np.tile(np.hstack([-SQUARE, SQUARE]), 10_000))


def model_of_many(count, last_node=None):
    """The softmax of each of many inputs, or what the last node makes of them all."""
    sources, results = ([f"{letter}{index}" for index in range(count)] for letter in "xy")
    nodes = [helper.make_node("Softmax", [x], [y]) for x, y in zip(sources, results, strict=True)]
    if last_node:
        nodes.append(helper.make_node(last_node, results, ["all"]))

    inputs, outputs = (
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, [2]) for name in names]
        for names in (sources, ["all"] if last_node else results)
    )
    data = helper.make_model(helper.make_graph(nodes, "wide", inputs, outputs)).SerializeToString()
    return data, sources, results


def test_many_inputs_outputs_buffers_and_variables():
    data, sources, results = model_of_many(30_000)
    given = np.float32([[0, -np.inf], [-np.inf, 0]] * 15_000)
    filled = np.zeros_like(given)
    inputs, buffers = (
        dict(zip(sources, given, strict=True)),
        dict(zip(results, filled, strict=True)),
    )

    model = hr.load(data, state=dict(zip(sources, results, strict=True)))
    model.run(inputs, results, out=buffers)
    assert_same(filled, np.exp(given))
    assert_same(model.session[sources[-1]], filled[-1])

    with pytest.raises(hr.InputError, match="'y7' overlaps input 'x12345'"):
        model.run(inputs, results, out={**buffers, "y7": given[12_345]})


def test_many_values_that_are_all_alive_at_once():
    data, sources, _ = model_of_many(30_000, "Sum")
    given = np.float32([[0, -np.inf], [0, 0], [0, 0]] * 10_000)
    result = hr.load(data).run(dict(zip(sources, given, strict=True)))["all"]
    assert result.tolist() == [20_000, 10_000]


def test_slices_end_early_in_a_long_graph_and_change_no_bits():
    data = model_of(chain(12_000, "Softmax"))
    sliced = hr.load(data, slicing=(1, 2))

    assert [region.slice_count for region in sliced.plan({"v0": SQUARE}).regions] == [2] * 5
    assert_same_results(sliced, hr.load(data, slicing=False), {"v0": SQUARE})


def shapes_that_depend_on_data(count):
    nodes = []
    for index in range(count):
        nodes.append(helper.make_node("NonZero", [f"v{index}"], [f"n{index}"]))
        nodes.append(helper.make_node("Cast", [f"n{index}"], [f"v{index + 1}"], to=1))
    return nodes


def test_many_shapes_in_a_row_may_depend_on_data():
    result = run_on_a_small_stack(shapes_that_depend_on_data(256), np.float32([[0, 0], [0, 0]]))
    assert_same(result, np.zeros((2, 0), np.float32))


def test_but_not_without_end():
    with pytest.raises(hr.UnsupportedError, match="at most 256 times"):
        hr.load(model_of(shapes_that_depend_on_data(300)))


@pytest.mark.parametrize("megabytes", [1, 12, 30])
def test_the_graph_counts_against_the_memory_limit(megabytes):
    data = model_of(chain(20_000, "Softmax"))
    with pytest.raises(hr.OutOfMemory, match="memory_limit"):
        hr.load(data, memory_limit=megabytes << 20)


def test_and_fits_a_limit_that_is_a_little_above_what_it_takes():
    model = hr.load(model_of(chain(20_000, "Softmax")), memory_limit=100 << 20)
    assert model.run({"v0": np.ones((1, 2), np.float32)})["v20000"].tolist() == [[0.5, 0.5]]
