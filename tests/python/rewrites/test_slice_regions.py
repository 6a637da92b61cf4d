"""Which nodes are sliced together, what a plan tells of that, and who may choose."""

import numpy as np
import onnx
import pytest

import headrace as hr
from image_graphs import ImageGraph
from real_models import model_path, text_pictures
from support import assert_same_results, load, minilm_inputs, parse

LAYER = """layer (float[batch, length, 4] x) => (y) {
  weights = Constant<value = float[4, 2] {1, 2, 3, 4, 5, 6, 7, 8}>()
  [product] product = MatMul(x, weights)
  [shares] y = Softmax(product)
}"""

SMOOTHING = """smoothing (float[1, 1, rows] x) => (y) {
  taps = Constant<value = float[1, 1, 3] {1, 2, 1}>()
  [first] once = Conv<pads = [1, 1]>(x, taps)
  [second] y = Conv<pads = [1, 1]>(once, taps)
}"""


def floats(*shape):
    return np.random.default_rng(0).normal(size=shape).astype(np.float32)


def sliced_kinds(model, inputs):
    return {region.kind for region in model.plan(inputs).regions if region.slice_count > 1}


def with_hints(graph, name, **hints):
    source = parse(graph)
    node = next(node for node in source.graph.node if node.name == name)
    for key, value in hints.items():
        node.attribute.append(onnx.helper.make_attribute(f"headrace.slice_{key}", value))
    return source.SerializeToString()


def test_random_image_graphs_keep_their_bits_in_tiny_slices():
    sliced = 0
    for seed in range(300):
        graph = ImageGraph(seed)
        reference = hr.load(graph.serialized(), slicing=False, threads=1)
        model = hr.load(graph.serialized(), slicing=(1 + seed % 7, 1 + seed % 3))

        for shape in [(0, 47, 8), (1, 1, 9), (3, 53, 1), (2, 47, 47), (1, 67, 33)]:
            inputs = graph.feeds(*shape)
            try:
                reference.run(inputs)
            except hr.InputError:
                # A window does not fit.
                continue
            assert_same_results(model, reference, inputs)
            sliced += "rows" in sliced_kinds(model, inputs)

    assert sliced > 600


@pytest.mark.parametrize("size", [1, 3, 8])
@pytest.mark.parametrize(
    ("name", "make_inputs", "kind"),
    [
        ("minilm", lambda: minilm_inputs(1, 37), "tokens"),
        ("ocr-detector", lambda: {"x": text_pictures(1, 224, 96)}, "rows"),
        ("ocr-recognizer", lambda: {"x": text_pictures(1, 48, 137)}, "rows"),
    ],
)
def test_one_sample_of_a_real_model_is_cut_along_another_axis(name, make_inputs, kind, size):
    inputs = make_inputs()
    model = hr.load(model_path(name), slicing=(size, 2))

    assert kind in sliced_kinds(model, inputs)
    assert_same_results(model, hr.load(model_path(name), slicing=False), inputs)


def test_tokens_are_cut_between_attentions(minilm):
    batch, *others = minilm.plan({value.name: (2, 37) for value in minilm.inputs}).regions

    assert (batch.kind, batch.extent) == ("batch", 2)
    assert [(region.kind, region.is_inner, region.extent) for region in others] == [
        ("tokens", True, 37)
    ] * 7


def test_a_node_that_mixes_ends_one_region_and_another_follows():
    graph = """centered (float[batch, 4] x) => (y) {
      zero = Constant<value = int64[1] {0}>()
      [a] a = Softmax(x)  [b] b = LogSoftmax(a)
      [mean] mean = ReduceMean(b, zero)
      [c] c = Sub(b, mean)  [d] y = Softmax(c)
    }"""
    inputs = {"x": floats(7, 4)}
    model = load(graph, slicing=(2, 2))

    batches = [region for region in model.plan(inputs).regions if region.kind == "batch"]
    assert [(region.nodes, region.slice_count) for region in batches] == [
        (["a", "b"], 4),
        (["c", "d"], 4),
    ]
    assert_same_results(model, load(graph, slicing=False), inputs)


def test_a_plan_gives_the_shapes_and_origins_of_the_regular_and_the_last_slice():
    region, inner = load(LAYER, slicing=(3, 1)).plan({"x": (7, 2, 4)}).regions
    regular, last = region.slices

    assert (region.axis, region.extent, region.slice_count, region.window) == (0, 7, 3, 1)
    assert (region.bytes_per_index, region.shared_bytes) == (2 * (4 + 2) * 4, 4 * 2 * 4)
    assert (regular.origins, last.origins) == ([0, 3], [6])
    assert [node.outputs[0].shape for node in regular.nodes] == [(3, 2, 2)] * 2
    assert [operand.shape for operand in last.nodes[0].inputs] == [(1, 2, 4), (4, 2)]
    assert (inner.axis, inner.extent, inner.slice_count, inner.slices) == (1, 2, 1, [])


def test_a_slice_of_tokens_is_stored_with_the_strides_of_the_whole():
    inner = load(LAYER, slicing=(3, 1)).plan({"x": (2, 7, 4)}).regions[1]
    operand = inner.slices[0].nodes[0].inputs[0]
    assert (operand.shape, operand.strides) == ((2, 3, 4), (28, 4, 1))


def test_with_halos_the_first_slice_has_shapes_of_its_own():
    (region,) = load(SMOOTHING, slicing=(4, 1)).plan({"x": (1, 1, 18)}).regions

    def rows(slices):
        return [(node.inputs[0].shape[2], node.outputs[0].shape[2]) for node in slices.nodes]

    assert [slices.origins for slices in region.slices] == [[0], [4, 8], [12], [16]]
    assert rows(region.slices[0]) == [(6, 5), (5, 4)]
    assert rows(region.slices[1]) == [(8, 6), (6, 4)]
    assert rows(region.slices[-1]) == [(4, 3), (3, 2)]


def test_rows_that_lie_wholly_in_padding_are_not_cut_off():
    graph = SMOOTHING.replace("pads = [1, 1]", "pads = [9, 9]")
    inputs = {"x": floats(1, 1, 11)}
    assert_same_results(load(graph, slicing=(2, 2)), load(graph, slicing=False), inputs)


def test_slices_compute_only_the_outputs_that_are_requested():
    graph = """lookup (int64[count] indices) => (found, doubled) {
      table = Constant<value = float[2] {1, 2}>()
      doubled = Add(indices, indices)
      found = Gather(table, doubled)
    }"""
    model = load(graph, slicing=(2, 2))
    inputs = {"indices": np.arange(5)}

    assert sliced_kinds(model, inputs) == {"batch"}
    assert model.run(inputs, ["doubled"])["doubled"].tolist() == [0, 2, 4, 6, 8]
    with pytest.raises(hr.InputError):
        model.run(inputs)


def test_memory_does_not_grow_with_the_rows():
    model = load(SMOOTHING, threads=1)
    small, large = (model.plan({"x": (1, 1, rows)}).arena_bytes for rows in (10**8, 10**9))
    assert large < 1.1 * small < 100e6


def test_a_function_picks_from_k_b_and_the_extent():
    seen = []

    def halves(k, b, extent):
        seen.append((k, b, extent))
        return (extent + 1) // 2, 1

    inputs = {"x": floats(6, 1, 4)}
    model = load(LAYER, slicing=halves)

    assert model.plan(inputs).regions[0].slice_size == 3
    assert_same_results(model, load(LAYER, slicing=False), inputs)
    assert seen == [(24, 32, 6)]


@pytest.mark.parametrize(
    ("choice", "message"),
    [((0, 1), "at least 1"), (4, "a size and a window"), ((2.5, 1), "a size and a window")],
)
def test_a_function_must_return_two_positive_integers(choice, message):
    with pytest.raises(hr.InputError, match=message):
        load(LAYER, slicing=lambda k, b, extent: choice).run({"x": floats(6, 1, 4)})


def test_an_exception_in_the_function_reaches_the_caller():
    model = load(LAYER, slicing=lambda k, b, extent: (1 // (extent - 6) + 2, 1))
    inputs = {"x": floats(6, 1, 4)}

    with pytest.raises(ZeroDivisionError):
        model.run(inputs)
    with pytest.raises(ZeroDivisionError):
        model.submit(inputs).result()
    assert model.run({"x": floats(7, 1, 4)})["y"].shape == (7, 1, 2)


def test_attributes_state_the_axis_k_and_b():
    graph = "heads (float[1, heads, length, 4] x) => (y) { [a] a = Softmax(x) [b] y = Neg(a) }"
    inputs = {"x": floats(1, 5, 7, 4)}
    model = hr.load(with_hints(graph, "b", axis=-2, k=1000, b=77), slicing=(2, 1))
    (region,) = model.plan(inputs).regions

    assert load(graph).plan(inputs).regions[0].axis == 1
    assert (region.axis, region.nodes) == (2, ["a", "b"])
    assert (region.bytes_per_index, region.shared_bytes) == (1000, 77)
    assert_same_results(model, load(graph, slicing=False), inputs)


def test_a_stated_k_steers_the_built_in_tuner():
    inputs = {"x": floats(8, 1, 4)}
    assert sliced_kinds(load(LAYER), inputs) == set()
    assert sliced_kinds(hr.load(with_hints(LAYER, "shares", axis=0, k=2**30)), inputs) == {"batch"}


@pytest.mark.parametrize(("samples", "size"), [(16, 2), (18, 3)])
def test_the_built_in_tuner_gives_the_threads_equal_shares(samples, size):
    # Three samples are the most that each of two threads can afford.
    model = hr.load(with_hints(LAYER, "shares", axis=0, k=10 << 20, b=2**30), threads=2)
    assert model.plan({"x": floats(samples, 1, 4)}).regions[0].slice_size == size


@pytest.mark.parametrize(
    ("hints", "message"),
    [
        ({"axis": 2}, "'shares'.*cannot be sliced along axis 2"),
        ({"axis": 7}, "'shares'.*cannot be sliced along axis 7"),
        ({"k": -1}, "'shares'.*counts bytes"),
    ],
)
def test_an_attribute_that_cannot_hold_is_refused(hints, message):
    with pytest.raises(hr.ModelError, match=message):
        hr.load(with_hints(LAYER, "shares", **hints))
