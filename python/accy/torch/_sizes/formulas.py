"""What each call computes from its symbols. That is Python's code, as SymPy would be slow."""

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import sympy
import torch
from torch.fx import Node
from torch.utils._sympy.printers import PythonPrinter

# It takes the value of each symbol.
Formula = Callable[..., Any]

# What the text of a Size, or of one of PyTorch's expressions, may name.
_NAMES = {"floordiv": operator.floordiv, "mod": operator.mod, "math": math, "torch": torch}
_NAMES |= {"inf": math.inf, "nan": math.nan}


def make_formula(parameters: Sequence[object], text: str) -> Formula:
    formula: Formula = eval(f"lambda {', '.join(map(str, parameters))}: {text}", dict(_NAMES))
    return formula


class _Printer(PythonPrinter):  # type: ignore[misc]
    def _print_Float(self, number: Any) -> str:
        """SymPy's 15 digits would not give the same float."""
        return repr(float(number))


def print_number(expression: Any) -> str:
    return str(_Printer().doprint(expression))


def _find_readings(placeholders: Sequence[Node]) -> Iterator[tuple[Any, str]]:
    """The symbolic integers that the inputs give, and how. Strides come after all sizes, since that
    of a dimension of size 1 may be anything."""
    inputs = [(f"inputs[{n}]", node.meta.get("val")) for n, node in enumerate(placeholders)]
    tensors = [(text, x) for text, x in inputs if torch.is_tensor(x) and x.layout == torch.strided]
    for number, text in [
        *((x, text) for text, x in inputs),
        *((n, f"{text}.size({dim})") for text, x in tensors for dim, n in enumerate(x.shape)),
        *((n, f"{text}.stride({dim})") for text, x in tensors for dim, n in enumerate(x.stride())),
        *((x.storage_offset(), f"{text}.storage_offset()") for text, x in tensors),
    ]:
        if isinstance(number, torch.SymInt) and not number.node.is_nested_int():
            yield number.node.expr, text


class Sources:
    """Reads the integer symbols of a graph from the inputs of a call."""

    def __init__(self, placeholders: Sequence[Node]) -> None:
        readings = list(_find_readings(placeholders))
        self._texts: dict[Any, str] = {}
        for expression, text in readings:
            if expression.is_Symbol:
                self._texts.setdefault(expression, text)
        # A guard such as `size % 4 == 0` can leave a size as `4 * s`, with no input that is `s`.
        for expression, text in readings:
            if len(unknown := expression.free_symbols - self._texts.keys()) == 1:
                (symbol,) = unknown
                rest, term = sympy.expand(expression).as_independent(symbol, as_Add=True)
                if (factor := term / symbol).is_Integer:
                    self._texts[symbol] = f"({text} - ({print_number(rest)})) // {factor}"
        self.symbols = list(self._texts)
        self.is_complete = all(each.free_symbols <= self._texts.keys() for each, _ in readings)
        steps = "".join(f"({symbol} := {text}), " for symbol, text in self._texts.items())
        self.read: Callable[[Sequence[Any]], tuple[int, ...]] = make_formula(
            ["inputs"], f"({steps})"
        )

    def describe(self, symbol: Any) -> str:
        return f"{symbol} = {self._texts[symbol]}"
