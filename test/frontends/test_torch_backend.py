"""Shapes, strides, mutation, random numbers, options and ops that Accy lacks."""

import copy
import warnings

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint
from torch_harness import Compiled, assert_close, check, check_module, gradients, leaf

import accy
from accy.torch import FallbackWarning, UnsupportedError


def test_more_shapes_than_dynamo_would_specialize():
    def function(x):
        return (x.view(-1, 2) + torch.arange(x.shape[0] // 2)[:, None]).sum(0) / x.shape[0]

    compiled = Compiled(function)
    sizes = range(4, 28, 2)
    for size in [*sizes, *sizes[1:]]:
        x = torch.randn(size)
        assert_close(compiled(x), function(x))
    assert len(compiled.executables) == 2


def test_symbolic_backward():
    def function(x, w):
        return F.gelu(F.linear(x, w)).flatten(0, 1)[1:]

    compiled = Compiled(function, dynamic=True)
    for batch, length in [(2, 3), (3, 5)]:
        x, w = leaf(batch, length, 4), leaf(6, 4)
        assert_close(gradients(compiled(x, w), [x, w]), gradients(function(x, w), [x, w]))


def test_numbers_that_change_between_calls():
    compiled = Compiled(lambda x, scale, shift: x * scale + shift)
    x = torch.randn(3)
    for scale, shift in [(0.5, 2), (1.5, 3), (2.5, 4)]:
        assert_close(compiled(x, scale, shift), x * scale + shift)


@pytest.mark.parametrize(
    "view",
    [lambda x: x.permute(2, 0, 1), lambda x: x[1:, ::2, 1:], lambda x: x[:, :1].expand(3, 5, 6)],
    ids=["permuted", "sliced", "expanded"],
)
def test_strides_are_those_of_eager(view):
    def function(x):
        y = x * 2
        return y, y.transpose(0, 1)[1:], x.contiguous() + 1

    x = view(torch.randn(3, 4, 6))
    actual, expected = Compiled(function)(x), function(x)
    assert_close(actual, expected)
    assert [each.stride() for each in actual] == [each.stride() for each in expected]
    assert actual[1].untyped_storage().data_ptr() == actual[0].untyped_storage().data_ptr()


def test_a_transposed_tensor_is_passed_as_it_is_stored():
    compiled = check(torch.exp, torch.randn(64, 32).t())
    signature = compiled.executables[0].plan["signature"]
    assert [signature[side][0]["shape"] for side in ("arguments", "results")] == [[64, 32]] * 2
    assert compiled.kinds() == ["elementwise"]


def test_a_clone_is_a_copy():
    x = torch.randn(4)
    first, second = Compiled(lambda x: (x.clone(), x.clone()))(x)
    assert_close([first, second], [x, x])
    assert len({each.data_ptr() for each in (x, first, second)}) == 3


@pytest.mark.parametrize("step", [1, 2])
def test_a_cache_is_updated_in_place(step):
    def decode(cache, position, new):
        cache.index_copy_(1, position, new)
        return cache.sum(1)

    compiled = Compiled(decode)
    storage = torch.randn(2, 4, 6)
    expected = storage.clone()
    for position in torch.arange(3)[:, None]:
        new = torch.randn(2, 1, 6 // step)
        total = compiled(storage[..., ::step], position, new)
        assert_close(total, decode(expected[..., ::step], position, new))
        assert torch.equal(storage, expected)
    assert len(compiled.executables) == 1


@pytest.mark.parametrize(
    "place", [torch.tensor([5]), slice(5, 6), 5], ids=["index", "slice", "number"]
)
def test_a_cache_is_not_copied(place):
    def decode(cache, new, place):
        cache[:, place] = new
        return cache.sum(1)

    cache, new = torch.randn(2, 64, 8), torch.randn(8)
    compiled, expected = Compiled(decode), cache.clone()
    assert_close(compiled(cache, new, place), decode(expected, new, place))
    assert torch.equal(cache, expected)
    signature = compiled.executables[0].plan["signature"]
    (alias,) = (each["aliases"] for each in signature["results"] if each["shape"] == [2, 64, 8])
    assert alias is not None


def test_inputs_that_swap():
    def swap(x, y):
        old = x.clone()
        x.copy_(y)
        y.copy_(old)

    x, y = torch.zeros(3), torch.ones(3)
    Compiled(swap)(x, y)
    assert (x.tolist(), y.tolist()) == ([1] * 3, [0] * 3)


def test_mutated_inputs_that_overlap():
    def function(x, y):
        x.add_(1)
        return x * y

    ours, theirs = torch.arange(6.0), torch.arange(6.0)
    assert_close(Compiled(function)(ours[:4], ours[2:]), function(theirs[:4], theirs[2:]))
    assert torch.equal(ours, theirs)


def test_batch_norm_updates_its_statistics():
    check_module(nn.BatchNorm1d(3), torch.randn(4, 3, 5))


def test_autocast():
    layer, x = nn.Linear(16, 16), torch.randn(16, 16)
    with torch.autocast("cpu", torch.bfloat16):
        y = Compiled(layer)(x)
    assert y.dtype == torch.bfloat16
    assert_close(y, layer(x))


def test_dropout():
    compiled = Compiled(lambda x: (F.dropout(x, 0.25), F.dropout(x, 0.25)))
    x = torch.ones(100, 200, requires_grad=True)
    torch.manual_seed(5)
    first, second = compiled(x)
    later, _ = compiled(x)
    torch.manual_seed(5)
    assert torch.equal(compiled(x)[0], first)

    assert first.unique().tolist() == pytest.approx([0, 1 / 0.75])
    dropped = first == 0
    assert dropped.float().mean() == pytest.approx(0.25, abs=0.015)
    for other in (second, later, first.roll(1, 0), first.roll(1, 1)):
        assert (dropped & (other == 0)).float().mean() == pytest.approx(0.25**2, abs=0.008)
    assert torch.equal(torch.autograd.grad(first.sum(), x)[0], first)


def test_checkpointed_attention():
    def attend(x):
        return F.scaled_dot_product_attention(x, x.sin(), x.cos(), is_causal=True).exp()

    check(lambda x: checkpoint(attend, x, use_reentrant=False).cos(), leaf(1, 2, 8, 8))


def test_checkpointed_dropout_drops_the_same_in_backward():
    x = torch.ones(200, requires_grad=True)
    y = Compiled(lambda x: checkpoint(lambda x: F.dropout(x) * x, x, use_reentrant=False))(x)
    assert y.unique().tolist() == [0, 2]
    assert torch.equal(torch.autograd.grad(y.sum(), x)[0], 2 * y)


@pytest.mark.parametrize(
    ("optimizer", "options"),
    [
        (torch.optim.AdamW, {"foreach": False}),
        (torch.optim.AdamW, {"foreach": True, "amsgrad": True}),
        (torch.optim.SGD, {"foreach": True, "momentum": 0.9, "weight_decay": 0.1}),
    ],
)
def test_optimizers(optimizer, options):
    ours = nn.Linear(4, 3)
    theirs = copy.deepcopy(ours)
    first, second = (optimizer(each.parameters(), lr=0.1, **options) for each in (ours, theirs))
    compiled = Compiled(first.step, fullgraph=False)
    for x in torch.randn(2, 5, 4):
        for model, step in ((ours, compiled), (theirs, second.step)):
            model(x).square().sum().backward()
            step()
    assert compiled.executables
    assert_close(ours.state_dict(), theirs.state_dict())


def test_distributions():
    def function(x):
        return torch.rand_like(x), torch.randn(x.shape), torch.bernoulli(x.float())

    uniform, normal, coins = Compiled(function)(torch.full((20000,), 0.25, dtype=torch.bfloat16))
    assert 0 <= uniform.min() < 0.01 and 0.99 < uniform.max() < 1
    moments = [uniform.float().mean(), normal.mean(), normal.std(), coins.mean()]
    assert [each.item() for each in moments] == pytest.approx([0.5, 0, 1, 0.25], abs=0.025)


def test_other_distributions():
    def function(x):
        return x.clone().normal_(3, 2), x.clone().exponential_(4), torch.randint(-2, 3, x.shape)

    normal, waits, whole = Compiled(function)(torch.zeros(20000))
    moments = [normal.mean(), normal.std(), waits.mean(), waits.std()]
    assert [each.item() for each in moments] == pytest.approx([3, 2, 0.25, 0.25], rel=0.04)
    assert (whole + 2).bincount().tolist() == pytest.approx([4000] * 5, rel=0.06)


def with_lacking_ops(x):
    waves = torch.special.bessel_j0((x * 2).t())
    return torch.fft.fft(waves + 1).real.cos() + waves


@pytest.mark.parametrize("dynamic", [None, True])
def test_lacking_ops_run_in_eager_with_one_warning(dynamic):
    compiled = Compiled(with_lacking_ops, strict=False, dynamic=dynamic)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for x in (torch.randn(3, 4), torch.randn(5, 4)):
            assert_close(compiled(x), with_lacking_ops(x), least_scale=10)
    (message,) = (str(each.message) for each in caught if each.category is FallbackWarning)
    assert "bessel_j0" in message and "aten._fft" in message and "aten.cos" not in message
    assert len(compiled.executables) == (3 if dynamic else 2 * 3)


def test_one_warning_serves_forward_and_backward():
    with pytest.warns(FallbackWarning, match="_fft_c2c.*_fft_r2c.*ndtri") as caught:
        check(
            lambda x: torch.special.ndtri(torch.fft.rfft(x).real.sigmoid()),
            leaf(3, 5) / 4,
            strict=False,
        )
    assert [each.category for each in caught].count(FallbackWarning) == 1


@torch.library.custom_op("accy_test::increment", mutates_args=["x"])
def increment(x: torch.Tensor) -> None:
    x.add_(1)


def test_a_custom_op_that_mutates():
    def function(x):
        y = x.sin()
        increment(y)
        return torch.cond(y.sum() > 0, lambda y: y.exp(), lambda y: y.cos(), (y,)) * 2

    with pytest.warns(FallbackWarning, match=r"accy_test\.increment.default$"):
        check(function, torch.randn(4), strict=False)


def test_strict_mode_names_the_ops_and_changes_nothing():
    def function(x):
        x.add_(1)
        return with_lacking_ops(x)

    x = torch.zeros(3, 4)
    with pytest.raises(UnsupportedError, match=r"aten\._fft.*bessel_j0"):
        Compiled(function)(x)
    assert not x.any()


def test_sizes_that_depend_on_data():
    with pytest.warns(FallbackWarning, match="depends on data"):
        check(lambda x: (x[x > 0] * 2).sum().exp(), torch.randn(9), strict=False)


def test_options_reach_the_compiler():
    compiled = check(torch.exp, torch.randn(4), target="sm_90a", math="fast")
    assert compiled.executables[0].plan["target"] == "sm_90a"
    assert "ex2.approx" in compiled.executables[0].ptx


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"stirct": True}, "no option 'stirct'"),
        ({"strict": "no"}, "True or False"),
        ({"target": "sm_13"}, "sm_13"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises((torch._dynamo.exc.BackendCompilerFailed, accy.CompileError), match=message):
        Compiled(torch.exp, **options)(torch.ones(2))


def test_tf32_follows_pytorch(request):
    x = torch.randn(32, 32)
    assert "mma" not in check(torch.mm, x, x).executables[0].ptx
    torch.set_float32_matmul_precision("high")
    request.addfinalizer(lambda: torch.set_float32_matmul_precision("highest"))
    compiled = Compiled(torch.mm)
    torch.testing.assert_close(compiled(x, x), x @ x, rtol=0, atol=0.05)
    assert "tf32" in compiled.executables[0].ptx
