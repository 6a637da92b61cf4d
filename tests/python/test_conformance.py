"""ONNX's own test cases, which ship in the onnx package: each is right or refused by name."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import headrace as hr

CASES = sorted((Path(onnx.__file__).parent / "backend/test/data/node").iterdir())


def read_tensors(folder, kind):
    count = len(list(folder.glob(f"{kind}_*.pb")))
    return [
        numpy_helper.to_array(onnx.load_tensor(folder / f"{kind}_{index}.pb"))
        for index in range(count)
    ]


def check_case(model, case):
    for folder in case.glob("test_data_set_*"):
        names = [value.name for value in model.inputs]
        results = model.run(dict(zip(names, read_tensors(folder, "input"), strict=True)))

        for actual, expected in zip(results.values(), read_tensors(folder, "output"), strict=True):
            assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
            if expected.dtype.kind in "biu":
                np.testing.assert_array_equal(actual, expected)
            else:
                # The suite's own tolerances.
                actual, expected = actual.astype(np.float64), expected.astype(np.float64)
                np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=1e-7)


@pytest.mark.parametrize("optimize", [True, False])
def test_every_case_that_loads_is_right(optimize):
    passed, wrong = 0, {}
    for case in CASES:
        try:
            check_case(hr.load(case / "model.onnx", optimize=optimize), case)
            passed += 1
        except hr.UnsupportedError:
            continue
        except (AssertionError, hr.Error) as error:
            wrong[case.name] = str(error)

    assert wrong == {}
    assert passed >= 640
