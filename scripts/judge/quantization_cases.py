"""Quantizes small graphs that integers easily get wrong, and compares them with ONNX Runtime.

Each runs on `native` and on Qualcomm's emulator, for an SoC with fp16 and one without. `ranker`
adds a real cross-encoder, calibrated on plain lines and then given a query with its answer.
"""

import itertools
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import onnx
from common import Scoreboard, scratch, seam, sqnr_db
from models import EXPORTED, NAMES, TOKENS, Inputs, model, text, transformer
from onnx import numpy_helper, parser
from onnx_peer import run_on_seam
from quantization_data import cpu_session, prose

WORK = Path(scratch().name)
RANDOM = np.random.default_rng(0)
RANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
PICTURE = (1, 4, 12, 12)


def noise(*shape: int) -> np.ndarray:
    return RANDOM.standard_normal(shape).astype(np.float32)


@dataclass
class Case:
    """Nodes in ONNX's text form, from x to y."""

    nodes: str
    constants: dict[str, np.ndarray]
    sample: Callable[[], np.ndarray] = lambda: noise(*PICTURE)
    floors: dict[str, float] = field(default_factory=lambda: {"w8a16": 30})
    test: Callable[[], np.ndarray] | None = None
    part: Callable[[np.ndarray], np.ndarray] = lambda y: y


def filled(nodes: str, fill: float) -> Case:
    constants = {
        "w1": noise(8, 4, 3, 3) / 6,
        "w2": noise(8, 8, 3, 3) / 8,
        "fill": np.array(fill, np.float32),
        "pads": np.array([0, 0, 1, 1, 0, 0, 1, 1]),
        "kept": np.indices((10, 10)).sum(axis=0) % 2 == 0,
    }
    whole = f"c = Conv(x, w1)\n{nodes}\ny = Conv(z, w2)"
    return Case(whole, constants, floors={"w8a16": 35, "w8a8": 25})


def faint(groups: int) -> Case:
    weight, bias = noise(4, 4 // groups, 2, 2), noise(4) / 10
    weight[: 4 // groups, 1] /= 100
    bias[1] /= 100
    nodes = f"y = ConvTranspose<strides = [2, 2], group = {groups}>(x, w, b)"
    return Case(nodes, {"w": weight, "b": bias}, part=lambda y: y[:, 1])


def cases() -> dict[str, Case]:
    pooled = "z = MaxPool<kernel_shape = [3, 3]>(f)"
    return {
        "Pad with -3.4e38": filled(f"f = Pad(c, pads, fill)\n{pooled}", -3.4e38),
        "Pad with -inf": filled(f"f = Pad(c, pads, fill)\n{pooled}", -np.inf),
        "Where with -1e9": filled("f = Where(kept, c, fill)\nz = Sigmoid(f)", -1e9),
        "a logarithm": Case(
            "s = Add(x, eps)\nl = Log(s)\nh = MatMul(l, w1)\nr = Relu(h)\ny = MatMul(r, w2)",
            {"eps": np.array(1e-6, np.float32), "w1": noise(32, 64) / 6, "w2": noise(64, 32) / 8},
            sample=lambda: np.exp(3 * noise(4, 32) - 4),
            floors={"w8a16": 25},
        ),
        "a faint channel": faint(1),
        "a faint channel in a group": faint(2),
        "a score beyond calibration": Case(
            "h = MatMul(x, w)\nt = Tanh(h)\ny = MatMul(t, v)",
            {"w": np.eye(64, dtype=np.float32) + noise(64, 64) / 100, "v": abs(noise(64, 1))},
            sample=lambda: noise(4, 64),
            test=lambda: abs(noise(4, 64)) + 1,
        ),
    }


def save(case: Case) -> tuple[Path, Path]:
    """Writes the model and 200 samples."""
    samples = np.stack([case.sample() for _ in range(200)])
    shape = ",".join(map(str, samples.shape[1:]))
    opened = ",".join("?" * (samples.ndim - 1))
    proto = parser.parse_model(
        '<ir_version: 9, opset_import: ["" : 17]>\n'
        f"case (float[{shape}] x) => (float[{opened}] y) {{\n{case.nodes}\n}}"
    )
    used = {name for node in proto.graph.node for name in node.input}
    proto.graph.initializer.extend(
        numpy_helper.from_array(value, name)
        for name, value in case.constants.items()
        if name in used
    )
    onnx.save(proto, WORK / "case.onnx")
    np.savez(WORK / "samples.npz", x=np.concatenate(samples))
    return WORK / "case.onnx", WORK / "samples.npz"


def judge(board: Scoreboard, name: str, case: Case) -> None:
    source, samples = save(case)
    inputs, artifact = {"x": (case.test or case.sample)()}, WORK / "case.seam"
    want = case.part(cpu_session(source).run(None, inputs)[0])
    for (precision, floor), soc in itertools.product(case.floors.items(), ("sm8650", "qcm6490")):
        flags = [f"--precision={precision}", f"--target={soc}", "--placement=max"]
        seam("compile", source, *flags, "--calibration", samples, "-o", artifact)
        for engine in ("native", "qnn"):
            got = case.part(run_on_seam(artifact, inputs, "--engine", engine)[0])
            board.at_least(f"{name}, {precision}, {soc}, {engine}: dB", sqnr_db(want, got), floor)


def judge_ranker(board: Scoreboard) -> None:
    from transformers import AutoTokenizer

    blank = text(RANKER, 100) | {"token_type_ids": np.zeros((1, TOKENS), np.int64)}
    kind = "AutoModelForSequenceClassification"
    EXPORTED["ranker"] = lambda: transformer(kind, RANKER, blank, ["logits"])
    NAMES.append("ranker")
    tokenizer = AutoTokenizer.from_pretrained(RANKER)
    tokenizer.save_pretrained(WORK)
    pair = tokenizer(
        "How far is the Moon from the Earth?",
        "The Moon is about 384,400 kilometres from the Earth.",
        padding="max_length",
        max_length=TOKENS,
    )
    inputs: Inputs = {key: np.array([pair[key]], np.int64) for key in blank}
    want = cpu_session(model("ranker")).run(None, inputs)[0].item()
    lines = [line for line in prose("calibration").read_text().splitlines() if len(line) > 60]
    (WORK / "lines.txt").write_text("\n".join(lines[:24]))
    data = ["--calibration", str(WORK / "lines.txt"), "--tokenizer", str(WORK / "tokenizer.json")]
    for soc in ("sm8650", "qcm6490"):
        flags, artifact = ["--precision=w8a16", f"--target={soc}"], WORK / "ranker.seam"
        seam("compile", model("ranker"), *flags, *data, "-o", artifact)
        for engine in ("native", "qnn"):
            got = run_on_seam(artifact, inputs, "--engine", engine)[0].item()
            board.at_most(
                f"ranker, {soc}, {engine}: {got:.2f} for {want:.2f}", abs(got - want), 0.5
            )


def main(names: list[str]) -> None:
    board = Scoreboard()
    if "ranker" in names:
        judge_ranker(board)
    else:
        for name, case in cases().items():
            judge(board, name, case)
    board.finish()


if __name__ == "__main__":
    main(sys.argv[1:])
