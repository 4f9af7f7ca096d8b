"""concat and split against torch and NumPy."""

import json
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from language_models import files_of, small_llama


def test_split_and_concat_give_the_model_back(sh):
    model = small_llama(False).bfloat16()
    model.save_pretrained("model")
    weights = model.state_dict()
    axes = "--axis '*.[qkv]_proj.*=0' --axis '*.o_proj.weight=1' --axis '*.down_proj.*=-1'"
    sh(f"tensorctl split model {axes} --parts 3 --out-dir ranks")
    rank = safetensors.torch.load_file("ranks/1.safetensors")
    for name, axis in [("self_attn.k_proj.bias", 0), ("mlp.down_proj.weight", 1)]:
        name = f"model.layers.1.{name}"
        assert torch.equal(rank[name], weights[name].chunk(3, axis)[1])
    sh(f"tensorctl concat ranks/* {axes} -o back.safetensors")
    assert Path("back.safetensors").read_bytes() == Path("model/model.safetensors").read_bytes()

    sh("tensorctl concat model/ --join '*.{q,k,v}_proj.weight=*.qkv_proj.weight' -o fused/")
    fused = safetensors.torch.load_file("fused/model.safetensors")
    pieces = [weights[f"model.layers.0.self_attn.{letter}_proj.weight"] for letter in "qkv"]
    assert torch.equal(fused["model.layers.0.self_attn.qkv_proj.weight"], torch.cat(pieces))
    sh(
        "tensorctl split fused/ --cut '*.qkv_proj.weight=*.{q,k,v}_proj.weight' "
        "--sizes 24,12,12 -o again/"
    )
    assert files_of("again") == files_of("model")
    assert json.loads(Path("again/config.json").read_text())["dtype"] == "bfloat16"


@pytest.mark.parametrize("axis", [0, 1, 2, -1])
@pytest.mark.parametrize("shape", [(3, 4, 5), (2, 3, 300_000)])
def test_concat_and_stack_equal_numpy(sh, axis, shape):
    rng = np.random.default_rng(4)
    a, b = (rng.random(shape, np.float32) for _ in range(2))
    np.save("a.npy", a)
    np.save("b.npy", np.asfortranarray(b))
    for flag, function, inverse in [
        ("", np.concatenate, "--parts 3"),
        ("--stack", np.stack, "--unstack"),
    ]:
        sh(f"cat a.npy | tensorctl concat a.npy b.npy - --axis {axis} {flag} -f -o out.npy")
        np.testing.assert_array_equal(np.load("out.npy"), function([a, b, a], axis))
        sh(f"cat out.npy | tensorctl split --axis {axis} {inverse} -f --out-dir pieces")
        np.testing.assert_array_equal(np.load("pieces/1.npy"), b)
