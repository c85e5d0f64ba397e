"""PyTorch's side of the benchmark. It prints its figures as main.rs describes.

It gets ready without timing anything, prints `ready`, and goes on when its input is closed. So
several of these processes can start and compile at once, and then have the GPU one at a time.
"""

import argparse
import csv
import functools
import math
import statistics
import sys
import time
import traceback
from itertools import pairwise
from pathlib import Path

import layer_peer
import operations
import resnets
import serving
import torch
import torch._inductor.config
import torch.nn.functional as F
import transfers
from safetensors.torch import load_file
from torch import nn

DEVICE = "cuda"
CHANNELS_LAST = torch.channels_last

# As in timing.rs.
CALLS, SAMPLES, WARM_UP_SECONDS = 10, 31, 0.02


@functools.cache
def wait_for_turn():
    torch.cuda.synchronize()
    print("ready", flush=True)
    sys.stdin.read()


def report(name, value):
    print(f"figure torch/{name} {value}", flush=True)


def require(condition, fault):
    if not condition:
        raise RuntimeError(fault)


def require_close(actual, expected, tolerance):
    error = resnets.relative_error(actual, expected)
    print(f"relative error {error:.2e}")
    require(error <= tolerance, f"the result is off by {error:.2e}")


def seeded(seed, count, scale=1.0):
    """The numbers of seeded.rs."""
    mask = 0xFFFFFFFF
    x = (torch.arange(count, device=DEVICE) + seed * 0x9E3779B9) & mask
    for factor in (0x7FEB352D, 0x846CA68B):
        x = ((x ^ (x >> 16)) * factor) & mask
    return (((x >> 21) / 1024 - 1) * scale).half()


def seeded_images(seed, dims, scale=1.0):
    n, c, h, w = dims
    return seeded(seed, math.prod(dims), scale).view(n, h, w, c).permute(0, 3, 1, 2)


def capture(work, calls=1, stream=None):
    """A CUDA graph of `calls` calls, and the last one's result, which is NaN until a replay."""
    side = torch.cuda.Stream() if stream is None else stream
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(3):
            work()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        # Dropping each result lets the next call write to the same memory, as ours does.
        for _ in range(calls - 1):
            work()
        result = work()
    return graph, result.fill_(math.nan)


def device_us(graph):
    start = time.perf_counter()
    while time.perf_counter() - start < WARM_UP_SECONDS:
        graph.replay()
        torch.cuda.synchronize()
    events = [torch.cuda.Event(enable_timing=True) for _ in range(SAMPLES + 1)]
    for event in events:
        graph.replay()
        event.record()
    torch.cuda.synchronize()
    return 1000 * statistics.median(a.elapsed_time(b) for a, b in pairwise(events))


def checked_us(work, expected, tolerance, calls, stream=None):
    graph, result = capture(work, calls, stream)
    graph.replay()
    require_close(result, expected, tolerance)
    return device_us(graph) / calls


def resnet_case(folder, batch):
    case = load_file(folder / "case.safetensors")
    images = case["pixels"][:batch].to(DEVICE).permute(0, 3, 1, 2)
    model = resnets.load(folder / "resnet50.safetensors", DEVICE, torch.float16)
    return model, images, case["logits"][:batch]


def peak_bytes(work):
    work()
    torch.cuda.reset_peak_memory_stats()
    work()
    return torch.cuda.max_memory_allocated()


def compile_then_wait(graph, inputs):
    """Inductor, held back before its first run, which is when it and cuDNN time their kernels."""
    compiled = torch._dynamo.lookup_backend("inductor")(graph, inputs)
    wait_for_turn()
    return compiled


@torch.no_grad()
def compiled_resnet(arguments, batch):
    torch._inductor.config.freezing = True
    model, images, expected = resnet_case(arguments.files, batch)
    compiled = torch.compile(model, backend=compile_then_wait, fullgraph=True, dynamic=False)
    # The frozen network has its own copy of the weights, so the first copy is not counted.
    unfrozen = sum(tensor.nbytes for tensor in model.state_dict().values())
    report(f"compiled_bytes_b{batch}", peak_bytes(lambda: compiled(images)) - unfrozen)
    report(
        f"resnet50_b{batch}", checked_us(lambda: compiled(images), expected, resnets.TOLERANCE, 1)
    )


@torch.no_grad()
def eager_memory(arguments):
    before = torch.cuda.memory_allocated()
    model, images, _ = resnet_case(arguments.files, 32)
    report("eager_bytes_b32", peak_bytes(lambda: model(images)) - before)


def conv_us(inputs, size, outputs, kernel, stride, padding, epilogue):
    side = (size + 2 * padding - kernel) // stride + 1
    x = seeded_images(1, (32, inputs, size, size))
    w = seeded_images(2, (outputs, inputs, kernel, kernel), 3 / math.sqrt(inputs * kernel**2))
    bias, z = seeded(3, outputs), seeded_images(4, (32, outputs, side, side))
    motion = ((stride, stride), (padding, padding), (1, 1), 1)
    work = {
        "bias": lambda: F.conv2d(x, w, bias, *motion),
        "bias_relu": lambda: torch.cudnn_convolution_relu(x, w, bias, *motion),
        "bias_add_relu": lambda: torch.cudnn_convolution_add_relu(x, w, z, 1.0, bias, *motion),
    }[epilogue]
    with torch.backends.cudnn.flags(enabled=False):
        expected = F.conv2d(x.float(), w.float(), bias.float(), *motion)
    if epilogue == "bias_add_relu":
        expected += z
    return checked_us(work, expected if epilogue == "bias" else expected.relu(), 2e-3, CALLS)


def convs(arguments):
    total = 0.0
    lines = [line for line in arguments.layers.read_text().splitlines()[1:] if line.strip()]
    for *numbers, epilogue, count in csv.reader(lines):
        us = conv_us(*map(int, numbers), epilogue.strip())
        print(f"{','.join(numbers)},{epilogue} x{count}: {us:.1f} us")
        total += us * int(count)
    report("convs_b32", total)


def maxpool_backward(_):
    x, dy = seeded_images(1, (128, 64, 112, 112)), seeded_images(2, (128, 64, 56, 56))
    _, indices = F.max_pool2d(x, 3, 2, 1, return_indices=True)
    wide = x.float().requires_grad_()
    F.max_pool2d(wide, 3, 2, 1).backward(dy.float())
    backward = torch.ops.aten.max_pool2d_with_indices_backward
    work = functools.partial(backward, dy, x, [3, 3], [2, 2], [1, 1], [1, 1], False, indices)
    report("maxpool_backward", checked_us(work, wide.grad, 2e-3, CALLS))


def mnist_network():
    return nn.Sequential(
        *(nn.Conv2d(1, 20, 5), nn.ReLU(inplace=True), nn.MaxPool2d(2)),
        *(nn.Conv2d(20, 50, 5), nn.ReLU(inplace=True), nn.MaxPool2d(2), nn.Flatten()),
        *(nn.Linear(800, 500), nn.ReLU(inplace=True), nn.Dropout(0.5), nn.Linear(500, 10)),
    )


def mnist_us(layout):
    torch.manual_seed(0)
    model = mnist_network().to(DEVICE, memory_format=layout)
    images = seeded(1, 100 * 28 * 28).float().view(100, 1, 28, 28).to(memory_format=layout)
    labels = torch.arange(100, device=DEVICE) % 10
    adam = torch.optim.Adam(model.parameters(), fused=True, capturable=True)

    def step():
        adam.zero_grad(set_to_none=True)
        loss = F.cross_entropy(model(images), labels)
        loss.backward()
        adam.step()
        return loss.detach()

    graph, loss = capture(step)
    for _ in range(200):
        graph.replay()
    require(loss.item() < 0.1, f"200 steps on one batch left a loss of {loss.item()}")
    us = device_us(graph)
    print(f"{layout}: {us:.1f} us, loss {loss.item():.4f}")
    return us


def mnist_step(_):
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = True
    report("mnist_step", min(map(mnist_us, (torch.contiguous_format, CHANNELS_LAST))))


def serve(arguments, name):
    for figure in serving.JOBS[name](arguments.files):
        report(*figure)


def operation(_, name):
    # A backward pass runs on the stream of its forward pass, so that is the one to capture.
    stream = torch.cuda.Stream()
    with torch.cuda.stream(stream):
        work, expected = operations.WORKLOADS[name](seeded)
    torch.cuda.synchronize()
    report(name, checked_us(work, expected, operations.TOLERANCE, CALLS, stream))


def layer_lists(arguments):
    # As in `operation`.
    stream = torch.cuda.Stream()
    time_us = functools.partial(checked_us, tolerance=layer_peer.TOLERANCE, calls=CALLS, stream=stream)
    with torch.cuda.stream(stream):
        layer_peer.run(arguments.files, seeded, time_us, report)


def transfer(_, name):
    report(name, transfers.JOBS[name]())


COMPILED = {f"resnet50_b{n}": functools.partial(compiled_resnet, batch=n) for n in (1, 32)}
EAGER = {job.__name__: job for job in (convs, maxpool_backward, mnist_step, eager_memory)}
EAGER |= {name: functools.partial(operation, name=name) for name in operations.WORKLOADS}
EAGER |= {name: functools.partial(transfer, name=name) for name in transfers.JOBS}
EAGER["layer_lists"] = layer_lists
EAGER |= {name: functools.partial(serve, name=name) for name in serving.JOBS}


def report_cudnn():
    maps = Path("/proc/self/maps").read_text().splitlines()
    for path in {line[line.index("/") :] for line in maps if "/libcudnn" in line}:
        print(f"cudnn {path}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="+", choices=[*COMPILED, *EAGER])
    parser.add_argument("--files", type=Path, required=True, help="what resnets.py wrote")
    parser.add_argument("--layers", type=Path, required=True, help="the convolutions, as CSV")
    arguments = parser.parse_args()
    torch.backends.cudnn.benchmark = True
    failed = False
    for name in arguments.jobs:
        try:
            if name in EAGER:
                wait_for_turn()
            print(f"== {name}, PyTorch {torch.__version__}")
            (COMPILED | EAGER)[name](arguments)
        except Exception:  # noqa: BLE001 (one job must not stop the next)
            traceback.print_exc()
            failed = True
    report_cudnn()
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
