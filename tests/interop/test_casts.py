"""Casts against ml_dtypes and NumPy."""

import ml_dtypes
import numpy as np
import pytest

NARROW = [
    "bfloat16",
    "float16",
    "float8_e4m3fn",
    "float8_e4m3fnuz",
    "float8_e5m2",
    "float8_e5m2fnuz",
    "float8_e8m0fnu",
    "float4_e2m1fn",
]
PACKED = {"float4_e2m1fn": 4, "int4": 4, "uint4": 4, "int2": 2, "uint2": 2}
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def dtype(name):
    return np.dtype(getattr(ml_dtypes, name, name))


def every_pattern(name):
    size = dtype(name).itemsize
    return np.arange(2 ** PACKED.get(name, 8 * size), dtype=f"u{size}").view(dtype(name))


def cast(sh, values, target):
    np.save("in.npy", values)
    data = sh(
        f"tensorctl convert in.npy --in-dtype {values.dtype.name} --dtype {target} "
        "--overflow allow --format raw"
    )
    if bits := PACKED.get(target):
        codes = np.frombuffer(data, np.uint8)[:, None] >> np.arange(0, 8, bits, dtype=np.uint8)
        data = (codes.ravel()[: values.size] & (2**bits - 1)).tobytes()
    return np.frombuffer(data, dtype(target))


def assert_same_bits(actual, expected):
    """NaN is compared by class, since ml_dtypes keeps its sign."""
    nan = np.isnan(expected.astype(np.float64))
    np.testing.assert_array_equal(np.isnan(actual.astype(np.float64)), nan)
    bits = f"u{expected.itemsize}"
    np.testing.assert_array_equal(actual.view(bits)[~nan], expected.view(bits)[~nan])


@pytest.mark.parametrize("target", ["float32", "float64"])
@pytest.mark.parametrize(
    "source", [*NARROW, "int4", "uint4", "int2", "uint2", "int8", "uint8", "int16", "uint16"]
)
def test_every_pattern_widens(sh, source, target):
    values = every_pattern(source)
    assert_same_bits(cast(sh, values, target), values.astype(target))


def boundaries(name):
    """Each value, each tie between two, the tie past the highest, and their float32 neighbours."""
    values = every_pattern(name).astype(np.float64)
    values = np.unique(np.abs(values[np.isfinite(values)]))
    past = values[-1] + (values[-1] - values[-2]) * np.array([0.5, 1, 2])
    points = np.concatenate(
        [values, (values[:-1] + values[1:]) / 2, past, values[:1] / 2, [np.inf]]
    )
    bits = points.astype(np.float32).view(np.uint32)
    near = np.concatenate([bits, bits + 1, bits + 2, bits[bits > 0] - 1]).view(np.float32)
    return np.concatenate([near, -near])


def without_nan_for_float4(values, target):
    # ml_dtypes gives a zero of the opposite sign; tests/unit/cast_test.cpp holds our +0.
    return values[~np.isnan(values.astype(np.float32))] if target == "float4_e2m1fn" else values


@pytest.mark.parametrize("source", ["float32", "float64"])
@pytest.mark.parametrize("target", NARROW)
def test_narrowing_around_every_boundary(sh, source, target):
    values = without_nan_for_float4(boundaries(target), target)
    assert_same_bits(cast(sh, values.astype(source), target), values.astype(dtype(target)))


@pytest.mark.parametrize("source", NARROW)
def test_every_pattern_to_every_other_narrow_float(sh, source):
    for target in set(NARROW) - {source}:
        values = without_nan_for_float4(every_pattern(source), target)
        assert_same_bits(cast(sh, values, target), values.astype(np.float32).astype(dtype(target)))


@pytest.mark.parametrize("target", ["float16", "float32"])
def test_float64_rounds_once_as_in_numpy(sh, target):
    rng = np.random.default_rng(1)
    size = np.dtype(target).itemsize
    low = np.frombuffer(rng.bytes(20_000 * size), target)
    ties = (low.astype(np.float64) + np.nextafter(low, np.array(np.inf, target))) / 2
    values = np.concatenate([ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf)])
    assert_same_bits(cast(sh, values, target), values.astype(target))


@pytest.mark.parametrize("source", INTEGERS)
def test_integers_wrap_and_round_as_in_numpy(sh, source):
    rng = np.random.default_rng(2)
    values = np.frombuffer(rng.bytes(40_000), source)
    values = values >> rng.integers(0, 8 * values.itemsize, values.size).astype(source)
    for target in [*INTEGERS, "bool", "float32", "float64", "int4", "uint2"]:
        assert_same_bits(cast(sh, values, target), values.astype(dtype(target)))


@pytest.mark.parametrize("target", [*INTEGERS, "int4", "uint4"])
def test_floats_truncate_as_in_numpy(sh, target):
    info = ml_dtypes.iinfo(dtype(target))
    values = np.random.default_rng(3).uniform(float(info.min), float(info.max), 5000) * 0.99
    for source in ("float32", "float64"):
        source_values = values.astype(source)
        assert_same_bits(cast(sh, source_values, target), source_values.astype(dtype(target)))
