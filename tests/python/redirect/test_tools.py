"""ONNX Runtime's tools write the same files under the redirect as without it."""

import numpy as np
import onnx
import pytest

from support import parse, run_python

LAYERS = """
layers (float[rows, 64] x) => (float[rows, 64] y) {
  negated = Neg(weights)
  hidden = MatMul(x, weights)
  positive = Relu(hidden)
  y = MatMul(positive, negated)
}
"""

PREAMBLE = """
import sys
import numpy as np, onnx, onnxruntime
source, target = sys.argv[1:]
"""

TOOLS = {
    "dynamic": """
from onnxruntime.quantization import quantize_dynamic
quantize_dynamic(source, target)
""",
    # Whole numbers leave the calibration no rounding to differ by.
    "static": """
from onnxruntime.quantization import CalibrationDataReader, quantize_static

class Reader(CalibrationDataReader):
    feeds = iter([{"x": np.arange(-64, 64, dtype=np.float32).reshape(2, 64)}])

    def get_next(self):
        return next(self.feeds, None)

quantize_static(source, target, Reader())
""",
    "4 bits": """
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
quantizer = MatMulNBitsQuantizer(onnx.load(source), block_size=32)
quantizer.process()
quantizer.model.save_model_to_file(target)
""",
    "optimizer": """
from pathlib import Path
from onnxruntime.tools.onnx_model_utils import optimize_model
optimize_model(Path(source), Path(target))
""",
    "float16": """
from onnxruntime.transformers.float16 import convert_float_to_float16
onnx.save(convert_float_to_float16(onnx.load(source)), target)
""",
}


@pytest.mark.parametrize("tool", TOOLS)
def test_a_tool_writes_the_same_file(tool, tmp_path):
    model = parse(LAYERS)
    del model.opset_import[1]
    weights = np.random.default_rng(0).integers(-3, 4, (64, 64)).astype(np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "weights"))
    onnx.save(model, tmp_path / "source.onnx")

    script = tmp_path / "tool.py"
    script.write_text(f"{PREAMBLE}{TOOLS[tool]}\nprint(onnxruntime.InferenceSession.__module__)")

    graphs = []
    for launcher, package in [([], "onnxruntime"), (["-m", "headrace.onnxruntime"], "headrace")]:
        target = tmp_path / f"{package}.onnx"
        printed = run_python(*launcher, script, tmp_path / "source.onnx", target)
        assert printed.split()[-1].startswith(package)
        graphs.append(onnx.load(target).graph)

    assert graphs[0] == graphs[1] != model.graph
