import copy

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import headrace as hr
from real_models import model_path
from support import assert_same, load, parse, run_python

ACCUMULATOR = """
accumulator (float[2] x, float[2] total) => (float[2] before, float[2] after) {
  before = Identity(total)
  after = Add(total, x)
}
"""

# The lookup can be made to fail and the loop to be endless, both after the state is computed.
FRAGILE = """
fragile (float[1] x, int64[1] index, int64 trips, float[1] total, float[n] log)
    => (float[1] y, float[1] next_total, float[m] next_log) {
  next_total = Add(total, x)
  next_log = Concat<axis = 0>(log, next_total)
  found = Gather(next_log, index)
  y = Loop(trips, , found) <body = step (int64 trip, bool more, float[1] value)
                                     => (bool more, float[1] value) {}>
}
"""

# As in Hugging Face's merged decoders, a step with a past gives a dummy for the encoder's cache.
MERGED = """
merged (float[batch, 1, new, 2] x, float[batch, 1, source, 2] encoded,
        float[batch, 1, past, 2] past_key_values_0_decoder_key,
        float[batch, 1, source, 2] past_key_values_0_encoder_key, bool[1] use_cache_branch)
    => (float[batch, 1, 1, 2] y, float[batch, 1, all, 2] present_0_decoder_key,
        float[batch, 1, source, 2] present_0_encoder_key) {
  present_0_decoder_key, present_0_encoder_key, cross = If(use_cache_branch) <
    then_branch = step () => (joined, dummy, kept) {
      joined = Concat<axis = 2>(past_key_values_0_decoder_key, x)
      dummy = Constant<value = float[0, 1, 1, 2] {}>()
      kept = Identity(past_key_values_0_encoder_key)
    },
    else_branch = prompt () => (first, projected, same) {
      first = Identity(x)
      projected = Neg(encoded)
      same = Identity(projected)
    }>
  both = Concat<axis = 2>(present_0_decoder_key, cross)
  axes = Constant<value = int64[1] {2}>()
  y = ReduceSum(both, axes)
}
"""


def floats(*values):
    return np.array(values, np.float32)


def load_decoder(graph, **options):
    """The text format has no dots in its names."""
    data = parse(graph).SerializeToString()
    for name in (b"past_key_values", b"present"):
        for kind in (b"decoder", b"encoder"):
            data = data.replace(name + b"_0_" + kind + b"_key", name + b".0." + kind + b".key")
    return hr.load(data, state="auto", **options)


@pytest.fixture
def accumulator():
    return load(ACCUMULATOR, state={"total": "after"})


def test_state_is_neither_given_nor_returned(accumulator):
    assert [value.name for value in accumulator.inputs + accumulator.outputs] == ["x", "before"]

    assert list(accumulator.run({"x": [1, 2]})) == ["before"]
    assert_same(accumulator.run({"x": [1, 2]}, ["after"])["after"], floats(2, 4))
    assert_same(accumulator.submit({"x": [1, 2]}).result()["before"], floats(2, 4))
    assert_same(accumulator.session["total"], floats(3, 6))
    assert accumulator.plan({"x": (2,)}).outputs == {"before": (2,)}


def test_reset_returns_to_the_start_however_it_was_given(accumulator):
    zeros, put, passed = hr.Session(), hr.Session(), hr.Session()
    put["total"] = floats(10, 20)
    accumulator.run({"x": [1, 1], "total": [5, 6]}, session=passed)

    for session, start in [(zeros, floats(0, 0)), (put, floats(10, 20)), (passed, floats(5, 6))]:
        for _ in range(3):
            accumulator.run({"x": [1, 1]}, session=session)
        session.reset()
        assert_same(session["total"], start)
        assert_same(accumulator.run({"x": [1, 1]}, session=session)["before"], start)


def test_a_session_is_a_mapping_of_copies():
    session = hr.Session()
    value = np.arange(6, dtype=">i4").reshape(2, 3).T
    session["a"] = value
    session.update(b=[1.5])
    value[:] = 0
    session["a"][:] = 0

    assert (list(session), len(session), "c" in session) == (["a", "b"], 2, False)
    assert session["a"].tolist() == [[0, 3], [1, 4], [2, 5]]

    fork = copy.deepcopy(session)
    del session["a"]
    assert "a" in fork
    with pytest.raises(KeyError):
        session["a"]
    for unfit in ("text", np.zeros(1, np.complex128), np.zeros(1, "datetime64[s]")):
        with pytest.raises(hr.Error):
            session["c"] = unfit


def test_models_share_variables_unless_a_prefix_parts_them(accumulator):
    session = hr.Session()
    twin = load(ACCUMULATOR, state={"total": "after"})
    apart = load(ACCUMULATOR, state={"total": "after"}, state_prefix="other.")

    for model in (accumulator, twin, apart):
        model.run({"x": [1, 2]}, session=session)
    assert {name: value.tolist() for name, value in session.items()} == {
        "other.total": [1, 2],
        "total": [2, 4],
    }


def test_a_call_that_does_not_end_well_changes_nothing():
    model = load(FRAGILE, state={"total": "next_total", "log": "next_log"})
    good = {"x": [1], "index": [0], "trips": 1}
    endless = {**good, "trips": 2**62}

    with pytest.raises(hr.InputError, match=r"set session\['log'\] .* float32\[n\]"):
        model.run(good)
    model.session["log"] = floats()

    for calls in range(6):
        before = {name: value.tolist() for name, value in model.session.items()}
        with pytest.raises(hr.InputError, match="Gather"):
            model.run({**good, "index": [99], "total": [7]})
        with pytest.raises(hr.DeadlineExceeded):
            model.run(endless, timeout=0.01)
        future = model.submit(endless)
        with pytest.raises(hr.Timeout):
            future.result(0.01)
        future.cancel()

        assert {name: value.tolist() for name, value in model.session.items()} == before
        model.run(good)
        assert model.session["log"].tolist() == list(range(1, calls + 2))


def test_submitted_calls_are_not_overtaken():
    model = load(FRAGILE, state={"total": "next_total", "log": "next_log"})
    step = {"x": [1], "index": [0], "trips": 100}
    model.session["log"] = floats()

    for _ in range(50):
        model.submit(step)
        model.submit(step)
        model.run({**step, "x": [10]})
        model.submit(step)
        assert model.session["log"].tolist() == [1, 2, 12, 13]
        model.submit(step)
        model.session.reset()


def run_with_endless_call(tmp_path, code):
    """The script gets `model`, whose total is 5, and the inputs `good` and `endless`."""
    path = tmp_path / "fragile.onnx"
    path.write_bytes(parse(FRAGILE).SerializeToString())
    start = f"""
import os, signal, threading, time
import numpy as np, headrace as hr
model = hr.load({str(path)!r}, state={{"total": "next_total", "log": "next_log"}})
good = {{"x": [5], "index": [0], "trips": 1}}
endless = {{**good, "trips": 2**62}}
model.run({{**good, "log": np.zeros(0, np.float32)}})
"""
    return run_python("-c", start + code).split()


def test_a_signal_handler_can_read_the_session_of_the_call_that_it_interrupts(tmp_path):
    code = """
def handle(*_):
    print(model.session.copy()["total"][0])
    model.session.reset()
signal.signal(signal.SIGALRM, handle)
signal.setitimer(signal.ITIMER_REAL, 0.2)
try:
    model.run(endless)
except hr.Error as error:
    print("can only be read" in str(error))
"""
    assert run_with_endless_call(tmp_path, code) == ["5.0", "True"]


def test_a_child_forked_during_calls_can_use_the_session(tmp_path):
    code = """
def keep_calling():
    session = model.session.copy()
    started.set()
    while True:
        model.run(good, session=session)
started = threading.Event()
threading.Thread(target=keep_calling, daemon=True).start()
started.wait()
model.submit(endless)
for _ in range(100):
    if os.fork() == 0:
        model.run(good, timeout=60)
        os._exit(int(model.session["total"][0]))
    print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
"""
    assert run_with_endless_call(tmp_path, code) == ["10"] * 100


def test_an_initializer_is_the_start_and_a_plan_reads_the_session():
    model = load(
        """grow (float[n] log) => (twice, next) <float[2] log = {7, 8}> {
          twice = Concat<axis = 0>(log, log)
          next = Identity(twice)
        }""",
        state={"log": "next"},
    )
    session = hr.Session()
    assert model.run({}, session=session)["twice"].tolist() == [7, 8, 7, 8]
    assert model.plan({}, session=session).outputs == {"twice": (8,)}
    assert model.plan({}).outputs == {"twice": (4,)}


@given(st.data())
def test_appending_along_any_axis_matches_numpy(data):
    shape = data.draw(st.lists(st.integers(1, 4), min_size=1, max_size=4))
    axis = data.draw(st.integers(0, len(shape) - 1))
    sizes = ", ".join("?" * len(shape))
    model = load(
        f"""append (int32[{sizes}] x, int32[{sizes}] log) => (y, next) {{
          next = Concat<axis = {axis}>(log, x, x)
          y = Neg(next)
        }}""",
        state={"log": "next"},
        optimize=data.draw(st.booleans()),
    )

    random = np.random.default_rng(0)

    def piece():
        shape[axis] = data.draw(st.integers(0, 3))
        return random.integers(0, 1000, shape, np.int32)

    start = piece()
    model.session["log"] = start
    conversations = [(model.session, start)]

    for action in data.draw(st.lists(st.sampled_from("aaaafr"), max_size=12)):
        session, expected = conversations.pop(0)
        if action == "a":
            x = piece()
            expected = np.concatenate([expected, x, x], axis)
            results = model.run({"x": x}, ["y", "next"], session=session)
            assert_same(results["y"], -expected)
            assert_same(results["next"], expected)
        elif action == "f":
            conversations.append((session.copy(), expected))
        else:
            session.reset()
            expected = start

        assert_same(session["log"], expected)
        conversations.append((session, expected))


def test_state_may_decide_shapes_and_depend_on_data():
    model = load(
        """primes (int64[n] x, int64[m] kept, int64[1] size) => (y, next_kept, next_size) {
          where = NonZero(x)
          flat = Constant<value = int64[1] {-1}>()
          indices = Reshape(where, flat)
          next_kept = Concat<axis = 0>(kept, indices)
          next_size = Sub(size, flat)
          y = ConstantOfShape(size)
        }""",
        state={"kept": "next_kept", "size": "next_size"},
    )
    model.session["kept"] = np.zeros(0, np.int64)

    for size, x in enumerate([[0, 1, 1], [0], [1, 0, 0, 1]]):
        assert model.run({"x": x})["y"].shape == (size,)
    assert model.session["kept"].tolist() == [1, 2, 0, 3]


@pytest.mark.parametrize("optimize", [True, False])
def test_auto_drives_a_merged_decoder(optimize):
    model = load_decoder(MERGED, optimize=optimize)
    assert [value.name for value in model.inputs] == ["x", "encoded"]

    for batch in (2, 3):
        encoded = np.full((batch, 1, 5, 2), 100, np.float32)
        x = np.ones((batch, 1, 1, 2), np.float32)
        assert (model.run({"x": x.repeat(4, 2), "encoded": encoded})["y"] == 4 - 500).all()

        for length in range(5, 9):
            results = model.run({"x": x, "encoded": 0 * encoded}, ["y", "present.0.encoder.key"])
            assert (results["y"] == length - 500).all()
            assert_same(results["present.0.encoder.key"], -encoded)
        model.session.reset()


def test_auto_joins_a_prompt_graph_to_a_step_graph():
    prompt = load_decoder(
        """prompt (float[batch, n] x) => (present_0_decoder_key, present_0_encoder_key) {
          present_0_decoder_key = Identity(x)
          present_0_encoder_key = Neg(x)
        }"""
    )
    step = load_decoder(
        """step (float[batch, 1] x, float[batch, past] past_key_values_0_decoder_key,
                 float[batch, n] past_key_values_0_encoder_key) => (y, present_0_decoder_key) {
          present_0_decoder_key = Concat<axis = 1>(past_key_values_0_decoder_key, x)
          y = Concat<axis = 1>(present_0_decoder_key, past_key_values_0_encoder_key)
        }"""
    )

    session = hr.Session()
    with pytest.raises(hr.InputError, match=r"'past_key_values.0.encoder.key' is not set"):
        step.run({"x": [[3]]}, session=session)

    prompt.run({"x": [[1, 2]]}, session=session)
    assert step.run({"x": [[3]]}, session=session)["y"].tolist() == [[1, 2, 3, -1, -2]]


def test_operators_read_variables_inside_branches():
    graph = """
    choose (bool flag) => (float[1] y) {
      y = If(flag) <
        then_branch = old () => (a) { a = headrace.Variable<name = "v", dtype = 1, shape = [1]>() },
        else_branch = fixed () => (b) { b = Constant<value = float[1] {5}>() %s }>
      doubled = Add(y, y)
      = headrace.Assign<name = "v">(doubled)
    }"""
    model = load(graph % "")
    model.session["v"] = floats(1)
    assert [model.run({"flag": flag})["y"] for flag in (True, True, False, True)] == [1, 2, 5, 10]

    with pytest.raises(hr.UnsupportedError, match="Assign is not supported in a branch"):
        load(graph % '= headrace.Assign<name = "w">(b)')


@pytest.mark.parametrize(
    ("state", "message"),
    [
        ({"totl": "after"}, "'totl'"),
        ({"total": "aftr"}, "'aftr'"),
        ("auto", "past_key_values"),
        ("automatic", "'automatic'"),
        (["total"], "mapping"),
    ],
)
def test_a_state_that_does_not_fit_is_named(state, message):
    with pytest.raises(hr.InputError, match=message):
        load(ACCUMULATOR, state=state)


def test_only_a_session_is_a_session(accumulator):
    with pytest.raises(hr.InputError, match="must be a Session"):
        accumulator.run({"x": [1, 2]}, session={"total": floats(1, 2)})


def test_silero_gives_the_same_bits_in_interleaved_sessions():
    by_hand = hr.load(model_path("silero-vad"))
    stateful = hr.load(model_path("silero-vad"), state={"state": "stateN"})

    random = np.random.default_rng(0)
    chunks = random.normal(0, 0.1, (257, 1, 576)).astype(np.float32)
    rate = np.array(16000)
    states = [np.zeros((2, 1, 128), np.float32) for _ in range(100)]
    sessions = [hr.Session() for _ in states]
    for session, state in zip(sessions, states, strict=True):
        session["state"] = state

    for _ in range(1000):
        for index, chunk in zip(random.permutation(100), random.integers(0, 257, 100), strict=True):
            inputs = {"input": chunks[chunk], "sr": rate}
            expected = by_hand.run({**inputs, "state": states[index]})
            states[index] = expected["stateN"]
            assert_same(stateful.run(inputs, session=sessions[index])["output"], expected["output"])

    for session, state in zip(sessions, states, strict=True):
        assert_same(session["state"], state)


def test_an_attribute_that_a_variable_lacks_is_refused():
    model = parse('g () => (y) { y = headrace.Variable<name = "v", dtype = 1, shpae = [2]>() }')
    with pytest.raises(hr.UnsupportedError, match="'shpae'"):
        hr.load(model.SerializeToString())


def test_a_variable_ignores_an_exporters_private_attribute():
    model = parse('g () => (y) { y = headrace.Variable<name = "v", dtype = 1, __note = 1>() }')
    session = hr.Session()
    session["v"] = floats(1, 2)

    assert_same(hr.load(model.SerializeToString()).run({}, session=session)["y"], floats(1, 2))
