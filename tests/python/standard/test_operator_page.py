import runpy

from support import ROOT


def test_the_page_of_operators_is_current():
    script = runpy.run_path(ROOT / "scripts/write_operator_page.py")
    assert script["PAGE"].read_text() == script["current_page"](), "run that script"
