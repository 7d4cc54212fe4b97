"""Finds the sizes at which a symbolic plan changes its variants."""

import operator

import numpy as np

OPERATORS = {
    "add": operator.add,
    "multiply": operator.mul,
    "min": np.minimum,
    "max": np.maximum,
    "ceil_divide": lambda a, b: -(-a // b),
    "floor_divide": operator.floordiv,
    "modulo": operator.mod,
}


def evaluate(expression, values):
    if isinstance(expression, int):
        return expression
    ((name, operands),) = expression.items()
    if name == "symbol":
        return values[operands]
    return OPERATORS[name](*(evaluate(operand, values) for operand in operands))


def list_launches(plan, sizes):
    return [each for each in plan["launches"] if evaluate(each.get("when", 1), sizes)]


def list_conditions(plan):
    """Those of the launches, and what gives blocks to the members of a joined one."""
    conditions = [1, *(launch.get("when", 1) for launch in plan["launches"])]
    unread = [launch.get("grid_at_launch", []) for launch in plan["launches"]]
    while unread:
        match unread.pop():
            case {"min": [1, {"max": _}] | [{"max": _}, 1]} as condition:
                conditions.append(condition)
            case dict(expression):
                unread += expression.values()
            case list(expressions):
                unread += expressions
    return conditions


def find_variant_edges(plan, around):
    """Both sides of each kind of change, as one symbol at a time leaves its value in `around`."""
    edges, conditions = {}, list_conditions(plan)
    for number, symbol in enumerate(plan["symbols"]):
        own = np.arange(symbol["least"], symbol["bound"] + 1, symbol["divisor"])
        values = [*around[:number], own, *around[number + 1 :]]
        holds = [np.broadcast_to(evaluate(each, values) != 0, own.shape) for each in conditions]
        chosen = np.packbits(np.reshape(holds, (-1, len(own))), 0).T
        for place in np.flatnonzero((chosen[1:] != chosen[:-1]).any(1)):
            pair = slice(place, place + 2)
            edges.setdefault(frozenset(map(bytes, chosen[pair])), (number, own[pair].tolist()))
    return [
        (*around[:number], value, *around[number + 1 :])
        for number, pair in edges.values()
        for value in pair
    ]
