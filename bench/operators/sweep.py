"""Times each case beside ONNX Runtime, and says which operators have no case."""

import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatchcase
from functools import partial
from typing import Any

import numpy as np

from engines import Loaded, load_headrace, load_onnxruntime
from measure import print_table, seconds_of
from operators import (
    along_axes,
    control,
    images,
    movement,
    pointwise,
    products,
    quantized,
    tables,
    transformers,
)
from operators.cases import DOMAINS, Array, Case, Draw

MODULES = (
    pointwise,
    along_axes,
    movement,
    products,
    images,
    quantized,
    transformers,
    tables,
    control,
)
LOADERS: tuple[Callable[[bytes, int], Loaded], ...] = (load_headrace, load_onnxruntime)

TARGET = 0.9

# There are thousands of turns. A first round that is won by this much is also the last.
CLEAR_WIN = 1.5
TURN_SECONDS = 0.012
FEWEST_CALLS = 4

LEFT_OUT = {
    "both engines make it a weight at load": "Constant",
    "a search needs a whole decoder, and `make bench-generation` times that": (
        "ms.BeamSearch ms.GreedySearch ms.Sampling ms.WhisperBeamSearch"
    ),
    "ONNX Runtime runs it only with outputs that are bound to its inputs": "ms.SparseAttention",
    "its blocks of channels are ONNX Runtime's own form of the plain operator": "nchwc.*",
}


def matches(name: str, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def all_cases(is_large: bool) -> Iterator[Case]:
    for module in MODULES:
        for family in module.FAMILIES:
            yield from family(Draw(is_large))


def arrays_in(value: Any) -> Iterator[Array]:
    """A sequence or a map counts as its parts."""
    if isinstance(value, dict):
        yield np.array(sorted(value.items()))
    elif isinstance(value, list):
        for part in value:
            yield from arrays_in(part)
    else:
        yield np.asarray(value)


def agree(ours: Array, theirs: Array, tolerance: float) -> bool:
    if ours.shape != theirs.shape:
        return False
    if theirs.dtype.kind in "OU":
        return bool(ours.tolist() == theirs.tolist())

    # Not NumPy's norm, whose BLAS would leave a thread spinning on a core for the next turns.
    error = np.square(ours.astype(float) - theirs).sum()
    return bool(error == 0 or error <= tolerance**2 * np.square(theirs.astype(float)).sum())


def check_agreement(case: Case, source: bytes) -> None:
    models = [load(source, 1) for load in LOADERS]
    ours, theirs = (arrays_in(list(model.arrays(model.run(case.inputs)))) for model in models)
    if not all(agree(*pair, case.tolerance) for pair in zip(ours, theirs, strict=True)):
        raise SystemExit(f"The engines disagree on {case.operator} {case.variant}.")


def take_turn(model: Loaded, case: Case) -> float:
    """The model lasts for one turn, since ONNX Runtime's workers spin until it is gone."""
    call = partial(model.run, case.inputs)
    times: list[float] = []
    deadline = time.perf_counter() + TURN_SECONDS
    while len(times) < FEWEST_CALLS or time.perf_counter() < deadline:
        times.append(seconds_of(call))

    # The first calls wait for new pages, and for a worker to wake and to get a core of its own.
    return statistics.median(times[len(times) // 2 :])


def measure(case: Case, source: bytes, threads: int, rounds: int) -> tuple[float, float]:
    """Headrace's seconds, and the median of the rounds' speedups."""
    seconds, ratios = [], []
    for _ in range(rounds):
        ours, theirs = (take_turn(load(source, threads), case) for load in LOADERS)
        seconds.append(ours)
        ratios.append(theirs / ours)
        if ratios[0] > CLEAR_WIN:
            break
    return statistics.median(seconds), statistics.median(ratios)


def short_name(domain: str, op_type: str) -> str:
    prefix = {full: key for key, full in DOMAINS.items()}.get(domain, domain)
    return f"{prefix}.{op_type}" if prefix else op_type


def missing_operators(covered: set[str]) -> dict[str, list[str]]:
    """Those of Headrace's operators that have no case, by reason."""
    from onnxruntime.capi.onnxruntime_pybind11_state import get_all_opkernel_def

    from headrace import _core

    theirs = {short_name(kernel.domain, kernel.op_name) for kernel in get_all_opkernel_def()}
    missing: dict[str, list[str]] = {}
    for name in sorted({short_name(*row[:2]) for row in _core.operators()} - covered):
        usual = "it lacks a case" if name in theirs else "ONNX Runtime has no kernel for it"
        stated = (reason for reason, names in LEFT_OUT.items() if matches(name, names.split()))
        missing.setdefault(next(stated, usual), []).append(name)
    return missing


def report(patterns: Sequence[str], thread_counts: Sequence[int], rounds: int) -> None:
    import onnxruntime

    # It warns of each old opset.
    onnxruntime.set_default_logger_severity(3)

    covered = set()
    results: dict[str, list[tuple[float, float]]] = {}
    for size in ("small", "large"):
        for case in all_cases(size == "large"):
            covered.add(case.operator)
            title = f"{case.operator} {case.variant}".strip() + f", {size}"
            if matches(case.operator, patterns) or matches(title, patterns):
                source = case.model()
                check_agreement(case, source)
                results[title] = [measure(case, source, count, rounds) for count in thread_counts]
    if not results:
        raise SystemExit(f"No operator or case matches {' '.join(patterns)}.")

    def print_results(heading: str, titles: list[str]) -> None:
        rows = [["threads", *(cell for count in thread_counts for cell in (str(count), "speedup"))]]
        for title in titles:
            cells = ((f"{seconds * 1e6:.1f}", f"{ratio:.2f}x") for seconds, ratio in results[title])
            rows.append([title, *(cell for pair in cells for cell in pair)])
        print_table(heading, rows)

    least = {title: min(ratio for _, ratio in row) for title, row in results.items()}
    losses = sorted((title for title in least if least[title] < TARGET), key=least.__getitem__)
    print_results(
        "Microseconds for one operator, and the speedup over ONNX Runtime", sorted(results)
    )
    print_results(f"The {len(losses)} of {len(results)} cases that are under {TARGET}x", losses)

    for count, column in zip(thread_counts, zip(*results.values(), strict=True), strict=True):
        ratios = [ratio for _, ratio in column]
        print(
            f"Threads: {count}. Median {statistics.median(ratios):.2f}x, least {min(ratios):.2f}x."
        )
    for reason, names in missing_operators(covered).items():
        print(f"Not timed, as {reason}: {', '.join(names)}.")
    print(flush=True)
