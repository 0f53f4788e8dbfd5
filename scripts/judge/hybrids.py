"""The tiny models of the families with recurrent layers, against transformers: on the CPU as a
folder and as a GGUF file, and as compiled for SM8750, on `native` and on Qualcomm's emulator.
Qualcomm's compiler must take each step's HTP regions. Arguments, if any, name the models.
"""

import sys
from pathlib import Path
from types import ModuleType
from typing import Any

import hybrid_models
import numpy as np
import tiny_models as tiny
from common import Scoreboard, cosine, scratch, seam, seam_json
from families import PROMPT, generate, least_cosine
from families_htp import agree
from validator import Validator

SOC = "sm8750"
# The prompt crosses chunks and windows. Its run of one token makes the keys of a scan repeat.
LONG_PROMPT = PROMPT + " " + "7" * 70 + " times a second."
PROSE = (
    "The ferry left the harbour at dawn, and the two sisters stood at the rail to watch the town "
    "grow small. Neither of them had been to the island since the summer when the old mill burned."
)
OPTIONS = ["--target", SOC, "--placement", "max", "--context", "256,256", "--chunk", "128"]
WHOLE_WAY = ["qwen3.5", "lfm2", "lfm3", "granite-h", "nemotron-h", "falcon-h1"]
# Each precision's floor: the most KL divergence from the float model that it allows by default.
FLOORS = {"w8": 0.05, "w4": 0.15, "w8a8": 0.05, "w8a8-shadow": 0.05, "w4a16": 0.15, "w8a16": 0.05}


def artifact() -> Path:
    return Path(scratch().name) / "hybrid.seam"


def judge_floats(board: Scoreboard, models: ModuleType, name: str, reference: Any) -> None:
    for model in models.files(name):
        for chunk in ("128", "7"):
            least = least_cosine(reference, *generate(model, LONG_PROMPT, "--chunk", chunk))
            board.at_least(f"{model.name} in chunks of {chunk}", least, 0.9999)
    seam("compile", models.folder(name), *OPTIONS, "-o", artifact())
    result, got = generate(artifact(), LONG_PROMPT)
    tokens = result["prompt_tokens"] + result["tokens"][:-1]
    rows = sorted(map(cosine, tiny.logits(reference, tokens)[-len(got) :], got))
    if models.families(tiny.Size())[name].dense:
        board.at_least(f"{name} for {SOC}, in simulated fp16", rows[0], 0.999)
    else:  # fp16 may settle a router's near tie the other way
        what = f"{name} for {SOC}, in simulated fp16, the median row (the least is {rows[0]:.5g})"
        board.at_least(what, rows[len(rows) // 2], 0.999)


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


def divergence(reference: Any) -> float:
    """The artifact's mean KL after pieces of prose. A random model's own text would be no test of
    the floor: calibration has seen nothing like it.
    """
    total, ends = 0.0, range(12, len(PROSE), 7)
    for end in ends:
        result, got = generate(artifact(), PROSE[:end], "--raw", "--max-tokens", "1")
        want = tiny.logits(reference, result["prompt_tokens"])[-1]
        p, q = (x - np.logaddexp.reduce(x) for x in (want, got[0]))
        total += float(np.exp(p) @ (p - q))
    return total / len(ends)


def judge_precisions(board: Scoreboard, models: ModuleType, name: str, reference: Any) -> None:
    """The compiler fails unless the model meets its floor on the calibration text. Here it is held
    to the same against transformers, on other text. The last precision is emulated too.
    """
    for precision, floor in FLOORS.items():
        options = [*OPTIONS, "--precision", precision, "--samples", "8"]
        seam("compile", models.folder(name), *options, "-o", artifact())
        board.at_most(f"{name} at {precision}: KL", divergence(reference), floor)
    native = generate(artifact(), PROMPT)
    emulated = generate(artifact(), PROMPT, "--engine", "qnn")
    agree(board, f"{name} at {precision}, on the emulator and on native", native, emulated)


def judge_share(board: Scoreboard, models: ModuleType, name: str) -> None:
    coverage = seam_json("check", models.folder(name), *OPTIONS)["coverage"]
    board.at_least(f"{name}: the HTP's share of the work", coverage["macs"], 0.95)


def main(models: ModuleType, whole_way: list[str]) -> None:
    board, validator, families = Scoreboard(), Validator(), models.families(tiny.Size())
    for name in sys.argv[1:] or families:
        reference = tiny.load(models.folder(name))
        judge_floats(board, models, name, reference)
        if name in whole_way:
            judge_regions(board, validator, name)
            judge_emulator(board, name, reference)
            judge_share(board, models, name)
            judge_precisions(board, models, name, reference)
    board.finish()


if __name__ == "__main__":
    main(hybrid_models, WHOLE_WAY)
