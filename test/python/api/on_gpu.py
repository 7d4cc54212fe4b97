"""Calls with arrays on a GPU. test_python_calls.py runs this file with the simulator as libcuda,
which shows an sm_86, an sm_90 and an sm_75."""

import ctypes
import gc
import subprocess
import weakref
from pathlib import Path

import jax
import jaxlib
import numpy as np
import pytest
from fake_driver import (
    ALLOCATIONS,
    WAITS,
    LikeTorch,
    OnGpu,
    Recording,
    call,
    counting,
    get_pointer,
    new_stream,
    upload,
)
from numpy.testing import assert_array_equal

import accy
from accy import _native, _xla

jax.config.update("jax_num_cpu_devices", 2)

X = np.arange(15, dtype=np.float32).reshape(3, 5)
COPIES = "cuMemcpyDtoDAsync"


def compile_unary(function, shape=X.shape, target=None):
    b = accy.Builder()
    return accy.compile(b.finish(*function(b, b.argument(shape, "f32"))), target)


def compile_two_steps():
    """Its first launch writes the arena."""
    exe = compile_unary(lambda b, x: [b.reverse(b.scan(b.scan(x, 0, "add"), 1, "add"), [0])])
    assert exe.plan["arena_bytes"] and len(exe.plan["launches"]) > 1
    return exe, lambda x: x.cumsum(0).cumsum(1)[::-1]


@pytest.fixture(scope="module")
def negate():
    return compile_unary(lambda b, x: [-x])


def test_takes_the_gpu_by_default(negate):
    assert accy.find_target() == negate.plan["target"] == "sm_86"
    with counting("cuLaunchKernel") as counts:
        assert_array_equal(negate(X)[0], -X)
    assert counts == {"cuLaunchKernel": 1}


def test_says_why_it_takes_the_simulator():
    for_blackwell = compile_unary(lambda b, x: [-x], target="sm_120")
    for _ in range(2):
        with pytest.warns(RuntimeWarning, match=r"simulator.*no GPU can run code for sm_120"):
            assert_array_equal(for_blackwell(X)[0], -X)
    with pytest.raises(accy.Error, match="no GPU can run code for sm_120"):
        for_blackwell(X, device="cuda")
    with pytest.warns(RuntimeWarning, match="simulator"):
        accy.jax.jit(lambda x: -x, target="sm_120")(X)


def test_refuses_a_gpu_before_ampere(negate):
    assert accy.find_target(2) is None
    with pytest.raises(accy.Error, match=r"sm_75 cannot run.*needs a GPU of sm_80"):
        negate(OnGpu(X, gpu=2))


@pytest.mark.parametrize("kind", [OnGpu, LikeTorch])
def test_kernels_use_the_callers_memory(negate, kind):
    x, out = kind(X), kind(X * 0)
    with counting(COPIES, *WAITS) as counts:
        (y,) = negate(x)
        assert negate(y, out=[out]) == (out,)
    assert not counts
    assert x.streams == ([1] if kind is OnGpu else [])
    assert_array_equal(y, -X)
    assert_array_equal(out.memory.read(), X)


@pytest.mark.parametrize(
    "view",
    [
        lambda a: a[:15].reshape(5, 3).T,
        lambda a: a[1:16].reshape(3, 5),
        lambda a: a.reshape(6, 10)[::-2, 1::2],
        lambda a: np.lib.stride_tricks.as_strided(a[3:], (3, 5), (0, 4)),
    ],
    ids=["transposed", "misaligned", "reversed", "broadcast"],
)
def test_takes_strided_arrays(negate, view):
    array = np.arange(60, dtype=np.float32)
    assert_array_equal(negate(OnGpu(array, view))[0], -view(array))


def test_a_result_may_replace_an_argument_that_is_also_returned():
    x = upload(X)
    _, old = compile_unary(lambda b, x: [b.reverse(x, [0, 1]), x])(x, out=[x, None])
    assert_array_equal(x, X[::-1, ::-1])
    assert_array_equal(old, X)


def test_results_may_swap_their_arguments():
    b = accy.Builder()
    first, second = b.argument(X.shape, "f32"), b.argument(X.shape, "f32")
    x, y = upload(X), upload(-X)
    accy.compile(b.finish(first, second))(x, y, out=[y, x])
    assert_array_equal(x, -X)
    assert_array_equal(y, X)


def test_refuses_what_a_gpu_cannot_do(negate):
    with pytest.raises(ValueError, match="simulator cannot read"):
        negate(upload(X), device="sim")
    with pytest.raises(ValueError, match="must be dense"):
        negate(X, out=[OnGpu(X, lambda a: a[::-1])])
    with pytest.raises(ValueError, match="one GPU"):
        negate(upload(X), device="cuda:1")
    long = np.zeros(20, np.float32)
    low = OnGpu(long, lambda a: a[:15].reshape(3, 5))
    high = OnGpu(long, lambda a: a[4:19].reshape(3, 5), memory=low.memory)
    with pytest.raises(ValueError, match=r"out\[0\] and out\[1\] overlap"):
        compile_unary(lambda b, x: [-x, x * x])(X, out=[high, low])


@pytest.fixture(scope="module")
def update():
    b = accy.Builder()
    cache, other = b.argument(X.shape, "f32", writable=True), b.argument(X.shape, "f32")
    dims = {"inserted_window_dims": [0], "scatter_dims_to_operand_dims": [0]}
    row, ones = b.full([1], 1, "i32"), b.full([5], 1, "f32")
    new = b.scatter(cache, row, ones, "add", index_vector_dim=0, update_window_dims=[0], **dims)
    return accy.compile(b.finish(new, new - other))


@pytest.mark.parametrize("is_passed_twice", [False, True])
@pytest.mark.parametrize("is_in_out", [False, True])
def test_a_writable_argument_is_updated_where_it_lies(update, is_passed_twice, is_in_out):
    x, other = upload(X), upload(X)
    with counting(COPIES) as counts:
        new, change = update(
            x, x if is_passed_twice else other, out=[x, None] if is_in_out else None
        )
    assert_array_equal(change, [[0] * 5, [1] * 5, [0] * 5])
    assert_array_equal(x, X + np.asarray(change))
    assert_array_equal(new, x)
    assert counts.get(COPIES, 0) == is_passed_twice + (not is_in_out)


def test_an_immutable_argument_is_not_updated(update, monkeypatch):
    x = OnGpu(X)
    monkeypatch.setattr(jax, "Array", OnGpu)
    new, _ = update(x, X)
    assert_array_equal(np.asarray(new)[1], X[1] + 1)
    assert_array_equal(x.memory.read(), X)
    with pytest.raises(ValueError, match="read-only"):
        update(X, X, out=[x, None])


@pytest.mark.parametrize("make", [upload, OnGpu])
def test_a_donated_argument_becomes_its_result(make):
    step = accy.jax.jit(lambda x, y: (x.at[1].set(0), y.at[2].set(7)), donate_argnums=(0, 1))
    exe = step.executable(X, X)
    expected = X * [[1], [0], [1]], X * [[1], [1], [0]] + [[0], [0], [7]]
    arrays = make(X), make(X)
    addresses = [getattr(each, "address", None) or each._address for each in arrays]
    with counting(COPIES) as counts:
        results = exe(*arrays)
    del arrays
    assert not counts
    assert [each._address for each in results] == addresses
    assert_array_equal(results, expected)
    assert_array_equal(exe(*[make(X)] * 2), expected)


def test_steady_calls_neither_allocate_nor_wait():
    exe, reference = compile_two_steps()
    b = accy.Builder()
    scale = accy.compile(b.finish(b.argument([], "f32") * b.argument([], "f32")))
    x, two, stream = upload(X), upload(np.array(2, np.float32)), new_stream()
    factor = np.array(0, np.float32)

    def step():
        factor[...] += 1
        return exe(x, stream=stream)[0], scale(factor, two, stream=stream)[0]

    for _ in range(2):
        results = step()
    with counting(*ALLOCATIONS, *WAITS) as counts:
        for _ in range(5):
            results = step()
    assert not counts
    factor[...] = 0
    assert_array_equal(results[0], reference(X))
    assert_array_equal(results[1], 14)


def test_memory_is_given_back_when_asked():
    accy.release_memory()
    upload(np.zeros(12345, np.float32))
    with counting("cuMemFree") as counts:
        accy.release_memory()
    assert counts == {"cuMemFree": 1}


def test_an_array_orders_the_streams_that_use_it(negate):
    first, second = new_stream(), new_stream()
    y = upload(X, first)
    (z,) = negate(y, stream=second)
    negate(upload(X * 2), out=[y], stream=new_stream())
    assert_array_equal(y, -2 * X)
    assert_array_equal(z, -X)


def test_memory_that_one_stream_still_reads_is_not_given_to_another(negate):
    y = upload(X)
    (z,) = negate(y, stream=new_stream())
    del y
    assert_array_equal(upload(X * 2), X * 2)
    assert_array_equal(z, -X)


def test_dlpack_makes_the_consumers_stream_wait_and_not_the_host(negate):
    (y,), consumer = negate(upload(X), stream=new_stream()), new_stream()
    with counting(*WAITS) as counts:
        capsule = y.__dlpack__(stream=consumer)
    assert not counts
    seen = np.zeros_like(X)
    call("cuMemcpyDtoHAsync_v2", seen.ctypes.data, y._address, X.nbytes, consumer)
    del y, capsule
    assert_array_equal(upload(X * 2), X * 2)
    call("cuStreamSynchronize", consumer)
    assert_array_equal(seen, -X)


def test_tensors_bring_their_stream(negate, monkeypatch):
    current, other = new_stream(), new_stream()
    monkeypatch.setattr(LikeTorch, "current_stream", current)
    x, y, z = LikeTorch(X), LikeTorch(X * 0), LikeTorch(X * 0)
    negate(x, out=[y])
    assert not y.memory.read().any()
    negate(y, out=[z], stream=other)
    assert_array_equal(z.memory.read(other), X)


def test_a_module_and_borrowed_arrays_outlive_their_kernels():
    # Earlier tests may have left modules to the collector.
    gc.collect()
    accy.release_memory()
    exe, reference = compile_two_steps()
    x = OnGpu(X)
    borrowed = weakref.ref(x)
    with counting("cuModuleUnload", *WAITS) as counts:
        exe._load(0)
        (y,) = exe(x, stream=new_stream())
        del exe, x
        gc.collect()
    assert "cuModuleUnload" not in counts and borrowed() is not None
    with counting("cuModuleUnload") as counts:
        assert_array_equal(y, reference(X))
    assert counts and borrowed() is None


def test_a_callers_graph_keeps_the_module_the_arena_and_the_arrays():
    exe, reference = compile_two_steps()
    x = OnGpu(X)
    memory, borrowed = x.memory, weakref.ref(x)
    with Recording() as graph:
        (y,) = exe(x, stream=graph.stream)
        with pytest.raises(ValueError, match="records a CUDA graph"):
            exe(X, stream=graph.stream)
        # A module may be dropped at any time.
        with counting("cuModuleUnload") as counts:
            compile_unary(lambda b, x: [x + x])._load(0)
        assert counts
    del exe, x
    accy.release_memory()
    for factor in (1, 3):
        memory.write(X * factor)
        graph.replay()
        assert_array_equal(y, reference(X * factor))
    assert borrowed() is not None
    graph.destroy()
    accy.release_memory()
    assert borrowed() is None


def test_a_graph_replays_in_one_launch():
    exe, reference = compile_two_steps()
    x = OnGpu(X)
    graph = exe.capture(x)
    del exe
    (y,) = graph.replay()
    for factor in (2, 3):
        x.memory.write(X * factor)
        others = "cuLaunchKernel", "cuGraphExecKernelNodeSetParams", *ALLOCATIONS, *WAITS
        with counting("cuGraphLaunch", *others) as counts:
            assert graph.replay() == (y,)
        assert counts == {"cuGraphLaunch": 1}
        assert_array_equal(y, reference(X * factor))
    x.memory.write(X)
    graph.replay(stream=new_stream())
    del graph
    assert_array_equal(y, reference(X))


def test_a_graph_reads_strided_and_host_arrays_again():
    b = accy.Builder()
    exe = accy.compile(b.finish(b.argument(X.shape, "f32") + b.argument(X.shape, "f32")))
    x, y = OnGpu(X, lambda a: a[::-1]), np.asfortranarray(X)
    graph = exe.capture(x, y)
    for factor in (1, 2):
        x.memory.write(X * factor)
        y[...] = factor
        assert_array_equal(graph.replay()[0], X[::-1] * factor + factor)


def test_a_tensor_map_follows_its_buffer():
    b = accy.Builder()
    lhs, rhs = b.argument([128, 64], "f16"), b.argument([64, 128], "f16")
    product = b.dot_general(lhs, rhs, ([1], [0]), dtype="f32")
    exe = accy.compile(b.finish(product), accy.find_target(1))
    ones = np.ones((128, 64), np.float16)
    x, twice, w = (OnGpu(each, gpu=1) for each in (ones, ones * 2, ones.T.copy()))
    for given, encodings, expected in ((x, 2, 64), (x, 0, 64), (twice, 1, 128)):
        with counting("cuTensorMapEncodeTiled") as counts:
            assert (np.asarray(exe(given, w)[0]) == expected).all()
        assert sum(counts.values()) == encodings


def test_jax_compiles_for_the_gpu_of_its_arrays(monkeypatch):
    """JAX's two CPUs stand for GPUs 0 and 1."""
    monkeypatch.setattr(_xla, "find_target", lambda home, device: accy.find_target(home.id))
    monkeypatch.setattr(_xla, "find_only_target", _xla.find_only_target.__wrapped__)
    negate = accy.jax.jit(lambda x: -x)
    for device, target in zip(jax.devices(), ("sm_86", "sm_90a"), strict=True):
        x = jax.device_put(X, device)
        assert negate.executable(x).plan["target"] == target
        assert_array_equal(negate(x), -X)
        assert negate(x).devices() == {device}


def test_xla_calls_the_handler_with_its_stream_and_its_memory(tmp_path):
    library, include = tmp_path / "caller.so", Path(jaxlib.__file__).with_name("include")
    source = Path(__file__).with_name("xla_caller.cpp")
    subprocess.run(["c++", "-shared", "-fPIC", f"-I{include}", source, "-o", library], check=True)
    call_handler = ctypes.CDLL(library).callHandler
    call_handler.restype = ctypes.c_char_p
    exe, reference = compile_two_steps()
    arrays = X, X * 0, np.zeros(exe.plan["arena_bytes"], np.uint8)
    buffers, stream = [OnGpu(array).memory for array in arrays], new_stream()

    def run(gpu, place):
        files = exe._artifact
        texts = b"key", files.plan, files.ptx, files.constants, place
        return call_handler(
            ctypes.c_void_p(get_pointer(_native.XLA_GPU_HANDLER, None)),
            ctypes.c_void_p(stream),
            gpu,
            (ctypes.c_uint64 * 3)(*(each.address for each in buffers)),
            (ctypes.c_char_p * 5)(*texts),
        )

    assert run(0, b"any") is None
    with counting(*ALLOCATIONS, *WAITS, COPIES) as counts:
        assert run(0, b"0") is None
    assert not counts
    assert not buffers[1].read().any()
    assert_array_equal(buffers[1].read(stream), reference(X))
    assert buffers[2].read().any()
    assert b"the arrays are on GPU 1" in run(1, b"sim")
    with pytest.raises(ValueError, match="the arrays are on GPU 1"):
        _native.raise_xla_failure()


@pytest.mark.parametrize("kind", [OnGpu, LikeTorch, upload])
def test_dynamic_sizes(kind):
    exe = accy.load(Path(__file__).parents[2] / "artifacts/by_hand")
    for n in (3, 70):
        x, y = np.arange(n, dtype=np.int32), np.arange(n + 4, dtype=np.int32)
        arrays = kind(x), kind(y)
        graph = exe.capture(*arrays, 5)
        with counting(COPIES, *WAITS) as counts:
            runs = exe(*arrays, 5), graph.replay(), graph.replay()
        assert not counts
        for first, second in runs:
            assert_array_equal(np.asarray(first), x + 6, strict=True)
            assert_array_equal(np.asarray(second), y + 4, strict=True)


def test_tunes_a_symbolic_program(tmp_path):
    source = Path(__file__).parents[2] / "artifacts/format_2/symbols.txt"
    source = source.read_text().replace("256x64", "8x64").replace("typical = 256", "typical = 8")
    tuning = accy.tune(source, tmp_path / "tuning.json", candidates=1)
    assert [len(work["trials"]) for work in tuning["works"]] == [1, 1]
    assert tuning["method"].startswith("timed on")
