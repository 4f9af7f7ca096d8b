"""Pictures against Pillow, C headers against compilers, and a day with real runtimes."""

import hashlib
import io
import json
import os
import re
import struct
import zlib
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import safetensors.torch
import torch
from ai_edge_litert.interpreter import Interpreter
from onnx import TensorProto, helper, numpy_helper
from PIL import Image, ImageOps

SAMPLES = Path(os.environ.get("TENSORCTL_SAMPLES", "absent"), "runtimes")


def loaded(sh, command):
    return np.load(io.BytesIO(sh(f"tensorctl {command} --format npy")))


def photo(height=37, width=53):
    rng = np.random.default_rng(0)
    coarse = Image.fromarray(rng.integers(0, 256, (6, 7, 3), np.uint8))
    return coarse.resize((width, height), Image.Resampling.BICUBIC)


@pytest.mark.parametrize("path", sorted(SAMPLES.glob("*.expected.jsonl")), ids=lambda p: p.name)
def test_samples(sh, path):
    model = str(path).removesuffix(".expected.jsonl")
    listed = sh.json(f"tensorctl inspect '{model}' --json")
    expected = [json.loads(line) for line in path.read_text().splitlines()]
    assert len(listed) == len(expected)
    for found, wanted in zip(listed, expected, strict=True):
        for key in ("name", "dtype", "shape", "layout"):
            assert wanted.get(key) in (None, found[key])
        take = f"tensorctl convert '{model}' -t '{found['name']}'"
        data = sh(f"{take} | tensorctl repack --to row-major --format raw")
        assert hashlib.sha256(data).hexdigest() == wanted["sha256"]
        assert ("quantization" in found) == ("dequantized_sha256" in wanted)
        if "quantization" in found:
            data = sh(f"{take} --dequantize --format raw")
            assert hashlib.sha256(data).hexdigest() == wanted["dequantized_sha256"]


@pytest.mark.parametrize("mode", ["1", "L", "LA", "RGB", "RGBA", "P", "I;16"])
def test_png_equals_pillow(sh, mode):
    if mode == "I;16":
        picture = Image.fromarray(np.asarray(photo())[..., 0].astype(np.uint16) * 251)
    else:
        picture = photo().convert(mode)
    picture.save("p.png", **({"transparency": 3} if mode in ("P", "L") else {}))
    expected = np.asarray(picture.convert("RGB") if mode == "P" else picture)
    np.testing.assert_array_equal(loaded(sh, "convert p.png"), expected, strict=True)
    sh("cat p.png | tensorctl convert -o back.png")
    np.testing.assert_array_equal(np.asarray(Image.open("back.png")), expected, strict=True)


def png_of(width, height, bits, colour, rows, interlaced=False):
    def chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    header = struct.pack(">IIBBBBB", width, height, bits, colour, 0, 0, interlaced)
    pixels = zlib.compress(b"".join(b"\0" + row for row in rows))
    return (
        b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", pixels) + chunk(b"IEND", b"")
    )


def test_pngs_that_pillow_does_not_write(sh):
    for content in [png_of(4, 1, 2, 0, [b"\x1b"]), png_of(2, 2, 8, 0, [b"a", b"b", b"cd"], True)]:
        Path("p.png").write_bytes(content)
        np.testing.assert_array_equal(loaded(sh, "convert p.png"), np.asarray(Image.open("p.png")))
    Path("p.png").write_bytes(png_of(1, 1, 16, 2, [b"\1\2\3\4\5\6"]))
    assert loaded(sh, "convert p.png").tolist() == [[[0x102, 0x304, 0x506]]]


@pytest.mark.parametrize("mode", ["L", "RGB", "CMYK"])
@pytest.mark.parametrize("progressive", [False, True])
def test_jpeg_equals_pillow(sh, mode, progressive):
    for subsampling in range(3):
        photo().convert(mode).save("p.jpg", progressive=progressive, subsampling=subsampling)
        np.testing.assert_array_equal(loaded(sh, "convert p.jpg"), np.asarray(Image.open("p.jpg")))
    whole = Path("p.jpg").read_bytes()
    for ending in [b"", b"\xff\xd9"]:
        Path("cut.jpg").write_bytes(whole[:-30] + ending)
        assert "cut.jpg" in sh.refusal("tensorctl convert cut.jpg -o cut.npy")


@pytest.mark.parametrize("name", ["p.jpg", "p.png"])
@pytest.mark.parametrize("orientation", range(2, 9))
def test_the_note_on_exif_gives_the_turned_picture(sh, name, orientation):
    exif = Image.Exif()
    exif[0x112] = orientation
    photo().save(name, exif=exif)
    note = sh.run(f"tensorctl inspect {name}").stderr.decode()
    turned = loaded(sh, re.search(r"eval '.*'", note)[0] + f" {name}")
    np.testing.assert_array_equal(turned, np.asarray(ImageOps.exif_transpose(Image.open(name))))


@pytest.mark.parametrize("compiler", ["gcc -x c -std=c99", "g++ -x c++ -std=c++11"])
def test_c_header_holds_the_bits(sh, compiler):
    names = [
        "int",
        "a.b",
        "a_b",
        "a_b_shape",
        "*/ #error ??/",
        "权重",
        "9\nx\\",
        "__a",
        "L" * 300,
        "",
    ]
    dtypes = ["float32", "float64", "bfloat16", "int64", "int8", "uint32", "uint64", "complex64"]
    edges = struct.pack("<8I", 0, 1 << 31, 0x7F800000, 0xFF800001, 1, 0x7FF00000, 0, 0xFFF00000)
    data = edges + np.random.default_rng(0).bytes(8000)
    tensors = {
        name: torch.frombuffer(bytearray(data), dtype=getattr(torch, dtype)).reshape(2, -1)
        for name, dtype in zip(names, dtypes, strict=False)
    }
    tensors |= {names[-2]: torch.tensor(True), names[-1]: torch.zeros(0, 3)}
    safetensors.torch.save_file(tensors, "m.safetensors")
    sh("tensorctl convert m.safetensors -o m.h")
    order = [tensors[row["name"]] for row in sh.json("tensorctl inspect m.safetensors --json")]
    arrays = re.findall(r" (\w+)\[\d+\] =", Path("m.h").read_text())
    body = "".join(
        f"if ((uintptr_t){name} % 64 || {name}_rank != {tensor.ndim}) return 1;\n"
        f"if ({name}_shape[0] != {tensor.shape[0] if tensor.ndim else 0}) return 2;\n"
        f"fwrite({name}, 1, {tensor.nbytes}, stdout);\n"
        for name, tensor in zip(arrays, order, strict=True)
    )
    includes = '#include <stdio.h>\n#include "m.h"\n#include "m.h"\n'
    Path("main.c").write_text(f"{includes}int main(void) {{\n{body}return 0; }}\n")
    written = sh(f"{compiler} -Wall -Wextra -Wpedantic -Werror main.c -o main && ./main")
    assert written == b"".join(bytes(t.flatten().view(torch.uint8).tolist()) for t in order)


def top_five(sh, dump, dtype):
    return loaded(sh, f"eval 'argtopk(x, 5)' {dump} --in-dtype {dtype}").tolist()


@pytest.mark.skipif(not SAMPLES.exists(), reason="TENSORCTL_SAMPLES is not set")
def test_a_day_with_litert(sh):
    model = SAMPLES / "mobilenet_v1_0.25_128_quant.tflite"
    (port,) = sh.json(f"tensorctl inspect '{model}' --metadata --json")[0]["metadata"]["inputs"]
    runtime = Interpreter(str(model))
    runtime.allocate_tensors()
    (wanted,) = runtime.get_input_details()
    assert (port["name"], port["shape"]) == (wanted["name"], wanted["shape"].tolist())
    assert (port["scale"], port["zero_point"]) == wanted["quantization"]

    def run(array):
        runtime.set_tensor(wanted["index"], array.reshape(port["shape"]))
        runtime.invoke()
        return runtime.get_tensor(runtime.get_output_details()[0]["index"]).ravel()

    photo(280, 300).save("p.jpg")
    codes = f"round((x[12:268:2, 22:278:2] - 128) / 128 / {port['scale']}) + {port['zero_point']}"
    sh(f"tensorctl eval '{codes}' p.jpg --dtype {port['dtype']} -o in.raw")
    run(np.fromfile("in.raw", np.uint8)).tofile("out.raw")
    reference = run(np.asarray(Image.open("p.jpg"))[12:268:2, 22:278:2]).astype(int)
    assert top_five(sh, "out.raw", "u8") == np.argsort(-reference, kind="stable")[:5].tolist()


def test_a_day_with_onnx_runtime(sh):
    weights = np.random.default_rng(1).standard_normal((100, 3, 32, 32), np.float32)
    graph = helper.make_graph(
        [helper.make_node("Conv", ["x", "w"], ["y"])],
        "net",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, [1, 3, 32, 32])],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, [1, 100, 1, 1])],
        [numpy_helper.from_array(weights, "w")],
    )
    model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 17)])
    session = onnxruntime.InferenceSession(model.SerializeToString())
    photo(32, 32).save("cat.png")
    sh(
        "tensorctl eval '(x / 255 - [0.485,0.456,0.406]) / [0.229,0.224,0.225]' cat.png "
        "| tensorctl repack --from hwc --to chw -o in.raw"
    )
    mean, deviation = np.float32([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])
    expected = ((np.float32(Image.open("cat.png")) / 255 - mean) / deviation).transpose(2, 0, 1)
    assert Path("in.raw").read_bytes() == expected.tobytes()
    session.run(None, {"x": np.fromfile("in.raw", np.float32).reshape(1, 3, 32, 32)})[0].tofile(
        "out.raw"
    )
    reference = (weights * expected).sum((1, 2, 3), np.float64)
    assert top_five(sh, "out.raw", "f32") == np.argsort(-reference)[:5].tolist()
    np.save("reference.npy", reference.astype(np.float32))
    sh("tensorctl diff out.raw reference.npy --min-snr 90")
