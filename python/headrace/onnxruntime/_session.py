"""`InferenceSession`, a thin front on the session in dropin/ort."""

import copy
import functools
import logging
import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from headrace._core import Model, OrtSession
from headrace._errors import InputError
from headrace.onnxruntime._absent import ExplainsAbsence
from headrace.onnxruntime._binding import IOBinding
from headrace.onnxruntime._descriptions import ModelMetadata, NodeArg
from headrace.onnxruntime._errors import Fail, InvalidArgument
from headrace.onnxruntime._options import RunOptions, SessionOptions
from headrace.onnxruntime._original import write_optimized_model
from headrace.onnxruntime._providers import (
    CPU_PROVIDER,
    ProviderOptions,
    Providers,
    check_providers,
)
from headrace.onnxruntime._recipe import Recipe, load, load_again
from headrace.onnxruntime._values import Array, OrtValue

Feed = Mapping[str, Any]

# What a pickle holds. In those of the first release, a model stands in place of the recipe.
State = tuple[Recipe | Model, str | bytes, SessionOptions]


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

        # The program may go on to change its options, for another session.
        options = copy.copy(sess_options or SessionOptions())

        if options.optimized_model_filepath:
            write_optimized_model(path_or_bytes, options, others)

        source = path_or_bytes if isinstance(path_or_bytes, bytes) else os.fsdecode(path_or_bytes)
        native, recipe = load(source, options)
        self._adopt(native, (recipe, source, options))

    def _adopt(self, native: OrtSession, state: State) -> None:
        self._native, self._state = native, state
        _, source, options = state

        model = self._model = native.model
        self._output_names = [value.name for value in model.outputs]
        self._required_names = [value.name for value in model.inputs if not value.is_optional]
        self._absent_inputs = {value.name: None for value in model.inputs if value.is_optional}

        # Programs read these private attributes of ONNX Runtime's.
        self._model_path = source if isinstance(source, str) else None
        self._model_bytes = source if isinstance(source, bytes) else None
        self._sess_options = options

    def __getstate__(self) -> State:
        return self._state

    def __setstate__(self, state: State) -> None:
        origin, _, options = state
        if isinstance(origin, Model):
            self._adopt(OrtSession.adopt(origin), state)
        else:
            self._adopt(load_again(origin, options), state)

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
        return ModelMetadata._of(self._native)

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
        """Writes the profile and returns its file's name, which is empty if there is none."""
        return self._native.end_profiling()

    def get_profiling_start_time_ns(self) -> int:
        return self._native.profiling_start_time_ns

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

        options = None if run_options is None else run_options._native
        try:
            return self._native.run(inputs, names, out, options)
        except InputError as error:
            # A value that cannot be made an array.
            raise RuntimeError(str(error)) from error
        except InvalidArgument:
            self._check_pythons_part(names, feed)
            raise

    def _check_pythons_part(self, names: Sequence[str] | None, feed: Feed) -> None:
        """The mistakes that ONNX Runtime's Python finds by itself. A good call skips the search."""
        self._check_complete(feed)

        all_names = [*(names or ()), *feed]
        if isinstance(names, str) or not all(isinstance(name, str) for name in all_names):
            raise TypeError("output_names must list strings, as the feed's keys do") from None
        if absent := [name for name in self._required_names if feed[name] is None]:
            raise Fail(f"the inputs {absent} are not optional, but are None") from None

    def _check_complete(self, feed: Feed) -> None:
        if missing := [name for name in self._required_names if name not in feed]:
            raise ValueError(f"the feed lacks the inputs {missing}; it has {list(feed)}") from None


@functools.cache
def _background() -> ThreadPoolExecutor:
    """Callbacks get threads of their own, where they can block without holding up any future."""
    return ThreadPoolExecutor(thread_name_prefix="headrace-run-async")


# A child has none of its parent's threads.
os.register_at_fork(after_in_child=_background.cache_clear)
