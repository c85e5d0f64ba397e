"""PyTorch's side of serving.rs: ResNet-50, one image a request, between pinned buffers."""

import math
import statistics
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import resnets
import torch

# As in serving.rs.
THREADS, REQUESTS, SIDE = 8, 1000, 224
SIZES = [(160 + 24 * (at // 10), 160 + 24 * (at % 10)) for at in (i * 37 % 100 for i in range(100))]

Network = Callable[[torch.Tensor], torch.Tensor]
Figures = Iterator[tuple[str, float]]


def load(files: Path) -> Network:
    network: Network = resnets.load(files / "resnet50.safetensors", "cuda", torch.float16)
    return network


def image(height: int, width: int) -> torch.Tensor:
    return (4 * torch.rand(1, height, width, 3) - 2).half().pin_memory().permute(0, 3, 1, 2)


def pinned_logits() -> torch.Tensor:
    return torch.full((1, 1000), math.nan, dtype=torch.float16).pin_memory()


def shapes(files: Path) -> Figures:
    network, logits = load(files), pinned_logits()

    def request_us(pixels: torch.Tensor) -> float:
        start = time.perf_counter()
        logits.copy_(network(pixels.to("cuda", non_blocking=True)), non_blocking=True)
        torch.cuda.current_stream().synchronize()
        return 1e6 * (time.perf_counter() - start)

    images = [image(*size) for size in SIZES]
    with torch.inference_mode(), torch.backends.cudnn.flags(enabled=True, benchmark=False):
        # At 224 its untuned plans would stay in PyTorch's cache, and slow `threads`.
        request_us(image(192, 192))
        for row in ("first_shape", "many_shapes"):
            times = [request_us(pixels) for pixels in images]
            print(f"{row}: mean {statistics.mean(times):.0f} us, most {max(times):.0f} us")
            yield row, statistics.median(times)


class Client:
    """A stream with its own CUDA graph."""

    def __init__(self, network: Network) -> None:
        self.stream, self.graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
        self.pixels, self.logits = image(SIDE, SIDE), pinned_logits()
        self.input = self.pixels.to("cuda")
        torch.cuda.synchronize()
        with torch.cuda.stream(self.stream):
            self.expected = [network(self.input).cpu() for _ in range(3)][-1]
        with torch.cuda.graph(self.graph, stream=self.stream):
            self.output = network(self.input)
        self.input.zero_()
        torch.cuda.synchronize()

    def send(self) -> None:
        with torch.cuda.stream(self.stream):
            self.input.copy_(self.pixels, non_blocking=True)
            self.graph.replay()
            self.logits.copy_(self.output, non_blocking=True)


def from_threads(clients: list[Client]) -> float:
    barrier = threading.Barrier(len(clients) + 1)

    def work(client: Client) -> None:
        barrier.wait()
        for _ in range(REQUESTS):
            client.send()
            client.stream.synchronize()

    with ThreadPoolExecutor(len(clients)) as pool:
        results = pool.map(work, clients)
        barrier.wait()
        start = time.perf_counter()
        list(results)
        return time.perf_counter() - start


def from_one_thread(clients: list[Client]) -> float:
    start = time.perf_counter()
    for client in clients * REQUESTS:
        client.stream.synchronize()
        client.send()
    torch.cuda.synchronize()
    return time.perf_counter() - start


def threads(files: Path) -> Figures:
    """Threads contend for Python's lock, so one that takes the streams in turn may be faster."""
    network = load(files)
    clients = [Client(network) for _ in range(THREADS)]
    times = [1e6 * way(clients) / (THREADS * REQUESTS) for way in (from_threads, from_one_thread)]
    print(f"from {THREADS} threads {times[0]:.1f} us, from one {times[1]:.1f} us")
    for client in clients:
        if not resnets.relative_error(client.logits, client.expected) <= resnets.TOLERANCE:
            raise RuntimeError("a graph's logits differ from those of the same calls")
    yield "threads", min(times)


JOBS = {job.__name__: job for job in (shapes, threads)}
