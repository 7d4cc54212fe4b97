"""Ops that make a tensor from numbers. Its shape and type are the traced result's."""

from typing import Any

from accy import Value
from accy._size import is_same

from .emitter import I64, Emitter, Number, Operand, is_float, widened
from .registry import aten, lowers, prims


@lowers(aten.zeros, aten.zeros_like, aten.new_zeros, aten.zero, aten._efficientzerotensor)
@lowers(aten.empty, aten.empty_like, aten.new_empty)
@lowers(aten.empty_strided, aten.new_empty_strided, aten.empty_permuted)
def zeros(b: Emitter, *_: Any, **__: Any) -> Value:
    return b.cast(0, b.result.dtype)


@lowers(aten.ones, aten.ones_like, aten.new_ones)
def ones(b: Emitter, *_: Any, **__: Any) -> Value:
    return b.cast(1, b.result.dtype)


@lowers(aten.full, aten.full_like, aten.new_full, aten.fill)
@lowers(aten.scalar_tensor, prims.scalar_tensor)
def full(b: Emitter, *arguments: Operand, **_: Any) -> Value:
    return b.cast(arguments[-1], b.result.dtype)


def _sequence(b: Emitter, start: Number, step: Number) -> Value:
    is_whole = not is_float(b.result.dtype)
    values = b.iota(b.result.shape, I64 if is_whole else widened(b.result.dtype), 0)
    if not is_same(step, 1):
        values = values * b.like(step, values)
    return values if is_same(start, 0) else values + b.like(start, values)


@lowers(aten.arange)
def arange(
    b: Emitter, start: Number, end: Number | None = None, step: Number = 1, **_: Any
) -> Value:
    return _sequence(b, 0 if end is None else start, step)


@lowers(prims.iota)
def iota(b: Emitter, length: int, *, start: int, step: int, **_: Any) -> Value:
    return _sequence(b, start, step)
