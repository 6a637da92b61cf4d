"""Draws one node of an operator: its opset, attributes, shapes and data.

A recipe gives the inputs, and those attributes that must fit them. Every other attribute of the
schema is then drawn from `CHOICES`, or left to its default.
"""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from awkward_data import awkward

OLDEST_OPSET = 7

FLAG = [0, 1]
FLAGS = """
    align_corners allowzero antialias ceil_mode center_point_box count_include_pad detect_negative
    detect_positive exclude_outside exclusive input_forget interleaved inverse is_causal keepdims
    largest linear_before_reset noop_with_empty_axes onesided periodic reverse saturate
    select_last_index storage_order upper
"""

# By an attribute's name, or by the operator's and the attribute's.
CHOICES = {
    **dict.fromkeys(FLAGS.split(), FLAG),
    "alpha": [0.25, 0.5, 1.0, 2.0],
    "approximate": ["none", "tanh"],
    "beta": [0.25, 0.5, 1.0],
    "bias": [0.5, 2.0],
    "clip": [0.5, 3.0],
    "cubic_coeff_a": [-0.5, -0.75],
    "epsilon": [1e-5, 1e-2],
    "extrapolation_value": [0.0, 7.0],
    "gamma": [0.5, 3.0],
    "ignore_index": [-1, 0, 1],
    "lambd": [0.5, 1.5],
    "momentum": [0.5, 0.9],
    "nearest_mode": ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"],
    "output_datatype": [1, 11],
    "output_height": [1, 3],
    "output_width": [2, 5],
    "p": [1, 2],
    "padding_mode": ["zeros", "border", "reflection"],
    "qk_matmul_output_mode": [0, 1, 2, 3],
    "left_window_size": [-1, 0, 2],
    "right_window_size": [-1, 0, 2],
    "round_mode": ["up", "down", "nearest"],
    "sampling_ratio": [0, 2],
    "scale": [0.25, 1.0],
    "softcap": [0.0, 2.0],
    "softmax_precision": [1, 11],
    "spatial": [1],
    "spatial_scale": [0.5, 1.0],
    "stash_type": [1],
    "Dropout.ratio": [0.0, 0.5],
    "Dropout.seed": [1],
    "DepthToSpace.mode": ["DCR", "CRD"],
    "SpaceToDepth.mode": ["DCR", "CRD"],
    "RoiAlign.coordinate_transformation_mode": ["half_pixel", "output_half_pixel"],
    "NegativeLogLikelihoodLoss.reduction": ["none", "sum", "mean"],
    "SoftmaxCrossEntropyLoss.reduction": ["none", "sum", "mean"],
    "Shape.start": [-5, -1, 0, 1],
    "Shape.end": [-1, 1, 2, 9],
    "EyeLike.k": [-2, 0, 1],
    "EyeLike.dtype": [1, 7],
    "Unique.sorted": FLAG,
    # Any order would be right without it.
    "TopK.sorted": [1],
}


def choices_for(schema, name):
    return CHOICES.get(f"{schema.name}.{name}", CHOICES.get(name))


def opsets_of(operator):
    """The first opset of each of its versions."""
    return sorted(
        {
            max(schema.since_version, OLDEST_OPSET)
            for schema in onnx.defs.get_all_schemas_with_history()
            if (schema.domain, schema.name) == ("", operator) and not schema.deprecated
        }
    )


class Draw:
    def __init__(self, random, operator):
        self.random = random
        self.opset = self.pick(opsets_of(operator))
        self.schema = onnx.defs.get_schema(operator, self.opset)

    def pick(self, choices):
        return choices[self.random.integers(len(choices))]

    def maybe(self, value):
        return value if self.random.random() < 0.5 else None

    def integer(self, low, high):
        """Both ends are included."""
        return int(self.random.integers(low, high + 1))

    def integers(self, low, high, count):
        return [self.integer(low, high) for _ in range(count)]

    def shape(self, least_rank=1, most_rank=4):
        """One axis is often longer than a vector."""
        shape = self.integers(1, 4, self.integer(least_rank, most_rank))
        if shape:
            shape[self.integer(0, len(shape) - 1)] += self.pick([0, 0, 13, 70])
        return shape

    def broadcasting(self, shape):
        """A shape that broadcasts to that one."""
        return [self.pick([1, size, size]) for size in shape[self.integer(0, len(shape)) :]]

    def axis(self, rank):
        return self.integer(-rank if self.opset >= 11 else 0, rank - 1)

    def axes(self, rank):
        axes = self.random.permutation(rank)[: self.integer(1, rank)].tolist()
        return [axis - self.pick([0, rank]) if self.opset >= 11 else axis for axis in axes]

    def data(self, shape, dtype=np.float32):
        return awkward(self.random, shape, dtype)

    def weights(self, *shape):
        """Mostly as training leaves them."""
        trained = (self.random.standard_normal(shape) / 2).astype(np.float32)
        return self.pick([trained, trained, self.data(shape).clip(-3, 3)])

    def indices(self, size, shape):
        return self.random.integers(-size if self.opset >= 11 else 0, size, shape)

    def dtype(self):
        """One of those that the first input may have."""
        formal = self.schema.inputs[0]
        allowed = [
            dtype
            for name, dtype in [
                *[("float", np.float32)] * 4,
                ("double", np.float64),
                ("float16", np.float16),
                ("int32", np.int32),
                ("int64", np.int64),
                ("bool", np.bool_),
            ]
            if f"tensor({name})" in formal.types
        ]
        return self.pick(allowed)

    def node(self, *inputs, outputs=1, **named):
        """Each of `named` is an attribute or an input, as this version of the schema has it. None
        leaves it out, and so does a version that lacks it."""
        inputs = list(inputs)
        formal_names = [formal.name for formal in self.schema.inputs]
        attributes = {}

        for name, value in named.items():
            if value is not None and name in self.schema.attributes:
                is_array = isinstance(value, np.ndarray)
                attributes[name] = value.tolist() if is_array else value
            elif value is not None and name in formal_names:
                index = formal_names.index(name)
                inputs += [None] * (index + 1 - len(inputs))
                inputs[index] = value

        for name, formal in self.schema.attributes.items():
            if name not in named:
                choices = choices_for(self.schema, name)
                assert choices, f"nothing draws the attribute {name} of {self.schema.name}"
                if formal.required or self.random.random() < 0.7:
                    attributes[name] = self.pick(choices)

        return self.model(inputs, min(outputs, self.schema.max_output), attributes)

    def model(self, inputs, output_count, attributes):
        """The model and its feeds. All inputs but the first are constants, or none is."""
        while inputs[-1] is None:
            inputs = inputs[:-1]

        names = ["" if value is None else f"x{index}" for index, value in enumerate(inputs)]
        arrays = {
            name: np.asarray(value) for name, value in zip(names, inputs, strict=True) if name
        }
        feeds = self.pick([arrays, {"x0": arrays["x0"]}])
        is_open = self.pick([False, True])

        results = [f"y{index}" for index in range(output_count)]
        graph = helper.make_graph(
            [helper.make_node(self.schema.name, names, results, **attributes)],
            "drawn",
            [
                helper.make_tensor_value_info(
                    name,
                    helper.np_dtype_to_tensor_dtype(array.dtype),
                    [None] * array.ndim if is_open and array.dtype != np.int64 else array.shape,
                )
                for name, array in feeds.items()
            ],
            [helper.make_empty_tensor_value_info(name) for name in results],
            [numpy_helper.from_array(arrays[name], name) for name in arrays if name not in feeds],
        )
        opsets = [helper.make_opsetid("", self.opset)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10), feeds
