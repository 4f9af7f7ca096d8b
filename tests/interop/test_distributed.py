"""Checkpoints that real torch saves from several ranks."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import safetensors.torch
import torch
from language_models import loaded
from transformers import AutoModelForCausalLM


def run_ranks(job, folder, count=4):
    env = {**os.environ, "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    script = Path(__file__).with_name("ranks.py")
    commands = [
        [sys.executable, script, job, str(i), str(count), folder / "store"] for i in range(count)
    ]
    ranks = [subprocess.Popen(command, cwd=folder, env=env) for command in commands]
    try:
        assert [rank.wait(timeout=600) for rank in ranks] == [0] * count
    finally:
        for rank in ranks:
            rank.kill()


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    run_ranks("variants", folder)
    return folder


@pytest.mark.parametrize(
    "form", ["dcp", "dcp-alone", "dcp-twice", "dcp-zstd", "dcp-many", "dcp-hf", "dtensor"]
)
def test_every_form_gives_the_whole_tensors(sh, saved, form):
    source = f"{saved / form}" + (" --consolidate" if form == "dtensor" else "")
    whole = torch.load(saved / "whole.pt")
    sh(f"tensorctl convert {source} -o out.safetensors; tensorctl check {source}")
    actual = safetensors.torch.load_file("out.safetensors")
    torch.testing.assert_close(actual, whole, rtol=0, atol=0)
    sh(f"tensorctl convert {source} -t grid --slice 590:610,340:360 -o part.pt")
    assert torch.equal(torch.load("part.pt")["grid"], whole["grid"][590:610, 340:360])


@pytest.mark.parametrize(("form", "epoch"), [("dcp", 3), ("dcp-alone", 0), ("dcp-twice", 5)])
def test_plain_values_are_metadata(sh, saved, form, epoch):
    listed = sh.json(f"tensorctl inspect {saved / form} --metadata --json")
    assert listed[0]["metadata"] == {"epoch": epoch}


@pytest.mark.parametrize(
    ("form", "lost"),
    [
        ("dcp", "__2_0*"),
        ("dcp-alone", "__3[._]*"),
        ("dcp-hf", "shard-00002*"),
        ("dtensor", "*rank_3.pt"),
    ],
)
def test_a_lost_rank_is_refused(sh, saved, form, lost):
    shutil.copytree(saved / form, "copy", ignore=shutil.ignore_patterns(lost))
    assert "missing" in sh.refusal("tensorctl convert copy --consolidate -o out/")


def test_a_flipped_bit_in_a_chunk_is_found(sh, saved):
    shutil.copytree(saved / "dcp", "copy")
    data = bytearray(Path("copy/__1_0.distcp").read_bytes())
    data[len(data) // 2] ^= 1
    Path("copy/__1_0.distcp").write_bytes(data)
    assert "checksum" in sh.refusal("tensorctl convert copy -o out/")


def test_gpt2_from_four_ranks_loads_as_bfloat16(sh, tmp_path):
    expected = AutoModelForCausalLM.from_pretrained("openai-community/gpt2").to(torch.bfloat16)
    run_ranks("gpt2", tmp_path)
    assert json.loads(Path("run/config.json").read_text())["dtype"] == "float32"
    assert b"exp_avg" in sh("tensorctl inspect run")
    sh("tensorctl convert run --dtype bf16 -o out/")
    shutil.rmtree("run")
    model = loaded("out")
    assert {parameter.dtype for parameter in model.parameters()} == {torch.bfloat16}
    ids = torch.tensor([[464, 2068, 7586, 21831]])
    assert torch.equal(model(ids).logits, expected(ids).logits)
