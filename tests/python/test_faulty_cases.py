"""The node cases whose expected values are at fault, against their operators' definitions."""

import numpy as np
import onnx
import pytest

import headrace.backend
from test_conformance import CASES, FOLDER, assert_matches, listed_as, read_values


def quantized_product(a, a_scale, a_zero, b, b_scale, b_zero, y_scale, y_zero):
    real = (a.astype(np.float64) - a_zero) @ (b.astype(np.float64) - b_zero) * a_scale * b_scale
    return np.clip(np.rint(real / y_scale) + y_zero, -128, 127).astype(np.int8)


def inverse_transform(signal, axis=1):
    result = np.fft.ifft(signal.astype(np.float64) @ [1, 1j], axis=int(axis))
    return np.stack([result.real, result.imag], -1).astype(np.float32)


DEFINITIONS = {"QLinearMatMul": quantized_product, "DFT": inverse_transform}


@pytest.mark.parametrize("case", [case for case in CASES if listed_as(case) == "faulty"])
def test_a_faulty_case_follows_the_definition(case):
    model = onnx.load(FOLDER / case / "model.onnx")
    folder = FOLDER / case / "test_data_set_0"
    inputs = read_values(folder, "input", model.graph.input)
    defined = [DEFINITIONS[model.graph.node[0].op_type](*inputs)]

    with pytest.raises(AssertionError):
        assert_matches(read_values(folder, "output", model.graph.output), defined, values=True)

    for optimize in (True, False):
        results = headrace.backend.prepare(model, optimize=optimize).run(inputs)
        assert_matches(results, defined, values=True)
