"""Symbolic programs of jax.export: one artifact gives JAX's results at each of several sizes."""

from itertools import accumulate

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import export, lax
from jax_programs import assert_same, kinds_of, whole
from symbolic_programs import check_call, draw, list_bounds, trace

import accy
from benchmarks import harness


@pytest.fixture
def check(compile_program, rng):
    def run_sizes(function, specs, bounds, sizes, *, constraints=(), suffix="", atol=0.0):
        exported = trace(function, specs, constraints)
        artifact = compile_program(exported.mlir_module(), *list_bounds(exported, bounds, suffix))
        for values in sizes:
            arrays = draw(rng, exported, dict(zip(bounds, values, strict=True)))
            run = check_call(artifact, function, arrays, atol=atol)
        return run

    return run_sizes


def reshapes(x):
    b, s, _ = x.shape
    rows = x.reshape(b * s, 6)
    return rows.sum(1), x.reshape(s, b, 6), x.reshape(b, 2 * s, 3).max(2), (rows * 2).reshape(-1)


def slices(x, y):
    joined = jnp.concatenate([x, y, x[:1]])
    return (
        x[-1],
        x[1:],
        y[:-1],
        x[::2],
        joined,
        joined[-2:, ::-1],
        jnp.flip(y, 0),
        jnp.roll(x, 1, 0),
    )


def pads(x, y):
    s, t = x.shape[0], y.shape[0]
    return jnp.pad(x, (2, 1)), jnp.pad(x, (t, s), constant_values=7), lax.pad(y, 5.0, [(s, 0, 1)])


def sizes_as_data(x):
    s, t = x.shape
    numbers = jnp.array([s // 3, (s - 9) // 4, (t - s) % 5, s * t, jax.core.max_dim(s, t)])
    return numbers, x.sum(0) * s, jnp.arange(s - 1, 2 * s), jnp.tril(x, 1), jnp.ones((s + t) // 2)


def indexing(table, at):
    grad = jax.grad(lambda t: (t[at] * 2).sum())(table)
    start = abs(at[0])
    window = lax.dynamic_slice(table, (start, 0), (1, table.shape[1]))
    updated = lax.dynamic_update_slice(table, window * 2, (start + 1, 0))
    return jnp.take(table, at, 0, mode="clip"), grad, window, updated


def updates(x, at):
    rows = jax.vmap(lambda row, k: lax.dynamic_update_slice(row, -row[:-2], (k,)))(x, at)
    grad = jax.grad(lambda y: (y[1:] * y[:-1]).sum() + y[::2].sum())(x)
    return x.at[1:].set(x[:-1]), x.at[:, 1:].add(1), x.at[::2].mul(2), rows, grad


def nibbles(at):
    table = jnp.asarray(np.arange(32).reshape(4, 8) % 15 - 7, jnp.int4)
    return table[at].astype(np.float32)


def orders(x):
    longer = jnp.pad(x, ((0, 0), (0, 2)))
    return jnp.sort(x), jnp.argsort(x, 0), lax.top_k(longer, 2), lax.top_k(longer, x.shape[1])


def cumulations(x):
    return jnp.cumsum(x, 1), lax.cummax(x, 0, reverse=True)


def convolutions(image, kernel):
    return [
        lax.conv_general_dilated(image, kernel, strides, padding) + 1
        for strides, padding in [((1, 1), "SAME"), ((2, 2), "SAME"), ((2, 1), ((2, 1), (1, 1)))]
    ]


def pools(x):
    return (
        lax.reduce_window(x, -np.inf, lax.max, (1, 3, 2), (1, 2, 2), "SAME"),
        lax.reduce_window(x, 0.0, lax.add, (1, 2, 1), (1, 2, 1), ((0, 0), (1, 1), (0, 0))),
        lax.reduce_window(x, 0.0, lax.add, (1, *x.shape[1:]), (1, 1, 1), "VALID"),
    )


def control(x):
    scanned = lax.scan(lambda carry, row: (carry + row, carry * 2), jnp.zeros_like(x[0]), x)
    grown = lax.while_loop(lambda y: y.max() < 20, lambda y: abs(y) * 2 + 1, x)
    return scanned, grown, lax.cond(x.sum() > 0, lambda: x * x.shape[0], lambda: jnp.ones_like(x))


def attention_gradient(q, k, v):
    def loss(q, k, v):
        return jax.nn.dot_product_attention(q, k, v, is_causal=True).sum()

    return jax.grad(loss, (0, 1, 2))(q / 4, k / 4, v)


def bits(x):
    _, generated = lax.rng_bit_generator(jnp.arange(4, dtype=np.uint32), x.shape, np.uint32)
    halves = lax.bitcast_convert_type(x, np.uint16)
    joined = lax.bitcast_convert_type(halves[..., ::-1], np.uint32)
    return jax.random.bits(jax.random.key(3), x.shape), generated, halves, joined


PAIR, PAIRS = {"s": 40, "t": 24}, [(1, 1), (5, 24), (37, 6)]
PROGRAMS = {
    "reshapes": (reshapes, ["s, t, 6"], 0),
    "slices": (slices, ["s, 3", "t, 3"], 0),
    "pads": (pads, ["s", "t"], 0),
    "sizes as data": (sizes_as_data, ["s, t"], 0),
    "indexing": (indexing, ["s + 3, t", "t:i"], 0),
    "updates": (updates, ["s, t + 2", "s:i"], 0),
    "nibbles": (nibbles, ["s, t:i"], 0),
    "orders": (orders, ["s, t:i"], 0),
    "convolutions": (convolutions, ["t, 2, s, t", "3, 2, 3, 3"], 0),
    "pools": (pools, ["2, s, t"], 0),
    "control": (control, ["s, t"], 0),
    "attention gradient": (attention_gradient, ["t, s, 1, 8"] * 3, 1e-4),
    "bits": (bits, ["s, t"], 0),
    "specs": (lambda x, y, z: (x.reshape(-1, 8), y[1:], z), ["8*s", "2*t + 1", "s + t"], 0),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_one_artifact_serves_each_size(check, name):
    function, specs, atol = PROGRAMS[name]
    check(function, specs, PAIR, PAIRS, atol=atol)


def test_cumulative_ops_are_scans(check):
    assert set(kinds_of(check(cumulations, ["s, t"], PAIR, PAIRS))) == {"scan"}


@pytest.mark.parametrize("name", ["reshapes", "pads", "pools"])
def test_typical_sizes_of_one_do_not_mislead(check, name):
    function, specs, _ = PROGRAMS[name]
    check(function, specs, PAIR, PAIRS[1:], suffix=":typical=1")


EXPANSIONS = """
!x = tensor<?x?xf32>
!row = tensor<?xf32>
func.func @main(%x: !x, %y: !row) -> (!x, !x, !row, !x, !row, !row) {
  %sum = chlo.broadcast_add %x, %y : (!x, !row) -> !x
  %ones = "chlo.constant_like"(%x) {value = 1.0 : f32} : (!x) -> !x
  %norm:3 = "stablehlo.batch_norm_training"(%x, %y, %y) {epsilon = 1.0 : f32, feature_index = 1}
      : (!x, !row, !row) -> (!x, !row, !row)
  %scan:2 = chlo.scan(%x) inits (%y) dimension=0 attributes {is_reverse = true} {
  ^bb0(%slice: !row, %carry: !row):
    %next = stablehlo.subtract %slice, %carry : !row
    stablehlo.return %carry, %next : !row, !row
  } : (!x, !row) -> (!x, !row)
  return %sum, %ones, %norm#1, %scan#0, %scan#1, %norm#2 : !x, !x, !row, !x, !row, !row
}"""


def test_expansions_follow_the_sizes(compile_program, rng):
    artifact = compile_program(EXPANSIONS, "--bound=0.0=40:typical=1", "--bound=0.1=24")
    for rows, columns in PAIRS:
        x, y = whole(rng, (rows, columns), np.float32), whole(rng, columns, np.float32)
        carries = list(accumulate(x[::-1], lambda carry, row: row - carry, initial=y))
        scanned = np.stack(carries[-2::-1]), carries[-1]
        expected = x + y, np.ones_like(x), x.mean(0), *scanned, x.var(0)
        for actual, wanted in zip(artifact.run(x, y).results, expected, strict=True):
            assert_same(actual, wanted, atol=1e-5)


def test_symbols_have_their_names_and_the_least_of_their_bounds(compile_program):
    text = trace(lambda *all: all, ["2*b + 1", "s, b", "s + t", "s"]).mlir_module()
    flags = ["0.0=21", "1.0=64:divisor=4", "1.1=100", "2.0=100", "3.0=32:typical=8"]
    plan = compile_program(text, *(f"--bound={flag}" for flag in flags)).plan
    symbols = {each["name"]: (each["bound"], each["typical"]) for each in plan["symbols"]}
    assert symbols == {"b": (10, 10), "s": (32, 8), "t": (96, 92)}


def test_constraints_refuse_a_call(compile_program, rng):
    exported = trace(lambda x, y: y[: x.shape[0]] + x, ["s", "t"], ["t >= s + 2"])
    artifact = compile_program(exported.mlir_module(), "--bound=0.0=50", "--bound=1.0=50")
    x, y = draw(rng, exported, {"s": 4, "t": 9})
    assert_same(artifact.run(x, y).results[0], y[:4] + x)
    with pytest.raises(harness.ToolError, match=r"constraint t >= s \+ 2"):
        artifact.run(x, y[:5])


def test_compile_takes_an_export_and_its_bounds(tmp_path):
    types = [jax.ShapeDtypeStruct(export.symbolic_shape(spec), np.float32) for spec in ("3", "n")]
    exported = export.export(jax.jit(lambda _, x: x[::-1]), platforms=["cpu", "cuda"])(*types)
    unused, x = np.zeros(3, np.float32), np.arange(12, dtype=np.float32)
    small, large = (
        accy.compile(exported, "sm_80", bounds={"1.0": bound}, cache=tmp_path)
        for bound in (8, "16:divisor=4")
    )
    assert_same(large(unused, x, device="sim")[0], x[::-1])
    with pytest.raises(ValueError, match="bound"):
        small(unused, x, device="sim")
    with pytest.raises(accy.CompileError, match=r"dynamic.*--bound=1\.0"):
        accy.compile(exported, "sm_80", cache=False)
    with pytest.raises(TypeError, match="key"):
        accy.compile(exported, "sm_80", bounds={1.0: 8})
