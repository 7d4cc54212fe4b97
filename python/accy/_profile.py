"""The time that the timing model predicts for a program."""

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from accy import _native, _ptxas
from accy._nibbles import pack
from accy._types import TensorType

if TYPE_CHECKING:
    from accy._executable import Executable


class Profile:
    """A prediction, and no measurement. Printing it gives a table, the longest kernel first."""

    def __init__(self, contents: bytes, table: bytes, trace: bytes) -> None:
        fields = json.loads(contents)
        self.microseconds: float = fields["microseconds"]
        self.gpu: str = fields["gpu"]
        self.launches: list[dict[str, Any]] = fields["launches"]
        """In order, as accy-run --profile writes them."""
        self.notes: list[str] = fields["notes"]
        self.trace = trace.decode()
        """The text of a file for ui.perfetto.dev."""
        self._table = table.decode(errors="replace").rstrip()

    def __str__(self) -> str:
        return self._table

    def __repr__(self) -> str:
        return f"<accy.Profile: {self.microseconds:.1f} us predicted>"


def _get_bytes(index: int, tensor: TensorType, given: object) -> bytes | None:
    if given is None:
        return None
    array = np.asarray(given)
    if tensor.is_packed and (array.shape, array.dtype) == tensor.stored:
        return array.tobytes()
    if array.shape != tensor.shape or array.dtype.newbyteorder("=") != tensor.dtype:
        error = TypeError if array.shape == tensor.shape else ValueError
        raise error(f"argument {index} must be {tensor}, not {array.dtype} of shape {array.shape}")
    array = array.astype(tensor.dtype, copy=False)
    return (pack(array) if tensor.is_packed else array).tobytes()


def predict(
    exe: "Executable", arrays: Sequence[object], memory_gbps: float | None, every_block: bool
) -> Profile:
    types = exe._arguments
    if arrays and len(arrays) != len(types):
        raise TypeError(f"the program takes {len(types)} arguments, not {len(arrays)}")
    if memory_gbps is not None and not 1 <= memory_gbps <= 1e6:
        raise ValueError(f"memory_gbps must be from 1 to 1000000, not {memory_gbps}")
    given = list(arrays or [None] * len(types))
    sizes = exe._solve(given, takes_typical=True)
    contents = [
        None
        if slot in exe._scalars or (slot in exe._dynamic and isinstance(each, tuple))
        else _get_bytes(slot, exe._get_type(slot, sizes), each)
        for slot, each in enumerate(given)
    ]
    options = float(memory_gbps or 0), _ptxas.find() or "", bool(every_block)
    return Profile(*_native.profile(exe._load(None), contents, *options, sizes))
