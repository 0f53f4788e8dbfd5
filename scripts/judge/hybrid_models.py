"""Tiny random models of the families with recurrent layers, in more than one configuration each.

Heads, groups and sizes differ from one to the next, and some fill no whole vector. Run as a
script, it makes them all and prints their paths.
"""

import json
from pathlib import Path
from typing import Any

import tiny_models as tiny
from tiny_models import Family

LINEAR, FULL, SLIDING = "linear_attention", "full_attention", "sliding_attention"
# The converter drops or refuses settings that these have, so they are compared as folders only.
FOLDERS_ONLY = {"granite-h-rope", "falcon-h1-odd", "lfm2-odd", "lfm2-moe-scaled"}


def layers(*kinds: str) -> dict[str, Any]:
    return {"num_hidden_layers": len(kinds), "layer_types": list(kinds)}


def delta(key_heads: int, heads: int, keys: int, values: int, taps: int) -> dict[str, Any]:
    return {
        "linear_num_key_heads": key_heads,
        "linear_num_value_heads": heads,
        "linear_key_head_dim": keys,
        "linear_value_head_dim": values,
        "linear_conv_kernel_dim": taps,
    }


def mamba(heads: int, groups: int, state: int, taps: int = 4) -> dict[str, Any]:
    sizes = {"n_heads": heads, "n_groups": groups, "d_state": state, "d_conv": taps}
    return {f"mamba_{key}": size for key, size in (sizes | {"chunk_size": 16}).items()}


def families(size: tiny.Size) -> dict[str, Family]:
    head, narrow = size.width // 4, size.width // 2
    mrope = tiny.rope("default", mrope_section=[2, 1, 1], mrope_interleaved=True)
    lfm = layers("conv", FULL, "conv") | {"block_multiple_of": 32}
    routed = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": narrow}
    lfm_moe = layers("conv", FULL, "conv") | routed | {"num_dense_layers": 1}
    lfm3 = layers("conv", SLIDING, FULL) | {"head_dim": head, "sliding_window": tiny.WINDOW}
    granite = layers(LINEAR, FULL, LINEAR) | {
        "embedding_multiplier": 3.0,
        "residual_multiplier": 0.6,
        "attention_multiplier": 0.1,
        "logits_scaling": 2.0,
        "shared_intermediate_size": size.width,
        "num_local_experts": 0,
        "num_experts_per_tok": 0,
    }
    granite_moe = {"num_local_experts": 4, "num_experts_per_tok": 2, "intermediate_size": narrow}
    nemotron = {
        "head_dim": head,
        "mamba_num_heads": 8,
        "mamba_head_dim": max(head // 2, 8),
        "ssm_state_size": 16,
        "n_groups": 2,
        "chunk_size": 16,
    }
    nemotron_moe = {
        "layers_block_type": [LINEAR, "moe", FULL],
        "n_routed_experts": 4,
        "moe_intermediate_size": narrow,
        "moe_shared_expert_intermediate_size": size.width,
        "moe_latent_size": narrow,
        "routed_scaling_factor": 2.5,
    }
    falcon = {
        "head_dim": head,
        "mamba_d_ssm": size.width,
        "embedding_multiplier": 2.0,
        "lm_head_multiplier": 0.7,
        "key_multiplier": 0.6,
        "attention_in_multiplier": 1.2,
        "attention_out_multiplier": 0.8,
        "ssm_in_multiplier": 0.9,
        "ssm_out_multiplier": 0.7,
        "ssm_multipliers": [0.8, 1.2, 0.7, 1.4, 0.6],
        "mlp_multipliers": [0.7, 0.5],
        "mamba_rms_norm": True,
    }
    biased = {"attention_bias": True, "mamba_proj_bias": True, "time_step_limit": [0.01, 0.3]}
    qwen = layers(LINEAR, FULL, LINEAR) | {"head_dim": head}
    if head < 8:  # a quarter of it would be no whole pair
        mrope["rope_parameters"]["partial_rotary_factor"] = 0.5
    return {
        "qwen3.5": Family("qwen3_5_text", qwen | delta(2, 4, head, head, 4) | mrope),
        "qwen3.5-odd": Family(
            "qwen3_5_text",
            qwen | delta(3, 3, 12, 20, 2) | {"attention_bias": True, "tie_word_embeddings": True},
        ),
        "qwen3.5-moe": Family(
            "qwen3_5_moe_text",
            qwen | delta(1, 4, 16, 16, 3) | routed | {"shared_expert_intermediate_size": narrow},
            dense=False,
        ),
        "lfm2": Family("lfm2", lfm),
        "lfm2-odd": Family("lfm2", lfm | {"conv_L_cache": 5, "conv_bias": True}),
        "lfm2-moe": Family("lfm2_moe", lfm_moe, dense=False),
        "lfm2-moe-scaled": Family(
            "lfm2_moe",
            lfm_moe | {"norm_topk_prob": False, "routed_scaling_factor": 1.5},
            dense=False,
        ),
        "lfm3": Family("lfm3", lfm3),
        "granite-h": Family("granitemoehybrid", granite | mamba(8, 1, 16)),
        "granite-h-moe": Family(
            "granitemoehybrid",
            granite | mamba(4, 2, head * 3 // 4, 3) | granite_moe,
            dense=False,
        ),
        "granite-h-rope": Family(
            "granitemoehybrid",
            granite | mamba(16, 4, 10) | biased | {"position_embedding_type": "rope"},
        ),
        "granite-h-bare": Family(
            "granitemoehybrid",  # transformers has no cache for a model without attention
            granite | layers(LINEAR, LINEAR) | mamba(1, 1, 16, 1) | {"use_cache": False},
        ),
        "nemotron-h": Family("nemotron_h", nemotron | {"layers_block_type": [LINEAR, FULL, "mlp"]}),
        "nemotron-h-moe": Family("nemotron_h", nemotron | nemotron_moe, dense=False),
        "falcon-h1": Family(
            "falcon_h1", falcon | mamba(8, 2, 16) | {"mamba_norm_before_gate": False}
        ),
        "falcon-h1-odd": Family(
            "falcon_h1", falcon | mamba(4, 1, 7, 2) | biased | {"projectors_bias": True}
        ),
    }


def spread_memories(model: Any) -> None:
    """Gives the heads memories from a few tokens to thousands, as trained ones have. With the
    initial values a state is forgotten at once, and a fault in keeping it would not show.
    """
    import torch

    for name, tensor in model.state_dict().items():
        if name.endswith("A_log"):
            tensor.copy_(torch.linspace(-4, 1, len(tensor)))
        elif name.endswith("dt_bias"):
            tensor.uniform_(-3, 0)
        elif name.endswith(("expert_bias", "e_score_correction_bias")):
            tensor.normal_(0, 0.1)
        elif name.endswith(("conv1d.weight", "conv.weight")):
            tensor.normal_(0, 0.5)


def save(name: str, size: tiny.Size, path: Path) -> None:
    tiny.save_decoder(families(size)[name], size, path, adjust=spread_memories)
    if name == "granite-h":  # as the published files and the converter name its layers
        config = json.loads((path / "config.json").read_text())
        config["layer_types"] = [
            "attention" if t == FULL else "mamba" for t in config["layer_types"]
        ]
        (path / "config.json").write_text(json.dumps(config))


def folder(name: str) -> Path:
    path = tiny.TINY / name
    if not (path / "tokenizer.json").exists():
        save(name, tiny.Size(), path)
    return path


def files(name: str) -> list[Path]:
    return [folder(name)] + ([] if name in FOLDERS_ONLY else [tiny.converted(folder(name))])


if __name__ == "__main__":
    for family_name in families(tiny.Size()):
        print(*files(family_name), flush=True)
