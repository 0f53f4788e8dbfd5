"""Writes a GGUF file of Llama-3.2-1B's shape, with Llama 3's vocabulary and random weights.

Speed does not depend on the weights' values, so the blocks are drawn at random, not quantized.
Each tensor has the type that llama-quantize gives it in the real model.

    python scripts/bench/llama_shape.py q4_0|q8_0|q4_k_m OUT.gguf
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from gguf import GGML_QUANT_SIZES, GGUFReader, GGUFWriter
from gguf import GGMLQuantizationType as Type

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "judge"))
import llamacpp

LAYERS, WIDTH, FEED_FORWARD, HEADS, KV_HEADS, HEAD, VOCABULARY = 16, 2048, 8192, 32, 8, 64, 128256
# The type of most matrices, and of the embedding.
TYPES = {
    "q4_0": (Type.Q4_0, Type.Q6_K),
    "q8_0": (Type.Q8_0, Type.Q8_0),
    "q4_k_m": (Type.Q4_K, Type.Q6_K),
}
# Where a block's fp16 numbers lie, with values that give weights of about 0.02.
SCALES = {
    Type.Q4_0: {0: 4e-3},
    Type.Q8_0: {0: 3e-4},
    Type.Q4_K: {0: 1e-4, 2: 7.5e-4},
    Type.Q6_K: {208: 1.5e-5},
}


def matrices(kind: str) -> Iterator[tuple[str, int, int, Type]]:
    usual, embedding = TYPES[kind]
    yield "token_embd", VOCABULARY, WIDTH, embedding
    for i in range(LAYERS):
        promoted = i < LAYERS // 8 or i >= 7 * LAYERS // 8 or (i - LAYERS // 8) % 3 == 2
        sensitive = Type.Q6_K if kind == "q4_k_m" and promoted else usual
        yield f"blk.{i}.attn_q", WIDTH, WIDTH, usual
        yield f"blk.{i}.attn_k", KV_HEADS * HEAD, WIDTH, usual
        yield f"blk.{i}.attn_v", KV_HEADS * HEAD, WIDTH, sensitive
        yield f"blk.{i}.attn_output", WIDTH, WIDTH, usual
        yield f"blk.{i}.ffn_gate", FEED_FORWARD, WIDTH, usual
        yield f"blk.{i}.ffn_up", FEED_FORWARD, WIDTH, usual
        yield f"blk.{i}.ffn_down", WIDTH, FEED_FORWARD, sensitive


def random_blocks(
    rng: np.random.Generator, rows: int, columns: int, block_type: Type
) -> np.ndarray:
    elements, size = GGML_QUANT_SIZES[block_type]
    words = rng.bit_generator.random_raw(rows * columns // elements * size // 8)
    blocks = np.asarray(words).view(np.uint8).reshape(-1, size)
    for offset, value in SCALES[block_type].items():
        blocks[:, offset : offset + 2] = np.array([value], np.float16).view(np.uint8)
    return blocks.reshape(rows, -1)


def describe(writer: GGUFWriter) -> None:
    writer.add_name("Llama-3.2-1B shape")
    writer.add_block_count(LAYERS)
    writer.add_context_length(131072)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(FEED_FORWARD)
    writer.add_head_count(HEADS)
    writer.add_head_count_kv(KV_HEADS)
    writer.add_rope_dimension_count(HEAD)
    writer.add_rope_freq_base(500000.0)
    writer.add_layer_norm_rms_eps(1e-5)
    for name, field in GGUFReader(
        llamacpp.source() / "models" / "ggml-vocab-llama-bpe.gguf"
    ).fields.items():
        if name.startswith("tokenizer."):
            writer.add_key_value(
                name, field.contents(), field.types[0], field.types[-1] if field.types[1:] else None
            )


def write(kind: str, out: Path) -> None:
    partial = out.with_suffix(".partial")
    writer, rng = GGUFWriter(partial, "llama"), np.random.default_rng(0)
    describe(writer)
    for name, rows, columns, block_type in matrices(kind):
        writer.add_tensor(
            f"{name}.weight", random_blocks(rng, rows, columns, block_type), raw_dtype=block_type
        )
    for name in ["output", *(f"blk.{i}.{part}" for i in range(LAYERS) for part in ("attn", "ffn"))]:
        writer.add_tensor(f"{name}_norm.weight", np.ones(WIDTH, np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    partial.rename(out)


if __name__ == "__main__":
    write(sys.argv[1], Path(sys.argv[2]))
