"""Exports whisper-tiny with the inputs, outputs and metadata that sherpa-onnx wants.

Its decoder has one cache of full length for all layers, which each step writes a row of.
"""

import base64
import sys
from pathlib import Path
from typing import Any

import onnx
import torch
from transformers import AutoTokenizer, WhisperForConditionalGeneration
from transformers.convert_slow_tokenizer import bytes_to_unicode

NAME = "openai/whisper-tiny"
CACHES = ["n_layer_self_k_cache", "n_layer_self_v_cache"]
HEARD = ["n_layer_cross_k", "n_layer_cross_v"]

Tensor = Any


def attend(
    attention: Any, hidden: Tensor, keys: Tensor, values: Tensor, mask: Tensor = None
) -> Tensor:
    def by_head(rows: Tensor) -> Tensor:
        return rows.view(rows.shape[0], rows.shape[1], attention.num_heads, -1).transpose(1, 2)

    scores = by_head(attention.q_proj(hidden) * attention.scaling) @ by_head(keys).transpose(2, 3)
    mixed = (scores if mask is None else scores + mask).softmax(-1) @ by_head(values)
    return attention.out_proj(mixed.transpose(1, 2).flatten(2))


def feed_forward(layer: Any, hidden: Tensor) -> Tensor:
    return hidden + layer.fc2(layer.activation_fn(layer.fc1(layer.final_layer_norm(hidden))))


def encode(model: Any, mel: Tensor) -> tuple[Tensor, ...]:
    encoder, gelu = model.encoder, torch.nn.functional.gelu
    hidden = gelu(encoder.conv2(gelu(encoder.conv1(mel)))).transpose(1, 2)
    hidden = hidden + encoder.embed_positions.weight[: hidden.shape[1]]

    for layer in encoder.layers:
        own, normed = layer.self_attn, layer.self_attn_layer_norm(hidden)
        hidden = hidden + attend(own, normed, own.k_proj(normed), own.v_proj(normed))
        hidden = feed_forward(layer, hidden)

    heard = encoder.layer_norm(hidden)
    crossings = [layer.encoder_attn for layer in model.decoder.layers]
    return (
        torch.stack([attention.k_proj(heard) for attention in crossings]),
        torch.stack([attention.v_proj(heard) for attention in crossings]),
    )


def decode(model: Any, tokens: Tensor, *state: Tensor) -> tuple[Tensor, ...]:
    keys, values, heard_keys, heard_values, offset = state
    decoder, first, end = model.decoder, offset[0], offset[0] + tokens.shape[1]
    hidden = decoder.embed_tokens(tokens) + decoder.embed_positions.weight[first:end]
    causal = torch.full((keys.shape[2], keys.shape[2]), -torch.inf).triu(1).detach()

    for index, layer in enumerate(decoder.layers):
        own, normed = layer.self_attn, layer.self_attn_layer_norm(hidden)
        keys[index, :, first:end] = own.k_proj(normed)
        values[index, :, first:end] = own.v_proj(normed)
        seen = keys[index, :, :end], values[index, :, :end], causal[first:end, :end]
        hidden = hidden + attend(own, normed, *seen)

        normed = layer.encoder_attn_layer_norm(hidden)
        hidden = hidden + attend(layer.encoder_attn, normed, heard_keys[index], heard_values[index])
        hidden = feed_forward(layer, hidden)
    return decoder.layer_norm(hidden) @ decoder.embed_tokens.weight.T, keys, values


def export(
    model: Any, function: Any, inputs: dict[str, Tensor], outputs: list[str], path: Path
) -> None:
    module = torch.nn.Module()
    module.model = model
    module.forward = lambda *arguments: function(model, *arguments)

    open_axes = {"mel": {2: "frames"}, "tokens": {1: "tokens"}, "logits": {1: "tokens"}}
    open_axes |= {name: {2: "heard"} for name in HEARD}
    torch.onnx.export(
        module,
        tuple(inputs.values()),
        path,
        input_names=list(inputs),
        output_names=outputs,
        dynamic_axes={name: open_axes[name] for name in [*inputs, *outputs] if name in open_axes},
        opset_version=17,
        dynamo=False,
    )


def describe(config: Any, tokenizer: Any) -> dict[str, object]:
    def number(name: str) -> int:
        return int(tokenizer.convert_tokens_to_ids(f"<|{name}|>"))

    start = [number(name) for name in ("startoftranscript", "en", "transcribe")]
    return {
        "model_type": "whisper-tiny",
        "n_mels": config.num_mel_bins,
        "n_text_layer": config.decoder_layers,
        "n_text_ctx": config.max_target_positions,
        "n_text_state": config.d_model,
        "n_vocab": config.vocab_size,
        "is_multilingual": 1,
        "sot_sequence": ",".join(map(str, start)),
        "all_language_codes": "en",
        "all_language_tokens": number("en"),
        "sot": start[0],
        "eot": number("endoftext"),
        "blank_id": tokenizer.encode(" ", add_special_tokens=False)[0],
        "translate": number("translate"),
        "transcribe": number("transcribe"),
        "no_timestamps": number("notimestamps"),
        "no_speech": number("nocaptions"),
    }


def write_tokens(tokenizer: Any, path: Path) -> None:
    byte_of = {letter: byte for byte, letter in bytes_to_unicode().items()}
    lines = [
        f"{base64.b64encode(bytes(map(byte_of.__getitem__, token))).decode()} {number}\n"
        for token, number in sorted(tokenizer.get_vocab().items(), key=lambda entry: entry[1])
        if token and not token.startswith("<|")
    ]
    path.write_text("".join(lines))


def main() -> None:
    folder = Path(sys.argv[1])
    model = WhisperForConditionalGeneration.from_pretrained(NAME).model.eval().requires_grad_(False)
    config, tokenizer = model.config, AutoTokenizer.from_pretrained(NAME)

    mel = torch.zeros(1, config.num_mel_bins, 200)
    export(model, encode, {"mel": mel}, HEARD, folder / "encoder.onnx")

    shape = config.decoder_layers, 1, config.max_target_positions, config.d_model
    inputs = {"tokens": torch.zeros(1, 3, dtype=torch.int64)}
    inputs |= {f"in_{name}": torch.zeros(shape) for name in CACHES}
    inputs |= dict(zip(HEARD, encode(model, mel), strict=True))
    inputs["offset"] = torch.zeros(1, dtype=torch.int64)
    outputs = ["logits", *(f"out_{name}" for name in CACHES)]
    export(model, decode, inputs, outputs, folder / "decoder.onnx")

    encoder = onnx.load(folder / "encoder.onnx")
    metadata = describe(config, tokenizer)
    onnx.helper.set_model_props(encoder, {key: str(value) for key, value in metadata.items()})
    onnx.save(encoder, folder / "encoder.onnx")
    write_tokens(tokenizer, folder / "tokens.txt")


if __name__ == "__main__":
    main()
