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

DECODED = [
    "fp8-block-experts",
    "fp8-block-structure",
    "fp8-block-modelopt",
    "mxfp8",
    "comfy-scaled-fp8",
    "comfy-quant",
]
REFUSED = {
    "quantized/fp8-dot-scale": "scaled float4",
    "quantized/int8-w8a8": "W8A8",
    "quantized/w4a16*": "pack-quantized",
    "quantized/gptq-*": "GPTQ",
    "quantized/awq-*": "AWQ",
    "quantized/bnb-*": "bitsandbytes",
    "quantized/nvfp4-*": "NVFP4",
    "quantized/mxfp4-*": "MXFP4",
    "quantized/mlx-*": "MLX",
    "quantized/onnx-*": "ONNX",
    "checkpoints/dtensor-*": "DTensor",
    "checkpoints/zero*": "ZeRO",
}


@pytest.mark.parametrize("case", DECODED)
def test_decoded(sh, case):
    path = Path(FOLDER, "quantized", case)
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
        flag = "--dequantize" if pattern.startswith("quantized") else ""
        message = sh.refusal(f"tensorctl convert '{case}' {flag} -o {output}")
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
