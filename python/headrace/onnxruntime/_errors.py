# ruff: noqa: N818
"""ONNX Runtime's exceptions. Each is also a `headrace.Error`."""

from headrace._errors import Error, InputError, ModelError, UnsupportedError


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


def translated(error: Error) -> Error:
    """What ONNX Runtime would raise in place of one of Headrace's errors."""
    message = str(error)

    if isinstance(error, InputError):
        return InvalidArgument(message)
    if isinstance(error, UnsupportedError):
        return NotImplemented(message)
    if not isinstance(error, ModelError):
        return Fail(message)

    # Headrace has one class for these three.
    if message.endswith("there is no such file"):
        return NoSuchFile(message)
    if "is not an ONNX model" in message:
        return InvalidProtobuf(message)
    return InvalidGraph(message)
