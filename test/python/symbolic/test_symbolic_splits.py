"""A call that is too short or too broad to gain from a split runs the whole work in its place."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from attention_programs import attend
from jax_programs import BF16, matmul
from symbolic_plans import evaluate, find_variant_edges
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


def is_split(run):
    return len(run.counters) > 1


def project(x, weights):
    return matmul(x, weights.T)


# The function, its shapes and bounds, a call that is to be split, and one that is not.
NARROW = {
    "dot": (project, ["m, 2048", "256, 2048"], {"m": 8192}, (3,), (1100,)),
    "dot of two symbols": (
        project,
        ["b, s, 2048", "256, 2048"],
        {"b": 16, "s": 1024},
        (2, 5),
        (3, 370),
    ),
    "sum": (lambda x: x.sum(1), ["r, c"], {"r": 4096, "c": 1 << 18}, (2, 200_000), (4000, 9)),
    "scan": (lambda x: x.cumsum(1), ["r, c"], {"r": 4096, "c": 1 << 16}, (2, 60_000), (4000, 9)),
}


@pytest.mark.parametrize("name", NARROW)
@pytest.mark.parametrize("typical", ["", ":typical=4"])
def test_a_narrow_call_is_split_whatever_is_typical(compile_program, rng, name, typical):
    function, shapes, bounds, narrow, broad = NARROW[name]
    exported = trace(function, shapes, dtype=BF16 if function is project else np.int32)
    artifact = compile_program(exported.mlir_module(), *list_bounds(exported, bounds, typical))
    runs = [
        check_call(artifact, function, draw(rng, exported, dict(zip(bounds, call, strict=True))))
        for call in (narrow, broad)
    ]
    assert [is_split(run) for run in runs] == [True, False]


@pytest.mark.parametrize("target", ["sm_80", "sm_90a"])
def test_each_side_of_a_narrow_split_of_two_symbols(compile_program, rng, target):
    exported = trace(project, ["b, s, 2048", "256, 2048"], dtype=BF16)
    bounds = list_bounds(exported, {"b": 8, "s": 1024})
    artifact = compile_program(exported.mlir_module(), *bounds, target=target)
    runs = [
        check_call(artifact, project, draw(rng, exported, {"b": b, "s": s}))
        for b, s in find_variant_edges(artifact.plan, (3, 1))
    ]
    assert {is_split(run) for run in runs} == {False, True}


@pytest.mark.parametrize("name", ["column sum", "scan", "dot"])
def test_a_long_call_is_split_though_the_typical_one_is_short(compile_program, rng, name):
    function, shapes = WORKS[name]
    exported = trace(function, shapes)
    artifact = compile_program(exported.mlir_module(), *list_bounds(exported, LONG, ":typical=8"))
    runs = [check_call(artifact, function, draw(rng, exported, {"n": n})) for n in (8, 20_001)]
    assert [is_split(run) for run in runs] == [False, True]


def test_few_of_many_possible_queries_split_their_keys(compile_program, rng):
    exported = trace(attend, ["1, t, 2, 32", *["1, s, 2, 32"] * 2], dtype=BF16)
    bounds = list_bounds(exported, {"t": 1024, "s": 4096})
    artifact = compile_program(exported.mlir_module(), *bounds, "--math=fast")
    runs = [
        check_call(artifact, attend, draw(rng, exported, {"t": t, "s": s}), 4, 0.05)
        for t, s in [(3, 2000), (3, 100), (200, 600)]
    ]
    assert [is_split(run) for run in runs] == [True, False, False]
