"""Lets a lowering treat a size as it does an int, and notes what it so assumes.

A comparison that the ranges leave open gets the answer of the call that is being compiled, and
becomes a *guard*, which later calls must meet. Whatever needs the value of a size *pins* its
symbols: the graph is then translated again, with numbers for those.
"""

import operator
from typing import Any

from accy import Size, Value, _native


class Guards:
    def __init__(self) -> None:
        # Each as Python spells it, with a size that is negative where it fails.
        self.conditions: dict[str, Size] = {}
        # The names of the symbols.
        self.pinned: set[str] = set()

    def make_symbol(self, name: str, bound: int, least: int, typical: int) -> "GuardedSize":
        symbol = GuardedSize(name, bound, least=least, typical=typical)
        symbol.guards = self
        return symbol

    def is_zero(self, size: int | Size) -> bool:
        if not isinstance(size, Size):
            return size == 0
        distance = Size.max(size, -size)
        is_zero = size.typical == 0
        self.conditions[f"{size} {'==' if is_zero else '!='} 0"] = (
            -distance if is_zero else distance - 1
        )
        return is_zero


class GuardedSize(Size):
    guards: Guards

    def __index__(self) -> int:
        self.guards.pinned.update(self._native.names)
        return self.typical

    def __hash__(self) -> int:
        return hash(repr(self))

    def __truediv__(self, other: Any) -> Any:
        return self._with_other_type("truediv", other, False)

    def __rtruediv__(self, other: Any) -> Any:
        return self._with_other_type("truediv", other, True)

    def _is_not_negative(self) -> bool:
        holds = self.typical >= 0
        self.guards.conditions[f"{self} {'>=' if holds else '<'} 0"] = self if holds else -1 - self
        return holds

    def _is_zero(self) -> bool:
        # A lowering may go on to use one size for the other, and a dynamic one is never static.
        return int(self) == 0 if self.typical == 0 else self.guards.is_zero(self)

    def _with_other_type(self, name: str, other: object, is_reflected: bool) -> Any:
        if isinstance(other, Value):
            return NotImplemented
        operands = (other, int(self)) if is_reflected else (int(self), other)
        return getattr(operator, name)(*operands)

    def _wrap(self, native: _native.Size) -> Size:
        size: Any = super()._wrap(native)
        size.guards = self.guards
        wrapped: Size = size
        return wrapped
