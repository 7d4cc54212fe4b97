"""Quantized weights are widened into memory only in the calls of enough rows to gain from that."""

import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax_programs import BF16, kinds_of, matmul
from symbolic_plans import evaluate, find_variant_edges
from symbolic_programs import check_call, draw, list_bounds, trace

TARGET = "sm_90a"


def project(x, weights):
    return matmul(x, weights.astype(BF16))


def project_thrice(x, *weights):
    return [project(x, each) for each in weights]


def gate(x, first, second):
    return jnp.maximum(project(x, first), 0) * jnp.sign(project(x, second))


def repeat(x, weights):
    def layer(y, own):
        return jnp.sign(project(y, own)).astype(BF16), None

    return lax.scan(layer, x, weights)[0]


WEIGHTS = "512, 1024:i8"
PROGRAMS = {
    "one": (project, ["m, 512", WEIGHTS], {"m": 8192}),
    "two symbols": (project, ["b, s, 512", WEIGHTS], {"b": 4, "s": 4096}),
    "split": (project, ["m, 4096", "4096, 256:i8"], {"m": 8192}),
    "siblings": (project_thrice, ["m, 512", *[WEIGHTS] * 3], {"m": 8192}),
    "twins": (gate, ["m, 512", WEIGHTS, WEIGHTS], {"m": 8192}),
    "loop": (repeat, ["m, 768", "2, 768, 768:i8"], {"m": 8192}),
}


def widens(run):
    """Whether some launch stores as much as one tensor of wide weights."""
    return any(each["global_store_sectors"] >= 512 * 1024 * 2 // 32 for each in run.counters)


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_narrow_call_reads_the_weights_as_they_lie(compile_program, rng, name):
    function, shapes, bounds = PROGRAMS[name]
    exported = trace(function, shapes, dtype=BF16)
    artifact = compile_program(
        exported.mlir_module(), *list_bounds(exported, bounds), target=TARGET
    )
    assert any(each["what"] == "operand" and each["taken"] for each in artifact.report["fusions"])
    for size in (1, 3):
        assert not widens(
            check_call(artifact, function, draw(rng, exported, dict.fromkeys(bounds, size)))
        )
    if name != "split":
        assert evaluate(artifact.plan["arena_bytes_at_launch"], [1] * len(bounds)) < 512 * 1024


@pytest.mark.parametrize("name", ["one", "two symbols"])
def test_a_broad_call_widens_them_once(compile_program, rng, name):
    function, shapes, bounds = PROGRAMS[name]
    exported = trace(function, shapes, dtype=BF16)
    artifact = compile_program(
        exported.mlir_module(), *list_bounds(exported, bounds), target=TARGET
    )
    launches = set()
    for call in sorted(find_variant_edges(artifact.plan, [2] * len(bounds))):
        if np.prod(call) > 4096 and len(launches) < 2:
            sizes = dict(zip(bounds, call, strict=True))
            launches.add(len(check_call(artifact, function, draw(rng, exported, sizes)).counters))
    assert launches == {1, 2}


def test_a_narrow_typical_call_has_no_other_form(compile_program, rng):
    function, shapes, bounds = PROGRAMS["one"]
    exported = trace(function, shapes, dtype=BF16)
    limits = list_bounds(exported, bounds, ":typical=4")
    artifact = compile_program(exported.mlir_module(), *limits, target=TARGET)
    run = check_call(artifact, function, draw(rng, exported, {"m": 5}))
    assert set(kinds_of(run)) == {"dot_general"}
