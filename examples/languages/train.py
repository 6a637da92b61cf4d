"""Trains model.onnx, a small network that names the language of a sentence.

Each position of the text gets a vector from its next one, two and three bytes. Attention pools the
vectors, and a linear layer scores the languages. The seed is fixed, and training takes seconds.
"""

import argparse
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import numpy_helper

Array = NDArray[Any]

FOLDER = Path(__file__).parent
WINDOW = 3
BUCKETS = (256, 1792, 4096)  # Embeddings for runs of one, two and three bytes.
WIDTH = 8
STEPS = 1500
BATCH = 64
LEARNING_RATE = 2.0

GRAPH = """
<ir_version: 8, opset_import: ["": 17]>
languages (uint8[batch, length] text) => (float[batch, 6] probabilities)
<int64[1] zero = {0}, int64[1] one = {1}, int64[1] two = {2}, int64[1] back_one = {-1},
 int64[1] back_two = {-2}, int64[1] end = {9223372036854775807}, float ignored = {-1e9}>
{
  bytes = Cast<to = 7>(text)
  first = Slice(bytes, zero, back_two, one)
  second = Slice(bytes, one, back_one, one)
  third = Slice(bytes, two, end, one)

  first_hashes = Gather(first_table, first)
  second_hashes = Gather(second_table, second)
  third_hashes = Gather(third_table, third)
  partial_hashes = Add(first_hashes, second_hashes)
  buckets = Add(partial_hashes, third_hashes)
  embedded = Gather(embeddings, buckets)
  vectors = ReduceSum<keepdims = 0>(embedded, two)

  scores = MatMul(vectors, query)
  is_padding = Equal(third, zero)
  masked_scores = Where(is_padding, ignored, scores)
  attention = Softmax(masked_scores)
  attention_row = Unsqueeze(attention, one)
  pooled_row = MatMul(attention_row, vectors)
  pooled = Squeeze(pooled_row, one)

  logits = MatMul(pooled, classifier)
  probabilities = Softmax(logits)
}
"""


@dataclass
class Weights:
    embeddings: Array
    query: Array
    classifier: Array


def read_texts() -> dict[str, bytes]:
    """All the sentences of each language, joined."""
    sections = (FOLDER / "sentences.txt").read_text(encoding="utf-8").split("\n[")[1:]
    pairs = (section.split("]\n") for section in sections)
    return {language: text.replace("\n", " ").encode() for language, text in pairs}


def make_hash_tables(random: np.random.Generator) -> Array:
    """The sum of `tables[place, byte]` over a window is the bucket of each of its three runs."""
    tables = np.zeros((WINDOW, 256, WINDOW), np.int64)
    for run, count in enumerate(BUCKETS):
        tables[: run + 1, :, run] = random.integers(count // (run + 1), size=(run + 1, 256))
        tables[0, :, run] += sum(BUCKETS[:run])

    # Capitals hash as small letters, and digits and punctuation as spaces.
    alike = [byte if byte >= 128 or chr(byte).isalpha() else ord(" ") for byte in range(256)]
    return tables[:, list(bytes(alike).lower())]


def softmax(scores: Array) -> Array:
    powers = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return np.asarray(powers / powers.sum(axis=-1, keepdims=True))


def descend(weights: Weights, buckets: Array, labels: Array, rate: float) -> None:
    """One step of gradient descent on the cross-entropy of a batch."""
    vectors = weights.embeddings[buckets].sum(axis=2)
    attention = softmax(vectors @ weights.query)
    pooled = np.einsum("bt,btw->bw", attention, vectors)

    logit_gradient = softmax(pooled @ weights.classifier)
    logit_gradient[np.arange(len(labels)), labels] -= 1
    logit_gradient /= len(labels)
    pooled_gradient = logit_gradient @ weights.classifier.T
    score_gradient = attention * np.einsum("btw,bw->bt", vectors - pooled[:, None], pooled_gradient)
    vector_gradient = attention[..., None] * pooled_gradient[:, None]
    vector_gradient += score_gradient[..., None] * weights.query

    # A step touches few embeddings, and each only lightly, so they take a larger one.
    np.add.at(weights.embeddings, buckets, -4 * rate * vector_gradient[:, :, None])
    weights.query -= 0.01 * rate * np.einsum("bt,btw->w", score_gradient, vectors)
    weights.classifier -= 0.1 * rate * pooled.T @ logit_gradient


def train(texts: list[bytes], tables: Array, random: np.random.Generator) -> Weights:
    weights = Weights(
        embeddings=np.zeros((sum(BUCKETS), WIDTH)),
        query=np.zeros(WIDTH),
        classifier=random.normal(size=(WIDTH, len(texts))),
    )

    for step in range(STEPS):
        length = int(random.integers(8, 32))
        labels = random.integers(len(texts), size=BATCH)
        starts = [random.integers(len(texts[label]) - length) for label in labels]
        pieces = np.array(
            [list(texts[i][s : s + length]) for i, s in zip(labels, starts, strict=True)]
        )

        windows = np.lib.stride_tricks.sliding_window_view(pieces, WINDOW, axis=1)
        buckets = tables[np.arange(WINDOW), windows].sum(axis=2)
        descend(weights, buckets, labels, LEARNING_RATE * (1 - step / STEPS))
    return weights


def export(weights: Weights, tables: Array, languages: list[str]) -> onnx.ModelProto:
    constants = {name: array.astype(np.float32) for name, array in vars(weights).items()}
    constants.update(zip(["first_table", "second_table", "third_table"], tables, strict=True))

    model = onnx.parser.parse_model(GRAPH)
    model.graph.initializer.extend(
        numpy_helper.from_array(array, name) for name, array in constants.items()
    )
    onnx.helper.set_model_props(model, {"languages": " ".join(languages)})
    onnx.checker.check_model(model, full_check=True)
    return model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", nargs="?", type=Path, default=FOLDER / "model.onnx")
    output = parser.parse_args().output

    random = np.random.default_rng(0)
    texts = read_texts()
    tables = make_hash_tables(random)
    weights = train(list(texts.values()), tables, random)
    onnx.save(export(weights, tables, list(texts)), output)


if __name__ == "__main__":
    main()
