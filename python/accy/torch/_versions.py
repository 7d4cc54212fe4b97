"""The versions of a symbolic graph. Each serves all calls that meet its guards."""

import logging
from collections import deque
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import sympy
import torch
from torch.fx import GraphModule
from torch.utils._pytree import tree_leaves

from accy import CompileError

from ._settings import Settings
from ._sizes import (
    Formula,
    OpenSymbols,
    Sources,
    clip_range,
    lengthen_caches,
    make_formula,
    open_symbols,
)
from ._storage import reads_offsets
from ._symbolic_planner import SymbolicPlanner
from ._symbols import pair_up, read_symbols

_logger = logging.getLogger("accy.torch")

# Older ones come back from the disk cache.
MOST_VERSIONS = 256
# A lowering may pass the compiler's limit with a tensor that the graph does not show.
_MOST_GROWTHS = (None, 32, 8, 2)


class _Version(NamedTuple):
    others: Hashable
    admits: Formula
    forward: Callable[..., Any]


def _find_shape_env(traced: Sequence[Any]) -> Any:
    numbers = (number for x in tree_leaves(traced) for number, _ in pair_up(x, x))
    return next(each.node.shape_env for each in numbers if isinstance(each, torch.SymInt))


def _print_guards(symbols: OpenSymbols, values: Mapping[Any, int]) -> str:
    terms = []
    for symbol, value in values.items():
        size = symbols.sizes.get(symbol)
        if size is None or str(size) != str(symbol):
            terms.append(f"{symbol} == {value if size is None else size}")
        else:
            terms.append(f"{size.least} <= {symbol} <= {size.bound}")
    return " and ".join([*terms, *symbols.guards.conditions])


class Versions:
    def __init__(self, module: GraphModule, settings: Settings) -> None:
        self._module = module
        self._settings = settings
        placeholders = module.graph.find_nodes(op="placeholder")
        self._traced = [node.meta.get("val") for node in placeholders]
        self._sources = Sources(placeholders)
        # What else tells calls apart, and is never a symbol of a program.
        self._readers: list[tuple[int, Callable[[Any], Hashable]]] = []
        needs_offsets = reads_offsets(module)
        for index, traced in enumerate(self._traced):
            if isinstance(traced, torch.SymFloat | torch.SymBool):
                self._readers.append((index, repr))
            elif needs_offsets and torch.is_tensor(traced) and traced.layout == torch.strided:
                self._readers.append((index, torch.Tensor.storage_offset))
        self._versions: deque[_Version] = deque(maxlen=MOST_VERSIONS)
        self._can_compile = bool(self._sources.symbols)
        if not self._sources.is_complete:
            self._give_up("some size does not follow simply from those of the inputs")

    def find(self, inputs: Sequence[Any]) -> Callable[..., Any] | None:
        """What runs the graph on inputs of just these sizes, unless all must be numbers."""
        if not self._can_compile and not self._versions:
            return None
        values = self._sources.read(inputs)
        others = tuple([read(inputs[index]) for index, read in self._readers])
        for version in self._versions:
            if version.others == others and version.admits(*values):
                return partial(version.forward, values)
        named = dict(zip(self._sources.symbols, values, strict=True))
        planner = self._compile(inputs, named) if self._can_compile else None
        if planner is None:
            return None
        guards = _print_guards(planner.symbols, named)
        _logger.debug("A graph is compiled for %s", guards)
        forward = GraphModule(self._module, planner.steps).forward
        self._versions.appendleft(_Version(others, make_formula(list(named), guards), forward))
        return partial(forward, values)

    def _give_up(self, reason: str) -> None:
        self._can_compile = False
        _logger.info("A graph is compiled for each shape, as %s", reason)

    def _compile(self, inputs: Sequence[Any], named: Mapping[Any, int]) -> SymbolicPlanner | None:
        for most_growth in _MOST_GROWTHS:
            planner = self._plan_ahead(inputs, named, most_growth) or self._plan(
                inputs, named, most_growth
            )
            if planner is None:
                return None
            planner.report_lacking(self._settings)
            try:
                executables = self._settings.compile(planner.programs)
            except CompileError as error:
                if most_growth == _MOST_GROWTHS[-1] or "limit" not in str(error):
                    self._give_up(f"the compiler refuses it with symbols: {error}")
                    return None
            else:
                self._settings.adopt(planner.programs, executables)
                return planner
        return None

    def _plan_ahead(
        self, inputs: Sequence[Any], named: Mapping[Any, int], most_growth: int | None
    ) -> SymbolicPlanner | None:
        """For the sizes of a later call, if that plan serves this one too."""
        later = lengthen_caches(self._module, named, _find_shape_env(self._traced))
        if later is None or (planner := self._plan(inputs, later, most_growth)) is None:
            return None
        admits = make_formula(list(named), _print_guards(planner.symbols, later))
        return planner if admits(*named.values()) else None

    def _plan(
        self, inputs: Sequence[Any], named: Mapping[Any, int], most_growth: int | None
    ) -> SymbolicPlanner | None:
        values = read_symbols(self._module, inputs)
        values |= {symbol: sympy.Integer(value) for symbol, value in named.items()}
        known = _find_shape_env(self._traced).var_to_range
        ranges = {symbol: clip_range(known.get(symbol)) for symbol in named}
        while (
            symbols := open_symbols(self._module, values, ranges, most_growth=most_growth)
        ).sizes:
            planner = SymbolicPlanner(self._module, inputs, symbols, [*named], self._settings.tf32)
            if (reason := planner.find_obstacle()) is None:
                return planner
            for symbol, size in symbols.sizes.items():
                if str(size) in symbols.guards.pinned:
                    source = self._sources.describe(symbol)
                    _logger.info("A graph is compiled for each value of %s, as %s", source, reason)
                    del ranges[symbol]
        return None
