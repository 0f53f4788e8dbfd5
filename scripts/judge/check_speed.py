"""Times `check` and `estimate` on large models, and on chains of 10,000 and 100,000 nodes."""

from pathlib import Path

from common import Scoreboard, execute, scratch, seam_binary, seam_json
from models import model
from shapes import shaped

TRIES = 3
TARGET = ("--target", "sm8650")


def measure(*args: str | Path) -> tuple[float, float]:
    """The least seconds of a few runs, and the peak megabytes of the last (Linux only)."""
    runs = [execute(seam_binary(), *args) for _ in range(TRIES)]
    return min(run.seconds for run in runs), runs[-1].peak_mib * 2**20 / 1e6


def chain(count: int) -> Path:
    """Residual blocks of five nodes. One in fifty has an op that needs the CPU."""
    import numpy as np
    import onnx
    from onnx.helper import make_graph, make_model, make_node, make_opsetid, make_tensor_value_info

    nodes = []
    for i in range(count // 5):
        nodes += [
            make_node("MatMul", [f"x{i}", "w"], [f"a{i}"]),
            make_node("Det" if i % 50 == 49 else "Tanh", [f"a{i}"], [f"b{i}"]),
            make_node("Mul", [f"b{i}", "mask"], [f"c{i}"]),
            make_node("Add", [f"c{i}", f"x{i}"], [f"d{i}"]),
            make_node("Softmax", [f"d{i}"], [f"x{i + 1}"]),
        ]
    x, mask, y = (
        make_tensor_value_info(n, onnx.TensorProto.FLOAT, [64, 64])
        for n in ("x0", "mask", f"x{count // 5}")
    )
    weight = onnx.numpy_helper.from_array(np.ones((64, 64), np.float32), "w")
    path = Path(scratch().name) / f"chain-{count}.onnx"
    graph = make_graph(nodes, "chain", [x, mask], [y], [weight])
    onnx.save(make_model(graph, opset_imports=[make_opsetid("", 17)]), path)
    return path


def main() -> None:
    board = Scoreboard()
    # A child's peak memory starts at its parent's, so this comes before onnx is imported.
    seconds, megabytes = measure("check", shaped("Llama-3.1-70B"), *TARGET)
    board.at_most("check of a 70B shape, seconds", seconds, 2)
    board.at_most("check of a 70B shape, MB", megabytes, 200)

    eight = (shaped("Llama-3.1-8B"), *TARGET, "--precision", "w4a16", "--context", "4096")
    seconds, megabytes = measure("estimate", *eight)
    board.at_most("estimate of an 8B shape, seconds", seconds, 3)
    board.at_most("estimate of an 8B shape, MB (its weights are 4500)", megabytes, 300)
    shards = [r.get("weight_bytes", 0) for r in seam_json("check", *eight)["regions"]]
    board.at_most("its largest HTP region, GiB", max(shards) / 2**30, 3)

    board.at_most("check of ViT-B/16, seconds", measure("check", model("vit"), *TARGET)[0], 1)
    small, large = (measure("check", chain(count), *TARGET)[0] for count in (10_000, 100_000))
    board.at_most(f"100,000 nodes beside 10,000 ({large:.2f} s, {small:.2f} s)", large / small, 15)
    board.finish()


if __name__ == "__main__":
    main()
