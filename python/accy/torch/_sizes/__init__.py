"""The symbols of a traced graph, as those of programs that serve many calls."""

from .bounds import clip_range, open_symbols
from .caches import lengthen_caches
from .formulas import Formula, Sources, make_formula, print_number
from .guards import Guards
from .symbols import OpenSymbols

__all__ = [
    "Formula",
    "Guards",
    "OpenSymbols",
    "Sources",
    "clip_range",
    "lengthen_caches",
    "make_formula",
    "open_symbols",
    "print_number",
]
