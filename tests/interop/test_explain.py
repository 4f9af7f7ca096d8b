"""diff --explain on planted faults, and on data that has none."""

import json
import re

import numpy as np
import pytest

SHAPES = [(1, 3, 24, 20), (2, 16, 7, 7), (1, 12, 12, 3), (40, 30), (4, 9, 33), (1, 8, 3, 5, 6)]
CAUSES = ["layout", "reversed", "byte_order", "dtype", "affine"]


def activations(rng, shape):
    x = rng.standard_normal(shape)
    kinds = [
        x,
        np.maximum(x, 0),
        x * 0.01,
        x * 5 + 40,
        np.exp(2 * x) / 99,
        x * (rng.random(shape) < 0.1),
    ]
    return kinds[rng.integers(len(kinds))].astype(np.float32)


def noisy(rng, x):
    return (x * (1 + 5e-4 * rng.standard_normal(x.shape))).astype(np.float16)


def planted(rng, cause, x):
    """The dump, as the dtype that its reader takes it for."""
    half = noisy(rng, x)
    long_axes = [axis for axis, extent in enumerate(x.shape) if extent > 1]
    if cause == "layout":
        order = list(range(x.ndim))
        while [axis for axis in order if axis in long_axes] == long_axes:
            order = rng.permutation(x.ndim).tolist()
        return half.astype(np.float32).transpose(order)
    if cause == "reversed":
        return np.flip(half, rng.choice(long_axes))
    if cause == "byte_order":
        return half.astype(rng.choice(["f2", "f4"])).byteswap()
    if cause == "dtype":
        return half.view(np.int16) if rng.random() < 0.5 else half.astype("f4").view(np.uint32)
    if rng.random() < 0.5:
        return noisy(rng, (x - x.mean() * rng.integers(2)) * rng.choice([255, 1 / 7, -2, 1.5]))
    scale = np.ptp(x) / 255
    return np.clip(np.rint((half - x.min()) / scale) - 128, -128, 127).astype(np.int8)


def explanation(sh, actual, expected, flags=""):
    actual.tofile("dump.raw")
    np.save("reference.npy", expected)
    line = (
        f"tensorctl diff dump.raw reference.npy --in-dtype {actual.dtype} --explain --json {flags}"
    )
    result = sh.run(line)
    assert result.returncode == 1, result.stderr
    return json.loads(result.stdout)["explanation"]


def test_planted_faults_are_named(sh):
    rng = np.random.default_rng(0)
    named = 0
    for trial in range(400):
        cause, x = CAUSES[trial % 5], activations(rng, SHAPES[rng.integers(len(SHAPES))])
        found = explanation(sh, planted(rng, cause, x), x)
        assert found is None or found["cause"] == cause, (trial, cause, found)
        named += found is not None
    print(f"{named} of 400 were named")
    assert named >= 380


def test_unrelated_data_and_noise_have_no_cause(sh):
    rng = np.random.default_rng(1)
    for trial in range(300):
        shape = [*SHAPES, (1, 10), (2, 2), (5,)][trial % 9]
        x = activations(rng, shape) + np.float32(1e-3) * rng.random(shape, np.float32)
        softmax = np.exp(8 * rng.standard_normal((2, *shape))).astype(np.float32)
        softmax /= softmax.reshape(2, -1).sum(1).reshape(2, *[1] * len(shape))
        broken = x.copy()
        broken.flat[: x.size // 4] = 7
        for actual, expected in [
            (rng.permutation(x.ravel()) if x.size > 10 else rng.random(shape, np.float32), x),
            (noisy(rng, x), x),
            (broken, x),
            *([softmax] if x.size >= 10 else []),
        ]:
            assert explanation(sh, actual, expected) is None, trial


@pytest.mark.parametrize(
    "fault",
    [
        lambda x: x.transpose(0, 2, 3, 1),
        lambda x: x.reshape(2, 5, 7, 3).transpose(0, 3, 1, 2),
        lambda x: np.pad(x, [(0, 0), (0, 1), (0, 0), (0, 0)]).transpose(0, 2, 3, 1),
        lambda x: x[:, ::-1],
        lambda x: x[..., ::-1, ::-1],
        lambda x: (x - 0.45) / 0.225,
    ],
)
def test_the_advice_undoes_the_fault(sh, fault):
    x = np.random.default_rng(2).random((2, 3, 5, 7), np.float32)
    detail = explanation(sh, fault(x), x, "--atol 1e-5")["detail"]
    if flags := re.search(r"--from \w+", detail):
        sh(f"tensorctl diff dump.raw reference.npy --in-dtype f32 {flags[0]}")
    else:
        command = re.search(r"eval '.*'", detail)[0]
        sh(
            f"tensorctl {command} dump.raw --in-dtype f32 --in-shape 2,3,5,7 "
            "| tensorctl diff - reference.npy --atol 1e-5"
        )


@pytest.mark.parametrize("axis", range(3))
def test_the_advice_removes_an_axis_padded_in_place(sh, axis):
    x = np.random.default_rng(3).random((2, 3, 5, 7), np.float32)
    padded = np.pad(x, [(0, 8 - n if i == axis else 0) for i, n in enumerate(x.shape)])
    flags = re.findall(r"--[\w-]+ [\d:,]*\d", explanation(sh, padded, x)["detail"])
    sh(f"tensorctl diff dump.raw reference.npy --in-dtype f32 {' '.join(flags)}")


def test_clipped_codes_are_explained_and_shuffled_ones_are_not(sh):
    rng = np.random.default_rng(4)
    for shape in SHAPES:
        x = rng.standard_normal(shape).astype(np.float32)
        for scale in [0.015, 0.01, 0.007]:
            codes = np.clip(np.rint(x / scale) - 5, -128, 127).astype(np.int8)
            detail = explanation(sh, codes, x)["detail"]
            assert f"scale {scale} and the zero point -5" in detail
            assert f"outside {-123 * scale:g} to {132 * scale:g} were clipped" in detail
            assert explanation(sh, rng.permutation(codes.ravel()), x) is None
        peak = x.copy()
        peak.flat[0] = 1e4
        unrelated = rng.integers(-128, 128, shape, np.int8)
        unrelated.flat[0] = 127
        assert explanation(sh, unrelated, peak) is None
