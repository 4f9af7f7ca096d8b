"""Times whole processes against a baseline in the same run."""

import os
import platform
import statistics
import subprocess
import time
from pathlib import Path

import numpy as np

BIN = Path(os.environ.get("TENSORCTL_BIN_DIR", Path(__file__).resolve().parents[2] / "build/bin"))
ENV = {**os.environ, "PATH": f"{BIN}:{os.environ['PATH']}"}


def remove(path):
    subprocess.run(["rm", "-rf", path], check=True)


def seconds(command, output=None):
    """Runs a shell line once. Removing its old output is not timed."""
    if output:
        remove(output)
    start = time.perf_counter()
    subprocess.run(["bash", "-o", "pipefail", "-c", command], check=True, env=ENV)
    return time.perf_counter() - start


def in_this_process(work):
    def timed():
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    return timed


def compare(command, output, baseline, baseline_output, runs, prepare=lambda: None):
    """Median seconds of each, alternating, after one round that warms the cache.

    The baseline is a shell line, or a function that returns the seconds it took. Each starts with
    the other's output gone, so that both get the same free memory, and after `prepare`.
    """
    ours, theirs = [], []
    for _ in range(runs + 1):
        if output:
            remove(output)
        prepare()
        theirs.append(baseline() if callable(baseline) else seconds(baseline, baseline_output))
        if baseline_output:
            remove(baseline_output)
        prepare()
        ours.append(seconds(command))
    return statistics.median(ours[1:]), statistics.median(theirs[1:])


def require(is_right, command):
    if not is_right:
        raise SystemExit(f"wrong result: {command}")


def tensor_holds(path, array):
    """Whether the first payload of a .tensor file has the bytes of the array."""
    flat = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
    with open(path, "rb") as file:
        return np.array_equal(np.memmap(path, np.uint8, "r", len(file.readline()), flat.size), flat)


def print_machine():
    names = [
        line for line in Path("/proc/cpuinfo").read_text().splitlines() if "model name" in line
    ]
    cpu = names[0].split(":")[1].strip() if names else platform.machine()
    version = subprocess.check_output([BIN / "tensorctl", "--version"], text=True).strip()
    print(f"{version}; {cpu}, {len(os.sched_getaffinity(0))} CPUs\n")


def print_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_head(*titles):
    print_row(*titles)
    print("|" + "---|" * len(titles))


def print_ratio(label, name, times, goal):
    ours, theirs = times
    ratio = ours / theirs
    verdict = "" if goal is None else f"{goal:g}" + (" **missed**" if ratio > goal else "")
    print_row(label, f"{ours * 1e3:.0f}", name, f"{theirs * 1e3:.0f}", f"{ratio:.2f}", verdict)
