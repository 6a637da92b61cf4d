"""Writes the fuzzers' first inputs into the folder that is named, a subfolder for each.

The models are those that the Python tests load, which it runs for that.
"""

import hashlib
import io
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import headrace as hr
from headrace import _core

TESTS = Path(__file__).parents[1] / "python"

# Larger models run so much more slowly that they find less.
MOST_BYTES = 2500

# Those that build many small models.
TEST_FILES = [
    "as_strided_operator",
    "conformance",
    "control_flow",
    "decoders",
    "elementwise",
    "image_operators",
    "ml_operators",
    "mock",
    "narrow_types",
    "packing",
    "quantization",
    "random_graphs",
    "random_operators",
    "rare_contrib_operators",
    "recent_operators",
    "recurrent",
    "reported_faults",
    "resize",
    "rewrites",
    "signal_operators",
    "standard_attention",
    "strings",
    "tensor_operators",
    "transformer_operators",
    "trees",
    "untrusted_models",
    "windows",
]


def keep(folder, data):
    folder.mkdir(parents=True, exist_ok=True)
    if len(data) <= MOST_BYTES:
        (folder / hashlib.sha256(data).hexdigest()[:16]).write_bytes(data)


def with_defaults_spelled_out(model):
    """The mutator changes only the attributes that it finds."""
    versions = {opset.domain: opset.version for opset in model.opset_import}

    for node in model.graph.node:
        if not onnx.defs.has(node.op_type, versions.get(node.domain, 0), node.domain):
            continue

        schema = onnx.defs.get_schema(node.op_type, versions[node.domain], node.domain)
        given = {attribute.name for attribute in node.attribute}
        for name, attribute in schema.attributes.items():
            if name not in given and attribute.default_value.type:
                node.attribute.append(attribute.default_value)
    return model


def collect_models(folder):
    load_bytes = _core.load_bytes

    def keep_and_load(data, options):
        keep(folder, data)
        model = load_bytes(data, options)
        keep(folder, with_defaults_spelled_out(onnx.load_from_string(data)).SerializeToString())
        return model

    _core.load_bytes = keep_and_load
    paths = [str(next(TESTS.glob(f"*/test_{name}.py"))) for name in TEST_FILES]
    pytest.main(["-q", "--tb=no", *paths])


def make_arrays():
    numbers = np.arange(12).reshape(3, 4)
    return [numbers.astype(code) for code in ("<f4", ">f8", "?", "i1", ">u2", "<i8", "<f2")] + [
        np.asfortranarray(numbers),
        np.float32(3),
        np.zeros((0, 2)),
    ]


def collect_arrays(folder):
    for array in [*make_arrays(), np.array([["a", "東京"], ["", "🙂"]])]:
        for save in (np.save, np.savez, np.savez_compressed):
            save(file := io.BytesIO(), array)
            keep(folder, file.getvalue())


def collect_sessions(folder):
    session = hr.Session()
    folder.mkdir(parents=True, exist_ok=True)
    for index, array in enumerate(make_arrays()):
        session[f"variable {index % 3}"] = np.asarray(array)
        session.save(folder / str(index))

    for path in (TESTS / "fixtures").glob("*.safetensors"):
        keep(folder, path.read_bytes())


if __name__ == "__main__":
    root = Path(sys.argv[1])
    collect_arrays(root / "numpy")
    collect_sessions(root / "session")
    collect_models(root / "onnx")
