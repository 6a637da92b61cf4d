"""`as_strided` beside NumPy and PyTorch: 16 MB of float32, one thread, into a given array."""

import importlib
import importlib.util
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from statistics import median
from typing import Any

import numpy as np
from numpy.typing import NDArray

from measure import print_table, speedup, time_calls_in_turns

Call = Callable[[], object]


@dataclass(frozen=True)
class View:
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    target: str = ""

    @classmethod
    def permuting(cls, shape: tuple[int, ...], order: tuple[int, ...], target: str = "") -> "View":
        strides = tuple(math.prod(shape[axis + 1 :]) for axis in order)
        return cls(tuple(shape[axis] for axis in order), strides, target)

    def source_size(self) -> int:
        return 1 + int(np.dot(np.subtract(self.shape, 1), self.strides))


VIEWS = {
    "transpose 2048x2048": View.permuting((2048, 2048), (1, 0), "2x"),
    "transpose 2047x2049": View.permuting((2047, 2049), (1, 0)),
    "NCHW to NHWC 28x3x224x224": View.permuting((28, 3, 224, 224), (0, 2, 3, 1), "2x"),
    "NCHW to NHWC 4x64x128x128": View.permuting((4, 64, 128, 128), (0, 2, 3, 1), "2x"),
    "NCHW to NHWC 5x256x56x56": View.permuting((5, 256, 56, 56), (0, 2, 3, 1), "2x"),
    "HWC to CHW 1024x1365x3": View.permuting((1024, 1365, 3), (2, 0, 1), "1x"),
    "frames of 400, hop 160": View((10486, 400), (160, 1), "1x"),
    "frames of 1024, hop 256": View((4096, 1024), (256, 1), "1x"),
}


def headrace_call(x: NDArray[Any], view: View, out: NDArray[Any]) -> Call:
    import headrace

    return partial(headrace.as_strided, x, view.shape, view.strides, out=out, threads=1)


def numpy_call(x: NDArray[Any], view: View, out: NDArray[Any]) -> Call:
    byte_strides = [stride * x.itemsize for stride in view.strides]
    return partial(np.copyto, out, np.lib.stride_tricks.as_strided(x, view.shape, byte_strides))


def torch_call(x: NDArray[Any], view: View, out: NDArray[Any]) -> Call:
    torch = importlib.import_module("torch")
    torch.set_num_threads(1)
    strided = torch.from_numpy(x).as_strided(view.shape, view.strides)
    return partial(torch.from_numpy(out).copy_, strided)


COPIERS = {"headrace": headrace_call, "numpy": numpy_call, "torch": torch_call}


def check_agreement(calls: dict[str, Call], out: NDArray[Any]) -> None:
    results = {}
    for name, call in calls.items():
        out.fill(np.nan)
        call()
        results[name] = out.copy()

        if not np.array_equal(results[name], results["headrace"]):
            raise SystemExit(f"Headrace and {name} disagree.")


def measure(view: View, names: list[str], rounds: int) -> list[str]:
    size = math.prod(view.shape)
    x = np.random.default_rng(0).random(max(size, view.source_size()), np.float32)
    out = np.empty(view.shape, np.float32)

    calls = {name: COPIERS[name](x, view, out) for name in names}
    check_agreement(calls, out)

    calls["memcpy"] = partial(np.copyto, out.reshape(-1), x[:size])
    times = time_calls_in_turns(calls, rounds)
    faster_peer = min(names[1:], key=lambda name: median(times[name]))
    cells = [f"{median(seconds) * 1e3:.2f}" for seconds in times.values()]
    return [*cells, speedup(times, faster_peer), view.target]


def report(rounds: int) -> None:
    names = list(COPIERS)
    if importlib.util.find_spec("torch") is None:
        print("PyTorch is not installed, so NumPy is the only peer. To add it: pip install torch")
        names.remove("torch")

    print_table(
        "Milliseconds to copy a view of 16 MB of float32, on one thread",
        [
            ["", *names, "memcpy", "vs the faster peer", "target"],
            *([title, *measure(view, names, rounds)] for title, view in VIEWS.items()),
        ],
    )
