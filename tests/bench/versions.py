"""hash, delta and patch on 512 MiB of bfloat16, beside cat and cp."""

import os

import safetensors.torch
import torch
from harness import compare, print_head, print_machine, print_ratio, print_row, seconds

RUNS = 9
TENSORCTL = "ulimit -d 262144; tensorctl"


def save(name, weights):
    layers = {f"l{i}.weight": layer for i, layer in enumerate(weights)}
    safetensors.torch.save_file(layers, f"{name}.safetensors")


def one_in_a_hundred_moved(layer):
    steps = (torch.rand(layer.shape) < 0.01) * (torch.randint(2, layer.shape) * 2 - 1)
    return (layer.view(torch.int16) + steps.short()).view(torch.bfloat16)


def with_noise(layer):
    return (layer.float() + torch.randn(layer.shape) * 0.0004).bfloat16()


def main():
    torch.manual_seed(0)
    old = [(torch.randn(4096, 4096) * 0.02).bfloat16() for _ in range(16)]
    save("old", old)
    print_machine()
    print_head("under `ulimit -d 262144`", "ms", "baseline", "its ms", "ratio", "goal")
    for algorithm, goal in [("xxh3", 1.5), ("sha256", None)]:
        command = f"{TENSORCTL} hash old.safetensors --algorithm {algorithm} >/dev/null"
        times = compare(command, None, "cat old.safetensors >/dev/null", None, RUNS)
        print_ratio(f"hash, {algorithm}", "`cat`", times, goal)
    sizes = {}
    both = "old.safetensors new.safetensors"
    for label, change, goals in [
        ("1% moved", one_in_a_hundred_moved, (2, 1.5)),
        ("noise on all", with_noise, (None, None)),
    ]:
        save("new", map(change, old))
        os.sync()
        delta = f"{TENSORCTL} delta {both} -o d.tensor"
        times = compare(delta, "d.tensor", f"cat {both} >/dev/null", None, RUNS)
        print_ratio(f"delta, {label}", "`cat` of both", times, goals[0])
        patch = f"{TENSORCTL} patch old.safetensors d.tensor -o o.safetensors"
        times = compare(patch, "o.safetensors", "cp old.safetensors copy", "copy", RUNS)
        print_ratio(f"patch, {label}", "`cp`", times, goals[1])
        seconds("cmp o.safetensors new.safetensors")
        sizes[label] = os.path.getsize("d.tensor") / os.path.getsize("new.safetensors")
    print()
    print_head("change", "the delta, of the model")
    for label, share in sizes.items():
        print_row(label, f"{share:.2%}")


if __name__ == "__main__":
    main()
