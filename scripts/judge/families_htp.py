"""Each dense family's tiny model on SM8650's HTP: Seam's placement, Qualcomm's validator on the
export of each entry, and the logits of that fixed-shape form against the CPU's.
"""

from pathlib import Path

import tiny_models as tiny
from common import Scoreboard, cosine, scratch, seam, seam_json
from families import PROMPT, generate
from validator import Validator

SOC = "sm8650"
OPTIONS = ["--target", SOC, "--placement", "max", "--context", "128", "--chunk", "32"]


def judge(board: Scoreboard, validator: Validator, name: str) -> None:
    model, folder = tiny.gguf_file(name), Path(scratch().name)
    nodes = seam_json("check", model, *OPTIONS)["nodes"]
    in_layers = [n for n in nodes if any(source.startswith("blk.") for source in n["sources"])]
    on_cpu = [f"{n['sources']}: {n.get('reason')}" for n in in_layers if n["device"] != "htp"]
    detail = f"{len(in_layers) - len(on_cpu)} of {len(in_layers)} nodes {on_cpu[:2]}"
    board.holds(f"{name}: every layer is on the HTP", bool(in_layers) and not on_cpu, detail)

    artifact = folder / f"{name}.seam"
    seam("compile", model, *OPTIONS, "-o", artifact)
    for entry in ("prefill", "decode"):
        seam("export", artifact, "--entry", entry, "-o", folder / "entry.onnx")
        answer = validator.ask((folder / "entry.onnx").read_bytes(), SOC, [], fallback=False)
        whole = answer.outcome == "ran" and answer.regions == 1
        board.holds(f"{name}: the validator takes {entry} whole", whole, answer.detail)

    (on_cpu_result, want), (result, got) = generate(model, PROMPT), generate(artifact, PROMPT)
    # Rows are comparable up to the first token on which the two differ.
    pairs = zip(on_cpu_result["tokens"][:-1], result["tokens"], strict=False)
    rows = next((i + 1 for i, (a, b) in enumerate(pairs) if a != b), min(len(want), len(got)))
    least = min(map(cosine, want[:rows], got[:rows]))
    board.at_least(f"{name}: cosine of {rows} rows of logits, in simulated fp16", least, 0.999)


if __name__ == "__main__":
    scoreboard, qualcomm = Scoreboard(), Validator()
    for family_name, family in tiny.families(tiny.Size()).items():
        if family.dense:
            judge(scoreboard, qualcomm, family_name)
    scoreboard.finish()
