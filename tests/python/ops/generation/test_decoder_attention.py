"""The masks, shared buffers and beams of ONNX Runtime's attention operators, against itself."""

import numpy as np
import pytest

import headrace as hr
from reference import assert_close, check_against_reference, load_reference
from single_node import Random, check_node, feeds, node_model, run_node, type_number

ATTENTION = "com.microsoft.Attention"
MULTI_HEAD = "com.microsoft.MultiHeadAttention"
DECODER = "com.microsoft.DecoderMaskedMultiHeadAttention"


@pytest.fixture
def random():
    return Random()


def check_with_scores(op_type, calls, **attributes):
    """ONNX Runtime needs the type of that output declared."""
    model = node_model(op_type, calls[0], outputs=4, num_heads=2, **attributes)
    model.graph.output[3].type.tensor_type.elem_type = type_number(np.float32)
    check_against_reference(model, [feeds(call) for call in calls])


def projection(random, batch, length):
    return [random.floats(batch, length, 8), random.floats(8, 24) / 3, random.floats(24)]


def buffers(random, *rows, filled, capacity=7):
    """Keys and values of two heads. What lies past the filled rows is not defined, and so is 0."""
    result = random.floats(2, *rows, 2, capacity, 4)
    result[..., filled:, :] = 0
    return result


@pytest.mark.parametrize("unidirectional", [0, 1])
def test_each_kind_of_bounds_on_one_model(random, unidirectional):
    masks = [(3, [5, 3, 1]), (3, [5, 4, 9, 0, 2, 4]), (1, [4, 1]), (2, [5, 2, 0, 5, 10, 0, 5, 10])]
    calls = [[*projection(random, batch, 5), np.int32(mask)] for batch, mask in masks]
    check_node(ATTENTION, calls, num_heads=2, unidirectional=unidirectional, mask_filter_value=-9.0)


def test_lengths_with_the_offsets_of_packed_rows(random):
    calls = [
        [random.floats(2, 3, 8), *random.floats(2, 2, 5, 8), None, np.int32(mask)]
        for mask in ([4, 2, 0, 3, 6, 0, 5, 10], [1, 5])
    ]
    check_node(MULTI_HEAD, calls, num_heads=2)


def test_bounds_of_another_size_are_refused(random):
    with pytest.raises(hr.InputError, match="the lengths"):
        run_node(ATTENTION, *projection(random, 2, 5), np.int32([5, 5, 5]), num_heads=2)


@pytest.mark.parametrize("optimize", [False, True])
def test_attention_in_a_shared_buffer_equals_that_with_a_past(random, optimize):
    """ONNX Runtime has the buffer only on a GPU."""
    options = {"outputs": 2, "num_heads": 2, "unidirectional": 1}
    for filled, new in [(0, 4), (4, 1), (3, 4)]:
        buffer = buffers(random, 3, filled=filled)
        mask = random.integers(np.int32, 3, filled + new, low=0, high=3)
        mask[:, 0] = 1
        inputs = [*projection(random, 3, new), mask]

        plain = [*inputs, buffer[..., :filled, :].copy()]
        reference = load_reference(node_model(ATTENTION, plain, **options).SerializeToString())
        expected, present = reference.run(None, feeds(plain))

        shared = [*inputs, buffer, None, np.int32([filled])]
        model = node_model(ATTENTION, shared, past_present_share_buffer=1, **options)
        results = hr.load(model.SerializeToString(), optimize=optimize).run(feeds(shared))
        buffer[..., : filled + new, :] = present
        assert_close(results["y0"], expected)
        assert_close(results["y1"], buffer)


def decoder_step(random, filled, beams, has_masks):
    """In the order of DecoderMaskedMultiHeadAttention, for six rows."""
    mask = random.integers(np.int32, 6, filled + 1, low=0, high=1)
    mask[:, -1] = 1
    masks = [mask, random.floats(1, 2, 1, filled + 1)] if has_masks else [None, None]

    search = [None, None]
    if beams:
        indirection = random.integers(np.int32, 6 // beams, beams, 7, low=0, high=beams - 1)
        search = [np.int32([beams]), indirection]

    past = [*buffers(random, 6, filled=filled), np.int32([filled])]
    return [*random.floats(3, 6, 1, 8), *masks, *past, *search, random.floats(24)]


@pytest.mark.parametrize("has_masks", [False, True])
@pytest.mark.parametrize("beams", [None, 1, 3])
def test_a_decoder_step(random, beams, has_masks):
    calls = [decoder_step(random, filled, beams, has_masks) for filled in (1, 4, 6)]
    check_with_scores(DECODER, calls, past_present_share_buffer=1, output_qk=1)


@pytest.mark.parametrize("beams", [1, 2])
def test_multi_head_attention_follows_beams(random, beams):
    steps = [decoder_step(random, filled, beams, False) for filled in (2, 5)]
    calls = [[*step[:3], step[10], *step[3:8], step[9]] for step in steps]
    check_node(MULTI_HEAD, calls, outputs=3, num_heads=2)


def test_a_decoder_step_across_to_an_encoder(random):
    calls = [
        [random.floats(2, 1, 8), *random.floats(2, 2, 2, 4, 4), np.int32([[1, 1, 0, 0], row])]
        for row in ([1, 1, 1, 1], [0, 1, 0, 1])
    ]
    check_node(DECODER, calls, num_heads=2, scale=1.0)


def test_the_scores_as_an_output(random):
    calls = [[*random.floats(3, 2, length, 8)] for length in (1, 5)]
    check_with_scores(MULTI_HEAD, calls)


@pytest.mark.parametrize("beam", [-1, 3])
def test_a_beam_that_does_not_exist_is_refused(random, beam):
    inputs = decoder_step(random, 3, 3, False)
    inputs[9][0, 2, 0] = beam
    with pytest.raises(hr.InputError, match="outside the range"):
        run_node(DECODER, *inputs, outputs=3, num_heads=2, past_present_share_buffer=1)
