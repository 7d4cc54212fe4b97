"""Calls that do at most 1.5 times the work of the program of just their sizes."""

import pytest

from benchmarks.symbolic_cases import CASES
from benchmarks.symbolic_counts import GOAL, compare

CALLS = {
    "weight_gradient": (33,),
    "depth": (500,),
    "wide_rows": (1,),
    "few_columns": (4,),
    "experts": (64,),
    "decode": (8, 300),
    "window": (1, 4000),
    "convolution": (1, 33, 33),
    "depthwise": (1, 33, 33),
    "softmax": (301, 1001),
    "long_scan": (95_137,),
    "long_sort": (1000,),
    "transpose": (64, 512),
    "bias": (64, 512),
    "rotate": (2, 129),
    "join": (2, 129),
    "differences": (2, 129),
}


@pytest.mark.parametrize("name", CALLS)
def test_instructions_and_sectors(name):
    case = next(each for each in CASES if each.name == name)
    sizes = dict(zip(case.sizes, CALLS[name], strict=True))
    (row,) = compare(case, "sm_80", case.export(), [(sizes, case.export(sizes))])
    assert max(row.ratios) <= GOAL
