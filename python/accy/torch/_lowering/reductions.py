"""Reductions and running sums."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from accy import Size, Value

from .emitter import (
    BOOL,
    F64,
    I64,
    Dims,
    Direction,
    Emitter,
    Number,
    axes,
    axis,
    count,
    identity,
    widened,
)
from .registry import aten, lowers, prims


def _accumulable(b: Emitter, x: Value) -> Value:
    return b.widen(b.cast(x, b.result.dtype))


def _register_fold(combiner: str, *ops: object) -> None:
    @lowers(*ops)
    def fold(b: Emitter, x: Value, dims: Dims = None, keepdim: bool = False, **_: Any) -> Value:
        return b.view(b.fold(combiner, _accumulable(b, x), axes(x, dims)), b.result.shape)


def _register_test(combiner: str, *ops: object) -> None:
    @lowers(*ops)
    def test(b: Emitter, x: Value, dims: Dims = None, keepdim: bool = False) -> Value:
        # Unlike the others, these two reduce nothing when given an empty list.
        reduced = [] if dims == [] else axes(x, dims)
        return b.view(b.fold(combiner, b.cast(x, BOOL), reduced), b.result.shape)


def _register_scan(combiner: str, op: object) -> None:
    @lowers(op)
    def scan(b: Emitter, x: Value, dim: int, **_: Any) -> Value:
        return b.scan(_accumulable(b, x), axis(x, dim), combiner) if x.shape else x


def choose_pair(
    b: Emitter, better: Direction, tie: Direction, nan_tie: Direction
) -> Callable[..., Sequence[Value]]:
    """Combines pairs of an element and its place. A NaN wins, and a tie compares the places."""

    def combine(
        left: Value, left_place: Value, right: Value, right_place: Value
    ) -> tuple[Value, Value]:
        left_nan, right_nan = b.compare("ne", left, left), b.compare("ne", right, right)
        wins = b.or_(b.compare(better, left, right), b.and_(left_nan, b.not_(right_nan)))
        keep = wins
        for ties, direction in (
            (b.compare("eq", left, right), tie),
            (b.and_(left_nan, right_nan), nan_tie),
        ):
            keep = b.or_(keep, b.and_(ties, b.compare(direction, left_place, right_place)))
        return b.select(keep, left, right), b.select(keep, left_place, right_place)

    return combine


def find_extreme(
    b: Emitter,
    better: Direction,
    x: Value,
    places: Value,
    dims: Sequence[int],
    nan_tie: Direction = "lt",
) -> Sequence[Value]:
    """The best element by the comparison, and its first place. "gt" picks the last NaN."""
    if not dims:
        return x, places
    worst = identity("max" if better == "gt" else "min", x.dtype)
    return b.reduce(
        [x, places],
        [worst, identity("min", places.dtype)],
        dims,
        choose_pair(b, better, "lt", nan_tie),
    )


def _register_extreme(better: Direction, with_index: object, index_only: object) -> None:
    @lowers(with_index)
    def both(b: Emitter, x: Value, dim: int | None = None, keepdim: bool = False) -> list[Value]:
        whole = dim is None or not x.shape
        places = b.positions(x.shape, I64) if whole else b.iota(x.shape, I64, axis(x, dim or 0))
        found = find_extreme(b, better, b.widen(x), places, axes(x, dim))
        return [b.view(each, b.result.shape) for each in found]

    lowers(index_only)(lambda *arguments: both(*arguments)[1])


def _register_running_extreme(better: Direction, op: object) -> None:
    @lowers(op)
    def scan(b: Emitter, x: Value, dim: int) -> Sequence[Value]:
        if not x.shape:
            return x, b.cast(0, I64)
        pairs = [b.widen(x), b.iota(x.shape, I64, axis(x, dim))]
        return b.scan(pairs, axis(x, dim), choose_pair(b, better, "gt", "gt"))


_register_fold("add", aten.sum, prims.sum)
_register_fold("mul", aten.prod)
_register_fold("max", aten.amax, aten.max.default)
_register_fold("min", aten.amin, aten.min.default)
_register_test("or", aten.any, aten._is_any_true)
_register_test("and", aten.all, aten._is_all_true)
_register_scan("add", aten.cumsum)
_register_scan("mul", aten.cumprod)
_register_extreme("gt", aten.max.dim, aten.argmax)
_register_extreme("lt", aten.min.dim, aten.argmin)
_register_running_extreme("gt", aten.cummax)
_register_running_extreme("lt", aten.cummin)


@lowers(aten.logcumsumexp)
def logcumsumexp(b: Emitter, x: Value, dim: int) -> Value:
    def combine(left: Value, right: Value) -> Value:
        # Two equal infinities have no difference.
        gap = b.where(b.compare("eq", left, right), 0, b.abs(left - right))
        return b.max(left, right) + b.log1p(b.exp(-gap))

    # The gradient takes exp of the result, which turns its absolute error into a relative one.
    return b.scan(b.cast(x, F64), axis(x, dim), combine) if x.shape else x


def average(b: Emitter, x: Value, dims: Sequence[int]) -> Value:
    return b.fold("add", x, dims) / count(x, dims)


@lowers(aten.mean)
def mean(b: Emitter, x: Value, dims: Dims = None, keepdim: bool = False, **_: Any) -> Value:
    return b.view(average(b, b.cast(x, widened(b.result.dtype)), axes(x, dims)), b.result.shape)


@lowers(aten.var_mean.correction)
def var_mean(
    b: Emitter,
    x: Value,
    dims: Dims = None,
    *,
    correction: Number | None = None,
    keepdim: bool = False,
) -> list[Value]:
    x, dims = b.widen(x), axes(x, dims)
    center = average(b, x, dims)
    centered = x - b.spread(center, x.shape, dims)
    lost: Any = 1 if correction is None else correction
    freedom = Size.max(count(x, dims) - (lost if lost % 1 else int(lost)), 0)
    variance = b.fold("add", centered * centered, dims) / freedom
    return [b.view(each, b.result.shape) for each in (variance, center)]


@lowers(aten.var.correction)
def var(b: Emitter, *arguments: Any, **keywords: Any) -> Value:
    return var_mean(b, *arguments, **keywords)[0]


@lowers(aten.linalg_vector_norm)
def vector_norm(
    b: Emitter, x: Value, order: Number = 2, dims: Dims = None, keepdim: bool = False, **_: Any
) -> Value:
    x, dims = _accumulable(b, x), axes(x, dims)
    if math.isinf(order):
        norm = b.fold("max" if order > 0 else "min", b.abs(x), dims)
    elif order == 0:
        norm = b.fold("add", b.cast(b.compare("ne", x, 0), x.dtype), dims)
    elif order == 1:
        norm = b.fold("add", b.abs(x), dims)
    elif order == 2:
        norm = b.sqrt(b.fold("add", x * x, dims))
    else:
        norm = b.pow(b.fold("add", b.pow(b.abs(x), order), dims), 1 / order)
    return b.view(norm, b.result.shape)
