"""Finds the passages that are closest in meaning to a question, with all-MiniLM-L6-v2.

    pip install huggingface_hub tokenizers
    python examples/semantic_search.py "How do I keep bread from going stale?"

The first run downloads the model (90 MB) from Hugging Face.
"""

import argparse
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizers import Padding, Tokenizer, Truncation

import headrace as hr

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
LONGEST_TEXT = 256  # In tokens. The model was not made for more.
BATCH = 32

PASSAGES = [
    "Store a loaf in a cloth bag at room temperature, or slice it and freeze it.",
    "A headrace is the channel that carries water to a mill wheel or a turbine.",
    "Tides rise and fall because the moon pulls on the oceans.",
    "Patch a punctured inner tube after finding the hole in a bowl of water.",
    "Cats sleep for up to sixteen hours a day.",
    "Compound interest makes savings grow faster the longer they are left alone.",
    "Tomato plants need full sun and deep, regular watering.",
    "A cache keeps recently used data close to the processor.",
]


class Embedder:
    def __init__(self) -> None:
        self.model = hr.load(hf_hub_download(REPOSITORY, "onnx/model.onnx"))

        tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
        tokenizer.padding = Padding()
        tokenizer.truncation = Truncation(max_length=LONGEST_TEXT)
        self.tokenizer = tokenizer.compile()

    def embed(self, texts: list[str]) -> NDArray[np.float32]:
        """A unit vector for each text. The batch is as long as its longest text, and no longer."""
        encodings = self.tokenizer.encode_batch(texts)
        mask = [encoding.attention_mask for encoding in encodings]
        outputs = self.model.run(
            {
                "input_ids": [encoding.ids for encoding in encodings],
                "token_type_ids": [encoding.type_ids for encoding in encodings],
                "attention_mask": mask,
            }
        )

        sums = np.einsum("btw,bt->bw", outputs["last_hidden_state"], np.array(mask, np.float32))
        return np.asarray(sums / np.linalg.norm(sums, axis=1, keepdims=True))


def main() -> None:
    parser = argparse.ArgumentParser(description="Search passages by meaning.")
    parser.add_argument("question", nargs="?", default="How do I keep bread from going stale?")
    parser.add_argument("--passages", type=Path, help="a UTF-8 file with one passage a line")
    arguments = parser.parse_args()

    passages = PASSAGES
    if arguments.passages:
        lines = arguments.passages.read_text(encoding="utf-8-sig").splitlines()
        passages = [line for line in lines if line.strip()]
    if not passages:
        parser.error(f"{arguments.passages} has no passages")

    embedder = Embedder()
    batches = [passages[start : start + BATCH] for start in range(0, len(passages), BATCH)]
    vectors = np.concatenate([embedder.embed(batch) for batch in batches])
    similarities = vectors @ embedder.embed([arguments.question])[0]

    print(arguments.question)
    for index in np.argsort(-similarities)[:3]:
        print(f"  {similarities[index]:5.2f}  {passages[index]}")


if __name__ == "__main__":
    main()
