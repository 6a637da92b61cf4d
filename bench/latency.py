"""The time of a warm call, for each workload."""

from functools import cache
from statistics import median

from engines import ENGINES, version
from headrace import _core
from measure import check_agreement, print_table, speedup, time_in_turns
from workloads import WORKLOADS


def report(engines: list[str], workloads: list[str], thread_counts: list[int], rounds: int) -> None:
    peak = max(_core.measure_peak_flops() for _ in range(3))
    print(", ".join(f"{engine} {version(engine)}" for engine in engines))
    print(f"{_core.active_target()}, with an FMA peak of {peak / 1e9:.0f} GFLOP/s a thread\n")

    for threads in thread_counts:
        report_threads(engines, workloads, threads, rounds, peak * threads)


def report_threads(
    engines: list[str], workloads: list[str], threads: int, rounds: int, peak: float
) -> None:
    load = cache(lambda path: {engine: ENGINES[engine](path, threads) for engine in engines})
    peers = engines[1:]
    rows = [["", *engines, *(f"vs {peer}" for peer in peers), "error"]]

    for name in workloads:
        workload = WORKLOADS[name]
        models, inputs = load(workload.model()), workload.inputs()
        error = check_agreement(models, inputs)
        times = time_in_turns(models, inputs, rounds)

        medians = [median(times[engine]) for engine in engines]
        cells = [f"{time * 1e3:.2f} ({workload.flops / time / peak:.0%})" for time in medians]
        rows.append([name, *cells, *(speedup(times, peer) for peer in peers), f"{error:.0e}"])

    print_table(f"Milliseconds a call (share of the FMA peak), threads={threads}", rows)
