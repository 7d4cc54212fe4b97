"""A call that is too short to gain from a split runs the whole work in its place."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax_programs import BF16, matmul
from symbolic_plans import evaluate
from symbolic_programs import check_call, draw, list_bounds, trace

LONG = {"n": 1 << 16}
WORKS = {
    "column sum": (lambda x: x.sum(0) + 1, ["n, 24"]),
    "atomic sum": (lambda x: x.astype(np.int32).sum(0), ["n, 24"]),
    "scan": (lambda x: jnp.cumsum(x, 0), ["n, 8"]),
    "sort": (jnp.sort, ["n"]),
    "dot": (lambda x, y: matmul(x.T.astype(BF16), y.astype(BF16)), ["n, 32", "n, 64"]),
}


@pytest.mark.parametrize("name", WORKS)
def test_a_short_call_is_one_launch_with_no_arena(compile_program, rng, name):
    function, shapes = WORKS[name]
    exported = trace(function, shapes)
    artifact = compile_program(exported.mlir_module(), *list_bounds(exported, LONG))
    short, long = (
        check_call(artifact, function, draw(rng, exported, {"n": n})) for n in (9, 20_001)
    )
    assert len(short.counters) == 1 < len(long.counters)
    arena = artifact.plan["arena_bytes_at_launch"]
    assert evaluate(arena, [9]) == 0 < evaluate(arena, [20_001])


@pytest.mark.parametrize("name", ["column sum", "dot"])
def test_both_forms_update_an_argument_in_place(compile_program, rng, name):
    gradient, shapes = WORKS[name]

    def step(weights, *batch):
        return weights - gradient(*batch)

    types = trace(lambda *all: all, ["24" if name == "column sum" else "32, 64", *shapes]).in_avals
    exported = jax.export.export(jax.jit(step, donate_argnums=0), platforms=["cuda"])(*types)
    artifact = compile_program(exported.mlir_module(), *list_bounds(exported, LONG))
    assert [update["in_place"] for update in artifact.report["updates"]] == [True]
    runs = [check_call(artifact, step, draw(rng, exported, {"n": n})) for n in (9, 20_001)]
    assert len(runs[0].counters) == 1 < len(runs[1].counters)


def test_works_for_different_calls_share_a_launch(compile_program, rng):
    def function(x, y, z):
        return x.sum(0), y.sum(0), z * 2

    exported = trace(function, ["m, 24", "n, 24", "24"])
    bounds = list_bounds(exported, {"m": 1 << 16, "n": 1 << 16})
    artifact = compile_program(exported.mlir_module(), *bounds)
    for m, n, launches in [(3, 5, 2), (3, 20_001, 3), (20_001, 20_001, 2)]:
        run = check_call(artifact, function, draw(rng, exported, {"m": m, "n": n}))
        assert len(run.counters) <= launches


def test_equal_works_for_other_calls_share_no_joined_kernel(compile_program, rng):
    def function(x, y, z):
        def square(*parts):
            return [matmul(part.T, part) for part in parts]

        return jax.lax.cond(x[0, 0] > 9, lambda: square(x, y), lambda: square(z, y))

    exported = trace(function, ["m, 32", "n, 32", "k, 32"], dtype=BF16)
    bounds = list_bounds(exported, dict.fromkeys("mnk", 1 << 16))
    artifact = compile_program(exported.mlir_module(), *bounds)
    for m, k in [(3, 20_001), (20_001, 3)]:
        check_call(artifact, function, draw(rng, exported, {"m": m, "n": 3, "k": k}))


def test_works_for_opposite_calls_share_a_constant_grid(compile_program, rng):
    def function(x, y, weights):
        return x.sum(0), (y * jnp.sort(weights)).sum(0)

    exported = trace(function, ["n, 24", "n, 24", "24"])
    bounds = list_bounds(exported, {"n": 2048}, ":least=64")
    artifact = compile_program(exported.mlir_module(), *bounds)
    for n in (64, 2047):
        check_call(artifact, function, draw(rng, exported, {"n": n}))
