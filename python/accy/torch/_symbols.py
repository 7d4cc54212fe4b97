"""Gives the symbolic sizes of a traced graph the values that they have in one call."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import sympy
import torch
from torch.fx import GraphModule

from accy import Size

from ._lowering import Emitter, Unsupported

_PYTHON_TYPES = {torch.SymInt: int, torch.SymFloat: float, torch.SymBool: bool}


def is_number(value: object) -> bool:
    return isinstance(value, (*_PYTHON_TYPES, int, float, Size))


def number_dtype(number: Any) -> torch.dtype:
    """The type of the scalar that holds a Python number in a program."""
    kind: Any = _PYTHON_TYPES.get(type(number), type(number))
    return {bool: torch.bool, float: torch.float64}.get(kind, torch.int64)


def pair_up(traced: Any, actual: Any) -> Iterator[tuple[Any, Any]]:
    if actual is None:
        return  # A token that orders side effects is a tensor only in tracing.
    if isinstance(traced, torch.Tensor) and traced.layout == torch.strided:
        yield from zip(traced.shape, actual.shape, strict=True)
        yield from zip(traced.stride(), actual.stride(), strict=True)
        yield traced.storage_offset(), actual.storage_offset()
    else:
        yield traced, actual


def solve_symbols(pairs: Iterable[tuple[Any, Any]]) -> dict[Any, Any]:
    """From traced numbers, each with its value."""
    equations = [
        (symbolic.node.expr, sympy.sympify(number))
        for symbolic, number in pairs
        if type(symbolic) in _PYTHON_TYPES
    ]
    values: dict[Any, Any] = {}
    for expression, number in equations:
        if expression.is_Symbol:
            values.setdefault(expression, number)
    # A guard such as `size % 4 == 0` can leave a size as `4 * s`, with no input that is `s`.
    for expression, number in equations:
        rest = expression.xreplace(values)
        if len(rest.free_symbols) == 1 and rest.is_polynomial():
            roots = sympy.solve(rest - number)
            values.update(zip(rest.free_symbols, roots[-1:], strict=False))
    return values


def read_symbols(module: GraphModule, inputs: Sequence[object]) -> dict[Any, Any]:
    traced = (node.meta.get("val") for node in module.graph.find_nodes(op="placeholder"))
    return solve_symbols(x for each in zip(traced, inputs, strict=True) for x in pair_up(*each))


class Symbols:
    """All are numbers here. In `OpenSymbols` some are not, and then a Size stands for an int."""

    def __init__(self, values: Mapping[Any, Any]) -> None:
        self._values = dict(values)

    def knows(self, number: Any) -> bool:
        """Whether it does not depend on data."""
        try:
            self.get_current(number)
        except Unsupported:
            return False
        return True

    def varies(self, number: Any) -> bool:
        """Whether it is known, and differs between the calls that the programs serve."""
        return False

    def get_current(self, number: Any) -> Any:
        """Its value in the call that is being compiled."""
        if type(number) not in _PYTHON_TYPES:
            return number
        expression = number.node.expr
        if expression not in self._values:
            value = expression.xreplace(self._values)
            if value.free_symbols:
                raise Unsupported("with a size or number that depends on data")
            self._values[expression] = value
        return _PYTHON_TYPES[type(number)](self._values[expression])

    def evaluate(self, number: Any) -> Any:
        return self.get_current(number)

    def evaluate_all(self, numbers: Sequence[Any]) -> tuple[int, ...]:
        return tuple(map(self.evaluate, numbers))

    def evaluate_shape(self, shape: Sequence[Any]) -> tuple[int, ...]:
        return self.evaluate_all(shape)

    def compute(self, b: Emitter, number: Any) -> Any:
        """A float, which may be a scalar of the program if it varies."""
        return self.evaluate(number)
