"""Execution providers and devices. The CPU is the only one of each."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, Self

from headrace import _core

CPU_PROVIDER = _core.ort_cpu_provider

Providers = str | Sequence[str | tuple[str, Mapping[Any, Any]]]
ProviderOptions = Sequence[Mapping[Any, Any]] | Mapping[Any, Any]


class OrtDevice:
    @classmethod
    def make(cls, ort_device_name: str, device_id: int, vendor_id: int = -1) -> Self:
        check_device(ort_device_name)
        return cls()

    def device_id(self) -> int:
        return 0

    def device_type(self) -> int:
        """ONNX Runtime's number for the CPU."""
        return 0


def get_available_providers() -> list[str]:
    return [CPU_PROVIDER]


def get_all_providers() -> list[str]:
    return [CPU_PROVIDER]


def get_device() -> str:
    return "CPU"


def has_collective_ops() -> bool:
    return False


def preload_dlls(*arguments: object, **options: object) -> None:
    """No effect: it loads the libraries of GPU providers."""


def check_providers(providers: Providers | None) -> None:
    """As in ONNX Runtime, the CPU does the work of one that is not available, or not well named."""
    for provider in [providers] if isinstance(providers, str) else providers or ():
        name = provider[0] if isinstance(provider, tuple) else provider
        if name != CPU_PROVIDER:
            message = f"{name} is not available, so Headrace runs the model on the CPU"
            warnings.warn(message, stacklevel=3)


def check_device(device_type: str) -> None:
    if device_type.lower() != "cpu":
        raise RuntimeError(f"the only device is 'cpu', but got {device_type!r}")
