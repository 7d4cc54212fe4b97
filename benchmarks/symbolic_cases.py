"""Small programs of every kind of kernel, whose sizes `symbolic_counts` varies."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array as Tensor

from benchmarks.harness import DTYPES
from benchmarks.model_workloads import (
    BF16,
    attend,
    convolve,
    cross_entropy,
    linear,
    normalize,
    pool,
    prefill,
    with_gradients,
)
from benchmarks.programs import product


@dataclass(frozen=True)
class Case:
    kind: str
    name: str
    function: Callable[..., Any]
    shapes: tuple[str, ...]
    """Of `dtype`, unless one ends in another type, as in "b, s:i32"."""
    sizes: dict[str, int]
    """The greatest of each symbol that is drawn."""
    dtype: str = "bf16"

    def list_dimensions(self) -> list[list[str]]:
        return [shape.partition(":")[0].split(", ") for shape in self.shapes]

    def list_shapes(self, sizes: dict[str, int]) -> list[list[int]]:
        return [[int(sizes.get(each, each)) for each in dims] for dims in self.list_dimensions()]

    def list_bounds(self, headroom: int) -> list[str]:
        return [
            f"--bound={number}.{dimension}={headroom * self.sizes[name]}"
            for number, dims in enumerate(self.list_dimensions())
            for dimension, name in enumerate(dims)
            if name in self.sizes
        ]

    def export(self, sizes: dict[str, int] | None = None) -> str:
        """The static program of these sizes, or else the symbolic one."""
        scope = jax.export.SymbolicScope()
        shapes: Iterable[Sequence[Any]] = (
            self.list_shapes(sizes)
            if sizes
            else [
                jax.export.symbolic_shape(",".join(each), scope=scope)
                for each in self.list_dimensions()
            ]
        )
        dtypes = (DTYPES[shape.partition(":")[2] or self.dtype] for shape in self.shapes)
        types = map(jax.ShapeDtypeStruct, shapes, dtypes)
        exported = jax.export.export(jax.jit(self.function), platforms=["cuda"])(*types)
        return str(exported.mlir_module())


def weight_gradient(x: Tensor, grad: Tensor) -> Tensor:
    return product("rk,rn->kn", x, grad).astype(BF16)


def batched(left: Tensor, right: Tensor) -> Tensor:
    return product("bmk,bkn->bmn", left, right).astype(BF16)


def ffn(x: Tensor, gain: Tensor, up: Tensor, down: Tensor) -> Tensor:
    return x + linear(jax.nn.gelu(linear(normalize(x, gain), up)), down)


def attend_to_all(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    return attend(q, k, v, jnp.array(True))


def attend_to_last(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    return attend(q, k, v, jnp.arange(k.shape[1]) >= k.shape[1] - 256)


def apply_experts(x: Tensor, experts: Tensor) -> Tensor:
    sizes = (jnp.arange(len(experts)) + x.shape[0]) // len(experts)
    return jax.lax.ragged_dot(x, experts, sizes, preferred_element_type=jnp.float32).astype(BF16)


def rotate(x: Tensor, angles: Tensor) -> Tensor:
    low, high = x[..., :32], x[..., 32:]
    cos, sin = jnp.cos(angles)[:, None], jnp.sin(angles)[:, None]
    return jnp.concatenate([low * cos - high * sin, high * cos + low * sin], -1)


def layer(x: Tensor, gain: Tensor, angles: Tensor, qkv: Tensor, up: Tensor, down: Tensor) -> Tensor:
    heads = linear(normalize(x, gain), qkv).reshape(*x.shape[:2], 8, 64)
    q, k, v = rotate(heads[:, :, :4], angles), rotate(heads[:, :, 4:6], angles), heads[:, :, 6:]
    return ffn(x + prefill(q, k, v).reshape(x.shape), gain, up, down)


def next_token_loss(x: Tensor, table: Tensor, tokens: Tensor) -> Tensor:
    logits = linear(x, table)[:, :-1].astype(jnp.float32)
    return -(jax.nn.log_softmax(logits) * jax.nn.one_hot(tokens[:, 1:], len(table))).sum()


def differentiate(function: Callable[..., Tensor], count: int) -> Any:
    return jax.grad(
        lambda *all: (function(*all).astype(jnp.float32) ** 2).sum(), tuple(range(count))
    )


def scatter_rows(rows: Tensor, tokens: Tensor) -> Tensor:
    return jnp.zeros((1000, 128), rows.dtype).at[tokens].add(rows)


TOKENS, MATRIX, IMAGES = {"b": 4, "s": 512}, {"r": 1024, "c": 2048}, {"b": 4, "h": 56, "w": 56}
HEADS = "b, s, 4, 64", "b, s, 2, 64", "b, s, 2, 64"
LAYER = "b, s, 256", "256", "s, 32", "512, 256", "1024, 256", "256, 1024"
CROSS = "2, t, 4, 64", "2, s, 4, 64", "2, s, 4, 64"


def on_matrix(kind: str, name: str, function: Callable[..., Any], dtype: str = "f32") -> Case:
    return Case(kind, name, function, ("r, c",), MATRIX, dtype)


def on_tokens(name: str, function: Callable[..., Any]) -> Case:
    return Case("Moving data", name, function, ("b, s, 256",), {"b": 8, "s": 1024})


CASES = [
    Case("Dot", "rows", linear, ("m, 512", "1024, 512"), {"m": 1024}),
    Case("Dot", "few_rows", linear, ("m, 4096", "1024, 4096"), {"m": 32}),
    Case("Dot", "columns", linear, ("256, 256", "n, 256"), {"n": 2048}),
    Case("Dot", "weight_gradient", weight_gradient, ("r, 256", "r, 384"), {"r": 8192}),
    Case("Dot", "depth", linear, ("256, k", "384, k"), {"k": 2048}),
    Case("Dot", "all_sizes", linear, ("m, k", "n, k"), {"m": 512, "n": 512, "k": 512}),
    Case("Dot", "batched", batched, ("b, 64, 128", "b, 128, 96"), {"b": 256}),
    Case("Dot", "wide_rows", linear, ("m, 4096", "4096, 4096"), {"m": 256}),
    Case("Dot", "few_columns", linear, ("1024, 2048", "n, 2048"), {"n": 256}),
    Case("Dot", "experts", apply_experts, ("m, 512", "8, 512, 512"), {"m": 2048}),
    Case("FFN", "wide_ffn", ffn, ("b, s, 256", "256", "1024, 256", "256, 1024"), TOKENS),
    Case("FFN", "ffn", ffn, ("b, s, 128", "128", "512, 128", "128, 512"), TOKENS),
    Case("Attention", "prefill", prefill, HEADS, TOKENS),
    Case("Attention", "gradients", with_gradients(prefill), (*HEADS, HEADS[0]), TOKENS),
    Case("Attention", "cross", attend_to_all, CROSS, {"t": 512, "s": 512}),
    Case("Attention", "decode", attend_to_all, ("b, 1, 8, 64", *HEADS[1:]), {"b": 8, "s": 8192}),
    Case("Attention", "window", attend_to_last, ("b, 1, 8, 64", *HEADS[1:]), {"b": 8, "s": 8192}),
    Case("Convolution", "convolution", convolve, ("b, h, w, 32", "3, 3, 32, 64"), IMAGES),
    Case("Convolution", "depthwise", convolve, ("b, h, w, 64", "3, 3, 1, 64"), IMAGES),
    Case("Convolution", "pool", pool, ("b, h, w, 64",), IMAGES, "f32"),
    on_matrix("Reduction", "softmax", jax.nn.softmax),
    on_matrix("Reduction", "softmax_bf16", jax.nn.softmax, "bf16"),
    on_matrix("Reduction", "row_sum", lambda x: x.sum(1)),
    on_matrix("Reduction", "column_sum", lambda x: x.sum(0)),
    on_matrix("Reduction", "total", lambda x: (x * x).sum()),
    on_matrix("Reduction", "argmax", lambda x: x.argmax(1)),
    Case("Reduction", "norm_gradient", differentiate(normalize, 2), ("m, 768", "768"), {"m": 2048}),
    Case("Reduction", "cross_entropy", cross_entropy, ("m, 1000", "m:i32"), {"m": 1024}, "f32"),
    on_matrix("Scan", "row_scan", lambda x: jnp.cumsum(x, 1)),
    on_matrix("Scan", "column_scan", lambda x: jnp.cumsum(x, 0)),
    Case("Scan", "long_scan", jnp.cumsum, ("n",), {"n": 1 << 20}, "f32"),
    Case("Sort", "row_sort", lambda x: jnp.sort(x, 1), ("r, c",), {"r": 128, "c": 512}, "f32"),
    Case("Sort", "long_sort", jnp.sort, ("n",), {"n": 1 << 16}, "f32"),
    on_matrix("Moving data", "transpose", jnp.transpose),
    Case("Moving data", "bias", jnp.add, ("r, c", "c"), MATRIX),
    Case("Moving data", "rotate", rotate, ("b, s, 4, 64", "s, 32"), TOKENS),
    Case("Moving data", "embed", lambda table, at: table[at], ("1000, 128", "b, s:i32"), TOKENS),
    Case("Moving data", "scatter", scatter_rows, ("b, s, 128", "b, s:i32"), TOKENS, "f32"),
    on_tokens("swap", lambda x: x.swapaxes(0, 1)),
    on_tokens("join", lambda x: jnp.concatenate([x, x * 2], 1)),
    on_tokens("differences", differentiate(lambda x: x[:, 1:] - x[:, :-1], 1)),
    on_tokens("pairs", differentiate(lambda x: x[..., ::2] * x[..., 1::2], 1)),
    Case("Model", "layer", layer, LAYER, {"b": 2, "s": 256}),
    Case("Model", "layer_gradient", differentiate(layer, 6), LAYER, {"b": 2, "s": 256}),
    Case("Model", "loss", next_token_loss, ("b, s, 256", "1000, 256", "b, s:i32"), TOKENS),
]
