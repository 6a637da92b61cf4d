"""Headrace and its peers on a GPU, behind one interface."""

import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec

import onnxruntime

import headrace as hr
from engines import Inputs

# Puts the inputs on the device, and gives a call that ends when its results are complete there.
Prepare = Callable[[Inputs], Callable[[], object]]


@dataclass(frozen=True)
class Network:
    onnx: bytes

    in_pytorch: str | None = None
    """Its name in `gpu_networks`."""


Engine = Callable[[Network], Prepare]


def load_headrace(device: str, network: Network) -> Prepare:
    model = hr.load(network.onnx, device=device)

    def prepare(inputs: Inputs) -> Callable[[], object]:
        tensors = {name: hr.Tensor(array, device) for name, array in inputs.items()}
        return partial(model.run, tensors)

    return prepare


def provider_for(device: str) -> str:
    return f"{device.upper()}ExecutionProvider"


def load_onnxruntime(device: str, network: Network) -> Prepare:
    settings = {"use_tf32": "0"} if device == "cuda" else {}
    session = onnxruntime.InferenceSession(
        network.onnx, providers=[(provider_for(device), settings)]
    )
    if session.get_providers()[0] != provider_for(device):
        raise SystemExit("ONNX Runtime fell back to the CPU.")

    def prepare(inputs: Inputs) -> Callable[[], object]:
        binding = session.io_binding()
        values = {
            name: onnxruntime.OrtValue.ortvalue_from_numpy(array, device)
            for name, array in inputs.items()
        }
        for name, value in values.items():
            binding.bind_ortvalue_input(name, value)
        for output in session.get_outputs():
            binding.bind_output(output.name, device)

        # The binding does not keep the values' arrays alive.
        return lambda: (session.run_with_iobinding(binding), values)

    return prepare


def load_pytorch(device: str, network: Network) -> Prepare:
    import torch

    import gpu_networks

    torch.set_grad_enabled(False)
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    module = getattr(gpu_networks, str(network.in_pytorch))().eval().to(device)

    def prepare(inputs: Inputs) -> Callable[[], object]:
        first = torch.from_numpy(next(iter(inputs.values()))).to(device)
        return lambda: (module(first), torch.get_device_module(device).synchronize())

    return prepare


def find_engines(device: str) -> dict[str, Engine]:
    engines: dict[str, Engine] = {"headrace": partial(load_headrace, device)}

    if provider_for(device) in onnxruntime.get_available_providers():
        engines["onnxruntime"] = partial(load_onnxruntime, device)
    else:
        print("ONNX Runtime is left out: its CUDA provider comes with onnxruntime-gpu.")

    if find_spec("torch"):
        engines["pytorch"] = partial(load_pytorch, device)
    return engines


def name_of_card(device: str) -> str:
    if device == "cpu":
        return "the CPU"
    query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    return subprocess.check_output(query, text=True).splitlines()[0]
