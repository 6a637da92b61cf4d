"""Finds the first node that the engines disagree on when both are given the same inputs."""

import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import external_data_helper

from headrace.onnxruntime._compare.difference import difference
from headrace.onnxruntime._options import SessionOptions
from headrace.onnxruntime._session import InferenceSession
from headrace.onnxruntime._values import holds_maps

# Runs a serialized model on ONNX Runtime, as it is written, and returns all of its outputs.
Reference = Callable[[bytes, Mapping[str, Any]], list[Any]]


def blame(
    source: str | os.PathLike[str] | bytes,
    feed: Mapping[str, Any],
    options: SessionOptions,
    reference: Reference,
) -> str:
    """A sentence that names the node. A Loop or an If counts as one."""
    model = _as_loaded(source, options)
    graph = model.graph
    values = {**feed, **_all_values(model, feed, reference)}

    # A node's own model lacks the other initializers.
    plain = SessionOptions(
        intra_op_num_threads=options.intra_op_num_threads,
        graph_optimization_level=options.graph_optimization_level,
    )
    plain._native.entries = options._native.entries

    # ONNX Runtime takes nodes in any order, and the first is the one that is computed first.
    weights = {tensor.name: tensor for tensor in graph.initializer if tensor.name not in feed}
    for node in _in_order(graph):
        needed = dict.fromkeys(_names_read(node))
        inputs = {name: values[name] for name in needed if values.get(name) is not None}
        outputs = [name for name in node.output if name]

        alone = onnx.helper.make_graph(
            [node],
            "alone",
            [_declared(name, value) for name, value in inputs.items()],
            [_declared(name, values[name]) for name in outputs],
            [weights[name] for name in needed if name in weights],
        )
        small = onnx.helper.make_model(
            alone,
            ir_version=model.ir_version,
            opset_imports=model.opset_import,
            functions=model.functions,
        )
        results = InferenceSession(small.SerializeToString(), plain).run(outputs, inputs)

        for name, result in zip(outputs, results, strict=True):
            if (found := difference(result, values[name])).is_too_large:
                title = f"{node.name!r} ({node.op_type})" if node.name else node.op_type
                return f"the first node that differs is {title}, by {found.size:.1e} in {name!r}"

    return "no node differs on its own: rounding adds up, or one engine's rewrites are at fault"


def _as_loaded(source: str | os.PathLike[str] | bytes, options: SessionOptions) -> onnx.ModelProto:
    """The model with all its weights inside, those from the options too."""
    if isinstance(source, bytes):
        model, folder = onnx.load_from_string(source), Path()
    else:
        model, folder = onnx.load(source, load_external_data=False), Path(source).parent

    arrays = options._added("external_initializer") | options._added("initializer")
    files = {Path(name): data for name, data in options._added("external_file").items()}

    for tensor in _initializers(model.graph):
        if tensor.name in arrays:
            tensor.CopyFrom(onnx.numpy_helper.from_array(arrays[tensor.name], tensor.name))
        elif external_data_helper.uses_external_data(tensor):
            place = external_data_helper.ExternalDataInfo(tensor)
            if (data := files.get(Path(place.location))) is not None:
                tensor.raw_data = data[place.offset :][: place.length or None].tobytes()
                tensor.ClearField("data_location")
                tensor.ClearField("external_data")

    chosen = options._native.entries.get("session.model_external_initializers_file_folder_path")
    external_data_helper.load_external_data_for_model(model, chosen or str(folder))
    return model


def _initializers(graph: onnx.GraphProto) -> Iterator[onnx.TensorProto]:
    yield from graph.initializer
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from _initializers(attribute.g)


def _all_values(
    model: onnx.ModelProto, feed: Mapping[str, Any], reference: Reference
) -> dict[str, Any]:
    """Makes each node's results outputs of the model, and has ONNX Runtime compute them."""
    outputs = model.graph.output
    known = {value.name for value in outputs}

    for node in model.graph.node:
        outputs.extend(
            onnx.ValueInfoProto(name=name) for name in node.output if name and name not in known
        )

    results = reference(model.SerializeToString(), feed)
    return {value.name: result for value, result in zip(outputs, results, strict=True)}


def _in_order(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    """The file's order, but for nodes that come before what they read."""
    waiting = list(graph.node)
    pending = {name for node in waiting for name in node.output if name}

    while waiting:
        later = []
        for node in waiting:
            if pending.isdisjoint(_names_read(node)):
                pending.difference_update(node.output)
                yield node
            else:
                later.append(node)

        if len(later) == len(waiting):
            raise ValueError("the graph has a cycle")
        waiting = later


def _names_read(node: onnx.NodeProto) -> Iterator[str]:
    """With those that its subgraphs take from outside."""
    yield from filter(None, node.input)

    for body in (attribute.g for attribute in node.attribute if attribute.HasField("g")):
        own = {value.name for value in [*body.input, *body.initializer]}
        own.update(name for inner in body.node for name in inner.output)

        read = [name for inner in body.node for name in _names_read(inner)]
        read += [value.name for value in body.output]
        yield from (name for name in read if name not in own)


def _declared(name: str, value: Any) -> onnx.ValueInfoProto:
    if isinstance(value, np.ndarray):
        element_type = onnx.helper.np_dtype_to_tensor_dtype(value.dtype)
        return onnx.helper.make_tensor_value_info(name, element_type, value.shape)

    if isinstance(value, dict) and value:
        keys = (
            onnx.TensorProto.STRING
            if isinstance(next(iter(value)), str)
            else onnx.TensorProto.INT64
        )
        values = onnx.helper.make_tensor_type_proto(onnx.TensorProto.FLOAT, [])
        return onnx.helper.make_value_info(name, onnx.helper.make_map_type_proto(keys, values))

    if isinstance(value, list) and value and not holds_maps(value):
        element_type = onnx.helper.np_dtype_to_tensor_dtype(value[0].dtype)
        return onnx.helper.make_tensor_sequence_value_info(name, element_type, None)
    return onnx.ValueInfoProto(name=name)
