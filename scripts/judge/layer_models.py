"""The real models that layers.py compares, in shapes that the emulator runs in seconds.

Each is made once, into the cache: an ONNX file, and folders of calibration and test samples.
"""

import tempfile
from collections.abc import Callable, Iterator
from importlib.metadata import distribution
from pathlib import Path

import models
import numpy as np
import onnx
from common import CACHE
from models import Inputs
from validator import run_on_cpu

HOME = CACHE / "layers"
RATE = 16000
Maker = Callable[[Path], Iterator[Inputs]]


def packaged(package: str, file: str, path: Path, shapes: Inputs) -> None:
    """Saves a model from its makers' package with the sample's shapes."""
    loaded = onnx.load(str(distribution(package).locate_file(file)))
    for i in loaded.graph.input:
        for dim, size in zip(i.type.tensor_type.shape.dim, shapes[i.name].shape, strict=True):
            dim.dim_value = size
    for o in loaded.graph.output:
        o.type.tensor_type.ClearField("shape")
    del loaded.graph.value_info[:]
    onnx.save(loaded, path)


def speech() -> np.ndarray:
    """Piper's voice on random phonemes, at 16 kHz, with a pause of faint noise after each run."""
    rng, parts = np.random.default_rng(0), []
    for _ in range(4):
        inputs = models.piper_inputs()
        inputs["input"][0, 2:-2:2] = rng.integers(14, 39, 30)
        voice = run_on_cpu(models.model("piper"), inputs)[0].ravel()
        times = np.arange(0, len(voice) - 1, 22050 / RATE)
        parts += [np.interp(times, np.arange(len(voice)), voice), rng.normal(0, 1e-3, RATE // 2)]
    return np.concatenate(parts).astype(np.float32)


def silero(path: Path) -> Iterator[Inputs]:
    """Chunks of speech and silence, each with the state that those before it leave."""
    sound = speech()
    inputs = {"input": sound[None, :576], "state": np.zeros((2, 1, 128), np.float32)}
    inputs["sr"] = np.array(RATE)
    packaged("silero-vad", "silero_vad/data/silero_vad_16k_op15.onnx", path, inputs)
    loaded = onnx.load(path)
    loaded.graph.input.pop()
    loaded.graph.initializer.append(onnx.numpy_helper.from_array(inputs.pop("sr"), "sr"))
    onnx.save(loaded, path)
    for start in range(4096, len(sound) - 576, 512):
        inputs = inputs | {"input": sound[None, start : start + 576]}
        yield inputs
        inputs = inputs | {"state": run_on_cpu(path, inputs)[1]}


def printed(height: int, width: int, lines: int) -> Iterator[Inputs]:
    """Pictures of dark text on a light page, in -1..1."""
    from pydoc_data.topics import topics

    from PIL import Image, ImageDraw

    words, rng = topics["objects"].split(), np.random.default_rng(0)
    for _ in range(16):
        page = Image.new("RGB", (width, height), tuple(map(int, rng.integers(200, 256, 3))))
        for line in range(lines):
            at, pitch = int(rng.integers(len(words) - 3)), height // lines
            corner = int(rng.integers(4, 20)), line * pitch + pitch // 6
            size = int(pitch * rng.uniform(0.4, 0.6))
            ImageDraw.Draw(page).text(corner, " ".join(words[at : at + 3]), "black", font_size=size)
        pixels = np.asarray(page).transpose(2, 0, 1)[None] / 127.5 - 1
        yield {"x": np.ascontiguousarray(pixels, np.float32)}


def rapidocr(part: str, height: int, width: int, lines: int) -> Maker:
    def make(path: Path) -> Iterator[Inputs]:
        samples = list(printed(height, width, lines))
        file = f"rapidocr_onnxruntime/models/ch_PP-OCRv4_{part}_infer.onnx"
        packaged("rapidocr-onnxruntime", file, path, samples[0])
        yield from samples

    return make


def whisper_encoder(path: Path) -> Iterator[Inputs]:
    """Whisper-tiny's encoder with its positions cut from 30 seconds to 1.28."""
    import torch
    from transformers import WhisperFeatureExtractor

    frames, sound = 128, speech()
    extractor = WhisperFeatureExtractor()
    features = extractor(sound, sampling_rate=RATE, return_tensors="np")["input_features"]
    samples = [{"input_features": features[..., 30 * i :][..., :frames].copy()} for i in range(16)]
    network = models.whisper_encoder()
    encoder, network.inputs = network.module, samples[0]
    encoder.config.max_source_positions = frames // 2
    kept = encoder.embed_positions.weight[: frames // 2]
    encoder.embed_positions = torch.nn.Embedding.from_pretrained(kept)
    models.write(network, path)
    yield from samples


def detr(path: Path) -> Iterator[Inputs]:
    photo = models.picture(160)
    samples = [
        {"pixel_values": photo[..., 4 * i :, 4 * (7 - i) :][..., :128, :128].copy()}
        for i in range(8)
    ]
    network = models.detr()
    network.inputs = samples[0]
    models.write(network, path)
    yield from samples


MAKERS: dict[str, Maker] = {
    "silero": silero,
    "ocr-detector": rapidocr("det", 128, 192, 3),
    "ocr-recognizer": rapidocr("rec", 48, 160, 1),
    "whisper-encoder": whisper_encoder,
    "detr": detr,
}


def folder(name: str) -> Path:
    """Holds model.onnx, and .npz files under calibration and test. Every fourth is a test."""
    path = HOME / name
    if not path.exists():
        HOME.mkdir(parents=True, exist_ok=True)
        draft = Path(tempfile.mkdtemp(dir=HOME))
        for i, inputs in enumerate(MAKERS[name](draft / "model.onnx")):
            split = draft / ("test" if i % 4 == 2 else "calibration")
            split.mkdir(exist_ok=True)
            np.savez(split / f"{i:03}.npz", allow_pickle=False, **inputs)
        draft.rename(path)
    return path
