"""chlo.scan, as a scan and as a loop."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import accy

# h -> a * h + b, which is associative and does not commute.
AFFINE = """
!w = tensor<3x{length}x2xi32>
!s = tensor<3x2xi32>
func.func @main(%a: !w, %b: !w, %p: !s, %h: !s) -> (!w, !w, !s, !s) {{
  %r:4 = chlo.scan(%a, %b) inits (%p, %h) dimension=1
      attributes {{is_associative = {associative}, is_reverse = {reverse}}} {{
  ^bb0(%x: !s, %y: !s, %c: !s, %d: !s):
    %0 = stablehlo.multiply %x, %c : !s
    %1 = stablehlo.multiply %x, %d : !s
    %2 = stablehlo.add %1, %y : !s
    stablehlo.return %0, %2, %0, %2 : !s, !s, !s, !s
  }} : (!w, !w, !s, !s) -> (!w, !w, !s, !s)
  return %r#0, %r#1, %r#2, %r#3 : !w, !w, !s, !s
}}"""

# The body reduces and captures, and the output is the carry that it was given.
GENERAL = """
!v = tensor<4xf32>
!s = tensor<f32>
func.func @main(%x: tensor<5x4xf32>, %w: !v, %first: !s) -> (tensor<5xf32>, !s) {
  %r:2 = chlo.scan(%x) inits (%first) dimension=0 attributes {is_associative = true} {
  ^bb0(%row: !v, %c: !s):
    %0 = stablehlo.multiply %row, %w : !v
    %1 = stablehlo.reduce(%0 init: %c) applies stablehlo.maximum across dimensions = [0]
        : (!v, !s) -> !s
    stablehlo.return %c, %1 : !s, !s
  } : (tensor<5x4xf32>, !s) -> (tensor<5xf32>, !s)
  return %r#0, %r#1 : tensor<5xf32>, !s
}"""

WITHOUT_INPUTS = """
!s = tensor<i32>
func.func @main(%first: !s) -> !s {
  %r = chlo.scan() inits (%first) dimension=0 attributes {scan_dim_size = 5} {
  ^bb0(%c: !s):
    %0 = stablehlo.add %c, %c : !s
    stablehlo.return %0 : !s
  } : (!s) -> !s
  return %r : !s
}"""


def run(text, *arguments):
    return accy.compile(text, "sm_80", cache=False)(*arguments, device="sim")


@pytest.mark.parametrize("length", [0, 1, 37])
@pytest.mark.parametrize("reverse", ["false", "true"])
@pytest.mark.parametrize("associative", ["false", "true"])
def test_a_recurrence_keeps_its_order(associative, reverse, length):
    rng = np.random.default_rng(length)
    a, b = 2 * rng.integers(-4, 4, (2, 3, length, 2), np.int32) + 1
    p, h = rng.integers(1, 9, (2, 3, 2), np.int32)
    results = run(
        AFFINE.format(length=length, associative=associative, reverse=reverse), a, b, p, h
    )
    products, states = np.empty_like(a), np.empty_like(b)
    for i in range(length)[:: -1 if reverse == "true" else 1]:
        products[:, i] = p = a[:, i] * p
        states[:, i] = h = a[:, i] * h + b[:, i]
    for actual, expected in zip(results, (products, states, p, h), strict=True):
        np.testing.assert_array_equal(actual, expected)


def test_any_body_runs_in_a_loop():
    x, w = np.arange(20, dtype=np.float32).reshape(5, 4), np.float32([1, 3, -1, 2])
    before, last = run(GENERAL, x, w, np.float32(10))
    assert [*before.tolist(), last] == np.maximum.accumulate([10, *(x * w).max(1)]).tolist()


def test_a_scan_needs_no_input():
    assert run(WITHOUT_INPUTS, np.int32(3))[0] == 96


@pytest.mark.parametrize("function", [jnp.cumsum, jnp.cumprod, lax.cummax, lax.cummin])
@pytest.mark.parametrize("axis", [0, 1])
def test_a_cumulative_op_for_a_gpu_is_one_launch(function, axis):
    x = np.random.default_rng(0).choice(np.float32([-2, -1, 0.5, 1]), (5, 40))
    traced = jax.jit(lambda x: function(x, axis)).trace(x)
    text = traced.lower(lowering_platforms=("cuda",)).as_text()
    program = accy.compile(text, "sm_80", cache=False)
    np.testing.assert_array_equal(program(x, device="sim")[0], function(x, axis))
    assert len(program.plan["launches"]) == 1
