"""ONNX's own node cases, which the onnx package generates."""

import warnings
from fnmatch import fnmatch
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.backend.test.case.node import collect_testcases


class Case(NamedTuple):
    model: onnx.ModelProto
    inputs: list
    outputs: list
    rtol: float
    atol: float

    @property
    def feeds(self):
        names = [declared.name for declared in self.model.graph.input]
        return dict(zip(names, self.inputs, strict=True))


def as_value(value):
    if isinstance(value, onnx.TensorProto):
        return numpy_helper.to_array(value)
    if isinstance(value, list | tuple):
        return [as_value(item) for item in value]
    return None if value is None else np.asarray(value)


def collect_cases():
    # The generators overflow and divide by zero on purpose.
    with warnings.catch_warnings(action="ignore"):
        cases = collect_testcases()

    return {
        case.name: Case(case.model, as_value(inputs), as_value(outputs), case.rtol, case.atol)
        for case in sorted(cases, key=lambda case: case.name)
        for inputs, outputs in case.data_sets
    }


CASES = collect_cases()

LINES = (Path(__file__).parent / "conformance_exceptions.txt").read_text().splitlines()
EXCEPTIONS = [line.split()[:2] for line in LINES if line and not line.startswith("#")]


def listed_as(name):
    return next((kind for kind, pattern in EXCEPTIONS if fnmatch(name, pattern)), None)


def has_values_to_compare(name, *, optimize):
    return listed_as(name) is None or (optimize and listed_as(name) == "fused")


def assert_matches(actual, expected, case, *, values):
    if expected is None:
        assert actual is None
    elif isinstance(expected, list):
        for item, expected_item in zip(actual, expected, strict=True):
            assert_matches(item, expected_item, case, values=values)
    else:
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        if values and expected.dtype.kind in "biuO":
            np.testing.assert_array_equal(actual, expected)
        elif values:
            # The suite's own tolerances, but for float16: it rounds at every step, and we do not.
            least = {"float16": 4e-3, "bfloat16": 2**-6}.get(expected.dtype.name, 0)
            actual, expected = actual.astype(np.float64), expected.astype(np.float64)
            np.testing.assert_allclose(actual, expected, rtol=max(case.rtol, least), atol=case.atol)
