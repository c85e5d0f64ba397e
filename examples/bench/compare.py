"""Times cudnn-safe and its peers on one GPU, prints a table, and writes bench.json and bench.svg.

Each job is a process of its own, so that a failure costs only its rows, and only one has the GPU at
a time. Their logs, with every layer's time and plan, are in $RESULTS/bench.
"""

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import chart
from rows import EXTRAS, GROUPS, ROWS, SERVING, find, summarize, table

SCRIPTS = Path(__file__).resolve().parent
PROGRAMS = Path(os.environ.get("BUNDLE", SCRIPTS.parent)) / "bin"
RESULTS = Path(os.environ.get("RESULTS", "results"))


def python(script, *arguments):
    return [sys.executable, "-u", SCRIPTS / script, *arguments]


def share_cudnn(work):
    """Makes every process load PyTorch's cuDNN, and returns the folder of its libraries."""
    wheel = find_spec("nvidia") and find_spec("nvidia.cudnn")
    root = wheel.submodule_search_locations[0] if wheel else os.environ.get("CUDNN_PATH")
    if not root:
        sys.exit("this Python has no cuDNN wheel; set CUDNN_PATH to the cuDNN that PyTorch uses")
    libraries = Path(root, "lib").resolve()
    # cudarc asks for the bare name first, which a wheel lacks and a system's cuDNN has.
    bare = work / "libcudnn.so"
    bare.unlink(missing_ok=True)
    bare.symlink_to(libraries / "libcudnn.so.9")
    search = [str(work), str(libraries), os.environ.get("LD_LIBRARY_PATH")]
    os.environ.update(CUDNN_PATH=str(root), LD_LIBRARY_PATH=":".join(filter(None, search)))
    return libraries


class Job:
    """A process, whose output goes to a log."""

    def __init__(self, name, command):
        self.name, self.log = name, RESULTS / "bench" / f"{name.replace(' ', '-')}.log"
        with self.log.open("w") as log:
            self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=log, stderr=log)

    def lines(self):
        return self.log.read_text(errors="replace").splitlines()

    def said(self, word):
        return [
            line.removeprefix(f"{word} ") for line in self.lines() if line.startswith(f"{word} ")
        ]

    def wait_until_ready(self, deadline):
        while self.process.poll() is None and "ready" not in self.lines():
            if time.monotonic() > deadline:
                self.process.kill()
            time.sleep(0.1)

    def finish(self, limit):
        """Lets it go on, and returns its exit status."""
        self.process.stdin.close()
        try:
            return self.process.wait(limit)
        except subprocess.TimeoutExpired:
            self.process.kill()
            return self.process.wait()


class Benchmark:
    def __init__(self, arguments, work):
        self.arguments, self.work = arguments, work
        self.names = arguments.rows or [*(row.name for row in ROWS), *EXTRAS]
        self.rows = list(filter(None, map(find, dict.fromkeys(self.names))))
        self.networks = [row for row in self.rows if row.network]
        self.layers = arguments.layers or work / "resnet50.csv"
        self.cudnn = share_cudnn(work)
        self.figures, self.failures, self.gpu = {}, [], None
        self.stored = {"gpu": None, "figures": {}}
        if arguments.peer_times and arguments.peer_times.exists():
            self.stored = json.loads(arguments.peer_times.read_text())
        # A backtrace would push the error itself out of the log's end.
        os.environ.update(CUDNN_SAFE_CACHE=str(work / "plans"), RUST_LIB_BACKTRACE="0")

    def run(self):
        jobs = [(row.job, row.torch_job) for row in self.rows]
        jobs += [pair for name, pair in EXTRAS.items() if name in self.names]
        ours, theirs = (list(dict.fromkeys(filter(None, side))) for side in zip(*jobs))
        serves = any(row in SERVING for row in self.rows)
        self.prepare(serves or any(name.startswith(("resnet_", "resnet50_b320", "memory", "warm")) for name in self.names))
        if lists := [row.name for row in self.rows if row.torch_job == "layer_lists"]:
            self.collect(Job("layers", python("layer_list.py", self.work, *lists)), uses_gpu=False)
        exports = self.start_exports()
        for export in self.start_training("export"):
            self.collect(export, uses_gpu=False)
        peers = [] if self.arguments.no_peers else self.start_peers(theirs)
        for export in exports:
            self.collect(export, uses_gpu=False)

        options = ["--files", self.work, "--layers", self.layers, "--tune", self.arguments.tune]
        options += ["--no-peers"] * self.arguments.no_peers
        for name in ours:
            self.collect(Job(name, [PROGRAMS / "bench", *map(str, options), *name.split()]))
        if candle := [row.name for row in self.rows if row.side == "candle"]:
            self.collect(Job("candle", [PROGRAMS / "bench-candle", *candle]))
        for row in self.networks:
            arguments = [PROGRAMS / "cudnn-onnx", row.name, self.work / row.name]
            command = python("exported.py", *arguments, str(self.arguments.tune))
            # The command finds cuDNN by CUDNN_PATH, and does not list what it has loaded.
            self.collect(Job(row.name, command), uses_gpu=False)
        for peer in peers:
            self.collect(peer)
        if "warm_start" in self.names:
            try:
                self.warm_start()
            except (OSError, RuntimeError, subprocess.SubprocessError) as error:
                self.fail("warm_start", [str(error)])
        if self.arguments.peer_times and self.gpu:
            self.store_peer_times()
        return self.save()

    def store_peer_times(self):
        if self.stored["gpu"] not in (None, self.gpu):
            return self.fail("--peer-times", [f"they were measured on {self.stored['gpu']}"])
        prefixes = tuple(f"torch/{row.name}." for row in self.rows if row.is_whole)
        new = {name: value for name, value in self.figures.items() if name.startswith(prefixes)}
        stored = {"gpu": self.gpu, "figures": self.stored["figures"] | new}
        self.arguments.peer_times.write_text(json.dumps(stored, indent=2) + "\n")

    def prepare(self, with_resnet):
        if not self.arguments.layers and (PROGRAMS / "bench").exists():
            self.layers.write_bytes(subprocess.check_output([PROGRAMS / "bench", "layers"]))
        if with_resnet and not (self.work / "case.safetensors").exists():
            self.collect(Job("prepare", python("resnets.py", self.work)), uses_gpu=False)

    def start_exports(self):
        return [
            Job(f"export {row.name}", python("zoo.py", *map(str, row.network), self.work / row.name))
            for row in self.networks
            if not (self.work / row.name / "case.safetensors").exists()
        ]

    def start_training(self, job):
        """Those of training.py's exports or peers whose results are not at hand."""
        is_done = {
            "export": lambda row: (self.work / row.name / "case.safetensors").exists(),
            "peer": lambda row: f"torch/{row.figure}" in self.stored["figures"],
        }[job]
        return [
            Job(f"{job} {row.name}", python("training.py", job, row.trained, self.work / row.name))
            for row in self.rows
            if row.trained and not is_done(row)
        ]

    def start_peers(self, names):
        """Compiling takes most of the benchmark's time, so all of it is done at once, and first."""
        groups = {f"torch-{name}": [name] for name in names if name.startswith("resnet50")}
        groups["torch-eager"] = [name for name in names if not name.startswith("resnet50")]
        options = ["--files", self.work, "--layers", self.layers]
        peers = [
            Job(name, python("peers.py", *options, *jobs)) for name, jobs in groups.items() if jobs
        ]
        peers += [
            Job(f"torch-{row.name}-compiled", python("compiled.py", row.name, *map(str, row.network)))
            for row in self.networks
            if f"torch/{row.figure}" not in self.stored["figures"]
        ]
        peers += self.start_training("peer")
        start = time.monotonic()
        for peer in peers:
            peer.wait_until_ready(start + self.arguments.limit)
        print(f"{'starting PyTorch':24} {time.monotonic() - start:5.1f} s", flush=True)
        return peers

    def collect(self, job, uses_gpu=True):
        start = time.monotonic()
        status = job.finish(self.arguments.limit)
        print(f"{job.name:24} {time.monotonic() - start:5.1f} s", flush=True)
        loaded = job.said("cudnn")
        folders = {Path(path).resolve().parent for path in loaded}
        if status != 0:
            lines = [line for line in job.lines() if not line.startswith("cudnn ")]
            self.fail(job.name, [f"exit status {status}; the end of {job.log}:", *lines[-12:]])
        if folders - {self.cudnn} or (uses_gpu and status == 0 and not loaded):
            self.fail(job.name, [f"it must load only the cuDNN in {self.cudnn}, but has:", *loaded])
        else:
            self.figures |= {
                name: float(value) for name, value in map(str.split, job.said("figure"))
            }
        self.gpu = next(iter(job.said("gpu")), self.gpu)
        self.save()

    def warm_start(self):
        self.collect(Job("gpu", [PROGRAMS / "bench", "gpu"]))
        image, weights = self.work / "photograph.png", self.work / "resnet50.safetensors"
        logits = self.work / "logits.txt"
        options = ["--weights", weights, "--tune", str(self.arguments.tune), "--logits", logits]
        commands = {"ours": [PROGRAMS / "resnet50", image, *options]}
        subprocess.run(
            commands["ours"], check=True, stdout=subprocess.DEVNULL, timeout=self.arguments.limit
        )
        if not self.arguments.no_peers:
            commands["torch"] = python("warm_start.py", image, weights, logits)
        expected = [float(line) for line in logits.read_text().split()]
        for side, command in commands.items():
            times = []
            for _ in range(3):
                logits.unlink()
                times.append(first_line_us(command))
                actual = [float(line) for line in logits.read_text().split()]
                error = math.dist(actual, expected) / math.hypot(*expected)
                if not error <= 1e-2:
                    raise RuntimeError(
                        f"{side}: the logits differ from our first run's by {error:.2e}"
                    )
            print(
                f"{'warm_start, ' + side:24}", *(f"{us / 1e6:5.2f} s" for us in times), flush=True
            )
            self.figures[f"{side}/warm_start"] = statistics.median(times)

    def fail(self, name, lines):
        self.failures.append(name)
        print(f"{name} FAILED:", *lines, sep="\n    ", flush=True)

    def save(self):
        report = {"format": 1, "commit": os.environ.get("COMMIT"), "gpu": self.gpu}
        stored = self.stored["figures"] if self.stored["gpu"] == self.gpu else {}
        rows = [
            replace(row, peer=f"{row.peer}, in an earlier run")
            if row.is_whole and f"torch/{row.figure}" in stored
            else row
            for row in self.rows
        ]
        report |= summarize(rows, stored | self.figures)
        (RESULTS / "bench.json").write_text(json.dumps(report, indent=2) + "\n")
        (RESULTS / "bench.svg").write_text(chart.draw(report), encoding="utf-8")
        return report


def first_line_us(command):
    """The time from starting a process to its first line of output."""
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        elapsed = time.perf_counter() - start
        process.stdout.read()
    if process.returncode != 0:
        raise subprocess.CalledProcessError(process.returncode, command)
    return 1e6 * elapsed


def main():
    known = [*(row.name for row in ROWS), *EXTRAS]
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("rows", nargs="*", metavar="ROW", help=f"{', '.join([*GROUPS, *known])}, timm:NAME_bBATCH")
    add("--no-peers", action="store_true", help="time only cudnn-safe")
    add("--peer-times", type=Path, metavar="JSON", help="reuse and add to the networks' peers' times")
    add("--layers", type=Path, metavar="CSV", help="other convolutions than `bench layers` prints")
    add("--tune", type=int, default=300, metavar="MS", help="the tuning budget per shape (300)")
    add("--work", type=Path, metavar="DIR", help="keep weights and plans here, for a quick rerun")
    add("--limit", type=float, default=300, metavar="S", help="stop a job after this long (300)")
    arguments = parser.parse_args()
    arguments.rows = [row for name in arguments.rows for row in GROUPS.get(name, [name])]
    if unknown := {name for name in arguments.rows if not find(name)} - set(known):
        parser.error(
            f"there is no row {', '.join(sorted(unknown))}; choose from {', '.join(known)}"
        )

    (RESULTS / "bench").mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as temporary:
        work = (arguments.work or Path(temporary)).resolve()
        work.mkdir(mode=0o700, parents=True, exist_ok=True)
        benchmark = Benchmark(arguments, work)
        report = benchmark.run()
    print(f"\n{report['gpu']}, with the cuDNN in {benchmark.cudnn}\n{table(report)}")
    if benchmark.failures:
        sys.exit(f"failed: {', '.join(benchmark.failures)}")


if __name__ == "__main__":
    main()
