"""accy.compile of torch.export's programs."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.export import Dim

import accy
import accy.torch


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding, self.norm = nn.Embedding(50, 32), nn.LayerNorm(32)
        self.heads, self.logits = nn.Linear(32, 96), nn.Linear(32, 50, bias=False)
        self.logits.weight = self.embedding.weight
        self.register_buffer("places", torch.randn(9, 32), persistent=False)

    def forward(self, tokens, scale, *, bias):
        x = self.norm(self.embedding(tokens) + self.places)
        q, k, v = self.heads(x).view(2, 9, 3, 2, 16).permute(2, 0, 3, 1, 4)
        mixed = nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        logits = self.logits(mixed.transpose(1, 2).flatten(2)) * scale + bias
        return {"logits": logits, "best": logits.argmax(-1), "turned": x.transpose(0, 1)}


def test_the_weights_are_constants(tmp_path):
    torch.manual_seed(0)
    model, tokens, bias = Block().eval(), torch.randint(50, (2, 9)), torch.randn(50)
    exported = torch.export.export(model, (tokens, 3), {"bias": bias})
    accy.compile(exported, "sm_80", certify=True, line_info=True).save(tmp_path / "block")
    program = accy.load(tmp_path / "block")
    assert program.argument_names == ("tokens", "bias")
    assert program.result_names[0] == "result['logits']"
    assert "test_torch_export.py" in program.ptx
    assert "linear.py" not in program.ptx
    assert "attention" in [launch["kind"] for launch in program.plan["launches"]]
    assert any(launch["kernel"].endswith("_heads") for launch in program.plan["launches"])
    results = program(tokens.numpy(), bias.numpy(), device="sim")
    for actual, expected in zip(results, model(tokens, 3, bias=bias).values(), strict=True):
        np.testing.assert_allclose(actual, expected.detach(), rtol=1e-4, atol=1e-4)


class Attending(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding, self.heads = nn.Embedding(50, 32), nn.Linear(32, 96)

    def forward(self, tokens, step):
        x = self.embedding(tokens) + torch.arange(step, step + tokens.shape[1])[:, None] / 64
        q, k, v = self.heads(x).unflatten(2, (3, 2, 16)).permute(2, 0, 3, 1, 4)
        return nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True).sum(1)


def test_dynamic_dimensions_give_one_artifact():
    model, dims = Attending(), ({0: Dim("batch"), 1: Dim("length", min=1, max=200)}, Dim.DYNAMIC)
    exported = torch.export.export(model, (torch.randint(50, (2, 9)), 3), dynamic_shapes=dims)
    program = accy.compile(exported, "sm_80", certify=True)
    for batch, length, step in ((1, 1, 0), (3, 70, 12), (0, 5, 7), (1, 200, 1)):
        tokens = torch.randint(50, (batch, length))
        (actual,) = program(tokens.numpy(), step, device="sim")
        np.testing.assert_allclose(actual, model(tokens, step).detach(), rtol=1e-4, atol=1e-4)
    with pytest.raises(ValueError, match=r"'tokens'.* 201, past its bound of 200"):
        program(np.zeros((1, 201), np.int64), 0, device="sim")


def test_what_the_export_assumed_is_required():
    model = Wrapper(lambda x: x.cumsum(0) if x.shape[0] % 3 else x)
    exported = torch.export.export(model, (torch.ones(4),), dynamic_shapes=({0: Dim.AUTO},))
    program = accy.compile(exported, "sm_80")
    assert program(np.ones(5, np.float32), device="sim")[0].tolist() == [1, 2, 3, 4, 5]
    with pytest.raises(ValueError, match="exported for"):
        program(np.ones(6, np.float32), device="sim")


class Accumulator(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(4))

    def forward(self, x):
        self.total += x
        return self.total * 2


def test_an_updated_buffer_is_an_argument():
    program = accy.compile(torch.export.export(Accumulator(), (torch.ones(4),)), "sm_80")
    assert (program.argument_names, program.result_names) == (("x", "total"), ("result", "total"))
    assert [each["aliases"] for each in program.plan["signature"]["results"]] == [None, 1]
    doubled, total = program(np.ones(4, np.float32), np.float32([1, 2, 3, 4]), device="sim")
    assert (doubled.tolist(), total.tolist()) == ([4, 6, 8, 10], [2, 3, 4, 5])


def test_a_refusal_of_the_compiler_is_an_error():
    exported = torch.export.export(Accumulator(), (torch.ones(4),))
    with pytest.raises(accy.CompileError, match=r"(?s)After stage 'import'.*error"):
        accy.compile(exported, "sm_80", fuse_ffn="require", print_ir_after="import")


class Wrapper(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (torch.linalg.eigvalsh, {}, "linalg_eigh"),
        (torch.rand_like, {}, "random numbers"),
        (torch.nonzero, {}, "dynamic sizes or numbers that depend on data"),
        (
            lambda x: x.topk(x.shape[0] - 1, 0),
            {"dynamic_shapes": ({0: Dim.DYNAMIC},)},
            "topk.* dynamic",
        ),
    ],
)
def test_refusals(function, options, message):
    exported = torch.export.export(Wrapper(function), (torch.ones(4, 4),), **options)
    with pytest.raises(accy.CompileError, match=message):
        accy.compile(exported, "sm_80")
