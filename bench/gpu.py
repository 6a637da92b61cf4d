"""Times Headrace on a GPU beside PyTorch, eager and compiled, all in true float32.

Inputs and outputs are on the device, and each call is timed until its result is there.
"""

import argparse
import io
import statistics
import sys
from collections.abc import Callable, Mapping
from functools import partial

import torch

import headrace as hr
from gpu_networks import VOCABULARY, MiniLM, resnet50
from measure import TOLERANCE, print_table, seconds_of, speedup

ROUNDS = 7
CALLS_PER_TURN = 20

Call = Callable[[torch.Tensor], torch.Tensor]


def load_in_headrace(network: torch.nn.Module, example: torch.Tensor, open_axes: int) -> Call:
    torch.onnx.export(
        network,
        (example,),
        file := io.BytesIO(),
        input_names=["x"],
        output_names=["y"],
        dynamic_axes={"x": {axis: f"size{axis}" for axis in range(open_axes)}},
        opset_version=20,
        dynamo=False,
    )
    model = hr.load(file.getvalue(), device=example.device.type)
    return lambda x: torch.from_dlpack(model.run({"x": x})["y"])


def finish(call: Call, x: torch.Tensor) -> None:
    call(x)
    torch.get_device_module(x.device).synchronize()


def check_agreement(calls: Mapping[str, Call], x: torch.Tensor) -> None:
    """Several times, since the first call of a shape launches and later ones replay."""
    expected = calls["eager"](x)
    for name, call in calls.items():
        for _ in range(4):
            error = float((call(x) - expected).norm() / expected.norm())
            if not error < TOLERANCE:
                sys.exit(f"{name} differs from eager PyTorch by {error:.1e} at {tuple(x.shape)}")


def compare(title: str, calls: Mapping[str, Call], x: torch.Tensor, goal: str = "") -> list[str]:
    check_agreement(calls, x)

    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(ROUNDS):
        for name, call in calls.items():
            times[name].append(seconds_of(partial(finish, call, x), CALLS_PER_TURN))

    milliseconds = f"{1000 * statistics.median(times['headrace']):.3f}"
    return [title, milliseconds, speedup(times, "eager"), speedup(times, "compiled"), goal]


def cost_of_new_shapes(call: Call, tokens: Callable[[int, int], torch.Tensor]) -> float:
    """The median seconds that a first call takes beyond a replayed one."""
    extras = []
    for length in range(20, 60):
        x = tokens(1, length)
        times = [seconds_of(partial(finish, call, x)) for _ in range(5)]
        extras.append(times[0] - times[-1])
    return statistics.median(extras)


def contestants(network: torch.nn.Module, example: torch.Tensor, open_axes: int) -> dict[str, Call]:
    network = network.eval().to(example.device)
    return {
        "headrace": load_in_headrace(network, example, open_axes),
        "eager": network,
        "compiled": torch.compile(network, dynamic=False),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda", help="cpu only tries this program out")
    device = parser.parse_args().device

    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False

    def tokens(batch: int, length: int) -> torch.Tensor:
        return torch.randint(1, VOCABULARY, (batch, length), device=device)

    def images(batch: int) -> torch.Tensor:
        return torch.randn(batch, 3, 224, 224, device=device)

    text = contestants(MiniLM(), tokens(2, 8), open_axes=2)
    vision = contestants(resnet50(), images(2), open_axes=1)

    rows = [
        ["", "ms", "vs eager", "vs torch.compile", "goal on an H100"],
        compare("MiniLM 1x16", text, tokens(1, 16), "3x eager"),
        compare("MiniLM 32x128", text, tokens(32, 128), "1x torch.compile"),
        compare("ResNet-50, batch 1", vision, images(1)),
        compare("ResNet-50, batch 32", vision, images(32)),
    ]
    print_table(torch.cuda.get_device_name() if device == "cuda" else device, rows)

    extra = 1000 * cost_of_new_shapes(text["headrace"], tokens)
    print(f"A new shape of MiniLM costs {extra:.2f} ms more than a replay (goal: under 1)")


if __name__ == "__main__":
    main()
