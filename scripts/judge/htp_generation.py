"""Generates with the demo's model on Qualcomm's emulator, by every route that a token can take.

The answer must be the same with one context length and with several, from a saved prefix, and with
speculation. The prompt ends in the second length, and the answer in the third.
"""

from pathlib import Path
from typing import Any

from common import ROOT, Scoreboard, scratch, seam, seam_json

MODEL = ROOT / "internal/demo/tinyllm/tiny.gguf"
LENGTHS = (32, 64, 128)
PROMPT = (
    "<|im_start|>user\nWhat is the capital of France?<|im_end|>\n"
    "<|im_start|>assistant\nThe capital of France is Paris.<|im_end|>\n"
    "<|im_start|>user\nWhat is the capital of Spain?<|im_end|>\n<|im_start|>assistant\n"
)


def compiled(precision: str, contexts: tuple[int, ...]) -> Path:
    artifact = Path(scratch().name, f"{precision}-{len(contexts)}.seam")
    flags = ["--target", "sm8650", "--placement", "max", "--precision", precision, "--chunk", "16"]
    seam("compile", MODEL, *flags, "--context", ",".join(map(str, contexts)), "-o", artifact)
    return artifact


def answer(artifact: Path, *flags: str | Path) -> Any:
    settings = ["--raw", "--prompt", PROMPT, "--max-tokens", "40", "--ignore-eos"]
    return seam_json("run", artifact, "--engine", "qnn", "--no-recompute", *settings, *flags)


def judge(board: Scoreboard, precision: str) -> None:
    ladder, saved = compiled(precision, LENGTHS), Path(scratch().name, f"{precision}.cache")
    want = answer(compiled(precision, LENGTHS[-1:]))
    prompt = len(want["prompt_tokens"])
    board.holds(
        f"{precision}: the text passes through every length",
        LENGTHS[0] < prompt < LENGTHS[1] < prompt + len(want["tokens"]) - 1,
        f"{prompt} tokens, then {len(want['tokens'])}",
    )
    routes: dict[str, tuple[list[str | Path], str]] = {
        "up the context lengths": (["--cache-file", saved], "tokens"),
        "with a reused prefix": (["--cache-file", saved], "cached_tokens"),
        "with guesses from the prompt": (["--draft", "lookup"], "accepted_tokens"),
        "with a draft model": (["--draft", MODEL], "accepted_tokens"),
    }
    for route, (flags, evidence) in routes.items():
        got = answer(ladder, *flags)
        board.holds(
            f"{precision}: the same tokens {route}",
            got["tokens"] == want["tokens"] and bool(got.get(evidence)),
            "" if evidence == "tokens" else f"{got.get(evidence, 0)} {evidence.replace('_', ' ')}",
        )


def main() -> None:
    board = Scoreboard()
    for precision in ("w8a16", "keep"):
        judge(board, precision)
    board.finish()


if __name__ == "__main__":
    main()
