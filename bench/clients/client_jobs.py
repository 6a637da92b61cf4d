"""The real jobs of five packages that are written for ONNX Runtime. Nothing here knows Headrace.

Each function starts a package and returns its job. They read what `gather_materials` has put in a
folder, so that none downloads anything and both engines get the same bytes.
"""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

Job = Callable[[], dict[str, Any]]

SPEECH_RATE = 16000
SPOKEN_SENTENCES = 6

FILES = {
    "python": "bench/real_models.py",
    "cpp": "src/tools/arrays/files.cpp",
    "markdown": "docs/cpu.md",
    "toml": "pyproject.toml",
    "makefile": "Makefile",
    "cmake": "cmake/dependencies.cmake",
    "shell": "scripts/install_packages.sh",
}

MINILM_FILES = [
    "config.json",
    "special_tokens_map.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "vocab.txt",
]

# The first two mean the same.
SENTENCES = [
    "The water runs down to the mill",
    "A stream flows toward the millhouse",
    "Interest rates went up again in March",
    "Tomato plants need full sun and rich soil",
    "Cats sleep for up to sixteen hours a day",
    "Keep bread in a cloth bag",
]


def gather_minilm(folder: Path) -> Path:
    from huggingface_hub import hf_hub_download

    from real_models import ON_HUB, model_path

    (own := folder / "minilm").mkdir()
    shutil.copy(model_path("minilm"), own / "model.onnx")
    for name in MINILM_FILES:
        shutil.copy(hf_hub_download(ON_HUB["minilm"][0], name), own)
    return own


def gather_materials(folder: Path) -> None:
    from huggingface_hub import hf_hub_download
    from PIL import Image, ImageDraw, ImageFont

    from real_models import ON_HUB, model_path, speech

    pause = np.zeros(SPEECH_RATE, np.float32)
    np.save(folder / "speech.npy", np.concatenate([pause, speech(SPEECH_RATE)] * SPOKEN_SENTENCES))

    for number, file in enumerate(FILES.values()):
        shutil.copy(Path(__file__).parents[2] / file, folder / f"file-{number}")

    page = Image.new("RGB", (800, 600), "white")
    for number, sentence in enumerate(SENTENCES):
        font = ImageFont.load_default(32)
        ImageDraw.Draw(page).text((40, 50 + 90 * number), sentence, fill="black", font=font)
    page.save(folder / "page.png")

    gather_minilm(folder)

    repository, voice = ON_HUB["piper"]
    (folder / "voice.onnx").symlink_to(model_path("piper"))
    shutil.copy(hf_hub_download(repository, f"{voice}.json"), folder / "voice.onnx.json")


def silero_vad(folder: Path) -> Job:
    import torch
    from silero_vad import get_speech_timestamps, load_silero_vad

    model = load_silero_vad(onnx=True)
    sound = torch.from_numpy(np.load(folder / "speech.npy"))
    return lambda: {"speech": get_speech_timestamps(sound, model, sampling_rate=SPEECH_RATE)}


def magika(folder: Path) -> Job:
    from magika import Magika

    client = Magika()
    paths = [folder / f"file-{number}" for number in range(len(FILES))] + [folder / "page.png"]

    def job() -> dict[str, Any]:
        results = client.identify_paths(paths)
        return {
            "labels": [str(result.output.label) for result in results],
            "scores": [result.score for result in results],
        }

    return job


def rapidocr(folder: Path) -> Job:
    from rapidocr import RapidOCR

    from real_models import model_path

    # These are its own defaults. Given as paths, they are never downloaded.
    client = RapidOCR(
        params={
            "Global.log_level": "error",
            "Det.model_path": str(model_path("ocr-detector")),
            "Cls.model_path": str(model_path("ocr-orientation")),
            "Rec.model_path": str(model_path("ocr-recognizer")),
        }
    )

    def job() -> dict[str, Any]:
        page = client(folder / "page.png")
        return {"lines": list(page.txts), "boxes": page.boxes, "scores": page.scores}

    return job


def start_fastembed(folder: Path) -> Any:
    from fastembed import TextEmbedding

    return TextEmbedding(
        "sentence-transformers/all-MiniLM-L6-v2",
        specific_model_path=str(folder / "minilm"),
        cache_dir=str(folder / "cache"),
        local_files_only=True,
    )


def fastembed(folder: Path) -> Job:
    client = start_fastembed(folder)
    return lambda: {"vectors": np.stack(list(client.embed(SENTENCES * 10)))}


def piper_tts(folder: Path) -> Job:
    from piper import PiperVoice, SynthesisConfig

    voice = PiperVoice.load(folder / "voice.onnx")

    # The engines draw different noise, so only a voice without it can be compared.
    settings = SynthesisConfig(noise_scale=0, noise_w_scale=0)
    text = ". ".join(SENTENCES[:3])
    return lambda: {"sounds": [part.audio_float_array for part in voice.synthesize(text, settings)]}


CLIENTS: dict[str, Callable[[Path], Job]] = {
    "silero-vad": silero_vad,
    "magika": magika,
    "rapidocr": rapidocr,
    "fastembed": fastembed,
    "piper-tts": piper_tts,
}
