"""Redraws docs/program.svg, the README's picture of a lowered program."""

import subprocess
import tempfile
from pathlib import Path

import onnx

ROOT = Path(__file__).parents[1]

MODEL = """
<ir_version: 8, opset_import: ["": 17]>
layer (float[batch, 2] x) => (float[batch, 2] probabilities)
<float[2, 2] weights = {1, 2, 3, 4}, float[2] bias = {5, 6}>
{
  [layer] product = MatMul(x, weights)
  shifted = Add(product, bias)
  active = Relu(shifted)
  [choice] probabilities = Softmax(active)
}
"""


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "layer.onnx"
        onnx.save(onnx.parser.parse_model(MODEL), path)
        drawing = subprocess.check_output(
            [ROOT / "build/bin/headrace", "inspect", path, "--draw", "program"]
        )

    subprocess.run(["dot", "-Tsvg", "-o", ROOT / "docs/program.svg"], input=drawing, check=True)


if __name__ == "__main__":
    main()
