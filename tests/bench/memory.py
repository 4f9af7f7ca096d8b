"""Works on gibibytes with 256 MiB of private memory. It needs 11 GiB of disk."""

import json
from pathlib import Path

import ml_dtypes
import numpy as np
import safetensors.numpy
from harness import print_head, print_machine, print_row, remove, require, seconds

ROWS, COLUMNS = 40960, 32768
BAND = 1024


def capped(label, arguments, is_right):
    flags = f"--threads 2 -q --in-dtype f32 --in-shape {ROWS},{COLUMNS}"
    took = seconds(f"ulimit -d 262144; tensorctl {arguments} x.raw {flags} -o out.raw", "out.raw")
    require(all(is_right(slice(row, row + BAND)) for row in range(0, ROWS, BAND)), arguments)
    print_row(label, f"{took:.1f}")


def write_experts(folder, dtype):
    """400,000 small tensors in 160 shards, named as in a mixture of experts."""
    Path(folder).mkdir()
    rng, places = np.random.default_rng(1), {}
    for layer in range(160):
        file = f"model-{layer + 1:05}-of-00160.safetensors"
        weights = rng.standard_normal((2500, 8, 8), np.float32).astype(dtype)
        tensors = {
            f"model.layers.{layer}.mlp.experts.{i // 2}.{('up', 'down')[i % 2]}_proj.weight": w
            for i, w in enumerate(weights)
        }
        safetensors.numpy.save_file(tensors, f"{folder}/{file}")
        places |= dict.fromkeys(tensors, file)
    Path(folder, "model.safetensors.index.json").write_text(json.dumps({"weight_map": places}))


def many_tensors():
    def row(label, arguments):
        timed = f"command time -f %M -o kib tensorctl -q --threads 2 {arguments} > report"
        took = seconds(f"ulimit -d 262144; {timed}")
        print_row(label, f"{took:.1f}", f"{int(Path('kib').read_text()) / 1024:.0f}")

    write_experts("f32", np.float32)
    write_experts("f16", np.float16)
    print_head("400,000 tensors in 160 shards, under the same cap", "seconds", "MiB resident")
    for output in ["--out-dir out", "-o out/ --max-shard-size 320KB"]:
        row(f"cast with `{output}`", f"convert f32 --dtype f16 {output}")
        seconds("tensorctl -q diff out f16 > report")
        remove("out")
    row("`diff`, with a row for each tensor", "diff f16 f32 --min-snr 40")
    require(Path("report").read_text().endswith("400000 close\n"), "diff")


def main():
    rng = np.random.default_rng(0)
    with Path("x.raw").open("wb") as file:
        for _ in range(ROWS // BAND):
            rng.random((BAND, COLUMNS), dtype=np.float32).tofile(file)
    x = np.memmap("x.raw", np.float32, "r", shape=(ROWS, COLUMNS))

    def is_cast(rows):
        out = np.memmap("out.raw", np.uint16, "r", shape=x.shape)
        return np.array_equal(out[rows], x[rows].astype(ml_dtypes.bfloat16).view(np.uint16))

    def is_transposed(rows):
        out = np.memmap("out.raw", np.float32, "r", shape=(COLUMNS, ROWS))
        return np.array_equal(np.array(out[:, rows]).T, x[rows])

    print_machine()
    print_head("under `ulimit -d 262144`", "seconds")
    capped("5 GiB of float32, cast to bfloat16", "convert --dtype bf16", is_cast)
    capped("the same, transposed", "repack --permute 1,0", is_transposed)
    Path("x.raw").unlink()

    # An odd multiplier shuffles the numbers below 2^28, and these bits make each a distinct float.
    ordered = np.arange(2**28, dtype=np.uint32)
    (ordered * np.uint32(2654435761) % 2**28 + 0x30000000).tofile("distinct.raw")
    command = "tensorctl unique distinct.raw --threads 2 -q --in-dtype f32 -o out.raw"
    took = seconds(f"ulimit -d 262144; {command}", "out.raw")
    require(np.array_equal(np.fromfile("out.raw", np.uint32), ordered + 0x30000000), "unique")
    print_row("`unique` of 1 GiB of distinct float32", f"{took:.1f}")
    print()
    many_tensors()


if __name__ == "__main__":
    main()
