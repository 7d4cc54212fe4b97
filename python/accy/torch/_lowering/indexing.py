"""Reads and writes at indices that are data.

Accy clamps a read that is out of range and skips such a write. PyTorch raises, so each index that
it would check is checked here too.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from accy import Value
from accy._size import get_bound, is_empty, is_same

from .emitter import (
    BOOL,
    I32,
    I64,
    Check,
    Emitter,
    Number,
    Operand,
    Unsupported,
    axis,
    broadcast_shapes,
    identity,
    is_float,
    promoted,
    replaced,
)
from .registry import aten, lowers

Indices = Sequence[Value | None]


def checked(b: Emitter, index: Value, size: int, *, wraps: bool = False) -> Value:
    inside = b.and_(
        b.compare("ge", b.cast(index, I64), -size if wraps else 0),
        b.compare("lt", b.cast(index, I64), size),
    )
    b.require(inside, Check(IndexError, "index out of range for a dimension of size {}", size))
    return index


def _vectors(b: Emitter, components: Sequence[Value]) -> Value:
    """The components, side by side in a new last dimension."""
    shape = broadcast_shapes(*(each.shape for each in components))
    columns = [b.view(b.fit(each, shape, I64), (*shape, 1)) for each in components]
    return b.concatenate(columns, len(shape)) if len(columns) > 1 else columns[0]


def _window_dims(x: Value, dims: Sequence[int], vectors: Value) -> list[int]:
    """Where the dimensions that are not indexed go. Those of the indices take the place of
    adjacent indexed dimensions, and otherwise come first."""
    first = dims[0] if dims[-1] - dims[0] < len(dims) else 0
    inserted = len(vectors.shape) - 1
    return [dim + inserted * (dim >= first) for dim in range(len(x.shape) - len(dims))]


def take(b: Emitter, x: Value, dims: Sequence[int], components: Sequence[Value]) -> Value:
    """NumPy's advanced indexing of some dimensions."""
    vectors = _vectors(b, components)
    if any(is_same(x.shape[dim], 0) for dim in dims):
        # No index is in range, which the caller checks.
        x = b.full([size or int(dim in dims) for dim, size in enumerate(x.shape)], 0, x.dtype)
    return b.gather(
        x,
        vectors,
        slice_sizes=[1 if dim in dims else size for dim, size in enumerate(x.shape)],
        index_vector_dim=len(vectors.shape) - 1,
        offset_dims=_window_dims(x, dims, vectors),
        collapsed_slice_dims=dims,
        start_index_map=dims,
    )


def put(
    b: Emitter,
    x: Value,
    dims: Sequence[int],
    components: Sequence[Value],
    updates: Operand,
    combiner: str,
) -> Value:
    """Combines the updates into the elements that `take` reads."""
    vectors = _vectors(b, components)
    window_dims = _window_dims(x, dims, vectors)
    shape = list(vectors.shape[:-1])
    kept = (size for dim, size in enumerate(x.shape) if dim not in dims)
    for dim, size in zip(window_dims, kept, strict=True):
        shape.insert(dim, size)
    if isinstance(updates, Value) and len(updates.shape) > len(shape):
        updates = b.view(updates, updates.shape[len(updates.shape) - len(shape) :])
    if combiner != "replace":
        x = b.widen(x)
    return b.scatter(
        x,
        vectors,
        b.fit(updates, shape, x.dtype),
        combiner,
        index_vector_dim=len(vectors.shape) - 1,
        update_window_dims=window_dims,
        inserted_window_dims=dims,
        scatter_dims_to_operand_dims=dims,
    )


def wrapped(b: Emitter, index: Value, size: int) -> Value:
    place = b.cast(index, I64)
    return b.select(b.compare("lt", place, 0), place + size, place)


def _corner(b: Emitter, x: Value, dim: int, index: Value) -> list[Value]:
    return [index if each == dim else b.like(0, index) for each in range(len(x.shape))]


def slice_at(b: Emitter, x: Value, dim: int, index: Value) -> Value:
    """For one index, which leaves a view that kernels read where it lies."""
    part = b.dynamic_slice(x, _corner(b, x, dim, index), replaced(x.shape, dim, 1))
    return b.view(part, replaced(x.shape, dim))


def write_at(b: Emitter, x: Value, dim: int, index: Value, part: Value) -> Value:
    """Replaces what `slice_at` reads."""
    part = b.view(b.cast(part, x.dtype), replaced(x.shape, dim, 1))
    return b.dynamic_update_slice(x, part, _corner(b, x, dim, index))


def _is_mask(index: Value) -> bool:
    return index.dtype in (BOOL, np.uint8)


def _resolve(b: Emitter, x: Value, indices: Indices, check: bool) -> tuple[list[int], list[Value]]:
    dims, components = [], []
    for dim, index in enumerate(indices):
        if index is None:
            continue
        if _is_mask(index):
            raise Unsupported("with a mask for an index")
        size = x.shape[dim]
        dims.append(dim)
        components.append(wrapped(b, checked(b, index, size, wraps=True) if check else index, size))
    return dims, components


def _ranks(b: Emitter, mask: Value, shape: Sequence[int]) -> tuple[Value, Value]:
    """The mask as a vector, and how many of its elements before each are true."""
    mask = b.view(b.expand(mask, shape), [math.prod(shape)])
    return mask, b.scan(b.cast(mask, I64), 0, "add") - b.cast(mask, I64)


def _spread_rows(b: Emitter, x: Value, first: int, mask: Value, updates: Value) -> Value:
    """The update that each element of `x` gets if the mask selects it."""
    shape = (*x.shape[:first], math.prod(mask.shape), *x.shape[first + len(mask.shape) :])
    sizes = (1,) * len(shape) + updates.shape
    extra, sizes = sizes[: -len(shape)], sizes[-len(shape) :]
    fits = all(size in (1, shape[dim]) for dim, size in enumerate(sizes) if dim != first)
    if not fits or math.prod(extra) != 1 or updates.dtype != x.dtype:
        raise Unsupported("with values that do not fit")
    updates = b.view(updates, sizes)
    if sizes[first] != 1:
        flat, ranks = _ranks(b, mask, mask.shape)
        is_matched = b.compare("eq", b.fold("add", b.cast(flat, I64), [0]), sizes[first])
        message = "shape mismatch: the mask does not select {} places"
        b.require(is_matched, Check(RuntimeError, message, sizes[first]))
        updates = take(b, updates, [first], [ranks])
    return b.view(b.expand(updates, shape), x.shape)


def _put_under_mask(
    b: Emitter, x: Value, first: int, mask: Value, updates: Value, adds: bool
) -> Value:
    """The mask stands for the dimensions from `first` on."""
    if math.prod(updates.shape) == 1:
        updates = b.like(b.view(updates, ()), x)
    else:
        updates = _spread_rows(b, x, first, mask, updates)
    mask = b.broadcast_in_dim(mask, x.shape, range(first, first + len(mask.shape)))
    return b.select(mask, x + updates if adds else updates, x)


def _register_indexing(read: object, write: object, *, check: bool) -> None:
    @lowers(read)
    def index(b: Emitter, x: Value, indices: Indices) -> Value:
        return take(b, x, *_resolve(b, x, indices, check))

    @lowers(write)
    def index_put(
        b: Emitter, x: Value, indices: Indices, updates: Value, adds: bool = False
    ) -> Value:
        (first, mask), *others = ((dim, i) for dim, i in enumerate(indices) if i is not None)
        if _is_mask(mask) and not others:
            return _put_under_mask(b, x, first, b.cast(mask, BOOL), updates, adds)
        return put(b, x, *_resolve(b, x, indices, check), updates, "add" if adds else "replace")


_register_indexing(aten.index, aten.index_put, check=True)
_register_indexing(aten._unsafe_index, aten._unsafe_index_put, check=False)


@lowers(aten.embedding)
def embedding(b: Emitter, table: Value, index: Value, *_: Any) -> Value:
    return take(b, table, [0], [checked(b, index, table.shape[0])])


def _at_least_1d(b: Emitter, x: Value) -> Value:
    return b.view(x, x.shape or (1,))


@lowers(aten.index_select)
def index_select(b: Emitter, x: Value, dim: int, index: Value) -> Value:
    x = _at_least_1d(b, x)
    return b.view(take(b, x, [axis(x, dim)], [checked(b, index, x.shape[dim])]), b.result.shape)


def _along(b: Emitter, x: Value, dim: int, index: Value) -> tuple[range, list[Value]]:
    """The index for one dimension, and each element's own position for the others."""
    index = checked(b, _at_least_1d(b, index), x.shape[dim])
    dims = range(len(x.shape))
    return dims, [index if d == axis(x, dim) else b.iota(index.shape, I64, d) for d in dims]


@lowers(aten.gather)
def gather(b: Emitter, x: Value, dim: int, index: Value, **_: Any) -> Value:
    x = _at_least_1d(b, x)
    return b.view(take(b, x, *_along(b, x, dim, index)), b.result.shape)


# Where PyTorch's names differ from Accy's.
_COMBINERS: dict[str | None, str] = {
    "sum": "add",
    "multiply": "mul",
    "prod": "mul",
    "amax": "max",
    "amin": "min",
    "mean": "add",
}


@lowers(aten.scatter)
def scatter(
    b: Emitter, x: Value, dim: int, index: Value, updates: Operand, *, reduce: str | None = None
) -> Value:
    if is_empty(index.shape):
        return x
    x = _at_least_1d(b, x)
    if isinstance(updates, Value) and updates.shape:
        updates = b.slice(updates, [0] * len(x.shape), index.shape or (1,))
    return b.view(
        put(b, x, *_along(b, x, dim, index), updates, _COMBINERS.get(reduce, reduce or "replace")),
        b.result.shape,
    )


@lowers(aten.scatter_add)
def scatter_add(b: Emitter, x: Value, dim: int, index: Value, updates: Value) -> Value:
    return scatter(b, x, dim, index, updates, reduce="add")


def _reduce_into(
    b: Emitter,
    x: Value,
    write: Callable[[Value, Operand, str], Value],
    updates: Value,
    reduce: str,
    include_self: bool,
) -> Value:
    """`write` combines updates into a tensor of the shape of `x`."""
    combiner = _COMBINERS[reduce]
    start = x if include_self else write(x, identity(combiner, x.dtype), "replace")
    total = write(start, updates, combiner)
    if reduce != "mean":
        return total
    counts = b.like(b.max(write(b.full(x.shape, include_self, I32), 1, "add"), 1), total)
    if is_float(x.dtype):
        return total / counts
    # Integers round down.
    return total / counts - b.cast(b.compare("lt", b.rem(total, counts), 0), x.dtype)


@lowers(aten.scatter_reduce)
def scatter_reduce(
    b: Emitter,
    x: Value,
    dim: int,
    index: Value,
    updates: Value,
    reduce: str,
    *,
    include_self: bool = True,
) -> Value:
    def write(x: Value, updates: Operand, combiner: str) -> Value:
        return scatter(b, x, dim, index, updates, reduce=combiner)

    return _reduce_into(b, x, write, updates, reduce, include_self)


def _write_slices(
    b: Emitter, dim: int, index: Value, x: Value, updates: Operand, combiner: str
) -> Value:
    """PyTorch's decompositions of these ops would let a negative index wrap."""
    if is_empty(index.shape):
        return x
    rows = _at_least_1d(b, x)
    places = [checked(b, _at_least_1d(b, index), rows.shape[dim])]
    return b.view(put(b, rows, [axis(x, dim)], places, updates, combiner), x.shape)


@lowers(aten.index_copy)
def index_copy(b: Emitter, x: Value, dim: int, index: Value, updates: Value) -> Value:
    return _write_slices(b, dim, index, x, updates, "replace")


@lowers(aten.index_add)
def index_add(
    b: Emitter, x: Value, dim: int, index: Value, updates: Value, *, alpha: Number = 1
) -> Value:
    if alpha != 1:
        updates = b.widen(updates) * b.like(alpha, b.widen(updates))
    return _write_slices(b, dim, index, x, updates, "add")


@lowers(aten.index_reduce)
def index_reduce(
    b: Emitter,
    x: Value,
    dim: int,
    index: Value,
    updates: Value,
    reduce: str,
    *,
    include_self: bool = True,
) -> Value:
    write = partial(_write_slices, b, dim, index)
    return _reduce_into(b, x, write, updates, reduce, include_self)


@lowers(aten.searchsorted)
def searchsorted(
    b: Emitter,
    ordered: Value,
    x: Operand,
    *,
    out_int32: bool = False,
    right: bool = False,
    side: str | None = None,
    sorter: Value | None = None,
) -> Value:
    if sorter is not None and ordered.shape[-1]:
        ordered = take(b, ordered, *_along(b, ordered, -1, sorter))
    x = b.fit(x, b.result.shape, promoted(ordered, x))
    return bisect(b, ordered, x, right=right or side == "right")


def bisect(b: Emitter, ordered: Value, x: Value, *, right: bool) -> Value:
    """How many of its row come before each element. Equal ones do if `right`."""
    length, shape, dims = ordered.shape[-1], x.shape, range(len(ordered.shape))
    rows = [b.iota(shape, I64, dim) for dim in dims[:-1]]
    before = b.full(shape, 0, I64)
    for bit in reversed(range(get_bound(length).bit_length())):
        more = before + (1 << bit)
        last = b.cast(take(b, ordered, dims, [*rows, more - 1]), x.dtype)
        is_too_far = b.compare("gt" if right else "ge", last, x)
        before = b.select(b.or_(is_too_far, b.compare("gt", more, length)), before, more)
    return before


@lowers(aten.histc)
def histc(b: Emitter, x: Value, bins: int = 100, low: Number = 0, high: Number = 0) -> Value:
    x = b.view(b.widen(x) if is_float(x.dtype) else b.convert(x, "f64"), [math.prod(x.shape)])
    first, last = (b.like(each, x) for each in (low, high))
    if low == high:
        first, last = (b.fold_and_spread(each, x, [0]) for each in ("min", "max"))
        b.require(b.is_finite(x), Check(RuntimeError, "the range of a histogram is not finite"))
        margin = b.cast(b.compare("eq", first, last), x.dtype)
        first, last = first - margin, last + margin
    places = b.min(b.cast((x - first) * bins / (last - first), I64), bins - 1)
    is_inside = b.and_(b.compare("ge", x, first), b.compare("le", x, last))
    return put(b, b.full([bins], 0, I64), [0], [b.where(is_inside, places, -1)], 1, "add")


@lowers(aten.bucketize)
def bucketize(b: Emitter, x: Operand, edges: Value, **keywords: Any) -> Value:
    return searchsorted(b, edges, x, **keywords)


@lowers(aten.replication_pad1d_backward, aten.replication_pad2d_backward)
@lowers(aten.replication_pad3d_backward)
def replication_pad_backward(b: Emitter, upstream: Value, x: Value, widths: Sequence[int]) -> Value:
    upstream = b.widen(upstream)
    for dim, before in zip(range(len(x.shape) - 1, -1, -1), widths[::2], strict=False):
        places = b.clamp(0, b.iota([upstream.shape[dim]], I64, 0) - before, x.shape[dim] - 1)
        zeros = b.full(replaced(upstream.shape, dim, x.shape[dim]), 0, upstream.dtype)
        upstream = put(b, zeros, [dim], [places], upstream, "add")
    return upstream


@lowers(aten.masked_scatter)
def masked_scatter(b: Emitter, x: Value, mask: Value, source: Value) -> Value:
    shape, size = b.result.shape, math.prod(source.shape)
    mask, ranks = _ranks(b, mask, shape)
    is_enough = b.or_(b.not_(mask), b.compare("lt", ranks, size))
    b.require(is_enough, Check(RuntimeError, "the source has fewer elements than the mask selects"))
    if size == 0:
        return x
    taken = take(b, b.view(source, [size]), [0], [ranks])
    return b.where(b.view(mask, shape), b.view(taken, shape), x)


@lowers(aten.masked_scatter_backward)
def masked_scatter_backward(
    b: Emitter, upstream: Value, mask: Value, shape: Sequence[int]
) -> Value:
    mask, ranks = _ranks(b, mask, upstream.shape)
    zeros = b.full([math.prod(shape)], 0, upstream.dtype)
    # A write that is out of range is skipped.
    places = [b.where(mask, ranks, -1)]
    return b.view(put(b, zeros, [0], places, b.view(upstream, mask.shape), "replace"), shape)


@lowers(aten.nonzero_static)
def nonzero_static(b: Emitter, x: Value, *, size: int, fill_value: int = -1) -> Value:
    mask, ranks = _ranks(b, b.cast(x, BOOL), x.shape)
    coordinates = [b.view(b.iota(x.shape, I64, dim), mask.shape) for dim in range(len(x.shape))]
    rows = b.full(b.result.shape, fill_value, I64)
    return put(b, rows, [0], [b.where(mask, ranks, -1)], _vectors(b, coordinates), "replace")


@lowers(aten.diagonal_scatter)
def diagonal_scatter(
    b: Emitter, x: Value, updates: Value, offset: int = 0, first: int = 0, second: int = 1
) -> Value:
    if 0 in updates.shape:
        return x
    dims = [axis(x, first), axis(x, second)]
    order = [*(dim for dim in range(len(x.shape)) if dim not in dims), *dims]
    steps = b.iota(updates.shape[-1:], I64, 0)
    places = [steps + max(-offset, 0), steps + max(offset, 0)]
    last = range(len(order) - 2, len(order))
    written = put(b, b.permute(x, order), last, places, updates, "replace")
    return b.permute(written, np.argsort(order).tolist())
