"""Pooling over the last two or three dimensions. Adaptive averages are in `resampling`."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

from accy import Value

from .emitter import I64, Emitter, Number, identity, index_type
from .indexing import put, take
from .reductions import choose_pair, find_extreme
from .registry import aten, lowers
from .windows import Sweep, plan_sweeps, trim


def _pool(
    b: Emitter, x: Sequence[Value], init: Sequence[Number], sweeps: Sequence[Sweep], combiner: Any
) -> Sequence[Value]:
    planes = [Sweep(size, size, 1, 1, 0, 1) for size in x[0].shape[: -len(sweeps)]]
    sweeps = [*planes, *sweeps]
    pooled = b.reduce_window(
        x,
        init,
        [each.size for each in sweeps],
        combiner,
        strides=[each.stride for each in sweeps],
        low=[each.low for each in sweeps],
        high=[each.high for each in sweeps],
        base_dilations=[each.base_dilation for each in sweeps],
        dilations=[each.dilation for each in sweeps],
    )
    return [trim(b, each, sweeps) for each in pooled]


def _max_pool(
    rank: int,
    b: Emitter,
    x: Value,
    size: Sequence[int],
    stride: Sequence[int] = (),
    padding: Sequence[int] = (0,),
    dilation: Sequence[int] = (1,),
    ceil_mode: bool = False,
) -> Sequence[Value]:
    sweeps = plan_sweeps(rank, x.shape, b.result.shape, size, stride or size, padding, dilation)
    plane = x.shape[-rank:]
    places = b.expand(b.positions(plane, index_type(math.prod(plane))), x.shape)
    worst = [identity("max", x.dtype), identity("min", places.dtype)]
    return _pool(b, [x, places], worst, sweeps, choose_pair(b, "gt", "lt", "gt"))


def _max_at(b: Emitter, x: Value, coordinates: Sequence[Value]) -> Sequence[Value]:
    """Each coordinate is [plane, window, place in the window]. It may have one plane for all."""
    rank = len(coordinates)
    shape = (math.prod(x.shape[:-rank]), *(size for c in coordinates for size in c.shape[1:]))
    places = b.full(shape, 0, I64)
    for dim, (each, length) in enumerate(zip(coordinates, x.shape[-rank:], strict=True)):
        places = places * length + b.broadcast_in_dim(each, shape, [0, 2 * dim + 1, 2 * dim + 2])
    planes = b.view(x, (shape[0], math.prod(x.shape[-rank:])))
    windows = take(b, planes, [0, 1], [b.iota(shape, I64, 0), places])
    largest = find_extreme(b, "gt", windows, places, range(2, len(shape), 2), nan_tie="gt")
    return [b.view(each, b.result.shape) for each in largest]


@lowers(aten.adaptive_max_pool2d, aten.adaptive_max_pool3d)
def adaptive_max_pool(b: Emitter, x: Value, counts: Sequence[int]) -> Sequence[Value]:
    rank = len(counts)
    pairs = list(zip(x.shape[-rank:], counts, strict=True))
    if not any(length % count for length, count in pairs):
        return _max_pool(rank, b, x, [length // count for length, count in pairs])

    def coordinates(length: int, count: int) -> Value:
        shape = (1, count, math.ceil(length / count) + 1)
        window = b.iota(shape, I64, 1)
        # A shorter window repeats its last element.
        last = ((window + 1) * length - 1) / count
        return b.min(window * length / count + b.iota(shape, I64, 2), last)

    return _max_at(b, x, [coordinates(*pair) for pair in pairs])


@lowers(aten.fractional_max_pool2d, aten.fractional_max_pool3d)
def fractional_max_pool(
    b: Emitter, x: Value, sizes: Sequence[int], counts: Sequence[int], samples: Value
) -> Sequence[Value]:
    rank = len(counts)
    planes = math.prod(x.shape[:-rank])
    samples = b.view(b.widen(samples), (math.prod(samples.shape[:-1]), rank))

    def coordinates(dim: int) -> Value:
        shape, last = (planes, counts[dim], sizes[dim]), x.shape[dim - rank] - sizes[dim]
        # In two dimensions the width's sample comes first.
        column = b.narrow(b.narrow(samples, 0, 0, planes), 1, 1 - dim if rank == 2 else dim, 1)
        sample = b.broadcast_in_dim(column, shape, [0, 1])
        step = last / max(counts[dim] - 1, 1)
        window = b.iota(shape, samples.dtype, 1)
        start = b.cast((window + sample) * step, I64) - b.cast(sample * step, I64)
        return b.where(b.compare("eq", window, counts[dim] - 1), last, start) + b.iota(
            shape, I64, 2
        )

    return _max_at(b, x, [coordinates(dim) for dim in range(rank)])


def _max_pool_backward(rank: int, b: Emitter, upstream: Value, x: Value, *rest: Any) -> Value:
    planes, area = math.prod(x.shape[:-rank]), math.prod(x.shape[-rank:])
    shape = (planes, math.prod(upstream.shape[-rank:]))
    places = [b.iota(shape, I64, 0), b.view(rest[-1], shape)]
    zeros = b.full((planes, area), 0, x.dtype)
    return b.view(put(b, zeros, [0, 1], places, b.view(upstream, shape), "add"), x.shape)


def _average_sweeps(
    rank: int,
    b: Emitter,
    x: Value,
    pooled: Sequence[int],
    size: Sequence[int],
    stride: Sequence[int] = (),
    padding: Sequence[int] = (0,),
    ceil_mode: bool = False,
    counts_padding: bool = True,
    divisor: int | None = None,
) -> tuple[list[Sweep], Value]:
    """The sweeps, and what to divide each window's sum by."""
    sweeps = plan_sweeps(rank, x.shape, pooled, size, stride or size, padding, [1])
    if divisor is not None:
        return sweeps, b.cast(divisor, I64)
    divisors = b.full(pooled[-rank:], 1, I64)
    for dim, each in enumerate(sweeps):
        margin = each.low if counts_padding else 0
        start = b.iota(divisors.shape, I64, dim) * each.stride - each.low
        divisors = divisors * (
            b.min(start + each.size, each.length + margin) - b.max(start, -margin)
        )
    return sweeps, divisors


def _average_pool(rank: int, b: Emitter, x: Value, *parameters: Any) -> Value:
    sweeps, divisors = _average_sweeps(rank, b, x, b.result.shape, *parameters)
    (sums,) = _pool(b, [b.widen(x)], [0], sweeps, "add")
    return sums / b.like(divisors, sums)


def _average_pool_backward(rank: int, b: Emitter, upstream: Value, x: Value, *rest: Any) -> Value:
    sweeps, divisors = _average_sweeps(rank, b, x, upstream.shape, *rest)
    upstream = b.widen(upstream)
    shares = upstream / b.like(divisors, upstream)
    return _pool(b, [shares], [0], [each.adjoint for each in sweeps], "add")[0]


for _rank in (2, 3):
    for _name, _lowering in (
        ("max_pool{}d_with_indices", _max_pool),
        ("max_pool{}d_with_indices_backward", _max_pool_backward),
        ("adaptive_max_pool{}d_backward", _max_pool_backward),
        ("fractional_max_pool{}d_backward", _max_pool_backward),
        ("avg_pool{}d", _average_pool),
        ("avg_pool{}d_backward", _average_pool_backward),
    ):
        lowers(getattr(aten, _name.format(_rank)))(partial(_lowering, _rank))
