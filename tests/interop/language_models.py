"""Models and adapters that transformers and PEFT make and load."""

from pathlib import Path

import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM, LlamaConfig, LlamaForCausalLM

TOKENS = torch.tensor([[5, 17, 3, 29, 11]])


def logits_of(model):
    with torch.no_grad():
        return model.eval()(TOKENS).logits


def loaded(folder, loader=AutoModelForCausalLM, **options):
    model, report = loader.from_pretrained(folder, output_loading_info=True, **options)
    assert not report["missing_keys"], report
    assert not report["unexpected_keys"], report
    return model


def trained_adapter(model, folder, **settings):
    torch.manual_seed(0)
    adapted = get_peft_model(model, LoraConfig(r=4, lora_alpha=6, **settings))
    with torch.no_grad():
        for parameter in adapted.parameters():
            if parameter.requires_grad:
                parameter += 0.02 * torch.randn_like(parameter)
    adapted.save_pretrained(folder)
    return adapted


def small_llama(tied):
    torch.manual_seed(1)
    config = LlamaConfig(
        vocab_size=40,
        hidden_size=24,
        intermediate_size=36,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
        attention_bias=True,
        tie_word_embeddings=tied,
    )
    return LlamaForCausalLM(config)


def files_of(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}
