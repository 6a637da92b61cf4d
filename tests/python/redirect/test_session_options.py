"""The options that change what a session computes or writes. A test that takes `ort` runs on the
real package too."""

import copy
import json
import pickle
import re
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import headrace as hr
import headrace.onnxruntime as ours
from redirect.sessions import SHIFT, open_session, shift_with_external_weights, value_of
from support import parse

FOLDER = "session.model_external_initializers_file_folder_path"
WEIGHTS = np.float32([10, 20])

NOISE = """
noise (float[64] x) => (float[64] a, float[64] b) {
  a = RandomNormalLike(x)
  b = RandomNormalLike(x)
}
"""


@pytest.fixture(params=[ours, onnxruntime], ids=["headrace", "real"])
def ort(request):
    return request.param


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def weights_of(session):
    return session.run(None, {"x": np.zeros((1, 2), np.float32)})[0][0].tolist()


def with_entry(ort, key, value):
    options = ort.SessionOptions()
    options.add_session_config_entry(key, value)
    return options


def save_weights(folder, weights):
    Path(folder).mkdir(exist_ok=True)
    np.float32(weights).tofile(f"{folder}/w.bin")


def test_an_initializer_is_replaced_in_the_models_that_have_it(ort):
    options, value = ort.SessionOptions(), value_of(ort, WEIGHTS)
    options.add_initializer("w", value)

    assert weights_of(open_session(ort, SHIFT, options)) == [10, 20]
    assert weights_of(open_session(ort, SHIFT.replace(" w", " v"), options)) == [1, 2]


def test_an_initializer_of_a_branch_is_replaced(ort):
    graph = """
    g (float[1, 2] x) => (float[1, 2] y) {
      largest = ReduceMax<keepdims = 0>(x)
      has_any = Cast<to = 9>(largest)
      y = If(has_any) <
        then_branch = one () => (float[1, 2] a) { a = Neg(x) },
        else_branch = other () => (float[1, 2] b) <float[2] w = {1, 2}> { b = Add(x, w) }>
    }
    """
    options, value = ort.SessionOptions(), value_of(ort, WEIGHTS)
    options.add_initializer("w", value)
    assert weights_of(open_session(ort, graph, options)) == [10, 20]


def test_a_replaced_default_can_still_be_overridden(ort):
    graph = "g (float[1, 2] x, float[2] w = {1, 2}) => (float[1, 2] y) { y = Add(x, w) }"
    options, value = ort.SessionOptions(), value_of(ort, WEIGHTS)
    options.add_initializer("w", value)
    session = open_session(ort, graph, options)

    assert weights_of(session) == [10, 20]
    assert session.run(None, {"x": [[0, 0]], "w": -WEIGHTS})[0].tolist() == [[-10, -20]]


def test_options_keep_their_arrays_and_a_session_takes_a_copy():
    options, weights = ours.SessionOptions(), WEIGHTS.copy()
    options.add_initializer("w", value_of(ours, weights))
    session = open_session(ours, SHIFT, options)

    weights += 1
    del weights
    assert weights_of(session) == [10, 20]
    assert weights_of(open_session(ours, SHIFT, options)) == [11, 21]


def test_an_external_initializer_needs_no_file(ort):
    options, value = ort.SessionOptions(), value_of(ort, WEIGHTS)
    options.add_external_initializers(["w"], [value])
    assert weights_of(open_session(ort, shift_with_external_weights(), options)) == [10, 20]


@pytest.mark.parametrize("name", ["w.bin", "./w.bin"])
@pytest.mark.parametrize("contents", [WEIGHTS, WEIGHTS.tobytes()], ids=["array", "bytes"])
def test_a_file_in_memory_comes_before_the_one_beside_the_model(ort, name, contents):
    onnx.save(shift_with_external_weights(), "model.onnx")
    save_weights(".", [1, 2])

    options = ort.SessionOptions()
    options.add_external_initializers_from_files_in_memory([name], [contents], [8])
    assert weights_of(ort.InferenceSession("model.onnx", options)) == [10, 20]


def test_an_entry_names_the_folder_of_data_files(ort):
    onnx.save(shift_with_external_weights(), "model.onnx")
    save_weights(".", [1, 2])
    save_weights("other", WEIGHTS)

    for source in ("model.onnx", Path("model.onnx").read_bytes()):
        assert weights_of(ort.InferenceSession(source, with_entry(ort, FOLDER, "other"))) == [
            10,
            20,
        ]


def test_a_data_file_cannot_lie_outside_that_folder():
    save_weights(".", [1, 2])
    save_weights("other", WEIGHTS)
    model = shift_with_external_weights()
    model.graph.initializer[0].external_data[0].value = "../w.bin"

    with pytest.raises(ours.Fail, match="outside"):
        open_session(ours, model, with_entry(ours, FOLDER, "other"))


@pytest.mark.parametrize(("kind", "key"), [("name", "rows"), ("denotation", "data_batch")])
def test_a_free_dimension_is_overridden(ort, kind, key):
    model = parse(SHIFT)
    model.graph.input[0].type.tensor_type.shape.dim[0].denotation = "DATA_BATCH"
    options = ort.SessionOptions()
    getattr(options, f"add_free_dimension_override_by_{kind}")(key, 1)
    options.add_free_dimension_override_by_name("absent", 7)

    session = open_session(ort, model, options)
    assert [value.shape for value in session.get_inputs() + session.get_outputs()] == [[1, 2]] * 2
    assert weights_of(session) == [1, 2]


def test_a_session_keeps_its_options_as_they_were(ort):
    options = with_entry(ort, "session.disable_prepacking", "0")
    session = open_session(ort, SHIFT, options)
    options.intra_op_num_threads = 5
    options.add_session_config_entry("session.disable_prepacking", "1")

    kept = session.get_session_options()
    assert kept.intra_op_num_threads == 0
    assert kept.get_session_config_entry("session.disable_prepacking") == "0"


@pytest.mark.parametrize(
    ("key", "refused", "accepted"),
    [
        ("session.set_denormal_as_zero", "1", "0"),
        ("optimization.enable_gelu_approximation", "1", "0"),
        ("session.gqa_value_layout", "BNHS", "BNSH"),
        ("session.load_model_format", "ORT", "ONNX"),
    ],
)
def test_an_entry_that_would_change_results_is_refused(key, refused, accepted):
    with pytest.raises(ours.NotImplemented, match=key):
        open_session(ours, SHIFT, with_entry(ours, key, refused))
    assert weights_of(open_session(ours, SHIFT, with_entry(ours, key, accepted))) == [1, 2]


def test_set_seed_makes_the_runs_of_later_sessions_repeat(ort):
    # In a process of its own, since a seed cannot be taken back.
    onnx.save(parse(NOISE), "noise.onnx")
    code = f"""
import pickle, sys, numpy as np, {ort.__name__} as ort
series = []
for seed in (5, 5, 600):
    ort.set_seed(seed)
    session = ort.InferenceSession("noise.onnx")
    series.append([session.run(None, {{"x": np.zeros(64, "f4")}}) for _ in range(2)])
sys.stdout.buffer.write(pickle.dumps(np.array(series)))
"""
    first, again, other = pickle.loads(subprocess.check_output([sys.executable, "-c", code]))

    assert (first == again).all()
    assert len(np.unique(np.reshape([first, other], (8, 64)), axis=0)) == 8


def test_a_profile_has_the_calls_and_their_nodes(ort):
    options = ort.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, "timed"

    before = time.time_ns()
    session = open_session(ort, SHIFT.replace("y = ", "[shift] y = "), options)
    assert before <= session.get_profiling_start_time_ns() <= time.time_ns()

    for _ in range(3):
        weights_of(session)
    name = session.end_profiling()
    weights_of(session)

    assert re.fullmatch(r"timed_\d{4}-\d\d-\d\d_\d\d-\d\d-\d\d_\d{3}\.json", name)
    assert session.end_profiling() == ""

    events = json.loads(Path(name).read_text())
    calls = [event for event in events if event["name"] == "model_run"]
    nodes = [event for event in events if event["cat"] == "Node"]
    assert "session_initialization" in [event["name"] for event in events]
    assert len(calls) == 3

    for call, node in zip(calls, nodes, strict=True):
        assert (node["name"], node["ph"], node["tid"]) == ("shift_kernel_time", "X", call["tid"])
        assert (node["args"]["op_name"], node["args"]["provider"]) == (
            "Add",
            "CPUExecutionProvider",
        )
        assert call["ts"] <= node["ts"] <= call["ts"] + call["dur"]
        assert type(node["dur"]) is int


def test_a_profile_that_nobody_ends_is_written_with_the_session(ort):
    options = ort.SessionOptions()
    options.enable_profiling = True
    weights_of(open_session(ort, SHIFT, options))

    (path,) = Path().glob("onnxruntime_profile__*.json")
    assert json.loads(path.read_text())[-1]["name"] == "model_run"


def test_without_profiling_there_is_no_file(ort):
    session = open_session(ort, SHIFT)
    assert (session.end_profiling(), session.get_profiling_start_time_ns()) == ("", 0)
    assert not list(Path().iterdir())


def test_a_pickle_keeps_initializers_files_and_sizes():
    replacing, in_memory = ours.SessionOptions(), ours.SessionOptions()
    replacing.add_external_initializers(["w"], [value_of(ours, WEIGHTS)])
    in_memory.add_external_initializers_from_files_in_memory(["w.bin"], [WEIGHTS.tobytes()], [8])

    for options in (replacing, in_memory):
        options.add_free_dimension_override_by_name("rows", 1)
        session = open_session(ours, shift_with_external_weights(), options)
        session = pickle.loads(pickle.dumps(copy.deepcopy(session)))

        assert weights_of(session) == [10, 20]
        assert session.get_inputs()[0].shape == [1, 2]


def test_a_pickle_keeps_what_its_process_had_chosen(monkeypatch):
    pickled = pickle.dumps(open_session(ours, NOISE, with_entry(ours, "headrace.seed", "3")))
    monkeypatch.setenv("HEADRACE_PRECISION", "unheard of")

    first, second = (pickle.loads(pickled).run(["a"], {"x": [0] * 64})[0] for _ in range(2))
    assert (first == second).all()
    with pytest.raises(ours.Fail, match="unheard of"):
        open_session(ours, NOISE)


def test_a_pickle_finds_its_folder_from_anywhere_and_notices_a_change(monkeypatch):
    save_weights("data", WEIGHTS)
    options = with_entry(ours, FOLDER, "data")
    pickled = pickle.dumps(open_session(ours, shift_with_external_weights(), options))

    monkeypatch.chdir("data")
    assert weights_of(pickle.loads(pickled)) == [10, 20]

    save_weights(".", [1, 2])
    with pytest.raises(hr.ModelError, match="has changed"):
        pickle.loads(pickled)

    Path("w.bin").unlink()
    with pytest.raises(hr.ModelError, match=r"w\.bin"):
        pickle.loads(pickled)


def test_a_pickle_notices_an_initializer_that_was_written_to():
    options, weights = ours.SessionOptions(), WEIGHTS.copy()
    options.add_initializer("w", value_of(ours, weights))
    session = open_session(ours, SHIFT, options)

    weights += 1
    with pytest.raises(hr.ModelError, match="written to"):
        pickle.loads(pickle.dumps(session))


def test_the_optimized_file_has_the_overridden_sizes():
    options = ours.SessionOptions()
    options.optimized_model_filepath = "optimized.onnx"
    options.graph_optimization_level = ours.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.add_free_dimension_override_by_name("rows", 1)
    options.add_external_initializers(["w"], [value_of(ours, WEIGHTS)])
    open_session(ours, shift_with_external_weights(), options)

    session = onnxruntime.InferenceSession("optimized.onnx")
    assert (session.get_inputs()[0].shape, weights_of(session)) == ([1, 2], [10, 20])
