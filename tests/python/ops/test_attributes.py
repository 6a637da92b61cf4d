"""An attribute that no code reads is an error, and every one that ONNX defines is read."""

import copy

import numpy as np
import onnx
import pytest
from onnx import helper

import headrace as hr
from conformance import CASES, listed_as
from single_node import node_model
from support import load

X = np.float32([-2, 4])


@pytest.mark.parametrize(
    ("operator", "inputs", "attribute"),
    [
        ("LeakyRelu", [X], {"alpah": 0.5}),
        ("Relu", [X], {"alpha": 0.5}),
        ("Softmax", [X], {"axes": [0]}),
        ("Identity", [X], {"note": "text"}),
        ("Conv", [X[None, None], X[None, None]], {"output_padding": [1]}),
        ("com.microsoft.Gelu", [X], {"approximate": "tanh"}),
        ("Relu", [X], {"headrace.slice_axes": 0}),
    ],
)
@pytest.mark.parametrize("optimize", [False, True])
def test_an_unknown_attribute_is_named(operator, inputs, attribute, optimize):
    model = node_model(operator, inputs, **attribute).SerializeToString()
    with pytest.raises(hr.UnsupportedError, match=f"attribute '{next(iter(attribute))}'"):
        hr.load(model, optimize=optimize)


def test_each_of_two_equal_nodes_reads_its_attributes():
    model = load("""g (float[2] x, float[2] y) => (float[2] a, float[2] b) {
        a = Softmax<axis = 0>(x)
        b = Softmax<axis = 0>(y) }""")
    assert model.run({"x": X * 0, "y": X * 0})["b"].tolist() == [0.5, 0.5]


def test_a_node_in_a_subgraph_is_checked_and_so_is_a_subgraph_itself():
    branch = "{} = g () => (float[2] z) {{ z = LeakyRelu<{} = 0.5>(x) }}"
    branches = [branch.format("then_branch", "alpha"), branch.format("else_branch", "alpha")]

    for name, graphs in [
        ("alpah", [branches[0], branch.format("else_branch", "alpah")]),
        ("elif_branch", [*branches, branch.format("elif_branch", "alpha")]),
    ]:
        with pytest.raises(hr.UnsupportedError, match=name):
            load(f"g (bool c, float[2] x) => (float[2] y) {{ y = If<{', '.join(graphs)}>(c) }}")


def test_the_annotations_of_tools_are_left_alone():
    model = node_model("Neg", [X], __source="line 3")
    assert hr.load(model.SerializeToString()).run({"x0": X})["y0"].tolist() == [2, -4]


def test_a_mocked_node_keeps_its_attributes():
    model = node_model("LeakyRelu", [X], alpah=0.5).SerializeToString()
    for mock in (True, hr.Mock(override=True)):
        with pytest.warns(hr.MockWarning, match="LeakyRelu"):
            assert hr.load(model, mock=mock).run({"x0": X})["y0"].shape == X.shape


def with_defaults_spelled_out(model):
    model = copy.deepcopy(model)
    opsets = {opset.domain: opset.version for opset in model.opset_import}

    for node in model.graph.node:
        schema = onnx.defs.get_schema(node.op_type, opsets[node.domain], node.domain)
        given = {attribute.name for attribute in node.attribute}
        node.attribute.extend(
            helper.make_attribute(name, helper.get_attribute_value(formal.default_value))
            for name, formal in schema.attributes.items()
            if name not in given and formal.default_value.type != onnx.AttributeProto.UNDEFINED
        )
    return model


def test_every_default_may_be_spelled_out():
    refusals = {}
    for name, case in CASES.items():
        if listed_as(name) != "refused" and len(case.model.graph.node) == 1:
            try:
                hr.load(with_defaults_spelled_out(case.model).SerializeToString())
            except hr.Error as error:
                refusals[str(error).partition(": ")[2]] = name
    assert refusals == {}
