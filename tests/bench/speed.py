"""Transforms of 512 MiB beside cp, scans beside cat, and both beside Python.

Every result is checked with NumPy. Arguments narrow the run to the rows that contain one of them.
"""

import json
import math
import os
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import safetensors.numpy
import safetensors.torch
import torch
from harness import (
    compare,
    in_this_process,
    print_head,
    print_machine,
    print_ratio,
    remove,
    require,
    seconds,
    tensor_holds,
)

RUNS = 9
CP = ("`cp`", "cp --reflink=never {} copy")
CAT = ("`cat`", "cat {} > /dev/null")


def report(label, command, output, baseline, goal, is_right):
    if sys.argv[1:] and not any(word in label for word in sys.argv[1:]):
        return
    name, theirs = baseline
    times = compare(command, output, theirs, "copy", RUNS)
    require(is_right(), command)
    print_ratio(label, name, times, goal)


def on(baseline, path):
    return baseline[0], baseline[1].format(path)


def transform(label, arguments, goal, expected):
    command = f"tensorctl -q {arguments} -o out.tensor"
    baseline = on(CP, arguments.split()[1])
    report(
        label, command, "out.tensor", baseline, goal, lambda: tensor_holds("out.tensor", expected())
    )


def casts(x):
    for dtype in map(np.dtype, (ml_dtypes.bfloat16, np.float16, ml_dtypes.float8_e4m3fn)):
        arguments = f"convert x.npy --dtype {dtype}"
        transform(f"float32 to {dtype}", arguments, 0.8, lambda dtype=dtype: x.astype(dtype))
    n, c, h, w = x.shape
    transform(
        "NCHW to nChw16c, as float16",
        "repack x.npy --to nChw16c --dtype f16",
        1.0,
        lambda: x.astype(np.float16).reshape(n, c // 16, 16, h, w).transpose(0, 1, 3, 4, 2),
    )


def copies(x):
    transform("npy to .tensor", "convert x.npy", 1.1, lambda: x)
    layers = {f"model.{i}.weight": layer for i, layer in enumerate(x.reshape(64, 2048, 1024))}
    safetensors.numpy.save_file(layers, "m.safetensors")
    os.sync()

    def holds(paths, strip):
        found = {k: v for path in paths for k, v in safetensors.numpy.load_file(path).items()}
        return all(np.array_equal(found[k.removeprefix(strip)], v) for k, v in layers.items())

    convert, cp = "tensorctl -q convert m.safetensors", on(CP, "m.safetensors")
    output = "out.safetensors"
    command = f"{convert} --strip-prefix model. -o {output}"
    report("renaming 64 tensors", command, output, cp, 1.1, lambda: holds([output], "model."))
    command = f"{convert} --max-shard-size 100MB -o out/"
    shards = lambda: Path("out").glob("*.safetensors")  # noqa: E731
    report("resharding them at 100 MB", command, "out", cp, 1.1, lambda: holds(shards(), ""))


def repacks(x):
    transform("NCHW to NHWC", "repack x.npy --to nhwc", 1.3, lambda: x.transpose(0, 2, 3, 1))
    for label, dtype, shape, order, goal in [
        ("16384 x 16384 float16, transposed", "float16", (16384, 16384), (1, 0), 1.3),
        ("11587 x 11579 float32, transposed", "float32", (11587, 11579), (1, 0), 1.6),
        ("31 x 67 x 251 x 257 float32 to NHWC", "float32", (31, 67, 251, 257), (0, 2, 3, 1), 1.6),
        ("2,000,000 x 64 float32, transposed", "float32", (2_000_000, 64), (1, 0), 1.6),
        ("3-channel bytes, CHW to HWC", "uint8", (86, 3, 1080, 1920), (0, 2, 3, 1), 1.6),
        ("3-channel bytes, HWC to CHW", "uint8", (86, 1080, 1920, 3), (0, 3, 1, 2), 1.6),
        ("rank 6, reversed", "float32", (24, 20, 28, 18, 22, 25), (5, 4, 3, 2, 1, 0), 1.6),
        ("rank 6, to 3,0,5,1,4,2", "float32", (24, 20, 28, 18, 22, 25), (3, 0, 5, 1, 4, 2), 1.6),
        ("23170 x 23170 bytes, transposed", "uint8", (23170, 23170), (1, 0), 1.6),
    ]:
        if sys.argv[1:] and not any(word in label for word in sys.argv[1:]):
            continue
        array = x.reshape(-1).view(dtype)[: math.prod(shape)].reshape(shape)
        np.save("y.npy", array)
        os.sync()
        arguments = f"repack y.npy --permute {','.join(map(str, order))}"
        transform(label, arguments, goal, lambda a=array, o=order: a.transpose(o))


def scans(x):
    def scan(label, arguments, goal, is_right):
        baseline = on(CAT, arguments.split()[1])
        report(label, f"tensorctl {arguments} > out", "out", baseline, goal, is_right)

    def text():
        return Path("out").read_text()

    def has_stats():
        found = json.loads(text())["stats"]
        return found["max"] == x.max() and math.isclose(found["std"], x.std(dtype=np.float64))

    sparse = np.where(x > 2.3263, x, 0)
    np.save("y.npy", sparse)
    os.sync()
    where = np.argwhere(sparse)
    scan("`nonzero --count`", "nonzero y.npy --count", 1.25, lambda: int(text()) == len(where))
    scan(
        "`nonzero` at 1%, as text",
        "nonzero y.npy",
        2,
        lambda: np.array_equal(np.loadtxt("out", np.int64), where),
    )
    scan(
        "`nonzero` at 1%, as npy",
        "nonzero y.npy --format npy",
        1.3,
        lambda: np.array_equal(np.load("out"), where),
    )
    scan("`inspect --stats`", "inspect x.npy --stats --json", 2, has_stats)
    np.save("y.npy", x.reshape(16384, -1))
    os.sync()
    for label, flags in [("a heat map", ""), ("`--hist`", "--hist")]:
        scan(
            f"`plot`, {label}",
            f"plot y.npy {flags} --json",
            2,
            lambda: json.loads(text())["max"] == x.max(),
        )
    scan("`check`", "check x.npy", 2, lambda: text().startswith("ok"))


def peers(x):
    safetensors.numpy.save_file({"x": x}, "x.safetensors")
    os.sync()

    def with_torch(change):
        def work():
            tensor = safetensors.torch.load_file("x.safetensors")["x"]
            safetensors.torch.save_file({"x": change(tensor)}, "copy")

        return "torch", in_this_process(work)

    def with_numpy(change):
        def work():
            with open("copy", "wb") as file:
                np.save(file, np.ascontiguousarray(change(np.load("x.npy", mmap_mode="r"))))

        return "NumPy", in_this_process(work)

    for label, arguments, goal, by_torch, by_numpy in [
        (
            "safetensors, cast to bfloat16",
            "convert --dtype bf16",
            0.45,
            lambda t: t.bfloat16(),
            lambda a: a.astype(ml_dtypes.bfloat16).view(np.uint16),
        ),
        (
            "safetensors, NCHW to NHWC",
            "repack --to nhwc",
            0.5,
            lambda t: t.permute(0, 2, 3, 1).contiguous(),
            lambda a: a.transpose(0, 2, 3, 1),
        ),
    ]:
        output = "out.safetensors"
        command = f"tensorctl -q {arguments} x.safetensors -o {output}"

        def is_right(change=by_torch, output=output):
            return torch.equal(
                safetensors.torch.load_file(output)["x"], change(torch.from_numpy(x))
            )

        report(label, command, output, with_torch(by_torch), goal, is_right)
        report(label, command, output, with_numpy(by_numpy), None, is_right)


def listing(x):
    tensors = {f"layers.{i}.weight": part for i, part in enumerate(x.reshape(1024, -1)[:1000])}
    safetensors.numpy.save_file(tensors, "m.safetensors")
    os.sync()
    Path("list.py").write_text(
        "import safetensors\n"
        "with safetensors.safe_open('m.safetensors', 'numpy') as file:\n"
        "    for name in file.keys():\n"
        "        part = file.get_slice(name)\n"
        "        print(name, part.get_dtype(), part.get_shape())\n"
    )
    report(
        "`inspect` of 1,000 tensors",
        "tensorctl inspect m.safetensors > out",
        "out",
        ("Python", f"{sys.executable} list.py > copy"),
        0.125,
        lambda: (
            [row.split()[0] for row in Path("out").read_text().splitlines()[1:-1]] == [*tensors]
        ),
    )


def pipes(x):
    pipeline = "cat x.npy | tensorctl convert --dtype bf16 | cat"

    def is_right():
        compare(f"{pipeline} > out", "out", "true", None, 1)
        return tensor_holds("out", x.astype(ml_dtypes.bfloat16))

    baseline = ("three `cat`s", "cat x.npy | cat | cat > /dev/null")
    report("a cast between two `cat`s", f"{pipeline} > /dev/null", None, baseline, None, is_right)


def ranges(x):
    seconds(
        "tensorctl convert x.npy --format raw | tensorctl convert --in-dtype f32 "
        "--in-shape 32768,4096 -z -o z.tensor"
    )
    os.sync()
    report(
        "ten rows of a compressed tensor",
        "TMPDIR=/nowhere tensorctl convert z.tensor --slice 20000:20010 -o out.tensor",
        "out.tensor",
        ("`check`", "tensorctl check z.tensor > /dev/null"),
        0.1,
        lambda: tensor_holds("out.tensor", x.reshape(32768, 4096)[20000:20010]),
    )
    remove("z.tensor")


def start_up(x):
    np.save("tiny.npy", x[0, 0, 0, :4])
    loop = "for i in {{1..200}}; do {}; done > {}"
    report(
        "`inspect` of a tiny file, 200 times",
        loop.format("tensorctl inspect tiny.npy", "out"),
        "out",
        ("`zstd --version`", loop.format("zstd --version", "copy")),
        2.5,
        lambda: Path("out").read_text().count("1 tensor, 4 elements") == 200,
    )


def main():
    x = np.random.default_rng(0).standard_normal((32, 64, 256, 256), dtype=np.float32)
    np.save("x.npy", x)
    os.sync()
    print_machine()
    print_head("work", "ms", "baseline", "its ms", "ratio", "goal")
    for section in (casts, copies, repacks, scans, peers, listing, pipes, ranges, start_up):
        section(x)


if __name__ == "__main__":
    main()
