"""Writes ir/layout/codebooks.bin: the grids of GGUF's IQ1 to IQ3 types, from the gguf package.

ir/layout/codebooks.go describes the file, and credits the grids.
"""

from pathlib import Path

import numpy as np
from gguf import quants

TYPES = ("IQ2_XXS", "IQ2_XS", "IQ2_S", "IQ3_XXS", "IQ3_S", "IQ1_S")


def entries(name: str) -> bytes:
    kind = getattr(quants, name)
    kind.init_grid()
    ranks = np.searchsorted(kind.grid_map, kind.grid.reshape(kind.grid_shape))
    bits = (len(kind.grid_map) - 1).bit_length()
    return bytes((ranks << bits * np.arange(ranks.shape[1])).sum(axis=1).astype("<u2"))


if __name__ == "__main__":
    out = Path(__file__).parents[1] / "ir" / "layout" / "codebooks.bin"
    out.write_bytes(b"".join(map(entries, TYPES)))
