"""Times the whole jobs of five packages, on ONNX Runtime and through the redirect.

A process has only one `onnxruntime`, so each engine gets a worker, and the two take turns.
"""

import argparse
import statistics
import sys
import tempfile
from pathlib import Path
from typing import Any

from client_jobs import CLIENTS, gather_materials
from measure import print_table, speedup
from workers import serve_turns, time_workers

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


def time_client(client: str, folder: Path, threads: int, rounds: int) -> dict[str, list[float]]:
    task = [__file__, "--clients", client, "--threads", str(threads), "--work-in", str(folder)]
    commands = {
        engine: [sys.executable, *launcher, *task] for engine, launcher in LAUNCHERS.items()
    }
    return time_workers(commands, rounds)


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
        set_default_threads(arguments.threads[0])
        serve_turns(CLIENTS[arguments.clients[0]](arguments.work_in))
    else:
        report(arguments.clients, arguments.threads, arguments.rounds)


if __name__ == "__main__":
    main()
