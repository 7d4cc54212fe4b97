"""A cache of keys is short when it is first seen, but its kernels should suit a long one."""

from collections.abc import Mapping
from typing import Any

import sympy
import torch
from torch.fx import GraphModule

from .bounds import find_attended

# From here on, the compiler shares out a few queries' keys among blocks.
_LONG = 1024


def lengthen_caches(
    module: GraphModule, values: Mapping[Any, int], shape_env: Any
) -> dict[Any, int] | None:
    """The symbols of a later call, if PyTorch's guards would admit it."""
    lengths = [
        keys.shape[-2].node.expr
        for queries, keys in find_attended(module.graph)
        if isinstance(keys.shape[-2], torch.SymInt) and sympy.sympify(queries.shape[-2]).is_number
    ]
    grown = set().union(*(each.free_symbols for each in lengths))
    if not grown or not grown <= values.keys():
        return None
    added = _LONG - max(values[symbol] for symbol in grown)
    later = {symbol: value + added * (symbol in grown) for symbol, value in values.items()}
    if added <= 0 or any(later[x] > shape_env.var_to_range[x].upper for x in grown):
        return None
    numbers = {symbol: sympy.Integer(value) for symbol, value in later.items()}
    for guard in shape_env.guards:
        condition = shape_env.replace(guard.expr)
        if condition.free_symbols & grown and condition.xreplace(numbers) is not sympy.true:
            return None
    return later
