"""JAX functions of symbolic shapes: their programs and bounds, and calls that are checked."""

import jax
import numpy as np
from jax_programs import E4M3, assert_same, whole

OPERATORS = {"floordiv": lambda a, b: a // b, "mod": lambda a, b: a % b}
TYPES = {"i": np.int32, "i8": np.int8, "f8": E4M3, "f": np.float32}


def evaluate(size, values):
    """Neither JAX nor Accy has a public call for this, but both print a size as an expression."""
    return eval(str(size).replace("^", "**"), OPERATORS | values)


def trace(function, specs, constraints=(), dtype=np.float32):
    """A spec is a shape such as "b, 2*s", of `dtype` unless it ends in one of TYPES, as ":i"."""
    scope = jax.export.SymbolicScope(constraints)
    types = [
        jax.ShapeDtypeStruct(jax.export.symbolic_shape(shape, scope=scope), TYPES.get(own, dtype))
        for shape, _, own in (spec.partition(":") for spec in specs)
    ]
    return jax.export.export(jax.jit(function), platforms=["cuda"])(*types)


def list_bounds(exported, bounds, suffix=""):
    return [
        f"--bound={number}.{dim}={evaluate(size, bounds)}{suffix}"
        for number, each in enumerate(exported.in_avals)
        for dim, size in enumerate(each.shape)
        if jax.export.is_symbolic_dim(size)
    ]


def draw(rng, exported, symbols):
    return [
        whole(rng, [evaluate(size, symbols) for size in each.shape], each.dtype)
        for each in exported.in_avals
    ]


def check_call(artifact, function, arrays, ulps=0, atol=0.0):
    """Holds a run to JAX's results, but for the signs of zeros, and returns it."""
    run = artifact.run(*arrays)
    expected = jax.tree.leaves(jax.jit(function)(*arrays))
    for actual, wanted in zip(run.results, expected, strict=True):
        assert_same(actual + 0, np.asarray(wanted) + 0, ulps, atol)
    return run
