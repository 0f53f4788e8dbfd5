"""Files as ONNX Runtime's optimizers and quantizers leave them, against ONNX Runtime.

Each must give the peer's result, and a quantized one must stay quantized in the artifact.
Arguments name the variants; the default is all of them.
"""

import logging
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import models
import numpy as np
import onnx
from common import MODELS, Scoreboard, cosine, seam
from onnx_peer import run_on_peer, run_on_seam

Tool = Callable[[Path, Path], None]


def optimized(source: Path, target: Path) -> None:
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(target)
    ort.InferenceSession(source, options, providers=["CPUExecutionProvider"])


def fused_for_bert(half: bool = False, multi_head: bool = False) -> Tool:
    def tool(source: Path, target: Path) -> None:
        from onnxruntime.transformers.fusion_options import FusionOptions
        from onnxruntime.transformers.optimizer import optimize_model

        options = FusionOptions("bert")
        options.use_multi_head_attention = multi_head
        fused = optimize_model(str(source), "bert", 12, 384, options, opt_level=0)
        if half:
            fused.convert_float_to_float16(keep_io_types=True)
        fused.save_model_to_file(str(target))

    return tool


def statically(form: str, activations: str, weights: str = "QInt8") -> Tool:
    def tool(source: Path, target: Path) -> None:
        from onnxruntime import quantization as q

        class Reader:
            samples = iter([dict(np.load(source.with_suffix(".npz")))])

            def get_next(self) -> Any:
                return next(self.samples, None)

        q.quantize_static(
            source,
            target,
            Reader(),
            q.QuantFormat[form],
            per_channel=True,
            activation_type=q.QuantType[activations],
            weight_type=q.QuantType[weights],
            reduce_range=True,  # or the peer's own sums saturate on a CPU without VNNI
        )

    return tool


def dynamically(source: Path, target: Path) -> None:
    from onnxruntime.quantization import QuantType, quantize_dynamic

    types = {"DefaultTensorType": onnx.TensorProto.FLOAT}
    quantize_dynamic(source, target, weight_type=QuantType.QUInt8, extra_options=types)


def in_blocks(form: str, symmetric: bool) -> Tool:
    def tool(source: Path, target: Path) -> None:
        from onnxruntime.quantization import QuantFormat
        from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

        quantizer = MatMulNBitsQuantizer(
            onnx.version_converter.convert_version(onnx.load(source), 21),
            block_size=32,
            is_symmetric=symmetric,
            quant_format=QuantFormat[form],
            op_types_to_quantize=("MatMul",) if form == "QDQ" else ("MatMul", "Gather"),
        )
        quantizer.process()
        quantizer.model.save_model_to_file(str(target))

    return tool


@dataclass
class Variant:
    source: str
    tools: list[Tool]
    telling_op: str  # that the tools must have left in the file
    least_cosine: float
    quantized: bool = True


VARIANTS = {
    "resnet18-fused": Variant("resnet18", [optimized], "FusedConv", 0.999999, False),
    "minilm-fused": Variant("minilm", [fused_for_bert()], "Attention", 0.999999, False),
    "minilm-fused-fp16": Variant("minilm", [fused_for_bert(half=True)], "Attention", 0.9999, False),
    "minilm-multi-head": Variant(
        "minilm", [fused_for_bert(multi_head=True)], "MultiHeadAttention", 0.999999, False
    ),
    "resnet18-qdq": Variant("resnet18", [statically("QDQ", "QInt8")], "QuantizeLinear", 0.999),
    "resnet18-qdq16": Variant("resnet18", [statically("QDQ", "QUInt16")], "QuantizeLinear", 0.9999),
    "resnet18-qlinear": Variant("resnet18", [statically("QOperator", "QUInt8")], "QGemm", 0.999),
    "resnet18-dynamic": Variant("resnet18", [dynamically], "ConvInteger", 0.999),
    "minilm-fused-dynamic": Variant("minilm", [fused_for_bert(), dynamically], "QAttention", 0.99),
    "minilm-int4": Variant("minilm", [in_blocks("QOperator", False)], "MatMulNBits", 0.999),
    "minilm-int4-qdq": Variant("minilm", [in_blocks("QDQ", True)], "DequantizeLinear", 0.999),
}


def made(name: str) -> Path:
    path, variant = MODELS / f"{name}.onnx", VARIANTS[name]
    if not path.exists():
        source = models.model(variant.source)
        with tempfile.TemporaryDirectory(dir=MODELS, prefix=".making-") as folder:
            for step, tool in enumerate(variant.tools):
                target = Path(folder) / f"{step}.onnx"
                tool(source, target)
                source = target
            source.rename(path)
    return path


def check(board: Scoreboard, name: str) -> None:
    path, variant = made(name), VARIANTS[name]
    ops = {node.op_type for node in onnx.load(path).graph.node}
    board.holds(f"{name}: has {variant.telling_op}", variant.telling_op in ops)
    inputs = dict(np.load(models.sample(variant.source)))
    with tempfile.TemporaryDirectory() as folder:
        artifact = Path(folder) / "model.seam"
        seam("compile", path, "--target", "cpu", "-o", artifact)
        similarity = min(map(cosine, run_on_peer(path, inputs), run_on_seam(artifact, inputs)))
        board.at_least(f"{name}: cosine", similarity, variant.least_cosine)
        if variant.quantized:
            growth = artifact.stat().st_size / path.stat().st_size
            board.at_most(f"{name}: size of the artifact over the file's", growth, 1.4)


def main(names: list[str]) -> None:
    logging.disable(logging.WARNING)
    board = Scoreboard()
    for name in names:
        try:
            check(board, name)
        except RuntimeError as error:
            board.holds(name, False, str(error))
    board.finish()


if __name__ == "__main__":
    main(sys.argv[1:] or list(VARIANTS))
