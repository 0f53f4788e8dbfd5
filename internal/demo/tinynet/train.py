"""Trains the demo's network, which finds the discs among discs and squares, and writes tiny.onnx.

Its convolutions suit the NPU. Its last step lists the peaks with NonZero, whose result has a shape
that depends on the data, so it must run on the CPU: the model has a real seam.
"""

from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn import functional

SIZE = 128
CROP = 48
STRIDE = 2
STEPS = 600


def block(inputs: int, outputs: int, stride: int = 1, dilation: int = 1) -> list[nn.Module]:
    conv = nn.Conv2d(inputs, outputs, 3, stride, dilation, dilation, bias=False)
    return [conv, nn.BatchNorm2d(outputs), nn.ReLU()]


class Finder(nn.Module):
    """Gives a map of how likely a disc's centre is, and the (row, column) of each of its peaks."""

    def __init__(self) -> None:
        super().__init__()
        self.body = nn.Sequential(
            *block(1, 16, STRIDE), *block(16, 32), *block(32, 32, dilation=2), *block(32, 32)
        )
        self.head = nn.Conv2d(32, 1, 1)
        self.peaks = nn.MaxPool2d(7, 1, 3)

    def logits(self, picture: torch.Tensor) -> torch.Tensor:
        return self.head(self.body(picture))

    def forward(self, picture: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        heat = torch.sigmoid(self.logits(picture))
        is_peak = (heat >= self.peaks(heat)) & (heat > 0.5)
        return heat, torch.nonzero(is_peak.reshape(SIZE // STRIDE, SIZE // STRIDE)) * STRIDE


def sample(random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A noisy picture with a shape in some of its quarters, and the heat map of its discs."""
    rows, columns = np.mgrid[:CROP, :CROP]
    picture = random.normal(0, random.uniform(0, 0.15), (CROP, CROP))
    heat = np.zeros((CROP, CROP))
    for top, left in [(12, 12), (12, 36), (36, 12), (36, 36)]:
        down, across = rows - top - random.integers(-3, 4), columns - left - random.integers(-3, 4)
        radius, kind = random.uniform(4, 8), random.choice(["disc", "square", "none"])
        if kind == "disc":
            picture += np.hypot(down, across) <= radius
            heat += np.exp(-(down**2 + across**2) / 12)
        elif kind == "square":
            picture += np.maximum(abs(down), abs(across)) <= radius
    return picture[None], heat[None, ::STRIDE, ::STRIDE]


def main() -> None:
    torch.manual_seed(0)
    random = np.random.default_rng(0)
    finder = Finder()
    optimizer = torch.optim.AdamW(finder.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 2e-2, total_steps=STEPS)
    for _ in range(STEPS):
        pictures, heats = (
            torch.tensor(np.array(part), dtype=torch.float32)
            for part in zip(*(sample(random) for _ in range(8)), strict=True)
        )
        loss = functional.binary_cross_entropy_with_logits(finder.logits(pictures), heats)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
    print(f"last loss {loss.item():.4f}")
    torch.onnx.export(
        finder.eval(),
        (torch.zeros(1, 1, SIZE, SIZE),),
        Path(__file__).with_name("tiny.onnx"),
        input_names=["picture"],
        output_names=["heat", "centres"],
        dynamic_axes={"centres": {0: "discs"}},
        opset_version=17,
        dynamo=False,
    )


if __name__ == "__main__":
    main()
