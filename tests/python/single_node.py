"""Models of one node, for tests of one operator."""

import numpy as np
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

import headrace as hr
from reference import assert_close, check_against_reference


def type_number(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def node_model(
    op_type, inputs, *, opset=23, version=1, outputs=1, constants=(), extra=None, **attributes
):
    """Inputs are arrays or None. All sizes are open, but for those at the indices `constants`.
    `version` is that of another domain. `extra` is for attributes with these options' names."""
    attributes |= extra or {}
    domain, _, op_type = op_type.rpartition(".")
    names = ["" if array is None else f"x{index}" for index, array in enumerate(inputs)]
    results = [f"y{index}" for index in range(outputs)]

    given = [(index, array) for index, array in enumerate(inputs) if array is not None]
    graph = helper.make_graph(
        [helper.make_node(op_type, names, results, domain=domain, **attributes)],
        op_type,
        [
            helper.make_tensor_value_info(names[i], type_number(array.dtype), [None] * array.ndim)
            for i, array in given
            if i not in constants
        ],
        [helper.make_empty_tensor_value_info(name) for name in results],
        [numpy_helper.from_array(array, names[i]) for i, array in given if i in constants],
    )
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
    if domain not in ("", "com.microsoft"):
        opsets.append(helper.make_opsetid(domain, version))
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def feeds(inputs, constants=()):
    return {
        f"x{index}": np.asarray(array)
        for index, array in enumerate(inputs)
        if array is not None and index not in constants
    }


def run_node(op_type, *inputs, **options):
    """The first output."""
    model = hr.load(node_model(op_type, inputs, **options).SerializeToString())
    return model.run(feeds(inputs, options.get("constants", ())))["y0"]


def check_node(op_type, calls, **options):
    """Compares with ONNX Runtime on each list of inputs, in turn, on one loaded model."""
    model = node_model(op_type, calls[0], **options)
    check_against_reference(model, [feeds(call, options.get("constants", ())) for call in calls])


def check_by_standard(op_type, calls, *, opset=29, compare=assert_close, **options):
    """The same against ONNX's reference evaluator, for what ONNX Runtime lacks."""
    model = node_model(op_type, calls[0], opset=opset, **options)
    engines = [hr.load(model.SerializeToString(), optimize=optimize) for optimize in (True, False)]

    for call in calls:
        inputs = feeds(call, options.get("constants", ()))
        with np.errstate(all="ignore"):
            expected = ReferenceEvaluator(model).run(None, inputs)
        for engine in engines:
            for actual, wanted in zip(engine.run(inputs).values(), expected, strict=True):
                compare(actual, np.asarray(wanted))


class Random:
    def __init__(self):
        self.generator = np.random.default_rng(0)

    def floats(self, *shape, dtype=np.float32):
        return self.generator.standard_normal(shape).astype(dtype)

    def scales(self, *shape):
        return self.generator.uniform(0.01, 0.1, shape).astype(np.float32)

    def integers(self, dtype, *shape, low=None, high=None):
        low = np.iinfo(dtype).min if low is None else low
        high = np.iinfo(dtype).max if high is None else high
        return self.generator.integers(low, high, shape, dtype, endpoint=True)
