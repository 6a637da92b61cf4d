"""Models that are wrong, or ask for too much, get an error that names the cause."""

import resource

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

import headrace as hr
from support import ARITHMETIC, arithmetic_inputs, assert_same, check_arithmetic, load, parse

MEGABYTE = 1 << 20


def load_model(model, **options):
    return hr.load(model.SerializeToString(), **options)


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("y = Add(x, z) z = Neg(y)", "cycle"),
        ("y = Add(x, y)", "cycle"),
        ("y = Add(x, z)", "'z' is used but never defined"),
        ("y = Neg(x) y = Abs(x)", "'y' is defined twice"),
        ("x = Neg(x) y = Abs(x)", "cycle"),
        ('y = Softmax <axis = "last"> (x)', "axis"),
        ("y = Softmax <axis = 5> (x)", "axis"),
        ("y = Transpose <perm = [0, 0]> (x)", "axis 0 is named twice"),
    ],
)
def test_a_graph_that_contradicts_itself(body, words):
    with pytest.raises(hr.ModelError, match=words):
        load(f"wrong (float[a, b] x) => (float[] y) {{ {body} }}")


def with_functions(count, body_of, call="y = example.f0(x)"):
    """Function `index` has the body `body_of(next_function)`, and the last one negates."""
    functions = [
        f'<domain: "example", opset_import: ["": 21, "example": 1]> f{index} <list> (x) => (y)'
        f" {{ {body_of(f'example.f{index + 1}') if index < count else 'y = Neg(x)'} }}"
        for index in range(count + 1)
    ]
    return parse(f"calls (float[1] x) => (float[1] y) {{ {call} }}" + " ".join(functions))


def test_functions_within_the_limits_are_expanded():
    model = load_model(with_functions(10, lambda inner: f"z = {inner}(x) y = {inner}(z)"))
    assert_same(model.run({"x": np.float32([3])})["y"], np.float32([3]))


@pytest.mark.parametrize(
    ("count", "body", "error", "words"),
    [
        (2, "y = example.f0(x)", hr.ModelError, "'f0' calls itself"),
        (60, "z = {0}(x) y = {0}(z)", hr.UnsupportedError, "more than 2000000 nodes"),
        (70, "y = {0}(x)", hr.UnsupportedError, "more than 64 deep"),
        (
            40,
            "y = If(x) <then_branch = a () => (z) {{ z = {0}(x) }},"
            " else_branch = b () => (x) {{}}>",
            hr.UnsupportedError,
            "more than 64 deep",
        ),
    ],
)
def test_functions_beyond_the_limits_are_refused(count, body, error, words):
    with pytest.raises(error, match=words):
        load_model(with_functions(count, body.format))


def test_functions_may_not_multiply_a_large_attribute():
    body = "z = {0} <list: ints = @list> (x) y = {0} <list: ints = @list> (z)"
    model = with_functions(16, body.format)
    model.graph.node[0].attribute.append(helper.make_attribute("list", range(10_000)))

    with pytest.raises(hr.UnsupportedError, match="bytes of names and attributes"):
        load_model(model)


def nested_loops(depth):
    """Each runs once, starts from the model's input, and passes on a longer value."""
    body = f"y{depth} = Concat <axis = 0> (x{depth}, x{depth})"
    for level in reversed(range(depth)):
        inner = level + 1
        body = (
            f'y{level} = Loop(one, "", x0) <body = b (int64 i{inner}, bool c{inner}, x{inner})'
            f" => (c{inner}, y{inner}) {{ {body} }}>"
        )
    return f"loops (float[1] x0) => (float[] y0) <int64 one = {{1}}> {{ {body} }}"


def test_nested_loops_may_not_take_exponential_time_to_load():
    assert_same(load(nested_loops(6)).run({"x0": np.float32([3])})["y0"], np.float32([3, 3]))
    with pytest.raises(hr.UnsupportedError, match="loops nested so deep"):
        load(nested_loops(28))


FILLED = """
filled (int64[1] size) => (float total) {
  ones = ConstantOfShape <value = float[1] {1}> (size)
  sums = CumSum(ones, zero)
  total = ReduceMax <keepdims = 0> (sums)
  zero = Constant <value_int = 0> ()
}
"""


def test_a_call_beyond_the_memory_limit_fails_and_the_model_works_on():
    model = load(FILLED, memory_limit=10 * MEGABYTE)

    for _ in range(3):
        with pytest.raises(hr.OutOfMemory, match=f"memory_limit is {10 * MEGABYTE}"):
            model.run({"size": [10 * MEGABYTE]})
        assert model.run({"size": [MEGABYTE // 2]})["total"] == MEGABYTE // 2


def test_a_queued_call_is_held_to_the_limit_too():
    with pytest.raises(hr.OutOfMemory):
        load(FILLED, memory_limit=MEGABYTE).submit({"size": [MEGABYTE]}).result()


def test_outputs_count_only_until_they_are_returned():
    model = load(ARITHMETIC, memory_limit=MEGABYTE)
    kept = [model.run(arithmetic_inputs(20_000)) for _ in range(10)]
    assert sum(array.nbytes for results in kept for array in results.values()) > 4 * MEGABYTE

    with pytest.raises(hr.OutOfMemory):
        model.run(arithmetic_inputs(50_000))


def test_the_limit_counts_what_functions_expand_to():
    model = with_functions(16, lambda inner: f"z = {inner}(x) y = {inner}(z)")
    with pytest.raises(hr.OutOfMemory, match="memory_limit"):
        load_model(model, memory_limit=10 * MEGABYTE)


def test_plans_leave_the_limit_to_the_calls():
    model = load(FILLED, memory_limit=MEGABYTE)
    for size in range(1, 3000):
        assert model.run({"size": [size]})["total"] == size
    assert model.run({"size": [MEGABYTE // 12]})["total"] == MEGABYTE // 12


def test_the_limit_stops_a_loop_that_grows():
    model = load(
        """
        grows (float[n] x) => (float[] y) <bool yes = {1}> {
          y = Loop("", yes, x) <body = b (int64 i, bool c, v) => (c, w) {
            w = Concat <axis = 0> (v, v)
          }>
        }
        """,
        memory_limit=8 * MEGABYTE,
    )
    with pytest.raises(hr.OutOfMemory):
        model.run({"x": np.float32([1])})


LARGEST = (1 << 63) - 1
WIDE = (1 << 31) - 1


def load_node(inputs, node, constants="", outputs="y", **options):
    return load(f"one ({inputs}) => ({outputs}) <{constants}> {{ {outputs} = {node} }}", **options)


@pytest.mark.parametrize(
    ("node", "constants", "shape"),
    [
        ("DFT(x)", "", (0, 1 << 36, 2)),
        ("DFT(x, n)", "int64 n = {1000000000}", (1, 4, 2)),
        ('Resize(x, "", s)', "float[3] s = {1, 1e9, 1}", (1, 2, 2)),
        ("SplitToSequence <axis = 1> (x)", "", (0, 1 << 36)),
        ("Unique <axis = 1> (x)", "", (0, 1 << 36)),
        ("CumSum(x, a)", "int64 a = {0}", (0, 1 << 36)),
    ],
)
def test_the_limit_bounds_tables_and_empty_tensors(node, constants, shape):
    model = load_node("float[] x", node, constants, memory_limit=MEGABYTE)
    with pytest.raises(hr.OutOfMemory):
        model.run({"x": np.zeros(shape, np.float32)})


def test_the_limit_bounds_views_that_repeat_their_elements():
    model = load(
        """repeats (float[33, 1] x, int64[1] size) => (float y) {
          wide = Expand(x, size) y = ReduceSum <keepdims = 0> (wide)
        }""",
        memory_limit=MEGABYTE,
    )
    x = np.ones((33, 1), np.float32)

    with pytest.raises(hr.OutOfMemory):
        model.run({"x": x, "size": [WIDE]})
    assert model.run({"x": x, "size": [1 << 18]})["y"] == 33 << 18


@pytest.mark.parametrize(
    ("inputs", "node", "outputs", "words"),
    [
        ("float[6] x", "DynamicQuantizeLinear(x)", "y, a, b, c", "has 4 outputs"),
        ("float[] x", "Tile(x)", "y", "input 1 is required"),
        ("float[1, 2, 2] x", f"LRN <size = {-LARGEST - 1}> (x)", "y", "size must be positive"),
        (
            "float[2, 2] x, int64[2] n",
            f"ReverseSequence <batch_axis = {LARGEST}> (x, n)",
            "y",
            "must be 0 and 1",
        ),
    ],
)
def test_a_node_that_cannot_be(inputs, node, outputs, words):
    with pytest.raises(hr.ModelError, match=words):
        load_node(inputs, node, outputs=outputs)


def test_a_diagonal_far_outside_the_matrix():
    model = load_node("float[a, b] x", f"EyeLike <k = {LARGEST}> (x)")
    assert_same(model.run({"x": np.ones((2, 3), np.float32)})["y"], np.zeros((2, 3), np.float32))


@pytest.mark.parametrize(("name", "dtype"), [("float", np.float32), ("double", np.float64)])
@pytest.mark.parametrize(("pool", "expected"), [("MaxPool", 63), ("AveragePool", 31.5)])
def test_a_pool_does_not_walk_its_padding(name, dtype, pool, expected):
    node = f'{pool} <kernel_shape = [{WIDE}, {WIDE}], auto_pad = "SAME_UPPER"> (x)'
    results = load_node(f"{name}[1, 1, 8, 8] x", node).run(
        {"x": np.arange(64, dtype=dtype).reshape(1, 1, 8, 8)}
    )
    assert_same(results["y"], np.full((1, 1, 8, 8), expected, dtype))


def test_a_bin_may_not_have_endless_samples():
    constants = "float[1, 4] regions = {0, 0, 1, 1}, int64[1] samples = {0}"
    node = f"RoiAlign <sampling_ratio = {1 << 40}> (x, regions, samples)"
    with pytest.raises(hr.InputError, match="16384 samples"):
        load_node("float[1, 1, 2, 2] x", node, constants).run({"x": np.ones((1, 1, 2, 2), "f4")})


def with_external_weights(folder, count, elements):
    """Adds an element of each of `count` weights, which all are one sparse file of zeros."""
    with (folder / "weights").open("wb") as file:
        file.seek(4 * elements - 4)
        file.write(np.float32(7).tobytes())

    weights = []
    for index in range(count):
        weight = TensorProto(name=f"w{index}", data_type=TensorProto.FLOAT, dims=[elements])
        weight.data_location = TensorProto.EXTERNAL
        weight.external_data.add(key="location", value="weights")
        weights.append(weight)

    picks = " ".join(f"p{index} = Gather(w{index}, x)" for index in range(count))
    total = ", ".join(f"p{index}" for index in range(count))
    model = parse(f"large (int64[n] x) => (float[n] y) {{ {picks} y = Sum({total}) }}")
    model.graph.initializer.extend(weights)
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return folder / "model.onnx"


def test_the_limit_counts_weights_as_they_are_read(tmp_path):
    path = with_external_weights(tmp_path, 10_000, 16 * MEGABYTE)
    with pytest.raises(hr.OutOfMemory, match="memory_limit"):
        hr.load(path, memory_limit=200 * MEGABYTE)


def test_a_tensor_of_more_than_two_gigabytes(tmp_path):
    elements = (1 << 29) + 1000
    model = hr.load(with_external_weights(tmp_path, 1, elements))
    assert_same(model.run({"x": [0, elements - 2, elements - 1]})["y"], np.float32([0, 0, 7]))


@pytest.mark.parametrize("limit", [0, -1])
def test_the_limit_must_be_positive(limit):
    with pytest.raises(hr.InputError, match="memory_limit must be at least 1"):
        load(ARITHMETIC, memory_limit=limit)


def test_memory_that_the_system_refuses_is_an_error_too():
    model = load(FILLED)
    usual = resource.getrlimit(resource.RLIMIT_AS)

    resource.setrlimit(resource.RLIMIT_AS, (1 << 40, usual[1]))
    try:
        with pytest.raises(hr.OutOfMemory) as caught:
            model.run({"size": [1 << 40]})
    finally:
        resource.setrlimit(resource.RLIMIT_AS, usual)

    assert isinstance(caught.value, MemoryError)
    assert model.run({"size": [5]})["total"] == 5


def test_a_path_in_any_script(tmp_path):
    folder = tmp_path / "мои модели 模型"
    folder.mkdir()
    onnx.save(parse(ARITHMETIC), folder / "a b.onnx")
    check_arithmetic(hr.load(folder / "a b.onnx"))
    assert_same(hr.load(with_external_weights(folder, 1, 4)).run({"x": [3]})["y"], np.float32([7]))
