"""ATen ops as Accy ops, one family a module.

A lowering takes an `Emitter` and then the op's arguments, with a `Value` for each tensor. It may
return a wider type or a smaller shape than the op's: `lower` rounds once and broadcasts.

Any `int` may be a `GuardedSize`, for which all of Python's operators give a right program. One that
serves more calls comes from `Size.min`, `is_same` and their kin, which assume nothing.
"""

from . import (  # noqa: F401 (Importing a family registers its lowerings.)
    attention,
    convolution,
    creation,
    dots,
    elementwise,
    embedding_bags,
    flex_attention,
    grid_sampling,
    grouped_dots,
    indexing,
    normalization,
    ordering,
    pooling,
    random,
    reductions,
    resampling,
    sampling,
    shapes,
    special,
)
from .attention import BACKWARD_OF, bind, get_mask
from .control_flow import CONTROL_FLOW
from .emitter import DTYPES, F64, SEED, Check, Emitter, TensorType, Unsupported
from .flex_attention import drop_unread_lists
from .random import is_random
from .registry import Subgraph, has_lowering, lower, named
from .strides import Placement, read_strided, write_strided

__all__ = [
    "BACKWARD_OF",
    "CONTROL_FLOW",
    "DTYPES",
    "F64",
    "SEED",
    "Check",
    "Emitter",
    "Placement",
    "Subgraph",
    "TensorType",
    "Unsupported",
    "bind",
    "drop_unread_lists",
    "get_mask",
    "has_lowering",
    "is_random",
    "lower",
    "named",
    "read_strided",
    "write_strided",
]
