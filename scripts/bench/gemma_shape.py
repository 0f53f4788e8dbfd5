"""Writes a Q4_0 GGUF file of Gemma 4 E2B's shape, with its vocabulary and random weights.

As llama-quantize leaves them, both tables are Q6_K and the projection of the embeddings is F16.

    python scripts/bench/gemma_shape.py gemma4 OUT.gguf
"""

import sys
from pathlib import Path

import numpy as np
from gguf import GGMLQuantizationType as Type
from hybrid_shape import Shape, write

LAYERS, SHARING, WIDTH, HIDDEN, HEADS, VOCABULARY = 35, 20, 1536, 6144, 8, 262144
HEAD, FULL_HEAD, WINDOW, PERIOD, LAYER_INPUT = 256, 512, 512, 5, 256
NORMS = ["attn_norm", "post_attention_norm", "ffn_norm", "post_ffw_norm", "post_norm"]


def layer(s: Shape, i: int, head: int, hidden: int) -> None:
    shapes = {
        "attn_q": (HEADS * head, WIDTH),
        "attn_output": (WIDTH, HEADS * head),
        "ffn_gate": (hidden, WIDTH),
        "ffn_up": (hidden, WIDTH),
        "ffn_down": (WIDTH, hidden),
        "inp_gate": (LAYER_INPUT, WIDTH),
        "proj": (WIDTH, LAYER_INPUT),
    }
    if i < LAYERS - SHARING:
        shapes |= {"attn_k": (head, WIDTH), "attn_v": (head, WIDTH)}
        s.numbers(f"blk.{i}.attn_k_norm.weight", 0.05, 0.07, head)  # nothing else scales the scores
    for name, (rows, columns) in shapes.items():
        s.matrix(f"blk.{i}.{name}", rows, columns)
    s.norms(WIDTH, *(f"blk.{i}.{name}" for name in NORMS))
    s.norms(head, f"blk.{i}.attn_q_norm")
    s.numbers(f"blk.{i}.layer_output_scale.weight", 0.5, 0.9, 1)


def gemma4(s: Shape) -> None:
    slides = [(i + 1) % PERIOD != 0 for i in range(LAYERS)]
    hidden = [HIDDEN * (1 if i < LAYERS - SHARING else 2) for i in range(LAYERS)]
    s.add_name("Gemma 4 E2B shape")
    s.add_block_count(LAYERS)
    s.add_context_length(131072)
    s.add_embedding_length(WIDTH)
    s.add_embedding_length_per_layer_input(LAYER_INPUT)
    s.add_feed_forward_length(hidden)
    s.add_head_count(HEADS)
    s.add_head_count_kv(1)
    s.add_shared_kv_layers(SHARING)
    s.add_sliding_window(WINDOW)
    s.add_sliding_window_pattern(slides)
    for key in ("attention.key_length", "attention.value_length", "rope.dimension_count"):
        s.add_uint32(f"gemma4.{key}", FULL_HEAD)
        s.add_uint32(f"gemma4.{key}_swa", HEAD)
    s.add_rope_freq_base(1e6)
    s.add_rope_freq_base_swa(1e4)
    s.add_layer_norm_rms_eps(1e-6)
    s.add_final_logit_softcapping(30.0)
    s.vocabulary("gemma-4", VOCABULARY, WIDTH)
    s.matrix("per_layer_token_embd", VOCABULARY, LAYERS * LAYER_INPUT, Type.Q6_K)
    projection = s.rng.normal(0, 0.02, (LAYERS * LAYER_INPUT, WIDTH))
    s.add_tensor("per_layer_model_proj.weight", projection.astype(np.float16))
    turning = np.arange(FULL_HEAD // 2) < FULL_HEAD // 8
    s.add_tensor("rope_freqs.weight", np.where(turning, 1, 1e30).astype(np.float32))
    s.norms(LAYER_INPUT, "per_layer_proj_norm")
    s.norms(WIDTH, "output_norm")
    for i in range(LAYERS):
        layer(s, i, HEAD if slides[i] else FULL_HEAD, hidden[i])


if __name__ == "__main__":
    write(sys.argv[1], gemma4, Path(sys.argv[2]))
