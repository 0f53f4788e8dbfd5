"""Qualcomm's simulated time for one layer and the head of several language models' shapes.

    python scripts/bench/npu_language.py [--peer OTHER_SEAM] [--entry NAME]... [SHAPE...]

Each shape has random weights and a head of 49,152 words; --words 512 shows the layer nearly alone.
Its HTP region is given to Qualcomm's x86 compiler, which simulates its cost on an SA8255 (Hexagon
v73, 8 MiB of VTCM). Nothing runs on a device, and the figures are the same in every run. With
--peer, the prefill and decode of another build of Seam are set beside them. Results are cached by
each binary's contents.
"""

import argparse
import hashlib
import json
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "judge"))
import tiny_models
from common import CACHE, execute, seam_binary
from npu_simulation import simulate
from tiny_models import Family, Size

FOLDER = CACHE / "layers"
SOC = "sa8255"
VOCABULARY, CONTEXT = 49152, 4096
MAIN_ENTRIES = ["prefill", "decode"]
Figures = dict[str, int]


def shape(
    kind: str, width: int, hidden: int, heads: tuple[int, int, int], **more: object
) -> Family:
    """heads gives the number of query heads, that of key heads, and their size."""
    sizes = dict(
        zip(("num_attention_heads", "num_key_value_heads", "head_dim"), heads, strict=True)
    )
    common = {"num_hidden_layers": 1, "max_position_embeddings": 8192, "tie_word_embeddings": True}
    return Family(kind, {"hidden_size": width, "intermediate_size": hidden} | sizes | common | more)


SHAPES = {
    "llama-3.2-1b": shape("llama", 2048, 8192, (32, 8, 64)),
    "qwen3-0.6b": shape("qwen3", 1024, 3072, (16, 8, 128)),
    "gemma-2-2b": shape("gemma2", 2304, 9216, (8, 4, 256)),  # with softcaps
    "gemma-3-1b": shape("gemma3_text", 1152, 6912, (4, 1, 256), sliding_window=512),
    "smollm2-135m": shape("llama", 576, 1536, (9, 3, 64)),
}


def checkpoint(name: str, words: int = VOCABULARY) -> Path:
    folder, family = FOLDER / (name if words == VOCABULARY else f"{name}-{words}"), SHAPES[name]
    if not (folder / "tokenizer.json").exists():
        size = Size(family.config["hidden_size"], words, "bfloat16")
        tiny_models.save_decoder(family, size, folder)
        tiny_models.save_tokenizer(folder)
    return folder


def measure(binary: Path, source: Path, precision: str, entries: list[str]) -> dict[str, Figures]:
    """The figures of some entries. Calibration does not bear on them, so it is kept short."""
    digest = hashlib.sha256(binary.read_bytes()).hexdigest()[:16]
    record = FOLDER / f"{source.name}-{precision}-{digest}.json"
    figures = dict(json.loads(record.read_text())) if record.exists() else {}
    if missing := [entry for entry in entries if entry not in figures]:
        flags = ["--target", SOC, "--placement", "max", "--context", str(CONTEXT)]
        flags += ["--precision", precision, "--samples", "1", "--without", "all", "--accept-loss"]
        with tempfile.TemporaryDirectory(dir=FOLDER) as folder:
            artifact, exported = Path(folder, "model.seam"), Path(folder, "entry.onnx")
            execute(binary, "compile", source, *flags, "-o", artifact)
            for entry in missing:
                execute(binary, "export", artifact, "--entry", entry, "--region", 1, "-o", exported)
                figures[entry] = simulate(exported.read_bytes())
                if figures[entry]["cpu_nodes"]:
                    raise RuntimeError(f"Qualcomm's compiler refuses nodes of {source}'s {entry}")
        record.write_text(json.dumps(figures))
    return figures


def describe(figures: Figures) -> str:
    return f"{figures['us'] / 1000:6.3f} ms, {figures['spill'] / 1e6:5.1f} MB spilled"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", help=", ".join(SHAPES))
    parser.add_argument("--peer", type=Path)
    parser.add_argument("--precision", default="w4a16")
    parser.add_argument("--entry", action="append", help="such as verify or decode-512")
    parser.add_argument("--words", type=int, default=VOCABULARY)
    args = parser.parse_args()
    FOLDER.mkdir(parents=True, exist_ok=True)
    print(f"Simulated for {SOC} at {args.precision}, with a context of {CONTEXT}")
    for name in args.shapes or SHAPES:
        source, entries = checkpoint(name, args.words), args.entry or MAIN_ENTRIES
        ours = measure(seam_binary(), source, args.precision, entries)
        shared = [entry for entry in entries if args.peer and entry in MAIN_ENTRIES]
        theirs = measure(args.peer, source, args.precision, shared) if shared else {}
        for entry in entries:
            own = ours[entry]
            line = f"{name:13} {entry:12}{describe(own)}, {own['uncosted_ops']} ops unpriced"
            if entry in shared:
                ratio = theirs[entry]["us"] / own["us"]
                line += f"; peer {describe(theirs[entry])}; {ratio:.3f} times as fast"
            print(line, flush=True)


if __name__ == "__main__":
    main()
