"""The wheel that `make dist` or `make dist-manylinux` has built, in a clean environment."""

import email
import re
import shutil
import sys
import zipfile
from pathlib import Path

import pytest
from installs import ROOT, built, check_main_job, check_plugin, install, run

# What every Linux has, as the manylinux standard lists it.
SYSTEM_LIBRARY = re.compile(r"(ld-linux.*|lib(c|m|z|dl|pthread|gcc_s|stdc\+\+))\.so\.\d")

# A licence has the name of its package, which is the library's but for these.
PACKAGE_NAMES = {"bz2": "bz2|bzip2", "crypto": "ssl"}


@pytest.fixture(scope="module")
def with_wheel(tmp_path_factory):
    return install(built("*.whl"), tmp_path_factory.mktemp("environment"))


def test_the_wheel_does_the_main_job(with_wheel, tmp_path):
    check_main_job(with_wheel, tmp_path)


def test_the_wheel_takes_a_plugin_of_the_systems_compiler(with_wheel, tmp_path):
    headers = next(with_wheel.rglob("headrace/include"))
    flags = ["-std=c++20", "-shared", "-fPIC", "-I", headers]
    run("c++", *flags, ROOT / "examples/mean_pool/plugin.cpp", "-o", tmp_path / "mean_pool.so")

    check_plugin(with_wheel, tmp_path)


def test_the_wheels_command_puts_its_library_in_place_of_onnx_runtimes(with_wheel, tmp_path):
    code = """
import ctypes, os, sys, headrace.onnxruntime
ctypes.CDLL("/elsewhere/libonnxruntime.so").OrtGetApiBase
path = headrace.onnxruntime.library_path()
print(path in open("/proc/self/maps").read(), path.startswith(os.path.realpath(sys.prefix)))
"""
    command = [with_wheel / "bin/headrace", "exec", "--", with_wheel / "bin/python", "-c", code]
    assert run(*command, folder=tmp_path).split() == ["True", "True"]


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
    assert {"LICENSE", "nanobind", "onnxruntime", "libprotozero-dev"} <= licences

    bundled = list(next(with_wheel.rglob("headrace.libs")).iterdir())
    assert bundled
    for library in bundled:
        name = re.match(r"lib(\w+)", library.name)[1]
        assert any(re.search(PACKAGE_NAMES.get(name, name), each) for each in licences), library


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
