"""The peer of an exported network: torch.compile. It waits for its turn as peers.py does."""

import argparse

import peers
import resnets
import torch
import torch._inductor.config
import zoo


@torch.no_grad()
def measure(row: str, name: str, batch: int) -> None:
    network, x, expected = zoo.case(name, batch)
    network, x = network.half(), x.half() if x.is_floating_point() else x
    if x.ndim == 4:
        network = network.to(memory_format=torch.channels_last)
        x = x.contiguous(memory_format=torch.channels_last)
    torch.cuda.empty_cache()
    torch.backends.cudnn.benchmark = torch._inductor.config.freezing = True
    compiled = torch.compile(network, backend=peers.compile_then_wait, dynamic=False)
    # Freezing copies some weights and shares others, so they are counted once, apart from the run.
    working = peers.peak_bytes(lambda: compiled(x)) - torch.cuda.memory_allocated()
    resident = sum(tensor.nbytes for tensor in network.state_dict().values())
    peers.report(f"{row}.bytes", resident + working)
    peers.report(f"{row}.us", peers.checked_us(lambda: compiled(x), expected, resnets.TOLERANCE, 1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("row")
    parser.add_argument("name", help="as for zoo.py")
    parser.add_argument("batch", type=int)
    try:
        measure(**vars(parser.parse_args()))
    finally:
        peers.report_cudnn()


if __name__ == "__main__":
    main()
