"""The README's jobs run as they are written, on a small Llama."""

import re

import numpy as np
import pytest
import torch
import torch.distributed.checkpoint as dcp
from language_models import loaded, logits_of, small_llama, trained_adapter
from PIL import Image


def job(root, word):
    blocks = re.findall(r"```sh\n(.*?)```", (root / "README.md").read_text(), re.DOTALL)
    lines = "".join(blocks).splitlines()
    (line,) = [line for line in lines if line.startswith("tensorctl") and word in line]
    return line


def test_the_picture_is_real_output(sh, root):
    sh(job(root, "plot"))
    assert np.array_equal(Image.open("plot.png"), Image.open(root / "docs/plot.png"))


def test_listing(sh, root):
    assert b"[50257,768]" in sh(job(root, "inspect"))


@pytest.mark.filterwarnings("ignore:torch.distributed is disabled")
def test_models(sh, root):
    model = small_llama(tied=False)
    model.save_pretrained("model")
    dcp.save({"model": model.state_dict()}, checkpoint_id="step-500", no_dist=True)
    sh("tensorctl convert model/ --quantize fp8 -o model-fp8/")
    halved = {name: weight.bfloat16() for name, weight in model.state_dict().items()}
    # float8_e4m3fn keeps four significant bits.
    for folder, rtol, atol in [("model-bf16", 0, 0), ("published", 0, 0), ("plain", 0.07, 1e-5)]:
        sh(job(root, f"-o {folder}/"))
        torch.testing.assert_close(loaded(folder).state_dict(), halved, rtol=rtol, atol=atol)

    expected = logits_of(trained_adapter(model, "adapter", target_modules=["q_proj", "up_proj"]))
    sh(job(root, "--lora"))
    torch.testing.assert_close(logits_of(loaded("merged")), expected)


def test_explaining(sh, root):
    reference = np.random.default_rng(0).normal(size=(1, 3, 8, 8)).astype(np.float32)
    np.save("reference.npy", reference)
    reference.transpose(0, 2, 3, 1).tofile("dump.raw")
    result = sh.run(job(root, "--explain"))
    assert result.returncode == 1
    assert b"NHWC instead of NCHW" in result.stdout
