"""A Builder's 4-bit integers. The dialect has none, so each is built as a byte of the same value.

Unpacking is spelled as the import of StableHLO spells it, so a dot takes the bytes as they are.
"""

import copy
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

import numpy as np

from accy import _nibbles
from accy._size import Size, is_dynamic
from accy._types import DTYPES, NAMES, NIBBLES, Array, DType, TensorType

if TYPE_CHECKING:
    from accy._builder import Builder
    from accy._value import Number, Value

_BYTES = {NIBBLES["i4"]: DTYPES["i8"], NIBBLES["ui4"]: DTYPES["ui8"]}
# The ops that only move elements, and which of their operands hold those.
_MOVED = {
    **dict.fromkeys(("broadcast_in_dim", "reshape", "transpose", "reverse"), slice(1)),
    **dict.fromkeys(("slice", "dynamic_slice", "gather"), slice(1)),
    **dict.fromkeys(("pad", "dynamic_update_slice"), slice(2)),
    "concatenate": slice(None),
    "select": slice(1, None),
}


def _retype(value: "Value", dtype: DType) -> "Value":
    other = copy.copy(value)
    other.dtype = dtype
    return other


def _as_bytes(value: "Value") -> "Value":
    return _retype(value, _BYTES[value.dtype]) if _nibbles.holds_nibbles(value) else value


def _get_range(dtype: DType) -> range:
    return range(-8, 8) if dtype == NIBBLES["i4"] else range(16)


class NibbleBuilder:
    """Adds the ops that stand for those on 4-bit integers, and keeps the declared signature."""

    def __init__(self, builder: "Builder") -> None:
        self._builder = builder
        self._arguments: list[TensorType] = []
        self._stored: dict[Value, Value] = {}
        self._depth = 0

    @staticmethod
    def are_in(operands: Sequence["Value"], result: TensorType | None) -> bool:
        return any(map(_nibbles.holds_nibbles, [*operands, result]))

    @staticmethod
    def refuse(dtype: DType) -> None:
        if dtype in _BYTES:
            raise TypeError(f"{NAMES[dtype]} can only be moved or converted; convert it first")

    @staticmethod
    def store(tensor: TensorType) -> TensorType:
        """The type of an argument or a result, as the function has it."""
        if tensor.is_packed and is_dynamic(tensor.shape):
            name = NAMES[tensor.dtype]
            raise TypeError(f"an argument or a result of {name} cannot have a dynamic size")
        return tensor.stored

    @property
    def is_in_region(self) -> bool:
        return self._depth > 0

    @contextmanager
    def in_region(self) -> Iterator[None]:
        """Arguments that are added inside are not the program's."""
        self._depth += 1
        try:
            yield
        finally:
            self._depth -= 1

    def declare_argument(self, stored: "Value", tensor: TensorType) -> "Value":
        if self.is_in_region:
            self.refuse(tensor.dtype)
            return stored
        self._arguments.append(tensor)
        if not tensor.is_packed:
            return stored
        value = self._unpack(stored, tensor)
        self._stored[value] = stored
        return value

    def find_stored(self, value: "Value") -> "Value":
        """The packed bytes of a 4-bit argument, or else the value as it is built."""
        return self._stored.get(value, _as_bytes(value)) if self.are_in([value], None) else value

    def declare_results(self, results: Sequence["Value"]) -> list["Value"]:
        """Gives the values that the function returns."""
        self._builder._numbers([_as_bytes(value) for value in results])
        types = [TensorType(value.shape, value.dtype) for value in results]
        signature = " -> ".join(f"({', '.join(map(str, s))})" for s in (self._arguments, types))
        is_packed = any(tensor.is_packed for tensor in self._arguments + types)
        self._builder._native.declare_packed(signature if is_packed else "")
        return [self._pack(value) if value.dtype in _BYTES else value for value in results]

    def constant(self, array: Array) -> "Value":
        stored = self._builder.constant(_nibbles.pack(array))
        return self._unpack(stored, TensorType(array.shape, array.dtype))

    def full(self, tensor: TensorType, value: "Number") -> "Value":
        if isinstance(value, Size):
            self.refuse(tensor.dtype)
        number = np.asarray(value)
        if number.ndim or number.item() not in _get_range(tensor.dtype):
            raise ValueError(f"{value!r} is not a value of {tensor.dtype}")
        byte = self._builder.full(tensor.shape, number.item(), _BYTES[tensor.dtype])
        return _retype(byte, tensor.dtype)

    def apply(
        self,
        name: str,
        operands: Sequence["Value"],
        result: TensorType | None,
        attributes: dict[str, object],
    ) -> "Value":
        wide = [_as_bytes(value) for value in operands]
        self._builder._numbers(wide)
        if name == "convert" and result:
            return self._convert(wide[0], result.dtype)
        types = {value.dtype for value in operands[_MOVED.get(name, slice(0))]}
        if not types & _BYTES.keys():
            for dtype in [value.dtype for value in operands] + ([result.dtype] if result else []):
                self.refuse(dtype)
        if len(types) > 1:
            names = " and ".join(sorted(NAMES[dtype] for dtype in types))
            raise TypeError(f"{name} needs one element type, but has {names}")
        (dtype,) = types
        result = result and TensorType(result.shape, _BYTES[dtype])
        return _retype(self._builder._op(name, wide, result, **attributes), dtype)

    def _convert(self, x: "Value", dtype: DType) -> "Value":
        """As to any integer, a float saturates and an integer wraps."""
        b = self._builder
        converted = b.convert(x, _BYTES.get(dtype, dtype))
        if dtype not in _BYTES:
            return converted
        if x.dtype.kind in "biu":
            return _retype(self._wrap(converted), dtype)
        values = _get_range(dtype)
        return _retype(b.min(b.max(converted, values[0]), values[-1]), dtype)

    def _wrap(self, x: "Value") -> "Value":
        b = self._builder
        if x.dtype.kind == "u":
            return b.and_(x, 15)
        return b.shift_right_arithmetic(b.shift_left(x, 4), 4)

    def _unpack(self, stored: "Value", tensor: TensorType) -> "Value":
        b, (pairs,), byte = self._builder, stored.shape, _BYTES[tensor.dtype]
        both = b.bitcast(b.reshape(stored, [pairs, 1]), byte)
        shift = b.shift_right_logical if byte.kind == "u" else b.shift_right_arithmetic
        flat = b.reshape(b.concatenate([self._wrap(both), shift(both, 4)], 1), [2 * pairs])
        flat = b.slice(flat, [0], [math.prod(tensor.shape)])
        return _retype(b.reshape(flat, tensor.shape), tensor.dtype)

    def _pack(self, value: "Value") -> "Value":
        if value in self._stored:
            return self._stored[value]
        b, count = self._builder, math.prod(value.shape)
        self.store(TensorType(value.shape, value.dtype))
        flat = b.pad(b.reshape(b.bitcast(_as_bytes(value), "ui8"), [count]), 0, [0], [count % 2])
        low, high = (b.slice(flat, [min(i, count)], flat.shape, [2]) for i in (0, 1))
        return b.or_(b.and_(low, 15), b.shift_left(high, 4))
