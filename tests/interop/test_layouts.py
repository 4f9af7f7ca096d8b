"""Layouts against torch, oneDNN and NumPy."""

import numpy as np
import pytest
import torch


@pytest.mark.parametrize("shape", [(2, 3, 5, 7), (1, 64, 9, 9), (3, 1, 4, 2), (2, 5, 3, 4, 6)])
def test_channels_last_is_torchs_storage(sh, shape):
    x = torch.randn(shape, generator=torch.Generator().manual_seed(1))
    np.save("x.npy", x.numpy())
    layout = torch.channels_last if len(shape) == 4 else torch.channels_last_3d
    y = torch.empty(shape, memory_format=layout).copy_(x)
    sh("tensorctl repack x.npy --to channels-last -o y.tensor")
    assert sh("tensorctl repack x.npy --to channels-last --format raw") == bytes(
        y.untyped_storage()
    )
    assert sh.json("tensorctl inspect y.tensor --json")[0]["strides"] == list(y.stride())


ONEDNN_TAGS = {
    (37, 21): ["ba", "AB16b16a", "BA16a16b", "AB8a2b"],
    (5, 19, 7): ["aBc4b", "aBc16b", "ABc8b16a2b", "Acb8a"],
    (19, 21, 3, 5): [
        "acdb",
        "aBcd4b",
        "aBcd8b",
        "aBcd16b",
        "aBcd32b",
        "Abcd16a",
        "ABcd16b16a",
        "ABcd4b16a4b",
        "ABcd8a16b2a",
        "BAcd16a16b",
        "Acdb16a",
    ],
    (2, 17, 18, 2, 3): ["aBcde32b", "aBCde16c16b", "aBCde4c16b4c", "aBdec8b"],
}


@pytest.mark.parametrize("shape", ONEDNN_TAGS)
def test_blocked_tags_equal_onednn_reorders(sh, shape):
    x = np.random.default_rng(2).standard_normal(shape, dtype=np.float32)
    np.save("x.npy", x)
    extents = " ".join(map(str, shape))
    tags = ONEDNN_TAGS[shape]
    stored = {tag: sh(f"onednn_reorder {tag} {extents}", x.tobytes()) for tag in tags}
    for tag, other in zip(tags, tags[1:] + tags[:1], strict=True):
        assert sh(f"tensorctl repack x.npy --to {tag} --format raw") == stored[tag], tag
        onward = (
            f"tensorctl repack --in-format raw --in-dtype f32 --from {tag} "
            f"--logical-shape {extents.replace(' ', ',')} --to {other} --format raw"
        )
        assert sh(onward, stored[tag]) == stored[other], (tag, other)


@pytest.mark.parametrize(
    "index", ["0", "-1,::2", "...,1", ":,None,::-1,2:100", "1:1", "1,2,3", "-9:9:4,...,-1:0:-2"]
)
def test_slices_equal_numpys(sh, index):
    x = np.arange(5 * 6 * 7, dtype=np.int16).reshape(5, 6, 7)
    np.save("x.npy", x)
    sh(f"tensorctl repack x.npy --to CbA3a4c | tensorctl convert --slice='{index}' -o y.npy")
    np.testing.assert_array_equal(np.load("y.npy"), eval(f"x[{index}]"), strict=True)


def test_a_pipeline_prints_what_argwhere_gives(sh):
    rng = np.random.default_rng(3)
    x = rng.standard_normal((2, 19, 90, 110), dtype=np.float32)
    x[rng.random(x.shape) < 0.97] = -0.0
    np.save("x.npy", x)
    text = sh(
        "tensorctl repack x.npy --to nChw8c | tensorctl convert --dtype bf16 | tensorctl nonzero"
    )
    assert text.decode() == "".join("\t".join(map(str, row)) + "\n" for row in np.argwhere(x))
    sh("tensorctl nonzero x.npy -o i.npy")
    np.testing.assert_array_equal(np.load("i.npy"), np.argwhere(x), strict=True)
