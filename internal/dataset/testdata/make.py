"""Draws a picture, and saves what transformers' image processors and Pillow make of it."""

import json
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps
from transformers import CLIPImageProcessorPil, ConvNextImageProcessorPil, ViTImageProcessorPil

HERE = Path(__file__).parent

y, x = np.mgrid[:45, :70]
pixels = np.stack(
    [128 + 120 * np.sin(x / 5 + y / 9), 3.5 * x, 255 * ((x // 9 + y // 7) % 2)], axis=-1
)
picture = Image.fromarray(pixels.astype(np.uint8))
picture.save(HERE / "picture.png")

processors = {
    "vit": ViTImageProcessorPil(size={"height": 16, "width": 16}),
    "clip": CLIPImageProcessorPil(
        size={"shortest_edge": 20}, crop_size={"height": 16, "width": 16}
    ),
    "convnext": ConvNextImageProcessorPil(size={"shortest_edge": 16}, crop_pct=0.875),
}
wanted = {}
for name, processor in processors.items():
    (HERE / name).mkdir(exist_ok=True)
    config = json.loads(processor.to_json_string())
    (HERE / name / "preprocessor_config.json").write_text(json.dumps(config) + "\n")
    wanted[name] = processor(picture, return_tensors="np")["pixel_values"].astype(np.float32)

for orientation in range(1, 9):
    exif = Image.Exif()
    exif[0x112] = orientation
    path = HERE / f"turned{orientation}.jpg"
    picture.resize((6, 4)).save(path, exif=exif, quality=100, subsampling=0, optimize=True)
    wanted[path.stem] = np.asarray(ImageOps.exif_transpose(Image.open(path)))[None]
np.savez_compressed(HERE / "wanted.npz", allow_pickle=False, **wanted)
