"""PyTorch's symbolic numbers, as sizes."""

import math
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from fractions import Fraction
from functools import reduce
from typing import Any

import torch

from accy import Size, Value

from .._lowering import F64, Emitter
from .._symbols import Symbols
from .guards import Guards

# These go by the names of SymPy's and PyTorch's classes.
_WHOLE: dict[str, Callable[[Any, Any], Any]] = {
    "Add": operator.add,
    "Mul": operator.mul,
    "FloorDiv": operator.floordiv,
    "CleanDiv": operator.floordiv,
    "Mod": operator.mod,
    "PythonMod": operator.mod,
    "Min": Size.min,
    "Max": Size.max,
}
_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_REAL: dict[str, Callable[[Emitter, Value, Value], Value]] = {
    "Add": Emitter.add,
    "Mul": Emitter.mul,
    "IntTrueDiv": Emitter.div,
    "FloatTrueDiv": Emitter.div,
    "FloatPow": Emitter.pow,
    "Min": Emitter.min,
    "Max": Emitter.max,
}
# With a greater one, the product of a float and a size might round.
_MOST_DENOMINATOR = 1024


class _NoFormula(Exception):
    pass


def _kind(expression: Any) -> str:
    return type(expression).__name__


class OpenSymbols(Symbols):
    """Those in `sizes` stay symbols, and the others are the numbers of one call."""

    def __init__(
        self, values: Mapping[Any, Any], sizes: Mapping[Any, Size], guards: Guards
    ) -> None:
        super().__init__(values)
        self.sizes = sizes
        self.guards = guards
        self._converted: dict[Any, Any] = dict(sizes)

    def varies(self, number: Any) -> bool:
        is_symbolic = isinstance(number, torch.types.py_sym_types)
        return is_symbolic and self._is_open(number.node.expr) and self.knows(number)

    def evaluate(self, number: Any) -> Any:
        if self.varies(number):
            expression = number.node.expr
            try:
                if isinstance(number, torch.SymInt):
                    return self._to_size(expression)
                if isinstance(number, torch.SymBool):
                    return self._decide(expression)
            except (_NoFormula, OverflowError):
                pass
            self.pin(expression.free_symbols)
        return self.get_current(number)

    def evaluate_shape(self, shape: Sequence[Any]) -> tuple[int, ...]:
        """Tracing has broadcast a size of 1, and skipped work on one of 0."""
        sizes = self.evaluate_all(shape)
        return tuple(int(x) if isinstance(x, Size) and x.typical < 2 else x for x in sizes)

    def compute(self, b: Emitter, number: Any) -> Any:
        try:
            return self._to_scalar(b, number.node.expr)
        except (_NoFormula, OverflowError):
            return self.evaluate(number)

    def assume(self, condition: Any) -> None:
        """Adds the guards for one of PyTorch's, as far as sizes can state it."""
        try:
            if condition.free_symbols <= self.sizes.keys():
                self._decide(condition)
        except (_NoFormula, OverflowError):
            pass

    def fill_in(self, expression: Any) -> Any:
        """With numbers for the symbols that are not open."""
        closed = expression.free_symbols - self.sizes.keys()
        return expression.xreplace({symbol: self._values[symbol] for symbol in closed})

    def pin(self, symbols: Iterable[Any]) -> None:
        self.guards.pinned.update(str(self.sizes[each]) for each in symbols if each in self.sizes)

    def _is_open(self, expression: Any) -> bool:
        return any(each in self.sizes for each in expression.free_symbols)

    def _get_number(self, expression: Any) -> Any:
        return expression.xreplace(self._values)

    def _to_size(self, expression: Any) -> Any:
        if expression not in self._converted:
            self._converted[expression] = self._convert(expression)
        return self._converted[expression]

    def _convert(self, expression: Any) -> Any:
        kind, operands = _kind(expression), expression.args
        if not self._is_open(expression):
            if not (number := self._get_number(expression)).is_Integer:
                raise _NoFormula
            return int(number)
        if kind in _WHOLE:
            return reduce(_WHOLE[kind], map(self._to_size, operands))
        if kind in ("Pow", "PowByNatural") and operands[1].is_Integer and operands[1] >= 0:
            return math.prod([self._to_size(operands[0])] * int(operands[1]))
        if kind == "Abs":
            return Size.max(self._to_size(operands[0]), -self._to_size(operands[0]))
        if kind in ("FloorToInt", "CeilToInt", "TruncToInt"):
            above, below = self._to_quotient(operands[0])
            is_negative = kind == "TruncToInt" and (above < 0) != (below < 0)
            return -(-above // below) if kind == "CeilToInt" or is_negative else above // below
        raise _NoFormula

    def _to_quotient(self, expression: Any) -> tuple[Any, Any]:
        """Of a float that is rounded at most once, which never carries it past a whole number."""
        if _kind(expression) not in ("IntTrueDiv", "FloatTrueDiv"):
            return self._to_fraction(expression)
        (a, b), (c, d) = map(self._to_fraction, expression.args)
        return a * d, b * c

    def _to_fraction(self, expression: Any) -> tuple[Any, int]:
        """Of a float that is exact."""
        kind = _kind(expression)
        if not self._is_open(expression):
            number = float(self._get_number(expression))
            if not math.isfinite(number) or Fraction(number).denominator > _MOST_DENOMINATOR:
                raise _NoFormula
            return number.as_integer_ratio()
        if expression.is_integer or kind == "ToFloat":
            return self._to_size(expression.args[0] if kind == "ToFloat" else expression), 1
        if kind not in ("Add", "Mul"):
            raise _NoFormula
        (above, below), *others = map(self._to_fraction, expression.args)
        for a, b in others:
            above, below = above * a if kind == "Mul" else above * b + a * below, below * b
        return above, below

    def _decide(self, condition: Any) -> bool:
        kind = _kind(condition)
        if not self._is_open(condition):
            return bool(self._get_number(condition))
        if kind in ("And", "Or"):
            return (all if kind == "And" else any)(map(self._decide, condition.args))
        if kind == "Not":
            return not self._decide(condition.args[0])
        if not condition.is_Relational:
            raise _NoFormula
        left, right = map(self._to_size, condition.args)
        if condition.rel_op in _ORDERS:
            return bool(_ORDERS[condition.rel_op](left, right))
        return self.guards.is_zero(left - right) == bool(condition.rel_op == "==")

    def _to_scalar(self, b: Emitter, expression: Any) -> Value:
        kind = _kind(expression)
        if not self._is_open(expression):
            return b.cast(float(self._get_number(expression)), F64)
        if expression.is_integer:
            return b.cast(self._to_size(expression), F64)
        if kind not in (*_REAL, "ToFloat", "OpaqueUnaryFn_sqrt"):
            raise _NoFormula
        operands = [self._to_scalar(b, each) for each in expression.args]
        if kind in _REAL:
            return reduce(lambda x, y: _REAL[kind](b, x, y), operands)
        return operands[0] if kind == "ToFloat" else b.sqrt(operands[0])
