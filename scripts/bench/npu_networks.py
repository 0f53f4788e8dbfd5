"""Sets Seam's export beside the stock file (fp16) and ONNX Runtime's QDQ file (quantized), in the
time that Qualcomm's compiler simulates for SA8775P. Both sides take the source's own inputs.

Prints the table of the manual's results, and exits 1 if a goal is missed. The first run takes
about 10 minutes; the peers' files and all simulations are then cached.
"""

import argparse
import logging
import statistics
import sys
from pathlib import Path

import numpy as np
import onnx
from npu_network_set import CASES, FOLDER, HELD_OUT, TUNED, exported
from npu_simulation import runtime, simulate
from onnx import numpy_helper

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "judge"))
from common import seam

TARGET = "sm8550"
MEAN_GOALS = {"fp16": 1.15, "quantized": 1.3}
LEAST_GOAL, LEAST_TUNED_GOAL = 0.98, 1.0


def repair(model: onnx.ModelProto) -> None:
    """What a person must do for the provider to take a quantized transformer: mask with -100, and
    drop the guard against rows that are masked whole."""
    graph = model.graph
    for tensor in graph.initializer:
        values = numpy_helper.to_array(tensor)
        if values.dtype == np.float32 and values.size and values.min() < -1e30:
            tensor.CopyFrom(numpy_helper.from_array(np.maximum(values, -100), tensor.name))
    tests = {n.output[0]: n for n in graph.node if n.op_type == "IsNaN"}
    for guard in [n for n in graph.node if n.op_type == "Where" and n.input[0] in tests]:
        for n in graph.node:
            n.input[:] = [guard.input[2] if i == guard.output[0] else i for i in n.input]
        graph.node.remove(tests[guard.input[0]])
        graph.node.remove(guard)


def peer_quantized(name: str) -> Path:
    """The recipe of ONNX Runtime's QNN guide, with norms fused and a scale for each channel."""
    path = FOLDER / f"{name}.peer.onnx"
    if path.exists():
        return path
    logging.disable(logging.WARNING)
    runtime()
    from onnxruntime import quantization as q
    from onnxruntime.quantization.execution_providers import qnn

    class Reader(q.CalibrationDataReader):  # type: ignore[misc]
        def __init__(self) -> None:
            self.rest = iter([dict(np.load(FOLDER / f"{name}.npz"))])

        def get_next(self) -> dict[str, np.ndarray] | None:
            return next(self.rest, None)

    folded, draft = path.with_suffix(".folded"), path.with_suffix(".draft")
    options = runtime().SessionOptions()
    options.graph_optimization_level = runtime().GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(folded)
    runtime().InferenceSession(exported(name), options, providers=["CPUExecutionProvider"])
    qnn.qnn_preprocess_model(folded, folded, fuse_layernorm=True)
    model = onnx.load(folded, format="protobuf")
    repair(model)
    onnx.save(model, folded, format="protobuf")
    norms = [n for n in model.graph.node if n.op_type.endswith("Normalization")]
    unsigned = [
        {"quant_type": q.QuantType.QUInt8, "symmetric": False}
    ]  # the HTP refuses int8 gains
    wide = CASES[name].precision == "w8a16"
    config = qnn.get_qnn_qdq_config(
        folded,
        Reader(),
        activation_type=q.QuantType.QUInt16 if wide else q.QuantType.QUInt8,
        weight_type=q.QuantType.QInt8,
        per_channel=True,
        init_overrides={n.input[1]: unsigned for n in norms},
    )
    q.quantize(folded, draft, config)
    folded.unlink()
    draft.rename(path)
    return path


def ours(name: str, form: str, flags: list[str]) -> Path:
    source, path = exported(name), FOLDER / f"{name}.seam-{form}.onnx"
    if form == "quantized":  # random weights say nothing of quality, so no layer gets more bits
        flags = [*flags, f"--precision={CASES[name].precision}", "--accept-loss"]
        flags.append(f"--calibration={source.with_suffix('.npz')}")
    seam("export", source, "--target", TARGET, "--placement=max", *flags, "-o", path)
    return path


def compare(name: str, form: str, flags: list[str]) -> tuple[float, str]:
    """How many times as fast Seam's file is, and the table's cells."""
    peer = exported(name) if form == "fp16" else peer_quantized(name)
    a, b = simulate(ours(name, form, flags).read_bytes()), simulate(peer.read_bytes())
    if a["cpu_nodes"]:
        raise RuntimeError(f"Seam's {form} export of {name} leaves nodes on the CPU")
    ratio = b["us"] / a["us"]
    return ratio, f"{a['us']} | {b['us']}{'*' if b['cpu_nodes'] else ''} | {ratio:.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(CASES), metavar="NAME")
    parser.add_argument("--form", choices=list(MEAN_GOALS), help="only this one")
    parser.add_argument("--tune", action="store_true", help="compile with --tune")
    args = parser.parse_args()
    forms = [args.form] if args.form else list(MEAN_GOALS)
    columns = "".join(f" Seam, {form}, µs | Peer, µs | Times as fast |" for form in forms)
    print(f"| Network | Quantized as |{columns}\n|---|---|{'---|' * 3 * len(forms)}")
    ratios: dict[str, dict[str, float]] = {form: {} for form in forms}
    for name in args.names:
        row = f"| {name} | {CASES[name].precision} |"
        for form in forms:
            ratios[form][name], cells = compare(name, form, ["--tune"] * args.tune)
            row += f" {cells} |"
        print(row, flush=True)
    met = True
    for title, group in ("tuned on", TUNED), ("held out", HELD_OUT), ("all", CASES):
        if names := [name for name in args.names if name in group]:
            means = {f: statistics.geometric_mean(ratios[f][n] for n in names) for f in forms}
            cells = "".join(f" | | {mean:.2f} |" for mean in means.values())
            print(f"| Geometric mean, {title} | |{cells}")
            cells = "".join(
                f" | | {statistics.median(ratios[f][n] for n in names):.2f} |" for f in forms
            )
            print(f"| Median, {title} | |{cells}")
            met = met and all(mean >= MEAN_GOALS[form] for form, mean in means.items())
    print("\n* Without the nodes that the provider leaves on the CPU.")
    least = min(min(of_form.values()) for of_form in ratios.values())
    sys.exit(0 if met and least >= (LEAST_TUNED_GOAL if args.tune else LEAST_GOAL) else 1)


if __name__ == "__main__":
    main()
