"""Writes random blocks of each GGUF type, and the SHA-256 of what the gguf package decodes.

The newest types need the package as llama.cpp has it: put its gguf-py on PYTHONPATH.
"""

import hashlib
import json
from pathlib import Path

import numpy as np
from gguf import GGML_QUANT_SIZES, GGMLQuantizationType
from gguf.quants import dequantize

NAMES = (
    "F32 F16 BF16 Q4_0 Q4_1 Q5_0 Q5_1 Q8_0 Q2_K Q3_K Q4_K Q5_K Q6_K IQ4_NL IQ4_XS MXFP4 "
    "IQ1_S IQ1_M IQ2_XXS IQ2_XS IQ2_S IQ3_XXS IQ3_S TQ1_0 TQ2_0 Q1_0 Q2_0 NVFP4 F8_E4M3"
)
ROWS, BLOCKS = 35, 2
HERE = Path(__file__).parent


def random_block(kind: GGMLQuantizationType, rng: np.random.Generator) -> np.ndarray:
    """Any bytes that decode to finite values: the bits of a NaN differ between machines."""
    while True:
        block = rng.integers(0, 256, (1, GGML_QUANT_SIZES[kind][1]), dtype=np.uint8)
        with np.errstate(all="ignore"):
            if np.isfinite(dequantize(block, kind)).all():
                return block


def main() -> None:
    rng = np.random.default_rng(0)
    cases = []
    for name in NAMES.split():
        kind = GGMLQuantizationType[name]
        blocks = ROWS * (70 if name == "F8_E4M3" else BLOCKS)  # whose block is one number
        data = np.stack([random_block(kind, rng) for _ in range(blocks)]).reshape(ROWS, -1)
        values = dequantize(data, kind).astype("<f4")
        (HERE / f"{name}.bin").write_bytes(data.tobytes())
        digest = hashlib.sha256(values.tobytes()).hexdigest()
        cases.append(
            {"name": name, "id": int(kind), "rows": ROWS, "cols": values.shape[1], "sha256": digest}
        )
    (HERE / "decoded.json").write_text("[\n" + ",\n".join(map(json.dumps, cases)) + "\n]\n")


if __name__ == "__main__":
    main()
