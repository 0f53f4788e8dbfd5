"""What prepared artifacts hold, and how they reach Qualcomm's runtime.

    python scripts/judge/contexts.py [socs] [tied] [device-only] [memory] [size]

socs         each SoC's context, as QNN's System API describes it, against Seam's table
tied         a Gemma-3-1B shape stores its table once
device-only  the emulator gives the same tokens without the CPU's weights
memory       the provider allocates through a mock of FastRPC (needs a C compiler)
size         a device-only artifact with four context lengths, against the first release's with one.
             SEAM_RELEASE names that release's command; else it is built from the repository.
"""

import os
import struct
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import qnn_system
import tiny_models
from common import CACHE, ROOT, Scoreboard, execute, scratch, seam, seam_binary, seam_json
from google.protobuf.empty_pb2 import Empty
from google.protobuf.unknown_fields import UnknownFieldSet
from onnx import helper, numpy_helper
from shapes import DECODERS, Decoder, shaped, tensor_shapes

WORK = Path(scratch().name)
RELEASE = "4f8161e"
TINY = ROOT / "internal/demo/tinyllm/tiny.gguf"
# Sizes do not depend on the accuracy methods that take long. First tokens keep their entry.
W4A16 = ["--target", "sm8750", "--precision", "w4a16"]
QUICKLY = ["--samples", "1", "--without", "gptq,awq,smooth,equalize", "--accept-loss"]


def fields(message: bytes, number: int) -> list:
    found = UnknownFieldSet(Empty.FromString(message))
    return [field.data for field in found if field.field_number == number]


def attachments(artifact: Path) -> Iterator[tuple[str, bytes]]:
    """Reads them as docs/reference/artifact.md specifies."""
    data = artifact.read_bytes()
    manifest, sections, at = data[struct.unpack("<Q", data[-32:-24])[0] : -32], [], 64
    for section in fields(manifest, 2):
        size = sum(fields(section, 1))
        sections.append(data[at : at + size])
        at += size + -size % 64
    for attachment in fields(manifest, 10):
        yield fields(attachment, 1)[0].decode(), sections[sum(fields(attachment, 3))]


def binaries(artifact: Path) -> list[bytes]:
    found = []
    for name, data in attachments(artifact):
        if name.startswith("qnn/") and name.endswith("/binary") and data not in found:
            found.append(data)
        elif name.startswith("qnn/") and name.endswith("/model"):
            for node in onnx.load_from_string(data).graph.node:
                attributes = {a.name: a for a in node.attribute}
                if node.op_type == "EPContext" and attributes["embed_mode"].i:
                    found.append(attributes["ep_cache_context"].s)
    return found


def socs(board: Scoreboard) -> None:
    x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.INT32, [32, 32]) for name in "xy")
    addend = numpy_helper.from_array(np.arange(32, dtype=np.int32), "c")
    graph = helper.make_graph([helper.make_node("Add", ["x", "c"], ["y"])], "g", [x], [y], [addend])
    source, artifact = WORK / "add.onnx", WORK / "add.seam"
    onnx.save(helper.make_model(graph), source)
    for soc in seam_json("targets"):
        flags = ["--target", soc["id"], "--placement", "max", "--prepare", "--emulate-for", "0"]
        seam("compile", source, *flags, "-o", artifact)
        got = [qnn_system.describe(binary) for binary in binaries(artifact)]
        vtcm = soc["vtcm_bytes"] >> 20
        want = qnn_system.Context(soc["soc_model"], int(soc["arch"][1:]), [vtcm], [3])
        board.holds(soc["id"], got == [want], str(got))


def checkpoint(name: str, model_type: str, d: Decoder) -> Path:
    """A model with random weights."""
    folder = CACHE / "shapes" / name
    if not (folder / "tokenizer.json").exists():
        config = {
            "num_hidden_layers": d.layers,
            "intermediate_size": d.hidden,
            "num_attention_heads": d.heads,
            "num_key_value_heads": d.kv_heads,
            "head_dim": d.head_size,
            "tie_word_embeddings": d.tied,
            "max_position_embeddings": 8192,
        }
        size = tiny_models.Size(d.width, d.vocabulary, "bfloat16")
        tiny_models.save_decoder(tiny_models.Family(model_type, config), size, folder)
        tiny_models.save_tokenizer(folder)
    return folder


def stored_once(d: Decoder) -> tuple[int, int]:
    """The bytes of w4a16 weights in a file, and how many fewer a device holds by Seam's count.

    A layer has 4 bits for each weight and a step for each 16, which is a byte in the file and half
    of one on the device. The table has 8 bits, a row has a 4-byte scale, and a gain has 16 bits.
    """
    total = steps = 0
    for name, shape in tensor_shapes(d).items():
        count = int(np.prod(shape))
        if len(shape) == 1:
            total += 2 * count
        elif name == "token_embd":
            total += count + 4 * shape[0]
        else:
            total, steps = total + count // 2 + count // 16 + 4 * shape[0], steps + count // 16
    return total, steps // 2


def counted(source: Path) -> int:
    return int(seam_json("estimate", source, *W4A16)["memory"]["weights_bytes"])


def tied(board: Scoreboard) -> None:
    full = DECODERS["Gemma-3-1B"]
    board.at_most("Gemma-3-1B, MB by estimate", counted(shaped("Gemma-3-1B")) / 1e6, 700)
    board.at_most("Gemma-3-1B, MB of weights in a file, by sum", stored_once(full)[0] / 1e6, 700)
    small = replace(full, layers=1, vocabulary=full.vocabulary // full.layers)
    source, artifact = checkpoint("gemma-3-1b-layer", "gemma3_text", small), WORK / "gemma.seam"
    seam("compile", source, *W4A16, *QUICKLY, "--placement", "max", "-o", artifact)
    size, (weights, fewer) = artifact.stat().st_size, stored_once(small)
    board.at_most("one layer: the whole file over that sum", size / weights, 1.02)
    board.at_most("one layer: the file over the count", size / (counted(source) + fewer), 1.02)


def generate(artifact: Path, *flags: str | Path) -> list[int]:
    prompt = ["--prompt", "What is the capital of France?", "--max-tokens", "8"]
    return list(seam_json("run", artifact, *prompt, *flags)["tokens"])


def device_only(board: Scoreboard) -> None:
    plain, lean = WORK / "plain.seam", WORK / "lean.seam"
    for precision in ("keep", "w8a8", "w4a16"):
        flags = ["--target", "sm8650", "--precision", precision, "--context", "32,64"]
        seam("compile", TINY, *flags, "--placement", "max", "-o", plain)
        alone = ["--prepare", "--device-only", "--share-weights=false", "--emulate-for", "0"]
        seam("compile", TINY, *flags, *alone, "-o", lean)
        want, got = generate(plain), generate(lean, "--engine", "qnn")
        board.holds(f"{precision}: the tokens of the native engine", got == want, str(got))
        board.holds(f"{precision}: device-only", seam_json("inspect", lean).get("device_only"))


def memory(board: Scoreboard) -> None:
    """The emulator cannot map such memory, so Seam must get as far as that and then copy."""
    mock, artifact = Path(__file__).with_name("fastrpc_mock.c"), WORK / "tiny.seam"
    execute("cc", "-shared", "-fPIC", mock, "-o", WORK / "libcdsprpc.so")
    flags = ["--target", "sm8650", "--precision", "w8a16", "--context", "64", "--placement", "max"]
    seam("compile", TINY, *flags, "-o", artifact)
    run: list[str | Path] = [seam_binary(), "run", artifact, "--prompt", "What is a seam?"]
    run += ["--max-tokens", "6", "--engine", "qnn", "--cache-dir", WORK]
    plain, shared = execute(*run), execute(*run, env={"LD_LIBRARY_PATH": str(WORK)})
    taken, freed = (shared.errors.count(call) for call in ("rpcmem_alloc", "rpcmem_free"))
    board.holds("every block is freed", taken == freed > 0, f"{taken} taken, {freed} freed")
    board.holds("tensors reach the backend as shared memory", "memRegister" in shared.errors)
    board.holds("the text is the same", shared.output == plain.output, shared.output.strip())


def release() -> Path:
    if named := os.environ.get("SEAM_RELEASE"):
        return Path(named)
    source, binary = WORK / "release", WORK / "seam-release"
    source.mkdir()
    execute("git", "-C", ROOT, "archive", "-o", WORK / "release.tar", RELEASE)
    execute("tar", "-C", source, "-xf", WORK / "release.tar")
    subprocess.run(["go", "build", "-o", binary, "./cmd/seam"], cwd=source, check=True)
    return binary


def size(board: Scoreboard) -> None:
    """One of Llama-3.2-1B's 16 layers, with a sixteenth of its vocabulary."""
    full = DECODERS["Llama-3.2-1B"]
    small = replace(full, layers=1, vocabulary=full.vocabulary // full.layers)
    source, artifact = checkpoint("llama-3.2-1b-layer", "llama", small), WORK / "llama.seam"
    flags = [*W4A16, *QUICKLY, "--prepare", "--emulate-for", "0"]
    record = source.with_name(f"{source.name}-{RELEASE}.bytes")
    if not record.exists():
        before = ["--context", "4096", "--placement", "max"]
        execute(release(), "compile", source, *flags, *before, "-o", artifact)
        record.write_text(str(artifact.stat().st_size))
    seam(
        "compile",
        source,
        *flags,
        "--context",
        "512,1024,2048,4096",
        "--device-only",
        "-o",
        artifact,
    )
    old, new, found = int(record.read_text()), artifact.stat().st_size, binaries(artifact)
    graphs = [len(qnn_system.describe(binary).levels) for binary in found]
    entries = len(seam_json("inspect", artifact)["entries"])
    board.holds(f"{entries} variants in one binary of {len(found[0])} bytes", graphs == [entries])
    board.at_most(f"{new} bytes over the first release's {old}", new / old, 0.4)


if __name__ == "__main__":
    scores = Scoreboard()
    cases = {"socs": socs, "tied": tied, "device-only": device_only, "memory": memory, "size": size}
    for case in sys.argv[1:] or cases:
        cases[case](scores)
    scores.finish()
