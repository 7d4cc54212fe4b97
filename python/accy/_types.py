"""Element types, as MLIR, NumPy and DLPack name them."""

import math
import operator
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np
from numpy.typing import DTypeLike, NDArray

from accy._size import Size, get_typical

Array = NDArray[Any]
DType = np.dtype[Any]

# MLIR's name, NumPy's type, and DLPack's code.
_TYPES: list[tuple[str, DType, int]] = [
    ("i1", np.dtype(bool), 6),
    *((f"i{bits}", np.dtype(f"int{bits}"), 0) for bits in (8, 16, 32, 64)),
    *((f"ui{bits}", np.dtype(f"uint{bits}"), 1) for bits in (8, 16, 32, 64)),
    *((f"f{bits}", np.dtype(f"float{bits}"), 2) for bits in (16, 32, 64)),
    ("bf16", np.dtype(ml_dtypes.bfloat16), 4),
    ("f8E4M3FN", np.dtype(ml_dtypes.float8_e4m3fn), 10),
    ("f8E5M2", np.dtype(ml_dtypes.float8_e5m2), 12),
]
DTYPES = {name: dtype for name, dtype, _ in _TYPES}
# DLPack has no arrays of these, which a program takes two to a byte.
NIBBLES = {"i4": np.dtype(ml_dtypes.int4), "ui4": np.dtype(ml_dtypes.uint4)}
_NAMED = DTYPES | NIBBLES
NAMES = {dtype: name for name, dtype in _NAMED.items()}
DLPACK_CODES = {dtype: code for _, dtype, code in _TYPES}
DLPACK_DTYPES = {(code, 8 * dtype.itemsize): dtype for _, dtype, code in _TYPES}


def to_dtype(dtype: DTypeLike) -> DType:
    """MLIR's names come first, so "i8" is one byte."""
    if isinstance(dtype, str) and dtype in _NAMED:
        return _NAMED[dtype]
    native = np.dtype(dtype).newbyteorder("=")
    if native not in NAMES:
        raise TypeError(f"Accy has no element type {native}")
    return native


Slot = tuple[Sequence[int], Sequence[int], int, int]


def describe_slot(shape: Sequence[int], strides: Sequence[int], dtype: DType) -> Slot:
    """What `_native.Signature` asks of an array."""
    return shape, strides, DLPACK_CODES[dtype], 8 * dtype.itemsize


class TensorType(NamedTuple):
    shape: tuple[Any, ...]
    """Each is an int, or in a Builder a Size."""
    dtype: DType

    @classmethod
    def of(cls, shape: Iterable[int | Size], dtype: DTypeLike) -> "TensorType":
        sizes = tuple(size if isinstance(size, Size) else operator.index(size) for size in shape)
        if any(get_typical(size) < 0 for size in sizes):
            raise ValueError(f"the shape {sizes} has a negative size")
        return cls(sizes, to_dtype(dtype))

    @classmethod
    def parse(cls, text: str) -> "TensorType":
        *sizes, name = text.removeprefix("tensor<").removesuffix(">").split("x")
        return cls(tuple(map(int, sizes)), _NAMED[name])

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def is_packed(self) -> bool:
        return self.dtype in NIBBLES.values()

    @property
    def stored(self) -> "TensorType":
        """The array that it is on a device."""
        pairs = (math.prod(self.shape) + 1) // 2
        return TensorType((pairs,), DTYPES["ui8"]) if self.is_packed else self

    def describe_slot(self) -> Slot:
        strides = [math.prod(self.shape[dim + 1 :]) for dim in range(len(self.shape))]
        # The strides of an empty tensor mean nothing, and may overflow.
        return describe_slot(self.shape, strides if self.nbytes else self.shape, self.dtype)

    def __str__(self) -> str:
        sizes = map(get_typical, self.shape)
        return f"tensor<{''.join(f'{size}x' for size in sizes)}{NAMES[self.dtype]}>"
