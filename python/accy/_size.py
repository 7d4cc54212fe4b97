"""Integers that each call of a program decides."""

import math
import operator
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from numbers import Integral, Real
from typing import Any

from accy import _native

_Arithmetic = Callable[[_native.Size, _native.Size], _native.Size]
_LIMIT = 2**62


def _to_native(number: "int | Size") -> _native.Size:
    if isinstance(number, Size):
        return number._native
    return _native.Size(_check_limit(number))


def _check_limit(number: int) -> int:
    if abs(operator.index(number)) > _LIMIT:
        raise OverflowError(f"a size may reach {number}, which is past the limit of 2^62")
    return operator.index(number)


def _operator(name: str, *, is_reflected: bool = False) -> Callable[["Size", Any], Any]:
    arithmetic: _Arithmetic = getattr(_native.Size, name)

    def apply(self: "Size", other: Any) -> Any:
        if not isinstance(other, Size | Integral):
            return self._with_other_type(name, other, is_reflected)
        left, right = (other, self) if is_reflected else (self, other)
        if name in ("floordiv", "mod"):
            return self._divide(arithmetic, left, right)
        return self._derive(arithmetic, left, right)

    return apply


class Size:
    """A symbol, or an expression in symbols. docs/symbolic.md has what the numbers of one mean.

    Sizes and integers combine by +, -, *, //, %, `Size.min` and `Size.max`. The result is an int if
    no symbol is left in it. Whatever needs the value of a size raises TypeError, and so does a
    comparison that the ranges of the symbols do not decide.
    """

    # NumPy's scalars then leave `scalar * size` to this class.
    __array_ufunc__ = None

    def __init__(
        self, name: str, bound: int, *, least: int = 0, divisor: int = 1, typical: int | None = None
    ) -> None:
        if not isinstance(name, str):
            raise TypeError(f"the name of a symbol is a string, not {name!r}")
        if "\0" in name:
            raise ValueError(f"the name {name!r} has a null character")
        if typical is None:
            typical = bound - bound % max(divisor, 1)
        numbers = map(_check_limit, (bound, least, divisor, typical))
        self._native = _native.Size.symbol(name, *numbers)

    @cached_property
    def least(self) -> int:
        """No value is outside `least` and `bound`, but an expression need not reach them."""
        return self._native.least

    @cached_property
    def bound(self) -> int:
        return self._native.bound

    @cached_property
    def typical(self) -> int:
        return self._native.typical

    @staticmethod
    def min(x: "int | Size", y: "int | Size") -> Any:
        if is_at_most(x, y) or is_at_most(y, x):
            return x if is_at_most(x, y) else y
        return _find_size(x, y)._derive(_native.Size.min, x, y)

    @staticmethod
    def max(x: "int | Size", y: "int | Size") -> Any:
        if is_at_most(x, y) or is_at_most(y, x):
            return y if is_at_most(x, y) else x
        return _find_size(x, y)._derive(_native.Size.max, x, y)

    __add__ = _operator("add")
    __radd__ = _operator("add", is_reflected=True)
    __sub__ = _operator("sub")
    __rsub__ = _operator("sub", is_reflected=True)
    __mul__ = _operator("mul")
    __rmul__ = _operator("mul", is_reflected=True)
    __floordiv__ = _operator("floordiv")
    __rfloordiv__ = _operator("floordiv", is_reflected=True)
    __mod__ = _operator("mod")
    __rmod__ = _operator("mod", is_reflected=True)

    def __neg__(self) -> Any:
        return 0 - self

    def __le__(self, other: Any) -> bool:
        if not isinstance(other, Size | Real):
            return NotImplemented
        most: Any = other
        if not isinstance(most, Size):
            if self.bound <= most or not self.least <= most:
                return bool(self.bound <= most)
            most = math.floor(most)
        if is_at_most(self, most) or is_at_most(most + 1, self):
            return is_at_most(self, most)
        return bool((most - self)._is_not_negative())

    def __ge__(self, other: Any) -> bool:
        if not isinstance(other, Size | Real):
            return NotImplemented
        return bool(-self <= -(int(other) if isinstance(other, Integral) else other))

    def __lt__(self, other: Any) -> bool:
        return not self >= other

    def __gt__(self, other: Any) -> bool:
        return not self <= other

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Size | Real):
            return NotImplemented
        number: Any = other
        if not isinstance(number, Size):
            if not self.least <= number <= self.bound or number % 1:
                return False
            number = int(number)
        if is_at_most(self + 1, number) or is_at_most(number + 1, self):
            return False
        is_equal = is_at_most(self, number) and is_at_most(number, self)
        return is_equal or bool((self - number)._is_zero())

    def __hash__(self) -> int:
        raise TypeError(f"a set or a dictionary cannot tell what the size {self} equals")

    def __bool__(self) -> bool:
        return self != 0

    def __index__(self) -> int:
        raise TypeError(f"a number is needed here, but the size {self} depends on the call")

    def __repr__(self) -> str:
        return str(self._native)

    def _is_not_negative(self) -> bool:
        """This and `_is_zero` are asked only what the ranges do not decide."""
        raise TypeError(f"whether {self} is negative depends on the call")

    def _is_zero(self) -> bool:
        raise TypeError(f"whether {self} is 0 depends on the call")

    def _with_other_type(self, name: str, other: object, is_reflected: bool) -> Any:
        return NotImplemented

    def _derive(self, arithmetic: _Arithmetic, left: Any, right: Any) -> Any:
        native = arithmetic(_to_native(left), _to_native(right))
        # Past the limit, the native numbers saturate.
        _check_limit(max(native.bound, -native.least))
        return native.bound if native.is_constant else self._wrap(native)

    def _wrap(self, native: _native.Size) -> "Size":
        size = object.__new__(type(self))
        size._native = native
        return size

    def _divide(self, arithmetic: _Arithmetic, dividend: Any, divisor: Any) -> Any:
        """As Python does, except that a size counts as 1 in a call that makes it 0."""
        if (isinstance(divisor, Size) and divisor.least >= 0) or divisor > 0:
            return self._derive(arithmetic, dividend, divisor)
        if divisor == 0:
            raise ZeroDivisionError("a size is divided by 0")
        negated = self._derive(arithmetic, -dividend, -divisor)
        return -negated if arithmetic is _native.Size.mod else negated


def _find_size(x: object, y: object) -> Size:
    return next(each for each in (x, y) if isinstance(each, Size))


def get_typical(size: int | Size) -> int:
    return size.typical if isinstance(size, Size) else size


def get_bound(size: int | Size) -> int:
    return size.bound if isinstance(size, Size) else size


def is_dynamic(sizes: Iterable[object]) -> bool:
    return any(isinstance(size, Size) for size in sizes)


def is_empty(shape: Iterable[object]) -> bool:
    """Whether it has a static size of 0."""
    return any(is_same(size, 0) for size in shape)


def is_at_most(x: int | Size, y: int | Size) -> bool:
    """Whether that can be shown for every call."""
    if get_bound(x) <= (y.least if isinstance(y, Size) else y):
        return True
    if (x.least if isinstance(x, Size) else x) > get_bound(y):
        return False
    return _to_native(x).is_at_most(_to_native(y))


def is_same(x: object, y: object) -> bool:
    """Whether two numbers or sizes are spelled alike. Others may still be equal in some call."""
    if isinstance(x, Size) or isinstance(y, Size):
        return isinstance(x, Size) and isinstance(y, Size) and x._native.is_same(y._native)
    return x == y


def are_same(x: Sequence[object], y: Sequence[object]) -> bool:
    return len(x) == len(y) and all(map(is_same, x, y))
