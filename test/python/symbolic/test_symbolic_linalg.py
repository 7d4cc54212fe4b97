"""Linalg with dynamic dimensions: one artifact gives NumPy's results at each of several sizes."""

import re

import numpy as np
import pytest
from jax_programs import assert_same, kinds_of, whole
from linalg_programs import generic

from benchmarks import harness

PRELUDE = """
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c4 = arith.constant 4 : index
  %zero = arith.constant 0.0 : f32
"""


def program(arguments, results, body):
    """Takes %a, %b and so on, and returns %r0, %r1. `<?x4>` is a tensor of f32."""
    taken = ", ".join(f"%{name}: {each}" for name, each in zip("abc", arguments, strict=False))
    names, types = ", ".join(f"%r{n}" for n in range(len(results))), ", ".join(results)
    text = f"func.func @main({taken}) -> ({types}) {{{PRELUDE}{body}\nreturn {names} : {types}\n}}"
    return re.sub(r"(?<!dense)<([?\dx]+)>", r"tensor<\1xf32>", text)


def zeros(name, sizes, kind):
    return f"""%{name}_empty = tensor.empty({sizes}) : {kind}
      %{name} = linalg.fill ins(%zero : f32) outs(%{name}_empty : {kind}) -> {kind}"""


@pytest.fixture(params=["", ":typical=1"])
def check(compile_program, rng, request):
    def run_shapes(arguments, results, body, reference, calls, atol=0.0):
        flags = [
            f"--bound={number}.{dim}=48{request.param}"
            for number, each in enumerate(arguments)
            for dim, size in enumerate(each[1:-1].split("x"))
            if size == "?"
        ]
        artifact = compile_program(program(arguments, results, body), *flags)
        for shapes in calls:
            arrays = [whole(rng, shape, np.float32) for shape in shapes]
            run = artifact.run(*arrays)
            for actual, expected in zip(run.results, reference(*arrays), strict=True):
                assert_same(actual + 0, np.float32(expected) + 0, atol=atol)
        return run

    return run_shapes


def test_a_product_ties_its_dimensions(check):
    body = f"""
      %m = tensor.dim %a, %c0 : <?x?>
      %n = tensor.dim %b, %c1 : <?x?>
      {zeros("sums", "%m, %n", "<?x?>")}
      %r0 = linalg.matmul ins(%a, %b : <?x?>, <?x?>) outs(%sums : <?x?>) -> <?x?>
      %r1 = linalg.add ins(%r0, %c : <?x?>, <?x?>) outs(%sums : <?x?>) -> <?x?>"""
    calls = [[(m, k), (k, n), (m, n)] for m, k, n in [(1, 1, 1), (3, 0, 2), (33, 48, 7)]]
    run = check(["<?x?>"] * 3, ["<?x?>"] * 2, body, lambda a, b, c: (a @ b, a @ b + c), calls)
    assert len(run.artifact.plan["symbols"]) == 3
    with pytest.raises(harness.ToolError, match="but must be 5"):
        run.artifact.run(*(np.zeros(shape, np.float32) for shape in [(2, 5), (4, 3), (2, 3)]))


def test_reductions_and_indices(check):
    scaled = """^bb0(%x: f32, %sum: f32):
      %part = arith.mulf %x, %count : f32
      %next = arith.addf %sum, %part : f32
      linalg.yield %next : f32"""
    flip = """^bb0(%out: f32):
      %i = linalg.index 0 : index
      %j = linalg.index 1 : index
      %last = arith.subi %n, %c1 : index
      %from = arith.subi %last, %j : index
      %x = tensor.extract %a[%i, %from] : <?x?>
      linalg.yield %x : f32"""
    serial = """^bb0(%x: f32, %sofar: f32):
      %next = arith.subf %x, %sofar : f32
      linalg.yield %next : f32"""
    body = f"""
      %m = tensor.dim %a, %c0 : <?x?>
      %n = tensor.dim %a, %c1 : <?x?>
      %wide = arith.index_cast %n : index to i64
      %count = arith.sitofp %wide : i64 to f32
      {zeros("rows", "%m", "<?>")}
      %r0 = {generic("ik", "i, k; i", "%a : <?x?>", "%rows : <?>", scaled)}
      %r1 = {generic("ij", "i, j", "", "%a : <?x?>", flip)}
      %r2 = linalg.softmax dimension(1) ins(%a : <?x?>) outs(%a : <?x?>) -> <?x?>
      %r3 = {generic("ik", "i, k; i", "%a : <?x?>", "%rows : <?>", serial)}"""

    def reference(a):
        signs = (-1) ** np.arange(a.shape[1])[::-1]
        softmax = np.exp(a) / np.exp(a).sum(1, keepdims=True)
        return a.sum(1) * a.shape[1], a[:, ::-1], softmax, a @ signs

    calls = [[(1, 1)], [(0, 3)], [(5, 19)]]
    check(["<?x?>"], ["<?>", "<?x?>", "<?x?>", "<?>"], body, reference, calls, atol=1e-6)


def test_shape_ops(check):
    body = """
      %m = tensor.dim %a, %c0 : <?x?>
      %n = tensor.dim %a, %c1 : <?x?>
      %quarter = arith.divui %n, %c4 : index
      %r0 = tensor.expand_shape %a [[0], [1, 2]] output_shape [%m, %quarter, 4] : <?x?> into <?x?x4>
      %r1 = tensor.collapse_shape %r0 [[0, 1], [2]] : <?x?x4> into <?x4>
      %half = arith.ceildivsi %m, %c2 : index
      %from = arith.subi %n, %c2 : index
      %r2 = tensor.extract_slice %a[0, %from] [%half, 2] [2, 1] : <?x?> to <?x2>
      %r3 = tensor.insert_slice %r2 into %a[0, 1] [%half, 2] [1, 1] : <?x2> into <?x?>
      %r4 = tensor.pad %a low[%n, 1] high[2, %m] {
      ^bb0(%i: index, %j: index):
        tensor.yield %zero : f32
      } : <?x?> to <?x?>
      %r5 = tensor.concat dim(0) %b, %r1 : (<?x4>, <?x4>) -> <?x4>"""

    def reference(a, b):
        (m, n), part, updated = a.shape, a[::2, -2:], a.copy()
        updated[: len(part), 1:3] = part
        padded, rows = np.pad(a, ((n, 2), (1, m))), a.reshape(-1, 4)
        return a.reshape(m, -1, 4), rows, part, updated, padded, np.concatenate([b, rows])

    results = ["<?x?x4>", "<?x4>", "<?x2>", "<?x?>", "<?x?>", "<?x4>"]
    run = check(["<?x?>", "<?x4>"], results, body, reference, [[(1, 4), (0, 4)], [(7, 20), (9, 4)]])
    with pytest.raises(harness.ToolError, match="multiple of 4"):
        run.artifact.run(np.zeros((2, 6), np.float32), np.zeros((1, 4), np.float32))


def test_windows(check):
    window = "{dilations = dense<1> : vector<1xi64>, strides = dense<2> : vector<1xi64>}"
    body = f"""
      %n = tensor.dim %a, %c0 : <?x?x2>
      %w = tensor.dim %a, %c1 : <?x?x2>
      %places = affine.apply affine_map<()[w] -> ((w - 3) floordiv 2 + 1)>()[%w]
      {zeros("sums", "%n, %places", "<?x?x2>")}
      %taps = tensor.empty() : <3>
      %r0 = linalg.conv_1d_nwc_wcf {window}
        ins(%a, %b : <?x?x2>, <3x2x2>) outs(%sums : <?x?x2>) -> <?x?x2>
      %r1 = linalg.pooling_nwc_max {window}
        ins(%a, %taps : <?x?x2>, <3>) outs(%sums : <?x?x2>) -> <?x?x2>"""

    def reference(a, b):
        windows = np.lib.stride_tricks.sliding_window_view(a, 3, 1)[:, ::2]
        return np.einsum("nwck,kcf->nwf", windows, b), windows.max(3, initial=0)

    calls = [[(n, w, 2), (3, 2, 2)] for n, w in [(1, 3), (2, 4), (5, 47)]]
    check(["<?x?x2>", "<3x2x2>"], ["<?x?x2>"] * 2, body, reference, calls)


def test_packing(check):
    tiling = "inner_dims_pos = [1] inner_tiles = [4]"
    body = f"""
      %m = tensor.dim %a, %c0 : <?x?>
      %n = tensor.dim %a, %c1 : <?x?>
      %tiles = arith.ceildivui %n, %c4 : index
      %room = tensor.empty(%m, %tiles) : <?x?x4>
      %r0 = linalg.pack %a padding_value(%zero : f32) {tiling} into %room : <?x?> -> <?x?x4>
      %r1 = linalg.unpack %r0 {tiling} into %a : <?x?x4> -> <?x?>"""

    def reference(a):
        return np.pad(a, ((0, 0), (0, -a.shape[1] % 4))).reshape(len(a), -1, 4), a

    check(["<?x?>"], ["<?x?x4>", "<?x?>"], body, reference, [[(1, 1)], [(5, 19)]])


def test_a_size_of_one_broadcasts_as_torch_mlir_writes_it(check):
    add = """^bb0(%out: f32):
      %j = linalg.index 1 : index
      %from = arith.select %single, %c0, %j : index
      %x = tensor.extract %b[%from] : <?>
      %sum = arith.addf %x, %out : f32
      linalg.yield %sum : f32"""
    body = f"""
      %n = tensor.dim %a, %c1 : <?x?>
      %own = tensor.dim %b, %c0 : <?>
      %single = arith.cmpi eq, %own, %c1 : index
      %same = arith.cmpi eq, %own, %n : index
      %fits = arith.ori %single, %same : i1
      cf.assert %fits, "only a size of 1 is broadcast"
      %r0 = {generic("ij", "i, j", "", "%a : <?x?>", add)}"""
    calls = [[(3, 5), (1,)], [(3, 5), (5,)]]
    run = check(["<?x?>", "<?>"], ["<?x?>"], body, lambda a, b: [a + b], calls)
    with pytest.raises(harness.ToolError, match="only a size of 1"):
        run.artifact.run(np.zeros((3, 5), np.float32), np.zeros(2, np.float32))


def test_a_loop_over_a_dynamic_dimension(check):
    body = f"""
      %m = tensor.dim %a, %c0 : <?x?>
      %n = tensor.dim %a, %c1 : <?x?>
      {zeros("first", "%n", "<?>")}
      %r0 = scf.for %i = %c0 to %m step %c1 iter_args(%sum = %first) -> <?> {{
        %row = tensor.extract_slice %a[%i, 0] [1, %n] [1, 1] : <?x?> to <?>
        %next = arith.addf %sum, %row : <?>
        scf.yield %next : <?>
      }}"""
    check(["<?x?>"], ["<?>"], body, lambda a: [a.sum(0)], [[(1, 1)], [(6, 21)]])


def test_assertions_on_sizes_refuse_a_call_before_it_runs(check):
    body = """
      %m = tensor.dim %a, %c0 : <?>
      %n = tensor.dim %b, %c0 : <?>
      %fits = arith.cmpi sle, %m, %n : index
      cf.assert %fits, "a is longer than b"
      %part = tensor.extract_slice %b[0] [%m] [1] : <?> to <?>
      %r0 = arith.mulf %a, %part : <?>"""
    calls = [[(0,), (0,)], [(3,), (40,)]]
    run = check(["<?>"] * 2, ["<?>"], body, lambda a, b: [a * b[: len(a)]], calls)
    assert set(kinds_of(run)) == {"elementwise"}
    assert "assertions" not in run.artifact.plan
    with pytest.raises(harness.ToolError, match="a is longer than b"):
        run.artifact.run(np.zeros(5, np.float32), np.zeros(4, np.float32))
