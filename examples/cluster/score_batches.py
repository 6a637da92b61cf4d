"""Names the language of every line of some text files, in batches, on Ray Data.

    pip install "ray[data]"
    python examples/cluster/score_batches.py lines.txt --save scores

It writes CSV files with the columns text, language and chance.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import headrace as hr
from connection import connected

MODEL = Path(__file__).parents[1] / "languages/model.onnx"

Batch = dict[str, NDArray[Any]]


class Scorer:
    """Ray makes one in each worker, from a pickle of the model."""

    def __init__(self, model: hr.Model) -> None:
        self.model = model
        self.languages = np.array(model.metadata["languages"].split())

    def __call__(self, batch: Batch) -> Batch:
        # Each batch is padded with zeros to its own longest line, so most have a new shape.
        lines = np.array([f" {line} ".encode() for line in batch["text"]])
        text = lines.view(np.uint8).reshape(len(lines), -1)

        chances = self.model.run({"text": text})["probabilities"]
        return batch | {"language": self.languages[chances.argmax(1)], "chance": chances.max(1)}


def score(files: list[Path], destination: Path, workers: int) -> None:
    import ray.data

    # Loaded from bytes, it carries them to the workers. Loaded from a path, it would carry only the
    # path and a hash, and each worker would need the same file there.
    model = hr.load(MODEL.read_bytes(), threads=1)

    lines = ray.data.read_text([str(file.resolve()) for file in files], encoding="utf-8-sig")
    scores = lines.map_batches(
        Scorer,
        fn_constructor_args=(model,),
        compute=ray.data.ActorPoolStrategy(size=workers),
        batch_size=64,
        num_cpus=1,
    )
    scores.write_csv(str(destination.resolve()))


def main() -> None:
    parser = argparse.ArgumentParser(description="Name the language of each line, on Ray Data.")
    parser.add_argument("files", nargs="+", type=Path, help="UTF-8 text")
    parser.add_argument("--save", type=Path, required=True, help="a folder for the results")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--address", help="of a Ray cluster; by default, a local one is started")
    arguments = parser.parse_args()

    with connected(arguments.address):
        score(arguments.files, arguments.save, arguments.workers)


if __name__ == "__main__":
    main()
