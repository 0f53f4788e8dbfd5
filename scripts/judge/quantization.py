"""Quantizes real networks, and compares them with ONNX Runtime's best on the same samples.

Each export then goes to Qualcomm's validator, and to ONNX Runtime's CPU provider, whose result
must be nearer to Seam's than Seam's is to float. Name models on the command line to judge only
those. `untuned` reports on three others, which have no limit to meet: nothing may be chosen by
its effect on them.
"""

import sys
from pathlib import Path

import numpy as np
from common import Scoreboard, cosine, scratch, seam, seam_json, sqnr_db
from models import TOKENS, model
from onnx_peer import run_on_seam
from quantization_data import (
    ACTIVATION_BITS,
    SAMPLES,
    UNTUNED,
    float_outputs,
    folder,
    onnxruntime_best,
    onnxruntime_outputs,
    samples,
    unpadded,
)
from validator import Validator

MOST_WORK_ABOVE = 0.05
EXPORT_SAMPLES = 8
TUNED = [name for name in SAMPLES if name not in UNTUNED]


def flags(name: str, precision: str, soc: str) -> list[str]:
    dims = ["--dim=batch_size=1", f"--dim=sequence_length={TOKENS}"] if name == "minilm" else []
    return [*dims, f"--precision={precision}", f"--target={soc}", "--placement=max"]


def build(board: Scoreboard, name: str, precision: str, soc: str) -> Path:
    artifact = Path(scratch().name) / f"{name}-{precision}-{soc}.seam"
    calibration = folder(name, "calibration")
    made = seam_json(
        "compile",
        model(name),
        *flags(name, precision, soc),
        "--calibration",
        calibration,
        "-o",
        artifact,
    )
    board.at_most(
        f"{artifact.stem}: work above the precision",
        made["quantization"]["work_above_precision"],
        MOST_WORK_ABOVE,
    )
    return artifact


def outputs(name: str, artifact: Path, count: int) -> list[np.ndarray]:
    return [
        unpadded(run_on_seam(artifact, inputs)[0], inputs)
        for inputs in samples(name, "test")[:count]
    ]


def judge_export(
    board: Scoreboard, validator: Validator, name: str, precision: str, soc: str, artifact: Path
) -> None:
    exported = artifact.with_suffix(".onnx")
    seam("export", artifact, "-o", exported)
    if seam_json("check", model(name), *flags(name, precision, soc))["coverage"]["nodes"] == 1:
        answer = validator.ask(exported, soc, [])
        board.holds(
            f"{artifact.stem}: the validator takes it whole", answer.outcome == "ran", answer.detail
        )
    else:
        print(f"     {artifact.stem}: check says that it needs the CPU")
    native = np.concatenate(outputs(name, artifact, EXPORT_SAMPLES))
    peer = np.concatenate(onnxruntime_outputs(exported, samples(name, "test")[:EXPORT_SAMPLES]))
    to_float = sqnr_db(np.concatenate(float_outputs(name)[:EXPORT_SAMPLES]), native)
    board.at_least(
        f"{artifact.stem}: ONNX Runtime against native, dB",
        sqnr_db(native, peer),
        round(to_float, 1),
    )


def judge_model(board: Scoreboard, validator: Validator, name: str) -> float:
    """Returns how many dB Seam gains over ONNX Runtime."""
    precision = f"w8a{ACTIVATION_BITS[name]}"
    artifacts = {soc: build(board, name, precision, soc) for soc in ("sm8650", "qcm6490")}
    got = np.concatenate(outputs(name, artifacts["sm8650"], SAMPLES[name]))
    figure, peer = sqnr_db(np.concatenate(float_outputs(name)), got), onnxruntime_best(name)
    board.at_least(f"{name} at {precision}, dB", figure, round(peer, 1))
    for soc, artifact in artifacts.items():
        judge_export(board, validator, name, precision, soc, artifact)
    return figure - peer


def judge_embeddings(board: Scoreboard, validator: Validator) -> None:
    artifact = build(board, "minilm", "w8a8", "sm8650")
    pairs = zip(
        float_outputs("minilm"), outputs("minilm", artifact, SAMPLES["minilm"]), strict=True
    )
    cosines = [cosine(want.mean(axis=0), got.mean(axis=0)) for want, got in pairs]
    board.at_least("minilm at w8a8: mean cosine of the embeddings", float(np.mean(cosines)), 0.99)
    judge_export(board, validator, "minilm", "w8a8", "sm8650", artifact)


def report_untuned(name: str) -> None:
    precision, artifact = f"w8a{ACTIVATION_BITS[name]}", Path(scratch().name) / f"{name}.seam"
    data = ["--calibration", str(folder(name, "calibration"))]
    made = seam_json(
        "compile", model(name), *flags(name, precision, "sm8650"), *data, "-o", artifact
    )
    got = np.concatenate(outputs(name, artifact, SAMPLES[name]))
    figure = sqnr_db(np.concatenate(float_outputs(name)), got)
    print(f"{name} at {precision}: {figure:.1f} dB; {made['quantization']}", flush=True)
    print(f"{name} with ONNX Runtime: {onnxruntime_best(name):.1f} dB", flush=True)


def main(names: list[str]) -> None:
    if names == ["untuned"]:
        for name in UNTUNED:
            report_untuned(name)
        return
    board, validator = Scoreboard(), Validator()
    gains = [judge_model(board, validator, name) for name in names]
    if "minilm" in names:
        judge_embeddings(board, validator)
    if set(names) == set(TUNED):
        board.at_least("mean gain over ONNX Runtime, dB", float(np.mean(gains)), 2)
    board.finish()


if __name__ == "__main__":
    main(sys.argv[1:] or TUNED)
