"""Random programs with symbolic sizes, each compiled once and held to JAX at many sizes.

`--symbolic-graphs=N` runs the first N seeds, and `-k "[7]"` one of them.
"""

import random

import jax
from jax_programs import Program, assert_same
from random_graphs import FUNCTION_ULPS, TARGETS
from symbolic_graphs import SymbolicProgram
from symbolic_plans import find_variant_edges

TILE_EDGES = [size + step for size in (8, 16, 32, 64, 128, 256, 1024, 4096) for step in (-1, 0, 1)]


def pytest_generate_tests(metafunc):
    metafunc.parametrize("seed", range(metafunc.config.getoption("symbolic_graphs")))


def list_calls(plan, bounds, chooser):
    def draw(bound):
        return chooser.choice([size for size in (1, 2, 3, *TILE_EDGES, bound) if size <= bound])

    calls = [tuple(1 for _ in bounds), tuple(bounds)]
    calls += [tuple(map(draw, bounds)) for _ in range(4)]
    return dict.fromkeys([*calls, *find_variant_edges(plan, calls[-1])])


def test_graph(compile_program, seed):
    program, target = SymbolicProgram(seed), TARGETS[seed % len(TARGETS)]
    flags = [f"--bound={number}.0={bound}" for number, bound in enumerate(program.bounds.values())]
    flags += [f"--candidate={seed // 2 % 12}"] if seed % 2 else []
    print(f"// seed {seed}, {target} {' '.join(flags)}\n{program.text}")
    artifact = compile_program(program.text, *flags, target=target)
    artifact.assemble()
    for sizes in list_calls(artifact.plan, program.bounds.values(), random.Random(seed)):
        print("// sizes", sizes)
        arguments = program.make_arguments(dict(zip(program.bounds, sizes, strict=True)))
        results = artifact.run(*jax.tree.leaves(arguments)).results
        expected = Program(program.for_cpu.call, *arguments).evaluate()
        for actual, wanted, value in zip(results, expected, program.graph.results, strict=True):
            assert actual.dtype == wanted.dtype
            assert_same(actual, wanted, ulps=0 if value.exact else FUNCTION_ULPS[actual.itemsize])
    jax.clear_caches()
