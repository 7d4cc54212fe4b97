"""One proof covers all sizes, and a fault in a guard on a symbol is shown with some."""

import functools
import re
import tempfile
from pathlib import Path

import pytest
from certify_tool import certify
from test_certify_mutants import FLAGS, HOPPER_KERNELS, PROGRAMS, THREAD_KERNELS, WITNESS

from benchmarks import harness

KERNELS = THREAD_KERNELS + HOPPER_KERNELS
SIZES = r", where m = (\d+)$"


@functools.cache
def lower(kind, target, bound=5000):
    """The per-thread IR of the program, whose number of rows is the symbol `m`."""
    types, body = PROGRAMS[kind]

    def declare(name, type):
        shape = ", ".join(type.replace("M", "#m").split("x")[:-1])
        return f"%{name}: tensor<{type}>" + f" {{accy.shape = [{shape}]}}" * ("M" in type)

    arguments = ", ".join(map(declare, "abc", types))
    result = re.findall(r"tensor<\w+>", body)[-1]
    text = f"""#m = #accy.size<symbol("m", bound = {bound}, typical = 333)>
        func.func @main({arguments}) -> {result} {{ {body}\nreturn %r : {result} }}"""
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "source.mlir")
        source.write_text(text.replace("Mx", "333x"))
        flags = [f"--target={target}", "--stop-after=lower-tiles", *FLAGS.get(kind, [])]
        return harness.call("accy-compile", source, *flags).stdout


def judge(kind, target, pattern, replacement):
    """The verdicts on each variant, where at least one is mutated."""
    ir = lower(kind, target)
    mutant = re.sub(pattern, replacement, ir)
    assert mutant != ir
    return certify(mutant).values()


def list_refutations(all_verdicts):
    texts = (
        text for each in all_verdicts for text in (each.in_bounds, each.disjoint, each.complete)
    )
    return [text for text in texts if text.startswith("refuted")]


@pytest.mark.parametrize("bound", [5000, 5_000_000])
@pytest.mark.parametrize(("kind", "target"), KERNELS)
def test_proved_for_all_sizes(kind, target, bound):
    verdicts = certify(lower(kind, target, bound)).values()
    assert {each.in_bounds for each in verdicts} == {"proved"}
    assert not list_refutations(verdicts)


@pytest.mark.parametrize("kind", ["reduction", "row_pipeline", "scan", "ffn"])
def test_rows_are_written_once_at_all_sizes(kind):
    assert all(each.all_proved for each in certify(lower(kind, "sm_80")).values())


@pytest.mark.parametrize(("kind", "target"), THREAD_KERNELS)
def test_a_kernel_that_takes_the_bound_for_the_size(kind, target):
    """It is right where the size is the bound, so only another size shows it."""

    def fix(match):
        return re.sub(r"#m\d*", "5000", f"accy.size #accy.size<{match[1] or match[2]}>")

    found = list_refutations(
        judge(kind, target, r"accy.size (?:#accy.size<(.*)>|(#m\d*))(?= ->)", fix)
    )
    assert found and all(re.match(WITNESS, text) for text in found)
    assert all(int(re.search(SIZES, text)[1]) < 5000 for text in found)


@pytest.mark.parametrize("kind", [kind for kind in PROGRAMS if kind != "scatter"])
@pytest.mark.parametrize("guard", ["arith.constant true", r"arith.cmpi \1le\2"], ids=["none", "le"])
def test_wrong_guards(kind, guard):
    found = list_refutations(judge(kind, "sm_80", r"arith.cmpi ([su])lt(.*)", guard))
    assert found and all(re.search(SIZES, text) for text in found)


@pytest.mark.parametrize("kind", [kind for kind in PROGRAMS if kind != "scatter"])
def test_a_block_too_few(kind):
    blocks = r"(accy.blocks = )(?:#accy.size<(.*?)>|(#m\d*))"
    verdicts = judge(kind, "sm_80", blocks, r"\1#accy.size<max(\2\3 - 1, 0)>")
    found = list_refutations(verdicts)
    assert found and all(re.search("never written" + SIZES, text) for text in found)


@pytest.mark.parametrize(("kind", "target"), HOPPER_KERNELS)
def test_a_tensor_map_with_a_row_too_many(kind, target):
    rows = r"(accy.map_sizes = \[\d+, )(#m\d*)"
    found = list_refutations(judge(kind, target, rows, r"\1#accy.size<\2 + 1>"))
    assert found and all(re.search("its tensor map" + SIZES, text) for text in found)
