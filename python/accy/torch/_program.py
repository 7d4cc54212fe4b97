"""One program of Accy, called on PyTorch's tensors."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, NamedTuple

import torch
from torch._C._dynamo import guards

import accy
from accy import _native
from accy._size import get_typical, is_dynamic
from accy._types import Slot, describe_slot

from ._lowering import DTYPES, Check
from ._sizes import Formula, make_formula


@dataclass(frozen=True)
class Layout:
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: torch.dtype
    device: torch.device

    @property
    def is_dynamic(self) -> bool:
        return is_dynamic((*self.shape, *self.strides))

    @cached_property
    def typical(self) -> "Layout":
        """In the call that was compiled."""
        shape, strides = (tuple(map(get_typical, each)) for each in (self.shape, self.strides))
        return Layout(shape, strides, self.dtype, self.device)

    @cached_property
    def order(self) -> tuple[int, ...]:
        """The dimensions from the outermost in memory to the innermost. A program takes and gives
        tensors in this order, so that a transposed one needs no copy."""
        dims, shape, strides = range(len(self.shape)), self.typical.shape, self.typical.strides
        moving = [dim for dim in dims if shape[dim] > 1 and strides[dim] > 0]
        ordered = iter(sorted(moving, key=lambda dim: -strides[dim]))
        return tuple(next(ordered) if dim in moving else dim for dim in dims)

    @cached_property
    def stored(self) -> "Layout":
        """The same without gaps or repeats, as a program takes it."""
        strides, step = [0] * len(self.shape), 1
        for dim in reversed(self.order):
            strides[dim] = step
            step *= max(self.shape[dim], 1)
        return Layout(self.shape, tuple(strides), self.dtype, self.device)

    @cached_property
    def allocate(self) -> Callable[[], torch.Tensor]:
        """On a GPU, it must be the current one. As in Inductor, this skips the dispatcher."""
        return partial(self.empty, self.shape, self.strides, self.dtype)

    @property
    def empty(self) -> Any:
        return (
            guards._empty_strided_cuda if self.device.type == "cuda" else guards._empty_strided_cpu
        )

    def describe_slot(self) -> Slot:
        return describe_slot(self.shape, self.stored.strides, DTYPES[self.dtype])


class Compiled(NamedTuple):
    executable: accy.Executable
    is_replayed: bool
    """Whether its kernels are launched as a CUDA graph."""


class _Loaded(NamedTuple):
    program: _native.Program
    replay: _native.Replay | None
    signature: _native.Signature
    slots: list[Layout]
    allocators: list[Callable[[], torch.Tensor]]
    """For the fresh results."""
    scratch: list[Callable[[], torch.Tensor]]
    """For the slots after the updated results: the flags, and on a GPU the arena."""
    seeds: list[int]
    gpu: int | None


@dataclass
class Program:
    """Its results are the fresh tensors, then the updated ones, then a flag for each check."""

    text: str
    device: torch.device
    arguments: Sequence[Layout | None]
    """None stands for the seed."""
    fresh: Sequence[Layout]
    updated: Sequence[Layout]
    checks: Sequence[Check]
    compiled: Compiled = field(init=False)

    @cached_property
    def _loaded(self) -> _Loaded:
        exe, is_replayed = self.compiled
        gpu = self.device.index if self.device.type == "cuda" else None
        integer = Layout((), (), torch.int64, self.device)
        scratch = [Layout((), (), torch.bool, self.device)] * len(self.checks)
        if gpu is not None and (exe._arena_bytes or exe._is_symbolic):
            scratch.append(Layout((exe._arena_bytes,), (1,), torch.uint8, self.device))
        count = len(exe._arguments)
        arguments = [each or integer for each in self.arguments]
        arguments += [integer] * (count - len(arguments))
        slots = [each.typical for each in (*arguments, *self.fresh, *self.updated, *scratch)]
        described = [each.describe_slot() for each in slots]
        signature = _native.Signature(described, count, True, len(self.fresh))
        if exe._is_symbolic:
            signature.make_symbolic(exe._artifact, [each.order for each in slots])
        return _Loaded(
            exe._load(exe._choose_place("auto", set() if gpu is None else {gpu})),
            _native.Replay() if is_replayed else None,
            signature,
            slots,
            [layout.typical.allocate for layout in self.fresh],
            [layout.allocate for layout in scratch],
            [slot for slot, layout in enumerate(self.arguments) if layout is None],
            gpu,
        )

    def run(
        self, tensors: Sequence[torch.Tensor], updated: Sequence[torch.Tensor]
    ) -> list[torch.Tensor]:
        _, _, signature, _, allocators, scratch, seeds, gpu = self._loaded
        if gpu is not None and torch._C._cuda_getDevice() != gpu:
            with torch.cuda.device(gpu):
                return self.run(tensors, updated)
        fresh = [*map(operator.call, allocators)]
        arrays = [*tensors, *fresh, *updated, *map(operator.call, scratch)]
        for slot in seeds:
            arrays.insert(slot, self._draw_seed())
        self._launch(_native.Call(signature, arrays), arrays, None, self.checks)
        return fresh

    def _draw_seed(self) -> torch.Tensor:
        return torch.randint(2**63 - 1, (), dtype=torch.int64, device=self.device)

    def _launch(
        self,
        call: _native.Call,
        arrays: list[Any],
        sizes: _native.Sizes | None,
        checks: Sequence[Check],
    ) -> None:
        program, replay, _, _, _, scratch, _, gpu = self._loaded
        copies = {}
        for slot in call.misfits:
            copies[slot] = self._bind_copy(call, slot, arrays[slot], sizes)
        call.run(program, 0 if gpu is None else torch._C._cuda_getCurrentRawStream(gpu), replay)

        if checks:
            _check(checks, arrays[len(arrays) - len(scratch) :])
        for slot, copy in copies.items():
            if slot >= len(self.arguments):
                arrays[slot].detach().copy_(copy)

    def _bind_copy(
        self, call: _native.Call, slot: int, tensor: Any, sizes: _native.Sizes | None
    ) -> torch.Tensor:
        """For a tensor that has gaps, repeats or other strides, or whose elements are lazy."""
        layout = self._loaded.slots[slot].stored
        if sizes is not None:
            layout = Layout(*sizes.get_layout(slot), layout.dtype, layout.device)
        if (tensor.shape, tensor.dtype) != (layout.shape, layout.dtype):
            raise accy.Error(
                f"a tensor was traced as {layout.dtype} of shape {layout.shape}, but is "
                f"{tensor.dtype} of shape {tuple(tensor.shape)}"
            )
        copy = layout.allocate()
        if slot < len(self.arguments):
            copy.copy_(tensor.detach())
        if not call.bind(slot, copy):
            raise accy.Error(f"PyTorch {torch.__version__} does not give its tensors' addresses")
        return copy


def _check(checks: Sequence[Check], flags: Sequence[torch.Tensor]) -> None:
    for check, flag in zip(checks, flags, strict=False):
        if flag.is_cuda:
            # Reading the flag would make the host wait.
            torch._assert_async(flag, check.describe())
        elif not flag:
            raise check.error(check.describe())


@dataclass
class SymbolicProgram(Program):
    """After its tensors it takes scalar arguments."""

    scalars: Sequence[accy.Size]
    symbols: Sequence[object]
    """The names of the values that a call gives."""

    @cached_property
    def _measure(self) -> Formula:
        layouts = [(each.shape, each.strides) for each in self.fresh]
        numbers = layouts, list(self.scalars), [each.size for each in self.checks]
        return make_formula(self.symbols, repr(numbers))

    @cached_property
    def _kinds(self) -> list[tuple[Any, torch.dtype]]:
        return [(each.empty, each.dtype) for each in self.fresh]

    def run_at(
        self,
        values: Sequence[int],
        tensors: Sequence[torch.Tensor],
        updated: Sequence[torch.Tensor],
    ) -> list[torch.Tensor]:
        _, _, signature, slots, _, scratch, seeds, gpu = self._loaded
        if gpu is not None and torch._C._cuda_getDevice() != gpu:
            with torch.cuda.device(gpu):
                return self.run_at(values, tensors, updated)
        layouts, scalars, checked = self._measure(*values)
        arrays = [*tensors, *scalars]
        for slot in seeds:
            arrays.insert(slot, self._draw_seed())
        sizes = signature.solve(arrays, False) if self.compiled.executable._is_symbolic else None
        fresh = [
            empty(shape, strides, dtype)
            for (empty, dtype), (shape, strides) in zip(self._kinds, layouts, strict=True)
        ]
        has_arena = sizes is not None and gpu is not None
        arrays += *fresh, *updated, *map(operator.call, scratch[: len(scratch) - has_arena])
        if sizes is not None and has_arena:
            arrays.append(slots[-1].empty((sizes.arena_bytes,), (1,), torch.uint8))
        checks = checked and [
            Check(each.error, each.message, size)
            for each, size in zip(self.checks, checked, strict=True)
        ]
        self._launch(_native.Call(signature, arrays, sizes), arrays, sizes, checks)
        return fresh
