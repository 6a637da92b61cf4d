"""What `make dist` has built, and the repository itself, each installed in a clean environment."""

import email
import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

from real_models import model_path

ROOT = Path(__file__).parents[2]

# What every Linux has, as the manylinux standard lists it.
SYSTEM_LIBRARY = re.compile(r"(ld-linux.*|lib(c|m|z|dl|pthread|gcc_s|stdc\+\+))\.so\.\d")

WITH_HEADRACE = """
import headrace as hr, numpy as np
np.savez("python.npz", **hr.load("model.onnx").run(dict(np.load("inputs.npz"))))
"""

FOR_ONNXRUNTIME = """
import numpy as np, onnxruntime
(states,) = onnxruntime.InferenceSession("model.onnx").run(None, dict(np.load("inputs.npz")))
np.savez("redirected.npz", last_hidden_state=states)
"""


def built(pattern):
    (package,) = (ROOT / "dist").glob(pattern)
    return package


def run(*command, folder=None):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    return subprocess.check_output(command, cwd=folder, env=environment, text=True)


def install(requirement, folder):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    pip = [sys.executable, "-m", "pip", "--python", folder / "bin/python"]
    run(*pip, "install", "--quiet", "--no-compile", requirement, folder=folder)

    installed = json.loads(run(*pip, "list", "--format=json"))
    assert {package["name"] for package in installed} == {"headrace", "numpy"}
    return folder


def check_main_job(environment, folder):
    """Runs MiniLM from Python, through the redirect and with the command."""
    ids = np.random.default_rng(0).integers(1000, 30000, (3, 20))
    inputs = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
    (expected,) = onnxruntime.InferenceSession(model_path("minilm")).run(None, inputs)

    np.savez(folder / "inputs.npz", **inputs)
    (folder / "model.onnx").symlink_to(model_path("minilm"))
    (folder / "program.py").write_text(FOR_ONNXRUNTIME)

    python, command = environment / "bin/python", environment / "bin/headrace"
    run(python, "-c", WITH_HEADRACE, folder=folder)
    run(python, "-m", "headrace.onnxruntime", "program.py", folder=folder)
    run(command, "run", "model.onnx", "inputs.npz", "--save", "command.npz", folder=folder)

    for front in ("python", "redirected", "command"):
        with np.load(folder / f"{front}.npz") as results:
            np.testing.assert_allclose(results["last_hidden_state"], expected, atol=1e-4)


@pytest.fixture(scope="module")
def with_wheel(tmp_path_factory):
    return install(built("*.whl"), tmp_path_factory.mktemp("environment"))


def test_the_wheel_does_the_main_job(with_wheel, tmp_path):
    check_main_job(with_wheel, tmp_path)


def test_the_sdist_does_the_main_job(tmp_path):
    check_main_job(install(built("*.tar.gz"), tmp_path / "environment"), tmp_path)


def test_the_repository_does_the_main_job(tmp_path):
    # A repository of its own holds the files as they are now, committed or not.
    git = ["git", f"--git-dir={tmp_path / 'headrace.git'}", f"--work-tree={ROOT}"]
    run(*git, "init", "--quiet", "--initial-branch=main")
    run(*git, "add", "--all", folder=ROOT)
    run(*git, "-c", "user.name=test", "-c", "user.email=", "commit", "--quiet", "--message=All")

    requirement = f"git+{(tmp_path / 'headrace.git').as_uri()}"
    check_main_job(install(requirement, tmp_path / "environment"), tmp_path)


def test_the_wheel_is_small_and_needs_only_numpy():
    wheel = built("*manylinux*.whl")
    assert wheel.stat().st_size < 10_000_000

    with zipfile.ZipFile(wheel) as archive:
        (name,) = (name for name in archive.namelist() if name.endswith("/METADATA"))
        needs = email.message_from_bytes(archive.read(name)).get_all("Requires-Dist")
    assert [need for need in needs if "extra ==" not in need] == ["numpy>=1.26"]


def test_the_wheel_brings_its_own_libraries_and_their_licences(with_wheel):
    binaries = [
        *with_wheel.rglob("headrace/_core.*.so"),
        *with_wheel.rglob("headrace/bin/headrace"),
    ]
    assert len(binaries) == 2
    (engine,) = {path.resolve() for path in with_wheel.rglob("libheadrace*")}

    for binary in binaries:
        libraries = [Path(path) for path in re.findall(r"=> (\S+)", run("ldd", binary))]
        assert engine in map(Path.resolve, libraries)
        for library in libraries:
            assert library.is_relative_to(with_wheel) or SYSTEM_LIBRARY.fullmatch(library.name)

    licences = {path.name for path in with_wheel.rglob("headrace-*.dist-info/licenses/*")}
    for name in ("LICENSE", "libhwy", "libzip", "libfmt", "nanobind"):
        assert any(licence.startswith(name) for licence in licences)


def test_the_wheels_headers_compile(with_wheel, tmp_path):
    code = "import headrace; print(headrace.get_include(), end='')"
    headers = Path(run(with_wheel / "bin/python", "-c", code, folder=tmp_path))
    assert headers.is_relative_to(with_wheel)

    program = shutil.copy(ROOT / "examples/languages/main.cpp", tmp_path)
    run("c++", "-std=c++20", "-fsyntax-only", "-I", headers, program)


def test_the_wheels_types_reach_a_checker(with_wheel, tmp_path):
    code = "import headrace as hr\nreveal_type(hr.load('model.onnx').metadata)"
    mypy = [sys.executable, "-m", "mypy", "--python-executable", with_wheel / "bin/python"]
    assert re.search(r"dict\[(builtins.)?str, ", run(*mypy, "-c", code, folder=tmp_path))


def test_the_sdist_holds_nothing_that_was_built():
    with tarfile.open(built("*.tar.gz")) as archive:
        tops = {Path(name).parts[1] for name in archive.getnames()}

    assert {"CMakeLists.txt", "LICENSE", "docs", "tests"} <= tops
    assert not any(top.startswith(("build", "dist", ".venv")) for top in tops)
