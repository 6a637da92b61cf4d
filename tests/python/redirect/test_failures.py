"""Each failure raises the class that the real package raises for it."""

import numpy as np
import onnx
import onnxruntime
import pytest

import headrace.onnxruntime as ours
from redirect.sessions import SHIFT, open_session, shift_with_external_weights, value_of
from support import parse

pytestmark = pytest.mark.usefixtures("in_a_folder_of_its_own")

NEGATE = "g (float[2] x) => (float[2] y) { y = Neg(x) }"


@pytest.fixture
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def ones(*shape):
    return np.ones(shape, np.float32)


def integers(*values):
    return np.array(values, np.int64)


def loading(source):
    return lambda ort: ort.InferenceSession(source)


def loading_nodes(nodes, opset=21):
    model = parse(f"g (float[2] x) => (float[2] y) {{ {nodes} }}")
    model.opset_import[0].version = opset
    return loading(model.SerializeToString())


def loading_without_data_file(ort):
    onnx.save(shift_with_external_weights(), "model.onnx")
    ort.InferenceSession("model.onnx")


def calling(names, feed):
    return lambda ort: open_session(ort, NEGATE).run(names, feed)


def running(nodes, **feed):
    """The inputs' sizes are open, so only the call can find the fault."""
    model = parse(f"g () => (float[] y) {{ {nodes} }}")
    model.graph.output[0].ClearField("type")
    for name, array in feed.items():
        element_type = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
        sizes = [None] * array.ndim
        model.graph.input.append(onnx.helper.make_tensor_value_info(name, element_type, sizes))

    def run(ort):
        try:
            session = open_session(ort, model)
        except Exception as error:
            pytest.fail(f"the load was to succeed: {error}")
        session.run(None, feed)

    return run


def binding(inputs, output="y", buffer=None):
    def run(ort):
        session = open_session(ort, NEGATE)
        bound = session.io_binding()
        for name, array in inputs.items():
            bound.bind_cpu_input(name, array)
        if buffer is None:
            bound.bind_output(output)
        else:
            bound.bind_ortvalue_output(output, value_of(ort, buffer))
        session.run_with_iobinding(bound)

    return run


def terminated(ort):
    options = ort.RunOptions()
    options.terminate = True
    open_session(ort, NEGATE).run(None, {"x": ones(2)}, options)


def with_options(*calls, model=None):
    """Each call is a method's name and its arguments, in which arrays stand for values."""

    def run(ort):
        held = []

        def convert(argument):
            if isinstance(argument, np.ndarray):
                held.append(value_of(ort, argument))
                return held[-1]
            return list(map(convert, argument)) if isinstance(argument, list) else argument

        options = ort.SessionOptions()
        for name, *arguments in calls:
            getattr(options, name)(*map(convert, arguments))
        open_session(ort, model or parse(SHIFT), options).run(None, {"x": ones(1, 2)})

    return run


def with_external(*call):
    return with_options(call, model=shift_with_external_weights())


def with_denotations(*calls):
    model = parse(SHIFT)
    rows, columns = model.graph.input[0].type.tensor_type.shape.dim
    rows.denotation, columns.denotation = "DATA_BATCH", "DATA_FEATURE"
    return with_options(*calls, model=model)


EXTERNAL = "add_external_initializers"
IN_MEMORY = "add_external_initializers_from_files_in_memory"
BY_NAME = "add_free_dimension_override_by_name"
BY_DENOTATION = "add_free_dimension_override_by_denotation"

GATHER_IN_BRANCH = """
  first = ReduceMax<keepdims = 0>(a)
  yes = Cast<to = 9>(first)
  y = If(yes) <then_branch = one () => (float[?] picked) { picked = Gather(a, b) },
               else_branch = other () => (float[?] same) { same = Identity(a) }>
"""

FAILURES = {
    "no file": loading("absent.onnx"),
    "no source": loading(7),
    "not ONNX": loading(b"version https://git-lfs.github.com/spec/v1\n"),
    "truncated": loading(parse(NEGATE).SerializeToString()[:30]),
    "no data file": loading_without_data_file,
    "no folder": with_options(model=shift_with_external_weights()),
    # The graph.
    "too few operands": loading_nodes("y = Add(x)"),
    "missing attribute": loading_nodes("y = Cast(x)"),
    "attribute's type": loading_nodes("y = Softmax<axis = 1.0>(x)"),
    "output's type": loading_nodes("y = Cast<to = 7>(x)"),
    "static shapes": loading_nodes("c = Constant<value = float[3] {1, 2, 3}>() y = Add(x, c)"),
    "static axis": loading_nodes("y = Softmax<axis = 4>(x)"),
    "defined twice": loading_nodes("y = Neg(x) y = Abs(x)"),
    "cycle": loading_nodes("y = Add(x, z) z = Neg(y)"),
    "undefined output": loading_nodes("z = Neg(x)"),
    "custom operator": loading_nodes("y = example.Mystery(x)"),
    "old operator": loading_nodes("y = Add<broadcast = 1>(x, x)", opset=5),
    # A call's arguments.
    "missing input": calling(None, {}),
    "None as an input": calling(None, {"x": None}),
    "input's name": calling(None, {"x": ones(2), "stranger": ones(2)}),
    "input's type": calling(None, {"x": np.ones(2)}),
    "input's rank": calling(None, {"x": ones(1, 2)}),
    "input's size": calling(None, {"x": ones(3)}),
    "list's size": calling(None, {"x": [1, 2, 3]}),
    "ragged list": calling(None, {"x": [[1], [1, 2]]}),
    "no array": calling(None, {"x": object()}),
    "number as a key": calling(None, {"x": ones(2), 1: ones(2)}),
    "output's name": calling(["absent"], {"x": ones(2)}),
    "string for a list": calling("y", {"x": ones(2)}),
    "number as a name": calling([0], {"x": ones(2)}),
    "value's size": lambda ort: open_session(ort, NEGATE).run_with_ort_values(
        None, {"x": value_of(ort, ones(3))}
    ),
    "terminate": terminated,
    # Inside a node.
    "Add": running("y = Add(a, b)", a=ones(2), b=ones(3)),
    "BatchNorm": running("y = BatchNormalization(a, b, b, b, b)", a=ones(2, 3), b=ones(4)),
    "Concat": running("y = Concat<axis = 0>(a, b)", a=ones(2, 3), b=ones(4, 5)),
    "ConstantOfShape": running("y = ConstantOfShape(a)", a=integers(-1)),
    "Conv": running("y = Conv(a, b)", a=ones(1, 3, 4, 4), b=ones(1, 2, 1, 1)),
    "Einsum": running('y = Einsum<equation = "ij,jk">(a, b)', a=ones(2, 3), b=ones(4, 5)),
    "Expand": running("y = Expand(a, b)", a=ones(2, 3), b=integers(5)),
    "Gather": running("y = Gather(a, b)", a=ones(2, 3), b=integers(9)),
    "Gather in a branch": running(GATHER_IN_BRANCH, a=ones(2), b=integers(9)),
    "GatherElements": running("y = GatherElements(a, b)", a=ones(2, 3), b=integers([9])),
    "GatherND": running("y = GatherND(a, b)", a=ones(2, 3), b=integers([9])),
    "Gemm": running("y = Gemm(a, b)", a=ones(2, 3), b=ones(4, 5)),
    "GRU": running(
        "y = GRU<hidden_size = 1>(a, b, c)", a=ones(1, 1, 3), b=ones(1, 3, 2), c=ones(1, 3, 1)
    ),
    "InstanceNorm": running("y = InstanceNormalization(a, b, b)", a=ones(2, 3, 2), b=ones(4)),
    "LayerNorm": running("y = LayerNormalization(a, b)", a=ones(2, 3), b=ones(4)),
    "LSTM": running(
        "y = LSTM<hidden_size = 1>(a, b, c)", a=ones(1, 1, 3), b=ones(1, 4, 2), c=ones(1, 4, 1)
    ),
    "MatMul": running("y = MatMul(a, b)", a=ones(2, 3), b=ones(4, 5)),
    "Range": running("y = Range(a, a, a)", a=np.array(0)),
    "Reshape": running("y = Reshape(a, b)", a=ones(2, 3), b=integers(5)),
    "ScatterElements": running("y = ScatterElements(a, b, a)", a=ones(1), b=integers(9)),
    "ScatterND": running("y = ScatterND(a, b, a)", a=ones(1), b=integers([9])),
    "SequenceAt": running(
        "s = SequenceConstruct(a) y = SequenceAt(s, b)", a=ones(2), b=np.array(5)
    ),
    "Slice": running("y = Slice(a, b, b, b, b)", a=ones(2), b=integers(0)),
    "Split": running("y, z = Split(a, b)", a=ones(4), b=integers(1, 1)),
    "Squeeze": running("y = Squeeze(a, b)", a=ones(2, 3), b=integers(0)),
    "Tile": running("y = Tile(a, b)", a=ones(2, 3), b=integers(1)),
    "TopK": running("y, z = TopK(a, b)", a=ones(2, 3), b=integers(9)),
    "out of memory": running("y = ConstantOfShape(a)", a=integers(2**50)),
    # Bindings.
    "unbound input": binding({}),
    "bound input's name": binding({"stranger": ones(2)}),
    "bound input's size": binding({"x": ones(3)}),
    "bound input's type": binding({"x": integers(1, 2)}),
    "bound output's name": binding({"x": ones(2)}, "absent"),
    "bound output's size": binding({"x": ones(2)}, buffer=ones(3)),
    # Options.
    "empty key": with_options(("add_session_config_entry", "", "1")),
    "absent entry": with_options(("get_session_config_entry", "absent")),
    "no fallback": with_options(
        ("add_session_config_entry", "session.disable_cpu_ep_fallback", "1")
    ),
    "initializer twice": with_options(*[("add_initializer", "w", ones(2))] * 2),
    "initializer's size": with_options(("add_initializer", "w", ones(3))),
    "initializer is no value": with_options(("add_initializer", "w", 1)),
    "external name": with_options((EXTERNAL, ["stranger"], [ones(2)])),
    "external size": with_external(EXTERNAL, ["w"], [ones(3)]),
    "external type": with_external(EXTERNAL, ["w"], [integers(1, 2)]),
    "external lists": with_external(EXTERNAL, ["w"], []),
    "short file": with_external(IN_MEMORY, ["w.bin"], [bytes(8)], [4]),
    "other file": with_external(IN_MEMORY, ["other.bin"], [bytes(8)], [8]),
    "file twice": with_external(IN_MEMORY, ["w.bin"] * 2, [bytes(8)] * 2, [8, 8]),
    "overridden size": with_options((BY_NAME, "rows", 3)),
    "override of a fixed size": with_denotations((BY_DENOTATION, "DATA_FEATURE", 5)),
    "two overrides": with_denotations((BY_NAME, "rows", 3), (BY_DENOTATION, "DATA_BATCH", 1)),
}

# docs/onnxruntime.md lists these, with the original's class first.
DIFFERENCES = {
    "empty file": (loading(b""), "InvalidArgument", "InvalidProtobuf"),
    "undefined operand": (loading_nodes("y = Add(x, z)"), "InvalidArgument", "Fail"),
    "unknown operator": (loading_nodes("y = Mystery(x)"), "InvalidGraph", "NotImplemented"),
    "unknown attribute": (loading_nodes("y = Neg<a = 1>(x)"), "InvalidGraph", "NotImplemented"),
    "operand's type": (loading_nodes("y = Not(x)"), "InvalidGraph", "NotImplemented"),
    "mixed types": (loading_nodes("c = Cast<to = 7>(x) y = Add(x, c)"), "Fail", "InvalidGraph"),
    "unknown opset": (loading_nodes("y = Neg(x)", opset=99), "Fail", "NotImplemented"),
}


def class_raised(provoke, ort):
    with pytest.raises(Exception, match=r".") as caught:
        provoke(ort)

    name = caught.type.__name__
    assert caught.type is getattr(ort.capi.onnxruntime_pybind11_state, name, caught.type)
    return name


@pytest.mark.parametrize("failure", FAILURES)
def test_a_failure_has_the_originals_class(failure):
    provoke = FAILURES[failure]
    assert class_raised(provoke, ours) == class_raised(provoke, onnxruntime)


@pytest.mark.parametrize("failure", DIFFERENCES)
def test_a_difference_is_as_documented(failure):
    provoke, *classes = DIFFERENCES[failure]
    assert [class_raised(provoke, ort) for ort in (onnxruntime, ours)] == classes


def test_each_of_the_originals_classes_can_be_imported():
    for name, kind in vars(onnxruntime.capi.onnxruntime_pybind11_state).items():
        if isinstance(kind, type) and issubclass(kind, Exception):
            assert issubclass(getattr(ours.capi.onnxruntime_pybind11_state, name), Exception)
