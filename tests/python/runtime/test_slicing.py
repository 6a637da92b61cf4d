import numpy as np
import pytest

import headrace as hr
from graphs import random_graph
from real_models import magika_inputs, model_path, text_pictures
from support import ROOT, assert_same, assert_same_results, load, minilm_inputs

# Each gives `y` from `x` [batch, 4]. The constants are there for those that want them.
CONSTANTS = """
zero = Constant<value = int64[1] {0}>()
one = Constant<value = int64[1] {1}>()
last = Constant<value = int64[1] {-1}>()
batch = Shape<end = 1>(x)
"""

MIXING = {
    "a mean": "mean = ReduceMean(x, zero) y = Sub(x, mean)",
    "a softmax": "y = Softmax<axis = 0>(x)",
    "a running sum": "y = CumSum(x, zero)",
    "one scale": "q, scale, point = DynamicQuantizeLinear(x) y = DequantizeLinear(q, scale, point)",
    "a reshape across": """
        shape = Concat<axis = 0>(last, batch) wide = Reshape(x, shape) y = Transpose(wide)""",
    "pairs of samples": """
        shape = Constant<value = int64[2] {-1, 8}>() doubled = Concat<axis = 0>(x, x)
        pairs = Reshape(doubled, shape) y = Softmax(pairs)""",
    "a merge with the batch inside": """
        turned = Transpose(x) flat = Reshape(turned, last)
        shape = Shape(x) y = Reshape(flat, shape)""",
    "a reversal": """
        start = Constant<value = int64[1] {-1000}>() y = Slice(x, last, start, zero, last)""",
    "a shift": "pads = Concat<axis = 0>(one, zero, last, zero) y = Pad(x, pads)",
    "the size as a number": "count = Cast<to = 1>(batch) y = Div(x, count)",
    "the size as an index": """
        end = Add(batch, one) row = Constant<value = float[1, 12] {0,1,2,3,4,5,6,7,8,9,10,11}>()
        item = Slice(row, batch, end, one) y = Add(x, item)""",
    "the position as a number": """
        first = Squeeze(zero, zero) count = Squeeze(batch, zero) step = Squeeze(one, zero)
        range = Range(first, count, step) column = Unsqueeze(range, one)
        position = Cast<to = 1>(column) y = Add(x, position)""",
    "a product with itself": "turned = Transpose(x) pairs = MatMul(x, turned) y = MatMul(pairs, x)",
    "a lookup among samples": "best = ArgMax<axis = 1, keepdims = 0>(x) y = Gather(x, best)",
    "indices into the whole": """
        image = Unsqueeze(x, one) top, y = MaxPool<kernel_shape = [2]>(image)""",
}


def slice_count(model, inputs):
    return max((region.slice_count for region in model.plan(inputs).regions), default=1)


@pytest.mark.parametrize("kind", MIXING)
def test_a_graph_that_mixes_samples_stays_right(kind):
    graph = f"mixing (float[batch, 4] x) => (y) {{ {CONSTANTS} {MIXING[kind]} }}"
    inputs = {"x": np.random.default_rng(0).normal(size=(7, 4)).astype(np.float32)}
    assert_same_results(load(graph, slicing=(2, 2)), load(graph, slicing=False), inputs)


def test_random_graphs_keep_their_bits_in_tiny_slices():
    sliced = 0
    for seed in range(400):
        graph, source = random_graph(seed)
        reference = hr.load(source.SerializeToString(), slicing=False, threads=1)
        model = hr.load(source.SerializeToString(), slicing=(1 + seed % 3, 1 + seed % 4))

        for shape in [(7, 3), (1, 5), (0, 2), (5, 17)]:
            inputs = graph.feeds(*shape)
            try:
                reference.run(inputs)
            except hr.InputError:
                # Some graphs cannot take an empty batch.
                assert shape[0] == 0
                continue
            assert_same_results(model, reference, inputs)
        sliced += slice_count(model, inputs) > 1

    assert sliced > 300


def test_a_batch_that_is_merged_with_later_axes_is_still_cut():
    graph = """rows (float[batch, length, 4] x) => (y) {
      flat = Constant<value = int64[2] {-1, 4}>()
      rows = Reshape(x, flat)
      shares = Softmax(rows)
      weights = LogSoftmax(shares)
      shape = Shape(x)
      y = Reshape(weights, shape)
    }"""
    inputs = {"x": np.random.default_rng(0).normal(size=(7, 3, 4)).astype(np.float32)}
    model = load(graph, slicing=(2, 2))

    assert slice_count(model, inputs) == 4
    assert_same_results(model, load(graph, slicing=False), inputs)


def test_an_operand_is_cut_or_broadcast_by_its_real_size():
    graph = """add (float[batch, 3] x, float[3, batch] z) => (y) {
      turned = Transpose(z) sum = Add(x, turned) y = Softmax(sum)
    }"""
    model, reference = load(graph, slicing=(2, 2)), load(graph, slicing=False)
    random = np.random.default_rng(0)

    for rows, columns in [(5, 5), (5, 1), (1, 5)]:
        inputs = {
            "x": random.normal(size=(rows, 3)).astype(np.float32)[::-1],
            "z": random.normal(size=(3, columns)).astype(np.float32),
        }
        assert slice_count(model, inputs) == 3
        assert_same_results(model, reference, inputs)

    with pytest.raises(hr.InputError):
        model.run({"x": np.zeros((4, 3), np.float32), "z": np.zeros((3, 2), np.float32)})


@pytest.mark.parametrize(
    ("name", "make_inputs"),
    [
        ("minilm", lambda: minilm_inputs(7, 19)),
        ("ocr-detector", lambda: {"x": text_pictures(3, 64, 96)}),
        ("ocr-recognizer", lambda: {"x": text_pictures(3, 48, 160)}),
        ("magika", lambda: magika_inputs(sorted((ROOT / "docs").glob("*.md"))[:3])),
    ],
)
def test_a_sample_has_the_same_bits_alone_and_in_any_slice(name, make_inputs):
    inputs = make_inputs()
    reference = hr.load(model_path(name), slicing=False, threads=1)
    whole = reference.run(inputs)

    for slicing in (True, (1, 8), (2, 2)):
        assert_same_results(hr.load(model_path(name), slicing=slicing), reference, inputs)
    for output, alone in reference.run({key: value[2:3] for key, value in inputs.items()}).items():
        assert_same(alone, whole[output][2:3])


def test_memory_does_not_grow_with_the_batch(minilm):
    def plan(batch, length):
        return minilm.plan({value.name: (batch, length) for value in minilm.inputs})

    assert plan(1280, 256).arena_bytes == plan(128, 256).arena_bytes < 100e6
    assert plan(2, 8).regions[0].slice_count == 1


def test_sizes_below_one_are_refused():
    for slicing in [(0, 1), (1, 0)]:
        with pytest.raises(hr.InputError, match="at least 1"):
            load("same (float[n] x) => (y) { y = Neg(x) }", slicing=slicing)
