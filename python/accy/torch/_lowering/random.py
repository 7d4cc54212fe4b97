"""Random numbers, from a counter and one seed that PyTorch's generator draws for each call."""

import math
from collections.abc import Sequence
from typing import Any

import torch

from accy import Size, Value

from .emitter import (
    BOOL,
    F32,
    I32,
    I64,
    SEED,
    TORCH_DTYPES,
    U32,
    U64,
    Check,
    DType,
    Emitter,
    Operand,
    Unsupported,
    is_float,
    widened,
)
from .registry import aten, lowers, named

# The constants of SplitMix64 (Steele, Lea and Flood, 2014), with Stafford's 13th mixer.
_GAMMA = 0x9E3779B97F4A7C15
_ROUNDS = ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB))
_LAST_SHIFT = 31
# Those of Wellons's 32-bit mixer lowbias32, less its last shift, which changes only low bits.
_SHORT_ROUNDS = ((16, 0x7FEB352D), (15, 0x846CA68B))


def is_random(op: object) -> bool:
    return torch.Tag.nondeterministic_seeded in getattr(op, "tags", ())


def draw_seed(b: Emitter, shape: Sequence[int], generator: object = None) -> Value:
    """Reserves a stretch of the call's sequence, and returns the state at its start."""
    if generator is not None:
        raise Unsupported("with a generator")
    drawn, b.numbers_drawn = b.numbers_drawn, b.numbers_drawn + math.prod(shape)
    seed = b.bitcast(b.input(SEED, (), I64), U64)
    if isinstance(drawn, Size):
        return seed + b.cast(drawn, U64) * _GAMMA
    return seed + b.cast(drawn * _GAMMA % 2**64, U64)


def draw_bits(b: Emitter, seed: Value, shape: Sequence[int]) -> Value:
    state = b.expand(seed, shape) + b.positions(shape, U64) * b.fit(_GAMMA, shape, U64)
    for shift, factor in _ROUNDS:
        state = b.xor(state, b.shift_right_logical(state, shift)) * b.like(factor, state)
    return b.xor(state, b.shift_right_logical(state, _LAST_SHIFT))


def fork_seed(b: Emitter) -> Value:
    """The seed of another sequence, for a branch or for the next trip of a loop."""
    return b.bitcast(draw_bits(b, draw_seed(b, ()), ()), I64)


def _uniform(b: Emitter, seed: Value, shape: Sequence[int], dtype: DType = F32) -> Value:
    """Numbers in [0, 1) that the type holds exactly, so that none rounds up to 1."""
    digits = 1 - int(math.log2(torch.finfo(TORCH_DTYPES[dtype]).eps))
    whole = b.shift_right_logical(draw_bits(b, seed, shape), 64 - digits)
    return b.cast(b.cast(whole, I32 if digits < 32 else I64), widened(dtype)) * 2.0**-digits


def draw_uniform(b: Emitter, shape: Sequence[int], dtype: DType, generator: object) -> Value:
    return _uniform(b, draw_seed(b, shape, generator), shape, dtype)


def draw_exponential(b: Emitter, shape: Sequence[int], dtype: DType, generator: object) -> Value:
    """Of rate 1. Samplers pick the least of very many, so the small ones keep all their digits."""
    bits = draw_bits(b, draw_seed(b, shape, generator), shape)
    numbers = b.cast(b.or_(bits, 1), dtype) * 2.0**-64
    return -b.log1p(-b.min(numbers, 1 - torch.finfo(TORCH_DTYPES[dtype]).eps / 2))


def keep_weights(b: Emitter, seed: Value, shape: Sequence[int], dropped: float) -> Value:
    """Dropout's mask for [batch, group, query, key]. Kernels of attention draw it for each score,
    so only a head's key comes from SplitMix64, and the rest takes nine 32-bit ops."""
    if dropped >= 1:
        return b.fit(False, shape, BOOL)
    key = draw_bits(b, seed, shape[:2])
    start, salt = (
        b.spread(b.cast(each, U32), shape, [2, 3]) for each in (key, b.shift_right_logical(key, 32))
    )
    step = _GAMMA >> 32
    state = start + b.iota(shape, U32, 2) * (shape[3] * step % 2**32) + b.iota(shape, U32, 3) * step
    (first_shift, first_factor), (shift, factor) = _SHORT_ROUNDS
    state = b.xor(state, b.shift_right_logical(state, first_shift)) * first_factor
    # Without the salt, each head's mask would be a shifted copy of the others'.
    state = b.xor(b.xor(state, b.shift_right_logical(state, shift)), salt) * factor
    return b.compare("ge", state, int(dropped * 2**32))


def keep_scale(dropped: float) -> float:
    return 1 / (1 - dropped) if dropped < 1 else 0.0


@lowers(aten.native_dropout)
def dropout(b: Emitter, x: Value, dropped: float, train: bool | None) -> list[Value]:
    if train is False:
        return [x, b.cast(True, BOOL)]
    keep, x = b.compare("ge", _uniform(b, draw_seed(b, x.shape), x.shape), dropped), b.widen(x)
    return [x * b.cast(keep, x.dtype) * keep_scale(dropped), keep]


@lowers(aten.bernoulli)
def bernoulli(
    b: Emitter, x: Value, chance: Operand | None = None, *, generator: object = None
) -> Value:
    numbers = draw_uniform(b, x.shape, F32, generator)
    chance = x if chance is None else chance
    if isinstance(chance, Value):
        is_chance = b.and_(b.compare("ge", chance, 0), b.compare("le", chance, 1))
        b.require(is_chance, Check(RuntimeError, "a probability is not between 0 and 1"))
    return b.compare("lt", numbers, b.like(chance, numbers))


@lowers(aten.rand, aten.rand_like)
def rand(b: Emitter, *_: Any, generator: object = None, **__: Any) -> Value:
    return draw_uniform(b, b.result.shape, b.result.dtype, generator)


@lowers(aten.uniform)
def uniform(b: Emitter, x: Value, low: float = 0, high: float = 1, **keywords: Any) -> Value:
    numbers = b.cast(rand(b, **keywords) * (high - low) + low, x.dtype)
    # As in eager, one that rounds up to the open end goes to the other end.
    return b.where(
        b.compare("ge", b.widen(numbers), b.like(b.cast(high, x.dtype), b.widen(numbers))),
        low,
        numbers,
    )


@lowers(aten.rrelu_with_noise_functional)
def leak_at_random(
    b: Emitter,
    x: Value,
    slopes: Value,
    low: float = 1 / 8,
    high: float = 1 / 3,
    is_training: bool = False,
    generator: object = None,
) -> list[Value]:
    x = b.widen(x)
    leak = rand(b, generator=generator) * (high - low) + low if is_training else (low + high) / 2
    factors = b.where(b.compare("le", x, 0), leak, b.like(1, x))
    return [x * factors, factors if is_training else slopes]


@lowers(aten.randn, aten.randn_like)
def randn(b: Emitter, *_: Any, generator: object = None, **__: Any) -> Value:
    shape, dtype = b.result.shape, widened(b.result.dtype)
    radius, angle = (draw_uniform(b, shape, dtype, generator) for _ in range(2))
    return b.sqrt(-2 * b.log1p(-radius)) * b.cos(2 * math.pi * angle)


@lowers(aten.normal_functional)
def normal(b: Emitter, x: Value, mean: float = 0, spread: float = 1, **keywords: Any) -> Value:
    return normal_around(b, mean, spread, **keywords)


@lowers(aten.normal)
def normal_around(
    b: Emitter, mean: Operand = 0, spread: Operand = 1, *_: Any, **keywords: Any
) -> Value:
    if isinstance(spread, Value):
        b.require(b.compare("ge", spread, 0), Check(RuntimeError, "a deviation is negative"))
    numbers = randn(b, **keywords)
    return numbers * b.like(spread, numbers) + b.like(mean, numbers)


@lowers(aten.exponential)
def exponential(b: Emitter, x: Value, rate: float = 1, *, generator: object = None) -> Value:
    numbers = draw_exponential(b, x.shape, widened(x.dtype), generator)
    # Samplers divide by the result, so it is never 0.
    return b.max(numbers / rate, torch.finfo(TORCH_DTYPES[x.dtype]).tiny)


def _integers(b: Emitter, low: int, high: int, generator: object) -> Value:
    """From `low` to before `high`. As in eager, a float type narrows the range to numbers that do
    not round out of it."""
    shape, dtype = b.result.shape, b.result.dtype
    if is_float(dtype):
        spacing = 1 / torch.finfo(TORCH_DTYPES[dtype]).eps

        def step(n: int) -> int:
            return max(int(2 ** (abs(n).bit_length() - 1) / spacing), 1)

        low, high = (
            -(-low // step(low)) * step(low),
            (high - 1) // step(high - 1) * step(high - 1) + 1,
        )
    bits = draw_bits(b, draw_seed(b, shape, generator), shape)
    return b.bitcast(b.rem(bits, max(high - low, 1)), I64) + low


@lowers(aten.randint)
def randint(b: Emitter, *bounds_and_shape: Any, generator: object = None, **_: Any) -> Value:
    low, high = (0, *bounds_and_shape)[-3:-1]
    return _integers(b, low, high, generator)


@lowers(*named("randint_like.default randint_like.low_dtype"))
def randint_like(b: Emitter, x: Value, *bounds: int, **_: Any) -> Value:
    low, high = (0, *bounds)[-2:]
    return _integers(b, low, high, None)
