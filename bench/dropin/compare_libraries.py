"""Times unmodified clients of libonnxruntime, on their own library and under `headrace exec`."""

import argparse
import json
import operator
import statistics
import subprocess
import sys
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np

from library_jobs import JOBS
from measure import TOLERANCE, print_table, speedup
from workers import serve_turns, time_workers


def agreement(ours: Any, theirs: Any) -> str:
    """Exits if numbers differ. Greedy texts part at the first tie that rounding breaks."""
    if isinstance(theirs, str):
        same = len(list(takewhile(bool, map(operator.eq, ours, theirs))))
        return "the same text" if ours == theirs else f"{same} of {len(theirs)} characters"

    error = np.inf
    if len(ours) == len(theirs) > 0:
        error = float(np.linalg.norm(np.subtract(ours, theirs)) / np.linalg.norm(theirs))
    if not error < TOLERANCE:
        raise SystemExit(f"Headrace disagrees with ONNX Runtime: relative L2 error {error}.")
    return f"{error:.0e}"


def compare(build: Path, job: str, threads: int, rounds: int) -> list[str]:
    worker = [sys.executable, __file__, str(build), "--jobs", job, "--threads", str(threads)]
    commands = {
        "headrace": [str(build / "bin/headrace"), "exec", "--", *worker],
        "onnxruntime": worker,
    }

    results = [
        json.loads(subprocess.check_output([*command, "--role", "result"]))
        for command in commands.values()
    ]
    times = time_workers(
        {name: [*words, "--role", "turns"] for name, words in commands.items()}, rounds
    )

    medians = [f"{1000 * statistics.median(seconds):.1f}" for seconds in times.values()]
    return [job, str(threads), *medians, speedup(times, "onnxruntime"), agreement(*results)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument(
        "--jobs", nargs="+", choices=JOBS, default=[job for job in JOBS if job != "java"]
    )
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--rounds", type=int, default=7, help="turns that each engine gets")
    parser.add_argument("--role", choices=["result", "turns"], help=argparse.SUPPRESS)
    arguments = parser.parse_args()

    if arguments.role:
        job = JOBS[arguments.jobs[0]](arguments.build, arguments.threads[0])
        if arguments.role == "result":
            print(json.dumps(job()))
        else:
            serve_turns(job)
        return

    rows = [["", "threads", "Headrace, ms", "ONNX Runtime, ms", "ratio", "difference"]]
    for name in arguments.jobs:
        rows += [
            compare(arguments.build, name, threads, arguments.rounds)
            for threads in arguments.threads
        ]
    print_table("Whole jobs (targets: 1.3x for sherpa-onnx, 1.2x for GenAI)", rows)


if __name__ == "__main__":
    main()
