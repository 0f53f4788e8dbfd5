"""Runs a small network for each of the HTP's rewrites for speed on Qualcomm's emulator.

    speed_rewrites.py [--soc SOC]... [--precision P]... [NAME ...]

The rewrite must be made and must compile. The emulator's result must be as near to ONNX Runtime's
for the source as that of the native engine, which runs the graph without it.
"""

import argparse
import json
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from common import Scoreboard, execute, scratch, seam, seam_binary, seam_json, sqnr_db
from onnx import helper, numpy_helper
from onnx_peer import run_on_peer, run_on_seam

# The emulator may lose this much more than native against the source, below ENOUGH_DB.
LOSS_DB, ENOUGH_DB = 3, 45
# One SoC for each of Hexagon v68, v69, v75 and v79.
SOCS = ["qcm6490", "sm8450", "sm8650", "sm8750"]
WITHOUT_FP16, BEFORE_V73 = ["qcm6490"], ["qcm6490", "sm8450"]
# Before v73, gains are rounded and 16-bit products are doubled.
NEED_V73, NEED_INTEGERS = {"scales", "averages", "heads"}, {"averages"}
ON_BYTES = {name: {"bytes-as-height"} for name in ("unpadded", "strided", "wide-gelu")}


class Graph:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.random = np.random.default_rng(0)

    def constant(self, values: Any) -> str:
        self.constants.append(numpy_helper.from_array(values, f"c{len(self.constants)}"))
        return str(self.constants[-1].name)

    def weight(self, *shape: int, inputs: int) -> str:
        return self.constant(np.float32(self.random.standard_normal(shape) / inputs**0.5))

    def node(self, op: str, *inputs: str | list[int], **attributes: Any) -> str:
        names = [i if isinstance(i, str) else self.constant(np.array(i)) for i in inputs]
        name = f"n{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, names, [name], name, **attributes))
        return name

    def conv(self, x: str, shape: list[int], **attributes: Any) -> str:
        weight = self.weight(*shape, inputs=int(np.prod(shape[1:])))
        pads = [k // 2 for k in shape[2:]] * 2
        bias = self.weight(shape[0], inputs=16)
        return self.node("Conv", x, weight, bias, **{"pads": pads} | attributes)

    def linear(self, x: str, inputs: int, outputs: int) -> str:
        product = self.node("MatMul", x, self.weight(inputs, outputs, inputs=inputs))
        return self.node("Add", product, self.weight(outputs, inputs=16))

    def moved(self, x: str, cut: list[int], perm: list[int], shape: list[int]) -> str:
        turned = self.node("Transpose", self.node("Reshape", x, cut), perm=perm)
        return self.node("Reshape", turned, shape)


def channel_shuffle(g: Graph) -> str:
    x = g.moved(g.conv("x", [44, 8, 1, 1]), [1, 2, 22, 6, 6], [0, 2, 1, 3, 4], [1, 44, 6, 6])
    kept, worked = (g.node("Slice", x, [at], [at + 22], [1]) for at in (0, 22))
    return g.conv(g.node("Concat", kept, g.conv(worked, [22, 22, 3, 3]), axis=1), [24, 44, 1, 1])


def wide_gelu(g: Graph) -> str:
    x = g.conv("x", [48, 256, 3])
    erf = g.node("Erf", g.node("Div", x, g.constant(np.float32(2**0.5))))
    twice = g.node("Mul", x, g.node("Add", erf, g.constant(np.float32(1))))
    return g.node("Mul", twice, g.constant(np.float32(0.5)))


def attention(g: Graph) -> str:
    both = g.moved(g.linear("x", 64, 192), [1, 40, 3, 2, 32], [2, 0, 3, 1, 4], [3, 2, 40, 32])
    q, k, v = (g.node("Slice", both, [i], [i + 1], [0]) for i in range(3))
    scores = g.node("MatMul", q, g.node("Transpose", k, perm=[0, 1, 3, 2]))
    weights = g.node("Softmax", g.node("Mul", scores, g.constant(np.float32(32**-0.5))), axis=-1)
    y = g.moved(g.node("MatMul", weights, v), [1, 2, 40, 32], [0, 2, 1, 3], [1, 40, 64])
    return g.linear(y, 64, 64)


def average(g: Graph) -> str:
    x = g.conv("x", [40, 8, 1, 1])
    mean = g.node("AveragePool", x, kernel_shape=[3, 3], pads=[1] * 4, count_include_pad=1)
    return g.conv(mean, [40, 40, 1, 1])


def levels(g: Graph) -> str:
    images = (g.conv("x", [84, 8, 3, 3], strides=[stride, stride]) for stride in (1, 2))
    both = g.node("Concat", *(g.node("Reshape", image, [1, 84, -1]) for image in images), axis=2)
    bins = g.node("Reshape", g.node("Slice", both, [0], [64], [1]), [1, 4, 16, 80])
    weights = g.node("Softmax", g.node("Transpose", bins, perm=[0, 2, 1, 3]), axis=1)
    sides = g.node("Reshape", g.conv(weights, [1, 16, 1, 1]), [1, 4, 80])
    return g.node(
        "Concat", sides, g.node("Sigmoid", g.node("Slice", both, [64], [84], [1])), axis=1
    )


def batch_norm(kernel: list[int]) -> Callable[[Graph], str]:
    """The quantizer makes a depthwise Conv of a BatchNorm that no layer absorbs."""

    def build(g: Graph) -> str:
        x = g.node("Relu", g.conv("x", [40, 8, *kernel]))
        variance = g.constant(np.linspace(0.1, 2, 40, dtype=np.float32))
        others = (g.weight(40, inputs=1) for _ in range(3))
        return g.conv(g.node("BatchNormalization", x, *others, variance), [40, 40, *kernel])

    return build


def rows_after_a_layer(g: Graph) -> str:
    """As rows of 16 bits, 52 such steps fail to compile, though not if they are the input's."""
    return g.conv(g.node("Relu", g.conv("x", [192, 8, 1])), [32, 192, 3])


def relu_of(shape: list[int], **attributes: Any) -> Callable[[Graph], str]:
    return lambda g: g.node("Relu", g.conv("x", shape, **attributes))


# The rules that must be named, the input's shape, and the network.
CASES: dict[str, tuple[str, list[int], Callable[[Graph], str]]] = {
    "pixel-shuffle": (
        "pixel-shuffle",
        [1, 8, 9, 10],
        lambda g: g.node("DepthToSpace", g.conv("x", [27, 8, 3, 3]), blocksize=3, mode="CRD"),
    ),
    "pixel-unshuffle": (
        "pixel-shuffle channel-shuffle",
        [1, 5, 8, 12],
        lambda g: g.conv(
            g.moved("x", [1, 5, 4, 2, 6, 2], [0, 1, 3, 5, 2, 4], [1, 20, 4, 6]), [24, 20, 3, 3]
        ),
    ),
    "channel-shuffle": ("channel-shuffle", [1, 8, 6, 6], channel_shuffle),
    "stem-7x7": ("stem", [1, 3, 64, 136], relu_of([24, 3, 7, 7], strides=[2, 2])),
    "stem-3x3": ("stem", [1, 3, 64, 64], relu_of([24, 3, 3, 3], strides=[2, 2], pads=[0] * 4)),
    "stem-unstrided": ("stem", [1, 3, 64, 64], relu_of([32, 3, 7, 7])),
    "whole-groups": ("whole-groups", [1, 56, 7, 7], relu_of([56, 8, 3, 3], group=7)),
    "long-kernel": ("fold-time", [1, 40, 75], relu_of([40, 1, 33], group=40)),
    "long-stride": ("fold-time", [1, 40, 90], relu_of([40, 1, 33], group=40, strides=[2])),
    "few-channels": ("fold-time", [1, 24, 1030], relu_of([24, 24, 3], dilations=[3])),
    "time-as-rows": ("time-as-rows", [1, 200, 51], relu_of([48, 200, 3], dilations=[2])),
    "unpadded": ("time-as-rows", [1, 192, 51], relu_of([48, 192, 3], strides=[2], pads=[0, 0])),
    "strided": ("time-as-rows", [1, 192, 50], relu_of([48, 192, 3], strides=[2])),
    "wide-gelu": ("time-as-rows", [1, 256, 51], wide_gelu),
    "52-steps": ("", [1, 8, 52], rows_after_a_layer),
    "batch-norm": ("", [1, 8, 9, 9], batch_norm([1, 1])),
    "batch-norm-1d": ("", [1, 8, 50], batch_norm([1])),
    "frames": ("time-as-rows", [1, 1, 403], relu_of([48, 1, 10], strides=[5], pads=[0, 0])),
    "averages": ("averages", [1, 8, 9, 9], average),
    "levels": ("levels", [1, 8, 8, 8], levels),
    "attention": ("projections scales heads", [1, 40, 64], attention),
}


def write(name: str, folder: Path) -> dict[str, np.ndarray]:
    """Writes model.onnx and data.npz, and returns the one sample of that."""
    _, shape, build = CASES[name]
    g = Graph()
    ports = [
        [helper.make_tensor_value_info(port, onnx.TensorProto.FLOAT, sizes)]
        for port, sizes in (("x", shape), (build(g), None))
    ]
    graph = helper.make_graph(g.nodes, name, ports[0], ports[1], g.constants)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=10)
    onnx.save(model, folder / "model.onnx")
    inputs = {"x": g.random.standard_normal(shape, dtype=np.float32)}
    np.savez(folder / "data.npz", allow_pickle=False, **inputs)
    return inputs


def emulate(artifact: Path, data: Path) -> tuple[np.ndarray, bool]:
    """The result, and whether the runtime fell back to the plain graph. A cache would hide that."""
    with tempfile.TemporaryDirectory() as folder:
        flags = ["--engine=qnn", "--no-recompute", "--cache-dir", folder, "--output-dir", folder]
        done = execute(seam_binary(), "run", artifact, "--input", data, "--json", *flags)
        result = np.load(json.loads(done.output)["outputs"][0]["file"])
    return result, "without its rewrites" in done.errors


def judge(board: Scoreboard, name: str, soc: str, precision: str) -> None:
    folder, what = Path(scratch().name), f"{name} {precision} {soc}"
    inputs, artifact = write(name, folder), folder / "model.seam"
    flags = ["--target", soc, "--placement=max", f"--calibration={folder / 'data.npz'}"]
    if precision != "fp16":
        flags += [f"--precision={precision}", "--accept-loss"]
    seam("compile", folder / "model.onnx", *flags, "-o", artifact)
    regions = seam_json("inspect", artifact)["entries"][0]["regions"]
    made = {rule for region in regions for rule in region.get("rewrites", [])}
    wanted = set(CASES[name][0].split()) - (NEED_V73 if soc in BEFORE_V73 else set())
    wanted -= NEED_INTEGERS if precision == "fp16" else set()
    if precision == "w8a8":
        wanted = ON_BYTES.get(name, wanted)
    board.holds(f"{what} is rewritten", wanted <= made, " ".join(sorted(made)))
    want = run_on_peer(folder / "model.onnx", inputs)[0]
    native = sqnr_db(want, run_on_seam(artifact, inputs, "--engine=native", "--no-recompute")[0])
    result, fell_back = emulate(artifact, folder / "data.npz")
    board.holds(f"{what} compiles as rewritten", not fell_back)
    emulated = sqnr_db(want, result)
    close = emulated >= min(native - LOSS_DB, ENOUGH_DB)
    board.holds(f"{what} is right", close, f"native {native:.1f} dB, emulator {emulated:.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("names", nargs="*", default=list(CASES), metavar="NAME")
    parser.add_argument("--soc", action="append")
    parser.add_argument("--precision", action="append", choices=["fp16", "w8a8", "w8a16"])
    args = parser.parse_args()
    board = Scoreboard()
    for name in args.names:
        for soc in args.soc or SOCS:
            for precision in args.precision or ["fp16", "w8a8", "w8a16"]:
                if precision != "fp16" or soc not in WITHOUT_FP16:
                    judge(board, name, soc, precision)
    board.finish()


if __name__ == "__main__":
    main()
