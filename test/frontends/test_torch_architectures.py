"""Transformers with random weights and one small layer, forward and backward, in strict mode."""

import pytest
import torch
import transformers as hf
from torch import nn
from torch_harness import Compiled, assert_close, check_module

LAYER = {
    "hidden_size": 32,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "intermediate_size": 48,
}
TEXT = {**LAYER, "vocab_size": 64, "max_position_embeddings": 32}
IMAGE = {**LAYER, "image_size": 16, "patch_size": 8}
SEQ2SEQ = {
    "vocab_size": 64,
    "d_model": 32,
    **{f"{side}_layers": 1 for side in ("encoder", "decoder")},
    **{f"{side}_attention_heads": 2 for side in ("encoder", "decoder")},
    **{f"{side}_ffn_dim": 48 for side in ("encoder", "decoder")},
}
TOKENS = {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": None}


def text(labelled=False):
    ids = torch.randint(3, 64, (2, 6))
    mask = torch.arange(6) < torch.tensor([[6], [4]])
    labels = {"labels": ids.flip(1)} if labelled else {}
    return {"input_ids": ids, "attention_mask": mask.long(), **labels}


def llama():
    return hf.LlamaForCausalLM(hf.LlamaConfig(**TEXT, **TOKENS, num_key_value_heads=1))


def gpt2():
    config = hf.GPT2Config(vocab_size=64, n_embd=32, n_layer=1, n_head=2, **TOKENS)
    return hf.GPT2LMHeadModel(config)


def t5():
    sizes = {"vocab_size": 64, "d_model": 32, "d_kv": 16, "d_ff": 48, "num_layers": 1}
    config = hf.T5Config(**sizes, num_heads=2, decoder_start_token_id=0, use_cache=False)
    return hf.T5ForConditionalGeneration(config)


def whisper_encoder():
    config = hf.WhisperConfig(
        **SEQ2SEQ, **TOKENS, num_mel_bins=8, max_source_positions=8, decoder_start_token_id=1
    )
    return hf.WhisperModel(config).encoder


MODELS = {
    "bert": lambda: (hf.BertForMaskedLM(hf.BertConfig(**TEXT)), text(labelled=True)),
    "llama": lambda: (llama(), {**text(labelled=True), "use_cache": False}),
    "t5": lambda: (t5(), text(labelled=True)),
    "dinov2": lambda: (
        hf.Dinov2Model(hf.Dinov2Config(**IMAGE)),
        {"pixel_values": torch.randn(2, 3, 24, 24)},
    ),
    "whisper": lambda: (whisper_encoder(), {"input_features": torch.randn(2, 8, 16)}),
}


@pytest.mark.parametrize("name", MODELS)
def test_forward_and_backward(name):
    model, inputs = MODELS[name]()
    check_module(model.eval(), **inputs)


@pytest.mark.parametrize(
    ("options", "mask"),
    [({"activation": "gelu"}, None), ({"norm_first": True}, torch.ones(32, 32).triu(1).bool())],
)
@torch.no_grad()
def test_pytorchs_own_encoder_layer(options, mask):
    layer = nn.TransformerEncoderLayer(64, 2, 128, batch_first=True, **options)
    padding = torch.arange(32) >= torch.tensor([[32], [20]])
    x = torch.randn(2, 32, 64).half()
    compiled = check_module(layer.half().eval(), x, mask, padding)
    assert "attention" in compiled.kinds()


@pytest.mark.parametrize("options", [{}, {"average_attn_weights": False}, {"need_weights": False}])
@torch.no_grad()
def test_pytorchs_own_attention(options):
    layer, x = nn.MultiheadAttention(16, 2, batch_first=True).eval(), torch.randn(2, 5, 16)
    nn.init.normal_(layer.in_proj_bias)
    check_module(layer, x, x, x, **options)


@pytest.mark.parametrize(("make", "cache"), [(gpt2, "dynamic"), (llama, "static")])
def test_generate(make, cache):
    model = make().eval()
    settings = {
        "input_ids": torch.randint(3, 64, (1, 4)),
        "max_new_tokens": 4,
        "do_sample": False,
        "cache_implementation": cache,
        "return_dict_in_generate": True,
        "output_logits": True,
    }
    expected = model.generate(**settings)
    compiled = Compiled(model.forward)
    model.forward = compiled.function
    actual = model.generate(**settings)
    assert torch.equal(actual.sequences, expected.sequences)
    assert_close(actual.logits, expected.logits)
    # Dynamo traces the prompt, the first token, and then a cache that grows as one of any length.
    assert len(compiled.executables) == (2 if cache == "static" else 3)
