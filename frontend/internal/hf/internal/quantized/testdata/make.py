"""Writes one small layer in each format, and the SHA-256 of what the format's library decodes.

Run it with scripts/judge on PYTHONPATH.
"""

import hashlib
import json
from pathlib import Path

import torch
from quantizers import formats
from safetensors.torch import save_file

HERE = Path(__file__).parent


def main() -> None:
    torch.manual_seed(0)
    tensors: dict[str, torch.Tensor] = {}
    lines = []
    for name, (config, quantize) in formats().items():
        parts, values = quantize(torch.randn(32, 128) * torch.rand(32, 1).add(0.5) / 8)
        tensors |= {f"{name}.{key}": part.contiguous() for key, part in parts.items()}
        digest = hashlib.sha256((values + 0.0).contiguous().numpy().tobytes()).hexdigest()
        lines.append(f'"{name}": {json.dumps({"config": config, "sha256": digest})}')
    save_file(tensors, HERE / "layers.safetensors")
    (HERE / "decoded.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
