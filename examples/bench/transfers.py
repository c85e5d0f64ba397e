"""PyTorch's side of the rows in transfers.rs. peers.py runs them."""

import statistics
import time
from collections.abc import Callable

import torch
from torch import Tensor

# As in transfers.rs.
WARM_UP_SECONDS, SAMPLES = 0.1, 31
DOWNLOAD_BYTES = 256 << 20


def wall_us(work: Callable[[], Tensor], check: Callable[[Tensor], bool]) -> float:
    """The median time from a call on an idle GPU until its result is there."""
    times: list[float] = []
    first = time.perf_counter()
    while len(times) < SAMPLES:
        torch.cuda.synchronize()
        start = time.perf_counter()
        result = work()
        torch.cuda.synchronize()
        if start > first + WARM_UP_SECONDS:
            times.append(1e6 * (time.perf_counter() - start))
    if not check(result):
        raise RuntimeError("the result is wrong")
    return statistics.median(times)


def frame_1080p() -> float:
    """The faster of the usual chain of calls, in place and in f16, and one `addcmul`."""
    frame = torch.randint(256, (1, 1080, 1920, 3), dtype=torch.uint8).pin_memory()
    imagenet = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], device="cuda")
    mean, deviation = imagenet.view(2, 3, 1, 1).half()
    factor, term = 1 / (255 * deviation), -mean / deviation

    def upload() -> Tensor:
        return frame.to("cuda", non_blocking=True).permute(0, 3, 1, 2)

    def check(y: Tensor) -> bool:
        return (y - (upload() / 255 - mean) / deviation).abs().max().item() < 1e-2

    chain = wall_us(lambda: upload().half().div_(255).sub_(mean).div_(deviation), check)
    fused = wall_us(lambda: torch.addcmul(term, upload(), factor), check)
    print(f"the chain takes {chain:.1f} us, and addcmul {fused:.1f} us")
    return min(chain, fused)


def download() -> float:
    x = torch.randint(256, (DOWNLOAD_BYTES,), dtype=torch.uint8, device="cuda")
    host = torch.empty(DOWNLOAD_BYTES, dtype=torch.uint8, pin_memory=True)
    return wall_us(lambda: host.copy_(x, non_blocking=True), lambda y: torch.equal(y.cuda(), x))


JOBS = {job.__name__: job for job in (frame_1080p, download)}
