"""The Python module beside safetensors, on 1.3 GiB of float32 in the shapes of GPT-2 medium."""

import statistics
import subprocess
import sys

import safetensors.torch
import torch
from harness import print_head, print_machine, print_ratio, require

import tensorctl

ONE = "h.12.attn.c_proj.weight"
# A label, the runs, the goal, what is not timed, our code, and theirs.
CASES = [
    (
        "import, open, one tensor as NumPy",
        101,
        1,
        "",
        f"import tensorctl; x = tensorctl.open(path)[{ONE!r}].numpy(); x.sum()",
        f"import safetensors; x = safetensors.safe_open(path, 'np').get_tensor({ONE!r}); x.sum()",
    ),
    (
        "the same, with NumPy imported before",
        101,
        None,
        "import numpy",
        f"import tensorctl; x = tensorctl.open(path)[{ONE!r}].numpy(); x.sum()",
        f"import safetensors; x = safetensors.safe_open(path, 'np').get_tensor({ONE!r}); x.sum()",
    ),
    (
        "the whole model as torch's bfloat16",
        9,
        0.6,
        "import torch, safetensors.torch, tensorctl",
        "x = {k: torch.from_dlpack(t.astype('bfloat16')) for k, t in tensorctl.open(path).items()}",
        "x = {k: t.to(torch.bfloat16) for k, t in safetensors.torch.load_file(path).items()}",
    ),
]


def shapes(width=1024):
    yield from {"wte.weight": (50257, width), "wpe.weight": (1024, width)}.items()
    linear = {
        "attn.c_attn": (1, 3),
        "attn.c_proj": (1, 1),
        "mlp.c_fc": (1, 4),
        "mlp.c_proj": (4, 1),
    }
    for layer in range(24):
        for name, (inputs, outputs) in linear.items():
            yield f"h.{layer}.{name}.weight", (inputs * width, outputs * width)
            yield f"h.{layer}.{name}.bias", (outputs * width,)
        for name in ("ln_1.weight", "ln_1.bias", "ln_2.weight", "ln_2.bias"):
            yield f"h.{layer}.{name}", (width,)


def seconds_in_new_process(before, code):
    script = f"""
import time
path = "model.safetensors"
{before}
start = time.perf_counter()
{code}
print(time.perf_counter() - start)
"""
    return float(subprocess.check_output([sys.executable, "-c", script]))


def main():
    torch.manual_seed(0)
    layers = {name: torch.randn(shape) for name, shape in shapes()}
    safetensors.torch.save_file(layers, "model.safetensors")
    for name, stored in tensorctl.open("model.safetensors").items():
        require(torch.equal(stored.astype("bfloat16").torch(), layers[name].bfloat16()), name)
    del layers
    print_machine()
    print_head("in a new interpreter", "ms", "baseline", "its ms", "ratio", "goal")
    for label, runs, goal, before, *codes in CASES:
        rounds = [[seconds_in_new_process(before, code) for code in codes] for _ in range(runs + 1)]
        times = [statistics.median(column) for column in zip(*rounds[1:], strict=True)]
        print_ratio(label, "safetensors", times, goal)


if __name__ == "__main__":
    main()
