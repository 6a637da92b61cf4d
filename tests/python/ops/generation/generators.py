"""Small models that generate in one node, with subgraphs as ONNX Runtime takes them."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from single_node import Random, type_number

VOCABULARY = 24
PAD, END, START = 0, 9, 10
FIRST_TIMESTAMP = 16

BEAM_INPUTS = [
    "input_ids",
    "max_length",
    "min_length",
    "num_beams",
    "num_return_sequences",
    "length_penalty",
    "repetition_penalty",
    "vocab_mask",
    "prefix_vocab_mask",
    "attention_mask",
    "decoder_input_ids",
    "logits_processor",
    "cross_qk_layer_head",
    "extra_decoding_ids",
    "temperature",
]
GREEDY_INPUTS = [
    "input_ids",
    "max_length",
    "min_length",
    "repetition_penalty",
    "vocab_mask",
    "prefix_vocab_mask",
    "attention_mask",
    "presence_mask",
    "seed",
]

LOGITS = f"float[b, s, {VOCABULARY}] logits"
HEADS = "<num_heads = 2>"
CAUSAL = "<num_heads = 2, unidirectional = 1>"


def weights():
    """In the outer graph, where the subgraphs share them."""
    random = Random()
    shapes = {"words": (VOCABULARY, 8), "places": (64, 8), "head": (8, VOCABULARY), "bias": (24,)}
    shapes |= {"qkv0": (8, 24), "qkv1": (8, 24), "wk": (8, 8), "wv": (8, 8)}
    arrays = {name: random.floats(*shape) / 2 for name, shape in shapes.items()}

    # So that sequences end at many lengths.
    arrays["leaning"] = np.float32(np.arange(VOCABULARY) == END) * 1.5
    return [numpy_helper.from_array(array, name) for name, array in arrays.items()]


def graph(inputs, outputs, body):
    signature = f"subgraph ({', '.join(inputs)}) => ({', '.join(outputs)})"
    return onnx.parser.parse_graph(f"{signature} {{ {body} }}")


def caches(stage, kind):
    return [f"float[b, 2, {stage}_{kind}, 4] {stage}_{part}_{kind}_0" for part in ("key", "value")]


def gpt(shares_buffer=False):
    inputs = ["int32[b, s] input_ids", "int32[b, s] position_ids", "int32[b, t] attention_mask"]
    inputs += [f"float[2, b, 2, p, 4] past_{layer}" for layer in (0, 1)]
    inputs += ["int32[1] past_sequence_length"] * shares_buffer
    outputs = [LOGITS, *(f"float[2, b, 2, t, 4] present_{layer}" for layer in (0, 1))]

    attention = f"""com.microsoft.Attention
        <num_heads = 2, unidirectional = 1, past_present_share_buffer = {int(shares_buffer)}>"""
    length = ', "", past_sequence_length' * shares_buffer
    body = f"""
        word = Gather(words, input_ids)
        place = Gather(places, position_ids)
        h0 = Add(word, place)
        a0, present_0 = {attention} (h0, qkv0, bias, attention_mask, past_0 {length})
        h1 = Add(h0, a0)
        a1, present_1 = {attention} (h1, qkv1, bias, attention_mask, past_1 {length})
        h2 = Add(h1, a1)
        product = MatMul(h2, head)
        logits = Add(product, leaning)
    """
    return graph(inputs, outputs, body)


def decoder_layer(tokens, past, cross, mask, attention=f"MultiHeadAttention {CAUSAL}"):
    """`past` is the self-attention's inputs after the values."""
    return f"""
        h0 = Gather(words, {tokens})
        k = MatMul(h0, wk)
        v = MatMul(h0, wv)
        a0, present_key_self_0, present_value_self_0 = com.microsoft.{attention} (h0, k, v {past})
        h1 = Add(h0, a0)
        a1 = com.microsoft.MultiHeadAttention {HEADS}
            (h1, {cross}_key_cross_0, {cross}_value_cross_0, "", {mask})
        h2 = Add(h1, a1)
        product = MatMul(h2, head)
        logits = Add(product, leaning)
    """


def encoder(is_speech, makes_step):
    if is_speech:
        inputs, mask = ["float[b, 8, e] encoder_input_ids"], '""'
        body = "encoder_hidden_states = Transpose <perm = [0, 2, 1]> (encoder_input_ids)"
    else:
        inputs = ["int32[b, e] encoder_input_ids", "int32[b, e] encoder_attention_mask"]
        mask = "encoder_attention_mask"
        body = "encoder_hidden_states = Gather(words, encoder_input_ids)"

    body += " by_head = Constant <value_ints = [0, 0, 2, 4]> ()"
    for part, matrix in (("key", "wv"), ("value", "wk")):
        body += f"""
            flat_{part} = MatMul(encoder_hidden_states, {matrix})
            split_{part} = Reshape(flat_{part}, by_head)
            present_{part}_cross_0 = Transpose <perm = [0, 2, 1, 3]> (split_{part})
        """

    outputs = caches("present", "cross")
    if makes_step:
        inputs.append("int32[b, s] decoder_input_ids")
        states = "float[b, e, 8] encoder_hidden_states"
        outputs = [LOGITS, states, *caches("present", "self"), *outputs]
        body += decoder_layer("decoder_input_ids", "", "present", mask)
    return graph(inputs, outputs, body)


def decoder(is_speech, kind):
    inputs = [f"int32[b, {'n' if kind == 'all tokens' else 1}] input_ids"]
    inputs += ["int32[b, e] encoder_attention_mask"] * (not is_speech)
    inputs += ["float[b, e, 8] encoder_hidden_states"] * (kind == "hidden states")
    inputs += [*caches("past", "self"), *caches("past", "cross")]

    mask = '""' if is_speech else "encoder_attention_mask"
    past = "past_key_self_0, past_value_self_0"
    if kind == "shared buffer":
        inputs += ["int32[1] past_sequence_length", "int32[1] beam_width"]
        inputs += ["int32[samples, beams, most] cache_indirection"]
        past = f', "", "", {past}, past_sequence_length, beam_width, cache_indirection'
        attention = "DecoderMaskedMultiHeadAttention <num_heads = 2, past_present_share_buffer = 1>"
        body = decoder_layer("input_ids", past, "past", mask, attention)
    else:
        # The second token back counts too, where the decoder is given it.
        body = """
            first = Constant <value_ints = [-2]> ()
            end = Constant <value_ints = [99]> ()
            axes = Constant <value_ints = [1]> ()
            recent = Slice(input_ids, first, end, axes)
            token = ReduceMax <axes = [1]> (recent)
        """
        body += decoder_layer("token", f', "", "", "", {past}', "past", mask)
    return graph(inputs, [LOGITS, *caches("present", "self")], body)


def with_encoder(is_speech, kind="plain"):
    """The attributes of such a model."""
    return {
        "model_type": 2 if is_speech else 1,
        "decoder_start_token_id": START,
        "encoder": encoder(is_speech, makes_step=kind != "cross only"),
        "decoder": decoder(is_speech, kind),
    }


def generator(op_type, call, outputs=("sequences",), **attributes):
    """A model that takes the inputs of `call`, with any sizes."""
    order = BEAM_INPUTS if op_type.endswith("BeamSearch") else GREEDY_INPUTS
    names = [name if name in call else "" for name in order]
    while not names[-1]:
        names.pop()

    attributes = {"eos_token_id": END, "pad_token_id": PAD} | attributes
    node = helper.make_node(op_type, names, outputs, domain="com.microsoft", **attributes)
    inputs = [
        helper.make_tensor_value_info(name, type_number(array.dtype), [None] * array.ndim)
        for name, array in call.items()
    ]
    results = [helper.make_empty_tensor_value_info(name) for name in outputs if name]

    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
    whole = helper.make_graph([node], op_type, inputs, results, weights())
    return helper.make_model(whole, opset_imports=opsets, ir_version=10)
