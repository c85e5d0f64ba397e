"""Elementwise operations that broadcast."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .draw import NON_FINITE, TYPES, Draw
from .node import INTEGERS, Family, Node, Onnx, OnnxTest, Operation, integers
from .onnx_nodes import LeftOut

FLOATS, WHOLE = tuple(TYPES), tuple(INTEGERS)
NUMBERS, BITS = FLOATS + WHOLE, (*WHOLE, "bool")
POSITIVE, NONZERO, WITHIN_ONE = (0.25, 4.0, False), (0.25, 4.0, True), (0.0, 0.9, True)


class Function(NamedTuple):
    apply: Callable[..., Tensor]
    elements: Sequence[str] = FLOATS
    # For each operand: the least and the greatest magnitude, and whether it has either sign.
    domains: Sequence[tuple[float, float, bool]] = ((0.0, 4.0, True),) * 2


def _divide(a: Tensor, b: Tensor) -> Tensor:
    return torch.div(a, b, rounding_mode=None if a.is_floating_point() else "trunc")


def _prelu(a: Tensor, b: Tensor) -> Tensor:
    a, b = torch.broadcast_tensors(a, b)
    return torch.prelu(a.reshape(1, -1), b.flatten()).view(a.shape)


def _as_in_torch(names: str, **settings: Any) -> dict[str, Function]:
    return {name: Function(getattr(torch, name.lower()), **settings) for name in names.split()}


UNARY = {
    **_as_in_torch("Neg Abs Sign Floor Ceil Round Trunc", elements=NUMBERS),
    **_as_in_torch("Exp Expm1 Erf Sin Cos Atan Sinh Cosh Asinh"),
    **_as_in_torch("Sqrt Rsqrt Log Log1p", domains=[POSITIVE]),
    **_as_in_torch("Tan Asin Acos Atanh", domains=[WITHIN_ONE]),
    "Acosh": Function(torch.acosh, domains=[(1.25, 4.0, False)]),
    "Reciprocal": Function(torch.reciprocal, domains=[NONZERO]),
    "Cbrt": Function(lambda x: x.sign() * x.abs() ** (1 / 3), domains=[NONZERO]),
    "Not": Function(torch.bitwise_not, BITS),
}

BINARY = {
    "Add": Function(torch.add, NUMBERS),
    "Sub": Function(torch.sub, NUMBERS),
    "Mul": Function(torch.mul, NUMBERS),
    "Div": Function(_divide, NUMBERS, [NONZERO] * 2),
    "Rem": Function(torch.fmod, NUMBERS, [NONZERO] * 2),
    "Mod": Function(torch.remainder, NUMBERS, [NONZERO] * 2),
    "Pow": Function(torch.pow, NUMBERS, [POSITIVE, (0.0, 2.0, True)]),
    "Min": Function(torch.minimum, NUMBERS),
    "Max": Function(torch.maximum, NUMBERS),
    "Atan2": Function(torch.atan2, domains=[NONZERO] * 2),
    "Prelu": Function(_prelu),
    "And": Function(torch.bitwise_and, BITS),
    "Or": Function(torch.bitwise_or, BITS),
    "Xor": Function(torch.bitwise_xor, BITS),
    "ShiftLeft": Function(torch.bitwise_left_shift, WHOLE),
    "ShiftRight": Function(torch.bitwise_right_shift, WHOLE),
}

COMPARE = {
    "Equal": Function(torch.eq, NUMBERS + BITS[-1:]),
    "NotEqual": Function(torch.ne, NUMBERS + BITS[-1:]),
    "Less": Function(torch.lt, NUMBERS),
    "LessEqual": Function(torch.le, NUMBERS),
    "Greater": Function(torch.gt, NUMBERS),
    "GreaterEqual": Function(torch.ge, NUMBERS),
}


def _pairs(functions: dict[str, Function]) -> list[tuple[str, str]]:
    return [(name, element) for name, known in functions.items() for element in known.elements]


def _values(
    draw: Draw, dims: Sequence[int], element: str, domain: tuple[float, float, bool]
) -> Tensor:
    """Integers are 24 times as large. A third of the tensors are coarse, for ties."""
    least, most, signed = domain
    if element == "bool":
        return integers(draw, dims, 0, 2, element)
    values = least + (most - least) * draw.uniform_values(dims)
    if signed and element != "u8":
        values = values * (2 * integers(draw, dims, 0, 2) - 1)
    if element in INTEGERS:
        return (values * 24).to(INTEGERS[element])
    return draw.round((values * 4).trunc() / 4 if draw.chance(1 / 3) else values, element)


def _shapes(draw: Draw, count: int) -> list[list[int]]:
    dims = draw.dims()

    def broadcast() -> list[int]:
        return [1 if draw.chance(0.4) else size for size in dims][draw.randint(0, len(dims)) :]

    return [broadcast() if count > 1 and draw.chance(0.5) else dims for _ in range(count)]


def _case(draw: Draw, element: str, operation: Operation) -> Node:
    draw.element = element if element in TYPES else draw.element
    return Node.drawn(draw, {"kind": "elementwise", **operation})


def _expect(draw: Draw, case: Node, y: Tensor, inputs: dict[str, Tensor]) -> Node:
    case.output("y", y, scale=0.25, exact=not y.is_floating_point())
    if y.is_floating_point():
        case.seed(draw, "y")
        for port, values in inputs.items():
            case.gradient(port, floor=2 * math.sqrt(y.numel() / values.numel()))
    return case


def _function(op: str, functions: dict[str, Function], ports: Sequence[str]) -> Family:
    pairs = _pairs(functions)

    def fill(draw: Draw) -> Node:
        name, element = pairs[draw.index % len(pairs)]
        case, function = _case(draw, element, {"op": op, "function": name}), functions[name]
        operands = zip(ports, _shapes(draw, len(ports)), function.domains, strict=False)
        values = {port: _values(draw, dims, element, domain) for port, dims, domain in operands}
        if op == "compare" and element in TYPES:
            values = {port: draw.sprinkle(x, NON_FINITE) for port, x in values.items()}
        inputs = {port: case.input(port, _exact(name, port, x)) for port, x in values.items()}
        return _expect(draw, case, function.apply(*inputs.values()), inputs)

    return op, len(pairs) * (2 if op == "binary" else 1), fill


def _exact(name: str, port: str, values: Tensor) -> Tensor:
    """Keeps an integer result within what a case file holds."""
    grows = name in ("Pow", "ShiftLeft") and port == "b" and not values.is_floating_point()
    return values.fmod(8) if grows else values


def where(draw: Draw) -> Node:
    element = (NUMBERS + BITS[-1:])[draw.index % (len(NUMBERS) + 1)]
    case, [mask, *shapes] = _case(draw, element, {"op": "where"}), _shapes(draw, 3)
    condition = case.input("condition", _values(draw, mask, "bool", NONZERO))
    inputs = {
        port: case.input(port, _values(draw, dims, element, NONZERO))
        for port, dims in zip("ab", shapes, strict=True)
    }
    return _expect(draw, case, torch.where(condition, inputs["a"], inputs["b"]), inputs)


def clamp(draw: Draw) -> Node:
    element = NUMBERS[draw.index % len(NUMBERS)]
    low, high = draw.choice([(1, 3), (None, 2), (1, None), (3, 1)])
    case = _case(draw, element, {"op": "clamp", "min": low, "max": high})
    x = case.input("x", _values(draw, draw.dims(), element, (0.0, 4.0, True)))
    return _expect(draw, case, x.clamp(low, high), {"x": x})


def _onnx(op: str, function: str) -> Onnx:
    def describe(test: OnnxTest) -> Node:
        ports = ["x"] if op == "unary" else ["a", "b"]
        if len(test.inputs) != len(ports):
            raise LeftOut("another number of operands than two")
        if test.inputs[0].dtype != test.inputs[-1].dtype:
            raise LeftOut("operands of two types")
        name = {
            "Mod": "Rem" if test.attributes.get("fmod") else "Mod",
            "BitShift": "Shift" + test.attributes.get("direction", b"").decode().title(),
        }.get(test.operator, function)
        return test.case({"kind": "elementwise", "op": op, "function": name}, ports, ["y"])

    return Onnx(describe)


def _onnx_where(test: OnnxTest) -> Node:
    return test.case({"kind": "elementwise", "op": "where"}, ["condition", "a", "b"], ["y"])


def _onnx_clip(test: OnnxTest) -> Node:
    low, high = (None if x is None else x.item() for x in [*test.inputs[1:], None, None][:2])
    return test.case({"kind": "elementwise", "op": "clamp", "min": low, "max": high}, ["x"], ["y"])


FAMILIES: list[Family] = [
    _function("unary", UNARY, ["x"]),
    _function("binary", BINARY, ["a", "b"]),
    _function("compare", COMPARE, ["a", "b"]),
    ("where", 18, where),
    ("clamp", 24, clamp),
]

_ONNX_UNARY = (
    "Neg Abs Sign Floor Ceil Round Reciprocal Sqrt Exp Log Erf "
    "Sin Cos Tan Asin Acos Atan Sinh Cosh Asinh Acosh Atanh"
)
_ONNX_BINARY = "Add Sub Mul Div Mod Pow Min Max Prelu Xor"

ONNX_TESTS = {
    **{name.lower(): _onnx("unary", name) for name in _ONNX_UNARY.split()},
    **{name.lower(): _onnx("binary", name) for name in _ONNX_BINARY.split()},
    **{f"bitwise{name.lower()}": _onnx("binary", name) for name in ("And", "Or", "Xor")},
    **{name.lower(): _onnx("compare", name) for name in ("Equal", "Less", "Greater")},
    "not_": _onnx("unary", "Not"),
    "bitwisenot": _onnx("unary", "Not"),
    "and_": _onnx("binary", "And"),
    "or_": _onnx("binary", "Or"),
    "bitshift": _onnx("binary", "ShiftLeft"),
    "less_or_equal": _onnx("compare", "LessEqual"),
    "greater_or_equal": _onnx("compare", "GreaterEqual"),
    "where": Onnx(_onnx_where),
    "clip": Onnx(_onnx_clip),
}
