"""Gives the program ONNX Runtime itself, with sessions that tell a `Shadow` of each call."""

import functools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from headrace.onnxruntime._binding import array_at
from headrace.onnxruntime._compare.options import inherit, our_options, record_options
from headrace.onnxruntime._compare.shadow import Shadow
from headrace.onnxruntime._original import import_original
from headrace.onnxruntime._providers import CPU_PROVIDER, check_device

# Between calls its threads would go on spinning, on the cores that Headrace is being timed on.
_STOP_SPINNING = "session.force_spinning_stop"


def import_compared(journal_path: Path) -> None:
    package = import_original()
    record_options(package)
    classes = {
        "InferenceSession": _session_class(package, journal_path),
        "IOBinding": _binding_class(package),
    }

    for module in (package, package.capi.onnxruntime_inference_collection):
        vars(module).update(classes)


def _session_class(package: ModuleType, journal_path: Path) -> type:
    original_class = package.InferenceSession

    def plain(value: Any) -> Any:
        return value.numpy() if isinstance(value, package.OrtValue) else value

    def run_as_written(model: bytes, feed: Mapping[str, Any]) -> list[Any]:
        options = package.SessionOptions()
        options.graph_optimization_level = package.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.log_severity_level = 4
        return list(original_class(model, options, [CPU_PROVIDER]).run(None, feed))

    class InferenceSession(original_class):  # type: ignore[misc, valid-type]
        def __init__(
            self, path_or_bytes: Any, sess_options: Any = None, *arguments: Any, **options: Any
        ) -> None:
            theirs = sess_options or package.SessionOptions()
            try:
                theirs.get_session_config_entry(_STOP_SPINNING)
            except RuntimeError:
                theirs.add_session_config_entry(_STOP_SPINNING, "1")
            super().__init__(path_or_bytes, theirs, *arguments, **options)

            inherit(self.get_session_options(), theirs)
            ours = functools.partial(our_options, theirs)
            self._shadow = Shadow(journal_path, path_or_bytes, ours, run_as_written)

        def run(self, output_names: Any, input_feed: Any, run_options: Any = None) -> Any:
            finish = self._shadow.begin(output_names, lambda: _mapped(plain, input_feed))
            results = super().run(output_names, input_feed, run_options)
            finish(lambda: results)
            return results

        def run_with_ort_values(
            self, output_names: Any, input_dict_ort_values: Any, run_options: Any = None
        ) -> Any:
            feed = input_dict_ort_values
            finish = self._shadow.begin(output_names, lambda: _mapped(plain, feed))
            results = super().run_with_ort_values(output_names, feed, run_options)
            finish(lambda: [plain(result) for result in results])
            return results

        def run_async(
            self,
            output_names: Any,
            input_feed: Any,
            callback: Callable[[Sequence[Any], Any, str], object],
            user_data: Any,
            run_options: Any = None,
        ) -> Any:
            finish = self._shadow.begin(output_names, lambda: _mapped(plain, input_feed))

            def report(results: Sequence[Any], data: Any, message: str) -> None:
                if not message:
                    finish(lambda: results)
                callback(results, data, message)

            return super().run_async(output_names, input_feed, report, user_data, run_options)

        def run_with_iobinding(self, iobinding: Any, run_options: Any = None) -> None:
            finish = self._shadow.begin(list(iobinding.bound_outputs), iobinding.copy_inputs)
            super().run_with_iobinding(iobinding, run_options)
            finish(iobinding.copy_outputs_to_cpu)

    return InferenceSession


def _binding_class(package: ModuleType) -> type:
    class IOBinding(package.IOBinding):  # type: ignore[misc, name-defined]
        """The original does not tell what has been bound, so this keeps a list."""

        def __init__(self, session: Any) -> None:
            super().__init__(session)
            self.bound_inputs: dict[str, Callable[[], Any]] = {}
            self.bound_outputs: dict[str, None] = {}

        def copy_inputs(self) -> dict[str, Any]:
            """Copies, since ONNX Runtime writes to those that are bound as outputs too."""
            return _mapped(lambda read: np.array(read()), self.bound_inputs)

        def bind_cpu_input(self, name: str, arr_on_cpu: Any) -> None:
            super().bind_cpu_input(name, arr_on_cpu)
            self.bound_inputs[name] = lambda: arr_on_cpu

        def bind_ortvalue_input(self, name: str, ortvalue: Any) -> None:
            super().bind_ortvalue_input(name, ortvalue)
            self.bound_inputs[name] = ortvalue.numpy

        def bind_input(
            self,
            name: str,
            device_type: str,
            device_id: int,
            element_type: Any,
            shape: Sequence[int],
            buffer_ptr: int,
        ) -> None:
            super().bind_input(name, device_type, device_id, element_type, shape, buffer_ptr)
            self.bound_inputs[name] = functools.partial(
                _read_buffer, device_type, buffer_ptr, element_type, tuple(shape)
            )

        def bind_output(self, name: str, *arguments: Any, **options: Any) -> None:
            super().bind_output(name, *arguments, **options)
            self.bound_outputs[name] = None

        def bind_ortvalue_output(self, name: str, ortvalue: Any) -> None:
            super().bind_ortvalue_output(name, ortvalue)
            self.bound_outputs[name] = None

        def clear_binding_inputs(self) -> None:
            super().clear_binding_inputs()
            self.bound_inputs.clear()

        def clear_binding_outputs(self) -> None:
            super().clear_binding_outputs()
            self.bound_outputs.clear()

    return IOBinding


def _read_buffer(device_type: str, address: int, element_type: Any, shape: Sequence[int]) -> Any:
    check_device(device_type)
    return array_at(address, element_type, shape)


def _mapped(function: Callable[[Any], Any], feed: Mapping[str, Any]) -> dict[str, Any]:
    return {name: function(value) for name, value in feed.items()}
