"""`headrace exec`, and the library that it puts in the place of ONNX Runtime's."""

import ctypes
import shutil
import subprocess
import sys
from importlib.metadata import distribution
from pathlib import Path

import pytest

from headrace.onnxruntime import library_path
from support import PROGRAMS

REAL = next(
    Path(str(distribution("onnxruntime").locate_file("onnxruntime/capi"))).glob(
        "libonnxruntime.so*"
    )
)

# It opens a library by its path, as a package opens its own copy.
LIST_LIBRARIES = """
import ctypes, sys
ctypes.CDLL(sys.argv[1]).OrtGetApiBase
print(*{line.split(maxsplit=5)[-1] for line in open("/proc/self/maps") if "libonnxruntime" in line})
"""


def execute(*words, code=0):
    result = subprocess.run([PROGRAMS / "headrace", "exec", *words], capture_output=True, text=True)
    assert result.returncode == code, result.stderr
    return result


@pytest.mark.parametrize(
    ("name", "is_replaced"),
    [
        ("libonnxruntime.so", True),
        ("libonnxruntime.so.1.32.0", True),
        ("libonnxruntime-0a1b2c3d.so.1", True),
        ("libonnxruntime-genai.so", False),
        ("libonnxruntime_providers_shared.so", False),
    ],
)
def test_a_copy_that_a_child_opens_by_its_path_is_replaced(tmp_path, name, is_replaced):
    copy = shutil.copy(REAL, tmp_path / name)
    child = ["sh", "-c", '"$@"; exit', "sh", sys.executable, "-c", LIST_LIBRARIES, copy]

    assert execute("--", *child).stdout.strip() == str(library_path() if is_replaced else copy)


def test_clients_that_link_it_by_different_names_share_it(tmp_path):
    (tmp_path / "old.c").write_text("void OrtGetApiBase(void) {}")
    (tmp_path / "old.map").write_text("VERS_1.17.0 { global: OrtGetApiBase; };")
    (tmp_path / "client.c").write_text(
        "void* OrtGetApiBase(void); long base(void) { return (long)OrtGetApiBase(); }"
    )

    clients = []
    for name in ("libonnxruntime.so.1.17.0", "libonnxruntime.so"):
        linking = ["cc", "-shared", "-fPIC", "-o"]
        options = f"-Wl,-soname,{name},--version-script=old.map"
        subprocess.check_call([*linking, name, "old.c", options], cwd=tmp_path)
        subprocess.check_call([*linking, f"for-{name}", "client.c", name], cwd=tmp_path)
        clients.append(tmp_path / f"for-{name}")

    script = "import ctypes, sys; print(*{ctypes.CDLL(path).base() != 0 for path in sys.argv[1:]})"
    assert execute("--", sys.executable, "-c", script, *clients).stdout == "True\n"


def test_the_programs_arguments_status_and_environment_are_its_own():
    script = 'echo "$1|$HEADRACE_PRECISION|$HEADRACE_SKIP_PADDING"; exit 42'
    result = execute("--skip-padding", "--", "sh", "-c", script, "sh", "--precision a b", code=42)

    assert (result.stdout, result.stderr) == ("--precision a b||1\n", "")


def test_a_program_that_is_not_there_is_named():
    assert "cannot run 'no such program'" in execute("--", "no such program", code=5).stderr


def test_the_library_has_the_real_ones_name_and_symbols_and_no_others():
    def read(*options):
        return subprocess.check_output(["readelf", "--wide", *options, library_path()], text=True)

    rows = [line.split() for line in read("--dyn-syms").splitlines()[3:]]
    symbols = {row[7] for row in rows if row[6] not in ("UND", "ABS")}

    assert "soname: [libonnxruntime.so.1]" in read("--dynamic")
    assert {"OrtGetApiBase@VERS_1.17.1", "OrtGetApiBase@VERS_1.24.4"} <= symbols
    assert {symbol.partition("@")[0] for symbol in symbols} == {
        "OrtGetApiBase",
        "OrtSessionOptionsAppendExecutionProvider_CPU",
    }
    assert ctypes.CDLL(library_path()).OrtGetApiBase
