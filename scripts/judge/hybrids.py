"""The tiny models of the families with recurrent layers, against transformers: on the CPU as a
folder and as a GGUF file, and as compiled for SM8750, on `native` and on Qualcomm's emulator.
Qualcomm's compiler must take each step's HTP regions. Arguments, if any, name the models.
"""

import sys
from pathlib import Path
from typing import Any

import hybrid_models as hybrid
import tiny_models as tiny
from common import Scoreboard, scratch, seam, seam_json
from families import PROMPT, generate, least_cosine
from families_htp import agree
from validator import Validator

SOC = "sm8750"
# The prompt crosses chunks and windows. Its run of one token makes the keys of a scan repeat.
LONG_PROMPT = PROMPT + " " + "7" * 70 + " times a second."
OPTIONS = ["--target", SOC, "--placement", "max", "--context", "256,256", "--chunk", "128"]
WHOLE_WAY = ["qwen3.5", "lfm2", "lfm3", "granite-h", "nemotron-h", "falcon-h1"]
PRECISIONS = ["w8", "w4", "w8a16", "w8a8", "w4a16"]


def artifact() -> Path:
    return Path(scratch().name) / "hybrid.seam"


def judge_floats(board: Scoreboard, name: str, reference: Any) -> None:
    for model in hybrid.files(name):
        for chunk in ("128", "7"):
            least = least_cosine(reference, *generate(model, LONG_PROMPT, "--chunk", chunk))
            board.at_least(f"{model.name} in chunks of {chunk}", least, 0.9999)
    seam("compile", hybrid.folder(name), *OPTIONS, "-o", artifact())
    least = least_cosine(reference, *generate(artifact(), LONG_PROMPT))
    board.at_least(f"{name} for {SOC}, in simulated fp16", least, 0.999)


def judge_regions(board: Scoreboard, validator: Validator, what: str) -> None:
    exported = Path(scratch().name) / "entry.onnx"
    for entry in ("prefill", "decode", "verify"):
        seam("export", artifact(), "--entry", entry, "-o", exported)
        answer = validator.ask(exported.read_bytes(), SOC, [], fallback=False)
        whole = answer.outcome == "ran" and answer.regions == 1
        board.holds(f"{what}: Qualcomm's compiler takes {entry} whole", whole, answer.detail)


def judge_emulator(board: Scoreboard, name: str, reference: Any) -> None:
    native = generate(artifact(), LONG_PROMPT)
    emulated = generate(artifact(), LONG_PROMPT, "--engine", "qnn")
    board.at_least(f"{name} on the emulator", least_cosine(reference, *emulated), 0.999)
    board.holds(f"{name}: the same tokens", native[0]["tokens"] == emulated[0]["tokens"])


def judge_precision(board: Scoreboard, name: str, precision: str) -> None:
    """The floor is the compiler's own: it fails unless the model meets it."""
    options = [*OPTIONS, "--precision", precision, "--samples", "4"]
    report = seam_json("compile", hybrid.folder(name), *options, "-o", artifact())
    board.holds(f"{name} at {precision} meets its floor", bool(report))


def main() -> None:
    board, validator, families = Scoreboard(), Validator(), hybrid.families(tiny.Size())
    for name in sys.argv[1:] or families:
        reference = tiny.load(hybrid.folder(name))
        judge_floats(board, name, reference)
        if name in WHOLE_WAY:
            judge_regions(board, validator, name)
            judge_emulator(board, name, reference)
    board.finish()


if __name__ == "__main__":
    main()
