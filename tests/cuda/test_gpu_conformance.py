import pytest

import headrace as hr
from conformance import CASES, assert_matches, has_values_to_compare, listed_as
from gpu import on_gpu, on_host


@pytest.mark.parametrize("name", [name for name in CASES if listed_as(name) != "refused"])
def test_node_case(name):
    case = CASES[name]
    inputs = case.feeds

    for optimize in (True, False):
        engine = hr.load(case.model.SerializeToString(), device="cuda", optimize=optimize)

        # The first call launches, the second records, and the third replays.
        for given in (on_gpu(inputs), inputs, inputs, inputs):
            results = list(on_host(engine.run(given)).values())
            assert_matches(
                results, case.outputs, case, values=has_values_to_compare(name, optimize=optimize)
            )
