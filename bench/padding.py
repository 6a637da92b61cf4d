"""Calls that are mostly padding or unread rows, which the peers compute and Headrace skips."""

import statistics
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

import decoder
import headrace as hr
from engines import ENGINES, Inputs, Loaded
from measure import check_agreement, print_table, speedup, time_calls_in_turns
from real_models import model_path

sys.path.append(str(Path(__file__).parents[1] / "examples"))
import gpt2_graph

# `make bench` has export_classifiers.py put them there.
CLASSIFIERS = Path(__file__).parents[1] / "build/classifiers"

Array = NDArray[Any]

SHORT_TEXTS = np.linspace(10, 60, 32).astype(np.int64)

# The mean of a square over the unit interval is a third.
MIXED_TEXTS = np.maximum(128 * np.linspace(0, 1, 64) ** 2, 3).astype(np.int64)

PROMPT_LENGTH = 1000


@dataclass(frozen=True)
class Job:
    path: Path
    inputs: Inputs
    target: float
    options: dict[str, Any] = field(default_factory=dict)

    as_ours: Callable[[Array], Array] = np.asarray
    """What the options make of a peer's first output."""

    dense: Inputs | None = None
    """As many live tokens, with no padding."""


def texts(lengths: Array, width: int, has_types: bool) -> Inputs:
    """In no order of length."""
    random = np.random.default_rng(0)
    mask = (np.arange(width) < random.permutation(lengths)[:, None]).astype(np.int64)
    inputs = {"input_ids": random.integers(1000, 30000, mask.shape) * mask, "attention_mask": mask}
    return inputs | ({"token_type_ids": np.zeros_like(mask)} if has_types else {})


def without_padding(lengths: Array, has_types: bool) -> Inputs:
    mean = round(lengths.mean())
    return texts(np.full_like(lengths, mean), mean, has_types)


def embedding(lengths: Array, width: int, target: float) -> Job:
    inputs = texts(lengths, width, has_types=True)
    return Job(
        model_path("minilm"),
        inputs,
        target,
        {"skip_padding": True},
        partial(np.multiply, inputs["attention_mask"][..., None]),
        without_padding(lengths, has_types=True),
    )


def classification(name: str) -> Job:
    inputs = texts(MIXED_TEXTS, MIXED_TEXTS.max(), has_types=False)
    dense = without_padding(MIXED_TEXTS, has_types=False)
    return Job(CLASSIFIERS / f"{name}.onnx", inputs, 3.5, dense=dense)


def prompt(folder: Path) -> Job:
    path = folder / "gpt2.onnx"
    onnx.save(gpt2_graph.pretrained("openai-community/gpt2"), path)
    inputs = decoder.inputs_for(0, PROMPT_LENGTH) | decoder.empty_cache(path)
    return Job(path, inputs, 1.7, {"select": {"logits": np.s_[:, -1:]}}, lambda full: full[:, -1:])


def time_job(job: Job, peers: list[str], threads: int, rounds: int) -> list[str]:
    ours = Loaded(hr.load(job.path, threads=threads, **job.options).run, dict.values)
    models = {"headrace": ours} | {peer: ENGINES[peer](job.path, threads) for peer in peers}

    def as_ours(model: Loaded) -> Loaded:
        def arrays(results: Any) -> list[Array]:
            first, *others = model.arrays(results)
            return [job.as_ours(first), *others]

        return Loaded(model.run, arrays)

    error = check_agreement(
        {"headrace": ours} | {peer: as_ours(models[peer]) for peer in peers}, job.inputs
    )

    calls = {name: partial(model.run, job.inputs) for name, model in models.items()}
    if job.dense:
        calls["dense"] = partial(ours.run, job.dense)
    times = time_calls_in_turns(calls, rounds)

    return [
        f"{statistics.median(times['headrace']) * 1e3:.0f}",
        *(speedup(times, peer) for peer in peers),
        f"{job.target}x",
        speedup(times, "dense") if job.dense else "",
        f"{error:.0e}",
    ]


def time_full_batch(shape: tuple[int, int], threads: int, rounds: int) -> str:
    """What looking for padding costs where there is none."""
    inputs = texts(np.full(shape[0], shape[1]), shape[1], has_types=True)
    calls = {
        name: partial(
            hr.load(model_path("minilm"), threads=threads, skip_padding=skips).run, inputs
        )
        for name, skips in (("headrace", True), ("plain", False))
    }
    return speedup(time_calls_in_turns(calls, 3 * rounds), "plain")


def report(peers: list[str], thread_counts: list[int], rounds: int) -> None:
    rows = [["", "threads", "ms", *(f"vs {peer}" for peer in peers), "target", "vs dense", "error"]]

    with tempfile.TemporaryDirectory() as folder:
        jobs = {
            "MiniLM, 32 short texts in 256": embedding(SHORT_TEXTS, 256, 7),
            "MiniLM, 64 mixed texts": embedding(MIXED_TEXTS, MIXED_TEXTS.max(), 3.3),
            "Reranker, 64 mixed texts": classification("reranker"),
            "SST-2, 64 mixed texts": classification("sst-2"),
            "GPT-2, the last of 1,000 logits": prompt(Path(folder)),
        }
        for name, job in jobs.items():
            for threads in thread_counts:
                rows.append([name, str(threads), *time_job(job, peers, threads, rounds)])
    print_table("Padded batches and unread rows (target against a dense batch: 0.87x)", rows)

    rows = [["", *(f"threads={threads}" for threads in thread_counts)]]
    for shape in ((1, 16), (1, 128), (16, 128)):
        ratios = [time_full_batch(shape, threads, rounds) for threads in thread_counts]
        rows.append([f"MiniLM {shape[0]}x{shape[1]}", *ratios])
    print_table("With no padding, skip_padding against the default (target: 0.98x)", rows)
