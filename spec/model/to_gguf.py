"""Writes SmolLM3's published weights as a GGUF file for llama.cpp: to_gguf.py FOLDER OUTPUT

llama.cpp's own converter needs PyTorch, and is not in its package.
"""

import json
import sys
from pathlib import Path

import gguf
import numpy


def tensors(path):
    """Yields each name and tensor in a safetensors file. NumPy has no bfloat16, so the values are its bits."""
    with path.open("rb") as file:
        size = int.from_bytes(file.read(8), "little")
        header = json.loads(file.read(size))
    header.pop("__metadata__", None)
    for name, entry in header.items():
        assert entry["dtype"] == "BF16", name
        offset = 8 + size + entry["data_offsets"][0]
        yield name, numpy.memmap(path, "<u2", "r", offset, tuple(entry["shape"]))


def interleaved(weights, heads):
    """llama.cpp rotates neighbouring rows of a head together; the published layout pairs its two halves."""
    halves = weights.reshape(heads, 2, -1, weights.shape[1])
    return halves.transpose(0, 2, 1, 3).reshape(weights.shape)


def add_weights(writer, folder, config):
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for path in sorted(folder.glob("*.safetensors")):
        for published, bits in tensors(path):
            name, part = names.get_name(published, try_suffixes=[".weight"]), published.split(".")[-2]
            if bits.ndim == 1:  # llama.cpp wants norms as float32, whose upper half a bfloat16 is
                writer.add_tensor(name, (bits.astype("<u4") << 16).view("<f4"))
            else:
                bits = interleaved(bits, heads[part]) if part in heads else bits
                writer.add_tensor(name, bits, raw_dtype=gguf.GGMLQuantizationType.BF16)


def add_tokenizer(writer, folder, config):
    tokenizer = json.loads((folder / "tokenizer.json").read_text("utf-8"))
    tokens = {number: (token, gguf.TokenType.NORMAL) for token, number in tokenizer["model"]["vocab"].items()}
    for added in tokenizer["added_tokens"]:
        kind = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
        tokens[added["id"]] = (added["content"], kind)
    words, kinds = zip(*(tokens[number] for number in range(config["vocab_size"])))
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("llama-bpe")
    writer.add_token_list(words)
    writer.add_token_types([int(kind) for kind in kinds])
    writer.add_token_merges([" ".join(pair) for pair in tokenizer["model"]["merges"]])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template((folder / "chat_template.jinja").read_text("utf-8"))


def main(folder, output):
    config = json.loads((folder / "config.json").read_text("utf-8"))
    writer = gguf.GGUFWriter(output, "smollm3")
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    add_tokenizer(writer, folder, config)
    add_weights(writer, folder, config)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


main(*map(Path, sys.argv[1:]))
