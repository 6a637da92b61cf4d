"""Writes a Piper voice and Silero as sherpa-onnx wants them, a recording and MiniLM to a folder."""

import shutil
import sys
from pathlib import Path

import numpy as np
import onnx

from real_models import model_path, piper_settings, speech

RATE = 16000
SENTENCES = 6


def write_voice(folder: Path) -> None:
    settings = piper_settings()
    lines = [f"{symbol} {numbers[0]}\n" for symbol, numbers in settings["phoneme_id_map"].items()]
    (folder / "phonemes.txt").write_text("".join(lines))

    model = onnx.load(model_path("piper"))
    metadata = {
        "model_type": "vits",
        "comment": "piper",
        "language": "English",
        "voice": settings["espeak"]["voice"],
        "has_espeak": 1,
        "n_speakers": settings["num_speakers"],
        "sample_rate": settings["audio"]["sample_rate"],
    }
    onnx.helper.set_model_props(model, {key: str(value) for key, value in metadata.items()})
    onnx.save(model, folder / "voice.onnx")


def main() -> None:
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)

    write_voice(folder)
    shutil.copy(model_path("silero-vad"), folder / "silero.onnx")
    (folder / "minilm.onnx").unlink(missing_ok=True)
    (folder / "minilm.onnx").symlink_to(model_path("minilm"))

    pause = np.zeros(RATE, np.float32)
    np.save(folder / "speech.npy", np.concatenate([pause, speech(RATE)] * SENTENCES))


if __name__ == "__main__":
    main()
