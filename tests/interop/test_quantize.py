"""What --quantize writes as fp8 and int8: the naive formula's codes, which transformers loads."""

import json
from pathlib import Path

import pytest
import safetensors.torch
import torch
import transformers
from compressed_tensors.quantization import disable_quantization
from huggingface_hub import snapshot_download
from language_models import loaded
from transformers import AutoModelForCausalLM, AutoModelForMaskedLM, LlamaConfig, LlamaForCausalLM
from transformers.quantizers.quantizers_utils import should_convert_module

TOKENS = torch.tensor([[1, 50, 23, 7, 99, 4, 61, 18]])


@pytest.mark.parametrize("scheme", ["fp8", "fp8-block", "int8"])
def test_codes_and_scales(sh, scheme):
    torch.manual_seed(0)
    weight = torch.randn(700, 450).bfloat16()
    weight[128:256] = 0
    safetensors.torch.save_file({"l.weight": weight}, "m.safetensors")
    sh(f"cat m.safetensors | tensorctl convert --quantize {scheme} -o q.safetensors")
    made = safetensors.torch.load_file("q.safetensors")
    scales = made["l.weight_scale_inv" if scheme == "fp8-block" else "l.weight_scale"]
    rows, columns = (128, 128) if scheme == "fp8-block" else (1, 450)
    limit = torch.tensor(127.0 if scheme == "int8" else 448.0)
    for r, band in enumerate(weight.float().split(rows)):
        for c, block in enumerate(band.split(columns, 1)):
            scale = block.abs().max() / limit if block.any() else 1
            codes = (block / scale).clamp(-limit, limit)
            codes = codes.round() if scheme == "int8" else codes.to(torch.float8_e4m3fn)
            stored = made["l.weight"][r * rows :, c * columns :][:rows, :columns]
            assert scales[r, c] == scale
            assert torch.equal(stored.float(), codes.float())


def logits_of(folder, loader, tokens, rounds_activations=True):
    model = loaded(folder, loader, dtype=torch.float32)
    if not rounds_activations:
        model.apply(disable_quantization)
    with torch.no_grad():
        return model(tokens).logits.flatten().double()


def check_both_ways(
    sh, source, options, loader=AutoModelForCausalLM, tokens=TOKENS, rounds_activations=True
):
    sh(f"tensorctl convert {source} {options} -o q/; tensorctl convert q --dequantize -o plain/")
    assert "quantization_config" not in json.loads(Path("plain/config.json").read_text())
    expected = logits_of(source, loader, tokens)
    both = [logits_of(folder, loader, tokens, rounds_activations) for folder in ("q", "plain")]
    for logits in both:
        assert 0.99 < torch.cosine_similarity(logits, expected, dim=0) < 1
    return both


@pytest.mark.parametrize(
    ("options", "tied"),
    [
        ("--quantize fp8", True),
        ("--quantize fp8-block", True),
        ("--quantize fp8-block --keep '*.0.mlp.*' --max-shard-size 100KB", False),
        ("--quantize int8 --keep '*.down_proj.*'", False),
        ("--quantize '*.mlp.*=int8' --quantize fp8", False),
    ],
)
def test_a_small_llama(sh, options, tied):
    torch.manual_seed(0)
    config = LlamaConfig(
        vocab_size=100,
        hidden_size=128,
        intermediate_size=384,
        num_hidden_layers=2,
        num_attention_heads=4,
        tie_word_embeddings=tied,
    )
    LlamaForCausalLM(config).save_pretrained("m")
    check_both_ways(sh, "m", options)


SIZES = {
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
}
TEXT = {**SIZES, "vocab_size": 100, "num_key_value_heads": 2, "pad_token_id": 0}
GEMMA3 = {
    "text_config": {**TEXT, "head_dim": 16},
    "vision_config": {**SIZES, "image_size": 8, "patch_size": 4},
    "mm_tokens_per_image": 4,
}


def saved_model(name, settings):
    torch.manual_seed(0)
    kind = getattr(transformers, name)
    model = kind(kind.config_class(**settings)).eval()
    model.save_pretrained("m")
    return model


@pytest.mark.parametrize(
    ("name", "settings", "options"),
    [
        ("RobertaForMaskedLM", TEXT, "--quantize fp8"),
        ("RobertaForMaskedLM", TEXT, "--quantize '*.dense.*=int8'"),
        ("BertForMaskedLM", TEXT, "--quantize int8"),
        ("ModernBertForMaskedLM", TEXT, "--quantize fp8"),
        ("BioGptForCausalLM", TEXT, "--quantize int8"),
        ("Gemma3ForConditionalGeneration", GEMMA3, "--quantize fp8 --keep 'vision_tower.*'"),
        ("Gemma3ForConditionalGeneration", GEMMA3, "--quantize fp8 --keep 'language_model.*'"),
        ("Gemma3ForConditionalGeneration", GEMMA3, "--quantize '*.mlp.*=int8' --quantize fp8"),
        ("MixtralForCausalLM", TEXT, "--quantize '*.experts.*=fp8' --quantize int8"),
    ],
)
def test_modules_that_the_loader_ties_or_renames(sh, name, settings, options):
    model = saved_model(name, settings)
    sh(f"tensorctl convert m {options} -o q/")
    quantized, report = type(model).from_pretrained("q", output_loading_info=True)
    assert not any(report.values())
    with torch.no_grad():
        logits = [one(input_ids=TOKENS).logits.flatten() for one in (model, quantized)]
    assert torch.cosine_similarity(*logits, dim=0) > 0.99


def test_the_layers_that_a_gpu_would_take_as_blocks(sh):
    model = saved_model("RobertaForMaskedLM", TEXT)
    sh("tensorctl convert m --quantize fp8-block --keep '*.key.*' -o q/")
    config = json.loads(Path("q/config.json").read_text())["quantization_config"]
    stored = safetensors.torch.load_file("q/model.safetensors")
    for name, module in model.named_modules():
        if isinstance(module, torch.nn.Linear):
            is_converted = should_convert_module(name, config["modules_to_not_convert"])
            assert is_converted == (f"{name}.weight_scale_inv" in stored), name


def test_int8_experts_come_with_a_note(sh):
    saved_model("MixtralForCausalLM", TEXT)
    assert b"'*.experts.*=fp8'" in sh("tensorctl convert m --quantize int8 -o q/ 2>&1")


@pytest.mark.parametrize("scheme", ["fp8", "int8"])
def test_a_model_from_the_hub(sh, scheme):
    name = "distilbert/distilbert-base-uncased"
    source = snapshot_download(name, allow_patterns=["config.json", "model.safetensors"])
    tokens = torch.tensor([[101, 1996, 3007, 1997, 2605, 2003, 103, 102]])
    # The loader's rounding of activations makes the logits depend on torch's
    # threads and SIMD target. Without it, the loader must find the very weights that we decode.
    quantized, decoded = check_both_ways(
        sh, source, f"--quantize {scheme}", AutoModelForMaskedLM, tokens, rounds_activations=False
    )
    torch.testing.assert_close(quantized, decoded, rtol=0, atol=1e-3)
