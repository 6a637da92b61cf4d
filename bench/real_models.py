"""Where real models are, and inputs like those they were trained on. The tests use these too.

Some models ship inside Python packages, which the Makefile installs without their dependencies.
They are therefore found by their files, and never imported.
"""

import json
from functools import cache
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

PACKAGED = {
    "basic-pitch": ("basic-pitch", "basic_pitch/saved_models/icassp_2022/nmp.onnx"),
    "magika": ("magika", "magika/models/standard_v3_3/model.onnx"),
    "ocr-detector": ("rapidocr", "rapidocr/models/PP-OCRv6_det_small.onnx"),
    "ocr-orientation": ("rapidocr", "rapidocr/models/ch_ppocr_mobile_v2.0_cls_mobile.onnx"),
    "ocr-recognizer": ("rapidocr", "rapidocr/models/PP-OCRv6_rec_small.onnx"),
    "silero-vad": ("silero-vad", "silero_vad/data/silero_vad.onnx"),
    "silero-vad-opset-15": ("silero-vad", "silero_vad/data/silero_vad_16k_op15.onnx"),
    "silero-vad-sequence": ("silero-vad", "silero_vad/data/silero_vad_16k_sequence.onnx"),
}

ON_HUB = {
    "minilm": ("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
    "minilm-int8": ("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"),
    "piper": ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"),
}

SENTENCE = "The water runs down to the mill"
PHONEMES = "ðə wˈɔːɾɚ ɹˈʌnz dˌaʊn tə ðə mˈɪl."


@cache
def model_path(name: str) -> Path:
    if name in ON_HUB:
        return Path(hf_hub_download(*ON_HUB[name]))

    package, file = PACKAGED[name]
    return Path(str(distribution(package).locate_file(file)))


@cache
def piper_settings() -> Any:
    repository, file = ON_HUB["piper"]
    return json.loads(Path(hf_hub_download(repository, f"{file}.json")).read_bytes())


def piper_inputs(phonemes: str = PHONEMES) -> dict[str, NDArray[Any]]:
    """With both kinds of noise at zero, so that every call gives the same sound."""
    table = piper_settings()["phoneme_id_map"]
    numbers = [table[symbol][0] for symbol in "_".join(f"^{phonemes}$")]
    return {
        "input": np.array([numbers], np.int64),
        "input_lengths": np.array([len(numbers)], np.int64),
        "scales": np.array([0, 1, 0], np.float32),
    }


@cache
def speech(rate: int, phonemes: str = PHONEMES) -> NDArray[np.float32]:
    """In Piper's voice, as ONNX Runtime makes it. By default it says `SENTENCE`."""
    piper = onnxruntime.InferenceSession(model_path("piper"))
    sound = piper.run(None, piper_inputs(phonemes))[0].ravel()
    places = np.arange(0, len(sound), piper_settings()["audio"]["sample_rate"] / rate)
    return np.asarray(np.interp(places, np.arange(len(sound)), sound), np.float32)


def basic_pitch_inputs() -> dict[str, NDArray[Any]]:
    """One window of two seconds: a chord of A major, in a room that is not silent."""
    seconds = np.arange(43844) / 22050
    chord = sum(np.sin(2 * np.pi * pitch * seconds) for pitch in (220, 277.18, 329.63))
    sound = chord / 4 + np.random.default_rng(0).normal(0, 0.02, len(seconds))
    return {"serving_default_input_2:0": sound.astype(np.float32).reshape(1, -1, 1)}


def text_pictures(batch: int, height: int, width: int) -> NDArray[np.float32]:
    """Lines of `SENTENCE` in black on white, as [batch, 3, height, width] from -1 to 1."""
    pictures = []
    for sample in range(batch):
        picture = Image.new("RGB", (width, height), "white")
        font = ImageFont.load_default(30 - 2 * (sample % 4))
        for top in range(6, height - 32, 48):
            ImageDraw.Draw(picture).text((4, top), SENTENCE, fill="black", font=font)
        pictures.append(np.asarray(picture).transpose(2, 0, 1))

    # Headrace would read the transposed view where it lies, while its peers first copy it.
    return np.ascontiguousarray(np.stack(pictures) / 127.5 - 1, np.float32)


def magika_inputs(files: list[Path]) -> dict[str, NDArray[Any]]:
    """The first and the last 1024 bytes of each file, with padding between them."""
    rows = np.full((len(files), 2048), 256, np.int32)
    for row, file in zip(rows, files, strict=True):
        content = np.frombuffer(file.read_bytes().strip(), np.uint8)
        count = min(len(content), 1024)
        row[:count] = content[:count]
        row[2048 - count :] = content[len(content) - count :]
    return {"bytes": rows}
