"""Where the tensors of a traced graph lie in their storage, in one call."""

import operator
from collections.abc import Mapping
from typing import Any

import torch
from torch.fx import GraphModule, Node

from ._lowering import Placement, named
from ._symbols import Symbols

aten: Any = torch.ops.aten

# After these, the same bytes stand for other numbers.
_REINTERPRETING = named("view.dtype _neg_view.default view_as_real.default view_as_complex.default")
# Their result lies in its own storage as the first operand does in its.
_SCATTERS = [
    getattr(aten, f"{name}_scatter").default
    for name in ("as_strided", "diagonal", "select", "slice")
]
# The index of the argument that may give a place in the storage, rather than in the tensor.
_OFFSET_ARGUMENT = {
    aten.as_strided.default: 3,
    aten.as_strided_scatter.default: 4,
    torch.ops.prims.as_strided.default: 3,
}


def is_view(op: object) -> bool:
    return isinstance(op, torch._ops.OpOverload) and (op.is_view or op is aten._unsafe_view.default)


def reads_offsets(module: GraphModule) -> bool:
    """Whether what the graph computes depends on the storage offsets of its inputs."""
    ops = (*_OFFSET_ARGUMENT, aten.sym_storage_offset.default)
    return any(node.target in ops for node in module.graph.nodes)


def _viewed(node: Node) -> Node | None:
    """The tensor that a node is a view of."""
    if node.target is operator.getitem:
        node = node.all_input_nodes[0]
    return node.all_input_nodes[0] if is_view(node.target) else None


def find_base(view: Node) -> Node:
    """The tensor that holds the view's elements."""
    while view.target not in _REINTERPRETING and (parent := _viewed(view)):
        view = parent
    return view


def may_leave_base(view: Node) -> bool:
    """Whether it may have elements that its base has not, which only `as_strided` can do."""
    parent = _viewed(view)
    return parent is not None and (view.target in _OFFSET_ARGUMENT or may_leave_base(parent))


class Storage:
    def __init__(self, symbols: Symbols, inputs: Mapping[Node, Any]) -> None:
        self._symbols = symbols
        self._inputs = inputs

    def place(self, node: Node) -> Placement:
        traced = node.meta["val"]
        shape, strides = map(self._symbols.evaluate_all, (traced.shape, traced.stride()))
        return Placement(shape, strides, self._offset(node))

    def place_written(self, scatter: Node) -> Placement:
        """The view that an `as_strided_scatter` writes."""
        shape, strides = (tuple(map(self._number, each)) for each in scatter.args[2:4])
        offset = self._given_offset(scatter)
        return Placement(shape, strides, self._offset(scatter) if offset is None else offset)

    def _number(self, argument: Any) -> Any:
        return self._symbols.evaluate(
            argument.meta["val"] if isinstance(argument, Node) else argument
        )

    def _given_offset(self, node: Node) -> Any:
        index = _OFFSET_ARGUMENT.get(node.target, len(node.args))
        given = node.args[index] if index < len(node.args) else node.kwargs.get("storage_offset")
        return self._number(given)

    def _offset(self, node: Node) -> int:
        return self._traced_offset(node) + self._shift(node) // int(node.meta["val"].itemsize)

    def _traced_offset(self, node: Node) -> int:
        offset: int = self._symbols.evaluate(node.meta["val"].storage_offset())
        return offset

    def _shift(self, node: Node) -> int:
        """From the traced offset to the true one, in bytes. Dynamo does not trace again when the
        offset of an input changes, and tracing drops the offset of a scatter."""
        while parent := _viewed(node):
            if self._given_offset(node) is not None:
                return 0
            node = parent
        if node.target in _SCATTERS:
            actual = self._offset(node.all_input_nodes[0])
        elif node in self._inputs:
            actual = self._inputs[node].storage_offset()
        else:
            return 0
        return (actual - int(self._traced_offset(node))) * int(node.meta["val"].itemsize)
