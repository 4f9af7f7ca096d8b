"""Dequantized values equal those of the gguf package and of torch, bit for bit."""

import json
from pathlib import Path

import gguf
import numpy as np
import pytest
import safetensors.torch
import torch
from conftest import DECODED_GGML_TYPES
from gguf import GGMLQuantizationType as Type
from gguf_files import finish

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::UserWarning")


def random_blocks(name, rows, blocks):
    """Writes q.gguf, and returns its values. Random scales include subnormals, inf and NaN."""
    kind = Type[name]
    size = gguf.GGML_QUANT_SIZES[kind][1]
    data = np.random.default_rng(kind.value).integers(0, 256, (rows, blocks * size), np.uint8)
    writer = gguf.GGUFWriter("q.gguf", "llama")
    writer.add_tensor("w", data, raw_dtype=kind)
    finish(writer)
    return gguf.dequantize(data, kind)


def same_bits(actual, expected):
    expected = np.where(np.isnan(expected), np.float32("nan"), expected)
    return actual.shape == expected.shape and actual.tobytes() == expected.tobytes()


@pytest.mark.parametrize("name", DECODED_GGML_TYPES)
def test_ggml_blocks(sh, name):
    expected = random_blocks(name, 300, 11)
    sh("tensorctl convert q.gguf --dequantize -o a.npy")
    sh("cat q.gguf | TMPDIR=/missing tensorctl convert --dequantize -o b.npy")
    assert same_bits(np.load("a.npy"), expected)
    assert same_bits(np.load("b.npy"), expected)

    [stats] = [line["stats"] for line in sh.json("tensorctl inspect q.gguf --stats --json")]
    assert stats["nan"] == np.isnan(expected).sum()
    assert stats["max"] == expected[np.isfinite(expected)].max()
    assert int(sh("tensorctl nonzero q.gguf --count")) == np.count_nonzero(expected)
    assert sh.json("tensorctl diff q.gguf a.npy --json")[0]["status"] == "equal"


@pytest.mark.parametrize(
    "index", ["1", "1,5", ":,3:70:2", "...,::-1", "None,2,...,None", "...,None", "0:2,7,None,..."]
)
def test_a_slice_may_cut_through_blocks(sh, index):
    expected = eval(f"values[{index}]", {"values": random_blocks("Q4_0", 4, 3)})
    sh(f"tensorctl convert q.gguf --dequantize --slice '{index}' -o a.npy")
    assert same_bits(np.load("a.npy"), np.asarray(expected))
    assert int(sh(f"tensorctl nonzero q.gguf --slice '{index}' --count")) == np.count_nonzero(
        expected
    )


def test_torch_quantized_tensors(sh):
    torch.manual_seed(1)
    x = torch.randn(6, 5, 8) * 3
    tensors = {
        "qint8": torch.quantize_per_tensor(x, 0.037, -3, torch.qint8),
        "quint8": torch.quantize_per_tensor(x, 0.051, 130, torch.quint8),
        "qint32": torch.quantize_per_tensor(x, 1e-5, 77, torch.qint32),
        "quint4x2": torch.quantize_per_tensor(x, 0.7, 8, torch.quint4x2),
        "quint2x4": torch.quantize_per_tensor(x, 2.1, 2, torch.quint2x4),
        "scalar": torch.quantize_per_tensor(torch.tensor(1.3), 0.1, 3, torch.qint8),
    }
    for axis, extent in enumerate(x.shape):
        scales = torch.rand(extent, dtype=torch.float64) / 10 + 0.01
        zeros = torch.randint(-9, 9, (extent,))
        tensors[f"axis{axis}"] = torch.quantize_per_channel(x, scales, zeros, axis, torch.qint8)
    tensors["floats"] = torch.quantize_per_channel(
        x, torch.rand(6) / 10 + 0.01, torch.rand(6) * 100, 0, torch.quint8
    )
    torch.save(tensors, "q.pt")
    sh("tensorctl convert q.pt --dequantize -o a.safetensors")
    actual = safetensors.torch.load_file("a.safetensors")
    assert actual.keys() == tensors.keys()
    for name, tensor in tensors.items():
        assert torch.equal(actual[name], tensor.dequantize()), name


def float8_weight(*shape):
    torch.manual_seed(2)
    return (torch.randn(shape) * 90).clamp(-448, 448).to(torch.float8_e4m3fn)


@pytest.mark.parametrize("shape", [(), (1,), (300,), (300, 1), (1, 700), (300, 700)])
def test_float8_scales_for_the_tensor_or_a_row(sh, shape):
    weight, scale = float8_weight(300, 700), torch.rand(shape)
    safetensors.torch.save_file({"w": weight, "w_scale": scale}, "m.safetensors")
    sh("cat m.safetensors | tensorctl convert --dequantize --dtype bf16 -o a.safetensors")
    expected = (weight.float() * (scale[:, None] if len(shape) == 1 else scale)).bfloat16()
    actual = safetensors.torch.load_file("a.safetensors")
    assert actual.keys() == {"w"}
    assert torch.equal(actual["w"], expected)


def test_float8_block_scales_from_another_shard(sh):
    weight, scale = float8_weight(2, 300, 700), torch.rand(2, 3, 11)
    Path("m").mkdir()
    safetensors.torch.save_file({"w": weight}, "m/model-00001-of-00002.safetensors")
    safetensors.torch.save_file({"w_scale_inv": scale}, "m/model-00002-of-00002.safetensors")
    grid = scale.repeat_interleave(128, 1).repeat_interleave(64, 2)
    expected = (weight.float() * grid[:, :300, :700]).numpy()

    assert "--block-size" in sh.refusal("tensorctl convert m --dequantize -o a.npy")
    assert "[128,128]" in sh.refusal(
        "tensorctl convert m --dequantize --block-size 128,128 -o a.npy"
    )
    sh("tensorctl convert m --dequantize --block-size 128,64 -t w -o a.npy")
    assert same_bits(np.load("a.npy"), expected)
    config = {"quantization_config": {"weight_block_size": [128, 64]}}
    Path("m/config.json").write_text(json.dumps(config))
    sh("tensorctl convert m --dequantize --slice 1,100:200 -o b.npy")
    assert same_bits(np.load("b.npy"), expected[1, 100:200])
