"""Fixtures for tests that drive the tools. ACCY_BIN names their folder, by default build/bin."""

import itertools
import os

import numpy as np
import pytest

from benchmarks import harness

# JAX only gives reference results, and must not look for an accelerator.
os.environ.setdefault("JAX_PLATFORMS", "cpu")


def pytest_addoption(parser):
    parser.addoption("--graphs", type=int, default=30, help="how many random graphs to try")
    parser.addoption("--symbolic-graphs", type=int, default=10, help="and with symbolic sizes")
    parser.addoption("--sweeps", type=int, default=10, help="how many seeds of each sweep to try")


def pytest_generate_tests(metafunc):
    if "sweep_seed" in metafunc.fixturenames:
        metafunc.parametrize("sweep_seed", range(metafunc.config.getoption("sweeps")))


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def compile_program(tmp_path):
    """`compile_program(text, *flags, target="sm_80")` gives a `harness.Artifact`.

    That has `ptx`, `plan`, `report`, `assemble()` and `run(*arrays)`. A tool that fails raises
    `harness.ToolError`, with its message and exit status. Every kernel is certified.
    """
    numbers = itertools.count()

    def compile_text(text, *flags, target="sm_80"):
        program = tmp_path / f"program{next(numbers)}.mlir"
        program.write_text(text, encoding="utf-8")
        folder = program.with_suffix("")
        return harness.compile_file(program, folder, "--certify", *flags, target=target)

    return compile_text


@pytest.fixture
def run_program(compile_program):
    """`run_program(text, *arrays, flags=(), target="sm_80")` compiles, assembles and simulates.

    It gives a `harness.Run`, which has `results`, `counters`, `total(counter)` and `artifact`.
    """

    def run_text(text, *arrays, flags=(), target="sm_80"):
        artifact = compile_program(text, *flags, target=target)
        artifact.assemble()
        return artifact.run(*arrays)

    return run_text


@pytest.fixture
def fake_gpu(monkeypatch):
    """Makes `--device=cuda` load a libcuda.so.1 that is the simulator, as one sm_86."""
    folder = harness.BIN.parent / "unittests/fake-cuda"
    assert (folder / "libcuda.so.1").exists(), "build all targets first, as `make test` does"
    monkeypatch.setenv("LD_LIBRARY_PATH", str(folder), prepend=os.pathsep)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.delenv("ACCY_FAKE_GPUS", raising=False)
