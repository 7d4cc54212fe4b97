"""JAX slices a symbolic array with a gather. The import finds the slice again."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from symbolic_programs import check_call, draw, list_bounds, trace

S = np.s_
SLICES = [
    S[..., 4:],
    S[:, 1:],
    S[1:, :-1, 2],
    S[:, -1, 3:],
    S[0, ::2],
    S[:, 1::2, None, ::4],
    S[:, ::-2, ::-3],
    S[-1, -1, -1],
]
OTHERS = {
    "repeats": lambda x: x[:, jnp.arange(x.shape[1]) * 0],
    "diagonal": lambda x: x[:, jnp.arange(1), jnp.arange(1)] + x[jnp.arange(x.shape[0]), 0, :1],
    "past the end": lambda x: x.at[:, 2 * jnp.arange(x.shape[1])].get(mode="clip"),
    "dropped": lambda x: jnp.zeros_like(x).at[:, jnp.arange(x.shape[1]) + 1].add(x),
    "backward": lambda x: x[:, x.shape[1] - 1 + -1 * jnp.arange(x.shape[1])],
}
BOUNDS, CALLS = {"b": 3, "s": 40}, [(1, 1), (1, 2), (3, 40), (2, 7)]


@pytest.fixture
def list_ops(compile_program, rng):
    def check(function):
        exported = trace(function, ["b, s, 8"])
        artifact = compile_program(exported.mlir_module(), *list_bounds(exported, BOUNDS))
        for call in CALLS:
            check_call(
                artifact, function, draw(rng, exported, dict(zip(BOUNDS, call, strict=True)))
            )
        return {op for kernel in artifact.report["kernels"] for op in kernel.get("ops", ())}

    return check


@pytest.mark.parametrize("index", SLICES, ids=str)
def test_a_slice_and_its_gradient(list_ops, index):
    def function(x):
        part, pull_back = jax.vjp(lambda y: y[index], x)
        return part, pull_back(part * 2)[0]

    assert "scatter" not in list_ops(function)


def test_a_slice_with_constant_starts_is_no_gather(list_ops):
    assert "gather" not in list_ops(lambda x: x[:, 1:, :4] * x[:, :-1, 1::2])


def test_updates_of_slices(list_ops):
    def function(x):
        return (
            x.at[:, 1:].add(x[:, :-1]),
            x.at[:-1, :, 2:].mul(x[1:, :, :6]),
            jnp.full(x.shape, 5.0).at[:, 1::2, -1].max(x[:, 1::2, 0] * 3),
        )

    assert "scatter" not in list_ops(function)


@pytest.mark.parametrize("name", OTHERS)
def test_other_indices_keep_their_meaning(list_ops, name):
    list_ops(OTHERS[name])
