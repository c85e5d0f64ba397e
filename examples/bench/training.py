"""The rows that train: `export` writes a network, a batch and its first steps in f32 to a folder,
and `peer` times torch.compile on them. The peer waits for its turn as peers.py does."""

import argparse
import copy
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path

import peers
import torch
import torch._functorch.config
import torch.nn.functional as F
import zoo
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

STEPS = 4


def make_step(
    network: nn.Module, loss_of: Callable[..., Tensor], case: dict[str, Tensor], adamw: bool
) -> Callable[[], Tensor]:
    x, labels = (case[name].to(zoo.DEVICE) for name in ("x", "labels"))
    x = x.contiguous(memory_format=torch.channels_last)
    parameters, rate, decay = network.parameters(), case["rate"].item(), case["decay"].item()
    optimizer = (
        torch.optim.AdamW(parameters, rate, weight_decay=decay, fused=True, capturable=x.is_cuda)
        if adamw
        else torch.optim.SGD(parameters, rate, momentum=0.9, weight_decay=decay, fused=True)
    )

    def step() -> Tensor:
        optimizer.zero_grad(set_to_none=True)
        loss = loss_of(network, x, labels)
        loss.backward()
        optimizer.step()
        return loss.detach()

    return step


def exact_loss(network: nn.Module, x: Tensor, labels: Tensor) -> Tensor:
    return F.cross_entropy(network(x.float()), labels)


def mixed_loss(network: nn.Module, x: Tensor, labels: Tensor) -> Tensor:
    with torch.autocast(zoo.DEVICE, torch.bfloat16):
        return F.cross_entropy(network(x), labels)


def save(network: nn.Module, path: Path) -> None:
    save_file({name: x.cpu().contiguous() for name, x in network.state_dict().items()}, path)


def export(name: str, batch: int, folder: Path, adamw: bool) -> None:
    torch.manual_seed(0)
    torch.backends.cudnn.allow_tf32 = False
    start, draw = zoo.untrained(name)
    with torch.no_grad():
        zoo.seed_weights(start)
    case = {"x": draw(batch).bfloat16(), "labels": torch.randint(1000, (batch,))}
    case["decay"] = torch.tensor(0.05 if adamw else 1e-5)
    # Too high a rate would magnify rounding, and too low a one would hide a wrong update.
    for rate in ((1e-4 if adamw else 0.03) / 3**power for power in range(6)):
        network, case["rate"] = copy.deepcopy(start).to(zoo.DEVICE).train(), torch.tensor(rate)
        step = make_step(network, exact_loss, case, adamw)
        losses = [step().item() for _ in range(STEPS)]
        print(f"at a rate of {rate:.2g}, the losses are {losses}")
        if all(a > b for a, b in pairwise(losses)) and losses[-1] > 0.75 * losses[0]:
            break
    else:
        raise RuntimeError(f"{name} does not learn steadily at any rate")
    case["losses"] = torch.tensor(losses)
    case["allowed"] = 0.005 * losses[0] + 0.15 * (losses[0] - case["losses"])
    folder.mkdir(exist_ok=True)
    save(start, folder / "before.safetensors")
    save(network, folder / "after.safetensors")
    save_file(case, folder / "case.safetensors")


def peer(name: str, folder: Path, adamw: bool) -> None:
    row, case = folder.name, load_file(folder / "case.safetensors")
    network, _ = zoo.untrained(name)
    network.load_state_dict(load_file(folder / "before.safetensors"))
    network = network.to(zoo.DEVICE, memory_format=torch.channels_last).train()
    # The backward pass too is compiled before this process has its turn.
    torch._functorch.config.force_non_lazy_backward_lowering = True
    torch.backends.cudnn.benchmark = True
    compiled = torch.compile(mixed_loss, backend=peers.compile_then_wait, dynamic=False)
    step = make_step(network, compiled, case, adamw)
    # A backward pass runs on the stream that first used the parameters, so that one is captured.
    stream = torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        losses = torch.tensor([step().item() for _ in range(STEPS)])
        peers.report(f"{row}.bytes", peers.peak_bytes(step))
    graph, loss = peers.capture(step, stream=stream)
    peers.report(f"{row}.us", peers.device_us(graph))
    print(f"the first losses are {losses}, in f32 {case['losses']}, and the last is {loss.item()}")
    is_near = ((losses - case["losses"]).abs() <= case["allowed"]).all()
    peers.require(is_near, f"they may differ by {case['allowed']}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=["export", "peer"])
    parser.add_argument("name", help="as for zoo.py")
    parser.add_argument("folder", type=Path, help="it is named after the row")
    parser.add_argument("--batch", type=int, default=64)
    arguments = parser.parse_args()
    adamw = arguments.name.startswith("vit")
    if arguments.job == "export":
        export(arguments.name, arguments.batch, arguments.folder, adamw)
        return
    try:
        peer(arguments.name, arguments.folder, adamw)
    finally:
        peers.report_cudnn()


if __name__ == "__main__":
    main()
