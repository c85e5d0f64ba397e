"""Layer, RMS, group, instance and local response normalisation."""

import math
from collections.abc import Callable
from typing import Any

import torch.nn.functional as F
from torch import Tensor

from .draw import Draw
from .node import Family, Node, Onnx, OnnxTest

# From the input, the scale, the shift and the epsilon.
Normalise = Callable[[Tensor, Tensor | None, Tensor | None, float], Tensor]


def _norm(
    draw: Draw, operation: dict[str, Any], dims: list[int], weights: list[int], norm: Normalise
) -> Node:
    """A case with drawn options, and every gradient. `weights` are the dimensions of a weight."""
    epsilon = draw.choice([1e-5, 1e-3, 0.1])
    silu, residual_last, addend = (draw.chance(0.4) for _ in range(3))
    settings = {"epsilon": epsilon, "silu": silu, "residual_last": residual_last, "addend": addend}
    case = Node.drawn(draw, {"kind": "layer_norm", **operation, "settings": settings})
    # Far from zero, a variance that is taken from raw squares loses its digits.
    centre = draw.choice([0.0, 400.0 if draw.element == "f32" else 8.0])
    values = {"x": draw.normal(dims, 2.0, centre)}
    if addend:
        # The reference is run in f64, so the sum must need no rounding in the case's type.
        values = {"x": values["x"].mul(4).round().div(4), "addend": draw.normal(dims).round()}
    for port, shape in [("scale", weights), ("shift", weights), ("residual", dims)]:
        if draw.chance(0.6):
            values[port] = draw.normal(shape)
    inputs = {port: case.input(port, tensor) for port, tensor in values.items()}

    total, residual = inputs["x"] + inputs.get("addend", 0.0), inputs.get("residual", 0.0)
    y = norm(total, inputs.get("scale"), inputs.get("shift"), epsilon)
    activate = F.silu if silu else Tensor.clone
    case.output("y", activate(y) + residual if residual_last else activate(y + residual), floor=1.0)
    if addend:
        case.output("sum", total, exact=True)
        case.seed(draw, "sum")
    case.seed(draw, "y")
    terms = math.prod(dims) // math.prod(weights)
    for port in inputs:
        case.gradient(port, floor=math.sqrt(terms) if port in ("scale", "shift") else 1.0)
    return case


def _rows(draw: Draw) -> tuple[list[int], int]:
    """Dimensions, and how many of the last make a row. Very short rows are ill-conditioned."""
    dims = draw.dims()
    last = draw.randint(1, min(len(dims), 3))
    length = draw.choice([dims[-1], 96, 197, 768, 1024, 5000, 20_000])
    if math.prod(dims[:-1]) * length < 100_000:
        dims[-1] = length
    dims[-1] = max(dims[-1], 6)
    return dims, last


def layer_norm(draw: Draw) -> Node:
    dims, last = _rows(draw)
    over = ends = list(range(len(dims) - last, len(dims)))
    if len(dims) > 2 and draw.chance(0.4):
        over, ends, dims[1] = [1], [len(dims) - 1], max(dims[1], 6)
    weights = [dims[dim] for dim in over]

    def norm(x: Tensor, scale: Tensor | None, shift: Tensor | None, epsilon: float) -> Tensor:
        return F.layer_norm(x.movedim(over, ends), weights, scale, shift, epsilon).movedim(
            ends, over
        )

    return _norm(draw, {"op": "layer", "dims": over}, dims, weights, norm)


def rms_norm(draw: Draw) -> Node:
    dims, last = _rows(draw)

    def norm(x: Tensor, scale: Tensor | None, shift: Tensor | None, epsilon: float) -> Tensor:
        return F.rms_norm(x, dims[-last:], scale, epsilon) + (0.0 if shift is None else shift)

    return _norm(draw, {"op": "rms", "last": last}, dims, dims[-last:], norm)


def group_norm(draw: Draw) -> Node:
    dims, groups = draw.dims(range(3, 6)), draw.choice([1, 2, 4, 8])
    dims[-1] = max(dims[-1], 6)
    if draw.chance(0.25):
        groups, operation = dims[1], {"op": "instance"}
    else:
        each = (
            max(1, dims[1] // groups) if math.prod(dims) > 5000 else draw.choice([1, 3, 4, 10, 16])
        )
        dims[1], operation = groups * each, {"op": "group", "groups": groups}

    def norm(x: Tensor, scale: Tensor | None, shift: Tensor | None, epsilon: float) -> Tensor:
        # PyTorch has no gradient for a shift with no scale.
        scale = x.new_ones(dims[1]) if scale is None else scale
        return F.group_norm(x, groups, scale, shift, epsilon)

    return _norm(draw, operation, dims, dims[1:2], norm)


def lrn(draw: Draw) -> Node:
    size, alpha = draw.choice([1, 2, 3, 4, 5, 40]), draw.choice([1e-4, 0.5, 3.0])
    beta, k = draw.choice([0.75, 0.5, 1.5]), draw.choice([1.0, 2.0, 0.25])
    operation = {"op": "lrn", "size": size, "alpha": alpha, "beta": beta, "k": k}
    case = Node.drawn(draw, {"kind": "layer_norm", **operation})
    x = case.input("x", draw.normal(draw.dims(range(3, 6)), 2.0))
    case.output("y", F.local_response_norm(x, size, alpha, beta, k))
    case.seed(draw, "y")
    case.gradient("x", floor=0.1)
    return case


def _onnx_norm(test: OnnxTest) -> Node:
    rank = test.inputs[0].dim()
    first = test.attributes.get("axis", -1) % rank
    operations: dict[str, dict[str, Any]] = {
        "LayerNormalization": {"op": "layer", "dims": list(range(first, rank))},
        "RMSNormalization": {"op": "rms", "last": rank - first},
        "GroupNormalization": {"op": "group", "groups": test.attributes.get("num_groups")},
        "InstanceNormalization": {"op": "instance"},
    }
    settings = {"epsilon": test.attributes.get("epsilon", 1e-5)}
    operation = {"kind": "layer_norm", **operations[test.operator], "settings": settings}
    return test.case(operation, ["x", "scale", "shift"], ["y"])


def _onnx_lrn(test: OnnxTest) -> Node:
    given = {"alpha": 1e-4, "beta": 0.75, "bias": 1.0} | test.attributes
    settings = {"before": (given["size"] - 1) // 2, "k": given.pop("bias")}
    return test.case({"kind": "layer_norm", "op": "lrn", **given, **settings}, ["x"], ["y"])


FAMILIES: list[Family] = [
    ("layer_norm", 96, layer_norm),
    ("rms_norm", 40, rms_norm),
    ("group_norm", 96, group_norm),
    ("lrn", 32, lrn),
]

_ONNX_NORMS = [
    "layernormalization",
    "rmsnormalization",
    "groupnormalization",
    "instance_normalization",
]

ONNX_TESTS = {**{module: Onnx(_onnx_norm) for module in _ONNX_NORMS}, "lrn": Onnx(_onnx_lrn)}
