"""Sets Seam beside ONNX Runtime's QNN provider on real models, for SM8650.

    htp_models.py [--no-run] [NAME ...]

For each model: what the provider makes of the file, whether `check --as-is` foretells that, and
whether Seam's export opens whole and is right on the emulator. The emulator takes from 3 seconds
(ResNet-18) to minutes (SmolLM2); --no-run only opens the exports.
"""

import argparse
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from common import Scoreboard, scratch, seam, seam_json, sqnr_db
from models import model, sample
from onnx import numpy_helper
from validator import Answer, Feeds, Validator, run_on_cpu

SOC = "sm8650"
# The provider splits these, fails on them or gets them wrong. Each must be one region with Seam.
RESCUED = [
    "convnext-dynamo",
    "distilbert-dynamo",
    "distilgpt2-dynamo",
    "minilm-quantized",
    "smollm2-dynamo",
]
OTHERS = [
    "resnet18",
    "minilm",
    "mobilenetv3",
    "efficientnet",
    "lstm",
    "distilbert",
    "vit",
    "swin",
    "whisper-decoder",
    "piper",
]


def with_fixed_shapes(name: str, feeds: Feeds) -> Path:
    """The model, or a copy whose inputs have the sample's shapes: the provider needs them fixed."""
    loaded = onnx.load(model(name), load_external_data=False)
    inputs = [i for i in loaded.graph.input if i.name in feeds]
    if all(d.HasField("dim_value") for i in inputs for d in i.type.tensor_type.shape.dim):
        return Path(model(name))
    for i in inputs:
        for dim, size in zip(i.type.tensor_type.shape.dim, feeds[i.name].shape, strict=True):
            dim.dim_value = size
    path = Path(scratch().name) / f"{name}.onnx"
    onnx.save(loaded, path)
    return path


def without_input_rounding(path: Path) -> bytes | Path:
    """A dynamically quantized model with each product in float, on its own dequantized weights."""
    loaded = onnx.load(path, load_external_data=False)
    graph = loaded.graph
    rounded = [n for n in graph.node if n.op_type == "DynamicQuantizeLinear"]
    if not rounded:
        return path
    constants = {t.name: t for t in graph.initializer}
    sources = {n.output[0]: n.input[0] for n in rounded}
    for n in graph.node:
        if n.op_type == "MatMulInteger":
            codes, zero = (
                numpy_helper.to_array(constants[n.input[i]]).astype(np.float32) for i in (1, 3)
            )
            graph.initializer.append(numpy_helper.from_array(codes - zero, f"{n.name}/weight"))
            n.op_type, n.input[:] = "MatMul", [sources[n.input[0]], f"{n.name}/weight"]
    for n in rounded:
        graph.initializer.append(numpy_helper.from_array(np.array(1, np.float32), n.output[1]))
        graph.node.remove(n)
    del graph.value_info[:]
    stripped: bytes = loaded.SerializeToString()
    return stripped


def describe(answer: Answer) -> str:
    if answer.outcome in ("crash", "fails"):
        return f"{answer.outcome} ({answer.detail[-60:]})"
    ops = dict(Counter(op for _, op in answer.cpu_nodes).most_common(4))
    return f"{answer.regions} regions, {len(answer.cpu_nodes)} CPU nodes {ops or ''}"


def htp_regions(report: Any) -> int:
    return sum(region["device"] == "htp" for region in report["regions"])


def judge_as_is(board: Scoreboard, name: str, path: Path, provider: Answer) -> None:
    nodes = seam_json("check", path, "--target", SOC, "--as-is")["nodes"]
    if provider.outcome in ("crash", "fails"):
        rules = sorted({n["rule"] for n in nodes if n.get("hazard") or not n["supported"]})
        print(f"     {name}: --as-is cites {rules}")
        return
    named = {source for n in nodes if n["device"] == "cpu" for source in n["sources"]}
    # The runtime adds nodes of its own, and renames those that it rewrites.
    written = {n.name for n in onnx.load(path, load_external_data=False).graph.node}
    left = {node for node, _ in provider.cpu_nodes} & written
    found = f"{len(left & named)} of {len(left)}, and {len(named - left)} others"
    if provider.regions > 10:  # where shapes depend on the data, the two infer different amounts
        board.holds(
            f"{name} --as-is names most CPU nodes", len(left & named) >= 0.9 * len(left), found
        )
    else:
        board.holds(
            f"{name} --as-is names the CPU nodes",
            named == left,
            f"{found} {sorted(named ^ left)[:4] or ''}",
        )


def judge(board: Scoreboard, validator: Validator, name: str, run: bool) -> None:
    feeds = dict(np.load(sample(name)))
    path = with_fixed_shapes(name, feeds)
    provider = validator.ask(path, SOC, [])
    print(f"     {name}: the provider gives {describe(provider)}", flush=True)
    judge_as_is(board, name, path, provider)
    flags = ["--target", SOC, "--placement", "max"]
    report = seam_json("check", path, *flags)
    share = f"Seam {htp_regions(report)}, with {report['coverage']['macs']:.1%} of the work"
    board.holds(
        f"{name} regions",
        htp_regions(report) <= (1 if name in RESCUED else max(provider.regions, 1)),
        share,
    )
    if len(report["regions"]) > 1:
        board.holds(f"{name} may keep nodes on the CPU", name not in RESCUED)
        return
    exported = Path(scratch().name) / "export.onnx"
    seam("export", path, *flags, "-o", exported)
    answer = validator.ask(exported, SOC, [feeds] if run else [], fallback=False)
    board.holds(
        f"{name} export opens whole", answer.outcome == "ran" and answer.regions == 1, answer.detail
    )
    if answer.outputs:
        want, got = run_on_cpu(without_input_rounding(path), feeds)[0], answer.outputs[0][0]
        mask = feeds.get("attention_mask")
        if mask is not None and want.shape[:2] == mask.shape:
            want, got = want[mask == 1], got[mask == 1]
        board.at_least(f"{name} dB on the emulator", sqnr_db(want, got), 30)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("names", nargs="*", default=RESCUED + OTHERS, metavar="NAME")
    parser.add_argument("--no-run", action="store_true")
    args = parser.parse_args()
    board, validator = Scoreboard(), Validator()
    for name in args.names:
        judge(board, validator, name, not args.no_run)
    board.finish()


if __name__ == "__main__":
    main()
