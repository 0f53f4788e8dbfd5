"""Tiny models in each format of quantized folders, and in GGUF's newer types, against twins in
transformers that hold what the format's own library decodes. Each also goes through an artifact,
further quantization and the HTP. Arguments, if any, name the formats to judge, or `gguf`.
"""

import json
import shutil
import sys
from pathlib import Path
from typing import Any

import llamacpp
import numpy as np
import tiny_models as tiny
import torch
from common import Scoreboard, scratch, seam
from families import PROMPT, generate, least_cosine
from quantizers import formats
from safetensors.torch import load_file, save_file

HTP = ["--target", "sm8750", "--placement", "max", "--context", "128", "--chunk", "64"]
# GGUF's blocks multiply activations that are rounded to 8 bits, as in llama.cpp. So does MXFP4.
ROUNDED, UNROUNDED = 0.999, 0.9999
# Qwen2 has biases. Phi-3 fuses its projections, and experts are stacked.
OTHER_FAMILIES = {"gptq-act-order": ["phi3"], "awq": ["qwen3-moe"], "fp8-block": ["qwen3-moe"]}
GGUF_TYPES = (
    "IQ1_S IQ1_M IQ2_XXS IQ2_XS IQ2_S IQ3_XXS IQ3_S TQ1_0 TQ2_0 Q1_0 Q2_0 NVFP4 F8_E4M3 NVFP4"
)


def save_like(base: Path, name: str, tensors: dict[str, torch.Tensor], **config: Any) -> Path:
    folder = Path(shutil.copytree(base, Path(scratch().name) / name))
    tensors = {key: tensor.contiguous() for key, tensor in tensors.items()}
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    settings = json.loads((base / "config.json").read_text()) | config
    (folder / "config.json").write_text(json.dumps(settings))
    return folder


def quantized_folder(family: str, name: str) -> tuple[Path, Path]:
    """The quantized folder and its twin."""
    config, quantize = formats()[name]
    base = tiny.folder(family)
    twin = load_file(base / "model.safetensors")
    packed: dict[str, torch.Tensor] = {}
    torch.manual_seed(0)
    for key, weight in twin.items():
        if key.endswith("_proj.weight"):
            parts, twin[key] = quantize(weight)
            packed |= {key.removesuffix("weight") + part: t for part, t in parts.items()}
        else:
            packed[key] = weight
    return (
        save_like(base, f"{family}-{name}", packed, quantization_config=config),
        save_like(base, f"{family}-{name}-twin", twin),
    )


def random_blocks(gguf: Any, kind: Any, rows: int, cols: int, rng: np.random.Generator) -> Any:
    """Random bytes, of which it keeps the blocks whose values are of a weight's size."""
    elements, size = gguf.GGML_QUANT_SIZES[kind]
    kept, count = np.empty((0, size), np.uint8), rows * cols // elements
    scaled = kind.name in ("NVFP4", "F8_E4M3")
    while len(kept) < count:
        blocks = rng.integers(0, 256, (count * 8, size), dtype=np.uint8)
        if kind.name == "NVFP4":
            blocks[:, :4] &= 63
        with np.errstate(all="ignore"):
            power = np.sqrt(np.square(gguf.quants.dequantize(blocks, kind)).mean(axis=1))
        low, high = (0, 8) if scaled else (0.5 / cols**0.5, 2 / cols**0.5)
        kept = np.concatenate([kept, blocks[(power >= low) & (power < high)]])
    return kept[:count].reshape(rows, -1)


def quantized_gguf() -> tuple[Path, Path]:
    """A file in which each matrix of the layers has another type, and its twin."""
    sys.path.insert(0, str(llamacpp.source() / "gguf-py"))
    import gguf

    base, rng = Path(scratch().name) / "wide", np.random.default_rng(0)
    tiny.save_decoder(tiny.Family("qwen2", {"intermediate_size": 512}), tiny.Size(256), base)
    tiny.convert(base, base.with_suffix(".f32"))
    reader, out = gguf.GGUFReader(base.with_suffix(".f32")), base.with_suffix(".gguf")
    writer = gguf.GGUFWriter(out, "qwen2")
    for key, field in reader.fields.items():
        if not key.startswith("GGUF.") and key != "general.architecture":
            writer.add_key_value(key, field.contents(), *field.types)
    twin, kinds = load_file(base / "model.safetensors"), GGUF_TYPES.split()
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.QWEN2, 2)
    for key, weight in twin.items():
        name = str(names.get_name(key, try_suffixes=(".weight", ".bias")))
        if not key.endswith("_proj.weight"):
            writer.add_tensor(name, weight.numpy())
            continue
        kind = gguf.GGMLQuantizationType[kinds.pop()]
        blocks = random_blocks(gguf, kind, len(weight), weight.shape[1], rng)
        values = gguf.quants.dequantize(blocks, kind)
        writer.add_tensor(name, blocks, raw_dtype=kind)
        if kind.name in ("NVFP4", "F8_E4M3"):
            scale = np.array([float(weight.std()) / values.std()], np.float32)
            writer.add_tensor(name.replace(".weight", ".scale"), scale)
            values = values * scale
        twin[key] = torch.from_numpy(values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return out, save_like(base, "wide-twin", twin)


def in_byte_blocks(reference: Any) -> Any:
    """Rounds the layers' matrices to 8-bit blocks, as merging does, and the HTP does to FP8."""
    for name, parameter in reference.named_parameters():
        if name.endswith("_proj.weight"):
            blocks = parameter.data.view(-1, 32)
            scales = blocks.abs().amax(1, keepdim=True) / 127
            blocks.copy_((blocks / scales + 128.5).floor().sub(128) * scales)
    return reference


def judge(board: Scoreboard, model: Path, twin: Path, limit: float, onward: bool) -> None:
    reference, artifact = tiny.load(twin), model.with_suffix(".seam")
    result, logits = generate(model, PROMPT)
    board.at_least(model.name, least_cosine(reference, result, logits), limit)
    if not onward:
        return
    seam("compile", model, "--target", "cpu", "-o", artifact)
    board.holds("  its artifact", np.array_equal(generate(artifact, PROMPT)[1], logits))
    if "fp8" in model.name:
        reference = in_byte_blocks(reference)
        print("     from here on, against the twin in 8-bit blocks")
    for what, flags in (
        ("for sm8750", HTP),
        ("for sm8750 at w8a16", [*HTP, "--precision", "w8a16", "--samples", "1", "--accept-loss"]),
    ):
        seam("compile", model, *flags, "-o", artifact)
        figure = least_cosine(reference, *generate(artifact, PROMPT))
        board.at_least(f"  compiled {what}, simulated", figure, 0.99 if "w8" in what else ROUNDED)


def adapter(board: Scoreboard, model: Path, twin: Path) -> None:
    lora = model.with_suffix(".lora")
    reference = tiny.save_adapter(twin, lora)
    merged = reference.merge_and_unload().half().float()
    figure = least_cosine(in_byte_blocks(merged), *generate(model, PROMPT, "--lora", lora))
    board.at_least("  with an adapter merged, against the twin in 8-bit blocks", figure, ROUNDED)


def main() -> None:
    board, chosen = Scoreboard(), sys.argv[1:] or ["gguf", *formats()]
    for name in chosen:
        if name == "gguf":
            judge(board, *quantized_gguf(), ROUNDED, onward=True)
            continue
        limit = ROUNDED if name == "mxfp4" else UNROUNDED
        model, twin = quantized_folder("qwen2", name)
        judge(board, model, twin, limit, onward=name in (*OTHER_FAMILIES, "nvfp4"))
        if name == "gptq-act-order":
            adapter(board, model, twin)
        for family in OTHER_FAMILIES.get(name, []):
            judge(board, *quantized_folder(family, name), limit, onward=False)
    board.finish()


if __name__ == "__main__":
    main()
