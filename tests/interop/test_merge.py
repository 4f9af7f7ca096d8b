"""merge against PEFT, torch and the formulas written out in NumPy."""

import copy
import json
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
import transformers
from huggingface_hub import snapshot_download
from language_models import TOKENS, files_of, loaded, logits_of, small_llama, trained_adapter
from transformers import AutoModelForCausalLM


def test_lora_on_distilgpt2(sh):
    base = snapshot_download(
        "distilbert/distilgpt2", allow_patterns=["config.json", "model.safetensors"]
    )
    model = AutoModelForCausalLM.from_pretrained(base)
    before = logits_of(model)
    targets = ["c_attn", "c_proj"]
    expected = logits_of(
        trained_adapter(model, "lora", target_modules=targets, fan_in_fan_out=True)
    )
    assert (expected - before).abs().max() > 0.1
    merge = f"tensorctl merge {base} --lora lora --max-shard-size 40MB"
    sh(f"{merge} -o whole/")
    torch.testing.assert_close(logits_of(loaded("whole")), expected, rtol=0, atol=1e-3)
    sh(f"parallel --will-cite --halt now,fail=1 '{merge} -o parts/ --part {{}}/3' ::: 1 2 3")
    assert files_of("parts") == files_of("whole")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("tied", "settings"),
    [
        (False, {"target_modules": ["q_proj", "embed_tokens", "lm_head"], "use_dora": True}),
        (False, {"target_modules": ["q_proj", "k_proj"], "lora_bias": True, "use_rslora": True}),
        (False, {"target_modules": "all-linear", "alpha_pattern": {r"1\.mlp\..*": 20}}),
        (True, {"target_modules": ["v_proj"], "modules_to_save": ["lm_head"]}),
        (True, {"target_modules": ["v_proj"], "modules_to_save": ["embed_tokens"]}),
        (True, {"target_modules": ["v_proj"], "modules_to_save": ["embed_tokens", "lm_head"]}),
        (True, {"target_modules": ["embed_tokens"]}),
        (True, {"target_modules": ["lm_head"]}),
        (True, {"target_modules": ["embed_tokens", "lm_head"]}),
        (True, {"target_modules": ["q_proj"], "init_lora_weights": "nora"}),
        (True, {"target_modules": ["q_proj"], "init_lora_weights": "mica"}),
    ],
)
def test_a_merged_model_equals_the_adapted_one(sh, tied, settings):
    model = small_llama(tied)
    model.save_pretrained("base")
    expected = logits_of(trained_adapter(model, "lora", **settings))
    sh("tensorctl merge base --lora lora -o out/")
    torch.testing.assert_close(logits_of(loaded("out")), expected, rtol=0, atol=1e-5)


def ties_head(folder):
    return json.loads(Path(folder, "config.json").read_text())["tie_word_embeddings"]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("stays_tied", [True, False])
def test_ensure_weight_tying(sh, stays_tied):
    model = small_llama(True)
    model.save_pretrained("base")
    adapted = trained_adapter(
        model, "lora", target_modules=["embed_tokens"], ensure_weight_tying=True
    )
    if not stays_tied:
        factor = model.lm_head.lora_A["default"].weight
        factor.data = factor.data * 2
        adapted.save_pretrained("lora")
    sh("tensorctl merge base --lora lora -o out/")
    torch.testing.assert_close(logits_of(loaded("out")), logits_of(adapted), rtol=0, atol=1e-5)
    assert ties_head("out") == stays_tied


SIZES = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
TEXT = {**SIZES, "vocab_size": 40, "intermediate_size": 24}
VISION = {**SIZES, "intermediate_size": 24, "image_size": 8, "patch_size": 4}
GPT2 = {**SIZES, "vocab_size": 40, "n_inner": 16, "bos_token_id": 0, "eos_token_id": 0}
SEQ2SEQ = {"vocab_size": 40, "d_model": 16}
STACKS = {"layers": 1, "attention_heads": 2, "ffn_dim": 24}
MODELS = {
    "GPT2LMHeadModel": GPT2,
    "GPTBigCodeForCausalLM": GPT2,
    "BertForMaskedLM": TEXT,
    "RobertaForMaskedLM": TEXT,
    "ViTForImageClassification": VISION,
    "EncoderDecoderModel": {
        "encoder": {"model_type": "bert", **TEXT},
        "decoder": {"model_type": "gpt2", "add_cross_attention": True, "is_decoder": True, **GPT2},
    },
    "T5ForConditionalGeneration": {**SEQ2SEQ, "d_kv": 8, "d_ff": 24, "num_layers": 1},
    "BartForConditionalGeneration": SEQ2SEQ
    | {f"{side}coder_{key}": value for side in ("en", "de") for key, value in STACKS.items()},
    "LlavaForConditionalGeneration": {"text_config": TEXT, "vision_config": VISION},
    "Gemma3ForConditionalGeneration": {
        "text_config": {**TEXT, "num_key_value_heads": 2, "head_dim": 8},
        "vision_config": VISION,
        "mm_tokens_per_image": 4,
    },
}


def saved_model(name):
    torch.manual_seed(1)
    kind = getattr(transformers, name)
    model = kind(kind.config_class(**copy.deepcopy(MODELS[name])))
    model.save_pretrained("base")
    return model


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("name", "targets", "settings"),
    [
        # The saved fan_in_fan_out is that of the last layer.
        ("GPT2LMHeadModel", ["c_attn", "c_proj", "c_fc", "lm_head"], {}),
        ("GPTBigCodeForCausalLM", ["c_proj", "c_fc"], {}),
        ("EncoderDecoderModel", ["query", "c_proj", "q_attn"], {"use_dora": True}),
        # These leave tied weights to the loader.
        ("BertForMaskedLM", ["query"], {"bias": "all"}),
        ("BertForMaskedLM", ["query"], {"modules_to_save": ["cls"]}),
        ("RobertaForMaskedLM", ["word_embeddings"], {}),
        ("T5ForConditionalGeneration", ["q"], {"modules_to_save": ["shared"]}),
        ("T5ForConditionalGeneration", ["embed_tokens"], {}),
        ("BartForConditionalGeneration", ["q_proj"], {"modules_to_save": ["lm_head"]}),
        # The loader moves these models' parts.
        ("LlavaForConditionalGeneration", ["q_proj", "linear_1", "lm_head"], {}),
        ("Gemma3ForConditionalGeneration", ["q_proj", "embed_tokens"], {}),
    ],
)
def test_other_architectures(sh, name, targets, settings):
    model = saved_model(name)
    adapted = trained_adapter(model, "lora", target_modules=targets, **settings)
    sh("tensorctl merge base --lora lora -o out/")
    merged = loaded("out", type(model))
    inputs = {"input_ids": TOKENS}
    if model.config.is_encoder_decoder:
        inputs["decoder_input_ids"] = TOKENS
    expected = adapted.eval()(**inputs).logits
    torch.testing.assert_close(merged(**inputs).logits, expected, rtol=0, atol=1e-5)


@pytest.mark.filterwarnings("ignore")
def test_what_cannot_be_told_is_refused(sh):
    merge = "tensorctl merge base --lora lora -o out/"
    trained_adapter(saved_model("GPT2LMHeadModel"), "lora", target_modules=["c_proj", "lm_head"])
    assert "c_attn.weight' tells" in sh.refusal(f"{merge} -t '*c_proj*'")
    assert "--tied-once" in sh.refusal(f"{merge} --tied-once")

    trained_adapter(saved_model("ViTForImageClassification"), "lora", target_modules=["q_proj"])
    assert "--rename" in sh.refusal(merge)

    trained_adapter(saved_model("T5ForConditionalGeneration"), "lora", target_modules=["lm_head"])
    sh("sed -i /scale_decoder_outputs/d base/config.json")
    assert "also scales the output" in sh.refusal(merge)

    trained_adapter(saved_model("BertForMaskedLM"), "lora", target_modules=["dense"])
    sh("sed -i '/fan_in_fan_out/s/false/true/' lora/adapter_config.json")
    assert "may be transposed or not" in sh.refusal(merge)


@pytest.mark.parametrize("strength", [0, 0.5, 1])
def test_a_doras_strength_is_comfyuis(sh, strength):
    torch.manual_seed(3)
    weight, down, up, lengths = (torch.rand(shape) for shape in [(4, 6), (2, 6), (4, 2), (4, 1)])
    parts = {"lora_down.weight": down, "lora_up.weight": up, "dora_scale": lengths}
    safetensors.torch.save_file({"l.weight": weight}, "base.st")
    safetensors.torch.save_file({f"lora_unet_l.{k}": v for k, v in parts.items()}, "dora.st")
    merged = sh(f"tensorctl merge base.st --lora dora.st --weights {strength} --format safetensors")
    full = lengths * torch.nn.functional.normalize(weight + up @ down)
    expected = torch.lerp(weight, full, strength)
    torch.testing.assert_close(safetensors.torch.load(merged)["l.weight"], expected)


def test_two_adapters_with_weights_round_once(sh):
    model = small_llama(False).bfloat16()
    model.save_pretrained("base")
    name = "model.layers.1.mlp.up_proj"
    expected = model.state_dict()[f"{name}.weight"].float()
    for folder, weight, targets in [("one", 0.5, ["up_proj"]), ("two", -2, ["up_proj", "q_proj"])]:
        trained_adapter(copy.deepcopy(model), folder, target_modules=targets)
        saved = safetensors.torch.load_file(f"{folder}/adapter_model.safetensors")
        down, up = (saved[f"base_model.model.{name}.lora_{side}.weight"] for side in "AB")
        expected += weight * 6 / 4 * up @ down
    sh("tensorctl merge base --lora one --lora two --weights 0.5,-2 -o out/")
    actual = safetensors.torch.load_file("out/model.safetensors")[f"{name}.weight"]
    assert actual.dtype == torch.bfloat16
    assert (actual != expected.bfloat16()).float().mean() < 0.005


def by_ties(models, base, weights, density):
    trimmed = []
    for model, weight in zip(models, weights, strict=True):
        delta = (model - base).ravel()
        order = np.argsort(-np.abs(delta), kind="stable")
        delta[order[int(density * delta.size) :]] = 0
        trimmed.append(delta * np.float32(weight))
    trimmed = np.stack(trimmed)
    agrees = np.sign(trimmed) == np.where(trimmed.sum(0) >= 0, 1, -1)
    share = (agrees * np.float32(weights)[:, None]).sum(0)
    return base + ((trimmed * agrees).sum(0) / np.where(share == 0, 1, share)).reshape(base.shape)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("density", [0, 0.3, 0.999, 1])
def test_ties_across_blocks_and_equal_magnitudes(sh, dtype, density):
    torch.manual_seed(2)
    arrays = []
    for name in ["a", "b", "c", "base"]:
        tensor = torch.randn(700, 601).to(dtype)
        safetensors.torch.save_file({"w": tensor, "n": torch.tensor([len(arrays)])}, f"{name}.st")
        arrays.append(tensor.float().numpy())
    merged = safetensors.torch.load(
        sh(
            f"cat a.st | tensorctl merge - b.st <(cat c.st) --base base.st --method ties "
            f"--density {density} --weights 1,0.5,2 --dtype f32 --format safetensors"
        )
    )
    np.testing.assert_array_equal(merged["w"], by_ties(arrays[:3], arrays[3], [1, 0.5, 2], density))
    assert merged["n"].tolist() == [0]
