# ruff: noqa: N818
"""ONNX Runtime's exceptions. Each is also a `headrace.Error`."""

from headrace import _errors
from headrace._errors import Error


class Fail(Error):
    """A call was terminated, or failed for a reason that has no class of its own."""


class InvalidArgument(Error):
    """An argument does not fit the model."""


class NoSuchFile(Error):
    """The model's file is not there."""


class InvalidProtobuf(Error):
    """The file is not ONNX."""


class InvalidGraph(Error):
    """The model contradicts itself."""


class NotImplemented(Error):
    """The model or an option needs what Headrace lacks."""


class EngineError(Error):
    """Never raised here."""


class EPFail(Error):
    """Never raised here."""


class ModelLoaded(Error):
    """Never raised here."""


class NoModel(Error):
    """Never raised here."""


class RuntimeException(Error):
    """Never raised here."""


# A subclass comes before its base.
_COUNTERPARTS: list[tuple[type[Error], type[Error]]] = [
    (_errors.InputError, InvalidArgument),
    (_errors.UnsupportedError, NotImplemented),
    (_errors.NoSuchFile, NoSuchFile),
    (_errors.NotOnnx, InvalidProtobuf),
    (_errors.ModelError, InvalidGraph),
]


def translated(error: Error) -> Error:
    """What ONNX Runtime would raise in place of one of Headrace's errors."""
    kind = next((theirs for ours, theirs in _COUNTERPARTS if isinstance(error, ours)), Fail)
    return kind(str(error))
