"""Times language models and Whisper beside llama.cpp, ONNX Runtime GenAI and OpenVINO."""

import argparse
from pathlib import Path

import costs
import speed
import transcription

TIMINGS = {
    "steps": speed.report_steps,
    "long": speed.report_long_steps,
    "prompts": speed.report_prompts,
    "batches": speed.report_batches,
}
PARTS = [*TIMINGS, "whisper", "perplexity", "memory"]
MODELS = ["smollm2", "1b"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="what export.py has written")
    parser.add_argument("whisper", type=Path, help="whisper-tiny, as Optimum exports it")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--rounds", type=int, default=7, help="turns that each engine gets")
    arguments = parser.parse_args()
    folders = [arguments.folder / name for name in arguments.models]

    for part, report in TIMINGS.items():
        if part in arguments.parts:
            report(folders, arguments.threads, arguments.rounds)
    if "whisper" in arguments.parts:
        transcription.report(arguments.whisper, arguments.threads, arguments.rounds)
    if "perplexity" in arguments.parts:
        costs.report_perplexity(arguments.folder / "smollm2")
    if "memory" in arguments.parts:
        costs.report_memory(folders)


if __name__ == "__main__":
    main()
