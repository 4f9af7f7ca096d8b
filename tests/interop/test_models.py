"""Real models from Hugging Face."""

import collections
from pathlib import Path

import gguf
import numpy as np
import pytest
import safetensors.torch
import torch
from gguf_files import finish
from huggingface_hub import hf_hub_download, save_torch_state_dict


def test_resnet18_through_a_pipeline(sh):
    model = hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")
    sh(f"tensorctl repack {model} --to channels-last | tensorctl convert --dtype bf16 -o r.tensor")
    expected = {
        name: tensor.to(torch.bfloat16) if tensor.is_floating_point() else tensor
        for name, tensor in safetensors.torch.load_file(model).items()
    }
    assert sh("head -n1 r.tensor | jq '.tensors | length'") == b"%d\n" % len(expected)

    listed = {entry["name"]: entry for entry in sh.json("tensorctl inspect r.tensor --json")}
    assert listed.keys() == expected.keys()
    groups = collections.defaultdict(lambda: [0, 0])
    for name, tensor in expected.items():
        layout = torch.channels_last if tensor.dim() == 4 else torch.contiguous_format
        assert f"torch.{listed[name]['dtype']}" == str(tensor.dtype)
        assert listed[name]["shape"] == list(tensor.shape)
        assert listed[name]["strides"] == list(
            torch.empty(tensor.shape, memory_format=layout).stride()
        )
        group = groups[str(tensor.device), listed[name]["dtype"]]
        group[0] += 1
        group[1] += tensor.nbytes
    assert groups == {
        (group["device"], group["dtype"]): [group["count"], group["nbytes"]]
        for group in sh.json("tensorctl group r.tensor --json")
    }

    counts = dict(
        line.split("\t") for line in sh("tensorctl nonzero --count r.tensor").decode().splitlines()
    )
    assert counts == {name: str(int(torch.count_nonzero(t))) for name, t in expected.items()}

    sh("tensorctl convert r.tensor -o r.safetensors")
    back = safetensors.torch.load_file("r.safetensors")
    assert safetensors.torch.save(back) == safetensors.torch.save(expected)


def test_gpt2_straight_from_the_cache(sh):
    model = Path(hf_hub_download("openai-community/gpt2", "model.safetensors"))
    assert model.is_symlink()
    expected = safetensors.torch.load_file(model)
    listed = sh.json(f"tensorctl inspect {model.parent} --json")
    assert {e["name"]: e["shape"] for e in listed} == {
        n: list(t.shape) for n, t in expected.items()
    }
    sh(f"tensorctl convert {model.parent} -o gpt2.pt; tensorctl convert gpt2.pt -o gpt2.npz")
    loaded, arrays = torch.load("gpt2.pt", weights_only=True, mmap=True), np.load("gpt2.npz")
    for name, tensor in expected.items():
        assert torch.equal(loaded[name], tensor)
        assert np.array_equal(arrays[name], tensor.numpy())


@pytest.mark.parametrize("safe", [True, False])
def test_shards_as_the_hubs_library_writes_them(sh, safe):
    tensors = {f"layer{i}": torch.full((100,), float(i)) for i in range(12)}
    Path("model").mkdir()
    save_torch_state_dict(tensors, "model", max_shard_size=1000, safe_serialization=safe)
    assert len(list(Path("model").iterdir())) == 7
    sh("tensorctl convert model -o all.safetensors")
    assert safetensors.torch.save(
        safetensors.torch.load_file("all.safetensors")
    ) == safetensors.torch.save(tensors)


def test_a_split_gguf_as_its_library_writes_it(sh):
    writer = gguf.GGUFWriter("m.gguf", "test", split_max_tensors=1)
    for i in range(3):
        writer.add_tensor(f"t{i}", np.full(2, i, np.int32))
    finish(writer)
    for inputs in ("m-00001-of-00003.gguf", "m-*.gguf", "."):
        assert sh(f"tensorctl unique {inputs}") == b"t0\t0\nt1\t1\nt2\t2\n"
    Path("m-00002-of-00003.gguf").unlink()
    assert "m-00002-of-00003.gguf: this shard is missing" in sh.refusal("tensorctl inspect .")
