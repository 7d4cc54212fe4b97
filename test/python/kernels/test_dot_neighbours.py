"""A norm before a dot, a rotation after it, and a split sum inside its launch."""

import random
import re

import jax.numpy as jnp
import numpy as np
import pytest
from jax_programs import BF16, Program, assert_same, check, kinds_of, matmul, whole, works_of

from benchmarks.harness import ToolError, call

F16, F32 = np.float16, np.float32
TARGETS = ["sm_80", "sm_90a", "sm_86", "sm_120"]


def rotate(x, cos, sin, spelling):
    low, high = jnp.split(x, 2, -1)
    if spelling == "turned":
        return x * cos + jnp.concatenate([-high, low], -1) * sin
    cos, sin = cos[..., : low.shape[-1]], sin[..., : low.shape[-1]]
    return jnp.concatenate([low * cos - high * sin, high * cos + low * sin], -1)


def test_rotation_sweep(run_program, rng, sweep_seed):
    choice = random.Random(sweep_seed).choice
    rows, heads, depth = choice([1, 20, 150]), choice([1, 3, 4]), choice([32, 64, 96, 128, 256])
    dtype, spelling = choice([F16, BF16]), choice(["turned", "halves"])
    heads_first, has_bias = choice([False, True]), choice([False, True])

    def function(x, weights, bias, cos, sin):
        sums = matmul(x, weights.T) + (bias if has_bias else 0)
        split = sums.reshape(rows, heads, depth)
        if heads_first:
            return (rotate(split.swapaxes(0, 1), cos, sin, spelling) + 1).astype(dtype)
        return (rotate(split, cos[:, None], sin[:, None], spelling) + 1).astype(dtype)

    x, weights = whole(rng, (rows, 136), dtype, 1), whole(rng, (heads * depth, 136), dtype, 1)
    sides = whole(rng, heads * depth, F32), *(whole(rng, (rows, depth), F32) for _ in "ab")
    flags = [f"--candidate={choice([0, 0, 1, 2, 5])}"]
    target = TARGETS[sweep_seed % len(TARGETS)]
    run = check(run_program, function, x, weights, *sides, flags=flags, target=target)
    assert kinds_of(run) == ["dot_general"]


@pytest.mark.parametrize(
    "after",
    [
        lambda x: (x, jnp.concatenate([x[:, 32:], x[:, :32]], 1)),
        lambda x: x + jnp.concatenate([x[:, 48:], x[:, :48]], 1),
        lambda x: x + jnp.concatenate([x[:, 32:][::-1], x[:, :32]], 1),
        lambda x: x + jnp.concatenate([x[32:], x[:32]], 0),
    ],
)
def test_other_mixtures_of_columns_stay_right(run_program, rng, after):
    a, b = whole(rng, (64, 40), F16), whole(rng, (40, 64), F16)
    check(run_program, lambda a, b: after(matmul(a, b)), a, b)


def normalize(x, gain):
    """Two levels of reductions, and a result of whole numbers."""
    shifted = x.astype(F32) - x.max(-1, keepdims=True)
    return (((shifted + (shifted * shifted).sum(-1, keepdims=True)) % 4) * gain).astype(x.dtype)


@pytest.mark.parametrize("target", ["sm_80", "sm_90a"])
@pytest.mark.parametrize(("rows", "width"), [(1, 1024), (2, 576), (1, 304), (3, 528), (8, 320)])
def test_queries_keys_and_values_are_one_launch(run_program, rng, target, rows, width):
    def function(x, gain, cos, sin, *weights):
        normed = normalize(x, gain)
        q, k, v = (matmul(normed, each.T).reshape(rows, -1, 64) for each in weights)
        return rotate(q, cos, sin, "turned") + 1, rotate(k, cos, sin, "turned") + 1, v + 1

    weights = [whole(rng, (count, width), BF16) for count in (512, 128, 128)]
    sides = whole(rng, width, F32), whole(rng, 64, F32), whole(rng, 64, F32)
    run = check(
        run_program, function, whole(rng, (rows, width), BF16), *sides, *weights, target=target
    )
    assert kinds_of(run) == ["dot_general"]


@pytest.mark.parametrize("target", ["sm_80", "sm_90a"])
def test_a_gate_takes_its_norm(run_program, rng, target):
    def function(x, gain, gate, up):
        normed = normalize(x, gain)
        return jnp.clip(matmul(normed, gate), -2, 2) * matmul(normed, up) + x.sum()

    weights = [whole(rng, (512, 200), F16) for _ in "ab"]
    run = check(
        run_program,
        function,
        whole(rng, (1, 512), F16),
        whole(rng, 512, F32),
        *weights,
        target=target,
    )
    assert kinds_of(run).count("dot_general") == 1 and "row_pipeline" not in kinds_of(run)


@pytest.mark.parametrize("threads", [32, 64, 256])
@pytest.mark.parametrize("rows", [2, 7])
def test_any_block_shares_the_rows_of_a_norm(run_program, tmp_path, rng, rows, threads):
    arrays = whole(rng, (rows, 592), F16), whole(rng, 592, F32), whole(rng, (592, 128), F16)
    program = Program(lambda x, gain, weights: matmul(normalize(x, gain), weights), *arrays)
    tiles = f"tile_m = 16, tile_n = 128, tile_k = 32, warps_n = {threads // 32}, stages = 3"
    text = reschedule(tmp_path, program, "sm_80", f"threads = {threads}, {tiles}")
    run = run_program(text, *arrays)
    assert_same(run.results[0], program.evaluate()[0])
    assert kinds_of(run) == ["dot_general"] and run.total("shared_bank_conflicts") == 0


SPLIT = {
    "sm_80": "threads = 128, tile_m = 64, tile_n = 64, tile_k = 32, warps_n = 2, stages = 3",
    "sm_90a": "threads = 256, tile_m = 128, tile_n = 64, tile_k = 64, warps_n = 1, stages = 3, "
    "warpgroups = 1",
}
LARGE = {
    "sm_80": "threads = 256, tile_m = 128, tile_n = 256, tile_k = 32, warps_n = 4, stages = 3",
    "sm_90a": "threads = 256, tile_m = 128, tile_n = 192, tile_k = 64, warps_n = 1, stages = 3, "
    "warpgroups = 1",
}


def reschedule(tmp_path, program, target, fields):
    (tmp_path / "program.mlir").write_text(program.text)
    flags = f"--target={target}", "--stop-after=schedule"
    text = call("accy-compile", tmp_path / "program.mlir", *flags).stdout
    return re.sub(r"schedule \{[^}]*tile_k[^}]*\}", f"schedule {{{fields}}}", text)


def split_in_launch(tmp_path, program, target, splits, tiles=SPLIT):
    return reschedule(tmp_path, program, target, f"{tiles[target]}, splits = {splits}, atomic = 1")


@pytest.mark.parametrize("target", SPLIT)
@pytest.mark.parametrize(
    ("splits", "depth", "columns", "tiles"),
    [(2, 256, 72, SPLIT), (5, 1000, 77, SPLIT), (7, 72, 64, SPLIT), (3, 384, 296, LARGE)],
)
def test_a_split_sum_ends_in_its_launch(
    run_program, tmp_path, rng, target, splits, depth, columns, tiles
):
    def function(a, b, residual):
        return (matmul(a, b) + residual).astype(F16)

    arrays = [whole(rng, shape, F16, 1) for shape in ((2, 150, depth), (2, depth, columns))]
    arrays.append(whole(rng, (2, 150, columns), F32) + 0.5)
    program = Program(function, *arrays)
    text = split_in_launch(tmp_path, program, target, splits, tiles)
    run = run_program(text, *arrays, target=target)
    assert_same(run.results[0], program.evaluate()[0])
    assert kinds_of(run) == ["elementwise", "dot_general"]


@pytest.mark.parametrize("target", SPLIT)
@pytest.mark.parametrize(("splits", "tiles"), [(9, LARGE), (14, LARGE), (20, SPLIT)])
def test_many_large_parts_meet_in_teams(run_program, tmp_path, rng, target, splits, tiles):
    a, b = whole(rng, (150, 1300), F16, 1), whole(rng, (1300, 264), F16, 1)
    program = Program(lambda a, b: matmul(a, b) + 1, a, b)
    text = split_in_launch(tmp_path, program, target, splits, tiles)
    run = run_program(text, a, b, target=target)
    assert_same(run.results[0], program.evaluate()[0])
    assert len(re.findall(r"\batom\.", run.artifact.ptx)) == 2


@pytest.mark.parametrize("target", SPLIT)
def test_a_second_launch_may_add_the_parts(run_program, tmp_path, rng, target):
    a, b = whole(rng, (150, 1000), F16, 1), whole(rng, (1000, 72), F16, 1)
    program = Program(lambda a, b: abs(matmul(a, b)), a, b)
    text = reschedule(tmp_path, program, target, f"{SPLIT[target]}, splits = 3")
    run = run_program(text, a, b, target=target)
    assert_same(run.results[0], program.evaluate()[0])
    assert kinds_of(run) == ["dot_general", "elementwise"]


@pytest.mark.parametrize("target", SPLIT)
@pytest.mark.parametrize("shape", [(256, 256, 32768), (768, 768, 8192), (64, 576, 50176)])
def test_a_weight_gradient_ends_in_its_launch(compile_program, target, shape):
    x, grad = (np.zeros((shape[2], each), BF16) for each in shape[:2])
    text = Program(lambda x, grad: matmul(x.T, grad).astype(BF16), x, grad).text
    artifact = compile_program(text, target=target)
    assert works_of(artifact)[-1]["schedule"]["atomic"]
    assert not any(kernel.spilled_bytes for kernel in artifact.assemble().values())


@pytest.mark.parametrize("target", SPLIT)
@pytest.mark.parametrize("dtype", [F16, F32])
@pytest.mark.parametrize("columns", [264, 301])
def test_many_sums_are_stored_in_halves(run_program, tmp_path, rng, target, dtype, columns):
    def function(a, b, bias):
        y = matmul(a, b)
        return y.astype(dtype), jnp.maximum(y * bias, 1).astype(dtype)

    arrays = [whole(rng, (150, 72), F16, 1), whole(rng, (72, columns), F16, 1)]
    arrays.append(whole(rng, (columns,), F32))
    program = Program(function, *arrays)
    text = reschedule(tmp_path, program, target, LARGE[target].replace("192", "256"))
    results = run_program(text, *arrays, target=target).results
    for actual, expected in zip(results, program.evaluate(), strict=True):
        assert_same(actual, expected)


@pytest.mark.parametrize("splits", [2, 20])
def test_a_split_sum_needs_its_fences(compile_program, tmp_path, rng, splits):
    a, b = whole(rng, (64, 640), F16), whole(rng, (640, 64), F16)
    artifact = compile_program(split_in_launch(tmp_path, Program(matmul, a, b), "sm_80", splits))
    artifact.ptx_path.write_text(re.sub(r"(membar|fence)\.[\w.]+;", "", artifact.ptx))
    with pytest.raises(ToolError, match="global_race"):
        artifact.run(a, b)


@pytest.mark.parametrize("target", ["sm_80", "sm_90a"])
def test_the_counters_are_cleared_by_an_earlier_launch(run_program, rng, target):
    def function(x, weights):
        return matmul(x - x.max(-1, keepdims=True), weights.T) + 1

    x, weights = whole(rng, (16, 8192), F16, 1), whole(rng, (256, 8192), F16, 1)
    run = check(run_program, function, x, weights, target=target)
    assert len(kinds_of(run)) == 2 and works_of(run.artifact)[-1]["schedule"]["atomic"]
