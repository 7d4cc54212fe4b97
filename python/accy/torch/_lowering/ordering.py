"""Sorting, and picking elements by their rank.

As in eager, NaNs are the greatest and all equal, and so are the two zeros. Ties keep their order.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial

from accy import Value
from accy._size import is_same

from .emitter import I64, Emitter, axis, index_type, is_float, replaced
from .indexing import take
from .reductions import find_extreme
from .registry import aten, lowers

# Takes a tensor and a dimension, and gives the elements that it picks and their places.
Picker = Callable[[Value, int], Sequence[Value]]


def order(
    b: Emitter, x: Value, dim: int, *, descending: bool = False, limit: int | None = None
) -> Sequence[Value]:
    """The first `limit` elements in order, and their places."""

    def precedes(left: Value, _: Value, right: Value, __: Value) -> Value:
        less, more = (right, left) if descending else (left, right)
        if not is_float(x.dtype):
            return b.compare("lt", less, more)
        return b.and_(b.not_(b.compare("ge", less, more)), b.compare("eq", less, less))

    places = b.iota(x.shape, index_type(x.shape[dim]), dim)
    return b.sort([x, places], dim, precedes, None if is_same(limit, x.shape[dim]) else limit)


def _along(b: Emitter, x: Value, dim: int, pick: Picker) -> list[Value]:
    """A scalar is a line of one element."""
    picked = pick(b.view(x, x.shape or (1,)), axis(x, dim))
    return [b.view(each, b.result.shape) for each in picked]


def _at_rank(b: Emitter, lines: Sequence[Value], dim: int, rank: Value) -> list[Value]:
    """`rank` has an element for each line."""
    others = [b.iota(rank.shape, I64, each) for each in range(len(rank.shape))]
    places = [*others[:dim], rank, *others[dim:]]
    return [take(b, each, range(len(places)), places) for each in lines]


@lowers(aten.sort.default, aten.sort.stable)
def sort(
    b: Emitter, x: Value, dim: int = -1, descending: bool = False, *, stable: bool | None = None
) -> list[Value]:
    return _along(b, x, dim, partial(order, b, descending=descending))


@lowers(aten.topk)
def topk(
    b: Emitter, x: Value, k: int, dim: int = -1, largest: bool = True, sorted: bool = True
) -> list[Value]:
    return _along(b, x, dim, partial(order, b, descending=largest, limit=k))


@lowers(aten.kthvalue)
def kthvalue(b: Emitter, x: Value, k: int, dim: int = -1, keepdim: bool = False) -> list[Value]:
    def pick(x: Value, dim: int) -> list[Value]:
        return [b.narrow(each, dim, k - 1, 1) for each in order(b, x, dim, limit=k)]

    return _along(b, x, dim, pick)


def _median(
    skips_nans: bool, b: Emitter, x: Value, dim: int | None = None, keepdim: bool = False
) -> Sequence[Value]:
    """The lower of the two middle elements. Unless they are skipped, the first NaN if any."""

    def pick(x: Value, dim: int) -> list[Value]:
        length = x.shape[dim]
        numbers = b.fold("add", b.cast(b.compare("eq", x, x), index_type(length)), [dim])
        if skips_nans:
            rank = (b.where(b.compare("eq", numbers, 0), length, numbers) - 1) / 2
        else:
            rank = b.where(b.compare("eq", numbers, length), (length - 1) // 2, numbers)
        return _at_rank(b, order(b, x, dim), dim, rank)

    if dim is not None:
        return _along(b, x, dim, pick)
    if 0 in x.shape:
        return [b.cast(math.nan, x.dtype)]
    return pick(b.view(x, [math.prod(x.shape)]), 0)[:1]


lowers(aten.median)(partial(_median, False))
lowers(aten.nanmedian)(partial(_median, True))


@lowers(aten.mode)
def mode(b: Emitter, x: Value, dim: int = -1, keepdim: bool = False) -> list[Value]:
    """The least of the most frequent elements, and its last place."""

    def pick(x: Value, dim: int) -> list[Value]:
        lines, length = order(b, x, dim), x.shape[dim]
        none = [0] * len(x.shape)
        before = b.pad(lines[0], 0, replaced(none, dim, 1), replaced(none, dim, -1))
        ranks = b.iota(x.shape, index_type(length), dim)
        starts = b.scan(b.where(b.compare("eq", lines[0], before), 0, ranks), dim, "max")
        _, rank = find_extreme(b, "gt", ranks - starts, ranks, [dim])
        return _at_rank(b, lines, dim, rank)

    return _along(b, x, dim, pick)
