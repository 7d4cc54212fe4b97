"""The backend's way to a GPU. test_torch_calls.py runs this file with the simulator as libcuda."""

import contextlib

import numpy as np
import pytest
import torch
from fake_driver import ALLOCATIONS, WAITS, LikeTorch, Recording, counting, new_stream
from torch._C._dynamo import guards
from torch._higher_order_ops import scan

import accy
from accy.torch._program import Compiled, Layout, Program, SymbolicProgram


def test_reduce_overhead_replays_a_graph_on_each_calls_tensors():
    def function(x):
        return x.cumsum(0).cumsum(1)

    compiled = torch.compile(function, backend="accy", mode="reduce-overhead")
    inputs = [torch.arange(12).view(3, 4) + step for step in range(4)]
    results = [compiled(inputs[0])]
    with counting("cuGraphLaunch", "cuLaunchKernel", *ALLOCATIONS) as counts:
        results += map(compiled, inputs[1:])
    assert counts == {"cuGraphLaunch": 3}
    torch.testing.assert_close(results, list(map(function, inputs)))


def test_reduce_overhead_launches_a_program_that_waits_without_a_graph():
    def function(x):
        return torch.cond(x.sum() > 0, lambda x: x * 2, lambda x: x - 1, (x,))

    compiled, x = torch.compile(function, backend="accy", mode="reduce-overhead"), torch.ones(3)
    with pytest.warns(RuntimeWarning, match="without a CUDA graph"):
        torch.testing.assert_close(compiled(x), x * 2)
    with counting("cuGraphLaunch") as counts:
        torch.testing.assert_close(compiled(-x), -x - 1)
    assert not counts


def test_reduce_overhead_replays_a_scan():
    def function(x):
        return scan(lambda total, row: (total + row, total * row), torch.zeros(4), x)[1]

    compiled = torch.compile(function, backend="accy", mode="reduce-overhead")
    x = torch.arange(12.0).view(3, 4)
    compiled(x + 1)
    with counting("cuGraphLaunch", "cuLaunchKernel") as counts:
        torch.testing.assert_close(compiled(x), (x.cumsum(0) - x) * x)
    assert counts == {"cuGraphLaunch": 1}


def test_reduce_overhead_has_a_graph_for_each_size():
    def function(x, n):
        return x.cumsum(0).cumsum(1) * n

    compiled = torch.compile(function, backend="accy", mode="reduce-overhead", dynamic=True)
    calls = [(torch.arange(rows * 7).view(rows, 7), n) for rows, n in ((3, 2), (5, 2), (3, 4))] * 2
    with counting("cuGraphLaunch") as counts:
        results = [compiled(*call) for call in calls]
    assert counts == {"cuGraphLaunch": len(calls)}
    torch.testing.assert_close(results, [function(*call) for call in calls])


@pytest.fixture
def mocks(monkeypatch):
    """Of PyTorch's CUDA state and tensors: its streams, what it has allocated, and what it will."""
    current, streams, allocated, spare = [1], [new_stream()], [], []

    @contextlib.contextmanager
    def enter(gpu):
        current.append(gpu)
        yield
        current.pop()

    def empty(shape, strides, dtype):
        assert current[-1] == 0
        array = torch.zeros(shape, dtype=dtype).numpy()
        allocated.append(spare.pop(0) if spare else LikeTorch(array))
        return allocated[-1]

    monkeypatch.setattr(torch.cuda, "device", enter)
    monkeypatch.setattr(torch._C, "_cuda_getDevice", lambda: current[-1])
    monkeypatch.setattr(torch._C, "_cuda_getCurrentRawStream", lambda gpu: streams[-1])
    monkeypatch.setattr(guards, "_empty_strided_cuda", empty)
    return streams, allocated, spare


def test_a_symbolic_program_allocates_for_its_call(mocks):
    streams, allocated, _ = mocks
    b, rows, gpu = accy.Builder(), accy.Size("rows", 4096, typical=3), torch.device("cuda:0")
    exe = accy.compile(b.finish(b.scan(b.scan(b.argument([rows, 4], "f32"), 0, "add"), 1, "add")))
    matrix = Layout((rows, 4), (4, 1), torch.float32, gpu)
    program = SymbolicProgram("", gpu, [matrix], [matrix], [], [], [], ["rows"])
    program.compiled = Compiled(exe, False)
    for count in (2, 300):
        ones = np.ones((count, 4), np.float32)
        (sums,) = program.run_at([count], [LikeTorch(ones)], [])
        np.testing.assert_array_equal(sums.memory.read(streams[-1]), ones.cumsum(0).cumsum(1))
        assert ones.nbytes <= allocated[-1].model.nbytes < ones.nbytes + 4096


def test_a_program_takes_pytorchs_gpu_stream_and_memory(mocks):
    streams, allocated, spare = mocks
    b = accy.Builder()
    x = b.argument([3, 4], "f32") * b.broadcast_in_dim(b.argument([], "f32"), [3, 4], [])
    exe = accy.compile(b.finish(b.scan(b.scan(x, 0, "add"), 1, "add")))
    gpu, cpu = torch.device("cuda:0"), torch.device("cpu")
    matrix, scalar = Layout((3, 4), (4, 1), torch.float32, gpu), Layout((), (), torch.float32, cpu)
    program = Program("", gpu, [matrix, scalar], [matrix], [], [])
    program.compiled = Compiled(exe, True)
    ones = np.ones((3, 4), np.float32)
    given, sums = LikeTorch(ones), ones.cumsum(0).cumsum(1)

    (first,) = program.run([given, torch.tensor(2.0)], [])
    assert [each.model.nbytes for each in allocated] == [48, exe.plan["arena_bytes"]]
    spare += [LikeTorch(ones * 0), allocated[1]]
    with counting("cuGraphExecKernelNodeSetParams", *ALLOCATIONS, *WAITS) as counts:
        (second,) = program.run([given, torch.tensor(3.0)], [])
    assert counts == {"cuGraphExecKernelNodeSetParams": 1}
    assert not second.memory.read().any()
    np.testing.assert_array_equal(first.memory.read(streams[-1]), sums * 2)
    np.testing.assert_array_equal(second.memory.read(), sums * 3)

    spare += [LikeTorch(ones * 0), allocated[1]]
    with Recording() as graph:
        streams.append(graph.stream)
        (third,) = program.run([given, torch.tensor(4.0)], [])
    del program, exe
    graph.replay()
    np.testing.assert_array_equal(third.memory.read(), sums * 4)
