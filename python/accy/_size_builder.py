"""A Builder's sizes. Its types show their typical values, and attributes say how they change."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np

from accy import _shapes
from accy._attributes import find_sizes, print_size, print_sizes
from accy._size import Size, is_dynamic
from accy._types import DType, TensorType
from accy._value import Value

if TYPE_CHECKING:
    from accy._builder import Builder


def _check_range(size: Size, dtype: DType) -> None:
    least, most = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    with suppress(TypeError):
        if least <= size <= most:
            return
    raise ValueError(f"{size} is from {size.least} to {size.bound}, which {dtype} does not hold")


class SizeBuilder:
    def __init__(self, builder: "Builder") -> None:
        self._builder = builder
        # Those of the program's symbols.
        self.names: set[str] = set()

    def add_argument(self, symbol: Size, dtype: DType, name: str) -> Value:
        if not isinstance(symbol, Size) or not symbol._native.is_symbol:
            raise TypeError(f"a scalar argument is one accy.Size that is a symbol, not {symbol!r}")
        if dtype.kind not in "iu":
            raise TypeError(f"a scalar argument is an integer of whole bytes, not {dtype}")
        _check_range(symbol, dtype)
        value = self._builder.argument((), dtype, name=name)
        self._builder._native.make_scalar(value._number, print_size(symbol))
        self._note([symbol])
        return value

    def require(self, size: int | Size, message: str) -> None:
        self._builder._native.require(print_size(size), message)
        self._note([size])

    def make_scalar(self, size: Size, dtype: DType) -> Value:
        if dtype.kind in "biu":
            _check_range(size, dtype)
        whole = TensorType.of((), dtype if dtype.kind in "iu" else "i64")
        scalar = self._builder._op("size", [], whole, value=print_size(size))
        self._note([size])
        return scalar if whole.dtype == dtype else self._builder.convert(scalar, dtype)

    def set_shape(self, value: Value, shape: Sequence[int | Size], *, is_declared: bool) -> None:
        """Unless it is declared, the compiler finds it for itself."""
        value.shape = TensorType.of(shape, value.dtype).shape
        if is_declared:
            self._builder._native.set_shape(value._number, print_sizes(shape))
            self._note(shape)

    def infer(
        self,
        name: str,
        operands: Sequence[Value],
        attributes: Mapping[str, object],
        stated: TensorType | None,
        results: Sequence[Value],
    ) -> None:
        """Gives the results of a new op their sizes. Where two sizes meet, the compiler could keep
        either, so every op says which."""
        self._note(find_sizes(attributes))
        if not self.names and not (stated and is_dynamic(stated.shape)):
            return
        given = [each.shape for each in operands]
        shapes = [stated.shape] if stated else _shapes.infer(name, given, attributes, len(results))
        if any(map(is_dynamic, [*given, *shapes])):
            for value, shape in zip(results, shapes, strict=True):
                self.set_shape(value, shape, is_declared=value is results[0])

    def _note(self, sizes: Sequence[int | Size]) -> None:
        self.names.update(*(size._native.names for size in sizes if isinstance(size, Size)))
