"""Packed weights, scales for groups of K, and odd rows, with results that are exact."""

import random

import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax_programs import BF16, E4M3, check, kinds_of, whole, works_of

F16, F32, I8, U8, I32, U32 = np.float16, np.float32, np.int8, np.uint8, np.int32, np.uint32
TARGETS = ["sm_80", "sm_90a", "sm_89", "sm_86", "sm_120"]


def product(spec, left, right, sums=F32):
    return jnp.einsum(spec, left, right, preferred_element_type=sums)


def unpack(words, bits, axis, spelling):
    """The fields of each word become neighbours along the axis, the lowest first."""
    width = 8 * words.dtype.itemsize
    offsets, mask = np.arange(0, width, bits).astype(words.dtype), (1 << bits) - 1
    if spelling == "stacked":
        fields = jnp.stack([(words >> offset) & mask for offset in offsets], axis + 1)
    else:
        offsets = lax.iota(words.dtype, len(offsets)) * words.dtype.type(bits)
        words, offsets = jnp.expand_dims(words, axis + 1), offsets.reshape(-1, *[1] * (1 - axis))
        fields = (words >> offsets) & mask
        if spelling == "extended":
            fields = (words << (width - bits - offsets)) >> (width - bits)
        elif spelling == "flipped":
            fields = (fields ^ (1 << bits - 1)) - (1 << bits - 1)
    shape = list(fields.shape)
    shape[axis : axis + 2] = [-1]
    return fields.reshape(shape)


def draw_words(rng, shape, dtype):
    info = np.iinfo(dtype)
    return rng.integers(info.min, info.max, shape, dtype, endpoint=True)


def draw_scales(rng, shape, dtype):
    return rng.choice([0.5, 1, 2, -1], shape).astype(dtype)


def test_weights_sweep(run_program, rng, sweep_seed):
    choice = random.Random(sweep_seed).choice
    half, word = choice([F16, BF16]), choice([U8, I8, I32, U32])
    bits = choice([4, 4, 4, 2, 8])
    signed = ["extended", "flipped"] * (word in (I8, I32) and (bits, word) != (8, I8))
    spelling = choice(["stacked", "shifted", *signed])
    m, n, k = choice([1, 16, 23, 70, 130]), choice([48, 128, 208]), choice([128, 384, 640])
    group, along_k, transposed = choice([32, 64, 128]), choice([1, 1, 0]), choice([False, True])
    zero, through = choice(["none", "constant", "tensor"]), choice([half, half, F32])
    if (bits, word) == (8, I8):
        word = U8

    def function(x, words, scales, zeros):
        weights = unpack(words.T if transposed else words, bits, along_k, spelling)
        weights = weights.reshape(n, -1, group).astype(through)
        weights -= {"none": 0, "constant": 3, "tensor": zeros[..., None]}[zero]
        weights = (weights * scales[..., None]).astype(half)
        return product("mk,nk->mn", x, weights.reshape(n, k))

    shape = [n, k]
    shape[along_k] //= 8 * np.dtype(word).itemsize // bits
    words = draw_words(rng, shape[:: -1 if transposed else 1], word)
    scales, zeros = draw_scales(rng, (n, k // group), half), whole(rng, (n, k // group), half)
    flags = [f"--math={choice(['precise', 'fast'])}", f"--candidate={choice([0, 0, 1, 5])}"]
    x, target = whole(rng, (m, k), half), TARGETS[sweep_seed % len(TARGETS)]
    check(run_program, function, x, words, scales, zeros, flags=flags, target=target)


@pytest.mark.parametrize("target", ["sm_80", "sm_90a"])
@pytest.mark.parametrize(("word", "spelling"), [(U8, "stacked"), (I32, "shifted"), (I8, "flipped")])
@pytest.mark.parametrize("half", [F16, BF16])
def test_nibbles_are_copied_and_converted_in_pairs(run_program, rng, target, word, spelling, half):
    def function(x, words, scales):
        weights = unpack(words, 4, 1, spelling).reshape(256, -1, 128).astype(half) - 8
        return product("mk,nk->mn", x, (weights * scales[..., None]).reshape(256, -1))

    words = draw_words(rng, (256, 256 // np.dtype(word).itemsize), word)
    x, scales = whole(rng, (16, 512), half), draw_scales(rng, (256, 4), half)
    run = check(run_program, function, x, words, scales, target=target)
    assert kinds_of(run) == ["dot_general"]
    assert "cp.async" in run.artifact.ptx and "cvt.rn.f32" not in run.artifact.ptx
    assert run.total("shared_bank_conflicts") == 0


@pytest.mark.parametrize("floats", [F16, BF16, F32])
@pytest.mark.parametrize("word", [I8, U8, I32, U32])
def test_every_field_converts_exactly(run_program, floats, word):
    """Also where a bias wraps, or a field is too wide for the tricks."""

    def function(words):
        width = 8 * words.dtype.itemsize
        fields = [words & 127, words >> width - 3, (words >> 3) & 31, (words & 15) - word(9)]
        fields += [(words & 127) + word(100), (words << 2) >> width - 5, ((words & 7) ^ 4) - 4]
        fields += [(words & 7) ^ 2, (words >> width - 2) & 15, (words << 5) & 63, words >> 1]
        results = [field.astype(floats) * floats(0.5) for field in fields]
        nibbles = (words & 15).astype(floats)
        return results + [nibbles - floats(zero) for zero in (8, -112, -113, 128, 7.5, 300)]

    words = (np.arange(1024, dtype=U32) * U32(0x01030507)).astype(word)
    check(run_program, function, words)


def test_groups_sweep(run_program, rng, sweep_seed):
    choice = random.Random(sweep_seed).choice
    dtype, depth = choice([E4M3, E4M3, I8, F16]), choice([32, 64, 96, 128, 256])
    m, n, count = choice([5, 64, 150]), choice([40, 128, 256]), choice([2, 3, 5])
    spec = choice(["bmgk,bngk->gbmn", "gbmk,gbkn->gbmn", "bgmk,bgnk->gbmn"])
    sizes = {"b": choice([1, 1, 3]), "m": m, "n": n, "g": count, "k": depth}
    columns, is_transposed = choice([1, 8]), choice([False, False, True])

    def function(a, b, a_scales, b_scales):
        sums = product(spec, a, b, I32 if dtype is I8 else F32).astype(F32)
        scales = a_scales * jnp.repeat(b_scales, columns, -1)
        result = (sums * scales).sum(0) + 1
        return result.mT if is_transposed else result

    a, b = (whole(rng, [sizes[i] for i in side], dtype) for side in spec[:9].split(","))
    a_scales = draw_scales(rng, (count, 1, m, 1), F32)
    b_scales = draw_scales(rng, (count, sizes["b"], 1, n // columns), F32)
    flags = [f"--math={choice(['precise', 'fast'])}", f"--candidate={choice([0, 0, 1, 3])}"]
    target = TARGETS[sweep_seed % len(TARGETS)]
    run = check(run_program, function, a, b, a_scales, b_scales, flags=flags, target=target)
    clears_counters = "atomic" in works_of(run.artifact)[-1]["schedule"]
    assert kinds_of(run) == ["elementwise"] * clears_counters + ["dot_general"]


def test_partial_sums_that_are_needed_too_are_stored(run_program, rng):
    def function(a, b):
        sums = product("mgk,ngk->gmn", a, b)
        return sums, sums.sum(0)

    check(run_program, function, *(whole(rng, (40, 3, 32), F16) for _ in "ab"))


@pytest.mark.parametrize("target", ["sm_80", "sm_90a"])
@pytest.mark.parametrize("result", [BF16, F32, I8])
def test_odd_rows_are_stored_a_row_at_a_time(run_program, rng, target, result):
    a, b = whole(rng, (70, 32), F16, 1), whole(rng, (257, 32), F16, 1)
    run = check(
        run_program, lambda a, b: product("mk,nk->mn", a, b).astype(result), a, b, target=target
    )
    # A warp's 32 elements are not aligned, and so touch one sector more.
    assert run.total("global_store_sectors") <= 70 * 9 * (np.dtype(result).itemsize + 1)


@pytest.mark.parametrize("form", ["bytes", "across", "nibbles", "twins"])
def test_hopper_widens_weights_in_the_registers_of_its_products(run_program, rng, form):
    def function(x, weights, others):
        def multiply(stored):
            stored = unpack(stored, 4, 1, "stacked") if form == "nibbles" else stored
            return product("mk,kn->mn" if form == "across" else "mk,nk->mn", x, stored.astype(BF16))

        return multiply(weights) * multiply(others) + 1 if form == "twins" else multiply(weights)

    shape = {"across": (512, 400), "nibbles": (400, 256)}.get(form, (400, 512))
    weights = [whole(rng, shape, U8 if form == "nibbles" else I8) for _ in "ab"]
    run = check(run_program, function, whole(rng, (70, 512), BF16), *weights, target="sm_90a")
    assert run.artifact.report["kernels"][0]["schedule"]["swap"]
    assert "wgmma" in run.artifact.ptx and "st.shared" not in run.artifact.ptx


@pytest.mark.parametrize("target", ["sm_80", "sm_90a"])
@pytest.mark.parametrize(("depth", "stored"), [(1024, F32), (1023, BF16)])
def test_an_operand_that_many_tiles_read_is_made_once(run_program, rng, target, depth, stored):
    x, weights = whole(rng, (2048, depth), BF16, 1), whole(rng, (2048, depth), stored, 1)
    run = check(
        run_program,
        lambda x, weights: product("mk,nk->mn", x, weights.astype(BF16)),
        x,
        weights,
        expected=[x.astype(F32) @ weights.astype(F32).T + 0],
        target=target,
    )
    assert kinds_of(run) == ["elementwise", "dot_general"]


@pytest.mark.parametrize(
    ("stored", "left", "depth", "spec"),
    [
        (BF16, BF16, 1025, "mk,nk->mn"),
        (F16, F16, 1031, "mk,nk->nm"),
        (BF16, BF16, 1025, "mk,kn->mn"),
        (I8, BF16, 2051, "mk,nk->mn"),
        (I8, I8, 2050, "km,nk->mn"),
    ],
)
def test_few_rows_copy_weights_of_an_odd_depth(run_program, rng, stored, left, depth, spec):
    """On a GPU with slow memory, even these small weights repay one more launch."""
    sizes = {"m": 5, "n": 720, "k": depth}
    x, weights = (
        whole(rng, [sizes[name] for name in names], dtype)
        for names, dtype in zip(spec[:5].split(","), (left, stored), strict=True)
    )
    if stored is BF16:
        # An infinity at the end of one row must not reach its neighbour.
        x, weights[3, -1], weights[6, 0] = abs(x) + left(1), np.inf, -np.inf
    sums = I32 if left is I8 else F32

    def function(x, weights):
        return lax.dot_general(x, weights.astype(left), numbers, preferred_element_type=sums) + 1

    numbers = ([spec.index("k")], [spec[3:].index("k")]), ((), ())
    is_transposed = spec.endswith("nm")
    run = check(
        run_program,
        lambda x, w: function(x, w).T if is_transposed else function(x, w),
        x,
        weights,
        target="sm_87",
    )
    assert any("where it is aligned" in each["reason"] for each in run.artifact.report["fusions"])
    assert kinds_of(run).count("dot_general") == 1 and "st.shared" not in run.artifact.ptx


@pytest.mark.parametrize(
    ("stored", "left", "columns", "depth", "spec"),
    [
        (BF16, BF16, 1501, 1025, "mk,nk->mn"),
        (I8, BF16, 1503, 2051, "mk,nk->nm"),
        (BF16, BF16, 1501, 1025, "mk,kn->mn"),
        (F16, F16, 1503, 1024, "km,kn->nm"),
        (I8, BF16, 1501, 2051, "mk,kn->mn"),
        (I8, I8, 1503, 2049, "mk,kn->mn"),
        (I8, I8, 1502, 2048, "mk,kn->mn"),
    ],
)
def test_few_rows_copy_weights_of_an_odd_width(
    run_program, rng, stored, left, columns, depth, spec
):
    sizes = {"m": 5, "n": columns, "k": depth}
    x, weights = (
        whole(rng, [sizes[name] for name in names], dtype)
        for names, dtype in zip(spec[:5].split(","), (left, stored), strict=True)
    )
    if stored is BF16:
        # An infinity at the end of one row must not reach its neighbour.
        x, weights[3, -1], weights[6, 0] = abs(x) + left(1), np.inf, -np.inf

    def function(x, weights):
        numbers = ([spec.index("k")], [spec[3:].index("k")]), ((), ())
        sums = I32 if left is I8 else F32
        y = lax.dot_general(x, weights.astype(left), numbers, preferred_element_type=sums) + 1
        return y.T if spec.endswith("nm") else y

    run = check(run_program, function, x, weights, target="sm_87")
    assert any("where it is aligned" in each["reason"] for each in run.artifact.report["fusions"])


@pytest.mark.parametrize("depth", [64, 384])
def test_a_heavy_epilogue_overlaps_products(run_program, rng, depth):
    def function(x, weights):
        sums = product("bmk,bnk->bmn", x, weights)
        for step in range(8):
            sums = jnp.maximum(sums + 1, step - 5)
        return sums.astype(F16)

    x, weights = whole(rng, (140, 120, depth), F16, 1), whole(rng, (140, 128, depth), F16, 1)
    run = check(run_program, function, x, weights, target="sm_90a")
    assert run.artifact.report["kernels"][0]["schedule"]["overlap"]
