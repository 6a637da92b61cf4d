"""The time of a warm call, for each workload."""

from functools import cache
from pathlib import Path
from statistics import median

from engines import ENGINES, Loaded, version
from headrace import _core
from measure import check_agreement, print_table, speedup, time_in_turns
from workloads import Workload


def load_all(engines: list[str], path: Path, threads: int) -> dict[str, Loaded]:
    """Leaves out a peer that refuses the file."""
    models = {"headrace": ENGINES["headrace"](path, threads)}
    for peer in engines[1:]:
        try:
            models[peer] = ENGINES[peer](path, threads)
        except RuntimeError:
            print(f"{peer} refuses {path.name}")
    return models


def describe_time(seconds: float, flops: float | None, peak: float) -> str:
    return f"{seconds * 1e3:.3g}" + (f" ({flops / seconds / peak:.0%})" if flops else "")


def report(
    engines: list[str], workloads: dict[str, Workload], thread_counts: list[int], rounds: int
) -> None:
    peak = max(_core.measure_peak_flops() for _ in range(3))
    print(", ".join(f"{engine} {version(engine)}" for engine in engines))
    print(f"{_core.active_target()}, with an FMA peak of {peak / 1e9:.0f} GFLOP/s a thread\n")

    for threads in thread_counts:
        report_threads(engines, workloads, threads, rounds, peak * threads)


def report_threads(
    engines: list[str], workloads: dict[str, Workload], threads: int, rounds: int, peak: float
) -> None:
    load = cache(lambda path: load_all(engines, path, threads))
    peers = engines[1:]
    rows = [["", *engines, *(f"vs {peer}" for peer in peers), "error"]]

    for name, workload in workloads.items():
        models, inputs = load(workload.model()), workload.inputs()
        error = check_agreement(models, inputs, workload.tolerance)
        times = time_in_turns(models, inputs, rounds)

        cells = [
            describe_time(median(times[engine]), workload.flops, peak) if engine in times else ""
            for engine in engines
        ]
        ratios = [speedup(times, peer) if peer in times else "" for peer in peers]
        rows.append([name, *cells, *ratios, f"{error:.0e}"])

    print_table(f"Milliseconds a call (share of the FMA peak), threads={threads}", rows)
