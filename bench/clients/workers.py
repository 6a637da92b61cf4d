"""Times one job in several processes, which take turns. Each has an engine of its own."""

import contextlib
import os
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence

from measure import take_turn, wait_until_idle


def serve_turns(job: Callable[[], object]) -> None:
    """In a worker: answers each line of the input with the job's seconds."""
    for _ in sys.stdin:
        seconds = take_turn(job, repeats=1)
        wait_until_idle()
        print(seconds, flush=True)


def ask_for_turn(worker: subprocess.Popen[str]) -> float:
    assert worker.stdin is not None
    assert worker.stdout is not None
    print(file=worker.stdin, flush=True)
    return float(worker.stdout.readline())


def time_workers(commands: Mapping[str, Sequence[str]], rounds: int) -> dict[str, list[float]]:
    with contextlib.ExitStack() as stack:
        workers = {
            engine: stack.enter_context(
                subprocess.Popen(
                    command,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    env=os.environ | {"HF_HUB_OFFLINE": "1"},
                    text=True,
                )
            )
            for engine, command in commands.items()
        }

        times: dict[str, list[float]] = {engine: [] for engine in workers}
        order = list(workers)
        for _ in range(rounds + 1):
            for engine in order:
                times[engine].append(ask_for_turn(workers[engine]))
            order.reverse()

    # The first round only warms up.
    return {engine: seconds[1:] for engine, seconds in times.items()}
