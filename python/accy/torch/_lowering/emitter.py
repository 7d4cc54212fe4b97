"""A builder that knows PyTorch's rules for types, broadcasting and dimensions."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import zip_longest
from typing import Any, Literal

import ml_dtypes
import numpy as np
import torch

from accy import Builder, Size, Value
from accy._size import are_same, is_dynamic, is_empty, is_same

DType = np.dtype[Any]
Number = bool | int | float
Operand = Value | Number
Dims = int | Sequence[int] | None
Direction = Literal["eq", "ne", "ge", "gt", "le", "lt"]

BOOL, I32, I64, U32, U64 = map(np.dtype, ("bool", "int32", "int64", "uint32", "uint64"))
F32, F64, E4M3 = map(np.dtype, ("float32", "float64", ml_dtypes.float8_e4m3fn))

DTYPES: dict[torch.dtype, DType] = {
    torch.bool: BOOL,
    **{
        getattr(torch, name): np.dtype(name)
        for kind, fewest in (("int", 8), ("uint", 8), ("float", 16))
        for name in (f"{kind}{bits}" for bits in (8, 16, 32, 64) if bits >= fewest)
    },
    torch.bfloat16: np.dtype(ml_dtypes.bfloat16),
    torch.float8_e4m3fn: np.dtype(ml_dtypes.float8_e4m3fn),
    torch.float8_e5m2: np.dtype(ml_dtypes.float8_e5m2),
}
TORCH_DTYPES = {ours: theirs for theirs, ours in DTYPES.items()}

_LARGEST_E4M3 = torch.finfo(torch.float8_e4m3fn).max

# The source of the input that seeds random numbers.
SEED = object()


class Unsupported(Exception):
    """Accy lacks this use of an op. The message says which, as in "with a generator"."""


@dataclass(frozen=True)
class TensorType:
    shape: tuple[int, ...]
    dtype: DType

    @property
    def is_empty(self) -> bool:
        return is_empty(self.shape)


@dataclass(frozen=True)
class Check:
    """What to raise if a condition on the data turns out false."""

    error: type[Exception]
    message: str
    size: int | None = None
    """It takes the place of the braces in the message."""

    def describe(self) -> str:
        return self.message if self.size is None else self.message.format(self.size)


@cache
def _e4m3_saturates() -> bool:
    """Overflow gives NaN in older releases of PyTorch, as it does in Accy."""
    return not torch.tensor(1e4, device="cpu").to(torch.float8_e4m3fn).float().isnan()


def is_float(dtype: DType) -> bool:
    return dtype.kind not in "biu"


def widened(dtype: DType) -> DType:
    """The type that PyTorch computes in."""
    return F32 if is_float(dtype) and dtype.itemsize < 4 else dtype


def promoted(x: Operand, y: Operand) -> DType:
    def stand_in(each: Operand) -> Any:
        if not isinstance(each, Value):
            return 1 if isinstance(each, Size) else each
        return torch.empty([1] * len(each.shape), dtype=TORCH_DTYPES[each.dtype], device="meta")

    return DTYPES[torch.result_type(stand_in(x), stand_in(y))]


def axis(x: Value, dim: int) -> int:
    return dim % max(len(x.shape), 1)


def axes(x: Value, dims: Dims) -> list[int]:
    """The dimensions to reduce. Naming none means all."""
    listed = [dims] if isinstance(dims, int) else dims
    if not listed or not x.shape:
        return list(range(len(x.shape)))
    return sorted(axis(x, dim) for dim in listed)


def count(x: Value, dims: Sequence[int]) -> int:
    return math.prod(x.shape[dim] for dim in dims)


def index_type(size: int) -> DType:
    """The narrowest that kernels handle well, and that holds each place and the size."""
    return I32 if size < 2**31 else I64


def replaced(shape: Sequence[int], dim: int, *sizes: int) -> tuple[int, ...]:
    return (*shape[:dim], *sizes, *shape[dim + 1 :])


def broadcast_shapes(*shapes: Sequence[int]) -> tuple[int, ...]:
    if not any(map(is_dynamic, shapes)):
        return np.broadcast_shapes(*shapes)
    columns = zip_longest(*map(reversed, shapes), fillvalue=1)
    return tuple(next((n for n in each if not is_same(n, 1)), 1) for each in columns)[::-1]


def identity(combiner: str, dtype: DType) -> Number:
    if combiner not in ("min", "max"):
        return int(combiner in ("mul", "and"))
    if dtype == BOOL:
        return combiner == "min"
    if is_float(dtype):
        return math.inf if combiner == "min" else -math.inf
    return int(np.iinfo(dtype).max if combiner == "min" else np.iinfo(dtype).min)


class Emitter(Builder):
    def __init__(self, *, tf32: bool, for_gpu: bool) -> None:
        super().__init__()
        self.tf32 = tf32
        # Whether eager would run on a GPU, where it checks less.
        self.for_gpu = for_gpu
        # The types of the results of the op that is being lowered.
        self.traced: Sequence[TensorType | None] = ()
        # Each check, with whether it holds.
        self.checks: dict[Check, Value] = {}
        # The program's arguments, by what the caller will pass for each.
        self.inputs: dict[object, Value] = {}
        # The arguments that a result will overwrite.
        self.writable: set[Value] = set()
        self.numbers_drawn = 0

    def input(self, source: object, shape: Sequence[int], dtype: DType) -> Value:
        if source not in self.inputs:
            self.inputs[source] = self.argument(shape, dtype)
        return self.inputs[source]

    @property
    def result(self) -> TensorType:
        return next(result for result in self.traced if result is not None)

    def cast(self, x: Operand | Size, dtype: DType) -> Value:
        """Converts as PyTorch does."""
        if isinstance(x, Size):
            x = self.full((), x, I64)
        if isinstance(x, Value) and x.dtype == dtype:
            return x
        if widened(dtype) != dtype:
            # It reaches the narrow floats by way of f32.
            if not isinstance(x, Value) and dtype != E4M3:
                with np.errstate(all="ignore"):
                    return self.full((), np.float32(x), dtype)
            if not isinstance(x, Value) or dtype == E4M3 or x.dtype.itemsize > 2:
                x = self.cast(x, F32)
            if dtype == E4M3 and _e4m3_saturates():
                x = self.clamp(-_LARGEST_E4M3, x, _LARGEST_E4M3)
        if isinstance(x, Value):
            # Accy saturates, where PyTorch wraps through a wider integer.
            wraps = is_float(x.dtype) and dtype.kind in "iu" and dtype.itemsize < 4
            return self.convert(self.convert(x, I64) if wraps else x, dtype)
        # A number wraps or overflows if the type cannot hold it.
        with np.errstate(all="ignore"):
            return self.full((), np.asarray(x).astype(dtype).item(), dtype)

    def formula(self, name: str, *operands: Value) -> Value:
        """A function such as "lgamma", which expands as it does in the import of StableHLO."""
        return self._op(name, operands)

    def widen(self, x: Value) -> Value:
        return self.cast(x, widened(x.dtype))

    def expand(self, x: Value, shape: Sequence[int]) -> Value:
        if are_same(x.shape, shape):
            return x
        return self.broadcast_in_dim(x, shape, range(len(shape) - len(x.shape), len(shape)))

    def fit(self, x: Operand, shape: Sequence[int], dtype: DType) -> Value:
        return self.expand(self.cast(x, dtype), shape)

    def like(self, x: Operand, model: Value) -> Value:
        return self.fit(x, model.shape, model.dtype)

    def view(self, x: Value, shape: Sequence[int]) -> Value:
        return x if are_same(x.shape, shape) else self.reshape(x, shape)

    def permute(self, x: Value, dims: Sequence[int]) -> Value:
        return x if list(dims) == sorted(dims) else self.transpose(x, dims)

    def narrow(self, x: Value, dim: int, start: int, length: int, step: int = 1) -> Value:
        if is_same(length, x.shape[dim]):
            return x
        rank = len(x.shape)
        return self.slice(
            x,
            replaced([0] * rank, dim, start),
            replaced(x.shape, dim, start + (length - 1) * step + 1),
            replaced([1] * rank, dim, step),
        )

    def positions(self, shape: Sequence[int], dtype: DType) -> Value:
        """Each element's place in row-major order."""
        if not is_dynamic(shape[1:]):
            return self.view(self.iota((math.prod(shape),), dtype, 0), shape)
        # That view would divide by the sizes.
        places = self.iota(shape, dtype, 0)
        for dim in range(1, len(shape)):
            places = places * shape[dim] + self.iota(shape, dtype, dim)
        return places

    def fold(self, combiner: str, x: Value, dims: Sequence[int]) -> Value:
        return self.reduce(x, identity(combiner, x.dtype), dims, combiner) if dims else x

    def spread(self, reduced: Value, shape: Sequence[int], dims: Sequence[int]) -> Value:
        """Repeats the result of a reduction along the dimensions that it lost."""
        kept = [dim for dim in range(len(shape)) if dim not in dims]
        return self.broadcast_in_dim(reduced, shape, kept)

    def fold_and_spread(self, combiner: str, x: Value, dims: Sequence[int]) -> Value:
        return self.spread(self.fold(combiner, x, dims), x.shape, dims)

    def where(self, mask: Value, x: Operand, y: Operand) -> Value:
        model = x if isinstance(x, Value) else y
        assert isinstance(model, Value)
        return self.select(self.expand(mask, model.shape), self.like(x, model), self.like(y, model))

    def precision(self, dtype: DType) -> Literal["default", "tf32"]:
        return "tf32" if self.tf32 and dtype == F32 else "default"

    def product(
        self,
        x: Value,
        y: Value,
        contract: tuple[Sequence[int], Sequence[int]],
        batch: Sequence[int] = (),
    ) -> Value:
        """A dot that is not yet rounded to a narrow type."""
        return self.dot_general(
            x,
            y,
            contract=contract,
            batch=(batch, batch),
            dtype=widened(x.dtype),
            precision=self.precision(x.dtype),
        )

    def require(self, condition: Value, check: Check) -> None:
        holds = self.fold("and", condition, axes(condition, None))
        self.checks[check] = self.and_(self.checks[check], holds) if check in self.checks else holds
