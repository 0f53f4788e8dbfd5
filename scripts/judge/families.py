"""Each family's tiny model against transformers, as a folder and as a GGUF file; and merged
LoRA adapters against PEFT. The prompt reaches past every window and every original context.
"""

from pathlib import Path
from typing import Any

import numpy as np
import tiny_models as tiny
from common import Scoreboard, cosine, scratch, seam_json

PROMPT = "A seam is where the model's data moves between two processors, 7777 times a second."


def generate(model: Path | str, prompt: str, *flags: str | Path) -> tuple[Any, np.ndarray]:
    """Seam's result, and its logits for each generated token."""
    saved = Path(scratch().name) / "logits.npy"
    result = seam_json(
        "run", model, "--prompt", prompt, "--max-tokens", 8, "--logits", saved, *flags
    )
    return result, np.load(saved)


def least_cosine(reference: Any, result: Any, got: np.ndarray) -> float:
    tokens = result["prompt_tokens"] + result["tokens"][:-1]
    want = tiny.logits(reference, tokens)[len(result["prompt_tokens"]) - 1 :]
    return min(cosine(a, b) for a, b in zip(want, got, strict=True))


def judge(board: Scoreboard, what: str, reference: Any, model: Path, *flags: str | Path) -> None:
    board.at_least(what, least_cosine(reference, *generate(model, PROMPT, *flags)), 0.9999)


def adapters(board: Scoreboard) -> None:
    for name in ("llama3", "phi3"):
        folder, adapter = tiny.folder(name), Path(scratch().name) / f"{name}-lora"
        reference = tiny.save_adapter(folder, adapter)
        converted = adapter.with_suffix(".gguf")
        tiny.convert_adapter(folder, adapter, converted)
        for base in (folder, tiny.gguf_file(name)):
            for lora in (adapter, converted):
                judge(board, f"{base.name} with {lora.name}", reference, base, "--lora", lora)


def yarn_gains(board: Scoreboard) -> None:
    """The converter writes both keys as one, and transformers applies only the second."""
    for key, value in (("attn_factor", 0.878), ("attention_factor", 1.3)):
        folder = Path(scratch().name) / key
        scaling = tiny.rope("yarn", factor=4.0, **tiny.ORIGINAL, **{key: value})
        tiny.save_decoder(tiny.Family("qwen2", scaling), tiny.Size(), folder)
        tiny.convert(folder, folder.with_suffix(".gguf"))
        judge(board, f"GGUF with {key}", tiny.load(folder), folder.with_suffix(".gguf"))


def main() -> None:
    board = Scoreboard()
    for name in tiny.families(tiny.Size()):
        reference = tiny.load(tiny.folder(name))
        for model in (tiny.folder(name), tiny.gguf_file(name)):
            judge(board, model.name, reference, model)
    yarn_gains(board)
    adapters(board)
    board.finish()


if __name__ == "__main__":
    main()
