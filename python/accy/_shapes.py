"""The shapes of ops' results, in sizes. The dialect infers only their typical values."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import chain, repeat
from typing import Any

from accy._size import Size

Shape = Sequence[Any]
Attributes = Mapping[str, Any]


def _merge(shapes: Sequence[Shape]) -> list[Any]:
    """Of tensors whose sizes meet. A splat need not name its own, so a dynamic one stands."""
    rank = max(map(len, shapes))
    columns = zip(*(shape for shape in shapes if len(shape) == rank), strict=True)
    return [next((size for size in each if isinstance(size, Size)), each[0]) for each in columns]


def _without(shape: Shape, *dims: int) -> list[Any]:
    return [size for dim, size in enumerate(shape) if dim not in dims]


def _spread(size: Any, step: int) -> Any:
    """From the first of so many elements to the last."""
    return size + Size.max(size - 1, 0) * (step - 1)


def _count_places(
    size: Any, taps: Any, stride: int, dilation: int, low: int = 0, high: int = 0, base: int = 1
) -> Any:
    padded = low + _spread(size, base) + high
    if not isinstance(padded, Size) and padded <= 0:
        return 0
    return Size.max((padded - _spread(taps, dilation)) // stride + 1, 0)


def _slide(sizes: Shape, taps: Shape, *lists: Sequence[int]) -> list[Any]:
    """`lists` are the further arguments of `_count_places`, and an empty one has the defaults."""
    defaults = zip(lists, (1, 1, 0, 0, 1), strict=False)
    return list(map(_count_places, sizes, taps, *(chain(each, repeat(n)) for each, n in defaults)))


def convolve(
    x: Shape,
    kernel: Shape,
    dims: Sequence[Sequence[int]],
    lists: Sequence[Sequence[int]],
    batch_groups: int,
) -> list[Any]:
    """Any shape will do for wrong arguments, since the verifier names what is wrong with them."""
    shape = [1] * len(x)
    with suppress(IndexError, ZeroDivisionError):
        (batch, _, *image), (features, _, *taps) = (
            [each[order[n]] for n in range(max(len(x), 2))]
            for each, order in zip((x, kernel), dims, strict=False)
        )
        sizes = [batch // batch_groups, features, *_slide(image, taps, *lists)]
        for dim, size in zip(dims[2], sizes, strict=False):
            shape[dim] = Size.max(size, 0)
    return shape


def _slice(_: Sequence[Shape], given: Attributes) -> Shape:
    ranges = zip(given["start_indices"], given["limit_indices"], given["strides"], strict=True)
    return [(limit - start + step - 1) // step for start, limit, step in ranges]


def _pad(shapes: Sequence[Shape], given: Attributes) -> Shape:
    amounts = (
        given[name] for name in ("edge_padding_low", "edge_padding_high", "interior_padding")
    )
    dims = zip(shapes[0], *amounts, strict=True)
    return [low + _spread(size, between + 1) + high for size, low, high, between in dims]


def _concatenate(shapes: Sequence[Shape], given: Attributes) -> Shape:
    shape, dim = _merge(shapes), given["dimension"]
    shape[dim] = sum(each[dim] for each in shapes)
    return shape


def _gather(shapes: Sequence[Shape], given: Attributes) -> Shape:
    shape = _without(shapes[1], given["index_vector_dim"])
    dropped = *given["collapsed_slice_dims"], *given["operand_batching_dims"]
    window = _without(given["slice_sizes"], *dropped)
    for dim, size in zip(given["offset_dims"], window, strict=True):
        shape.insert(dim, size)
    return shape


def _window(shapes: Sequence[Shape], given: Attributes) -> Shape:
    shape, dims, taps = list(shapes[0]), given["dimensions"], given["window_dimensions"]
    steps = given["window_strides"], given["window_dilations"]
    for dim, size in zip(dims, _slide([shape[dim] for dim in dims], taps, *steps), strict=True):
        shape[dim] = size
    return [*shape, *taps]


def _reduce_window(shapes: Sequence[Shape], given: Attributes) -> Shape:
    names = "window_strides", "window_dilations", "padding_low", "padding_high", "base_dilations"
    return _slide(_merge(shapes), given["window_dimensions"], *(given[name] for name in names))


def _sort(shapes: Sequence[Shape], given: Attributes) -> Shape:
    shape = _merge(shapes)
    if given["limit"] is not None:
        shape[given["dimension"]] = given["limit"]
    return shape


# All results of an op have this shape. Those of any other op have that of its operands.
_RULES: dict[str, Callable[[Sequence[Shape], Attributes], Shape]] = {
    "concatenate": _concatenate,
    "dynamic_slice": lambda _, given: given["slice_sizes"],
    "dynamic_update_slice": lambda shapes, _: shapes[0],
    "gather": _gather,
    "pad": _pad,
    "reduce": lambda shapes, given: _without(_merge(shapes), *given["dimensions"]),
    "reduce_window": _reduce_window,
    "scatter": lambda shapes, _: _merge(shapes[: len(shapes) // 2]),
    "select_and_scatter": lambda shapes, _: shapes[0],
    "slice": _slice,
    "sort": _sort,
    "transpose": lambda shapes, given: [shapes[0][dim] for dim in given["permutation"]],
    "window": _window,
}


def infer(name: str, shapes: Sequence[Shape], attributes: Attributes, count: int) -> list[Shape]:
    """For an op that has been verified, and has `count` results."""
    if name == "attention":
        rows = shapes[0][:-1]
        return [(*rows, shapes[2][-1]), rows, rows]
    if name == "attention_grad":
        return [*shapes[:3], (*shapes[0][:-1], shapes[1][1])]
    return [_RULES[name](shapes, attributes) if name in _RULES else _merge(shapes)] * count
