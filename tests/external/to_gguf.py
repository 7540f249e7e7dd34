"""Download a SmolLM2 instruct model and write it as a GGUF file.

usage: to_gguf.py MODEL_ID REVISION OUT.gguf
"""

import json
import os
import struct
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from huggingface_hub import hf_hub_download

OUTSIDE_LAYERS = {
    "model.embed_tokens": "token_embd",
    "model.norm": "output_norm",
    "lm_head": "output",
}
INSIDE_LAYERS = {
    "input_layernorm": "attn_norm",
    "self_attn.q_proj": "attn_q",
    "self_attn.k_proj": "attn_k",
    "self_attn.v_proj": "attn_v",
    "self_attn.o_proj": "attn_output",
    "post_attention_layernorm": "ffn_norm",
    "mlp.gate_proj": "ffn_gate",
    "mlp.up_proj": "ffn_up",
    "mlp.down_proj": "ffn_down",
}


def tensors(path: Path) -> Iterator[tuple[str, np.ndarray]]:
    """Each tensor of a bfloat16 safetensors file, by name, as float32.

    Widening loses nothing, and generic x86 builds of llama.cpp run float32 several times faster.
    """
    with open(path, "rb") as f:
        (size,) = struct.unpack("<Q", f.read(8))
        index = json.loads(f.read(size))
    index.pop("__metadata__", None)
    body = np.memmap(path, dtype=np.uint8, mode="r", offset=8 + size)
    for name, entry in index.items():
        if entry["dtype"] != "BF16":
            sys.exit(f"{name} is {entry['dtype']}; only BF16 is handled")
        start, end = entry["data_offsets"]
        high_halves = np.asarray(body[start:end]).view("<u2").astype(np.uint32)
        yield name, (high_halves << 16).view(np.float32).reshape(entry["shape"])


def gguf_name(name: str) -> str:
    stem = name.removesuffix(".weight")
    if stem in OUTSIDE_LAYERS:
        return f"{OUTSIDE_LAYERS[stem]}.weight"
    _, _, layer, part = stem.split(".", 3)
    return f"blk.{layer}.{INSIDE_LAYERS[part]}.weight"


def interleave(rows: np.ndarray, heads: int) -> np.ndarray:
    """The checkpoint rotates row i of a head with row i + half; llama.cpp rotates neighbours."""
    order = np.arange(len(rows)).reshape(heads, 2, -1).transpose(0, 2, 1).ravel()
    return rows[order]


def add_tokenizer(out: gguf.GGUFWriter, tokenizer: Any, settings: Any) -> None:
    ids = dict(tokenizer["model"]["vocab"])
    ids.update({t["content"]: t["id"] for t in tokenizer["added_tokens"]})
    control = {t["content"] for t in tokenizer["added_tokens"] if t["special"]}
    tokens = sorted(ids, key=ids.__getitem__)
    out.add_tokenizer_model("gpt2")
    out.add_tokenizer_pre("smollm")
    out.add_token_list(tokens)
    out.add_token_types(
        [gguf.TokenType.CONTROL if t in control else gguf.TokenType.NORMAL for t in tokens]
    )
    out.add_token_merges(
        [m if isinstance(m, str) else " ".join(m) for m in tokenizer["model"]["merges"]]
    )
    out.add_bos_token_id(ids[settings["bos_token"]])
    out.add_eos_token_id(ids[settings["eos_token"]])
    out.add_pad_token_id(ids[settings["pad_token"]])
    out.add_unk_token_id(ids[settings["unk_token"]])
    out.add_add_bos_token(False)
    out.add_chat_template(settings["chat_template"])


def convert(model_id: str, revision: str, target: str) -> None:
    def download(name: str) -> Path:
        return Path(hf_hub_download(model_id, name, revision=revision))

    def load(name: str) -> Any:
        return json.loads(download(name).read_text(encoding="utf-8"))

    config = load("config.json")
    heads, kv_heads = config["num_attention_heads"], config["num_key_value_heads"]
    partial = f"{target}.partial"
    out = gguf.GGUFWriter(partial, "llama")
    out.add_name(model_id.split("/")[-1])
    out.add_file_type(gguf.LlamaFileType.ALL_F32)
    out.add_vocab_size(config["vocab_size"])
    out.add_context_length(config["max_position_embeddings"])
    out.add_embedding_length(config["hidden_size"])
    out.add_feed_forward_length(config["intermediate_size"])
    out.add_block_count(config["num_hidden_layers"])
    out.add_head_count(heads)
    out.add_head_count_kv(kv_heads)
    out.add_rope_dimension_count(config["hidden_size"] // heads)
    out.add_rope_freq_base(float(config["rope_theta"]))
    out.add_layer_norm_rms_eps(config["rms_norm_eps"])
    add_tokenizer(out, load("tokenizer.json"), load("tokenizer_config.json"))

    for name, weights in tensors(download("model.safetensors")):
        name = gguf_name(name)
        if ".attn_q." in name:
            weights = interleave(weights, heads)
        elif ".attn_k." in name:
            weights = interleave(weights, kv_heads)
        out.add_tensor(name, weights)

    out.write_header_to_file()
    out.write_kv_data_to_file()
    out.write_tensors_to_file()
    out.close()
    os.replace(partial, target)


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    convert(*sys.argv[1:])
