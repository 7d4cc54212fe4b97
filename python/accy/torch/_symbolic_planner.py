"""Plans a graph for all calls within the ranges of its symbols."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import torch
from torch.fx import GraphModule, Node
from torch.fx.experimental.symbolic_shapes import free_symbols

from accy import Size, Value

from ._nodes import op_name, traced_value
from ._planner import Planner
from ._program import SymbolicProgram
from ._sizes import OpenSymbols, make_formula, print_number


class SymbolicPlanner(Planner):
    """Before the inputs, its steps take a tuple with the value of each of `parameters`."""

    symbols: OpenSymbols

    def __init__(
        self,
        module: GraphModule,
        inputs: Sequence[object],
        symbols: OpenSymbols,
        parameters: Sequence[object],
        tf32: bool,
    ) -> None:
        super().__init__(module, inputs, tf32, symbols)
        self._parameters = parameters
        with self.steps.inserting_before():
            self._values = self.steps.placeholder("accy_symbols")
        self._numbers: dict[str, Node] = {}

    def find_obstacle(self) -> str | None:
        """Visits the nodes until one pins some symbols, and says why it did."""
        pinned = self.symbols.guards.pinned
        for node in self.module.graph.nodes:
            reason = f"{op_name(node)} needs a number there"
            try:
                self.visit(node)
            except Exception as error:
                # If it is not for the sizes, it is raised again when they are numbers.
                if not pinned:
                    reason = f"{op_name(node)} fails on it: {error}"
                    self._pin_around(node)
            if pinned:
                return reason
        return None

    def _pin_around(self, node: Node) -> None:
        for each in (node, *node.all_input_nodes):
            with suppress(AssertionError):  # It holds neither tensors nor numbers.
                self.symbols.pin(free_symbols(traced_value(each)))
        if not self.symbols.guards.pinned:
            self.symbols.pin(self.symbols.sizes)

    def _materialize(self, node: Node) -> Any:
        traced = traced_value(node)
        if node not in self.outside and self.symbols.varies(traced):
            text = print_number(self.symbols.fill_in(traced.node.expr))
            return self._calculate(f"{traced.node.pytype.__name__}({text})")
        return super()._materialize(node)

    def _export_size(self, size: int | Size) -> Any:
        return self._calculate(repr(size)) if isinstance(size, Size) else size

    def _calculate(self, text: str) -> Node:
        if text not in self._numbers:
            formula = make_formula(self._parameters, text)

            def calculate(values: Sequence[int]) -> Any:
                return formula(*values)

            self._numbers[text] = self.steps.call_function(calculate, (self._values,))
        return self._numbers[text]

    def _add_call(
        self, results: Sequence[Value], tensors: list[Node], written: list[Node], **fields: Any
    ) -> Node:
        given = {str(size) for each in self.b.inputs.values() for size in each.shape}
        missing = self.b._sizes.names - given
        scalars = [*{str(x): x for x in self.symbols.sizes.values() if str(x) in missing}.values()]
        for symbol in scalars:
            self.b.scalar_argument(symbol)
        text = self.b.finish(*results)
        program = SymbolicProgram(text, **fields, scalars=scalars, symbols=self._parameters)
        self.programs.append(program)

        def run_program(*arguments: Any) -> list[torch.Tensor]:
            return program.run_at(*arguments)

        return self.steps.call_function(run_program, (self._values, tensors, written))
