"""Checks and times what zoo.py exported, through the `cudnn-onnx` command. It prints its figures
as main.rs describes."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file

# As in resnets.py, which would take seconds to import.
TOLERANCE = 1e-2


class Network:
    def __init__(self, program: Path, row: str, folder: Path) -> None:
        self.program, self.row, self.folder = program, row, folder

    def report(self, figure: str, value: float) -> None:
        print(f"figure ours/{self.row}.{figure} {value}", flush=True)

    def call(self, *arguments: object, **variables: str) -> bytes:
        line = [self.program, *arguments, self.folder / "model.onnx", "--precision", "f16"]
        line += ["--inputs", self.folder / "case.safetensors"]
        return subprocess.check_output(list(map(str, line)), env=os.environ | variables)

    def bench(self, tune: int, *flags: str, **variables: str) -> dict[str, Any]:
        return json.loads(self.call("bench", "--json", "--tune", tune, *flags, **variables))

    def check(self, tune: int, **variables: str) -> float:
        """The worst sample's distance from PyTorch's output, as a share of its norm."""
        path = self.folder / "outputs.safetensors"
        self.call("run", "--outputs", path, "--tune", tune, **variables)
        ours, theirs = (load_file(file)["y"] for file in (path, self.folder / "case.safetensors"))
        pairs = zip(ours, theirs, strict=True)
        error = float(np.max([np.linalg.norm(a - b) / np.linalg.norm(b) for a, b in pairs]))
        if not error <= TOLERANCE:
            sys.exit(f"with --tune {tune}, the output differs from PyTorch's by {error:.2e}")
        return error

    def measure(self, tune: int) -> None:
        # The driver has a cache of its own, for the kernels that it compiles.
        with tempfile.TemporaryDirectory() as empty:
            caches = {"CUDNN_SAFE_CACHE": f"{empty}/plans", "CUDA_CACHE_PATH": f"{empty}/driver"}
            cold, result = self.bench(0, **caches), self.bench(0, **caches)
            error = self.check(0, **caches)
        print(f"gpu {result['gpu']}")
        self.report("cold_s", cold["first_result_s"])
        self.report("warm_s", result["first_result_s"])
        self.report("untuned_us", result["median_us"])
        if tune:
            result = self.bench(tune, "--profile")
            error = max(error, self.check(tune))
        for step in result["steps"] or []:
            print(json.dumps(step))
        self.report("error", error)
        # The caller's input is left out on both sides, since the peer's is f16 and ours f32.
        x = load_file(self.folder / "case.safetensors")["x"]
        self.report("bytes", result["device_bytes"] - x.nbytes)
        self.report("us", result["median_us"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="the cudnn-onnx command")
    parser.add_argument("row")
    parser.add_argument("folder", type=Path, help="what zoo.py wrote")
    parser.add_argument("tune", type=int, help="the budget for each shape, in milliseconds")
    arguments = parser.parse_args()
    Network(arguments.program, arguments.row, arguments.folder).measure(arguments.tune)


if __name__ == "__main__":
    main()
