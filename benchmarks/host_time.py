"""Measures the host's time in one call, under a driver that does nothing.

`make bench-calls` runs this with benchmarks/IdleCuda.cpp as libcuda.so.1.
"""

import argparse
import ctypes
import operator
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import cycle, starmap
from pathlib import Path
from types import FunctionType
from typing import Any

import jax
import torch
from torch._C._dynamo.guards import _empty_strided_cpu
from torch._dynamo.backends.common import aot_autograd

import accy.jax
from accy import _call
from benchmarks.markdown import fill_page, format_table

PAGE = Path(__file__).parents[1] / "docs/performance.md"

Call = Callable[[], object]
Row = tuple[str, str, Call, Call, float | None]


def move_tensors_to_gpu() -> None:
    """From here on, Accy takes CPU tensors for CUDA tensors, and so copies none."""
    api, text, pointer = ctypes.pythonapi, ctypes.c_char_p, ctypes.c_void_p
    unwrap = ctypes.PYFUNCTYPE(pointer, ctypes.py_object, text)(("PyCapsule_GetPointer", api))
    wrap = ctypes.PYFUNCTYPE(ctypes.py_object, pointer, text, pointer)(("PyCapsule_New", api))
    move = ctypes.CFUNCTYPE(pointer, pointer)(("accyMoveTensorsToGpu", ctypes.CDLL("libcuda.so.1")))
    name = b"dlpack_exchange_api"
    table = move(unwrap(torch.Tensor.__dlpack_c_exchange_api__, name))
    torch.Tensor.__dlpack_c_exchange_api__ = wrap(table, name, None)


def do_nothing(module: Any, example_inputs: Sequence[Any], allocates: bool = False) -> Any:
    """An AOTAutograd backend that reads no input.

    It returns the same tensors from each call, or else new ones, made as Inductor makes them.
    """

    def compile_graph(graph: Any, _: object) -> Any:
        traced = [node.meta["val"] for node in graph.graph.output_node().args[0]]
        layouts = [(tuple(x.shape), x.stride(), x.dtype) for x in traced]
        results = list(starmap(_empty_strided_cpu, layouts))

        def run(inputs: list[Any]) -> list[Any]:
            return list(starmap(_empty_strided_cpu, layouts)) if allocates else results

        run._boxed_call = True  # type: ignore[attr-defined]
        return run

    backend = aot_autograd(fw_compiler=compile_graph, keep_inference_input_mutations=True)
    return backend(module, example_inputs)


def add_all(tensors: list[Any]) -> Any:
    return sum(tensors[1:], tensors[0])


def negate_each(tensors: list[Any]) -> list[Any]:
    return [-tensor for tensor in tensors]


def update_each(tensors: list[Any]) -> None:
    for weight, gradient in zip(tensors[::2], tensors[1::2], strict=True):
        weight.sub_(gradient)


def torch_rows(many: int) -> Iterator[Row]:
    peers = {"idle backend": do_nothing, "allocating backend": partial(do_nothing, allocates=True)}
    halves = f"{many // 2} inputs, {many // 2} results"
    for name, function, count, peer_name in (
        ("2 inputs, 1 result", add_all, 2, "idle backend"),
        (f"{many - 1} inputs, 1 result", add_all, many - 1, "idle backend"),
        (f"{many} inputs, half updated", update_each, many, "idle backend"),
        (halves, negate_each, many // 2, "idle backend"),
        (halves, negate_each, many // 2, "allocating backend"),
    ):
        torch.compiler.reset()
        tensors = [torch.ones(4) for _ in range(count)]
        # Each gets its own code object, so that neither checks the other's guards.
        ours, peer = (
            torch.compile(FunctionType(function.__code__.replace(), globals()), backend=backend)
            for backend in ("accy", peers[peer_name])
        )
        yield (
            f"`torch.compile`, {name}",
            peer_name,
            partial(ours, tensors),
            partial(peer, tensors),
            3,
        )


def jax_rows(many: int) -> Iterator[Row]:
    for count in (2, many - 1):
        arrays = [jax.numpy.ones(4) for _ in range(count)]
        ours, peer = (partial(jit(add_all), arrays) for jit in (accy.jax.jit, jax.jit))
        yield f"`accy.jax.jit`, {count} inputs, 1 result", "`jax.jit`", ours, peer, 2


def executable_rows(many: int) -> Iterator[Row]:
    b = accy.Builder()
    exe = accy.compile(b.finish(add_all([b.argument([4], "f32") for _ in range(many - 1)])))
    tensors = [torch.ones(4) for _ in range(many - 1)]
    replay = exe.capture(*tensors).replay
    yield f"`Graph.replay`, {many - 1} inputs", "`exe(...)`", replay, partial(exe, *tensors), None


def compile_layers(count: int, rows: int, is_dynamic: bool) -> accy.Executable:
    """Each layer is a dot, a reduction and a scan, with its own weights."""
    x, w = f"tensor<{rows}x256xf16>", "tensor<256x256xf16>"
    symbol = f'#accy.size<symbol("rows", bound = 8192, typical = {rows})>'
    shape = f"{{accy.shape = [{symbol}, 256]}}" if is_dynamic else ""
    weights = ", ".join(f"%w{n}: {w}" for n in range(count))
    layers = "".join(
        f"""
        %p{n} = accy.dot_general %x{n}, %w{n} contract = [1] x [0] : {x}, {w} -> {x}
        %m{n} = accy.reduce %p{n} init %zero dims = [0] : {x} -> tensor<256xf16> with max
        %b{n} = accy.broadcast_in_dim %m{n} dims = [1] : tensor<256xf16> -> {x}
        %d{n} = accy.sub %p{n}, %b{n} : {x}
        %x{n + 1} = accy.scan %d{n} dim = 1 : {x} with add"""
        for n in range(count)
    )
    text = f"""func.func @main(%x0: {x} {shape}, {weights}) -> {x} {{
        %zero = accy.constant dense<0.0> : tensor<f16> {layers}
        return %x{count} : {x}
    }}"""
    return accy.compile(text)


def dynamic_rows(many: int) -> Iterator[Row]:
    weights = [torch.ones(256, 256, dtype=torch.float16) for _ in range(many // 3)]
    inputs = [torch.ones(rows, 256, dtype=torch.float16) for rows in (128, 127)]
    dynamic, static = (compile_layers(len(weights), 128, each) for each in (True, False))
    name = f"`exe(...)`, {len(dynamic.plan['launches'])} variants"
    peer_name, peer = (
        f"{len(static.plan['launches'])} static launches",
        partial(static, inputs[0], *weights),
    )
    yield f"{name}, one size", peer_name, partial(dynamic, inputs[0], *weights), peer, None
    calls = map(operator.call, cycle([partial(dynamic, x, *weights) for x in inputs]))
    yield f"{name}, a new size each call", peer_name, partial(next, calls), peer, None
    ours, theirs = (
        partial(_call.Call(exe, [inputs[0], *weights], "auto", None, None).run, 0)
        for exe in (dynamic, static)
    )
    yield f"{name}, arrays already bound", peer_name, ours, theirs, None


def measure(calls: Sequence[Call], rounds: int) -> list[float]:
    """Median microseconds of CPU time. The calls take turns, so a busy machine slows all alike."""
    times: list[list[float]] = [[] for _ in calls]
    for _ in range(rounds + 1):
        for call, series in zip(calls, times, strict=True):
            start = time.process_time()
            for _ in range(20):
                call()
            series.append((time.process_time() - start) / 20 * 1e6)
    return [statistics.median(series[1:]) for series in times]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tensors", type=int, default=300, help="in the large calls")
    parser.add_argument("--rounds", type=int, default=201, help="each of 20 calls")
    parser.add_argument("--write-docs", action="store_true", help="renew the table in the docs")
    options = parser.parse_args()
    jax.config.update("jax_platforms", "cpu")
    move_tensors_to_gpu()
    lines = []
    for rows in (torch_rows, jax_rows, executable_rows, dynamic_rows):
        for name, peer_name, ours, peer, goal in rows(options.tensors):
            mine, theirs = measure((ours, peer), options.rounds)
            ratio = mine / theirs
            verdict = f"{goal}, {'met' if ratio <= goal else 'missed'}" if goal else "none"
            lines.append((name, f"{mine:.1f}", peer_name, f"{theirs:.1f}", f"{ratio:.2f}", verdict))
    table = format_table(("Workload", "µs", "Beside", "Its µs", "Ratio", "Goal"), lines)
    cpu = torch.cpu.get_capabilities()["cpu_name"]
    versions = f"PyTorch {torch.__version__} and JAX {jax.__version__}"
    text = f"{table}\n\nWith {versions}, on {cpu}."
    print(text)
    if options.write_docs:
        PAGE.write_text(fill_page(PAGE.read_text(encoding="utf-8"), {"calls": text}), "utf-8")


if __name__ == "__main__":
    main()
