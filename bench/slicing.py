"""What slicing gains in time, and the memory that a large batch needs."""

import multiprocessing
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

import headrace as hr
from footprint import mebibytes
from measure import print_table, speedup, time_calls_in_turns
from workloads import Workload, classifier, minilm, ocr_detector, ppocr_det

# A workload, a part of it that fits the cache, and how many such parts it has.
Large = tuple[Workload, Workload, int]

MEMORY_BOUND: dict[str, Large] = {
    "mobilenetv2, batch 32": (classifier("mobilenetv2", 32), classifier("mobilenetv2", 1), 32),
    "ocr-detector-1280": (ocr_detector(1280), ocr_detector(256), 25),
}

WEIGHED = {
    "minilm-128x256": minilm(128, 256),
    "minilm-1280x256": minilm(1280, 256),
    "resnet50, batch 64": classifier("resnet50", 64),
    "resnet50, batch 640": classifier("resnet50", 640),
}


def calls_of(workload: Workload, threads: int) -> dict[str, Callable[[], object]]:
    inputs = workload.inputs()
    return {
        name: partial(hr.load(workload.model(), threads=threads, slicing=is_on).run, inputs)
        for name, is_on in [("headrace", True), ("whole", False)]
    }


def gain(workload: Workload, threads: int, rounds: int) -> list[str]:
    times = time_calls_in_turns(calls_of(workload, threads), rounds)
    return [f"{median(times['headrace']) * 1e3:.2f}", speedup(times, "whole")]


def ceiling(large: Large, rounds: int) -> str:
    """The gain on one thread if nothing left the cache, and nothing were computed twice."""
    workload, part, count = large
    calls = {"headrace": calls_of(part, 1)["whole"], "whole": calls_of(workload, 1)["whole"]}

    times = time_calls_in_turns(calls, rounds)
    times["headrace"] = [count * seconds for seconds in times["headrace"]]
    return speedup(times, "whole")


def extra_mebibytes(name: str) -> float:
    """The peak during a call, beyond the weights, the inputs and the outputs."""
    model = hr.load(WEIGHED[name].model(), threads=2)
    inputs = WEIGHED[name].inputs()

    # This makes the system forget the peak so far.
    Path("/proc/self/clear_refs").write_text("5")
    before = mebibytes("VmRSS")
    output_bytes = sum(output.nbytes for output in model.run(inputs).values())
    return mebibytes("VmHWM") - before - output_bytes / 2**20


def report_gains(workloads: dict[str, Workload], target: str, rounds: int) -> None:
    rows = [["", "1 thread, ms", "gain", "2 threads, ms", "gain"]]
    for name, workload in workloads.items():
        rows.append([name, *gain(workload, 1, rounds), *gain(workload, 2, rounds)])
    print_table(f"Against slicing=False (target: {target})", rows)


def report(workloads: dict[str, Workload], folder: Path | None, rounds: int) -> None:
    large = dict(MEMORY_BOUND)
    if folder and "ppocr_det-640" in workloads:
        large["ppocr_det-1280"] = (ppocr_det(folder, 1280), ppocr_det(folder, 256), 25)

    report_gains({name: sizes[0] for name, sizes in large.items()}, "1.3x", rounds)
    print_table(
        "The most that slicing could gain",
        [[name, ceiling(sizes, rounds)] for name, sizes in large.items()],
    )
    report_gains({"resnet50, batch 8": classifier("resnet50", 8)} | workloads, "0.98x", rounds)

    rows = []
    for name in WEIGHED:
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            rows.append([name, f"{pool.apply(extra_mebibytes, (name,)):.0f}"])
    print_table("MiB beyond weights, inputs and outputs, threads=2 (target: under 100)", rows)
