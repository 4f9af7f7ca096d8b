"""Sizes and times of -z beside the zstd program and ZipNN. Every result is decoded and checked."""

import filecmp
import os
import statistics
import time
from pathlib import Path

import numpy as np
import torch
from harness import compare, print_head, print_machine, print_row, seconds
from huggingface_hub import hf_hub_download
from zipnn import ZipNN

THREADS = 2
RUNS = 5
TENSORCTL = f"tensorctl -q --threads {THREADS}"


def size(path):
    return Path(path).stat().st_size


def warm_free_memory():
    """A virtual machine may give its host the memory that lies free for a few seconds, as it does
    during these long runs. Whoever writes a large file next would pay to get it back."""
    seconds("dd if=/dev/zero of=warm bs=4M count=256 status=none && rm warm")


def zipnn_figures(source, dtype):
    """Its size, and for each direction the seconds from file to file and of its call alone."""
    coder = ZipNN(input_format="byte", bytearray_dtype=dtype, threads=THREADS)

    def timed(work, read, written):
        wholes, calls = [], []
        for _ in range(RUNS):
            Path(written).unlink(missing_ok=True)
            warm_free_memory()
            start = time.perf_counter()
            data = Path(read).read_bytes()
            called = time.perf_counter()
            result = work(data)
            calls.append(time.perf_counter() - called)
            Path(written).write_bytes(result)
            wholes.append(time.perf_counter() - start)
        return statistics.median(wholes), statistics.median(calls)

    packing = timed(coder.compress, source, "packed.znn")
    unpacking = timed(coder.decompress, "packed.znn", "back")
    assert filecmp.cmp(source, "back", shallow=False)
    return size("packed.znn"), packing, unpacking


def weights():
    model = hf_hub_download("openai-community/gpt2", "model.safetensors")
    normal = torch.randn(2**28, generator=torch.Generator().manual_seed(0)).bfloat16()
    normal.view(torch.int16).numpy().tofile("normal.raw")
    for label, source, dtype in [
        ("gpt2, float32", model, "float32"),
        ("gpt2, bfloat16", model, "bfloat16"),
        ("gpt2, float16", model, "float16"),
        ("normal bfloat16", "normal.raw --in-dtype bf16", "bfloat16"),
    ]:
        seconds(f"{TENSORCTL} convert {source} --dtype {dtype} -f -o w.safetensors")
        os.sync()
        packing = compare(
            f"{TENSORCTL} convert w.safetensors -z -o w.tensor",
            "w.tensor",
            f"zstd -q -3 -T{THREADS} w.safetensors -o w.zst",
            "w.zst",
            RUNS,
            warm_free_memory,
        )
        seconds(f"zstd -q -3 -T{THREADS} w.safetensors -o w.zst")
        unpacking = compare(
            f"{TENSORCTL} convert w.tensor --format safetensors -o back",
            "back",
            "zstd -q -d w.zst -o unzipped",
            "unzipped",
            RUNS,
            warm_free_memory,
        )
        assert filecmp.cmp("w.safetensors", "back", shallow=False)
        theirs, *times = zipnn_figures("w.safetensors", dtype)
        sizes = [
            f"{100 * n / size('w.safetensors'):.2f}%"
            for n in (size("w.tensor"), theirs, size("w.zst"))
        ]
        others = [*zip(*times, strict=True), (packing[1], unpacking[1])]
        print_row(
            label,
            *sizes,
            f"{packing[0] * 1e3:.0f}, {unpacking[0] * 1e3:.0f}",
            *(f"{packing[0] / into:.2f}, {unpacking[0] / out:.2f}" for into, out in others),
        )


def kinds():
    rng = np.random.default_rng(0)
    count = 2**23
    normal = rng.standard_normal(count, dtype=np.float32)
    y, x = np.mgrid[:1600, :1800]
    scene = np.stack(
        [
            np.sin(x / 90 + c) * np.cos(y / 70) * 60 + (x // 200 + y // 150) % 3 * 40 + 80
            for c in range(3)
        ],
        -1,
    )
    photo = (scene + rng.normal(0, 2, scene.shape)).astype(np.uint8)
    return {
        "float32 weights": normal,
        "float32 that holds bfloat16 values": (normal.view(np.uint32) & 0xFFFF0000).view(
            np.float32
        ),
        "float32 weights, 90% zeros": np.where(rng.random(count) < 0.1, normal, 0),
        "float32 weights of 16 levels": normal[:16][rng.integers(0, 16, count)],
        "rows that repeat": np.tile(normal[:3001], 2000),
        "bool mask, 1% set": rng.random(count) < 0.01,
        "bool mask, 50% set": rng.random(count) < 0.5,
        "float32 mask, 5% set": (rng.random(count) < 0.05).astype(np.float32),
        "int64 token ids": rng.zipf(1.2, count) % 50257,
        "int64 indices, sorted": np.argwhere(rng.random((8192, 4096)) < 0.05),
        "int32 permutation": rng.permutation(count).astype(np.int32),
        "uint8 image, noisy": photo,
        "uint8 image, clean": scene.astype(np.uint8),
        "float32 image": photo / np.float32(255),
        "noise": np.frombuffer(rng.bytes(4 * count), np.float32),
    }


def main():
    print_machine()
    print_head(
        "weights",
        "size",
        "ZipNN",
        "`zstd -3`",
        "ms in, out",
        "÷ ZipNN",
        "÷ its call alone",
        "÷ zstd",
    )
    weights()
    print()
    print_head("data", "size", "`zstd -1`", "ratio")
    for label, array in kinds().items():
        np.save("k.npy", np.ascontiguousarray(array))
        seconds(f"{TENSORCTL} convert k.npy -z -f -o k.tensor; zstd -q -1 -f k.npy")
        seconds(f"{TENSORCTL} convert k.tensor --format npy | cmp - k.npy")
        ours, theirs = size("k.tensor") / size("k.npy"), size("k.npy.zst") / size("k.npy")
        print_row(label, f"{ours:.2%}", f"{theirs:.2%}", f"{ours / theirs:.3f}")
    np.save("k.npy", np.frombuffer(np.random.default_rng(1).bytes(2**29), np.float32))
    os.sync()
    ours, theirs = compare(
        f"{TENSORCTL} convert k.npy -z -o k.tensor",
        "k.tensor",
        "cp --reflink=never k.npy copy",
        "copy",
        RUNS,
        warm_free_memory,
    )
    print(f"\nCompressing 512 MiB of noise takes {ours / theirs:.2f} of the time of `cp`.")


if __name__ == "__main__":
    main()
