"""What a decoder costs besides time: its perplexity and its memory."""

import itertools
import multiprocessing
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

import headrace as hr
from footprint import mebibytes
from generators import Headrace
from measure import print_table
from speed import real_tokens

WINDOW = 512
WINDOWS = 8
LENGTH = 2000
COPIES = 10


def perplexity(logits: NDArray[Any], tokens: NDArray[Any]) -> float:
    scores = logits[:, :-1] - logits[:, :-1].max(-1, keepdims=True)
    chosen = np.take_along_axis(scores, tokens[:, 1:, None], -1)[..., 0]
    return float(np.exp(np.mean(np.log(np.exp(scores).sum(-1)) - chosen, dtype=np.float64)))


def report_perplexity(folder: Path) -> None:
    tokens = np.reshape(real_tokens(folder)[: WINDOW * WINDOWS], (WINDOWS, WINDOW))
    inputs = {"input_ids": tokens, "attention_mask": np.ones_like(tokens)}
    path = folder / "all_logits/model.onnx"

    model = hr.load(path, state="auto")
    ours = perplexity(model.run(inputs)["logits"], tokens)
    empty = {name: array[:, :, :0] for name, array in model.session.items()}
    logits = onnxruntime.InferenceSession(path).run(["logits"], inputs | empty)[0]
    theirs = perplexity(logits, tokens)

    print_table(
        f"Perplexity of {folder.name} in 4 bits (target: within 1%)",
        [
            ["headrace", "onnxruntime", "difference"],
            [f"{ours:.2f}", f"{theirs:.2f}", f"{ours / theirs - 1:+.2%}"],
        ],
    )


def measure_memory(folder: Path, tokens: list[int], piece: int) -> list[str]:
    """In a fresh process, beyond its imports. The prompt comes in pieces of that length."""
    Path("/proc/self/clear_refs").write_text("5")
    baseline = mebibytes("VmRSS")

    generator = Headrace(folder, threads=2)
    for start in range(0, len(tokens), piece):
        generator.append(tokens[start : start + piece])
    generator.append(tokens[:1])
    peak = mebibytes("VmHWM") - baseline

    before = mebibytes("VmRSS")
    copies = [generator.sessions[0].copy() for _ in range(COPIES)]
    step = generator.inputs_for(tokens[:1])
    for copy in copies:
        generator.model.run(step, session=copy)
    added = mebibytes("VmRSS") - before

    file = sum(path.stat().st_size for path in folder.glob("int4/model.onnx*")) / 2**20
    cache = sum(array.nbytes for array in generator.sessions[0].values()) / 2**20
    return [
        *(f"{size:.0f}" for size in (file, cache, peak)),
        f"{(peak - cache) / file:.2f}x",
        f"{added / cache:.2f}",
    ]


def report_memory(folders: list[Path]) -> None:
    ratios = ["(peak - cache) / file", f"{COPIES} copies, in caches"]
    rows = [["", "tokens a call", "file", "cache", "peak", *ratios]]

    for folder, piece in itertools.product(folders, (WINDOW, LENGTH)):
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            cells = pool.apply(measure_memory, (folder, real_tokens(folder)[:LENGTH], piece))
        rows.append([folder.name, str(piece), *cells])

    print_table(f"MiB with a prompt of {LENGTH:,} tokens (targets: 1.1x, and under 1)", rows)
