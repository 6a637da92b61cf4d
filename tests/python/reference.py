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


def check_against_reference(model, calls):
    """Runs the calls in order on one loaded model, with the rewrites and without."""
    data = model.SerializeToString()
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 3

    reference = onnxruntime.InferenceSession(data, options)
    engines = [hr.load(data), hr.load(data, optimize=False)]

    for inputs in calls:
        expected = reference.run(None, inputs)
        for engine in engines:
            for (name, actual), wanted in zip(engine.run(inputs).items(), expected, strict=True):
                assert_close(actual, wanted, name)
