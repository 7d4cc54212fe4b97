"""The functions that `flex_attention` is given, which PyTorch traces for a single score.

Here a scalar of the trace stands for all scores at once: it is a value of rank 4 that broadcasts to
them, or of rank 0 inside the region of an op of attention.
"""

import math
import operator
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.fx import Node, map_arg
from torch.utils._pytree import tree_leaves

from accy import Value

from .emitter import DTYPES, F64, I64, Emitter, TensorType, Unsupported, broadcast_shapes, widened
from .heads import sum_to
from .indexing import checked, put, take
from .registry import Subgraph, aten, has_lowering, lower, prims

# On scalars these are elementwise too, though they lack the tag.
_ALSO_POINTWISE = (
    *(aten._to_copy, aten.alias, aten.clone, aten.copy, aten.detach, aten.floor_divide),
    *(aten.__lshift__, aten.__rshift__, aten.masked_fill, aten.rsub, prims.convert_element_type),
    *(aten.expand, aten.view, aten.full_like, aten.ones_like, aten.zeros_like),
    *(aten.new_full, aten.new_ones, aten.new_zeros),
)
# Their usual lowerings read a table, which a region cannot.
_BASES = {aten.log2.default: 2, aten.log10.default: 10}
# A Python float that varies between calls is captured as a tensor, and read with `item`.
_ITEM = aten._local_scalar_dense.default
_ARITHMETIC = (operator.add, operator.mul, operator.neg, operator.sub, operator.truediv)


class _Rows(NamedTuple):
    """`table[h]`, which waits for the indices of its other dimensions."""

    table: Value
    indices: Sequence[Value]


class Scattered(NamedTuple):
    """The gradient of a captured tensor: each term adds values at indices to zeros."""

    terms: Sequence[tuple[Sequence[Value], Value]]


def _broadcast_shape(values: Sequence[Any]) -> tuple[int, ...]:
    return broadcast_shapes(*(each.shape for each in values if isinstance(each, Value)))


class ScoreFunction:
    """`arguments` has None for each that exists only in the region, such as the score.

    `positions` are the indices of the batch, head, query and key among them.
    """

    def __init__(
        self, b: Emitter, subgraph: Subgraph, arguments: Sequence[Any], positions: Sequence[Value]
    ) -> None:
        self.b = b
        self._subgraph = subgraph
        graph = subgraph.module.graph
        given = dict(zip(graph.find_nodes(op="placeholder"), arguments, strict=True))
        self._late = [node for node, value in given.items() if value is None]
        self._values = {node: value for node, value in given.items() if value is not None}
        self._positions = positions
        self._results = tree_leaves(graph.output_node().args[0])

        def find_dependents(sources: Collection[Node]) -> set[Node]:
            found = set(sources)
            for node in graph.nodes:
                if not found.isdisjoint(node.all_input_nodes):
                    found.add(node)
            return found

        self._inner = find_dependents(self._late)
        self._varying = self._inner | find_dependents(
            [node for node, value in given.items() if any(value is each for each in positions)]
        )
        self._from_items = find_dependents(graph.find_nodes(op="call_function", target=_ITEM))
        self._sides = self._find_sides()

    def sides(self) -> list[Value]:
        """What the region needs from outside, for the first result."""
        return [self._evaluate(node, self._values) for node in self._sides]

    def apply(self, late: Sequence[Value], sides: Sequence[Value]) -> Value:
        """The first result, inside the region."""
        known = dict(zip([*self._late, *self._sides], [*late, *sides], strict=True))
        result = self._results[0]
        return self.b.like(0 if result is None else self._evaluate(result, known), late[0])

    def compute(self, late: Sequence[Value] = ()) -> list[Any]:
        """All results, outside the region."""
        known = {**self._values, **dict(zip(self._late, late, strict=True))}
        return [each and self._evaluate(each, known) for each in self._results]

    def _find_sides(self) -> list[Node]:
        sides: dict[Node, None] = {}
        pending, seen = [each for each in self._results[:1] if each is not None], set()
        while pending:
            if (node := pending.pop()) in seen:
                continue
            seen.add(node)
            if node in self._inner:
                if self._is_indexing(node):
                    raise Unsupported("with an index that depends on the score")
                pending += node.all_input_nodes
            elif getattr(node.meta.get("val"), "ndim", 0):
                raise Unsupported("with a function that computes on more than single elements")
            elif node.target in (aten.scalar_tensor.default, aten.full.default):
                pending += node.all_input_nodes  # The region makes its own constants.
            elif not self._is_known(node):
                sides[node] = None
        return list(sides)

    def _evaluate(self, node: Node, known: dict[Node, Any]) -> Any:
        # In the graph's order, as a long formula would be too deep to recurse on.
        needed, pending = set(), [node]
        while pending:
            if (each := pending.pop()) not in needed and each not in known:
                needed.add(each)
                pending += () if self._is_known(each) else each.all_input_nodes
        for each in sorted(needed):
            known[each] = self._lower(each, known)
        return known[node]

    def _is_known(self, node: Node) -> bool:
        """Whether it is a number that the call's sizes decide."""
        is_number = isinstance(node.meta.get("val"), (*torch.types.py_sym_types, int, float))
        return is_number and node not in self._from_items

    @staticmethod
    def _is_indexing(node: Node) -> bool:
        return node.target in (aten.index.Tensor, aten._unsafe_index.Tensor)

    def _lower(self, node: Node, known: Mapping[Node, Any]) -> Any:
        b, traced = self.b, node.meta.get("val")
        op: Any = node.target
        if self._is_known(node):
            return self._subgraph.evaluate(traced)
        if node.op == "get_attr":
            return self._constant(operator.attrgetter(str(op))(self._subgraph.module))
        arguments, keywords = (map_arg(x, known.__getitem__) for x in (node.args, node.kwargs))
        operands = [known[each] for each in node.all_input_nodes]
        is_varying = node in self._varying
        if isinstance(traced, torch.SymFloat) and not is_varying and op in (_ITEM, *_ARITHMETIC):
            numbers = [b.cast(each, F64) for each in arguments]
            return b.view(numbers[0], ()) if op is _ITEM else op(*numbers)
        if is_varying and self._is_indexing(node):
            return self._index(*arguments)
        if op is torch.ops.flex_lib.zeros_and_scatter.default:
            return self._scatter(*arguments[1:])
        if any(isinstance(each, Scattered) for each in operands):
            return self._combine_gradients(op, arguments, keywords)

        if not has_lowering(op) or not isinstance(traced, torch.Tensor):
            raise Unsupported(f"with {op} in a function")
        if traced.dtype not in DTYPES:
            raise Unsupported(f"with {traced.dtype} in a function")
        shape = tuple(map(self._subgraph.evaluate, traced.shape))
        if is_varying:
            is_pointwise = torch.Tag.pointwise in op.tags or op.overloadpacket in _ALSO_POINTWISE
            if shape or not is_pointwise or any(isinstance(each, _Rows) for each in operands):
                raise Unsupported(f"with {op} on more than single elements in a function")
            shape = _broadcast_shape(operands)
        if torch.Tag.nondeterministic_seeded in op.tags:
            raise Unsupported("with random numbers in a function")
        # The trace gives the score the type of the queries, but eager computes in f32.
        result = TensorType(shape, widened(DTYPES[traced.dtype]))
        if op in _BASES and node in self._inner:
            return b.log(b.fit(operands[0], shape, result.dtype)) / math.log(_BASES[op])
        return self._apply(op, arguments, keywords, result, is_inner=node in self._inner)

    def _apply(
        self, op: Any, arguments: Any, keywords: Any, result: TensorType, *, is_inner: bool
    ) -> Value | None:
        b = self.b
        outer = b.traced, b.checks
        if is_inner:
            b.checks = {}
        try:
            (value,) = lower(b, op, arguments, keywords, [result])
            if is_inner and b.checks:
                raise Unsupported(f"with {op}, which can fail, on the score")
        finally:
            b.traced, b.checks = outer
        return value

    def _constant(self, tensor: torch.Tensor) -> Value:
        if tensor.dtype not in DTYPES:
            raise Unsupported(f"with {tensor.dtype} in a function")
        return self.b.constant(np.array(tensor.tolist(), DTYPES[tensor.dtype]))

    def _resolve(self, table: Value, indices: Sequence[Value], *, check: bool) -> list[Value]:
        """An index that is a position cannot be negative, and needs no check if it fits."""
        b, places = self.b, []
        for size, index in zip(table.shape, indices, strict=False):
            place = b.cast(index, I64)
            if not any(index is each and math.prod(each.shape) <= size for each in self._positions):
                if check:
                    checked(b, place, size, wraps=True)
                place = b.select(b.compare("lt", place, 0), place + size, place)
            places.append(place)
        return places

    def _index(self, source: Value | _Rows, indices: Sequence[Any]) -> Value | _Rows:
        table, before = source if isinstance(source, _Rows) else (source, ())
        if not all(isinstance(each, Value) and each.dtype.kind == "i" for each in indices):
            raise Unsupported("with an index that is no single integer in a function")
        indices = [*before, *indices]
        if len(indices) < len(table.shape):
            return _Rows(table, indices)
        places = self._resolve(table, indices, check=True)
        return take(self.b, table, range(len(places)), places)

    def _scatter(self, indices: Sequence[Value], values: Value | Scattered) -> Scattered:
        terms = values.terms if isinstance(values, Scattered) else [((), values)]
        return Scattered([([*indices, *later], each) for later, each in terms])

    def _combine_gradients(self, op: Any, arguments: Any, keywords: Any) -> Scattered:
        if op.overloadpacket in (aten._to_copy, aten.alias, aten.clone, aten.detach):
            return Scattered(arguments[0].terms)
        are_sums = all(isinstance(each, Scattered) for each in arguments)
        if op is aten.add.Tensor and are_sums and not keywords:
            return Scattered([term for each in arguments for term in each.terms])
        raise Unsupported(f"with the gradient of {op} on a whole captured tensor")

    def sum_gradient(
        self, gradient: Value | Scattered | None, like: Value, visible: Value
    ) -> Value:
        """The gradient of a captured tensor, from the shares of all visible scores."""
        b = self.b
        total = b.full(like.shape, 0, widened(like.dtype))
        if gradient is None:
            return total
        for indices, shares in self._scatter((), gradient).terms:
            if len(indices) != len(like.shape):
                raise Unsupported("with the gradient of a whole captured tensor")
            shown = b.where(visible, b.fit(shares, visible.shape, total.dtype), 0)
            sums = sum_to(b, shown, _broadcast_shape(indices))
            places = self._resolve(like, indices, check=False)
            total = (
                put(b, total, range(len(places)), places, sums, "add") if places else total + sums
            )
        return total
