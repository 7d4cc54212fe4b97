"""Builds random JAX programs whose results are fixed to the bit, but for those of functions.

A value carries a bound if it is known to hold whole numbers. Sums and dots take only such values,
so they are exact in any order. A function's result is only moved about, never computed with.
"""

import math
import random
from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax_programs import BF16, E4M3, E5M2, is_float, whole

SIZES = [1, 1, 2, 3, 4, 5, 7, 8, 15, 16, 17, 24, 31, 32, 33, 64, 65, 127, 128, 257, 1025, 4099]
MAX_ELEMENTS = 40_000
FLOATS = [np.float32, np.float32, np.float16, np.float16, BF16, BF16, np.float64, E4M3, E5M2]
INTEGERS = [np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)] + [np.int32]
TYPES = [*FLOATS, *FLOATS, *INTEGERS, np.bool_]

TARGETS = ["sm_80", "sm_86", "sm_89", "sm_90a", "sm_120"]
# XLA's approximations are less accurate than libdevice's.
FUNCTION_ULPS = {2: 4, 4: 16, 8: 16}

ANY_BINARY = [lax.max, lax.min]
NUMBER_BINARY = [lax.add, lax.sub, lax.mul, lax.div, lax.rem]
BIT_BINARY = [lax.bitwise_and, lax.bitwise_or, lax.bitwise_xor]
SHIFTS = [lax.shift_left, lax.shift_right_logical, lax.shift_right_arithmetic]
COMPARISONS = [lax.eq, lax.ne, lax.lt, lax.le, lax.gt, lax.ge]
FLOAT_UNARY = [lax.neg, lax.abs, lax.sign, lax.floor, lax.ceil, lax.round, jnp.rint, lax.is_finite]
INTEGER_UNARY = [lax.neg, lax.sign, lax.bitwise_not, lax.population_count, lax.clz]
FUNCTIONS = [
    *(lax.exp, lax.expm1, lax.log, lax.log1p, lax.sqrt, lax.rsqrt, lax.cbrt, lax.logistic),
    *(lax.sin, lax.cos, lax.tan, lax.tanh, lax.erf, lax.erfc),
    lambda x: lax.pow(x, x * x),
    lambda x: lax.atan2(x, lax.cos(x)),
]


@dataclass(frozen=True)
class Value:
    array: jax.Array
    bound: int | None = None
    exact: bool = True

    @property
    def shape(self):
        return self.array.shape

    @property
    def dtype(self):
        return self.array.dtype

    def moved(self, array):
        return replace(self, array=array)


def largest_whole(dtype):
    """Up to here the type holds every whole number."""
    if is_float(dtype):
        return 2 ** (jnp.finfo(dtype).nmant + 1)
    return 1 if dtype == np.bool_ else np.iinfo(dtype).max


def bounded(array, bound):
    unsigned = array.dtype.kind == "u"
    return Value(array, bound if bound <= largest_whole(array.dtype) and not unsigned else None)


class Graph:
    """Is built twice from one seed: to learn the arguments, and then to trace with them."""

    def __init__(self, seed, tracers=None):
        self.random, self.rng = random.Random(seed), np.random.default_rng(seed)
        self.tracers, self.arguments = tracers, []
        self.values = [self.fresh(self.new_shape(), self.random.choice(TYPES))]
        for _ in range(self.random.randint(1, 10)):
            step = self.random.choice(self.list_steps())
            recent = self.chance(0.75)
            x = self.values[-1] if recent else self.random.choice(self.values)
            value = getattr(self, step)(x) if x.exact or step in MOVES else None
            if value is not None and self.most(value.array.size) <= 4 * MAX_ELEMENTS:
                self.values.append(value)
        self.results = [value for value in self.values if self.chance(0.25)] + self.values[-1:]

    def list_steps(self):
        return STEPS

    def most(self, size):
        """The greatest value of a size. Here all are static."""
        return size

    def count(self, x, dims):
        return self.most(math.prod(x.shape[dim] for dim in dims))

    def chance(self, probability):
        return self.random.random() < probability

    def new_shape(self, budget=MAX_ELEMENTS, rank=None):
        shape = []
        for _ in range(self.random.choice([0, 1, 1, 2, 2, 2, 3, 3, 4]) if rank is None else rank):
            sizes = [size for size in SIZES if size <= max(budget, 1)]
            shape.append(0 if self.chance(0.015) else self.random.choice(sizes))
            budget //= max(shape[-1], 1)
        return tuple(self.shuffled(shape))

    def shuffled(self, items):
        return self.random.sample(list(items), len(items))

    def some_dims(self, rank):
        return tuple(
            sorted(self.random.sample(range(rank), self.random.randint(min(rank, 1), rank)))
        )

    def feed(self, array, shape=None):
        """`shape` is the array's, unless that is its bound."""
        if array.size <= 200 and self.chance(0.15):
            return jnp.asarray(array)
        self.arguments.append(array)
        return jnp.asarray(array) if self.tracers is None else next(self.tracers)

    def draw(self, shape, dtype, small):
        if dtype == np.bool_:
            return Value(np.asarray(self.rng.random(shape) < 0.5), 1)
        if small or self.chance(0.6):
            return Value(whole(self.rng, shape, dtype), 3)
        if is_float(dtype):
            special = self.rng.choice([np.nan, np.inf, -np.inf, 0.0, -0.0], shape)
            array = np.where(self.rng.random(shape) < 0.03, special, self.rng.normal(0, 3, shape))
            return Value(array.astype(dtype))
        info = np.iinfo(dtype)
        array = self.rng.integers(info.min, info.max, shape, dtype, endpoint=True)
        edge = self.rng.choice(np.array([info.min, info.max, 0, 1], dtype), shape)
        return Value(np.where(self.rng.random(shape) < 0.2, edge, array))

    def fresh(self, shape, dtype, small=False):
        drawn = self.draw(tuple(map(self.most, shape)), np.dtype(dtype), small)
        return drawn.moved(self.feed(drawn.array, shape))

    def like(self, x):
        """Another exact value of the type of x: an earlier one, a broadcast, or a new one."""
        known = [v for v in self.values if (v.shape, v.dtype, v.exact) == (x.shape, x.dtype, True)]
        if known and self.chance(0.45):
            return self.random.choice(known)
        if x.shape and x.dtype in (np.int32, np.float32) and self.chance(0.15):
            dim = self.random.randrange(len(x.shape))
            return Value(lax.broadcasted_iota(x.dtype, x.shape, dim), self.most(x.shape[dim]))
        dims = [dim for dim in range(len(x.shape)) if self.chance(0.7)]
        part = self.fresh(tuple(x.shape[dim] for dim in dims), x.dtype)
        return part.moved(lax.broadcast_in_dim(part.array, x.shape, dims))

    def small(self, x, bound=3):
        """x, forced to whole numbers within the bound."""
        if x.bound is not None and x.bound <= bound:
            return x
        array = x.array
        if is_float(x.dtype):
            array = lax.floor(jnp.where(array == array, array, jnp.ones_like(array)))
        low = 0 if x.dtype.kind == "u" else -3
        return Value(lax.clamp(np.array(low, x.dtype), array, np.array(3, x.dtype)), 3)

    def summable(self, x, terms):
        """x, such that sums of this many of its elements are exact."""
        if x.dtype == np.bool_:
            return x.moved(x.array.astype(np.int32))
        if not is_float(x.dtype):
            return x
        x = self.small(x, 100)
        fits = x.bound * terms <= largest_whole(x.dtype) and x.dtype.itemsize > 1
        return x if fits else x.moved(x.array.astype(np.float32))

    def indices(self, shape, sizes):
        """Index vectors along the last dimension, a few of them out of range."""
        dtype = self.random.choice([np.int32, np.int32, np.int64, np.uint32, np.int16])
        low = 0 if dtype == np.uint32 else -1
        shape, highs = (*shape, len(sizes)), [self.most(size) + 1 for size in sizes]
        array = self.rng.integers(low, highs, tuple(map(self.most, shape)))
        return self.feed(array.astype(dtype), shape)

    # Elementwise steps.

    def unary(self, x):
        if x.dtype == np.bool_:
            return x.moved(lax.bitwise_not(x.array))
        op = self.random.choice(FLOAT_UNARY if is_float(x.dtype) else INTEGER_UNARY)
        return Value(op(x.array), x.bound if is_float(x.dtype) and op != lax.is_finite else None)

    def binary(self, x):
        ops = ANY_BINARY + (NUMBER_BINARY * 2 if x.dtype != np.bool_ else [])
        ops += [] if is_float(x.dtype) else BIT_BINARY + (SHIFTS if x.dtype != np.bool_ else [])
        op, (a, b) = self.random.choice(ops), self.shuffled([x, self.like(x)])
        array = op(a.array, b.array)
        if None in (a.bound, b.bound) or op not in (lax.add, lax.sub, lax.mul, *ANY_BINARY):
            return Value(array)
        return bounded(array, a.bound * b.bound if op == lax.mul else a.bound + b.bound)

    def select(self, x):
        y, z = self.like(x), self.like(x)
        if x.dtype != np.bool_ and self.chance(0.2):
            return merged(lax.clamp(y.array, x.array, z.array), x, y, z)
        mask = self.random.choice(COMPARISONS)(x.array, y.array)
        return (
            Value(mask, 1)
            if self.chance(0.25)
            else merged(lax.select(mask, x.array, z.array), x, z)
        )

    def list_bitcasts(self, x):
        row = x.shape[-1] * x.dtype.itemsize if x.shape else 0
        sizes = *range(x.dtype.itemsize + 1), row
        return [each for each in INTEGERS if np.dtype(each).itemsize in sizes]

    def convert(self, x):
        dtype = np.dtype(self.random.choice(TYPES))
        if self.chance(0.15) and x.dtype != np.bool_:
            x = self.small(x) if is_float(x.dtype) else x
            return Value(
                lax.bitcast_convert_type(x.array, self.random.choice(self.list_bitcasts(x)))
            )
        # XLA rounds twice on the way from the widest types to the narrowest.
        if is_float(dtype) and dtype.itemsize < 4 <= x.dtype.itemsize and x.dtype != np.float32:
            x = self.small(x, 100)
        array = lax.convert_element_type(x.array, dtype)
        return Value(array) if x.bound is None else bounded(array, x.bound)

    def function(self, x):
        dtype = x.dtype if is_float(x.dtype) and x.dtype.itemsize > 1 else np.float32
        array = self.random.choice(FUNCTIONS)(self.small(x).array.astype(dtype) * 0.5)
        return Value(array, exact=False)

    # Steps that move elements.

    def transpose(self, x):
        return x.moved(lax.transpose(x.array, self.shuffled(range(len(x.shape)))))

    def reshape(self, x):
        shape, rest = [], x.array.size
        for _ in range(self.random.randint(0, 3)):
            shape.append(self.random.choice([size for size in SIZES if rest % size == 0]))
            rest //= shape[-1]
        return x.moved(lax.reshape(x.array, self.shuffled([*shape, rest])))

    def broadcast(self, x):
        shape = list(x.shape)
        dim = self.random.randint(0, len(shape))
        shape[dim:dim] = self.new_shape(MAX_ELEMENTS // max(self.most(x.array.size), 1), rank=1)
        dims = [i for i in range(len(shape)) if i != dim]
        return x.moved(lax.broadcast_in_dim(x.array, shape, dims))

    def reverse(self, x):
        return x.moved(lax.rev(x.array, self.some_dims(len(x.shape))))

    def slice(self, x):
        starts = [self.random.randint(0, size // 3) * self.chance(0.5) for size in x.shape]
        limits = [size - self.random.randint(0, size // 3) * self.chance(0.5) for size in x.shape]
        strides = [self.random.choice([1, 1, 1, 2, 3]) for _ in x.shape]
        return x.moved(lax.slice(x.array, starts, limits, strides))

    def pad(self, x):
        def edge(size):
            return self.random.randint(-min(size // 2, 3), 3) * self.chance(0.5)

        fill = self.fresh((), x.dtype)
        config = [(edge(size), edge(size), int(self.chance(0.15))) for size in x.shape]
        return merged(lax.pad(x.array, fill.array, config), x, fill)

    def concatenate(self, x):
        if not x.shape:
            return None
        dim, parts = self.random.randrange(len(x.shape)), [x]
        for _ in range(self.random.randint(1, 3)):
            shape = (*x.shape[:dim], self.random.choice([0, 1, 3, 4, 8]), *x.shape[dim + 1 :])
            parts.append(self.like(x) if self.chance(0.4) else self.fresh(shape, x.dtype))
        return merged(lax.concatenate([p.array for p in self.shuffled(parts)], dim), *parts)

    def dynamic_slice(self, x):
        sizes = [self.random.randint((size + 1) // 2, size) for size in x.shape]
        starts = [self.feed(np.array(self.random.randint(-1, size), np.int32)) for size in x.shape]
        options = {"allow_negative_indices": self.chance(0.3)}
        if self.chance(0.4):
            return x.moved(lax.dynamic_slice(x.array, starts, sizes, **options))
        update = self.fresh(tuple(sizes), x.dtype)
        return merged(lax.dynamic_update_slice(x.array, update.array, starts, **options), x, update)

    def windows(self, x):
        """Splits the dimensions of x into indexed, batching and other ones."""
        dims = self.shuffled(range(len(x.shape)))
        batching = [dims.pop()] if len(dims) > 1 and self.chance(0.3) else []
        count = self.random.randint(1, len(dims))
        indexed, others = dims[:count], sorted(dims[count:])
        budget = MAX_ELEMENTS // self.count(x, others + batching)
        batch = (
            *(x.shape[dim] for dim in batching),
            *self.new_shape(budget, self.random.randint(0, 2)),
        )
        return tuple(indexed), tuple(batching), others, batch

    def gather(self, x):
        if not x.shape or not x.array.size:
            return None
        indexed, batching, others, batch = self.windows(x)
        sizes = [size if dim in others else 1 for dim, size in enumerate(x.shape)]
        collapsed = sorted(indexed)
        if self.chance(0.3):
            sizes[collapsed[-1]] = min(x.shape[collapsed[-1]], 2)
            collapsed.pop()
        kept = len(x.shape) - len(collapsed) - len(batching)
        offsets = tuple(sorted(self.random.sample(range(len(batch) + kept), kept)))
        numbers = lax.GatherDimensionNumbers(
            offsets, tuple(collapsed), indexed, batching, (0,) * len(batching)
        )
        indices = self.indices(batch, [x.shape[dim] for dim in indexed])
        return x.moved(lax.gather(x.array, indices, numbers, sizes, mode="promise_in_bounds"))

    # Steps that combine elements.

    def list_scatters(self):
        return [lax.scatter_add, lax.scatter_add, lax.scatter_max, lax.scatter_min, lax.scatter]

    def scatter(self, x):
        if not x.shape or not x.array.size:
            return None
        indexed, batching, others, batch = self.windows(x)
        sizes = [x.shape[dim] for dim in indexed]
        op = self.random.choice(self.list_scatters())
        if x.dtype.kind in "iu" and self.chance(0.2):
            op = lax.scatter_mul
        if op == lax.scatter:
            batch = (*batch[: len(batching)], self.random.randint(1, math.prod(sizes)))
            flat = self.rng.permutation(math.prod(sizes))[: batch[-1]]
            vectors = np.stack(np.unravel_index(flat, sizes), -1).astype(np.int32)
            indices = self.feed(np.broadcast_to(vectors, (*batch, len(sizes))).copy())
        else:
            indices = self.indices(batch, sizes)
        if op == lax.scatter_add:
            x = self.summable(x, self.most(math.prod(batch)) * 3 + 1)
        shape = list(batch)
        window = tuple(sorted(self.random.sample(range(len(batch) + len(others)), len(others))))
        for position, dim in zip(window, others, strict=True):
            shape.insert(position, x.shape[dim])
        updates = self.fresh(tuple(shape), x.dtype, small=op == lax.scatter_add)
        numbers = lax.ScatterDimensionNumbers(
            window, tuple(sorted(indexed)), indexed, batching, (0,) * len(batching)
        )
        unique = op == lax.scatter and self.chance(0.5)
        return Value(
            op(x.array, indices, updates.array, numbers, unique_indices=unique, mode="drop")
        )

    def reduce_over(self, x, dims):
        terms = self.count(x, dims)
        if terms == 0 or self.chance(0.55):
            x = self.summable(x, terms)
            array = lax.reduce_sum(x.array, dims)
            return Value(array) if x.bound is None else bounded(array, x.bound * terms)
        if not is_float(x.dtype) and self.chance(0.5):
            ops = [lax.reduce_and, lax.reduce_or, lax.reduce_xor]
            ops += [] if x.dtype == np.bool_ else [lax.reduce_prod]
            return Value(self.random.choice(ops)(x.array, dims))
        return x.moved(self.random.choice([lax.reduce_max, lax.reduce_min])(x.array, dims))

    def reduce(self, x):
        dims = self.some_dims(len(x.shape))
        if dims and x.shape[dims[0]] and x.dtype.itemsize > 1 and self.chance(0.25):
            return Value(self.random.choice([lax.argmax, lax.argmin])(x.array, dims[0], np.int32))
        return self.reduce_over(x, dims)

    def ordered_reduce(self, x):
        """Composes maps v -> a * v + b, which is associative but does not commute."""
        if is_float(x.dtype) or x.dtype == np.bool_ or not x.shape:
            return None

        def compose(first, then):
            return first[0] * then[0], first[1] * then[0] + then[1]

        maps, identity = (x.array | 1, self.like(x).array), np.array([1, 0], x.dtype)
        _, offset = lax.reduce(maps, tuple(identity), compose, self.some_dims(len(x.shape)))
        return Value(offset)

    def siblings(self, x):
        dims = self.some_dims(len(x.shape))
        parts = [self.reduce_over(y, dims) for y in (x, self.like(x))]
        return Value(jnp.stack([part.array.astype(parts[0].dtype) for part in parts]))

    def normalize(self, x):
        """Reduces, broadcasts back and combines, as softmax and layer norm do."""
        if not x.shape or x.dtype == np.bool_:
            return None
        dims = (len(x.shape) - 1,) if self.chance(0.7) else self.some_dims(len(x.shape))
        for _ in range(self.random.randint(1, 3)):
            row = self.reduce_over(x, dims)
            op = self.random.choice([lax.sub, lax.add, lax.max, lax.div])
            row = jnp.broadcast_to(jnp.expand_dims(row.array, dims), x.shape)
            x = Value(op(x.array.astype(row.dtype), row))
        return x

    def scan(self, x):
        if not x.shape or max(map(self.most, x.shape)) > 10_000:
            return None
        if x.dtype in (np.bool_, E4M3, E5M2):
            return None
        dim = self.random.randrange(len(x.shape))
        ops = [lax.cumsum, lax.cumsum, lax.cummax, lax.cummin]
        op = self.random.choice(ops if is_float(x.dtype) else [*ops, lax.cumprod])
        x = self.summable(x, self.count(x, [dim])) if op == lax.cumsum else x
        return Value(op(x.array, dim, reverse=self.chance(0.4)))

    def dot(self, x):
        if x.dtype == np.bool_:
            return None
        x = self.small(x, 3 if x.dtype.itemsize == 1 else 16)
        dims = self.shuffled(range(len(x.shape)))
        contracting = [
            dims.pop() for _ in range(min(len(dims), self.random.choice([0, 1, 1, 1, 1, 2])))
        ]
        batching = [dims.pop()] if dims and self.chance(0.3) else []
        terms, size = self.count(x, contracting), max(self.most(x.array.size), 1)
        budget = min(4_000_000, MAX_ELEMENTS * max(terms, 1)) // size
        free = self.new_shape(min(budget, 257), self.random.choice([0, 1, 1, 1, 2]))
        sizes = [*(x.shape[dim] for dim in batching + contracting), *free]
        order = self.shuffled(range(len(sizes)))
        y = self.fresh(tuple(sizes[i] for i in order), x.dtype, small=True)
        paired = [order.index(i) for i in range(len(batching + contracting))]
        sides = self.shuffled(
            [(x, contracting, batching), (y, paired[len(batching) :], paired[: len(batching)])]
        )
        (a, b), *numbers = zip(*sides, strict=True)
        dtype = x.dtype
        if dtype.itemsize < 4 and (dtype in (E4M3, E5M2) or self.chance(0.5)):
            dtype = np.float32 if is_float(dtype) else np.int32
        if x.dtype in (E4M3, E5M2) and terms > 900:
            return None  # Tensor cores keep 13 bits of such a sum.
        array = lax.dot_general(a.array, b.array, tuple(numbers), preferred_element_type=dtype)
        # A dot of one term may be -0, and XLA's may be so even after adding 0.
        return bounded(jnp.where(array == 0, jnp.zeros_like(array), array), 3 * x.bound * terms)

    def feed_forward(self, x):
        if (
            len(x.shape) < 2
            or x.dtype not in (np.float16, BF16)
            or self.most(x.array.size) > 10_000
        ):
            return None
        x, width = self.small(x), self.random.choice([8, 32, 40, 64, 96, 160])
        first = self.fresh((x.shape[-1], width), x.dtype, small=True).array
        second = self.fresh((width, self.random.choice([8, 24, 64])), x.dtype, small=True).array
        hidden = jnp.clip(x.array @ first + self.fresh((width,), x.dtype, small=True).array, 0, 5)
        return Value(hidden @ second + 0.0)

    # Windows, order and control flow.

    def slide(self, shape):
        sizes = [min(size, self.random.choice([1, 2, 3])) for size in shape]
        padding = [(self.random.randrange(size), self.random.randrange(size)) for size in sizes]
        return sizes, [self.random.choice([1, 1, 2]) for _ in shape], padding

    def pool(self, x):
        if x.dtype == np.bool_ or x.dtype.itemsize == 1 or not x.array.size:
            return None
        x, window = self.small(x, 100), self.slide(x.shape)
        floor = np.array(0 if x.dtype.kind == "u" else -100, x.dtype)
        if x.dtype != np.float32 or self.chance(0.6):
            return Value(lax.reduce_window(x.array, floor, lax.max, *window) + 1)
        pooled, back = jax.vjp(lambda x: lax.reduce_window(x, -np.inf, lax.max, *window), x.array)
        return Value(back(self.fresh(pooled.shape, x.dtype, small=True).array)[0] + 7)

    def convolve(self, x):
        if len(x.shape) < 3 or x.dtype not in (np.float16, BF16, np.float32) or not x.array.size:
            return None
        order = tuple(self.shuffled(range(len(x.shape))))
        features, (taps, *steps) = x.shape[order[1]], self.slide([x.shape[d] for d in order[2:]])
        groups = features if self.chance(0.3) else 1
        shape = groups * self.random.choice([1, 2, 8]), features // groups, *taps
        sums = lax.conv_general_dilated(
            self.small(x).array,
            self.fresh(shape, x.dtype, small=True).array,
            *steps,
            dimension_numbers=lax.ConvDimensionNumbers(order, tuple(sorted(order)), order),
            feature_group_count=groups,
            preferred_element_type=np.float32,
        )
        return Value(sums + 0.5)

    def sort(self, x):
        if not x.shape or x.dtype in (E4M3, E5M2):
            return None
        dim = self.random.randrange(len(x.shape))
        if self.chance(0.3) and x.shape[-1] and x.dtype != np.bool_:
            # The sign of a computed NaN is open, and decides its place.
            top = lax.top_k(self.small(x, 100).array + 1, self.random.randint(1, x.shape[-1]))
            return Value(self.random.choice(top))
        return Value(self.random.choice(lax.sort((x.array, self.like(x).array), dim)))

    def ragged_dot(self, x):
        if len(x.shape) != 2 or x.dtype not in (np.float16, np.float32) or not x.array.size:
            return None
        sizes = self.rng.multinomial(x.shape[0], [0.5, 0.1, 0.3, 0.1])[:3].astype(np.int32)
        experts = self.fresh((3, x.shape[1], self.random.choice([1, 8])), x.dtype, small=True)
        operands = self.small(x).array, experts.array, self.feed(sizes)
        return Value(lax.ragged_dot(*operands, preferred_element_type=np.float32) + 0.5)

    def random_bits(self, x):
        if x.dtype.kind != "u" or x.dtype.itemsize < 4:
            return None
        key = self.fresh((2,), np.uint64).array
        algorithm = lax.RandomAlgorithm.RNG_THREE_FRY
        return Value(x.array ^ lax.rng_bit_generator(key, x.shape, x.dtype, algorithm)[1])

    def control(self, x):
        other = self.like(x).array
        dims = self.some_dims(len(x.shape))
        op = self.random.choice(ANY_BINARY)

        def body(_, carried):
            return op(lax.rev(carried[1], dims), other), carried[0]

        count = self.feed(np.array(self.random.randint(0, 3), np.int32))
        if self.chance(0.4):
            return Value(lax.cond(count > 1, lambda y: body(0, (y, y))[0], lambda y: y, x.array))
        trips = count if self.chance(0.5) else self.random.randint(1, 3)
        return Value(lax.fori_loop(0, trips, body, (x.array, other))[0])


def merged(array, *sources):
    bounds = [source.bound for source in sources]
    return Value(array, None if None in bounds else max(bounds), all(s.exact for s in sources))


MOVES = [
    *("transpose", "reshape", "broadcast", "reverse", "slice", "pad"),
    *("concatenate", "dynamic_slice", "gather"),
]
STEPS = [
    *MOVES,
    "ordered_reduce",
    *("unary", "binary", "binary", "binary", "select", "convert"),
    *("convert", "function", "scatter", "reduce", "reduce", "siblings"),
    *("normalize", "scan", "dot", "dot", "feed_forward", "transpose"),
    *("pool", "convolve", "convolve", "sort", "control"),
    *("ragged_dot", "ragged_dot", "random_bits"),
]


def build(seed):
    """The function, its arguments, and for each result whether it is exact."""
    graphs = []
    with jax.enable_x64(True):
        jax.eval_shape(lambda: graphs.append(Graph(seed)))

    def function(*tracers):
        return [result.array for result in Graph(seed, iter(tracers)).results]

    return function, graphs[0].arguments, [result.exact for result in graphs[0].results]
