"""Drawn nodes against ONNX Runtime, with its rewrites off, and ONNX's reference evaluator.

Each of those has faults, so a result must agree with one of them. HEADRACE_DRAWS sets how many
nodes are drawn for each operator.
"""

import os
import zlib

import numpy as np
import onnx
import pytest
from onnx import helper

import headrace as hr
from awkward_data import awkward
from conformance import CASES, listed_as
from drawn_nodes import Draw, choices_for
from node_recipes import RECIPES
from witnesses import attributes_of, with_attributes, witnesses

DRAWS = int(os.environ.get("HEADRACE_DRAWS", "12"))


def agrees(actual, expected):
    """Floats may also be off by a small share of the largest, since sums cancel."""
    if actual.shape != expected.shape:
        return False
    if actual.dtype.kind in "biuO":
        return np.array_equal(actual, expected)

    tolerance = {2: 2e-3, 4: 1e-4, 8: 1e-6}.get(actual.itemsize, 0)
    with np.errstate(all="ignore"):
        actual, expected = actual.astype(float), expected.astype(actual.dtype).astype(float)
    largest = abs(expected[np.isfinite(expected)]).max(initial=0.1)
    return np.allclose(actual, expected, tolerance, largest * tolerance / 10, equal_nan=True)


def all_agree(actual, expected):
    return len(actual) == len(expected) and all(map(agrees, actual, expected))


def check(model, feeds, expected, label):
    """Whether a peer could say."""
    if not expected:
        return False

    for optimize in (True, False):
        actual = list(hr.load(model.SerializeToString(), optimize=optimize).run(feeds).values())
        assert any(all_agree(actual, outputs) for outputs in expected.values()), (
            f"{label}: opset {model.opset_import[0].version}, "
            f"{helper.printable_node(model.graph.node[0])}\n{feeds}\n{actual}\n{expected}"
        )

        typed = expected.get("by_onnx_runtime", actual)
        assert [output.dtype for output in actual] == [output.dtype for output in typed], label
    return True


def seeded(name, index):
    return np.random.default_rng([zlib.crc32(name.encode()), index])


@pytest.mark.parametrize("operator", sorted(RECIPES))
def test_drawn_nodes(operator):
    checked = 0
    for index in range(DRAWS):
        model, feeds = RECIPES[operator](Draw(seeded(operator, index), operator))
        checked += check(model, feeds, witnesses(model, feeds), f"draw {index}")
    assert checked > DRAWS / 2


def is_plain_node(name):
    model, inputs, outputs, *_ = CASES[name]
    are_arrays = all(isinstance(value, np.ndarray) for value in [*inputs, *outputs])
    return len(model.graph.node) == 1 and are_arrays and listed_as(name) in (None, "faulty")


def cases_by_operator():
    cases = {}
    for name in filter(is_plain_node, CASES):
        (node,) = CASES[name].model.graph.node
        if node.op_type not in RECIPES and not node.domain:
            cases.setdefault(node.op_type, []).append(CASES[name])
    return cases


OTHER_OPERATORS = cases_by_operator()


def varied(case, random):
    """The case with other data in its first input, and with some attributes drawn anew."""
    (node,) = case.model.graph.node
    schema = onnx.defs.get_schema(node.op_type, case.model.opset_import[0].version)

    attributes = attributes_of(node)
    for name in schema.attributes:
        if (choices := choices_for(schema, name)) and random.random() < 0.5:
            attributes[name] = choices[random.integers(len(choices))]

    model, feeds = with_attributes(case.model, attributes), case.feeds
    for output in model.graph.output:
        output.ClearField("type")
    for name, array in list(feeds.items())[:1]:
        if array.dtype == np.float32 and array.ndim > 0:
            feeds[name] = awkward(random, array.shape)
    return model, feeds


@pytest.mark.parametrize("operator", sorted(OTHER_OPERATORS))
def test_varied_cases(operator):
    """For the operators with no recipe, whose shapes then come from ONNX's own cases."""
    cases = OTHER_OPERATORS[operator]
    checked = 0
    for index in range(DRAWS):
        random = seeded(operator, index)
        model, feeds = varied(cases[random.integers(len(cases))], random)
        checked += check(model, feeds, witnesses(model, feeds), f"draw {index}")
    assert checked > DRAWS / 2
