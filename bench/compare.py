"""Times Headrace beside ONNX Runtime and OpenVINO, in one run and with equal threads."""

import argparse
from pathlib import Path

import changing_lengths
import decoder
import first_result
import footprint
import host_cost
import latency
import new_shapes
import overhead
import padding
import precisions
import scaling
import sessions
import slicing
import streams
import strided
from engines import ENGINES
from operators import sweep
from workloads import WORKLOADS, workloads_in

PARTS = [
    "latency",
    "bf16",
    "int8",
    "overhead",
    "host",
    "shapes",
    "lengths",
    "padding",
    "decoder",
    "first",
    "footprint",
    "scaling",
    "streams",
    "sessions",
    "slicing",
    "strided",
    "operators",
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--workloads", nargs="+", help=f"of {', '.join(WORKLOADS)}, or --models")
    parser.add_argument(
        "--models", type=Path, help="a folder with ppocr_det.onnx, yunet.onnx or gtcrn.onnx"
    )
    parser.add_argument(
        "--operators", nargs="+", default=["*"], help="names or patterns, as in Pow or 'Reduce*'"
    )
    parser.add_argument("--peers", nargs="*", choices=list(ENGINES)[1:], default=list(ENGINES)[1:])
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--rounds", type=int, default=7, help="turns that each engine gets")
    arguments = parser.parse_args()

    known = WORKLOADS | (workloads_in(arguments.models) if arguments.models else {})
    if unknown := set(arguments.workloads or []) - set(known):
        parser.error(f"there is no workload {min(unknown)}; choose from {', '.join(known)}")
    workloads = {name: known[name] for name in arguments.workloads or known}

    engines = ["headrace", *arguments.peers]
    if "latency" in arguments.parts:
        latency.report(engines, workloads, arguments.threads, arguments.rounds)
    if "bf16" in arguments.parts:
        precisions.report("bf16", workloads, arguments.threads, arguments.rounds)
    if "int8" in arguments.parts:
        precisions.report("int8", workloads, arguments.threads, arguments.rounds)
    if "overhead" in arguments.parts:
        overhead.report(engines, arguments.rounds)
    if "host" in arguments.parts:
        host_cost.report(arguments.rounds)
    if "shapes" in arguments.parts:
        new_shapes.report(arguments.rounds)
    if "lengths" in arguments.parts:
        changing_lengths.report(engines, arguments.threads)
    if "padding" in arguments.parts:
        padding.report(arguments.peers, arguments.threads, arguments.rounds)
    if "decoder" in arguments.parts:
        decoder.report(engines, arguments.threads, arguments.rounds)
    if "first" in arguments.parts:
        first_result.report(engines, workloads, arguments.threads, arguments.rounds)
    if "footprint" in arguments.parts:
        footprint.report(engines)
    if "scaling" in arguments.parts:
        scaling.report()
    if "streams" in arguments.parts:
        streams.report(workloads, arguments.rounds)
    if "sessions" in arguments.parts:
        sessions.report(arguments.rounds)
        sessions.report_streams(arguments.threads, arguments.rounds)
    if "slicing" in arguments.parts:
        slicing.report(workloads, arguments.models, arguments.rounds)
    if "strided" in arguments.parts:
        strided.report(arguments.rounds)
    if "operators" in arguments.parts:
        sweep.report(arguments.operators, arguments.threads, arguments.rounds)


if __name__ == "__main__":
    main()
