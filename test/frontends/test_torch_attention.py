"""Attention's results and gradients, against eager in float64."""

import math

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.attention import flex_attention as flex
from torch.utils._pytree import tree_map_only
from torch.utils.checkpoint import checkpoint
from torch_harness import Compiled, assert_close, gradients, leaf, tensors

import accy.torch

attend = F.scaled_dot_product_attention
LEAST = torch.finfo(torch.float32).min
QUERIES, KEYS = 37, 45


def exact(x):
    return x.detach().double().requires_grad_(x.requires_grad) if x.is_floating_point() else x


def agree(compiled, reference, *arguments):
    wide = tree_map_only(torch.Tensor, exact, arguments)
    with sdpa_kernel(SDPBackend.MATH):
        expected = reference(*wide)
    actual = compiled(*arguments)
    assert_close(actual, expected)
    ours, theirs = ([x for x in tensors(each) if x.requires_grad] for each in (arguments, wide))
    if ours:
        assert_close(gradients(actual, ours), gradients(expected, theirs))
    return compiled


def is_fused(compiled):
    """In both graphs."""
    kinds = [compiled.kinds(n) for n in range(len(compiled.executables))]
    return all(any("attention" in x for x in each) and "dot_general" not in each for each in kinds)


def operands(query=(2, 4), key=None, value=None, dtype=torch.float32, width=32):
    key = query if key is None else key
    shapes = (*query, QUERIES, 32), (*key, KEYS, 32), (*(value or key), KEYS, width)
    return [leaf(*shape, dtype=dtype) for shape in shapes]


def holes(*leading):
    """One row sees no key."""
    mask = torch.rand(*leading, QUERIES, KEYS) < 0.7
    mask[..., 5, :] = False
    return mask


def count_saved(function, *arguments):
    """The most elements that any saved tensor holds."""
    sizes = []

    def note(x):
        sizes.append(x.untyped_storage().nbytes() // x.itemsize)
        return x

    with torch.autograd.graph.saved_tensors_hooks(note, lambda x: x):
        function(*arguments)
    return max(sizes)


CALLS = {
    "rank 2": lambda: (operands((), dtype=torch.half), {"scale": 0.3}),
    "rank 3": lambda: (operands((3,), dtype=torch.bfloat16, width=16), {"is_causal": True}),
    "rank 5, broadcast": lambda: (operands((2, 1, 3), (2, 1), (3,)), {"attn_mask": holes(3)}),
    "grouped": lambda: (
        operands((2, 4), (2, 2), dtype=torch.half),
        {"enable_gqa": True, "attn_mask": holes(2, 1)},
    ),
    "unlike groups": lambda: (operands((1, 6), (1, 2), (1, 3)), {"enable_gqa": True}),
    "learned bias": lambda: (
        operands(dtype=torch.half),
        {"attn_mask": leaf(4, 1, KEYS, dtype=torch.half)},
    ),
    "bias of -inf": lambda: (
        operands(),
        {"attn_mask": torch.randn(QUERIES, KEYS).where(holes(), -math.inf).requires_grad_()},
    ),
    "bias of finfo.min": lambda: (operands(), {"attn_mask": ~holes(2, 1) * LEAST}),
}


@pytest.mark.parametrize("name", CALLS)
def test_calls(name):
    def function(qkv, keywords):
        return attend(*qkv, **keywords)

    assert is_fused(agree(Compiled(function), function, *CALLS[name]()))


def test_pytorchs_op_under_a_mask_of_finfo_min():
    def function(q, k, v, mask):
        op = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu
        return op(q, k, v, attn_mask=mask)[0]

    for dtype in (torch.float32, torch.float64):
        mask = (~holes(2, 1) * LEAST).to(dtype)
        agree(Compiled(function), attend, *operands(dtype=dtype), mask)


def test_the_layout_is_eagers():
    q, k, v = (torch.randn(2, 9, 3, 16).transpose(1, 2) for _ in "qkv")
    for dropped in (0.0, 0.5):
        ours, theirs = (each(q, k, v, None, dropped) for each in (Compiled(attend), attend))
        assert ours.stride() == theirs.stride()


def test_a_mask_that_the_graph_computes_is_not_saved():
    def function(q, k, v, lengths, table):
        places = torch.arange(q.shape[-2])
        distance = places[:, None] - places
        visible = (distance >= 0) & (places < lengths[:, None, None, None])
        return attend(q, k, v, table[distance.clamp(0, 7)].masked_fill(~visible, -math.inf))

    arguments = *(leaf(2, 1, 96, 16) for _ in "qkv"), torch.tensor([96, 50]), torch.randn(8)
    compiled = agree(Compiled(function), function, *arguments)
    assert count_saved(compiled, *arguments) < 96 * 96


def test_a_mask_from_an_input_that_then_changes():
    def function(q, k, v, ends):
        out = attend(q, k, v, torch.arange(KEYS) < ends)
        ends.add_(9)
        return out

    qkv, ends = operands(), torch.arange(1, QUERIES + 1)[:, None]
    results = [each(*qkv, ends.clone()) for each in (Compiled(function), function)]
    assert_close(*(gradients(each, qkv) for each in results))


@pytest.mark.parametrize("dtype", [torch.float32, torch.half], ids=str)
def test_dropout(dtype):
    def function(q, k, v):
        return attend(q, k, v, dropout_p=0.25, enable_gqa=True)

    q, k, _ = operands((2, 4), (2, 2), dtype=dtype)
    # With these values the result is the weights, which shows the ones that were dropped.
    v = torch.eye(KEYS, 48, dtype=dtype).repeat(2, 2, 1, 1).requires_grad_()
    compiled = Compiled(lambda *qkv: checkpoint(function, *qkv, use_reentrant=False))

    def seeded(*qkv):
        torch.manual_seed(3)
        return compiled(*qkv)

    def reference(q, k, v):
        k, v = (x.repeat_interleave(2, 1) for x in (k, v))
        return (q @ k.mT / math.sqrt(32)).softmax(-1) * kept / 0.75 @ v

    kept = seeded(q, k, v)[..., :KEYS] != 0
    agree(seeded, reference, q, k, v)
    assert is_fused(compiled)
    # These are four deviations. Neighbours along each dimension, and calls, are independent.
    assert kept.float().mean().item() == pytest.approx(0.75, abs=0.015)
    others = [*(kept.roll(1, dim) for dim in range(4)), compiled(q, k, v)[..., :KEYS] != 0]
    for other in others:
        assert (kept & other).float().mean().item() == pytest.approx(0.75**2, abs=0.025)


def test_dropping_everything():
    assert not Compiled(attend)(*operands(), dropout_p=1.0).any()


def test_errors_that_tracing_lacks():
    for keywords in ({"dropout_p": 1.5}, {"attn_mask": torch.randn(3, 1, 1, QUERIES, KEYS)}):
        for function in (attend, Compiled(attend)):
            with pytest.raises(RuntimeError, match=r"between 0 and 1|broadcast"):
                function(*operands(), **keywords)


def test_a_layer_under_autocast_with_dynamic_shapes():
    layer = nn.MultiheadAttention(32, 2, batch_first=True)

    def function(x):
        with torch.autocast("cpu", torch.bfloat16):
            return layer(x, x, x, need_weights=False)[0]

    compiled = Compiled(function, dynamic=True)
    for shape in ((3, 17, 32), (5, 40, 32)):
        x = leaf(*shape)
        ours, theirs = compiled(x), layer(x, x, x)[0]
        assert ours.dtype == torch.bfloat16
        assert_close(ours, theirs)
        assert_close(gradients(ours, [x])[0].bfloat16(), gradients(theirs, [x]))
    assert len(compiled.executables) == 2
    assert all(any("attention" in kind for kind in compiled.kinds(n)) for n in range(2))


def test_inference_mode():
    with torch.inference_mode():
        qkv = [x.detach() for x in operands((3,))]
        assert agree(Compiled(attend), attend, *qkv).kinds() == ["attention"]


def test_inside_a_branch():
    def function(q, k, v):
        return torch.cond(q.sum() > 0, attend, lambda *qkv: -attend(*qkv), (q, k, v))

    qkv = [x.detach() for x in operands()]
    assert "attention" in agree(Compiled(function), function, *qkv).kinds()


def test_inside_an_op_that_runs_in_eager():
    def lacking(q, k, v):
        return attend(q, k, v) * torch.special.bessel_j0(q.float().mean())

    def function(q, k, v):
        return torch.cond(q.sum() > 0, attend, lacking, (q, k, v))

    qkv = [x.detach() for x in operands()]
    with pytest.warns(accy.torch.FallbackWarning, match="cond"):
        agree(Compiled(function, strict=False), function, *qkv)


def test_under_a_transform():
    def function(q, k, v):
        return torch.func.grad(lambda q: attend(q, k, v).square().sum())(q)

    agree(Compiled(function), function, *(x.detach() for x in operands()))


# flex_attention


@pytest.fixture
def gradients_on_the_cpu(monkeypatch):
    """PyTorch refuses them, as its own backend has no such kernel."""
    monkeypatch.setattr(flex, "_validate_device", lambda *_: None)


def spell_out(q, k, v, score_mod, visible, scale=32**-0.5):
    k, v = (x.repeat_interleave(q.shape[1] // x.shape[1], 1) for x in (k, v))
    scores = q @ k.mT * scale
    positions = torch.meshgrid(*map(torch.arange, scores.shape), indexing="ij")
    scores = score_mod(scores, *positions).masked_fill(~visible, -math.inf)
    is_empty = (scores == -math.inf).all(-1)
    scores = scores.masked_fill(is_empty[..., None], 0)
    out = (scores.softmax(-1) @ v).masked_fill(is_empty[..., None], 0)
    return out, scores.logsumexp(-1).masked_fill(is_empty, -math.inf)


def flex_with_logsumexp(*arguments, **keywords):
    out, more = flex.flex_attention(*arguments, **keywords, return_aux=flex.AuxRequest(lse=True))
    return out, more.lse


@pytest.mark.usefixtures("gradients_on_the_cpu")
@pytest.mark.parametrize(("dtype", "dynamic"), [(torch.half, False), (torch.float32, True)])
def test_flex_score_function_with_captured_tensors(dtype, dynamic):
    def make(slopes, table, warmth):
        def score_mod(score, batch, head, query, key):
            capped = 3 * torch.tanh(score * warmth / 3)
            biased = capped - slopes[head] * (query - key).abs() + table[batch, query - key]
            return torch.where(query + 9 > key, biased + table[0, key], -1e4)

        return score_mod

    def function(q, k, v, *captured):
        return flex.flex_attention(q, k, v, make(*captured), scale=0.3, enable_gqa=True)

    def reference(q, k, v, *captured):
        return spell_out(q, k, v, make(*captured), torch.tensor(True), 0.3)[0]

    captured = (torch.rand(4, dtype=dtype) / 4, torch.randn(2, 50, dtype=dtype), torch.tensor(0.8))
    captured = [x.to(dtype).requires_grad_() for x in captured]
    qkv = operands((2, 4), (2, 2), dtype=dtype)
    agree(Compiled(function, dynamic=dynamic), reference, *qkv, *captured)


@pytest.mark.usefixtures("gradients_on_the_cpu")
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_flex_blocks_overrule_the_mask_function(dtype):
    """Blocks are hidden, partial or full at random, and listed in any order."""
    states = torch.randint(3, (2, 1, 5, 3))
    states[1, 0, 2] = 0
    documents = torch.randint(2, (KEYS,))

    def lists(state):
        noisy = (states == state) + torch.rand(states.shape) / 2
        return (states == state).sum(-1).int(), noisy.argsort(descending=True).int()

    mask = flex.BlockMask.from_kv_blocks(
        *lists(1),
        *lists(2),
        BLOCK_SIZE=(8, 16),
        mask_mod=lambda batch, head, query, key: documents[query] == documents[key],
        seq_lengths=(QUERIES, KEYS),
    )
    each = states.repeat_interleave(8, 2).repeat_interleave(16, 3)[..., :QUERIES, :KEYS]
    visible = (each == 2) | (each == 1) & (documents[:QUERIES, None] == documents)

    def score_mod(score, *_):
        return (score * score + 1).log2()

    def function(q, k, v):
        out, rows = flex_with_logsumexp(q, k, v, score_mod, mask)
        return out, rows.float()

    def reference(q, k, v):
        return spell_out(q, k, v, score_mod, visible)

    # One sequence of keys serves the batch.
    qkv = operands((2, 2), (1, 2), dtype=dtype)
    if dtype == torch.float64:
        # The op's logsumexp is f32, and bounds the accuracy of the gradients.
        qkv = [x.detach() for x in qkv]
    assert is_fused(agree(Compiled(function), reference, *qkv)) == (dtype != torch.float64)


def test_flex_with_a_mask_that_pytorch_made():
    def window(batch, head, query, key):
        return (query >= key) & (query - key < 70)

    mask = flex.create_block_mask(window, None, None, 300, 300, "cpu")
    places = torch.arange(300)

    def reference(q, k, v):
        return attend(q, k, v, window(0, 0, places[:, None], places))

    compiled = Compiled(lambda *qkv: flex.flex_attention(*qkv, block_mask=mask))
    assert is_fused(agree(compiled, reference, *torch.randn(3, 1, 2, 300, 32).bfloat16()))


@pytest.mark.usefixtures("gradients_on_the_cpu")
def test_flex_keeps_its_mask_out_of_memory():
    documents = torch.arange(512) // 100
    mask = flex.create_block_mask(
        lambda b, h, query, key: documents[query] == documents[key], None, None, 512, 512, "cpu"
    )
    compiled = Compiled(lambda *qkv: flex.flex_attention(*qkv, block_mask=mask))
    qkv = [leaf(1, 5, 512, 16, dtype=torch.half) for _ in "qkv"]
    agree(compiled, lambda *qkv: attend(*qkv, documents[:, None] == documents), *qkv)
    assert all(each.plan["arena_bytes"] < 512 * 512 for each in compiled.executables)


def test_flex_with_numbers_that_vary_between_calls():
    def make(cap, period):
        return lambda score, b, h, q, k: cap / 2 * torch.tanh(score / cap) + (q - k) % period

    def reference(q, k, v, *numbers):
        return spell_out(q, k, v, make(*numbers), torch.tensor(True))[0]

    compiled = Compiled(lambda q, k, v, *numbers: flex.flex_attention(q, k, v, make(*numbers)))
    # The flex_attention of PyTorch 2.11 refuses a float that varies.
    for numbers in ((2.0, 3), (5.0 if torch.__version__ >= "2.13" else 2.0, 4)):
        agree(compiled, reference, *(x.detach() for x in operands((1, 2))), *numbers)


def test_flex_errors():
    qkv, table = [x.detach() for x in operands()], torch.randn(KEYS - 1)
    with pytest.raises(IndexError):
        Compiled(flex.flex_attention)(*qkv, lambda score, b, h, q, k: score + table[k])
    with pytest.raises(accy.torch.UnsupportedError, match="index that depends on the score"):
        Compiled(flex.flex_attention)(*qkv, lambda score, *_: table[score.int().clamp(0, 3)])
