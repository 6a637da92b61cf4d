"""`IOBinding`: a call's inputs and output buffers, given ahead of it."""

import copy
import ctypes
import math
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike

from headrace._errors import Error
from headrace.onnxruntime._absent import ExplainsAbsence
from headrace.onnxruntime._options import RunOptions
from headrace.onnxruntime._providers import check_device
from headrace.onnxruntime._types import memory_type
from headrace.onnxruntime._values import Array, OrtValue

if TYPE_CHECKING:
    from headrace.onnxruntime._session import InferenceSession


class IOBinding(ExplainsAbsence):
    """As in ONNX Runtime, all that goes wrong here is a `RuntimeError`."""

    def __init__(self, session: "InferenceSession") -> None:
        self._input_names = dict.fromkeys(value.name for value in session._model._accepted_inputs)
        self._output_names = dict.fromkeys(session._output_names)

        self._inputs: dict[str, Any] = {}

        # In the order of binding. Those without a buffer get theirs from the next call.
        self._outputs: dict[str, OrtValue] = {}
        self._buffers: dict[str, Array] = {}

    def bind_cpu_input(self, name: str, arr_on_cpu: Array) -> None:
        """Each call reads the array as it is then."""
        _check_name(name, self._input_names, "input")
        self._inputs[name] = arr_on_cpu

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        _check_name(name, self._input_names, "input")
        self._inputs[name] = ortvalue

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: int | DTypeLike,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        """The memory must last as long as it is bound."""
        check_device(device_type)
        self.bind_cpu_input(name, array_at(buffer_ptr, element_type, shape))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        _check_name(name, self._output_names, "output")
        self._buffers[name] = ortvalue.numpy()
        self._outputs[name] = ortvalue

        # Strings are objects, which only Python can put there.
        if self._buffers[name].dtype == object:
            del self._buffers[name]

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: int | DTypeLike | None = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Without a pointer, the next call allocates the output, and later ones fill it again."""
        check_device(device_type)

        if buffer_ptr is None:
            _check_name(name, self._output_names, "output")
            self._buffers.pop(name, None)
            self._outputs[name] = OrtValue(None)
        elif element_type is None or shape is None:
            raise ValueError("a buffer_ptr needs an element_type and a shape")
        else:
            self.bind_ortvalue_output(name, OrtValue(array_at(buffer_ptr, element_type, shape)))

    def get_outputs(self) -> list[OrtValue]:
        return list(self._outputs.values())

    def copy_outputs_to_cpu(self) -> list[Any]:
        return [copy.deepcopy(value._content) for value in self._outputs.values()]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._outputs.clear()
        self._buffers.clear()

    def synchronize_inputs(self) -> None:
        """No effect on the CPU."""

    def synchronize_outputs(self) -> None:
        """No effect on the CPU."""

    def _run(self, session: "InferenceSession", run_options: RunOptions | None) -> None:
        if not self._outputs:
            raise RuntimeError("no output is bound")

        try:
            results = session._call(list(self._outputs), self._inputs, run_options, self._buffers)
        except (Error, ValueError) as error:
            raise RuntimeError(str(error)) from error

        for name, result in results.items():
            held = self._outputs[name]._content

            if result is held:
                continue
            if isinstance(held, np.ndarray) and np.shape(result) == held.shape:
                held[...] = result
            elif isinstance(held, list) and isinstance(result, list):
                held[:] = result
            else:
                self._outputs[name] = OrtValue(result)


def _check_name(name: str, names: Collection[str], kind: str) -> None:
    if name not in names:
        raise RuntimeError(f"the model has no {kind} named {name!r}; it has {list(names)}")


def array_at(address: int, element_type: int | DTypeLike, shape: Sequence[int]) -> Array:
    dtype = memory_type(element_type)
    if any(size < 0 for size in shape):
        raise RuntimeError(f"a buffer cannot have the shape {list(shape)}")

    byte_count = math.prod(shape) * dtype.itemsize
    if byte_count == 0:
        return np.empty(shape, dtype)
    if not address:
        raise RuntimeError("buffer_ptr is null")

    memory = (ctypes.c_byte * byte_count).from_address(address)
    return np.frombuffer(memoryview(memory), dtype).reshape(shape)
