"""Headrace's copy of one of the program's sessions."""

import hashlib
import os
import tempfile
import time
import zipfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from headrace.onnxruntime._compare.difference import Difference, difference
from headrace.onnxruntime._compare.journal import Journal
from headrace.onnxruntime._options import SessionOptions
from headrace.onnxruntime._session import InferenceSession

# Takes a function that gives ONNX Runtime's results, as soon as that engine has finished.
Finish = Callable[[Callable[[], Sequence[Any]]], None]

# A model is looked into once, however many sessions a program makes of it.
_investigated: set[str] = set()


class Shadow:
    """Whatever goes wrong on Headrace's side is for the report, and the program never sees it."""

    def __init__(
        self,
        journal_path: Path,
        source: str | os.PathLike[str] | bytes,
        options: Callable[[], SessionOptions],
        reference: Callable[[bytes, Mapping[str, Any]], list[Any]],
    ) -> None:
        self._source = source if isinstance(source, bytes) else Path(source).absolute()
        self._journal = Journal(journal_path, _title(self._source))
        self._reference = reference
        self._session: InferenceSession | None = None

        self._journal.add_load()
        try:
            self._session = InferenceSession(self._source, options())
        except Exception as error:
            self._journal.add_refusal(str(error))

    def begin(self, names: Sequence[str] | None, feed: Callable[[], Mapping[str, Any]]) -> Finish:
        """Makes the call, and starts ONNX Runtime's clock.

        A call that ONNX Runtime refuses is never finished, and so it is not counted.
        """
        if self._session is None:
            return lambda results: None

        try:
            inputs = feed()
            start = time.perf_counter()
            ours = self._session.run(names, inputs)
        except Exception as error:
            message = str(error)
            return lambda results: self._journal.add_refusal(message)

        middle = time.perf_counter()

        def finish(results: Callable[[], Sequence[Any]]) -> None:
            end = time.perf_counter()
            try:
                found = max(map(difference, ours, results()), default=Difference())
            except Exception as error:
                self._journal.add_refusal(f"the results cannot be compared: {error}")
                return

            self._journal.add_call(middle - start, end - middle, found)
            if found.is_too_large and self._journal.model not in _investigated:
                _investigated.add(self._journal.model)
                self._investigate(inputs)

        return finish

    def _investigate(self, feed: Mapping[str, Any]) -> None:
        assert self._session is not None

        try:
            arrays = {
                value.name: given
                if value.is_sequence or value.key_type is not None
                else np.asarray(given, value.dtype)
                for value in self._session._model._accepted_inputs
                if (given := feed.get(value.name)) is not None
            }
            self._journal.add_finding(f"the first call that differs is saved as {_save(arrays)}")

            # It needs the package onnx, which most programs do without.
            from headrace.onnxruntime._compare.blame import blame

            options = self._session.get_session_options()
            self._journal.add_finding(blame(self._source, arrays, options, self._reference))
        except Exception as error:
            self._journal.add_finding(f"the search for the node has failed: {error}")


def _title(source: Path | bytes) -> str:
    if isinstance(source, bytes):
        return f"a model of {len(source):,} bytes, SHA-256 {hashlib.sha256(source).hexdigest()[:8]}"
    return str(source)


def _save(arrays: Mapping[str, Any]) -> str:
    """Writes a new `.npz`, which only the user can read. A sequence's items are numbered."""
    descriptor, path = tempfile.mkstemp(prefix="headrace-call-", suffix=".npz")

    # `np.savez` would take an input that is named `file` for its own argument.
    with os.fdopen(descriptor, "wb") as file, zipfile.ZipFile(file, "w") as archive:
        for name, value in arrays.items():
            if isinstance(value, np.ndarray):
                entries = {name: value}
            elif isinstance(value, dict):
                entries = {
                    f"{name}.{part}": np.array(list(getattr(value, part)()))
                    for part in ("keys", "values")
                }
            else:
                entries = {f"{name}.{index}": item for index, item in enumerate(value)}

            for key, array in entries.items():
                with archive.open(f"{key}.npy", "w", force_zip64=True) as entry:
                    np.save(entry, array.astype(str) if array.dtype == object else array)
    return path
