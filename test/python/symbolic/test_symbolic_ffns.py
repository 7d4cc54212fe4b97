"""An FFN is fused in the calls of enough rows to fill the GPU, and runs as dots in the others."""

import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax_programs import BF16, matmul
from symbolic_plans import find_variant_edges, list_launches
from symbolic_programs import check_call, draw, list_bounds, trace


def activate(sums):
    return jnp.clip(sums, -1, 2).astype(BF16)


def plain(x, up, down):
    return matmul(activate(matmul(x, up)), down)


def normed(x, up, down):
    return (x + plain(x - x.max(-1, keepdims=True), up, down)).astype(BF16)


def gated(x, gate, up, down):
    return matmul(activate(matmul(x, gate)) * activate(matmul(x, up)), down)


def gated_by_rows(x, gate, up, down):
    hidden = activate(jnp.einsum("mk,nk->mn", x, gate, preferred_element_type=np.float32))
    return matmul(hidden * activate(matmul(x, up)), down)


def with_two_results(x, up, down):
    sums = plain(x, up, down)
    return sums, sums > 0


def repeated(x, up, down):
    return lax.fori_loop(0, 2, lambda _, y: activate(normed(y, up, down)), x)


UP, DOWN, ROWS = "128, 2048", "2048, 128", {"m": 1 << 16}
PROGRAMS = {
    "plain": (plain, ["m, 128", UP, DOWN], ROWS),
    "normed": (normed, ["b, s, 128", UP, DOWN], {"b": 16, "s": 4096}),
    "gated": (gated, ["m, 128", UP, UP, DOWN], ROWS),
    "gated by rows": (gated_by_rows, ["m, 128", DOWN, UP, DOWN], ROWS),
    "batched": (plain, ["2, m, 128", f"2, {UP}", f"2, {DOWN}"], ROWS),
    "two results": (with_two_results, ["m, 128", UP, DOWN], ROWS),
    "loop": (repeated, ["m, 128", UP, DOWN], ROWS),
    "empty": (plain, ["m - 1, 128", UP, DOWN], ROWS),
}


def build(compile_program, name, *flags, target="sm_80"):
    function, shapes, bounds = PROGRAMS[name]
    exported = trace(function, shapes, dtype=BF16)
    limits = list_bounds(exported, bounds)
    return exported, compile_program(exported.mlir_module(), *limits, *flags, target=target)


def is_fused(run):
    return any(launch["kernel"].startswith("ffn") for launch in run.counters)


@pytest.mark.parametrize("name", PROGRAMS)
def test_few_rows_run_as_dots(compile_program, rng, name):
    function, _, bounds = PROGRAMS[name]
    exported, artifact = build(compile_program, name)
    assert any(each["what"] == "ffn" and each["taken"] for each in artifact.report["fusions"])
    for size in (1, 3):
        arrays = draw(rng, exported, dict.fromkeys(bounds, size))
        assert not is_fused(check_call(artifact, function, arrays))


def test_both_forms_are_right_where_they_meet(compile_program, rng):
    function, _, bounds = PROGRAMS["normed"]
    exported, artifact = build(compile_program, "normed")
    calls = sorted(find_variant_edges(artifact.plan, [2, 2]), key=np.prod)
    first = next(
        number
        for number, call in enumerate(calls)
        if list_launches(artifact.plan, call)[0]["kind"] == "ffn"
    )
    runs = [
        check_call(artifact, function, draw(rng, exported, dict(zip(bounds, call, strict=True))))
        for call in calls[first - 1 : first + 1]
    ]
    assert [is_fused(run) for run in runs] == [False, True]
    # The counters of the split dot are cleared beside the norm.
    assert len(list_launches(artifact.plan, (1, 1))) == 3


@pytest.mark.parametrize("flag", ["--fuse-ffn=require", "--pair-n64=require"])
def test_a_required_ffn_is_fused_in_every_call(compile_program, rng, flag):
    exported, artifact = build(compile_program, "plain", flag)
    assert is_fused(check_call(artifact, plain, draw(rng, exported, {"m": 1})))
