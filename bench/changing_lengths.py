"""MiniLM on sentences that each have a length which no engine has seen."""

import random
from functools import partial

from engines import Loaded
from latency import load_all
from measure import check_agreement, print_table, seconds_of, speedup_over_fastest, wait_until_idle
from workloads import minilm_inputs, minilm_path

LENGTHS = range(2, 202)
TURNS = 10


def time_lengths(models: dict[str, Loaded]) -> dict[str, list[float]]:
    """Each engine's seconds for each share of the lengths. The one that goes first rotates."""
    lengths = random.Random(0).sample(LENGTHS, len(LENGTHS))
    times: dict[str, list[float]] = {engine: [] for engine in models}
    order = list(models)

    for turn in range(TURNS):
        sentences = [minilm_inputs(1, length) for length in lengths[turn::TURNS]]
        for engine in order:
            wait_until_idle()
            calls = (partial(models[engine].run, sentence) for sentence in sentences)
            times[engine].append(sum(map(seconds_of, calls)))
        order.append(order.pop(0))
    return times


def report(engines: list[str], thread_counts: list[int]) -> None:
    rows = [["threads", *engines, "vs the faster peer"]]
    for threads in thread_counts:
        models = load_all(engines, minilm_path(), threads)

        # This call also does whatever an engine has left over from its load.
        check_agreement(models, minilm_inputs(1, 1))

        times = time_lengths(models)
        means = [f"{sum(times[engine]) / len(LENGTHS) * 1e3:.1f}" for engine in engines]
        rows.append([str(threads), *means, speedup_over_fastest(times)])

    title = f"MiniLM at {len(LENGTHS)} lengths, each seen once, mean milliseconds (target: 1.5x)"
    print_table(title, rows)
