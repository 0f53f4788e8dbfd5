"""Published models against their own libraries.

SmolLM2-135M-Instruct, as a folder and as an F16 GGUF file, against transformers; and encoders,
as folders, against sentence-transformers.
"""

import shutil
from pathlib import Path

import llamacpp
import numpy as np
import tiny_models
from common import Scoreboard, cosine, scratch, seam
from families import generate, least_cosine

QUESTION = "What is the capital of France? It's 7777 km from Zürich,   I hear 🙂"
ENCODERS = ["sentence-transformers/all-MiniLM-L6-v2", "intfloat/e5-small-v2"]
SENTENCES = ["A seam costs time.", "Naïve cafés serve crème brûlée in 東京, I'm told!", "ok"]


def smollm2(board: Scoreboard) -> None:
    from transformers import AutoTokenizer

    reference = tiny_models.load(Path(llamacpp.SMOLLM2))
    want = AutoTokenizer.from_pretrained(llamacpp.SMOLLM2).apply_chat_template(
        [{"role": "user", "content": QUESTION}], add_generation_prompt=True
    )["input_ids"]
    source, artifact = Path(scratch().name) / "smollm2.gguf", Path(scratch().name) / "smollm2.seam"
    shutil.copy(llamacpp.smollm2(), source)
    seam("compile", source, "--target", "cpu", "-o", artifact)
    source.unlink()
    models: dict[str, Path | str] = {
        "folder": f"hf:{llamacpp.SMOLLM2}",
        "F16 GGUF, compiled and then deleted": artifact,
    }
    for what, model in models.items():
        result, logits = generate(model, QUESTION)
        board.holds(f"SmolLM2 {what}: token ids", result["prompt_tokens"] == want, result["text"])
        board.at_least(f"SmolLM2 {what}: logits", least_cosine(reference, result, logits), 0.9999)


def encoder(board: Scoreboard, name: str) -> None:
    from sentence_transformers import SentenceTransformer

    reference, folder = SentenceTransformer(name, device="cpu"), Path(scratch().name)
    batch = reference.tokenizer(SENTENCES, padding=True, return_tensors="np")
    np.savez(
        folder / "in.npz", input_ids=batch["input_ids"], attention_mask=batch["attention_mask"]
    )
    seam("run", f"hf:{name}", "--input", folder / "in.npz", "--output-dir", folder)
    want, got = reference.encode(SENTENCES), np.load(folder / "output_0.npy")
    board.at_least(f"{name}: cosine", min(map(cosine, want, got)), 0.9999)
    board.at_most(f"{name}: largest difference", float(np.abs(want - got).max()), 1e-4)


if __name__ == "__main__":
    scoreboard = Scoreboard()
    smollm2(scoreboard)
    for repository in ENCODERS:
        encoder(scoreboard, repository)
    scoreboard.finish()
