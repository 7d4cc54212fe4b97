"""Builds random JAX programs whose sizes are symbols, with the steps of `random_graphs`."""

import math
import random

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.errors import InconclusiveDimensionOperation
from jax_programs import BF16, E4M3, E5M2
from random_graphs import MAX_ELEMENTS, SIZES, STEPS, Graph, Value, merged
from symbolic_programs import evaluate

BOUNDS = {"a": [2, 5, 9], "b": [16, 40, 70, 130], "c": [257, 520, 1100, 4200]}


class SymbolicGraph(Graph):
    """Its arguments are drawn at the bounds, and a call takes a corner of each."""

    def __init__(self, seed, symbols, tracers=None):
        chooser = random.Random(seed)
        self.bounds = {name: chooser.choice(choices) for name, choices in BOUNDS.items()}
        self.symbols, self.shapes = symbols, []
        super().__init__(seed, tracers)

    def list_steps(self):
        left_out = "ragged_dot", "random_bits"
        return [step for step in STEPS if step not in left_out] + ["attend", "scale", "reshape"]

    def list_scatters(self):
        return [op for op in super().list_scatters() if op != lax.scatter]

    def list_bitcasts(self, x):
        """JAX cannot run one that changes a symbolic shape."""
        return [np.dtype(f"{kind}{x.dtype.itemsize}") for kind in "iu"]

    def most(self, size):
        return evaluate(size, self.bounds)

    def new_shape(self, budget=MAX_ELEMENTS, rank=None):
        shape = []
        for _ in range(self.random.choice([1, 2, 2, 2, 3, 3, 4]) if rank is None else rank):
            symbol = self.random.choice(self.symbols)
            size = self.random.choice([*[symbol] * 5, symbol - 1, symbol + 1, 2 * symbol])
            if self.most(size) > budget or self.chance(0.3):
                size = self.random.choice([size for size in SIZES if size <= max(budget, 1)])
            shape.append(size)
            budget //= self.most(size)
        return tuple(self.shuffled(shape))

    def count(self, x, dims):
        return max(super().count(x, dims), 1)

    def feed(self, array, shape=None):
        shape = array.shape if shape is None else shape
        self.arguments.append(array)
        self.shapes.append(shape)
        return jnp.zeros(shape, array.dtype) if self.tracers is None else next(self.tracers)

    def holds(self, condition):
        try:
            return condition()
        except InconclusiveDimensionOperation:
            return False

    def is_filled(self, x):
        return all(self.holds(lambda size=size: size >= 1) for size in x.shape)

    def scale(self, x):
        size = self.random.choice(self.symbols) + self.random.choice([0, 3, *x.shape])
        return Value(x.array.astype(np.int32) * jnp.asarray(size, np.int32))

    def reshape(self, x):
        shape = list(x.shape)
        dim = self.random.randint(0, len(shape))
        if dim + 1 < len(shape) and self.chance(0.7):
            shape[dim : dim + 2] = self.random.choice(
                [[shape[dim] * shape[dim + 1]]] * 3 + [[shape[dim + 1], shape[dim]]]
            )
        elif dim < len(shape):
            factors = [f for f in (1, 2, 3, 4, 8, *self.symbols) if shape[dim] % f == 0]
            factor = self.random.choice(factors)
            shape[dim : dim + 1] = self.shuffled([factor, shape[dim] // factor])
        if not self.holds(lambda: all(size >= 0 for size in shape)):
            return None
        return x.moved(lax.reshape(x.array, shape))

    def slice(self, x):
        def cut(size):
            ranges = [(0, size)] * 3 + [(0, size // 2), (size // 2, size)]
            ranges += [(1, size), (0, size - 1), (size - 1, size), (0, 1)]
            start, limit = self.random.choice(ranges)
            return (start, limit) if self.holds(lambda: 0 <= start <= limit <= size) else (0, size)

        if not x.shape:
            return None
        strides = [self.random.choice([1, 1, 1, 1, 2, 3]) for _ in x.shape]
        return x.moved(lax.slice(x.array, *zip(*map(cut, x.shape), strict=True), strides))

    def pad(self, x):
        def edge():
            return self.random.choice([0, 0, 0, 0, 1, 3, self.symbols[0]])

        fill, spreads = self.fresh((), x.dtype), self.is_filled(x)
        config = [(edge(), edge(), int(spreads and self.chance(0.1))) for _ in x.shape]
        return merged(lax.pad(x.array, fill.array, config), x, fill)

    def dynamic_slice(self, x):
        sizes = [self.random.choice([size, size, size // 2, 1]) for size in x.shape]
        if not self.holds(lambda: all(a <= b for a, b in zip(sizes, x.shape, strict=True))):
            return None
        starts = [
            self.feed(np.array(self.random.randint(0, math.isqrt(self.most(size))), np.int32))
            for size in x.shape
        ]
        if self.chance(0.4):
            return x.moved(lax.dynamic_slice(x.array, starts, sizes))
        update = self.fresh(tuple(sizes), x.dtype)
        return merged(lax.dynamic_update_slice(x.array, update.array, starts), x, update)

    def gather(self, x):
        if not x.shape or not self.is_filled(x):
            return None
        dim = self.random.randrange(len(x.shape))
        budget = MAX_ELEMENTS * self.count(x, [dim]) // self.most(x.array.size)
        rows = self.indices(self.new_shape(budget, self.random.randint(0, 2)), [x.shape[dim]])
        return x.moved(jnp.take(x.array, rows[..., 0], dim, mode="clip"))

    def scatter(self, x):
        return super().scatter(x) if self.is_filled(x) else None

    def scan(self, x):
        return super().scan(x) if self.is_filled(x) else None

    def reduce(self, x):
        if self.is_filled(x):
            return super().reduce(x)
        return self.reduce_over(x, self.some_dims(len(x.shape)))

    def slide(self, shape):
        """The padding leaves room for a window, whatever the size."""
        sizes = [self.random.choice([1, 2, 3]) for _ in shape]
        lows = [self.random.randrange(size) for size in sizes]
        padding = [(low, size - 1 - low) for low, size in zip(lows, sizes, strict=True)]
        return sizes, [self.random.choice([1, 1, 2]) for _ in shape], padding

    def pool(self, x):
        """XLA aborts on some gradients of one, once JAX has put the sizes in."""
        return super().pool(x) if self.is_filled(x) and x.dtype != np.float32 else None

    def convolve(self, x):
        if len(x.shape) < 2 or x.dtype not in (np.float16, BF16, np.float32):
            return None
        if not self.is_filled(x) or self.most(x.array.size) > 10_000 or len(x.shape) > 3:
            return None
        features = self.random.choice([1, 3, 8])
        image = self.small(x).array[..., None] + self.fresh((features,), x.dtype, small=True).array
        (taps, *steps), groups = self.slide(x.shape[1:]), self.random.choice([1, 1, features])
        kernel = self.fresh((*taps, features // groups, 2 * groups), x.dtype, small=True)
        space = "HW"[: len(taps)]
        sums = lax.conv_general_dilated(
            image,
            kernel.array,
            *steps,
            dimension_numbers=(f"N{space}C", f"{space}IO", f"N{space}C"),
            feature_group_count=groups,
            preferred_element_type=np.float32,
        )
        return Value(sums + 0.5)

    def sort(self, x):
        if not x.shape or x.dtype in (E4M3, E5M2):
            return None
        if self.chance(0.3) and self.is_filled(x) and x.dtype != np.bool_:
            return Value(self.random.choice(lax.top_k(self.small(x, 100).array + 1, 1)))
        dim = self.random.randrange(len(x.shape))
        return Value(self.random.choice(lax.sort((x.array, self.like(x).array), dim)))

    def attend(self, x):
        """The scores are so far apart that a weight is 0 or 1: each query takes one key's value."""
        if not 1 <= len(x.shape) <= 2 or self.most(x.array.size) > 2000:
            return None
        keys, depth = self.random.choice(self.symbols[:2]), self.random.choice([16, 64])
        q = jnp.where(x.array > 0, 1, -1).astype(BF16)[..., None] * jnp.ones(depth, BF16)
        k = lax.broadcasted_iota(np.int32, (*x.shape[:-1], keys, depth), len(x.shape) - 1)
        v = self.fresh(k.shape, BF16, small=True).array
        scores = jnp.einsum(
            "...qd,...kd->...qk", q, (16 * k).astype(BF16), preferred_element_type=np.float32
        )
        if self.chance(0.5):
            visible = jnp.arange(x.shape[-1])[:, None] >= jnp.arange(keys)
            scores = jnp.where(visible, scores, -np.inf)
        weights = jax.nn.softmax(scores).astype(BF16)
        return Value(jnp.matmul(weights, v, preferred_element_type=np.float32) + 0.5)


class SymbolicProgram:
    """Its first arguments are one empty matrix for each symbol, which say what those are."""

    def __init__(self, seed):
        symbols, graphs = jax.export.symbolic_shape(", ".join(BOUNDS)), []
        rulers = [jax.ShapeDtypeStruct((symbol, 0), np.int8) for symbol in symbols]

        def function(_, *tracers):
            return [each.array for each in SymbolicGraph(seed, symbols, iter(tracers)).results]

        with jax.enable_x64(True):
            jax.eval_shape(lambda _: graphs.append(SymbolicGraph(seed, symbols)), rulers)
            self.graph = graphs[0]
            pairs = zip(self.graph.shapes, self.graph.arguments, strict=True)
            types = [jax.ShapeDtypeStruct(shape, array.dtype) for shape, array in pairs]
            jitted = jax.jit(function, keep_unused=True)
            for_gpu, self.for_cpu = (
                jax.export.export(jitted, platforms=[platform])(rulers, *types)
                for platform in ("cuda", "cpu")
            )
        self.text, self.bounds = for_gpu.mlir_module(), self.graph.bounds

    def make_arguments(self, values):
        rulers = [np.zeros((values[name], 0), np.int8) for name in BOUNDS]
        corners = (
            array[tuple(slice(evaluate(size, values)) for size in shape)]
            for shape, array in zip(self.graph.shapes, self.graph.arguments, strict=True)
        )
        return rulers, *map(np.array, corners)
