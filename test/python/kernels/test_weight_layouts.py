"""Narrow weights in every orientation, with results that are exact."""

import random

import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax_programs import (
    BF16,
    E4M3,
    Program,
    assert_same,
    check,
    kinds_of,
    whole,
    with_schedule,
    works_of,
)

F16, F32, I8, U8, I32 = np.float16, np.float32, np.int8, np.uint8, np.int32
TARGETS = ["sm_80", "sm_90a", "sm_86", "sm_90a", "sm_120"]
# A word's type, and the weights in it.
STORAGE = {"bytes": (I8, 1), "int4": (jnp.int4, 1), "nibbles": (U8, 2), "words": (I32, 8)}


def product(spec, left, right, sums=F32):
    return jnp.einsum(spec, left, right, preferred_element_type=sums)


def widen(stored, storage, packed_axis, half):
    count = STORAGE[storage][1]
    if count == 1:
        return stored.astype(half)
    fields = jnp.stack([(stored >> 4 * i) & 15 for i in range(count)], packed_axis + 1)
    shape = list(stored.shape)
    shape[packed_axis] *= count
    return fields.reshape(shape).astype(half) - 8


def draw(rng, storage, shape, packed_axis):
    dtype, count = STORAGE[storage]
    if count == 1:
        return whole(rng, shape, I8, 7).astype(dtype)
    shape = list(shape)
    shape[packed_axis] //= count
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def dequantize(stored, scales, zeros, storage, packed_axis):
    """Weights of K x N, with a scale and a zero for each group of K."""
    weights = widen(stored, storage, packed_axis, scales.dtype)
    grouped = weights.reshape(len(scales), -1, weights.shape[1])
    return ((grouped - zeros[:, None]) * scales[:, None]).reshape(weights.shape)


def draw_groups(rng, shape, half):
    return rng.choice([0.5, 1, -1], shape).astype(half), whole(rng, shape, half)


def test_sweep(run_program, rng, sweep_seed):
    choice = random.Random(sweep_seed).choice
    storage, packed_axis, half = choice(list(STORAGE)), choice([1, 1, 0]), choice([F16, BF16])
    m, n, k = choice([1, 16, 16, 23, 70, 200]), choice([64, 96, 256, 416]), choice([128, 352, 640])
    group, has_twin = choice([32, 32, k]), choice([False, False, True])
    spec = choice(["mk,kn->mn", "mk,kn->mn", "mk,kn->nm", "km,kn->mn"])

    def function(x, *all_weights):
        sums = [
            product(spec, x, dequantize(*all_weights[i : i + 3], storage, packed_axis))
            for i in range(0, len(all_weights), 3)
        ]
        return jnp.clip(sums[0], -1, 1) * sums[1] + 1 if has_twin else sums[0] + 1

    arguments = [whole(rng, (m, k) if spec[0] == "m" else (k, m), half)]
    for _ in range(1 + has_twin):
        arguments += (
            draw(rng, storage, (k, n), packed_axis),
            *draw_groups(rng, (k // group, n), half),
        )
    flags = [f"--math={choice(['precise', 'fast'])}", f"--candidate={choice([0, 0, 1, 2, 5, 9])}"]
    check(run_program, function, *arguments, flags=flags, target=TARGETS[sweep_seed % len(TARGETS)])


@pytest.mark.parametrize("target", ["sm_80", "sm_90a"])
@pytest.mark.parametrize("storage", ["bytes", "int4", "nibbles"])
@pytest.mark.parametrize("rows", [16, 128])
def test_weights_across_k_are_copied_as_they_lie(run_program, rng, target, storage, rows):
    def function(x, *weights):
        return product("mk,kn->mn", x, dequantize(*weights, storage, 1)) + 1

    weights = draw(rng, storage, (256, 512), 1), *draw_groups(rng, (2, 512), BF16)
    run = check(run_program, function, whole(rng, (rows, 256), BF16), *weights, target=target)
    assert kinds_of(run) == ["dot_general"] and "cp.async" in run.artifact.ptx
    assert "cvt.rn.f32" not in run.artifact.ptx


@pytest.mark.parametrize("target", ["sm_80", "sm_90a"])
def test_few_columns_are_scheduled_as_few_rows(run_program, rng, target):
    def schedule(spec, *arguments):
        run = check(
            run_program,
            lambda a, b: product(spec, a.astype(BF16), b.astype(BF16)) + 1,
            *arguments,
            target=target,
        )
        return works_of(run.artifact)[0]["schedule"]

    x, weights = whole(rng, (16, 1024), BF16), whole(rng, (2048, 1024), I8)
    assert schedule("nk,mk->nm", weights, x) == schedule("mk,nk->mn", x, weights)


def test_a_window_of_a_small_image_is_not_taken_for_quantized(compile_program):
    def convolve(x, kernel):
        layout = "NHWC", "HWIO", "NHWC"
        return lax.conv_general_dilated(x, kernel, (2, 2), "SAME", dimension_numbers=layout)

    x, kernel = np.zeros((8, 28, 28, 128), F16), np.zeros((3, 3, 128, 64), F16)
    work = works_of(compile_program(Program(convolve, x, kernel).text))[-1]
    assert {"m": 8 * 14 * 14} in work["sizes"]


def test_warpgroups_multiply_fp8_across_k_as_it_is(run_program, tmp_path, rng):
    """A ring of this size would not fit if the operands were widened."""
    x, weights = whole(rng, (16, 512), E4M3), whole(rng, (512, 400), E4M3)
    program = Program(lambda *both: product("mk,kn->mn", *both) + 1, x, weights)
    schedule = {"threads": 128, "tile_m": 64, "tile_n": 128, "tile_k": 256, "warps_n": 1}
    text = with_schedule(program, tmp_path, "sm_90a", **schedule, stages=4, warpgroups=1)
    run = run_program(text, x, weights, target="sm_90a")
    assert_same(run.results[0], program.evaluate()[0])
    assert "f32.e4m3.e4m3" in run.artifact.ptx


def test_hopper_copies_fp8_weights_across_k_for_few_rows(run_program, rng):
    x, weights = whole(rng, (16, 384), E4M3), whole(rng, (384, 400), E4M3)
    run = check(
        run_program, lambda *both: product("mk,kn->mn", *both) + 1, x, weights, target="sm_90a"
    )
    assert "cp.async" in run.artifact.ptx and "st.shared" not in run.artifact.ptx


def test_bytes_across_k_are_turned_once_for_many_tiles(run_program, rng):
    x, weights = whole(rng, (2048, 2048), I8), whole(rng, (2048, 2048), I8)
    run = check(
        run_program,
        lambda *both: product("mk,kn->mn", *both, I32),
        x,
        weights,
        expected=[(x.astype(F32) @ weights.astype(F32)).astype(I32)],
        target="sm_90a",
    )
    assert kinds_of(run) == ["transpose", "dot_general"]


@pytest.mark.parametrize("target", ["sm_80", "sm_90a"])
@pytest.mark.parametrize("form", ["twins", "groups"])
def test_twins_and_groups_split_k_in_their_launch(run_program, rng, target, form):
    def twins(x, gate, up):
        return jnp.clip(product("mk,nk->mn", x, gate), -1, 1) * product("mk,nk->mn", x, up) + 1

    def groups(x, weights, scales):
        sums = product("mgk,ngk->gmn", x.reshape(5, 48, -1), weights.reshape(72, 48, -1))
        return (sums * scales[:, None]).sum(0) + 1

    x, weights = whole(rng, (5, 6144), F16), whole(rng, (72, 6144), F16)
    if form == "twins":
        run = check(run_program, twins, x, weights, weights[::-1].copy(), target=target)
    else:
        scales = rng.choice([0.5, 1, -1], (48, 72)).astype(F32)
        run = check(run_program, groups, x, weights, scales, target=target)
    schedule = works_of(run.artifact)[-1]["schedule"]
    assert schedule["splits"] > 1 and schedule["atomic"]
