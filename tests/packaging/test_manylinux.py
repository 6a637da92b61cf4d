"""The wheel of `make dist-manylinux`, run with the loader and the libraries that RHEL 8 has."""

import platform
import re
import shlex
import sys
from pathlib import Path

import onnx
import pytest
from installs import ROOT, built, check_main_job, check_plugin, install, run

TOOLCHAIN = ROOT / "build-toolchain"
GLIBC = TOOLCHAIN / "compiler/x86_64-conda-linux-gnu/sysroot/lib64"
CPP_RUNTIME = TOOLCHAIN / "baseline/lib"

LOAD_LIBRARIES = """
import ctypes, pathlib, platform, headrace
for library in pathlib.Path(headrace.__file__).parent.glob("lib/**/*.so*"):
    ctypes.CDLL(library)
print(platform.libc_ver()[1])
print(pathlib.Path("/proc/self/maps").read_text())
"""

PRODUCTS = """
<ir_version: 10, opset_import: ["": 21]>
cube (float[n, n] x) => (float[n, n] y) {
  square = MatMul(x, x)
  y = MatMul(square, x)
}
"""

# Python's waits wake to look for Ctrl-C, so only a program's have no deadline. The call is long
# enough for its waiter to fall asleep.
PROGRAM = """
#include <headrace/headrace.h>
#include <iostream>

int main() {
  const auto model = headrace::Model::load("cube.onnx");
  const auto ones = headrace::Tensor::from(std::vector<float>(2048 * 2048, 1), {2048, 2048});
  std::cout << int(model.submit({{"x", ones}}).result().at("y").values<float>()[0]) << std::endl;

  try {
    headrace::Model::load("absent.onnx");
  } catch (const headrace::ModelError& error) {
    std::cout << error.what() << ", in flight: " << std::uncaught_exceptions() << std::endl;
  }
}
"""

PROJECT = """
cmake_minimum_required(VERSION 4.4)
project(clients CXX)
set(CMAKE_CXX_STANDARD 20)
include_directories(${package}/include)

add_library(mean_pool MODULE ${examples}/mean_pool/plugin.cpp)
set_target_properties(mean_pool PROPERTIES PREFIX "")

file(GLOB engine ${package}/lib/libheadrace.so*)
add_executable(program program.cpp)
target_link_libraries(program ${engine})
"""


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    environment = install(built("*.whl"), tmp_path_factory.mktemp("environment"))
    return next(environment.rglob("site-packages/headrace"))


@pytest.fixture(scope="module")
def clients(package, tmp_path_factory):
    """A plugin and a program, built for the old system against the wheel."""
    folder = tmp_path_factory.mktemp("clients")
    (folder / "CMakeLists.txt").write_text(PROJECT)
    (folder / "program.cpp").write_text(PROGRAM)

    toolchain = f"--toolchain={ROOT}/cmake/manylinux.cmake"
    folders = [f"-Dpackage={package}", f"-Dexamples={ROOT}/examples"]
    run("cmake", "-G", "Ninja", toolchain, *folders, ".", folder=folder)
    run("cmake", "--build", folder)
    return folder


@pytest.fixture(scope="module")
def old_system(package, clients, tmp_path_factory):
    """Its programs have GCC 8's libstdc++ loaded before any of the wheel."""
    folder = tmp_path_factory.mktemp("old_system")

    # This machine's own Python needs this machine's glibc.
    major, minor, _ = platform.python_version_tuple()
    create = ["micromamba", "create", "--quiet", "--yes", "--override-channels"]
    run(*create, "--channel=conda-forge", "--prefix", folder / "python", f"python={major}.{minor}")

    start = [
        "env",
        f"PYTHONPATH={package.parent}",
        f"LD_PRELOAD={CPP_RUNTIME}/libgcc_s.so.1:{CPP_RUNTIME}/libstdc++.so.6",
        f"{GLIBC}/ld-2.28.so",
        "--inhibit-cache",
        "--library-path",
        f"{GLIBC}:{folder}/python/lib",
    ]

    (folder / "bin").mkdir()
    for program in (folder / "python/bin/python", package / "bin/headrace", clients / "program"):
        script = folder / "bin" / program.name
        script.write_text(f'#!/bin/sh\nexec {shlex.join([*start, str(program)])} "$@"\n')
        script.chmod(0o755)
    return folder


def test_auditwheel_agrees_with_the_tag():
    wheel = built("*-manylinux_2_28_x86_64.whl")
    report = " ".join(run(sys.executable, "-m", "auditwheel", "show", wheel).split())

    minor = re.search(r'following platform tag: "manylinux_2_(\d+)_x86_64"', report)[1]
    assert int(minor) <= 28


def test_all_libraries_load_with_none_of_this_machines(old_system, tmp_path):
    output = run(old_system / "bin/python", "-c", LOAD_LIBRARIES, folder=tmp_path)
    assert output.splitlines()[0] == "2.28"

    loaded = {Path(path) for path in re.findall(r"/\S+\.so\S*", output)}
    assert not [path for path in loaded if path.is_relative_to("/usr/lib")]
    assert [path.name for path in loaded if "stdc++" in path.name] == ["libstdc++.so.6.0.25"]


def test_the_main_job_runs(old_system, tmp_path):
    check_main_job(old_system, tmp_path)


def test_a_program_waits_without_a_deadline_and_catches_errors(old_system, tmp_path):
    onnx.save(onnx.parser.parse_model(PRODUCTS), tmp_path / "cube.onnx")
    element, error = run("timeout", "60", old_system / "bin/program", folder=tmp_path).splitlines()

    assert int(element) == 2048**2
    assert "no such file" in error
    assert error.endswith("in flight: 0")


def test_a_plugin_runs(old_system, clients):
    check_plugin(old_system, clients)


def test_no_binary_has_a_runtime_of_its_own_or_looks_outside_the_wheel(package):
    binaries = [*package.rglob("*.so*"), package / "bin/headrace"]
    assert len(binaries) >= 3

    for binary in binaries:
        section = run("readelf", "--dynamic", binary)
        for search_path in re.findall(r"path: \[(.*)\]", section):
            assert all(folder.startswith("$ORIGIN") for folder in search_path.split(":"))

        # With a copy of its own, the engine or a client would not see what the other has caught.
        if "libheadrace" in section:
            assert "__cxa_begin_catch@" in run("nm", "--dynamic", "--undefined-only", binary)


def test_the_licence_of_the_static_library_is_there(package):
    assert list(package.parent.glob("headrace-*.dist-info/licenses/libstdc++/*"))
