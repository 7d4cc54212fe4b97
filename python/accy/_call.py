"""Binds the arrays of one call. The native part binds those that fit, and this copies the rest."""

import operator
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from accy import _native, _nibbles
from accy._arrays import DeviceArray, GpuView, borrow, is_instance, overlaps_itself
from accy._builder import Builder
from accy._types import Array, TensorType

if TYPE_CHECKING:
    from accy._executable import Executable

_ALIGNMENT = 16


@lru_cache(maxsize=256)
def _compile_packing(
    tensor: TensorType, strides: tuple[int, ...], first: int, length: int, targets: tuple[str, ...]
) -> "Executable":
    """The program that gathers a strided tensor from a run of `length` elements."""
    from accy._compile import compile

    b = Builder()
    storage = b.argument([length], tensor.dtype)
    index = b.full(tensor.shape, first, "i64")
    for dim, stride in enumerate(strides):
        index += b.iota(tensor.shape, "i64", dim) * stride
    packed = b.gather(
        storage,
        index,
        slice_sizes=[1],
        index_vector_dim=len(strides),
        collapsed_slice_dims=[0],
        start_index_map=[0],
    )
    return compile(b.finish(packed), targets)


def _pack(view: GpuView, targets: tuple[str, ...], stream: int) -> Any:
    reaches = [(n - 1) * stride for n, stride in zip(view.shape, view.strides, strict=True)]
    width = view.dtype.itemsize
    lowest = view.address + width * sum(min(reach, 0) for reach in reaches)
    base = lowest - lowest % _ALIGNMENT
    first = (view.address - base) // width
    length = first + sum(max(reach, 0) for reach in reaches) + 1
    tensor = TensorType(view.shape, view.dtype)
    storage = GpuView(view.owner, view.gpu, base, (length,), (1,), view.dtype, True)
    return _compile_packing(tensor, view.strides, first, length, targets)(storage, stream=stream)[0]


def _is_plain(array: Array) -> bool:
    return array.flags.c_contiguous and array.dtype.isnative


def _check_stream(stream: int) -> int:
    if operator.index(stream) < 0:
        raise ValueError(f"{stream} is not a CUDA stream")
    return operator.index(stream)


def _needs_pytorch(array: Any) -> bool:
    """Whether it is a tensor for PyTorch to write out. DLPack would lose a lazy negation."""
    if not is_instance(array, "torch", "Tensor") or array.requires_grad:
        return False
    is_lazy = array.is_neg() or array._is_zerotensor()
    return bool(is_lazy or (array.is_cuda and not array.is_contiguous()))


class Call:
    """A program, bound to its arrays. Slots number the arguments and then the results."""

    def __init__(
        self,
        exe: "Executable",
        arrays: Sequence[object],
        device: str,
        stream: int | None,
        out: Sequence[object] | None,
    ) -> None:
        self._exe = exe
        self._count = len(exe._arguments)
        if len(arrays) != self._count:
            raise TypeError(f"the program takes {self._count} arguments, not {len(arrays)}")
        if out is not None and (not isinstance(out, Sequence) or len(out) != len(exe._results)):
            raise TypeError(f"out must be a sequence of {len(exe._results)} arrays or Nones")
        slots = [*arrays, *([None] * len(exe._results) if out is None else out)]
        self._sizes = exe._solve(slots)
        self.native = _native.Call(exe._signature, slots, self._sizes)
        # For an argument that does not fit, what binds a copy of it before each run. It is given
        # the call, since a cycle of references would keep the arrays.
        self._copies: dict[int, Callable[[Call, int], None]] = {}
        # Each array of `out` on the host, with the plain one that is written first.
        self._downloads: dict[int, tuple[Array, Array]] = {}
        self._gpus: set[int] = set()

        misfits = self.native.misfits
        for slot in misfits:
            if _needs_pytorch(slots[slot]):
                self._bind_through_pytorch(slot, slots[slot])
        self.stream = self.native.get_current_stream() if stream is None else _check_stream(stream)
        for slot in misfits:
            if slot >= self._count:
                self._bind_result(slot, slots[slot])
            elif slot not in self._copies:
                self._bind_argument(slot, slots[slot], self.stream)
        if out is not None:
            self._check_results_are_apart()
        gpus = self.native.gpus | self._gpus
        self._program = exe._load(exe._choose_place(device, gpus))
        self.results = self._provide_results(slots[self._count :], bool(gpus))

    def _bind_through_pytorch(self, slot: int, tensor: Any) -> None:
        if slot >= self._count:
            raise ValueError(
                f"out[{slot - self._count}] must be dense and row-major, and not lazily negated"
            )
        dense = tensor.new_empty(tensor.shape)
        is_bound = self.native.bind(slot, dense)
        self._gpus.update([tensor.device.index] if tensor.is_cuda else [])

        def copy(call: Call, stream: int) -> None:
            dense.copy_(tensor)
            if not is_bound:
                call._bind_argument(slot, dense, stream)

        self._copies[slot] = copy

    def _bind_view(self, slot: int, view: Array | GpuView) -> None:
        if isinstance(view, GpuView):
            self.native.bind_address(slot, view.address, view.gpu, view.owner, view.is_read_only)
        else:
            self.native.bind_address(slot, view.ctypes.data, None, view, False)

    def _bind_argument(self, slot: int, value: object, stream: int) -> None:
        tensor = self._exe._get_type(slot, self._sizes)
        if _nibbles.holds_nibbles(value):
            array = np.asarray(
                borrow(np.asarray(value), tensor, self._exe._describe_argument(slot), stream)
            )
            self._copies[slot] = lambda call, _: call._bind_view(slot, _nibbles.pack(array))
            return
        view = borrow(value, tensor, self._exe._describe_argument(slot), stream)
        if view.is_dense if isinstance(view, GpuView) else _is_plain(view):
            self._bind_view(slot, view)
            return
        if isinstance(view, GpuView):
            self._gpus.add(view.gpu)
        self._copies[slot] = lambda call, stream: call._bind_copy(slot, view, stream)

    def _bind_copy(self, slot: int, view: Array | GpuView, stream: int) -> None:
        if isinstance(view, GpuView):
            self.native.bind(slot, _pack(view, self._exe.targets, stream))
        else:
            self._bind_view(slot, np.asarray(view, view.dtype.newbyteorder("="), order="C"))

    def _bind_result(self, slot: int, value: object) -> None:
        index = slot - self._count
        tensor = self._exe._get_type(slot, self._sizes)
        view = borrow(value, tensor, f"out[{index}]", self.stream, True)
        if isinstance(view, GpuView):
            if not view.is_dense:
                raise ValueError(f"out[{index}] is on a GPU, so it must be dense and row-major")
            self._bind_view(slot, view)
            return
        if not _is_plain(view) and overlaps_itself(view):
            raise ValueError(f"out[{index}] overlaps itself")
        is_plain = _is_plain(view) and not _nibbles.holds_nibbles(view)
        plain = view if is_plain else np.empty(*tensor.stored)
        self._downloads[slot] = view, plain
        self._bind_view(slot, plain)

    def _find_overlapping_downloads(self) -> tuple[int, int] | None:
        views = [(byte_bounds(view), slot, view) for slot, (view, _) in self._downloads.items()]
        reaching: list[tuple[int, int, Array]] = []
        for (start, end), slot, view in sorted(views):
            reaching = [each for each in reaching if each[0] > start]
            for _, other, earlier in reaching:
                if np.shares_memory(view, earlier):
                    return other, slot
            reaching.append((end, slot, view))
        return None

    def _check_results_are_apart(self) -> None:
        if slots := self.native.find_overlapping_results() or self._find_overlapping_downloads():
            first, second = sorted(slot - self._count for slot in slots)
            raise ValueError(f"out[{first}] and out[{second}] overlap")

    def _provide_results(self, given: list[Any], is_on_gpu: bool) -> tuple[Any, ...]:
        missing = [index for index, array in enumerate(given) if array is None]
        if not is_on_gpu:
            for index in missing:
                tensor = self._exe._get_type(self._count + index, self._sizes)
                given[index] = np.empty(*tensor)
                bind = self._bind_result if tensor.is_packed else self._bind_view
                bind(self._count + index, given[index])
            return tuple(given)
        # One array may be donated twice, or be in `out` too. Then results get new memory.
        for donated in (self._exe._donated - self._copies.keys(), ()):
            for index in missing:
                alias = self._exe._aliases[index]
                home = alias if alias in donated else None
                slot = self._count + index
                given[index] = DeviceArray(self.native, slot, self._program, self.stream, home)
                given[index].shape, given[index].dtype = self._exe._get_stored(slot, self._sizes)
            if not donated or not self.native.find_overlapping_results():
                break
        return tuple(given)

    def run(self, stream: int, replay: _native.Replay | None = None) -> None:
        for copy in self._copies.values():
            copy(self, stream)
        self.native.run(self._program, stream, replay)
        for array, plain in self._downloads.values():
            if _nibbles.holds_nibbles(array):
                array[...] = _nibbles.unpack(plain, TensorType(array.shape, array.dtype))
            elif plain is not array:
                array[...] = plain

    def time(self) -> float:
        """The median seconds of a run, between device events. The arguments must be plain."""
        return self.native.time(self._program)


class Graph:
    """A call whose kernels are one CUDA graph, from `Executable.capture`. It keeps its arrays."""

    def __init__(self, call: Call, stream: int | None) -> None:
        self._call = call
        self._stream = stream
        self._replay = _native.Replay()

    def replay(self, stream: int | None = None) -> tuple[Any, ...]:
        """Runs the program on what the arrays hold now, and gives the same results each time."""
        stream = self._stream if stream is None else stream
        current = self._call.native.get_current_stream
        self._call.run(current() if stream is None else _check_stream(stream), self._replay)
        return self._call.results
