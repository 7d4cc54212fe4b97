"""A loop whose count is a size is steered by the host, which then waits for nothing."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from numpy.testing import assert_array_equal
from symbolic_programs import check_call, draw, list_bounds, trace

import accy


def mix(x):
    """Its elements depend on each other, so that no loop of it becomes one kernel."""
    return (x + x.sum()) % 7


def count_while(first, goes_on, step):
    def function(x):
        def body(state):
            return state[0] + step, mix(state[1] + state[0])

        size = x.shape[0]
        start = jnp.asarray(first(size), np.int32)
        return lax.while_loop(lambda state: goes_on(state[0], size), body, (start, x))

    return function


def check_loop(artifact, function, x):
    """XLA miscounts a loop that never runs, or whose counter wraps, so Python runs JAX's."""
    with jax.disable_jit():
        check_call(artifact, function, [jnp.asarray(x)])


LOOPS = {
    "scan": lambda x: lax.scan(lambda sum, row: (mix(sum + row),) * 2, x[0], x),
    "reverse": lambda x: lax.scan(lambda sum, row: (mix(sum + row),) * 2, x[0], x, reverse=True),
    "from 2": lambda x: lax.fori_loop(2, x.shape[0], lambda i, sum: mix(sum + x[i]), x[0]),
    "up to the size": count_while(lambda n: 3, lambda i, n: i <= n, 4),
    "down": count_while(lambda n: 2 * n, lambda i, n: i > n - 3, -3),
    "down to 0": count_while(lambda n: n - 2, lambda i, n: i >= 0, -1),
}


@pytest.mark.parametrize("name", LOOPS)
@pytest.mark.parametrize("bound", [4, 9])
def test_a_loop_over_a_size_does_not_wait(compile_program, rng, name, bound):
    exported = trace(LOOPS[name], ["n, 4"], dtype=np.int32)
    artifact = compile_program(exported.mlir_module(), *list_bounds(exported, {"n": bound}))
    assert artifact.plan["waits"] is False and "repeat_at_launch" in artifact.plan["features"]
    for n in range(1, bound + 1):
        check_loop(artifact, LOOPS[name], *draw(rng, exported, {"n": n}))


def test_a_counter_that_may_wrap_is_read_each_trip(compile_program, rng):
    def function(x):
        def body(state):
            return state[0] + np.int8(100), mix(state[1])

        end = jnp.asarray(x.shape[0], np.int8)
        return lax.while_loop(lambda state: state[0] < end, body, (np.int8(0), x))

    exported = trace(function, ["n"], dtype=np.int32)
    artifact = compile_program(exported.mlir_module(), *list_bounds(exported, {"n": 110}))
    assert artifact.plan["waits"]
    for n in (5, 110):
        check_loop(artifact, function, *draw(rng, exported, {"n": n}))


def test_such_a_loop_is_recorded_and_profiled(rng):
    exported = trace(LOOPS["scan"], ["n, 4"], dtype=np.int32)
    exe = accy.compile(exported, target="sm_80", bounds={"0.0": 64})
    short, long = (draw(rng, exported, {"n": n})[0] for n in (2, 20))
    for x in (short, long):
        results = exe.capture(x, device="sim").replay()
        for actual, wanted in zip(results, jax.jit(LOOPS["scan"])(x), strict=True):
            assert_array_equal(actual, wanted)
    assert 5 * exe.profile(short).microseconds < exe.profile(long).microseconds
