"""Gathering, scattering and embeddings. PyTorch's side flattens each way of indexing to one."""

import math

import torch
from torch import Tensor

from .draw import Draw
from .node import Family, Node, Onnx, OnnxTest, integers
from .onnx_nodes import LeftOut
from .shape import stored_type, stored_values

WAYS = ["slices", "elements", "tuples"]
# ONNX's name of each mode, and PyTorch's.
REDUCTIONS = {"add": "sum", "mul": "prod", "min": "amin", "max": "amax"}


def _indices(draw: Draw, way: str, dims: list[int], dim: int) -> tuple[Tensor, Tensor]:
    """Indices, some of them negative, and the row-major place of each element that they name."""
    places, element = torch.arange(math.prod(dims)).view(dims), draw.choice(["i32", "i64"])
    counts = [draw.randint(1, 6) for _ in range(draw.randint(0, 2))]
    if way == "slices":
        indices = integers(draw, counts, -dims[dim], dims[dim], element)
        taken = places.index_select(dim, indices.flatten() % dims[dim])
        return indices, taken.view(dims[:dim] + counts + dims[dim + 1 :])
    if way == "elements":
        counts = [draw.choice([size, draw.randint(1, size)]) for size in dims]
        counts[dim] = draw.randint(1, 9)
        indices = integers(draw, counts, -dims[dim], dims[dim], element)
        return indices, places.gather(dim, indices.long() % dims[dim])
    outer = dims[:dim] + counts
    chosen = dims[dim : draw.randint(dim + 1, len(dims))]
    columns = [integers(draw, outer, -size, size, element) for size in chosen]
    batch = torch.unravel_index(torch.arange(math.prod(outer)), outer)[:dim]
    taken = places[(*(index.view(outer) for index in batch), *columns)]
    return torch.stack(columns, -1), taken


def _start(draw: Draw, settings: dict[str, str], element: str) -> tuple[Node, Tensor, Tensor]:
    """A case with `x` and the indices, and the places that those name."""
    way, dims = draw.choice(WAYS), [min(size, 500) for size in draw.dims()]
    dim = draw.randrange(len(dims))
    case = Node.drawn(draw, {"kind": "indexing", "way": way, "dim": dim} | settings)
    x = case.input("x", stored_values(draw, dims, element))
    indices, places = _indices(draw, way, dims, dim)
    case.input("indices", indices)
    return case, x, places


def gather(draw: Draw) -> Node:
    case, x, places = _start(draw, {"op": "gather"}, stored_type(draw))
    case.output("y", x.take(places), exact=True)
    if x.is_floating_point():
        case.seed(draw, "y")
        case.gradient("x", floor=1.0)
    return case


def scatter(draw: Draw) -> Node:
    mode, element = ["none", *REDUCTIONS][draw.index % 5], stored_type(draw)
    case, x, places = _start(draw, {"op": "scatter", "mode": mode}, element)
    values = stored_values(draw, places.shape, element)
    if values.is_floating_point() and mode == "mul":
        values = draw.sprinkle(draw.normal(places.shape, 0.05, 1.0), [0.0, -1.0])
    updates = case.input("updates", values)
    operands = 0, places.flatten(), updates.flatten()
    if mode == "none":
        y = x.flatten().scatter(*operands)
    else:
        y = x.flatten().scatter_reduce(*operands, REDUCTIONS[mode])
    case.output("y", y.view(x.shape), exact=mode not in ("add", "mul"), floor=1.0)
    if x.is_floating_point():
        case.seed(draw, "y")
        case.gradient("x", floor=1.0)
        case.gradient("updates", floor=1.0)
    return case


def embedding(draw: Draw) -> Node:
    rows, padding = draw.choice([2, 7, 300]), draw.choice([None, 0, -1])
    case = Node.drawn(draw, {"kind": "indexing", "op": "embedding", "padding_index": padding})
    table = case.input("x", draw.normal([rows, draw.channels()]))
    counts = [draw.randint(1, 4), draw.choice([3, 50, 400])]
    indices = case.input("indices", integers(draw, counts, 0, rows, draw.choice(["i32", "i64"])))
    case.output("y", torch.nn.functional.embedding(indices, table, padding), exact=True)
    case.seed(draw, "y")
    case.gradient("x", floor=1.0)
    return case


def _onnx(op: str, way: str) -> Onnx:
    def describe(test: OnnxTest) -> Node:
        dim = test.attributes.get("batch_dims" if way == "tuples" else "axis", 0)
        settings = {"kind": "indexing", "op": op, "way": way, "dim": dim % test.inputs[0].dim()}
        mode = {"mode": test.attributes.get("reduction", b"none").decode()}
        if mode["mode"] == "mean":
            raise LeftOut("a scatter that averages")
        return test.case(settings | mode, ["x", "indices", "updates"], ["y"])

    return Onnx(describe)


FAMILIES: list[Family] = [
    ("gather", 48, gather),
    ("scatter", 100, scatter),
    ("embedding", 24, embedding),
]

ONNX_TESTS = {
    "gather": _onnx("gather", "slices"),
    "gatherelements": _onnx("gather", "elements"),
    "gathernd": _onnx("gather", "tuples"),
    "scatterelements": _onnx("scatter", "elements"),
    "scatternd": _onnx("scatter", "tuples"),
}
