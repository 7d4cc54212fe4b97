"""Random choices among places."""

from typing import Any

from accy import Value
from accy._size import get_bound

from .emitter import F64, I64, Check, Emitter
from .indexing import bisect
from .ordering import order
from .random import draw_bits, draw_exponential, draw_seed, draw_uniform
from .registry import aten, lowers


def _draw_with_replacement(b: Emitter, shares: Value, generator: object) -> Value:
    """The shares are at most 1. They are summed as integers that f64 holds, since the rounding in
    a parallel sum of floats would give some room to a share of 0."""
    shape, dim, length = b.result.shape, len(shares.shape) - 1, shares.shape[-1]
    unit = 2.0 ** (53 - get_bound(length).bit_length())
    ends = b.scan(b.cast(shares * unit, I64), dim, "add")
    total = b.fit(b.narrow(ends, dim, length - 1, 1), shape, F64)
    points = b.cast(draw_uniform(b, shape, F64, generator) * total, I64)
    return bisect(b, ends, points, right=True)


@lowers(aten.multinomial)
def multinomial(
    b: Emitter, weights: Value, count: int, replacement: bool = False, *, generator: object = None
) -> Value:
    weights, dim = b.widen(weights), len(weights.shape) - 1
    is_valid = b.and_(b.compare("ge", weights, 0), b.is_finite(weights))
    message = "probability tensor contains either `inf`, `nan` or element < 0"
    b.require(is_valid, Check(RuntimeError, message))
    largest = b.fold("max", weights, [dim])
    message = "invalid multinomial distribution (sum of probabilities <= 0)"
    b.require(b.compare("gt", largest, 0), Check(RuntimeError, message))
    if replacement and count > 1:
        shares = weights / b.spread(largest, weights.shape, [dim])
        return _draw_with_replacement(b, shares, generator)
    # A race, in which each place arrives after an exponential time whose rate is its weight.
    times = draw_exponential(b, weights.shape, weights.dtype, generator)
    return order(b, b.log(times) - b.log(weights), dim, limit=count)[1]


@lowers(aten.randperm)
def randperm(b: Emitter, length: int, *, generator: object = None, **_: Any) -> Value:
    return order(b, draw_bits(b, draw_seed(b, [length], generator), [length]), 0)[1]
