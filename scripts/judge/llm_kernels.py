"""Speed costs no accuracy: SmolLM2's quantized files against llama.cpp, and the KV cache types.

python scripts/judge/llm_kernels.py [weights] [cache]
"""

import functools
import math
import re
import statistics
import sys
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import llamacpp
from common import Scoreboard, scratch, seam, seam_json

WINDOW = 512
CACHE_LIMITS = {"int8": 0.001, "int4": 0.025, "mixed": 0.015}


@functools.cache
def texts() -> list[Path]:
    """Passages of Newton's Opticks and of Python's manual, each longer than two windows."""
    go_root = Path(llamacpp.run("go", "env", "GOROOT").strip())
    opticks = (go_root / "src/testdata/Isaac.Newton-Opticks.txt").read_text()
    passages = [opticks[start:] for start in (20_000, 150_000, 300_000, 450_000)]
    passages += [topics["specialnames"], topics["compound"]]
    paths = [Path(scratch().name) / f"{i}.txt" for i in range(len(passages))]
    for path, passage in zip(paths, passages, strict=True):
        path.write_text(" ".join(passage[:12_000].split()))
    return paths


@functools.cache
def artifact(kind: str, cache: str = "fp16") -> Path:
    out = Path(scratch().name) / f"{kind}-{cache}.seam"
    options = ["--target", "cpu", "--context", str(WINDOW), "--kv-cache", cache]
    seam("compile", llamacpp.smollm2(kind), *options, "-o", out)
    return out


def verify(tested: Path, text: Path, window: int, *options: str) -> Any:
    data = ["--data", str(text), "--window", str(window), "--samples", "1"]
    return seam_json("verify", tested, "--against", artifact("f16"), *data, *options)


def ours(kind: str, text: Path) -> tuple[float, float]:
    """KL and log perplexity on the positions that llama.cpp scores: a window's second half."""
    first = WINDOW // 2
    whole, head = (
        verify(artifact(kind), text, n, "--first-token", "none") for n in (WINDOW, first + 1)
    )

    def tail(of_whole: float, of_head: float) -> float:
        return (of_whole * (WINDOW - 1) - of_head * first) / (WINDOW - 1 - first)

    return tail(whole["kl"], head["kl"]), tail(
        math.log(whole["perplexity"]), math.log(head["perplexity"])
    )


def theirs(kind: str, text: Path) -> tuple[float, float]:
    def perplexity(file_type: str, *options: str) -> str:
        data = ["-f", str(text), "-c", str(WINDOW), "-b", str(WINDOW), "--chunks", "1"]
        model = ["-m", str(llamacpp.smollm2(file_type)), "--kl-divergence-base", str(logits)]
        return llamacpp.run(llamacpp.program("llama-perplexity"), *model, *data, *options)

    def figure(label: str) -> float:
        return float(re.findall(re.escape(label) + r"\s*:\s*(\S+)", report)[0])

    logits = text.with_suffix(".logits")
    if not logits.exists():
        perplexity("f16")
    report = perplexity(kind, "--kl-divergence")
    return figure("Mean    KLD"), math.log(figure("Mean PPL(Q)"))


def check_weights(board: Scoreboard) -> None:
    for kind in ("q8_0", "q4_k_m", "q4_0"):
        (kl, log_perplexity), (peer_kl, peer_log_perplexity) = (
            map(statistics.fmean, zip(*(side(kind, t) for t in texts()[::2]), strict=True))
            for side in (ours, theirs)
        )
        board.at_most(
            f"{kind}: KL from f16 ({kl:.5f}) over llama.cpp's ({peer_kl:.5f})", kl / peer_kl, 1.05
        )
        gap = abs(math.exp(log_perplexity - peer_log_perplexity) - 1)
        board.at_most(
            f"{kind}: perplexity ({math.exp(log_perplexity):.3f}), off llama.cpp's by", gap, 0.01
        )


def check_cache(board: Scoreboard) -> None:
    for cache, limit in CACHE_LIMITS.items():
        each = [verify(artifact("f16", cache), text, WINDOW)["kl"] for text in texts()]
        what = f"{cache} cache: mean KL from fp16 (worst passage {max(each):.5f})"
        board.at_most(what, statistics.fmean(each), limit)


if __name__ == "__main__":
    checks, scores = {"weights": check_weights, "cache": check_cache}, Scoreboard()
    for name in sys.argv[1:] or checks:
        checks[name](scores)
    scores.finish()
