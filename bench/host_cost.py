"""What a call costs besides its arithmetic, with a stand-in for each of MiniLM's nodes."""

import warnings
from functools import partial
from statistics import median

import headrace as hr
from measure import print_table, time_calls_in_turns
from workloads import minilm_inputs, minilm_path

# A stand-in writes zeros. With one token there are next to none to write.
SHAPES = [(1, 1), (1, 16)]


def report(rounds: int) -> None:
    with warnings.catch_warnings(action="ignore", category=hr.MockWarning):
        mocked = hr.load(minilm_path(), threads=1, mock=hr.Mock(override=True))
    real = hr.load(minilm_path(), threads=1)

    rows = [["", "kernels", "mocked", "ns a kernel", "real", "real with a profile"]]
    for batch, length in SHAPES:
        inputs = minilm_inputs(batch, length)
        events: list[hr.KernelEvent] = []
        mocked.run(inputs, observer=events.append)

        calls = {
            "mocked": partial(mocked.run, inputs),
            "real": partial(real.run, inputs),
            "profiled": partial(real.run, inputs, observer=hr.Profile()),
        }
        times = time_calls_in_turns(calls, rounds)
        host, plain, profiled = (median(times[name]) * 1e6 for name in calls)

        cells = [
            f"{host:.1f}",
            f"{host * 1e3 / len(events):.0f}",
            f"{plain:.0f}",
            f"{profiled:.0f}",
        ]
        rows.append([f"MiniLM {batch}x{length}", str(len(events)), *cells])

    print_table("Microseconds a call, with every node mocked", rows)
