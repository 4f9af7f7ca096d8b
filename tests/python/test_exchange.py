"""Arrays go in and come out bit for bit."""

import array
import ctypes
import gc
import os
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import safetensors.torch
import torch

import tensorctl

NUMPY_DTYPES = sorted(
    {np.dtype(code) for code in "?bhilBHILefdgFDG"}
    | {np.dtype(code) for code in ["M8[ns]", "m8[s]", "S3", "U2"]}
    | {
        np.dtype(kind)
        for kind in vars(ml_dtypes).values()
        if isinstance(kind, type) and issubclass(kind, np.generic)
    },
    key=str,
)
TORCH_DTYPES = sorted(
    {kind for kind in vars(torch).values() if isinstance(kind, torch.dtype)}
    - {torch.qint8, torch.qint32, torch.quint8, torch.quint4x2, torch.quint2x4},
    key=str,
)
VIEWS = {
    "whole": lambda x: x,
    "scalar": lambda x: x[1, 2, 3, ...],
    "empty": lambda x: x[:, :0],
    "transposed": lambda x: x.swapaxes(0, 2),
    "stepped": lambda x: x[::2, 1:, ::3],
    "one column": lambda x: x[:, :, 1:2],
}
NUMPY_VIEWS = {
    **VIEWS,
    "reversed": lambda x: x[::-1, :, ::-2],
    "broadcast": lambda x: np.broadcast_to(x[:1, :, :1], (3, 5, 2)),
}


def random_bytes(width, bits=8):
    return np.random.default_rng(0).integers(1 << bits, size=(4, 5, 8 * width), dtype=np.uint8)


def used_bits(dtype):
    if dtype.type.__module__ != "ml_dtypes" or dtype.itemsize > 1:
        return 1 if dtype.kind == "b" else 8
    return (ml_dtypes.iinfo if "int" in dtype.name else ml_dtypes.finfo)(dtype).bits


def raw(values):
    """The elements' bytes in logical order, with no arithmetic and no padding left out."""
    if isinstance(values, torch.Tensor):
        width = values.element_size()
        values = (values if width == 16 else values.view(getattr(torch, f"int{width * 8}"))).numpy()
    return values.view(f"V{values.itemsize}").tobytes()


@pytest.mark.parametrize("dtype", NUMPY_DTYPES, ids=str)
def test_numpy_dtypes_go_through_a_file(dtype):
    whole = random_bytes(dtype.itemsize, used_bits(dtype)).view(dtype)
    arrays = {name: view(whole) for name, view in NUMPY_VIEWS.items()}
    tensorctl.save("a.tensor", arrays)
    for name, stored in tensorctl.open("a.tensor").items():
        for back in (stored.numpy(), np.asarray(tensorctl.tensor(arrays[name]))):
            assert (back.dtype, back.shape) == (dtype, arrays[name].shape), name
            assert raw(back) == raw(arrays[name]), name


@pytest.mark.filterwarnings("ignore:ComplexHalf")
@pytest.mark.parametrize("dtype", TORCH_DTYPES, ids=str)
def test_torch_dtypes_go_through_a_file(dtype):
    whole = torch.from_numpy(random_bytes(dtype.itemsize, 1 if dtype == torch.bool else 8))
    arrays = {name: view(whole.view(dtype)) for name, view in VIEWS.items()}
    arrays["broadcast"] = whole.view(dtype)[:1, :, :1].expand(3, 5, 2)
    tensorctl.save("a.tensor", arrays)
    for name, stored in tensorctl.open("a.tensor").items():
        shape = arrays[name].shape
        if dtype == torch.float4_e2m1fn_x2 and name == "scalar":
            shape = (1,)  # it is two elements
        backs = [stored.torch()]
        if not stored.dtype.startswith(("torch:", "bits")):
            backs.append(torch.from_dlpack(stored))
        for back in backs:
            assert (back.dtype, back.shape) == (dtype, shape), name
            assert raw(back) == raw(arrays[name]), name


@pytest.mark.parametrize(
    "name",
    ["bool", "uint16", "float16", "bfloat16", "complex64", "float8_e4m3fn", "float8_e5m2fnuz"],
)
def test_both_libraries_mean_the_same_values(name):
    values = torch.tensor([[0, 1, 2], [3, 4, 8]]).to(getattr(torch, name))
    tensorctl.save("a.safetensors", {"w": values})
    assert raw(safetensors.torch.load_file("a.safetensors")["w"]) == raw(values)
    stored = tensorctl.open("a.safetensors")["w"]
    assert stored.dtype == stored.numpy().dtype.name == name
    assert stored.numpy().astype(complex).tolist() == values.to(torch.complex128).tolist()


def test_narrow_elements_are_packed_low_bits_first():
    signed = tensorctl.tensor(np.array([1, -1, 7], ml_dtypes.int4))
    assert (signed.dtype, signed.tobytes()) == ("int4", b"\xf1\x07")
    assert signed.astype("int8").numpy().tolist() == [1, -1, 7]
    extended = np.array([1, -1, 7], np.int8).view(ml_dtypes.int4)
    assert tensorctl.eval("int8(a)", a=extended).numpy().tolist() == [1, -1, 7]
    assert tensorctl.stats(extended)["min"] == -1
    pairs = torch.tensor([0x21, 0xF7], dtype=torch.uint8).view(torch.float4_e2m1fn_x2)
    assert tensorctl.tensor(pairs).numpy().astype(float).tolist() == [0.5, 1, 6, -6]


class OnlyDlpack:
    def __init__(self, values):
        self.values = values

    def __dlpack__(self, **options):
        return self.values.__dlpack__(**options)


@pytest.mark.parametrize(
    ("value", "dtype", "expected"),
    [
        (b"\1\2", "uint8", [1, 2]),
        (memoryview(bytearray(b"\1\2\3"))[::-2], "uint8", [3, 1]),
        (array.array("h", [-1, 2]), "int16", [-1, 2]),
        ((ctypes.c_double * 2)(0.5, 2), "float64", [0.5, 2]),
        (OnlyDlpack(np.arange(6, dtype="i4").reshape(2, 3).T), "int32", [[0, 3], [1, 4], [2, 5]]),
        (np.array([1, 258], ">u2"), "uint16", [1, 258]),
        (np.array([(1, 2.5), (3, 4.5)], "u1,f4")["f1"], "float32", [2.5, 4.5]),
        (np.frombuffer(b".\1\0\0\0", "i4", offset=1), "int32", [1]),
        (np.float16(2), "float16", 2),
        (3, "int64", 3),
        (torch.nn.Parameter(torch.ones(2)), "float32", [1, 1]),
        (torch.tensor([1 + 2j]).conj(), "complex64", [1 - 2j]),
        (torch.tensor([1 + 2j]).conj().imag, "float32", [-2]),
    ],
    ids=lambda value: type(value).__name__,
)
def test_other_sources(value, dtype, expected):
    tensor = tensorctl.tensor(value)
    assert (tensor.dtype, tensor.numpy().tolist()) == (dtype, expected)


def test_a_lazy_result_keeps_the_values_that_it_was_given():
    values = torch.ones(1000)
    result = tensorctl.eval("a + 1", a=values)
    values.zero_().resize_(10_000_000)
    assert result.numpy().tolist() == [2] * 1000


def mapped_file(address):
    for line in Path("/proc/self/maps").read_text().splitlines():
        first, last = (int(text, 16) for text in line.split()[0].split("-"))
        if first <= address < last:
            return line.split(maxsplit=5)[5:]
    return None


@pytest.mark.parametrize("path", ["a.tensor", "a.safetensors", "a.npy", "a.pt", "a.gguf"])
def test_a_stored_tensor_is_mapped_and_its_file_never_changes(path):
    values = np.arange(1 << 16, dtype=np.float32).reshape(256, 256)
    tensorctl.save(path, {"w": values})
    before = Path(path).read_bytes()
    (stored,) = tensorctl.open(path).values()
    ours, theirs, rows = stored.numpy(), torch.from_dlpack(stored), stored[100:].numpy()
    for address in (ours.ctypes.data, theirs.data_ptr(), rows.ctypes.data):
        assert mapped_file(address) == [os.path.abspath(path)]
    ours += 1
    theirs += 2
    assert np.array_equal(ours, values + 1)
    assert np.array_equal(theirs, values + 2)
    assert np.array_equal(stored.numpy(), values)
    assert Path(path).read_bytes() == before


def test_an_array_outlives_its_model_and_its_file(weights):
    model = tensorctl.open("model.safetensors")
    ours, theirs = model["fc"].numpy()[1:], torch.from_dlpack(model["fc"])
    tensorctl.save("model.safetensors", {"fc": np.zeros(3)}, force=True)
    os.remove("model.safetensors")
    del model
    gc.collect()
    assert np.array_equal(ours, weights["fc"][1:])
    assert np.array_equal(theirs, weights["fc"])


def test_the_mapping_goes_with_the_last_array(weights):
    stored = tensorctl.open("model.safetensors")["fc"]
    held = [stored.numpy(), torch.from_dlpack(stored), stored.__dlpack__()]
    path = os.path.abspath("model.safetensors")
    assert Path("/proc/self/maps").read_text().count(path) == 3
    held.clear()
    assert path not in Path("/proc/self/maps").read_text()


def test_more_arrays_than_a_process_has_mappings(weights):
    stored = tensorctl.open("model.safetensors")["ids"]
    held = [stored.numpy() for _ in range(70_000)]
    assert held[0].tolist() == held[-1].tolist() == weights["ids"].tolist()


def test_a_layout_comes_out_as_strides(weights):
    conv = tensorctl.open("model.safetensors")["conv"]
    last = torch.from_dlpack(conv.repack("nhwc"))
    assert last.is_contiguous(memory_format=torch.channels_last)
    assert np.array_equal(last, weights["conv"])
    assert np.array_equal(conv.repack("nChw8c").numpy(), weights["conv"])
    assert conv.repack("nhwc").tobytes() == weights["conv"].transpose(0, 2, 3, 1).tobytes()
    assert np.array_equal(np.from_dlpack(conv, copy=True), weights["conv"])


def test_numpy_is_the_only_dependency(weights, python):
    printed = python("""
import sys
sys.modules["torch"] = sys.modules["ml_dtypes"] = None
import tensorctl
fc = tensorctl.open("model.safetensors")["fc"]
print(fc.numpy().shape)
for export in (fc.astype("bf16").numpy, fc.torch):
    try:
        export()
    except tensorctl.Error as error:
        print(error)
""").splitlines()
    assert printed[0] == "(200, 16)"
    assert "ml_dtypes" in printed[1]
    assert "torch is not installed" in printed[2]
