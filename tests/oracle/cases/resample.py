"""Resizing and grid sampling."""

from typing import Any

import torch.nn.functional as F

from .draw import Draw
from .node import Family, Node, Onnx, OnnxTest, Operation, integers

ONNX_DEFAULTS: Operation = {
    "kind": "resample",
    "op": "resize",
    "mode": "nearest",
    "coordinates": "half_pixel",
    "nearest_mode": "round_prefer_floor",
    "cubic_coeff_a": -0.75,
    "exclude_outside": False,
    "antialias": False,
}
NEAREST: dict[str, Operation] = {
    "nearest": {"coordinates": "asymmetric", "nearest_mode": "floor"},
    "nearest-exact": {"nearest_mode": "round_prefer_ceil"},
}
LINEAR = {1: "linear", 2: "bilinear", 3: "trilinear"}
PILLOW: Operation = {"antialias": True, "exclude_outside": True, "cubic_coeff_a": -0.5}


def _resized(draw: Draw, dims: list[int], settings: Operation, **arguments: Any) -> Node:
    # PyTorch ignores the scale of a dimension that keeps its size, so no such scale is drawn.
    choices = [[0.5, 0.8] * (size > 1) + [2.0, 3.0] + [1.6] * (size > 1) for size in dims[2:]]
    if draw.chance(0.5):
        arguments["scale_factor"] = [draw.choice(scales) for scales in choices]
    else:
        arguments["size"] = [draw.randint(2, 2 * size + 3) for size in dims[2:]]
    target = {"sizes": arguments.get("size"), "scales": arguments.get("scale_factor")}
    case = Node.drawn(draw, ONNX_DEFAULTS | settings | target)
    y = F.interpolate(case.input("x", draw.normal(dims)), **arguments)
    case.output("y", y, floor=1.0)
    case.seed(draw, "y")
    case.gradient("x", floor=1.0)
    return case


def nearest(draw: Draw) -> Node:
    # PyTorch finds positions in float32, which keeps a tie only if the ratio is a binary fraction.
    mode, dims = draw.choice(list(NEAREST)), draw.dims(range(3, 6))
    ratios = [draw.choice([0.5, 1, 2, 4]) for _ in dims[2:]]
    sizes = [
        int(size * ratio) if size % 2 == 0 else 8
        for size, ratio in zip(dims[2:], ratios, strict=True)
    ]
    case = Node.drawn(draw, ONNX_DEFAULTS | NEAREST[mode] | {"sizes": sizes})
    is_bytes = draw.chance(0.2)
    x = case.input("x", integers(draw, dims, 0, 256, "u8") if is_bytes else draw.normal(dims))
    case.output("y", F.interpolate(x, sizes, mode=mode), exact=True)
    if not is_bytes:
        case.seed(draw, "y")
        case.gradient("x", floor=1.0)
    return case


def interpolated(draw: Draw) -> Node:
    dims, align_corners = draw.dims(range(3, 6)), draw.chance(0.4)
    cubic = len(dims) == 4 and draw.chance(0.6)
    coordinates = "align_corners" if align_corners else "half_pixel"
    settings = {"mode": "cubic" if cubic else "linear", "coordinates": coordinates}
    mode = "bicubic" if cubic else LINEAR[len(dims) - 2]
    return _resized(draw, _short(dims), settings, mode=mode, align_corners=align_corners)


def antialiased(draw: Draw) -> Node:
    mode, dims = draw.choice(["linear", "cubic"]), draw.dims(range(4, 5))
    dims[2:] = [draw.randint(4, 30), draw.randint(4, 30)]
    return _resized(draw, dims, PILLOW | {"mode": mode}, mode=f"bi{mode}", antialias=True)


def _short(dims: list[int]) -> list[int]:
    """PyTorch rounds a ratio before it multiplies, so a long dimension's positions drift."""
    return [min(size, 200) for size in dims]


def grid_sample(draw: Draw) -> Node:
    dims = _short(draw.dims(range(4, 6)))
    mode = draw.choice(["nearest", "linear", "linear"] + ["cubic"] * 2 * (len(dims) == 4))
    padding, align = draw.choice(["zeros", "border", "reflection"]), draw.chance(0.5)
    settings = {"mode": mode, "padding_mode": padding, "align_corners": align}
    case = Node.drawn(draw, {"kind": "resample", "op": "grid_sample"} | settings)
    case.policy = "deterministic" if draw.chance(0.3) else "default"
    points = [draw.randint(1, 9) for _ in dims[2:]]
    x = case.input("x", draw.normal(dims))
    grid = case.input("grid", draw.normal([dims[0], *points, len(points)], draw.choice([0.6, 2.0])))
    y = F.grid_sample(x, grid, mode if mode == "nearest" else f"bi{mode}", padding, align)
    case.output("y", y, floor=1.0)
    case.seed(draw, "y")
    case.gradient("x", floor=1.0)
    case.gradient("grid", floor=1.0)
    return case


def _attributes(test: OnnxTest) -> Operation:
    items = test.attributes.items()
    return {name: value.decode() if isinstance(value, bytes) else value for name, value in items}


def _onnx_resize(test: OnnxTest) -> Node:
    given, x = _attributes(test), test.inputs[0]
    axes = given.get("axes", list(range(x.dim())))
    roi, scales, sizes = (t if t is None else t.tolist() for t in [*test.inputs, None, None][1:4])
    spatial = [axes.index(dim) for dim in range(2, x.dim())]
    operation = ONNX_DEFAULTS | {name: given[name] for name in ONNX_DEFAULTS.keys() & given}
    operation |= {name: bool(operation[name]) for name in ("exclude_outside", "antialias")}
    operation["sizes"] = list(test.outputs[0].shape[2:])
    operation["scales"] = scales and [scales[at] for at in spatial]
    policies = {"not_larger": min, "not_smaller": max}
    if policy := policies.get(given.get("keep_aspect_ratio_policy", "")):
        scale = policy(size / x.shape[dim] for size, dim in zip(sizes, axes, strict=True))
        operation["scales"] = [scale] * len(spatial)
    coordinates = given.get("coordinate_transformation_mode", "half_pixel")
    if coordinates == "tf_crop_and_resize":
        bounds = [[roi[at], roi[at + len(axes)]] for at in spatial]
        operation["crop"] = bounds, given.get("extrapolation_value", 0.0)
    else:
        operation["coordinates"] = coordinates
    return test.case(operation, ["x"], ["y"])


def _onnx_grid_sample(test: OnnxTest) -> Node:
    given = {"mode": "linear", "padding_mode": "zeros"} | _attributes(test)
    given |= {"align_corners": bool(given.get("align_corners"))}
    return test.case({"kind": "resample", "op": "grid_sample"} | given, ["x", "grid"], ["y"])


FAMILIES: list[Family] = [
    ("resize_nearest", 40, nearest),
    ("resize", 80, interpolated),
    ("resize_antialias", 24, antialiased),
    ("grid_sample", 96, grid_sample),
]

ONNX_TESTS = {"resize": Onnx(_onnx_resize), "gridsample": Onnx(_onnx_grid_sample)}
