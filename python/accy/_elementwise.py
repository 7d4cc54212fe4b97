"""The ops of a Builder whose operands have one shape, and which take a number for any."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Literal

from accy._types import TensorType
from accy._value import Operand, Value

Direction = Literal["eq", "ne", "ge", "gt", "le", "lt"]


def _unary(name: str) -> Callable[["ElementwiseOps", Value], Value]:
    return lambda self, x: self._op(name, [x])


def _binary(name: str) -> Callable[["ElementwiseOps", Operand, Operand], Value]:
    return lambda self, x, y: self._op(name, self._splat_numbers(x, y))


class ElementwiseOps(ABC):
    @abstractmethod
    def _op(
        self,
        name: str,
        operands: Sequence[Value],
        result: TensorType | None = None,
        **attributes: object,
    ) -> Value: ...

    @abstractmethod
    def _splat_numbers(self, *operands: Operand) -> list[Value]: ...

    add = _binary("add")
    sub = _binary("sub")
    mul = _binary("mul")
    div = _binary("div")
    rem = _binary("rem")
    min = _binary("min")
    max = _binary("max")
    pow = _binary("pow")
    neg = _unary("neg")
    abs = _unary("abs")
    sign = _unary("sign")
    sqrt = _unary("sqrt")
    rsqrt = _unary("rsqrt")
    cbrt = _unary("cbrt")
    exp = _unary("exp")
    expm1 = _unary("expm1")
    log = _unary("log")
    log1p = _unary("log1p")
    logistic = _unary("logistic")
    tanh = _unary("tanh")
    sin = _unary("sin")
    cos = _unary("cos")
    tan = _unary("tan")
    erf = _unary("erf")
    erfc = _unary("erfc")
    atan2 = _binary("atan2")
    floor = _unary("floor")
    ceil = _unary("ceil")
    trunc = _unary("trunc")
    round = _unary("round")
    round_even = _unary("round_even")
    and_ = _binary("and")
    or_ = _binary("or")
    xor = _binary("xor")
    not_ = _unary("not")
    shift_left = _binary("shift_left")
    shift_right_logical = _binary("shift_right_logical")
    shift_right_arithmetic = _binary("shift_right_arithmetic")
    popcnt = _unary("popcnt")
    clz = _unary("clz")
    is_finite = _unary("is_finite")

    def clamp(self, low: Operand, x: Value, high: Operand) -> Value:
        return self._op("clamp", self._splat_numbers(low, x, high))

    def compare(
        self,
        direction: Direction,
        x: Operand,
        y: Operand,
        total_order: bool = False,
    ) -> Value:
        return self._op(
            "compare",
            self._splat_numbers(x, y),
            comparison_direction=f"#accy<direction {direction}>",
            total_order=bool(total_order),
        )

    def select(self, mask: Value, on_true: Operand, on_false: Operand) -> Value:
        return self._op("select", [mask, *self._splat_numbers(on_true, on_false)])
