"""Times Seam and ONNX Runtime in turn on the same files, and prints rows for docs/results.md.

The first run makes the models in the cache. Exits 1 if a ratio misses its goal.
"""

import argparse
import statistics
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "judge"))
import common
import models
from quiet import Guard

FLOAT_GOAL, FLOAT_MEAN_GOAL, INTEGER_GOAL = 0.9, 1.1, 1.0
FLOAT_MODELS = {
    "resnet50": "ResNet-50",
    "mobilenetv3": "MobileNet-v3",
    "vit": "ViT-B/16",
    "minilm": "MiniLM, 128 tokens",
    "whisper-encoder": "Whisper-tiny encoder",
}
INTEGER_MODELS = {
    "resnet50-qdq": "ResNet-50, int8 (static)",
    "minilm-quantized": "MiniLM, int8 (dynamic)",
}
OPEN = "-open"  # after a name: both sides leave the model's dimensions unbound
OTHER_MODELS = {"minilm-open": "MiniLM, dimensions left open", "lstm": "LSTM, 2 layers, 50 steps"}


@dataclass
class Timing:
    ours_ms: float
    theirs_ms: float
    ratio: float


def quantized_resnet() -> Path:
    """ResNet-50 in the QDQ form that ONNX Runtime runs fastest on x86: u8 by per-channel s8."""
    from onnxruntime import quantization as q

    class Reader(q.CalibrationDataReader):  # type: ignore[misc]
        def __init__(self) -> None:
            self.rest = iter([dict(np.load(models.sample("resnet50")))])

        def get_next(self) -> dict[str, np.ndarray] | None:
            return next(self.rest, None)

    path = common.MODELS / "resnet50-qdq.onnx"
    if not path.exists():
        draft = path.with_suffix(".draft")
        q.quantize_static(
            models.model("resnet50"),
            draft,
            Reader(),
            per_channel=True,
            activation_type=q.QuantType.QUInt8,
            weight_type=q.QuantType.QInt8,
        )
        draft.rename(path)
    return path


def compare(name: str, threads: int, rounds: int, seconds: float, guard: Guard) -> Timing:
    """Medians over rounds, in each of which both sides run for a while and give their median."""
    import onnxruntime as ort  # after common has turned its telemetry off

    model = quantized_resnet() if name == "resnet50-qdq" else models.model(name.removesuffix(OPEN))
    sample = models.sample(name.removesuffix("-qdq").removesuffix(OPEN))
    inputs = dict(np.load(sample))
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    bound = "minilm" in name and not name.endswith(OPEN)
    dims = {"batch_size": 1, "sequence_length": models.TOKENS} if bound else {}
    for dim, length in dims.items():
        options.add_free_dimension_override_by_name(dim, length)
    session = ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    artifact = Path(common.scratch().name) / "model.seam"
    bindings = [f"--dim={dim}={length}" for dim, length in dims.items()]
    common.seam("compile", model, "--target", "cpu", *bindings, "-o", artifact)

    def theirs() -> float:
        session.run(None, inputs)
        laps: list[float] = []
        end = time.perf_counter() + seconds
        while len(laps) < 3 or time.perf_counter() < end:
            start = time.perf_counter()
            session.run(None, inputs)
            laps.append(time.perf_counter() - start)
        return 1000 * statistics.median(laps)

    def ours() -> float:
        flags = [f"--threads={threads}", f"--duration={seconds}s"]
        return float(common.seam_json("bench", artifact, "--input", sample, *flags)["latency_ms"])

    # The guard waits before each side, which also lets ONNX Runtime's workers stop spinning.
    pairs = [(guard.undisturbed(ours), guard.undisturbed(theirs)) for _ in range(rounds)]
    return Timing(
        statistics.median(a for a, _ in pairs),
        statistics.median(b for _, b in pairs),
        statistics.median(b / a for a, b in pairs),
    )


def main() -> None:
    titles = FLOAT_MODELS | INTEGER_MODELS | OTHER_MODELS
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(titles), help="as in judge/models.py")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--seconds", type=float, default=1.5, help="of each side in a round")
    Guard.add_option(parser)
    args = parser.parse_args()

    print("| Model | Seam, ms | ONNX Runtime, ms | Times as fast | Goal |\n|---|---|---|---|---|")
    ratios, met = {}, True
    for name in args.names:
        t = compare(name, args.threads, args.rounds, args.seconds, Guard(args.tolerate))
        goal = FLOAT_GOAL if name in FLOAT_MODELS else INTEGER_GOAL if name in INTEGER_MODELS else 0
        ratios[name], met = t.ratio, met and t.ratio >= goal
        figures = f"{t.ours_ms:.2f} | {t.theirs_ms:.2f} | {t.ratio:.2f} | {goal or ''}"
        print(f"| {titles.get(name, name)} | {figures} |", flush=True)
    if all(name in ratios for name in FLOAT_MODELS):
        mean = statistics.geometric_mean(ratios[name] for name in FLOAT_MODELS)
        met = met and mean >= FLOAT_MEAN_GOAL
        print(f"| Geometric mean of the five in fp32 | | | {mean:.2f} | {FLOAT_MEAN_GOAL} |")
    sys.exit(0 if met else 1)


if __name__ == "__main__":
    main()
