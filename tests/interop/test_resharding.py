"""Model folders, against huggingface_hub, transformers and GNU parallel."""

import filecmp
import json
import random
from pathlib import Path

import pytest
import safetensors.torch
import torch
from huggingface_hub import hf_hub_download, split_torch_state_dict_into_shards
from transformers import AutoModelForCausalLM, AutoTokenizer

GPT2_FILES = ["config.json", "generation_config.json", "tokenizer.json", "tokenizer_config.json"]


def names_in(folder):
    return sorted(path.name for path in Path(folder).iterdir())


def assert_split_as_the_hub_does(folder, tensors, limit):
    split = split_torch_state_dict_into_shards(tensors, max_shard_size=limit)
    assert [n for n in names_in(folder) if n.endswith(".safetensors")] == sorted(
        split.filename_to_tensors
    )
    index = Path(folder, "model.safetensors.index.json")
    assert index.exists() == split.is_sharded
    if split.is_sharded:
        assert json.loads(index.read_text()) == {
            "metadata": split.metadata,
            "weight_map": split.tensor_to_filename,
        }
    for file, names in split.filename_to_tensors.items():
        with safetensors.safe_open(Path(folder, file), "pt") as shard:
            assert shard.metadata() == {"format": "pt"}
            assert sorted(shard.keys()) == sorted(names)
            for name in names:
                assert shard.get_tensor(name).dtype == tensors[name].dtype
                assert torch.equal(shard.get_tensor(name), tensors[name])


def test_gpt2_cast_and_resharded_whole_and_in_parts(sh):
    for name in GPT2_FILES:
        hf_hub_download("openai-community/gpt2", name)
    weights = Path(hf_hub_download("openai-community/gpt2", "model.safetensors"))
    source = weights.parent
    convert = f"tensorctl convert {source} --dtype bfloat16 --max-shard-size 100MB"
    sh(f"{convert} -o whole/")

    with safetensors.safe_open(weights, "pt") as file:
        expected = {name: file.get_tensor(name).bfloat16() for name in file.offset_keys()}
    assert_split_as_the_hub_does("whole", expected, "100MB")
    assert "model.safetensors.index.json" in names_in("whole")
    for name in GPT2_FILES:
        assert not Path("whole", name).is_symlink()
        assert filecmp.cmp(source / name, Path("whole", name), shallow=False)

    model, report = AutoModelForCausalLM.from_pretrained(
        "whole", dtype=torch.bfloat16, output_loading_info=True
    )
    assert not report["missing_keys"]
    assert not report["mismatched_keys"]
    original = AutoModelForCausalLM.from_pretrained(source, dtype=torch.bfloat16)
    prompt = AutoTokenizer.from_pretrained("whole")("One, two, three,", return_tensors="pt")
    with torch.no_grad():
        assert torch.equal(model(**prompt).logits, original(**prompt).logits)

    assert sh("tensorctl check whole").startswith(b"ok")
    assert sh.run(f"tensorctl diff whole {source}").returncode == 1
    # bfloat16 keeps 8 bits, so rounding moves a value by at most 2^-8 of itself.
    statuses = sh.json(f"tensorctl diff whole {source} --rtol {2**-8} --json")
    assert {line["status"] for line in statuses} == {"equal", "close"}

    assert sh("parallel --version").startswith(b"GNU parallel")
    sh(f"parallel -j3 {convert} --part {{}}/3 -o parts/ ::: 1 2 3")
    assert names_in("parts") == names_in("whole")
    for name in names_in("whole"):
        assert filecmp.cmp(Path("whole", name), Path("parts", name), shallow=False), name


@pytest.mark.parametrize("seed", range(8))
def test_any_sizes_split_as_the_hubs_library_splits_them(sh, seed):
    sizes = random.Random(seed).choices([1, 2, 4, 5, 10, 11, 30], k=2 * seed + 1)
    tensors = {f"t{i}": torch.arange(size, dtype=torch.float32) + i for i, size in enumerate(sizes)}
    torch.save(tensors, "model.pt")
    sh("tensorctl convert model.pt --max-shard-size 40 -o out/")
    assert_split_as_the_hub_does("out", tensors, 40)


def test_tied_weights_are_renamed_and_written_under_both_names(sh):
    weight = torch.arange(6.0).reshape(2, 3)
    torch.save({"module.embed": weight, "module.head": weight}, "tied.pt")
    sh("tensorctl convert tied.pt --strip-prefix module. -o out/")
    loaded = safetensors.torch.load_file("out/model.safetensors")
    assert {name: tensor.tolist() for name, tensor in loaded.items()} == {
        "embed": weight.tolist(),
        "head": weight.tolist(),
    }


def test_an_alias_in_a_subfolder_names_its_original_in_full(sh):
    Path("run/unet").mkdir(parents=True)
    weight = torch.ones(2)
    torch.save({"a": weight, "b": weight}, "run/unet/tied.pt")
    assert sh.json("tensorctl inspect run --json")[1]["alias_of"] == "unet/a"


def test_a_pickle_without_tensors_is_copied_and_one_with_them_is_not(sh):
    Path("run").mkdir()
    safetensors.torch.save_file({"w": torch.ones(2)}, "run/model.safetensors")
    torch.save({"learning_rate": 0.1}, "run/training_args.bin")
    torch.save({"labels": ["a"]}, "run/labels.bin")
    torch.save({"momentum": torch.ones(2)}, "run/extra.bin")
    sh("tensorctl convert run --in-format safetensors -o out/")
    assert names_in("out") == ["labels.bin", "model.safetensors"]
    assert list(safetensors.torch.load_file("out/model.safetensors")) == ["w"]
