"""Cross entropy and the elementwise losses."""

import math
from typing import Any

import torch
import torch.nn.functional as F

from .draw import Draw
from .node import Family, Node, Onnx, OnnxTest, integers

REDUCTIONS = ["none", "sum", "mean"]

ELEMENTWISE = {
    "l1": F.l1_loss,
    "mse": F.mse_loss,
    "smooth_l1": F.smooth_l1_loss,
    "bce": F.binary_cross_entropy,
    "bce_with_logits": F.binary_cross_entropy_with_logits,
}


def cross_entropy(draw: Draw) -> Node:
    dims = draw.dims(range(2, 6))
    if math.prod(dims) < 300 and draw.chance(0.6):
        dims[1] = draw.choice([63, 64, 65, 257, 1000, 1001])
    return _cross_entropy(draw, dims)


def vocabulary(draw: Draw) -> Node:
    """So many classes that a row is split among blocks."""
    return _cross_entropy(draw, [draw.randint(1, 4), draw.choice([32000, 50257, 151936])])


def _cross_entropy(draw: Draw, dims: list[int]) -> Node:
    classes, rows = dims[1], [dims[0], *dims[2:]]
    settings = {
        "reduction": draw.choice(REDUCTIONS),
        "label_smoothing": draw.choice([0.0, 0.0, 0.0, 0.1, 0.5, 1.0]),
        "ignore_index": draw.choice([-100, -100, 0, classes]),
    }
    case = Node.drawn(draw, {"kind": "loss", "op": "cross_entropy"} | settings)
    target = integers(draw, rows, 0, classes)
    target[draw.uniform_values(rows) < draw.choice([0.0, 0.3])] = settings["ignore_index"]
    x = draw.normal(dims, draw.choice([1.0, 4.0, 30.0]), draw.choice([0.0, 0.0, 200.0, -200.0]))
    if not settings["label_smoothing"] and draw.chance(0.2):
        kept = torch.zeros(dims, dtype=torch.bool)
        kept.scatter_(1, target.clamp(0, classes - 1).unsqueeze(1), True)
        x = torch.where(kept, x, draw.sprinkle(x, [-math.inf], 0.3))

    x = case.input("x", x)
    case.input("target", target.to(draw.choice([torch.int32, torch.int64])))
    weight = None
    if draw.chance(0.4):
        weight = case.input("weight", draw.round(draw.uniform_values([classes]) + 0.5)).detach()
    y = F.cross_entropy(x, target, weight, **settings)
    case.output("y", y, element=draw.wide, floor=1.0)
    # The likeliest class cancels against its target.
    share = case.seed(draw, "y").abs().max().item()
    case.gradient(
        "x", floor=share / 16 / (target.numel() if settings["reduction"] == "mean" else 1)
    )
    return case


def elementwise(draw: Draw) -> Node:
    # There are 5 losses and 4 types, so the index goes through every pair.
    name = list(ELEMENTWISE)[draw.index % len(ELEMENTWISE)]
    settings: dict[str, Any] = {"reduction": draw.choice(REDUCTIONS)}
    if name == "smooth_l1":
        settings["beta"] = draw.choice([0.25, 1.0, 3.0])
    case = Node.drawn(draw, {"kind": "loss", "op": name} | settings)
    dims = [] if draw.chance(0.05) else draw.dims()
    x, target = draw.normal(dims, 3.0), draw.normal(dims)
    if name.startswith("bce"):
        target = draw.sprinkle(draw.round(draw.uniform_values(dims)), [0.0, 1.0], 0.5)
    else:
        x = torch.where(draw.uniform_values(dims) < 0.1, target, x)
    # At 0 and 1 the gradient overflows f16, and PyTorch gives the target an infinite one.
    saturated = name == "bce" and draw.element != "f16" and draw.chance(0.4)
    if name == "bce":
        x = draw.round(draw.uniform_values(dims) * 0.98 + 0.01)
        x = draw.sprinkle(x, [0.0, 1.0]) if saturated else x
    elif name == "bce_with_logits":
        x = draw.sprinkle(x, [0.0, 20.0, -20.0, 200.0, -200.0])

    y = ELEMENTWISE[name](case.input("x", x), case.input("target", target), **settings)
    case.output("y", y, element=draw.wide, scale=0.25)
    case.seed(draw, "y")
    scale = 0.25 / (x.numel() if settings["reduction"] == "mean" else 1)
    for port in ["x"] if saturated else ["x", "target"]:
        case.gradient(port, scale=scale)
    return case


def _onnx_cross_entropy(test: OnnxTest) -> Node:
    """A second output, of the logarithms of the probabilities, is a log-softmax's to give."""
    operation = {
        "kind": "loss",
        "op": "cross_entropy",
        "reduction": test.attributes.get("reduction", b"mean").decode(),
        "label_smoothing": 0.0,
        "ignore_index": test.attributes.get("ignore_index", -100),
    }
    # The loss of a half type is an f32 here.
    test.outputs = [y.to(torch.promote_types(y.dtype, torch.float32)) for y in test.outputs]
    return test.case(operation, ["x", "target", "weight"], ["y"])


FAMILIES: list[Family] = [
    ("cross_entropy", 160, cross_entropy),
    ("vocabulary", 16, vocabulary),
    ("elementwise_loss", 120, elementwise),
]

ONNX_TESTS = {"softmax_cross_entropy_loss": Onnx(_onnx_cross_entropy)}
