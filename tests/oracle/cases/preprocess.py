"""From the bytes of images to a network's input, as torchvision's transforms do it on floats."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from .draw import Draw
from .node import Family, Node, Onnx, integers


def _centred(image: Tensor, size: list[int], fill: int) -> Tensor:
    """Pads or crops each side to `size`, with the rounding of torchvision's `center_crop`."""
    padding = []
    for have, want in zip(image.shape[:1:-1], size[::-1], strict=True):
        before = (want - have) // 2 if want >= have else -round((have - want) / 2)
        padding += [before, want - have - before]
    return F.pad(image, padding, value=fill)


def preprocess(draw: Draw) -> Node:
    fit = draw.choice(["keep", "resize", "letterbox", "center_crop"])
    sides, size = ([draw.randint(2, most) for _ in range(2)] for most in (90, 40))
    count, antialias = draw.choice([1, 3, 3, 4]), draw.chance(0.5)
    fill, shorter = draw.randrange(256), draw.randint(2, 45)
    channels = [draw.randrange(count) for _ in range(3)]
    mean, deviation = ([draw.uniform(0.2, 0.6) for _ in range(3)] for _ in range(2))
    settings = {"fit": fit, "size": size, "fill": fill, "shorter": shorter, "antialias": antialias}
    settings |= {"channels": channels, "mean": mean, "deviation": deviation}
    case = Node.drawn(draw, {"kind": "preprocess"} | settings)
    x = case.input("x", integers(draw, [draw.randint(1, 3), count, *sides], 0, 256, "u8"))
    # The output takes its type from this, since the reference runs with its inputs widened.
    case.input("like", draw.normal([1]))

    to, of = min(zip(size, sides, strict=True), key=lambda pair: pair[0] / pair[1])
    scaled = {
        "keep": sides,
        "resize": size,
        "letterbox": [max(math.floor(side * to / of + 0.5), 1) for side in sides],
        "center_crop": [shorter * side // min(sides) for side in sides],
    }[fit]
    y = F.interpolate(x[:, channels].double(), scaled, mode="bilinear", antialias=antialias)
    if fit != "keep":
        y = _centred(y, size, fill if fit == "letterbox" else 0)
    statistics = torch.tensor([mean, deviation], dtype=torch.float64).view(2, 3, 1, 1)
    case.output("y", (y / 255 - statistics[0]) / statistics[1], floor=1.0)
    return case


FAMILIES: list[Family] = [("preprocess", 64, preprocess)]

ONNX_TESTS: dict[str, Onnx] = {}
