"""Rows that start at any byte load as aligned words, up to the last element of their buffer."""

import re

import jax.numpy as jnp
import numpy as np
import pytest
from attention_programs import product
from jax_programs import BF16, E4M3, check, kinds_of, matmul, whole

TARGETS = ["sm_80", "sm_89", "sm_90a"]


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("dtype", [BF16, np.int8, E4M3])
@pytest.mark.parametrize("spec", ["mk,nk->mn", "km,kn->mn", "bmk,bkn->bmn"])
def test_each_layout(run_program, rng, target, dtype, spec):
    # Their products leave every remainder of elements after a buffer's last whole word.
    sizes = {name: 2 * int(rng.integers(20, 70)) + 1 for name in "mnk"} | {"b": 3}
    left, right = (
        whole(rng, [sizes[name] for name in names], dtype) for names in re.split(",|->", spec)[:2]
    )
    sums = np.int32 if dtype is np.int8 else np.float32
    expected = np.einsum(spec, left.astype(sums), right.astype(sums))

    def function(a, b):
        return jnp.einsum(spec, a, b, preferred_element_type=sums) + 0

    run = check(run_program, function, left, right, expected=[expected + 0], target=target)
    assert kinds_of(run) == ["dot_general"]


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("rows", range(33, 37))
def test_no_row_takes_anything_from_the_next(run_program, rng, target, rows):
    left, right = (abs(whole(rng, (count, 71), BF16)) + BF16(1) for count in (rows, 40))
    left[5, 0], left[9, -1], left[-1, -1], right[7, 0] = np.inf, np.inf, 100, np.inf
    check(run_program, lambda a, b: product("mk,nk->mn", a, b), left, right, target=target)


@pytest.mark.parametrize("target", ["sm_80", "sm_90a"])
def test_sixteen_bytes_take_three_loads(run_program, rng, target):
    left, right = (whole(rng, (64, 257), np.int8) for _ in "ab")
    run = check(run_program, lambda a, b: matmul(a, b.T), left, right, target=target)
    assert "ld.global.nc.v2.b32" in run.artifact.ptx and "ld.global.nc.b8" not in run.artifact.ptx
