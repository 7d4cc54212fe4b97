"""Takes arrays from NumPy and DLPack, and gives them back."""

import sys
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from accy import _native
from accy._types import DLPACK_DTYPES, Array, DType, TensorType

# DLPack's kinds of memory. The host reads pinned memory, and a GPU managed memory.
_CUDA = 2
_ON_HOST = (1, 3)
_ON_GPU = (_CUDA, 13)
# What DLPack calls the stream that the driver calls 0.
_DEFAULT_STREAM = 1


@dataclass(frozen=True)
class GpuView:
    """Someone else's memory on a GPU."""

    owner: object
    gpu: int
    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    """In elements."""
    dtype: DType
    is_read_only: bool

    @property
    def is_dense(self) -> bool:
        step = 1
        for size, stride in zip(self.shape[::-1], self.strides[::-1], strict=True):
            if size != 1 and stride != step:
                return 0 in self.shape
            step *= size
        return True


class _HostMemory:
    def __init__(self, owner: object, **interface: object) -> None:
        self.owner = owner
        self.__array_interface__ = {"version": 3, **interface}


def is_instance(value: object, module: str, name: str) -> bool:
    """Whether it is of a library's type, without importing the library."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def overlaps_itself(array: Array) -> bool:
    """Whether two elements share memory. The indices of two such differ first in some dimension."""
    for dim in range(array.ndim if array.size else 0):
        rest = array[(0,) * dim]
        if np.shares_memory(rest[:1], rest[1:]):
            return True
    return False


def _import_dlpack(value: Any, stream: int) -> Array | GpuView:
    kind, gpu = map(int, value.__dlpack_device__())
    if kind not in _ON_HOST + _ON_GPU:
        raise ValueError(f"is on a DLPack device of type {kind}, not the host or an NVIDIA GPU")
    # The producer makes this stream wait for the data.
    options = {"stream": stream or _DEFAULT_STREAM} if kind in _ON_GPU else {}
    try:
        capsule = value.__dlpack__(max_version=(1, 1), **options)
    except TypeError:
        capsule = value.__dlpack__(**options)
    tensor = _native.Tensor(capsule)
    # JAX's arrays are immutable, but do not say so.
    is_read_only = tensor.is_read_only or is_instance(value, "jax", "Array")
    address, shape, strides, code, bits = tensor.describe()
    dtype = DLPACK_DTYPES.get((code, bits))
    if dtype is None:
        raise ValueError(f"has elements that Accy lacks: DLPack's code {code}, of {bits} bits")
    if kind in _ON_GPU:
        return GpuView(tensor, gpu, address, tuple(shape), tuple(strides), dtype, is_read_only)
    if 0 in shape:
        return np.empty(shape, dtype)
    memory = _HostMemory(
        tensor,
        data=(address, is_read_only),
        shape=tuple(shape),
        strides=tuple(stride * dtype.itemsize for stride in strides),
        typestr=f"=u{dtype.itemsize}",
    )
    return np.asarray(memory).view(dtype)


def _view(value: object, name: str, stream: int, writable: bool) -> Array | GpuView:
    if isinstance(value, GpuView):
        return value
    if isinstance(value, np.ndarray) or (isinstance(value, np.generic) and not writable):
        return np.asarray(value)
    if not hasattr(value, "__dlpack__"):
        raise TypeError(f"{name} is a {type(value).__name__}, not a NumPy or DLPack array")
    try:
        return _import_dlpack(value, stream)
    except ValueError as error:
        raise ValueError(f"{name} {error}") from None


def find_shape(value: object, name: str) -> tuple[int, ...]:
    """For an array that may speak only DLPack. Errors start with `name`."""
    return _view(value, name, 0, False).shape


def borrow(
    value: object, expected: TensorType, name: str, stream: int, writable: bool = False
) -> Array | GpuView:
    """A view of `value`, which must be of the expected type. Errors start with `name`."""
    view = _view(value, name, stream, writable)
    if writable and (view.is_read_only if isinstance(view, GpuView) else not view.flags.writeable):
        raise ValueError(f"{name} is read-only")
    if expected.is_packed and (view.shape, view.dtype) == expected.stored:
        return view
    if view.shape != expected.shape or view.dtype.newbyteorder("=") != expected.dtype:
        mismatch = ValueError if view.shape != expected.shape else TypeError
        raise mismatch(
            f"{name} is a {expected}, so it takes {expected.dtype} of shape {expected.shape}, "
            f"not {view.dtype} of shape {view.shape}"
        )
    return view


class DeviceArray(_native.Memory):
    """A result in a GPU's memory. Other libraries take it by DLPack, and NumPy as a copy."""

    shape: tuple[int, ...]
    dtype: DType

    def __reduce__(self) -> Any:
        raise TypeError("a DeviceArray owns its memory; numpy.asarray makes a copy")

    def __repr__(self) -> str:
        return f"DeviceArray(shape={self.shape}, dtype={self.dtype}, gpu={self._gpu})"

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("a DeviceArray reaches the host only as a copy")
        array = np.empty(self.shape, self.dtype)
        self._copy_to_host(array.ctypes.data, array.nbytes)
        return np.asarray(array, dtype)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _CUDA, self._gpu

    def __dlpack__(self, *, stream: int | None = None, **options: Any) -> Any:
        # -1 says that the consumer does its own waiting.
        return self._lend(None if stream == -1 else stream or 0).__dlpack__(**options)
