"""The benchmark's rows, and the table and bench.json that are made from their figures."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    name: str
    # The job of the `bench` program that times ours, and any peer that is written in Rust.
    job: str | None
    # The job of peers.py that times the peer.
    torch_job: str | None
    # The figures are called `ours/<figure>` and `<side>/<figure>`.
    figure: str
    side: str
    peer: str
    # The least ratio of the peer's time to ours that the project aims for.
    target: float
    # For a network that is exported and run from its file: its name in zoo.py, and the batch.
    network: tuple[str, int] | None = None
    # For a step of training: the network's name in zoo.py.
    trained: str | None = None

    @property
    def is_whole(self):
        """Whether it is a whole network, whose memory is reported and whose peer's time is kept."""
        return bool(self.network or self.trained)


COMPILED = "torch.compile, frozen, with CUDA graphs"
FUSED = "cudarc's fused call"
LEGACY = "cuDNN's legacy call"
SDPA = "PyTorch's default attention"
COPY = "a device copy of the same bytes"


def operation(name, peer, target):
    """A row of operations.rs, whose peer is a copy or is in operations.py."""
    torch_job, side = (None, "copy") if peer == COPY else (name, "torch")
    return Row(name, f"operation {name}", torch_job, name, side, peer, target)


def layer_list(name, target, peer="PyTorch"):
    """A row of layer_list.py."""
    return Row(name, f"layer-list {name}", "layer_lists", name, "torch", peer, target)


def exported(name, network, target):
    """A row of exported.py, whose peer is compiled.py. Its name ends in the batch."""
    batch = int(name.rpartition("_b")[2])
    return Row(name, None, None, f"{name}.us", "torch", COMPILED, target, (network, batch))


def training(name, network, target):
    """A row of training/mod.rs, whose peer is training.py."""
    row, peer = f"train_{name}", "torch.compile and a fused optimiser, as a CUDA graph"
    return Row(row, f"train {name}", None, f"{row}.us", "torch", peer, target, trained=network)


TRAINING = [
    training("resnet50", "resnet50", 1.2),
    training("mobilenetv3", "mobilenetv3_large_100", 1.3),
    training("vit", "vit_small_patch16_224", 1.05),
    Row("mnist_step", "mnist-step", "mnist_step", "mnist_step", "torch", "PyTorch as a CUDA graph", 1.7),
]

# The rows of the program `bench-candle`, which are run only when they are named.
CANDLE = [
    Row(f"candle_{name}", None, None, f"candle_{name}", "candle", "candle with cuDNN", target)
    for name, target in {"conv": 1.2, "depthwise": 20, "transposed": 10, "network": 3}.items()
]

# In groups that each take a few minutes.
NETWORKS = {
    "resnets": [
        exported("resnet50_b1", "resnet50", 1.5),
        exported("resnet50_b32", "resnet50", 1.4),
        exported("deeplab_b8", "deeplabv3_resnet50", 1.2),
    ],
    "mobile": [
        exported("mobilenetv3_b1", "mobilenetv3_large_100", 1.7),
        exported("mobilenetv3_b32", "mobilenetv3_large_100", 1.6),
        exported("efficientnet_b32", "efficientnet_b0", 1.5),
    ],
    "convnext": [
        exported("convnext_b1", "convnext_tiny", 1.5),
        exported("convnext_b32", "convnext_tiny", 1.45),
    ],
    "concatenating": [
        exported("densenet_b32", "densenet121", 1.35),
        exported("darknet_b32", "cs3darknet_m", 1.25),
    ],
    "transformers": [
        exported("vit_b1", "vit_base_patch16_224", 1.15),
        exported("vit_b32", "vit_base_patch16_224", 1.1),
        exported("bert_b32", "bert_base", 1.2),
        exported("whisper_b8", "whisper_base", 1.2),
    ],
}

# What exported.py reports beside the time.
NETWORK_FIGURES = ["error", "untuned_us", "cold_s", "warm_s", "bytes"]

OPERATIONS = [
    operation("linear", "PyTorch", 0.95),
    operation("linear_b1", "PyTorch", 0.95),
    operation("attention", SDPA, 0.95),
    operation("attention_causal", SDPA, 0.95),
    operation("attention_backward", SDPA, 0.95),
    operation("layer_norm", COPY, 0.8),
    operation("group_norm", COPY, 0.55),
    operation("resize", COPY, 0.7),
    operation("permute", COPY, 0.7),
    operation("lstm", "PyTorch", 0.95),
]

SERVING = [
    Row("many_shapes", "shapes", "shapes", "many_shapes", "torch", "PyTorch eager", 3),
    Row("first_shape", "shapes", "shapes", "first_shape", "torch", "PyTorch eager, without cudnn.benchmark", 1),
    Row("threads", "threads", "threads", "threads", "torch", "PyTorch's CUDA graphs on 8 streams", 1.3),
    Row("stalled", "stalled", None, "stalled", "alone", "the same thread's 99th percentile alone", 0.5),
]

LAYERS = [
    layer_list("depthwise", 1.6, "PyTorch's bare convolution"),
    layer_list("depthwise_data", 1.5),
    layer_list("depthwise_filter", 1.5),
    layer_list("narrow_1x1", 1.5),
    layer_list("global_pool", 1.2),
    layer_list("concat", 1.1),
    layer_list("softmax", 1.1),
    layer_list("batch_norm", 2.2),
    layer_list("batch_norm_backward", 1.4),
]

# fmt: off
TRANSFERS = [
    Row("frame_1080p", "frame", "frame_1080p", "frame_1080p", "torch", "PyTorch, pinned", 1.1),
    Row("download", "download", "download", "download", "torch", "PyTorch, pinned", 0.9),
]

ROWS = [
    *(row for group in NETWORKS.values() for row in group),
    Row("resnet_example_b1", "resnet50 1", "resnet50_b1", "resnet50_b1", "torch", COMPILED, 1.25),
    Row("resnet_example_b32", "resnet50 32", "resnet50_b32", "resnet50_b32", "torch", COMPILED, 1.25),
    Row("convs_b32", "convs", "convs", "convs_b32", "torch", "PyTorch's fused cuDNN calls", 1.2),
    Row("convs_b32_cudarc", "convs", None, "convs_b32", "cudarc", FUSED, 1.03),
    Row("host_call", "host-call", None, "host_call", "cudarc", FUSED, 8),
    Row("host_call_raw", "host-call", None, "host_call", "raw", "a bare cudnnBackendExecute", 0.85),
    Row("maxpool_nhwc", "maxpool-nhwc", None, "maxpool_nhwc", "cudarc", LEGACY, 1.6),
    Row("maxpool_nchw", "maxpool-nchw", None, "maxpool_nchw", "cudarc", LEGACY, 2.2),
    Row("maxpool_backward", "maxpool-backward", "maxpool_backward", "maxpool_backward", "torch", "PyTorch", 4),
    Row("relu", "relu", None, "relu", "copy", "a device copy", 0.9),
    Row("warm_start", None, None, "warm_start", "torch", "PyTorch eager with cudnn.benchmark", 4),
    *SERVING,
    *OPERATIONS,
    *LAYERS,
    *TRAINING,
    *TRANSFERS,
]
# fmt: on

# Names that each stand for several rows.
GROUPS = {
    name: [row.name for row in rows]
    for name, rows in {
        **NETWORKS,
        "serving": SERVING + TRANSFERS,
        "networks": [row for row in ROWS if row.network],
        "training": TRAINING,
        "transfers": TRANSFERS,
        "candle": CANDLE,
        "operations": OPERATIONS,
        "convolutions": LAYERS[:4],
        "memory_bound": LAYERS[4:],
        "basics": [row for row in ROWS if not row.network and row not in OPERATIONS + LAYERS + TRAINING + SERVING + TRANSFERS],
    }.items()
}

# Figures that are reported beside the rows, with the jobs that give them.
EXTRAS = {"memory": ("resnet50 32", "eager_memory"), "resnet50_b320": ("resnet50 320", None)}


def find(name):
    """The row of this name. `timm:NAME_bBATCH` is any of timm's networks, and must only keep up."""
    if match := re.fullmatch(r"timm:([\w.]+)_b[1-9]\d*", name):
        return exported(name, match[1], 1.0)
    return next((row for row in ROWS + CANDLE if row.name == name), None)


def summarize(rows, figures):
    """The figures as bench.json holds them. What was not measured is None."""
    peaks = [figures.get(f"torch/{mode}_bytes_b32") for mode in ("eager", "compiled")]
    return {
        "rows": [
            {
                "name": row.name,
                "ours_us": figures.get(f"ours/{row.figure}"),
                "peer": row.peer,
                "peer_us": figures.get(f"{row.side}/{row.figure}"),
                "target": row.target,
            }
            for row in rows
        ],
        "networks": {
            row.name: {key: figures.get(f"ours/{row.name}.{key}") for key in NETWORK_FIGURES}
            | {"peer_bytes": figures.get(f"torch/{row.name}.bytes")}
            for row in rows
            if row.is_whole
        },
        "resnet50": {
            "b32_us": figures.get("ours/resnet50_b32"),
            "b320_us": figures.get("ours/resnet50_b320"),
            "b32_peak_bytes": figures.get("ours/bytes_b32"),
            "b32_peer_peak_bytes": min(filter(None, peaks), default=None),
        },
    }


def ratio(row):
    return row["peer_us"] / row["ours_us"] if row["peer_us"] and row["ours_us"] else None


def cell(value, digits=1, unit=1):
    return "-" if value is None else f"{value / unit:.{digits}f}"


def network_line(row, network):
    """A network's other figures, each marked if it is past its limit."""

    def within(key, limit, *form):
        over = network[key] and limit and network[key] > limit
        return cell(network[key], *form) + (" OVER" if over else "")

    return (
        f"{row['name']:18} off by {cell(network['error'], 2, 0.01)}%;"
        f" untuned {within('untuned_us', 1.25 * (row['ours_us'] or 0))} us;"
        f" first result in {within('cold_s', 15)} s, warm {within('warm_s', 2, 2)} s;"
        f" {within('bytes', network['peer_bytes'], 1, 1e6)} MB,"
        f" the peer {cell(network['peer_bytes'], 1, 1e6)} MB"
    )


def table(summary):
    line = "{:18} {:>11} {:>11} {:>7} {:>7} {:6} {}".format
    lines = [line("row", "ours, us", "peer, us", "ratio", "target", "", "peer")]
    for row in summary["rows"]:
        times = cell(row["ours_us"]), cell(row["peer_us"])
        verdict = "" if ratio(row) is None else "holds" if ratio(row) >= row["target"] else "SHORT"
        lines.append(
            line(row["name"], *times, cell(ratio(row), 2), row["target"], verdict, row["peer"])
        )
    networks = summary["networks"]
    lines += [network_line(r, networks[r["name"]]) for r in summary["rows"] if r["name"] in networks]
    resnet = summary["resnet50"]
    if resnet["b32_peak_bytes"]:
        ours, peer = (cell(resnet[f"b32_{key}_bytes"], 1, 1e6) for key in ("peak", "peer_peak"))
        lines.append(f"ResNet-50's peak memory at batch 32: {ours} MB; PyTorch's least: {peer} MB")
    if resnet["b320_us"]:
        large, small = cell(resnet["b320_us"]), cell(resnet["b32_us"])
        lines.append(f"ResNet-50 at batch 320: {large} us; at batch 32: {small} us")
    return "\n".join(lines)
