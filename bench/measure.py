"""Fair timing of several engines in one process, and tables of the results."""

import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np

from engines import Inputs, Loaded

TOLERANCE = 1e-4
TURN_SECONDS = 0.15
IDLE_WINDOW_SECONDS = 0.01
LONGEST_WAIT_SECONDS = 5


def seconds_of(call: Callable[[], object], repeats: int = 1) -> float:
    start = time.perf_counter()
    for _ in range(repeats):
        call()
    return (time.perf_counter() - start) / repeats


def wait_until_idle() -> None:
    """Waits out the last engine's workers, which spin for a while and would slow the next."""
    deadline = time.monotonic() + LONGEST_WAIT_SECONDS
    while time.monotonic() < deadline:
        before = time.process_time()
        time.sleep(IDLE_WINDOW_SECONDS)
        if time.process_time() - before < IDLE_WINDOW_SECONDS / 10:
            return
    raise SystemExit("An engine's workers never went to sleep, so turns would not be fair.")


def take_turn(call: Callable[[], object], repeats: int) -> float:
    wait_until_idle()
    deadline = time.perf_counter() + TURN_SECONDS
    times = [seconds_of(call, repeats)]
    while time.perf_counter() < deadline:
        times.append(seconds_of(call, repeats))

    # The first call finds its workers asleep and another engine's weights in the cache.
    return statistics.median(times[1:] or times)


def time_calls_in_turns(
    calls: Mapping[str, Callable[[], object]], rounds: int, repeats: int = 1
) -> dict[str, list[float]]:
    """Each call's seconds in each round. The one that goes first rotates."""
    names = list(calls)
    times: dict[str, list[float]] = {name: [] for name in names}
    for _ in range(rounds):
        for name in names:
            times[name].append(take_turn(calls[name], repeats))
        names.append(names.pop(0))
    return times


def time_in_turns(
    models: Mapping[str, Loaded], inputs: Inputs, rounds: int, repeats: int = 1
) -> dict[str, list[float]]:
    calls = {name: partial(model.run, inputs) for name, model in models.items()}
    return time_calls_in_turns(calls, rounds, repeats)


def speedup(times: Mapping[str, list[float]], peer: str) -> str:
    """The median ratio within a round, in which a machine's drift cancels, and the range."""
    ratios = [theirs / ours for theirs, ours in zip(times[peer], times["headrace"], strict=True)]
    return f"{statistics.median(ratios):.2f}x ({min(ratios):.2f}-{max(ratios):.2f})"


def speedup_over_fastest(times: Mapping[str, list[float]]) -> str:
    """The same against the peer with the least median, or nothing if there is no peer."""
    peers = [name for name in times if name != "headrace"]
    if not peers:
        return ""
    return speedup(times, min(peers, key=lambda peer: statistics.median(times[peer])))


def check_agreement(
    models: Mapping[str, Loaded], inputs: Inputs, tolerance: float = TOLERANCE
) -> float:
    """The largest relative L2 error of an output against the peer that is nearest on it. Exits if
    it is too large.

    Peers can disagree with each other: ONNX Runtime's sigmoid is off by 1e-7, even near zero.
    """
    results = {name: list(model.arrays(model.run(inputs))) for name, model in models.items()}
    largest = 0.0

    for index, ours in enumerate(results.pop("headrace")):
        errors = {}
        for name, arrays in results.items():
            theirs = arrays[index]
            if ours.shape != theirs.shape:
                raise SystemExit(f"Headrace gives shape {ours.shape} and {name} {theirs.shape}.")
            errors[name] = float(np.linalg.norm(ours - theirs) / np.linalg.norm(theirs))

        error = min(errors.values(), default=0.0)
        if not error < tolerance:
            raise SystemExit(f"Headrace disagrees with its peers: relative L2 errors {errors}.")
        largest = max(largest, error)
    return largest


def print_table(title: str, rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    print(title)
    for first, *others in rows:
        cells = [cell.rjust(width) for cell, width in zip(others, widths[1:], strict=True)]
        print(" ", first.ljust(widths[0]), *cells, sep="  ")
    print(flush=True)
