"""A traced graph, compiled when a call has sizes that nothing compiled so far serves."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any

import torch
from torch.fx import GraphModule

from ._host_loops import steer_from_host
from ._lowering import drop_unread_lists
from ._planner import specialize
from ._settings import Settings
from ._storage import reads_offsets
from ._versions import MOST_VERSIONS, Versions


def _symbols(*numbers: object) -> frozenset[object]:
    symbolic = (each for each in numbers if isinstance(each, torch.types.py_sym_types))
    return frozenset(each.node.expr for each in symbolic if each.node.expr.free_symbols)


def _choose_readers(module: GraphModule) -> list[tuple[int, Callable[[Any], Hashable]]]:
    """What to ask of which inputs, to tell calls apart. Dynamo's guards hold all else fixed."""
    readers: list[tuple[int, Callable[[Any], Hashable]]] = []
    needs_offsets = reads_offsets(module)
    known: set[object] = set()

    def add(index: int, reader: Callable[[Any], Hashable], *traced: object) -> None:
        if not (symbols := _symbols(*traced)) <= known:
            known.update(symbols)
            readers.append((index, reader))

    for index, node in enumerate(module.graph.find_nodes(op="placeholder")):
        traced = node.meta.get("val")
        if not isinstance(traced, torch.Tensor):
            add(index, repr, traced)
        elif traced.layout == torch.strided:
            add(index, torch.Tensor.size, *traced.shape)
            add(index, torch.Tensor.stride, *traced.stride())
            if needs_offsets:
                readers.append((index, torch.Tensor.storage_offset))
            else:
                add(index, torch.Tensor.storage_offset, traced.storage_offset())
    return readers


class CompiledGraph:
    def __init__(self, module: GraphModule, settings: Settings) -> None:
        # AOTAutograd then passes the inputs as one list, which it expects to be emptied.
        self._boxed_call = True
        if drop_unread_lists(module.graph):
            module.graph.eliminate_dead_code()
        steer_from_host(module, lambda inner: CompiledGraph(inner, settings))
        self._module = module
        self._settings = settings
        self._readers = _choose_readers(module)
        self._versions = Versions(module, settings)
        self._lock = threading.Lock()
        self._specializations: OrderedDict[Hashable, Callable[..., Any]] = OrderedDict()
        # The only one, if nothing tells calls apart.
        self._forward: Callable[..., Any] | None = None

    def __call__(self, boxed: list[Any]) -> Any:
        inputs = tuple(boxed)
        boxed.clear()
        return (self._forward or self._specialize(inputs))(*inputs)

    def _specialize(self, inputs: tuple[Any, ...]) -> Callable[..., Any]:
        key = tuple([read(inputs[index]) for index, read in self._readers])
        with self._lock:
            if (forward := self._specializations.get(key)) is None:
                forward = self._specializations[key] = (
                    self._versions.find(inputs)
                    or specialize(self._module, inputs, self._settings).forward
                )
            self._specializations.move_to_end(key)
            if len(self._specializations) > MOST_VERSIONS:
                self._specializations.popitem(last=False)
        if not self._readers:
            self._forward = forward
        return forward
