"""A decoder's step at about 1,000 cached tokens, each at a new length, and its prompt."""

import itertools
import logging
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
from measure import (
    TOLERANCE,
    check_agreement,
    print_table,
    seconds_of,
    speedup,
    time_in_turns,
    wait_until_idle,
)

sys.path.append(str(Path(__file__).parents[1] / "examples"))
import gpt2_graph


def in_4_bits(build: Callable[[], onnx.ModelProto]) -> onnx.ModelProto:
    """Quantized by ONNX Runtime's tool, in blocks of 32, for products in float32."""
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    # The tool passes over the last product unless its weights are stored as it reads them.
    graph = (model := build()).graph
    table = next(tensor for tensor in graph.initializer if tensor.name == "wte.weight")
    transpose = next(node for node in graph.node if node.input[:] == [table.name])
    transposed = onnx.numpy_helper.to_array(table).T
    graph.initializer.append(onnx.numpy_helper.from_array(transposed, transpose.output[0]))
    graph.node.remove(transpose)

    logging.getLogger(MatMulNBitsQuantizer.__module__).setLevel(logging.WARNING)
    quantizer = MatMulNBitsQuantizer(model, block_size=32)
    quantizer.process()
    quantized: onnx.ModelProto = quantizer.model.model
    return quantized


# Each has room for more positions than GPT-2's 1,024, which costs a step nothing.
GPT2 = partial(gpt2_graph.seeded, 12, 12, 768, 50257, positions=2048)
DECODERS = {
    "GPT-2, 124M": GPT2,
    "GPT-2, 4 bits": partial(in_4_bits, GPT2),
    "60 MB": partial(gpt2_graph.seeded, 6, 6, 384, 10000, positions=2048),
}

PROMPT_LENGTH = 128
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


def time_prompts(
    engines: list[str], path: Path, threads: int, rounds: int
) -> tuple[dict[str, list[float]], float]:
    """The same for a prompt, of which each engine returns all logits and the cache."""
    models = {engine: ENGINES[engine](path, threads) for engine in engines}
    inputs = inputs_for(0, PROMPT_LENGTH) | empty_cache(path)
    error = check_agreement(models, inputs)
    return time_in_turns(models, inputs, rounds), error


def cells(times: dict[str, list[float]], error: float) -> list[str]:
    medians = [f"{statistics.median(seconds) * 1e3:.2f}" for seconds in times.values()]
    ratios = [speedup(times, peer) for peer in list(times)[1:]]
    return [*medians, *ratios, f"{error:.0e}"]


def report(engines: list[str], thread_counts: list[int], rounds: int) -> None:
    heading = ["", "threads", *engines, *(f"vs {peer}" for peer in engines[1:]), "error"]
    steps, prompts = [heading], [heading]

    with tempfile.TemporaryDirectory() as folder:
        for name, build in DECODERS.items():
            path = Path(folder) / "decoder.onnx"
            onnx.save(build(), path)

            for threads in thread_counts:
                step = time_steps(
                    {engine: LOADERS[engine](path, threads) for engine in engines}, rounds
                )
                prompt = time_prompts(engines, path, threads, rounds)
                steps.append([name, str(threads), *cells(*step)])
                prompts.append([name, str(threads), *cells(*prompt)])

    title = f"A step at {MIDDLE_LENGTH:,} cached tokens, median ms (targets: 1.15x, and 1.3x)"
    print_table(title, steps)
    print_table(f"A prompt of {PROMPT_LENGTH} tokens, median ms", prompts)
