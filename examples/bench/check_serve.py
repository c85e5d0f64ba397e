"""Starts the `serve` example on a small seeded model, and compares its answers with PyTorch's."""

import argparse
import json
import struct
import subprocess
import sys
import tempfile
import zlib
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import onnx
import onnx.parser
import torch
import torch.nn.functional as F
from torch import Tensor

SIDE, CLASSES, TOLERANCE = 14, 10, 1e-3
MEAN, DEVIATION = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]]).view(2, 3, 1, 1)
MODEL = f"""<ir_version: 8, opset_import: ["": 17]>
classifier (float[batch, 3, {SIDE}, {SIDE}] x) => (float[batch, {CLASSES}] y) {{
    features = Conv(x, filter)
    active = Relu(features)
    flat = Flatten(active)
    y = MatMul(flat, matrix)
}}"""


def png(pixels: Tensor) -> bytes:
    """`pixels` is [3, height, width]."""

    def chunk(data: bytes) -> bytes:
        return struct.pack(">I", len(data) - 4) + data + struct.pack(">I", zlib.crc32(data))

    header = struct.pack(">4sII5B", b"IHDR", pixels.shape[2], pixels.shape[1], 8, 2, 0, 0, 0)
    rows = F.pad(pixels.permute(1, 2, 0).flatten(1), (1, 0)).numpy().tobytes()
    chunks = [header, b"IDAT" + zlib.compress(rows), b"IEND"]
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, chunks))


def picture(height: int, width: int) -> Tensor:
    """Blotches, which unlike noise do not all shrink to the same grey."""
    return F.interpolate(255 * torch.rand(1, 3, 6, 6), (height, width))[0].byte()


def expected(pixels: Tensor, weights: dict[str, Tensor]) -> Tensor:
    size = [SIDE * 8 // 7 * side // min(pixels.shape[1:]) for side in pixels.shape[1:]]
    x = F.interpolate(pixels[None] / 255, size, mode="bilinear", antialias=True)
    top, left = (round((side - SIDE) / 2) for side in size)
    x = (x[..., top : top + SIDE, left : left + SIDE] - MEAN) / DEVIATION
    return (F.conv2d(x, weights["filter"]).relu().flatten() @ weights["matrix"]).softmax(0)


def post(address: str, body: bytes) -> tuple[int, Any]:
    connection = HTTPConnection(address, timeout=60)
    connection.request("POST", "/classify", body)
    with connection.getresponse() as response:
        return response.status, json.load(response)


def faults(address: str, weights: dict[str, Tensor]) -> list[str]:
    # The last is large enough for its upload to take a stream of its own.
    pictures = [picture(9 + 7 * n, 130 - 5 * n) for n in range(23)] + [picture(300, 400)]
    with ThreadPoolExecutor(len(pictures)) as clients:
        bodies = [b"no picture", *map(png, pictures)]
        refusal, *answers = clients.map(partial(post, address), bodies)
    found = [] if refusal[0] == 415 else [f"a text got {refusal}"]
    worst = 0.0
    for pixels, (status, answer) in zip(pictures, answers, strict=True):
        wanted, classes = expected(pixels, weights), answer.get("classes", [])
        errors = [abs(one["probability"] / wanted[one["class"]].item() - 1) for one in classes]
        worst = max([worst, *errors])
        if status != 200 or max(errors) > TOLERANCE or classes[0]["class"] != wanted.argmax():
            found.append(f"{list(pixels.shape)} got {status} {answer}, not {wanted.tolist()}")
    print(f"{len(pictures)} pictures at once; the probabilities are off by {worst:.1e} at most")
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="the example")
    program = parser.parse_args().program
    torch.manual_seed(0)
    matrix = torch.randn(4 * (SIDE - 2) ** 2, CLASSES) / 20
    weights = {"filter": torch.randn(4, 3, 3, 3) / 5, "matrix": matrix}
    model = onnx.parser.parse_model(MODEL)
    for name, values in weights.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(values.numpy(), name))
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(model, path := f"{folder}/model.onnx")
        command = [str(program), path, "--listen", "127.0.0.1:0", "--batch", "6"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                line = server.stdout.readline() if server.stdout else ""
                if not line.startswith("listening on "):
                    sys.exit("the server did not start")
                found = faults(urlsplit(line.split()[-1]).netloc, weights)
            finally:
                server.kill()
    sys.exit("\n".join(found) or None)


if __name__ == "__main__":
    main()
