"""Reads ONNX's own node cases, which ship in the onnx package."""

from fnmatch import fnmatch
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

FOLDER = Path(onnx.__file__).parent / "backend/test/data/node"
CASES = sorted(case.name for case in FOLDER.iterdir())

LINES = (Path(__file__).parent / "conformance_exceptions.txt").read_text().splitlines()
EXCEPTIONS = [line.split()[:2] for line in LINES if line and not line.startswith("#")]

READERS = {
    "tensor_type": (onnx.TensorProto, numpy_helper.to_array),
    "sequence_type": (onnx.SequenceProto, numpy_helper.to_list),
    "optional_type": (onnx.OptionalProto, numpy_helper.to_optional),
}


def listed_as(case):
    return next((kind for kind, pattern in EXCEPTIONS if fnmatch(case, pattern)), None)


def read_values(folder, kind, declared):
    values = []
    for index in range(len(list(folder.glob(f"{kind}_*.pb")))):
        message, convert = READERS[declared[index].type.WhichOneof("value")]
        values.append(convert(message.FromString((folder / f"{kind}_{index}.pb").read_bytes())))
    return values


def assert_matches(actual, expected, *, values):
    if expected is None:
        assert actual is None
    elif isinstance(expected, list):
        for item, expected_item in zip(actual, expected, strict=True):
            assert_matches(item, expected_item, values=values)
    else:
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        if values and expected.dtype.kind in "biu":
            np.testing.assert_array_equal(actual, expected)
        elif values:
            # The suite's own tolerances, but for float16: it rounds at every step, and we do not.
            tolerance = 4e-3 if expected.dtype == np.float16 else 1e-3
            actual, expected = actual.astype(np.float64), expected.astype(np.float64)
            np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=1e-7)
