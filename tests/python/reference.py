"""Compares Headrace with an outside reference: ONNX Runtime, with its own rewrites turned off."""

import numpy as np
import onnxruntime

import headrace as hr


def assert_close(actual, expected, name=""):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), name
    if expected.dtype.kind == "f":
        np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=2e-5, err_msg=name)
    else:
        np.testing.assert_array_equal(actual, expected, err_msg=name)


def assert_nearest_step(integers, exact):
    """Each is the exact number, saturated and rounded. Only at a tie, to within float32's rounding,
    may it be either neighbour."""
    limits = np.iinfo(integers.dtype)
    assert integers.shape == exact.shape
    assert abs(integers - exact.clip(limits.min, limits.max)).max() < 0.5 + 2e-6 * 2**limits.bits


def relative_error(actual, expected):
    """Of the whole tensor, for the deep models in which single elements stray further."""
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    difference = np.linalg.norm(actual.astype(np.float64) - expected)
    return difference / max(float(np.linalg.norm(expected)), 1e-30)


def load_reference(model):
    """From a path or bytes."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(model, options)


class Comparison:
    """One model in the reference, and in Headrace with the rewrites and without."""

    def __init__(self, model):
        self.reference = load_reference(model)
        self.engines = [hr.load(model, optimize=False), hr.load(model)]

    def outputs(self, inputs):
        """Yields each output's name, value and expected value. The optimized ones come last."""
        expected = self.reference.run(None, inputs)
        for engine in self.engines:
            for (name, actual), wanted in zip(engine.run(inputs).items(), expected, strict=True):
                yield name, actual, wanted

    def run(self, inputs):
        """Headrace's outputs, each of which must agree with the reference as a whole."""
        results = {}
        for name, actual, expected in self.outputs(inputs):
            assert relative_error(actual, expected) < 1e-4, name
            results[name] = actual
        return list(results.values())


def check_against_reference(model, calls):
    """Runs the calls in order on one loaded model, and compares each element."""
    comparison = Comparison(model.SerializeToString())
    for inputs in calls:
        for name, actual, expected in comparison.outputs(inputs):
            assert_close(actual, expected, name)
