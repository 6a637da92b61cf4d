"""A decoder's step at about 1,000 cached tokens, each at a length that was never seen before."""

import itertools
import statistics
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import onnx
from numpy.typing import NDArray

import headrace as hr
from engines import ENGINES, Inputs, compile_openvino
from measure import TOLERANCE, print_table, seconds_of, speedup, wait_until_idle

sys.path.append(str(Path(__file__).parents[1] / "examples"))
import gpt2_graph

# Each has room for more positions than GPT-2's 1,024, which costs a step nothing.
DECODERS = {
    "GPT-2, 124M": partial(gpt2_graph.seeded, 12, 12, 768, 50257, positions=2048),
    "60 MB": partial(gpt2_graph.seeded, 6, 6, 384, 10000, positions=2048),
}

MIDDLE_LENGTH = 1000
STEPS_PER_TURN = 8

# An engine's first steps after the prompt touch the most new memory.
WARM_UP_STEPS = 12

Logits = NDArray[np.float32]

# A call adds tokens to the text so far.
Decoder = Callable[[Inputs], Logits]


def empty_cache(path: Path) -> Inputs:
    cache = {}
    for info in onnx.load(path).graph.input:
        if info.name.startswith("past_key_values."):
            _, heads, _, size = (axis.dim_value for axis in info.type.tensor_type.shape.dim)
            cache[info.name] = np.zeros((1, heads, 0, size), np.float32)
    return cache


def headrace_decoder(path: Path, threads: int) -> Decoder:
    model = hr.load(path, threads=threads, state="auto")
    return lambda inputs: model.run(inputs)["logits"]


def onnxruntime_decoder(path: Path, threads: int) -> Decoder:
    """It copies no array on the way in or out, and so I/O binding makes it no faster."""
    model = ENGINES["onnxruntime"](path, threads)
    cache = empty_cache(path)

    def step(inputs: Inputs) -> Logits:
        logits, *present = model.run(inputs | cache)
        cache.update(zip(cache, present, strict=True))
        return np.asarray(logits)

    return step


def openvino_decoder(path: Path, threads: int) -> Decoder:
    """Two requests take turns and read each other's tensors, so Python copies no cache."""
    model = compile_openvino(path, threads)
    requests = itertools.cycle([model.create_infer_request() for _ in range(2)])
    cache = empty_cache(path)

    def step(inputs: Inputs) -> Logits:
        request = next(requests)
        request.start_async(inputs | cache, share_inputs=True)
        request.wait()

        logits, *present = request.output_tensors
        cache.update(zip(cache, present, strict=True))
        return np.asarray(logits.data)

    return step


LOADERS = {
    "headrace": headrace_decoder,
    "onnxruntime": onnxruntime_decoder,
    "openvino": openvino_decoder,
}


def inputs_for(start: int, end: int) -> Inputs:
    return {
        "input_ids": np.random.default_rng(start).integers(0, 10000, (1, end - start)),
        "attention_mask": np.ones((1, end), np.int64),
        "position_ids": np.arange(start, end)[None],
    }


def check_next_step(decoders: dict[str, Decoder], length: int) -> float:
    """The largest relative L2 error of Headrace against a peer. Exits if it is too large."""
    logits = {name: decoder(inputs_for(length, length + 1)) for name, decoder in decoders.items()}
    error = max(
        float(np.linalg.norm(logits["headrace"] - theirs) / np.linalg.norm(theirs))
        for theirs in logits.values()
    )
    if not error < TOLERANCE:
        raise SystemExit(f"The decoders disagree: relative L2 error {error:.1e}.")
    return error


def take_turn(decoder: Decoder, length: int) -> float:
    steps = [inputs_for(start, start + 1) for start in range(length, length + STEPS_PER_TURN)]
    wait_until_idle()
    times = [seconds_of(partial(decoder, inputs)) for inputs in steps]

    # The first step finds its workers asleep and another engine's weights in the cache.
    return statistics.median(times[1:])


def time_steps(decoders: dict[str, Decoder], rounds: int) -> tuple[dict[str, list[float]], float]:
    """Each engine's seconds a step in each round, and their disagreement after the last."""
    length = MIDDLE_LENGTH - rounds * STEPS_PER_TURN // 2
    for decoder in decoders.values():
        decoder(inputs_for(0, length - WARM_UP_STEPS))
        for start in range(length - WARM_UP_STEPS, length):
            decoder(inputs_for(start, start + 1))

    names = list(decoders)
    times: dict[str, list[float]] = {name: [] for name in names}
    for _ in range(rounds):
        for name in names:
            times[name].append(take_turn(decoders[name], length))
        names.append(names.pop(0))
        length += STEPS_PER_TURN

    return times, check_next_step(decoders, length)


def report(engines: list[str], thread_counts: list[int], rounds: int) -> None:
    peers = engines[1:]
    rows = [["", "threads", *engines, *(f"vs {peer}" for peer in peers), "error"]]

    with tempfile.TemporaryDirectory() as folder:
        for name, build in DECODERS.items():
            path = Path(folder) / "decoder.onnx"
            onnx.save(build(), path)

            for threads in thread_counts:
                times, error = time_steps(
                    {engine: LOADERS[engine](path, threads) for engine in engines}, rounds
                )
                medians = [f"{statistics.median(times[engine]) * 1e3:.2f}" for engine in engines]
                ratios = [speedup(times, peer) for peer in peers]
                rows.append([name, str(threads), *medians, *ratios, f"{error:.0e}"])

    title = f"A step at {MIDDLE_LENGTH:,} cached tokens, median ms (targets: 1.15x, and 1.3x)"
    print_table(title, rows)
