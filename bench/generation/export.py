"""Writes the files that the benchmarks and tests of generation read, each with its makers' tool.

    MODEL/int4/          ONNX Runtime GenAI's builder, with only the last token's logits
    MODEL/q4_0.gguf      the same weights for llama.cpp, with every matrix in Q4_0
    MODEL/openvino/      what OpenVINO GenAI makes of that file
    smollm2/all_logits/  as int4, with the logits of every token

The models are SmolLM2-135M-Instruct, and one with Llama 3.2 1B's layers and random weights.
"""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import gguf
import openvino_genai
import torch
from numpy.typing import NDArray
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM, AutoTokenizer, LlamaConfig

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"

LARGE = LlamaConfig(
    hidden_size=2048,
    intermediate_size=8192,
    num_hidden_layers=16,
    num_attention_heads=32,
    num_key_value_heads=8,
    vocab_size=49152,
    max_position_embeddings=8192,
    tie_word_embeddings=True,
)


def build_with_genai(checkpoint: Path, folder: Path, *options: str) -> None:
    command = [sys.executable, "-m", "onnxruntime_genai.models.builder", "-p", "int4", "-e", "cpu"]
    with tempfile.TemporaryDirectory() as cache:
        places = ["-i", str(checkpoint), "-o", str(folder), "-c", cache]
        subprocess.run(
            [*command, *places, "--extra_options", "hf_token=false", *options],
            check=True,
            stdout=subprocess.DEVNULL,
        )


def with_neighbouring_pairs(weights: NDArray[Any], heads: int) -> NDArray[Any]:
    """llama.cpp rotates neighbours, where transformers pairs the two halves of a head."""
    halves = weights.reshape(heads, 2, -1, weights.shape[1])
    return halves.swapaxes(1, 2).reshape(weights.shape)


def describe(writer: gguf.GGUFWriter, checkpoint: Path, settings: Any) -> None:
    writer.add_block_count(settings["num_hidden_layers"])
    writer.add_context_length(settings["max_position_embeddings"])
    writer.add_embedding_length(settings["hidden_size"])
    writer.add_feed_forward_length(settings["intermediate_size"])
    writer.add_head_count(settings["num_attention_heads"])
    writer.add_head_count_kv(settings["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(settings["rms_norm_eps"])
    writer.add_rope_freq_base(settings["rope_parameters"]["rope_theta"])
    writer.add_rope_dimension_count(settings["head_dim"])
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q4_0)

    # The benchmarks pass numbers, but a file must have a tokenizer.
    tokenizer = json.loads((checkpoint / "tokenizer.json").read_bytes())["model"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(sorted(tokenizer["vocab"], key=tokenizer["vocab"].get))
    writer.add_token_types([gguf.TokenType.NORMAL] * len(tokenizer["vocab"]))
    writer.add_token_merges([" ".join(pair) for pair in tokenizer["merges"]])
    writer.add_bos_token_id(settings["bos_token_id"])
    writer.add_eos_token_id(settings["eos_token_id"])


def write_gguf(checkpoint: Path, path: Path) -> None:
    settings = json.loads((checkpoint / "config.json").read_bytes())
    writer = gguf.GGUFWriter(path, "llama")
    describe(writer, checkpoint, settings)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, settings["num_hidden_layers"])
    rotated = {"q_proj": "num_attention_heads", "k_proj": "num_key_value_heads"}
    kind = gguf.GGMLQuantizationType.Q4_0

    for source, tensor in load_file(checkpoint / "model.safetensors").items():
        name, weights = names.get_name(source, [".weight"]), tensor.float().numpy()
        if heads := rotated.get(source.split(".")[-2]):
            weights = with_neighbouring_pairs(weights, settings[heads])

        if weights.ndim == 1:
            writer.add_tensor(name, weights)
        else:
            writer.add_tensor(name, gguf.quants.quantize(weights, kind), raw_dtype=kind)

    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def export_decoder(model: Any, folder: Path, with_all_logits: bool = False) -> None:
    checkpoint = folder / "checkpoint"
    model.save_pretrained(checkpoint, max_shard_size="10GB")
    AutoTokenizer.from_pretrained(SMOLLM2).save_pretrained(checkpoint)

    build_with_genai(checkpoint, folder / "int4", "prune_lm_head=true")
    if with_all_logits:
        build_with_genai(checkpoint, folder / "all_logits")
    write_gguf(checkpoint, folder / "q4_0.gguf")
    shutil.rmtree(checkpoint)

    # It saves its own form beside the file that it reads, and then compiles it. That last step
    # fails in release 2026.4, although the saved model compiles.
    (folder / "openvino").mkdir()
    (link := folder / "openvino/q4_0.gguf").hardlink_to(folder / "q4_0.gguf")
    try:
        openvino_genai.LLMPipeline(str(link), "CPU", enable_save_ov_model=True)
    except RuntimeError:
        if not link.with_name("openvino_model.bin").exists():
            raise


def main(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)

    smollm2 = AutoModelForCausalLM.from_pretrained(SMOLLM2, dtype="auto")
    export_decoder(smollm2, folder / "smollm2", with_all_logits=True)

    torch.manual_seed(0)
    export_decoder(AutoModelForCausalLM.from_config(LARGE, dtype=torch.bfloat16), folder / "1b")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
