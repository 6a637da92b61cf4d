"""`python -m headrace.onnxruntime --compare`."""

import math
import os
import re
import subprocess
import sys

import numpy as np
import onnx
import pytest

from headrace.onnxruntime._compare.difference import difference
from redirect.sessions import shift_with_external_weights
from support import ARITHMETIC, PLUGINS, assert_same, parse

WRONG_NEG = ["--plugin", PLUGINS / "wrong_neg.so"]

# The plugin gets only `large` wrong.
PREAMBLE = """
import numpy as np, onnxruntime as ort
bias = np.ones(3, np.float32)
small = {"x": np.full((2, 3), 2, np.float32), "bias": bias}
large = {"x": np.full((1, 3), 200, np.float32), "bias": bias}
session = ort.InferenceSession("model.onnx")
"""

# Each leaves the results for `feed` in `results`.
CALLS = {
    "run": "results = session.run(None, feed)",
    "values": """
values = {name: ort.OrtValue.ortvalue_from_numpy(array) for name, array in feed.items()}
results = [value.numpy() for value in session.run_with_ort_values(["product"], values)]
""",
    "async": """
import queue
options = ort.SessionOptions()
options.intra_op_num_threads = 2
session, done = ort.InferenceSession("model.onnx", options), queue.Queue()
session.run_async(["product"], feed, lambda results, *_: done.put(results), None)
results = done.get(timeout=60)
""",
    "binding in place": """
binding, x = session.io_binding(), feed["x"].copy()
binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
binding.bind_cpu_input("bias", bias)
binding.bind_output("product", "cpu", 0, np.float32, x.shape, x.ctypes.data)
session.run_with_iobinding(binding)
results = [x]
""",
}


@pytest.fixture
def compare(tmp_path):
    """Runs a script beside a model, and gives what it printed and the report."""

    def run(code, *flags, graph=ARITHMETIC, status=0):
        onnx.save(parse(graph) if isinstance(graph, str) else graph, tmp_path / "model.onnx")
        (tmp_path / "script.py").write_text(code)

        result = subprocess.run(
            [sys.executable, "-m", "headrace.onnxruntime", "--compare", *flags, "script.py"],
            cwd=tmp_path,
            env=os.environ | {"TMPDIR": str(tmp_path)},
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert result.returncode == status, result.stderr
        assert not list(tmp_path.glob("*.jsonl"))
        return result.stdout.split(), result.stderr.partition("Headrace beside ONNX Runtime")[2]

    return run


@pytest.mark.parametrize("call", CALLS)
def test_each_kind_of_call_is_compared_and_gives_the_originals_results(compare, call):
    body = f"{CALLS[call]}\nprint(results[-1][0, 0])\n"
    printed, report = compare(f"{PREAMBLE}feed = small\n{body}feed = large\n{body}", *WRONG_NEG)

    assert printed == ["-2.0", "-200.0"]
    assert "calls: 2, 1 DIFFER; largest difference 2.0e+00" in report
    assert "the first node that differs is Neg, by 2.0e+00 in 'negated'" in report

    saved = np.load(re.search(r"saved as (.*)", report)[1])
    assert_same(saved["x"], np.full((1, 3), 200, np.float32))


def test_agreement_comes_with_both_times(compare, tmp_path):
    _, report = compare(f"{PREAMBLE}for feed in small, large, small: session.run(None, feed)")

    assert f"{tmp_path / 'model.onnx'}\n  calls: 3, all agree" in report
    assert re.search(r"Headrace [\d.]+ ms, ONNX Runtime [\d.]+ ms: [\d.]+x", report)
    assert not list(tmp_path.glob("*.npz"))


def test_a_node_is_found_out_of_order_with_weights_and_a_subgraph(compare):
    model = parse("""
    branches (float[rows, 3] x, float[3] bias) => (float[rows, 3] y)
        <float half = {0.5}, bool yes = {1}> {
      y = Relu(chosen)
      [branch] chosen = If(yes) <
        then_branch = one () => (float[rows, 3] a) {
          negated = Neg(doubled)
          a = Mul(negated, half)
        },
        else_branch = other () => (float[rows, 3] b) { b = Identity(x) }>
      doubled = Div(x, half)
    }
    """)
    _, report = compare(f"{PREAMBLE}session.run(None, large)", *WRONG_NEG, graph=model)
    assert "the first node that differs is 'branch' (If)" in report


@pytest.mark.parametrize(
    "addition",
    [
        "options.add_external_initializers(['w'], [value])",
        "options.add_external_initializers_from_files_in_memory(['w.bin'], [weights], [8])",
        "options.add_session_config_entry(FOLDER, 'data')",
        "options.add_session_config_entry(FOLDER, 'zeros'); options.add_initializer('w', value)",
    ],
)
def test_both_engines_get_the_programs_initializers(compare, tmp_path, addition):
    for folder, weights in {"data": [200, 200], "zeros": [0, 0]}.items():
        (tmp_path / folder).mkdir()
        np.float32(weights).tofile(tmp_path / folder / "w.bin")

    model = shift_with_external_weights()
    model.graph.node[0].output[0] = "shifted"
    model.graph.node.append(onnx.helper.make_node("Neg", ["shifted"], ["y"]))
    code = f"""
import numpy as np, onnxruntime as ort
FOLDER = "session.model_external_initializers_file_folder_path"
weights, options = np.float32([200, 200]), ort.SessionOptions()
value = ort.OrtValue.ortvalue_from_numpy(weights)
{addition}
session = ort.InferenceSession("model.onnx", options)
for x in (-199, 0):
    print(session.run(None, {{"x": np.full((1, 2), x, "f4")}})[0][0, 0])
"""
    printed, report = compare(code, *WRONG_NEG, graph=model)

    # The plugin is wrong only for large numbers, which the search sees only with those weights.
    assert printed == ["-1.0", "-200.0"]
    assert "calls: 2, 1 DIFFER" in report
    assert "the first node that differs is Neg" in report


def test_a_refusal_is_reported_and_the_program_goes_on(compare):
    graph = """
    masked (float[1, 1, 2, 2] x) => (float[1, 1, 2, 2] y) <int32[1, 1, 2, 2] mask = {1, 1, 1, 1}> {
      y = com.microsoft.MaxpoolWithMask<kernel_shape = [1, 1]>(x, mask)
    }
    """
    model = parse(graph)
    model.opset_import.append(onnx.helper.make_opsetid("com.microsoft", 1))
    call = "print(session.run(None, {'x': [[[[2, 0], [0, 0.25]]]]})[0][0, 0, 1, 1])"

    printed, report = compare(PREAMBLE + call, graph=model)
    assert printed == ["0.25"]
    assert re.search(r"REFUSED: .*MaxpoolWithMask", report, re.DOTALL)


def test_the_programs_own_mistake_is_no_refusal_and_ends_it_as_usual(compare):
    _, report = compare(f"{PREAMBLE}session.run(None, {{}})", status=1)
    assert report.split()[-2:] == ["never", "called"]


@pytest.mark.parametrize("method", ["spawn", "fork"])
def test_the_calls_of_workers_are_counted(compare, method):
    code = f"""
import multiprocessing

def work(_):
    exec({PREAMBLE + "session.run(None, small)"!r})

if __name__ == "__main__":
    with multiprocessing.get_context({method!r}).Pool(2) as pool:
        pool.map(work, range(5))
"""
    _, report = compare(code)
    assert report.count("calls:") == 1
    assert "calls: 5, all agree" in report


@pytest.mark.parametrize(
    ("actual", "expected", "size", "is_too_large"),
    [
        ([0.0, math.nan, -math.inf], [0.0, math.nan, -math.inf], 0, False),
        ([1e-4, 10.0], [0.0, 10.0], 1e-5, False),
        ([1.0, 2.0, -1e30], [1.5, 2.0, -1e30], 0.25, True),
        ([1.0, -1.000001e9], [1.0, -1e9], 1e-6, False),
        ([1.0], [0.0], math.inf, True),
        ([math.nan, 1.0], [1.0, 1.0], math.inf, True),
        ([1.0, 1.0], [1.0, math.inf], math.inf, True),
        ([1.0], [[1.0]], math.inf, True),
        ([1], [1.0], math.inf, True),
        ([100_001], [100_000], 1e-5, True),
        ([True, True], [True, False], 1, True),
    ],
)
def test_the_size_of_a_difference(actual, expected, size, is_too_large):
    found = difference(np.array(actual), np.array(expected))
    assert (found.size, found.is_too_large) == (pytest.approx(size), is_too_large)


CLASSIFIER = """
<ir_version: 10, opset_import: ["": 21, "ai.onnx.ml": 2]>
classifier (string[n, 2] words) => (string[n, 2] shown, seq(map(string, float)) scores) {
  numbers = ai.onnx.ml.LabelEncoder<keys_strings = ["a", "é"], values_floats = [2.0, 200.0]>(words)
  negated = Neg(numbers)
  shown = Cast<to = 8>(negated)
  scores = ai.onnx.ml.ZipMap<classlabels_strings = ["yes", "no"]>(negated)
}
"""


def test_strings_and_maps_are_compared_and_saved(compare, tmp_path):
    script = """
import numpy as np, onnxruntime as ort
ort.InferenceSession("model.onnx").run(None, {"words": np.array([["a", "é"]], object)})
"""
    model = onnx.parser.parse_model(CLASSIFIER)
    assert "DIFFER" not in compare(script, graph=model)[1]

    report = compare(script, *WRONG_NEG, graph=model)[1]
    assert "the first node that differs is Neg" in report
    assert np.load(next(tmp_path.glob("headrace-call-*.npz")))["words"].tolist() == [["a", "é"]]
