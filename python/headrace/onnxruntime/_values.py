"""`OrtValue`, which on the CPU is a NumPy array under other names."""

from collections.abc import Sequence
from typing import Any, Self, TypeGuard

import numpy as np
from numpy.typing import DTypeLike, NDArray

from headrace.onnxruntime._absent import ExplainsAbsence
from headrace.onnxruntime._providers import check_device
from headrace.onnxruntime._types import element_type_of, memory_type

Array = NDArray[Any]


def holds_maps(content: object) -> TypeGuard[list[dict[Any, float]]]:
    """Whether it is what ZipMap gives."""
    return isinstance(content, list) and bool(content) and isinstance(content[0], dict)


class OrtValue(ExplainsAbsence):
    """A tensor, a sequence of them or of maps, or nothing. Make one with the class's methods."""

    def __init__(self, content: Array | list[Array] | None) -> None:
        self._content = content

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: Array, /, device_type: str = "cpu", device_id: int = 0
    ) -> Self:
        """Shares the array's memory, if that is contiguous."""
        check_device(device_type)
        element_type_of(numpy_obj.dtype)
        return cls(np.asarray(numpy_obj, order="C"))

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(cls, data: Array, /, onnx_element_type: int) -> Self:
        """Reads the array's bits as another type of the same size, such as bfloat16."""
        dtype = memory_type(onnx_element_type)
        if dtype.itemsize != data.itemsize:
            raise RuntimeError(f"an array of {data.dtype} cannot hold the bits of {dtype}")
        return cls.ortvalue_from_numpy(data.view(dtype))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: int | DTypeLike,
        device_type: str = "cpu",
        device_id: int = 0,
    ) -> Self:
        return cls.ortvalue_from_numpy(np.zeros(shape, memory_type(element_type)), device_type)

    @classmethod
    def from_dlpack(cls, data: Any, /) -> Self:
        return cls.ortvalue_from_numpy(np.from_dlpack(data))

    def numpy(self) -> Array:
        """The tensor itself, not a copy."""
        if not isinstance(self._content, np.ndarray):
            raise RuntimeError("the OrtValue holds no tensor")
        return self._content

    def update_inplace(self, data: "Array | OrtValue") -> None:
        """Copies as many elements of the same type into the tensor's memory."""
        tensor, given = self.numpy(), np.asarray(data)
        if (given.dtype, given.size) != (tensor.dtype, tensor.size):
            raise RuntimeError(
                f"the OrtValue has {tensor.size} elements of {tensor.dtype}, "
                f"but got {given.size} of {given.dtype}"
            )
        tensor[...] = given.reshape(tensor.shape)

    def shape(self) -> list[int]:
        return list(self.numpy().shape)

    def element_type(self) -> int:
        return element_type_of(self._first_tensor().dtype).number

    def data_type(self) -> str:
        if holds_maps(self._content):
            key = "string" if isinstance(next(iter(self._content[0])), str) else "int64"
            return f"seq(map({key},tensor(float)))"

        kind = f"tensor({element_type_of(self._first_tensor().dtype).onnx_name})"
        return f"seq({kind})" if self.is_tensor_sequence() else kind

    def data_ptr(self) -> int:
        return self.numpy().ctypes.data

    def tensor_size_in_bytes(self) -> int:
        return self.numpy().nbytes

    def device_name(self) -> str:
        return "cpu"

    def has_value(self) -> bool:
        return self._content is not None

    def is_tensor(self) -> bool:
        return isinstance(self._content, np.ndarray)

    def is_tensor_sequence(self) -> bool:
        return isinstance(self._content, list) and not holds_maps(self._content)

    def is_sparse_tensor(self) -> bool:
        return False

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.array(self.numpy(), dtype) if copy else np.asarray(self.numpy(), dtype)

    def __dlpack__(self, **options: Any) -> Any:
        return self.numpy().__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.numpy().__dlpack_device__()

    def _first_tensor(self) -> Array:
        if isinstance(self._content, list) and self._content and not holds_maps(self._content):
            return self._content[0]
        return self.numpy()
