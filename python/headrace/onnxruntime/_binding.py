"""`IOBinding`: a call's inputs and output buffers, given ahead of it."""

import copy
import ctypes
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike

from headrace._errors import Error
from headrace.onnxruntime._options import RunOptions
from headrace.onnxruntime._providers import check_device
from headrace.onnxruntime._types import memory_type
from headrace.onnxruntime._values import Array, OrtValue

if TYPE_CHECKING:
    from headrace.onnxruntime._session import InferenceSession


class IOBinding:
    """As in ONNX Runtime, all that goes wrong here is a `RuntimeError`."""

    def __init__(self, session: "InferenceSession") -> None:
        self._input_names = [value.name for value in session._model._accepted_inputs]
        self._output_names = session._output_names

        self._inputs: dict[str, Any] = {}

        # In the order of binding. Those without a buffer get a new array from each call.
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
        self.bind_cpu_input(name, _array_at(buffer_ptr, element_type, shape))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        _check_name(name, self._output_names, "output")
        self._buffers[name] = ortvalue.numpy()
        self._outputs[name] = ortvalue

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: int | DTypeLike | None = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Without a pointer, each call allocates the output."""
        check_device(device_type)

        if buffer_ptr is None:
            _check_name(name, self._output_names, "output")
            self._buffers.pop(name, None)
            self._outputs[name] = OrtValue(None)
        elif element_type is None or shape is None:
            raise ValueError("a buffer_ptr needs an element_type and a shape")
        else:
            self.bind_ortvalue_output(name, OrtValue(_array_at(buffer_ptr, element_type, shape)))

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

        # A state is often bound as both an input and an output. Headrace never writes to an input
        # while it may still read it, so such an output takes a detour.
        out = {
            name: np.empty_like(buffer) if self._is_also_input(buffer) else buffer
            for name, buffer in self._buffers.items()
        }

        try:
            results = session._call(list(self._outputs), self._inputs, run_options, out)
        except (Error, ValueError) as error:
            raise RuntimeError(str(error)) from error

        for name, result in results.items():
            if name not in self._buffers:
                self._outputs[name] = OrtValue(result)
            elif result is not self._buffers[name]:
                self._buffers[name][...] = result

    def _is_also_input(self, buffer: Array) -> bool:
        contents = (
            value._content if isinstance(value, OrtValue) else value
            for value in self._inputs.values()
        )
        return any(
            isinstance(content, np.ndarray) and np.may_share_memory(buffer, content)
            for content in contents
        )


def _check_name(name: str, names: list[str], kind: str) -> None:
    if name not in names:
        raise RuntimeError(f"the model has no {kind} named {name!r}; it has {', '.join(names)}")


def _array_at(address: int, element_type: int | DTypeLike, shape: Sequence[int]) -> Array:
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
