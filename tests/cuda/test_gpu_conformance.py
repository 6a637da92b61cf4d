import onnx
import pytest

import headrace as hr
from conformance import CASES, FOLDER, assert_matches, listed_as, read_values
from gpu import on_gpu, on_host


@pytest.mark.parametrize("case", [case for case in CASES if listed_as(case) != "refused"])
def test_node_case(case):
    model = onnx.load(FOLDER / case / "model.onnx")
    names = [declared.name for declared in model.graph.input]
    folder = FOLDER / case / "test_data_set_0"
    inputs = dict(zip(names, read_values(folder, "input", model.graph.input), strict=True))
    expected = read_values(folder, "output", model.graph.output)

    for optimize in (True, False):
        engine = hr.load(model.SerializeToString(), device="cuda", optimize=optimize)

        # The first call launches, the second records, and the third replays.
        for given in (on_gpu(inputs), inputs, inputs, inputs):
            results = list(on_host(engine.run(given)).values())
            assert_matches(results, expected, values=listed_as(case) is None)
