"""Every legal schedule of every kind gives the right numbers, not only the chosen one.

`--sweeps=N` tries N / 5 schedules that are no candidates, for each case.
"""

import itertools
import random
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax_programs import E4M3, Program, assert_same, matmul, whole

from benchmarks import harness

F16, F32, I8, I32 = np.float16, np.float32, np.int8, np.int32


def centered(x, axis=-1):
    x = x - x.max(axis, keepdims=True)
    return x + x.sum(axis, keepdims=True)


def ffn(x, up, down):
    return matmul(jnp.clip(matmul(x, up), 0, 4).astype(x.dtype), down)


def twins(x, gate, up):
    return jnp.maximum(matmul(x, gate), 0) * matmul(x, up) + 1


def groups(a, b, scales):
    return (jnp.einsum("mgk,ngk->gmn", a, b, preferred_element_type=F32) * scales).sum(0)


def nibbles(x, packed):
    weights = jnp.stack([packed & 15, packed >> 4], -1).reshape(len(packed), -1)
    return matmul(x.astype(F16), weights.astype(F16).T)


def attention(q, k, v):
    """The scale and the bias leave each query all its weight on one key."""
    scores = (matmul(q, k.T) * 256 + jnp.arange(len(k), dtype=F32)) * 128
    scores = jnp.where(jnp.tri(len(q), len(k), dtype=bool), scores, -jnp.inf)
    return matmul(jax.nn.softmax(scores).astype(v.dtype), v) + 0.0


def max_pool(x):
    return lax.reduce_window(x, -np.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), "SAME")


def convolve(x, kernel):
    layout = "NHWC", "HWIO", "NHWC"
    return lax.conv_general_dilated(x, kernel, (1, 1), "SAME", dimension_numbers=layout) + 0.5


# The kind, a function whose results are exact, and its arguments' type and shapes.
CASES = {
    "elementwise": ("elementwise", lambda x, y: x * y + x, F32, (37, 131), (131,)),
    "transpose": ("transpose", lambda x: -x.T, F16, (70, 136)),
    "rows": ("reduction", lambda x: x.sum(1), F32, (5, 4100)),
    "columns": ("reduction", lambda x: x.sum(0, dtype=I32), I32, (2051, 24)),
    "both_ways": ("reduction", lambda x, y: (x * y.T).sum(1), F32, (12, 1028), (1028, 12)),
    "everything": ("reduction", lambda x: x.sum(dtype=I32), I32, (20_003,)),
    "in_order": ("reduction", lambda x: lax.argmax(x, 1, I32), F16, (3, 4104)),
    "row_pipeline": ("row_pipeline", centered, F32, (9, 4100)),
    "short_rows": ("row_pipeline", centered, F16, (70, 24)),
    "column_pipeline": ("row_pipeline", lambda x: centered(x, 1), F32, (2, 601, 44)),
    "transposed_rows": ("row_pipeline", lambda x: centered(x.T), F16, (72, 36)),
    "scan_rows": ("scan", lambda x: lax.cumsum(x, 0, reverse=True), I32, (5003,)),
    "scan_columns": ("scan", lambda x: lax.cumsum(x, 0), I32, (700, 12)),
    "scatter": ("scatter", lambda x, at: x.at[at].add(at), I32, (9,), (300,)),
    "window": ("window", max_pool, F16, (2, 13, 18, 24)),
    "sort": ("sort", jnp.argsort, I32, (5, 120)),
    "convolution": ("dot_general", convolve, F16, (2, 9, 7, 16), (3, 3, 16, 24)),
    "dot": ("dot_general", matmul, F16, (130, 72), (72, 136)),
    "dot_split": ("dot_general", matmul, F16, (15, 1100), (1100, 40)),
    "dot_fma": ("dot_general", matmul, F32, (70, 36), (36, 68)),
    "dot_int8": ("dot_general", lambda a, b: matmul(a, b.T), I8, (40, 144), (40, 144)),
    "dot_fp8": ("dot_general", lambda a, b: matmul(a, b.T), E4M3, (70, 272), (40, 272)),
    "dot_fp8_across": ("dot_general", matmul, E4M3, (5, 1101), (1101, 48)),
    "dot_twins": ("dot_general", twins, F16, (70, 72), (72, 72), (72, 72)),
    "dot_groups": ("dot_general", groups, F16, (70, 3, 64), (40, 3, 64), (3, 70, 1)),
    "dot_nibbles": ("dot_general", nibbles, I8, (20, 384), (72, 192)),
    "dot_bytes": (
        "dot_general",
        lambda x, w: matmul(x.astype(F16), w.astype(F16)),
        I8,
        (40, 192),
        (192, 144),
    ),
    "dot_narrowed": (
        "dot_general",
        lambda x, w: matmul(x.astype(F16), w.astype(F16).T),
        F32,
        (40, 136),
        (72, 136),
    ),
    "ffn": ("ffn", ffn, F16, (130, 32), (32, 88), (88, 32)),
    "attention": ("attention", attention, F16, (70, 16), (70, 16), (70, 16)),
}
# Hopper has candidates of its own, and fp8 needs sm_89.
TARGETS = {
    "convolution": ["sm_80", "sm_90a"],
    "dot": ["sm_80", "sm_90a"],
    "dot_fp8": ["sm_89", "sm_90a"],
    "dot_fp8_across": ["sm_90a"],
    "dot_twins": ["sm_80", "sm_90a"],
    "dot_groups": ["sm_86", "sm_90a"],
    "dot_nibbles": ["sm_80", "sm_90a"],
    "dot_bytes": ["sm_90a"],
    "dot_narrowed": ["sm_80", "sm_90a"],
    "ffn": ["sm_86", "sm_90a"],
    "attention": ["sm_120", "sm_90a"],
}
CASES_ON_TARGETS = [(case, target) for case in CASES for target in TARGETS.get(case, ["sm_80"])]


def require(kind):
    return [f"--fuse-{kind}=require"] if kind in ("ffn", "attention") else []


def count_candidates(path, kind, *flags):
    """`--candidate` counts modulo their number, so the first comes round again."""

    def schedule(rank):
        text = harness.call(
            "accy-compile", path, *flags, f"--candidate={rank}", "--stop-after=schedule"
        ).stdout
        (found,) = re.findall(rf"accy.work {kind} .* schedule (\{{.*?\}})", text)
        return found

    first = schedule(0)
    return next(rank for rank in itertools.count(1) if schedule(rank) == first)


@pytest.mark.parametrize(("case", "target"), CASES_ON_TARGETS)
def test_every_candidate(run_program, tmp_path, rng, case, target):
    kind, function, dtype, *shapes = CASES[case]
    arguments = [whole(rng, shape, dtype) for shape in shapes]
    program = Program(function, *arguments)
    (expected,) = program.evaluate()
    flags = require(kind)
    path = tmp_path / "program.mlir"
    path.write_text(program.text)
    for rank in range(count_candidates(path, kind, f"--target={target}", *flags)):
        print("candidate", rank)
        run = run_program(
            program.text, *arguments, flags=[*flags, f"--candidate={rank}"], target=target
        )
        assert_same(run.results[0], expected)


# What each field is tried with. Many of the combinations are not legal.
FIELDS = {
    "threads": [32, 64, 96, 128, 256, 512, 1024],
    "vector": [1, 2, 3, 4, 8, 16],
    "unroll": [1, 2, 3, 5, 8],
    "lanes": [1, 2, 8, 16, 32, 64, 128],
    "splits": [0, 2, 3, 7, 40],
    "atomic": [0, 1],
    "tile_m": [16, 32, 48, 64, 96, 128, 192, 256],
    "tile_n": [16, 32, 48, 64, 96, 128, 160, 256],
    "tile_k": [8, 16, 32, 64, 128, 256],
    "warps_n": [1, 2, 4],
    "stages": [1, 2, 3, 5, 7],
    "chunk_bytes": [1024, 3072, 4096, 8192, 20480],
    "resident_a": [0, 1],
    "pair": [0, 1],
    "warpgroups": [0, 1],
    "overlap": [0, 1],
    "persistent": [0, 1, 2],
    "swap": [0, 1],
}
# The fields that a kind may have though its first candidate has not.
OPTIONAL_FIELDS = {
    "reduction": ["splits", "atomic"],
    "scan": ["splits"],
    "sort": ["splits"],
    "dot_general": ["splits", "atomic", "persistent", "overlap", "swap"],
    "ffn": ["resident_a", "pair"],
    "attention": ["resident_a", "splits", "overlap", "persistent"],
}


@pytest.mark.parametrize(("case", "target"), CASES_ON_TARGETS)
def test_any_legal_schedule(compile_program, pytestconfig, tmp_path, rng, case, target):
    """Random edits of a schedule are refused with the rule that they break, or are right."""
    kind, function, dtype, *shapes = CASES[case]
    arguments = [whole(rng, shape, dtype) for shape in shapes]
    program = Program(function, *arguments)
    (expected,) = program.evaluate()
    path = tmp_path / "program.mlir"
    path.write_text(program.text)
    text = harness.call(
        "accy-compile", path, f"--target={target}", *require(kind), "--stop-after=schedule"
    ).stdout
    found = re.search(rf"accy.work {kind} .* schedule \{{(.*?)\}}", text)
    first = {name: int(value) for name, value in re.findall(r"(\w+) = (\d+)", found[1])}
    del first["version"]

    pick, tried, legal = random.Random(case), [first], [first]
    while len(legal) <= pytestconfig.getoption("sweeps") // 5:
        names = [*first, *OPTIONAL_FIELDS.get(kind, [])]
        edits = {name: pick.choice(FIELDS[name]) for name in pick.sample(names, 2)}
        schedule = {name: value for name, value in (pick.choice(legal) | edits).items() if value}
        tried.append(schedule)
        if len(tried) > 20 * len(legal) + 50:
            break
        if schedule in tried[:-1]:
            continue
        fields = ", ".join(f"{name} = {value}" for name, value in schedule.items())
        print(fields)
        try:
            edited = text[: found.start(1)] + fields + text[found.end(1) :]
            artifact = compile_program(edited, target=target)
        except harness.ToolError as error:
            if not re.search(
                f"is not legal on {target}: .|the schedule needs .* limit", str(error)
            ):
                raise
            continue
        assert_same(artifact.run(*arguments).results[0], expected)
        legal.append(schedule)
    assert len(legal) > 1


def test_pairing_off_at_width_128(run_program, rng):
    arguments = [whole(rng, shape, F16) for shape in ((130, 128), (128, 96), (96, 128))]
    program = Program(ffn, *arguments)
    run = run_program(program.text, *arguments, flags=["--fuse-ffn=require", "--pair-n64=off"])
    assert [pairing["paired"] for pairing in run.artifact.report["pairings"]] == [False]
    assert_same(run.results[0], program.evaluate()[0])
