"""The networks of npu_networks.py, with random weights, which take as many cycles as trained ones.

Seam's rewrites were chosen on the networks of TUNED. Those of HELD_OUT are only reported. Deep
transformers are cut to two layers, since their layers are alike and compile slowly.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "judge"))
from common import CACHE
from models import Network, noise, picture, randomized, write

FOLDER = CACHE / "npu-networks"


@dataclass
class Case:
    make: Callable[[], Network]
    precision: str  # of the quantized pair: 16-bit activations where 8 are known to lose much


def on(net: Any, x: np.ndarray, call: Callable[..., Any] = lambda net, x: net(x)) -> Network:
    batch = np.concatenate([x, x[..., ::-1] / 2])
    return Network(randomized(net, batch), {"x": x}, ["y"], call)


def timm(name: str, size: int = 224, **options: Any) -> Network:
    import timm

    return on(timm.create_model(name, **options), picture(size))


def torchvision(name: str, **options: Any) -> Network:
    import torchvision

    return on(torchvision.models.get_model(name, **options), picture(224))


def googlenet() -> Network:
    return torchvision("googlenet", aux_logits=False, init_weights=False)


def densenet() -> Network:
    """DenseNet-121's layers, with two in each block."""
    from torchvision.models import DenseNet

    return on(DenseNet(block_config=(2, 2, 2, 2)), picture(224))


def lraspp() -> Network:
    from torchvision.models.segmentation import lraspp_mobilenet_v3_large

    net = lraspp_mobilenet_v3_large(weights_backbone=None)
    return on(net, picture(320), lambda net, x: net(x)["out"])


def unet() -> Network:
    import torch
    from torch import nn

    def block(a: int, b: int) -> Any:
        first = [nn.Conv2d(a, b, 3, padding=1), nn.BatchNorm2d(b), nn.ReLU()]
        return nn.Sequential(*first, nn.Conv2d(b, b, 3, padding=1), nn.BatchNorm2d(b), nn.ReLU())

    class UNet(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.down = nn.ModuleList(map(block, (3, 16, 32, 64), (16, 32, 64, 128)))
            self.grow = nn.ModuleList(nn.ConvTranspose2d(2 * c, c, 2, 2) for c in (64, 32, 16))
            self.up = nn.ModuleList(block(2 * c, c) for c in (64, 32, 16))
            self.head = nn.Conv2d(16, 2, 1)

        def forward(self, x: Any) -> Any:
            skips = [self.down[0](x)]
            for down in self.down[1:]:
                skips.append(down(nn.functional.max_pool2d(skips[-1], 2)))
            x = skips.pop()
            for grow, up in zip(self.grow, self.up, strict=True):
                x = up(torch.cat([grow(x), skips.pop()], 1))
            return self.head(x)

    return on(UNet(), picture(256))


def plain_convolutions(widths: list[int], kernels: list[int], size: int, scale: int) -> Network:
    """Convolutions at one resolution, as in ESPCN (which then enlarges) and DnCNN."""
    from torch import nn

    layers: list[Any] = []
    for a, b, k in zip([3, *widths], [*widths, 3 * scale**2], kernels, strict=True):
        layers += [nn.Conv2d(a, b, k, padding=k // 2), nn.ReLU()]
    return on(nn.Sequential(*layers[:-1], *[nn.PixelShuffle(scale)] * (scale > 1)), picture(size))


def detector() -> Network:
    """A small network of YOLOv8's parts: SiLU, split blocks, pooled pyramid and binned boxes."""
    import torch
    from torch import nn

    def conv(a: int, b: int, k: int = 1, stride: int = 1) -> Any:
        return nn.Sequential(nn.Conv2d(a, b, k, stride, k // 2), nn.BatchNorm2d(b), nn.SiLU())

    class Split(nn.Module):
        def __init__(self, a: int, b: int) -> None:
            super().__init__()
            self.first, self.last = conv(a, b), conv(b // 2 * 3, b)
            self.inner = nn.Sequential(conv(b // 2, b // 2, 3), conv(b // 2, b // 2, 3))

        def forward(self, x: Any) -> Any:
            kept, worked = self.first(x).chunk(2, 1)
            return self.last(torch.cat([kept, worked, worked + self.inner(worked)], 1))

    class Detector(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            stages = [
                nn.Sequential(conv(c, 2 * c, 3, 2), Split(2 * c, 2 * c)) for c in (16, 32, 64)
            ]
            self.fine, self.coarse = nn.Sequential(conv(3, 16, 3, 2), *stages[:2]), stages[2]
            self.pooled, self.joined = conv(256, 128), Split(192, 64)
            self.heads = nn.ModuleList(
                nn.Sequential(conv(c, 64, 3), nn.Conv2d(64, 144, 1)) for c in (64, 128)
            )

        def forward(self, x: Any) -> Any:
            coarse = self.coarse(fine := self.fine(x))
            coarse = self.pooled(torch.cat([coarse, nn.functional.max_pool2d(coarse, 5, 1, 2)], 1))
            grown = nn.functional.interpolate(coarse, scale_factor=2.0)
            levels = self.joined(torch.cat([grown, fine], 1)), coarse
            found = [head(x).flatten(2) for head, x in zip(self.heads, levels, strict=True)]
            bins, classes = torch.cat(found, 2).split([64, 80], 1)
            bins = bins.unflatten(1, (4, 16)).transpose(1, 2).softmax(1)
            boxes = nn.functional.conv2d(bins, torch.arange(16.0).view(1, 16, 1, 1) / 16)
            return torch.cat([boxes.flatten(1, 2), classes.sigmoid()], 1)

    return on(Detector(), picture(320))


def style() -> Network:
    """Johnson's style transfer without its residual blocks: reflected pads and instance norms."""
    from torch import nn

    def conv(a: int, b: int, k: int, stride: int = 1) -> list[Any]:
        layer = nn.Conv2d(a, b, k, stride, k // 2, padding_mode="reflect")
        return [layer, nn.InstanceNorm2d(b, affine=True), nn.ReLU()]

    grow = nn.Upsample(scale_factor=2.0)
    layers = *conv(3, 32, 9), *conv(32, 64, 3, 2), *conv(64, 64, 3), grow, *conv(64, 32, 3)
    return on(nn.Sequential(*layers, conv(32, 3, 9)[0]), picture(128))


def lstm() -> Network:
    from torch import nn

    return on(nn.LSTM(40, 128, batch_first=True), noise(1, 24, 40), lambda net, x: net(x)[0])


def quartznet() -> Network:
    """QuartzNet 5x1: separable convolutions in time, over 5 seconds of 64 mel bands."""
    from torch import nn

    def separable(a: int, b: int, k: int, stride: int = 1) -> Any:
        along_time = nn.Conv1d(a, a, k, stride, k // 2, groups=a, bias=False)
        return nn.Sequential(along_time, nn.Conv1d(a, b, 1), nn.BatchNorm1d(b), nn.ReLU())

    widths = 256, 256, 256, 512, 512, 512
    blocks = map(separable, widths, widths[1:], (33, 39, 51, 63, 75))
    head = [nn.Conv1d(512, 1024, 1), nn.ReLU(), nn.Conv1d(1024, 29, 1)]
    return on(nn.Sequential(separable(64, 256, 33, 2), *blocks, *head), noise(1, 64, 512))


def xvector() -> Network:
    """The x-vector speaker network: dilated convolutions in time, over 3 seconds of 40 bands."""
    from torch import nn

    layers: list[Any] = []
    for a, b, k, d in (40, 512, 5, 1), (512, 512, 3, 2), (512, 512, 3, 3), (512, 1500, 1, 1):
        layers += [nn.Conv1d(a, b, k, dilation=d), nn.ReLU(), nn.BatchNorm1d(b)]
    head = [nn.AdaptiveAvgPool1d(1), nn.Flatten(), nn.Linear(1500, 512)]
    return on(nn.Sequential(*layers, *head), noise(1, 40, 300))


def transformer(kind: str, inputs: dict[str, np.ndarray], part: str = "", **sizes: Any) -> Network:
    import transformers

    net = transformers.AutoModel.from_config(transformers.AutoConfig.for_model(kind, **sizes))
    for key, parameter in net.named_parameters():
        if parameter.ndim == 1:  # the exporter drops biases of zeros and shares equal gains
            parameter.data.uniform_(*((-0.2, 0.2) if key.endswith("bias") else (0.5, 1.0)))

    def call(module: Any, *args: Any) -> Any:
        return module(**dict(zip(inputs, args, strict=True))).last_hidden_state

    return Network(getattr(net, part) if part else net, inputs, ["y"], call)


def text(kind: str, tokens: int, **sizes: Any) -> Network:
    ids = np.random.default_rng(0).integers(5, 4000, (1, tokens))
    mask = (np.arange(tokens) < tokens * 0.8).astype(np.int64)[None]
    return transformer(kind, {"input_ids": ids, "attention_mask": mask}, vocab_size=4096, **sizes)


def bert(kind: str, tokens: int, width: int, heads: int, layers: int) -> Network:
    sizes = {"hidden_size": width, "intermediate_size": 4 * width}
    return text(kind, tokens, num_attention_heads=heads, num_hidden_layers=layers, **sizes)


def whisper_encoder() -> Network:
    heads = {"encoder_attention_heads": 6, "decoder_attention_heads": 6}
    layers = {"encoder_layers": 2, "decoder_layers": 1, "max_source_positions": 750}
    inputs = {"input_features": noise(1, 80, 1500) / 2}
    return transformer("whisper", inputs, "encoder", d_model=384, **heads, **layers)


def wav2vec2() -> Network:
    return transformer("wav2vec2", {"input_values": noise(1, 16000)}, num_hidden_layers=2)


def segformer() -> Network:
    return transformer("segformer", {"pixel_values": picture(256)}, depths=[1, 1, 1, 1])


def conformer() -> Network:
    sizes: dict[str, Any] = {
        "hidden_size": 256,
        "intermediate_size": 1024,
        "num_attention_heads": 4,
    }
    inputs = {"input_features": noise(1, 128, 160)}
    return transformer("wav2vec2-bert", inputs, num_hidden_layers=1, **sizes)


def t5_encoder() -> Network:
    return text("t5", 128, part="encoder", num_layers=2, num_decoder_layers=1)


def spectrogram_transformer() -> Network:
    sizes: dict[str, Any] = {
        "hidden_size": 384,
        "intermediate_size": 1536,
        "num_attention_heads": 6,
    }
    inputs = {"input_values": noise(1, 256, 128)}
    kind = "audio-spectrogram-transformer"
    return transformer(kind, inputs, num_hidden_layers=2, max_length=256, **sizes)


TUNED = {
    "resnet18": Case(lambda: timm("resnet18"), "w8a8"),
    "mobilenetv3": Case(lambda: timm("mobilenetv3_large_100"), "w8a16"),
    "efficientnet-b0": Case(lambda: timm("efficientnet_b0"), "w8a16"),
    "googlenet": Case(googlenet, "w8a8"),
    "shufflenetv2": Case(lambda: torchvision("shufflenet_v2_x1_0"), "w8a8"),
    "regnetx-400mf": Case(lambda: timm("regnetx_004"), "w8a8"),
    "convnext-atto": Case(lambda: timm("convnext_atto", conv_mlp=False), "w8a16"),
    "densenet": Case(densenet, "w8a8"),
    "unet": Case(unet, "w8a8"),
    "espcn": Case(lambda: plain_convolutions([64, 32], [5, 3, 3], 128, 3), "w8a8"),
    "vit-small": Case(lambda: timm("vit_small_patch16_224", depth=2), "w8a16"),
    "minilm": Case(lambda: bert("bert", 128, 384, 12, 2), "w8a16"),
    "whisper-encoder": Case(whisper_encoder, "w8a16"),
    "swin": Case(lambda: timm("swin_tiny_patch4_window7_224", depths=(2, 2)), "w8a16"),
    "segformer": Case(segformer, "w8a16"),
    "detector": Case(detector, "w8a8"),
    "style": Case(style, "w8a8"),
    "t5-encoder": Case(t5_encoder, "w8a16"),
    "conformer": Case(conformer, "w8a16"),
    "lstm": Case(lstm, "w8a16"),
    "xvector": Case(xvector, "w8a8"),
    "quartznet": Case(quartznet, "w8a8"),
    "wav2vec2": Case(wav2vec2, "w8a16"),
}

HELD_OUT = {
    "resnet26d": Case(lambda: timm("resnet26d"), "w8a8"),
    "mobilenetv2": Case(lambda: torchvision("mobilenet_v2"), "w8a8"),
    "squeezenet": Case(lambda: torchvision("squeezenet1_1"), "w8a8"),
    "regnety-200mf": Case(lambda: timm("regnety_002"), "w8a8"),
    "lraspp": Case(lraspp, "w8a16"),
    "dncnn": Case(lambda: plain_convolutions([64] * 5, [3] * 6, 192, 1), "w8a8"),
    "mobilevit-xxs": Case(lambda: timm("mobilevit_xxs", 256), "w8a16"),
    "roberta": Case(lambda: bert("roberta", 256, 768, 12, 2), "w8a16"),
    "gpt2": Case(lambda: text("gpt2", 128, n_layer=2, use_cache=False), "w8a16"),
    "ast": Case(spectrogram_transformer, "w8a16"),
}

CASES = TUNED | HELD_OUT


def exported(name: str) -> Path:
    """The network's ONNX file, made if the cache lacks it. An .npz beside it holds one sample."""
    path = FOLDER / f"{name}.onnx"
    if not path.exists():
        import torch

        torch.manual_seed(0)
        network, draft = CASES[name].make(), path.with_suffix(".draft")
        FOLDER.mkdir(parents=True, exist_ok=True)
        np.savez(path.with_suffix(".npz"), allow_pickle=False, **network.inputs)
        write(network, draft)
        draft.rename(path)
    return path
