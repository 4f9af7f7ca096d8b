"""Decoding each scheme to 512 MiB of bfloat16, and encoding that much, beside cp and llama.cpp."""

import os
import sys
from functools import partial
from pathlib import Path

import gguf
import ml_dtypes
import numpy as np
from harness import compare, print_head, print_machine, print_ratio, remove, require, seconds

sys.path.append(str(Path(__file__).resolve().parents[1] / "interop"))
import packers as p
from gguf_files import finish, save_llama

RUNS = 7
SIDE, LAYERS = 4096, [f"layers.{i}" for i in range(16)]
SCHEMES = {
    "float8, blocks": p.float8,
    "int8": p.int8,
    "MXFP8": p.mxfp8,
    "compressed-tensors W4A16": p.compressed,
    "GPTQ": p.gptq,
    "GPTQ, `desc_act`": partial(p.gptq, shuffled=True),
    "GPTQ, 3 bits": partial(p.gptq, bits=3),
    "AWQ": p.awq,
    "bitsandbytes NF4, nested": partial(p.bnb4, nested=True),
    "bitsandbytes int8": p.bnb8,
    "NVFP4": p.nvfp4,
    "MXFP4": p.mxfp4,
    "MXFP4, gpt-oss": partial(p.mxfp4, experts=1),
    "MLX": p.mlx,
}
BLOCK_TYPES = [
    "Q8_0",
    "Q4_0",
    "Q5_1",
    "Q2_K",
    "Q4_K",
    "Q6_K",
    "IQ4_XS",
    "IQ2_XXS",
    "IQ3_S",
    "IQ1_M",
]
COPY = "cp --reflink=never {} copy"


def time_decoding(label, source, values):
    command = f"tensorctl -q convert {source} --dequantize --dtype bf16 -o "
    seconds(command + "result.safetensors")
    command += "out.safetensors"
    times = compare(command, "out.safetensors", COPY.format("result.safetensors"), "copy", RUNS)
    last = np.memmap("out.safetensors", np.uint8, "r")[-2 * values.size :]
    require(last.tobytes() == values.astype(ml_dtypes.bfloat16).tobytes(), command)
    print_ratio(label, "`cp` of the result", times, 1.3)
    for path in (source, "result.safetensors", "out.safetensors"):
        remove(path)


def save_blocks(kind):
    """One matrix of a thousand random blocks whose values are modest, over and over."""
    block, size = gguf.GGML_QUANT_SIZES[kind]
    blocks = p.codes_of(8, 20_000, size)
    largest = np.abs(gguf.dequantize(blocks, kind)).max(1)
    data = np.resize(blocks[(largest > 0.1) & (largest < 1e5)][:1000], (SIDE, SIDE // block * size))
    writer = gguf.GGUFWriter("m.gguf", "llama")
    for layer in LAYERS:
        writer.add_tensor(layer, data, raw_dtype=kind)
    finish(writer)
    return gguf.dequantize(data, kind)


def time_encoding():
    weight = (p.RNG.standard_normal((4 * SIDE, SIDE), np.float32) / 50).astype(np.float16)
    save_llama("m.gguf", lambda rows, columns: np.resize(weight, (rows, columns)), SIDE, 4 * SIDE)
    seconds("tensorctl -q convert m.gguf --dtype bf16 --keep '*norm*' -f -o m.gguf")
    os.sync()
    programs = os.environ.get("TENSORCTL_CONDA_ENV")
    for scheme, goal in [("fp8-block", 1), ("fp8", None), ("int8", None), ("q8_0", 1)]:
        output = "out.gguf" if scheme == "q8_0" else "out.safetensors"
        command = f"tensorctl -q convert m.gguf --quantize {scheme} -o {output}"
        times = compare(command, output, COPY.format("m.gguf"), "copy", RUNS)
        print_ratio(f"`--quantize {scheme}`", "`cp` of the input", times, goal)
    for scheme, goal in [("q4_k", 0.25), ("q6_k", None)] if programs else []:
        command = f"tensorctl -q convert m.gguf --quantize {scheme} -o out.gguf"
        threads = len(os.sched_getaffinity(0))
        theirs = (
            f"{programs}/bin/llama-quantize --pure m.gguf ./copy {scheme} {threads} &>/dev/null"
        )
        times = compare(command, "out.gguf", theirs, "copy", 2)
        seconds(f"{theirs}; tensorctl diff out.gguf copy >/dev/null")
        print_ratio(f"`--quantize {scheme}`", "`llama-quantize`", times, goal)


def main():
    np.seterr(all="ignore")
    wanted = " ".join(sys.argv[1:])
    print_machine()
    print_head("512 MiB of bfloat16", "ms", "baseline", "its ms", "ratio", "goal")
    for label, make in SCHEMES.items():
        if wanted in label:
            tensors, values, config = make(SIDE, SIDE)
            p.save_model(Path("m"), tensors, config, LAYERS)
            time_decoding(f"from {label}", "m", values)
    for name in BLOCK_TYPES:
        if wanted in name:
            values = save_blocks(gguf.GGMLQuantizationType[name])
            time_decoding(f"from `{name.lower()}`", "m.gguf", values)
    if wanted in "encoding":
        time_encoding()


if __name__ == "__main__":
    main()
