"""Quantized layers as each scheme stores them, by naive formulas, with the values they stand for.

Each maker takes the layer's outputs and inputs, and returns its tensors by ending, its float32
values and its config.
"""

import json

import ml_dtypes
import numpy as np
import safetensors.numpy

F32 = np.float32
FLOAT4 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6], F32)
RNG = np.random.default_rng(1)


def codes_of(bits, *shape, least=0):
    return RNG.integers(least, 2**bits, shape, np.uint8)


def scales_of(*shape, dtype=np.float16):
    return (RNG.random(shape, F32) / 50 + 0.001).astype(dtype)


def words(codes, bits, dtype=np.int32):
    """Each row as a stream of bits in 32-bit words."""
    stream = np.unpackbits(codes[..., None], -1, bits, "little").reshape(*codes.shape[:-1], -1)
    stream = np.pad(stream, [(0, 0)] * (codes.ndim - 1) + [(0, -stream.shape[-1] % 32)])
    return np.ascontiguousarray(np.packbits(stream, -1, "little")).view(dtype)


def nibbles(codes):
    return codes[..., 0::2] | codes[..., 1::2] << 4


def spread(factors, group, inputs):
    return np.repeat(factors.astype(F32), group, -1)[..., :inputs]


def groups_of(inputs, group, shuffled):
    order = np.arange(inputs, dtype=np.int32) // group
    return RNG.permutation(order) if shuffled else order


def gptq(outputs, inputs, bits=4, group=128, shuffled=False, version=1):
    order = groups_of(inputs, inputs if group == -1 else group, shuffled)
    codes, zeros = (
        codes_of(bits, outputs, inputs),
        codes_of(bits, order.max() + 1, outputs, least=1),
    )
    scales = scales_of(*zeros.shape)
    tensors = {
        "qweight": words(codes, bits).T,
        "qzeros": words(zeros - (version == 1), bits),
        "scales": scales,
        "g_idx": order,
    }
    config = {"quant_method": "gptq", "bits": bits, "group_size": group, "desc_act": shuffled}
    config["checkpoint_format"] = "gptq" if version == 1 else "gptq_v2"
    return tensors, (codes.astype(F32) - zeros[order].T) * scales[order].T, config


def awq(outputs, inputs, group=128):
    def packed(codes):
        return words(codes.reshape(len(codes), -1, 8)[..., [0, 2, 4, 6, 1, 3, 5, 7]], 4)[..., 0]

    codes, zeros = codes_of(4, inputs, outputs), codes_of(4, inputs // group, outputs)
    scales = scales_of(*zeros.shape)
    tensors = {"qweight": packed(codes), "qzeros": packed(zeros), "scales": scales}
    values = (codes.T - spread(zeros.T, group, inputs)) * spread(scales.T, group, inputs)
    return tensors, values, {"quant_method": "awq", "version": "gemm", "group_size": group}


def compressed(outputs, inputs, bits=4, group=128, symmetric=True, shuffled=False):
    order = groups_of(inputs, group or inputs, shuffled)
    codes, scales = codes_of(bits, outputs, inputs), scales_of(outputs, order.max() + 1)
    tensors = {
        "weight_packed": words(codes, bits),
        "weight_scale": scales,
        "weight_shape": np.array([outputs, inputs]),
    }
    zeros = np.full(scales.shape, 2 ** (bits - 1), np.uint8)
    if not symmetric:
        zeros = codes_of(bits, *scales.shape)
        tensors["weight_zero_point"] = words(zeros.T, bits).T
    if shuffled:
        tensors["weight_g_idx"] = order
    weights = {"num_bits": bits, "group_size": group, "symmetric": symmetric, "type": "int"}
    weights["actorder"] = "group" if shuffled else None
    config = {"quant_method": "compressed-tensors", "config_groups": {"g": {"weights": weights}}}
    return tensors, (codes.astype(F32) - zeros[:, order]) * scales[:, order], config


def mlx(outputs, inputs, bits=4, group=64):
    codes = codes_of(bits, outputs, inputs)
    scales, biases = scales_of(outputs, inputs // group), -scales_of(outputs, inputs // group)
    tensors = {"weight": words(codes, bits, np.uint32), "scales": scales, "biases": biases}
    values = spread(scales, group, inputs) * codes + spread(biases, group, inputs)
    return tensors, values, {"bits": bits, "group_size": group}


def bnb4(outputs, inputs, block=64, nested=False):
    count = outputs * inputs
    codes, table = codes_of(4, count + count % 2), np.sort(RNG.standard_normal(16, F32))
    scales = scales_of(-(-count // block), dtype=F32)
    state = {"quant_type": "nf4", "blocksize": block, "shape": [outputs, inputs]}
    tensors = {"weight": (codes[0::2] << 4 | codes[1::2])[:, None], "weight.quant_map": table}
    tensors["weight.absmax"] = scales
    if nested:
        inner, inner_table = codes_of(8, len(scales)), RNG.standard_normal(256, F32)
        outer = scales_of(-(-len(scales) // 256), dtype=F32)
        state |= {"nested_blocksize": 256, "nested_offset": 0.0391}
        tensors["weight.absmax"], tensors["weight.nested_quant_map"] = inner, inner_table
        tensors["weight.nested_absmax"] = outer
        scales = inner_table[inner] * spread(outer, 256, len(inner)) + F32(0.0391)
    text = json.dumps(state).encode()
    tensors["weight.quant_state.bitsandbytes__nf4"] = np.frombuffer(text, np.uint8)
    values = (table[codes[:count]] * spread(scales, block, count)).reshape(outputs, inputs)
    return tensors, values, {"quant_method": "bitsandbytes"}


def bnb8(outputs, inputs):
    codes, scales = codes_of(8, outputs, inputs).view(np.int8), scales_of(outputs, dtype=F32)
    values = codes * scales[:, None] * F32(1 / 127)
    return {"weight": codes, "SCB": scales}, values, {"quant_method": "bitsandbytes"}


def int8(outputs, inputs):
    codes, scales = codes_of(8, outputs, inputs).view(np.int8), scales_of(outputs, 1, dtype=F32)
    config = {"quant_method": "compressed-tensors"}
    return {"weight": codes, "weight_scale": scales}, codes * scales, config


def float8(outputs, inputs):
    codes = (codes_of(8, outputs, inputs) & 0xF7).view(ml_dtypes.float8_e4m3fn)
    scales = scales_of(-(-outputs // 128), -(-inputs // 128), dtype=F32)
    values = codes.astype(F32) * spread(spread(scales.T, 128, outputs).T, 128, inputs)
    config = {"quant_method": "fp8", "weight_block_size": [128, 128]}
    return {"weight": codes, "weight_scale_inv": scales}, values, config


def exponents_of(*shape):
    exponents = RNG.integers(117, 130, shape, np.uint8)
    return exponents, np.exp2(exponents.astype(F32) - 127)


def mxfp8(outputs, inputs):
    codes = (codes_of(8, outputs, inputs) & 0xF7).view(ml_dtypes.float8_e4m3fn)
    exponents, scales = exponents_of(outputs, inputs // 32)
    values = codes.astype(F32) * spread(scales, 32, inputs)
    config = {"quant_method": "compressed-tensors"}
    return {"weight": codes, "weight_scale": exponents}, values, config


def nvfp4(outputs, inputs, divides=False):
    codes, whole = codes_of(4, outputs, inputs), np.array([0.013], F32)
    blocks = (codes_of(7, outputs, inputs // 16) & 0x77).view(ml_dtypes.float8_e4m3fn)
    factors = blocks.astype(F32) / whole if divides else blocks.astype(F32) * whole
    names = ("weight_packed", "weight_global_scale") if divides else ("weight", "weight_scale_2")
    tensors = {names[0]: nibbles(codes), "weight_scale": blocks, names[1]: whole}
    config = {"quant_method": "compressed-tensors" if divides else "modelopt"}
    return tensors, FLOAT4[codes] * spread(factors, 16, inputs), config


def mxfp4(outputs, inputs, experts=None):
    lead = [experts] if experts else []
    codes = codes_of(4, *lead, outputs, inputs)
    exponents, scales = exponents_of(*lead, outputs, inputs // 32)
    values = FLOAT4[codes] * spread(scales, 32, inputs)
    if not experts:
        tensors = {"weight_packed": nibbles(codes), "weight_scale": exponents}
        return tensors, values, {"quant_method": "compressed-tensors"}
    tensors = {"weight_blocks": nibbles(codes).reshape(experts, outputs, -1, 16)}
    tensors["weight_scales"] = exponents
    return tensors, values.swapaxes(1, 2), {"quant_method": "mxfp4"}


def save_model(folder, tensors, config, layers=("l",), shards=1):
    """The same tensors for each layer, dealt out over the shards in turn."""
    folder.mkdir()
    named = [
        (f"{layer}.{end}", np.ascontiguousarray(array))
        for layer in layers
        for end, array in tensors.items()
    ]
    for i in range(shards):
        path = folder / f"model-{i + 1:05}-of-{shards:05}.safetensors"
        safetensors.numpy.save_file(dict(named[i::shards]), path)
    key = "quantization_config" if "quant_method" in config else "quantization"
    (folder / "config.json").write_text(json.dumps({"model_type": "x", key: config}))
