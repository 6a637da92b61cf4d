"""The node cases whose expected values are at fault, against their operators' definitions."""

import ml_dtypes
import numpy as np
import pytest

import headrace.backend
from conformance import CASES, assert_matches, listed_as
from reference import load_reference


def inverse_transform(case):
    signal, *axis = case.inputs
    result = np.fft.ifft(signal.astype(np.float64) @ [1, 1j], axis=int(axis[0]) if axis else 1)
    return [np.stack([result.real, result.imag], -1).astype(np.float32)]


def on_onnx_runtime(case):
    return load_reference(case.model.SerializeToString()).run(None, case.feeds)


DEFINITIONS = {"DFT": inverse_transform, "AveragePool": on_onnx_runtime}


@pytest.mark.parametrize("name", [name for name in CASES if listed_as(name) == "faulty"])
def test_a_faulty_case_follows_the_definition(name):
    case = CASES[name]
    defined = DEFINITIONS[case.model.graph.node[0].op_type](case)

    with pytest.raises(AssertionError):
        assert_matches(case.outputs, defined, case, values=True)

    for optimize in (True, False):
        results = headrace.backend.prepare(case.model, optimize=optimize).run(case.inputs)
        assert_matches(results, defined, case, values=True)


@pytest.mark.parametrize("name", [name for name in CASES if listed_as(name) == "undefined"])
def test_a_cast_is_right_for_the_numbers_in_range(name):
    case = CASES[name]
    limits = ml_dtypes.iinfo(case.outputs[0].dtype)
    fits = (limits.min <= case.inputs[0]) & (case.inputs[0] <= limits.max)
    assert 0 < fits.sum() < fits.size

    [result] = headrace.backend.prepare(case.model).run(case.inputs)
    assert_matches(result[fits], case.outputs[0][fits], case, values=True)
