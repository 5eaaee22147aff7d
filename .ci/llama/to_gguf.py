"""Downloads a Llama-architecture model from Hugging Face and writes it as GGUF: to_gguf.py MODEL OUTPUT."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from safetensors import deserialize

Json = dict[str, Any]
Tensor = NDArray[np.float32]


def tensors(weights: bytes) -> Iterator[tuple[str, Tensor]]:
    """NumPy has no bfloat16, which is the high half of a float32."""
    for name, stored in deserialize(weights):
        if stored["dtype"] != "BF16":
            sys.exit(f"{name} is {stored['dtype']}, and only BF16 is read")
        widened = np.frombuffer(stored["data"], dtype="<u2").astype(np.uint32) << 16
        yield name, widened.view(np.float32).reshape(stored["shape"])


def pair_rotary_halves(weight: Tensor, heads: int) -> Tensor:
    """Transformers keeps the two halves of each head apart, and llama.cpp interleaves them."""
    halves = weight.reshape(heads, 2, -1, weight.shape[1])
    return halves.transpose(0, 2, 1, 3).reshape(weight.shape)


def add_shape(out: gguf.GGUFWriter, config: Json) -> None:
    out.add_block_count(config["num_hidden_layers"])
    out.add_context_length(config["max_position_embeddings"])
    out.add_embedding_length(config["hidden_size"])
    out.add_feed_forward_length(config["intermediate_size"])
    out.add_head_count(config["num_attention_heads"])
    out.add_head_count_kv(config["num_key_value_heads"])
    out.add_layer_norm_rms_eps(config["rms_norm_eps"])
    out.add_rope_freq_base(config["rope_theta"])


def add_vocabulary(out: gguf.GGUFWriter, config: Json, tokenizer: Json) -> None:
    ids = tokenizer["model"]["vocab"]
    words = sorted(ids, key=ids.get)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    merges = tokenizer["model"]["merges"]
    out.add_tokenizer_model("gpt2")
    out.add_tokenizer_pre("smollm")
    out.add_token_list(words)
    out.add_token_types([gguf.TokenType.CONTROL if word in special else gguf.TokenType.NORMAL for word in words])
    out.add_token_merges([merge if isinstance(merge, str) else " ".join(merge) for merge in merges])
    out.add_bos_token_id(config["bos_token_id"])
    out.add_eos_token_id(config["eos_token_id"])
    out.add_add_bos_token(False)


def add_weights(out: gguf.GGUFWriter, config: Json, weights: bytes) -> None:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    rotary = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for name, stored in tensors(weights):
        heads = rotary.get(name.split(".")[-2])
        weight = pair_rotary_halves(stored, heads) if heads else stored
        renamed = names.get_name(name, try_suffixes=[".weight"]) or sys.exit(f"GGUF has no name for {name}")
        out.add_tensor(renamed, weight.astype(np.float16) if weight.ndim > 1 else weight)


def convert(model: str, output: str) -> None:
    def fetch(name: str) -> bytes:
        return Path(hf_hub_download(model, name)).read_bytes()

    config = json.loads(fetch("config.json"))
    out = gguf.GGUFWriter(output, "llama")
    add_shape(out, config)
    add_vocabulary(out, config, json.loads(fetch("tokenizer.json")))
    out.add_chat_template(json.loads(fetch("tokenizer_config.json"))["chat_template"])
    add_weights(out, config, fetch("model.safetensors"))
    out.write_header_to_file()
    out.write_kv_data_to_file()
    out.write_tensors_to_file()
    out.close()


if __name__ == "__main__":
    convert(*sys.argv[1:])
