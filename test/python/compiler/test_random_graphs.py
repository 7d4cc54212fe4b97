"""Random programs against JAX. `--graphs=N` runs the first N seeds, and `-k "[7]"` one of them."""

import jax
import random_graphs
from jax_programs import Program, assert_same
from random_graphs import FUNCTION_ULPS, TARGETS

from accy import _xla


def pytest_generate_tests(metafunc):
    metafunc.parametrize("seed", range(metafunc.config.getoption("graphs")))


def test_graph(run_program, seed):
    function, arguments, exact = random_graphs.build(seed)
    program, target = Program(function, *arguments), TARGETS[seed % len(TARGETS)]
    with jax.enable_x64(True):
        traced = jax.jit(function, keep_unused=True).trace(*arguments)
        # For a CPU, JAX spells it as a dense dot.
        if "ragged_dot" in str(traced.jaxpr):
            program.text = _xla.lower(traced, [], [])
    flags = [f"--candidate={seed // 2 % 12}"] if seed % 2 else []
    print(f"// seed {seed}, {target} {' '.join(flags)}\n{program.text}")
    results = run_program(program.text, *arguments, flags=flags, target=target).results
    for actual, expected, is_exact in zip(results, program.evaluate(), exact, strict=True):
        assert actual.dtype == expected.dtype
        assert_same(actual, expected, ulps=0 if is_exact else FUNCTION_ULPS[actual.itemsize])
    # JAX keeps what it has compiled, which thousands of graphs would fill memory with.
    if seed % 100 == 99:
        jax.clear_caches()
