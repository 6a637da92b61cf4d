"""The node cases whose expected values are at fault, against their operators' definitions."""

import numpy as np
import pytest

import headrace.backend
from conformance import CASES, assert_matches, listed_as


def quantized_product(a, a_scale, a_zero, b, b_scale, b_zero, y_scale, y_zero):
    real = (a.astype(np.float64) - a_zero) @ (b.astype(np.float64) - b_zero) * a_scale * b_scale
    return np.clip(np.rint(real / y_scale) + y_zero, -128, 127).astype(np.int8)


def inverse_transform(signal, axis=1):
    result = np.fft.ifft(signal.astype(np.float64) @ [1, 1j], axis=int(axis))
    return np.stack([result.real, result.imag], -1).astype(np.float32)


DEFINITIONS = {"QLinearMatMul": quantized_product, "DFT": inverse_transform}


@pytest.mark.parametrize("name", [name for name in CASES if listed_as(name) == "faulty"])
def test_a_faulty_case_follows_the_definition(name):
    case = CASES[name]
    defined = [DEFINITIONS[case.model.graph.node[0].op_type](*case.inputs)]

    with pytest.raises(AssertionError):
        assert_matches(case.outputs, defined, case, values=True)

    for optimize in (True, False):
        results = headrace.backend.prepare(case.model, optimize=optimize).run(case.inputs)
        assert_matches(results, defined, case, values=True)
