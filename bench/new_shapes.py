"""What MiniLM's first call at a new shape costs beyond its second."""

import random
from functools import partial

import numpy as np

import headrace as hr
from measure import print_table, seconds_of
from workloads import minilm_inputs, minilm_path

# Short calls, since the noise of a long one would drown the difference.
MOST_TOKENS = 20
SHAPES = [
    (batch, length)
    for batch in range(1, MOST_TOKENS + 1)
    for length in range(1, MOST_TOKENS // batch + 1)
]


def time_pairs(method: str, rounds: int) -> list[list[float]]:
    """The times of a first and a second call at each shape, on a fresh model in each round."""
    pairs = []
    for seed in range(rounds):
        model = hr.load(minilm_path(), threads=1)

        # One larger call grows the arena, which a process pays for once, not at each shape.
        model.run(minilm_inputs(1, MOST_TOKENS + 1))

        for shape in random.Random(seed).sample(SHAPES, len(SHAPES)):
            call = partial(getattr(model, method), minilm_inputs(*shape))
            pairs.append([seconds_of(call), seconds_of(call)])
    return pairs


def report(rounds: int) -> None:
    rows = [["", "first", "second", "paired difference", "its quartiles"]]
    for method in ["run", "plan"]:
        first, second = np.array(time_pairs(method, rounds)).T * 1e6
        low, middle, high = np.percentile(first - second, [25, 50, 75])
        medians = [f"{value:.0f}" for value in (np.median(first), np.median(second), middle)]
        rows.append([method, *medians, f"{low:.0f} to {high:.0f}"])

    title = f"MiniLM at {len(SHAPES)} new shapes, median microseconds (target: under 100 more)"
    print_table(title, rows)
