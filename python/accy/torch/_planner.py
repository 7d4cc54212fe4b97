"""Turns a traced graph, for the sizes that its symbols stand for, into calls of Accy's programs.

The ops go into one program until an op that runs in eager needs one of its values. Views are
lazy: a program that reads one redoes it, and one that is needed outside is taken in eager from its
base. So they copy nothing, and alias as they did in tracing.
"""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch._higher_order_ops.effects import with_effects
from torch.fx import Graph, GraphModule, Node, map_arg

from accy import Value
from accy._size import is_empty

from ._lowering import DTYPES, SEED, Emitter, Unsupported
from ._nodes import (
    find_host_ops,
    find_items,
    find_lacking_in_steps,
    find_work_ahead,
    is_lacking,
    is_pytorchs_job,
    is_strided_view,
    is_update,
    op_name,
    operands_and_results,
    require_lowering,
    traced_tensors,
    traced_value,
    uses_gpu,
)
from ._program import Program
from ._regions import read_subgraph
from ._settings import Settings
from ._storage import Storage, find_base, is_view
from ._symbols import Symbols, is_number, read_symbols
from ._translator import Translator

aten: Any = torch.ops.aten


class Planner(Translator):
    def __init__(
        self,
        module: GraphModule,
        inputs: Sequence[object],
        tf32: bool,
        symbols: Symbols | None = None,
    ) -> None:
        """By default, each symbol is the number that it is in these inputs."""
        self.tf32 = tf32
        symbols = symbols or Symbols(read_symbols(module, inputs))
        placeholders = module.graph.find_nodes(op="placeholder")
        storage = Storage(symbols, dict(zip(placeholders, inputs, strict=True)))
        super().__init__(module, symbols, storage)
        self.uses_gpu = uses_gpu(module.graph)
        self.host_ops = find_host_ops(module.graph)

        self.steps = Graph()
        self.programs: list[Program] = []
        self.lacking: set[str] = set()
        self.visited: set[Node] = set()
        self.views: set[Node] = set()
        self.allocated: set[Node] = set()
        # Each node that is known outside the programs, as a node of `steps` or as a number.
        self.outside: dict[Node, Any] = {node: self.steps.node_copy(node) for node in placeholders}
        self._start_program()

    def _start_program(self) -> None:
        self.b = Emitter(tf32=self.tf32, for_gpu=self.uses_gpu)
        self.gpu: torch.device | None = None
        self.values: dict[Node, Any] = {}
        self.computed: dict[Node, Value] = {}
        self.updates: dict[Node, Value] = {}
        # These wait until the program has read the old values.
        self.host_updates: list[Node] = []

    def visit(self, node: Node) -> None:
        if node in self.visited:
            return
        if node.op == "output":
            self._end_program()
            self.steps.output(map_arg(node.args[0], self._materialize))
        elif node.op == "get_attr":
            self.outside[node] = self.steps.node_copy(node)
        elif node.op == "placeholder":
            self._fold_number(node)
        elif self._fold_number(node):
            pass
        elif node.target is aten._assert_tensor_metadata.default:
            pass  # Tracing has checked it.
        elif node in self.host_ops:
            self._run_on_host(node)
        else:
            try:
                self._lower(node)
            except Unsupported as reason:
                self._run_in_eager(node, str(reason))
        self.visited.add(node)

    def _fold_number(self, node: Node) -> bool:
        number = traced_value(node)
        if not is_number(number) or not self.symbols.knows(number):
            return False
        if not self.symbols.varies(number):
            self.outside[node] = self.symbols.evaluate(number)
        return True

    def _export_size(self, size: int) -> Any:
        """As the steps know it."""
        return size

    def _run_in_eager(self, node: Node, reason: str | None) -> None:
        if reason is not None and not is_pytorchs_job(node):
            self.lacking.add(f"{op_name(node)} {reason}".strip())
            if self.computed and not node.is_impure(impure_random=False):
                for later in find_work_ahead(node, self.visited):
                    self.visit(later)
        # The program must read an input before the op changes it, and write it before the op reads.
        takes_tensors = any(
            map(traced_tensors, node.all_input_nodes[node.target is with_effects :])
        )
        is_updating = self.updates or self.host_updates
        if takes_tensors and (is_updating or node.is_impure(impure_random=False)):
            self._end_program()
        self._copy_to_steps(node)

    def _run_on_host(self, node: Node) -> None:
        if is_update(node):
            for each in node.all_input_nodes:
                self._materialize(each)
            self.host_updates.append(node)
        elif self.host_updates or is_lacking(node):
            self._run_in_eager(node, None)
        else:
            self._copy_to_steps(node)

    def _copy_to_steps(self, node: Node) -> None:
        step = self.outside[node] = self.steps.node_copy(node, self._materialize)
        if node.target is aten.as_strided.default and (base := find_base(node)) in self.allocated:
            # The result of a program starts its storage, wherever it was traced to lie.
            offset = self.storage.place(node).offset - self.storage.place(base).offset
            step.args, step.kwargs = (*step.args[:3], self._export_size(offset)), {}

    def _materialize(self, node: Node) -> Any:
        if node in self.computed:
            self._end_program()
        if node not in self.outside:
            self._copy_to_steps(node)
        return self.outside[node]

    def _enter_device(self, node: Node) -> None:
        """Checks that a program can hold all tensors of the op. It has at most one GPU."""
        layouts = map(self._layout, operands_and_results(node))
        gpus = {each.device for each in layouts if each.device.type == "cuda"}
        if len(gpus) > 1:
            raise Unsupported("between GPUs")
        if gpus and self.gpu not in (None, *gpus):
            self._end_program()
        self.gpu = next(iter(gpus), self.gpu)

    def _lower(self, node: Node) -> None:
        require_lowering(node)
        self._enter_device(node)
        if is_update(node):
            destination = node.all_input_nodes[0]
            self.values[node] = self.updates[destination] = self._apply(node, aten.copy.default)
            self.outside[node] = self.outside[destination]
            return

        items = find_items(node)
        if is_view(node.target):
            for each in node.all_input_nodes[1:]:
                self._read(each)
            if is_strided_view(node):
                # Only now is there still the choice to take it in eager.
                self.values[node] = self._apply(node, node.target)
            self.views.update([node, *items])
        elif isinstance(value := self._compute(node), Value):
            self.computed[node] = value
        else:
            parts = {node: value}
            for item in items:
                parts[item] = parts[item.args[0]][item.args[1]]
            self.computed.update({x: part for x, part in parts.items() if isinstance(part, Value)})
        self.visited.update(items)

    def _read(self, node: Node) -> Any:
        if node in self.computed and not is_number(traced_value(node)):
            return self.computed[node]
        if node not in self.values:
            if node not in self.views:
                self.values[node] = self._import(node)
            elif node.target is operator.getitem:
                self.values[node] = self._read(node.all_input_nodes[0])[node.args[1]]
            else:
                self.values[node] = self._apply(node, node.target)
        return self.values[node]

    def _import(self, node: Node) -> Any:
        traced = self._example(node)
        if isinstance(traced, GraphModule):
            return read_subgraph(traced, self.symbols)
        if not isinstance(traced, torch.Tensor):
            return self.symbols.evaluate(traced) if is_number(traced) else node
        layout = self._layout(traced)
        dtype = DTYPES[layout.dtype]
        if is_empty(layout.shape):
            return self.b.full(layout.shape, 0, dtype)
        if node.op == "get_attr" and traced.numel() == 1:
            return self.b.full(layout.shape, traced.item(), dtype)
        shape = [layout.shape[dim] for dim in layout.order]
        stored = self.b.input((node, layout), shape, dtype)
        if any(is_update(user) and user.args[0] is node for user in node.users):
            self.b.writable.add(stored)
        return self.b.permute(stored, np.argsort(layout.order).tolist())

    def _is_needed(self, node: Node) -> bool:
        return any(
            user not in self.visited or (user in self.views and self._is_needed(user))
            for user in node.users
        )

    def _end_program(self) -> None:
        fresh = {node: value for node, value in self.computed.items() if self._is_needed(node)}
        if fresh or self.updates or self.b.checks:
            call = self._call_program(fresh)
            for index, node in enumerate(fresh):
                self.outside[node] = self.steps.call_function(operator.getitem, (call, index))
                if is_number(traced_value(node)):
                    self.outside[node] = self.steps.call_method("item", (self.outside[node],))
            self.allocated.update(fresh)
        host_updates = self.host_updates
        self._start_program()
        for node in host_updates:
            self._copy_to_steps(node)

    def _call_program(self, fresh: dict[Node, Value]) -> Node:
        results = [*fresh.items(), *self.updates.items()]
        layouts = [self._layout(traced_value(node)) for node, _ in results]
        stored = [
            self.b.permute(value, layout.order)
            for (_, value), layout in zip(results, layouts, strict=True)
        ]
        for index, node in enumerate(self.updates, len(fresh)):
            if (argument := self.b.inputs.get((node, layouts[index]))) is not None:
                self.b.alias_result(index, argument)
        sources: list[Any] = list(self.b.inputs)
        return self._add_call(
            [*stored, *self.b.checks.values()],
            [self.outside[source[0]] for source in sources if source is not SEED],
            [self.outside[node] for node in self.updates],
            device=self.gpu or torch.device("cpu"),
            arguments=[None if source is SEED else source[1] for source in sources],
            fresh=layouts[: len(fresh)],
            updated=layouts[len(fresh) :],
            checks=list(self.b.checks),
        )

    def _add_call(
        self, results: Sequence[Value], tensors: list[Node], written: list[Node], **fields: Any
    ) -> Node:
        program = Program(self.b.finish(*results), **fields)
        self.programs.append(program)

        def run_program(*tensors: Sequence[torch.Tensor]) -> list[torch.Tensor]:
            return program.run(*tensors)

        return self.steps.call_function(run_program, (tensors, written))

    def report_lacking(self, settings: Settings) -> None:
        settings.report_lacking(self.lacking | find_lacking_in_steps(self.module.graph))


def specialize(module: GraphModule, inputs: Sequence[object], settings: Settings) -> GraphModule:
    """A module that runs the graph on any inputs of these shapes and strides."""
    planner = Planner(module, inputs, settings.tf32)
    for node in module.graph.nodes:
        planner.visit(node)
    planner.report_lacking(settings)
    settings.adopt(planner.programs, settings.compile(planner.programs))
    return GraphModule(module, planner.steps)
