"""Draws a picture, and saves what Pillow, transformers' image processors and timm make of it."""

import io
import json
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import timm.data
import transformers
from PIL import Image, ImageOps, PngImagePlugin

HERE = Path(__file__).parent

y, x = np.mgrid[:45, :70]
planes = [128 + 120 * np.sin(x / 5 + y / 9), 3.5 * x, 255 * ((x // 9 + y // 7) % 2)]
picture = Image.fromarray(np.stack(planes, axis=-1).astype(np.uint8))
small = picture.resize((13, 9))
files: dict[str, bytes] = {}
wanted: dict[str, np.ndarray] = {}


def save(name: str, image: Image.Image, **options: Any) -> None:
    """Keeps a file, and its pixels as transformers' load_image gives them."""
    data = io.BytesIO()
    image.save(data, Image.registered_extensions()[Path(name).suffix], **options)
    files[name] = data.getvalue()
    upright = ImageOps.exif_transpose(Image.open(data))
    wanted[name] = np.asarray(upright.convert("RGB")).transpose(2, 0, 1)[None]


def save_formats() -> None:
    clear = small.copy()
    clear.putalpha(Image.linear_gradient("L").resize(small.size).point(lambda a: a // 64 * 64))
    for suffix in ("png", "bmp", "tiff", "gif", "ppm", "jfif"):
        save(f"plain.{suffix}", small)
    for suffix in ("png", "bmp", "tiff", "pgm", "jpg"):
        save(f"grey.{suffix}", small.convert("L"))
    for suffix in ("png", "tiff", "bmp"):
        save(f"alpha.{suffix}", clear)
        save(f"one-bit.{suffix}", small.convert("1"))
    for suffix in ("png", "gif"):
        save(f"palette-alpha.{suffix}", small.quantize(4), transparency=1)
    save("picture.png", picture)
    save("420.jpg", picture, quality=90, subsampling=2)
    save("422.jpg", small, quality=90, subsampling=1)
    save("progressive.jpg", small, progressive=True)
    save("cmyk.jpg", small.convert("CMYK"), quality=95)
    save("lzw.tiff", small, compression="tiff_lzw")
    save("lossy.webp", picture, quality=90)
    save("lossless.webp", small, lossless=True)
    save("alpha.webp", clear, exact=True)
    save("animated.gif", small, save_all=True, append_images=[small.rotate(180)])
    save("refused-animated.webp", small, save_all=True, append_images=[small.rotate(180)])
    save("refused.avif", small)
    save("refused.jp2", small)
    save("refused-jpeg.tiff", small.convert("YCbCr"), compression="jpeg")
    # Pillow clips 16-bit levels when it converts them, so these are judged by their 8-bit source.
    for name in ("deep.png", "deep.pgm", "deep.tiff"):
        save(name, Image.fromarray(np.asarray(small.convert("L")).astype(np.uint16) * 257))
        wanted[name] = wanted["grey.png"]


def save_orientations() -> None:
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif[0x112] = orientation
        for suffix in ("jpg", "png", "webp", "tiff"):
            save(f"turned{orientation}.{suffix}", small.resize((6, 4)), exif=exif, lossless=True)
    text = PngImagePlugin.PngInfo()
    text.add_itxt("XML:com.adobe.xmp", '<rdf:Description tiff:Orientation="6"/>')
    save("turned-xmp.png", small, pnginfo=text)


def box(height: int, width: int) -> dict[str, int]:
    return {"height": height, "width": width}


SHORT = {"shortest_edge": 20}
# Each class gets a small size, and its defaults for the rest.
PROCESSORS: list[tuple[str, dict[str, Any]]] = [
    *[("ViT", {"size": 16, "resample": number}) for number in range(6)],
    ("DeiT", {"size": 20, "crop_size": 16}),
    ("CLIP", {"size": 20, "crop_size": 16}),
    ("ConvNext", {"size": 16}),
    ("PoolFormer", {"size": 16, "crop_size": 16}),
    ("Levit", {"size": 16, "crop_size": 16}),
    ("MobileViT", {"size": 14, "crop_size": 16}),
    ("EfficientNet", {"size": 16, "rescale_offset": True, "rescale_factor": 1 / 127.5}),
    ("Sam", {"size": {"longest_edge": 24}, "pad_size": box(24, 24)}),
    ("Detr", {"size": SHORT | {"longest_edge": 25}}),
    ("Detr", {"size": 12, "max_size": 40}),
    ("RTDetr", {"size": box(16, 20)}),
    ("RfDetr", {"size": box(16, 20)}),
    ("Yolos", {"size": SHORT | {"longest_edge": 40}}),
    ("Mask2Former", {"size": SHORT | {"longest_edge": 25}, "size_divisor": 8}),
    ("Eomt", {"size": SHORT | {"longest_edge": 20}, "do_pad": True}),
    ("Owlv2", {"size": box(16, 16)}),
    ("DPT", {"size": 21, "keep_aspect_ratio": True, "ensure_multiple_of": 7}),
    ("DPT", {"size": 13, "do_pad": True, "size_divisor": 8}),
    ("GLPN", {}),
    ("Swin2SR", {"size_divisor": 5}),
    ("Vilt", {"size": SHORT, "size_divisor": 8}),
    ("Donut", {"size": [18, 24]}),
    ("Janus", {"size": 24}),
    ("Llava", {"size": 16, "crop_size": 16, "do_pad": True}),
    ("SuperPoint", {"size": box(12, 16), "do_grayscale": True}),
    ("PI0", {"size": {"max_height": 16, "max_width": 16}, "pad_size": 16}),
    ("PPLCNet", {"resize_short": 20, "crop_size": 16}),
    ("PPOCRV5ServerDet", {"limit_side_len": 40}),
    ("PPOCRV5ServerRec", {"size": box(8, 24), "pad_size": box(8, 24)}),
]


def save_settings(name: str, file: str, settings: dict[str, Any], pixels: Any) -> None:
    files[f"{name}/{file}"] = json.dumps(settings).encode()
    wanted[name] = np.asarray(pixels, dtype=np.float32).astype(np.float16)


def save_processors() -> None:
    for number, (stem, settings) in enumerate(PROCESSORS):
        name = f"{stem}ImageProcessor"
        config = {"image_processor_type": name} | settings
        twin = "Pil" if settings.get("resample", 0) > 3 else ""  # PyTorch lacks those filters
        processor = getattr(transformers, name + twin).from_dict(config)
        pixels = processor(picture, return_tensors="pt")["pixel_values"]
        save_settings(f"{stem}-{number}", "preprocessor_config.json", config, pixels)
    for mode in ("center", "squash", "border"):
        settings = {"input_size": [3, 16, 16], "crop_pct": 0.9, "crop_mode": mode}
        transform = timm.data.create_transform(**timm.data.resolve_data_config({}, settings))
        config = {"pretrained_cfg": settings}
        save_settings(f"timm-{mode}", "config.json", config, transform(picture)[None])


save_formats()
save_orientations()
save_processors()
with zipfile.ZipFile(HERE / "files.zip", "w", zipfile.ZIP_DEFLATED) as archive:
    for name, data in files.items():
        archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
np.savez_compressed(HERE / "wanted.npz", allow_pickle=False, **wanted)
