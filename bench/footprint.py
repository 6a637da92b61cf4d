"""MiniLM's load time and memory, each engine in a fresh process."""

import importlib
import multiprocessing
import re
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import TypeVar

from engines import ENGINES
from measure import print_table
from workloads import minilm_inputs, minilm_path

PROCESSES = 3

Result = TypeVar("Result")


def mebibytes(field: str) -> float:
    status = Path("/proc/self/status").read_text()
    return int(re.findall(rf"{field}:\s*(\d+) kB", status)[0]) / 1024


def measure(engine: str, path: Path) -> dict[str, float]:
    importlib.import_module(engine)
    baseline = mebibytes("VmRSS")

    start = time.perf_counter()
    model = ENGINES[engine](path, 1)
    figures = {"load, ms": (time.perf_counter() - start) * 1e3}
    figures["peak during load, MiB"] = mebibytes("VmHWM") - baseline
    figures["after load, MiB"] = mebibytes("VmRSS") - baseline

    # An engine may leave work for the first call, or leave weights in the file until they are used.
    model.run(minilm_inputs(1, 128))
    figures["after a 1x128 call, MiB"] = mebibytes("VmRSS") - baseline

    model.run(minilm_inputs(8, 512))
    figures["peak with an 8x512 call, MiB"] = mebibytes("VmHWM") - baseline
    return figures


def measure_second_model(engine: str, path: Path) -> dict[str, float]:
    importlib.import_module(engine)
    models = []
    sizes = [mebibytes("VmRSS")]

    for _ in range(2):
        models.append(ENGINES[engine](path, 1))
        sizes.append(mebibytes("VmRSS"))

    share = (sizes[2] - sizes[1]) / (sizes[1] - sizes[0])
    return {"a second model, % of the first (target: under 10)": 100 * share}


def in_fresh_process(function: Callable[..., Result], *arguments: object) -> Result:
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, arguments)


def report(engines: list[str]) -> None:
    runs: dict[str, list[dict[str, float]]] = {engine: [] for engine in engines}
    for _ in range(PROCESSES):
        for engine in engines:
            figures = in_fresh_process(measure, engine, minilm_path())
            figures |= in_fresh_process(measure_second_model, engine, minilm_path())
            runs[engine].append(figures)

    rows = [["", *engines]]
    for name in runs["headrace"][0]:
        medians = [median(figures[name] for figures in runs[engine]) for engine in engines]
        rows.append([name, *(f"{value:.0f}" for value in medians)])
    print_table("MiniLM in a fresh process, on one thread, beyond the import", rows)
