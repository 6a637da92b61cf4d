"""Runs the code samples of every page.

A page's samples in one language are one program. It runs in an empty folder, but for `examples` and
the files that the samples name. A comment after a `print` is the line that it must give. A C++
sample that begins with a file's name is that file, for the page's commands to build.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

from real_models import model_path
from support import PROGRAMS, ROOT, minilm_inputs, parse, run_python

PAGES = {
    path.name: path.read_text() for path in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
}

# The names that a page's Python samples leave to the reader.
GIVEN = {"README.md": "import numpy; ids = mask = types = numpy.ones((2, 7), numpy.int64)"}

# CI runs these itself, or in tests/packaging and tests/integration.
RUN_ELSEWHERE = re.compile(r"(make|pip|cmake|curl|\.ci/run|python examples/cluster)\b")

SMALL_MODEL = "small (float[rows, columns] x) => (float[rows, columns] y) { y = Softmax(x) }"

UNTOUCHED_PROGRAM = """
import onnxruntime
# Under --compare the package is the original, with a subclass of its session.
assert onnxruntime.InferenceSession.__module__.startswith("headrace.onnxruntime")
"""

FILE_NAME = re.compile(r"// (\w+\.cpp)\n")


def blocks_of(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGES[page], re.DOTALL | re.MULTILINE)


def samples(page, language):
    return [block for block in blocks_of(page, language) if not FILE_NAME.match(block)]


def pages_with(language):
    return [page for page in PAGES if samples(page, language)]


@pytest.fixture(autouse=True)
def folder(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("examples").symlink_to(ROOT / "examples")
    Path("silero_vad.onnx").symlink_to(model_path("silero-vad"))
    Path("script.py").write_text(UNTOUCHED_PROGRAM)

    for block in blocks_of(page, "cpp"):
        if name := FILE_NAME.match(block):
            Path(name[1]).write_text(block)

    if page in ("README.md", "skipping.md"):
        Path("model.onnx").symlink_to(model_path("minilm"))
        np.savez("inputs.npz", **minilm_inputs(2, 7))
    else:
        onnx.save(parse(SMALL_MODEL), "model.onnx")
        np.savez("inputs.npz", x=np.ones((2, 7), np.float32))


@pytest.mark.parametrize("page", pages_with("python"))
def test_python_samples_print_what_they_say(page):
    code = "\n".join([GIVEN.get(page, ""), *samples(page, "python")])
    Path("samples.py").write_text(code)
    assert run_python("samples.py").splitlines() == re.findall(r"print.*  # (.*)", code)


@pytest.mark.parametrize("page", pages_with("cpp"))
def test_cpp_samples_run(page):
    directive = re.compile(r"^#include .*\n", re.MULTILINE)
    blocks = samples(page, "cpp")

    lines = ["#include <headrace/headrace.h>", *directive.findall("".join(blocks)), "int main() {"]
    lines += [f"{{\n{directive.sub('', block)}}}" for block in blocks]
    Path("samples.cpp").write_text("\n".join([*lines, "}"]))

    library = PROGRAMS.parent / "lib"
    flags = [f"-I{ROOT / 'include'}", f"-L{library}", f"-Wl,-rpath,{library}", "-lheadrace"]
    subprocess.run(["c++", "-std=c++20", "samples.cpp", *flags, "-o", "samples"], check=True)
    subprocess.run(["./samples"], check=True)


@pytest.mark.parametrize("page", pages_with("sh"))
def test_commands_succeed(page, monkeypatch):
    folders = [PROGRAMS, Path(sys.executable).parent, os.environ["PATH"]]
    monkeypatch.setenv("PATH", os.pathsep.join(map(str, folders)))
    commands = "".join(samples(page, "sh")).replace("\\\n", "").splitlines()

    script = "\n".join(command for command in commands if not RUN_ELSEWHERE.match(command))
    subprocess.run(["sh", "-exc", script], check=True)

    targets = re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.MULTILINE)
    assert set(re.findall(r"^make ([\w-]+)", "\n".join(commands), re.MULTILINE)) <= set(targets)


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    home = ROOT if (ROOT / page).exists() else ROOT / "docs"

    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", PAGES[page]):
        target = home / (file or page)
        assert target.exists()

        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings
            ]
