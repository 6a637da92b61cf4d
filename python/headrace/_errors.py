"""The errors that Headrace raises. They give their public home in tracebacks and pickles."""


class Error(Exception):
    """The base of every error that Headrace reports. A model stays usable after any of them."""

    __module__ = "headrace"


class ModelError(Error):
    """The model cannot be read, is not ONNX, or contradicts itself."""

    __module__ = "headrace"


class NoSuchFile(ModelError):  # noqa: N818
    """The model's file, or one of its data files, is not there."""

    __module__ = "headrace"


class NotOnnx(ModelError):  # noqa: N818
    """The bytes are of another format, or only the start of an ONNX file."""

    __module__ = "headrace"


class UnsupportedError(Error):
    """The model is valid, but needs an operator, type or feature that Headrace lacks."""

    __module__ = "headrace"


class InputError(Error):
    """An argument of the call does not fit the model."""

    __module__ = "headrace"


class OutOfMemory(Error, MemoryError):  # noqa: N818
    """The system has refused memory, or the model's `memory_limit` has."""

    __module__ = "headrace"


class Timeout(Error, TimeoutError):  # noqa: N818
    """A wait gave up. The work goes on."""

    __module__ = "headrace"


class Cancelled(Error):  # noqa: N818
    """The work was stopped."""

    __module__ = "headrace"


class DeadlineExceeded(Cancelled):
    """The work was stopped by its own timeout."""

    __module__ = "headrace"


def describe(exception: BaseException) -> str:
    """What a message says of an exception from a user's callback."""
    if isinstance(exception, Error):
        return str(exception)
    return f"{type(exception).__name__}: {exception}".removesuffix(": ")


def caused_by(exception: BaseException, message: str) -> Error:
    """The error to raise for such an exception. One of the classes above keeps its class."""
    kinds = [kind for kind in type(exception).__mro__ if kind.__module__ == "headrace"]
    error: Error = (kinds[0] if kinds else Error)(message)
    error.__cause__ = exception
    return error
