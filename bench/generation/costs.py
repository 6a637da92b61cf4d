"""What a decoder costs besides time: its perplexity and its memory."""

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


def measure_memory(folder: Path, tokens: list[int]) -> list[str]:
    """In a fresh process, beyond its imports."""
    Path("/proc/self/clear_refs").write_text("5")
    baseline = mebibytes("VmRSS")

    generator = Headrace(folder, threads=2)
    generator.append(tokens)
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
    rows = [["", "file", "cache", "peak", "(peak - cache) / file", f"{COPIES} copies, in caches"]]
    for folder in folders:
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            tokens = real_tokens(folder)[:LENGTH]
            rows.append([folder.name, *pool.apply(measure_memory, (folder, tokens))])

    print_table(f"MiB with a prompt of {LENGTH:,} tokens (targets: 1.1x, and under 1)", rows)
