"""Checkpoints that other libraries wrote, from the folder that TENSORCTL_SAMPLES names.

Each CASE is converted to what CASE.expected.safetensors holds, or is refused by name.
"""

import json
import os
from pathlib import Path

import pytest
import safetensors.torch
import torch

FOLDER = os.environ.get("TENSORCTL_SAMPLES")
pytestmark = pytest.mark.skipif(not FOLDER, reason="TENSORCTL_SAMPLES is not set")

REFUSED = {"checkpoints/dtensor-*": "DTensor", "checkpoints/zero*": "ZeRO"}


def cases_in(folder):
    lines = Path(FOLDER, folder, "cases.jsonl").read_text().splitlines() if FOLDER else []
    return [json.loads(line) for line in lines]


@pytest.mark.parametrize("case", cases_in("quantized"), ids=lambda case: case["case"])
def test_decoded(sh, case):
    path = Path(FOLDER, "quantized", case["case"])
    sh(f"tensorctl convert '{path}' --dequantize --dtype f32 -o out.safetensors")
    actual = safetensors.torch.load_file("out.safetensors")
    expected = safetensors.torch.load_file(f"{path}.expected.safetensors")
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


@pytest.mark.parametrize("pattern", REFUSED)
@pytest.mark.parametrize("output", ["out.safetensors", "out/"])
def test_refused_by_name(sh, pattern, output):
    cases = [path for path in Path(FOLDER).glob(pattern) if path.is_dir()]
    assert cases
    for case in cases:
        message = sh.refusal(f"tensorctl convert '{case}' -o {output}")
        assert REFUSED[pattern] in message.replace(str(case), "")
        assert not Path(output).exists()


def test_checkpoints_give_their_tensors_exactly(sh):
    cases = Path(FOLDER, "checkpoints/cases.jsonl").read_text().splitlines()
    assert cases
    for case in (json.loads(line)["case"] for line in cases):
        path = Path(FOLDER, "checkpoints", case)
        flag = "--consolidate" if case.startswith(("dtensor", "zero")) else ""
        sh(f"tensorctl convert '{path}' {flag} -o {case}.safetensors")
        actual = safetensors.torch.load_file(f"{case}.safetensors")
        expected = safetensors.torch.load_file(f"{path}.expected.safetensors")
        torch.testing.assert_close(actual, expected, rtol=0, atol=0)


@pytest.mark.parametrize("case", cases_in("merges"), ids=lambda case: case["case"])
def test_merged(sh, case):
    path = Path(FOLDER, "merges", case["case"])
    if case["method"] == "lora":
        words = "base --lora adapter"
    else:
        weights = case.get("weights") or [1 - case["t"], case["t"]]
        words = f"a b --method {case['case']} --weights {weights[0]},{weights[1]}"
        words += " --base base" if (path / "base").exists() else ""
        words += f" --density {case['density']}" if "density" in case else ""
    actual = safetensors.torch.load(
        sh(f"cd '{path}'; tensorctl merge {words} --format safetensors")
    )
    expected = safetensors.torch.load_file(f"{path}.expected.safetensors")
    torch.testing.assert_close(actual, expected, rtol=0, atol=case["atol"])
