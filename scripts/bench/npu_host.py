"""The host's work for each token that the HTP generates, with the KV cache of Llama-3.2-1B.

    python scripts/bench/npu_host.py [--peer OTHER_SEAM] [--depths N...]

The model has that cache and next to no weights, at w8a16 and a context of 4,096. `seam bench` times
it on one thread of this machine, whose CPU also computes the HTP's regions. With --peer, the time
of a short chat's token is then added to Qualcomm's simulated time for the whole Llama-3.2-1B at
w4a16, and set against the peer's graph alone, at its full context. Artifacts and simulations are
cached by binary.
"""

import argparse
import hashlib
import sys
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "judge"))
import npu_language
from common import CACHE, execute, seam_binary, seam_json

FOLDER = CACHE / "host"
LAYERS, VOCABULARY, CONTEXT = 16, 128256, 4096
FEW_WORDS, SHORT_CHAT = 288, 100
QUICKLY = ["--context", str(CONTEXT), "--samples", "1", "--without", "all", "--accept-loss"]
ON_HTP = ["--target", npu_language.SOC, "--placement", "max", *QUICKLY]


def checkpoint(name: str, vocabulary: int, **changes: int) -> Path:
    """Llama-3.2-1B's shape with some sizes changed, and random weights."""
    folder = FOLDER / name
    if not (folder / "tokenizer.json").exists():
        import tiny_models

        family = npu_language.SHAPES["llama-3.2-1b"]
        config = family.config | changes
        size = tiny_models.Size(config["hidden_size"], vocabulary, "bfloat16")
        tiny_models.save_decoder(tiny_models.Family(family.model_type, config), size, folder)
        tiny_models.save_tokenizer(folder)
    return folder


def hollow(vocabulary: int, *flags: str) -> Path:
    """An artifact with the cache of all the layers."""
    name = f"hollow-{vocabulary}"
    digest = hashlib.sha256(seam_binary().read_bytes()).hexdigest()[:16]
    artifact = FOLDER / f"{name}-{flags[1]}-{digest}.seam"
    if not artifact.exists():
        sizes = {"hidden_size": 64, "intermediate_size": 64, "num_attention_heads": 8}
        source = checkpoint(name, vocabulary, num_hidden_layers=LAYERS, **sizes)
        execute(seam_binary(), "compile", source, *flags, "-o", artifact)
    return artifact


def bench(artifact: Path, depth: int) -> Any:
    lengths = ["--depth", str(depth - 1), "--prompt-tokens", "1", "--decode-tokens", "32"]
    return seam_json("bench", artifact, *lengths, "--threads", 1, "--runs", 3, "--duration", "0s")


def whole_model_ms(binary: Path, entry: str) -> float:
    """A model of one layer is simulated, then with another layer, and with a larger head. The two
    differences are scaled up."""

    def simulated(source: Path) -> int:
        return int(npu_language.measure(binary, source, "w4a16", [entry])[entry]["us"])

    least = simulated(checkpoint("layer", FEW_WORDS))
    layer = simulated(checkpoint("layers", FEW_WORDS, num_hidden_layers=2)) - least
    head = simulated(npu_language.checkpoint("llama-3.2-1b")) - least
    words = (VOCABULARY - FEW_WORDS) / (npu_language.VOCABULARY - FEW_WORDS)
    return (least + (LAYERS - 1) * layer + words * head) / 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", type=Path)
    parser.add_argument("--depths", type=int, nargs="*", default=[1000, 4000])
    args = parser.parse_args()
    FOLDER.mkdir(parents=True, exist_ok=True)
    quantized, host = [*ON_HTP, "--precision", "w8a16"], {}
    for depth in [SHORT_CHAT, *args.depths]:
        report = bench(hollow(VOCABULARY, *quantized), depth)
        host[depth], worst = report["token_host_median_ms"], report["token_host_p99_ms"]
        print(f"Measured at depth {depth}: host {host[depth]:.3f} ms, 99th percentile {worst:.3f}")
    htp, cpu = (
        bench(hollow(FEW_WORDS, *flags), SHORT_CHAT)["token_gap_median_ms"]
        for flags in (quantized, ["--target", "cpu", "--context", str(CONTEXT)])
    )
    print(
        f"Measured after {SHORT_CHAT} tokens, with {FEW_WORDS} words: the HTP's entries on native "
        f"{htp:.3f} ms, the CPU's {cpu:.3f} ms, {htp / cpu:.1f} times as long"
    )
    if args.peer:
        ours = whole_model_ms(seam_binary(), "decode-512")
        theirs = whole_model_ms(args.peer, "decode")
        total = ours + host[SHORT_CHAT]
        print(
            f"Simulated {ours:.2f} ms and the measured host give {1000 / total:.1f} tokens/s; the "
            f"peer's graph alone {theirs:.2f} ms, {1000 / theirs:.1f} tokens/s; "
            f"{theirs / total:.2f} times the rate"
        )


if __name__ == "__main__":
    main()
