"""What a session costs, and what running many together saves, on Silero."""

from functools import partial
from statistics import median

import numpy as np

import headrace as hr
from footprint import mebibytes
from measure import print_table, speedup, take_turn, time_calls_in_turns
from real_models import model_path

SESSIONS = 20_000
STREAMS = 256


def time_streams(threads: int, rounds: int) -> list[str]:
    model = hr.load(model_path("silero-vad"), threads=threads, state={"state": "stateN"})
    chunks = np.random.default_rng(0).normal(0, 0.1, (STREAMS, 1, 576)).astype(np.float32)
    calls = [{"input": chunk, "sr": np.array(16000)} for chunk in chunks]

    sessions = [hr.Session() for _ in calls]
    for session in sessions:
        session["state"] = np.zeros((2, 1, 128), np.float32)

    def loop() -> object:
        return [model.run(x, session=session) for x, session in zip(calls, sessions, strict=True)]

    together = partial(model.run_many, calls, sessions=sessions)
    times = time_calls_in_turns({"headrace": together, "loop": loop}, rounds)
    medians = [f"{median(seconds) / STREAMS * 1e6:.1f}" for seconds in times.values()]
    return [str(threads), *medians, speedup(times, "loop")]


def report_streams(thread_counts: list[int], rounds: int) -> None:
    print_table(
        f"{STREAMS} Silero streams, microseconds a chunk (target: 2x)",
        [
            ["threads", "run_many", "a loop", "vs the loop"],
            *(time_streams(threads, rounds) for threads in thread_counts),
        ],
    )


def report(rounds: int) -> None:
    stateful = hr.load(model_path("silero-vad"), threads=1, state={"state": "stateN"})
    by_hand = hr.load(model_path("silero-vad"), threads=1)

    state = np.zeros((2, 1, 128), np.float32)
    chunk = np.random.default_rng(0).normal(0, 0.1, (1, 576)).astype(np.float32)
    inputs = {"input": chunk, "sr": np.array(16000)}
    stateful.run({**inputs, "state": state})

    before = mebibytes("VmRSS")
    sessions = [hr.Session() for _ in range(SESSIONS)]
    for session in sessions:
        session["state"] = state
        stateful.run(inputs, session=session)
        stateful.run(inputs, session=session)
    extra_bytes = (mebibytes("VmRSS") - before) * 2**20 / SESSIONS - state.nbytes

    calls = [partial(stateful.run, inputs), partial(by_hand.run, {**inputs, "state": state})]
    times = [[take_turn(call, 10) for call in calls] for _ in range(rounds)]
    kept, passed = (median(column) * 1e6 for column in zip(*times, strict=True))

    print_table(
        "Silero, one thread",
        [
            ["bytes a session beyond its state (target: under 4096)", f"{extra_bytes:.0f}"],
            ["microseconds a chunk, state in the session", f"{kept:.1f}"],
            ["microseconds a chunk, state passed by hand", f"{passed:.1f}"],
        ],
    )
