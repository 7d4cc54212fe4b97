"""The IR of a symbolic program can be written and read again after each stage."""

import jax.numpy as jnp
import numpy as np
import pytest
from attention_programs import attend
from jax import lax
from jax_programs import BF16, matmul
from symbolic_programs import list_bounds, trace

from benchmarks import harness


def iterate(x):
    steps = x.shape[0]
    return (
        lax.fori_loop(0, steps, lambda _, y: y * 2 % 7, x),
        lax.fori_loop(0, steps, lambda _, y: y - y.max(), x),
    )


PROGRAMS = {
    "split dot": (matmul, ["b, s, 2048", "2048, 256"], {"b": 8, "s": 1024}),
    "weights": (
        lambda x, weights: matmul(x, weights.astype(BF16)),
        ["m, 1024", "1024, 1024:f"],
        {"m": 16384},
    ),
    "ffn": (
        lambda x, up, down: matmul(jnp.maximum(matmul(x, up), 0).astype(BF16), down),
        ["m, 128", "128, 2048", "2048, 128"],
        {"m": 16384},
    ),
    "attention": (attend, ["1, t, 2, 32", *["1, s, 2, 32"] * 2], {"t": 64, "s": 2048}),
    "image": (lambda x: x[:, ::-1] - x.max((1, 2), keepdims=True), ["4, h, w"], {"h": 7, "w": 7}),
    "loops": (iterate, ["n, 4"], {"n": 9}),
    "sort": (jnp.sort, ["n"], {"n": 16}),
}
STAGES = "bound-sizes simplify prepare schedule expand-works bufferize fit-sizes kernelize"


@pytest.mark.parametrize("name", PROGRAMS)
def test_resuming_gives_the_same_ptx(tmp_path, name):
    function, shapes, bounds = PROGRAMS[name]
    exported = trace(function, shapes, dtype=BF16 if len(shapes) > 1 else np.float32)
    flags = "--target=sm_80", "--math=fast"

    def run_to(stage, source, *more):
        file = tmp_path / f"{stage}.mlir"
        harness.call("accy-compile", source, *flags, *more, f"--stop-after={stage}", "-o", file)
        return file

    def finish(source):
        return harness.call("accy-compile", source, *flags, "--emit=ptx").stdout

    (tmp_path / "source.mlir").write_text(exported.mlir_module())
    first = last = run_to("import", tmp_path / "source.mlir", *list_bounds(exported, bounds))
    for stage in STAGES.split():
        last = run_to(stage, last)
    assert finish(last) == finish(first)
