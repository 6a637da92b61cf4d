"""Runs a model whose operator Headrace lacks, with that operator written in NumPy.

plugin.cpp has the same operator in C++.
"""

import argparse
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

import headrace as hr

MODEL = """
<ir_version: 10, opset_import: ["": 21, "example": 1]>
embed (float[batch, length, 2] tokens, int64[batch, length] mask) => (float[batch, 2] sentences) {
  positive = Relu(tokens)
  [pool] sentences = example.MeanPool <scale = 10.0> (positive, mask)
}
"""


@hr.operator("example", "MeanPool", shape=lambda tokens, mask: (tokens[0], tokens[2]))
def mean_pool(tokens: NDArray[Any], mask: NDArray[Any], scale: float = 1.0) -> NDArray[Any]:
    """The mean of each sentence's tokens, padding aside."""
    shares = scale * mask / np.maximum(mask.sum(axis=1, keepdims=True), 1)
    means: NDArray[Any] = np.einsum("blw,bl->bw", tokens, shares)
    return means


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plugin", help="the library built from plugin.cpp, to use instead")
    plugin = parser.parse_args().plugin or mean_pool

    model = hr.load(onnx.parser.parse_model(MODEL).SerializeToString(), plugins=[plugin])
    tokens = [[[1, 2], [3, -4], [9, 9]], [[5, 6], [9, 9], [9, 9]]]
    print(model.run({"tokens": tokens, "mask": [[1, 1, 0], [1, 0, 0]]})["sentences"].tolist())


if __name__ == "__main__":
    main()
