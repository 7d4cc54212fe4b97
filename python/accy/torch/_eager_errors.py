"""Raises the errors that eager's kernels would, which tracing does not run.

Their rules for types, shapes and Python numbers differ by op, by device and by release. So rather
than copy the rules, this asks the kernel, with tiny stand-ins for the tensors.
"""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, lru_cache, partial
from typing import Any, NamedTuple

import torch
from torch._dispatch.python import no_python_dispatcher
from torch.utils._python_dispatch import _disable_current_modes

from ._lowering import is_random, named

# Private and backward ops trust their callers, and may crash on stand-ins. These do not.
_PRIVATE = ("_cdist_forward", "_embedding_bag", "_foreach", "_native_batch_norm", "_softmax")
# Arguments that hold the sizes of tensors.
_SIZES = ("size", "normalized_shape")
# These are filled with zeros, which are valid indices. Ones make valid divisors of the others.
_ZEROS = ("index", "indices", "mask", "offsets", "sorter", "target")
# These take any integer for an operand, and the last ones take any for a float result.
_TOLERANT = named("add sub rsub mul eq ne lt le gt ge")
_SIGNED = named("div true_divide floor_divide fmod remainder pow")


class _StandIn(NamedTuple):
    shape: tuple[int, ...]
    dtype: torch.dtype
    device: torch.device


@cache
def can_ask(op: Any) -> bool:
    if not isinstance(op, torch._ops.OpOverload) or op.namespace != "aten" or op.is_view:
        return False
    name = op.overloadpacket.__name__
    if "backward" in name or (name.startswith("_") and not name.startswith(_PRIVATE)):
        return False
    # A stand-in lacks the storage around its tensor.
    return "as_strided" not in name


def _map(function: Callable[[Any], Any], x: Any) -> Any:
    is_list = isinstance(x, list | tuple) and not isinstance(x, _StandIn)
    return tuple(_map(function, each) for each in x) if is_list else function(x)


def _is_mask(index: _StandIn | None) -> bool:
    return index is not None and index.dtype in (torch.bool, torch.uint8)


def raise_as_eager(
    op: Any, arguments: Sequence[Any], keywords: Mapping[str, Any], evaluate: Callable[[Any], Any]
) -> None:
    """The arguments are traced ones, and `evaluate` gives the value of a symbolic number."""
    stand_ins: list[_StandIn] = []

    def describe(x: Any) -> Any:
        if not isinstance(x, torch.Tensor):
            return evaluate(x)
        stand_ins.append(_StandIn(tuple(map(evaluate, x.shape)), x.dtype, x.device))
        return stand_ins[-1]

    names = (each.name for each in op._schema.arguments)
    given = {**dict(zip(names, arguments, strict=False)), **keywords}
    call = {name: _map(describe, x) for name, x in given.items()}
    if "index_put" in op.name() and any(map(_is_mask, call["indices"])):
        # How many values it takes depends on the data.
        call["values"] = call["values"]._replace(shape=())
    sizes = {size for each in stand_ins for size in each.shape}
    if 0 in sizes and any(each.device.type != "cpu" for each in stand_ins):
        return  # An index out of range would be fatal there.

    if call.get("generator") is not None:
        return  # It would advance.

    # The small sizes are equal and ordered as the true ones are.
    lists = [name for name in _SIZES if isinstance(call.get(name), tuple)]
    sizes.update(size for name in lists for size in call[name])
    small = {size: rank for rank, size in enumerate(sorted(s for s in sizes if s > 1), 2)}

    def shrink(name: str, x: Any) -> Any:
        if isinstance(x, _StandIn):
            return x._replace(shape=tuple(small.get(size, size) for size in x.shape))
        return small.get(x, x) if name in lists else x

    tiny = {name: _map(partial(shrink, name), x) for name, x in call.items()}
    # Shrinking can itself be at fault, as with the groups of a convolution.
    if _try(op, tiny) and (error := _try(op, call)):
        raise error[0](error[1])


def find_turning_points(
    op: Any, arguments: Sequence[Any], keywords: Mapping[str, Any], dtypes: Sequence[torch.dtype]
) -> Iterator[tuple[Any, int]]:
    """Symbolic integers among the operands, each with a value at which eager may start or stop to
    refuse it. `dtypes` are those of the result, and then of the other tensors."""
    given = [*zip(op._schema.arguments, arguments, strict=False)]
    given += [(each, keywords.get(each.name)) for each in op._schema.arguments]
    for parameter, number in given:
        if not isinstance(number, torch.SymInt) or "int" in str(parameter.type):
            continue
        if op.overloadpacket in _SIGNED:
            yield from ((number, point) for point in (0, 1) if not dtypes[0].is_floating_point)
        elif op.overloadpacket not in _TOLERANT or parameter.name == "alpha":
            for dtype in set(dtypes) - {torch.bool}:
                limits = torch.finfo(dtype) if dtype.is_floating_point else torch.iinfo(dtype)
                ends = {int(limits.min), -int(limits.max), int(limits.max) + 1}
                yield from ((number, point) for point in ends)


def _try(op: Any, call: Mapping[str, Any]) -> tuple[type[Exception], str] | None:
    # The text tells 1 from 1.0 and True.
    return _run(op, tuple(call.items()), repr(call))


@lru_cache(4096)
def _run(op: Any, call: tuple[tuple[str, Any], ...], _: str) -> tuple[type[Exception], str] | None:
    gpus: set[torch.device] = set()

    def make(name: str, x: Any) -> Any:
        device = x.device if isinstance(x, _StandIn) else x
        if isinstance(device, torch.device) and device.type == "cuda":
            gpus.add(device)
        if not isinstance(x, _StandIn):
            return x
        return torch.full(x.shape, int(name not in _ZEROS), dtype=x.dtype, device=x.device)

    with (
        _disable_current_modes(),
        no_python_dispatcher(),
        torch._C._DisableAutocast(),
        warnings.catch_warnings(action="ignore"),
    ):
        try:
            keywords = {name: _map(partial(make, name), x) for name, x in call}
        except (RuntimeError, AssertionError):
            return None  # There is no such device here, or it has no room.
        try:
            with torch.random.fork_rng(list(gpus), enabled=is_random(op)):
                op(**keywords)
        except (NotImplementedError, torch.OutOfMemoryError):
            return None  # Accy may do what eager cannot.
        except (RuntimeError, IndexError, ValueError, TypeError) as error:
            return type(error), str(error)
    return None
