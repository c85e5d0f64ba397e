"""Runs the `data_parallel` example as two ranks that share one GPU, and talk over loopback."""

import argparse
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

# How long a rank waits for another, and how much longer it may take to say so and end.
LIMIT, GRACE = 12, 15

Tensors = dict[str, np.ndarray]


def free_port() -> str:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return str(probe.getsockname()[1])


def require(condition: object, fault: str) -> None:
    if not condition:
        raise RuntimeError(fault)


def train(program: list[str], ranks: int, *flags: str) -> list[Tensors]:
    """Each rank's checkpoint."""
    torchrun = [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={ranks}"]
    torchrun += ["--master-addr=127.0.0.1", f"--master-port={free_port()}", "--no-python"]
    # NCCL lets two ranks share a GPU only if it takes them for two hosts.
    torchrun += ["sh", "-c", 'NCCL_HOSTID="rank$RANK" exec "$@"', "sh"]
    with tempfile.TemporaryDirectory() as out:
        command = [*(torchrun if ranks > 1 else []), *program, "--out", out, *flags]
        subprocess.run(command, check=True, timeout=120)
        return [load_file(Path(out, f"rank-{rank}.safetensors")) for rank in range(ranks)]


def identical(program: list[str], *flags: str) -> Tensors:
    first, second = train(program, 2, *flags)
    # The example gives each rank another seed.
    del first["trainer.generator"]
    different = [name for name in first if not np.array_equal(first[name], second[name])]
    require(not different, f"the ranks differ in {different}")
    return first


def as_one_process(program: list[str]) -> None:
    (start,), (alone,) = train(program, 1, "--steps=0"), train(program, 1, "--steps=6")
    together, errors = identical(program, "--steps=6"), {}
    for name in (name for name in start if "fc" in name):
        change = np.linalg.norm(alone[name] - start[name])
        errors[name] = float(np.linalg.norm(together[name] - alone[name]) / change)
    print("the distance from one process, as a share of the change:", errors)
    require(all(error < 5e-3 for error in errors.values()), "it must be under 5e-3")


def with_batch_norm(program: list[str]) -> None:
    mean = identical(program, "--steps=6", "--regularize")["bn.running_mean"]
    require(mean.any(), "the running statistics have not moved")


def failing(program: list[str], fate: signal.Signals | None) -> None:
    """Rank 1 gets this signal after the first steps. With none, it never starts."""
    limit = LIMIT if fate else 2
    job = os.environ | {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1"}
    job |= {"CUDNN_TRAIN_PORT": free_port(), "CUDNN_TRAIN_TIMEOUT": str(limit)}
    ranks = [
        subprocess.Popen(
            [*program, "--steps=1000000"],
            env=job | {"RANK": str(rank), "NCCL_HOSTID": f"rank{rank}"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        for rank in range(2 if fate else 1)
    ]
    try:
        if fate:
            for line in ranks[0].stdout or []:
                print(line, end="")
                if line.startswith("step   3"):
                    break
            else:
                raise RuntimeError("rank 0 ended before its third step")
            ranks[1].send_signal(fate)
        start = time.monotonic()
        output, _ = ranks[0].communicate(timeout=limit + GRACE)
        print(f"{output}exit status {ranks[0].returncode} after {time.monotonic() - start:.1f} s")
        require(ranks[0].returncode == 1 and "fix:" in output, "it must end with an error")
    finally:
        for rank in ranks:
            rank.kill()
            if rank.stdout and not rank.stdout.closed:
                print(rank.communicate()[0], end="")


CHECKS: dict[str, Callable[[list[str]], None]] = {
    "as-one-process": as_one_process,
    "with-batch-norm": with_batch_norm,
    "a-rank-never-comes": partial(failing, fate=None),
    "a-rank-dies": partial(failing, fate=signal.SIGKILL),
    "a-rank-is-stuck": partial(failing, fate=signal.SIGSTOP),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", nargs="+", help="the example, after `--` if it has arguments")
    parser.add_argument("--only", nargs="+", choices=CHECKS, default=CHECKS)
    arguments = parser.parse_args()
    if (wheel := find_spec("nvidia") and find_spec("nvidia.nccl")) and (
        folders := wheel.submodule_search_locations
    ):
        os.environ.setdefault("NCCL_PATH", folders[0])
    os.environ.setdefault("NCCL_DEBUG", "WARN")
    gpu = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
    os.environ.update(CUDA_VISIBLE_DEVICES=gpu, NCCL_SOCKET_IFNAME="lo", NCCL_IB_DISABLE="1")
    os.environ.update(CUDNN_TRAIN_TIMEOUT="40", CUDNN_TRAIN_PORT=free_port())
    os.environ.update(RUST_LIB_BACKTRACE="0")

    failed = []
    for name in arguments.only:
        print(f"-- {name}", flush=True)
        try:
            CHECKS[name](arguments.program)
        except (OSError, RuntimeError, subprocess.SubprocessError):
            traceback.print_exc(limit=0)
            failed.append(name)
    if failed:
        sys.exit(f"FAILED: {', '.join(failed)}")
    print("all passed")


if __name__ == "__main__":
    main()
