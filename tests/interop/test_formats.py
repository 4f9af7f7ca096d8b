"""Files that NumPy and safetensors write are read, and come back byte for byte."""

import io
import re
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch

NUMBERS = ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8", "c8", "c16"]
OPAQUE = [
    "<U5",
    ">U2",
    "|S3",
    "|V7",
    "<M8[ns]",
    ">m8[25s]",
    "longdouble",
    [("x", "<f4"), ('it\'s "é"', ">i2", (2, 3)), (("title", "t"), [("deep", "|S2")])],
    [("名前", "<U2")],
    np.dtype([("a", "u1"), ("b", "<f8")], align=True),
    [(f"field{i}", "u1") for i in range(4000)],
]


def random_array(dtype, shape):
    size = np.dtype(dtype).itemsize * int(np.prod(shape))
    return np.frombuffer(np.random.default_rng(1).bytes(size), dtype).reshape(shape)


def saved(array, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, array, version)
    return file.getvalue()


@pytest.mark.filterwarnings("ignore:Stored array in format")
@pytest.mark.parametrize("dtype", NUMBERS + OPAQUE, ids=lambda d: str(d)[:20])
def test_npy_comes_back_as_it_was(sh, dtype):
    for shape in [(), (0,), (3, 4), (1000, 1, 1)]:
        original = saved(random_array(dtype, shape))
        assert sh("tensorctl convert | tensorctl convert --format npy", original) == original


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_npy_versions_orders_and_endianness(sh, version):
    for code in NUMBERS[1:]:
        array = random_array("<" + code, (3, 4, 5))
        variant = np.asfortranarray(array.byteswap().view(">" + code))
        assert sh("tensorctl convert --format npy", saved(variant, version)) == saved(array)


def test_records_are_repacked_whole(sh):
    array = random_array([("x", "<f4"), ("s", "|S3")], (4, 5))
    transposed = sh("tensorctl repack --permute 1,0 --format npy", saved(array))
    assert transposed == saved(array.T.copy())


TORCH_DTYPES = [
    *["bool", "uint8", "int8", "int16", "uint16", "int32", "uint32", "int64", "uint64"],
    *["float16", "bfloat16", "float32", "float64", "complex64"],
    *["float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz", "float8_e8m0fnu"],
    "float4_e2m1fn_x2",
]


def test_safetensors_of_every_dtype_come_back_as_they_were(sh):
    raw = torch.from_numpy(random_array("u1", (3, 16)).copy())
    tensors = {name: raw.clone().view(getattr(torch, name)) for name in TORCH_DTYPES}
    tensors |= {"scalar": torch.tensor(1.5), "empty é\n": torch.zeros(2, 0)}
    safetensors.torch.save_file(tensors, "a.safetensors", {"format": "pt", "note": 'a "b"\t'})
    listed = {t["name"]: t for t in sh.json("tensorctl inspect a.safetensors --json")}
    for name in TORCH_DTYPES[:-1]:
        assert (listed[name]["dtype"], listed[name]["shape"]) == (name, list(tensors[name].shape))
    assert listed["float4_e2m1fn_x2"]["shape"] == [3, 32]
    back = sh("cat a.safetensors | tensorctl convert | tensorctl convert --format safetensors")
    assert back == Path("a.safetensors").read_bytes()


def test_the_docs_python_reader_and_writer(sh, root):
    page = (root / "docs" / "tensor-format.md").read_text()
    code = {}
    for block in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(block, code)
    tensors = {
        "w": torch.arange(6).reshape(2, 3).to(torch.bfloat16),
        "step": torch.tensor(7),
        "none": torch.zeros(0, 2),
        "fp8": torch.tensor([1.5, -2]).to(torch.float8_e4m3fn),
    }
    code["write_tensors"]("a.tensor", tensors | {"w": tensors["w"].T.contiguous().T})
    sh("tensorctl convert a.tensor -o a.safetensors; tensorctl convert a.safetensors -o b.tensor")
    for loaded in (safetensors.torch.load_file("a.safetensors"), code["read_tensors"]("b.tensor")):
        assert loaded.keys() == tensors.keys()
        for name, tensor in tensors.items():
            assert loaded[name].dtype == tensor.dtype
            assert torch.equal(loaded[name].double(), tensor.double())

    # No copy: a change to the file shows in a tensor that is already loaded.
    mapped = code["read_tensors"]("b.tensor")["step"]
    with open("b.tensor", "r+b") as file:
        file.seek(file.read().index((7).to_bytes(8, "little")))
        file.write(b"\x09")
    assert mapped.item() == 9
