"""Stand-ins for nodes."""

import pickle

import numpy as np
import onnx
import pytest

import headrace as hr
from real_models import model_path
from support import ARITHMETIC, arithmetic_inputs, assert_same, load, minilm_inputs, parse

X = np.arange(6, dtype=np.float32).reshape(2, 3)

IN_A_LOOP = """g (float[n, 3] x, int64 trips) => (float[] y, int64[] all) <float one = {1}> {
  [repeat] y, all = Loop(trips, , x) <body = body (int64 trip, bool go, float[n, 3] value)
      => (bool go, float[n, 3] next, int64[n] picked) {
    [warp] warped = example.Warp(value, x)
    [pick] picked = example.Pick(warped)
    [step] next = Add(warped, one)
  }>
}"""


def mocked(graph, mock=True, **options):
    with pytest.warns(hr.MockWarning, match="results mean nothing"):
        return load(graph, mock=mock, **options)


def stand_ins(model, inputs):
    return {node.name: node.shaped_by for node in model.plan(inputs).mocked}


@pytest.mark.parametrize("optimize", [True, False])
def test_unknown_operators_inside_a_loop(optimize):
    model = mocked(IN_A_LOOP, optimize=optimize)
    plan = model.plan({"x": (2, 3), "trips": ()})

    assert [(node.name, node.type, node.shaped_by) for node in plan.mocked] == [
        ("warp", "example.Warp", "first input"),
        ("pick", "example.Pick", "annotation"),
    ]
    assert list(plan.outputs) == ["y", "all"]

    results = model.run({"x": X, "trips": 4})
    assert_same(results["y"], np.ones_like(X))
    assert_same(results["all"], np.zeros((4, 2), np.int64))


def test_mocking_leaves_other_models_alone():
    mocked(IN_A_LOOP)
    mocked(ARITHMETIC, hr.Mock(override=True))

    with pytest.raises(hr.UnsupportedError, match=r"example.Pick \(1 node\), example.Warp"):
        load(IN_A_LOOP)
    assert load(ARITHMETIC, mock=True).run(arithmetic_inputs())["sum"].all()
    assert load(ARITHMETIC).plan({"x": (2, 3), "bias": (3,)}).mocked == []


def test_the_warning_points_at_the_call_of_load():
    with pytest.warns(hr.MockWarning, match="'warp' .example.Warp.") as caught:
        hr.load(parse(IN_A_LOOP).SerializeToString(), mock=True)
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    "mock",
    [
        hr.Mock(except_ops=["Pick"]),
        hr.Mock(except_ops={"example.Pick"}),
        hr.Mock(except_nodes=("pick",)),
    ],
)
def test_a_spared_node_that_is_unsupported_is_refused(mock):
    with pytest.raises(hr.UnsupportedError, match=r"support: example.Pick \(1 node\)$"):
        load(IN_A_LOOP, mock=mock)


@pytest.mark.parametrize("optimize", [True, False])
@pytest.mark.parametrize(
    ("spared", "names"),
    [
        ({}, ["sum", "negated", "product"]),
        ({"except_ops": ["Add"]}, ["negated", "product"]),
        ({"except_nodes": ["negated", "product"]}, ["sum"]),
    ],
)
def test_override_mocks_all_but_what_is_spared(spared, names, optimize):
    model = mocked(ARITHMETIC, hr.Mock(override=True, **spared), optimize=optimize)
    inputs = arithmetic_inputs()
    real = load(ARITHMETIC).run(inputs)

    assert stand_ins(model, inputs) == dict.fromkeys(names, "rule")
    for name, result in model.run(inputs).items():
        assert_same(result, np.zeros_like(X) if name in names else real[name])


def test_override_reaches_into_a_loop_and_keeps_the_rules_checks():
    model = mocked(IN_A_LOOP, hr.Mock(override=True))
    assert list(stand_ins(model, {"x": X, "trips": ()})) == ["warp", "pick", "step"]
    assert model.run({"x": X, "trips": 3})["all"].shape == (3, 2)

    graph = "g (float[a, b] x, float[c, d] w) => (float[] y) { [product] y = MatMul(x, w) }"
    with pytest.raises(hr.InputError, match="node 'product'"):
        mocked(graph, hr.Mock(override=True)).run({"x": X, "w": X})


@pytest.mark.parametrize(
    ("annotation", "inputs", "shape", "dtype", "shaped_by"),
    [
        ("<int32[m, 5, n] y>", "x", (3, 5, 2), np.int32, "annotation"),
        ("<float[k] y>", "x", (4,), np.float32, "annotation"),
        ("<float[?, other, ?] y>", "x", (2, 3, 1), np.float32, "annotation"),
        ("<bool[] y>", "x", (2, 3), np.bool_, "first input"),
        ("", "ids, x", (4,), np.int64, "first input"),
        ("", "", (), np.float32, "nothing"),
    ],
)
def test_a_stand_in_is_shaped_by_the_best_that_is_known(
    annotation, inputs, shape, dtype, shaped_by
):
    graph = f"""g (float[n, m] x, int64[k] ids) => (float[] z) {annotation} {{
      y = example.Guess({inputs})
      z = Cast<to = 1>(y)
    }}"""
    model = mocked(graph, outputs=["y"])
    given = {"x": X, "ids": np.arange(4)}

    assert stand_ins(model, given) == {"y": shaped_by}
    assert_same(model.run(given)["y"], np.zeros(shape, dtype))


def test_a_type_that_an_operator_lacks_is_mocked_too():
    graph = "g (double[1, 1, 4] x, double[1, 1, 1] w) => (double[1, 1, 4] y) { y = LSTM(x, w, w) }"
    with pytest.raises(hr.UnsupportedError):
        load(graph)
    assert stand_ins(mocked(graph), {"x": (1, 1, 4), "w": (1, 1, 1)}) == {"y": "annotation"}


def test_a_wrong_guess_is_mentioned_where_it_fails():
    graph = """g (float[n, m] x, float[5, 2] w) => (float[] y) {
      [widen] wide = example.Widen(x)
      y = MatMul(wide, w)
    }"""
    hint = r"only shaped like its first input for 'widen' \(example.Widen\)"

    with pytest.raises(hr.InputError, match=hint):
        mocked(graph).plan({"x": (2, 3), "w": (5, 2)})
    with pytest.raises(hr.ModelError, match=hint):
        load(graph.replace("n, m", "n, 3"), mock=True)


def test_sequences_and_subgraphs_of_an_unknown_node():
    model = mocked("""g (float[n, 3] x) => (seq(float[n, 3]) pieces, float[n, 3] y) {
      rows = SplitToSequence(x)
      negated = Neg(x)
      pieces = example.Shuffle(rows)
      y = example.Map <body = body () => (float[] r) { r = Abs(negated) }> (x)
    }""")
    events = []
    results = model.run({"x": X}, observer=events.append)

    assert_same(results["pieces"][0], np.zeros_like(X))
    order = [event.nodes[0] for event in events if event.nodes]
    assert order.index("rows") < order.index("pieces")
    assert order.index("negated") < order.index("y")


def test_a_node_that_states_how_to_slice_it_can_be_mocked():
    model = parse("g (float[n, 3] x) => (float[] y) { a = Softmax(x) y = example.Own(a) }")
    for node in model.graph.node:
        node.attribute.append(onnx.helper.make_attribute("headrace.slice_axis", 0))

    with pytest.warns(hr.MockWarning):
        loaded = hr.load(model.SerializeToString(), mock=hr.Mock(override=True))
    assert_same(loaded.run({"x": X})["y"], np.zeros_like(X))


def test_a_mocked_node_is_not_computed_in_the_slices_of_spared_ones():
    graph = """g (float[n, 3] x) => (float[] y) {
      a = Softmax(x)
      b = Softmax(a)
      c = LogSoftmax(b)
      y = Softmax(c)
    }"""
    model = mocked(graph, hr.Mock(override=True, except_ops=["Softmax"]), slicing=(1, 1))
    events = []
    result = model.run({"x": X}, observer=events.append)["y"]

    np.testing.assert_allclose(result, np.full_like(X, 1 / 3), rtol=1e-6)
    assert [event.kernel for event in events if "c" in event.nodes] == ["stand_in"]
    assert [region.nodes for region in model.plan({"x": X}).regions] == [["a", "b"]]


def test_a_pickled_model_is_mocked_as_it_was_and_warns_again():
    spared = ["Add"]
    model = mocked(ARITHMETIC, hr.Mock(override=True, except_ops=spared))
    spared.clear()

    with pytest.warns(hr.MockWarning):
        copy = pickle.loads(pickle.dumps(model))
    assert list(stand_ins(copy, arithmetic_inputs())) == ["negated", "product"]


def test_minilm_with_everything_mocked(minilm_path):
    with pytest.warns(hr.MockWarning):
        model = hr.load(minilm_path, mock=hr.Mock(override=True))

    for batch, length in [(1, 16), (3, 7), (2, 128)]:
        profile = hr.Profile()
        result = model.run(minilm_inputs(batch, length), observer=profile)["last_hidden_state"]

        assert_same(result, np.zeros((batch, length, 384), np.float32))
        assert sum(entry.flops for entry in profile.operators) == 0

    types = [node.type for node in model.plan(minilm_inputs(1, 16)).mocked]
    in_the_file = [node.op_type for node in onnx.load(minilm_path).graph.node]
    for name in ("MatMul", "Softmax", "Erf", "Transpose"):
        assert types.count(name) == in_the_file.count(name)


@pytest.mark.parametrize(
    ("name", "shape"), [("ocr-detector", (1, 3, 64, 96)), ("ocr-recognizer", (2, 3, 48, 80))]
)
def test_other_real_models_keep_their_shapes_when_all_is_mocked(name, shape):
    with pytest.warns(hr.MockWarning):
        model = hr.load(model_path(name), mock=hr.Mock(override=True))

    results = model.run({"x": np.ones(shape, np.float32)})
    expected = hr.load(model_path(name)).plan({"x": shape}).outputs
    assert {name: result.shape for name, result in results.items()} == expected


@pytest.mark.parametrize(
    ("mock", "words"), [("yes", "mock must be"), (hr.Mock(except_ops="Add"), "except_ops")]
)
def test_a_mistaken_option_is_named(mock, words):
    with pytest.raises(hr.InputError, match=words):
        load(ARITHMETIC, mock=mock)
