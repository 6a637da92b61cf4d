import re
import runpy

from onnxruntime.capi._pybind_state import get_all_opkernel_def

from headrace import _core
from support import ROOT


def test_the_page_of_operators_is_current():
    script = runpy.run_path(ROOT / "scripts/write_operator_page.py")
    assert script["PAGE"].read_text() == script["current_page"](), "run that script"


def test_the_page_says_why_each_operator_of_onnx_runtime_that_is_missing_is():
    theirs = {(kernel.domain, kernel.op_name) for kernel in get_all_opkernel_def()}
    missing = theirs - {(domain, name) for domain, name, _ in _core.operators()}

    page = (ROOT / "docs/operators.md").read_text()
    table = page.partition("## What stays refused")[2].partition("\n## ")[0]
    cells = re.findall(r"^\| ([^|]+) \|", table, re.MULTILINE)[1:]

    assert {name for _, name in missing} == set(", ".join(cells).split(", "))
    assert f"{len(theirs) - len(missing)} of the {len(theirs)} operators" in table
