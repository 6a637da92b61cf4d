"""The time from a model's path to its first result, each in a fresh process."""

import importlib
import time
from pathlib import Path
from statistics import median

from engines import ENGINES, Inputs
from footprint import in_fresh_process
from measure import print_table, speedup_over_fastest
from workloads import Workload

TARGETS = {"minilm-1x128": "3x", "gtcrn": "3x", "resnet50-224": "2x"}


def measure(engine: str, path: Path, inputs: Inputs, threads: int) -> float:
    importlib.import_module(engine)

    start = time.perf_counter()
    model = ENGINES[engine](path, threads)
    model.run(inputs)
    return time.perf_counter() - start


def time_in_processes(
    engines: list[str], workload: Workload, threads: int, rounds: int
) -> dict[str, list[float]]:
    """The engine that goes first rotates."""
    arguments = (workload.model(), workload.inputs(), threads)
    times: dict[str, list[float]] = {engine: [] for engine in engines}
    order = list(engines)

    for _ in range(rounds):
        for engine in order:
            times[engine].append(in_fresh_process(measure, engine, *arguments))
        order.append(order.pop(0))
    return times


def report(
    engines: list[str], workloads: dict[str, Workload], thread_counts: list[int], rounds: int
) -> None:
    for threads in thread_counts:
        rows = [["", *engines, "vs the faster peer", "target"]]
        for name, target in TARGETS.items():
            if name in workloads:
                times = time_in_processes(engines, workloads[name], threads, rounds)
                medians = [f"{median(times[engine]) * 1e3:.0f}" for engine in engines]
                rows.append([name, *medians, speedup_over_fastest(times), target])

        title = f"Milliseconds to load and call once, beyond the import, threads={threads}"
        print_table(title, rows)
