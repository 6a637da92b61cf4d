"""What a case of the sweep is, and the data that cases are made of."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray
from onnx import GraphProto, NodeProto, TensorProto, helper, numpy_helper

Array = NDArray[Any]
T = TypeVar("T")

DOMAINS = {"ml": "ai.onnx.ml", "ms": "com.microsoft", "nchwc": "com.microsoft.nchwc"}


@dataclass(frozen=True)
class Weight:
    """An input that is stored in the model."""

    array: Array


def weight(values: Any, dtype: DTypeLike | None = None) -> Weight:
    return Weight(np.asarray(values, dtype))


def onnx_type(dtype: DTypeLike) -> int:
    return int(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


@dataclass(frozen=True)
class Case:
    operator: str
    """With the key of its domain in front, as in `ms.Gelu`."""

    variant: str
    graph: GraphProto
    inputs: dict[str, Any]
    opset: int
    ml_opset: int = 5

    tolerance: float = 1e-4
    """For an output's relative L2 error. Random numbers have an infinite one."""

    def within(self, tolerance: float) -> "Case":
        return replace(self, tolerance=tolerance)

    def model(self) -> bytes:
        versions = {"": self.opset, DOMAINS["ml"]: self.ml_opset, DOMAINS["ms"]: 1}
        opsets = [helper.make_opsetid(*entry) for entry in versions.items()]
        model = helper.make_model(self.graph, opset_imports=opsets, ir_version=10)
        return bytes(model.SerializeToString())


Cases = Iterator[Case]


def graph_case(
    operator: str,
    variant: str,
    nodes: Sequence[NodeProto],
    operands: dict[str, Any],
    results: Sequence[str],
    opset: int = 23,
) -> Case:
    """Arrays are inputs of fixed shapes. Weights, numbers and lists are stored in the model."""
    fed = {name: array for name, array in operands.items() if isinstance(array, np.ndarray)}
    stored: list[TensorProto] = []
    for name, operand in operands.items():
        if name not in fed:
            array = operand.array if isinstance(operand, Weight) else np.asarray(operand)
            is_literal_float = array.dtype == np.float64 and not isinstance(operand, Weight)
            stored.append(numpy_helper.from_array(array.astype("f") if is_literal_float else array))
            stored[-1].name = name

    inputs = [helper.make_tensor_value_info(n, onnx_type(x.dtype), x.shape) for n, x in fed.items()]
    outputs = [helper.make_empty_tensor_value_info(name) for name in results]
    graph = helper.make_graph(nodes, operator, inputs, outputs, stored)
    return Case(operator, variant, graph, fed, opset)


def node(title: str, *operands: Any, outputs: int = 1, opset: int = 23, **attributes: Any) -> Case:
    """`title` is the operator and then the variant. None leaves an operand out."""
    operator, _, variant = title.partition(" ")
    domain, _, op_type = operator.rpartition(".")
    names = ["" if operand is None else f"x{index}" for index, operand in enumerate(operands)]
    results = [f"y{index}" for index in range(outputs)]

    proto = helper.make_node(op_type, names, results, domain=DOMAINS.get(domain), **attributes)
    given = {name: operand for name, operand in zip(names, operands, strict=True) if name}
    return graph_case(operator, variant, [proto], given, results, opset)


@cache
def noise() -> Array:
    return np.random.default_rng(0).standard_normal(3_000_017, np.float32)


class Draw:
    """Seeded data of one of the two sizes."""

    def __init__(self, is_large: bool) -> None:
        self.is_large = is_large
        self.random = np.random.default_rng(0)

        self.tokens = self.pick((1, 16, 384), (8, 128, 768))
        """A transformer's hidden state: samples, tokens and channels."""

        self.planes = self.pick((1, 32, 14, 14), (1, 64, 112, 112))
        """A convolutional network's: samples, channels, height and width."""

        self.picture = self.pick((1, 3, 48, 64), (1, 3, 480, 640))
        self.table = self.pick((1, 30), (10_000, 30))

    def pick(self, small: T, large: T) -> T:
        return large if self.is_large else small

    def floats(self, *shape: int, dtype: DTypeLike = np.float32) -> Array:
        start = self.random.integers(len(noise()) // 2)
        count = math.prod(shape)
        return np.resize(noise()[start : start + count], shape).astype(dtype)

    def uniform(self, low: float, high: float, *shape: int) -> Array:
        return np.asarray(self.random.random(shape, np.float32) * (high - low) + low)

    def integers(self, low: int, end: int, *shape: int, dtype: DTypeLike = np.int64) -> Array:
        return np.asarray(self.random.integers(low, end, shape).astype(dtype))

    def bytes(self, *shape: int) -> Array:
        return self.random.integers(0, 256, shape, np.uint8)

    def flags(self, *shape: int) -> Array:
        return self.bytes(*shape) < 128

    def weights(self, *shape: int, dtype: DTypeLike = np.float32) -> Weight:
        return Weight(self.floats(*shape, dtype=dtype) / 8)

    def words(self, *shape: int) -> Array:
        vocabulary = np.array([f"word{number}" for number in range(1000)], object)
        return np.asarray(vocabulary[self.integers(0, 1000, *shape)])
