"""What a call from Python costs when the model has next to nothing to compute."""

import tempfile
from pathlib import Path
from statistics import median

import numpy as np
import onnx

from engines import ENGINES
from measure import check_agreement, print_table, speedup, time_in_turns

ONE_NODE = """
<ir_version: 8, opset_import: ["": 17]>
one_node (float[n] x) => (float[n] y) { y = Relu(x) }
"""


def report(engines: list[str], rounds: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "one_node.onnx"
        onnx.save(onnx.parser.parse_model(ONE_NODE), path)
        models = {engine: ENGINES[engine](path, 1) for engine in engines}

    inputs = {"x": np.array([-1, 0, 1, 2], np.float32)}
    check_agreement(models, inputs)
    times = time_in_turns(models, inputs, rounds, repeats=200)

    peers = engines[1:]
    cells = [f"{median(times[engine]) * 1e6:.2f}" for engine in engines]
    print_table(
        "Microseconds a call from Python (target: under 2)",
        [
            ["", *engines, *(f"vs {peer}" for peer in peers)],
            ["one node", *cells, *(speedup(times, peer) for peer in peers)],
        ],
    )
