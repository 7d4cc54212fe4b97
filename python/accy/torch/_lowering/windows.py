"""Windows that move over the last dimensions of a tensor."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from accy import Size, Value
from accy._size import is_same

from .emitter import Emitter


@dataclass(frozen=True)
class Sweep:
    """How a window moves along one dimension of `length` elements."""

    length: int
    count: int
    size: int
    stride: int
    low: int
    dilation: int
    base_dilation: int = 1
    most_missing: int | None = None
    """In any call, where the other fields do not show it."""

    @property
    def reach(self) -> int:
        """From a window's first tap to its last."""
        return (self.size - 1) * self.dilation

    @property
    def missing(self) -> int:
        """From the last element to the last tap."""
        last_tap = (self.count - 1) * self.stride + self.reach - self.low
        return last_tap - (self.length - 1) * self.base_dilation

    @property
    def high(self) -> int:
        """The padding that gives `count` windows. It crops only to leave a whole window out.

        It must be static, and so may give more windows in some calls, which `trim` cuts off.
        """
        missing = self.missing
        if not isinstance(missing, Size):
            return 0 if -self.stride < missing < 0 else missing
        if self.most_missing is not None:
            return self.most_missing
        for high in range(missing.typical, missing.typical + self.stride):
            room = self.low + self.length + high - self.reach - 1
            if self.base_dilation == 1 and is_same(room // self.stride + 1, self.count):
                return high
        return int(missing)

    @property
    def adjoint(self) -> "Sweep":
        """Gives each element the windows that hold it, with the taps in reverse."""
        low = self.reach - self.low
        sweep = Sweep(self.count, self.length, self.size, 1, low, self.dilation, self.stride)
        if isinstance(self.missing, Size):
            return replace(sweep, most_missing=self.reach - self.high + self.stride - 1)
        return sweep

    @property
    def by_taps(self) -> "Sweep":
        """Gives each tap the elements that it meets."""
        return Sweep(self.length, self.size, self.count, self.dilation, self.low, self.stride)


def trim(b: Emitter, x: Value, sweeps: Sequence[Sweep]) -> Value:
    """Leaves the windows that the sweeps count."""
    for dim, sweep in enumerate(sweeps, len(x.shape) - len(sweeps)):
        x = b.narrow(x, dim, 0, sweep.count)
    return x


def plan_sweeps(rank: int, *parameters: Sequence[int]) -> list[Sweep]:
    """Each parameter is given for the last `rank` dimensions, or once for all."""
    columns = (list(each) * rank if len(each) == 1 else each[-rank:] for each in parameters)
    return [Sweep(*row) for row in zip(*columns, strict=True)]
