"""Runs artifacts on Qualcomm's emulator with `--engine qnn`, and compares them with `native`.

With no argument it runs the quick cases, which need no download. `models` runs ResNet-18 and
MiniLM, and `smollm2` the language model, which takes minutes.
"""

import sys
from pathlib import Path

import numpy as np
import onnx
from common import ROOT, Scoreboard, cosine, scratch, seam, seam_json
from onnx import helper, numpy_helper
from onnx_peer import run_on_seam
from probe_seam import REPAIRS

WORK = Path(scratch().name)
FRANCE = "What is the capital of France?"
Inputs = dict[str, np.ndarray]


def compiled(source: Path, *flags: str | Path | int) -> Path:
    artifact = WORK / f"{len(list(WORK.iterdir()))}.seam"
    seam("compile", source, "--placement", "max", *flags, "-o", artifact)
    return artifact


def devices(artifact: Path) -> list[str]:
    return [region["device"] for region in seam_json("inspect", artifact)["regions"]]


def agree(
    board: Scoreboard, name: str, source: Path, inputs: Inputs, limit: float, *flags: str | Path
) -> Path:
    """Compares the first output of the two engines, on a plain artifact and a prepared one."""
    for kind, extra in [("from its graph", []), ("prepared", ["--prepare"])]:
        artifact = compiled(source, "--target", "sm8650", *flags, *extra)
        native, emulated = (
            run_on_seam(artifact, inputs, "--engine", engine, "--no-recompute")[0]
            for engine in ("native", "qnn")
        )
        board.at_least(f"{name}, {kind}: cosine", cosine(native, emulated), limit)
    moved = [n for n in seam_json("inspect", artifact).get("notes", []) if n["rule"] in REPAIRS]
    board.holds(f"{name}: the compiler took Seam's placement", not moved, str(moved or ""))
    return artifact


def island() -> tuple[Path, Inputs]:
    """Two layers with a determinant between them, which the HTP cannot compute."""
    random = np.random.default_rng(0)
    weights = [
        numpy_helper.from_array(random.normal(0, 0.2, (32, size)).astype(np.float32), name)
        for name, size in [("w1", 128), ("w2", 16)]
    ]
    nodes = [
        helper.make_node("MatMul", ["x", "w1"], ["a"]),
        helper.make_node("Reshape", ["a", "squares"], ["b"]),
        helper.make_node("Det", ["b"], ["c"]),
        helper.make_node("MatMul", ["c", "w2"], ["y"]),
    ]
    graph = helper.make_graph(
        nodes,
        "island",
        [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, [8, 32])],
        [helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, [8, 16])],
        [*weights, numpy_helper.from_array(np.array([8, 32, 2, 2]), "squares")],
    )
    onnx.save(helper.make_model(graph), WORK / "island.onnx")
    return WORK / "island.onnx", {"x": random.normal(size=(8, 32)).astype(np.float32)}


def generate(artifact: Path, engine: str, tokens: int) -> dict:
    flags = ["--engine", engine, "--temperature", "0", "--max-tokens", str(tokens)]
    return dict(seam_json("run", artifact, "--prompt", FRANCE, *flags))


def quick(board: Scoreboard) -> None:
    artifact = agree(board, "a CPU island", *island(), 0.999)
    board.holds("the island is between two regions", devices(artifact) == ["htp", "cpu", "htp"])
    tiny = ROOT / "internal/demo/tinyllm/tiny.gguf"
    for precision in ("w8a16", "w4a16"):
        shape = ["--context", "64", "--chunk", "32"]
        artifact = compiled(tiny, "--target", "sm8650", "--precision", precision, *shape)
        text = generate(artifact, "qnn", 12)["text"]
        board.holds(
            f"the demo's model at {precision}", "htp" in devices(artifact) and "Paris" in text, text
        )


def real_models(board: Scoreboard) -> None:
    from models import model
    from quantization_data import folder, samples

    dims = ["--dim", "batch_size=1", "--dim", "sequence_length=128"]
    for name, precision, flags in [("resnet18", "w8a8", []), ("minilm", "w8a16", dims)]:
        inputs = samples(name, "test")[0]
        agree(board, f"{name} fp16", model(name), inputs, 0.999, *flags)
        quantized = ["--precision", precision, "--calibration", str(folder(name, "calibration"))]
        agree(board, f"{name} {precision}", model(name), inputs, 0.998, *flags, *quantized)


def smollm2(board: Scoreboard) -> None:
    import llamacpp

    for soc in ("sm8650", "sm8750"):
        flags = ["--precision", "w4a16", "--samples", "4", "--prepare"]
        flags += ["--context", "256", "--chunk", "64"]
        artifact = compiled(llamacpp.smollm2("f16"), "--target", soc, *flags)
        for entry in seam_json("check", artifact)["entries"][:2]:
            layers = [n for n in entry["nodes"] if any(s.startswith("blk.") for s in n["sources"])]
            on_htp = sum(n["device"] == "htp" for n in layers)
            detail = f"{on_htp} of {len(layers)} nodes"
            board.holds(
                f"{soc}, {entry['name']}: every layer on the HTP", 0 < on_htp == len(layers), detail
            )
        native, emulated = (generate(artifact, engine, 4) for engine in ("native", "qnn"))
        board.holds(
            f"{soc}: the first 4 tokens", native["tokens"] == emulated["tokens"], emulated["text"]
        )


if __name__ == "__main__":
    scores = Scoreboard()
    for case in sys.argv[1:] or ["quick"]:
        {"quick": quick, "models": real_models, "smollm2": smollm2}[case](scores)
    scores.finish()
