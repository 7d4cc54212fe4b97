"""Writes test programs as JAX functions, and holds their results to JAX's or NumPy's."""

import re

import jax
import ml_dtypes
import numpy as np

from benchmarks import harness

BF16, E4M3, E5M2 = ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2

# Left alone, XLA contracts, reassociates and skips roundings.
OP_BY_OP = {
    "xla_allow_excess_precision": False,
    "xla_backend_optimization_level": 0,
    # That library drops NaN from a maximum.
    "xla_cpu_experimental_ynn_fusion_type": "",
    "xla_disable_hlo_passes": "fusion,algsimp",
}


def is_float(dtype):
    return jax.numpy.issubdtype(dtype, np.floating)


class Program:
    def __init__(self, function, *arguments):
        self.arguments = arguments
        with jax.enable_x64(True):
            self.lowered = jax.jit(function, keep_unused=True).lower(*arguments)
        self.text = self.lowered.compiler_ir().operation.get_asm(print_generic_op_form=True)

    def evaluate(self):
        with jax.enable_x64(True):
            results = self.lowered.compile(OP_BY_OP)(*self.arguments)
        return [np.asarray(result) for result in jax.tree.leaves(results)]


def assert_same(actual, expected, ulps=0, atol=0.0):
    """Equal to the bit, NaNs aside, unless a tolerance is given."""
    expected = np.asarray(expected)
    assert actual.shape == expected.shape
    if not is_float(actual.dtype):
        np.testing.assert_array_equal(actual, expected)
        return
    with np.errstate(invalid="ignore", over="ignore"):
        got, want = actual.astype(np.float64), expected.astype(np.float64)
        if ulps or atol:
            info = ml_dtypes.finfo(actual.dtype)
            rounded = expected.astype(actual.dtype).astype(np.float64)
            want = np.where(np.isfinite(rounded), want, rounded)
            rtol = ulps * float(info.eps)
            np.testing.assert_allclose(got, want, rtol=rtol, atol=atol + rtol * float(info.tiny))
            return
    np.testing.assert_array_equal(got, want)
    np.testing.assert_array_equal(np.signbit(got[want == 0]), np.signbit(want[want == 0]))


def check(run_program, function, *arguments, expected=None, ulps=0, atol=0.0, **options):
    """Runs `function` as PTX, and compares with `expected` or else with JAX. Returns the run."""
    program = Program(function, *arguments)
    run = run_program(program.text, *arguments, **options)
    expected = program.evaluate() if expected is None else expected
    for actual, wanted in zip(run.results, expected, strict=True):
        assert_same(actual, wanted, ulps, atol)
    return run


def kinds_of(run):
    return [launch["kind"] for launch in run.artifact.plan["launches"]]


def works_of(artifact):
    """The report's entry for each work, in the order of the launches that they may share."""
    entries = {entry["kernel"]: entry for entry in artifact.report["kernels"]}
    launched = (entries[launch["kernel"]] for launch in artifact.plan["launches"])
    return [entries[name] for each in launched for name in each.get("members", [each["kernel"]])]


def with_schedule(program, folder, target, **fields):
    """The scheduled program, in which its one dot has these fields."""
    (folder / "dot.mlir").write_text(program.text)
    flags = f"--target={target}", "--stop-after=schedule"
    text = harness.call("accy-compile", folder / "dot.mlir", *flags).stdout
    written = ", ".join(f"{name} = {value}" for name, value in fields.items())
    text, count = re.subn(r"schedule \{[^}]*tile_m[^}]*\}", f"schedule {{{written}}}", text)
    assert count == 1
    return text


def whole(rng, shape, dtype, bound=3):
    """Small whole numbers, whose sums are exact in any order."""
    low = 0 if np.dtype(dtype).kind in "ub" else -bound
    return np.asarray(rng.integers(low, bound + 1, shape)).astype(dtype)


def matmul(a, b):
    """With 32-bit sums."""
    sums = np.float32 if is_float(a.dtype) else np.int32
    return jax.numpy.matmul(a, b, preferred_element_type=sums)


def check_reference(run, *arguments):
    """Holds Accy's own CPU reference to the results of a run."""
    folder = run.artifact.folder
    flags = [f"--target={run.artifact.plan['target']}", f"--output-dir={folder}/reference"]
    for number, argument in enumerate(arguments):
        harness.save_array(folder / f"in{number}.npy", np.asarray(argument))
        flags.append(f"--input={folder}/in{number}.npy")
    harness.call("accy-check", folder.with_suffix(".mlir"), *flags)
    for number, typed in enumerate(run.artifact.plan["signature"]["results"]):
        expected = harness.load_array(folder / f"reference/expected{number}.npy", typed["dtype"])
        assert_same(run.results[number], expected)
