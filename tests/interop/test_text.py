"""Text both ways with NumPy and Python's json."""

import json
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

INTEGERS = ["int8", "uint8", "int16", "uint32", "int64", "uint64"]
FLOATS = ["float16", "float32", "float64"]
COMPLEX = ["complex64", "complex128"]
NARROW = ["bfloat16", "float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz", "float8_e8m0fnu"]


def sample(dtype, shape):
    """Random bit patterns, without NaNs, whose payloads text does not keep."""
    rng = np.random.default_rng(0)
    if dtype == "bool":
        return rng.random(shape) < 0.5
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    array = np.frombuffer(rng.bytes(size), dtype).reshape(shape).copy()
    with np.errstate(invalid="ignore"):
        array[np.isnan(array)] = 1
    return array


def assert_same(actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert actual.tobytes() == expected.tobytes()


@pytest.mark.parametrize("delimiter", [" ", ",", ";", "\t"])
@pytest.mark.parametrize("dtype", ["int32", *FLOATS, *COMPLEX])
def test_reads_savetxt(sh, dtype, delimiter):
    array = sample(dtype, (40, 3))
    np.savetxt("x.txt", array, delimiter=delimiter, header="a b c", footer="end")
    sh(f"tensorctl convert x.txt --in-dtype {dtype} -o x.npy")
    assert_same(np.load("x.npy"), array)


@pytest.mark.parametrize(("name", "delimiter"), [("x.csv", ","), ("x.tsv", "\t")])
@pytest.mark.parametrize("dtype", ["bool", *INTEGERS, *FLOATS, *COMPLEX])
def test_loadtxt_reads_ours(sh, dtype, name, delimiter):
    array = sample(dtype, (700, 101))
    np.save("x.npy", array)
    sh(f"tensorctl convert x.npy -o {name}; tensorctl convert {name} --in-dtype {dtype} -o y.npy")
    assert_same(np.loadtxt(name, dtype, delimiter=delimiter), array)
    assert_same(np.load("y.npy"), array)


@pytest.mark.parametrize("shape", [(), (0,), (2, 0), (5,), (3, 1, 2), (7, 101, 99)])
@pytest.mark.parametrize("dtype", ["bool", "int64", "float64"])
def test_json_both_ways(sh, dtype, shape):
    array = sample(dtype, shape)
    np.save("x.npy", array)
    assert json.loads(sh("tensorctl convert x.npy --format json")) == array.tolist()
    Path("x.json").write_text(json.dumps(array.tolist(), indent=1))
    sh("tensorctl convert x.json -o y.npy")
    assert_same(np.load("y.npy"), np.array(array.tolist()))


def test_values_that_json_lacks(sh):
    Path("x.json").write_text(json.dumps([np.nan, np.inf, -np.inf]))
    assert json.loads(sh("tensorctl convert x.json --format json")) == ["nan", "inf", "-inf"]


def test_floats_are_as_short_as_pythons(sh):
    array = sample("float64", (5000,))
    np.save("x.npy", array)
    lines = sh("tensorctl convert x.npy --format csv").decode().split()
    for line, value in zip(lines, array.tolist(), strict=True):
        assert len(line.removesuffix(".0")) <= len(repr(value))


@pytest.mark.parametrize("extension", ["csv", "json"])
@pytest.mark.parametrize("name", ["float16", *NARROW])
def test_every_code_of_a_narrow_float(sh, name, extension):
    dtype = np.dtype(getattr(ml_dtypes, name, name))
    array = np.arange(256**dtype.itemsize).astype(f"u{dtype.itemsize}").view(dtype)
    array.tofile("x.raw")
    sh(f"tensorctl convert x.raw --in-dtype {name} -o x.{extension}")
    back = np.frombuffer(
        sh(f"tensorctl convert x.{extension} --in-dtype {name} --format raw"), dtype
    )
    with np.errstate(invalid="ignore"):
        is_nan = np.isnan(array)
        assert np.array_equal(np.isnan(back), is_nan)
    assert_same(back[~is_nan], array[~is_nan])
