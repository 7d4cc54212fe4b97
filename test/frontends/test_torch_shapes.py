"""Symbolic graphs, whose programs serve many shapes."""

import logging

import pytest
import torch
import torch.nn.functional as F
from torch_harness import Compiled, assert_close, gradients, leaf

import accy


@pytest.fixture
def reasons(caplog):
    """Why something was compiled for one value of a size."""
    with caplog.at_level(logging.INFO, "accy.torch"):
        logging.getLogger("accy.torch").addHandler(caplog.handler)
        yield caplog
        logging.getLogger("accy.torch").removeHandler(caplog.handler)


def count_programs(function, calls, dynamic=True, **options):
    """Compares the results, their strides and the gradients with eager's."""
    compiled = Compiled(function, dynamic=dynamic, **options)
    for arguments in calls:
        actual, expected = compiled(*arguments), function(*arguments)
        assert_close(actual, expected)
        if torch.is_tensor(expected):
            assert actual.stride() == expected.stride()
        if sources := [x for x in arguments if torch.is_tensor(x) and x.requires_grad]:
            assert_close(gradients(actual, sources), gradients(expected, sources))
    return len(compiled.executables)


def count_graphs():
    return torch._dynamo.utils.counters["stats"]["unique_graphs"]


def matrices(make=torch.randn):
    return [(make(*shape),) for shape in ((7, 10), (9, 33), (40, 8), (12, 11))]


def test_slices_and_their_gradients():
    def function(x):
        return torch.cat([x[1:-1, ::2].sum(0), x[-3:].flip(1).flatten(), x[:, -1]]).sin()

    assert count_programs(function, matrices(leaf)) == 2


def test_sizes_as_numbers():
    def function(x):
        rows, columns = x.shape
        ramp = torch.arange(rows, rows + columns) / (rows * 0.5)
        return (x.var(1, keepdim=True) + x.mean() + ramp) / columns**0.5

    assert count_programs(function, matrices()) == 1


def test_numbers_among_the_results():
    def function(x):
        return x + 1, x.numel() // 4, len(x) / 3 * (0.1 + 0.2), len(x) > 8

    compiled = Compiled(function, dynamic=True)
    for (x,) in matrices():
        assert compiled(x)[1:] == pytest.approx(function(x)[1:], rel=5e-16, abs=0)
    assert len(compiled.executables) == 1


def test_strides_of_inputs_and_results():
    calls = [(torch.randn(n, m + 3)[:, :m].t(),) for n, m in ((4, 6), (9, 5), (3, 20))]
    assert count_programs(lambda x: x * 2, calls) == 1


def test_a_cache_is_written_in_place():
    def write(cache, rows, place):
        cache[place : place + len(rows)] = rows
        return cache.sum(0)

    compiled = Compiled(write, dynamic=True)
    ours, theirs = torch.zeros(2, 30, 4).unbind()
    ours = ours.clone()
    for place, count in ((5, 3), (8, 2), (10, 7), (17, 13)):
        rows = torch.randn(count, 4)
        assert_close([compiled(ours, rows, place), ours], [write(theirs, rows, place), theirs])
    assert len(compiled.executables) <= 2
    results = compiled.executables[0].plan["signature"]["results"]
    assert any(each["aliases"] is not None for each in results)


def test_strided_convolutions_and_pools_on_any_image():
    first, second = torch.nn.Conv2d(2, 4, 3, 2, 1), torch.nn.Conv2d(4, 3, 3, 2)

    def function(x):
        return F.avg_pool2d(second(first(x)), 2)

    compiled, traced = Compiled(function, dynamic=True), count_graphs()
    for shape in ((3, 2, 21, 24), (4, 2, 22, 27), (5, 2, 28, 21)):
        x = leaf(*shape)
        actual, expected, sources = compiled(x), function(x), [x, first.weight, second.weight]
        assert_close([actual, gradients(actual, sources)], [expected, gradients(expected, sources)])
    # PyTorch 2.11 traces again for the parity of a size.
    assert len(compiled.executables) == 2 * (count_graphs() - traced)
    assert all("symbols" in each.plan for each in compiled.executables)


def test_a_short_cache_is_compiled_as_a_long_one():
    def attend(query, keys):
        return F.scaled_dot_product_attention(query, keys, keys)

    compiled, query = Compiled(attend), torch.randn(1, 2, 1, 32)
    for length in (4, 5, 70, 2000):
        keys = torch.randn(1, 2, length, 32)
        assert_close(compiled(query, keys), attend(query, keys))
    assert [each["typical"] for each in compiled.executables[-1].plan["symbols"]] == [1024]
    assert len(compiled.executables) == 2


def test_dropout_draws_a_number_for_each_element():
    compiled = Compiled(lambda x: (torch.rand_like(x), torch.rand_like(x)), dynamic=True)
    for (x,) in matrices():
        assert len(torch.stack(compiled(x.double())).unique()) == 2 * x.numel()
    assert len(compiled.executables) == 1


def test_an_error_gives_the_size_of_its_call():
    compiled = Compiled(lambda x, index: x[index], dynamic=True)
    assert_close(compiled(torch.arange(9), torch.tensor([8, -9])), torch.tensor([8, 0]))
    with pytest.raises(IndexError, match="of size 5"):
        compiled(torch.arange(5), torch.tensor([8, 0]))
    assert len(compiled.executables) == 1


def test_sizes_reach_ops_that_run_in_eager():
    def function(x):
        return torch.fft.rfft(x + 1, x.shape[1] + 2).abs().reshape(-1) * 2

    with pytest.warns(UserWarning, match="fft"):
        assert count_programs(function, matrices(), strict=False) == 2


def test_bounds_grow_by_a_large_factor():
    calls = [(torch.ones(n),) for n in (5, 8192, 8193, 200_000, 7)]
    assert count_programs(lambda x: x[-1:] + len(x), calls) == 2


def test_the_bounds_of_mark_dynamic():
    compiled, x = Compiled(lambda x: x.softmax(0)), torch.randn(5, 3)
    torch._dynamo.mark_dynamic(x, 0, min=4, max=20_000)
    for each in (x, torch.randn(300, 3)):
        assert_close(compiled(each), each.softmax(0))
    (symbol,) = compiled.executables[0].plan["symbols"]
    assert (symbol["least"], symbol["bound"], len(compiled.executables)) == (4, 20_000, 1)


def test_integers_are_arguments():
    x = torch.arange(6)
    calls = [(x, n) for n in (5, -3, 2**31 - 1, 77, 2**40, -(2**41))]
    assert count_programs(lambda x, n: x * n - n // 2, calls) == 2


def test_a_comparison_becomes_a_guard():
    def function(x):
        return torch.cond(x.shape[0] > 8, torch.sin, torch.cos, (x,))

    assert count_programs(function, matrices()) == 2


def test_only_a_size_that_must_be_a_number_is_one(reasons):
    calls = [(torch.randn(n), k) for n, k in ((9, 2), (20, 2), (11, 6), (12, 6))]
    assert count_programs(lambda x, k: x.topk(k)[0], calls) == 2
    assert "for each value of" in reasons.text
    assert "topk" in reasons.text


def test_what_the_compiler_refuses_is_compiled_for_each_shape(reasons, monkeypatch):
    def refuse(text, **options):
        if "accy.size" in text:
            raise accy.CompileError("error: not with symbols")
        return compile_program(text, **options)

    compile_program = accy.compile
    monkeypatch.setattr(accy, "compile", refuse)
    assert count_programs(lambda x: x.cumsum(1), matrices() * 2) == 4
    assert "not with symbols" in reasons.text


def test_equal_lengths_share_a_symbol_until_they_differ():
    def function(*lines):
        return sum(x.sum() for x in lines)

    compiled = Compiled(function)
    for lengths in ([3] * 4, [5] * 4, [9] * 4, [4, 5, 6, 7], [8, 2, 2, 3]):
        lines = list(map(torch.randn, lengths))
        assert_close(compiled(*lines), function(*lines))
    assert [len(each.plan.get("symbols", ())) for each in compiled.executables] == [0, 1, 4]
