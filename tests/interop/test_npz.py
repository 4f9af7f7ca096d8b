"""npz archives, both ways with NumPy, and zip64 at its real sizes."""

import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch


def arrays():
    rng = np.random.default_rng(1)
    return {
        "large": rng.integers(0, 9, (700, 900)).astype(">i4"),
        "sub/fortran é": np.asfortranarray(rng.random((3, 4))),
        "scalar": np.float16(2),
        "empty": np.zeros((0, 2)),
        "text": np.array(["a", "bc"]),
    }


def assert_holds(path, expected):
    assert zipfile.ZipFile(path).testzip() is None
    loaded = np.load(path)
    assert list(loaded) == list(expected)
    for name, array in expected.items():
        np.testing.assert_array_equal(loaded[name], array)
        assert loaded[name].dtype == array.dtype.newbyteorder("=")


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("flag", ["", "-z"])
def test_both_ways(sh, save, flag):
    save("a.npz", **arrays())
    sh(f"tensorctl convert a.npz {flag} -o b.npz")
    assert_holds("b.npz", arrays())
    assert (Path("b.npz").stat().st_size < 1_000_000) == (flag == "-z")
    assert sh(f"cat b.npz | tensorctl convert {flag} --format npz") == Path("b.npz").read_bytes()
    sh("tensorctl repack a.npz -t large --permute 1,0 -o t.npy")
    np.testing.assert_array_equal(np.load("t.npy"), arrays()["large"].T)


def test_data_descriptors_and_a_comment(sh):
    script = "import sys, numpy; numpy.savez_compressed(sys.stdout.buffer, x=numpy.arange(3))"
    piped = subprocess.check_output([sys.executable, "-c", script])
    comment = b"PK\5\6 is not the end record " * 3
    Path("a.npz").write_bytes(piped[:-2] + len(comment).to_bytes(2, "little") + comment)
    assert sh("tensorctl convert a.npz --format csv") == b"0\n1\n2\n"


def test_a_changed_byte_fails_the_checksum(sh):
    np.savez("a.npz", x=np.frombuffer(b"payload", np.uint8))
    Path("a.npz").write_bytes(Path("a.npz").read_bytes().replace(b"payload", b"paylord"))
    assert "tensor 'x': checksum" in sh.refusal("tensorctl convert a.npz -o x.npy")


def test_more_members_than_sixteen_bits_count(sh):
    many = {f"a{i}": np.int32(i) for i in range(66_000)}
    np.savez("a.npz", **many)
    sh("tensorctl convert a.npz -o b.npz")
    loaded = np.load("b.npz")
    assert list(loaded) == list(many)
    assert loaded["a65999"] == 65_999


@pytest.mark.slow
def test_members_over_four_gibibytes(sh):
    size = 2**32 + 5
    big = np.zeros(size, np.uint8)
    big[[3, size - 1]] = 7
    found = b"big\t3\nbig\t%d\nafter\t0\n" % (size - 1)
    np.savez("a.npz", big=big, after=np.ones(1))
    torch.save({"big": torch.from_numpy(big), "after": torch.ones(1)}, "a.pt")
    assert sh("tensorctl nonzero a.npz") == sh("tensorctl nonzero a.pt") == found

    sh("tensorctl convert a.npz -f -o a.pt")
    loaded = torch.load("a.pt", weights_only=True, mmap=True)
    assert np.array_equal(loaded["big"].numpy(), big)
    assert loaded["after"].item() == 1
    for flag in ("", "--level 1"):
        sh(f"tensorctl convert a.pt {flag} -f -o a.npz")
        assert np.array_equal(np.load("a.npz")["big"], big)
        assert np.load("a.npz")["after"] == 1
        assert sh("tensorctl nonzero a.npz") == found
