"""Download SmolLM2-135M-Instruct and write it as a GGUF file for llama.cpp.

Usage: python scripts/convert_smollm2.py OUTPUT.gguf

llama.cpp's own converter needs PyTorch. This one knows one model, and needs only NumPy.
"""

import json
import struct
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from huggingface_hub import hf_hub_download

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"


def download(name: str) -> bytes:
    return Path(hf_hub_download(REPOSITORY, name)).read_bytes()


def read_tensors(safetensors: bytes) -> Iterator[tuple[str, np.ndarray]]:
    """Yield each tensor as float32. NumPy lacks bfloat16, which is a float32's upper half."""
    (header_size,) = struct.unpack_from("<Q", safetensors)
    header = json.loads(safetensors[8 : 8 + header_size])
    header.pop("__metadata__", None)
    data = memoryview(safetensors)[8 + header_size :]
    for name, entry in header.items():
        if entry["dtype"] != "BF16":
            raise SystemExit(f"{name} is {entry['dtype']}; this converter reads only BF16.")
        start, end = entry["data_offsets"]
        halves = np.frombuffer(data[start:end], dtype="<u2")
        yield name, (halves.astype(np.uint32) << 16).view(np.float32).reshape(entry["shape"])


def interleave_rows(weights: np.ndarray, head_size: int) -> np.ndarray:
    """Reorder each head's rows for rotary embeddings.

    Hugging Face rotates row i with row i + head_size/2; llama.cpp rotates neighbouring rows.
    """
    within_head = np.arange(head_size).reshape(2, -1).T.ravel()
    head_starts = np.arange(0, len(weights), head_size)
    return weights[np.add.outer(head_starts, within_head).ravel()]


def write_architecture(writer: gguf.GGUFWriter, config: dict[str, Any], head_size: int) -> None:
    writer.add_name(REPOSITORY.partition("/")[2])
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(head_size)


def write_tokenizer(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    tokenizer = json.loads(download("tokenizer.json"))
    ids, merges = tokenizer["model"]["vocab"], tokenizer["model"]["merges"]
    tokens = sorted(ids, key=ids.get)
    special = {each["content"] for each in tokenizer["added_tokens"] if each["special"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if each in special else gguf.TokenType.NORMAL for each in tokens]
    )
    writer.add_token_merges(merges)
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(json.loads(download("tokenizer_config.json"))["chat_template"])


def main(output: str) -> None:
    config = json.loads(download("config.json"))
    head_size = config["hidden_size"] // config["num_attention_heads"]
    writer = gguf.GGUFWriter(output, "llama")
    write_architecture(writer, config, head_size)
    write_tokenizer(writer, config)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, weights in read_tensors(download("model.safetensors")):
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            weights = interleave_rows(weights, head_size)
        kind = gguf.GGMLQuantizationType["Q8_0" if weights.ndim == 2 else "F32"]
        new_name = names.get_name(name, try_suffixes=[".weight"])
        writer.add_tensor(new_name, gguf.quantize(weights, kind), raw_dtype=kind)

    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main(sys.argv[1])
