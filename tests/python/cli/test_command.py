"""The `headrace` command."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest

import headrace as hr
from command import BAD_INPUT, BAD_MODEL, FAILURE, USAGE, headrace, rows_of
from support import ARITHMETIC, DTYPES, arithmetic_inputs, assert_same, identity, parse

INPUTS = arithmetic_inputs()
BLOCK = np.arange(24, dtype=np.float32).reshape(2, 3, 4)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(parse(ARITHMETIC), "model.onnx")
    onnx.save(parse(identity(np.float32)), "identity.onnx")
    np.savez("inputs.npz", **INPUTS)
    np.savez_compressed("compressed.npz", **INPUTS)

    for name, array in INPUTS.items():
        np.save(name, array)
        onnx.save_tensor(onnx.numpy_helper.from_array(array, name), f"named_{name}.pb")


def saved_by(line):
    headrace(f"run {line} --save outputs.npz")
    with np.load("outputs.npz") as outputs:
        return dict(outputs)


@pytest.mark.parametrize(
    "inputs",
    [
        "inputs.npz",
        "compressed.npz",
        "x.npy bias.npy",
        "named_bias.pb named_x.pb",
        "bias=named_bias.pb x=x.npy",
    ],
)
def test_run_reads_each_kind_of_file(inputs):
    outputs = saved_by(f"model.onnx {inputs}")

    assert list(outputs) == ["sum", "product"]
    assert_same(outputs["sum"], INPUTS["x"] + INPUTS["bias"])


def test_run_takes_a_precision():
    graph = "square (float[40, 40] x) => (float[40, 40] y) { y = MatMul(x, x) }"
    onnx.save(parse(graph), "square.onnx")
    np.save("near_one.npy", np.full((40, 40), 1.001, np.float32))

    assert (saved_by("square.onnx near_one.npy")["y"] > 40.07).all()
    assert (saved_by("square.onnx near_one.npy --precision bf16")["y"] == 40).all()
    headrace("run square.onnx near_one.npy --precision int8")
    headrace("run square.onnx near_one.npy --precision fp8", USAGE)
    headrace("run square.onnx near_one.npy --precision fp16", BAD_INPUT)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_run_keeps_every_type(dtype):
    values = BLOCK.astype(dtype)
    onnx.save(parse(identity(dtype)), "typed.onnx")
    np.save("values.npy", values)

    # NumPy saves and loads a bfloat16 as two untyped bytes.
    assert_same(saved_by("typed.onnx values.npy")["y"], np.load("values.npy"))

    summary = "false 0.958333 true false true" if dtype == np.bool_ else "0 11.5 23 0 1 2"
    assert f"{dtype}[2, 3, 4] {summary}" in rows_of("run typed.onnx values.npy")[1]


@pytest.mark.parametrize(
    "values",
    [
        np.asfortranarray(BLOCK),
        BLOCK.astype(">f4"),
        np.asfortranarray(BLOCK.astype(">f4")),
        BLOCK[0, 0, 1, ...],
        BLOCK[:, :0],
    ],
    ids=["Fortran", "big-endian", "both", "scalar", "empty"],
)
@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_run_reads_npy_as_numpy_does(values, version):
    with Path("a=b.npy").open("wb") as file:
        np.lib.format.write_array(file, values, version)
    assert_same(saved_by("identity.onnx a=b.npy")["y"], values.astype(np.float32))


def test_run_summarizes_the_outputs():
    assert rows_of("run model.onnx inputs.npz --output sum --output negated --threads 1") == [
        "output type min mean max first values",
        "sum float32[2, 3] 1 4.83333 9 1 3 6 4 6 9",
        "negated float32[2, 3] -5 -2.5 -0 -0 -1 -2 -3 -4 -5",
    ]


def test_a_summary_does_not_hide_nan():
    np.save("values.npy", np.append(BLOCK, np.float32([np.nan, 1])))
    assert rows_of("run identity.onnx values.npy")[1] == "y float32[26] nan nan nan 0 1 2 3 4 5 ..."


@pytest.mark.parametrize(
    ("line", "code", "words"),
    [
        ("", USAGE, "inspect"),
        ("fly model.onnx", USAGE, "fly"),
        ("run", USAGE, "model"),
        ("run model.onnx inputs.npz --threads 0", USAGE, "--threads"),
        ("run model.onnx inputs.npz --save model.onnx", USAGE, ".npz"),
        ("run model.onnx inputs.npz --save absent/outputs.npz", FAILURE, "cannot write"),
        ("run model.onnx inputs.npz --memory-limit 1B", FAILURE, "memory_limit is 1"),
        ("run absent.onnx", BAD_MODEL, "no such file"),
        ("run x.npy", BAD_MODEL, "not an ONNX model"),
        ("run model.onnx x.npy", BAD_INPUT, "'bias'"),
        ("run model.onnx absent.npy", BAD_INPUT, "no such file"),
        ("run model.onnx absent.npz", BAD_INPUT, "absent.npz"),
        ("run model.onnx model.onnx", BAD_INPUT, ".npy, .npz or ONNX .pb"),
        ("run model.onnx inputs.npz x.npy", BAD_INPUT, "'x' is given twice"),
        ("run model.onnx y=x.npy", BAD_INPUT, "'y'"),
        ("run model.onnx x=inputs.npz", BAD_INPUT, "2 arrays"),
        ("bench model.onnx", BAD_INPUT, "--shape x="),
        ("bench model.onnx --shape 8,3", BAD_INPUT, "NAME=SIZES"),
        ("bench model.onnx --shape x=8x3", BAD_INPUT, "'8x3' is not a shape"),
        ("bench model.onnx x.npy --shape x=8,3", BAD_INPUT, "both"),
        ("run model.onnx inputs.npz --plugin absent.so", BAD_INPUT, "cannot load the plugin"),
        ("profile model.onnx inputs.npz --calls 0", USAGE, "--calls"),
        ("profile model.onnx inputs.npz --timeline absent/t.json", FAILURE, "cannot write"),
        ("verify model.onnx", BAD_INPUT, "--shape x="),
        ("inspect model.onnx --draw all", USAGE, "graph,program"),
        ("inspect model.onnx --shape x=8,4", BAD_INPUT, "'x'"),
    ],
)
def test_a_mistake_gets_its_cause_and_exit_code(line, code, words):
    assert words in headrace(line, code).stderr


@pytest.mark.parametrize(
    ("values", "words"),
    [
        (np.array([{}], object), "pickled"),
        (np.array([b"bytes"]), "not supported"),
        (np.array(["text"]), "but got string"),
        (np.zeros(2, [("a", "f4")]), "plain array"),
    ],
)
def test_run_refuses_arrays_that_are_not_numbers(values, words):
    np.save("values.npy", values)
    np.savez("values.npz", x=values)

    assert words in headrace("run identity.onnx values.npy", BAD_INPUT).stderr
    assert words in headrace("run identity.onnx values.npz", BAD_INPUT).stderr


@pytest.mark.parametrize("name", ["x.npy", "inputs.npz", "named_x.pb"])
def test_run_refuses_a_truncated_file_and_keeps_earlier_outputs(name):
    Path("outputs.npz").write_text("earlier")
    content = Path(name).read_bytes()

    for size in [0, 7, 9, len(content) // 2, len(content) - 1]:
        Path(name).write_bytes(content[:size])
        assert name in headrace(f"run model.onnx {name} --save outputs.npz", BAD_INPUT).stderr
    assert Path("outputs.npz").read_text() == "earlier"


def test_run_refuses_a_damaged_archive():
    content = Path("inputs.npz").read_bytes()
    Path("inputs.npz").write_bytes(content.replace(INPUTS["x"].tobytes(), bytes(24)))
    assert "CRC" in headrace("run model.onnx inputs.npz", BAD_INPUT).stderr


@pytest.mark.parametrize("inputs", ["inputs.npz", "--shape x=8,3", "bias.npy --shape x=0,3"])
def test_bench_times_calls(inputs):
    line = f"bench model.onnx {inputs} --threads 1 --seconds 0"
    report = json.loads(headrace(f"{line} --json").stdout)

    assert (report["threads"], report["calls"]) == (1, 3)
    assert 0 < report["fastest_seconds"] <= report["median_seconds"] <= report["p90_seconds"]
    assert "further calls 3" in rows_of(line)


def test_inspect_prints_tables():
    rows = rows_of("inspect --shape x=8,3 model.onnx --no-optimize")

    assert {"x float32[rows, 3]", "sum float32[rows, 3] -> [8, 3]", "Neg 1 -"} <= set(rows)
    assert any(row.startswith("run stage") for row in rows)


def test_inspect_reports_a_real_model(minilm, minilm_path):
    Path("minilm.onnx").symlink_to(minilm_path)
    shapes = {value.name: (2, 16) for value in minilm.inputs}
    flags = " ".join(f"--shape {name}=2,16" for name in shapes)
    report = json.loads(headrace(f"inspect minilm.onnx --json {flags}").stdout)

    assert report["inputs"][0] == {
        "name": "input_ids",
        "dtype": "int64",
        "shape": ["batch_size", "sequence_length"],
    }
    assert report["operators"]["file"]["Softmax"] == 6
    assert "Softmax" not in report["operators"]["rewritten"]
    assert [region["extent"] for region in report["plan"].pop("regions")] == [2] + [16] * 7
    assert report["plan"] == {
        "arena_bytes": minilm.plan(shapes).arena_bytes,
        "outputs": {"last_hidden_state": [2, 16, 384]},
    }


def test_names_from_a_file_stay_text():
    model = parse("g (float[1] QQQQ) => (float[1] y) { y = Neg(QQQQ) }").SerializeToString()
    Path("model.onnx").write_bytes(model.replace(b"QQQQ", b"\x1b[H\xff"))

    assert r"\x1b[H" in headrace("inspect model.onnx").stdout
    assert r"\x1b[H" in headrace("run model.onnx", BAD_INPUT).stderr
    assert json.loads(headrace("inspect model.onnx --json").stdout)["inputs"][0]["name"] == (
        "\x1b[H\ufffd"
    )


def test_version():
    assert headrace("--version").stdout == f"headrace {hr.__version__}\n"


def test_an_input_with_a_default_may_be_given():
    graph = (
        "scale (float[2, 3] x, float[3] bias = {9, 9, 9}) => (float[2, 3] y) { y = Add(x, bias) }"
    )
    onnx.save(parse(graph), "default.onnx")

    assert_same(saved_by("default.onnx x.npy")["y"], INPUTS["x"] + 9)
    assert_same(saved_by("default.onnx inputs.npz")["y"], INPUTS["x"] + INPUTS["bias"])
    for arguments in ("", "bias=bias.npy", "--shape bias=3"):
        headrace(f"bench default.onnx --seconds 0.001 {arguments}")
    assert "y float32[2, 3] -> [2, 3]" in rows_of("inspect default.onnx --shape bias=3")


def test_run_shows_and_saves_the_arrays_of_a_sequence():
    graph = """
    rows (float[2, 3] x) => (seq(float[1, 3]) y, seq(float[1]) empty) {
      y = SplitToSequence(x)
      empty = SequenceEmpty()
    }
    """
    onnx.save(parse(graph), "sequence.onnx")

    outputs = saved_by("sequence.onnx x.npy")
    assert list(outputs) == ["y[0]", "y[1]"]
    assert_same(outputs["y[1]"], INPUTS["x"][1:])
    assert rows_of("run sequence.onnx x.npy")[-1] == "empty an empty sequence"


@pytest.mark.parametrize("line", ["run sequence.onnx x.npy", "bench sequence.onnx"])
def test_an_input_that_is_a_sequence_is_refused(line):
    graph = "count (seq(float[2, 3]) x) => (int64 y) { y = SequenceLength(x) }"
    onnx.save(parse(graph), "sequence.onnx")
    assert "a sequence of float32" in headrace(line, BAD_INPUT).stderr
