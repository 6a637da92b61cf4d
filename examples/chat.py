"""Chats with a language model, and prints each answer as it comes.

    pip install jinja2 tokenizers
    python examples/chat.py smollm2

The folder holds `model.onnx`, `tokenizer.json` and `chat_template.jinja`. Either of these makes
one, each with packages of its own:

    python -m onnxruntime_genai.models.builder -m HuggingFaceTB/SmolLM2-135M-Instruct \\
        -o smollm2 -p int4 -e cpu --extra_options hf_token=false
    optimum-cli export onnx -m HuggingFaceTB/SmolLM2-135M-Instruct smollm2
"""

import argparse
import json
import sys
from collections.abc import Iterator
from itertools import islice, takewhile
from pathlib import Path

import numpy as np
from jinja2.sandbox import ImmutableSandboxedEnvironment
from tokenizers import Tokenizer

import headrace as hr
from generate_text import next_token


class Chat:
    def __init__(self, folder: Path) -> None:
        self.model = hr.load(folder / "model.onnx", state="auto", select={"logits": np.s_[:, -1:]})
        self.session = hr.Session()
        self.codec = Tokenizer.from_file(str(folder / "tokenizer.json")).compile()

        settings = json.loads((folder / "tokenizer_config.json").read_bytes())
        marks = {name: settings.get(name) or "" for name in ("bos_token", "eos_token")}
        self.end = self.encode(marks["eos_token"])[-1]
        self.template = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True
        ).from_string((folder / "chat_template.jinja").read_text("utf-8"), marks)

        self.messages: list[dict[str, str]] = []
        self.cached: list[int] = []

    def encode(self, text: str) -> list[int]:
        return list(self.codec.encode(text, add_special_tokens=False).ids)

    def continuation(self, prompt: list[int]) -> Iterator[int]:
        """A template may spell an old answer in other tokens than the model chose, so the cache is
        rolled back to where the two part. The prompt's last token is always run, for its logits."""
        pairs = zip(self.cached, prompt[:-1], strict=False)
        kept = sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
        if kept < len(self.cached):
            self.session.truncate(kept)
            del self.cached[kept:]

        new = prompt[kept:]
        while True:
            token = next_token(self.model, self.session, len(self.cached), new)
            self.cached += new
            if token == self.end:
                return
            yield token
            new = [token]

    def answer(self, question: str, most_tokens: int) -> Iterator[str]:
        """In pieces, each of which ends with a whole character."""
        self.messages.append({"role": "user", "content": question})
        prompt = self.template.render(messages=self.messages, add_generation_prompt=True)

        tokens, text = [], ""
        for token in islice(self.continuation(self.encode(prompt)), most_tokens):
            tokens.append(token)
            longer = self.codec.decode(tokens).rstrip("\N{REPLACEMENT CHARACTER}")
            yield longer[len(text) :]
            text = longer

        self.messages.append({"role": "assistant", "content": text})


def main() -> None:
    parser = argparse.ArgumentParser(description="Answer each line of the input.")
    parser.add_argument("folder", type=Path, help="has the model, its tokenizer and its template")
    parser.add_argument("--tokens", type=int, default=300, help="the most tokens in an answer")
    arguments = parser.parse_args()

    for name in ("model.onnx", "tokenizer.json", "tokenizer_config.json", "chat_template.jinja"):
        if not (arguments.folder / name).is_file():
            parser.error(f"{arguments.folder} has no {name}")
    if arguments.tokens < 1:
        parser.error("--tokens must be at least 1")

    chat = Chat(arguments.folder)
    if sys.stdin.isatty():
        print("Ask away, and end with Ctrl-D.")

    for question in filter(None, map(str.strip, sys.stdin)):
        for piece in chat.answer(question, arguments.tokens):
            print(piece, end="", flush=True)
        print("\n")


if __name__ == "__main__":
    main()
