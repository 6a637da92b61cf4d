"""ONNX's own node cases, which the onnx package generates, through `headrace.backend`.

Each passes, or is listed with its reason in conformance_exceptions.txt.
"""

import copy
from fnmatch import fnmatch

import onnx
import pytest
from onnx import numpy_helper

import headrace as hr
import headrace.backend
from conformance import CASES, EXCEPTIONS, assert_matches, has_values_to_compare, listed_as
from placements import check_placement_changes_no_bits
from support import assert_same_results


@pytest.mark.parametrize("name", CASES)
def test_node_case(name):
    case = CASES[name]
    if listed_as(name) == "refused":
        with pytest.raises(hr.UnsupportedError):
            headrace.backend.prepare(case.model)
        return

    for optimize in (True, False):
        results = headrace.backend.prepare(case.model, optimize=optimize).run(case.inputs)
        assert_matches(
            results, case.outputs, case, values=has_values_to_compare(name, optimize=optimize)
        )


@pytest.mark.parametrize("name", [name for name in CASES if listed_as(name) != "refused"])
def test_node_case_on_streams_and_on_a_device(name):
    model = copy.deepcopy(CASES[name].model)

    # Without a seed, two models draw different numbers.
    for node in model.graph.node:
        if node.op_type in ("Bernoulli", "RandomUniformLike"):
            others = [attribute for attribute in node.attribute if attribute.name != "seed"]
            del node.attribute[:]
            node.attribute.extend([*others, onnx.helper.make_attribute("seed", 1.0)])
    check_placement_changes_no_bits(model, [CASES[name].feeds])


def with_constant_operands(model, inputs):
    """Makes all inputs but the first constants, so that rules know them at load."""
    model = copy.deepcopy(model)
    for declared, value in list(zip(model.graph.input, inputs, strict=True))[1:]:
        model.graph.initializer.append(numpy_helper.from_array(value, declared.name))
        model.graph.input.remove(declared)
    return model


def count_axes_that_slice_alike(model, inputs):
    """Cuts the last node's result into single indices, along each axis that its rule links."""
    feeds = {declared.name: inputs[index] for index, declared in enumerate(model.graph.input)}
    reference = hr.load(model.SerializeToString(), slicing=False)

    count = 0
    for axis in range(len(model.graph.output[0].type.tensor_type.shape.dim)):
        stated = copy.deepcopy(model)
        stated.graph.node[-1].attribute.append(
            onnx.helper.make_attribute("headrace.slice_axis", axis)
        )
        try:
            sliced = hr.load(stated.SerializeToString(), slicing=(1, 2))
        except hr.ModelError as error:
            if "cannot be sliced" not in str(error):
                raise
            continue

        assert_same_results(sliced, reference, feeds)
        count += any(region.slice_count > 1 for region in sliced.plan(feeds).regions)
    return count


def test_every_axis_that_a_rule_links_gives_the_same_bits_in_slices():
    count = 0
    for name, (model, inputs, *_) in CASES.items():
        kinds = {
            value.type.WhichOneof("value") for value in [*model.graph.input, *model.graph.output]
        }
        if listed_as(name) in ("refused", "random") or kinds != {"tensor_type"}:
            continue

        try:
            count += count_axes_that_slice_alike(model, inputs)
            count += count_axes_that_slice_alike(with_constant_operands(model, inputs), inputs)
        except AssertionError as error:
            raise AssertionError(name) from error

    assert count > 2000


def test_every_exception_names_a_case():
    assert [line for line in EXCEPTIONS if not any(fnmatch(name, line[1]) for name in CASES)] == []
