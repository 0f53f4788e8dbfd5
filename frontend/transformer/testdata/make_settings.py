"""Writes settings.json: what transformers computes when a model's config.json has other keys.

Each change is tried on every family. Its result is the logits, or "same"; one on which transformers
fails is left out. Run it from the repository's root after make.py, with scripts/judge on
PYTHONPATH.
"""

import json
import shutil
import tempfile
from pathlib import Path
from typing import Any

import tiny_models as tiny
import transformers
from make import HERE, SIZE, last_logits

YARN = {"rope_type": "yarn", "rope_theta": 500.0, "factor": 4.0, **tiny.ORIGINAL}
WINDOWS = {"use_sliding_window": True, "sliding_window": 5}
# None removes a key, and a list has an entry for each layer.
CHANGES: dict[str, dict[str, Any]] = {
    "partial_rotary_factor": {"partial_rotary_factor": 0.5},
    "partial_rotary_factor unscaled": {"partial_rotary_factor": 0.5, **tiny.rope("default")},
    "final_logit_softcapping": {"final_logit_softcapping": 1.5},
    "attn_logit_softcapping": {"attn_logit_softcapping": 0.5},
    "query_pre_attn_scalar": {"query_pre_attn_scalar": 3},
    "hidden_act": {"hidden_act": "relu"},
    "hidden_activation": {"hidden_activation": "relu"},
    "layer_norm_eps": {"layer_norm_eps": 0.5},
    "sliding_window": {"sliding_window": 5, "layer_types": None},
    "use_sliding_window": WINDOWS | {"layer_types": None, "max_window_layers": 1},
    "layer_types": WINDOWS | {"layer_types": ["full_attention", "sliding_attention"]},
    "sliding_window_pattern": {"sliding_window_pattern": 3, "layer_types": None},
    "no_rope_layers": {"no_rope_layers": [0, 1]},
    "no_rope_layer_interval": {"no_rope_layer_interval": 2, "no_rope_layers": None},
    "rope_local_base_freq": {"rope_local_base_freq": 20.0, "rope_parameters": None},
    "rope_theta": {"rope_theta": 50.0},
    "rope_scaling": {"rope_scaling": {"rope_type": "linear", "factor": 2.0}},
    "rope_scaling type": {"rope_scaling": {"type": "linear", "factor": 2}, "rope_parameters": None},
    "original_max_position_embeddings": {"original_max_position_embeddings": 32},
    "norm_topk_prob": {"norm_topk_prob": False},
    "is_causal": {"is_causal": False},
    "is_causal true": {"is_causal": True},
    "use_bidirectional_attention": {"use_bidirectional_attention": True},
    "attn_factor": {"rope_parameters": YARN | {"attn_factor": 0.878}},
    "attention_factor": {"rope_parameters": YARN | {"attention_factor": 1.3}},
}


def outcome(name: str, change: dict[str, Any], folder: Path) -> tuple[dict[str, Any], Any]:
    settings = json.loads((HERE / name / "config.json").read_text())
    halves = settings["num_hidden_layers"] // 2
    change = {k: v * halves if isinstance(v, list) else v for k, v in change.items()}
    edited = {k: v for k, v in (settings | change).items() if k not in change or v is not None}
    (folder / "config.json").write_text(json.dumps(edited))
    try:
        return change, last_logits(tiny.load(folder))
    except Exception:  # transformers has no one error for a bad setting
        return change, "fails"


def main() -> None:
    transformers.logging.set_verbosity(transformers.logging.CRITICAL)
    transformers.logging.disable_progress_bar()
    unchanged, lines = json.loads((HERE / "expected.json").read_text()), []
    for name in tiny.families(SIZE):
        with tempfile.TemporaryDirectory() as scratch:
            folder = shutil.copytree(HERE / name, Path(scratch) / name)
            for title, wanted in CHANGES.items():
                change, result = outcome(name, wanted, folder)
                same = result == unchanged[name]
                case = [name, title, change, "same" if same else result]
                if result != "fails":
                    lines.append(json.dumps(case, separators=(",", ":")))
    (HERE / "settings.json").write_text("[\n" + ",\n".join(lines) + "\n]\n")


if __name__ == "__main__":
    main()
