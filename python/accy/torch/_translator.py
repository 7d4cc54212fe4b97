"""Turns the nodes of a traced graph into ops of a program."""

import operator
import os
import re
from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch.fx import GraphModule, Node, map_arg
from torch.utils._pytree import tree_flatten, tree_unflatten

from accy import Value

from ._eager_errors import can_ask, find_turning_points, raise_as_eager
from ._lowering import (
    CONTROL_FLOW,
    DTYPES,
    Emitter,
    TensorType,
    Unsupported,
    lower,
    named,
    read_strided,
    write_strided,
)
from ._nodes import (
    STRIDED_SCATTER,
    is_strided_view,
    operands_and_results,
    require_kind,
    traced_value,
)
from ._program import Layout
from ._storage import Storage, find_base, may_leave_base
from ._symbols import Symbols, is_number, number_dtype

_FRAME = re.compile(r'^\s*File "(.*)", line (\d+)', re.MULTILINE)
_TORCH = os.path.join(os.path.dirname(torch.__file__), "")
# What Dynamo adds to a module's path.
_TRACED_ROOT = re.compile(r"^[LG]\['\w+'\]\.?|\._modules")
# The lowerings of these take a scalar in place of a float.
_TAKE_FLOATS = named("add div fill full full_like mul new_full rsub scalar_tensor sub")


class Translator(ABC):
    """What a whole graph shares with the branches and loop bodies in it."""

    b: Emitter

    def __init__(self, module: GraphModule, symbols: Symbols, storage: Storage) -> None:
        self.module = module
        self.symbols = symbols
        self.storage = storage

    @abstractmethod
    def _read(self, node: Node) -> Any:
        """The node, as an operand in the current program."""

    def _layout(self, tensor: Any) -> Layout:
        if is_number(tensor):
            return Layout((), (), number_dtype(tensor), torch.device("cpu"))
        require_kind(tensor)
        shape = self.symbols.evaluate_shape(tensor.shape)
        return Layout(
            shape, self.symbols.evaluate_all(tensor.stride()), tensor.dtype, tensor.device
        )

    def _type(self, tensor: Any) -> TensorType:
        layout = self._layout(tensor)
        return TensorType(layout.shape, DTYPES[layout.dtype])

    def _compute(self, node: Node) -> Any:
        """Eager's error goes before one of the builder. An op that runs in eager raises its own."""
        try:
            value = self._apply(node, node.target)
        except Unsupported:
            raise
        except Exception:
            self._raise_as_eager(node)
            raise
        self._raise_as_eager(node)
        return value

    def _raise_as_eager(self, node: Node) -> None:
        """An op that was decomposed has been asked already, with the numbers of the first call."""
        is_original = str(node.meta.get("original_aten") or node.target) == str(node.target)
        has_new_numbers = any(is_number(traced_value(each)) for each in node.all_input_nodes)
        if can_ask(node.target) and (is_original or has_new_numbers):
            arguments, keywords = (map_arg(x, self._example) for x in (node.args, node.kwargs))
            raise_as_eager(node.target, arguments, keywords, self.symbols.get_current)
            if any(self.symbols.varies(traced_value(each)) for each in node.all_input_nodes):
                self._guard_answer(node, arguments, keywords)

    def _guard_answer(self, node: Node, arguments: Any, keywords: Any) -> None:
        """Eager's answer holds only for numbers on the same side of each turning point."""
        dtypes = [tensor.dtype for tensor in operands_and_results(node)]
        for number, point in find_turning_points(node.target, arguments, keywords, dtypes):
            _ = self.symbols.evaluate(number) < point

    def _example(self, node: Node) -> Any:
        if node.op == "get_attr":
            return operator.attrgetter(str(node.target))(self.module)
        return traced_value(node)

    def _apply_strides(self, node: Node) -> Value:
        if node.target is STRIDED_SCATTER:
            x, updates = map(self._read, node.args[:2])
            places = self.storage.place(node.args[0]), self.storage.place_written(node)
            return write_strided(self.b, x, *places, updates)
        base = find_base(node)
        if base.op == "get_attr" or traced_value(base).dtype != traced_value(node).dtype:
            raise Unsupported
        outer, inner = map(self.storage.place, (base, node))
        if may_leave_base(node) and not outer.covers(inner):
            raise Unsupported("beyond the elements of its base")
        return read_strided(self.b, self._read(base), outer, inner)

    def _apply(self, node: Node, op: object) -> Any:
        if is_strided_view(node) or op is STRIDED_SCATTER:
            with self._location(node):
                return self._apply_strides(node)
        traced = traced_value(node)
        leaves, structure = tree_flatten(() if traced is None else traced)
        results = [
            self._type(each)
            if torch.is_tensor(each) or (is_number(each) and op in CONTROL_FLOW)
            else None
            for each in leaves
        ]
        takes_floats = getattr(op, "overloadpacket", None) in _TAKE_FLOATS
        read = self._read_or_compute if takes_floats else self._read
        with self._location(node):
            arguments, keywords = (map_arg(each, read) for each in (node.args, node.kwargs))
            values = lower(self.b, op, arguments, keywords, results)
        return tree_unflatten(values, structure)

    def _read_or_compute(self, node: Node) -> Any:
        traced = traced_value(node)
        if isinstance(traced, torch.SymFloat) and self.symbols.varies(traced):
            return self.symbols.compute(self.b, traced)
        return self._read(node)

    def _location(self, node: Node) -> AbstractContextManager[None]:
        frames = _FRAME.findall(node.meta.get("stack_trace") or "")
        if not frames:
            return nullcontext()
        modules = [path for path, _ in node.meta.get("nn_module_stack", {}).values()]
        name = _TRACED_ROOT.sub("", modules[-1]) if modules else ""
        file, line = ([each for each in frames if not each[0].startswith(_TORCH)] or frames)[-1]
        return self.b.location(file, int(line), name=name)
