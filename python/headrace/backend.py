"""Headrace behind the standard `onnx.backend` interface. It needs the `onnx` package.

outputs = headrace.backend.prepare(model).run([x])
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx.backend.base import Backend, BackendRep, namedtupledict

from headrace import InputError, Model, UnsupportedError, load

__all__ = [
    "HeadraceBackend",
    "PreparedModel",
    "is_compatible",
    "prepare",
    "run_model",
    "run_node",
    "supports_device",
]


class PreparedModel(BackendRep):
    """A loaded model that takes its inputs by position or by name."""

    def __init__(self, model: Model, graph: onnx.GraphProto) -> None:
        self.model = model

        # Inputs that have a default come last, so that a short list leaves them alone.
        required = [value.name for value in model.inputs]
        self._names = list(dict.fromkeys(required + [value.name for value in graph.input]))
        self._results = namedtupledict("Outputs", [value.name for value in model.outputs])

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        if not isinstance(inputs, Mapping):
            values = inputs if isinstance(inputs, list | tuple) else [inputs]
            if len(values) > len(self._names):
                raise InputError(f"the model takes {len(self._names)} inputs, not {len(values)}")
            inputs = dict(zip(self._names, values, strict=False))

        return self._results(*self.model.run(inputs).values())


class HeadraceBackend(Backend):
    """Keyword arguments are those of `headrace.load`; others are ignored, as the interface asks."""

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0] == "CPU"

    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
        try:
            cls.prepare(model, device, **kwargs)
        except UnsupportedError:
            return False
        return True

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> PreparedModel:
        if not cls.supports_device(device):
            raise UnsupportedError(f"the device '{device}' is not supported")

        options = {
            name: kwargs[name] for name in ("threads", "optimize", "streams") if name in kwargs
        }
        return PreparedModel(load(model.SerializeToString(), **options), model.graph)

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[tuple[np.dtype[Any], tuple[int, ...]]] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        arrays = dict(zip(filter(None, node.input), map(np.asarray, inputs), strict=True))
        declared = [
            onnx.helper.make_tensor_value_info(
                name, onnx.helper.np_dtype_to_tensor_dtype(array.dtype), array.shape
            )
            for name, array in arrays.items()
        ]
        results = [onnx.ValueInfoProto(name=name) for name in node.output if name]

        version = kwargs.get("opset_version", 1 if node.domain else onnx.defs.onnx_opset_version())
        model = onnx.helper.make_model(
            onnx.helper.make_graph([node], "node", declared, results),
            opset_imports=[onnx.helper.make_opsetid(node.domain, version)],
        )
        return cls.prepare(model, device, **kwargs).run(arrays)


is_compatible = HeadraceBackend.is_compatible
prepare = HeadraceBackend.prepare
run_model = HeadraceBackend.run_model
run_node = HeadraceBackend.run_node
supports_device = HeadraceBackend.supports_device
