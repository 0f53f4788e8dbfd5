"""Quantizes a matrix to each format of published folders. The format's own library packs it, and
decodes it again in float32: AutoAWQ, AutoGPTQ, compressed-tensors, and transformers for FP8.
"""

import functools
import importlib
import subprocess
import sys
import types
from collections.abc import Callable
from typing import Any

import torch
from common import CACHE

LIBRARIES = ["autoawq==0.2.9", "auto-gptq==0.7.1", "compressed-tensors==0.21.0", "loguru"]
# A layer's tensors by their names in it, and the values that they stand for.
Quantized = tuple[dict[str, torch.Tensor], torch.Tensor]


@functools.cache
def library(module: str) -> Any:
    """AutoAWQ and AutoGPTQ need an older transformers, but for the modules that pack."""
    folder = CACHE / "quantizers"
    if not folder.exists():
        install = [sys.executable, "-m", "pip", "install", "--no-deps", "--target", str(folder)]
        subprocess.run(install + LIBRARIES, check=True)
    sys.path.append(str(folder))
    names = module.split(".")
    for depth in range(1, len(names) if names[0] != "compressed_tensors" else 0):
        package = types.ModuleType(".".join(names[:depth]))
        package.__path__ = [str(folder.joinpath(*names[:depth]))]
        sys.modules.setdefault(package.__name__, package)
    return importlib.import_module(module)


def grid(weight: torch.Tensor, bits: int, group: int, centred: bool) -> tuple[Any, Any]:
    """Scales and unsigned zero points, with which no code needs clipping."""
    groups, half = weight.reshape(len(weight), -1, group), 2 ** (bits - 1)
    if centred:
        scales = (groups.abs().amax(-1) / (half - 1)).half().float()
        return scales, torch.full_like(scales, half)
    low, high = groups.amin(-1).clamp(max=-1e-3), groups.amax(-1).clamp(min=0)
    scales = ((high - low) / (2 * half - 2)).half().float()
    return scales, (-low / scales).ceil()


def linear(weight: torch.Tensor) -> torch.nn.Linear:
    layer = torch.nn.Linear(weight.shape[1], len(weight), bias=False)
    layer.weight.data = weight
    return layer


def awq(weight: torch.Tensor) -> Quantized:
    scales, zeros = (x.T.contiguous() for x in grid(weight, 4, 64, centred=False))
    kind = library("awq.modules.linear.gemm").WQLinear_GEMM
    q = kind.from_linear(linear(weight), 4, 64, scales=scales, zeros=zeros)
    decode = library("awq.utils.packing_utils").dequantize_gemm
    return q.state_dict(), decode(q.qweight, q.qzeros, q.scales.float(), 4, 64).T


def gptq(bits: int, group: int, sym: bool, desc_act: bool) -> Any:
    def quantize(weight: torch.Tensor) -> Quantized:
        rows, cols = weight.shape
        size = cols if group == -1 else group
        order = torch.randperm(cols) if desc_act else torch.arange(cols)
        kind = library("auto_gptq.nn_modules.qlinear.qlinear_cuda").QuantLinear
        q = kind(bits, group, cols, rows, bias=False, weight_dtype=torch.float32)
        groups = (order.argsort() // size).int()
        q.pack(linear(weight), *grid(weight[:, order], bits, size, sym), groups)
        return q.state_dict() | {"scales": q.scales.half()}, q(torch.eye(cols)).T

    config = {"bits": bits, "group_size": group, "sym": sym, "desc_act": desc_act}
    return {"quant_method": "gptq"} | config, quantize


def fp8(block: list[int] | None) -> Any:
    def quantize(weight: torch.Tensor) -> Quantized:
        from transformers.integrations.finegrained_fp8 import Fp8Dequantize

        rows, cols = block or weight.shape
        blocks = weight.reshape(-1, rows, weight.shape[1] // cols, cols)
        scales = blocks.abs().amax((1, 3), keepdim=True) / 448
        codes = (blocks / scales).reshape(weight.shape).to(torch.float8_e4m3fn)
        scales = scales[:, 0, :, 0] if block else scales.reshape(())
        parts = {"weight": codes, "weight_scale_inv": scales}
        if not block:
            parts["activation_scale"] = torch.tensor(0.5)
        return parts, Fp8Dequantize(None)._dequantize_one(codes, scales, torch.float32)

    config = {"weight_block_size": block, "activation_scheme": "dynamic" if block else "static"}
    return {"quant_method": "fp8"} | config, quantize


def compressed(name: str, scale_type: Any, inputs: Any = None, **weights: Any) -> Any:
    group = {"targets": ["Linear"], "weights": weights, "input_activations": inputs}

    def quantize(weight: torch.Tensor) -> Quantized:
        q, utils = (library("compressed_tensors.quantization" + end) for end in ("", ".utils"))
        compressors = library("compressed_tensors.compressors")
        scheme = q.QuantizationScheme(**group)
        groups = weight.reshape(len(weight), -1, weights.get("group_size", weight.shape[1]))
        state, whole = {"weight": weight}, None
        if weights["strategy"] == "tensor_group":
            whole = state["weight_global_scale"] = utils.generate_gparam(weight.min(), weight.max())
        scales, zeros = utils.calculate_qparams(
            groups.amin(-1), groups.amax(-1), scheme.weights, whole
        )
        state |= {"weight_scale": scales.to(scale_type), "weight_zero_point": zeros}
        compressor = compressors.BaseCompressor.get_value_from_registry(name)
        parts = compressor.compress(state, scheme)
        if whole is not None:  # decompress would round to bfloat16
            unpack = library("compressed_tensors.compressors.nvfp4.helpers").unpack_fp4_from_uint8
            levels = unpack(parts["weight_packed"], *weight.shape, dtype=torch.float32)
            scales = parts["weight_scale"].float()
            return parts, q.dequantize(levels, scales, args=scheme.weights, global_scale=whole)
        wide = dict(parts)
        if wide["weight_scale"].is_floating_point():
            wide["weight_scale"] = wide["weight_scale"].float()
        return parts, compressor.decompress(wide, scheme)["weight"].float()

    config = {"format": name, "quantization_status": "compressed", "config_groups": {"a": group}}
    return {"quant_method": "compressed-tensors"} | config, quantize


def formats() -> dict[str, tuple[dict[str, Any], Callable[[torch.Tensor], Quantized]]]:
    """Each format's quantization_config and quantizer, for widths that are multiples of 64."""
    f32, bf16, packed = torch.float32, torch.bfloat16, "pack-quantized"
    tokens = {"num_bits": 8, "strategy": "token", "dynamic": True}

    def groups(bits: int, size: int, **more: Any) -> dict[str, Any]:
        return {"num_bits": bits, "strategy": "group", "group_size": size} | more

    exponents = {"type": "float", "scale_dtype": "torch.uint8"}
    nvfp4 = groups(4, 16, type="float", strategy="tensor_group", scale_dtype="torch.float8_e4m3fn")
    return {
        "awq": ({"quant_method": "awq", "bits": 4, "group_size": 64, "version": "gemm"}, awq),
        "gptq": gptq(4, 64, sym=True, desc_act=False),
        "gptq-act-order": gptq(4, 32, sym=False, desc_act=True),
        "gptq-2": gptq(2, 32, sym=False, desc_act=False),
        "gptq-3": gptq(3, 64, sym=False, desc_act=False),
        "gptq-8": gptq(8, -1, sym=False, desc_act=False),
        "fp8-tensor": fp8(None),
        "fp8-block": fp8([16, 64]),
        "w4": compressed(packed, bf16, **groups(4, 64)),
        "w4-zeros": compressed(packed, f32, **groups(4, 32, symmetric=False)),
        "w3-group-16": compressed(packed, bf16, **groups(3, 16)),
        "w8a8": compressed("int-quantized", bf16, tokens, num_bits=8, strategy="channel"),
        "fp8-channel": compressed("float-quantized", bf16, type="float", strategy="channel"),
        "nvfp4": compressed("nvfp4-pack-quantized", f32, **nvfp4),
        "mxfp4": compressed("mxfp4-pack-quantized", f32, **groups(4, 32, **exponents)),
        "mxfp8": compressed("mxfp8-quantized", f32, **groups(8, 32, **exponents)),
    }
