"""Ops that move elements without changing them."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from accy import Size, Value
from accy._size import is_empty, is_same

from .emitter import BOOL, I64, Emitter, Number, axis, replaced
from .indexing import checked, put, slice_at, wrapped, write_at
from .registry import aten, lowers, prims


@lowers(aten.detach_copy)
@lowers(aten.alias, aten.detach, aten.clone, aten.lift_fresh, aten.lift_fresh_copy, aten.expand)
def identity(b: Emitter, x: Value, *_: Any, **__: Any) -> Value:
    return x


@lowers(aten.view.default, aten._unsafe_view, aten._reshape_alias, aten.squeeze, aten.unsqueeze)
def reshape(b: Emitter, x: Value, *_: Any) -> Value:
    return b.view(x, b.result.shape)


@lowers(aten.view.dtype)
def bitcast(b: Emitter, x: Value, _: Any) -> Value:
    old, new = (8 * each.dtype.itemsize for each in (x, b.result))
    if old == new and BOOL not in (x.dtype, b.result.dtype):
        return b.bitcast(x, b.result.dtype)
    bits = b.convert(x, "ui8") if x.dtype == BOOL else b.bitcast(x, f"ui{old}")
    if old != new:
        # Each wide element is a row of narrow ones, the least significant first.
        wide = x.shape if old > new else b.result.shape
        rows, dims = (*wide, max(old, new) // min(old, new)), [len(wide)]
        shifts = b.iota(rows, f"ui{max(old, new)}", len(wide)) * min(old, new)
        if old > new:
            bits = b.convert(b.shift_right_logical(b.spread(bits, rows, dims), shifts), f"ui{new}")
        else:
            bits = b.fold(
                "or", b.shift_left(b.convert(b.view(bits, rows), f"ui{new}"), shifts), dims
            )
    bits = b.view(bits, b.result.shape)
    return bits if b.result.dtype == BOOL else b.bitcast(bits, b.result.dtype)


@lowers(aten._neg_view)
def negated(b: Emitter, x: Value) -> Value:
    return -x


@lowers(prims.broadcast_in_dim)
def broadcast_in_dim(b: Emitter, x: Value, shape: Sequence[int], dims: Sequence[int]) -> Value:
    return b.broadcast_in_dim(x, shape, dims)


@lowers(aten.permute)
def permute(b: Emitter, x: Value, dims: Sequence[int]) -> Value:
    return b.permute(x, [axis(x, dim) for dim in dims])


@lowers(aten.transpose, aten.t)
def transpose(b: Emitter, x: Value, first: int = 0, second: int = -1) -> Value:
    swap = {axis(x, first): axis(x, second), axis(x, second): axis(x, first)}
    return b.permute(x, [swap.get(dim, dim) for dim in range(len(x.shape))])


@lowers(aten.flip)
def flip(b: Emitter, x: Value, dims: Sequence[int]) -> Value:
    return b.reverse(x, sorted(axis(x, dim) for dim in dims)) if x.shape else x


def _find_start(start: int | None, size: int) -> int:
    """Where a slice starts, by Python's rules."""
    if start is None:
        return 0
    first: int = Size.max(start + size, 0) if start < 0 else min(start, size)
    return first


@lowers(aten.slice, aten.slice_copy)
def slice_(
    b: Emitter,
    x: Value,
    dim: int = 0,
    start: int | None = None,
    end: int | None = None,
    step: int = 1,
) -> Value:
    return b.narrow(x, axis(x, dim), _find_start(start, x.shape[dim]), b.result.shape[dim], step)


def _find_index(index: int, size: int) -> int:
    """Tracing has checked it."""
    return index + size if index < 0 else index


def _checked_place(b: Emitter, index: Value, size: int) -> Value:
    """Inside a branch or a loop, an index may be data."""
    return wrapped(b, checked(b, index, size, wraps=True), size)


@lowers(aten.select, aten.select_copy)
def select(b: Emitter, x: Value, dim: int, index: int | Value) -> Value:
    if isinstance(index, Value):
        return slice_at(b, x, axis(x, dim), _checked_place(b, index, x.shape[dim]))
    return b.view(b.narrow(x, axis(x, dim), _find_index(index, x.shape[dim]), 1), b.result.shape)


def _cut(b: Emitter, x: Value, dim: int, sizes: Sequence[int]) -> list[Value]:
    dim = axis(x, dim)
    starts = accumulate(sizes, initial=0)
    return [b.narrow(x, dim, start, size) for start, size in zip(starts, sizes, strict=False)]


@lowers(aten.split_copy)
@lowers(aten.split, aten.split_with_sizes, aten.unsafe_split, aten.unsafe_split_with_sizes)
def split(b: Emitter, x: Value, _: Any, dim: int = 0) -> list[Value]:
    return _cut(b, x, dim, [part.shape[dim] for part in b.traced if part])


@lowers(aten.unbind)
def unbind(b: Emitter, x: Value, dim: int = 0) -> list[Value]:
    return [b.view(part, b.result.shape) for part in _cut(b, x, dim, [1] * x.shape[dim])]


@lowers(aten.cat)
def cat(b: Emitter, parts: Sequence[Value], dim: int = 0) -> Value:
    # An empty tensor of rank 1 may stand among tensors of any rank.
    parts = [b.cast(part, b.result.dtype) for part in parts if not is_empty(part.shape)]
    return b.concatenate(parts, axis(parts[0], dim)) if len(parts) > 1 else parts[0]


@lowers(aten.repeat)
def repeat(b: Emitter, x: Value, counts: Sequence[int]) -> Value:
    sizes = (1,) * (len(counts) - len(x.shape)) + x.shape
    tiled = [size for pair in zip(counts, sizes, strict=True) for size in pair]
    return b.view(
        b.broadcast_in_dim(b.view(x, sizes), tiled, range(1, len(tiled), 2)), b.result.shape
    )


@lowers(aten.constant_pad_nd)
def pad(b: Emitter, x: Value, widths: Sequence[int], value: Number = 0) -> Value:
    widths = [*widths, *[0] * (2 * len(x.shape) - len(widths))][::-1]
    return b.pad(x, b.cast(value, x.dtype), widths[1::2], widths[::2])


def _place(b: Emitter, part: Value, shape: Sequence[int], dim: int, first: int, step: int) -> Value:
    """A tensor of zeros, with `part` at some places along a dimension."""
    none, length = [0] * len(shape), part.shape[dim]
    end = first + length + Size.max(length - 1, 0) * (step - 1)
    return b.pad(
        part,
        b.cast(0, part.dtype),
        replaced(none, dim, first),
        replaced(none, dim, shape[dim] - end),
        replaced(none, dim, step - 1),
    )


@lowers(aten.slice_backward)
def slice_backward(
    b: Emitter, part: Value, shape: Sequence[int], dim: int, start: int, end: int, step: int
) -> Value:
    if is_same(part.shape[dim], 0):
        return b.cast(0, part.dtype)
    return _place(b, part, shape, axis(part, dim), _find_start(start, shape[dim]), step)


@lowers(aten.slice_scatter)
def slice_scatter(
    b: Emitter,
    x: Value,
    part: Value,
    dim: int = 0,
    start: int | None = None,
    end: int | None = None,
    step: int = 1,
) -> Value:
    dim = axis(x, dim)
    length, places = part.shape[dim], (dim, _find_start(start, x.shape[dim]), step)
    if is_same(length, 0):
        return x
    if is_same(length, x.shape[dim]):
        return part
    if x in b.writable:
        # A scatter runs in place, where the select below writes all elements.
        index = b.iota([length], I64, 0) * step + places[1]
        return put(b, x, [dim], [index], part, "replace")
    inside = _place(b, b.full(part.shape, True, BOOL), x.shape, *places)
    return b.select(inside, _place(b, b.cast(part, x.dtype), x.shape, *places), x)


@lowers(aten.select_scatter)
def select_scatter(b: Emitter, x: Value, part: Value, dim: int, index: int | Value) -> Value:
    if isinstance(index, Value):
        return write_at(b, x, axis(x, dim), _checked_place(b, index, x.shape[dim]), part)
    dim, index = axis(x, dim), _find_index(index, x.shape[dim])
    return slice_scatter(b, x, b.view(part, replaced(x.shape, dim, 1)), dim, index, index + 1)
