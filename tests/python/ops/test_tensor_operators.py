"""What the conformance cases leave out: changing, empty and strided inputs, and bad indices."""

import numpy as np
import pytest

import headrace as hr
from reference import assert_close, check_against_reference
from single_node import run_node
from support import assert_same, load, parse

RANDOM = np.random.default_rng(0)


def floats(*shape):
    return RANDOM.standard_normal(shape[::-1]).astype(np.float32).T


@pytest.mark.parametrize("mode", ["constant", "reflect", "edge", "wrap"])
def test_pad_crops_first_and_then_pads(mode):
    model = load(
        f'g (float[] x, int64[] pads) => (float[] y) {{ y = Pad<mode="{mode}">(x, pads) }}'
    )

    for _ in range(100):
        x = floats(*RANDOM.integers(3, 6, RANDOM.integers(1, 4)))
        pads = RANDOM.integers(-1, 8, (2, x.ndim))
        kept = x[tuple(slice(int(a < 0), -1 if b < 0 else None) for a, b in pads.T)]
        expected = np.pad(kept, np.maximum(pads.T, 0), mode)
        assert_same(model.run({"x": x, "pads": pads.ravel()})["y"], np.ascontiguousarray(expected))


@pytest.mark.parametrize(
    "equation",
    ["ij,jk", "bhqd,bhkd->bhqk", "...i,...i->...", "ii,i->i", "ij,jk,kl->li", "iij->j", "i,j"],
)
@pytest.mark.parametrize("sizes", [(2, 3, 4, 5), (1, 1, 1, 1), (3, 0, 2, 1)])
def test_einsum(equation, sizes):
    terms = equation.partition("->")[0].replace("...", "ab").split(",")
    arrays = [floats(*(sizes[ord(label) % 4] for label in term)) for term in terms]
    inputs = {f"x{index}": array for index, array in enumerate(arrays)}

    declared = ", ".join(f"float[{','.join('?' * x.ndim)}] {name}" for name, x in inputs.items())
    node = f'y = Einsum<equation = "{equation}">({", ".join(inputs)})'
    result = load(f"g ({declared}) => (float[] y) {{ {node} }}").run(inputs)["y"]
    assert_close(result, np.asarray(np.einsum(equation, *arrays)))


@pytest.mark.parametrize(
    ("node", "expected"),
    [
        ("Tile(x, repeats)", lambda x: np.tile(x, (2, 3))),
        ("Trilu(x)", np.triu),
        ("Trilu<upper = 0>(x, one)", lambda x: np.tril(x, 1)),
        ("EyeLike<k = -1>(x)", lambda x: np.eye(*x.shape, -1, np.float32)),
        ("CumSum(x, one)", lambda x: x.cumsum(1)),
        ("ReduceL2<keepdims = 0>(x, last)", lambda x: np.sqrt((x * x).sum(1))),
        ("ReduceLogSumExp<keepdims = 0>(x, last)", lambda x: np.logaddexp.reduce(x, 1)),
    ],
)
def test_changing_and_empty_shapes(node, expected):
    constants = "int64[2] repeats = {2, 3}, int64 one = {1}, int64[1] last = {1}"
    model = load(f"g (float[] x) => (float[] y) <{constants}> {{ y = {node} }}")

    for shape in [(3, 4), (4, 3), (0, 2), (2, 0), (1, 1)]:
        x = floats(*shape) * 100
        assert_close(model.run({"x": x})["y"], expected(x))


@pytest.mark.parametrize(
    "node", ["GatherElements(x, at)", "GatherND(x, at)", "ScatterElements(x, at, x)"]
)
@pytest.mark.parametrize("index", [2, -3, 2**62])
def test_an_index_out_of_range_is_named(node, index):
    model = load(f"g (float[2, 2] x, int64[2, 2] at) => (float[] y) {{ y = {node} }}")
    with pytest.raises(hr.InputError, match=f"node 'y' .*index {index} is out of range"):
        model.run({"x": floats(2, 2), "at": [[0, 1], [1, index]]})


@pytest.mark.parametrize("exclusive", [0, 1])
@pytest.mark.parametrize("reverse", [0, 1])
def test_running_sums_of_neighbouring_lines(exclusive, reverse):
    x = RANDOM.integers(-99, 99, (2, 5, 37))
    expected = (np.flip(np.flip(x, 1).cumsum(1), 1) if reverse else x.cumsum(1)) - exclusive * x
    actual = run_node("CumSum", x, np.array(1), exclusive=exclusive, reverse=reverse)
    assert_same(actual, expected)


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("count", [1, 2, 7, 40])
def test_ties_rank_by_their_places(axis, count):
    model = load(f"""g (float[40, 41] x) => (int64[] high, int64[] low, int64[] last)
        <int64[1] k = {{{count}}}> {{
      a, high = TopK<axis = {axis}>(x, k)
      b, low = TopK<axis = {axis}, largest = 0>(x, k)
      last = ArgMax<axis = {axis}, keepdims = 0, select_last_index = 1>(x)
    }}""")
    x = RANDOM.integers(0, 12, (40, 41)).astype(np.float32)
    results = model.run({"x": x})

    assert_same(results["high"], np.argsort(-x, axis, kind="stable").take(range(count), axis))
    assert_same(results["low"], np.argsort(x, axis, kind="stable").take(range(count), axis))
    assert_same(results["last"], np.argsort(x, axis, kind="stable").take(-1, axis))


def test_nan_ranks_as_in_numpy():
    model = load("""g (float[n] x) => (int64[1] high, int64[1] low, int64[2] top)
        <int64[1] k = {2}> {
      high = ArgMax(x)
      low = ArgMin(x)
      values, top = TopK(x, k)
    }""")
    results = model.run({"x": [1, np.nan, 3, np.nan, -1]})
    assert [values.tolist() for values in results.values()] == [[1], [1], [1, 3]]


def test_half_precision_computes_in_float32_but_an_explicit_cast_rounds():
    model = load("""g (float16[n] x) => (float16[n] back, float[n] seen) {
      square = Mul(x, x)
      back = Div(square, x)
      seen = Cast<to = 1>(square)
    }""")
    results = model.run({"x": np.array([1000, 3], np.float16)})
    assert [values.tolist() for values in results.values()] == [[1000, 3], [np.inf, 9]]


@pytest.mark.parametrize("constants", [[], [1, 2]])
@pytest.mark.parametrize("addend", [(3, 4), (2, 1, 4)])
def test_gemm_does_not_broadcast_its_product(addend, constants):
    inputs = [np.ones(shape, np.float32) for shape in [(1, 2), (2, 4), addend]]
    with pytest.raises(hr.Error, match="the product plus C"):
        run_node("Gemm", *inputs, constants=constants)


def place_patterns():
    """Places in a [4, 5] matrix: runs that join, and repeats, which do not."""
    rows, columns = np.mgrid[1:3, 0:5]
    yield np.stack([rows, columns], -1)
    yield np.stack([rows, columns - 5], -1)[:, 1:4]
    yield np.array([[0, 1], [0, 2], [0, 1], [0, 2], [0, 3], [3, 4]])
    yield np.array([[1], [2], [0], [2]])
    yield np.zeros((0, 2), np.int64)


@pytest.mark.parametrize("constants", [[], [1]])
@pytest.mark.parametrize("places", list(place_patterns()))
def test_blocks_are_picked_in_order_whether_or_not_the_indices_are_known(places, constants):
    x = floats(4, 5)
    picked = tuple(np.moveaxis(places, -1, 0))
    updates = floats(*x[picked].shape)

    replaced, added = x.copy(), x.copy()
    replaced[picked] = updates
    np.add.at(added, picked, updates)

    assert_same(run_node("GatherND", x, places, constants=constants), x[picked])
    assert_same(run_node("ScatterND", x, places, updates, constants=constants), replaced)
    assert_same(
        run_node("ScatterND", x, places, updates, constants=constants, reduction="add"), added
    )


def test_constant_indices_follow_the_shape_of_each_call():
    model = load("""g (float[m, n] x) => (float[] y) <int64[2, 2] at = {-2, -1, 0, 2}> {
      y = GatherElements<axis = 1>(x, at)
    }""")
    for x in [floats(2, 3), floats(2, 7), floats(2, 3)]:
        assert_same(model.run({"x": x})["y"], np.array([x[0, -2:], x[1, [0, 2]]]))

    with pytest.raises(hr.InputError, match=r"node 'y' .*index 2 is out of range"):
        model.run({"x": floats(2, 2)})


def test_constant_indices_that_are_expanded_for_a_call_are_not_recorded_in_each():
    model = load("""g (float[k, m, n] x) => (float[] y) <int64[1, 3] row = {2, 0, 1}> {
      sizes = Shape(x)
      at = Expand(row, sizes)
      y = GatherElements<axis = 2>(x, at)
    }""")
    x = floats(20, 30, 3)
    events = []

    result = model.run({"x": x}, observer=events.append)["y"]
    assert_same(result, np.ascontiguousarray(x[..., [2, 0, 1]]))
    assert "record_runs" not in {event.kernel for event in events}


@pytest.mark.parametrize(
    ("target", "calls"),
    [
        ("other, rest", [((3, 4), 2), ((3, 4), 0), ((0, 4), 2)]),
        ("other, columns", [((3, 4), 3), ((3, 4), 0)]),
        ("rest, other", [((3, 4), 6), ((3, 4), 0)]),
        ("columns, rest", [((3, 4), 1), ((3, 0), 1)]),
        ("half, rest", [((4, 3), 1), ((1, 3), 1)]),
    ],
)
def test_reshape_reads_a_computed_zero_as_the_inputs_size(target, calls):
    model = parse(f"""g (float[A, B] x, float[C] z) => (float[?, ?] y)
        <int64[1] rest = {{-1}}, int64[1] two = {{2}}> {{
          rows = Shape<end = 1>(x)
          columns = Shape<start = 1>(x)
          other = Shape(z)
          half = Div(rows, two)
          target = Concat<axis = 0>({target})
          reshaped = Reshape(x, target)
          y = Softmax(reshaped) }}""")
    check_against_reference(
        model, [{"x": floats(*shape), "z": floats(count)} for shape, count in calls]
    )
