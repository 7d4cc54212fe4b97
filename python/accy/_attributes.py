"""The text of an op's attributes."""

import operator
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from accy._size import Size, get_typical, is_dynamic

# Only these may hold sizes. The op itself has their typical values.
_STARTS = ("start_indices", "edge_padding_low")
_SIZED = (*_STARTS, "limit_indices", "edge_padding_high", "slice_sizes")


def print_size(size: int | Size) -> str:
    return size._native.spell() if isinstance(size, Size) else str(operator.index(size))


def print_sizes(sizes: Sequence[int | Size]) -> str:
    return f"[{', '.join(map(print_size, sizes))}]"


def find_sizes(attributes: Mapping[str, Any]) -> list[Size]:
    lists = (attributes[name] for name in _SIZED if name in attributes)
    return [size for each in lists for size in each if isinstance(size, Size)]


def _print_attribute(name: str, value: Any) -> str:
    if value is None or isinstance(value, bool):
        return name if value else ""
    if isinstance(value, str):
        return f"{name} = {value}"
    if isinstance(value, int | np.integer | Size):
        return f"{name} = {operator.index(value)} : i64"
    numbers = map(get_typical, value) if name in _SIZED else value
    dims = ", ".join(str(operator.index(dim)) for dim in numbers)
    text = f"{name} = array<i64{': ' if dims else ''}{dims}>"
    is_moving = name in _STARTS and is_dynamic(value)
    return f"{text}, accy.starts = {print_sizes(value)}" if is_moving else text


def print_attributes(attributes: Mapping[str, object]) -> str:
    entries = (_print_attribute(name, value) for name, value in attributes.items())
    return "{" + ", ".join(filter(None, entries)) + "}"
