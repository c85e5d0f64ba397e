"""Scaled dot-product attention."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from .draw import Draw
from .node import Family, Node, Onnx, OnnxTest, integers
from .onnx_nodes import LeftOut

# Batch, heads, queries and keys.
Scores = list[int]


def _attention(
    draw: Draw, *, masks: bool = False, lengths: bool = False, dropout: bool = False
) -> Node:
    batch, key_heads, group, queries, keys, depth, value_depth = _sizes(draw)
    scale = draw.uniform(0.3, 1.5) / math.sqrt(depth) if draw.chance(0.3) else None
    causal = draw.choice([None, None, "top_left", "bottom_right"])
    probability = draw.choice([0.1, 0.25, 0.5]) if dropout else None
    sequence_major, training = draw.chance(0.4), dropout or draw.chance(0.5)
    settings = {"scale": scale, "causal": causal, "dropout": probability, "training": training}
    operation = {"kind": "attention", "sequence_major": sequence_major, **settings}
    case = Node.drawn(draw, operation, layout="first" if draw.chance(0.7) else None)
    case.policy = draw.policy()

    def reordered(x: Tensor) -> Tensor:
        return x.transpose(1, 2) if sequence_major else x

    def operand(port: str, *dims: int) -> Tensor:
        return reordered(case.input(port, reordered(draw.normal([batch, *dims])).contiguous()))

    q = operand("q", key_heads * group, queries, depth)
    k, v = operand("k", key_heads, keys, depth), operand("v", key_heads, keys, value_depth)
    scores = [batch, key_heads * group, queries, keys]
    seen, bias = _in_reach(draw, case, scores, causal, lengths), None
    if masks and draw.chance(0.6):
        bias = case.input("bias", _with_hidden_rows(draw, draw.normal(_broadcasting(draw, scores))))
    if masks and (bias is None or draw.chance(0.3)):
        hidden = _with_hidden_rows(draw, draw.normal(_broadcasting(draw, scores)))
        seen = seen & case.input("mask", hidden.isfinite())
    added = torch.where(
        seen, torch.zeros(scores).double() + (0 if bias is None else bias), -math.inf
    )

    logits = q @ k.repeat_interleave(group, 1).mT * (scale or depth**-0.5) + added
    weights = torch.ops.aten._safe_softmax(logits, -1)
    if probability is not None:
        seed = case.input("generator", integers(draw, [1], 0, 2**53), state=True)
        kept = _kept(int(seed), scores, probability)
        y = (weights * kept / (1 - probability)) @ v.repeat_interleave(group, 1)
    elif causal == "top_left" and not masks and not lengths:
        y = F.scaled_dot_product_attention(q, k, v, is_causal=True, scale=scale, enable_gqa=True)
    else:
        y = F.scaled_dot_product_attention(q, k, v, added, scale=scale, enable_gqa=True)

    # Weights and their gradients are rounded to the case's type, and their terms cancel.
    case.output("y", reordered(y), floor=0.5)
    if training:
        case.output("log_sum_exp", logits.logsumexp(-1), element=draw.wide, floor=1.0)
    case.seed(draw, "y")
    # The rounding of y reaches each score's gradient, and a key adds up those of its queries.
    dscore, load = math.sqrt(value_depth), math.sqrt(group) * weights.norm(dim=2).max().item()
    dq = max(dscore / math.sqrt(depth), 1.0)
    case.gradient("q", floor=dq)
    case.gradient("k", floor=dq * max(load, 1.0))
    case.gradient("v", floor=max(load, 1.0))
    if bias is not None:
        case.gradient("bias", floor=dscore * max(weights.norm().item() / bias.numel() ** 0.5, 1.0))
    return case


def _sizes(draw: Draw) -> list[int]:
    """Mostly of few multiplications, since the reference also runs unoptimised."""
    limit = 8e6 if draw.chance(0.06) else 5e5
    while True:
        heads = [draw.randint(1, 3), draw.randint(1, 2), draw.choice([1, 1, 2, 3])]
        queries, depth = _length(draw), draw.choice([draw.randint(1, 24), 8, 32, 64, 80, 128, 136])
        keys = queries if draw.chance(0.3) else _length(draw)
        value_depth = depth if draw.chance(0.7) else draw.choice([draw.randint(1, 40), 64])
        work = math.prod(heads) * queries * keys * (depth + value_depth)
        if work <= limit and (work > limit / 8 or draw.chance(0.1)):
            return [*heads, queries, keys, depth, value_depth]


def _length(draw: Draw) -> int:
    """On either side of the edges of tiles."""
    return draw.choice([1, draw.randint(2, 30), draw.randint(31, 140), draw.choice([64, 128, 197])])


def _in_reach(draw: Draw, case: Node, scores: Scores, causal: str | None, lengths: bool) -> Tensor:
    """Where the lengths, which it adds to the case, and a causal mask let a query see a key."""
    batch, _, queries, keys = scores
    given = draw.choice([["key"], ["query"], ["query", "key"]]) if lengths else []

    def counts(side: str, most: int) -> Tensor:
        values = torch.full([batch], most)
        if side in given:
            values = integers(draw, [batch], -1, most + 3, draw.choice(["i32", "i64"]))
            case.input(f"{side}_lengths", values)
        return values.clamp(0, most).view(batch, 1, 1, 1)

    query_counts, key_counts = counts("query", queries), counts("key", keys)
    query, key = torch.arange(queries).view(-1, 1), torch.arange(keys)
    diagonal = {None: keys, "top_left": 0, "bottom_right": key_counts - query_counts}[causal]
    return (query < query_counts) & (key < key_counts) & (key <= query + diagonal)


def _broadcasting(draw: Draw, scores: Scores) -> list[int]:
    odds = [0.5, 0.5, 0.3, 0.05]
    dims = [1 if draw.chance(chance) else size for size, chance in zip(scores, odds, strict=True)]
    return dims[draw.choice([0, 0, 1, 2, 3]) :]


def _with_hidden_rows(draw: Draw, values: Tensor) -> Tensor:
    hidden = (draw.uniform_values(values.shape) < 0.2) | (
        draw.uniform_values([*values.shape[:-1], 1]) < 0.1
    )
    return values.masked_fill(hidden, -math.inf)


def _kept(seed: int, scores: Scores, probability: float) -> Tensor:
    """The mask from SplitMix64's numbers after `seed`, of which the top 24 bits count."""
    z = np.arange(1, math.prod(scores) + 1, dtype="u8") * np.uint64(0x9E3779B97F4A7C15) + seed
    for shift, factor in [(30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)]:
        z = (z ^ z >> shift) * np.uint64(factor)
    uniform = ((z ^ z >> 31) >> 40).astype("f4") / 2**24
    return torch.tensor(uniform >= np.float32(probability)).view(scores)


def _onnx_attention(test: OnnxTest) -> Node:
    q, k, v, mask, past, _, key_lengths = (test.inputs + [None] * 4)[:7]
    settings, y = test.attributes, test.outputs[0]
    if settings.get("softcap"):
        raise LeftOut("a soft cap on the scores")
    if max(settings.get(f"{side}_window_size", -1) for side in ("left", "right")) >= 0:
        raise LeftOut("a sliding window")
    if sequence_major := q.dim() == 3:
        q, y = (x.unflatten(2, [settings["q_num_heads"], -1]) for x in (q, y))
        k, v = (x.unflatten(2, [settings["kv_num_heads"], -1]) for x in (k, v))
    along, causal = 1 if sequence_major else 2, "top_left" if settings.get("is_causal") else None
    if past is not None:
        if causal and q.shape[along] != k.shape[along]:
            raise LeftOut("a causal mask whose diagonal meets no corner")
        causal = causal and "bottom_right"
        k, v = (x.transpose(2, along) for x in test.outputs[1:3])
    if key_lengths is not None:
        causal = causal and "bottom_right"
    is_bool = mask is not None and mask.dtype == torch.bool
    if mask is not None:
        mask = F.pad(mask, [0, k.shape[along] - mask.shape[-1]], value=0 if is_bool else -math.inf)
    test.inputs = [q, k, v, mask, key_lengths]
    operation = {"kind": "attention", "sequence_major": sequence_major, "causal": causal}
    ports = ["q", "k", "v", "mask" if is_bool else "bias", "key_lengths"]
    case = test.case(operation | {"scale": settings.get("scale")}, ports)
    # ONNX rounds every step to a half type, so its own values are off by a unit in the last place.
    case.output("y", y, floor={torch.float16: 1.0, torch.bfloat16: 8.0}.get(y.dtype, 0.0))
    return case


FAMILIES: list[Family] = [
    ("attention", 40, _attention),
    ("attention_masks", 40, lambda draw: _attention(draw, masks=True, lengths=draw.chance(0.2))),
    ("attention_lengths", 28, lambda draw: _attention(draw, lengths=True)),
    (
        "attention_dropout",
        20,
        lambda draw: _attention(
            draw, masks=draw.chance(0.3), lengths=draw.chance(0.3), dropout=True
        ),
    ),
]

ONNX_TESTS = {"attention": Onnx(_onnx_attention)}
