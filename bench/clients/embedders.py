"""Times whole processes that embed a document with fastembed or with Chroma's default embedder.

Each runs unmodified, once on ONNX Runtime and once redirected with `--skip-padding`. The document
is Python's language reference, which comes with the interpreter.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import numpy as np

from client_jobs import gather_minilm, start_fastembed
from measure import TOLERANCE, print_table, seconds_of, speedup
from whole_jobs import set_default_threads

LAUNCHERS = {"headrace": ["-m", "headrace.onnxruntime", "--skip-padding"], "onnxruntime": []}
PARAGRAPHS = 512

# Under the home folder. With its files there, Chroma downloads nothing.
CHROMA_MODEL = ".cache/chroma/onnx_models/all-MiniLM-L6-v2/onnx"


def paragraphs() -> list[str]:
    """Headings and lines of code, with under 10 words, are left out."""
    blocks = (block.split() for topic in topics.values() for block in topic.split("\n\n"))
    return [" ".join(words) for words in blocks if len(words) >= 10][:PARAGRAPHS]


def with_fastembed(folder: Path) -> Any:
    return list(start_fastembed(folder).embed(paragraphs()))


def with_chroma(_: Path) -> Any:
    from chromadb.utils.embedding_functions import DefaultEmbeddingFunction

    return DefaultEmbeddingFunction()(paragraphs())


EMBEDDERS: dict[str, Callable[[Path], Any]] = {"fastembed": with_fastembed, "chroma": with_chroma}
TARGETS = {"fastembed": 2.5, "chroma": 4}


def run_process(engine: str, embedder: str, folder: Path, threads: int) -> None:
    # The packages are installed without bytecode, which the first process must leave behind.
    environment = os.environ | {"HF_HUB_OFFLINE": "1", "HOME": str(folder)}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)

    task = ["--embedders", embedder, "--threads", str(threads)]
    subprocess.run(
        [sys.executable, *LAUNCHERS[engine], __file__, *task, "--save", folder / f"{engine}.npy"],
        env=environment,
        check=True,
    )


def time_embedder(embedder: str, folder: Path, threads: int, rounds: int) -> list[str]:
    times: dict[str, list[float]] = {engine: [] for engine in LAUNCHERS}
    run_process("headrace", embedder, folder, threads)

    order = list(LAUNCHERS)
    for _ in range(rounds):
        for engine in order:
            times[engine].append(
                seconds_of(partial(run_process, engine, embedder, folder, threads))
            )
        order.reverse()

    ours, theirs = (np.load(folder / f"{engine}.npy") for engine in LAUNCHERS)
    error = np.linalg.norm(ours - theirs) / np.linalg.norm(theirs)
    if not error < TOLERANCE:
        raise SystemExit(f"The vectors of {embedder} differ: the relative L2 error is {error}.")

    medians = [f"{statistics.median(seconds):.1f}" for seconds in times.values()]
    return [*medians, speedup(times, "onnxruntime"), f"{TARGETS[embedder]}x", f"{error:.0e}"]


def report(embedders: list[str], thread_counts: list[int], rounds: int) -> None:
    rows = [["", "threads", "Headrace, s", "ONNX Runtime, s", "ratio", "target", "error"]]

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        shutil.copytree(gather_minilm(folder), folder / CHROMA_MODEL)
        for embedder in embedders:
            for threads in thread_counts:
                cells = time_embedder(embedder, folder, threads, rounds)
                rows.append([embedder, str(threads), *cells])
    print_table(f"Whole processes that embed {PARAGRAPHS} paragraphs", rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--embedders", nargs="+", choices=EMBEDDERS, default=list(EMBEDDERS))
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--rounds", type=int, default=3, help="processes that each engine gets")
    parser.add_argument("--save", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()

    if arguments.save:
        set_default_threads(arguments.threads[0])
        np.save(arguments.save, EMBEDDERS[arguments.embedders[0]](arguments.save.parent))
    else:
        report(arguments.embedders, arguments.threads, arguments.rounds)


if __name__ == "__main__":
    main()
