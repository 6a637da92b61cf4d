import numpy as np
import onnx
import pytest

import headrace as hr
import headrace.backend
from reference import check_against_reference
from support import assert_same, load, parse


def floats(*shape):
    return np.random.default_rng(len(shape)).standard_normal(shape).astype(np.float32)


RANKS_DIFFER = """g (float[n, m] x) => (float[] y) <int64 one = {1}, int64[1] last = {1}> {
  sizes = Shape(x)
  width = Gather(sizes, one)
  is_narrow = Equal(width, one)
  chosen = If(is_narrow) <
    then_branch = a () => (float[] r) { r = Squeeze(x, last) },
    else_branch = b () => (float[] r) { r = Softmax(x) }>
  y = Neg(chosen)
}"""


def test_an_if_on_a_size_is_planned_with_the_shapes():
    check_against_reference(parse(RANKS_DIFFER), [{"x": floats(3, m)} for m in (1, 4, 1, 2)])

    model = load(RANKS_DIFFER)
    assert model.plan({"x": (3, 1)}).outputs == {"y": (3,)}
    assert model.plan({"x": (3, 4)}).outputs == {"y": (3, 4)}


def test_nested_ifs_on_data_use_outer_values():
    model = parse("""g (float[n] x, bool outer) => (float[] y, float[] z) <float zero = {0}> {
      total = ReduceSum<keepdims = 0>(x)
      inner = Greater(total, zero)
      y, z = If(outer) <
        then_branch = a () => (float[] r, float[] s) {
          r = If(inner) <
            then_branch = c () => (float[] t) { t = Concat<axis = 0>(x, x) },
            else_branch = d () => (float[] t) { at = NonZero(x) t = Gather(x, at) }>
          s = Identity(x)
        },
        else_branch = b () => (float[] r, float[] s) { r = Identity(total) s = Identity(total) }>
    }""")
    vectors = [np.array(values, np.float32) for values in ([1, 2], [0, -2, -1], [0, 0], [3, 0])]
    calls = [{"x": x, "outer": np.array(outer)} for x in vectors for outer in (True, False)]
    check_against_reference(model, calls)


def test_a_branch_that_does_not_fit_is_an_error_only_when_taken():
    model = load("""g (float[n, 3] x, bool wrong) => (float[] y) <int64[1] last = {1}> {
      y = If(wrong) <
        then_branch = a () => (float[] r) { r = Squeeze(x, last) },
        else_branch = b () => (float[] r) { r = Neg(x) }>
    }""")
    with pytest.raises(hr.InputError, match="cannot be squeezed"):
        model.run({"x": floats(2, 3), "wrong": True})
    assert_same(model.run({"x": floats(2, 3), "wrong": False})["y"], -floats(2, 3))


def test_a_carried_value_may_grow_and_the_body_may_stop_the_loop():
    model = parse("""g (float[1, 2] x, int64 most, int64 stop) => (float[] y, int64[] trips)
        <bool yes = {1}> {
      y, trips = Loop(most, yes, x) <body = b (int64 i, bool c, float[] v)
          => (bool more, float[] w, int64 trip) {
        row = Tanh(x)
        w = Concat<axis = 0>(v, row)
        more = Less(i, stop)
        trip = Identity(i)
      }>
    }""")
    limits = [(3, 9), (0, 9), (9, 1), (1, 0)]
    calls = [{"x": floats(1, 2), "most": np.array(a), "stop": np.array(b)} for a, b in limits]
    check_against_reference(model, calls)


def test_scan_takes_axes_and_directions():
    model = parse("""g (float[2] start, float[2, t] x) => (float[2] total, float[2, t] steps) {
      total, steps = Scan(start, x) <num_scan_inputs = 1, scan_input_axes = [1],
          scan_input_directions = [1], scan_output_axes = [-1], scan_output_directions = [1],
          body = b (float[2] sum, float[2] item) => (float[2] next, float[2] step) {
        next = Add(sum, item)
        step = Tanh(next)
      }>
    }""")
    check_against_reference(model, [{"start": floats(2), "x": floats(2, t)} for t in (5, 1, 3)])


def test_scan_has_a_batch_axis_at_opset_8():
    model = parse("""g (float[n, 2] start, float[n, t, 2] x, float[n, t, 2] y, float[2] gain)
        => (float[n, 2] total, float[n, t, 2] steps) {
      total, steps = Scan("", start, x, y) <num_scan_inputs = 2, directions = [1, 0],
          body = b (float[2] sum, float[2] left, float[2] right) => (float[2] next, float[2] step) {
        product = Mul(left, right)
        next = Add(sum, product)
        step = Mul(next, gain)
      }>
    }""")
    model.opset_import[0].version = 8

    calls = [
        {"start": floats(n, 2), "x": floats(n, t, 2), "y": floats(n, t, 2), "gain": floats(2)}
        for n, t in [(3, 5), (1, 1), (2, 3)]
    ]
    check_against_reference(model, calls)

    with pytest.raises(hr.InputError):
        hr.load(model.SerializeToString()).run(calls[0] | {"x": floats(3, 6, 2)})


def test_sequences_are_lists_that_share_no_memory():
    model = load("""g (seq(float[n]) items, float[n] x) => (seq(float[]) more, float[] first)
        <int64 zero = {0}> {
      more = SequenceInsert(items, x)
      first = SequenceAt(more, zero)
    }""")
    assert model.inputs[0].is_sequence

    given = [floats(4)[::-2], floats(3)]
    results = model.run({"items": given[:1], "x": given[1]})
    for result, expected in zip([*results["more"], results["first"]], given * 2, strict=False):
        assert_same(result, expected)
        assert not np.shares_memory(result, expected)
    assert not np.shares_memory(results["first"], results["more"][0])

    with pytest.raises(hr.InputError, match="'items'"):
        model.run({"items": floats(3), "x": floats(3)})
    with pytest.raises(hr.InputError, match="'items'"):
        model.run({"items": [np.zeros(3)], "x": floats(3)})


def test_an_absent_optional_is_none():
    model = load("g (optional(float[n]) x) => (float[] y) { y = OptionalGetElement(x) }")
    with pytest.raises(hr.InputError, match="absent"):
        model.run({"x": None})
    assert_same(model.run({"x": floats(3)})["y"], floats(3))


FUNCTIONS = """g (float[n] x) => (float[n] y) {
  once = example.Twice<factor = 3.0>(x)
  y = example.Scale(once)
}
<domain: "example", opset_import: ["": 21]>
Scale <by: float = 0.5> (x) => (y) {
  number = Constant<value_float: float = @by>()
  y = Mul(x, number)
}
<domain: "example", opset_import: ["": 21, "example": 1]>
Twice <factor> (x) => (y) {
  once = example.INNER<by: float = @factor>(x)
  y = example.Scale<by: float = @factor>(once)
}"""


def test_functions_nest_and_pass_attributes():
    x = np.array([1, -2], np.float32)
    assert_same(load(FUNCTIONS.replace("INNER", "Scale")).run({"x": x})["y"], x * 4.5)

    with pytest.raises(hr.ModelError, match="'Twice' calls itself"):
        load(FUNCTIONS.replace("INNER", "Twice"))


DEFAULTS = """g (float[n] x, float[1] gain = {2}, float[1] shift = {1}) => (float[n] y) {
  scaled = Mul(x, gain)
  y = Add(scaled, shift)
}"""


def test_an_initializer_that_is_an_input_is_a_default():
    model = load(DEFAULTS)
    assert [value.name for value in model.inputs] == ["x"]

    for overrides, expected in [({}, 7), ({"gain": [5]}, 16), ({"shift": [0]}, 6), ({}, 7)]:
        assert model.run({"x": [3], **overrides})["y"].tolist() == [expected]

    with pytest.raises(hr.InputError, match="'gain'"):
        model.run({"x": [3], "gain": [1, 2]})
    with pytest.raises(hr.InputError, match="'x' is missing"):
        model.run({"gain": [1]})


def test_before_ir_4_such_an_initializer_is_a_constant():
    old = parse(DEFAULTS)
    old.ir_version = 3
    with pytest.raises(hr.InputError, match="no input named 'gain'"):
        hr.load(old.SerializeToString()).run({"x": [3], "gain": [5]})


def test_the_backend_runs_models_and_nodes():
    x = np.array([3], np.float32)
    assert headrace.backend.run_model(parse(DEFAULTS), [x, x]).y.tolist() == [10]
    assert headrace.backend.run_node(onnx.helper.make_node("Neg", ["x"], ["y"]), [x])[0] == -3
    assert not headrace.backend.is_compatible(parse("g () => (float y) { y = example.No() }"))
    assert not headrace.backend.supports_device("CUDA")


@pytest.mark.parametrize("optimize", [False, True])
@pytest.mark.parametrize(("declared", "shape"), [("", ()), ("[1]", (1,))])
def test_a_counter_and_a_condition_have_the_rank_that_the_body_declares(declared, shape, optimize):
    model = load(
        f"""g (int64 trips, bool starts, float[3, 3] x) => (float[] rows, bool[] flags) {{
          rows, flags = Loop(trips, starts) <body = step (int64{declared} trip, bool{declared} more)
              => (bool{declared} more_next, float[] row, bool[] flag) {{
            more_next = Identity(more)
            row = Gather(x, trip)
            flag = Not(more)
          }}>
        }}""",
        optimize=optimize,
    )
    x = floats(3, 3)
    for trips in (3, 0):
        results = model.run({"trips": trips, "starts": True, "x": x})
        assert_same(results["rows"], x[:trips].reshape(trips, *shape, 3))
        assert_same(results["flags"], np.zeros((trips, *shape), bool))
