"""Compares Seam's pixels with those of every image processor in transformers, and with timm's.

Usage: pictures.py [NAME...], where each NAME is part of the names of the classes to try.

Each class is built from its defaults and saved beside an ONNX model that returns its input. Seam
must reach 35 dB on each photo, or refuse the class by name. A class that matches is tried again
from a file that holds only its name, and with each switch that it takes turned the other way.
"""

import importlib
import json
import subprocess
import sys
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import skimage.data
import timm.data
import transformers
from common import Scoreboard, scratch, seam_binary, sqnr_db
from onnx import TensorProto, helper
from PIL import Image

FLOOR_DB = 35
LEAST_CLASSES = 25
FOLDER = Path(scratch().name)
CONFIG = "preprocessor_config.json"
# Switches that are turned one at a time, and older spellings of sizes.
SWITCHES = ["do_resize", "do_center_crop", "do_rescale", "do_normalize", "do_pad"]
SWITCHES += ["keep_aspect_ratio", "do_flip_channel_order", "do_grayscale", "do_thumbnail"]
SWITCHES += ["rescale_offset", "include_top"]
CHANGES: list[dict[str, Any]] = [{"size": 200, "crop_size": 160}, {"size": [120, 176]}]

Prepare = Callable[[Image.Image], np.ndarray]


def photos() -> list[Path]:
    """A wide, a tall and a small photo, with odd sides."""
    wide = Image.fromarray(skimage.data.coffee()).resize((1401, 500), Image.Resampling.LANCZOS)
    tall = Image.fromarray(skimage.data.astronaut()[:511, 90:423])
    small = Image.fromarray(skimage.data.chelsea()[60:207, 100:331])
    paths = [FOLDER / f"{name}.png" for name in ("wide", "tall", "small")]
    for picture, path in zip((wide, tall, small), paths, strict=True):
        picture.save(path, compress_level=1)
    return paths


def save_model() -> None:
    shape: list[int | str] = [1, 3, "height", "width"]
    x, y = (helper.make_tensor_value_info(n, TensorProto.FLOAT, shape) for n in ("pixels", "same"))
    graph = helper.make_graph([helper.make_node("Identity", ["pixels"], ["same"])], "g", [x], [y])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])
    onnx.save(model, FOLDER / "model.onnx")


def lowest_db(name: str, config: dict[str, Any], want: Prepare, paths: list[Path]) -> float | str:
    """Returns the figure of the worst photo, or Seam's refusal."""
    (FOLDER / name).write_text(json.dumps(config))
    figures = []
    try:
        for path in paths:
            command: list[str | Path] = [seam_binary(), "run", FOLDER / "model.onnx"]
            command += ["--input", path, "--output-dir", FOLDER]
            done = subprocess.run(command, capture_output=True, text=True, check=False)
            if done.returncode == 2:
                return done.stderr.strip()
            done.check_returncode()
            wanted, got = want(Image.open(path)), np.load(FOLDER / "output_0.npy")
            figures.append(sqnr_db(wanted, got) if wanted.shape == got.shape else -np.inf)
    finally:
        (FOLDER / name).unlink()
    return min(figures)


def pixels_of(processor: Any) -> Prepare:
    def prepare(picture: Image.Image) -> np.ndarray:
        options = {"apply_ocr": False} if hasattr(processor, "apply_ocr") else {}
        result = processor(picture, return_tensors="pt", **options)
        return np.asarray(result if hasattr(result, "shape") else result["pixel_values"])

    return prepare


def processor_classes() -> Iterator[Any]:
    for path in sorted(Path(transformers.__file__).parent.glob("models/*/image_processing_*.py")):
        module = importlib.import_module(f"transformers.models.{path.parent.name}.{path.stem}")
        for name in module.__all__:
            if name.endswith(("ImageProcessor", "ImageProcessorPil")) and "Auto" not in name:
                yield getattr(module, name)


def variations(processor: Any, saved: dict[str, Any]) -> Iterator[dict[str, Any]]:
    yield {}
    yield from CHANGES
    for key in SWITCHES:
        if key in processor.valid_kwargs.__annotations__:
            yield {key: not saved.get(key)}


def check_variations(board: Scoreboard, processor: Any, saved: dict[str, Any], photo: Path) -> None:
    kind, figures = type(processor), []
    for change in variations(processor, saved):
        config = {"image_processor_type": kind.__name__} | change
        try:
            wanted = pixels_of(kind.from_dict(config))(Image.open(photo))
        except Exception:  # transformers does not take that change
            continue
        figure = lowest_db(CONFIG, config, lambda _, w=wanted: w, [photo])  # type: ignore[misc]
        if isinstance(figure, str):
            board.holds(f"{kind.__name__} {change} is refused", CONFIG in figure)
        elif figure < FLOOR_DB:
            board.at_least(f"{kind.__name__} {change}, dB", figure, FLOOR_DB)
        else:
            figures.append(figure)
    board.at_least(f"{kind.__name__}, {len(figures)} variations, dB", min(figures), FLOOR_DB)


def check_transformers(board: Scoreboard, paths: list[Path], names: list[str]) -> None:
    matched, refused = [], []
    for kind in processor_classes():
        name = kind.__name__
        if names and not any(part in name for part in names):
            continue
        try:
            processor = kind()
        except Exception as error:
            print(f"     {name} cannot be built from its defaults: {type(error).__name__}")
            continue
        saved = json.loads(processor.to_json_string())
        figure = lowest_db(CONFIG, saved, pixels_of(processor), paths)
        if isinstance(figure, str):
            board.holds(f"{name} is refused by name", saved["image_processor_type"] in figure)
            refused.append(name)
            continue
        board.at_least(f"{name}, dB", figure, FLOOR_DB)
        if figure >= FLOOR_DB:
            matched.append(name)
        if not name.endswith("Pil"):
            check_variations(board, processor, saved, paths[2])
    for verdict, listed in (("match", matched), ("are refused", refused)):
        twins = sum(name.endswith("Pil") for name in listed)
        print(f"{len(listed) - twins} classes {verdict}, and {twins} of their Pillow twins")
    if not names:
        count = sum(not name.endswith("Pil") for name in matched)
        board.at_least("classes that match", count, LEAST_CLASSES)


def check_timm(board: Scoreboard, paths: list[Path]) -> None:
    for mode in ("center", "squash", "border"):
        for size in ([3, 224, 224], [3, 192, 256]):
            settings = {"input_size": size, "crop_pct": 0.95, "crop_mode": mode}
            transform = timm.data.create_transform(**timm.data.resolve_data_config({}, settings))

            def want(picture: Image.Image, transform: Any = transform) -> np.ndarray:
                return np.asarray(transform(picture))[None]

            figure = lowest_db("config.json", {"pretrained_cfg": settings}, want, paths)
            figure = -np.inf if isinstance(figure, str) else figure
            board.at_least(f"timm {settings}, dB", figure, FLOOR_DB)


def main() -> None:
    warnings.simplefilter("ignore")
    transformers.logging.set_verbosity_error()
    board, paths = Scoreboard(), photos()
    save_model()
    check_transformers(board, paths, sys.argv[1:])
    check_timm(board, paths)
    board.finish()


if __name__ == "__main__":
    main()
