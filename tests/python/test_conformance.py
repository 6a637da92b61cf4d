"""ONNX's own node cases, which ship in the onnx package, through `headrace.backend`.

Each passes, or is listed with its reason in conformance_exceptions.txt.
"""

import copy
from fnmatch import fnmatch

import onnx
import pytest
from onnx import numpy_helper

import headrace as hr
import headrace.backend
from conformance import CASES, EXCEPTIONS, FOLDER, assert_matches, listed_as, read_values
from placements import check_placement_changes_no_bits
from support import assert_same_results


@pytest.mark.parametrize("case", CASES)
def test_node_case(case):
    model = onnx.load(FOLDER / case / "model.onnx")
    if listed_as(case) == "refused":
        with pytest.raises(hr.UnsupportedError):
            headrace.backend.prepare(model)
        return

    for optimize in (True, False):
        prepared = headrace.backend.prepare(model, optimize=optimize)
        for folder in (FOLDER / case).glob("test_data_set_*"):
            results = prepared.run(read_values(folder, "input", model.graph.input))
            expected = read_values(folder, "output", model.graph.output)
            assert_matches(results, expected, values=listed_as(case) is None)


@pytest.mark.parametrize("case", [case for case in CASES if listed_as(case) != "refused"])
def test_node_case_on_streams_and_on_a_device(case):
    model = onnx.load(FOLDER / case / "model.onnx")
    names = [declared.name for declared in model.graph.input]
    calls = [
        dict(zip(names, read_values(folder, "input", model.graph.input), strict=True))
        for folder in (FOLDER / case).glob("test_data_set_*")
    ]

    # Without a seed, two models draw different numbers.
    for node in model.graph.node:
        if node.op_type in ("Bernoulli", "RandomUniformLike"):
            others = [attribute for attribute in node.attribute if attribute.name != "seed"]
            del node.attribute[:]
            node.attribute.extend([*others, onnx.helper.make_attribute("seed", 1.0)])
    check_placement_changes_no_bits(model, calls)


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
    for case in CASES:
        model = onnx.load(FOLDER / case / "model.onnx")
        kinds = {
            value.type.WhichOneof("value") for value in [*model.graph.input, *model.graph.output]
        }
        if listed_as(case) in ("refused", "random") or kinds != {"tensor_type"}:
            continue

        inputs = read_values(FOLDER / case / "test_data_set_0", "input", model.graph.input)
        try:
            count += count_axes_that_slice_alike(model, inputs)
            count += count_axes_that_slice_alike(with_constant_operands(model, inputs), inputs)
        except AssertionError as error:
            raise AssertionError(case) from error

    assert count > 2000


def test_every_exception_names_a_case():
    assert [line for line in EXCEPTIONS if not any(fnmatch(case, line[1]) for case in CASES)] == []
