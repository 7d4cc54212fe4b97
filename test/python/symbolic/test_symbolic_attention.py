"""One artifact serves prefill and decoding: a call of few queries packs the heads of a group."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from attention_programs import attend, masked
from jax_programs import BF16
from symbolic_plans import find_variant_edges
from symbolic_programs import check_call, draw, list_bounds, trace

from benchmarks.model_workloads import with_gradients


def causal(q, k, v):
    return attend(q, k, v, masked(lambda query, key: key <= query))


def repeated(q, k, v):
    return attend(q, jnp.repeat(k, 3, 2), jnp.repeat(v, 3, 2))


def biased(q, k, v, bias):
    return attend(q, k, v, lambda scores: jax.nn.softmax(scores + bias))


QUERIES, KEYS = "b, t, 6, 32", ["b, s + t, 2, 32"] * 2
PROGRAMS = {
    "causal": (causal, [QUERIES, *KEYS]),
    "repeated": (repeated, [QUERIES, *KEYS]),
    "biased": (biased, [QUERIES, *KEYS, "6, t, s + t"]),
    "gradient": (with_gradients(lambda q, k, v: causal(q / 8, k, v)), [QUERIES, *KEYS, QUERIES]),
}


@pytest.mark.parametrize(
    ("name", "most", "target"),
    [
        ("causal", 1024, "sm_80"),
        ("causal", 1024, "sm_90a"),
        ("causal", 40, "sm_90a"),
        ("repeated", 100, "sm_80"),
        ("biased", 100, "sm_80"),
        ("gradient", 100, "sm_80"),
    ],
)
def test_few_queries_read_each_key_once(compile_program, rng, name, most, target):
    function, shapes = PROGRAMS[name]
    exported = trace(function, shapes, dtype=BF16)
    bounds = list_bounds(exported, {"b": 4, "t": most, "s": 600})
    artifact = compile_program(exported.mlir_module(), *bounds, "--math=fast", target=target)
    names = [symbol["name"] for symbol in artifact.plan["symbols"]]

    def run(sizes):
        atol = 0.3 if name == "gradient" else 0.05
        return check_call(artifact, function, draw(rng, exported, sizes), 4, atol)

    around = {"b": 2, "t": 3, "s": 100}
    for call in find_variant_edges(artifact.plan, [around[name] for name in names]):
        if (sizes := dict(zip(names, call, strict=True)))["t"] < 100:
            run(sizes)
    first = run({"b": 1, "t": 1, "s": 511}).counters[0]
    assert first["global_load_sectors"] < 1.5 * (2 * 512 * 2 * 32 * 2) / 32


def test_any_number_of_pages_is_proved(compile_program, rng):
    def function(q, k, v, table):
        pages = (each[table % 8].reshape(table.shape[0], -1, 2, 64) for each in (k, v))
        return attend(q, *pages)

    exported = trace(function, ["b, 8, 16, 64", *["8, 16, 2, 64"] * 2, "b, p:i"], dtype=BF16)
    bounds = list_bounds(exported, {"b": 16, "p": 256})
    artifact = compile_program(exported.mlir_module(), *bounds, "--math=fast", target="sm_90a")
    for pages in (3, 70):
        check_call(artifact, function, draw(rng, exported, {"b": 1, "p": pages}), 4, 0.05)


@pytest.mark.parametrize(
    ("dtype", "queries", "keys", "most"),
    [(np.float32, "2, 64", "2, 64", (8, 1024, 4096)), (BF16, "4, 32", "1, 32", (4, 100, 2048))],
)
def test_dynamic_parts_are_proved(compile_program, rng, dtype, queries, keys, most):
    exported = trace(attend, [f"b, t, {queries}", *[f"b, s, {keys}"] * 2], dtype=dtype)
    bounds = list_bounds(exported, dict(zip("bts", most, strict=True)))
    math = "--math=fast" if dtype is BF16 else "--math=precise"
    artifact = compile_program(exported.mlir_module(), *bounds, math)
    run = check_call(artifact, attend, draw(rng, exported, {"b": 1, "t": 2, "s": 1100}), 4, 0.05)
    assert len(run.counters) == 2
