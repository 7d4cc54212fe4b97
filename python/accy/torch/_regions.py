"""Graphs that go into a program whole or not at all: branches, loop bodies and exported ones.

Here a Python number may depend on data, as a loop's counter does. It is then a scalar.
"""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch._subclasses.fake_tensor import is_fake
from torch.fx import GraphModule, Node, map_arg
from torch.utils._pytree import tree_leaves

from accy import Value

from ._lowering import CONTROL_FLOW, DTYPES, Emitter, Subgraph, Unsupported, lower, named
from ._nodes import is_update, op_name, require_lowering, traced_value
from ._storage import Storage, find_base
from ._symbols import Symbols, is_number, number_dtype
from ._translator import Translator

aten: Any = torch.ops.aten

_ON_DATA = "with a number that depends on data"
# Python's functions of numbers, and the ops that do the same to scalars.
_ARITHMETIC: dict[object, Any] = {
    **{
        getattr(operator, name): getattr(aten, name).Tensor
        for name in ("add", "sub", "mul", "eq", "ne", "lt", "le", "gt", "ge")
    },
    operator.and_: aten.bitwise_and.Tensor,
    operator.or_: aten.bitwise_or.Tensor,
    operator.floordiv: aten.floor_divide.default,
    operator.mod: aten.remainder.Tensor,
    operator.neg: aten.neg.default,
    operator.truediv: aten.div.Tensor,
    torch.sym_float: aten.clone.default,
    torch.sym_max: aten.maximum.default,
    torch.sym_min: aten.minimum.default,
    torch.sym_not: aten.logical_not.default,
    aten._local_scalar_dense.default: aten.clone.default,
}
# The lowerings of these take a scalar in place of a number.
_TAKE_SCALARS = named(
    "add div eq full full_like ge gt le lt mul ne scalar_tensor select select_copy "
    "select_scatter sub"
)


def read_subgraph(module: GraphModule, symbols: Symbols) -> Subgraph:
    def inline(b: Emitter, arguments: Sequence[Any]) -> list[Any]:
        return Region(module, symbols, b).translate(arguments)

    return Subgraph(module, symbols.evaluate, inline)


class Region(Translator):
    def __init__(self, module: GraphModule, symbols: Symbols, b: Emitter) -> None:
        super().__init__(module, symbols, Storage(symbols, {}))
        self.b = b
        self.values: dict[Node, Any] = {}

    def translate(self, arguments: Sequence[Any]) -> list[Any]:
        graph = self.module.graph
        self.values = dict(zip(graph.find_nodes(op="placeholder"), arguments, strict=True))
        for node in graph.nodes:
            try:
                if node.op == "get_attr":
                    self.values[node] = self.embed(self._example(node))
                elif node.op == "call_function":
                    self.values[node] = self._call(node)
            except Unsupported as reason:
                raise Unsupported(f"with {op_name(node)} {reason}".strip()) from None
        results = map_arg(graph.output_node().args[0], self._read)
        return [self._as_tensor(each) for each in tree_leaves(results)]

    def _read(self, node: Node) -> Any:
        return self.symbols.evaluate(self.values[node])

    def _as_tensor(self, x: Any) -> Any:
        return self.b.cast(x, DTYPES[number_dtype(x)]) if is_number(x) else x

    def embed(self, constant: Any) -> Any:
        if isinstance(constant, GraphModule):
            return read_subgraph(constant, self.symbols)
        if not isinstance(constant, torch.Tensor) or is_fake(constant):
            raise Unsupported
        tensor = self._type(constant)
        elements = constant.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy()
        return self.b.constant(np.frombuffer(elements, tensor.dtype).reshape(tensor.shape))

    def _call(self, node: Node) -> Any:
        if node.target is operator.getitem:
            return self._read(node.all_input_nodes[0])[node.args[1]]
        if node.target is aten._assert_tensor_metadata.default:
            return None  # Tracing has checked it.
        if node.target is aten._assert_scalar.default:
            holds, message = map_arg(node.args, self._read)
            if holds is True:
                return None  # If it is about sizes that vary, it has become a guard.
            return lower(self.b, aten._assert_async.msg, [self._as_tensor(holds), message], {}, [])
        if is_number(traced_value(node)):
            return self._calculate(node)
        require_lowering(node)
        if is_update(node):
            raise Unsupported
        if node.target is aten.as_strided.default and find_base(node).op == "placeholder":
            raise Unsupported("of an operand, whose place in its storage is unknown")
        numbers = (each for each in node.all_input_nodes if is_number(traced_value(each)))
        if node.target in CONTROL_FLOW or not any(
            isinstance(self.values[x], Value) for x in numbers
        ):
            return self._compute(node)
        if (
            getattr(node.target, "overloadpacket", None) not in _TAKE_SCALARS
            or "alpha" in node.kwargs
        ):
            raise Unsupported(_ON_DATA)
        return self._apply(node, node.target)

    def _calculate(self, node: Node) -> Any:
        if self.symbols.knows(traced_value(node)):
            return traced_value(
                node
            )  # To evaluate it may pin its symbols, so that waits for a use.
        if node.target not in _ARITHMETIC:
            raise Unsupported(_ON_DATA)
        operands = [self.b.view(self._as_tensor(x), ()) for x in map_arg(node.args, self._read)]
        result = self._type(traced_value(node))
        return lower(self.b, _ARITHMETIC[node.target], operands, {}, [result])[0]
