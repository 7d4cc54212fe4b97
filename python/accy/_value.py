"""The tensors of a Builder."""

from typing import TYPE_CHECKING, Any

import numpy as np

from accy._size import Size
from accy._types import NAMES, TensorType

if TYPE_CHECKING:
    from accy._builder import Builder

Number = bool | int | float | np.generic | Size


class Value:
    """A tensor in a program that is being built."""

    # NumPy's scalars then leave `scalar * value` to this class.
    __array_ufunc__ = None

    def __init__(self, builder: "Builder", number: int) -> None:
        self._builder = builder
        self._number = number
        # Each is an int, or in a symbolic program a Size.
        self.shape: tuple[Any, ...]
        self.shape, self.dtype = TensorType.parse(builder._native.get_type(number))

    def __repr__(self) -> str:
        sizes = (f"({size})" if isinstance(size, Size) else size for size in self.shape)
        return f"<accy.Value tensor<{''.join(f'{size}x' for size in sizes)}{NAMES[self.dtype]}>>"

    def __bool__(self) -> bool:
        raise TypeError("a Value has no contents until the program runs; use Builder.select")

    def __neg__(self) -> "Value":
        return self._builder.neg(self)

    def __add__(self, other: "Operand") -> "Value":
        return self._builder.add(self, other)

    def __radd__(self, other: Number) -> "Value":
        return self._builder.add(other, self)

    def __sub__(self, other: "Operand") -> "Value":
        return self._builder.sub(self, other)

    def __rsub__(self, other: Number) -> "Value":
        return self._builder.sub(other, self)

    def __mul__(self, other: "Operand") -> "Value":
        return self._builder.mul(self, other)

    def __rmul__(self, other: Number) -> "Value":
        return self._builder.mul(other, self)

    def __truediv__(self, other: "Operand") -> "Value":
        return self._builder.div(self, other)

    def __rtruediv__(self, other: Number) -> "Value":
        return self._builder.div(other, self)


Operand = Value | Number
