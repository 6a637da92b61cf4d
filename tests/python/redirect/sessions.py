"""Models and sessions for the tests that run on both packages."""

import onnx

from support import parse

SHIFT = "g (float[rows, 2] x) => (float[rows, 2] y) <float[2] w = {1, 2}> { y = Add(x, w) }"


def shift_with_external_weights():
    """`w` lies at the start of `w.bin`."""
    model = parse(SHIFT)
    (weights,) = model.graph.initializer
    weights.ClearField("float_data")
    weights.data_location = onnx.TensorProto.EXTERNAL
    weights.external_data.add(key="location", value="w.bin")
    return model


def open_session(ort, graph, *arguments, **options):
    model = parse(graph) if isinstance(graph, str) else graph
    return ort.InferenceSession(model.SerializeToString(), *arguments, **options)


def value_of(ort, array):
    return ort.OrtValue.ortvalue_from_numpy(array)
