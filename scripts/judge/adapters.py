"""Adapters that are applied at run time, against PEFT's unmerged model: on the CPU, and as
compiled for sm8750 on the native engine and on the emulator.
"""

from pathlib import Path
from typing import Any

import tiny_models as tiny
from common import Scoreboard, scratch, seam
from families import PROMPT, generate, least_cosine

FOR_HTP = ["--target", "sm8750", "--placement", "max", "--context", "128", "--chunk", "16"]


def main() -> None:
    board, work = Scoreboard(), Path(scratch().name)

    def judge(what: str, reference: Any, floor: float, artifact: Path, *flags: str | Path) -> None:
        result = generate(artifact, PROMPT, *flags)
        board.at_least(what, least_cosine(reference, *result), floor)

    for name in ("llama3", "phi3"):
        folder, adapter = tiny.folder(name), work / f"{name}-lora"
        reference = tiny.save_adapter(folder, adapter)
        converted, artifact = adapter.with_suffix(".gguf"), work / f"{name}.seam"
        tiny.convert_adapter(folder, adapter, converted)
        for base in (folder, tiny.gguf_file(name)):
            seam("compile", base, "--target", "cpu", "-o", artifact)
            for lora in (adapter, converted):
                judge(f"{base.name} with {lora.name}", reference, 0.9999, artifact, "--lora", lora)
        without = least_cosine(reference, *generate(artifact, PROMPT))
        board.at_least(f"{name}: 1 - cosine without the adapter", 1 - without, 0.01)
        seam("compile", folder, *FOR_HTP, "--lora-rank", 8, "-o", artifact)
        for engine in ("native", "qnn") if name == "llama3" else ("native",):
            flags = ["--lora", str(adapter), "--engine", engine, "--no-recompute"]
            judge(f"{name} for sm8750 on {engine}", reference, 0.999, artifact, *flags)
    board.finish()


if __name__ == "__main__":
    main()
