"""That each rewrite fires where it should. The random graphs check that it does so nowhere else."""

import numpy as np
import onnx
import pytest

import graphs
import headrace as hr
from reference import check_against_reference
from support import load, parse

VIEWS = ("Dimensions", "Expand", "Range", "Reshape", "Squeeze", "Transpose", "Unsqueeze")


@pytest.fixture
def operators(inspect):
    """What is left to compute after the rewrites."""

    def run(model):
        counts = inspect(model)["operators"]["rewritten"]
        return {name: count for name, count in counts.items() if name not in VIEWS}

    return run


def build(block, seed, **choices):
    graph = graphs.Builder(seed, **choices)
    return graph, graph.model([block(graph, graph.input(("B", "T", 8)))])


@pytest.mark.parametrize("seed", range(16))
def test_every_spelling_of_gelu_is_the_one_function(seed):
    graph, model = build(graphs.gelu, seed)
    approximate = "tanh" if any(node.op_type == "Tanh" for node in model.graph.node) else "none"
    builtin = load(f'g (float[] x) => (float[] y) {{ y = Gelu<approximate="{approximate}">(x) }}')

    inputs = graph.feeds(4, 50)
    (result,) = hr.load(model.SerializeToString()).run(inputs).values()
    np.testing.assert_array_equal(result, builtin.run({"x": inputs["input_0"]})["y"])


@pytest.mark.parametrize("seed", range(16))
def test_every_spelling_of_a_norm_is_one_node(operators, seed):
    assert operators(build(graphs.norm, seed)[1]) == {"Normalize": 1}


@pytest.mark.parametrize("scaling", ["Div", "Mul", "operands", "capped", "none"])
@pytest.mark.parametrize("mask", ["none", "padding", "expanded", "full", "select", "causal"])
def test_attention_is_fused_with_any_scale_and_mask(operators, scaling, mask):
    graph, model = build(graphs.attention, 0, scaling=scaling, mask=mask)
    left = operators(model)

    assert (left["Attention"], left["MatMul"]) == (1, 3)
    assert "Softmax" not in left
    check_against_reference(model, [graph.feeds(2, 9), graph.feeds(1, 100)])


@pytest.mark.parametrize("mask", ["none", "padding", "expanded", "select", "causal"])
def test_attention_takes_memory_linear_in_length(mask):
    graph, model = build(graphs.attention, 0, mask=mask)
    engine = hr.load(model.SerializeToString())

    def arena_bytes(length):
        return engine.plan(
            {name: x.shape for name, x in graph.feeds(1, length).items()}
        ).arena_bytes

    assert arena_bytes(16384) <= 9 * arena_bytes(2048)


def test_a_relative_bias_and_a_mask_are_not_added_for_each_sample_and_head():
    model = parse("""g (float[B, 4, T, 8] q, float[T, T, 4] relative, float[B, 1, 1, T] mask)
            => (float[B, 4, T, 8] y) {
        bias = Transpose<perm = [2, 0, 1]>(relative)  both = Add(bias, mask)
        k = Transpose<perm = [0, 1, 3, 2]>(q)  product = MatMul(q, k)  scores = Add(product, both)
        weights = Softmax(scores)  y = MatMul(weights, q) }""")
    shapes = {"q": (16, 4, 200, 8), "relative": (200, 200, 4), "mask": (16, 1, 1, 200)}
    random = np.random.default_rng(0)
    inputs = {name: random.standard_normal(shape, np.float32) for name, shape in shapes.items()}

    check_against_reference(model, [inputs])
    engine = hr.load(model.SerializeToString(), slicing=False, threads=1)
    assert engine.plan(shapes).arena_bytes < 2 * inputs["relative"].nbytes


def test_casts_of_float16_to_itself_leave_attention_fused():
    engine = load("""g (float16[N, 8] q, float16[8, N] k) => (float16[N, 8] y) {
        product = MatMul(q, k)  scores = Cast<to = 10>(product)
        softmax = Softmax(scores)  weights = Cast<to = 10>(softmax)  y = MatMul(weights, q) }""")

    def arena_bytes(length):
        return engine.plan({"q": (length, 8), "k": (8, length)}).arena_bytes

    assert arena_bytes(16384) <= 9 * arena_bytes(2048)


def test_a_bias_an_activation_and_a_residual_are_one_epilogue(operators):
    def block(graph, x):
        return graph.node("Add", graphs.gelu(graph, graphs.dense(graph, x, 8)), x)

    assert operators(build(block, 0)[1]) == {"MatMul": 1}


def test_an_addend_that_may_be_larger_is_no_epilogue(operators):
    _, model = build(graphs.dense, 0, dense_open_addend=True)
    assert operators(model) == {"MatMul": 1, "Pointwise": 1}


def test_constants_fold_and_duplicate_and_dead_nodes_go(operators):
    model = parse("""g (float[n, 2] x) => (float[n, 2] y) <float[2] c = {1, 2}> {
      folded = Softmax(c)
      first = Softmax(x)
      second = Softmax(x)
      dead = LogSoftmax(x)
      y = Sum(first, second, folded)
    }""")
    assert operators(model) == {"Softmax": 1, "Pointwise": 1}


def test_a_size_is_read_without_computing_its_tensor(operators):
    model = parse("""g (float[n, m] x) => (int64[2] y) <int64[1] two = {2}> {
      unread = Softmax(x)
      doubled = Concat<axis = 0>(unread, unread)
      sizes = Shape(doubled)
      y = Div(sizes, two)
    }""")
    assert operators(model) == {}
    check_against_reference(model, [{"x": np.zeros(s, np.float32)} for s in [(3, 5), (4, 1)]])


def test_a_computed_zero_in_a_reshape_is_never_misread():
    graph = """g (float[a, b] x) => (float[] y) <int64[2] order = {1, 0}> {
      sizes = Shape(x)
      swapped = Gather(sizes, order)
      y = Reshape(x, swapped)
    }"""
    assert load(graph).run({"x": np.zeros((0, 0), np.float32)})["y"].shape == (0, 0)

    # With [2, 0] the target is [0, 2], which ONNX reads as [2, 2].
    for optimize in (False, True):
        with pytest.raises(hr.InputError, match="cannot be reshaped"):
            load(graph, optimize=optimize).run({"x": np.zeros((2, 0), np.float32)})


def test_minilm_is_left_with_its_essentials(inspect, minilm_path):
    report = inspect(minilm_path)
    left = report["operators"]["rewritten"]
    assert (left["MatMul"], left["Attention"], left["Normalize"], left["Pointwise"]) == (
        36,
        6,
        13,
        2,
    )

    kernels = {stage["name"]: stage["kernels"] for stage in report["stages"]}
    assert kernels["load"]["pack_matrix"] == 36
    assert "pack_matrix" not in kernels["run"]


def test_an_attribute_that_is_nan_equals_no_number():
    epsilons = [np.nan, 0.5, np.nan, 2.0, 0.5]
    nodes = [
        onnx.helper.make_node("LayerNormalization", ["x", "gain"], [f"y{index}"], epsilon=epsilon)
        for index, epsilon in enumerate(epsilons)
    ]
    model = parse("g (float[2] x, float[2] gain) => (y0, y1, y2, y3, y4) {}")
    model.graph.node.extend(nodes)

    x = np.array([-1, 1], np.float32)
    results = hr.load(model.SerializeToString()).run({"x": x, "gain": np.ones(2, np.float32)})
    for result, epsilon in zip(results.values(), epsilons, strict=True):
        np.testing.assert_allclose(result, x / np.sqrt(1 + epsilon), rtol=1e-6)
