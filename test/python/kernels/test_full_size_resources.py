"""Large problems take the largest tiles, which small tests never reach. None may spill.

Too large to simulate, these are certified and assembled. `--sweeps=N` tries N / 3 seeds of each.
"""

import random

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from attention_programs import attend, masked, with_gradients
from jax_programs import BF16, E4M3, Program, matmul
from ml_dtypes import int4

from benchmarks import model_workloads

TARGETS = ["sm_90a", "sm_80", "sm_89", "sm_90a", "sm_120", "sm_86"]
F16, F32, I8 = np.float16, np.float32, np.int8
# With these, the tile that would otherwise be fastest spills.
TIGHT_SEEDS = {
    "test_dot": [17, 18, 27, 44, 58, 64, 3009, 3024, 3030, 3045, 3117, 3135],
    "test_layer": [92, 130, 214],
    "test_ffn": [21, 40, 54, 64, 75, 88, 96],
    "test_attention": [1, 32, 39, 56, 57, 58],
    "test_attention_gradient": [7, 11, 12],
}
shaped = jax.ShapeDtypeStruct


def pytest_generate_tests(metafunc):
    if "seed" not in metafunc.fixturenames:
        return
    seeds = range(metafunc.config.getoption("sweeps") // 3)
    metafunc.parametrize("seed", sorted({*seeds, *TIGHT_SEEDS.get(metafunc.function.__name__, [])}))


@pytest.fixture
def choice(seed):
    return random.Random(seed).choice


@pytest.fixture
def assemble(compile_program, seed, choice):
    def check(function, *arguments, flags=()):
        text, target = Program(function, *arguments).text, TARGETS[seed % len(TARGETS)]
        flags = [*flags, f"--math={choice(['precise', 'fast'])}"]
        print(f"// --target={target} {' '.join(flags)}\n{text}")
        resources = compile_program(text, *flags, target=target).assemble()
        assert not any(kernel.spilled_bytes for kernel in resources.values())

    return check


def test_dot(assemble, choice):
    left, right = choice([(F16, F16), (BF16, BF16), (F16, I8), (I8, I8), (E4M3, E4M3), (F32, F32)])
    m, n, k = choice([4096, 5001]), choice([3072, 2049]), choice([768, 4096, 1001, 1004])
    flip_a, flip_b = choice([False, False, True]), choice([False, True])
    precision = choice([None, "high"])
    narrow = left if np.dtype(left).itemsize > 1 else F16
    epilogue = choice(
        [
            lambda y, bias, residual: y,
            lambda y, bias, residual: jax.nn.gelu(y + bias, approximate=False).astype(narrow),
            lambda y, bias, residual: (y + bias).astype(narrow) + residual,
            lambda y, bias, residual: (y.astype(narrow), jnp.tanh(y * bias).astype(narrow)),
            lambda y, bias, residual: y.astype(narrow).T,
        ]
    )

    def dot(a, b, bias, residual):
        a, b = a.T if flip_a else a, (b.T if flip_b else b).astype(left)
        sums = np.int32 if left == I8 else F32
        y = jnp.matmul(a, b, precision=precision, preferred_element_type=sums)
        return epilogue(y.astype(F32), bias, residual)

    a, b = shaped((k, m) if flip_a else (m, k), left), shaped((n, k) if flip_b else (k, n), right)
    assemble(dot, a, b, shaped((n,), F32), shaped((m, n), narrow))


@pytest.mark.parametrize(
    ("shape", "dtype", "weights", "epilogue"),
    [
        ((2001, 3072, 1004), F32, F32, lambda y, bias, residual: y + bias + residual),
        ((5001, 3072, 1001), F32, F32, lambda y, bias, residual: y + bias + residual),
        ((2001, 2049, 1004), F16, I8, lambda y, bias, residual: y),
        (
            (1000, 3072, 768),
            F16,
            F16,
            lambda y, bias, residual: (y.astype(F16), jnp.tanh(y * bias).astype(F16)),
        ),
    ],
    ids=["residual", "odd_residual", "copied_words", "two_results"],
)
def test_hoppers_tightest_dots(compile_program, shape, dtype, weights, epilogue):
    def dot(a, b, *others):
        y = jnp.matmul(a, b.T.astype(dtype), precision="high", preferred_element_type=F32)
        return epilogue(y, *others)

    m, n, k = shape
    arguments = [((m, k), dtype), ((n, k), weights), ((n,), F32), ((m, n), dtype)]
    text = Program(dot, *(shaped(*each) for each in arguments)).text
    resources = compile_program(text, "--math=fast", target="sm_90a").assemble()
    assert not any(kernel.spilled_bytes for kernel in resources.values())


def test_ffn(assemble, choice):
    dtype, rows = choice([F16, F16, BF16, E4M3]), choice([32768, 30001])
    width, hidden = choice([64, 128, 192, 200, 256, 256]), choice([1024, 1024, 688, 683])
    is_gated, is_flipped = choice([False, True]), choice([False, True])
    is_normalized = choice([False, dtype != E4M3])
    activate = choice([jax.nn.relu, jax.nn.silu, jax.nn.gelu, lambda x: jax.nn.gelu(x, False)])

    def ffn(x, up, gate, down, bias):
        up, gate, down = (w.T if is_flipped else w for w in (up, gate, down))
        normed = jax.nn.standardize(x.astype(F32)).astype(dtype) if is_normalized else x
        activated = activate(matmul(normed, up) + bias)
        if is_gated:
            activated *= matmul(normed, gate)
        return (matmul(activated.astype(dtype), down) + x.astype(F32)).astype(BF16)

    up, down = shaped((width, hidden), dtype), shaped((hidden, width), dtype)
    weights = (down, down, up) if is_flipped else (up, up, down)
    x, bias = shaped((rows, width), dtype), shaped((hidden,), F32)
    assemble(ffn, x, *weights, bias, flags=["--fuse-ffn=require"])


@pytest.mark.parametrize(("dtype", "is_fused"), [(E4M3, False), (BF16, True)])
def test_ffn_far_short_of_registers_stays_apart(compile_program, dtype, is_fused):
    """fp8 weights in this layout pass through registers, of which the sums leave too few."""

    def ffn(x, up, gate, down):
        return matmul((jax.nn.silu(matmul(x, up)) * matmul(x, gate)).astype(dtype), down)

    x, up, down = (shaped(shape, dtype) for shape in [(32768, 248), (248, 1024), (1024, 248)])
    artifact = compile_program(Program(ffn, x, up, up, down).text, target="sm_89")
    (verdict,) = (entry for entry in artifact.report["fusions"] if entry["what"] == "ffn")
    assert verdict["taken"] == is_fused
    assert ("short of registers" in verdict["reason"]) != is_fused
    assert not any(kernel.spilled_bytes for kernel in artifact.assemble().values())


@pytest.mark.parametrize("pair", ["auto", "require"])
@pytest.mark.parametrize(
    ("width", "target"), [(160, "sm_89"), (200, "sm_120"), (201, "sm_89"), (256, "sm_120")]
)
def test_gated_fp8_ffn(compile_program, width, target, pair):
    """Its weights lie across K, so they are transposed in registers."""

    def ffn(x, up, gate, down):
        return matmul((jax.nn.silu(matmul(x, up)) * matmul(x, gate)).astype(E4M3), down)

    x, up, down = (shaped(shape, E4M3) for shape in [(32768, width), (width, 1024), (1024, width)])
    text = Program(ffn, x, up, up, down).text
    artifact = compile_program(text, "--fuse-ffn=require", f"--pair-n64={pair}", target=target)
    assert not any(kernel.spilled_bytes for kernel in artifact.assemble().values())


@pytest.mark.parametrize(("width", "hidden"), [(136, 683), (200, 688), (256, 1024)])
def test_paired_fp8_ffn_with_weights_along_k(compile_program, width, hidden):
    def ffn(x, up, gate, down):
        return matmul((jax.nn.silu(matmul(x, up.T)) * matmul(x, gate.T)).astype(E4M3), down.T)

    x, up, down = (shaped(s, E4M3) for s in [(32768, width), (hidden, width), (width, hidden)])
    flags = "--fuse-ffn=require", "--pair-n64=require", "--math=fast"
    artifact = compile_program(Program(ffn, x, up, up, down).text, *flags, target="sm_120")
    assert not any(kernel.spilled_bytes for kernel in artifact.assemble().values())


@pytest.mark.parametrize("dtype", [I8, BF16])
def test_the_ends_of_rows_that_are_cut(compile_program, dtype):
    text = Program(
        lambda x, w: matmul(x, w.T), *(shaped((n, 4097), dtype) for n in (256, 4096))
    ).text
    artifact = compile_program(text, "--math=fast")
    assert len(artifact.plan["launches"]) == 2
    assert not any(kernel.spilled_bytes for kernel in artifact.assemble().values())


def test_prefill(assemble, choice):
    """Dots that share a launch, with the large tiles that they take together."""
    rows, depth, rotates = choice([512, 2048, 1500]), choice([1024, 4096]), choice([False, True])

    def project(x, angles, *weights):
        q, k, v = (matmul(x, each.T).reshape(rows, -1, 128) for each in weights)
        if rotates:
            q, k = (y * angles + jnp.concatenate([-y[..., 64:], y[..., :64]], -1) for y in (q, k))
        return [y.astype(BF16) for y in (q, k, v)]

    weights = [shaped((columns, depth), BF16) for columns in (4096, 1024, 1024)]
    assemble(project, shaped((rows, depth), BF16), shaped((rows, 1, 128), F32), *weights)


def test_attention(assemble, choice):
    dtype, length = choice([F16, BF16]), choice([2048, 1500, 577])
    depth = choice([32, 64, 64, 80, 96, 128, 128, 192, 256])
    is_causal, is_padded, is_biased = (choice([False, True]) for _ in range(3))

    def attention(q, k, v, mask, bias):
        scores = jnp.einsum("bqhd,bkhd->bhqk", q, k, preferred_element_type=F32) * depth**-0.5
        if is_biased:
            scores += bias
        if is_causal:
            scores = jnp.where(jnp.tri(length, dtype=bool), scores, -jnp.inf)
        if is_padded:
            scores = jnp.where(mask[:, None, None], scores, F32(-1e9))
        return jnp.einsum("bhqk,bkhd->bqhd", jax.nn.softmax(scores).astype(dtype), v)

    x = shaped((8, length, 12, depth), dtype)
    mask, bias = shaped((8, length), bool), shaped((12, length, length), dtype)
    assemble(attention, x, x, x, mask, bias, flags=["--fuse-attention=require"])


def test_attention_gradient(assemble, choice):
    dtype, length = choice([F16, BF16, BF16, F32]), choice([2048, 1500, 577])
    depth = choice([32, 64, 64, 80, 96, 128, 128] + ([] if dtype is F32 else [192, 256]))
    visible = choice([lambda q, k: k >= 0, lambda q, k: k <= q, lambda q, k: abs(k - q) < 300])
    weigh, cap = masked(visible, choice([-np.inf, -1e30])), choice([0, 0, 30])

    def attention(*qkv):
        return attend(*qkv, lambda scores: weigh(cap * jnp.tanh(scores / cap) if cap else scores))

    q, k = shaped((4, length, 16, depth), dtype), shaped((4, length, choice([16, 4]), depth), dtype)
    assemble(with_gradients(attention), q, q, k, k, flags=["--fuse-attention=require"])


def test_the_gradient_of_long_causal_attention(compile_program):
    x = shaped((4, 4096, 16, 128), BF16)
    text = Program(model_workloads.with_gradients(model_workloads.prefill), x, x, x, x).text
    resources = compile_program(text, "--math=fast").assemble()
    assert not any(kernel.spilled_bytes for kernel in resources.values())


def test_decoding(assemble, choice):
    batch, queries, group = choice([1, 8, 64]), choice([1, 1, 4, 12]), choice([1, 4, 8])
    depth, stored = choice([64, 96, 128, 128, 256]), choice([BF16, BF16, E4M3, I8])
    page = choice([None, 16, 64])

    def decode(q, k, v, pages, lengths):
        if page:
            k, v = (x.reshape(-1, page, 4, depth)[pages].reshape(x.shape) for x in (k, v))
        weigh = masked(lambda q, k: k <= q - lengths[:, None, None, None])
        return attend(q, k.astype(BF16), v.astype(BF16), weigh)

    q, k = shaped((batch, queries, 4 * group, depth), BF16), shaped((batch, 8192, 4, depth), stored)
    pages, lengths = shaped((batch, 8192 // (page or 1)), np.int32), shaped((batch,), np.int32)
    assemble(decode, q, k, k, pages, lengths, flags=["--fuse-attention=require"])


def test_rotary_attention(assemble, choice):
    length, depth, group = choice([2048, 1500]), choice([64, 128, 128]), choice([1, 4])
    rotates_keys = choice([False, True])

    def rotate(x, cos, sin):
        first, second = jnp.split(x.astype(F32), 2, -1)
        halves = [first * cos - second * sin, second * cos + first * sin]
        return jnp.concatenate(halves, -1).astype(BF16)

    def attention(q, k, v, cos, sin):
        k = rotate(k, cos, sin) if rotates_keys else k
        return jax.nn.dot_product_attention(rotate(q, cos, sin), k, v, is_causal=True)

    q, k = shaped((2, length, 8 * group, depth), BF16), shaped((2, length, 8, depth), BF16)
    angles = shaped((length, 1, depth // 2), F32)
    assemble(attention, q, k, k, angles, angles)


def test_row_pipeline(assemble, choice):
    def norm(x, residual):
        y = (x + residual).astype(F32)
        centered = y - y.mean(1, keepdims=True)
        scaled = centered * jax.lax.rsqrt((centered * centered).mean(1, keepdims=True) + 1e-5)
        return scaled.astype(x.dtype)

    def softmax(x, residual):
        return jax.nn.softmax(x.astype(F32), 1).astype(x.dtype)

    def gradient(y, dy):
        return y * (dy - (y * dy).sum(1, keepdims=True))

    def transposed(x, residual):
        return softmax(x.swapaxes(1, 2).reshape(-1, x.shape[1]), residual)

    shape = choice([1, 16]), choice([21, 256, 1000, 2048, 4096, 8000]), choice([4096, 1000, 3001])
    shape = choice([shape, shape, (512, choice([12_288, 20_000, 32_000, 32_768]), 1)])
    x = shaped(shape, choice([F16, BF16, F32]))
    assemble(choice([norm, softmax, gradient, transposed]), x, x)


def test_transpose(assemble, choice):
    function = choice(
        [
            lambda x, y, z: jnp.pad(x.T, 1),
            lambda x, y, z: jnp.pad(jnp.tanh(x.T + z), ((0, 8), (8, 0))),
            lambda x, y, z: jnp.concatenate([x.T, z, y.T], 1),
            lambda x, y, z: (x.T * z + y.T)[3:-5],
            lambda x, y, z: x.reshape(2, -1, 4).swapaxes(1, 2).astype(F32) / 255,
        ]
    )
    rows, columns, dtype = choice([4096, 1000]), choice([2048, 1001]), choice([I8, F16, F32])
    x = shaped((rows, columns), dtype)
    assemble(function, x, x, shaped((columns, rows), dtype))


def test_layer(assemble, choice):
    """Each form of a dot, with each kind of weights."""
    rows, columns, depth = (
        choice([1, 16, 100, 512, 4096]),
        choice([1024, 6144]),
        choice([2048, 8192]),
    )
    stored, form = choice([BF16, BF16, I8, int4, F32]), choice(["plain", "gate", "rotary", "gelu"])

    def layer(x, weights, others, scales, angles):
        wide = x.astype(F32)
        normed = (wide * jax.lax.rsqrt((wide * wide).mean(-1, keepdims=True))).astype(BF16)

        def multiply(each):
            each = each.astype(BF16)
            if stored in (I8, int4):
                each = (each.reshape(columns, -1, 128) * scales).reshape(columns, depth)
            return matmul(normed, each.T)

        y = multiply(weights)
        if form == "rotary":
            y = y.reshape(rows, -1, 128)
            y = y * angles + jnp.concatenate([-y[..., 64:], y[..., :64]], -1) * angles[..., ::-1]
        elif form != "plain":
            y = jax.nn.silu(y) * multiply(others) if form == "gate" else jax.nn.gelu(y)
        return y.astype(BF16)

    weights, scales = shaped((columns, depth), stored), shaped((columns, depth // 128, 1), BF16)
    assemble(
        layer, shaped((rows, depth), BF16), weights, weights, scales, shaped((rows, 1, 128), F32)
    )
