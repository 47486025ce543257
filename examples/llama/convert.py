"""Writes a Llama-family model of the Hugging Face Hub as a GGUF file, without its tokeniser."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray


def write_gguf(
    path: Path, config: Mapping[str, Any], weights: Mapping[str, NDArray[Any]], format_of: Callable[[str], str]
) -> None:
    """`config` and `weights` are as the Hub has them. `format_of` takes the name that a matrix has in GGUF."""
    heads, layers = config["num_attention_heads"], config["num_hidden_layers"]
    width = config.get("head_dim") or config["hidden_size"] // heads
    # Since version 5, transformers keeps the base and the scaling in `rope_parameters`.
    rotary = {"rope_theta": config.get("rope_theta", 10000.0)} | (config.get("rope_parameters") or {})
    scaling = config.get("rope_scaling") or {}
    if any(each.get("rope_type", each.get("type", "default")) != "default" for each in (rotary, scaling)):
        raise ValueError("the model scales its rotary angles; convert it with llama.cpp")
    partial = path.with_suffix(".partial")
    writer, names = gguf.GGUFWriter(partial, "llama"), gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, layers)
    writer.add_block_count(layers)
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_vocab_size(config["vocab_size"])
    writer.add_tokenizer_model("none")
    writer.add_head_count(heads)
    writer.add_head_count_kv(config.get("num_key_value_heads", heads))
    writer.add_key_length(width)
    writer.add_value_length(width)
    writer.add_rope_freq_base(rotary["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    for key, weight in weights.items():
        name, weight = names.get_name(key, try_suffixes=[".weight"]) or key, weight.astype(np.float32)
        if key.endswith(("q_proj.weight", "k_proj.weight")):  # GGUF keeps each rotary pair side by side
            weight = weight.reshape(-1, 2, width // 2, weight.shape[1]).swapaxes(1, 2).reshape(weight.shape)
        format = gguf.GGMLQuantizationType[format_of(name) if weight.ndim == 2 else "F32"]
        writer.add_tensor(name, gguf.quantize(weight, format), raw_dtype=format)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    partial.replace(path)
