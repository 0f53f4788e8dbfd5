"""Tiny random models of Gemma 4, Granite, Ministral 3, OLMo 2, EXAONE 4 and Hunyuan, in more than
one configuration each. Run as a script, it makes them all and prints their paths.
"""

import json
from pathlib import Path
from typing import Any

import tiny_models as tiny
from hybrid_models import FULL, SLIDING, layers
from tiny_models import Family

# The converter drops or refuses settings that these have, so they are compared as folders only.
FOLDERS_ONLY = {"ministral3-odd", "hunyuan-odd", "gemma4-whole", "ministral3-whole"}
TOWER = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "head_dim": 8}
# The multimodal models, with their types and the settings of their towers for pictures.
WHOLES: dict[str, tuple[str, dict[str, Any]]] = {
    "gemma4-whole": ("gemma4", {"num_key_value_heads": 2, "position_embedding_size": 8}),
    "ministral3-whole": ("mistral3", {"model_type": "pixtral", "image_size": 32}),
}


def families(size: tiny.Size) -> dict[str, Family]:
    head, window = size.width // 4, {"sliding_window": tiny.WINDOW}
    tied, biased = {"tie_word_embeddings": True}, {"attention_bias": True}
    gemma = window | {
        "head_dim": head,
        "global_head_dim": 2 * head,
        "pad_token_id": 0,
        "vocab_size_per_layer_input": size.vocabulary,
        "hidden_size_per_layer_input": head,
        "rope_parameters": {
            SLIDING: {"rope_type": "default", "rope_theta": 100.0},
            FULL: {"rope_type": "proportional", "rope_theta": 900.0, "partial_rotary_factor": 0.25},
        },
    }
    e2b = gemma | layers(SLIDING, FULL, SLIDING, FULL, SLIDING, SLIDING, FULL)
    e2b |= {"num_kv_shared_layers": 3, "num_key_value_heads": 1, "use_double_wide_mlp": True}
    e4b = gemma | layers(FULL, SLIDING, SLIDING, SLIDING, FULL) | {"num_kv_shared_layers": 2}
    keys_as_values = gemma | layers(SLIDING, FULL) | biased
    keys_as_values |= {"attention_k_eq_v": True, "num_global_key_value_heads": 1}
    granite = {
        "embedding_multiplier": 3.0,
        "residual_multiplier": 0.6,
        "attention_multiplier": 0.1,
        "logits_scaling": 2.0,
    }
    micro = granite | layers(FULL, FULL) | {"position_embedding_type": "rope", "mamba_n_heads": 8}
    micro |= {"num_local_experts": 0, "num_experts_per_tok": 0}
    growing = {"factor": 16.0, "llama_4_scaling_beta": 0.4, **tiny.ORIGINAL}
    ministral = {"head_dim": head} | tiny.rope("yarn", mscale=1.0, mscale_all_dim=1.0, **growing)
    llama3 = tiny.rope(
        "llama3", factor=16.0, low_freq_factor=1.0, high_freq_factor=4.0, **tiny.ORIGINAL
    )
    hunyuan = {"head_dim": 2 * head, "max_position_embeddings": 32768}
    hunyuan |= tiny.rope("dynamic", alpha=3.0, factor=1.0, rope_theta=1e4)
    return {
        "gemma4": Family("gemma4_text", e2b | {"final_logit_softcapping": 3.0}),
        "gemma4-e4b": Family("gemma4_text", e4b | {"tie_word_embeddings": False}),
        "gemma4-odd": Family("gemma4_text", keys_as_values | {"hidden_size_per_layer_input": 0}),
        "gemma4-whole": Family("gemma4_text", e4b | {"use_bidirectional_attention": "vision"}),
        "granite": Family("granite", granite | tied),
        "granite-odd": Family("granite", granite | biased | {"mlp_bias": True}),
        "granite4": Family("granitemoehybrid", micro | {"shared_intermediate_size": size.width}),
        "granite-moe": Family(
            "granitemoe", granite | {"num_local_experts": 5, "num_experts_per_tok": 3}, dense=False
        ),
        "ministral3": Family("ministral3", ministral | tied),
        "ministral3-odd": Family(
            "ministral3", window | {"head_dim": 2 * head} | tiny.rope("yarn", **growing)
        ),
        "ministral3-whole": Family("ministral3", ministral),
        "olmo2": Family("olmo2", {"num_key_value_heads": 4}),
        "olmo2-odd": Family("olmo2", tied | biased | tiny.rope("linear", factor=2.0)),
        "exaone4": Family("exaone4", layers(FULL, FULL) | llama3 | tied | {"sliding_window": None}),
        "exaone4-windows": Family(
            "exaone4",
            window | {"num_hidden_layers": 4, "sliding_window_pattern": 3, "head_dim": 2 * head},
        ),
        "hunyuan": Family("hunyuan_v1_dense", hunyuan | tied),
        "hunyuan-odd": Family("hunyuan_v1_dense", biased | {"head_dim": head}),
    }


def adjust(model: Any) -> None:
    """Gemma 4 scales each layer's result. It does not scale attention's scores, and leaves that to
    the gains of the queries and keys: at 1 they would make every softmax a choice of one key.
    """
    for name, tensor in model.state_dict().items():
        if name.endswith("layer_scalar"):
            tensor.uniform_(0.5, 1.3)
        elif model.config.model_type.startswith("gemma4") and name.endswith("k_norm.weight"):
            tensor.mul_(1.5 / len(tensor) ** 0.5)


def make_whole(name: str, path: Path) -> None:
    """Puts the language model in a folder inside a multimodal one."""
    from transformers import AutoConfig, AutoModelForImageTextToText

    (kind, tower), text = WHOLES[name], tiny.load(path)
    vision = TOWER | {"num_attention_heads": 2} | tower
    tied = {"tie_word_embeddings": text.config.tie_word_embeddings}
    config = AutoConfig.for_model(kind, text_config=text.config, vision_config=vision, **tied)
    whole = AutoModelForImageTextToText.from_config(config)
    whole.model.language_model.load_state_dict(text.model.state_dict())
    whole.lm_head.load_state_dict(text.lm_head.state_dict())
    whole.save_pretrained(path)


def as_published(name: str, config: dict[str, Any]) -> None:
    """Words some settings as the published files do, which an older transformers wrote."""
    if name == "gemma4":
        config["global_head_dim"] = max(c["head_dim"] for c in config["per_layer_config"].values())
        del config["per_layer_config"]
    elif name == "granite4":
        config["layer_types"] = ["attention"] * config["num_hidden_layers"]
    elif name == "exaone4-windows":
        config["sliding_window_pattern"] = "LLG"


def save(name: str, size: tiny.Size, path: Path) -> None:
    tiny.save_decoder(families(size)[name], size, path, adjust=adjust)
    if name in WHOLES:
        make_whole(name, path)
    config = json.loads((path / "config.json").read_text())
    as_published(name, config)
    (path / "config.json").write_text(json.dumps(config))


def folder(name: str) -> Path:
    path = tiny.TINY / name
    if not path.exists():
        save(name, tiny.Size(), path.with_suffix(".saving"))
        path.with_suffix(".saving").rename(path)
    return path


def files(name: str) -> list[Path]:
    return [folder(name)] + ([] if name in FOLDERS_ONLY else [tiny.converted(folder(name))])


if __name__ == "__main__":
    for family_name in families(tiny.Size()):
        print(*files(family_name), flush=True)
