"""Dots of 16 rows whose warps share out K, with results that are exact."""

import random

import jax.numpy as jnp
import numpy as np
import pytest
from jax_programs import BF16, Program, assert_same, check, matmul, whole, with_schedule, works_of

from benchmarks import harness

TARGETS = ["sm_80", "sm_90a", "sm_86", "sm_120"]


def dequantize(packed, scales):
    fields = jnp.stack([packed & 15, packed >> 4], -1).reshape(*scales.shape[:2], -1)
    return ((fields.astype(scales.dtype) - 8) * scales).reshape(len(packed), -1).T


def draw_weights(rng, n, k, group, dtype):
    scales = rng.choice([0.5, 1, -1], (n, k // group, 1)).astype(dtype)
    return rng.integers(0, 256, (n, k // 2), np.uint8), scales


def test_sweep(run_program, tmp_path, rng, sweep_seed):
    choice = random.Random(sweep_seed).choice
    dtype, target = choice([np.float16, BF16]), TARGETS[sweep_seed % len(TARGETS)]
    m, n, k = choice([2, 16, 21]), choice([64, 100, 144]), choice([128, 384, 640])
    form, has_twin = choice(["packed", "packed", "rows", "columns"]), choice([False, True])
    deep, across = choice([2, 4]), choice([1, 2])

    def function(x, *both):
        prepare = {"packed": dequantize, "rows": jnp.transpose, "columns": lambda w: w}[form]
        first = matmul(x, prepare(*both[0]))
        return jnp.clip(first, -1, 1) * matmul(x, prepare(*both[1])) if has_twin else first + 1

    def draw():
        if form == "packed":
            return draw_weights(rng, n, k, group, dtype)
        return (whole(rng, (n, k) if form == "rows" else (k, n), dtype),)

    group = choice([32, 128])
    x, both = whole(rng, (m, k), dtype), [draw() for _ in range(1 + has_twin)]
    arguments = [x, *(array for weights in both for array in weights)]
    count = len(both[0])
    program = Program(lambda x, *w: function(x, w[:count], w[count:]), *arguments)
    schedule = {
        "threads": 32 * deep * across,
        "tile_m": 16,
        "tile_n": across * choice([16, 32]),
        "tile_k": choice([64, 128, 256] if form == "packed" else [64, 128]),
        "warps_n": across,
        "stages": 2,
    }
    text = with_schedule(program, tmp_path, target, **schedule)
    run = run_program(text, *arguments, target=target)
    assert_same(run.results[0], program.evaluate()[0])


@pytest.mark.parametrize("target", TARGETS[:2])
def test_packed_weights_take_them(run_program, rng, target):
    def function(x, packed, scales):
        return matmul(x, dequantize(packed, scales)) + 1

    x, weights = whole(rng, (16, 1024), BF16), draw_weights(rng, 1024, 1024, 128, BF16)
    run = check(run_program, function, x, *weights, target=target)
    (schedule,) = (work["schedule"] for work in works_of(run.artifact))
    assert schedule["tile_m"] == 16 and schedule["threads"] > 32 * schedule["warps_n"]
    assert run.total("shared_bank_conflicts") == 0
    # The first scales do not wait behind the ring's first copies.
    assert run.artifact.ptx.index("ld.global") < run.artifact.ptx.index("cp.async")


@pytest.mark.parametrize("fields", [{"tile_k": 32}, {"tile_k": 64, "splits": 2}])
def test_each_needs_a_fragment_and_no_split(tmp_path, rng, fields):
    program = Program(matmul, whole(rng, (16, 256), BF16), whole(rng, (256, 64), BF16))
    schedule = {"threads": 128, "tile_m": 16, "tile_n": 32, "warps_n": 1, "stages": 2, **fields}
    (file := tmp_path / "edited.mlir").write_text(
        with_schedule(program, tmp_path, "sm_80", **schedule)
    )
    assert "warps along K need" in harness.attempt("accy-compile", file, "--emit=ptx").stderr
