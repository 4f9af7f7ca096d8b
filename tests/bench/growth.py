"""Time and memory at ten times the bytes, and at ten times the tensors.

Every command runs on two threads with 256 MiB of private memory, so one that needs more fails.
The other benchmarks check these commands' results.
"""

import os
import statistics
from pathlib import Path

import numpy as np
import safetensors.numpy
from harness import print_head, print_machine, print_row, seconds

MOST_RESIDENT_MIB = 64  # for work that goes from front to back

# The arguments, and whether the work goes from front to back. {} is the input.
COMMANDS = [
    ("inspect {}", True),
    ("inspect {} --stats", True),
    ("check {}", True),
    ("diff {0} {0}", True),
    ("group {}", True),
    ("print {}", True),
    ("nonzero {} --count", True),
    ("nonzero {}", True),
    ("nonzero {} -o out.tensor", False),
    ("unique {} -o out.tensor", False),
    ("view {} --dtype u8 -o out.tensor", True),
    ("convert {} -o out.tensor", True),
    ("convert {} --dtype bf16 -o out.tensor", True),
    ("convert {} -z -o out.tensor", True),
    ("repack {} --to nhwc -o out.tensor", False),
    ("repack {} --to dcba --dtype f64 -o out.tensor", False),
]
ONE_TENSOR_COMMANDS = [
    ("plot {} --hist", True),
    ("masked-select {0} {0}.mask -o out.tensor", False),
]


def sparse(shape):
    values = np.random.default_rng(0).standard_normal(shape, dtype=np.float32)
    return np.where(values > 2.3263, values, 0)


def measure(arguments):
    """Median seconds, and the most MiB resident."""
    line = f"ulimit -d 262144; command time -f %M -o kib tensorctl -q --threads 2 {arguments} > out"
    times = [seconds(line, "out.tensor") for _ in range(3)]
    return statistics.median(times), int(Path("kib").read_text()) / 1024


def table(title, small, large, commands, judge_resident):
    os.sync()
    print_head(title, "ms", "at ten times", "growth", "MiB resident")
    for arguments, in_order in commands:
        before, _ = measure(arguments.format(small))
        after, resident = measure(arguments.format(large))
        missed = judge_resident and in_order and resident > MOST_RESIDENT_MIB
        print_row(
            f"`{arguments.format('F').removesuffix('.tensor')}`",
            f"{before * 1e3:.0f}",
            f"{after * 1e3:.0f}",
            f"{after / before:.1f}",
            f"{resident:.0f}" + (" **missed**" if missed else ""),
        )
    print()


def main():
    print_machine()
    for name, batch in (("small", 8), ("large", 80)):
        x = sparse((batch, 64, 256, 256))
        np.save(f"{name}.npy", x)
        with open(f"{name}.npy.mask", "wb") as file:
            np.save(file, x != 0)
    table("128 MiB in one tensor", "small.npy", "large.npy", COMMANDS + ONE_TENSOR_COMMANDS, True)

    for name, count in (("small", 5_000), ("large", 50_000)):
        tensors = {f"layers.{i}.weight": x for i, x in enumerate(sparse((count, 4, 8, 4, 4)))}
        safetensors.numpy.save_file(tensors, f"{name}.safetensors")
    table("5,000 tensors of 2 KiB", "small.safetensors", "large.safetensors", COMMANDS, False)


if __name__ == "__main__":
    main()
