"""nonzero, unique, masked-select and group against torch and NumPy, on seeded random inputs."""

import operator

import ml_dtypes
import numpy as np
import pytest
import torch
from torch.utils._foreach_utils import _group_tensors_by_device_and_dtype

DTYPES = ["bool", "uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64"]
SHAPES = [(), (0,), (1,), (70,), (3, 0, 2), (5, 9), (2, 3, 4, 5), (3, 400, 500)]

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def random_array(rng, dtype, shape):
    values = np.round(rng.standard_normal(shape) * 4, 1) * (rng.random(shape) < 0.6)
    if np.dtype(dtype).kind in "fc":
        special = rng.choice([np.nan, -np.nan, np.inf, -np.inf, -0.0], shape)
        values = np.where(rng.random(shape) < 0.1, special, values)
    array = np.asarray(values).astype(dtype)
    if array.dtype.kind == "c":
        array.imag = random_array(rng, "float32", shape)
    return array


def results(sh, command):
    sh(f"{command} -f -o out.npz")
    return list(np.load("out.npz").values())


def assert_equal(found, expected):
    assert len(found) == len(expected)
    for a, b in zip(found, expected, strict=True):
        np.testing.assert_array_equal(a, np.asarray(b), strict=True)


@pytest.mark.parametrize("dtype", [*DTYPES, "complex64", "complex128"])
def test_nonzero(sh, dtype):
    rng = np.random.default_rng(1)
    for shape in SHAPES:
        x = torch.from_numpy(random_array(rng, dtype, shape))
        np.save("x.npy", x.numpy())
        sh("tensorctl repack x.npy -f --to column-major -o x.tensor")
        command = "tensorctl nonzero x.tensor"
        assert_equal(results(sh, command), [torch.nonzero(x)])
        assert_equal(results(sh, f"{command} --as-tuple"), torch.nonzero(x, as_tuple=True))
        assert_equal(results(sh, f"{command} --limit 9"), [torch.nonzero(x)[:9]])
        for size in (0, 5, "bound"):
            expected = torch.nonzero_static(
                x, size=x.numel() if size == "bound" else size, fill_value=-7
            )
            assert_equal(results(sh, f"{command} --size {size} --fill -7"), [expected])


OPERATORS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}


@pytest.mark.parametrize("dtype", [*DTYPES[1:], "complex64"])
def test_where(sh, dtype):
    x = random_array(np.random.default_rng(2), dtype, (40, 50))
    np.save("x.npy", x)
    masks = {"nan": np.isnan(x), "inf": np.isinf(x), "nonfinite": ~np.isfinite(x)}
    for symbol, compare in OPERATORS.items():
        for threshold in (0, 0.3, -2, 1e5):
            masks[f"abs{symbol}{threshold}"] = compare(np.abs(x), threshold)
            if x.dtype.kind != "c" or symbol in ("==", "!="):
                masks[f"{symbol}{threshold}"] = compare(x, threshold)
    for where, mask in masks.items():
        found = results(sh, f"tensorctl nonzero x.npy --where '{where}'")[0]
        np.testing.assert_array_equal(found, np.argwhere(mask), err_msg=where)


@pytest.mark.parametrize("dtype", [*DTYPES, "uint32", "uint64"])
def test_unique(sh, dtype):
    rng = np.random.default_rng(3)
    inputs = [random_array(rng, dtype, shape) for shape in SHAPES]
    if np.dtype(dtype).itemsize >= 4:
        # Several sorted runs, and one value that alone fills more than a run.
        wide = np.frombuffer(rng.bytes(12_000_000), dtype)
        inputs.append(
            rng.permutation(np.concatenate([wide, wide[:5000], np.full(1_200_000, 3, dtype)]))
        )
    for x in inputs:
        np.save("x.npy", x)
        # NumPy's AVX-512 sort of float16 misplaces infinities among NaNs, so it gets float32.
        values, counts = np.unique(x.astype("f4") if dtype == "float16" else x, return_counts=True)
        values = values.astype(dtype)
        assert_equal(results(sh, "tensorctl unique x.npy"), [values])
        assert_equal(results(sh, "tensorctl unique x.npy --counts"), [values, counts])


@pytest.mark.parametrize(
    "name",
    ["bfloat16", "float8_e4m3fn", "float8_e5m2fnuz", "float8_e8m0fnu", "float4_e2m1fn", "int4"],
)
def test_narrow_dtypes_agree_with_their_widened_values(sh, name):
    dtype = np.dtype(getattr(ml_dtypes, name))
    bits = 4 if "4_e2" in name or name == "int4" else 8 * dtype.itemsize
    x = np.arange(2**bits, dtype=f"u{dtype.itemsize}").repeat(2).view(dtype)
    np.save("x.npy", x)
    wide = x.astype(np.float64)
    source = f"x.npy --in-dtype {name}"
    command = f"tensorctl unique {source} --counts"
    rows = np.array([line.split() for line in sh(command).decode().splitlines()], np.float64)
    values, counts = np.unique(wide, return_counts=True)
    assert_equal(
        [rows[:, 0].astype(dtype).astype(np.float64), rows[:, 1].astype(np.int64)], [values, counts]
    )
    for where, mask in {
        "!=0": wide != 0,
        "nan": np.isnan(wide),
        "abs<=2": np.abs(wide) <= 2,
        ">-1": wide > -1,
    }.items():
        assert_equal(
            results(sh, f"tensorctl nonzero {source} --where '{where}'"), [np.argwhere(mask)]
        )


@pytest.mark.parametrize(
    ("shape", "mask_shape"),
    [
        ((), ()),
        ((), (5,)),
        ((4, 5), ()),
        ((0, 3), (3,)),
        ((4, 1, 6), (5, 1)),
        ((3, 500, 400), (500, 400)),
    ],
)
def test_masked_select(sh, shape, mask_shape):
    rng = np.random.default_rng(4)
    for dtype in ("uint8", "float16", "float32", "complex128"):
        x, mask = random_array(rng, dtype, shape), random_array(rng, "bool", mask_shape)
        np.save("x.npy", x.copy(order="F"))
        np.save("mask.npy", mask)
        expected = torch.masked_select(torch.from_numpy(x), torch.from_numpy(mask))
        assert_equal(results(sh, "tensorctl masked-select x.npy mask.npy"), [expected])


@pytest.mark.parametrize("seed", range(40))
def test_group_agrees_with_torchs_own_function(sh, seed):
    """The meta device stands in for a GPU: grouping looks only at labels."""
    rng = np.random.default_rng(seed)
    dtypes = [torch.float16, torch.bfloat16, torch.float32, torch.float64, torch.int32]

    def random_tensor():
        shape = [(), (0,), (2,)][rng.integers(3)]
        return torch.zeros(shape, dtype=dtypes[rng.integers(5)], device=rng.choice(["cpu", "meta"]))

    def companion(leader):
        return [None, random_tensor(), leader.clone(), leader.clone()][rng.integers(4)]

    leaders = [random_tensor() for _ in range(rng.integers(1, 9))]
    followers = [leaders[0].clone()] + [companion(leader) for leader in leaders[1:]]
    for name, tensors in (("a.pt", leaders), ("b.pt", followers)):
        torch.save({str(i): t for i, t in enumerate(tensors) if t is not None}, name)
    command = "tensorctl group a.pt --with b.pt --json"
    try:
        expected = _group_tensors_by_device_and_dtype([leaders, followers], with_indices=True)
    except RuntimeError:
        assert sh.run(command).returncode == 1
        return
    assert {
        (group["device"], f"torch.{group['dtype']}"): (
            group["indices"],
            [m is None for m in group["with"][0]],
        )
        for group in sh.json(command)
    } == {
        (str(device), str(dtype)): (indices, [m is None for m in lists[1]])
        for (device, dtype), (lists, indices) in expected.items()
    }
