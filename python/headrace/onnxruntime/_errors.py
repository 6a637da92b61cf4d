# ruff: noqa: N818
"""ONNX Runtime's exceptions. Each is also a `headrace.Error`."""

from headrace._errors import Error


class Fail(Error):
    """A load or a call failed for a reason that has no class of its own."""


class InvalidArgument(Error):
    """An argument does not fit the model."""


class NoSuchFile(Error):
    """The model's file is not there."""


class InvalidProtobuf(Error):
    """The file is not ONNX."""


class InvalidGraph(Error):
    """A node breaks the rules of its operator."""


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


class DeviceReset(Error):
    """Never raised here."""


class ModelLoadCanceled(Error):
    """Never raised here."""


class ModelRequiresCompilation(Error):
    """Never raised here."""


class NotFound(Error):
    """Never raised here."""


_BY_STATUS_CODE: dict[int, type[Error]] = {
    1: Fail,
    2: InvalidArgument,
    3: NoSuchFile,
    7: InvalidProtobuf,
    9: NotImplemented,
    10: InvalidGraph,
}


def of_status(code: int, message: str) -> Error:
    """The compiled module raises this."""
    return _BY_STATUS_CODE[code](message)
