"""How PyTorch's tensors reach the kernels."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch_harness import Compiled

import accy
from benchmarks import harness

HERE = Path(__file__).parent
BUILD = harness.BIN.parent


@pytest.fixture
def real_gpu(device):
    if device != "cuda" or not torch.cuda.is_available():
        pytest.skip("it needs --device=cuda, and a GPU that PyTorch can use")


@pytest.fixture(scope="module")
def double():
    b = accy.Builder()
    return accy.compile(b.finish(b.argument([3, 4], "f32") * 2))


def test_tensors_go_by_address(double, monkeypatch):
    monkeypatch.delattr(torch.Tensor, "__dlpack__")
    x, out = torch.randn(3, 4), torch.empty(3, 4)
    double(x, out=[out])
    assert torch.equal(out, x * 2)
    assert torch.equal(Compiled(lambda x: x.T * 2)(x), x.T * 2)


def test_lazy_and_strided_tensors_are_read_as_their_values(double):
    x, out = torch.randn(3, 4), torch.empty(3, 4)
    zeros = torch._efficientzerotensor(3, 4)
    for given in (x._neg_view(), zeros, x.T.contiguous().T, x[0].expand(3, 4)):
        double(given, out=[out])
        assert torch.equal(out, given + given)
    with pytest.raises(ValueError, match="lazily negated"):
        double(x, out=[out._neg_view()])
    with pytest.raises(BufferError, match="require gradient"):
        double(x, out=[out.requires_grad_()])


def test_a_negated_tensor_is_updated():
    x = torch.randn(3, 4)
    expected = -(-x + 1)
    Compiled(lambda y: y.add_(1))(x._neg_view())
    assert torch.equal(x, expected)


def test_backward_takes_saved_tensors_in_any_layout_but_not_of_another_shape():
    x, compiled = torch.randn(3, 4, requires_grad=True), Compiled(torch.sin)
    with torch.autograd.graph.saved_tensors_hooks(lambda y: y.T.contiguous(), lambda y: y.T):
        result = compiled(x)
    torch.testing.assert_close(torch.autograd.grad(result.sum(), x)[0], x.cos())
    with torch.autograd.graph.saved_tensors_hooks(lambda y: y, lambda y: y[:1]):
        result = compiled(x)
    with pytest.raises(accy.Error, match=r"traced as .* \(3, 4\), but is .* \(1, 4\)"):
        result.sum().backward()


def test_each_call_gives_each_symbol():
    compiled = Compiled(lambda x, y, n: (x.sum() + y.sum(0)) * n, dynamic=True)
    for rows, columns, n in ((2, 5, 3), (2, 6, 3), (4, 6, 3), (4, 6, 7), (2, 5, 3)):
        x, y = torch.ones(rows, 9), torch.ones(rows, columns)
        assert compiled(x, y, n).tolist() == [10 * rows * n] * columns
    assert len(compiled.executables) == 1


def test_a_mode_that_accy_lacks_is_named():
    with pytest.warns(UserWarning, match="no mode 'max-autotune'"):
        torch.compile(torch.neg, backend="accy", mode="max-autotune")(torch.ones(2))


def test_on_a_fake_gpu(monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(BUILD / "unittests/fake-cuda"), prepend=os.pathsep)
    monkeypatch.setenv("PYTHONPATH", str(HERE.parent / "python/api"), prepend=os.pathsep)
    subprocess.run([sys.executable, "-m", "pytest", "-q", HERE / "on_fake_gpu.py"], check=True)


def layer(x, w, scale):
    return torch.softmax(x @ w, 0) @ w.T * scale


@pytest.mark.parametrize("mode", [None, "reduce-overhead"])
def test_calls_on_a_side_stream_do_not_wait(real_gpu, mode):
    compiled = torch.compile(layer, backend="accy", mode=mode)
    w, stream = torch.randn(64, 64, device="cuda"), torch.cuda.Stream()
    compiled(w + 1, w, torch.tensor(1.0))
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        torch.cuda._sleep(1 << 30)
        inputs = [(w + i, w, torch.tensor(i + 0.5, device="cpu")) for i in range(4)]
        results = [compiled(*each) for each in inputs]
        assert not stream.query()
        torch.testing.assert_close(results, [layer(*each) for each in inputs], rtol=1e-3, atol=1e-3)


def test_a_callers_capture(real_gpu, double):
    compiled = torch.compile(layer, backend="accy", mode="reduce-overhead")
    x, w = torch.randn(3, 4, device="cuda"), torch.randn(4, 4, device="cuda")
    scale, twice, graph = (
        torch.tensor(2.0, device="cpu"),
        torch.empty_like(x),
        torch.cuda.CUDAGraph(),
    )
    compiled(twice, w, scale)
    with torch.cuda.graph(graph):
        double(x, out=[twice])
        result = compiled(twice, w, scale)
    for _ in range(2):
        x.normal_()
        graph.replay()
        torch.testing.assert_close(result, layer(x * 2, w, scale), rtol=1e-3, atol=1e-3)


def test_the_benchmark_of_host_time_runs(monkeypatch):
    driver = BUILD / "unittests/idle-cuda"
    monkeypatch.setenv("LD_LIBRARY_PATH", str(driver), prepend=os.pathsep)
    command = [sys.executable, "-m", "benchmarks.host_time", "--tensors=6", "--rounds=1"]
    table = subprocess.check_output(command, cwd=HERE.parents[1], text=True)
    assert table.count("`torch.compile`") == 5 and table.count("`accy.jax.jit`") == 2
