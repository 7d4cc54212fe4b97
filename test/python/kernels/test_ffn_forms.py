"""FFNs with a batch, and with quantized weights, are one kernel with exact results."""

import random

import jax.numpy as jnp
import numpy as np
import pytest
from jax_programs import BF16, E4M3, check, kinds_of, matmul, whole

F16 = np.float16
TARGETS = ["sm_80", "sm_90a", "sm_86", "sm_120"]


def activate(sums, dtype):
    return jnp.clip(sums, 0, 4).astype(dtype)


def test_batch_sweep(run_program, rng, sweep_seed):
    choice = random.Random(sweep_seed).choice
    dtype, batch = choice([F16, BF16]), choice([(2,), (3,), (2, 2)])
    rows, width, hidden = choice([7, 64, 150]), choice([32, 64, 72]), choice([64, 88, 160])
    is_gated, has_norm, is_inner = (choice([False, True]) for _ in range(3))

    def function(x, gate, up, down):
        x = jnp.moveaxis(x, 0, -2) if is_inner else x
        y = x - x.max(-1, keepdims=True) + 3 if has_norm else x
        sums = matmul(y, up) * jnp.clip(matmul(y, gate), -1, 1) if is_gated else matmul(y, up)
        return (matmul(activate(sums, dtype), down) + x + 1).astype(np.float32)

    x = whole(rng, (rows, *batch, width) if is_inner else (*batch, rows, width), dtype)
    gate, up = (whole(rng, (*batch, width, hidden), dtype, 1) for _ in "ab")
    down = whole(rng, (*batch, hidden, width), dtype)
    flags = ["--fuse-ffn=require", f"--pair-n64={choice(['require', 'off'])}"]
    target = TARGETS[sweep_seed % len(TARGETS)]
    run = check(run_program, function, x, gate, up, down, flags=flags, target=target)
    assert kinds_of(run).count("ffn") == 1 and "dot_general" not in kinds_of(run)


@pytest.mark.parametrize(
    ("width", "pair", "has_passes"),
    [
        (160, "auto", False),
        (160, "require", True),
        (192, "off", True),
        (201, "off", True),
        (256, "require", True),
    ],
)
def test_wide_fp8_takes_passes(run_program, rng, width, pair, has_passes):
    def function(x, gate, up, down):
        sums = matmul(x, up) * jnp.clip(matmul(x, gate), -1, 1)
        return matmul(activate(sums, E4M3), down) + x.astype(np.float32)

    x, down = whole(rng, (150, width), E4M3, 1), whole(rng, (96, width), E4M3)
    gate, up = (whole(rng, (width, 96), E4M3, 1) for _ in "ab")
    flags = ["--fuse-ffn=require", f"--pair-n64={pair}"]
    run = check(run_program, function, x, gate, up, down, flags=flags, target="sm_89")
    (kernel,) = run.artifact.report["kernels"]
    assert ("tile_n" in kernel["schedule"]) == has_passes
    assert width != 256 or run.total("shared_bank_conflicts") == 0


def dequantize(words, scales, bits, axis, dtype):
    """The scales are for groups of 32 along K."""
    offsets = np.arange(0, 8 * words.dtype.itemsize, bits).astype(words.dtype)
    fields = jnp.stack([(words >> offset) & (1 << bits) - 1 for offset in offsets], axis + 1)
    fields = fields.reshape(len(scales), 32, -1).astype(dtype) - (1 << bits - 1)
    return (fields * scales).reshape(32 * len(scales), -1)


def draw_weights(rng, shape, word, bits, axis, dtype):
    stored = list(shape)
    stored[axis] //= 8 * np.dtype(word).itemsize // bits
    words = rng.integers(0, np.iinfo(word).max, stored, word, endpoint=True)
    return words, rng.choice([0.5, 1, -1], (shape[0] // 32, 1, shape[1])).astype(dtype)


def run_quantized(run_program, rng, sizes, form, is_transposed, **options):
    rows, width, hidden = sizes
    _, bits, axis, dtype = form

    def function(x, *weights):
        up, down = (
            dequantize(words.T if is_transposed else words, scales, bits, axis, dtype)
            for words, scales in (weights[:2], weights[2:])
        )
        return matmul(activate(matmul(x, up), dtype), down) + 1

    weights = []
    for shape in ((width, hidden), (hidden, width)):
        words, scales = draw_weights(rng, shape, *form)
        weights += [words.T.copy() if is_transposed else words, scales]
    run = check(run_program, function, whole(rng, (rows, width), dtype, 1), *weights, **options)
    assert kinds_of(run) == ["ffn"]
    return run


def test_quantized_sweep(run_program, rng, sweep_seed):
    choice = random.Random(sweep_seed).choice
    sizes = choice([9, 70, 130]), choice([32, 64, 128]), choice([64, 96, 256])
    form = choice([np.uint8, np.uint32]), choice([4, 4, 8, 2]), choice([0, 1]), choice([F16, BF16])
    flags = ["--fuse-ffn=require", f"--pair-n64={choice(['require', 'off', 'auto'])}"]
    flags += [f"--candidate={choice([0, 0, 1, 2])}"]
    target = TARGETS[sweep_seed % len(TARGETS)]
    run_quantized(run_program, rng, sizes, form, choice([False, True]), flags=flags, target=target)


@pytest.mark.parametrize("is_transposed", [False, True])
def test_nibbles_are_copied(run_program, rng, is_transposed):
    form, flags = (np.uint8, 4, 0, F16), ["--pair-n64=require"]
    run = run_quantized(run_program, rng, (64, 64, 128), form, is_transposed, flags=flags)
    assert "ld.global.nc.b8" not in run.artifact.ptx and "st.shared" not in run.artifact.ptx
