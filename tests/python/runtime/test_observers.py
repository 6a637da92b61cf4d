"""Traces, profiles and timelines."""

import itertools
import json
import time

import numpy as np
import onnx
import pytest

import headrace as hr
from real_models import model_path
from support import ARITHMETIC, arithmetic_inputs, assert_same, load, minilm_inputs
from workloads import convolution_flops, minilm

LAYER = """g (float[n, 4] x) => (float[] y) <float[4, 2] w = {1, 2, 3, 4, 5, 6, 7, 8}> {
  [product] a = MatMul(x, w)
  [activation] b = Relu(a)
  [choice] y = Softmax(b)
}"""

BRANCHES = """g (float[n, 4] x, int64 trips) => (float[] left, float[] right) {
  [repeat] left = Loop(trips, , x) <body = body (int64 trip, bool go, float[] value)
      => (bool go, float[] next) { [step] next = Softmax(value) }>
  [aside] right = Tanh(x)
}"""

X = np.ones((3, 4), np.float32)


def test_a_function_gets_each_kernel():
    events = []
    before = time.monotonic()
    load(LAYER).run({"x": X}, observer=events.append)

    product, choice = events
    assert (product.nodes, product.operator_type) == (("product", "activation"), "MatMul")
    assert (choice.nodes, choice.flops, choice.bytes) == (("choice",), 0, 2 * 3 * 2 * 4)
    assert product.flops == 2 * 3 * 4 * 2
    assert before < product.start < product.end < choice.start < time.monotonic()
    assert str(choice).endswith("softmax float32[3, 2] -> float32[3, 2]  for 'choice' (Softmax)")


def test_a_copy_runs_only_if_the_plan_needs_it():
    def kernels(x):
        events = []
        load(LAYER).run({"x": x}, observer=events.append)
        return [event.kernel for event in events]

    assert kernels(X) == ["matmul", "softmax"]
    assert kernels(np.asfortranarray(X)) == ["copy", "matmul", "softmax"]


def test_a_trace_tells_which_stream_a_logical_one_got(capsys):
    load(BRANCHES, streams=2).run({"x": X, "trips": 1}, observer=print)
    assert "logical 1 -> the model's stream 1" in capsys.readouterr().out


def test_an_observer_that_fails_fails_the_call():
    model = load(LAYER)
    with pytest.raises(hr.Error, match="ZeroDivisionError"):
        model.run({"x": X}, observer=lambda event: 1 / 0)
    with pytest.raises(hr.InputError, match="observer must be"):
        model.run({"x": X}, observer=True)


def test_a_profile_sums_only_the_calls_that_it_observes():
    model, profile = load(ARITHMETIC, optimize=False), hr.Profile()
    inputs = arithmetic_inputs()
    assert "0 calls" in str(profile)

    expected = model.run(inputs)
    assert_same(model.run(inputs, observer=profile)["sum"], expected["sum"])
    assert_same(model.submit(inputs, observer=profile).result()["sum"], expected["sum"])

    launches = {entry.name: entry.launches for entry in profile.nodes if entry.nodes}
    assert (profile.calls, launches) == (2, {"sum": 2, "negated": 2, "product": 2})
    assert {"Add", "Neg", "Mul"} <= {entry.name for entry in profile.operators}
    assert "the slowest 1 of" in profile.table(1)


def test_time_inside_a_loop_is_counted_once():
    graph = BRANCHES.replace("Softmax", "example.Sleep")
    sleep = hr.operator("example", "Sleep")(lambda x: time.sleep(0.01) or x)
    profile = hr.Profile()
    load(graph, streams=1, plugins=[sleep]).run({"x": X, "trips": 3}, observer=profile)

    step = next(entry for entry in profile.nodes if entry.name == "step")
    assert 0.03 <= step.seconds <= sum(entry.seconds for entry in profile.nodes) <= profile.seconds


@pytest.mark.parametrize("options", [{}, {"optimize": False}, {"slicing": (1, 2)}], ids=str)
def test_minilms_profile_has_the_files_names_and_the_defined_flops(minilm_path, options):
    profile = hr.Profile()
    hr.load(minilm_path, **options).run(minilm_inputs(2, 16), observer=profile)

    types = {node.name: node.op_type for node in onnx.load(minilm_path).graph.node}
    covered = {name for entry in profile.nodes for name in entry.nodes}
    assert {name for name in types if types[name] in ("MatMul", "Softmax", "Erf")} <= covered
    assert covered <= set(types)

    assert sum(entry.flops for entry in profile.operators) == minilm(2, 16).flops
    products = next(entry for entry in profile.operators if entry.name == "MatMul")
    assert products.flops_per_second == products.flops / products.seconds
    assert products.bytes > 6 * 12 * 384 * 384 * 4


def test_slices_are_observed_under_their_nodes_names():
    events = []
    load(LAYER, slicing=(2, 2)).run({"x": np.ones((5, 4), np.float32)}, observer=events.append)
    products = [event for event in events if event.kernel == "matmul"]
    (slices,) = (event for event in events if event.kernel == "slices" and event.depth == 0)

    assert sorted(event.flops for event in products) == [16, 32, 32]
    assert {event.nodes for event in products} == {("product", "activation")}
    assert all(event.depth > 0 and slices.start < event.start < slices.end for event in products)
    assert slices.details.startswith("3 x 2 of 5")


def test_convolutions_have_the_defined_flops():
    path, inputs = model_path("ocr-detector"), {"x": np.ones((1, 3, 64, 96), np.float32)}
    profile = hr.Profile()
    hr.load(path).run(inputs, observer=profile)

    counted = [entry.flops for entry in profile.operators if entry.name.startswith("Conv")]
    assert sum(counted) == convolution_flops(path, inputs)


def test_a_timeline_has_a_row_for_each_stream_and_worker(tmp_path):
    profile = hr.Profile()
    model = load(BRANCHES, streams=2)
    for _ in range(2):
        model.run({"x": X, "trips": 3}, observer=profile)
    profile.save_timeline(tmp_path / "timeline.json")

    events = json.loads((tmp_path / "timeline.json").read_text())["traceEvents"]
    labels = {
        (event["name"], event["tid"]): event["args"]["name"]
        for event in events
        if event["ph"] == "M"
    }
    spans = [event for event in events if event["ph"] == "X"]
    groups = {span["name"]: labels["process_name", span["tid"]] for span in spans}

    assert groups["call"] == "calls"
    assert {groups["repeat"], groups["aside"]} == {"stream 0", "stream 1"}
    assert groups["step"] == groups["repeat"]
    assert all(labels["thread_name", span["tid"]][:7] in ("worker ", "caller ") for span in spans)

    # A viewer drops the spans of a row that overlap without nesting.
    for first, second in itertools.permutations(spans, 2):
        if first["tid"] == second["tid"] and 0 < second["ts"] - first["ts"] < first["dur"] - 1e-4:
            assert second["ts"] + second["dur"] <= first["ts"] + first["dur"] + 1e-4

    with pytest.raises(hr.Error, match="cannot write"):
        profile.save_timeline(tmp_path / "absent/timeline.json")
