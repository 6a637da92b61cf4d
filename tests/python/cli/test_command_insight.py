"""What the command shows of a model's inside: `inspect`, `profile`, traces and mocks."""

import json
import subprocess
from dataclasses import asdict
from pathlib import Path

import numpy as np
import onnx
import pytest

import headrace as hr
from command import SUCCESS, UNSUPPORTED_MODEL, headrace, report_of, rows_of
from mean_pool.run import MODEL
from support import PLUGINS, parse

UNKNOWN = """g (float[n, 2] x, int64 trips) => (float[n, 2] y) {
  [first] a = example.Levitate(x)
  [repeat] b = Loop(trips, , a) <body = body (int64 trip, bool go, float[] value)
      => (bool go, float[] next) {
    [second] lifted = example.Levitate(value)
    [third] next = example.Hover(lifted)
  }>
  [last] y = Cos(b)
}"""

BRANCHES = """g (float[n, 2] x) => (float[n, 2] y) <float[2, 2] w = {1, 2, 3, 4}> {
  [product] a = MatMul(x, w)
  [activation] b = Relu(a)
  [left] c = Softmax(b)
  [right] d = Softmax(x)
  [join] y = Add(c, d)
}"""

TOKENS = """g (float[n, length, 64] x) => (float[] y) {
  [first] a = Softmax(x)
  [second] b = LogSoftmax(a)
  [mix] y = Softmax<axis = 1>(b)
}"""

SHAPES = "--shape x=3,2 --shape trips="


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(parse(UNKNOWN), "unknown.onnx")
    onnx.save(parse(BRANCHES), "branches.onnx")
    onnx.save(parse(TOKENS), "tokens.onnx")


def test_inspect_counts_what_is_missing_and_shows_the_rest():
    line = f"inspect unknown.onnx {SHAPES}"
    report = report_of(line, UNSUPPORTED_MODEL)

    assert report["unsupported"] == {"example.Hover": 1, "example.Levitate": 2}
    assert [node["name"] for node in report["mocked"]] == ["first", "second", "third"]
    assert report["stages"][-1]["kernels"]["stand_in"] == 3
    assert "arena_bytes" in report["plan"]

    assert {"x float32[n, 2]", "example.Levitate 2 nodes"} <= set(rows_of(line, UNSUPPORTED_MODEL))
    assert "example.Levitate (2 nodes)" in headrace(line, UNSUPPORTED_MODEL).stderr


def test_inspect_shows_what_it_can_where_stand_ins_do_not_help():
    graph = "g (float[2] x, float[3] z) => (float[3] y) { a = example.Grow(x) y = Add(a, z) }"
    onnx.save(parse(graph), "model.onnx")
    report = report_of("inspect model.onnx", UNSUPPORTED_MODEL)

    assert report["outputs"] == [{"name": "y", "dtype": "float32", "shape": [3]}]
    assert report["unsupported"] == {"example.Grow": 1}
    assert "only shaped like its first input" in report["refusal"]


def test_inspect_shows_fusions_and_streams():
    line = "inspect branches.onnx --streams 2"
    report = report_of(line)

    assert report["fusions"] == [{"operator": "MatMul", "from": ["MatMul", "Relu"], "count": 1}]
    assert len(report["kernels_per_stream"]) == 2
    assert sum(report["kernels_per_stream"]) == sum(report["stages"][-1]["kernels"].values())
    assert {"1 x MatMul from MatMul, Relu", "stream 1 2 kernels"} <= set(rows_of(line))


def test_inspect_shows_regions_as_a_plan_has_them():
    shape = (1001, 300, 64)
    line = f"inspect tokens.onnx --shape x={','.join(map(str, shape))}"
    regions = hr.load("tokens.onnx").plan({"x": shape}).regions
    report = report_of(line)

    assert report["plan"]["regions"] == json.loads(json.dumps(list(map(asdict, regions))))
    assert report["stages"][-1]["kernels_in_slices"]["softmax"] > 0

    batch = regions[0]
    assert (batch.kind, batch.extent) == ("batch", 1001)
    assert batch.slice_count > 1

    rows = rows_of(line)
    (row,) = (row for row in rows if row.startswith("1 batch 0 1001"))
    assert row.endswith(f"{batch.slice_count} {batch.slice_size} {batch.window} first, second, mix")

    size = batch.slice_size
    assert any(row.startswith(f"1 [{size}, 300, 64] [{size}, 300, 64] 0, ") for row in rows)


def test_inspect_lists_the_regions_that_it_cannot_plan():
    assert {"batch first, second, mix", "tokens first, second"} <= set(
        rows_of("inspect tokens.onnx")
    )
    assert "none can run in slices" in rows_of("inspect tokens.onnx --no-slicing")

    graph = """g (float[n, 4] x, int64 trips) => (float[] y) {
      y = Loop(trips, , x) <body = body (int64 trip, bool go, float[n, 4] value)
          => (bool go, float[] next) { a = Softmax(value) next = LogSoftmax(a) }>
    }"""
    onnx.save(parse(graph), "loop.onnx")
    rows = rows_of("inspect loop.onnx --shape x=2,4 --shape trips=")
    assert rows[rows.index("Regions that are planned only in a call") + 1].endswith("a, next")


@pytest.mark.parametrize("command", ["run", "bench --seconds 0", "profile", "inspect", "verify"])
def test_whatever_is_said_of_a_mocked_model_is_marked(command):
    line = f"{command} unknown.onnx --mock {SHAPES}"
    result = headrace(line)

    assert result.stdout.startswith("MOCKED: stand-ins replace 3 nodes")
    assert "warning: the model is mocked" in result.stderr
    assert command == "run" or next(iter(report_of(line))) == "mocked"


@pytest.mark.parametrize(
    ("flags", "names"),
    [
        ("--mock-all", ["first", "second", "third", "last"]),
        ("--mock-all --mock-except-op Neg --mock-except-op Cos", ["first", "second", "third"]),
        ("--mock-except-node last --mock-all", ["first", "second", "third"]),
    ],
)
def test_the_flags_of_a_mock(flags, names):
    assert [node["name"] for node in report_of(f"inspect unknown.onnx {flags}")["mocked"]] == names


def test_a_plugin():
    Path("mean_pool.so").symlink_to(PLUGINS / "mean_pool.so")
    onnx.save(onnx.parser.parse_model(MODEL), "pool.onnx")
    np.savez("inputs.npz", tokens=np.float32([[[1, 2], [3, 4]]]), mask=[[1, 1]])

    rows = rows_of("run --plugin mean_pool.so pool.onnx inputs.npz --trace")
    assert rows[-1] == "sentences float32[1, 2] 20 25 30 20 30"
    assert any("find_shares int64[1, 2] -> float32[1, 2] for 'pool'" in row for row in rows)
    assert report_of("inspect pool.onnx --plugin mean_pool.so")["unsupported"] == {}


def test_a_trace_has_each_kernels_own_line():
    rows = rows_of("run branches.onnx --shape x=3,2 --streams 2 --trace")

    assert rows[0].endswith("logical 1 -> the model's stream 1")
    assert any(row.startswith("stream 1") and row.endswith("'right' (Softmax)") for row in rows)


def test_profile():
    line = "profile branches.onnx --shape x=30,2 --calls 4"
    report = report_of(f"{line} --timeline timeline.json")
    product = next(node for node in report["nodes"] if node["name"] == "product")

    assert (report["calls"], product["nodes"]) == (4, ["product", "activation"])
    assert product["flops"] == 4 * 2 * 30 * 2 * 2
    assert product["flops_per_second"] == pytest.approx(product["flops"] / product["seconds"])

    events = json.loads(Path("timeline.json").read_text())["traceEvents"]
    assert [event["name"] for event in events].count("left") == 4
    assert any(row.endswith("MatMul product +1 fused") for row in rows_of(line))
    assert "Nodes (the slowest 1 of" in headrace(f"{line} --top 1").stdout


def draw(line, code=SUCCESS):
    """The drawing as Graphviz has laid it out, with the lines of each label under "texts"."""
    source = headrace(f"inspect {line}", code).stdout
    result = subprocess.run(["dot", "-Tjson"], input=source, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")

    drawing = json.loads(result.stdout)
    for item in [drawing, *drawing["objects"]]:
        item["texts"] = [step["text"] for step in item.get("_ldraw_", []) if "text" in step]
    return drawing


def find(drawing, text):
    """The last with that text, and so of a node's kernels the one that gives its result."""
    return [item for item in drawing["objects"] if any(text in line for line in item["texts"])][-1]


@pytest.mark.parametrize("kind", ["graph", "program"])
def test_a_drawing_tells_streams_and_regions_apart(kind):
    drawing = draw(f"branches.onnx --streams 2 --no-slicing --draw {kind}")
    product, left, right = (find(drawing, name) for name in ("product", "left", "right"))

    assert product["fillcolor"] == left["fillcolor"] != right["fillcolor"]
    assert (product["_gvid"], left["_gvid"]) in {(e["tail"], e["head"]) for e in drawing["edges"]}
    assert "every call, stream 1" in drawing["texts"]
    assert "sliced region" not in drawing["texts"]

    drawing = draw(f"branches.onnx --draw {kind}")
    framed = [drawing["objects"][box] for box in find(drawing, "in slices: batch")["nodes"]]
    assert {"left", "right", "join"} <= {text for box in framed for text in box["texts"]}
    assert "sliced region" in drawing["texts"]


@pytest.mark.parametrize(("kind", "copies"), [("graph", 1), ("program", 2)])
def test_a_drawing_frames_a_region_within_a_batch(kind, copies):
    drawing = draw(f"tokens.onnx --draw {kind}")
    batch = find(drawing, "in slices: batch")
    inner = [item for item in drawing["objects"] if item["texts"] == ["in slices: tokens"]]

    # A program has the inner region once more, for calls whose batch is not cut.
    assert len(inner) == copies
    assert sum(item["_gvid"] in batch["subgraphs"] for item in inner) == 1

    # Every path through the slices comes from the input and leads to the output.
    boxes = set(batch["nodes"])
    assert boxes <= {edge["head"] for edge in drawing["edges"]}
    assert find(drawing, "mix")["_gvid"] in {edge["tail"] for edge in drawing["edges"]}


def test_a_programs_stages_have_colours():
    drawing = draw("branches.onnx --draw program")
    colours = {find(drawing, name)["fillcolor"] for name in ("pack_matrix", "shape_of", "matmul")}
    assert len(colours) == 3


@pytest.mark.parametrize("kind", ["graph", "program"])
def test_a_drawing_nests_programs_and_marks_stand_ins(kind):
    drawing = draw(f"unknown.onnx --draw {kind}", UNSUPPORTED_MODEL)
    body = find(drawing, "node 'repeat' (Loop)")

    assert "MOCKED" in drawing["texts"][0]
    assert find(drawing, "second")["_gvid"] in body["nodes"]
    assert find(drawing, "last")["_gvid"] in find(drawing, "depends on data")["nodes"]
    assert any(edge.get("lhead") == body["name"] for edge in drawing["edges"])
    assert "dashed" in find(drawing, "first")["style"]
    assert "dashed" not in find(drawing, "last")["style"]


@pytest.mark.parametrize("name", [b'<"&\\N]]>', b"\xff\x1b\n\xc3\xa9123", "é".encode() * 4])
def test_any_name_can_be_drawn(name):
    graph = f"g (float[1] {'Q' * 47}) => (float[1] y) {{ y = Neg({'Q' * 47}) }}"
    model = parse(graph).SerializeToString().replace(b"Q" * 47, name * 5 + b"1234567")
    Path("model.onnx").write_bytes(model)

    assert find(draw("model.onnx --draw graph"), "1234567")
