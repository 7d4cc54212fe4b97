"""Finds the sizes at which a symbolic plan changes its variants."""

import operator

OPERATORS = {
    "add": operator.add,
    "multiply": operator.mul,
    "min": min,
    "max": max,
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


def choose_variants(plan, values):
    return tuple(bool(evaluate(launch.get("when", 1), values)) for launch in plan["launches"])


def find_variant_edges(plan, around):
    """Both sides of each kind of change, as one symbol at a time leaves its value in `around`."""
    edges = {}
    for number, symbol in enumerate(plan["symbols"]):
        before = None
        for value in range(symbol["least"], symbol["bound"] + 1, symbol["divisor"]):
            values = (*around[:number], value, *around[number + 1 :])
            chosen = choose_variants(plan, values)
            if before and chosen != before[0]:
                edges.setdefault(frozenset((before[0], chosen)), (before[1], values))
            before = chosen, values
    return [values for pair in edges.values() for values in pair]
