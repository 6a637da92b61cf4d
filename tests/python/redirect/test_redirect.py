"""Making `import onnxruntime` give Headrace, while the real package is installed."""

import subprocess
import sys
import venv

import pytest

import headrace as hr
from encoders import Encoder
from headrace.onnxruntime import install
from single_node import Random, node_model
from support import ROOT, run_python

OURS = "headrace.onnxruntime"
LAUNCHER = ["-m", OURS]

WORKERS = f"""
import multiprocessing, sys
import onnxruntime

def work(text):
    session = onnxruntime.InferenceSession({str(ROOT / "examples/languages/model.onnx")!r})
    (chances,) = session.run(None, {{"text": [list(text)]}})
    languages = session.get_modelmeta().custom_metadata_map["languages"].split()
    return onnxruntime.__name__, languages[chances.argmax()]

if __name__ == "__main__":
    with multiprocessing.get_context(sys.argv[1]).Pool(1) as pool:
        print(*pool.apply(work, [b" Dove si trova il museo? "]))
"""


@pytest.fixture
def script(tmp_path):
    return tmp_path / "a script.py"


def run_after_install(code):
    return run_python("-c", f"import {OURS}; {OURS}.install()\n{code}").split()


def test_nothing_is_redirected_unless_asked():
    code = f"""
import os, sys
before = dict(os.environ), list(sys.path)
import {OURS}
assert (dict(os.environ), sys.path) == before and "onnxruntime" not in sys.modules

import onnxruntime
print(onnxruntime.__name__)
"""
    assert run_python("-c", code).split() == ["onnxruntime"]


def test_every_way_to_import_gives_the_same_objects():
    code = f"""
import importlib.util, pathlib
import onnxruntime.capi._pybind_state as state
from onnxruntime import InferenceSession
from onnxruntime.capi.onnxruntime_pybind11_state import Fail
from onnxruntime.capi import onnxruntime_inference_collection as collection

assert InferenceSession is collection.InferenceSession is {OURS}.InferenceSession
assert Fail is state.Fail is {OURS}.Fail
assert "/onnxruntime/capi/" not in pathlib.Path("/proc/self/maps").read_text()
print(importlib.util.find_spec("onnxruntime").name)
"""
    assert run_after_install(code) == [OURS]


def test_a_part_that_headrace_lacks_is_not_taken_from_the_real_package():
    code = """
try:
    import onnxruntime.capi.onnxruntime_validation
except ModuleNotFoundError as error:
    print(error.name)
"""
    assert run_after_install(code) == ["onnxruntime.capi.onnxruntime_validation"]


def test_a_second_install_changes_nothing():
    code = f"""
import os, sys, warnings
before = dict(os.environ), list(sys.path)
warnings.simplefilter("error")
{OURS}.install()
print((dict(os.environ), sys.path) == before)
"""
    assert run_after_install(code) == ["True"]


def test_a_late_install_warns():
    code = f"""
import warnings, onnxruntime as early, {OURS}
with warnings.catch_warnings(record=True) as caught:
    {OURS}.install()

import onnxruntime as late
print(early.__name__, late.__name__, caught[0].category.__name__)
"""
    assert run_python("-c", code).split() == ["onnxruntime", OURS, "RuntimeWarning"]


@pytest.mark.parametrize("method", ["spawn", "forkserver", "fork"])
def test_an_untouched_programs_workers_are_redirected(script, method):
    script.write_text(WORKERS)
    assert run_python(*LAUNCHER, script, method).split() == [OURS, "Italian"]


def test_the_same_program_gets_the_real_package_without_the_launcher(script):
    script.write_text(WORKERS)
    assert run_python(script, "spawn").split() == ["onnxruntime", "Italian"]


def test_install_reaches_children_that_never_call_it():
    code = """
import subprocess, sys
subprocess.run([sys.executable, "-c", "import onnxruntime; print(onnxruntime.__name__)"])
"""
    assert run_after_install(code) == [OURS]


def test_a_precision_reaches_sessions_here_and_in_children(script, tmp_path):
    random = Random()
    x, weights = random.floats(4, 64), random.floats(64, 64)
    path = tmp_path / "layer.onnx"
    path.write_bytes(node_model("MatMul", [x, weights], constants=(1,)).SerializeToString())

    script.write_text(f"""
import subprocess, sys, onnxruntime
session = onnxruntime.InferenceSession({str(path)!r})
print(session.run(None, {{"x0": {x.tolist()}}})[0].tobytes().hex(), flush=True)
if not sys.argv[1:]:
    subprocess.run([sys.executable, __file__, "child"], check=True)
""")
    plain, quantized = (
        hr.load(path, precision=each).run({"x0": x})["y0"].tobytes().hex()
        for each in ("fp32", "int8")
    )
    assert plain != quantized
    assert run_python(*LAUNCHER, script).split() == [plain] * 2
    assert run_python(*LAUNCHER, "--precision", "int8", script).split() == [quantized] * 2


def test_padding_is_skipped_where_a_model_allows_it_here_and_in_children(script, tmp_path):
    for name, mask in [("strong", "lowest"), ("weak", "weak")]:
        encoder = Encoder(0, mask=mask, head="states", fixed=None)
        (tmp_path / f"{name}.onnx").write_bytes(encoder.bytes())

    script.write_text(f"""
import subprocess, sys, onnxruntime
for name in ("strong", "weak"):
    session = onnxruntime.InferenceSession(f"{tmp_path}/{{name}}.onnx")
    (states,) = session.run(None, {{"ids": [[3, 4, 0]], "mask": [[1, 1, 0]]}})
    print(states.any(axis=2).sum(), flush=True)
if not sys.argv[1:]:
    subprocess.run([sys.executable, __file__, "child"], check=True)
""")
    assert run_python(*LAUNCHER, script).split() == ["3", "3"] * 2
    assert run_python(*LAUNCHER, "--skip-padding", script).split() == ["2", "3"] * 2


def test_install_refuses_an_unknown_precision():
    with pytest.raises(ValueError, match="precision must be one of"):
        install(precision="int4")


def test_a_child_in_an_environment_without_headrace_keeps_its_own_package(tmp_path):
    venv.create(tmp_path)
    next(tmp_path.glob("lib/*/site-packages")).joinpath("onnxruntime.py").write_text("own = 'own'")

    code = f"""
import os, subprocess
os.environ["PYTHONPATH"] = os.environ["PYTHONPATH"].split(os.pathsep)[0]
subprocess.run([{str(tmp_path / "bin/python")!r}, "-c", "from onnxruntime import own; print(own)"])
"""
    assert run_after_install(code) == ["own"]


def test_a_script_sees_what_it_would_without_the_launcher(script):
    script.with_name("neighbour.py").write_text("")
    script.write_text(
        "import sys, neighbour\nprint(__name__, __file__, sys.argv, sys.path[0], 'é')",
        encoding="utf-8-sig",
        newline="\r\n",
    )

    arguments = [script, "-m", "--help", "--", "two words"]
    assert run_python(*LAUNCHER, *arguments) == run_python(*arguments)


def test_a_module_runs_too(script, monkeypatch):
    script.with_name("tool.py").write_text(
        "import sys, onnxruntime; print(__name__, onnxruntime.__name__, *sys.argv[1:])"
    )
    monkeypatch.chdir(script.parent)
    assert run_python(*LAUNCHER, "-m", "tool", "-v").split() == ["__main__", OURS, "-v"]


@pytest.mark.parametrize(
    ("code", "status", "message"),
    [("raise SystemExit(7)", 7, ""), ("1 / 0", 1, "ZeroDivisionError"), (None, 2, "no script")],
)
def test_the_launcher_ends_as_the_script_does(script, code, status, message):
    if code:
        script.write_text(code)

    result = subprocess.run([sys.executable, *LAUNCHER, script], capture_output=True, text=True)
    assert result.returncode == status
    assert message in result.stderr
