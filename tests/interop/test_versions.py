"""hash, delta and patch, against xxhash, hashlib and a decoder written from the format's page."""

import hashlib
import json
import os
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
import xxhash
import zstandard
from huggingface_hub import snapshot_download
from transformers import AutoModelForCausalLM

DTYPES = [
    "bool",
    "uint8",
    "int8",
    "int16",
    "int32",
    "int64",
    "float8_e4m3fn",
    "float8_e5m2",
    "float16",
    "bfloat16",
    "float32",
    "float64",
    "complex64",
]


def raw(tensor):
    return tensor.contiguous().reshape(-1).view(torch.uint8).numpy().tobytes()


def save(name, tensors, **metadata):
    safetensors.torch.save_file(tensors, f"{name}.safetensors", metadata or None)


def model():
    torch.manual_seed(0)
    return {
        "l.10.w": torch.randn(8, 3, 5, 7),
        "l.2.w": torch.randn(700, 3000).bfloat16(),
        "é x": torch.arange(5),
        "step": torch.tensor(1.5),
        "none": torch.zeros(0, 3),
    }


@pytest.mark.parametrize(
    ("algorithm", "digest"), [("xxh3", xxhash.xxh3_128), ("sha256", hashlib.sha256)]
)
def test_python_reproduces_the_digests(sh, algorithm, digest):
    tensors = model()
    save("m", tensors)
    each = {name: digest(raw(tensor)).hexdigest() for name, tensor in tensors.items()}
    whole = digest()
    for name in sorted(tensors, key=str.encode):
        dtype, shape = str(tensors[name].dtype)[6:], str(list(tensors[name].shape)).replace(" ", "")
        whole.update(f"{len(name.encode())}:{name} {dtype} {shape} {each[name]}\n".encode())
    lines = sh.json(f"tensorctl hash m.safetensors --json --algorithm {algorithm}")
    assert {line["name"]: line["hash"] for line in lines} == {**each, "*": whole.hexdigest()}
    assert [line["name"] for line in lines] == ["l.2.w", "l.10.w", "none", "step", "é x", "*"]


def test_one_model_has_one_digest(sh):
    tensors = model()
    save("m", tensors)
    strided = tensors["l.10.w"].to(memory_format=torch.channels_last)
    torch.save({**dict(reversed(tensors.items())), "l.10.w": strided}, "m.pt")
    sh("tensorctl convert m.safetensors --max-shard-size 1KB -o small/")
    sh("tensorctl repack m.safetensors --to nChw8c -z -o packed.tensor")
    sh("tensorctl repack m.safetensors --to channels-last -o last.tensor")
    expected = sh("tensorctl hash m.safetensors")
    for source in ["m.pt", "small", "packed.tensor", "last.tensor", "<(cat packed.tensor)"]:
        assert sh(f"tensorctl hash {source}") == expected, source

    flipped = tensors["l.2.w"].clone()
    flipped.view(torch.int16)[-1, -1] ^= 1
    renamed = {name.replace("step", "Step"): tensor for name, tensor in tensors.items()}
    for other in [
        {**tensors, "l.2.w": flipped},
        {**tensors, "l.2.w": tensors["l.2.w"].reshape(3000, 700)},
        {**tensors, "l.2.w": tensors["l.2.w"].view(torch.float16)},
        renamed,
    ]:
        save("other", other)
        assert sh("tensorctl hash other.safetensors").split()[-2] != expected.split()[-2]


def read_planes(data, size, planes, rotate=0):
    lengths = struct.unpack(f"<{planes}I", data(4 * planes)) if size else []
    columns = [
        data(n) if n == size // planes else zstandard.decompress(data(n), size) for n in lengths
    ]
    words = np.array([list(column) for column in columns], np.uint8).T.copy().reshape(-1)
    words = words.view(f"<u{planes}")
    return (words >> rotate | words << (8 * planes - rotate) if rotate else words).tobytes()


def reader(content):
    position = 0

    def take(size):
        nonlocal position
        position += size
        return content[position - size : position]

    return take


def decode_chunk(entry, data, base, size):
    coding, width = data(1)[0], entry["word"]
    if coding < 2:
        return coding, read_planes(data, size, entry["planes"], entry["rotate"]) if coding else base
    word = np.dtype(f"<u{width}")
    count, top = size // width, word.type(1 << (8 * width - 1))

    def number():
        return int.from_bytes(data(4), "little")

    def words(n, planes=width):
        return np.frombuffer(read_planes(data, n * planes, planes), f"<u{planes}")

    if coding == 2:
        changed, gap_count = number(), number()
        gaps = words(gap_count, 1).astype(int)
        steps = np.zeros(count, word)
        steps[(np.cumsum(gaps + (gaps < 255)) - 1)[gaps < 255]] = words(changed)
    elif coding == 3:
        large = number()
        steps = words(count, 1).astype(word)
        steps[steps == 255] = words(large)
    else:
        steps = words(count)
    values = np.frombuffer(base, word)
    if entry["ordered"]:
        values = np.where(values & top, ~values, values | top)
    values = values + np.where(steps & 1, ~(steps >> 1), steps >> 1)
    if entry["ordered"]:
        values = np.where(values & top, values ^ top, ~values)
    return coding, values.tobytes()


def decode(path, old):
    """The bytes of each tensor, and the codings that were met."""
    header, rest = Path(path).read_bytes().split(b"\n", 1)
    data, result, codings = reader(rest), {}, set()
    for entry in json.loads(header)["tensors"]:
        base, values = raw(old[entry["base"]]) if entry["base"] else b"", b""
        for at in range(0, entry["nbytes"], entry["chunk"]):
            size = min(entry["chunk"], entry["nbytes"] - at)
            chunk = reader(data(int.from_bytes(data(4), "little")))
            coding, part = decode_chunk(entry, chunk, base[at : at + size], size)
            codings.add(coding)
            values += part
        assert data(16) == (xxhash.xxh3_128_digest(base) if entry["base"] else bytes(16))
        assert data(4) == zlib.crc32(values).to_bytes(4, "little")
        data(-(entry["stored"] + 20) % 64)
        result[entry["name"]] = values
    return result, codings


@pytest.mark.parametrize("name", DTYPES)
def test_every_bit_pattern_comes_back(sh, name):
    rng, dtype, count = np.random.default_rng(0), getattr(torch, name), 30_001
    word = np.dtype(f"<u{dtype.itemsize}")
    base = rng.integers(0, np.iinfo(word).max, count, word, endpoint=True)
    # Both zeros and NaNs of both signs, which the steps below carry into each other.
    top = 1 << (8 * word.itemsize - 1)
    base[:4000] = np.tile(np.array([0, top, top - 1, 2 * top - 1], word), 1000)
    moves = {
        "same": np.zeros(count),
        "sparse": rng.integers(-2, 3, count) * (rng.random(count) < 0.005),
        "dense": rng.integers(-9, 10, count) * np.where(rng.random(count) < 0.01, 999, 1),
        "wide": rng.integers(-999, 1000, count),
        "unrelated": rng.permutation(base),
    }

    def tensor(words):
        return torch.from_numpy(words.view(np.uint8).copy()).view(dtype)

    old = {key: tensor(base) for key in moves}
    new = {key: tensor(base + move.astype(np.int64).astype(word)) for key, move in moves.items()}
    new["added"] = tensor(base)
    save("old", {**old, "removed": tensor(base)}, step="1")
    save("new", new, step="2")
    sh("tensorctl delta old.safetensors new.safetensors -o d.tensor")
    decoded, codings = decode("d.tensor", old)
    assert decoded == {key: raw(value) for key, value in new.items()}
    assert codings >= {0, 1, 2, 4}
    assert 3 in codings or word.itemsize == 1 or name == "complex64"
    sh("tensorctl patch old.safetensors d.tensor -o again.safetensors")
    sh("cmp again.safetensors new.safetensors")


def test_sizes(sh):
    torch.manual_seed(0)
    old = (torch.randn(2048, 4096) * 0.02).bfloat16()
    moved = (torch.rand(old.shape) < 0.01) * (torch.randint(2, old.shape) * 2 - 1)
    save("old", {"w": old})
    for new, most in [
        ((old.view(torch.int16) + moved.short()).view(torch.bfloat16), 0.007),
        ((old.float() + torch.randn(old.shape) * 0.0004).bfloat16(), 0.37),
        ((torch.randn(old.shape) * 0.02).bfloat16(), None),
    ]:
        save("new", {"w": new})
        sh("tensorctl delta old.safetensors new.safetensors -f -o d.tensor")
        sh("tensorctl patch old.safetensors d.tensor --format safetensors | cmp - new.safetensors")
        alone = len(sh("tensorctl convert new.safetensors -z"))
        assert os.path.getsize("d.tensor") <= (most * old.nbytes if most else alone + 256)


def test_optimizer_steps_on_distilgpt2(sh):
    torch.manual_seed(0)
    path = snapshot_download(
        "distilbert/distilgpt2", allow_patterns=["config.json", "model.safetensors"]
    )
    net = AutoModelForCausalLM.from_pretrained(path)
    optimizer = torch.optim.AdamW(net.parameters(), lr=1e-6)
    for step in range(3):
        if step:
            tokens = torch.randint(50257, (1, 32))
            net(tokens, labels=tokens).loss.backward()
            optimizer.step()
            optimizer.zero_grad()
        save(step, {name: p.detach().bfloat16() for name, p in net.named_parameters()})
    for step in (1, 2):
        sh(f"tensorctl delta {step - 1}.safetensors {step}.safetensors -o {step}.tensor")
        share = os.path.getsize(f"{step}.tensor") / os.path.getsize("0.safetensors")
        print(f"step {step}: {share:.2%}")
        assert share < 0.02
    sh("tensorctl patch 0.safetensors 1.tensor 2.tensor --format safetensors | cmp - 2.safetensors")
