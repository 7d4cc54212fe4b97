"""The lists of a `BlockMask`, as masks of the scores."""

from collections.abc import Sequence
from typing import Any

from accy import Value

from .emitter import I32, Emitter, Unsupported, broadcast_shapes, replaced
from .heads import KEYS, QUERIES

# Where `BlockMask.as_tuple` has the counts and indices of the partial and the full blocks of keys.
# It ends with the two sizes of a block, and `mask_mod`.
KEY_LISTS = range(2, 6)

# The size of the one block that PyTorch makes up when a call has no mask.
_WHOLE = 1 << 30
_HIDDEN, _PARTIAL, _FULL = range(3)


def has_blocks(block_mask: Sequence[Any]) -> bool:
    return tuple(block_mask[-3:-1]) != (_WHOLE, _WHOLE)


def is_visible(b: Emitter, mask: Value, *sides: Value) -> Value:
    """From the result of `mask_mod`, and from `Blocks.sides` if there are blocks."""
    if not sides:
        return mask
    states, *ranges = sides
    is_shown = b.and_(b.compare("eq", states, _PARTIAL), mask)
    visible = b.or_(b.compare("eq", states, _FULL), is_shown)
    # These hide no more, but let kernels skip.
    for place, first, last in zip(ranges[::3], ranges[1::3], ranges[2::3], strict=True):
        is_inside = b.and_(b.compare("ge", place, first), b.compare("le", place, last))
        visible = b.and_(visible, is_inside)
    return visible


class Blocks:
    """Tensors are [batch, head, query, key], where any size may be 1."""

    def __init__(self, b: Emitter, block_mask: Sequence[Any], shape: Sequence[int]) -> None:
        self.b = b
        self._lengths = dict(zip((QUERIES, KEYS), shape[-2:], strict=True))
        self._sizes = {
            dim: min(size, length)
            for (dim, length), size in zip(self._lengths.items(), block_mask[-3:-1], strict=True)
        }
        lists = [block_mask[n] for n in KEY_LISTS]
        longest = max(each.shape[-1] for each in lists[1::2] if each is not None)
        marks = self._mark(_PARTIAL, lists[0], lists[1], shape, longest)
        if lists[2] is not None:
            full = self._mark(_FULL, lists[2], lists[3], shape, longest)
            both = broadcast_shapes(marks.shape, full.shape)
            marks = b.max(b.expand(marks, both), b.expand(full, both))
        self._states = b.reduce(marks, _HIDDEN, [4], "max")

    def sides(self, bounded: Sequence[int]) -> list[Value]:
        """The state of each score's block. Then, along each `bounded` dimension, its position and
        the first and last one that a listed block holds."""
        sides = [self._to_elements(self._states, (QUERIES, KEYS))]
        for dim in bounded:
            place = self.b.iota(replaced((1, 1, 1, 1), dim, self._lengths[dim]), I32, dim)
            sides += [place, *self._find_ends(dim)]
        return sides

    def _count(self, dim: int) -> int:
        return -(-self._lengths[dim] // self._sizes[dim])

    def _mark(
        self, state: int, counts: Value, indices: Value, shape: Sequence[int], longest: int
    ) -> Value:
        """For each block and each entry of its row's list, `state` if that names the block."""
        b, rows = self.b, self._count(QUERIES)
        *leading, listed_rows, length = (1,) * (4 - len(indices.shape)) + indices.shape
        fits = all(size in (1, whole) for size, whole in zip(leading, shape[:2], strict=False))
        if len(leading) > 2 or not fits or listed_rows < rows:
            raise Unsupported("with a block mask that does not broadcast to the scores")
        pairs = (*leading, rows, self._count(KEYS), longest)

        def by_row(x: Value, entries: int) -> Value:
            x = b.view(b.cast(x, I32), (*leading, listed_rows, 1, entries))
            return b.narrow(x, QUERIES, 0, rows)

        entries = b.pad(by_row(indices, length), -1, [0] * 5, [0, 0, 0, 0, longest - length])
        is_entry = b.compare("lt", b.iota(pairs, I32, 4), b.expand(by_row(counts, 1), pairs))
        is_block = b.compare("eq", b.iota(pairs, I32, KEYS), b.expand(entries, pairs))
        return b.select(b.and_(is_entry, is_block), b.full(pairs, state, I32), _HIDDEN)

    def _to_elements(self, blocks: Value, dims: Sequence[int]) -> Value:
        b = self.b
        for dim in dims:
            before, count, after = blocks.shape[:dim], blocks.shape[dim], blocks.shape[dim + 1 :]
            repeated = b.spread(blocks, (*before, count, self._sizes[dim], *after), [dim + 1])
            whole = b.view(repeated, (*before, count * self._sizes[dim], *after))
            blocks = b.narrow(whole, dim, 0, self._lengths[dim])
        return blocks

    def _find_ends(self, dim: int) -> list[Value]:
        b, size, shape = self.b, self._sizes[dim], self._states.shape
        is_listed, starts = b.compare("ne", self._states, _HIDDEN), b.iota(shape, I32, dim) * size
        length = self._lengths[dim]
        ends = b.reduce(
            [b.where(is_listed, starts, length), b.where(is_listed, starts + (size - 1), -1)],
            [length, -1],
            [dim],
            lambda first, last, *other: (b.min(first, other[0]), b.max(last, other[1])),
        )
        kept = (*shape[:dim], 1, *shape[dim + 1 :])
        return [self._to_elements(b.view(each, kept), [QUERIES + KEYS - dim]) for each in ends]
