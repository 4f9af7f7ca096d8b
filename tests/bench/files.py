"""Grouping many small files with few descriptors, beside xargs cat."""

import io
import json
import os
from pathlib import Path

import numpy as np
from harness import compare, print_head, print_machine, print_row, require

DTYPES = ["float32", "float16", "int64", "uint8"]


def make_files(folder, count):
    contents = []
    for dtype in DTYPES:
        np.save(buffer := io.BytesIO(), np.zeros(16, dtype))
        contents.append(buffer.getvalue())
    Path(folder).mkdir()
    for i in range(count):
        Path(folder, f"{i}.npy").write_bytes(contents[i % len(DTYPES)])
    Path(f"{folder}.list").write_text("".join(f"{folder}/{i}.npy\n" for i in range(count)))
    os.sync()


def main():
    print_machine()
    print_head("`group --json` under `ulimit -n 64`", "ms", "`xargs cat` ms", "ratio")
    for count in (10_000, 100_000):
        folder = f"files{count}"
        make_files(folder, count)
        for label, inputs in (("a folder", folder), ("a list", f"--files-from {folder}.list")):
            command = f"ulimit -n 64; tensorctl group --json {inputs} > groups"
            ours, theirs = compare(
                command, "groups", f"xargs cat < {folder}.list > /dev/null", None, 5
            )
            groups = map(json.loads, Path("groups").read_text().splitlines())
            counts = {g["dtype"]: g["count"] for g in groups}
            require(counts == dict.fromkeys(DTYPES, count // 4), command)
            print_row(
                f"{count:,} files, from {label}",
                f"{ours * 1e3:.0f}",
                f"{theirs * 1e3:.0f}",
                f"{ours / theirs:.2f}",
            )


if __name__ == "__main__":
    main()
