"""A program for each form of Hopper's kernels, and how to see that a kernel is that form."""

import itertools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array as Tensor

import accy.jax
from benchmarks.gpu.worker import Failure
from benchmarks.harness import DTYPES, Array, Artifact, compile_file
from benchmarks.schedules import schedule_like
from benchmarks.workloads import FP8, Shape

TARGET = "sm_90a"


def get_launch(artifact: Artifact) -> Any:
    (launch,) = artifact.plan["launches"]
    return launch


def list_steps(artifact: Artifact) -> list[list[tuple[int, int]]]:
    """For each tensor map, the stride and size of each dimension but the innermost."""
    maps = [
        each["tensor_map"] for each in get_launch(artifact)["arguments"] if "tensor_map" in each
    ]
    return [list(zip(each["strides"], each["sizes"][1:], strict=True)) for each in maps]


def nests(steps: Sequence[tuple[int, int]]) -> bool:
    """Whether each dimension steps over all that the one before it spans."""
    return all(outer >= inner * size for (inner, size), (outer, _) in itertools.pairwise(steps))


def is_staged(artifact: Artifact) -> bool:
    reasons = [each["reason"] for each in artifact.report["fusions"] if each["what"] == "tma"]
    return any("operand is copied through registers" in reason for reason in reasons)


def has(pattern: str) -> Callable[[Artifact], bool]:
    return lambda artifact: re.search(pattern, artifact.ptx) is not None


FEATURES: dict[str, Callable[[Artifact], bool]] = {
    "wgmma": has(r"wgmma\.mma_async"),
    "TMA": has(r"cp\.async\.bulk\.tensor\.\dd\.shared"),
    "two consumers": lambda artifact: get_launch(artifact)["block"][0] == 3 * 128,
    "setmaxnreg": has(r"setmaxnreg\.inc"),
    "turns": has(r"bar(rier)?(\.cta)?\.arrive\b(?<!mbarrier\.arrive)"),
    "persistent": lambda artifact: "persistent" in artifact.report["kernels"][0]["schedule"],
    "swap": lambda artifact: "swap" in artifact.report["kernels"][0]["schedule"],
    "cp.async": has(r"cp\.async\.mbarrier\.arrive"),
    "staging": is_staged,
    "unnested strides": lambda artifact: not all(map(nests, list_steps(artifact))),
    "overlap": lambda artifact: not all(nests(sorted(each)) for each in list_steps(artifact)),
}
ONE = ("wgmma", "TMA")
TWO = (*ONE, "two consumers", "setmaxnreg")


@dataclass(frozen=True)
class Form:
    name: str
    features: Sequence[str]
    function: Callable[..., Tensor]
    dtypes: Sequence[str]
    full: Sequence[Shape]
    small: Sequence[Shape]
    """Few enough blocks to simulate."""
    tolerance: float = 0.0
    """Of the result's norm. With none, the inputs are small whole numbers, so sums are exact."""

    def make_arguments(self, shapes: Sequence[Shape]) -> list[Array]:
        rng = np.random.default_rng(0)
        arrays = (
            rng.standard_normal(shape, np.float32) if self.tolerance else rng.integers(-2, 3, shape)
            for shape in shapes
        )
        return [each.astype(DTYPES[name]) for each, name in zip(arrays, self.dtypes, strict=True)]

    def _export(self, path: Path, shapes: Sequence[Shape]) -> Path:
        types = map(jax.ShapeDtypeStruct, shapes, (DTYPES[name] for name in self.dtypes))
        path.write_text(accy.jax.export(self.function, *types), encoding="utf-8")
        return path

    def _compile(self, source: Path, wanted: set[str], *flags: str) -> Artifact:
        artifact = compile_file(source, source.with_suffix(""), *flags, target=TARGET)
        found = [name for name, is_in in FEATURES.items() if is_in(artifact)]
        if {*found} != wanted:
            raise Failure(f"{source.stem} has {found}, and should have {sorted(wanted)}")
        return artifact

    def compile(self, folder: Path) -> tuple[Artifact, Artifact]:
        """The small program, and the full one as any user gets it. Both are the form."""
        small, full = (
            self._export(folder / f"{self.name}_{size}.mlir", shapes)
            for size, shapes in (("small", self.small), ("full", self.full))
        )
        wanted = {*self.features}
        artifact = self._compile(full, wanted)
        kind = get_launch(artifact)["kind"]
        flags = [f"--fuse-{kind}=require"] * (kind != "dot_general")
        # A persistent kernel needs more tiles than multiprocessors. A small dot can have as many.
        if "persistent" not in wanted or kind != "dot_general":
            wanted.discard("persistent")
            small.write_text(schedule_like(small, full, TARGET, *flags), encoding="utf-8")
        return self._compile(small, wanted, *flags), artifact


def multiply(a: Tensor, b: Tensor) -> Tensor:
    return jnp.matmul(a, b, preferred_element_type=jnp.float32)


def dot(a: Tensor, b: Tensor) -> Tensor:
    return multiply(a, b.astype(a.dtype)).astype(jnp.float16)


def dot_clipped(a: Tensor, b: Tensor) -> Tensor:
    return (jnp.clip(multiply(a, b) + 1, -9, 9) * 2 + 1).astype(jnp.float16)


def dot_transposed(a: Tensor, b: Tensor) -> Tensor:
    return dot(a, b.mT)


def dot_int8(a: Tensor, b: Tensor) -> Tensor:
    return jnp.matmul(a, b.mT, preferred_element_type=jnp.int32)


def dot_tf32(a: Tensor, b: Tensor) -> Tensor:
    return jnp.matmul(a, b.mT, precision="high")


def ffn(x: Tensor, up: Tensor, down: Tensor) -> Tensor:
    return dot(jnp.clip(multiply(x, up), 0, 4).astype(x.dtype), down)


def attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    scores = multiply(q, k.mT) * q.shape[-1] ** -0.5
    scores = jnp.where(jnp.tri(scores.shape[-1], dtype=bool), scores, -jnp.inf)
    return dot(jax.nn.softmax(scores).astype(v.dtype), v)


def packed_attention(packed: Tensor) -> Tensor:
    """Takes [batch, length, 3, heads, width], as one projection writes it."""
    return attention(*packed.transpose(2, 0, 3, 1, 4)).transpose(0, 2, 1, 3)


def list_dots() -> list[Form]:
    def shapes(m: int, n: int, k: int, *batch: int) -> list[Shape]:
        return [(*batch, m, k), (*batch, k, n)]

    def transposed(size: int, k: int) -> list[Shape]:
        return [(size, k)] * 2

    f16, many, persistent = ["f16"] * 2, 140, (*TWO, "persistent")
    return [
        Form("two_consumers", TWO, dot, f16, shapes(2048, 2048, 1024), shapes(136, 256, 320)),
        Form(
            "persistent", persistent, dot, f16, shapes(4096, 4096, 512), shapes(128, 64, 128, many)
        ),
        Form(
            "cp_async_producer",
            (*TWO, "cp.async"),
            dot,
            f16,
            shapes(2048, 2048, 1026),
            shapes(136, 256, 322),
        ),
        Form(
            "staging_producer",
            (*TWO, "staging"),
            dot,
            ["f16", "i16"],
            shapes(256, 8192, 1024),
            shapes(136, 256, 320),
        ),
        Form(
            "swapped",
            (*TWO, "swap"),
            dot,
            ["f16", "i8"],
            shapes(128, 16384, 1024),
            shapes(72, 256, 320),
        ),
        Form(
            "epilogue_turns",
            (*persistent, "turns"),
            dot_clipped,
            f16,
            shapes(4096, 4096, 256),
            shapes(128, 64, 128, many),
        ),
        Form("one_consumer", ONE, dot, f16, shapes(256, 256, 512), shapes(128, 64, 512)),
        Form("fp8", TWO, dot_transposed, [FP8] * 2, transposed(1408, 1024), transposed(136, 640)),
        Form("int8", TWO, dot_int8, ["i8"] * 2, transposed(2048, 1024), transposed(256, 640)),
        # Operands that are rounded are off by 3e-4, and ones that are truncated by 8e-4.
        Form("tf32", TWO, dot_tf32, ["f32"] * 2, transposed(2048, 512), transposed(256, 160), 5e-4),
    ]


def list_fused() -> list[Form]:
    def weights(rows: int, hidden: int) -> list[Shape]:
        return [(rows, 256), (256, hidden), (hidden, 256)]

    f16, turns = ["f16"] * 3, (*TWO, "turns", "persistent")
    return [
        Form("ffn_turns", (*TWO, "turns"), ffn, f16, weights(16384, 1024), weights(136, 256)),
        Form(
            "attention_turns",
            turns,
            attention,
            f16,
            [(32, 1000, 128)] * 3,
            [(1, 264, 128)] * 3,
            1e-3,
        ),
        Form(
            "permuted_strides",
            (*turns, "unnested strides"),
            packed_attention,
            ["f16"],
            [(1, 2048, 3, 16, 64)],
            [(1, 256, 3, 2, 64)],
            1e-3,
        ),
        Form(
            "unnested_strides",
            (*turns, "unnested strides", "overlap"),
            packed_attention,
            ["f16"],
            [(4, 1024, 3, 12, 64)],
            [(2, 256, 3, 2, 64)],
            1e-3,
        ),
    ]


FORMS = [*list_fused(), *list_dots()]
