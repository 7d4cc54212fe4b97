"""StableHLO in each form that JAX gives it."""

import subprocess
from importlib.util import find_spec

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.interpreters.mlir import make_ir_context
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxlib.mlir import ir

import accy
from benchmarks import harness


def shaped(*shape, dtype=np.float32):
    return jax.ShapeDtypeStruct(shape, dtype)


def pooled(image, kernel):
    features = lax.conv_general_dilated(image, kernel, (2, 1), "SAME", rhs_dilation=(1, 2))
    return lax.reduce_window(features, -np.inf, lax.max, (1, 1, 2, 2), (1, 1, 2, 2), "SAME").sum()


def layers(stack, x):
    def layer(x, w):
        return lax.cond(x.sum() > 0, jnp.tanh, lax.erf, x @ w), x.argmax()

    return lax.scan(layer, x, stack)


def mixed(x, at):
    rounded = lax.reduce_precision(jnp.pad(x[::2, 1:], 1), 5, 2)
    product = jnp.dot(x, x.T, precision="BF16_BF16_F32")
    sums = jnp.cumsum(x[::-1])
    return rounded, product, x.at[at].add(x[at]), sums, jnp.clip(jnp.sinh(x), 0, 1)


def sharded(x):
    mesh = Mesh(jax.devices()[:1], "rows")
    return lax.with_sharding_constraint(-x, NamedSharding(mesh, PartitionSpec("rows")))


PROGRAMS = {
    "windows": (jax.grad(pooled, (0, 1)), shaped(2, 3, 8, 8), shaped(4, 3, 3, 3)),
    "control": (layers, shaped(3, 4, 4), shaped(2, 4)),
    "order": (lambda x: (x.argsort(), lax.top_k(x, 2), lax.approx_min_k(x, 2)), shaped(2, 9)),
    "ragged": (lax.ragged_dot, shaped(9, 4), shaped(3, 4, 2), shaped(3, dtype=np.int32)),
    "mixed": (mixed, shaped(4, 5), shaped(2, dtype=np.int32)),
    "sharded": (sharded, shaped(4)),
}


def optimize(text, *flags):
    command = [harness.find_tool("accy-opt"), *flags]
    done = subprocess.run(command, input=text, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("name", PROGRAMS)
def test_accy_and_jaxlib_read_each_others_syntax(name):
    function, *arguments = PROGRAMS[name]
    lowered = jax.jit(function).trace(*arguments).lower(lowering_platforms=("cuda",))
    module = lowered.compiler_ir().operation
    for has_locations in (True, False):
        generic = module.get_asm(print_generic_op_form=True, enable_debug_info=has_locations)
        imported = optimize(generic, "--convert-stablehlo-to-accy")
        text = lowered.as_text(debug_info=has_locations)
        assert optimize(text, "--convert-stablehlo-to-accy") == imported
    with make_ir_context():
        assert str(ir.Module.parse(optimize(generic))) == str(ir.Module.parse(generic))
    exported = jax.export.export(jax.jit(function), platforms=["cuda"])(*arguments)
    again = optimize(exported.mlir_module(), "--convert-stablehlo-to-accy")
    for op in ("convolution", "loop", "sort", "ragged_dot", "erf", "scan"):
        assert again.count(f"accy.{op} ") == imported.count(f"accy.{op} ")


def test_an_error_has_the_line_of_python():
    lowered = jax.jit(lambda x: x.astype(jnp.int2)).lower(shaped(3))
    with pytest.raises(accy.CompileError, match=r"test_stablehlo_text\.py:\d+:\d+: error"):
        accy.compile(lowered.as_text(debug_info=True), "sm_80", cache=False)


X = np.float32([1, -2, 3])


@pytest.mark.parametrize("platforms", [["cpu"], ["cpu", "cuda"]])
def test_an_export_takes_all_the_functions_arguments(platforms):
    def function(unused, x, y):
        return lax.platform_dependent(x - y, cpu=lax.neg, default=lax.abs)

    exported = jax.export.export(jax.jit(function), platforms=platforms)(np.int8(0), X, X)
    (result,) = accy.compile(exported, "sm_80", cache=False)(np.int8(0), X, 2 * X, device="sim")
    assert result.tolist() == (abs(X) if "cuda" in platforms else X).tolist()


def test_a_dynamic_export_is_refused():
    exported = jax.export.export(jax.jit(lax.neg))(shaped(*jax.export.symbolic_shape("n")))
    with pytest.raises(accy.CompileError, match="dynamic"):
        accy.compile(exported, "sm_80", cache=False)


def test_portable_artifacts(tmp_path):
    exported = jax.export.export(jax.jit(lax.neg))(X)
    (file := tmp_path / "negate.mlirbc").write_bytes(exported.mlir_module_serialized)
    # JAX serializes only with that package.
    for stored in [file, *([exported.serialize()] if find_spec("flatbuffers") else [])]:
        (result,) = accy.compile(stored, "sm_80", cache=False)(X, device="sim")
        assert result.tolist() == (-X).tolist()
    refusal = harness.attempt("accy-compile", file, "--target=sm_80", "--emit=ptx").stderr
    assert "negate.mlirbc: is a portable artifact" in refusal
    file.write_bytes(exported.mlir_module_serialized[:-20])
    with pytest.raises(accy.CompileError, match=r"negate\.mlirbc: cannot be read"):
        accy.compile(file, "sm_80", cache=False)


def test_jit_keeps_a_ragged_dot():
    function, *arguments = PROGRAMS["ragged"]
    assert "chlo.ragged_dot" in accy.jax.export(function, *arguments)
