"""ONNX's own node tests, translated into cases."""

import importlib

import numpy as np
import onnx
import torch
from onnx.backend.test.case import node as node_tests

from .case import LAYOUTS, Case
from .window import reach, same_padding

VERSION = onnx.__version__

ELEMENTS = {"float16": "f16", "float32": "f32", "float64": "f64"}

# onnx 1.23 and 1.24 expect different results of these.
DISPUTED = {
    "averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True",
    "resize_downsample_scales_cubic_align_corners",
    "resize_downsample_scales_linear_align_corners",
}


class LeftOut(Exception):
    """Says why a test has no counterpart here."""


def translate(module, descriptions):
    """Yields each test's name, its cases in each layout, and the reason if it has none."""
    # ONNX's own `collect_testcases` runs the modules of every operator.
    known = len(node_tests._NodeTestCases)
    importlib.import_module(f"{node_tests.__name__}.{module}")
    for test in node_tests._NodeTestCases[known:]:
        name = test.name.removeprefix("test_")
        ranks = [getattr(array, "ndim", 0) for array in test.data_sets[0][0][:1]]
        layouts, cases, reason = LAYOUTS if sum(ranks) > 2 else LAYOUTS[:1], [], None
        for describe in descriptions:
            try:
                cases += [_case(name, test, layout, describe) for layout in layouts]
            except LeftOut as left_out:
                reason = str(left_out)
        yield name, cases, None if cases else reason


def _case(name, test, layout, describe):
    if "_expanded" in name:
        raise LeftOut("the same data again, for a graph of ONNX's primitive operators")
    if name in DISPUTED:
        raise LeftOut("releases of onnx expect different results")
    if hasattr(describe, "case"):
        return describe.case(name, test, layout)
    [node], [(inputs, outputs)] = test.model.graph.node, test.data_sets
    if inputs[0].dtype.name not in ELEMENTS:
        raise LeftOut("integers")
    case = Case(f"onnx-{name}", "onnx", ELEMENTS[inputs[0].dtype.name], lambda _: (layout, None))
    inputs, outputs = (
        [torch.tensor(np.array(a, "f8")) for a in side] for side in (inputs, outputs)
    )
    settings = {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute}
    case.give("x", inputs[0])
    case.expect("y", outputs[0])
    case.operation = describe(case, node.op_type, settings, inputs, outputs)
    return case


def motion(settings, sizes, window):
    rank = len(sizes)
    stride, dilation = (settings.get(key, [1] * rank) for key in ("strides", "dilations"))
    pads = settings.get("pads", [0] * 2 * rank)
    padding = pads[:rank], pads[rank:]
    if settings.get("auto_pad") == b"SAME_UPPER":
        padding = None
    elif settings.get("auto_pad") == b"SAME_LOWER":
        padding = same_padding(sizes, reach(window, dilation), stride)[::-1]
    return {"stride": stride, "dilation": dilation, "padding": padding}
