"""`IOBinding`: a call's inputs and output buffers, given ahead of it."""

import bisect
import copy
import ctypes
import itertools
import math
from collections.abc import Callable, Collection, Iterable, Sequence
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

        # A state is often bound as both an input and an output. Unless it is a cache that its
        # operator updates in place, such an output takes a detour.
        updated = {
            source
            for name, source in session._model._updated_inputs.items()
            if _are_one(self._inputs.get(source), self._buffers.get(name))
        }
        others = (value for name, value in self._inputs.items() if name not in updated)
        is_input = _overlap_test(others, len(self._buffers))
        out = {
            name: np.empty_like(buffer) if is_input(buffer) else buffer
            for name, buffer in self._buffers.items()
        }

        try:
            results = session._call(list(self._outputs), self._inputs, run_options, out)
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


def _content_of(value: Any) -> Any:
    return value._content if isinstance(value, OrtValue) else value


def _are_one(value: Any, buffer: Array | None) -> bool:
    array = _content_of(value)
    if buffer is None or not isinstance(array, np.ndarray):
        return False
    return array is buffer or array.__array_interface__ == buffer.__array_interface__


def _overlap_test(values: Iterable[Any], question_count: int) -> Callable[[Array], bool]:
    """A function that tells whether an array may share memory with any of the values."""
    arrays = [content for content in map(_content_of, values) if isinstance(content, np.ndarray)]

    # Finding an array's addresses takes as long as about ten comparisons.
    if min(question_count, len(arrays)) <= 20:
        return lambda array: any(np.may_share_memory(array, other) for other in arrays)

    bounds = sorted(map(_byte_bounds, arrays))
    furthest_ends = list(itertools.accumulate((end for _, end in bounds), max, initial=0))

    def overlaps(array: Array) -> bool:
        start, end = _byte_bounds(array)
        return furthest_ends[bisect.bisect_left(bounds, (end,))] > start

    return overlaps


def _byte_bounds(array: Array) -> tuple[int, int]:
    reaches = [(size - 1) * step for size, step in zip(array.shape, array.strides, strict=True)]
    first = array.ctypes.data + sum(min(reach, 0) for reach in reaches)
    return first, first + sum(map(abs, reaches)) + array.itemsize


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
