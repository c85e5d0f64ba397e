"""Writes stripes.onnx, which tells the direction of a picture's stripes. It needs onnx and NumPy.

The weights are not trained. Each filter takes the difference of a pixel's two neighbours in one
direction, and that is smallest along the stripes.
"""

from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper, parser

GRAPH = """
<ir_version: 8, opset_import: ["" : 17]>
stripes (float[batch, 1, height, width] pictures) => (float[batch, 4] probabilities) {
    differences = Conv(pictures, filters)
    sizes = Abs(differences)
    means = GlobalAveragePool(sizes)
    features = Flatten(means)
    logits = Gemm(features, weights)
    probabilities = Softmax(logits)
}
"""

# Rows and columns to a neighbour, for horizontal, vertical, falling and rising stripes.
DIRECTIONS = [(0, 1), (1, 0), (1, 1), (-1, 1)]


def main() -> None:
    filters = np.zeros((len(DIRECTIONS), 1, 3, 3), np.float32)
    for taps, (row, column) in zip(filters, DIRECTIONS, strict=True):
        taps[0, 1 + row, 1 + column] = 1
        taps[0, 1 - row, 1 - column] = -1
    weights = -8 * np.eye(len(DIRECTIONS), dtype=np.float32)

    model = parser.parse_model(GRAPH)
    for name, values in (("filters", filters), ("weights", weights)):
        model.graph.initializer.append(numpy_helper.from_array(values, name))
    onnx.checker.check_model(model, full_check=True)
    onnx.save(model, Path(__file__).with_suffix(".onnx"))


if __name__ == "__main__":
    main()
