"""The operations that only move elements."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from .draw import Draw
from .node import ALL_TYPES, Family, Node, Onnx, OnnxTest, Operation, integers
from .onnx_nodes import LeftOut

PAD_MODES = ["constant", "edge", "reflect", "wrap"]


def stored_type(draw: Draw) -> str:
    """The case's floating-point type, or one time in four any other type."""
    others = [name for name, dtype in ALL_TYPES.items() if not dtype.is_floating_point]
    return draw.choice(others) if draw.chance(0.25) else draw.element


def stored_values(draw: Draw, dims: Sequence[int], element: str) -> Tensor:
    if ALL_TYPES[element].is_floating_point:
        return draw.normal(dims)
    return integers(draw, dims, 0, 2 if element == "bool" else 100, element)


def _case(
    draw: Draw,
    dims: Sequence[int],
    settings: Operation,
    function: Callable[[Tensor], Tensor],
    *,
    sums: bool = False,
) -> Node:
    case = Node.drawn(draw, {"kind": "shape"} | settings)
    x = case.input("x", stored_values(draw, dims, stored_type(draw)))
    case.output("y", function(x), exact=True)
    if x.is_floating_point():
        case.seed(draw, "y")
        case.gradient("x", exact=not sums, floor=1.0)
    return case


def reshape(draw: Draw) -> Node:
    dims = draw.dims()
    if draw.chance(0.3):
        first, last = sorted(draw.choices(range(len(dims)), k=2))
        settings = {"op": "flatten", "first": first, "last": last}
        return _case(draw, dims, settings, lambda x: x.flatten(first, last))
    new = draw.sample(dims, len(dims))
    new[draw.randrange(len(new))] = -1
    return _case(draw, dims, {"op": "inferring", "dims": new}, lambda x: x.reshape(new))


def permute(draw: Draw) -> Node:
    tiled = [draw.randint(1, 3), draw.choice([9, 24, 64, 70]), draw.choice([57, 64, 136])]
    dims = draw.choice([draw.dims(), draw.sample(tiled, 3)])
    order = draw.sample(range(len(dims)), len(dims))
    return _case(draw, dims, {"op": "permute", "order": order}, lambda x: x.permute(order))


def expand(draw: Draw) -> Node:
    whole = draw.dims()
    dims = [draw.choice([1, size]) for size in whole][draw.randrange(len(whole)) :]
    return _case(draw, dims, {"op": "expand", "dims": whole}, lambda x: x.expand(whole), sums=True)


def slice_(draw: Draw) -> Node:
    dims = draw.dims()
    dim = draw.randrange(len(dims))
    size, step = dims[dim], draw.choice([1, 2, 3, -1, -2])
    start, end = (draw.choice([None, draw.randint(-size - 2, size + 2)]) for _ in range(2))
    taken = torch.tensor(range(size)[start:end:step], dtype=torch.int64)
    settings = {"op": "slice", "ranges": [[dim, start, end, step]]}
    return _case(draw, dims, settings, lambda x: x.index_select(dim, taken))


def pad(draw: Draw) -> Node:
    """NumPy pads the indices, since PyTorch pads only the last dimensions, and by less."""
    dims, mode = draw.dims(), PAD_MODES[draw.index // 4 % len(PAD_MODES)]
    amounts = []
    for dim in draw.sample(range(len(dims)), min(len(dims), draw.randint(1, 2))):
        amounts.append((dim, *(draw.randint(-((dims[dim] - 1) // 2), 6) for _ in range(2))))

    def padded(x: Tensor) -> Tensor:
        for dim, before, after in amounts:
            if mode == "constant":
                x = torch.nn.functional.pad(
                    x, [0, 0] * (x.dim() - 1 - dim) + [before, after], value=1
                )
            else:
                kept = np.arange(max(-before, 0), dims[dim] + min(after, 0))
                taken = np.pad(kept, (max(before, 0), max(after, 0)), mode)  # type: ignore[call-overload]
                x = x.index_select(dim, torch.tensor(taken))
        return x

    settings = {"op": "pad", "mode": mode, "value": 1.0, "amounts": amounts}
    return _case(draw, dims, settings, padded, sums=True)


def tile(draw: Draw) -> Node:
    repeats = [draw.randint(1, 3) for _ in range(draw.randint(1, 3))]
    settings = {"op": "tile", "repeats": repeats}
    return _case(draw, draw.dims(), settings, lambda x: x.tile(repeats), sums=True)


def triangle(draw: Draw) -> Node:
    upper, diagonal = draw.chance(0.5), draw.randint(-4, 4)
    settings = {"op": "triangle", "upper": upper, "diagonal": diagonal}
    function = torch.triu if upper else torch.tril
    return _case(draw, draw.dims(range(2, 6)), settings, lambda x: function(x, diagonal))


def pixel_shuffle(draw: Draw) -> Node:
    dims, factor, inverse = draw.dims(range(3, 6)), draw.randint(1, 3), draw.chance(0.5)
    multiples = [1, factor, factor] if inverse else [factor**2, 1, 1]
    dims[-3:] = [math.ceil(size / n) * n for size, n in zip(dims[-3:], multiples, strict=True)]
    settings = {"op": "pixel_shuffle", "factor": factor, "inverse": inverse, "blocks_first": False}
    function = torch.pixel_unshuffle if inverse else torch.pixel_shuffle
    return _case(draw, dims, settings, lambda x: function(x, factor))


def _onnx(settings: Callable[..., Operation]) -> Onnx:
    """`settings` takes the test, and then its inputs but the first, as lists or numbers."""

    def describe(test: OnnxTest) -> Node:
        others = [None if x is None else x.tolist() for x in test.inputs[1:]]
        return test.case({"kind": "shape"} | settings(test, *others), ["x"], ["y"])

    return Onnx(describe)


def _from_start(axes: Sequence[int], tensor: Tensor) -> list[int]:
    return [axis % tensor.dim() for axis in axes]


def _onnx_reshape(test: OnnxTest, dims: list[int]) -> Operation:
    return {"op": "reshape" if test.attributes.get("allowzero") else "inferring", "dims": dims}


def _onnx_flatten(test: OnnxTest) -> Operation:
    axis = test.attributes.get("axis", 1)
    return {"op": "matrix", "dim": axis + test.inputs[0].dim() * (axis < 0)}


def _onnx_slice(
    test: OnnxTest,
    starts: list[int],
    ends: list[int],
    axes: list[int] | None = None,
    steps: list[int] | None = None,
) -> Operation:
    dims = _from_start(axes or range(len(starts)), test.inputs[0])
    ranges = zip(dims, starts, ends, steps or [1] * len(starts), strict=True)
    return {"op": "slice", "ranges": list(ranges)}


def _onnx_pad(
    test: OnnxTest, pads: list[int], value: float | None = None, axes: list[int] | None = None
) -> Operation:
    dims = _from_start(axes or range(len(pads) // 2), test.inputs[0])
    amounts = list(zip(dims, pads[: len(dims)], pads[len(dims) :], strict=True))
    if any(min(ends) < -test.inputs[0].shape[dim] for dim, *ends in amounts):
        raise LeftOut("cropping into the padding of the other end")
    mode = test.attributes.get("mode", b"constant").decode()
    return {"op": "pad", "mode": mode, "value": value or 0.0, "amounts": amounts}


def _onnx_triangle(test: OnnxTest, diagonal: int = 0) -> Operation:
    return {"op": "triangle", "upper": bool(test.attributes.get("upper", 1)), "diagonal": diagonal}


def _onnx_blocks(test: OnnxTest) -> Operation:
    return {
        "op": "pixel_shuffle",
        "factor": test.attributes["blocksize"],
        "inverse": test.operator == "SpaceToDepth",
        "blocks_first": test.attributes.get("mode", b"DCR") == b"DCR",
    }


FAMILIES: list[Family] = [
    ("reshape", 24, reshape),
    ("permute", 48, permute),
    ("expand", 16, expand),
    ("slice", 32, slice_),
    ("pad", 64, pad),
    ("tile", 16, tile),
    ("triangle", 16, triangle),
    ("pixel_shuffle", 24, pixel_shuffle),
]

ONNX_TESTS = {
    "reshape": _onnx(_onnx_reshape),
    "squeeze": _onnx(
        lambda test, axes: {"op": "squeeze", "dims": _from_start(axes, test.inputs[0])}
    ),
    "unsqueeze": _onnx(
        lambda test, axes: {"op": "unsqueeze", "dims": _from_start(axes, test.outputs[0])}
    ),
    "flatten": _onnx(_onnx_flatten),
    "transpose": _onnx(lambda test: {"op": "permute", "order": test.attributes.get("perm")}),
    "expand": _onnx(lambda _, dims: {"op": "expand", "dims": dims}),
    "slice": _onnx(_onnx_slice),
    "pad": _onnx(_onnx_pad),
    "tile": _onnx(lambda _, repeats: {"op": "tile", "repeats": repeats}),
    "trilu": _onnx(_onnx_triangle),
    "depthtospace": _onnx(_onnx_blocks),
    "spacetodepth": _onnx(_onnx_blocks),
}
