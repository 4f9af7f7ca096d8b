"""Files that the gguf package writes are read, in both byte orders, from files and pipes."""

from pathlib import Path

import gguf
import ml_dtypes
import numpy as np
import pytest
from gguf import GGMLQuantizationType as Type
from gguf import GGUFEndian
from gguf.scripts.gguf_convert_endian import byteswap_tensors
from gguf_files import finish

PLAIN = ["float32", "float16", "float64", "int8", "int16", "int32", "int64"]
# The package gives Q8_1 a size that ggml has given up.
BLOCKS = [t for t, (block, _) in gguf.GGML_QUANT_SIZES.items() if block > 1 and t != Type.Q8_1]
both_orders = pytest.mark.parametrize("order", list(GGUFEndian), ids=lambda order: order.name)


def random_bytes(*shape):
    return np.random.default_rng(1).integers(0, 256, shape, np.uint8)


def raw(sh, name):
    return sh(f"tensorctl convert m.gguf -t {name} --format raw")


@both_orders
@pytest.mark.parametrize("alignment", [8, 32, 4096])
def test_plain_types(sh, order, alignment):
    arrays = {name: random_bytes(2, 3, 5 * np.dtype(name).itemsize).view(name) for name in PLAIN}
    arrays["empty"] = np.zeros((0, 4), "float32")
    writer = gguf.GGUFWriter("m.gguf", "llama", endianess=order)
    writer.add_custom_alignment(alignment)
    for name, array in arrays.items():
        writer.add_tensor(name, array.copy())
    arrays["bf16"] = np.array([1.5, -2, 3e38], ml_dtypes.bfloat16)
    writer.add_tensor("bf16", arrays["bf16"].view("uint16").copy(), raw_dtype=Type.BF16)
    finish(writer)

    listed = sh.json("tensorctl inspect m.gguf --json")
    assert [(t["name"], t["dtype"], t["shape"]) for t in listed] == [
        (name, str(array.dtype), list(array.shape)) for name, array in arrays.items()
    ]
    for name, array in arrays.items():
        assert raw(sh, name) == array.tobytes()


def test_block_types_are_carried_as_bytes(sh):
    blocks = {t: random_bytes(3, 2 * gguf.GGML_QUANT_SIZES[t][1]) for t in BLOCKS}
    writer = gguf.GGUFWriter("m.gguf", "llama")
    for kind, data in blocks.items():
        writer.add_tensor(kind.name, data, raw_dtype=kind)
    finish(writer)
    listed = sh.json("tensorctl convert m.gguf | tensorctl inspect --json")
    assert [(t["dtype"], t["shape"]) for t in listed] == [
        (kind.name.lower(), [3, 2 * gguf.GGML_QUANT_SIZES[kind][0]]) for kind in blocks
    ]
    for kind, data in blocks.items():
        assert raw(sh, kind.name) == data.tobytes()


def save_big_endian(kind, data):
    writer = gguf.GGUFWriter("m.gguf", "llama", endianess=GGUFEndian.BIG)
    writer.add_tensor("w", data, raw_dtype=kind)
    finish(writer)


@pytest.mark.parametrize("kind", byteswap_tensors, ids=lambda kind: kind.name)
def test_big_endian_blocks_undo_the_reference_converter(sh, kind):
    size = gguf.GGML_QUANT_SIZES[kind][1]
    blocks = random_bytes(30_000, size)

    class Swapped:
        data = blocks.flatten()

    for offset in range(0, blocks.size, size):
        byteswap_tensors[kind](Swapped, offset)
    save_big_endian(kind, Swapped.data.reshape(blocks.shape))
    assert raw(sh, "w") == blocks.tobytes()


@pytest.mark.parametrize(
    "name", ["Q4_1", "Q2_K", "Q3_K", "Q5_K", "IQ2_S", "IQ3_S", "IQ4_NL", "TQ1_0", "TQ2_0"]
)
def test_big_endian_blocks_swap_just_the_scales(sh, name):
    kind = Type[name]
    size = gguf.GGML_QUANT_SIZES[kind][1]
    blocks = random_bytes(2, size)

    def is_scale(offset):
        """Only a float16 NaN in place of a scale makes the reference decoder give NaN."""
        block = np.zeros(size, np.uint8)
        block[offset : offset + 2] = 0xFF
        return np.isnan(gguf.dequantize(block, kind)).any()

    swapped = blocks.copy()
    for offset in filter(is_scale, range(0, size, 2)):
        swapped[:, [offset, offset + 1]] = blocks[:, [offset + 1, offset]]
    assert (swapped != blocks).any()
    save_big_endian(kind, swapped)
    assert raw(sh, "w") == blocks.tobytes()


def test_other_big_endian_blocks_are_only_listed(sh):
    save_big_endian(Type.Q5_0, random_bytes(1, 22))
    assert "big-endian q5_0" in sh.json("tensorctl inspect m.gguf --json")[0]["unreadable"]
    assert "--exclude" in sh.refusal("tensorctl convert m.gguf -o m.tensor")


@both_orders
def test_metadata(sh, order):
    values = {
        "uint8": 255,
        "int8": -128,
        "uint16": 65534,
        "int16": -2,
        "uint32": 2**32 - 2,
        "int32": -(2**31),
        "uint64": 2**64 - 2,
        "int64": -(2**63),
        "float32": 1e-5,
        "float64": 0.1,
        "bool": True,
        "string": 'a "naïve"\nline',
        "array": [["a", "▁b"], ["c"]],
    }
    writer = gguf.GGUFWriter("m.gguf", "llama", endianess=order)
    for kind, value in values.items():
        getattr(writer, f"add_{kind}")(kind, value)
    writer.add_array("odd", [float("nan"), float("inf"), float("-inf"), 2.0])
    finish(writer)
    expected = {"general.architecture": "llama", **values, "odd": ["nan", "inf", "-inf", 2.0]}
    found = sh.json("tensorctl inspect m.gguf --metadata --json")[0]["metadata"]
    assert list(found.items()) == list(expected.items())


def test_a_split_file_keeps_its_keys(sh):
    writer = gguf.GGUFWriter("m.gguf", "llama", split_max_tensors=1)
    for name in "ab":
        writer.add_tensor(name, np.ones(3, "float32"))
    finish(writer)
    found = sh.json("tensorctl inspect --metadata --json < m-00002-of-00002.gguf")[0]["metadata"]
    assert found == {"split.no": 1, "split.count": 2, "split.tensors.count": 2}


@pytest.mark.parametrize("cut", [0, 28], ids=["padded", "unpadded"])
def test_a_pipe_needs_no_temporary_file(sh, cut):
    writer = gguf.GGUFWriter("m.gguf", "llama")
    for name in "ab":
        writer.add_tensor(name, np.arange(5_000_001, dtype="float32"))
    finish(writer)
    data = Path("m.gguf").read_bytes()
    piped = sh("TMPDIR=missing tensorctl convert --format safetensors", data[: len(data) - cut])
    assert piped == sh("tensorctl convert m.gguf --format safetensors")
    assert piped.endswith(np.arange(5_000_001, dtype="float32").tobytes() * 2)

    Path("m.gguf").write_bytes(data[:-29])
    for script in ["tensorctl inspect m.gguf", "cat m.gguf | tensorctl inspect"]:
        assert "tensor 'b': truncated" in sh.refusal(script)
