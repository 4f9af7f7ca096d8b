"""Statistics, diff and check, against NumPy in float64."""

from fractions import Fraction
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import torch

REALS = [
    "bool",
    "int8",
    "uint8",
    "int16",
    "int32",
    "uint32",
    "int64",
    "float16",
    "float32",
    "float64",
]
REALS += [ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2]
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def save(name, array):
    header = f'{{"dtype":"{array.dtype.name}","shape":{list(array.shape)}}}\n'
    Path(name).write_bytes(header.encode() + array.tobytes())


def stats_of(sh, array):
    """Also checks that the threads, a pipe and compression make no difference."""
    save("x", array)
    scripts = [f"tensorctl inspect x --stats --json --threads {n}" for n in (1, 2, 7)]
    scripts.append("tensorctl convert x -z | TMPDIR=/missing tensorctl inspect --stats --json")
    first, *others = [sh.json(script)[0]["stats"] for script in scripts]
    assert all(other == first for other in others)
    return first


def check_stats(sh, array):
    wide = array.astype(np.complex128 if array.dtype.kind == "c" else np.float64)
    finite = wide[np.isfinite(wide)]
    finite = np.abs(finite) if array.dtype.kind == "c" else finite
    expected = {"min": finite.min(), "max": finite.max(), "mean": finite.mean()}
    expected |= {"std": finite.std(), "nan": np.isnan(wide).sum(), "zero": (wide == 0).sum()}
    expected["inf"] = (np.isinf(wide) & ~np.isnan(wide)).sum()
    assert stats_of(sh, array) == pytest.approx(expected, rel=1e-9, abs=0)


@pytest.mark.parametrize("dtype", [*REALS, "complex64", "complex128"])
@pytest.mark.parametrize("count", [1, 17, 700_001])
def test_statistics(sh, dtype, count):
    rng = np.random.default_rng(count)
    values = np.abs(rng.normal(3, 20, count)) - (0 if "uint" in str(dtype) else 9)
    if "complex" in str(dtype):
        values = values + 1j * rng.normal(size=count)
    if count > 1 and np.dtype(dtype).kind not in "biu":
        values[rng.integers(1, count, 6)] = [np.nan, np.inf, -np.inf, 0, -0.0, np.nan]
    check_stats(sh, values.astype(dtype))


@pytest.mark.parametrize(
    ("dtype", "mean", "spread"), [("float32", 1e6, 0.1), ("float64", 1e9, 1e-3)]
)
def test_a_mean_that_dwarfs_the_spread(sh, dtype, mean, spread):
    values = np.random.default_rng(1).normal(mean, spread, 1_000_000).astype(dtype)
    exact = (values.astype(np.float64) - mean).std()
    assert stats_of(sh, values)["std"] == pytest.approx(exact, rel=1e-9)


@pytest.mark.parametrize("unit", [2.0**1020, 2.0**-1000])
def test_squares_that_float64_cannot_hold(sh, unit):
    values = np.random.default_rng(1).normal(1, 2, 10_000)
    values[:5000] = 0
    stats = stats_of(sh, values * unit)
    assert stats["std"] / unit == pytest.approx(values.std(), rel=1e-9)
    assert stats["mean"] / unit == pytest.approx(values.mean(), rel=1e-9)


def test_extremes_of_64_bit_integers_are_exact(sh):
    for array in [np.array([-(2**63) + 1, 2**63 - 2]), np.array([2**64 - 3, 2**53 + 1], "uint64")]:
        stats = stats_of(sh, array)
        assert (stats["min"], stats["max"]) == (int(array.min()), int(array.max()))


@pytest.mark.parametrize("dtype", [*REALS, "complex64"])
@pytest.mark.parametrize("layout", ["abc", "cab", "aBc8b"])
def test_diff(sh, dtype, layout):
    rng = np.random.default_rng(3)
    expected = np.abs(rng.normal(0, 30, (70, 61, 53))).astype(np.float32)
    actual = expected.astype(dtype)
    if np.dtype(dtype).kind not in "biu":
        expected[60, 1, 2], actual[61, 0, 0] = np.nan, np.nan
        expected[62, 1, 1] = actual[62, 1, 1] = np.nan
    save("a", actual)
    save("b", expected)
    sh(f"tensorctl repack -q a --to {layout} -o a.tensor")

    a, b = actual.astype(np.complex128), expected.astype(np.complex128)
    both = np.isfinite(a) & np.isfinite(b)
    gaps = np.abs(a - b)[both]
    # The first 60 rows have no NaN. One that has no match leaves the whole without a cosine.
    rows = 70 if both.all() else 60
    x, y = a[:rows], b[:rows]
    cosine = np.vdot(x, y).real / np.linalg.norm(x) / np.linalg.norm(y)
    [finite] = sh.json(f"tensorctl diff a.tensor b --slice :{rows} --json || test $? = 1")
    assert finite["cosine"] == pytest.approx(cosine, rel=1e-9)
    for atol, rtol in [(0, 0), (0.01, 0.003)]:
        wrong = np.argwhere(~np.isclose(a, b, rtol, atol, equal_nan=True))
        script = f"tensorctl diff a.tensor b --atol {atol} --rtol {rtol} --json || test $? = 1"
        [found] = sh.json(script)
        assert [found] == sh.json(script.replace("--json", "--json --threads 5"))
        assert (found["status"], found["mismatches"]) == ("differs", len(wrong))
        assert found["first_index"] == list(wrong[0])
        assert found["max_abs"] == pytest.approx(gaps.max(), rel=1e-9)
        assert found["rmse"] == pytest.approx(np.sqrt(np.mean(gaps**2)), rel=1e-9)
        assert found["cosine"] == (pytest.approx(cosine, rel=1e-9) if both.all() else None)


def test_diff_of_numbers_that_float64_would_confuse(sh):
    pairs = [(2**53 + 1, "int64", 2**53, "int64"), (2**53 + 1, "int64", 2**53, "float64")]
    pairs += [(2**64 - 1, "uint64", 2**64 - 2, "uint64"), (-1, "int64", 2**63, "uint64")]
    pairs += [(1e-300, "float64", 3e-300, "float64"), (1e300, "float64", -1e300, "float64")]
    for a, a_type, b, b_type in pairs:
        save("a", np.array([a], a_type))
        save("b", np.array([b], b_type))
        [found] = sh.json("tensorctl diff a b --json || test $? = 1")
        gap = float(abs(Fraction(a) - Fraction(b)))
        assert (found["status"], found["max_abs"], found["rmse"]) == ("differs", gap, gap)


def test_check_verifies_a_storage_that_only_views_reach(sh):
    flat = torch.full((50_000,), 1.5)
    torch.save({"a": flat[:20_000], "b": flat[20_000:]}, "m.pt")
    sh("tensorctl check m.pt")
    data = bytearray(Path("m.pt").read_bytes())
    data[150_000] ^= 1
    Path("m.pt").write_bytes(data)
    result = sh.run("tensorctl check m.pt")
    assert result.returncode == 1
    assert b"checksum mismatch" in result.stdout
