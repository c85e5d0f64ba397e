"""Writes the cases that the `oracle` test reads: inputs, and what PyTorch or ONNX makes of them."""

import argparse
import functools
import importlib
import multiprocessing
import os
import re
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

# Each core gets a process, and the libraries read these when they load.
for variable in ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ[variable] = "1"
os.environ["CUDA_VISIBLE_DEVICES"] = ""

import torch
from cases import onnx_nodes
from cases.draw import Draw

# The files of cases. They run in this order, so that a fault which ends the GPU's context in a
# complicated operation leaves the simpler ones' results. Each has two tables:
#   FAMILIES    a name, a number of cases, and the function that fills one in
#   ONNX_TESTS  for each of ONNX's modules of tests, the function that describes a test's operation
OPERATIONS = [
    "pointwise",
    "concat",
    "elementwise",
    "shape",
    "reduce",
    "indexing",
    "resample",
    "preprocess",
    "loss",
    "layer_norm",
    "norm",
    "pool",
    "conv",
    "matmul",
    "attention",
    "ctc",
    "rnn",
    "network",
]


@functools.cache
def tables(operations):
    """The families of these files, and all their descriptions of each module of ONNX's tests."""
    modules = [importlib.import_module(f"cases.{name}") for name in operations]
    onnx_tests = defaultdict(list)
    for module in modules:
        for name, describe in module.ONNX_TESTS.items():
            onnx_tests[name].append(describe)
    # The families that require cuDNN run last, as the complicated operations do.
    families = [family for module in modules for family in module.FAMILIES]
    return sorted(families, key=lambda family: family[0].startswith("cudnn_")), onnx_tests


def write_random(options, family, index):
    folder, seed = options.folder, options.seed
    name, _, fill = tables(options.operations)[0][family]
    draw = Draw(f"{name}-{index}", seed, index)
    try:
        fill(draw).write(folder / f"{family:02}-{index:04}-{name}.case")
    except Exception as error:
        raise RuntimeError(f"cannot generate {draw.name}") from error


def write_onnx(options, module):
    """Returns the name of each of the module's tests, with the reason if it was left out."""
    folder, verdicts = options.folder, []
    for name, cases, reason in onnx_nodes.translate(module, tables(options.operations)[1][module]):
        if re.search(options.only, f"onnx-{name}"):
            verdicts.append((name, reason))
            for index, case in enumerate(cases):
                case.write(folder / f"onnx-{name}-{index}.case")
    return verdicts


def print_onnx(verdicts):
    by_reason = defaultdict(list)
    for name, reason in verdicts:
        by_reason[reason].append(name)
    used = len(by_reason.pop(None, []))
    print(f"ONNX {onnx_nodes.VERSION}: {used} of {len(verdicts)} node tests. Left out:")
    for reason, names in by_reason.items():
        print(f"  {reason} ({len(names)}): {' '.join(names)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="an empty or new folder")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--only", default="", metavar="REGEX", help="keep the cases whose names match: '^conv-17$'"
    )
    parser.add_argument(
        "--operations",
        type=lambda names: tuple(names.split(",")),
        default=tuple(OPERATIONS),
        metavar="FILES",
        help="keep the cases of these files: 'pool,conv'",
    )
    options = parser.parse_args()
    families, onnx_tests = tables(options.operations)
    folder, start = options.folder, time.monotonic()
    folder.mkdir(parents=True, exist_ok=True)
    if any(folder.iterdir()):
        parser.error(f"{folder} is not empty")

    chosen = [
        (family, index)
        for family, (name, count, _) in enumerate(families)
        for index in range(count)
        if re.search(options.only, f"{name}-{index}")
    ]
    # A forked worker need not import PyTorch again. The cap is for containers, which may see far
    # more cores than they can use.
    context = multiprocessing.get_context("fork" if hasattr(os, "fork") else "spawn")
    with ProcessPoolExecutor(min(os.cpu_count(), 16), context) as workers:
        nodes = [workers.submit(write_onnx, options, module) for module in onnx_tests]
        for job in [workers.submit(write_random, options, *c) for c in chosen]:
            job.result()
        print(f"PyTorch {torch.__version__}: {len(chosen)} cases from seed {options.seed}")
        print_onnx([verdict for job in nodes for verdict in job.result()])
    print(f"written in {time.monotonic() - start:.1f} s")


if __name__ == "__main__":
    main()
