"""Times converted pipelines beside ONNX Runtime, both through its own Python API."""

import argparse
import itertools
import statistics
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import onnxruntime

import headrace.onnxruntime
from measure import print_table, speedup, time_calls_in_turns
from pipelines import PIPELINES, Array, Pipeline

Predict = Callable[[Array], Any]


def load(module: Any, pipeline: Pipeline, threads: int) -> Predict:
    options = module.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    session = module.InferenceSession(pipeline.file, options)

    name = session.get_inputs()[0].name
    outputs = [output.name for output in session.get_outputs()]
    return lambda rows: session.run(outputs, {name: rows})


def check_agreement(ours: Predict, theirs: Predict, rows: Array) -> None:
    """Of the probabilities. A forest's labels are often ties, which rounding decides."""

    def probabilities(predict: Predict) -> Array:
        result = predict(rows)[1]
        return np.array([list(row.values()) for row in result] if type(result) is list else result)

    np.testing.assert_allclose(probabilities(ours), probabilities(theirs), rtol=1e-4, atol=2e-5)


def predict_next(predict: Predict, batches: Iterator[Array]) -> None:
    predict(next(batches))


def time_batches(engines: dict[str, Predict], batches: list[Array], rounds: int) -> list[str]:
    """Each call gets the next batch, since a processor would learn the branches of one row."""
    calls = {
        name: partial(predict_next, predict, itertools.cycle(batches))
        for name, predict in engines.items()
    }
    times = time_calls_in_turns(calls, rounds, repeats=min(len(batches), 100))

    cells = [f"{statistics.median(times['headrace']) * 1e3:.4g}", speedup(times, "onnxruntime")]
    return [*cells, speedup(times, "native") if "native" in times else ""]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pipelines", nargs="+", choices=list(PIPELINES), default=list(PIPELINES))
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--rounds", type=int, default=7, help="turns that each engine gets")
    arguments = parser.parse_args()

    table = [["", "rows", "threads", "headrace, ms", "vs onnxruntime", "vs its own library"]]
    for name in arguments.pipelines:
        with warnings.catch_warnings(action="ignore"):
            pipeline = PIPELINES[name]()

        for threads in arguments.threads:
            engines = {
                "headrace": load(headrace.onnxruntime, pipeline, threads),
                "onnxruntime": load(onnxruntime, pipeline, threads),
            }
            check_agreement(engines["headrace"], engines["onnxruntime"], pipeline.rows)
            if pipeline.native:
                engines["native"] = pipeline.native(threads)

            for batches in ([pipeline.rows], list(pipeline.rows[:, None])):
                cells = time_batches(engines, batches, arguments.rounds)
                table.append([name, str(len(batches[0])), str(threads), *cells])

    print_table("Pipelines (targets for xgboost and forest: 3x on all rows, 2x on one)", table)


if __name__ == "__main__":
    main()
