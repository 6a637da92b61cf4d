"""What logical streams gain at two threads, and how promptly a deadline stops a call."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import numpy as np
import onnx

import headrace as hr
from branching import inception, two_chains
from engines import Inputs, Loaded
from measure import print_table, seconds_of, time_in_turns
from workloads import Workload, noise

ENDLESS = """
<ir_version: 8, opset_import: ["": 17]>
endless (float[1] x) => (float[1] y) {
  y = Loop(, , x) <body = step (int64 trip, bool more, float[1] value) => (bool more, next) {
    next = Neg(value)
  }>
}
"""


def cases(workloads: dict[str, Workload]) -> Iterator[tuple[str, Path | bytes, Inputs]]:
    yield "two chains of 100 layers, 8x64", two_chains(100, 64), noise(8, 64)
    yield "Inception-style, 64x14x14", inception(9, 64), noise(1, 64, 14, 14)
    yield "Inception-style, 256x28x28", inception(9, 256), noise(1, 256, 28, 28)

    for name, workload in workloads.items():
        yield name, workload.model(), workload.inputs()


def report(workloads: dict[str, Workload], rounds: int) -> None:
    rows = [["", "streams=1, ms", "streams=2", "default"]]

    for name, source, inputs in cases(workloads):
        models = {
            str(count): Loaded(hr.load(source, threads=2, streams=count).run, dict.values)
            for count in (1, 2, None)
        }
        results = [list(model.arrays(model.run(inputs))) for model in models.values()]
        if not all(np.array_equal(result[0], results[0][0]) for result in results):
            raise SystemExit(f"{name} gives other bits on other streams.")

        times = time_in_turns(models, inputs, rounds)
        gains = [np.divide(times["1"], times[count]) for count in ("2", "None")]
        cells = [f"{np.median(gain):.2f}x ({gain.min():.2f}-{gain.max():.2f})" for gain in gains]
        rows.append([name, f"{median(times['1']) * 1e3:.3f}", *cells])

    print_table("Gain over one stream, threads=2 (target for the chains: 1.5x)", rows)
    report_deadline(rounds)


def report_deadline(rounds: int) -> None:
    model = hr.load(onnx.parser.parse_model(ENDLESS).SerializeToString())

    def run() -> None:
        with contextlib.suppress(hr.DeadlineExceeded):
            model.run({"x": [1]}, timeout=0.2)

    longest = max(seconds_of(run) for _ in range(rounds))
    print(f"An endless loop with timeout=0.2 ends within {longest:.3f} s (target: 0.3)\n")
