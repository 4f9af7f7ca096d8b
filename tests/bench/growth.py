"""Time and memory at ten times the bytes, and at ten times the tensors.

Every command runs on two threads with 256 MiB of private memory, so one that needs more fails.
The other benchmarks check these commands' results.
"""

import os
import statistics
import warnings
from pathlib import Path

import numpy as np
import safetensors.numpy
import safetensors.torch
import torch
import torch.distributed.checkpoint as dcp
from harness import print_head, print_machine, print_row, seconds

MOST_RESIDENT_MIB = 64  # for work that goes from front to back
LORA_CONFIG = '{"peft_type": "LORA", "lora_alpha": 2}'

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
    ("eval '(x - 0.1) * 3' {} -o out.tensor", True),
    ("eval 'sum(x)' {} -o out.tensor", True),
    ("concat {0} {0} --axis 1 -o out.tensor", False),
    ("split {} --axis 1 --parts 2 --out-dir out.tensor", False),
    ("merge {0} {0}.new -o out.tensor", True),
    ("hash {}", True),
    ("delta {0} {0}.new -o out.tensor", True),
    ("patch {0} {0}.delta -o out.tensor", True),
    ("diff {0}.new {0} --explain || (($? == 1))", False),
]
ONE_TENSOR_COMMANDS = [
    ("plot {} --hist", True),
    ("masked-select {0} {0}.mask -o out.tensor", False),
]
MODEL_COMMANDS = [
    ("convert {} --quantize fp8 -o out.tensor/", True),
    ("convert {}.fp8 --dequantize -o out.tensor/", True),
    ("merge {0} --lora {0}.lora -o out.tensor/", False),
    ("convert {}.dcp --consolidate -o out.tensor/", True),
]


def write_next_version(path):
    seconds(f"tensorctl -q eval 'x * 1.5' {path} --format tensor -o {path}.new")
    seconds(f"tensorctl -q delta {path} {path}.new > {path}.delta")


def write_model(folder, count, side):
    """A folder of square linear layers, and beside it the same quantized, as DCP, and a LoRA."""
    weight = torch.randn(side, side)
    weights = {f"layers.{i}.fc.weight": weight.clone() for i in range(count)}
    factors = {
        f"base_model.model.layers.{i}.fc.lora_{name}.weight": torch.randn(shape)
        for i in range(count)
        for name, shape in (("A", (2, side)), ("B", (side, 2)))
    }
    for place, config, text, file, tensors in [
        (folder, "config", "{}", "model", weights),
        (f"{folder}.lora", "adapter_config", LORA_CONFIG, "adapter_model", factors),
    ]:
        Path(place).mkdir()
        Path(place, f"{config}.json").write_text(text)
        safetensors.torch.save_file(tensors, f"{place}/{file}.safetensors")
    dcp.save(weights, checkpoint_id=f"{folder}.dcp", no_dist=True)
    seconds(f"tensorctl -q convert {folder} --quantize fp8 -o {folder}.fp8/")


def sparse(shape):
    values = np.random.default_rng(0).standard_normal(shape, dtype=np.float32)
    return np.where(values > 2.3263, values, 0)


def measure(arguments):
    """Median seconds, and the most MiB resident."""
    line = f"ulimit -d 262144; >out command time -qf %M -o kib tensorctl -q --threads 2 {arguments}"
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
            f"`{arguments.format('F').split(' || ')[0].replace('out.tensor', 'out')}`",
            f"{before * 1e3:.0f}",
            f"{after * 1e3:.0f}",
            f"{after / before:.1f}",
            f"{resident:.0f}" + (" **missed**" if missed else ""),
        )
    print()


def model_tables():
    warnings.simplefilter("ignore")  # of DCP without ranks
    for title, sizes, judge_resident in [
        ("128 MiB in 8 layers", ((8, 2048), (8, 6476)), True),
        ("2,000 layers of 1 KiB", ((2_000, 16), (20_000, 16)), False),
    ]:
        folders = [f"model-{count}-{side}" for count, side in sizes]
        for folder, size in zip(folders, sizes, strict=True):
            write_model(folder, *size)
        table(title, *folders, MODEL_COMMANDS, judge_resident)


def main():
    print_machine()
    for name, batch in (("small", 8), ("large", 80)):
        x = sparse((batch, 64, 256, 256))
        np.save(f"{name}.npy", x)
        with open(f"{name}.npy.mask", "wb") as file:
            np.save(file, x != 0)
        write_next_version(f"{name}.npy")
    table("128 MiB in one tensor", "small.npy", "large.npy", COMMANDS + ONE_TENSOR_COMMANDS, True)

    for name, count in (("small", 5_000), ("large", 50_000)):
        tensors = {f"layers.{i}.weight": x for i, x in enumerate(sparse((count, 4, 8, 4, 4)))}
        safetensors.numpy.save_file(tensors, f"{name}.safetensors")
        write_next_version(f"{name}.safetensors")
    table("5,000 tensors of 2 KiB", "small.safetensors", "large.safetensors", COMMANDS, False)
    model_tables()


if __name__ == "__main__":
    main()
