"""Errors name their cause, and leave a model as it was."""

import contextlib
import pickle

import numpy as np
import pytest

import headrace as hr
from support import ARITHMETIC, arithmetic_inputs, check_arithmetic, load, parse

INPUTS = arithmetic_inputs()


@contextlib.contextmanager
def raises(error, *words):
    with pytest.raises(error) as caught:
        yield
    for word in words:
        assert word in str(caught.value)


def zeros(*shape):
    return np.zeros(shape, np.float32)


@pytest.fixture(params=["cold", "warm"])
def model(request):
    model = load(ARITHMETIC)
    if request.param == "warm":
        check_arithmetic(model)
    return model


@pytest.mark.parametrize(
    ("inputs", "words"),
    [
        ({"x": INPUTS["x"]}, ["'bias'", "missing", "float32"]),
        (INPUTS | {"bais": zeros(3)}, ["'bais'", "bias"]),
        ({"x": INPUTS["x"], "bais": zeros(3)}, ["'bais'", "bias"]),
        (INPUTS | {"x": np.zeros((2, 3), np.int32)}, ["'x'", "float32", "int32"]),
        (INPUTS | {"x": zeros(6)}, ["'x'", "[rows, 3]", "[6]"]),
        (INPUTS | {"x": zeros(2, 4)}, ["'x'", "[rows, 3]", "[2, 4]"]),
        (INPUTS | {0: zeros(3)}, ["string"]),
        (list(INPUTS.values()), ["mapping", "list"]),
    ],
    ids=["missing", "extra", "misspelt", "type", "rank", "size", "number as name", "no names"],
)
@pytest.mark.parametrize("method", ["run", "plan"])
def test_a_bad_input_is_named(model, method, inputs, words):
    with raises(hr.InputError, *words):
        getattr(model, method)(inputs)
    check_arithmetic(model)


@pytest.mark.parametrize("shape", [(-1, 3), (2.5, 3), ("rows", 3), (2**62, 3), (1,) * 20])
def test_a_bad_shape_is_named(model, shape):
    with raises(hr.InputError, "'x'"):
        model.plan({"x": shape, "bias": (3,)})
    check_arithmetic(model)


@pytest.mark.parametrize(
    ("outputs", "words"), [(["total"], ["'total'", "sum", "product"]), ("sum", ["list of names"])]
)
def test_a_bad_choice_of_outputs_is_named(model, outputs, words):
    with raises(hr.InputError, *words):
        model.run(INPUTS, outputs)
    check_arithmetic(model)


@pytest.mark.parametrize(
    "buffer",
    [
        zeros(3, 3),
        np.zeros((2, 3)),
        zeros(3, 2).T,
        np.zeros((2, 3), ">f4"),
        np.frombuffer(bytes(24), np.float32).reshape(2, 3),
        zeros(2, 3).tolist(),
        INPUTS["x"],
    ],
    ids=["shape", "type", "strided", "swapped", "read-only", "list", "an input"],
)
def test_a_bad_buffer_is_named(model, buffer):
    with raises(hr.InputError, "'sum'"):
        model.run(INPUTS, out={"sum": buffer})
    check_arithmetic(model)


def test_buffers_may_not_overlap(model):
    memory = zeros(3, 3)
    with raises(hr.InputError, "'product'", "overlaps"):
        model.run(INPUTS, out={"sum": memory[:2], "product": memory[1:]})


def test_a_buffer_must_be_for_a_requested_output(model):
    with raises(hr.InputError, "'sum'"):
        model.run(INPUTS, ["product"], out={"sum": zeros(2, 3)})


def test_inputs_that_do_not_fit_each_other_name_the_node():
    model = load("g (float[n] a, float[n] b) => (float[n] c) { [joiner] c = Add(a, b) }")

    for _ in range(2):
        with raises(hr.InputError, "joiner", "2", "3"):
            model.run({"a": zeros(2), "b": zeros(3)})
    assert model.run({"a": [1, 2], "b": [3, 4]})["c"].tolist() == [4, 6]


def test_an_index_out_of_range_names_the_node():
    model = load("g (float[3] x, int64[n] i) => (float[n] y) { [picker] y = Gather(x, i) }")

    with raises(hr.InputError, "picker", "7"):
        model.run({"x": [4, 5, 6], "i": [0, 7]})
    assert model.run({"x": [4, 5, 6], "i": [0, -1]})["y"].tolist() == [4, 6]


def test_one_error_lists_all_that_is_missing():
    graph = """
    g (float[2] x, complex64[1] phase, bool condition) => (float[2] y) {
      a = example.Levitate(x)
      b = example.Levitate(a)
      c = example.Teleport(b)
      y = If(condition) <
        then_branch = yes () => (float[2] d) { d = example.Vanish(c) },
        else_branch = no () => (float[2] e) { e = Neg(c) }
      >
    }"""
    with raises(hr.UnsupportedError, "Levitate", "Teleport", "Vanish", "complex64"):
        load(graph)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"Dear reader, this is a letter.", ""),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (parse(ARITHMETIC).SerializeToString()[:100], "truncated"),
    ],
)
def test_a_file_that_is_not_onnx_says_so(tmp_path, content, cause):
    path = tmp_path / "model.onnx"
    path.write_bytes(content)

    with raises(hr.ModelError, str(path), "not an ONNX model", cause):
        hr.load(path)
    with raises(hr.ModelError, "not an ONNX model", cause):
        hr.load(content)


def test_a_graph_that_contradicts_itself_is_a_model_error():
    with raises(hr.ModelError, "ghost"):
        load("g (float[2] x) => (float[2] y) { y = Add(x, ghost) }")


def test_an_unknown_value_at_load_is_named():
    with raises(hr.InputError, "ghost"):
        load(ARITHMETIC, outputs=["ghost"])


@pytest.mark.parametrize("error", [hr.InputError, hr.ModelError, hr.UnsupportedError])
def test_errors_share_a_base_and_cross_processes(error):
    copy = pickle.loads(pickle.dumps(error("why")))

    assert type(copy) is error
    assert isinstance(copy, hr.Error)
    assert str(copy) == "why"


def test_a_gpu_in_a_build_without_cuda():
    with pytest.raises(hr.UnsupportedError, match="HEADRACE_CUDA=ON"):
        load(ARITHMETIC, device="cuda")


@pytest.mark.parametrize("name", ["gpu", "cuda:", "cuda:-1", "cuda:0x", "cuda0"])
def test_a_name_that_is_no_device(name):
    with pytest.raises(hr.InputError, match="the choices are 'cpu', 'cuda' and 'cuda:N'"):
        load(ARITHMETIC, device=name)
