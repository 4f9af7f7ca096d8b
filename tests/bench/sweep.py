"""Looks for cliffs: seeded random shapes, layouts and dtypes, each beside cp of its larger side.

Arguments: how many cases, and the first seed. Results are checked at random places with the index
formula. Every case over the goal is printed as a command.
"""

import math
import statistics
import string
import sys
from dataclasses import dataclass
from pathlib import Path

import ml_dtypes
import numpy as np
from harness import compare, print_head, print_machine, print_row, remove, require

GOAL = 2.5
BYTES = 256 << 20
PERIOD = 1_000_003  # of the input's values; a prime, so that it lines up with no axis
PACKED_BITS = {"int4": 4, "uint4": 4, "float4_e2m1fn": 4, "int2": 2, "uint2": 2}
COMMON = ["float32", "float16", "bfloat16", "uint8", "int8"]
RARE = [
    *["bool", "int16", "uint16", "int32", "uint32", "int64", "uint64", "float64"],
    *["float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz", "float8_e5m2fnuz", "float8_e8m0fnu"],
    *["complex64", "complex128", *PACKED_BITS],
]


@dataclass
class Side:
    """The input or the output."""

    dtype: str
    order: list
    blocks: list  # of (axis, size), at most one for an axis

    def tag(self):
        letters, blocked = string.ascii_lowercase, dict(self.blocks)
        outer = [letters[a].upper() if a in blocked else letters[a] for a in self.order]
        return "".join(outer + [f"{size}{letters[axis]}" for axis, size in self.blocks])

    def physical_shape(self, shape):
        sizes = dict(self.blocks)
        return [-(-shape[a] // sizes.get(a, 1)) for a in self.order] + list(sizes.values())

    def positions(self, shape, index):
        sizes = dict(self.blocks)
        digits = [index[a] // sizes.get(a, 1) for a in self.order]
        digits += [index[axis] % size for axis, size in self.blocks]
        return np.ravel_multi_index(digits, self.physical_shape(shape))

    def nbytes(self, shape):
        return -(-math.prod(self.physical_shape(shape)) * bits_of(self.dtype) // 8)


def numpy_dtype(name):
    return np.dtype(getattr(ml_dtypes, name, name))


def bits_of(name):
    return PACKED_BITS.get(name, 8 * numpy_dtype(name).itemsize)


def random_dtype(rng):
    return str(rng.choice(COMMON if rng.random() < 0.6 else RARE))


def random_side(rng, dtype, rank, plain):
    if plain:
        return Side(dtype, list(range(rank)), [])
    axes = rng.permutation(rank)[: rng.choice([0, 0, 1, 2])].tolist()
    blocks = [(axis, int(rng.choice([2, 4, 8, 16, 32]))) for axis in axes]
    return Side(dtype, rng.permutation(rank).tolist(), blocks)


def random_case(rng):
    rank = int(rng.integers(2, 7))
    source = random_side(rng, random_dtype(rng), rank, rng.random() < 0.5)
    dtype = source.dtype if rng.random() < 0.5 else random_dtype(rng)
    target = random_side(rng, dtype, rank, rng.random() < 0.15)
    elements = 8 * BYTES / max(bits_of(source.dtype), bits_of(dtype))
    # Uneven shares give thin axes as well as square ones, and some extents are powers of two.
    shape = [max(2, round(elements**share)) for share in rng.dirichlet(np.ones(rank))]
    shape = [2 ** round(math.log2(n)) if rng.random() < 0.25 else n for n in shape]
    for _ in range(rank):
        longest = int(np.argmax(shape))
        size = max(source.nbytes(shape), target.nbytes(shape))
        shape[longest] = max(2, round(shape[longest] * BYTES / size))
    return shape, source, target


def shared_values(*dtypes):
    """Numbers that all the dtypes hold exactly, so that a cast must keep them."""
    values = np.array([0, 1, 2, 3, 4, 6], np.float32)
    for dtype in dtypes:
        with np.errstate(invalid="ignore"):
            values = values[values.astype(numpy_dtype(dtype)).astype(np.complex64) == values]
    return values


def write_input(values, side, shape):
    codes = np.tile(values, 4).astype(numpy_dtype(side.dtype)).view(np.uint8)
    if bits := PACKED_BITS.get(side.dtype):
        codes = sum(codes[k :: 8 // bits] << (k * bits) for k in range(8 // bits))
    np.resize(codes, side.nbytes(shape)).tofile("in.raw")


def values_at(path, side, positions):
    if bits := PACKED_BITS.get(side.dtype):
        holders = np.memmap(path, np.uint8, "r")[positions * bits // 8]
        codes = (holders >> (positions * bits % 8)) & (2**bits - 1)
        return codes.astype(np.uint8).view(numpy_dtype(side.dtype))
    return np.memmap(path, numpy_dtype(side.dtype), "r")[positions]


def measure(seed):
    rng = np.random.default_rng(seed)
    shape, source, target = random_case(rng)
    values = rng.choice(shared_values(source.dtype, target.dtype), PERIOD)
    write_input(values, source, shape)
    larger = "in.raw"
    if target.nbytes(shape) > source.nbytes(shape):
        np.ones(target.nbytes(shape), np.uint8).tofile(larger := "larger")
    arguments = (
        f"--in-dtype {source.dtype} --logical-shape {','.join(map(str, shape))} "
        f"--from {source.tag()} --to {target.tag()} --dtype {target.dtype}"
    )
    command = f"tensorctl -q repack in.raw {arguments} --cast-all -o out.raw"
    ours, theirs = compare(command, "out.raw", f"cp --reflink=never {larger} copy", "copy", 3)

    index = [rng.integers(0, n, 10_000) for n in shape]
    found = values_at("out.raw", target, target.positions(shape, index)).astype(np.complex64)
    require(np.array_equal(found, values[source.positions(shape, index) % PERIOD]), command)
    require(Path("out.raw").stat().st_size == target.nbytes(shape), command)
    for path in ("in.raw", "out.raw", "larger"):
        remove(path)
    return arguments, ours / theirs


def main():
    count = int(sys.argv[1]) if sys.argv[1:] else 100
    first = int(sys.argv[2]) if sys.argv[2:] else 0
    print_machine()
    print_head("seed", f"`repack` over {GOAL} x `cp`", "ratio")
    ratios = []
    for seed in range(first, first + count):
        arguments, ratio = measure(seed)
        ratios.append(ratio)
        if ratio > GOAL:
            print_row(seed, f"`{arguments}`", f"{ratio:.2f}")
    over = sum(ratio > GOAL for ratio in ratios)
    print(
        f"\n{count} cases: median {statistics.median(ratios):.2f} x cp, "
        f"worst {max(ratios):.2f}, {over} over {GOAL}"
    )


if __name__ == "__main__":
    main()
