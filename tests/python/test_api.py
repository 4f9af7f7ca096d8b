"""Each call, against NumPy, torch, safetensors and the program."""

import json
import os
import re
import subprocess
from pathlib import Path

import gguf
import numpy as np
import pytest
import safetensors
import safetensors.torch
import torch
from gguf_files import finish, save_llama
from torch.distributed.tensor import DTensor, Shard
from torch.testing._internal.distributed.fake_pg import FakeStore

import tensorctl


@pytest.fixture
def model(weights):
    return tensorctl.open(Path("model.safetensors"))


def test_a_model_is_an_ordered_mapping(model, cli):
    described = [
        {key: list(t.shape) if key == "shape" else getattr(t, key) for key in line}
        for t in model.values()
        for line in [("name", "dtype", "shape", "layout", "device", "nbytes")]
    ]
    listed = cli("inspect", "model.safetensors", "--json")
    assert described == [{key: line[key] for key in described[0]} for line in listed]
    assert list(model) == [line["name"] for line in listed]
    assert ("fc" in model, "x" in model, [] in model, model.get("x")) == (True, False, False, None)
    assert model.metadata == {"format": "pt"}
    assert repr(model) == f"<tensorctl.Model {model.path!r}, 3 tensors, 13.0 KiB>"
    assert (
        repr(model["fc"]) == "<tensorctl.Tensor 'fc' float32 [200, 16], layout ab, cpu, 12.5 KiB>"
    )
    assert list(tensorctl.open("model.safetensors", include="*c*", exclude=["fc"])) == ["conv"]


def test_get_looks_for_no_near_name(model, monkeypatch):
    monkeypatch.delattr(tensorctl._core, "nearest_word")
    assert (model.get("conw"), model.get("conw", 1), model.get("fc").name) == (None, 1, "fc")


def test_the_working_folder_may_change(model, weights):
    os.chdir("/")
    assert np.array_equal(model["fc"], weights["fc"])


def test_a_path_need_not_be_utf8(weights):
    os.rename("model.safetensors", b"\xff.safetensors")
    model = tensorctl.open(os.fsdecode(b"\xff.safetensors"))
    assert os.path.exists(model.path)
    assert np.array_equal(model["fc"], weights["fc"])


@pytest.mark.parametrize(
    "index",
    [0, -1, np.int64(2), (), ..., None, np.s_[1:, ..., ::-1], np.s_[:, None, 1], np.s_[: 10**30]],
    ids=str,
)
def test_slices(model, weights, index):
    assert np.array_equal(model["conv"][index].numpy(), weights["conv"][index])


def test_transforms(model, weights):
    conv, expected = model["conv"], torch.from_numpy(weights["conv"])
    for dtype in ("bf16", torch.bfloat16):
        assert torch.equal(conv[:3].astype(dtype).torch(), expected[:3].bfloat16())
    assert np.array_equal(conv.astype(np.float16), weights["conv"].astype(np.float16))
    assert np.array_equal(conv.view("uint8"), weights["conv"].view(np.uint8))
    assert np.array_equal(conv.view(shape=(4, -1)), weights["conv"].reshape(4, -1))
    assert np.array_equal(conv.repack(permute=(3, 0, 2, 1)), expected.permute(3, 0, 2, 1))
    assert (conv.repack("nhwc").layout, conv.repack("nhwc").shape) == ("acdb", (4, 3, 5, 2))
    assert [row.numpy().tolist() for row in conv] == weights["conv"].tolist()


def test_overflow_is_an_error_unless_allowed():
    large = tensorctl.tensor(np.array([1, 1e6], np.float32), "large")
    with pytest.raises(tensorctl.Error, match=r"'large'.*overflow=") as caught:
        large.astype("float16").numpy()
    assert caught.value.kind == "overflow"
    assert large.astype("float16", "saturate").numpy().tolist() == [1, 65504]
    assert large.astype("float16", "allow").numpy().tolist() == [1, np.inf]


def test_functions(model, weights, cli):
    fc = model["fc"]
    assert np.array_equal(tensorctl.nonzero(fc), np.argwhere(weights["fc"]))
    assert np.array_equal(
        tensorctl.nonzero(weights["fc"].T, ">1"), np.argwhere(weights["fc"].T > 1)
    )
    gap = tensorctl.eval("a - b * c", a=fc, b=weights["fc"][0], c=2)
    assert np.array_equal(gap, weights["fc"] - weights["fc"][0] * 2)
    assert float(tensorctl.eval("max(a)", a=fc)) == weights["fc"].max()
    assert int(tensorctl.eval("a + 1", a=255, dtype="uint8", overflow="saturate")) == 255
    groups = tensorctl.group(model.values())
    assert {key: [t.name for t in members] for key, members in groups.items()} == {
        ("cpu", "int64"): ["ids"],
        ("cpu", "float32"): ["conv", "fc"],
    }
    listed = cli("inspect", "model.safetensors", "--stats", "--json")
    assert [tensorctl.stats(t) for t in model.values()] == [line["stats"] for line in listed]
    assert tensorctl.stats(np.array([2**64 - 1], np.uint64))["max"] == 2**64 - 1


def test_save(model, weights):
    tensors = {"w": model["fc"][:100].astype("bfloat16"), "b": torch.zeros(3)}
    tensorctl.save("out.safetensors", tensors, metadata={"step": "1"})
    with safetensors.safe_open("out.safetensors", "pt") as saved:
        assert saved.metadata() == {"step": "1"}
        assert torch.equal(saved.get_tensor("w"), torch.tensor(weights["fc"][:100]).bfloat16())
        assert torch.equal(saved.get_tensor("b"), torch.zeros(3))
    with pytest.raises(tensorctl.Error, match="force=True"):
        tensorctl.save("out.safetensors", tensors)
    with pytest.warns(tensorctl.Note, match="records no layout"):
        tensorctl.save("out.npy", model["conv"].repack("nhwc"))
    assert np.array_equal(np.load("out.npy"), weights["conv"])
    tensorctl.save("out.tensor", model, {"lr": 0.5, "betas": [1, 2]}, compress=True)
    assert tensorctl.open("out.tensor").metadata == {"format": "pt", "lr": 0.5, "betas": [1, 2]}


def test_tied_weights_are_saved_under_their_new_names():
    shared = torch.arange(6.0)
    torch.save({"a": shared, "b": shared}, "tied.pt")
    tied = tensorctl.open("tied.pt")
    tensorctl.save("out.pt", {"a": tied["a"][:2], "c": tied["b"]})
    assert {k: v.tolist() for k, v in torch.load("out.pt").items()} == {
        "a": [0, 1],
        "c": shared.tolist(),
    }


def test_a_nested_checkpoint_is_not_flattened_in_place():
    torch.save({"model": {"w": torch.ones(2)}, "epoch": 3}, "run.pt")
    before = Path("run.pt").read_bytes()
    with pytest.raises(tensorctl.Error, match=r"run\.pt"):
        tensorctl.save("run.pt", dict(tensorctl.open("run.pt")), force=True)
    assert Path("run.pt").read_bytes() == before


def test_a_model_folder_keeps_its_config(weights):
    os.renames("model.safetensors", "in/model.safetensors")
    Path("in/config.json").write_text('{"model_type": "x"}')
    torch.save({"state": {"exp_avg": torch.ones(2)}}, "in/optimizer.pt")
    with pytest.warns(tensorctl.Note, match="optimizer.pt"):
        tensorctl.save("out/", tensorctl.open("in"), max_shard_size=13_000)
    assert json.loads(Path("out/config.json").read_text()) == {"model_type": "x"}
    shards = json.loads(Path("out/model.safetensors.index.json").read_text())["weight_map"]
    assert shards.keys() == weights.keys()
    assert len(set(shards.values())) == 2
    for name, shard in shards.items():
        assert np.array_equal(safetensors.torch.load_file(f"out/{shard}")[name], weights[name])


def test_raw_bytes_are_described_by_keywords():
    Path("a.bin").write_bytes(b"..\0\1\0\2")
    with pytest.raises(tensorctl.Error, match="dtype="):
        tensorctl.open("a.bin")
    (raw,) = tensorctl.open("a.bin", dtype=np.int16, shape=(1, -1), offset=2, endian="big").values()
    assert raw.numpy().tolist() == [[1, 2]]


def test_codes_are_never_taken_for_values():
    codes = torch.tensor([[1.0, 2], [3, 4]]).to(torch.float8_e4m3fn)
    layer = {"fc.weight": codes, "fc.weight_scale": torch.tensor(0.5)}
    safetensors.torch.save_file(layer, "q.safetensors")
    with pytest.warns(tensorctl.Note, match="dequantize=True") as notes:
        stored = tensorctl.open("q.safetensors")["fc.weight"]
    assert notes[0].filename == __file__
    with pytest.raises(tensorctl.Error, match=r"'fc\.weight'.*dequantize=True"):
        stored[:1].astype("float32")
    assert stored.view().astype("float32").numpy().tolist() == [[1, 2], [3, 4]]
    values = tensorctl.open("q.safetensors", dequantize=True)
    assert list(values) == ["fc.weight"]
    assert values["fc.weight"].astype("float16").numpy().tolist() == [[0.5, 1], [1.5, 2]]


def test_ggml_blocks():
    kind = gguf.GGMLQuantizationType.Q8_0
    blocks = gguf.quantize(np.linspace(-1, 1, 128, dtype=np.float32).reshape(2, 64), kind)
    writer = gguf.GGUFWriter("q.gguf", "llama")
    writer.add_tensor("w", blocks, raw_dtype=kind)
    finish(writer)
    stored = tensorctl.open("q.gguf")
    for export in (stored["w"].numpy, stored["w"].torch):
        with pytest.raises(tensorctl.Error, match=r"q\.gguf.*'w'.*dequantize=True"):
            export()
    assert np.array_equal(stored["w"].view("uint8"), blocks)
    values = tensorctl.open("q.gguf", dequantize=True)["w"]
    assert np.array_equal(values, gguf.dequantize(blocks, kind))
    tensorctl.save("copy.gguf", stored)
    assert Path("copy.gguf").read_bytes() == Path("q.gguf").read_bytes()


def test_gguf_metadata_keeps_its_types():
    save_llama("in.gguf", lambda rows, columns: np.ones((rows, columns), np.float32), 32, 32)
    model = tensorctl.open("in.gguf")
    doubled = {name: tensorctl.eval("2 * w", w=weight) for name, weight in model.items()}
    tensorctl.save("out.gguf", doubled, model.metadata | {"general.tags": ["é", "b"]})
    before, after = (
        {key: (field.types, field.contents()) for key, field in fields.items() if "GGUF" not in key}
        for fields in (gguf.GGUFReader(path).fields for path in ("in.gguf", "out.gguf"))
    )
    strings = [gguf.GGUFValueType.ARRAY, gguf.GGUFValueType.STRING]
    assert after == before | {"general.tags": (strings, ["é", "b"])}


def test_a_ranks_piece_is_not_computed_on():
    torch.distributed.init_process_group("fake", store=FakeStore(), rank=0, world_size=2)
    try:
        mesh = torch.distributed.init_device_mesh("cpu", (2,))
        torch.save({"w": DTensor.from_local(torch.ones(2), mesh, [Shard(0)])}, "rank_0.pt")
    finally:
        torch.distributed.destroy_process_group()
    with pytest.warns(tensorctl.Note, match="piece"):
        piece = tensorctl.open("rank_0.pt")["w"]
    with pytest.raises(tensorctl.Error, match="consolidate=True"):
        tensorctl.eval("2 * w", w=piece[:])


def test_the_manuals_examples(root, python):
    subprocess.run([root / "scripts/make-samples", "."], check=True)
    page = (root / "docs/python.md").read_text()
    python("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)))
    assert safetensors.torch.load_file("out.safetensors")["w"].dtype == torch.bfloat16


def test_all_that_is_public_has_a_docstring():
    public = [getattr(tensorctl, name) for name in tensorctl.__all__]
    for kind in (tensorctl.Tensor, tensorctl.Model):
        public += [member for name, member in vars(kind).items() if not name.startswith("_")]
    assert [member for member in public if not member.__doc__] == []
