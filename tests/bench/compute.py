"""eval, merge, concat and split on 512 MiB, beside cp or cat of one input."""

import json
import os
import sys
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from harness import compare, print_head, print_machine, print_ratio, remove, require, seconds

RUNS = 9
LAYERS = 16


def save_models():
    torch.manual_seed(0)
    adapter = {}
    for name in "ab":
        weights = {f"l{i}.weight": torch.randn(4096, 4096).bfloat16() for i in range(LAYERS)}
        safetensors.torch.save_file(weights, f"{name}.safetensors")
    for i in range(LAYERS):
        adapter[f"base_model.model.l{i}.lora_A.weight"] = torch.randn(16, 4096)
        adapter[f"base_model.model.l{i}.lora_B.weight"] = torch.randn(4096, 16) / 64
    os.mkdir("lora")
    safetensors.torch.save_file(adapter, "lora/adapter_model.safetensors")
    Path("lora/adapter_config.json").write_text(json.dumps({"peft_type": "LORA", "lora_alpha": 32}))
    return adapter


def first_weight(path):
    with safetensors.safe_open(path, "pt") as file:
        return file.get_tensor("l0.weight").float()


def main():
    x = np.random.default_rng(0).random((8192, 16384), np.float32)
    np.save("x.npy", x)
    np.save("left.npy", x[:, :8192])
    np.save("right.npy", x[:, 8192:])
    adapter = save_models()
    os.sync()
    a, b = first_weight("a.safetensors"), first_weight("b.safetensors")
    up, down = (adapter[f"base_model.model.l0.lora_{side}.weight"] for side in "BA")

    def array_is(expected, path="out/o.npy"):
        return lambda: np.allclose(np.load(path), expected(), rtol=1e-7, atol=0)

    def weight_is(expected):
        return lambda: torch.allclose(first_weight("out/model.safetensors"), expected, 4e-3, 1e-5)

    def sums(axis):
        return array_is(lambda: x.sum(axis, np.float64))

    models = "a.safetensors b.safetensors"
    cases = [
        ("eval '(x - 0.1) * 3' x.npy -o out/o.npy", 1.0, array_is(lambda: (x - 0.1) * 3)),
        (f"merge {models} -o out/", 1.4, weight_is((a + b) / 2)),
        ("merge a.safetensors --lora lora -o out/", 1.6, weight_is(a + 2 * up @ down)),
        (
            "split x.npy --axis 1 --parts 2 --out-dir out",
            1.3,
            array_is(lambda: x[:, 8192:], "out/1.npy"),
        ),
        ("concat left.npy right.npy --axis 1 -o out/o.npy", 1.3, array_is(lambda: x)),
        ("eval 'sum(x, axis=0)' x.npy -o out/o.npy", 1.5, sums(0)),
        ("eval 'sum(x, axis=1)' x.npy -o out/o.npy", 1.5, sums(1)),
    ]
    print_machine()
    print_head("under `ulimit -d 262144`", "ms", "baseline", "its ms", "ratio", "goal")
    for words, goal, is_right in cases:
        if len(sys.argv) > 1 and sys.argv[1] not in words:
            continue
        command = f"ulimit -d 262144; mkdir out; tensorctl -q {words}"
        name, baseline = (
            ("cat", "cat x.npy >/dev/null") if "sum" in words else ("cp", "cp x.npy copy")
        )
        times = compare(
            command, "out", baseline.replace("cp", "cp --reflink=never", 1), "copy", RUNS
        )
        require(is_right(), command)
        print_ratio(f"`{words.split(' -o')[0].split(' --out-dir')[0]}`", f"`{name}`", times, goal)
    if len(sys.argv) == 1:
        merge_five_gibibytes()


def merge_five_gibibytes():
    for path in ["out", "x.npy", "left.npy", "right.npy", "a.safetensors", "b.safetensors"]:
        remove(path)
    for seed, name in enumerate(["a", "b", "base"]):
        seconds(f"tensorctl eval 'rand(40960, 32768)' --seed {seed} -o {name}.npy")
    command = "ulimit -d 262144; tensorctl merge a.npy b.npy --base base.npy --method ties -o o.npy"
    took = seconds(command)
    # The differences of uniform numbers have their median magnitude at 1 - sqrt(1/2).
    a, b, base, out = (np.load(f"{name}.npy", "r")[-1] for name in ["a", "b", "base", "o"])
    largest = np.maximum(abs(a - base), abs(b - base))
    clear = abs(largest - (1 - 0.5**0.5)) > 1e-3
    require(np.array_equal((out != base)[clear], (largest > 1 - 0.5**0.5)[clear]), command)
    print(f"\nTwo tensors of 5 GiB and their base merge by TIES in {took:.0f} s.")


if __name__ == "__main__":
    main()
