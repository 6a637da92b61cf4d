"""A model's own functions."""

import numpy as np
import pytest
from onnx import helper

import headrace as hr
from support import assert_same, parse

X = np.float32([-2, 3])
OPSETS = [helper.make_opsetid("", 21), helper.make_opsetid("example", 1)]


def function(overload, node, **options):
    return helper.make_function(
        "example", "F", ["i"], ["o"], [node], OPSETS, overload=overload, **options
    )


def call(overload, source="i", target="o"):
    return helper.make_node("F", [source], [target], domain="example", overload=overload)


def test_overloads_have_their_own_bodies_and_may_call_each_other():
    model = parse("g (float[2] x) => (a, b, c, d) {}")
    model.graph.node.extend(map(call, ["", "abs", "relu", "outer"], "xxxx", "abcd"))
    model.functions.extend(
        [
            function("", helper.make_node("Neg", ["i"], ["o"])),
            function("abs", helper.make_node("Abs", ["i"], ["o"])),
            function("relu", helper.make_node("Relu", ["i"], ["o"])),
            function("outer", call("abs")),
        ]
    )

    results = hr.load(model.SerializeToString()).run({"x": X})
    assert_same(np.stack(list(results.values())), np.float32([[2, -3], [2, 3], [0, 3], [2, 3]]))

    model.graph.node[0].overload = "absent"
    with pytest.raises(hr.UnsupportedError, match=r"example\.F"):
        hr.load(model.SerializeToString())


def test_a_call_with_an_attribute_that_the_function_lacks_is_refused():
    leaky = helper.make_node("LeakyRelu", ["i"], ["o"])
    leaky.attribute.add(name="alpha", ref_attr_name="slope", type=1)

    def load(attributes):
        model = parse(f"g (float[2] x) => (y) {{ y = example.F<{attributes}>(x) }}")
        model.functions.append(function("", leaky, attributes=["slope", "unused"]))
        return hr.load(model.SerializeToString())

    assert load("slope = 0.5, unused = 1, __line = 3").run({"x": X})["y"].tolist() == [-1, 3]
    with pytest.raises(hr.UnsupportedError, match="'slpoe'"):
        load("slpoe = 0.5")
