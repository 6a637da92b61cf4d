"""Operators from shared libraries and from Python."""

import pickle
import traceback
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import onnx
import pytest

import headrace as hr
from mean_pool.run import MODEL, mean_pool
from support import PLUGINS, ROOT, assert_same, load, parse, run_python

X = np.arange(6, dtype=np.float32).reshape(2, 3)
ONE_NODE = "g (float[n, m] x) => (float[] y) { [it] y = example.Own(x) }"
LIBRARY = PLUGINS / "mean_pool.so"


def own(function, graph=ONE_NODE, **options):
    return load(graph, plugins=[hr.operator("example", "Own", **options)(function)])


def pooling(plugin):
    return hr.load(onnx.parser.parse_model(MODEL).SerializeToString(), plugins=[plugin])


@pytest.mark.parametrize("arguments", [[], ["--plugin", LIBRARY]], ids=["Python", "C++"])
def test_the_example(arguments):
    output = run_python(ROOT / "examples/mean_pool/run.py", *arguments)
    assert output == "[[20.0, 10.0], [50.0, 60.0]]\n"


def test_the_two_examples_agree_at_any_shape():
    in_python, in_cpp = pooling(mean_pool), pooling(LIBRARY)
    random = np.random.default_rng(0)

    for shape in [(3, 5), (1, 1), (0, 4), (2, 0), (40, 17)]:
        inputs = {
            "tokens": random.standard_normal((*shape, 2), np.float32),
            "mask": random.integers(0, 2, shape),
        }
        actual, expected = (model.run(inputs)["sentences"] for model in (in_cpp, in_python))
        assert actual.shape == (shape[0], 2)
        np.testing.assert_allclose(actual, expected, rtol=1e-5)


def test_a_librarys_error_keeps_its_class():
    with pytest.raises(hr.InputError, match=r"node 'pool' \(MeanPool\): the mask must have"):
        pooling(LIBRARY).plan({"tokens": (2, 3, 2), "mask": (2, 4)})


def test_a_bare_name_is_a_file_in_the_current_folder(monkeypatch):
    monkeypatch.chdir(PLUGINS)
    assert pooling(LIBRARY.name).outputs[0].name == "sentences"


@pytest.mark.parametrize(
    ("plugins", "error", "words"),
    [
        ([PLUGINS / "stale.so"], hr.UnsupportedError, "built with version 0.*needs version 1"),
        ([PLUGINS / "absent.so"], hr.InputError, "cannot load the plugin .*absent.so"),
        ([ROOT / "README.md"], hr.InputError, "cannot load the plugin .*README"),
        ([hr._core.__file__], hr.InputError, "no plugin"),
        ([np.sin], hr.InputError, "headrace.operator"),
        (str(LIBRARY), hr.InputError, "must be a list"),
        (mean_pool, hr.InputError, "must be a list"),
    ],
)
def test_what_is_no_plugin_is_refused(plugins, error, words):
    with pytest.raises(error, match=words):
        load(ONE_NODE, plugins=plugins)


def test_nothing_is_global():
    doubling, negating = own(lambda x: 2 * x), own(np.negative)

    assert_same(doubling.run({"x": X})["y"], 2 * X)
    assert_same(negating.run({"x": X})["y"], -X)
    with pytest.raises(hr.UnsupportedError, match=r"example\.Own"):
        load(ONE_NODE)


def test_attributes_optional_inputs_and_several_outputs():
    seen = {}

    def split(x, absent, y, **attributes):
        seen.update(attributes, absent=absent)
        return x[:, : attributes["keep"]], (x + y).argmax(axis=1), x

    graph = """g (float[n, m] x) => (float[] head, int32[] best) {
      head, best = example.Own <keep = 2, rate = 0.5, mode = "up", pads = [1, 2],
                                table = float[2] {3, 4}> (x, , x)
    }"""
    model = own(
        split, graph, shape=lambda x, _, y, keep: [(x[0], keep), x[:1]], dtype=[None, np.int32]
    )
    results = model.run({"x": X})

    assert_same(results["head"], X[:, :2])
    assert_same(results["best"], np.int32([2, 2]))
    assert_same(seen.pop("table"), np.float32([3, 4]))
    assert seen == {"keep": 2, "rate": 0.5, "mode": "up", "pads": (1, 2), "absent": None}


@pytest.mark.parametrize(
    ("shape", "at_load"),
    [
        (lambda x: (x[0] * 2, 3), (None, 3)),
        (lambda x: (np.prod(x) // 3 * 2, x[1]), (None, 3)),
        (lambda x: (4 if x[0] == 2 else 2 * x[0], 3), None),
        (lambda x: (2 * max(x[0], 0), 3), None),
        (lambda x: np.array(x, int) * [2, 1], None),
    ],
)
def test_a_shape_function_need_not_know_of_open_sizes(shape, at_load):
    graph = "g (float[n, 3] x) => (float[] y) { a = example.Own(x) y = Softmax(a) }"
    model = own(lambda x: np.tile(x * 0, (2, 1)), graph, shape=shape)

    assert model.outputs[0].shape == at_load
    for rows in (2, 5):
        result = model.run({"x": np.ones((rows, 3), np.float32)})["y"]
        np.testing.assert_allclose(result, np.full((2 * rows, 3), 1 / 3), rtol=1e-6)


def test_a_shape_from_computed_values():
    graph = """g (float[n, m] x) => (float[] y) {
      largest = ReduceMax<keepdims = 0>(x)
      count = Cast<to = 7>(largest)
      y = example.Own(x, count)
    }"""
    model = own(
        lambda x, count: np.resize(x, int(count)),
        graph,
        shape=lambda x, count: count,
        shape_inputs=[1],
    )

    assert_same(model.run({"x": X})["y"], X.ravel()[:5])
    assert model.run({"x": 2 * X})["y"].shape == (10,)


def test_it_runs_at_each_call_and_trip_even_with_constant_inputs():
    calls = []

    def count(x):
        calls.append(x)
        return x + len(calls)

    graph = """g (int64 trips) => (float[] y) <float zero = {0}> {
      y = Loop(trips, "") <body = body (int64 trip, bool go) => (bool go, float item) {
        item = example.Own(zero)
      }>
    }"""
    model = own(count, graph)

    assert not calls
    assert model.run({"trips": 2})["y"].tolist() == [1, 2]
    assert model.run({"trips": 1})["y"].tolist() == [3]


def test_the_function_owns_its_inputs():
    kept = []

    def spoil(x):
        kept.append(x)
        x += 1
        return x

    model = own(spoil, "g (float[n, m] x) => (float[] y) { a = example.Own(x) y = Add(a, x) }")
    for scale in (1, 2):
        assert_same(model.run({"x": scale * X})["y"], 2 * scale * X + 1)
    del model
    assert_same(kept[0], X + 1)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float64, np.uint8, np.bool_])
def test_outputs_take_their_type(dtype):
    model = parse(ONE_NODE)
    model.graph.output[0].ClearField("type")
    operator = hr.operator("example", "Own", dtype=dtype)(lambda x: (x.T > 2).T * 1.0)

    result = hr.load(model.SerializeToString(), plugins=[operator]).run({"x": X})["y"]
    assert_same(result, (X > 2).astype(dtype))


def test_a_node_names_a_python_operator_as_its_converter():
    model = parse("g (float[n, m] x) => (float[] y) { a = Transpose(x) y = Neg(a) }")
    model.graph.node[0].attribute.append(
        onnx.helper.make_attribute("headrace.converter", "example.Own")
    )
    operator = hr.operator("example", "Own")(lambda x: x.reshape(3, 2))

    result = hr.load(model.SerializeToString(), plugins=[operator]).run({"x": X})["y"]
    assert_same(result, -X.reshape(3, 2))


def test_it_takes_the_place_of_the_files_function():
    graph = ONE_NODE + '<domain: "example", opset_import: ["": 21]> Own (a) => (b) { b = Neg(a) }'

    assert_same(load(graph).run({"x": X})["y"], -X)
    assert_same(own(np.square, graph).run({"x": X})["y"], X * X)


def refuse(x):
    if x.min() < 0:
        raise ValueError("it is negative")
    return x


@pytest.mark.parametrize("queued", [False, True])
def test_an_exception_reaches_the_caller_with_the_nodes_name(queued):
    model = own(refuse)
    call = (lambda inputs: model.submit(inputs).result()) if queued else model.run

    with pytest.raises(hr.Error, match=r"^node 'it' \(Own\): ValueError: it is negative") as caught:
        call({"x": -X})

    assert isinstance(caught.value.__cause__, ValueError)
    assert traceback.extract_tb(caught.value.__cause__.__traceback__)[-1].name == "refuse"
    assert_same(call({"x": X})["y"], X)


def raising(exception):
    def function(*_):
        raise exception

    return function


@pytest.mark.parametrize(
    ("function", "options", "error", "words"),
    [
        (raising(hr.InputError("too big")), {}, hr.InputError, r"'it' \(Own\): too big"),
        (raising(SystemExit()), {}, hr.Error, r"'it' \(Own\): SystemExit$"),
        (raising(KeyboardInterrupt("now")), {}, KeyboardInterrupt, "now"),
        (abs, {"shape": raising(KeyError("k"))}, hr.Error, r"'it' \(Own\): KeyError: 'k'"),
        (abs, {"shape": lambda x: (1.5,)}, hr.Error, "'it'.*integer"),
        (abs, {"shape": lambda x: None}, hr.Error, "'it'.*NoneType"),
        (abs, {"shape": lambda x: (-1,)}, hr.Error, "'it'.*negative"),
        (abs, {"shape": lambda x: (2**70,)}, hr.Error, "'it'"),
        (abs, {"dtype": str}, hr.UnsupportedError, "'it'.*not supported"),
        (np.transpose, {}, hr.Error, r"'it'.*\(3, 2\), where its shape function gives \(2, 3\)"),
        (lambda x: x[0], {}, hr.Error, r"'it'.*\(3,\), where"),
        (lambda x: None, {}, hr.Error, "'it'.*must be float32"),
        (lambda x: x * 1j, {}, hr.Error, "'it'.*must be float32"),
        (lambda x: (), {}, hr.Error, "'it'.*its function gives 0"),
    ],
)
def test_a_faulty_operator_is_refused(function, options, error, words):
    with pytest.raises(error, match=words):
        own(function, **options).run({"x": X})


def test_many_threads_and_streams_call_python_at_once():
    graph = """g (float[n, m] x) => (float[] y) {
      a = example.Own(x)
      b = example.Own(x)
      y = Add(a, b)
    }"""
    model = load(graph, streams=2, plugins=[hr.operator("example", "Own")(np.square)])

    def check(scale):
        future = model.submit({"x": scale * X}, stream=hr.Stream())
        assert_same(model.run({"x": scale * X})["y"], 2 * (scale * X) ** 2)
        assert_same(future.result(60)["y"], 2 * (scale * X) ** 2)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(check, range(200)))


def test_python_exits_while_queued_calls_run_its_code():
    code = f"""
import time, headrace as hr, numpy as np

@hr.operator("example", "Own")
def slow(x):
    time.sleep(0.01)
    return x

model = hr.load({parse(ONE_NODE).SerializeToString()!r}, plugins=[slow])
futures = [model.submit({{"x": [[1.0]]}}, stream=hr.Stream()) for _ in range(2000)]
print(futures[0].result()["y"])
"""
    assert run_python("-c", code) == "[[1.]]\n"


def test_an_operator_can_be_pickled_and_called():
    assert pickle.loads(pickle.dumps(mean_pool)) is mean_pool

    copy = pickle.loads(pickle.dumps(hr.operator("example", "Own")(refuse)))
    assert_same(copy(X), X)
    assert_same(load(ONE_NODE, plugins=[copy]).run({"x": X})["y"], X)


@pytest.mark.parametrize("protocol", [0, pickle.HIGHEST_PROTOCOL])
@pytest.mark.parametrize("plugin", [mean_pool, LIBRARY.name], ids=["Python", "C++"])
def test_a_pickled_model_keeps_its_plugin(plugin, protocol, monkeypatch):
    monkeypatch.chdir(PLUGINS)
    model = pooling(plugin)

    monkeypatch.chdir("/")
    for _ in range(2):
        model = pickle.loads(pickle.dumps(model, protocol))
    results = model.run({"tokens": [[[1, 2], [3, 4]]], "mask": [[1, 1]]})
    assert results["sentences"].tolist() == [[20, 30]]


def test_a_plugin_that_cannot_travel_is_named(tmp_path):
    with pytest.raises((pickle.PicklingError, AttributeError), match="<lambda>"):
        pickle.dumps(own(lambda x: x))

    link = tmp_path / "moved.so"
    link.symlink_to(LIBRARY)
    pickled = pickle.dumps(pooling(link))
    link.unlink()

    code = f"""
import pickle, headrace
try:
    pickle.loads({pickled!r})
except headrace.InputError as error:
    print(error)
"""
    assert f"cannot load the plugin '{link}'" in run_python("-c", code)


def test_headraces_own_attributes_do_not_reach_the_function():
    model = parse(ONE_NODE)
    model.graph.node[0].attribute.append(onnx.helper.make_attribute("headrace.slice_k", 8))
    operator = hr.operator("example", "Own")(lambda x: -x)

    assert_same(hr.load(model.SerializeToString(), plugins=[operator]).run({"x": X})["y"], -X)


@pytest.mark.parametrize("names_converter", [False, True])
def test_it_sees_whole_tensors_between_sliced_regions(names_converter):
    model = parse("""g (float[n, m] x) => (float[] y) {
      a = Softmax(x)
      b = LogSoftmax(a)
      c = Hardmax(b)
      d = Softmax(c)
      y = LogSoftmax(d)
    }""")
    plugins = [hr.operator("", "Hardmax")(lambda x: x[::-1])]
    if names_converter:
        plugins = [hr.operator("example", "Flip")(lambda x: x[::-1])]
        attribute = onnx.helper.make_attribute("headrace.converter", "example.Flip")
        model.graph.node[2].attribute.append(attribute)

    sliced, whole = (
        hr.load(model.SerializeToString(), plugins=plugins, slicing=slicing)
        for slicing in [(1, 2), False]
    )
    inputs = {"x": np.random.default_rng(0).standard_normal((5, 4), np.float32)}
    regions = [region for region in sliced.plan(inputs).regions if region.kind == "batch"]

    assert [(region.nodes, region.slice_count) for region in regions] == [
        (["a", "b"], 5),
        (["d", "y"], 5),
    ]
    assert_same(sliced.run(inputs)["y"], whole.run(inputs)["y"])
