"""Compressed .tensor files against a codec written from docs/tensor-format.md alone."""

import io
import json
import zlib
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
import zstandard


def rotated_left(words, bits):
    width = 8 * words.itemsize
    bits %= width
    return words if bits == 0 else (words << bits) | (words >> (width - bits))


def decode(data):
    file = io.BytesIO(data)
    payloads = {}
    for entry in json.loads(file.readline())["tensors"]:
        assert entry["codec"] == "zstd"
        count, start, payload = entry["planes"], file.tell(), b""
        while len(payload) < entry["nbytes"]:
            size = min(entry["chunk"], entry["nbytes"] - len(payload)) // count
            planes = [file.read(n) for n in np.frombuffer(file.read(4 * count), "<u4")]
            planes = [p if len(p) == size else zstandard.decompress(p, size) for p in planes]
            words = np.stack([np.frombuffer(p, np.uint8) for p in planes], 1).view(f"<u{count}")
            payload += rotated_left(words, -entry["rotate"]).tobytes()
        assert entry.get("stored", file.tell() - start) == file.tell() - start
        assert file.read(4) == zlib.crc32(payload).to_bytes(4, "little")
        assert not any(file.read(-file.tell() % 64))
        payloads[entry["name"]] = payload
    assert file.read() == b""
    return payloads


def encode(array, chunk, planes, rotate, say_stored):
    payload, body = array.tobytes(), b""
    for at in range(0, len(payload), chunk):
        words = rotated_left(np.frombuffer(payload[at : at + chunk], f"<u{planes}"), rotate)
        split = [plane.tobytes() for plane in words.view(np.uint8).reshape(-1, planes).T]
        # Frames that are longer than their plane are allowed too.
        coded = [f if len(f := zstandard.compress(p)) != len(p) else p for p in split]
        body += np.array([len(p) for p in coded], "<u4").tobytes() + b"".join(coded)
    entry = {
        "name": "x",
        "dtype": array.dtype.name,
        "bits": 8 * array.itemsize,
        "shape": array.shape,
    }
    entry |= {"layout": "ab", "device": "cpu", "nbytes": len(payload), "codec": "zstd"}
    entry |= {"chunk": chunk, "planes": planes, "rotate": rotate}
    entry |= {"stored": len(body)} if say_stored else {}
    line = json.dumps(
        {"format": "tensor", "version": 1, "metadata": {}, "tensors": [entry]}
    ).encode()
    data = (
        line
        + b" " * (-(len(line) + 1) % 64)
        + b"\n"
        + body
        + zlib.crc32(payload).to_bytes(4, "little")
    )
    return data + bytes(-len(data) % 64)


def mixed_tensors():
    torch.manual_seed(1)
    weights = torch.randn(700, 1001)
    return {
        "f32": weights,
        "bf16": weights.bfloat16(),
        "f16": weights.half(),
        "f64": weights[:99].double(),
        "c64": torch.complex(weights[:9], weights[9:18]),
        "sparse": weights * (weights > 2),
        "mask": weights > 0,
        "indices": torch.nonzero(weights > 1).contiguous(),
        "scalar": torch.tensor(3.0),
        "empty \x7f\x85": torch.zeros(0, 2),
    }


@pytest.mark.parametrize(
    "command",
    [
        "tensorctl convert a.safetensors -z -o z.tensor; cat z.tensor",
        "cat a.safetensors | tensorctl convert --level 5",
    ],
)
def test_a_decoder_from_the_format_page_reads_our_files(sh, command):
    tensors = mixed_tensors()
    safetensors.torch.save_file(tensors, "a.safetensors")
    assert decode(sh(command)) == {
        name: t.reshape(-1).view(torch.uint8).numpy().tobytes() for name, t in tensors.items()
    }


@pytest.mark.parametrize("metadata", [None, {}, {"format": "pt", "odd": "\x7f\x9b\n€"}])
def test_safetensors_come_back_byte_for_byte(sh, metadata):
    safetensors.torch.save_file(mixed_tensors(), "a.safetensors", metadata)
    original = Path("a.safetensors").read_bytes()
    sh("tensorctl convert a.safetensors -z -o z.tensor")
    assert Path("z.tensor").stat().st_size < 0.6 * len(original)
    assert sh("tensorctl convert z.tensor --format safetensors") == original
    assert sh("tensorctl convert -z | tensorctl convert --format safetensors", original) == original


@pytest.mark.parametrize("say_stored", [True, False])
@pytest.mark.parametrize(
    ("chunk", "planes", "rotate"), [(1001, 1, 3), (40, 8, 63), (700_002, 2, 0), (2**24, 4, 9)]
)
def test_we_read_any_writers_choices(sh, chunk, planes, rotate, say_stored):
    x = (
        np.random.default_rng(2)
        .integers(-9, 9, (20 if chunk < 100 else 800, 1000))
        .astype(np.int32)
    )
    Path("x.tensor").write_bytes(encode(x, chunk, planes, rotate, say_stored))
    for source in ("tensorctl convert x.tensor", "cat x.tensor | tensorctl convert"):
        assert sh(f"{source} --dtype f64 --format raw") == x.astype(np.float64).tobytes()
    assert sh("cat x.tensor | tensorctl repack --permute 1,0 --format raw") == x.T.tobytes()
