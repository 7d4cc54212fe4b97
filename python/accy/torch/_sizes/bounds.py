"""Chooses the range of each symbol. PyTorch's own is mostly without an end."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import torch
from torch.fx import Graph, GraphModule
from torch.utils._pytree import tree_leaves

from accy._size import get_bound, is_dynamic

from .._lowering import Unsupported
from .guards import Guards
from .symbols import OpenSymbols

# A size may grow by this factor, and in any case to this, before its program is replaced.
_GROWTH, _GENEROUS = 16, 2**13
# Past the first number of elements, kernels need 64-bit indices. That is worth it only to let
# sizes grow by the factor. The second is the compiler's limit, less room for the lowerings.
_NARROW, _LEAST_GROWTH, _MOST_ELEMENTS = 2**31 - 1, 8, 2**38
# The compiler rounds a bound up to this.
_STEP = 16
# An end of PyTorch's that is greater only keeps an integer from overflowing.
_MOST_DECLARED = 2**30
# Those for an integer that is no size.
_INTEGER_BOUNDS = (2**31 - 1, 2**46, 2**62)
# So many sizes are not equal by chance, as the lengths in the layers of a cache are not.
_FEWEST_TIED = 4


class _Range(NamedTuple):
    least: int
    value: int
    most: int


def clip_range(known: Any) -> tuple[int, int]:
    """One of PyTorch's, which may have no ends, or None."""
    limit = _INTEGER_BOUNDS[-1]
    if known is None:
        return -limit, limit
    return int(max(known.lower, -limit)), int(min(known.upper, limit))


def find_attended(graph: Graph) -> Iterator[tuple[Any, Any]]:
    """Pairs of operands of attention. The queries and the keys are among them."""
    for node in graph.nodes:
        if node.op == "call_function" and "attention" in str(node.target):
            operands = [each.meta.get("val") for each in node.all_input_nodes[:3]]
            tensors = [x for x in operands if _is_dense(x) and x.dim() > 1]
            yield from ((tensors[0], x) for x in tensors)


def _find_shapes(module: GraphModule) -> Iterator[Sequence[Any]]:
    for graph in (each.graph for each in module.modules() if isinstance(each, GraphModule)):
        values = tree_leaves([node.meta.get("val") for node in graph.nodes])
        yield from (x.shape for x in values if _is_dense(x))
        yield from (_Scores((*x.shape[:-1], y.shape[-2])) for x, y in find_attended(graph))


class _Scores(tuple[Any, ...]):
    """A shape that is never stored."""


def _is_dense(x: object) -> bool:
    return isinstance(x, torch.Tensor) and x.layout == torch.strided and not x.is_nested


def _expression(size: Any) -> Any:
    return size.node.expr if isinstance(size, torch.SymInt) else size


def _count_elements(symbols: OpenSymbols, shape: Sequence[Any]) -> int:
    """At the bounds, or 0 if they do not matter."""
    with suppress(Unsupported):
        if is_dynamic(sizes := symbols.evaluate_all(shape)):
            return math.prod(
                get_bound(size)
                if get_bound(size) <= _STEP
                else -(-get_bound(size) // _STEP) * _STEP
                for size in sizes
            )
    return 0


class _Chooser:
    def __init__(
        self, module: GraphModule, values: Mapping[Any, Any], ranges: Mapping[Any, _Range]
    ):
        self._values = values
        self._ranges = ranges
        shapes = {(type(each), *map(_expression, each)): each for each in _find_shapes(module)}
        self._shapes = list(shapes.values())
        in_shapes = (getattr(size, "free_symbols", ()) for key in shapes for size in key[1:])
        self._sizes = set().union(*in_shapes)

    def open(self, growth: int, generous: int, trusts_ends: bool, ties: bool) -> OpenSymbols:
        guards, sizes = Guards(), {}
        alike: dict[_Range, list[Any]] = defaultdict(list)
        for symbol, own in self._ranges.items():
            least, value, most = own
            if symbol not in self._sizes:
                bound = next((n for n in _INTEGER_BOUNDS if abs(value) <= n), 0)
                least, most = max(least, -bound), min(most, bound)
            else:
                least, rounded = max(least, 0), 1 << (value - 1).bit_length()
                if not trusts_ends or most > _MOST_DECLARED:
                    most = min(most, rounded * growth, max(rounded * _GROWTH, generous))
            if least <= value <= most and least < most:
                sizes[symbol] = guards.make_symbol(str(symbol), most, least, value)
                alike[own] += [symbol] if symbol in self._sizes else []
        # Layers that have one symbol share their kernels.
        for tied in alike.values():
            if ties and len(tied) >= _FEWEST_TIED:
                sizes |= dict.fromkeys(tied, sizes[tied[0]])
        return OpenSymbols(self._values, sizes, guards)

    def fits(self, symbols: OpenSymbols, most_stored: int) -> bool:
        return all(
            _count_elements(symbols, shape)
            <= (_MOST_ELEMENTS if isinstance(shape, _Scores) else most_stored)
            for shape in self._shapes
        )


def open_symbols(
    module: GraphModule,
    values: Mapping[Any, Any],
    ranges: Mapping[Any, tuple[int, int]],
    *,
    is_final: bool = False,
    most_growth: int | None = None,
) -> OpenSymbols:
    """Keeps open the symbols that have a range, with the widest bounds that the tensors allow.

    No other program will follow a final one, so its bounds are wider, whatever that costs.
    """
    known = {x: _Range(least, int(values[x]), most) for x, (least, most) in ranges.items()}
    chooser, generous = _Chooser(module, values, known), _GENEROUS * (_GROWTH if is_final else 1)
    first = most_growth or generous
    growths = [first >> n for n in range(first.bit_length())]
    for trusts_ends in [True] if is_final else [False] if most_growth else [True, False]:
        for growth in growths:
            options = growth, generous, trusts_ends, not is_final
            is_wide = is_final or growth <= _LEAST_GROWTH
            if chooser.fits(chooser.open(*options), _MOST_ELEMENTS if is_wide else _NARROW):
                return chooser.open(*options)
    # The compiler says which tensor is too large.
    return chooser.open(*options)
