"""Runs each form of Hopper's kernels: small on the simulator and the GPU, then at full size."""

import functools

import jax
import numpy as np

import accy
from benchmarks.gpu.forms import FORMS, TARGET, Form
from benchmarks.gpu.results import Json
from benchmarks.gpu.worker import Failure, Session, Skip
from benchmarks.harness import Array

# A race shows as a run that differs from the first.
RUNS = 5
# One element may be off by this many tolerances of the largest.
OUTLIER = 10

jax.config.update("jax_platforms", "cpu")


def compare(actual: Array, expected: Array, tolerance: float, what: str) -> float:
    got, want = actual.astype(np.float64), expected.astype(np.float64)
    error = float(np.linalg.norm(got - want) / np.linalg.norm(want))
    is_wrong = ~(abs(got - want) <= OUTLIER * tolerance * abs(want).max())
    if is_wrong.any():
        at = np.unravel_index(is_wrong.argmax(), is_wrong.shape)
        first = f"{[*map(int, at)]}, which is {got[at]} and should be {want[at]}"
        raise Failure(f"{what}: {is_wrong.sum()} of {got.size} elements are wrong, first {first}")
    if not error <= tolerance:
        raise Failure(f"{what}: off by {error:.2g} of the norm, past {tolerance:g}")
    return error


def run_on_gpu(executable: accy.Executable, arguments: list[Array]) -> Array:
    first: Array = executable(*arguments, device="cuda")[0]
    for _ in range(RUNS - 1):
        if executable(*arguments, device="cuda")[0].tobytes() != first.tobytes():
            raise Failure("two runs on the same inputs differ")
    return first


def check(session: Session, form: Form, row: Json) -> None:
    if session.target != TARGET:
        raise Skip(f"the GPU is no Hopper, but an {session.target}")
    small, full = form.compile(session.folder)
    row["features"] = [*form.features]
    errors = row["errors"] = {}

    def hold(what: str, actual: Array, expected: Array) -> None:
        errors[what] = compare(actual, expected, form.tolerance, what)

    reference = jax.jit(form.function)
    arguments = form.make_arguments(form.small)
    expected = np.asarray(reference(*arguments))
    (simulated,) = accy.load(small.folder)(*arguments, device="sim")
    hold("small, simulator", simulated, expected)
    if not session.on_gpu:
        return
    actual = run_on_gpu(accy.load(small.folder), arguments)
    hold("small, GPU", actual, expected)
    hold("small, GPU against simulator", actual, simulated)
    arguments = form.make_arguments(form.full)
    actual = run_on_gpu(accy.load(full.folder), arguments)
    hold("full, GPU", actual, np.asarray(reference(*arguments)))


def run(session: Session) -> None:
    session.serve({each.name: functools.partial(check, session, each) for each in FORMS})
