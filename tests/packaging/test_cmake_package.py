"""`cmake --install`, and what a build says when it lacks something."""

import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import onnx
import pytest

from mean_pool.run import MODEL

ROOT = Path(__file__).parents[2]
LANGUAGES = ROOT / "examples/languages"

PACKAGES = ["fmt", "hwy", "nlohmann_json", "CLI11"]
HIDE_PACKAGES = [f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in PACKAGES]

# An empty value stops the search for the header, as one that has not been found would not.
HIDE_PROTOZERO = "-Dprotozero_INCLUDE_DIR="


def run(*command):
    return subprocess.check_output(command, text=True)


def configure(source, build, *options):
    command = ["cmake", "-S", source, "-B", build, "-G", "Ninja", *options]
    return subprocess.run(command, capture_output=True, text=True)


def failure(build, *options):
    result = configure(ROOT, build, *options)
    assert result.returncode != 0
    return " ".join(result.stderr.split())


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """It is moved after the install, as a package manager would move it."""
    folder = tmp_path_factory.mktemp("install")
    run("cmake", "--install", ROOT / "build", "--prefix", folder / "staged")
    return (folder / "staged").rename(folder / "final")


def test_the_installed_command_puts_its_library_in_place_of_onnx_runtimes(prefix):
    code = "import ctypes; ctypes.CDLL('libonnxruntime.so'); print(open('/proc/self/maps').read())"
    mapped = run(prefix / "bin/headrace", "exec", "--", sys.executable, "-c", code)
    assert re.search(rf"{prefix}/\S+/onnxruntime/libonnxruntime.so.1", mapped)


def test_the_header_of_onnx_runtime_is_downloaded_or_done_without(tmp_path):
    without_conda = "-DMICROMAMBA_PROGRAM="
    mirror = f"-DHEADRACE_MIRROR={(tmp_path / 'mirror').as_uri()}"
    result = configure(ROOT, tmp_path / "out", mirror, without_conda)
    assert (result.returncode, "libonnxruntime is left out" in result.stderr) == (0, True)

    (header,) = (ROOT / "build/_deps").glob("onnxruntime-*/include/*/*/*/onnxruntime_c_api.h")
    served = "mirror/microsoft/onnxruntime/raw/v1.24.2/include/onnxruntime/core/session"
    shutil.copytree(header.parent, tmp_path / served)

    result = configure(ROOT, tmp_path / "out", mirror, without_conda)
    assert (result.returncode, result.stderr) == (0, "")
    assert "HEADRACE_SLOT(Run)" in (tmp_path / "out/dropin/generated/slot_names.inc").read_text()


def test_a_separate_project_finds_the_package(prefix, tmp_path):
    (project,) = re.findall(r"```cmake\n(.*?)```", (ROOT / "docs/installing.md").read_text(), re.S)
    (tmp_path / "CMakeLists.txt").write_text(project)
    shutil.copy(LANGUAGES / "main.cpp", tmp_path)

    result = configure(tmp_path, tmp_path / "out", f"-DCMAKE_PREFIX_PATH={prefix}", *HIDE_PACKAGES)
    assert result.returncode == 0, result.stderr
    run("cmake", "--build", tmp_path / "out")

    program = tmp_path / "out/languages"
    assert "Italian" in run(program, LANGUAGES / "model.onnx", "Dove si trova il museo?")
    assert str(prefix) in run("ldd", program)

    # The program catches the library's exceptions.
    result = subprocess.run([program, "absent.onnx"], capture_output=True, text=True)
    assert result.returncode == 1
    assert "no such file" in result.stderr


def test_the_command_is_installed(prefix):
    assert "probabilities" in run(prefix / "bin/headrace", "inspect", LANGUAGES / "model.onnx")


def test_a_plugin_builds_against_the_installed_header(prefix, tmp_path):
    plugin, model = tmp_path / "mean_pool.so", tmp_path / "model.onnx"
    flags = ["-std=c++20", "-shared", "-fPIC", "-Wl,--no-undefined", "-I", prefix / "include"]
    run("c++", *flags, ROOT / "examples/mean_pool/plugin.cpp", "-o", plugin)
    onnx.save(onnx.parser.parse_model(MODEL), model)

    shapes = ["--shape", "tokens=3,5,2", "--shape", "mask=3,5"]
    assert "float32[3, 2]" in run(
        prefix / "bin/headrace", "run", model, "--plugin", plugin, *shapes
    )


def test_the_installed_files_name_no_folder_of_the_build(prefix):
    files = list(prefix.rglob("*.cmake"))
    assert files
    assert not [file for file in files if str(ROOT) in file.read_text()]


def test_a_project_can_add_the_source_instead(tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(f"""
cmake_minimum_required(VERSION 4.4)
project(languages CXX)
add_subdirectory("{ROOT}" headrace)
add_executable(languages "{LANGUAGES}/main.cpp")
target_link_libraries(languages PRIVATE headrace::headrace)
""")
    result = configure(tmp_path, tmp_path / "out")
    assert result.returncode == 0, result.stderr

    commands = run("ninja", "-C", tmp_path / "out", "-t", "commands", "languages")
    assert "libheadrace.a" in commands.splitlines()[-1]


@pytest.mark.parametrize("mirror", ["", "file:///absent"])
def test_all_missing_libraries_are_named_at_once(tmp_path, mirror):
    message = failure(tmp_path, f"-DHEADRACE_MIRROR={mirror}", *HIDE_PACKAGES, HIDE_PROTOZERO)
    packages = "libfmt-dev libhwy-dev nlohmann-json3-dev libprotozero-dev libcli11-dev"
    assert f"apt install {packages}" in message


def test_a_missing_library_is_downloaded(tmp_path):
    archive = tmp_path / "mirror/mapbox/protozero/archive/refs/tags/v1.8.2.tar.gz"
    archive.parent.mkdir(parents=True)
    with tarfile.open(archive, "w:gz") as file:
        file.add("/usr/include/protozero", "protozero-1.8.2/include/protozero")

    mirror = f"-DHEADRACE_MIRROR={(tmp_path / 'mirror').as_uri()}"
    result = configure(ROOT, tmp_path / "out", mirror, HIDE_PROTOZERO)
    assert result.returncode == 0, result.stderr

    headers = tmp_path / "out/_deps/protozero-src/include"
    assert (headers / "protozero/varint.hpp").is_file()
    assert str(headers) in (tmp_path / "out/compile_commands.json").read_text()


def test_missing_python_packages_are_named(tmp_path):
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "bare")
    python = f"-DPython_EXECUTABLE={tmp_path / 'bare/bin/python'}"

    message = failure(tmp_path / "out", "-DHEADRACE_BUILD_PYTHON=ON", python)
    assert "pip install nanobind numpy" in message


def test_a_missing_compiler_is_named(tmp_path, monkeypatch):
    monkeypatch.delenv("CXX", raising=False)
    ninja = f"-DCMAKE_MAKE_PROGRAM={shutil.which('ninja')}"
    nowhere = [f"-DCMAKE_FIND_ROOT_PATH={tmp_path}", "-DCMAKE_FIND_ROOT_PATH_MODE_PROGRAM=ONLY"]

    assert "needs GCC 16" in failure(tmp_path, ninja, *nowhere)
