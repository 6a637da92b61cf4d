"""Loading a session, and loading it again from a pickle."""

import copy
import zlib
from pathlib import Path
from typing import TypedDict

import numpy as np

from headrace import _core
from headrace._core import OrtSession
from headrace._errors import Error, ModelError
from headrace.onnxruntime._options import SessionOptions


class Recipe(TypedDict):
    """With the options, all that a session is made from. Pickles store it, as a plain dict."""

    source: str | bytes
    """An absolute path, or the model itself."""

    entries: dict[str, str]
    """The options' config entries, with what the process had chosen at the time."""

    checksum: str
    """Of the files."""

    arrays_checksum: int
    """Of the arrays in the options, which the program may have written to since."""


def load(source: str | bytes, options: SessionOptions) -> tuple[OrtSession, Recipe]:
    entries = _core.ort_with_process_defaults(options._native.entries)
    session = _load(source, options, entries)

    return session, Recipe(
        source=source if isinstance(source, bytes) else str(Path(source).absolute()),
        entries=entries,
        checksum=session.model._provenance["checksum"],
        arrays_checksum=_checksum_of_arrays(options),
    )


def load_again(recipe: Recipe, options: SessionOptions) -> OrtSession:
    if _checksum_of_arrays(options) != recipe["arrays_checksum"]:
        raise ModelError(
            "cannot unpickle the session: an initializer in its options was written to after the "
            "session had been made"
        )

    try:
        session = _load(recipe["source"], options, recipe["entries"])
    except Error as error:
        raise ModelError(f"cannot unpickle the session: {error}") from None

    if session.model._provenance["checksum"] != recipe["checksum"]:
        raise ModelError(
            "cannot unpickle the session: its model's file or external data has changed since the "
            "pickled session was made"
        )
    return session


def _load(source: str | bytes, options: SessionOptions, entries: dict[str, str]) -> OrtSession:
    native = copy.copy(options)._for_load()
    native.entries = entries

    if isinstance(source, bytes):
        return OrtSession.load_bytes(source, native)
    return OrtSession.load_file(source, native)


def _checksum_of_arrays(options: SessionOptions) -> int:
    checksum = 0
    for _, _, value in options._additions:
        if isinstance(value, np.ndarray):
            checksum = zlib.crc32(value.reshape(-1).view(np.uint8).data, checksum)
    return checksum
