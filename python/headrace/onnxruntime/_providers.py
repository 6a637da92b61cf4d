"""Execution providers and devices. The CPU is the only one of each."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

CPU_PROVIDER = "CPUExecutionProvider"

Providers = Sequence[str | tuple[str, Mapping[Any, Any]]]
ProviderOptions = Sequence[Mapping[Any, Any]]


def get_available_providers() -> list[str]:
    return [CPU_PROVIDER]


def get_all_providers() -> list[str]:
    return [CPU_PROVIDER]


def get_device() -> str:
    return "CPU"


def check_providers(providers: Providers | None, options: ProviderOptions | None) -> None:
    """As in ONNX Runtime, one that is not available gets a warning, and the CPU does its work."""
    if providers is None:
        return
    if isinstance(providers, str) or not isinstance(providers, Sequence):
        raise ValueError(f"providers must be a list, but is {providers!r}")
    if options is not None and len(options) != len(providers):
        raise ValueError(f"there are {len(providers)} providers, but options for {len(options)}")

    for provider in providers:
        match provider:
            case str(name) | (str(name), Mapping()):
                if name != CPU_PROVIDER:
                    message = f"{name} is not available, so Headrace runs the model on the CPU"
                    warnings.warn(message, stacklevel=3)
            case _:
                raise ValueError(f"a provider is a name or (name, options), but got {provider!r}")


def check_device(device_type: str) -> None:
    if device_type.lower() != "cpu":
        raise RuntimeError(f"the only device is 'cpu', but got {device_type!r}")
