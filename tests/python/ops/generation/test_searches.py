"""BeamSearch, GreedySearch, Sampling and WhisperBeamSearch, against ONNX Runtime."""

import numpy as np
import pytest

import headrace as hr
from generators import END, FIRST_TIMESTAMP, PAD, START, VOCABULARY, generator, gpt, with_encoder
from placements import check_placement_changes_no_bits
from reference import Comparison, assert_close, load_reference
from single_node import Random

SCORED = ("sequences", "sequences_scores")


@pytest.fixture
def random():
    return Random()


def request(input_ids, **others):
    """Numbers become vectors of one element."""
    call = {"input_ids": input_ids, "max_length": 14, "min_length": 0} | others
    types = {int: np.int32, float: np.float32}
    return {
        name: np.array([value], types[type(value)]) if type(value) in types else value
        for name, value in call.items()
    }


def beams(input_ids, count=3, **others):
    usual = {"num_beams": count, "num_return_sequences": count, "length_penalty": 1.0}
    return request(input_ids, **usual | others)


def prompts(random, samples, length):
    """Later samples are padded on the left."""
    tokens = random.integers(np.int32, samples, length, low=1, high=VOCABULARY - 1)
    tokens[np.arange(length) < np.arange(samples)[:, None] % length] = PAD
    return tokens


def allowed(random, *shape):
    return random.integers(np.int32, *shape, VOCABULARY, low=0, high=3).clip(0, 1)


def pad_what_is_unwritten(expected, prompt_length, actual):
    """Once all samples have ended, ONNX Runtime leaves the rest of its output uninitialized. The
    step at which they did has only pad tokens, in both."""
    is_over = (actual[:, prompt_length:] == PAD).all(axis=0)
    ended = np.flatnonzero(np.logical_and.accumulate(is_over[::-1])[::-1])
    expected[:, prompt_length + ended[1:]] = PAD


def check(op_type, calls, outputs=("sequences",), **attributes):
    comparison = Comparison(generator(op_type, calls[0], outputs, **attributes).SerializeToString())
    for call in calls:
        for name, actual, expected in comparison.outputs(call):
            if not op_type.endswith("BeamSearch"):
                pad_what_is_unwritten(expected, call["input_ids"].shape[1], actual)
            assert_close(actual, expected, name)


def run(op_type, call, outputs=("sequences",), **attributes):
    return hr.load(generator(op_type, call, outputs, **attributes).SerializeToString()).run(call)


def searches(random):
    return [
        beams(prompts(random, samples, length), count, length_penalty=penalty)
        for samples, length in [(1, 1), (1, 13), (4, 3), (6, 5)]
        for count, penalty in [(1, 1.0), (2, 0.0), (3, 2.0), (5, 0.7)]
    ]


@pytest.mark.parametrize("first", [{}, {"init_decoder": gpt()}])
def test_beam_search_with_a_decoder(random, first):
    check("BeamSearch", searches(random), SCORED, decoder=gpt(), early_stopping=1, **first)


def test_a_sample_goes_on_while_its_own_beams_may_improve(random):
    """In a batch, ONNX Runtime decides that by other samples' scores. So it gets each alone."""
    calls = searches(random)
    comparison = Comparison(
        generator("BeamSearch", calls[0], SCORED, decoder=gpt()).SerializeToString()
    )

    for call in calls:
        alone = [
            comparison.reference.run(None, call | {"input_ids": prompt[None]})
            for prompt in call["input_ids"]
        ]
        for engine in comparison.engines:
            for actual, *expected in zip(engine.run(call).values(), *alone, strict=True):
                assert_close(actual, np.concatenate(expected))


@pytest.mark.parametrize("size", [0, 1, 3])
@pytest.mark.parametrize(("op_type", "make"), [("BeamSearch", beams), ("GreedySearch", request)])
def test_penalties_and_masks(random, op_type, make, size):
    calls = [
        make(
            prompts(random, 4, 3),
            max_length=11,
            min_length=shortest,
            repetition_penalty=penalty,
            vocab_mask=allowed(random),
            prefix_vocab_mask=allowed(random, 4),
            attention_mask=np.int32([[1, 1, 1], [1, 0, 1], [0, 1, 1], [0, 0, 1]]),
        )
        for shortest, penalty in [(0, 1.0), (7, 1.5), (10, 0.6)]
    ]
    stopping = {"early_stopping": 1} if make is beams else {}
    check(op_type, calls, decoder=gpt(), no_repeat_ngram_size=size, **stopping)


def test_the_decoder_reads_an_input_of_the_outer_graph(random):
    calls = [request(prompts(random, 2, 3), leaning=random.floats(VOCABULARY)) for _ in range(2)]
    check("GreedySearch", calls, decoder=gpt())


def test_no_sample_and_no_token(random):
    results = run("BeamSearch", beams(prompts(random, 0, 3)), decoder=gpt())
    assert results["sequences"].shape == (0, 3, 14)
    with pytest.raises(hr.InputError, match="one token or more"):
        run("BeamSearch", beams(np.zeros((2, 0), np.int32)), decoder=gpt())


def test_the_scores_of_all_steps(random):
    calls = [beams(prompts(random, 2, 4), max_length=8, min_length=7, num_return_sequences=2)]
    check("BeamSearch", calls, (*SCORED, "scores"), decoder=gpt())


def test_greedy_search(random):
    calls = [request(prompts(random, samples, 3), max_length=20) for samples in (1, 1, 1, 2, 9)]
    check("GreedySearch", calls, decoder=gpt())


@pytest.mark.parametrize("custom", [0, 1])
@pytest.mark.parametrize(("top_p", "fewest"), [(1.0, 1), (0.7, 1), (0.05, 3)])
def test_sampling_repeats_the_text_of_a_seed(random, custom, top_p, fewest):
    calls = [request(prompts(random, 5, 3), seed=seed, min_length=6) for seed in (0, 1, 77, 77)]
    attributes = {"top_p": top_p, "min_tokens_to_keep": fewest, "temperature": 1.3}
    check("Sampling", calls, decoder=gpt(), custom=custom, **attributes)


def test_a_high_presence_penalty_rules_tokens_out(random):
    """ONNX Runtime's CPU kernel charges all penalties to the first token of the first sample."""
    mask = allowed(random, 3)
    call = request(prompts(random, 3, 2), presence_mask=mask, min_length=14)
    for penalty, is_drawn in [(0.0, True), (1000.0, False)]:
        text = run("Sampling", call, decoder=gpt(), top_p=1.0, presence_penalty=penalty)
        assert np.take_along_axis(mask, text["sequences"][:, 2:], axis=1).any() == is_drawn


@pytest.mark.parametrize(("op_type", "make"), [("BeamSearch", beams), ("GreedySearch", request)])
def test_a_decoder_with_a_shared_buffer_gives_the_same_text(random, op_type, make):
    """ONNX Runtime runs that one only on a GPU."""
    call = make(prompts(random, 3, 4))
    shared, plain = (run(op_type, call, decoder=gpt(shares)) for shares in (True, False))
    assert_close(shared["sequences"], plain["sequences"])


@pytest.mark.parametrize("kind", ["plain", "cross only", "hidden states", "all tokens"])
def test_beam_search_with_a_text_encoder(random, kind):
    calls = [
        beams(prompts(random, samples, length), count, min_length=3)
        for samples, length, count in [(1, 1, 1), (3, 6, 4), (2, 4, 2)]
    ]
    calls[1]["input_ids"][0, -2:] = PAD
    check("BeamSearch", calls, SCORED, early_stopping=1, **with_encoder(False, kind))


@pytest.mark.parametrize("op_type", ["BeamSearch", "WhisperBeamSearch"])
@pytest.mark.parametrize("kind", ["plain", "hidden states"])
def test_beam_search_with_a_speech_encoder(random, op_type, kind):
    calls = [beams(random.floats(2, 8, 5)), beams(np.zeros((1, 8, 9), np.float32), 1)]
    check(op_type, calls, SCORED, early_stopping=1, **with_encoder(True, kind))


@pytest.mark.parametrize("is_speech", [False, True])
def test_a_decoder_that_follows_its_beams_itself_gives_the_same_text(random, is_speech):
    """On a CPU, ONNX Runtime hands such a decoder an uninitialized cache_indirection."""
    call = beams(random.floats(2, 8, 5) if is_speech else prompts(random, 2, 4), min_length=6)
    plain, shared = (
        generator("BeamSearch", call, SCORED, early_stopping=1, **with_encoder(is_speech, kind))
        for kind in ("plain", "shared buffer")
    )
    expected = load_reference(plain.SerializeToString()).run(None, call)
    for optimize in (False, True):
        results = hr.load(shared.SerializeToString(), optimize=optimize).run(call)
        for actual, wanted in zip(results.values(), expected, strict=True):
            assert_close(actual, wanted)


def test_timestamps_after_a_forced_prompt(random):
    calls = [
        beams(
            random.floats(4, 8, 5) * 3,
            decoder_input_ids=np.int32([[START, 12, *last]] * 4),
            logits_processor=processor,
            temperature=temperature,
        )
        for last in ([], [FIRST_TIMESTAMP], [3, FIRST_TIMESTAMP + 2, 5])
        for processor, temperature in [(0, 0.0), (1, 1.0), (1, 0.5)]
    ]
    tokens = {
        "translate_token_id": 11,
        "transcribe_token_id": 12,
        "start_of_lm_token_id": 13,
        "no_timestamps_token_id": 15,
        "beginning_timestamp_token_id": FIRST_TIMESTAMP,
    }
    check("WhisperBeamSearch", calls, SCORED, early_stopping=1, **tokens, **with_encoder(True))


def test_the_probability_of_no_speech_is_that_of_the_first_step(random):
    """ONNX Runtime fills it in only on a GPU."""
    call = beams(random.floats(3, 8, 5))
    attributes = with_encoder(True) | {"no_speech_token_id": 14}
    model = generator("WhisperBeamSearch", call, (*SCORED, "scores"), **attributes)
    scores = load_reference(model.SerializeToString()).run(["scores"], call)[0]

    results = run("WhisperBeamSearch", call, ("sequences", "", "", "", "silence"), **attributes)
    assert_close(results["silence"], np.exp(scores[0, :, 0, 14]))


def test_placement_changes_no_bits(random):
    call = beams(prompts(random, 2, 4))
    model = generator("BeamSearch", call, SCORED, **with_encoder(False))
    check_placement_changes_no_bits(model, [call])


def test_a_deadline_stops_a_search(random):
    endless = beams(random.floats(1, 8, 5), max_length=10**6, min_length=10**6)
    model = hr.load(generator("BeamSearch", endless, **with_encoder(True)).SerializeToString())
    brief = endless | {"max_length": np.int32([5])}
    expected = model.run(brief)["sequences"]

    with pytest.raises(hr.DeadlineExceeded):
        model.run(endless, timeout=0.1)
    assert_close(model.run(brief)["sequences"], expected)
    assert END not in expected


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"max_length": 3}, "max_length must be from 4"),
        ({"num_beams": 0}, "num_beams must be from 1"),
        ({"num_return_sequences": 4}, "num_return_sequences must be from 1 to 3"),
        ({"repetition_penalty": 0.0}, "repetition_penalty must be positive"),
        ({"length_penalty": np.nan}, "length_penalty must be finite"),
        ({"min_length": np.int32([1, 2])}, "min_length must have one element"),
        ({"vocab_mask": np.int32([1, 1])}, "vocab_mask must have the shape"),
        ({"attention_mask": np.int32([[1, 1]])}, "attention_mask"),
    ],
)
def test_a_request_that_is_wrong_is_refused(random, wrong, message):
    with pytest.raises(hr.InputError, match=message):
        run("BeamSearch", beams(prompts(random, 1, 3), **wrong), decoder=gpt())


def test_a_nan_in_the_audio_is_an_error():
    with pytest.raises(hr.InputError, match="NaN"):
        run("BeamSearch", beams(np.full((1, 8, 3), np.nan, np.float32)), **with_encoder(True))


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"decoder": gpt(), "model_type": 1, "decoder_start_token_id": 1}, "encoder"),
        (with_encoder(False) | {"decoder": gpt()}, "decoder"),
        ({"decoder": with_encoder(False)["decoder"]}, "its decoder's input"),
        ({"decoder": gpt(), "eos_token_id": -1}, "eos_token_id"),
        ({"decoder": gpt(), "decoder_output_cross_qk": 1}, "decoder_output_cross_qk"),
    ],
)
def test_a_node_that_is_wrong_is_refused(random, attributes, message):
    with pytest.raises(hr.Error, match=message):
        run("BeamSearch", beams(prompts(random, 1, 3)), **attributes)
