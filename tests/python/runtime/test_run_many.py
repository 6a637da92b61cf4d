"""`run_many`, against the same calls made one at a time."""

import faulthandler
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from onnx import helper

import headrace as hr
from decoders import DECODERS, VOCABULARY, llama, tokens
from graphs import random_graph
from real_models import model_path, speech
from single_node import Random, feeds, node_model
from support import assert_same, load

COUNT = """
count (float[2] x, int64 pick, float[2] total) => (next_total, picked) {
  next_total = Add(total, x)
  picked = Gather(next_total, pick)
}
"""


def check_like_run(model, calls, sessions=None):
    alone = [session.copy() for session in sessions] if sessions else [None] * len(calls)
    results = model.run_many(calls, sessions=sessions)

    for inputs, result, session in zip(calls, results, alone, strict=True):
        expected = model.run(inputs, session=session)
        assert list(result) == list(expected)
        for name, array in expected.items():
            assert_same(result[name], array)

    for session, expected in zip(sessions or [], alone, strict=False):
        assert list(session) == list(expected)
        for name in expected:
            assert_same(session[name], expected[name])


@pytest.mark.parametrize(
    "options", [{"threads": 1}, {"streams": 3}, {"precision": "int8"}], ids=str
)
@pytest.mark.parametrize("kind", DECODERS)
def test_sessions_of_different_lengths(kind, options):
    model = hr.load(DECODERS[kind]().SerializeToString(), state="auto", **options)
    sessions, lengths = [hr.Session() for _ in range(5)], np.zeros(5, int)

    # Prompts, steps, and both in one call.
    for new in [[1, 7, 150, 30, 7], [1] * 5, [1, 60, 2, 1, 5], [1] * 5]:
        calls = [tokens(model, lengths[seed], new[seed], seed) for seed in range(5)]
        check_like_run(model, calls, sessions)
        lengths += new


def test_a_call_that_is_too_large_for_company_and_one_with_a_batch():
    model = hr.load(llama().SerializeToString(), state="auto", slicing=False)
    calls = [tokens(model, 0, 3), tokens(model, 0, 2000, batch=3), tokens(model, 0, 2, batch=4)]
    assert model.plan(calls[1]).arena_bytes > 4 << 20
    check_like_run(model, calls, [hr.Session() for _ in calls])


@pytest.mark.parametrize("name", ["silero-vad", "silero-vad-opset-15"])
def test_many_streams_of_sound_that_take_different_branches(name):
    model = hr.load(model_path(name), state={"state": "stateN"})
    sessions = [hr.Session() for _ in range(70)]
    for session in sessions:
        session["state"] = np.zeros((2, 1, 128), np.float32)

    def chunk(stream, step):
        rate = 8000 if stream % 7 == 0 and name == "silero-vad" else 16000
        sound = speech(rate)[None, 50 * stream + 512 * step :][:, : 576 * rate // 16000]
        return {"input": sound * (stream % 5), "sr": rate}

    for step in range(3):
        check_like_run(model, [chunk(stream, step) for stream in range(70)], sessions)


@pytest.mark.parametrize("seed", range(150))
def test_a_random_graph(seed):
    graph, model = random_graph(seed)
    calls = [graph.feeds(*shape) for shape in [(2, 3), (1, 1), (3, 2), (2, 3), (1, 70), (1, 5)]]
    calls[2] = {name: np.flip(np.asfortranarray(np.flip(x))) for name, x in calls[2].items()}
    check_like_run(hr.load(model.SerializeToString()), calls)


def test_each_call_keeps_its_own_scale_under_dynamic_quantization():
    model = hr.load(model_path("minilm-int8"))
    ids = [np.random.default_rng(n).integers(1000, 9000, (1, n)) for n in (3, 9, 9, 1)]
    calls = [{"input_ids": x, "attention_mask": x * 0 + 1, "token_type_ids": x * 0} for x in ids]
    check_like_run(model, calls)


def test_a_graph_that_mixes_samples_mixes_only_those_of_one_call():
    model = load("""
        g (float[rows, 2] x) => (y) <float[2, 2] w = {1, 2, 3, 4}, int64[1] first = {0}> {
          product = MatMul(x, w)
          mean = ReduceMean(product, first)
          centered = Sub(product, mean)
          y = MatMul(centered, w)
        }
    """)
    check_like_run(model, [{"x": Random().floats(rows, 2) + rows} for rows in (1, 3, 0, 2)])


@pytest.mark.parametrize("layout", [0, 1])
@pytest.mark.parametrize(("cell", "gates", "states"), [("LSTM", 4, 2), ("GRU", 3, 1)])
def test_recurrent_layers(cell, gates, states, layout):
    random = Random()
    weights = [random.floats(2, gates * 8, 5), random.floats(2, gates * 8, 8), None]

    def inputs(steps, batch):
        x = random.floats(*((batch, steps) if layout else (steps, batch)), 5)
        starts = random.floats(states, *((batch, 2) if layout else (2, batch)), 8)
        return [x, *weights, random.integers(np.int32, batch, low=0, high=steps), *starts]

    attributes = {"hidden_size": 8, "direction": "bidirectional", "layout": layout}
    file = node_model(cell, inputs(1, 1), outputs=1 + states, constants=[1, 2], **attributes)
    calls = [feeds(inputs(*sizes), [1, 2]) for sizes in [(4, 1), (2, 1), (4, 3), (4, 2), (2, 2)]]
    check_like_run(hr.load(file.SerializeToString()), calls)


def test_convolutions_of_several_sizes():
    random = Random()
    weights = [random.floats(8, 8, 3, 3), random.floats(8)]
    file = node_model("Conv", [random.floats(1, 8, 4, 4), *weights], constants=[1, 2], pads=[1] * 4)

    shapes = [(1, 8, 4, 4), (1, 8, 2, 8), (2, 8, 4, 4), (1, 8, 20, 20), (3, 8, 2, 8)]
    check_like_run(hr.load(file.SerializeToString()), [{"x0": random.floats(*s)} for s in shapes])


@pytest.mark.parametrize("shape", [(8, 5), (1, 8, 5), (1, 1, 8, 5), (3, 8, 5), (8,)], ids=str)
def test_weights_of_any_rank(shape):
    random = Random()
    file = node_model("MatMul", [random.floats(1, 8), random.floats(*shape)], constants=[1])
    check_like_run(hr.load(file.SerializeToString()), [{"x0": random.floats(n, 8)} for n in (1, 3)])


def test_calls_that_fit_a_memory_limit_one_by_one_fit_it_together():
    random = Random()
    file = node_model("Softmax", [random.floats(1, 1)], axis=0)
    file.graph.node[0].output[0] = "wide"
    file.graph.node.append(helper.make_node("ReduceMax", ["wide"], ["y0"]))
    model = hr.load(file.SerializeToString(), memory_limit=8 << 20, slicing=False)

    calls = [{"x0": random.floats(500, 1000)}] * 16
    assert model.plan(calls[0]).arena_bytes > 1 << 20
    check_like_run(model, calls)


def test_an_error_inside_a_branch_begins_with_its_call():
    model = load("""
        g (float[2] x, int64 pick, bool c) => (float y) {
          y = If(c) <then_branch = a () => (float r) { r = Gather(x, pick) },
                     else_branch = b () => (float s) { s = ReduceSum<keepdims = 0>(x) }>
        }
    """)
    with pytest.raises(hr.InputError, match=r"^call 1: node 'y' \(If\): node 'r'"):
        model.run_many([{"x": [1, 2], "pick": pick, "c": True} for pick in (0, 9, 1)])


def test_random_numbers_are_drawn_in_the_order_of_the_calls():
    graph = "g (float[3] x) => (y) { y = RandomUniformLike<seed = 3.0>(x) }"
    calls = [{"x": [0, 0, 0]}] * 40

    model = load(graph)
    for result, inputs in zip(load(graph).run_many(calls), calls, strict=True):
        assert_same(result["y"], model.run(inputs)["y"])


@pytest.mark.parametrize("kind", ["grouped", "concatenated", "hybrid"])
def test_if_one_call_fails_no_session_changes(kind):
    model = hr.load(DECODERS[kind]().SerializeToString(), state="auto")
    sessions = [hr.Session() for _ in range(40)]
    model.run_many([tokens(model, 0, 3, seed) for seed in range(40)], sessions=sessions)
    before = [dict(session) for session in sessions]

    calls = [tokens(model, 3, 1, seed) for seed in range(40)]
    wrong = [*calls[:-1], calls[-1] | {"input_ids": [[VOCABULARY]]}]
    with pytest.raises(hr.InputError, match=r"^call 39: .*index 50"):
        model.run_many(wrong, sessions=sessions)

    for session, variables in zip(sessions, before, strict=True):
        for name, array in variables.items():
            assert_same(session[name], array)
    check_like_run(model, calls, sessions)


@pytest.fixture
def counter():
    return load(COUNT, state={"total": "next_total"})


def test_outputs_can_be_chosen_and_a_variable_given(counter):
    calls = [{"x": [1, 2], "pick": 0}, {"x": [1, 2], "pick": 0, "total": [5, 5]}]
    results = counter.run_many(calls, ["next_total"], sessions=(hr.Session(), counter.session))

    assert [{k: v.tolist() for k, v in result.items()} for result in results] == [
        {"next_total": [1, 2]},
        {"next_total": [6, 7]},
    ]
    assert counter.run_many([]) == counter.run_many([], sessions=[]) == []


def test_misuse_is_refused(counter):
    call, session = {"x": [1, 2], "pick": 0}, hr.Session()
    for inputs, sessions, message in [
        ([call] * 3, [session, hr.Session(), session], "calls 0 and 2 have the same session"),
        ([call] * 2, [session], "2 calls, but 1 sessions"),
        ([call] * 2, None, "needs a session of its own"),
        ([call, {"x": [1, 2]}], [session, hr.Session()], "call 1: input 'pick' is missing"),
        ([call, {"z": 1}], [session, hr.Session()], "call 1: the model has no input named 'z'"),
        (call, [session], "inputs must be a list"),
        ([call], session, "sessions must be a list"),
    ]:
        with pytest.raises(hr.InputError, match=message):
            counter.run_many(inputs, sessions=sessions)
    assert len(session) == 0


def test_a_timeout_ends_all_calls():
    model = load("""
        g (float[1] x) => (y) <bool yes = {1}> {
          y = Loop("", yes, x) <body = b (int64 i, bool go, float[1] a) => (bool on, float[1] c) {
            on = Identity(go)
            c = Neg(a)
          }>
        }
    """)
    with pytest.raises(hr.DeadlineExceeded):
        model.run_many([{"x": [1]}] * 3, timeout=0.05)


def test_calls_that_take_the_same_sessions_in_other_orders_do_not_deadlock(counter):
    sessions = [hr.Session() for _ in range(6)]
    call = {"x": [1, 1], "pick": 0}

    def work(order):
        for _ in range(200):
            counter.submit(call, session=order[0])
            counter.run_many([call] * 6, sessions=order)

    faulthandler.dump_traceback_later(120, exit=True)
    with ThreadPoolExecutor() as pool:
        list(pool.map(work, [sessions, sessions[::-1]]))
    faulthandler.cancel_dump_traceback_later()

    assert [session["total"][0] for session in sessions] == [600, 400, 400, 400, 400, 600]
