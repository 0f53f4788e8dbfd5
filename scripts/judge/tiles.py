"""Holds the sim engine to the native one on real models, and tile programs to their traffic."""

import json
from pathlib import Path

import numpy as np
from common import MODELS, ROOT, Scoreboard, scratch, seam, seam_json, sqnr_db
from models import model, sample

VTCM_MIB = (8, 0.25)
# Sums in another order, and constants held in fp16, move a result by a few of fp16's steps.
LEAST_FP16_DB = 45
MINILM = ("--dim", "batch_size=1", "--dim", "sequence_length=128")


def target(mib: float) -> Path:
    file = Path(scratch().name) / f"vtcm-{mib}.json"
    file.write_text(json.dumps({"id": "board", "like": "sm8650", "vtcm_mib": mib}))
    return file


def compare(
    board: Scoreboard,
    name: str,
    source: Path,
    flags: tuple[str | Path, ...],
    run: tuple[str | Path, ...],
) -> None:
    """`run` must leave the result in the scratch folder, as output_0.npy."""
    folder = Path(scratch().name)
    for mib in VTCM_MIB:
        artifact = folder / "m.seam"
        seam(
            "compile", source, "--target", target(mib), "--placement", "max", *flags, "-o", artifact
        )
        tiles = [r["tiles"] for r in seam_json("inspect", artifact)["regions"] if "tiles" in r]
        results = []
        for engine in ("native", "sim"):
            seam("run", artifact, "--engine", engine, "--threads", 1, *run)
            results.append(np.load(folder / "output_0.npy"))
        count = sum(group["tiles"] for region in tiles for group in region["groups"])
        what = f"{name} in {mib} MiB, {count} tiles"
        board.at_most(f"{what}, peak MiB", max(t["peak_vtcm_bytes"] for t in tiles) / 2**20, mib)
        if "--precision" in flags:
            board.holds(
                f"{what}, sim equals native",
                np.array_equal(*results),
                f"{sqnr_db(*results):.0f} dB",
            )
        else:
            board.at_least(f"{what}, dB of sim against native", sqnr_db(*results), LEAST_FP16_DB)


def main() -> None:
    board, folder = Scoreboard(), Path(scratch().name)
    tiles = seam_json("inspect", model("resnet50"), "--target", "sm8650")["regions"][0]["tiles"]
    board.at_most(
        "ResNet-50, traffic beside op by op",
        tiles["dram_bytes"] / tiles["op_by_op_dram_bytes"],
        0.5,
    )

    for name, dims, precision in (("resnet18", (), "w8a8"), ("minilm", MINILM, "w8a16")):
        run = ("--input", sample(name), "--output-dir", folder)
        compare(board, f"{name} fp16", model(name), dims, run)
        quantized = (*dims, "--precision", precision, "--calibration", sample(name))
        compare(board, f"{name} {precision}", model(name), quantized, run)

    text = folder / "calibration.txt"
    text.write_text((ROOT / "LICENSE").read_text()[:1200])
    decoder, sizes = MODELS / "smollm2-f16.gguf", ("--context", "128", "--chunk", "32")
    if not decoder.exists():
        decoder = ROOT / "internal/demo/tinyllm/tiny.gguf"
    prompt = (
        "--raw",
        "--prompt",
        "The capital of France is",
        "--temperature",
        "0",
        "--max-tokens",
        "2",
    )
    generate = (*prompt, "--logits", folder / "output_0.npy")
    compare(board, f"{decoder.stem} fp16", decoder, sizes, generate)
    compare(
        board,
        f"{decoder.stem} w8a16",
        decoder,
        (*sizes, "--precision", "w8a16", "--calibration", text),
        generate,
    )
    board.finish()


if __name__ == "__main__":
    main()
