"""scripts/check_includes.py catches a front end that reaches around the public API."""

import runpy

import pytest

from support import ROOT

outside_faults = runpy.run_path(str(ROOT / "scripts/check_includes.py"))["outside_faults"]


@pytest.mark.parametrize(
    ("file", "include", "fault"),
    [
        ("cli/main.cpp", '"headrace/model.h"', None),
        ("cli/main.cpp", '"own.h"', None),
        ("cli/main.cpp", "<fmt/format.h>", None),
        ("cli/main.cpp", '"api/engine.h"', "is not public"),
        ("cli/main.cpp", '"../src/api/engine.h"', "is not public"),
        ("python/src/module.cpp", '"own.h"', "is not public"),
        ("python/src/module.cpp", '"ort/session.h"', None),
        ("dropin/ort/session.cpp", '"api/engine.h"', "is not public"),
        ("python/src/module.cpp", "<unistd.h>", "is the system's, for src/platform alone"),
        ("include/headrace/other.h", "<vector>", None),
        ("include/headrace/other.h", "<fmt/format.h>", "is a library's"),
        ("include/headrace/other.h", '"api/engine.h"', "is not public"),
    ],
)
def test_an_include_outside_the_library(tmp_path, file, include, fault):
    headers = ("include/headrace/model.h", "src/api/engine.h", "cli/own.h", "dropin/ort/session.h")
    for name in (*headers, file):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / file).write_text(f"#include {include}\n")

    expected = [f"{file}: {include[1:-1]} {fault}"] if fault else []
    assert list(outside_faults(tmp_path)) == expected
