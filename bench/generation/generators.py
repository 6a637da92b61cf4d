"""Headrace and its peers as decoders that keep their own cache, each at its best settings."""

import json
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import llama_cpp
import numpy as np
import onnxruntime_genai
import openvino
from numpy.typing import NDArray

import engines  # noqa: F401  It must turn the peers' telemetry off before they are imported.
import headrace as hr

Logits = NDArray[np.float32]

# Enough for every job, for the peers that ask.
MOST_TOKENS = 4352


class Generator(Protocol):
    def reset(self) -> None: ...

    def append(self, tokens: list[int]) -> Logits:
        """Runs the tokens after those so far, and returns the last one's logits."""


class Headrace:
    def __init__(self, folder: Path, threads: int) -> None:
        self.model = hr.load(folder / "int4/model.onnx", state="auto", threads=threads)
        self.reset()

    def reset(self, texts: int = 1) -> None:
        self.sessions = [hr.Session() for _ in range(texts)]
        self.lengths = [0] * texts

    def inputs_for(self, tokens: list[int], text: int = 0) -> dict[str, NDArray[np.int64]]:
        self.lengths[text] += len(tokens)
        mask = np.ones((1, self.lengths[text]), np.int64)
        return {"input_ids": np.array([tokens]), "attention_mask": mask}

    def append(self, tokens: list[int]) -> Logits:
        results = self.model.run(self.inputs_for(tokens), session=self.sessions[0])
        return np.asarray(results["logits"][0, -1])

    def append_to_each(self, texts: Sequence[list[int]]) -> list[Logits]:
        calls = [self.inputs_for(tokens, text) for text, tokens in enumerate(texts)]
        return [x["logits"][0, -1] for x in self.model.run_many(calls, sessions=self.sessions)]


@llama_cpp.llama_log_callback  # type: ignore[untyped-decorator]
def ignore_log(*_: Any) -> None:
    pass


class LlamaCpp:
    """Through its C API. Whether flash attention pays depends on the job, so both are timed."""

    def __init__(
        self, folder: Path, threads: int, flash: bool, wide_cache: bool = False, texts: int = 1
    ) -> None:
        llama_cpp.llama_log_set(ignore_log, None)
        llama_cpp.llama_backend_init()
        self.model = llama_cpp.llama_model_load_from_file(
            bytes(folder / "q4_0.gguf"), llama_cpp.llama_model_default_params()
        )
        self.vocabulary = llama_cpp.llama_vocab_n_tokens(
            llama_cpp.llama_model_get_vocab(self.model)
        )

        options = llama_cpp.llama_context_default_params()
        options.n_ctx = options.n_batch = MOST_TOKENS
        options.n_seq_max = texts
        options.n_threads = options.n_threads_batch = threads
        options.flash_attn_type = int(flash)
        if wide_cache:
            options.type_k = options.type_v = llama_cpp.GGML_TYPE_F32

        self.context = llama_cpp.llama_init_from_model(self.model, options)
        self.batch = llama_cpp.llama_batch_init(MOST_TOKENS, 0, 1)
        self.reset(texts)

    def __del__(self) -> None:
        llama_cpp.llama_batch_free(self.batch)
        llama_cpp.llama_free(self.context)
        llama_cpp.llama_model_free(self.model)

    def reset(self, texts: int = 1) -> None:
        llama_cpp.llama_memory_clear(llama_cpp.llama_get_memory(self.context), False)
        self.lengths = [0] * texts

    def append(self, tokens: list[int]) -> Logits:
        return self.append_to_each([tokens])[0]

    def append_to_each(self, texts: Sequence[list[int]]) -> list[Logits]:
        batch, row, last_rows = self.batch, 0, []
        for text, tokens in enumerate(texts):
            for token in tokens:
                batch.token[row], batch.pos[row], batch.logits[row] = token, self.lengths[text], 0
                batch.n_seq_id[row], batch.seq_id[row][0] = 1, text
                self.lengths[text] += 1
                row += 1
            batch.logits[row - 1] = 1
            last_rows.append(row - 1)

        batch.n_tokens = row
        if status := llama_cpp.llama_decode(self.context, batch):
            raise RuntimeError(f"llama_decode returned {status}")

        logits = (llama_cpp.llama_get_logits_ith(self.context, row) for row in last_rows)
        return [np.ctypeslib.as_array(start, [self.vocabulary]) for start in logits]


class GenAI:
    """Its builder has turned on what it needs: byte arithmetic, and one buffer for the cache."""

    def __init__(self, folder: Path, threads: int) -> None:
        config = onnxruntime_genai.Config(str(folder / "int4"))
        options = {"session_options": {"intra_op_num_threads": threads}}
        config.overlay(json.dumps({"model": {"decoder": options}}))
        self.model = onnxruntime_genai.Model(config)

        parameters = onnxruntime_genai.GeneratorParams(self.model)
        parameters.set_search_options(max_length=MOST_TOKENS)
        self.generator = onnxruntime_genai.Generator(self.model, parameters)

    def reset(self) -> None:
        self.generator.rewind_to(0)

    def append(self, tokens: list[int]) -> Logits:
        self.generator.append_tokens(tokens)
        return np.asarray(self.generator.get_logits()[0, -1])


class OpenVino:
    """The stateful model of OpenVINO GenAI, cut to the last token's logits as its pipeline does."""

    def __init__(self, folder: Path, threads: int, wide_cache: bool = False) -> None:
        core = openvino.Core()
        model = core.read_model(folder / "openvino/openvino_model.xml")

        head = model.get_result().input_value(0).get_node()
        while head.get_type_name() != "MatMul":
            head = head.input_value(0).get_node()
        last = openvino.opset13.slice(head.input_value(0), [-1], [MOST_TOKENS], [1], [1])
        head.input(0).replace_source_output(last.output(0))
        model.validate_nodes_and_infer_types()

        settings = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_NUM_THREADS": threads,
            "ENABLE_HYPER_THREADING": True,
            "ENABLE_CPU_PINNING": False,
            "DYNAMIC_QUANTIZATION_GROUP_SIZE": 32,
            "KV_CACHE_PRECISION": "f32" if wide_cache else "u8",
        }
        self.request = core.compile_model(model, "CPU", settings).create_infer_request()
        self.reset()

    def reset(self) -> None:
        self.request.reset_state()
        self.length = 0

    def append(self, tokens: list[int]) -> Logits:
        past, self.length = self.length, self.length + len(tokens)
        inputs = {
            "input_ids": np.array([tokens]),
            "attention_mask": np.ones((1, self.length), np.int64),
            "position_ids": np.arange(past, self.length)[None],
            "beam_idx": np.zeros(1, np.int32),
        }
        return np.asarray(
            self.request.infer(inputs, share_inputs=True, share_outputs=True)[0][0, -1]
        )


def loaders(wide_cache: bool = False) -> dict[str, Callable[[Path, int], Generator]]:
    """With `wide_cache` all caches are float32, as that of the ONNX file is."""
    return {
        "headrace": Headrace,
        "llama.cpp": partial(LlamaCpp, flash=False, wide_cache=wide_cache),
        "llama.cpp, flash": partial(LlamaCpp, flash=True, wide_cache=wide_cache),
        "genai": GenAI,
        "openvino": partial(OpenVino, wide_cache=wide_cache),
    }
