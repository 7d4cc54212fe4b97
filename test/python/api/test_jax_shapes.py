"""With `shapes` or `bounds`, accy.jax.jit compiles once for many sizes."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import accy.jax


def count(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape) % 7


def grow(cache, new, scale):
    return {"cache": jnp.concatenate([cache["k"], new]), "sum": cache["k"].sum(0) * scale}


def test_one_trace_and_one_compile_serve_every_size():
    traces = []

    def traced(cache, new, scale):
        traces.append(scale)
        return grow(cache, new, scale)

    jitted = accy.jax.jit(
        traced, shapes=[{"k": "s, _"}, "t, _"], bounds={"s": 300, "t": "8"}, static_argnums=2
    )
    executables = []
    for s, t in [(1, 1), (37, 8), (300, 3)]:
        arguments = {"k": count(s, 4)}, count(t, 4), 2
        jax.tree.map(assert_array_equal, jitted(*arguments), grow(*arguments))
        executables.append(jitted.executable(*arguments))
    assert traces == [2]
    assert len(set(executables)) == 1
    by_name = jitted({"k": count(5, 4)}, new=count(2, 4), scale=3)
    assert_array_equal(by_name["sum"], count(5, 4).sum(0) * 3)
    with pytest.raises(ValueError, match=r"cache\['k'\].* is 301, past its bound of 300"):
        jitted({"k": count(301, 4)}, count(1, 4), 2)


def test_a_bound_alone_makes_a_dimension_dynamic():
    jitted = accy.jax.jit(lambda x: -x, bounds={"0.1": 64})
    for n in (1, 64):
        assert_array_equal(jitted(count(2, n)), -count(2, n))
    assert "tensor<2x?xf32>" in accy.jax.export(jitted, count(2, 5))


def test_sizes_must_agree_and_may_be_multiples():
    jitted = accy.jax.jit(
        lambda x, y: x + y.reshape(-1, 2).sum(1), shapes=["b", "2*b"], bounds={"b": 50}
    )
    assert_array_equal(jitted(count(50), count(100)), count(50) + count(50, 2).sum(1))
    with pytest.raises(ValueError, match=r"\('y'\) is 7, but must be 6"):
        jitted(count(3), count(7))


def test_a_donated_argument_holds_only_a_result_of_its_size():
    jitted = accy.jax.jit(
        lambda x, y: (y + 1, x + 1), shapes=["a", "b"], bounds={"a": 9, "b": 9}, donate_argnums=0
    )
    results = jitted.executable(count(3), count(3)).plan["signature"]["results"]
    assert [each["aliases"] for each in results] == [None, 0]
    assert_array_equal(jitted(jnp.asarray(count(4)), count(2))[1], count(4) + 1)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"shapes": ["b"]}, ValueError, "dynamic size 'b' needs an entry in bounds"),
        ({"shapes": ["b"], "bounds": {"b": 4, "c": 4}}, ValueError, "'c', which is in no shape"),
        ({"bounds": {"0.1": 4}}, ValueError, "no such size"),
        ({"shapes": "b"}, TypeError, "a shape or None for each argument"),
    ],
)
def test_wrong_options_are_named(options, error, message):
    with pytest.raises(error, match=message):
        accy.jax.jit(jnp.negative, **options)(count(3))
