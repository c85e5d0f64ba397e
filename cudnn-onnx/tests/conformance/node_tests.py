"""Runs ONNX's node tests, and prints docs/onnx-operators.md. It can also fuzz with them."""

import sys
import warnings
from collections import Counter, defaultdict

import mutants
import numpy as np
import onnx
from command import FAILED, Command, Refused, onnxruntime_outputs, require_close
from onnx import TensorProto, numpy_helper
from onnx.backend.test.case.node import collect_testcases

STORED = {
    getattr(TensorProto, name)
    for name in [
        "FLOAT16",
        "BFLOAT16",
        "FLOAT",
        "DOUBLE",
        "UINT8",
        "INT8",
        "INT32",
        "INT64",
        "BOOL",
    ]
}

# The standard operators that must be refused. Every test of any other must pass, or have an excuse.
UNSUPPORTED = {
    "shapes that depend on the data": "NonMaxSuppression Unique",
    "loops": "Loop Scan SequenceMap",
    "quantised": "ConvInteger DequantizeLinear DequantizePacked DynamicQuantizeLinear "
    "MatMulInteger Pack QLinearConv QLinearMatMul QuantizeLinear Unpack",
    "random": "Bernoulli Multinomial RandomNormal RandomNormalLike RandomUniform RandomUniformLike",
    "text and images": "ImageDecoder RegexFullMatch StringConcat StringNormalizer StringSplit "
    "TfIdfVectorizer",
    "no operation expresses it": "BitCast",
}
REFUSED = {name for names in UNSUPPORTED.values() for name in names.split()}

# onnx 1.23 and 1.24 expect different results of these, so onnxruntime decides.
DISPUTED = {
    "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True",
    "test_maxunpool_export_with_output_shape",
    "test_resize_downsample_scales_cubic_align_corners",
    "test_resize_downsample_scales_linear_align_corners",
}

PASSED, TYPE, RANDOM, REFUSAL = "passed", "type", "random", "refused"
EXPANDED = "(functions, expanded)"


def nodes(graph):
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from nodes(attribute.g)


def array(value):
    return numpy_helper.to_array(value) if isinstance(value, TensorProto) else np.asarray(value)


def is_stored(value):
    return value.type.tensor_type.elem_type in STORED


def is_random(graph, inputs):
    """A dropout in training, with a ratio above zero."""
    node = graph.node[0]
    return node.op_type == "Dropout" and len(node.input) == 3 and all(inputs[1:])


def excuse(graph, values):
    """Why the command may refuse a test."""
    if any(node.op_type in REFUSED or node.domain for node in nodes(graph)):
        return REFUSAL
    casts = {a.i for node in nodes(graph) for a in node.attribute if a.name == "to"}
    if not all(map(is_stored, [*graph.input, *graph.output])) or casts - STORED:
        return TYPE
    return RANDOM if is_random(graph, values) else None


def compare(case, actual, outputs):
    for info, output in zip(case.model.graph.output, outputs, strict=True):
        expected, atol = array(output), case.atol
        if atol and expected.dtype == np.float32:
            # A zero that a sum cancels to is only as exact as the other elements.
            atol = max(atol, 2**-24 * np.abs(expected[np.isfinite(expected)]).max(initial=0))
        require_close(info.name, actual[info.name], expected, case.rtol, atol)


def stored_inputs(case):
    given = zip(case.model.graph.input, case.data_sets[0][0], strict=False)
    return {info.name: array(value) for info, value in given if is_stored(info)}


def check(command, case):
    """The outcome, unless it is a failure, which raises. No excuse covers a wrong value."""
    ((values, outputs),), inputs = case.data_sets, stored_inputs(case)
    if case.name in DISPUTED:
        outputs = onnxruntime_outputs(case.model, inputs).values()
    try:
        compare(case, command.run(case.model, inputs), outputs)
    except Refused as refusal:
        reason = excuse(case.model.graph, values)
        if reason and ("cannot run" in str(refusal) or "supported" in str(refusal)):
            return reason
        raise
    return PASSED


def subject(case):
    first, *others = case.model.graph.node
    return EXPANDED if others or "_expanded" in case.name else first.op_type


def page(counts):
    standard = {schema.name for schema in onnx.defs.get_all_schemas() if not schema.domain}
    rows = [(name, counts[name]) for name in sorted(standard - REFUSED)]
    rows.append(("**all**", sum((count for _, count in rows), Counter())))
    expanded = counts[EXPANDED]
    yield f"""# ONNX operators

`cargo xtask onnx-operators` writes this page from the node tests of onnx {onnx.__version__}, run on
the CPU reference. [The manual](onnx.md#operators) has the limits of some operators.

## Supported

A test is excused only if it has a type that no tensor can have (a sequence among them), or if its
output is random. An operator with no passing test here is compared with onnxruntime.
So are {len(DISPUTED)} tests whose expected results differ between releases of onnx.

| operator | passed | excused: type | excused: random |
|---|--:|--:|--:|"""
    for name, count in rows:
        yield f"| {name} | {count[PASSED]} | {count[TYPE] or ''} | {count[RANDOM] or ''} |"
    yield f"""
Other tests spell one operator out in several. Of those, {expanded[PASSED]} pass,
{expanded[TYPE]} have such a type, and {expanded[REFUSAL]} have an operator that is not supported.

## Not supported

| why | operators |
|---|---|"""
    for reason, names in UNSUPPORTED.items():
        yield f"| {reason} | {', '.join(names.split())} |"
    yield "| other domains | all, unless the file defines them as functions |"


def main():
    command = Command(
        __doc__,
        mutants={"type": int, "default": 0, "help": "also import so many damaged tests"},
        seed={"type": int, "default": 0, "help": "of the damage"},
    )
    with warnings.catch_warnings(action="ignore"):
        cases = {case.name: case for case in collect_testcases()}
    outcomes = command.each(cases, lambda case: check(command, case))
    counts = defaultdict(Counter)
    for name, outcome in outcomes.items():
        counts[subject(cases[name])][outcome] += 1
    if not command.arguments.gpu:
        print("\n".join(page(counts)))
    print(f"ONNX's node tests: {dict(Counter(outcomes.values()))}", file=sys.stderr)

    if command.arguments.mutants:
        seeds = defaultdict(list)
        for case in (cases[name] for name in outcomes if outcomes[name] == PASSED):
            seeds[subject(case)].append((case.name, case.model, stored_inputs(case)))
        outcomes |= mutants.fuzz(command, list(seeds.values()))
    return int(FAILED in outcomes.values())


if __name__ == "__main__":
    sys.exit(main())
