"""PyTorch's queries, keys and values as the operands of Accy's ops of attention."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from accy import Value
from accy._size import is_dynamic, is_same

from .emitter import F64, Emitter, replaced, widened

# As in `Builder.attention`, except that it returns a sequence.
Region = Callable[..., Sequence[Value]]

QUERIES, KEYS = 2, 3


def sum_to(b: Emitter, x: Value, shape: Sequence[int]) -> Value:
    """The gradient of a broadcast from `shape`."""
    padded = (1,) * (len(x.shape) - len(shape)) + tuple(shape)
    dims = [dim for dim, size in enumerate(x.shape) if size != padded[dim]]
    return b.view(b.fold("add", x, dims), shape)


def _count_group(query: Value, key: Value) -> int:
    """How many heads share a key, which must be static."""
    heads, shared = query.shape[:-2], key.shape[:-2]
    if not is_dynamic([*heads, *shared]):
        return int(math.prod(heads) // max(math.prod(shared), 1))
    return 1 if is_same(heads[-1], shared[-1]) else int(heads[-1] // shared[-1])


class Heads:
    """Tensors are [..., head, position, feature], and adjacent heads may share keys and values.

    Results have PyTorch's shapes. Accy's ops do not take f64, which is spelled out here.
    """

    def __init__(self, b: Emitter, query: Value, key: Value, value: Value) -> None:
        self.b = b
        self.rows = query.shape[:-1]
        self.shape = (*self.rows, key.shape[-2])
        """That of PyTorch's scores."""
        batch = math.prod(key.shape[:-2])
        self.grouped = (batch, _count_group(query, key), *self.shape[-2:])
        """That of Accy's scores, and of the sides."""
        # Accy's ops need static depths, so this pins their symbols.
        _ = int(query.shape[-1]), int(value.shape[-1])
        self._shapes = query.shape, key.shape, value.shape
        self._query = self._group(query)
        self._key, self._value = (b.view(x, (batch, *x.shape[-2:])) for x in (key, value))

    def side(self, x: Value) -> Value:
        """From anything that broadcasts to PyTorch's scores."""
        return self._group(self.b.expand(x, self.shape))

    def products(self) -> Value:
        return self.b.view(self._multiply(self._query, [3], self._key, [2]), self.shape)

    def attend(self, score: Region, sides: Sequence[Value]) -> list[Value]:
        """The output, and each row's maximum and log_sum."""
        b, operands = self.b, (self._query, self._key, self._value)
        if self._query.dtype == F64:
            out, *rows = self._attend_in_f64(score, sides)
        else:
            precision = b.precision(self._query.dtype)
            out, *rows = b.attention(
                *operands, score, sides, zero_empty_rows=True, precision=precision
            )
        # Rounded here, before any op on the rows can end the kernel's epilogue.
        out = b.cast(out, self._query.dtype)
        return [b.view(out, (*self.rows, out.shape[-1])), *(b.view(x, self.rows) for x in rows)]

    def delta(self, upstream: Value, out: Value) -> Value:
        return self.b.fold("add", self.b.widen(upstream) * self.b.widen(out), [len(self.rows)])

    def differentiate(
        self, upstream: Value, rows: Sequence[Value], score: Region, sides: Sequence[Value]
    ) -> list[Value]:
        """The four gradients of `accy.attention_grad`. `rows` are maximum, log_sum and delta."""
        b, dtype = self.b, self._query.dtype
        upstream = self._group(b.cast(upstream, dtype))
        maximum, log_sum, delta = (
            b.view(b.fit(x, self.rows, widened(dtype)), self.grouped[:KEYS]) for x in rows
        )
        gradients: Sequence[Value]
        if dtype == F64:
            gradients = self._differentiate_in_f64(upstream, maximum, log_sum, delta, score, sides)
        else:
            operands = self._query, self._key, self._value, upstream, maximum, log_sum, delta
            gradients = b.attention_grad(*operands, score, sides, precision=b.precision(dtype))
        return list(map(b.view, gradients, (*self._shapes, self.shape)))

    def _group(self, x: Value) -> Value:
        return self.b.view(x, replaced(self.grouped, KEYS, x.shape[-1]))

    def _multiply(self, x: Value, x_dims: list[int], y: Value, y_dims: list[int]) -> Value:
        return self.b.product(x, y, (x_dims, y_dims), [0])

    def _spread(self, rows: Value) -> Value:
        return self.b.spread(rows, self.grouped, [KEYS])

    def _apply(self, score: Region, *arguments: Value) -> list[Value]:
        return [self.b.expand(each, self.grouped) for each in score(*arguments)]

    def _attend_in_f64(self, score: Region, sides: Sequence[Value]) -> list[Value]:
        b = self.b
        scores, *factor = self._apply(score, self._group(self.products()), *sides)
        maximum = b.reduce(scores, np.finfo(F64).min, [KEYS], "max")
        powers = b.exp(scores - self._spread(maximum))
        total = b.fold("add", powers, [KEYS])
        weights = powers / self._spread(b.max(total, 1))
        weights = weights * factor[0] if factor else weights
        return [self._multiply(weights, [3], self._value, [1]), maximum, b.log(total)]

    def _differentiate_in_f64(
        self,
        upstream: Value,
        maximum: Value,
        log_sum: Value,
        delta: Value,
        score: Region,
        sides: Sequence[Value],
    ) -> list[Value]:
        b, products = self.b, self._group(self.products())
        # Only the product's gradient depends on the second argument.
        scores, _, *factor = self._apply(score, products, products, *sides)
        weights = b.exp(scores - self._spread(maximum) - self._spread(b.max(log_sum, 0)))
        kept = weights * factor[0] if factor else weights
        of_kept = self._multiply(upstream, [3], self._value, [2])
        of_scores = kept * of_kept - weights * self._spread(delta)
        of_products = self._apply(score, products, of_scores, *sides)[1]
        return [
            self._multiply(of_products, [3], self._key, [1]),
            self._multiply(of_products, [1, 2], self._query, [1, 2]),
            self._multiply(kept, [1, 2], upstream, [1, 2]),
            of_scores,
        ]
