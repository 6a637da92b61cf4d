"""What a model tells about itself, and the options of load, run and plan."""

import gc
import types
import weakref

import numpy as np
import onnx
import pytest

import headrace as hr
from support import ARITHMETIC, arithmetic_inputs, assert_same, check_arithmetic, load, parse


@pytest.fixture
def model():
    return load(ARITHMETIC)


def test_describes_inputs_and_outputs():
    model = load("g (int64[batch, 3, ?] x, float s) => (int64[batch, 3, ?] y) { y = Neg(x) }")

    assert model.inputs == [
        hr.ValueInfo(name="x", dtype=np.dtype(np.int64), shape=("batch", 3, None)),
        hr.ValueInfo(name="s", dtype=np.dtype(np.float32), shape=()),
    ]
    assert [(value.name, value.dtype) for value in model.outputs] == [("y", np.int64)]
    assert model.outputs[0].shape[:2] == ("batch", 3)


def test_an_unknown_rank_is_none():
    assert load("g (float[] x) => (float[] y) { y = Neg(x) }").inputs[0].shape is None


def test_gives_the_metadata():
    source = parse(ARITHMETIC)
    onnx.helper.set_model_props(source, {"größe": "1\n2"})
    assert hr.load(source.SerializeToString()).metadata == {"größe": "1\n2"}


def test_a_name_need_not_be_utf8():
    source = parse("g (float[1] QQ) => (float[1] y) { y = Neg(QQ) }").SerializeToString()
    model = hr.load(source.replace(b"QQ", b"\xff\xfe"))

    assert model.run({model.inputs[0].name: [1]})["y"] == -1
    with pytest.raises(hr.InputError, match=r"\\xff\\xfe"):
        model.run({})


@pytest.mark.parametrize("kind", [bytes, bytearray, memoryview])
def test_loads_from_memory(kind):
    check_arithmetic(hr.load(kind(parse(ARITHMETIC).SerializeToString())))


@pytest.mark.parametrize("options", [{"threads": 1}, {"threads": 64}, {"optimize": False}])
def test_options_keep_the_results(options):
    check_arithmetic(load(ARITHMETIC, **options))


@pytest.mark.parametrize("threads", [0, -1])
def test_refuses_no_threads(threads):
    with pytest.raises(hr.InputError, match="threads"):
        load(ARITHMETIC, threads=threads)


def test_load_names_inner_values():
    model = load(ARITHMETIC, outputs=["negated"])
    inputs = arithmetic_inputs()

    assert [(value.name, value.dtype) for value in model.outputs] == [("negated", np.float32)]
    assert_same(model.run(inputs)["negated"], -inputs["x"])


def test_results_come_in_the_graphs_order(model):
    inputs = arithmetic_inputs()

    assert list(model.run(inputs)) == ["sum", "product"]
    assert list(model.run(inputs, [])) == ["sum", "product"]
    assert list(model.run(inputs, ["product", "sum"])) == ["sum", "product"]
    assert list(model.run(inputs, outputs=iter(["product"]))) == ["product"]


def test_takes_any_mapping(model):
    inputs = arithmetic_inputs()
    assert_same(model.run(types.MappingProxyType(inputs))["sum"], model.run(inputs)["sum"])


def test_takes_many_inputs_and_outputs():
    numbers = range(100)
    inputs = ", ".join(f"float x{number}" for number in numbers)
    outputs = ", ".join(f"float y{number}" for number in numbers)
    nodes = " ".join(f"y{number} = Neg(x{number})" for number in numbers)
    model = load(f"g ({inputs}) => ({outputs}) {{ {nodes} }}")

    results = model.run({f"x{number}": number for number in numbers})
    assert results == {f"y{number}": -number for number in numbers}


def test_results_belong_to_the_caller():
    model = load("""
    g (float[2] x) => (float[2] same, float[2] twin, float[2] fixed) {
      same = Identity(x)
      twin = Identity(x)
      fixed = Constant<value = float[2] {5, 6}>()
    }""")
    x = np.array([1, 2], np.float32)

    first = model.run({"x": x})
    for array in first.values():
        assert array.flags.c_contiguous
        array += 100
    second = model.run({"x": x})

    assert [array.tolist() for array in first.values()] == [[101, 102], [101, 102], [105, 106]]
    assert [array.tolist() for array in second.values()] == [[1, 2], [1, 2], [5, 6]]


def test_results_outlive_the_model():
    model = load(ARITHMETIC)
    inputs = arithmetic_inputs()
    result = model.run(inputs)["sum"]

    reference = weakref.ref(model)
    del model
    gc.collect()

    assert reference() is None
    assert_same(result, inputs["x"] + inputs["bias"])


def test_writes_into_the_callers_buffer(model):
    inputs = arithmetic_inputs()
    buffer = np.empty((2, 3), np.float32)
    results = model.run(inputs, out={"product": buffer})

    assert results["product"] is buffer
    assert_same(buffer, -inputs["x"] * inputs["bias"])
    assert_same(results["sum"], inputs["x"] + inputs["bias"])


def test_plans_from_shapes_or_arrays(model):
    plan = model.plan({"x": (8, 3), "bias": [np.int64(3)]})

    assert plan.outputs == {"sum": (8, 3), "product": (8, 3)}
    assert plan == model.plan(arithmetic_inputs(8))


def test_plans_from_values_that_decide_a_shape():
    model = load("g (float[n] x, int64[2] shape) => (float[?, ?] y) { y = Reshape(x, shape) }")
    assert model.plan({"x": (6,), "shape": np.array([-1, 2])}).outputs == {"y": (3, 2)}


def test_a_shape_that_depends_on_data_is_none():
    model = load("g (float[n] x) => (int64[1, ?] y, float[n] z) { y = NonZero(x) z = Neg(x) }")
    assert model.plan({"x": (6,)}).outputs == {"y": None, "z": (6,)}
