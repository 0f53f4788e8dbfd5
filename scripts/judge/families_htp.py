"""Each dense family's tiny model on SM8650's HTP: Seam's placement, Qualcomm's validator on the
export of each entry, and the logits of that fixed-shape form against the CPU's, both on `native`
and on Qualcomm's emulator.
"""

from pathlib import Path
from typing import Any

import numpy as np
import tiny_models as tiny
from common import Scoreboard, cosine, scratch, seam, seam_json
from families import PROMPT, generate
from validator import Validator

SOC = "sm8650"
OPTIONS = ["--target", SOC, "--placement", "max", "--context", "128", "--chunk", "64"]
QUANTIZED = ["--precision", "w8a16", "--samples", "4", "--accept-loss"]
EMULATED = ["--engine", "qnn"]
Generated = tuple[Any, np.ndarray]


def judge(board: Scoreboard, validator: Validator, name: str) -> None:
    model, folder = tiny.gguf_file(name), Path(scratch().name)
    nodes = seam_json("check", model, *OPTIONS)["nodes"]
    in_layers = [n for n in nodes if any(source.startswith("blk.") for source in n["sources"])]
    on_cpu = [f"{n['sources']}: {n.get('reason')}" for n in in_layers if n["device"] != "htp"]
    detail = f"{len(in_layers) - len(on_cpu)} of {len(in_layers)} nodes {on_cpu[:2]}"
    board.holds(f"{name}: every layer is on the HTP", bool(in_layers) and not on_cpu, detail)

    artifact = folder / f"{name}.seam"
    seam("compile", model, *OPTIONS, "-o", artifact)
    for entry in ("prefill", "decode", "verify"):
        seam("export", artifact, "--entry", entry, "-o", folder / "entry.onnx")
        answer = validator.ask((folder / "entry.onnx").read_bytes(), SOC, [], fallback=False)
        whole = answer.outcome == "ran" and answer.regions == 1
        board.holds(f"{name}: the validator takes {entry} whole", whole, answer.detail)

    want = generate(model, PROMPT)
    agree(board, f"{name}, in simulated fp16", want, generate(artifact, PROMPT))
    agree(board, f"{name}, in fp16 on the emulator", want, generate(artifact, PROMPT, *EMULATED))
    seam("compile", model, *OPTIONS, *QUANTIZED, "-o", artifact)
    native, emulated = generate(artifact, PROMPT), generate(artifact, PROMPT, *EMULATED)
    agree(board, f"{name}, at w8a16 on the emulator and on native", native, emulated)


def agree(board: Scoreboard, what: str, want: Generated, got: Generated) -> None:
    """Rows of logits are comparable up to the first token on which the two differ."""
    pairs = zip(want[0]["tokens"][:-1], got[0]["tokens"], strict=False)
    rows = next((i + 1 for i, (a, b) in enumerate(pairs) if a != b), min(len(want[1]), len(got[1])))
    least = min(map(cosine, want[1][:rows], got[1][:rows]))
    board.at_least(f"{what}: cosine of {rows} rows of logits", least, 0.999)


if __name__ == "__main__":
    scoreboard, qualcomm = Scoreboard(), Validator()
    for family_name, family in tiny.families(tiny.Size()).items():
        if family.dense:
            judge(scoreboard, qualcomm, family_name)
    scoreboard.finish()
