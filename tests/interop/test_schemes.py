"""Each scheme at other shapes, widths and group sizes, with its tensors in different shards."""

import json
from functools import partial
from pathlib import Path

import numpy as np
import packers as p
import pytest
import safetensors.numpy

LAYERS = [
    *(partial(p.gptq, 96, 352, bits, 64, shuffled=bits != 8) for bits in (2, 3, 4, 8)),
    partial(p.gptq, 32, 32, 3, -1, version=2),
    partial(p.gptq, 1160, 1536, 4, 128, version=2),
    partial(p.awq, 8, 64, 32),
    partial(p.awq, 64, 64, 64),
    partial(p.awq, 1160, 1536),
    *(partial(p.compressed, 37, 203, bits, 32, symmetric=bits == 8) for bits in (2, 3, 4, 5, 8)),
    partial(p.compressed, 5, 7, 4, None),
    partial(p.compressed, 1100, 1536, shuffled=True, symmetric=False),
    *(partial(p.mlx, 7, 192, bits, 32) for bits in (1, 2, 3, 4, 5, 6, 8)),
    partial(p.mlx, 1100, 1536, 4, 128),
    partial(p.bnb4, 3, 5),
    partial(p.bnb4, 1101, 1003, 128, nested=True),
    partial(p.bnb8, 33, 33),
    partial(p.int8, 700, 700),
    partial(p.float8, 136, 160),
    partial(p.mxfp8, 5, 96),
    partial(p.nvfp4, 1100, 1040),
    partial(p.nvfp4, 3, 48, divides=True),
    partial(p.mxfp4, 5, 96),
    partial(p.mxfp4, 64, 64, experts=3),
    partial(p.mxfp4, 700, 1056, experts=2),
]


def label(make):
    return "-".join(map(str, [make.func.__name__, *make.args]))


@pytest.mark.parametrize("make", LAYERS, ids=label)
def test_values_shapes_and_slices(sh, make):
    tensors, values, config = make()
    p.save_model(Path("m"), tensors, config, shards=2)
    sh("tensorctl convert m --dequantize -o out/")
    result = safetensors.numpy.load_file("out/model.safetensors")
    assert result.keys() == {"l.weight"}
    np.testing.assert_array_equal(result["l.weight"], values, strict=True)
    assert json.loads(Path("out/config.json").read_text()) == {"model_type": "x"}

    sh("tensorctl convert m --dequantize -t l.weight --slice '1:,...,1::2' -o part.npy")
    np.testing.assert_array_equal(np.load("part.npy"), values[1:, ..., 1::2])
    assert sh("tensorctl diff m out --dequantize") == b"1 tensor: 1 equal\n"

    listed = sh.json("tensorctl inspect m --json")
    [codes] = [line for line in listed if "quantization" in line]
    assert codes["quantization"]["shape"] == list(values.shape)
    assert all(line["companion_of"] == codes["name"] for line in listed if line is not codes)
    assert f"{values.size:,} parameters".encode() in sh("tensorctl inspect m")


SMALL = [
    partial(p.gptq, 64, 256, 4, 32, shuffled=True),
    partial(p.awq, 64, 256, 32),
    partial(p.compressed, 64, 256, 4, 32, symmetric=False, shuffled=True),
    partial(p.mlx, 64, 256),
    partial(p.bnb4, 256, 256, nested=True),
    partial(p.bnb8, 64, 256),
    partial(p.int8, 64, 256),
    partial(p.nvfp4, 64, 256),
    partial(p.mxfp4, 64, 256, experts=3),
]


@pytest.mark.parametrize("make", SMALL, ids=label)
def test_a_tensor_that_is_short_or_missing_is_an_error(sh, make):
    tensors, _, config = make()
    for number, (ending, array) in enumerate(tensors.items()):
        missing = {name: kept for name, kept in tensors.items() if name != ending}
        for kind, damaged in [("missing", missing), ("short", missing | {ending: array[:-1]})]:
            p.save_model(Path(f"{kind}{number}"), damaged, config)
            assert "'l." in sh.refusal(f"tensorctl convert {kind}{number} --dequantize -o o.npz")
            sh(f"tensorctl inspect {kind}{number}")
    assert not Path("o.npz").exists()


DEQUANTIZE = "tensorctl convert m --dequantize -o out/"


def decoded(sh):
    sh(DEQUANTIZE)
    return safetensors.numpy.load_file("out/model.safetensors")


@pytest.mark.parametrize("make", [p.gptq, p.awq])
@pytest.mark.parametrize("file", ["config.json", "quantize_config.json"])
def test_rotated_weights_are_refused(sh, make, file):
    tensors, _, config = make(64, 128)
    rotated = {**config, "rotation": "hadamard"}
    p.save_model(Path("m"), tensors, rotated if file == "config.json" else config)
    if file != "config.json":
        Path("m", file).write_text(json.dumps(rotated))
    assert "'rotation'" in sh.refusal(DEQUANTIZE)


@pytest.mark.parametrize("setting", [{"rotation": None}, {"sparsity_config": {"format": "dense"}}])
def test_settings_that_change_no_weight(sh, setting):
    tensors, values, config = p.compressed(4, 128)
    p.save_model(Path("m"), tensors, config | setting)
    np.testing.assert_array_equal(decoded(sh)["l.weight"], values)


def test_sparse_weights_are_refused(sh):
    tensors, _, config = p.compressed(4, 128)
    p.save_model(Path("m"), tensors, config | {"sparsity_config": {"format": "sparse-bitmask"}})
    assert "sparsity_config" in sh.refusal(DEQUANTIZE)


@pytest.mark.parametrize("activation", ["act", "gelu_impl", "activation_fn"])
def test_awq_with_a_scaled_activation_is_refused(sh, activation):
    layer, _, config = p.awq(64, 128)
    tensors = {f"{name}.{end}": layer[end] for name in ("mlp.fc", "attn.o") for end in layer}
    p.save_model(Path("m"), tensors | {f"mlp.{activation}.scales": p.scales_of(128)}, config)
    for options in ("", f"--exclude '*.{activation}.scales'"):
        message = sh.refusal(f"{DEQUANTIZE} {options}")
        assert f"'l.mlp.{activation}.scales'" in message
        assert "--exclude" not in message
    sh(f"{DEQUANTIZE} -t '*.attn.*'")


@pytest.mark.parametrize("bits", [3, 5, 6, 7])
def test_padded_words_of_compressed_tensors_are_refused(sh, bits):
    tensors, _, config = p.compressed(4, 256, bits)
    tensors["weight_packed"] = np.zeros((4, -(-256 // (32 // bits))), np.int32)
    p.save_model(Path("m"), tensors, config)
    assert f"{bits} bits, in the older" in sh.refusal(DEQUANTIZE)


def test_a_width_that_the_config_lacks_is_not_guessed(sh):
    p.save_model(Path("m"), p.compressed(4, 256, 8)[0], p.compressed(4, 256, 4)[2])
    assert "another model's" in sh.refusal(DEQUANTIZE)


def test_a_shape_that_fits_both_packings_has_a_note(sh):
    tensors, _, config = p.compressed(4, 16, 3, None)
    p.save_model(Path("m"), tensors, config)
    assert b"densely packed" in sh(f"{DEQUANTIZE} 2>&1")


@pytest.mark.parametrize("is_declared", [False, True])
@pytest.mark.parametrize("size", [1, 64])
def test_scales_of_the_kv_cache(sh, size, is_declared):
    tensors, _, config = p.compressed(4, 128)
    cache = {"attn.k_scale": p.scales_of(size), "attn.k_zero_point": np.zeros(size, np.int8)}
    config["kv_cache_scheme"] = {"num_bits": 8} if is_declared else None
    p.save_model(Path("m"), tensors | cache, config)
    assert (b"KV cache" in sh(f"{DEQUANTIZE} 2>&1")) == (size == 1 and not is_declared)
    kept = set() if is_declared or size == 1 else {f"l.{name}" for name in cache}
    assert safetensors.numpy.load_file("out/model.safetensors").keys() == {"l.weight", *kept}


def test_a_pipe_of_codes_and_scales(sh):
    tensors, values, config = p.awq(1160, 1536)
    p.save_model(Path("m"), tensors, config)
    sh("cat m/*.safetensors | tensorctl convert --dequantize -o out.npy")
    np.testing.assert_array_equal(np.load("out.npy"), values)


def test_a_layer_larger_than_memory(sh):
    tensors, values, config = p.gptq(64, 8192, shuffled=True)
    for name in ("qweight", "qzeros", "scales"):
        tensors[name] = np.tile(tensors[name], 256)
    p.save_model(Path("m"), tensors, config)
    [line] = sh.json("ulimit -d 262144; tensorctl inspect m --dequantize --stats --json")
    assert (line["nbytes"], line["stats"]["max"]) == (512 << 20, pytest.approx(values.max()))
