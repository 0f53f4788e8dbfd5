"""Runs all 30 layers of SmolLM2, exported from its F16 GGUF, on Qualcomm's emulator for SM8650.

This script plays the host's part, as an app would: it keeps the KV cache, and prepares each step's
mask and RoPE tables. Two prefill steps cover 256 positions, and a verify and a decode step follow.
It takes about five minutes of one core.
"""

from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
import torch
from common import Scoreboard, scratch, seam, seam_json, sqnr_db
from llamacpp import SMOLLM2, smollm2
from transformers import AutoModelForCausalLM, AutoTokenizer
from validator import Feeds, Validator

SOC = "sm8650"
POSITIONS = 256
CHUNK = 128
GUESSES = 8


class Host:
    """Feeds the exports of one artifact, and keeps the keys and values that they give."""

    def __init__(self, artifact: Path, frequencies: np.ndarray, board: Scoreboard) -> None:
        self.artifact = artifact
        self.frequencies = frequencies
        self.board = board
        self.validator = Validator()
        self.cache: dict[str, np.ndarray] = {}  # by "key_N" or "value_N": [position, heads * dim]

    def feeds(self, tokens: np.ndarray, start: int, shapes: dict[str, list[int]]) -> Feeds:
        rows, width = shapes["attention_mask"]
        seen = np.hstack(
            [
                np.broadcast_to(np.arange(width - rows) < start, (rows, width - rows)),
                np.tri(rows, dtype=bool),
            ]
        )
        angles = np.outer(np.arange(start, start + rows), self.frequencies)
        feeds = {
            "tokens": tokens.astype(np.int32),
            "logit_rows": np.arange(rows, dtype=np.int32)[-shapes["logit_rows"][0] :],
            "attention_mask": np.where(seen, 0, -65504).astype(np.float32),
            "rope_cos": np.cos(angles).astype(np.float32),
            "rope_sin": np.sin(angles).astype(np.float32),
        }
        for name in (n for n in shapes if n.startswith("past_")):
            past = feeds[name] = np.zeros(shapes[name], np.float16)
            by_slot = past[0].transpose((2, 0, 1) if "key" in name else (1, 0, 2))
            if start:
                by_slot[:start] = self.cache[name.removeprefix("past_")].reshape(
                    by_slot[:start].shape
                )
        return feeds

    def step(self, entry: str, tokens: np.ndarray, start: int) -> np.ndarray:
        path = Path(scratch().name) / f"{entry}.onnx"
        ends = seam_json("export", self.artifact, "--entry", entry, "-o", path)
        feeds = self.feeds(tokens, start, {i["name"]: i["shape"] for i in ends["inputs"]})
        answer = self.validator.ask(path, SOC, [feeds], fallback=False)
        self.board.holds(
            f"{entry} at {start} is one HTP region",
            answer.outcome == "ran" and answer.regions == 1,
            answer.detail,
        )
        if not answer.outputs:
            self.board.finish()
        for output, values in zip(ends["outputs"][1:], answer.outputs[0][1:], strict=True):
            name = output["name"].removeprefix("new_")
            self.cache[name] = np.vstack([self.cache[name], values]) if start else values
        return answer.outputs[0][0]


def main() -> None:
    board, artifact = Scoreboard(), Path(scratch().name) / "smollm2.seam"
    tokens = np.array(
        AutoTokenizer.from_pretrained(SMOLLM2)(" ".join(topics["objects"].split()))["input_ids"][
            : POSITIONS + GUESSES + 1
        ]
    )
    reference = AutoModelForCausalLM.from_pretrained(SMOLLM2, dtype=torch.float32)
    with torch.no_grad():
        result = reference(torch.tensor(tokens[None]))
    want = result.logits[0].numpy()
    limits = ["--context", str(len(tokens)), "--chunk", str(CHUNK)]
    seam("compile", smollm2("f16"), "--target", SOC, "--placement", "max", *limits, "-o", artifact)
    host = Host(artifact, reference.model.rotary_emb.inv_freq.numpy(), board)
    got = np.vstack(
        [host.step("prefill", tokens[at : at + CHUNK], at) for at in range(0, POSITIONS, CHUNK)]
    )
    board.at_least("prefill dB", sqnr_db(want[CHUNK - 1 : POSITIONS : CHUNK], got), 30)
    # Prefill gives the logits of one row. The last layer's values show all of them.
    layers = result.past_key_values.layers
    values = layers[-1].values[0, :, :POSITIONS].permute(1, 0, 2).numpy()
    board.at_least("its values, dB", sqnr_db(values, host.cache[f"value_{len(layers) - 1}"]), 30)
    for entry, start, end in [("verify", POSITIONS, -1), ("decode", POSITIONS + GUESSES, None)]:
        got = host.step(entry, tokens[start:end], start)
        board.at_least(f"{entry} dB", sqnr_db(want[start:end], got), 30)
    board.finish()


if __name__ == "__main__":
    main()
