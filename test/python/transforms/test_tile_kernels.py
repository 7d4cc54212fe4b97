"""What the tile passes promise: pairing keeps every bit, and fast attention stays finite."""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax_programs import E4M3, Program, matmul, whole

from benchmarks import harness

F16, F32 = np.float16, np.float32
HAND_WRITTEN = Path(__file__).parents[2] / "Transforms/Tile/Inputs/ffn.mlir"


@pytest.mark.parametrize("hidden", [96, 128])
@pytest.mark.parametrize("pairs", [False, True])
def test_a_hand_written_ffn(run_program, rng, hidden, pairs):
    text = HAND_WRITTEN.read_text().replace("constant 128", f"constant {hidden}")
    text = text if pairs else text.replace("// FORBIDDEN:", "")
    x, up, down = (whole(rng, shape, F16) for shape in [(16, 32), (32, 128), (128, 32)])
    run = run_program(text, x.ravel(), up.ravel(), down.ravel())
    expected = abs(x.astype(F32) @ up[:, :hidden]) @ down[:hidden]
    np.testing.assert_array_equal(run.results[0], expected.ravel())
    assert run.artifact.report["pairings"][0]["paired"] == pairs


@pytest.mark.parametrize(
    ("target", "dtype"), [("sm_80", F16), ("sm_89", E4M3), ("sm_90a", F16), ("sm_90a", E4M3)]
)
def test_pairing_keeps_every_bit(run_program, rng, target, dtype):
    def ffn(x, up, down):
        return matmul(jax.nn.silu(matmul(x, up.T)).astype(dtype), down.T)

    arrays = [rng.normal(size=shape).astype(dtype) for shape in [(70, 64), (160, 64), (64, 160)]]
    text = Program(ffn, *arrays).text
    plain, paired = (
        run_program(text, *arrays, flags=["--fuse-ffn=require", f"--pair-n64={how}"], target=target)
        for how in ("off", "require")
    )
    assert plain.results[0].tobytes() == paired.results[0].tobytes()
    assert np.isfinite(paired.results[0]).all()
    assert paired.total("shared_wavefronts") <= plain.total("shared_wavefronts")
    (pairing,) = paired.artifact.report["pairings"]
    assert (pairing["trips_before"], pairing["trips_after"]) == (5, 3)
    assert pairing["shared_a_loads_after"] * 5 == pairing["shared_a_loads_before"] * 3


@pytest.mark.parametrize("target", ["sm_80", "sm_90a"])
@pytest.mark.parametrize(
    ("size", "hidden"), [(1, -np.inf), (1, -1e4), (1, float(np.finfo(F32).min)), (2e4, -1e30)]
)
def test_fast_attention_with_huge_scores_and_finite_masks(run_program, rng, target, size, hidden):
    """A row that a finite mask hides whole weighs all its keys alike."""

    def attention(q, k, v, mask):
        scores = jnp.where(mask, matmul(q, k.T) * 0.3, F32(hidden))
        return matmul(jax.nn.softmax(scores).astype(F16), v)

    q, k = ((whole(rng, (rows, 32), F32) * size).astype(F16) for rows in (20, 150))
    v, mask = rng.normal(size=(150, 32)).astype(F16), rng.random((20, 150)) < 0.5
    mask[3], mask[4, :140] = False, False
    program = Program(attention, q, k, v, mask)
    flags = ["--math=fast", "--fuse-attention=require"]
    run = run_program(program.text, q, k, v, mask, flags=flags, target=target)
    np.testing.assert_allclose(run.results[0], program.evaluate()[0], atol=3e-3)


@pytest.mark.parametrize(("target", "dtype"), [("sm_80", F16), ("sm_90a", jnp.bfloat16)])
def test_a_fast_relu_keeps_nan(run_program, rng, target, dtype):
    def ffn(x, up, down):
        return matmul(jnp.maximum(matmul(x, up), 0).astype(dtype), down)

    arrays = [whole(rng, shape, dtype, 2) for shape in [(20, 32), (32, 64), (64, 32)]]
    arrays[0][5, 7] = np.nan
    program = Program(ffn, *arrays)
    flags = ["--math=fast", "--fuse-ffn=require"]
    run = run_program(program.text, *arrays, flags=flags, target=target)
    assert "cvt.rn.relu" in run.artifact.ptx
    np.testing.assert_array_equal(run.results[0], program.evaluate()[0])


@pytest.mark.parametrize("depth", [192, 2048])
def test_a_persistent_dot(run_program, rng, depth):
    """Some blocks take two tiles, so the ring and the staged result are used again."""
    a, b = whole(rng, (140, 40, depth), F16, 1), whole(rng, (140, depth, 24), F16, 1)
    program = Program(jnp.matmul, a, b)
    run = run_program(program.text, a, b, target="sm_90a")
    assert run.artifact.plan["launches"][0]["grid"] == [132, 1, 1]
    np.testing.assert_array_equal(run.results[0], a.astype(F32) @ b)


def test_precise_fp8_sums_are_promoted_on_hopper(run_program):
    """The hardware keeps 13 bits of a sum, so beside 2^16 it drops every product of 1."""
    a = np.ones((64, 384), E4M3)
    a[:, :128] = 0
    a[:, 0] = 256
    text = Program(lambda a: matmul(a, a.T), a).text
    precise, fast = (
        run_program(text, a, flags=[f"--math={math}"], target="sm_90a").results[0]
        for math in ("precise", "fast")
    )
    np.testing.assert_array_equal(precise, 2**16 + 256)
    np.testing.assert_array_equal(fast, 2**16)


def test_fp8_sums_need_no_promotion_on_sm_120(run_program):
    a = np.ones((64, 384), E4M3)
    a[:, 0] = 256
    run = run_program(Program(lambda a: matmul(a, a.T), a).text, a, target="sm_120")
    np.testing.assert_array_equal(run.results[0], 2**16 + 383)
    assert "add.rn.f32" not in run.artifact.ptx


def test_a_norm_is_complete_before_warpgroups_take_turns(run_program, rng):
    def ffn(x, up, down):
        x = x - x.max(-1, keepdims=True)
        return matmul(jnp.clip(matmul(x, up), 0, 4).astype(F16), down)

    arrays = [whole(rng, shape, F16) for shape in [(130, 32), (32, 96), (96, 32)]]
    program = Program(ffn, *arrays)
    threads = set()
    for rank in range(4):
        flags = ["--fuse-ffn=require", f"--candidate={rank}"]
        run = run_program(program.text, *arrays, flags=flags, target="sm_90a")
        np.testing.assert_array_equal(run.results[0], program.evaluate()[0])
        threads |= {launch["block"][0] for launch in run.artifact.plan["launches"]}
    assert threads == {256, 384}


@pytest.mark.parametrize("width", [5, 16])
def test_one_step_of_k_is_not_serialized_on_hopper(run_program, rng, width):
    """ptxas says so if it is, which `run_program` makes an error."""

    def ffn(x, up, down):
        return matmul(abs(x @ up), down)

    def attention(q, k, v):
        return matmul(jax.nn.softmax(abs(q @ k).astype(F32)).astype(F16), v)

    arrays = [whole(rng, shape, F16, 1) for shape in [(64, width), (width, 128), (128, 24)]]
    for function, atol in [(ffn, 0), (attention, 2e-3)]:
        program = Program(function, *arrays)
        flags = [f"--fuse-{function.__name__}=require"]
        run = run_program(program.text, *arrays, flags=flags, target="sm_90a")
        np.testing.assert_allclose(run.results[0], program.evaluate()[0], rtol=0, atol=atol)


@pytest.mark.parametrize("dtype", [F16, jnp.bfloat16])
def test_a_ragged_transposed_result_is_not_serialized_on_hopper(run_program, rng, dtype):
    """Its sums are narrowed and stored one by one, each row behind its own guard."""

    def ffn(x, up, down):
        both = matmul(x, up)
        hidden = jnp.sign(both[:, ::2]) * jnp.sign(both[:, 1::2])
        return matmul(hidden.astype(dtype), down).T.astype(dtype)

    arrays = [whole(rng, shape, dtype, 1) for shape in [(129, 192), (192, 256), (128, 192)]]
    program = Program(ffn, *arrays)
    for rank in range(3):
        flags = ["--fuse-ffn=require", f"--candidate={rank}"]
        run = run_program(program.text, *arrays, flags=flags, target="sm_90a")
        np.testing.assert_array_equal(run.results[0], program.evaluate()[0])


@pytest.mark.parametrize("taken", [slice(0, None, 2), slice(1, None, 2)])
def test_mma_sync_may_take_any_product_of_a_hopper_kernel(compile_program, rng, tmp_path, taken):
    a, b = whole(rng, (64, 512), F16, 1), whole(rng, (512, 32), F16, 1)
    (source := tmp_path / "dot.mlir").write_text(Program(matmul, a, b).text)
    flags = "--target=sm_90a", "--stop-after=choose-products"
    lines = harness.call("accy-compile", source, *flags).stdout.splitlines()
    for number in [i for i, line in enumerate(lines) if "accy_tile.mma" in line][taken]:
        lines[number] = lines[number].replace("wgmma {lhs_shared}", "mma_sync")
    artifact = compile_program("\n".join(lines), target="sm_90a")
    assert "mma.sync" in artifact.ptx and "wgmma.mma_async" in artifact.ptx
    np.testing.assert_array_equal(artifact.run(a, b).results[0], a.astype(F32) @ b)
