"""Times Headrace on a GPU beside ONNX Runtime's CUDA provider and PyTorch, all in true float32.

Inputs and outputs are on the device, and each call is timed until its result is there. A peer that
is not installed is left out. PyTorch runs the same architectures, with other random weights.
"""

import argparse
import statistics
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

import gpt2_graph
import headrace as hr
import portable_models
from classifiers import SIDE, resnet50
from engines import Inputs
from gpu_engines import Engine, Network, find_engines, name_of_card
from measure import TOLERANCE, print_table, seconds_of, speedup, time_calls_in_turns
from workloads import minilm_inputs, noise

CACHED_TOKENS = 128
LENGTHS_SEEN_ONCE = range(9, 209)

Times = dict[str, list[float]]


def minilm() -> Network:
    return Network(portable_models.load("minilm"), in_pytorch="MiniLM")


def resnet() -> Network:
    return Network(resnet50(), in_pytorch="resnet50")


def gpt2() -> Network:
    return Network(gpt2_graph.seeded(12, 12, 768, 50_257).SerializeToString())


def gpt2_step() -> Inputs:
    cache = noise(1, 12, CACHED_TOKENS, 64)["x"]
    names = [f"past_key_values.{layer}.{part}" for layer in range(12) for part in ("key", "value")]
    return {
        "input_ids": np.array([[1000]]),
        "attention_mask": np.ones((1, CACHED_TOKENS + 1), np.int64),
        "position_ids": np.array([[CACHED_TOKENS]]),
        **dict.fromkeys(names, cache),
    }


def check_against_cpu(network: Network, device: str, inputs: Inputs) -> None:
    """Several times, since the first call of a shape launches and later ones replay."""
    expected = hr.load(network.onnx).run(inputs)
    model = hr.load(network.onnx, device=device)

    for _ in range(3):
        for name, actual in model.run(inputs).items():
            error = np.linalg.norm(actual - expected[name]) / np.linalg.norm(expected[name])
            if not error < TOLERANCE:
                sys.exit(f"Output {name} differs from the CPU's by {error:.1e}")


def time_warm_calls(
    engines: dict[str, Engine], network: Network, inputs: Inputs, rounds: int
) -> Times:
    calls = {name: engine(network)(inputs) for name, engine in engines.items()}
    for call in calls.values():
        seconds_of(call, repeats=3)
    return time_calls_in_turns(calls, rounds)


def time_new_lengths(
    engines: dict[str, Engine], network: Network, inputs: Inputs, rounds: int
) -> Times:
    """The mean of a call. Each round loads the model anew, and warms it up on `inputs`."""
    lengths = np.random.default_rng(0).permutation(LENGTHS_SEEN_ONCE)
    times: Times = {name: [] for name in engines}

    for _ in range(rounds):
        for name, engine in engines.items():
            prepare = engine(network)
            seconds_of(prepare(inputs), repeats=3)
            calls = [prepare(minilm_inputs(1, length)) for length in lengths]
            times[name].append(statistics.mean(map(seconds_of, calls)))
    return times


@dataclass(frozen=True)
class Job:
    network: Callable[[], Network]
    inputs: Callable[[], Inputs]
    target: str
    time: Callable[[dict[str, Engine], Network, Inputs, int], Times] = time_warm_calls


JOBS = {
    "minilm-1x16": Job(minilm, partial(minilm_inputs, 1, 16), "2x"),
    "minilm-new-lengths": Job(minilm, partial(minilm_inputs, 1, 8), "2x", time_new_lengths),
    "gpt2-step": Job(gpt2, gpt2_step, "2x"),
    "minilm-64x128": Job(minilm, partial(minilm_inputs, 64, 128), "1x"),
    "resnet50-batch-32": Job(resnet, partial(noise, 32, 3, SIDE, SIDE), "1x"),
}


def report(name: str, engines: dict[str, Engine], arguments: Any) -> None:
    """A table for each job, so that a run that is cut short keeps what it has."""
    job = JOBS[name]
    network, inputs = job.network(), job.inputs()
    check_against_cpu(network, arguments.device, inputs)

    if network.in_pytorch is None:
        engines = {peer: engine for peer, engine in engines.items() if peer != "pytorch"}
    times = job.time(engines, network, inputs, arguments.rounds)

    rows = [["", "ms", "Headrace's lead"]]
    for engine, seconds in times.items():
        lead = "" if engine == "headrace" else speedup(times, engine)
        rows.append([engine, f"{1000 * statistics.median(seconds):.3f}", lead])
    print_table(f"{name} (target: {job.target} ONNX Runtime)", rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda", help="cpu only tries this program out")
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS))
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()

    engines = find_engines(arguments.device)
    print(f"On {name_of_card(arguments.device)}\n")
    for name in arguments.jobs:
        report(name, engines, arguments)


if __name__ == "__main__":
    main()
