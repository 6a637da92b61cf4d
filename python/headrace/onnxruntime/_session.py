"""`InferenceSession`, a thin front on `headrace.Model`."""

import contextlib
import functools
import logging
import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from headrace._core import Model, Stream
from headrace._errors import Cancelled, Error, InputError, UnsupportedError
from headrace._load import load
from headrace.onnxruntime._absent import ExplainsAbsence
from headrace.onnxruntime._binding import IOBinding
from headrace.onnxruntime._descriptions import ModelMetadata, NodeArg
from headrace.onnxruntime._errors import translated
from headrace.onnxruntime._options import RunOptions, SessionOptions
from headrace.onnxruntime._original import write_optimized_model
from headrace.onnxruntime._providers import (
    CPU_PROVIDER,
    ProviderOptions,
    Providers,
    check_providers,
)
from headrace.onnxruntime._values import Array, OrtValue

Feed = Mapping[str, Any]


def _load_skipping_if_allowed(
    source: str | os.PathLike[str] | bytes, options: dict[str, Any]
) -> Model:
    if options.pop("skip_padding"):
        with contextlib.suppress(UnsupportedError):
            return load(source, skip_padding=True, **options)
    return load(source, **options)


class InferenceSession(ExplainsAbsence):
    """A loaded model. Any number of threads may call it at once."""

    __module__ = "headrace.onnxruntime"

    def __init__(
        self,
        path_or_bytes: str | os.PathLike[str] | bytes,
        sess_options: SessionOptions | None = None,
        providers: Providers | None = None,
        provider_options: ProviderOptions | None = None,
        **others: object,
    ) -> None:
        if not isinstance(path_or_bytes, str | os.PathLike | bytes):
            raise TypeError(f"a model is a path or bytes, not {type(path_or_bytes).__name__}")

        check_providers(providers)
        options = sess_options or SessionOptions()

        if options.optimized_model_filepath:
            write_optimized_model(path_or_bytes, options, others)

        try:
            model = _load_skipping_if_allowed(path_or_bytes, options._for_load())
        except Error as error:
            raise translated(error) from None

        source = path_or_bytes if isinstance(path_or_bytes, bytes) else os.fspath(path_or_bytes)
        self._adopt(model, source, options)

    def _adopt(self, model: Model, source: str | bytes, options: SessionOptions) -> None:
        self._model = model
        self._output_names = [value.name for value in model.outputs]
        self._required_names = [value.name for value in model.inputs if not value.is_optional]
        self._absent_inputs = {value.name: None for value in model.inputs if value.is_optional}

        # Programs read these private attributes of ONNX Runtime's.
        self._model_path = source if isinstance(source, str) else None
        self._model_bytes = source if isinstance(source, bytes) else None
        self._sess_options = options

    def __getstate__(self) -> tuple[Model, str | bytes | None, SessionOptions]:
        return self._model, self._model_path or self._model_bytes, self._sess_options

    def __setstate__(self, state: tuple[Model, str | bytes, SessionOptions]) -> None:
        self._adopt(*state)

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Feed,
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        """The named outputs in that order, or all of them in the graph's."""
        names = output_names or None
        results = self._call(names, input_feed, run_options)
        return [results[name] for name in names or self._output_names]

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Feed,
        callback: Callable[[list[Any], Any, str], object],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Returns at once. Another thread calls `callback(outputs, user_data, error_message)`."""
        self._check_complete(input_feed)
        names, feed = list(output_names or ()), dict(input_feed)

        def run_and_report() -> None:
            try:
                outputs, message = self.run(names, feed, run_options), ""
            except Exception as error:
                outputs, message = [], str(error) or repr(error)

            try:
                callback(outputs, user_data, message)
            except Exception:
                logging.getLogger("headrace").exception("the callback of run_async failed")

        _background().submit(run_and_report)

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        results = self.run(output_names, input_dict_ort_values, run_options)
        return [OrtValue(result) for result in results]

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(
        self, iobinding: IOBinding, run_options: RunOptions | None = None
    ) -> None:
        iobinding._run(self, run_options)

    def get_inputs(self) -> list[NodeArg]:
        return [NodeArg._of(value) for value in self._model.inputs]

    def get_outputs(self) -> list[NodeArg]:
        return [NodeArg._of(value) for value in self._model.outputs]

    def get_overridable_initializers(self) -> list[NodeArg]:
        defaults = self._model._accepted_inputs[len(self._model.inputs) :]
        return [NodeArg._of(value) for value in defaults]

    def get_modelmeta(self) -> ModelMetadata:
        return ModelMetadata._of(self._model)

    def get_session_options(self) -> SessionOptions:
        return self._sess_options

    def get_providers(self) -> list[str]:
        return [CPU_PROVIDER]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {CPU_PROVIDER: {}}

    def set_providers(
        self, providers: Providers | None = None, provider_options: ProviderOptions | None = None
    ) -> None:
        check_providers(providers)

    def enable_fallback(self) -> None:
        """No effect: there is only one provider."""

    def disable_fallback(self) -> None:
        """No effect: there is only one provider."""

    def end_profiling(self) -> str:
        """The name of no file, since none is written."""
        return ""

    def _call(
        self,
        names: Sequence[str] | None,
        feed: Feed,
        run_options: RunOptions | None,
        out: Mapping[str, Array] | None = None,
    ) -> dict[str, Any]:
        # ONNX Runtime takes None, under any name, as no input at all.
        inputs: dict[str, object] = {**self._absent_inputs}
        for name, value in feed.items():
            if value is not None:
                inputs[name] = value._content if isinstance(value, OrtValue) else value

        try:
            if run_options is None:
                return self._model.run(inputs, names, out=out)

            if run_options.terminate:
                raise Cancelled("the call was not started, since its options have terminate set")

            # Only a queued call can be stopped from another thread.
            call = self._model.submit(inputs, names, out=out, stream=Stream())
            with run_options._watching(call):
                return call.result()
        except Error as error:
            if isinstance(error, InputError):
                self._check_complete(feed)
            raise translated(error) from None

    def _check_complete(self, feed: Feed) -> None:
        if missing := [name for name in self._required_names if name not in feed]:
            raise ValueError(f"the feed lacks the inputs {missing}; it has {list(feed)}") from None


@functools.cache
def _background() -> ThreadPoolExecutor:
    """Callbacks get threads of their own, where they can block without holding up any future."""
    return ThreadPoolExecutor(thread_name_prefix="headrace-run-async")


# A child has none of its parent's threads.
os.register_at_fork(after_in_child=_background.cache_clear)
