"""What MiniLM's first call at a new shape costs beyond its second."""

import random
from collections import defaultdict
from collections.abc import Callable
from functools import partial

import numpy as np

import headrace as hr
from engines import Inputs
from measure import print_table, seconds_of
from workloads import minilm_inputs, minilm_path

# Short calls, since the noise of a long one would drown the difference.
MOST_TOKENS = 20
SHAPES = [
    (batch, length)
    for batch in range(1, MOST_TOKENS + 1)
    for length in range(1, MOST_TOKENS // batch + 1)
]


def time_pairs(method: Callable[[Inputs], object], seed: int) -> list[list[float]]:
    """The times of two calls in a row at each shape."""
    shapes = random.Random(seed).sample(SHAPES, len(SHAPES))
    calls = (partial(method, minilm_inputs(*shape)) for shape in shapes)
    return [[seconds_of(call), seconds_of(call)] for call in calls]


def fresh_model() -> hr.Model:
    model = hr.load(minilm_path(), threads=1)

    # One larger call grows the arena, which a process pays for once, not at each shape.
    model.run(minilm_inputs(1, MOST_TOKENS + 1))
    return model


def report(rounds: int) -> None:
    pairs: dict[str, list[list[float]]] = defaultdict(list)
    for seed in range(rounds):
        model = fresh_model()
        pairs["run, new shape"] += time_pairs(model.run, seed)

        # The control: what a change of shape costs in cold caches when its plan is already there.
        pairs["run, shape seen before"] += time_pairs(model.run, seed)
        pairs["plan, new shape"] += time_pairs(fresh_model().plan, seed)

    rows = [["", "first", "second", "paired difference", "its quartiles"]]
    for name, times in pairs.items():
        first, second = np.array(times).T * 1e6
        low, middle, high = np.percentile(first - second, [25, 50, 75])
        medians = [f"{value:.0f}" for value in (np.median(first), np.median(second), middle)]
        rows.append([name, *medians, f"{low:.0f} to {high:.0f}"])

    title = f"MiniLM at {len(SHAPES)} shapes, median microseconds (target: under 100 more)"
    print_table(title, rows)
