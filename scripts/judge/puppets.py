"""Hugging Face folders of language models whose next token depends only on the last one.

Their layers are zeros, so the embedding and the head are a table of logits that a check can write.
"""

import json
import struct
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from common import scratch

END = "<|im_end|>"
WIDTH = 32  # of the hidden state, and so the most rows of a table
# The template reads tools without showing them, which keeps a prompt short.
TEMPLATE = (
    "{% if tools %}{% endif %}"
    "{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}assistant:"
)


def byte_spellings() -> list[str]:
    """How a byte-level vocabulary spells each byte."""
    shown = [b for b in range(256) if 33 <= b <= 126 or (b >= 161 and b != 173)]
    hidden = [b for b in range(256) if b not in shown]
    return [chr(b if b in shown else 256 + hidden.index(b)) for b in range(256)]


def tokenizer(added: list[str], controls: set[str]) -> dict[str, Any]:
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    level = {"type": "ByteLevel", "add_prefix_space": False, "use_regex": True}
    vocabulary = {spelling: b for b, spelling in enumerate(byte_spellings())}
    return {
        "added_tokens": [
            {"id": 256 + i, "content": text, "special": text in controls} | flags
            for i, text in enumerate(added)
        ],
        "pre_tokenizer": level,
        "decoder": level,
        "model": {"type": "BPE", "vocab": vocabulary, "merges": []},
    }


def save_tensors(path: Path, tensors: dict[str, np.ndarray]) -> None:
    header: dict[str, Any] = {}
    data = b""
    for name, tensor in tensors.items():
        raw = tensor.astype("<f4").tobytes()
        place = [len(data), len(data) + len(raw)]
        header[name] = {"dtype": "F32", "shape": tensor.shape, "data_offsets": place}
        data += raw
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)


def puppet(added: list[str], controls: set[str], rows: list[int], table: np.ndarray) -> Path:
    """After token t come the logits table[rows[t]]. Tokens are the bytes, then added, then END."""
    folder = Path(tempfile.mkdtemp(dir=scratch().name))
    head = np.zeros((len(rows), WIDTH))
    head[:, : len(table)] = table.T / np.sqrt(WIDTH)  # the last norm scales a one-hot row by that
    tensors = {
        "model.embed_tokens.weight": np.eye(WIDTH)[rows],
        "lm_head.weight": head,
        "model.norm.weight": np.ones(WIDTH),
    }
    for name in ("input", "post_attention"):
        tensors[f"model.layers.0.{name}_layernorm.weight"] = np.ones(WIDTH)
    for name in [f"self_attn.{x}" for x in "qkvo"] + [f"mlp.{x}" for x in ("gate", "up", "down")]:
        tensors[f"model.layers.0.{name}_proj.weight"] = np.zeros((WIDTH, WIDTH))
    save_tensors(folder / "model.safetensors", tensors)
    config = {
        "model_type": "llama",
        "architectures": ["LlamaForCausalLM"],
        "vocab_size": len(rows),
        "hidden_size": WIDTH,
        "intermediate_size": WIDTH,
        "num_hidden_layers": 1,
        "num_attention_heads": 1,
        "max_position_embeddings": 512,
        "tie_word_embeddings": False,
        "bos_token_id": None,
        "eos_token_id": len(rows) - 1,
    }
    for name, content in {
        "config.json": config,
        "tokenizer.json": tokenizer([*added, END], controls | {END}),
        "tokenizer_config.json": {"chat_template": TEMPLATE, "eos_token": END},
    }.items():
        (folder / name).write_text(json.dumps(content), encoding="utf-8")
    return folder


def reciter(script: list[str], controls: set[str]) -> Path:
    """A model that answers with the script's tokens, which must differ from each other."""
    table = np.zeros((len(script) + 1, 256 + len(script) + 1))
    table[:, -1] = 1  # where a grammar forbids the script, it ends as soon as it may
    for i in range(len(table)):
        table[i, 256 + i] = 30
    return puppet(script, controls, [0] * 256 + list(range(1, len(script) + 1)) + [0], table)


def wanderer(weights: dict[str, float]) -> Path:
    """A model that draws tokens at random: by these weights, with 1 for any other byte."""
    added = [text for text in weights if len(text.encode()) > 1 and text != END]
    texts = [chr(b) if b < 128 else "" for b in range(256)] + added + [END]
    table = np.log([[weights.get(text, 1.0) for text in texts]])
    return puppet(added, set(), [0] * len(texts), table)
