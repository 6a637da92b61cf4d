"""Times the whole jobs of five packages, on ONNX Runtime and through the redirect.

A process has only one `onnxruntime`, so each engine gets a worker, and the two take turns.
"""

import argparse
import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from client_jobs import CLIENTS, gather_materials
from measure import print_table, speedup, take_turn, wait_until_idle

LAUNCHERS = {"headrace": ["-m", "headrace.onnxruntime"], "onnxruntime": []}


def set_default_threads(threads: int) -> None:
    """Some packages have no setting for it, and the engines' own defaults differ."""
    import onnxruntime

    construct = onnxruntime.InferenceSession.__init__

    def construct_with_threads(
        self: Any, model: Any, sess_options: Any = None, **rest: Any
    ) -> None:
        sess_options = sess_options or onnxruntime.SessionOptions()
        sess_options.intra_op_num_threads = min(
            sess_options.intra_op_num_threads or threads, threads
        )
        construct(self, model, sess_options, **rest)

    onnxruntime.InferenceSession.__init__ = construct_with_threads


def work(client: str, folder: Path, threads: int) -> None:
    """Answers each line of the input with the job's seconds."""
    set_default_threads(threads)
    job = CLIENTS[client](folder)

    for _ in sys.stdin:
        seconds = take_turn(job, repeats=1)
        wait_until_idle()
        print(seconds, flush=True)


def ask_for_turn(worker: subprocess.Popen[str]) -> float:
    assert worker.stdin is not None
    assert worker.stdout is not None
    print(file=worker.stdin, flush=True)
    return float(worker.stdout.readline())


def time_client(client: str, folder: Path, threads: int, rounds: int) -> dict[str, list[float]]:
    task = [__file__, "--clients", client, "--threads", str(threads), "--work-in", str(folder)]

    with contextlib.ExitStack() as stack:
        workers = {
            engine: stack.enter_context(
                subprocess.Popen(
                    [sys.executable, *launcher, *task],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    env=os.environ | {"HF_HUB_OFFLINE": "1"},
                    text=True,
                )
            )
            for engine, launcher in LAUNCHERS.items()
        }

        times: dict[str, list[float]] = {engine: [] for engine in workers}
        order = list(workers)
        for _ in range(rounds + 1):
            for engine in order:
                times[engine].append(ask_for_turn(workers[engine]))
            order.reverse()

    # The first round only warms up.
    return {engine: seconds[1:] for engine, seconds in times.items()}


def report(clients: list[str], thread_counts: list[int], rounds: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        gather_materials(Path(folder))

        for threads in thread_counts:
            rows = [["", "Headrace, ms", "ONNX Runtime, ms", "ratio"]]
            for client in clients:
                times = time_client(client, Path(folder), threads, rounds)
                medians = [f"{1000 * statistics.median(times[engine]):.1f}" for engine in LAUNCHERS]
                rows.append([client, *medians, speedup(times, "onnxruntime")])
            print_table(f"Whole jobs, with at most {threads} threads", rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clients", nargs="+", choices=CLIENTS, default=list(CLIENTS))
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--rounds", type=int, default=7, help="turns that each engine gets")
    parser.add_argument("--work-in", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()

    if arguments.work_in:
        work(arguments.clients[0], arguments.work_in, arguments.threads[0])
    else:
        report(arguments.clients, arguments.threads, arguments.rounds)


if __name__ == "__main__":
    main()
