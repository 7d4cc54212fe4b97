"""What models spend their time on, in plain JAX, at the sizes of Llama 3 8B, GPT-2 and ResNet."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array as Tensor

from benchmarks.programs import describe, product

BF16, F32 = jnp.bfloat16, jnp.float32
DEPTH = 128


@dataclass(frozen=True)
class ModelWorkload:
    name: str
    description: str
    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    """Types, or arrays where the values steer the work."""
    flops: float = 0
    is_fp8: bool = False
    needed_bytes: int = 0
    """If it need not read all of its arguments and write all of its results."""
    donated: tuple[int, ...] = ()
    small: tuple[Any, ...] = ()
    """The arguments on which its Triton kernels are checked, if it has any."""

    @property
    def least_bytes(self) -> int:
        results = jax.eval_shape(self.function, *self.arguments)
        return self.needed_bytes or count_bytes((self.arguments, results))

    def export(self) -> str:
        lowered = jax.jit(self.function, donate_argnums=self.donated).lower(*self.arguments)
        module: Any = lowered.compiler_ir()
        return str(module.operation.get_asm(print_generic_op_form=True))


def count_bytes(tree: Any) -> int:
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))


def bf16(*shape: int) -> Any:
    return describe(*shape, dtype="bf16")


def linear(x: Tensor, weights: Tensor, scales: Tensor | None = None) -> Tensor:
    sums = product("...k,nk->...n", x, weights.astype(BF16))
    return (sums if scales is None else sums * scales).astype(BF16)


def linear_int4(x: Tensor, words: Tensor, scales: Tensor) -> Tensor:
    """Eight weights in a word, and a scale for every 128."""
    nibbles = (words[:, :, None] >> 4 * jnp.arange(8)) & 15
    weights = (nibbles.reshape(len(words), -1, 128).astype(BF16) - 8) * scales[:, :, None]
    return linear(x, weights.reshape(len(words), -1))


def linear_in_blocks(a: Tensor, b: Tensor, a_scales: Tensor, b_scales: Tensor) -> Tensor:
    """Each 1 x 128 of `a` and each 128 x 128 of `b` has a scale."""
    sums = product("mgk,ngk->gmn", a.reshape(a.shape[0], -1, 128), b.reshape(len(b), -1, 128))
    scales = a_scales.T[:, :, None] * jnp.repeat(b_scales, 128, 0).T[:, None, :]
    return (sums * scales).sum(0).astype(BF16)


def attend(q: Tensor, k: Tensor, v: Tensor, visible: Tensor) -> Tensor:
    """All are [batch, length, heads, depth], and several heads of queries share one of keys."""
    groups = q.reshape(*q.shape[:2], k.shape[2], -1, q.shape[3])
    scores = product("btkgd,bskd->bkgts", groups, k.astype(BF16)) * q.shape[3] ** -0.5
    weights = jax.nn.softmax(jnp.where(visible, scores, -jnp.inf)).astype(BF16)
    return product("bkgts,bskd->btkgd", weights, v.astype(BF16)).astype(BF16).reshape(q.shape)


def prefill(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    place = jnp.arange(q.shape[1])
    return attend(q, k, v, place[:, None] >= place)


def slide(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    age = jnp.arange(q.shape[1])[:, None] - jnp.arange(q.shape[1])
    return attend(q, k, v, (age >= 0) & (age < 1024))


def decode(q: Tensor, k: Tensor, v: Tensor, lengths: Tensor) -> Tensor:
    return attend(q, k, v, (jnp.arange(k.shape[1]) < lengths[:, None])[:, None, None, None])


def decode_pages(q: Tensor, k: Tensor, v: Tensor, pages: Tensor, lengths: Tensor) -> Tensor:
    k, v = (pool[pages].reshape(pages.shape[0], -1, *pool.shape[2:]) for pool in (k, v))
    return decode(q, k, v, lengths)


def with_gradients(function: Callable[..., Tensor]) -> Callable[..., Any]:
    """The last argument is the result's cotangent."""

    def both(*arguments: Any) -> Any:
        result, pull_back = jax.vjp(function, *arguments[:-1])
        return result, pull_back(arguments[-1])

    return both


def normalize(x: Tensor, gain: Tensor, centers: bool = False) -> Tensor:
    wide = x.astype(F32)
    wide -= wide.mean(-1, keepdims=True) if centers else 0
    return (wide * jax.lax.rsqrt((wide * wide).mean(-1, keepdims=True) + 1e-5) * gain).astype(BF16)


def llama_step(p: Any, x: Tensor, angles: Tensor, keys: Tensor, values: Tensor, at: Tensor) -> Any:
    def rotate(t: Tensor) -> Tensor:
        turned = jnp.concatenate([-t[..., DEPTH // 2 :], t[..., : DEPTH // 2]], -1)
        return t * jnp.cos(angles).astype(BF16) + turned * jnp.sin(angles).astype(BF16)

    normed = normalize(x, p["gain1"])
    q, k, v = (linear(normed, p[name]).reshape(x.shape[0], 1, -1, DEPTH) for name in "qkv")
    keys = jax.lax.dynamic_update_slice(keys, rotate(k), (0, at, 0, 0))
    values = jax.lax.dynamic_update_slice(values, v, (0, at, 0, 0))
    mixed = attend(rotate(q), keys, values, jnp.arange(keys.shape[1]) <= at)
    x += linear(mixed.reshape(x.shape), p["o"])
    normed = normalize(x, p["gain2"])
    hidden = jax.nn.silu(linear(normed, p["gate"])) * linear(normed, p["up"])
    return x + linear(hidden, p["down"]), keys, values


def gpt2_layer(p: Any, x: Tensor) -> Tensor:
    joined = linear(normalize(x, p["gain1"], centers=True), p["qkv"])
    heads = (part.reshape(*x.shape[:2], -1, 64) for part in jnp.split(joined, 3, -1))
    x += linear(prefill(*heads).reshape(x.shape), p["o"])
    hidden = jax.nn.gelu(linear(normalize(x, p["gain2"], centers=True), p["up"]) + p["bias"])
    return x + linear(hidden, p["down"])


def cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    return -jnp.take_along_axis(jax.nn.log_softmax(logits.astype(F32)), labels[:, None], 1).mean()


def clipped_adamw(weights: Any, gradients: Any, means: Any, squares: Any) -> Any:
    clip = jnp.minimum(1, jax.lax.rsqrt(sum((g * g).sum() for g in jax.tree.leaves(gradients))))
    means = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * clip * g, means, gradients)
    squares = jax.tree.map(lambda s, g: 0.95 * s + 0.05 * (clip * g) ** 2, squares, gradients)
    step = jax.tree.map(lambda m, s: m / (jnp.sqrt(s) + 1e-8), means, squares)
    return jax.tree.map(lambda w, d: 0.999 * w - 1e-3 * d, weights, step), means, squares


def convolve(image: Tensor, kernel: Tensor, stride: int = 1) -> Tensor:
    return jax.lax.conv_general_dilated(
        image,
        kernel,
        (stride, stride),
        "SAME",
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
        feature_group_count=image.shape[3] // kernel.shape[2],
    )


def pool(image: Tensor) -> Any:
    return jax.lax.reduce_window(image, -jnp.inf, jax.lax.max, (1, 3, 3, 1), (1, 2, 2, 1), "SAME")


def list_gpt2_weights(width: int, dtype: str) -> dict[str, Any]:
    ratios = {"qkv": (3, 1), "o": (1, 1), "up": (4, 1), "down": (1, 4)}
    sizes = {**ratios, "bias": (4,), "gain1": (1,), "gain2": (1,)}
    return {
        name: describe(*(width * ratio for ratio in each), dtype=dtype)
        for name, each in sizes.items()
    }


def list_heads(batch: int, queries: int, keys: int, dtype: str = "bf16", groups: int = 8) -> Any:
    cache = describe(batch, keys, groups, DEPTH, dtype=dtype)
    return bf16(batch, queries, 4 * groups, DEPTH), cache, cache


def make_product(name: str, m: int, n: int, k: int) -> ModelWorkload:
    small = bf16(128, 256), bf16(256 + n % 256, 256)
    arguments = bf16(m, k), bf16(n, k)
    return ModelWorkload(
        name, f"m {m}, n {n}, k {k}", linear, arguments, 2 * m * n * k, small=small
    )


def make_decoding(name: str, batch: int, room: int, length: int, dtype: str = "bf16") -> Any:
    q, k, v = list_heads(batch, 1, room, dtype)
    small = *list_heads(2, 1, 1024, groups=2), np.array([1000, 3], np.int32)
    return ModelWorkload(
        name,
        f"batch {batch}, {length} of {room} keys in {dtype}",
        decode,
        (q, k, v, np.full(batch, length, np.int32)),
        needed_bytes=count_bytes((k, v)) * length // room + count_bytes((q, q)),
        small=small if dtype == "bf16" else (),
    )


def make_llama(name: str, batch: int) -> ModelWorkload:
    rows = {"q": 4096, "k": 1024, "v": 1024, "o": 4096, "gate": 14336, "up": 14336}
    weights = {name: bf16(count, 4096) for name, count in rows.items()}
    weights |= {"down": bf16(4096, 14336), "gain1": bf16(4096), "gain2": bf16(4096)}
    _, *cache = list_heads(batch, 1, 4096)
    x, angles, at = bf16(batch, 1, 4096), describe(DEPTH, dtype="f32"), np.array(4095, np.int32)
    return ModelWorkload(
        name,
        f"a layer of Llama 3 8B on one token, batch {batch}, 4096 keys",
        llama_step,
        (weights, x, angles, *cache, at),
        needed_bytes=count_bytes((weights, cache)),
        donated=(3, 4),
    )


def list_int8(columns: int, depth: int) -> tuple[Any, ...]:
    return bf16(16, depth), describe(columns, depth, dtype="i8"), describe(columns, dtype="f32")


POOL = bf16(8192, 16, 8, DEPTH)
PAGES = np.random.default_rng(0).permutation(8192).astype(np.int32).reshape(32, -1)
FP8_MATRIX = describe(4096, 4096, dtype="f8E4M3FN")

MODEL_WORKLOADS = [
    ModelWorkload(
        "prefill",
        "causal, batch 4, length 4096",
        prefill,
        list_heads(4, 4096, 4096),
        2 * 4 * 32 * 4096**2 * DEPTH,
        small=list_heads(1, 256, 256, groups=1),
    ),
    ModelWorkload(
        "sliding_window",
        "length 32768, window 1024",
        slide,
        list_heads(1, 32768, 32768),
        4 * 32 * 32768 * 1024 * DEPTH,
    ),
    make_decoding("decode_long", 1, 32768, 32768),
    make_decoding("decode_mostly_empty", 32, 32768, 1024),
    make_decoding("decode_fp8_cache", 32, 4096, 4096, "f8E4M3FN"),
    ModelWorkload(
        "decode_paged",
        "batch 32, 4096 keys in pages of 16",
        decode_pages,
        (bf16(32, 1, 32, DEPTH), POOL, POOL, PAGES, np.full(32, 4096, np.int32)),
    ),
    ModelWorkload(
        "attention_gradients",
        "causal, batch 4, length 4096, 16 heads, forward and backward",
        with_gradients(prefill),
        (bf16(4, 4096, 16, DEPTH),) * 4,
        7 * 4 * 16 * 4096**2 * DEPTH,
    ),
    make_product("linear", 8192, 8192, 8192),
    make_product("linear_last_wave", 2176, 4096, 4096),
    make_product("linear_odd_columns", 8192, 50257, 768),
    ModelWorkload(
        "linear_odd_depth",
        "m 8192, n 768, k 50257",
        jnp.matmul,
        (bf16(8192, 50257), bf16(50257, 768)),
        2 * 8192 * 768 * 50257,
    ),
    ModelWorkload(
        "linear_int8",
        "m 16, n 14336, k 4096, a scale for each column",
        linear,
        list_int8(14336, 4096),
        small=list_int8(128, 512),
    ),
    ModelWorkload(
        "linear_int4",
        "m 16, n 14336, k 4096, a scale for every 128 weights",
        linear_int4,
        (bf16(16, 4096), describe(14336, 512, dtype="i32"), bf16(14336, 32)),
    ),
    ModelWorkload(
        "linear_fp8_blocks",
        "m, n and k 4096, with scales for blocks",
        linear_in_blocks,
        (FP8_MATRIX, FP8_MATRIX, describe(4096, 32, dtype="f32"), describe(32, 32, dtype="f32")),
        2 * 4096**3,
        is_fp8=True,
    ),
    make_llama("llama_decode", 1),
    make_llama("llama_decode_batch", 32),
    ModelWorkload(
        "gpt2_training",
        "a layer of GPT-2 small, batch 16, length 1024, forward and backward",
        with_gradients(gpt2_layer),
        (list_gpt2_weights(768, "bf16"), bf16(16, 1024, 768), bf16(16, 1024, 768)),
        16 * 1024 * 768 * (72 * 768 + 7 * 1024),
    ),
    ModelWorkload(
        "cross_entropy",
        "8192 rows of 128256 logits, with the gradient",
        jax.value_and_grad(cross_entropy),
        (bf16(8192, 128256), 13 * np.arange(8192, dtype=np.int32)),
    ),
    ModelWorkload(
        "clipped_adamw",
        "the 24 layers of GPT-2 medium in f32",
        clipped_adamw,
        ([list_gpt2_weights(1024, "f32")] * 24,) * 4,
        donated=(0, 2, 3),
    ),
    ModelWorkload(
        "convolution",
        "3 x 3, 128 images of 28 x 28 x 128, with a ReLU",
        lambda image, kernel: jax.nn.relu(convolve(image, kernel)),
        (bf16(128, 28, 28, 128), bf16(3, 3, 128, 128)),
        2 * 128 * 28**2 * 9 * 128**2,
    ),
    ModelWorkload(
        "convolution_training",
        "3 x 3, stride 2, 128 images of 28 x 28 x 256, forward and backward",
        with_gradients(lambda image, kernel: convolve(image, kernel, 2)),
        (bf16(128, 28, 28, 256), bf16(3, 3, 256, 256), bf16(128, 14, 14, 256)),
        6 * 128 * 14**2 * 9 * 256**2,
    ),
    ModelWorkload(
        "depthwise",
        "3 x 3, 128 images of 56 x 56 x 144",
        convolve,
        (bf16(128, 56, 56, 144), bf16(3, 3, 1, 144)),
    ),
    ModelWorkload(
        "max_pool",
        "3 x 3, stride 2, 128 images of 112 x 112 x 64",
        pool,
        (bf16(128, 112, 112, 64),),
    ),
    ModelWorkload(
        "top_k",
        "50 of 128256 in f32, 256 rows",
        lambda logits: jax.lax.top_k(logits, 50),
        (describe(256, 128256, dtype="f32"),),
    ),
    ModelWorkload(
        "sort", "16384 rows of 1024 in f32", jnp.sort, (describe(16384, 1024, dtype="f32"),)
    ),
]


def find_workload(name: str) -> ModelWorkload:
    return next(each for each in MODEL_WORKLOADS if each.name == name)
