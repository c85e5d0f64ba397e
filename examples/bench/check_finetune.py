"""Fine-tunes a ResNet on 12,000 pictures of Fashion-MNIST with the `finetune` example, and with
PyTorch on the same recipe. Each side is timed as a whole process."""

import argparse
import gzip
import math
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import resnets
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor, nn
from torch.utils.data import DataLoader, Subset
from torchvision import transforms
from torchvision.datasets import ImageFolder

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
CLASSES = ["T-shirt", "trousers", "pullover", "dress", "coat", "sandal", "shirt", "sneaker", "bag"]
CLASSES += ["ブーツ"]

# As in the example.
BATCH, RATE, HEAD_FACTOR, WEIGHT_DECAY, WARM_UP, LEAST_ZOOM = 64, 5e-4, 10, 0.05, 0.1, 0.8


def read_idx(folder: Path, name: str, header: int) -> bytes:
    plain = folder / name
    if plain.exists():
        return plain.read_bytes()[header:]
    return gzip.decompress((folder / f"{name}.gz").read_bytes())[header:]


def write_folders(data: Path, root: Path, count: int) -> None:
    pixels = np.frombuffer(read_idx(data, "train-images-idx3-ubyte", 16), np.uint8)
    for name in CLASSES:
        (root / name).mkdir(parents=True)
    labels = read_idx(data, "train-labels-idx1-ubyte", 8)[:count]
    for index, (label, picture) in enumerate(zip(labels, pixels.reshape(-1, 28, 28), strict=False)):
        Image.fromarray(picture).save(root / CLASSES[label] / f"{index:05}.png")


def augment(x: Tensor) -> Tensor:
    zoom, across, down, mirror = torch.rand(4, len(x), device=DEVICE)
    zoom = 1 - (1 - LEAST_ZOOM) * zoom
    across, down = ((1 - zoom) * (2 * share - 1) for share in (across, down))
    rows = [torch.where(mirror < 0.5, zoom, -zoom), 0 * zoom, across, 0 * zoom, zoom, down]
    grid = F.affine_grid(torch.stack(rows, 1).view(-1, 2, 3), list(x.shape), align_corners=False)
    return F.grid_sample(x, grid, padding_mode="border", align_corners=False)


def load_sets(root: Path, size: int) -> tuple[DataLoader, DataLoader]:
    steps = [transforms.Resize(size), transforms.CenterCrop(size), transforms.PILToTensor()]
    pictures, seen = ImageFolder(root, transforms.Compose(steps)), [0] * len(CLASSES)
    sets: tuple[list[int], list[int]] = ([], [])
    for index, label in enumerate(pictures.targets):
        sets[seen[label] % 5 == 1].append(index)
        seen[label] += 1
    train, test = (Subset(pictures, indices) for indices in sets)
    options = {"num_workers": len(os.sched_getaffinity(0)), "pin_memory": DEVICE == "cuda"}
    return (
        DataLoader(train, BATCH, shuffle=True, drop_last=True, persistent_workers=True, **options),
        DataLoader(test, BATCH, **options),
    )


def pytorch(root: Path, weights: Path, epochs: int, size: int) -> None:
    torch.manual_seed(0)
    train, test = load_sets(root, size)
    model = resnets.load(weights, DEVICE).requires_grad_().train()
    model.fc = nn.Linear(model.fc.in_features, len(CLASSES), device=DEVICE)
    groups: dict[tuple[float, float], list[Tensor]] = {}
    for name, parameter in model.named_parameters():
        rate = RATE * (HEAD_FACTOR if name.startswith("fc.") else 1)
        groups.setdefault((rate, WEIGHT_DECAY * (parameter.ndim > 1)), []).append(parameter)
    settings = [{"params": x, "lr": lr, "weight_decay": decay} for (lr, decay), x in groups.items()]
    optimizer = torch.optim.AdamW(settings, fused=True)

    def share(step: int) -> float:
        progress = (step + 0.5) / (epochs * len(train))
        return min(progress / WARM_UP, (1 + math.cos(math.pi * progress)) / 2)

    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, share)
    statistics = [[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]]
    mean, deviation = 255 * torch.tensor(statistics, device=DEVICE).view(2, 3, 1, 1)

    def logits(pixels: Tensor) -> Tensor:
        x = pixels.to(DEVICE, non_blocking=True).float()
        x = ((augment(x) if model.training else x) - mean) / deviation
        with torch.autocast(DEVICE, torch.bfloat16):
            return model(x.contiguous(memory_format=torch.channels_last)).float()

    start = time.monotonic()
    for epoch in range(epochs):
        total = torch.zeros((), device=DEVICE)
        for pixels, labels in train:
            loss = F.cross_entropy(logits(pixels), labels.to(DEVICE, non_blocking=True))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            schedule.step()
            total += loss.detach()
        mean_loss = total.item() / len(train)
        print(f"epoch {epoch + 1:2}: loss {mean_loss:.4f}, after {time.monotonic() - start:.1f}s")
    model.eval()
    with torch.no_grad():
        right = sum((logits(x).argmax(1).cpu() == labels).sum().item() for x, labels in test)
    print(f"Test accuracy: {100 * right / len(test.dataset):.2f}%")


def run(title: str, *command: object) -> tuple[str, float]:
    """What it printed, and its seconds."""
    print(f"-- {title}", flush=True)
    start = time.monotonic()
    done = subprocess.run(list(map(str, command)), stdout=subprocess.PIPE, text=True, check=False)
    seconds = time.monotonic() - start
    print(f"{done.stdout}-- exit status {done.returncode}, after {seconds:.1f} s", flush=True)
    return done.stdout, seconds


def accuracy(output: str) -> float:
    found = re.search(r"Test accuracy: ([\d.]+)%", output)
    return float(found[1]) if found else math.nan


def compare(arguments: argparse.Namespace, work: Path) -> list[str]:
    """The checks that fail."""
    program, root, out = arguments.program, work / "pictures", work / "all"
    write_folders(arguments.data, root, arguments.count)
    recipe = [f"--{name}={vars(arguments)[name]}" for name in ("weights", "epochs", "size")]
    theirs, their_time = run("PyTorch", sys.executable, __file__, "--pytorch", root, *recipe)

    (root / "bag" / "zz-damaged.png").write_bytes(b"\x89PNG")
    os.environ["CUDNN_SAFE_CACHE"] = str(work / "plans")
    command = [program, "--images", root, *recipe]
    ours, cold = run("finetune, with nothing cached", *command, "--out", out)
    _, warm = run("finetune again", *command, "--out", out)
    if (out / "report.svg").exists():
        arguments.report.write_bytes((out / "report.svg").read_bytes())
    head, _ = run("the head alone", *command, "--head-only", "--out", work / "head")
    held_out = [path for name in CLASSES for path in sorted((root / name).iterdir())[1:50:5]]
    model = ["--weights", out / "model.safetensors"]
    lines, _ = run("classifying", program, *model, "--classify", *held_out)
    guesses = [line.split(maxsplit=2)[1:] for line in lines.splitlines()]
    right = sum(guess == Path(path).parent.name for guess, path in guesses)

    print(f"PyTorch: {accuracy(theirs)}% in {their_time:.1f} s")
    print(f"finetune: {accuracy(ours)}% in {cold:.1f} s, and in {warm:.1f} s with its plans cached")
    print(f"the head alone: {accuracy(head)}%; the saved model has {right} of {len(guesses)} right")
    checks = {
        "within a point of PyTorch": accuracy(ours) >= accuracy(theirs) - 1,
        "in less time": cold < their_time,
        "the head alone learns": accuracy(head) > 75,
        "the saved model classifies": right > 0.8 * len(held_out),
    }
    return [name for name, holds in checks.items() if not holds]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--program", type=Path, default="finetune")
    add("--weights", type=Path, required=True, help="of timm/resnet18.a1_in1k")
    add("--data", type=Path, default="/usr/share/datasets/fashion-mnist", help="the IDX files")
    add("--report", type=Path, default="finetune.svg", help="where the example's picture goes")
    add("--count", type=int, default=12000, help="how many of the first pictures to take")
    add("--epochs", type=int, default=5)
    add("--size", type=int, default=224)
    add("--pytorch", type=Path, metavar="DIR", help="only run PyTorch's side, on these folders")
    arguments = parser.parse_args()
    if arguments.pytorch:
        pytorch(arguments.pytorch, arguments.weights, arguments.epochs, arguments.size)
        return
    with tempfile.TemporaryDirectory() as work:
        if failed := compare(arguments, Path(work)):
            sys.exit(f"FAILED: {'; '.join(failed)}")


if __name__ == "__main__":
    main()
