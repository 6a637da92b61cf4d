"""The jobs of programs that load libonnxruntime. Nothing here knows Headrace.

Each function starts a client and returns its job. They read what the Makefile has put in `build`.
"""

import json
import os
import subprocess
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

Job = Callable[[], Any]

RATE = 16000
TEXT = (
    "The water runs down to the mill. A stream flows toward the millhouse. "
    "Interest rates went up again in March."
)
QUESTION = "Explain to a child how a water mill grinds grain, and why it needs a headrace."
ANSWER_TOKENS = 128

# "The water runs down to the mill", in BERT's vocabulary, and how often a program embeds it.
SENTENCE = [101, 1996, 2300, 3216, 2091, 2000, 1996, 4971, 102]
REPEATS = 200


def embedding_program(command: list[Any], build: Path, threads: int) -> Job:
    """The whole process, with its load."""
    words = [*command, build / "clients/minilm.onnx", threads, REPEATS, *SENTENCE]
    return lambda: list(map(float, subprocess.check_output(list(map(str, words))).split()))


def linked_program(name: str, build: Path, threads: int) -> Job:
    return embedding_program([build / "bin" / name], build, threads)


def java_program(build: Path, threads: int) -> Job:
    source = Path(__file__).with_name("Embed.java")
    command = ["java", "-cp", build / "clients/onnxruntime.jar", source]
    return embedding_program(command, build, threads)


def rust_embedder(_build: Path, threads: int) -> Job:
    """Kreuzberg is written in Rust, over the crate `ort`, and bundles its own libonnxruntime."""
    import kreuzberg
    from huggingface_hub.constants import HF_HUB_CACHE

    # It takes a thread for each processor that it may use.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:threads])

    model = kreuzberg.EmbeddingModelType.custom("Xenova/all-MiniLM-L6-v2", 384)
    config = kreuzberg.EmbeddingConfig(model=model, cache_dir=HF_HUB_CACHE)
    return lambda: kreuzberg.embed_sync([TEXT], config)[0]


def speech_synthesis(build: Path, threads: int) -> Job:
    import sherpa_onnx

    # The engines draw different noise, so only a voice without it can be compared.
    voice = sherpa_onnx.OfflineTtsVitsModelConfig(
        model=str(build / "clients/voice.onnx"),
        tokens=str(build / "clients/phonemes.txt"),
        data_dir=str(next(Path("/usr/lib").glob("*/espeak-ng-data"))),
        noise_scale=0,
        noise_scale_w=0,
    )
    model = sherpa_onnx.OfflineTtsModelConfig(vits=voice, num_threads=threads)
    speaker = sherpa_onnx.OfflineTts(sherpa_onnx.OfflineTtsConfig(model))
    return lambda: speaker.generate(TEXT).samples


def voice_detection(build: Path, threads: int) -> Job:
    import sherpa_onnx

    config = sherpa_onnx.VadModelConfig(sample_rate=RATE, num_threads=threads)
    config.silero_vad.model = str(build / "clients/silero.onnx")
    detector = sherpa_onnx.VoiceActivityDetector(config)
    sound = np.load(build / "clients/speech.npy")

    def job() -> list[int]:
        detector.reset()
        for first in range(0, len(sound), RATE // 10):
            detector.accept_waveform(sound[first : first + RATE // 10])
        detector.flush()

        bounds = []
        while not detector.empty():
            bounds += [detector.front.start, len(detector.front.samples)]
            detector.pop()
        return bounds

    return job


def recognition(build: Path, threads: int) -> Job:
    import sherpa_onnx

    files = [
        str(build / "clients" / name) for name in ("encoder.onnx", "decoder.onnx", "tokens.txt")
    ]
    recognizer = sherpa_onnx.OfflineRecognizer.from_whisper(
        *files, language="en", num_threads=threads
    )
    sound = np.load(build / "clients/speech.npy")

    def job() -> str:
        stream = recognizer.create_stream()
        stream.accept_waveform(RATE, sound)
        recognizer.decode_stream(stream)
        return str(stream.result.text)

    return job


def generation(build: Path, threads: int) -> Job:
    import onnxruntime_genai

    config = onnxruntime_genai.Config(str(build / "generation/smollm2/int4"))
    options = {"session_options": {"intra_op_num_threads": threads}}
    config.overlay(json.dumps({"model": {"decoder": options}}))
    model = onnxruntime_genai.Model(config)

    tokenizer = onnxruntime_genai.Tokenizer(model)
    messages = json.dumps([{"role": "user", "content": QUESTION}])
    prompt = tokenizer.encode(tokenizer.apply_chat_template(messages))

    def job() -> str:
        parameters = onnxruntime_genai.GeneratorParams(model)
        length = len(prompt) + ANSWER_TOKENS
        parameters.set_search_options(min_length=length, max_length=length)

        generator = onnxruntime_genai.Generator(model, parameters)
        generator.append_tokens(prompt)
        while not generator.is_done():
            generator.generate_next_token()
        return str(tokenizer.decode(generator.get_sequence(0)[len(prompt) :]))

    return job


JOBS: dict[str, Callable[[Path, int], Job]] = {
    "c": partial(linked_program, "ort_embed_c"),
    "c++": partial(linked_program, "ort_embed_cpp"),
    "java": java_program,
    "rust": rust_embedder,
    "sherpa-synthesis": speech_synthesis,
    "sherpa-detection": voice_detection,
    "sherpa-recognition": recognition,
    "genai": generation,
}
