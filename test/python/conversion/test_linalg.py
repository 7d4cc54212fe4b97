"""Programs of linalg, tensor, arith, math, scf and TOSA run as PTX, against NumPy and JAX."""

import json

import numpy as np
import pytest
from jax import lax
from jax_programs import assert_same, kinds_of, whole
from linalg_programs import generic

import accy
from benchmarks import harness

NAMES = {"float16": "f16", "float32": "f32", "bool": "i1", "uint8": "ui8"}
NAMES |= {f"int{width}": f"i{width}" for width in (8, 16, 32, 64)}


def type_of(array):
    return f"tensor<{''.join(f'{size}x' for size in array.shape)}{NAMES[array.dtype.name]}>"


def program(body, arguments, results):
    """Takes %a, %b and so on, and returns %r0, %r1. `$a` is a type, and `%a$` is `%a : $a`."""
    taken = dict(zip("abcde", arguments, strict=False))
    given = {f"r{number}": result for number, result in enumerate(results)}
    types = ", ".join(f"${name}" for name in given)
    text = f"""func.func @main({", ".join(f"%{name}$" for name in taken)}) -> ({types}) {{
      {body}
      return {", ".join(f"%{name}" for name in given)} : {types}
    }}"""
    for name, array in reversed((taken | given).items()):
        text = text.replace(f"%{name}$", f"%{name} : ${name}").replace(f"${name}", type_of(array))
    return text


@pytest.fixture
def check(run_program):
    def run_body(body, arguments, results, ulps=0, atol=0.0, **options):
        results = [np.asarray(result) for result in results]
        run = run_program(program(body, arguments, results), *arguments, **options)
        for actual, expected in zip(run.results, results, strict=True):
            assert_same(actual, expected, ulps, atol)
        return run

    return run_body


def raised(run):
    source = run.artifact.folder.with_suffix(".mlir")
    harness.call("accy-opt", source, "--convert-linalg-to-accy", "-o", source.with_suffix(".txt"))
    return source.with_suffix(".txt").read_text()


def test_integer_ops_on_tensors(check, rng):
    a, b = rng.integers(-128, 128, (2, 300), np.int8)
    b[np.isin(b, [0, -1])] = -128
    (x, y), (u, v) = np.int64([a, b]), np.int64([a.view(np.uint8), b.view(np.uint8)])
    binary = {"divsi": np.trunc(x / y), "divui": u // v, "remsi": np.fmod(x, y), "remui": u % v}
    binary |= {"floordivsi": x // y, "ceildivsi": -(-x // y), "ceildivui": -(-u // v)}
    binary |= {"maxui": np.maximum(u, v), "minsi": np.minimum(x, y)}
    lines = [f"%r{n} = arith.{name} %a, %b$" for n, name in enumerate(binary)]
    body = """
      %low, %r9 = arith.mulsi_extended %a, %b$
      %same, %r10 = arith.mului_extended %a, %b$
      %r11 = math.cttz %a$
      %r12 = arith.cmpi ult, %a, %b$
      %sum, %r13 = arith.addui_extended %a, %b$, $r13
      %r14 = arith.trunci %a$ to $r14
      %r15 = arith.addi %r12, %r14$
      %r16 = arith.cmpi slt, %r12, %r14$
      %r17 = arith.sitofp %r14$ to $r17
      %r18 = arith.uitofp %a$ to $r18"""
    wrapped = [*binary.values(), x * y >> 8, u * v >> 8, np.log2((u | 256) & -(u | 256))]
    odd = x % 2 == 1
    results = [each.astype(np.int64).astype(np.int8) for each in wrapped]
    results += [u < v, u + v > 255, odd, (u < v) ^ odd, (u < v) & ~odd]
    check("\n".join(lines) + body, [a, b], [*results, np.float32(-(x % 2)), np.float32(u)])


def test_float_ops_on_tensors(check):
    values = np.float32([np.nan, -np.inf, -1.5, -0.0, 1e-40, 0.25, 8, np.inf])
    a, b = (np.ascontiguousarray(each) for each in np.meshgrid(values, values))
    some = np.isnan(a) | np.isnan(b)
    ordered = {"eq": a == b, "gt": a > b, "ge": a >= b, "lt": a < b, "le": a <= b}
    ordered["ne"] = (a < b) | (a > b)
    ops = {f"arith.cmpf o{name}, %a, %b$": holds for name, holds in ordered.items()}
    ops |= {f"arith.cmpf u{name}, %a, %b$": holds | some for name, holds in ordered.items()}
    ops |= {"arith.cmpf ord, %a, %b$": ~some, "arith.cmpf true, %a, %b$": some | True}
    ops |= {"arith.maxnumf %a, %b$": np.fmax(a, b), "math.copysign %a, %b$": np.copysign(a, b)}
    ops |= {"math.isinf %a$": np.isinf(a), "math.isnormal %a$": np.isfinite(a) & (abs(a) > 0.1)}
    with np.errstate(all="ignore"):
        ops |= {"math.log2 %a$": np.log2(a), "math.exp2 %a$": np.exp2(a)}
        ops |= {"math.asinh %a$": np.arcsinh(a), "math.fma %a, %b, %a$": a * b + a}
    check("\n".join(f"%r{n} = {op}" for n, op in enumerate(ops)), [a, b], ops.values(), ulps=2)


@pytest.mark.parametrize(
    ("index", "is_view"),
    [
        ("j + 1, i + 1", True),
        ("11 - i * 2, j + 3", True),
        ("i + j * 2, 5", True),
        ("i + 1, i + j", True),
        ("(i * 4 + j) floordiv 12, (i * 4 + j) mod 12", True),
        ("(i + 7) mod 5, (j - 9) floordiv 4 + 3", False),
        ("j + 1, (i * 3 + j) ceildiv 2", False),
    ],
)
def test_affine_reads(check, rng, index, is_view):
    a = rng.random((12, 12), np.float32)
    i, j = np.indices((6, 4))
    python = index.replace("floordiv", "//").replace("mod", "%").replace("ceildiv 2", "// -2 * -1")
    copy = generic(
        "ij", f"{index}; i, j", "%a$", "%e : $r0", "^b(%x: f32, %o: f32): linalg.yield %x : f32"
    )
    run = check(
        f"%e = tensor.empty() : $r0\n%r0 = {copy}", [a], [a[eval(python, {"i": i, "j": j})]]
    )
    assert ("accy.gather" not in raised(run)) == is_view


def test_affine_writes(check, rng):
    a, b = whole(rng, (5, 3), np.float32), whole(rng, 11, np.float32)
    add = "^b(%x: f32, %o: f32): %s = arith.addf %o, %x : f32 linalg.yield %s : f32"
    decay = "^b(%x: f32, %o: f32): %s = arith.subf %x, %o : f32 linalg.yield %s : f32"
    sums, differences = b.copy(), b.copy()
    for i, k in np.ndindex(5, 3):
        sums[i * 2 + k] += a[i, k]
        differences[i * 2 + 1] = a[i, k] - differences[i * 2 + 1]
    body = f"""%r0 = {generic("ik", "i, k; i * 2 + k", "%a$", "%b$", add)}
               %r1 = {generic("ik", "i, k; i * 2 + 1", "%a$", "%b$", decay)}"""
    assert raised(check(body, [a, b], [sums, differences])).count("accy.loop") == 1


@pytest.mark.parametrize(
    ("update", "compute"),
    [
        ("%s = math.fma %x, %y, %o : f32", lambda x, y: x * y),
        ("%p = arith.addf %x, %o : f32 %s = arith.subf %p, %y : f32", lambda x, y: x - y),
        (
            """%m = arith.cmpf ogt, %x, %y : f32 %p = arith.addf %o, %x : f32
               %s = arith.select %m, %o, %p : f32""",
            lambda x, y: np.where(x > y, 0, x),
        ),
    ],
)
def test_other_forms_of_a_sum_need_no_loop(check, rng, update, compute):
    a, b, c = (whole(rng, shape, np.float32) for shape in [(5, 40), (40, 6), (5, 6)])
    body = f"^b(%x: f32, %y: f32, %o: f32): {update} linalg.yield %s : f32"
    sums = generic("ijk", "i, k; k, j; i, j", "%a, %b : $a, $b", "%c$", body)
    run = check(f"%r0 = {sums}", [a, b, c], [c + compute(a[..., None], b).sum(1)])
    assert "accy.loop" not in raised(run)


def test_reductions_start_from_their_outputs(check, rng):
    a, b = rng.integers(-99, 99, (7, 3), np.int8), rng.integers(-99, 99, 7, np.int8)
    ops = {"maxsi": np.maximum, "minsi": np.minimum, "muli": np.multiply, "andi": np.bitwise_and}
    ops |= {"xori": np.bitwise_xor, "maxui": np.maximum, "minui": np.minimum}
    lines, results = [], []
    for n, (name, op) in enumerate(ops.items()):
        lines.append(
            f"%r{n} = linalg.reduce {{ arith.{name} }} ins(%a$) outs(%b$) dimensions = [1]"
        )
        terms = np.column_stack([a, b]).view(np.uint8 if name.endswith("ui") else np.int8)
        results.append(op.reduce(terms, 1, terms.dtype).view(np.int8))
    check("\n".join(lines), [a, b], results)


def test_extract_by_data(check, rng):
    a, b = rng.random((5, 9, 4), np.float32), rng.integers(0, 9, (5, 3))
    take = """^b(%n: i64, %o: f32):
      %i = linalg.index 0 : index
      %j = linalg.index 2 : index
      %k = arith.index_cast %n : i64 to index
      %x = tensor.extract %a[%i, %k, %j] : $a
      linalg.yield %x : f32"""
    gather = generic("hij", "h, i; h, i, j", "%b$", "%e : $r0", take)
    body = f"%e = tensor.empty() : $r0\n%r0 = {gather}"
    assert len(kinds_of(check(body, [a, b], [np.take_along_axis(a, b[..., None], 1)]))) == 1


def test_argmax_keeps_the_first_and_skips_nan(check, rng):
    a = whole(rng, (6, 700), np.float32, 20)
    a[rng.random(a.shape) < 0.3] = np.nan
    pick = """^b(%x: f32, %best: f32, %place: i32):
      %k = linalg.index 1 : index
      %n = arith.index_cast %k : index to i32
      %wins = arith.cmpf ogt, %x, %best : f32
      %v = arith.select %wins, %x, %best : f32
      %p = arith.select %wins, %n, %place : i32
      linalg.yield %v, %p : f32, i32"""
    body = f"""%least = arith.constant dense<0xFF800000> : $r0
      %zero = arith.constant dense<0> : $r1
      %r0, %r1 = {generic("ik", "i, k; i; i", "%a$", "%least, %zero : $r0, $r1", pick)}"""
    run = check(body, [a], [np.nanmax(a, 1), np.int32(np.nanargmax(a, 1))])
    assert kinds_of(run) == ["reduction"]


@pytest.mark.parametrize(("dtype", "sums"), [(np.float16, np.float32), (np.int8, np.int32)])
def test_products_use_tensor_cores(check, rng, dtype, sums):
    a, b = whole(rng, (2, 32, 64), dtype), whole(rng, (48, 2, 64), dtype)
    c = whole(rng, (48, 2, 32), sums)
    maps = ", ".join(
        f"affine_map<(b, m, n, k) -> ({m})>" for m in ("b, m, k", "n, b, k", "n, b, m")
    )
    body = f"%r0 = linalg.contract indexing_maps = [{maps}] ins(%a, %b : $a, $b) outs(%c$) -> $r0"
    run = check(body, [a, b, c], [c + np.einsum("bmk,nbk->nbm", sums(a), sums(b))])
    assert run.total("tensor_instructions") > 0


def test_softmax_is_a_row_pipeline_and_attention_is_fused(check, rng):
    q, k, v = rng.normal(0, 0.5, (3, 64, 32)).astype(np.float16)
    weights = np.exp(np.float32(q) @ np.float32(k).T)
    weights /= weights.sum(1, keepdims=True)
    softmax = "%r0 = linalg.softmax dimension(1) ins(%a$) outs(%a$) -> $a"
    run = check(softmax, [np.log(weights)], [weights], ulps=16)
    assert kinds_of(run) == ["row_pipeline"]
    body = """%square = arith.constant dense<0.0> : tensor<64x64xf32>
      %zero = arith.constant dense<0.0> : $r0
      %e = tensor.empty() : tensor<32x64xf16>
      %t = linalg.transpose ins(%b$) outs(%e : tensor<32x64xf16>) permutation = [1, 0]
      %s = linalg.matmul ins(%a, %t : $a, tensor<32x64xf16>) outs(%square : !s) -> !s
      %p = linalg.softmax dimension(1) ins(%s : !s) outs(%square : !s) -> !s
      %h = arith.truncf %p : !s to tensor<64x64xf16>
      %r0 = linalg.matmul ins(%h, %c : tensor<64x64xf16>, $c) outs(%zero : $r0) -> $r0"""
    body = body.replace("!s", "tensor<64x64xf32>")
    assert kinds_of(check(body, [q, k, v], [weights @ v], atol=1e-3)) == ["attention"]


def test_ffn_is_fused_and_paired(check, rng):
    x, up, down = (whole(rng, shape, np.float16, 1) for shape in [(96, 64), (64, 128), (128, 64)])
    body = """%none = arith.constant dense<0.0> : !h
      %zero = arith.constant dense<0.0> : $r0
      %wide = linalg.matmul ins(%a, %b : $a, $b) outs(%none : !h) -> !h
      %relu = linalg.max ins(%wide, %none : !h, !h) outs(%none : !h) -> !h
      %r0 = linalg.matmul ins(%relu, %c : !h, $c) outs(%zero : $r0) -> $r0"""
    body, flags = body.replace("!h", "tensor<96x128xf16>"), ["--pair-n64=require"]
    run = check(body, [x, up, down], [np.maximum(x @ up, 0) @ down], flags=flags)
    assert kinds_of(run) == ["ffn"]


def convolve(x, kernel, layouts, groups=1):
    options = {"rhs_dilation": (1, 2), "dimension_numbers": layouts, "feature_group_count": groups}
    return np.asarray(lax.conv_general_dilated(x, kernel, (2, 1), "VALID", **options))


@pytest.mark.parametrize(
    ("name", "shapes", "compute"),
    [
        (
            "conv_2d_nhwc_hwcf",
            [(2, 8, 7, 3), (3, 2, 3, 5)],
            lambda x, w: convolve(x, w, ("NHWC", "HWIO", "NHWC")),
        ),
        ("conv_2d_nchw_fchw", [(1, 3, 8, 7), (5, 3, 1, 2)], lambda x, w: convolve(x, w, None)),
        (
            "conv_2d",
            [(8, 7), (3, 2)],
            lambda x, w: convolve(x[None, None], w[None, None], None)[0, 0],
        ),
        (
            "conv_2d_ngchw_gfchw",
            [(2, 2, 3, 8, 7), (2, 4, 3, 3, 2)],
            lambda x, w: convolve(x.reshape(2, 6, 8, 7), w.reshape(8, 3, 3, 2), None, 2).reshape(
                2, 2, 4, 3, 5
            ),
        ),
        (
            "depthwise_conv_2d_nhwc_hwcm",
            [(2, 8, 7, 3), (3, 2, 3, 2)],
            lambda x, w: convolve(x, w.reshape(3, 2, 1, 6), ("NHWC", "HWIO", "NHWC"), 3).reshape(
                2, 3, 5, 3, 2
            ),
        ),
        (
            "pooling_nhwc_max",
            [(2, 8, 7, 3), (3, 2)],
            lambda x, _: np.asarray(
                lax.reduce_window(
                    x, -np.inf, lax.max, (1, 3, 2, 1), (1, 2, 1, 1), "VALID", None, (1, 1, 2, 1)
                )
            ),
        ),
    ],
)
def test_windows(check, rng, name, shapes, compute):
    a, b = (whole(rng, shape, np.float32) for shape in shapes)
    c = whole(rng, compute(a, b).shape, np.float32)
    steps = "{strides = dense<[2, 1]> : vector<2xi64>, dilations = dense<[1, 2]> : vector<2xi64>}"
    op = f"linalg.{name} {steps} ins(%a, %b : $a, $b) outs(%c$) -> $c"
    if name == "conv_2d":
        add = """^b(%x: f32, %w: f32, %o: f32): %p = arith.mulf %w, %x : f32
          %s = arith.addf %p, %o : f32 linalg.yield %s : f32"""
        op = generic("ijkl", "i * 2 + k, j + l * 2; k, l; i, j", "%a, %b : $a, $b", "%c$", add)
    is_pool = "pool" in name
    run = check(f"%r0 = {op}", [a, b, c], [(np.maximum if is_pool else np.add)(compute(a, b), c)])
    assert ("accy.reduce_window" if is_pool else "accy.convolution") in raised(run)


def test_shape_ops(check, rng):
    a, b, c = rng.random((6, 8), np.float32), rng.random((2, 3), np.float32), np.array(2, np.int32)
    body = """%c0 = arith.constant 0 : index
      %number = tensor.extract %c[] : $c
      %at = arith.index_cast %number : i32 to index
      %first = tensor.extract %b[%c0, %at] : $b
      %r0 = tensor.extract_slice %a[4, 1] [1, 3] [1, 3] : $a to $r0
      %r1 = tensor.extract_slice %a[%at, 1] [2, 3] [2, %at] : $a to $r1
      %r2 = tensor.insert_slice %b into %a[1, 1] [2, 3] [3, 2] : $b into $a
      %r3 = tensor.insert_slice %b into %a[%at, 5] [2, 3] [1, 1] : $b into $a
      %r4 = tensor.insert_slice %b into %a[%at, 0] [2, 3] [1, %at] : $b into $a
      %r5 = tensor.pad %b low[1, 0] high[0, 2] {
      ^b(%i: index, %j: index):
        %x = tensor.extract %a[%i, %j] : $a
        tensor.yield %x : f32
      } : $b to $r5
      %open = tensor.cast %a$ to tensor<?x8xf32>
      %rows = tensor.dim %open, %c0 : tensor<?x8xf32>
      %full = tensor.splat %first[%rows] : tensor<?x8xf32>
      %r6 = tensor.concat dim(1) %open, %full : (tensor<?x8xf32>, tensor<?x8xf32>) -> $r6
      %e = tensor.empty() : $r7
      %r7 = linalg.pack %a padding_value(%first : f32) outer_dims_perm = [1, 0]
          inner_dims_pos = [1, 0] inner_tiles = [2, 4] into %e : $a -> $r7
      %r8 = linalg.unpack %r7 outer_dims_perm = [1, 0] inner_dims_pos = [1, 0]
          inner_tiles = [2, 4] into %a : $r7 -> $a"""
    spread, moved, stepped, padded = a.copy(), a.copy(), a.copy(), a[:3, :5].copy()
    spread[1:5:3, 1:6:2] = moved[2:4, 5:] = stepped[2:4, :6:2] = padded[1:, :3] = b
    tiles = np.pad(a, [(0, 2), (0, 0)], constant_values=b[0, 2]).reshape(2, 4, 4, 2)
    results = [a[4, 1::3], a[2:5:2, 1:6:2], spread, moved, stepped, padded]
    results += [np.hstack([a, np.full_like(a, b[0, 2])]), tiles.transpose(2, 0, 3, 1), a]
    check(body, [a, b, c], results)


@pytest.mark.parametrize("count", [0, 3])
def test_loops_and_branches_of_tensors(check, rng, count):
    a = whole(rng, (4, 6), np.int32)
    body = """%c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c4 = arith.constant 4 : index
      %number = tensor.extract %b[] : $b
      %n = arith.index_cast %number : i32 to index
      %r0 = scf.for %i = %c1 to %c4 step %c1 iter_args(%sums = %a) -> $a {
        %last = arith.subi %i, %c1 : index
        %above = tensor.extract_slice %sums[%last, 0] [1, 6] [1, 1] : $a to tensor<6xi32>
        %row = tensor.extract_slice %sums[%i, 0] [1, 6] [1, 1] : $a to tensor<6xi32>
        %sum = arith.addi %above, %row : tensor<6xi32>
        %next = tensor.insert_slice %sum into %sums[%i, 0] [1, 6] [1, 1] : tensor<6xi32> into $a
        scf.yield %next : $a
      }
      %r1 = scf.for %i = %c0 to %n step %c1 iter_args(%x = %a) -> $a {
        %next = arith.addi %x, %x : $a
        scf.yield %next : $a
      }
      %r2 = scf.index_switch %n -> $a
      case 7 { scf.yield %r1$ }
      case 3 { scf.yield %r0$ }
      default { scf.yield %a$ }
      %r3 = scf.forall (%i, %j) in (2, 3) shared_outs(%out = %a) -> $a {
        %row = affine.apply affine_map<(i) -> (i * 2)>(%i)
        %column = affine.apply affine_map<(j) -> (4 - j * 2)>(%j)
        %tile = tensor.extract_slice %a[%row, %j] [2, 1] [1, 1] : $a to tensor<2xi32>
        scf.forall.in_parallel {
          tensor.parallel_insert_slice %tile into %out[%row, %column] [2, 1] [1, 1]
              : tensor<2xi32> into $a
        }
      }"""
    sums, mirrored = a.cumsum(0, np.int32), a.copy()
    mirrored[:, 4::-2] = a[:, :3]
    results = [sums, a << count, sums if count else a, mirrored]
    text = raised(check(body, [a, np.array(count, np.int32)], results))
    assert "count = 3" in text
    assert "accy.case" in text


def test_loops_that_only_insert_run_at_once(check, rng):
    a, b = whole(rng, 20, np.int32), rng.integers(-3, 20, 500, np.int32)
    body = """%c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c20 = arith.constant 20 : index
      %c500 = arith.constant 500 : index
      %r0 = scf.for %i = %c0 to %c20 step %c1 iter_args(%rows = %zero) -> $r0 {
        %row = scf.for %j = %c0 to %c500 step %c1 iter_args(%t = %rows) -> $r0 {
          %x = tensor.extract %a[%i] : $a
          %y = tensor.extract %b[%j] : $b
          %z = arith.muli %x, %y : i32
          %next = tensor.insert %z into %t[%j, %i] : $r0
          scf.yield %next : $r0
        }
        scf.yield %row : $r0
      }"""
    scatter = """
      %NAME = scf.for %i = %c1 to %c500 step %c1 iter_args(%t = %a) -> $a {
        %n = tensor.extract %b[%i] : $b
        %j = arith.index_cast %n : i32 to index
        %fits = arith.cmpi ult, %j, %c20 : index
        %next = scf.if %fits -> $a {
          %x = arith.index_cast %i : index to i32
          %old = tensor.extract %t[%j] : $a
          %new = UPDATE : i32
          %updated = tensor.insert %new into %t[%j] : $a
          scf.yield %updated : $a
        } else {
          scf.yield %t : $a
        }
        scf.yield %next : $a
      }"""
    body = f"%zero = arith.constant dense<0> : $r0\n{body}"
    for name, update in [("r1", "arith.addi %old, %x"), ("r2", "arith.subi %n, %x")]:
        body += scatter.replace("NAME", name).replace("UPDATE", update)
    sums, last = a.copy(), a.copy()
    for i in np.flatnonzero(b[1:] >= 0) + 1:
        sums[b[i]] += i
        last[b[i]] = b[i] - i
    assert "accy.loop" not in raised(check(body, [a, b], [np.outer(b, a), sums, last]))


COLLATZ = """^b(%x: i32, %o: i32):
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %three = arith.constant 3 : i32
  %limit = arith.constant 1000 : i32
  %starts = arith.cmpi sgt, %x, %zero : i32
  %count = scf.if %starts -> i32 {
    %end:2 = scf.while (%n = %x, %steps = %zero) : (i32, i32) -> (i32, i32) {
      %more = arith.cmpi ne, %n, %one : i32
      %later = arith.addi %steps, %one : i32
      scf.condition(%more) %n, %later : i32, i32
    } do {
    ^b(%n: i32, %steps: i32):
      %odd = arith.trunci %n : i32 to i1
      %next = scf.if %odd -> i32 {
        %small = arith.cmpi ult, %n, %limit : i32
        cf.assert %small, "it \\"grows\\" too much"
        %triple = arith.muli %n, %three : i32
        %up = arith.addi %triple, %one : i32
        scf.yield %up : i32
      } else {
        %half = arith.shrui %n, %one : i32
        scf.yield %half : i32
      }
      scf.yield %next, %steps : i32, i32
    }
    scf.yield %end#1 : i32
  } else {
    scf.yield %x : i32
  }
  linalg.yield %count : i32"""


def test_each_element_takes_its_own_way_and_asserts_only_there(check):
    a, lengths = np.int32([-5, 0, 1, 6, 7, 4096]), np.int32([-5, 0, 1, 9, 17, 13])
    run = check(f"%r0 = {generic('i', 'i; i', '%a$', '%a$', COLLATZ)}", [a], [lengths])
    with pytest.raises(harness.ToolError, match='assertion failed: it "grows" too much'):
        run.artifact.run(a + np.int32([0, 0, 0, 21, 0, 0]))


LOOKUP = """^b(%n: i64, %o: f32):
  %i = arith.index_cast %n : i64 to index
  %zero = arith.constant 0 : index
  %size = tensor.dim %a, %zero : $a
  %below = arith.cmpi slt, %i, %size : index
  cf.assert %below, "too large"
  %natural = arith.cmpi sge, %i, %zero : index
  cf.assert %natural, "negative"
  %x = tensor.extract %a[%i] : $a
  linalg.yield %x : f32"""


def test_the_runtime_reports_assertions(rng):
    table, rows = rng.random(50, np.float32), rng.integers(0, 50, 3000)
    body = f"%e = tensor.empty() : $r0\n%r0 = {generic('i', 'i; i', '%b$', '%e : $r0', LOOKUP)}"
    lookup = accy.compile(program(body, [table, rows], [table[rows]]), cache=False)
    assert lookup.plan["features"] == ["assertions"]
    for wrong, message in [(-1, "negative"), (2**40, "too large")]:
        with pytest.raises(accy.Error, match=f"assertion failed: {message}"):
            lookup(table, np.where(np.arange(3000) == 2999, wrong, rows))
    (result,) = lookup(table, rows)
    assert_same(np.asarray(result), table[rows])
    assert lookup.profile().microseconds > 0


def test_an_assertion_counts_only_in_the_branch_that_runs(check):
    a = np.int32([1, 2, 3, 4])
    body = """%adds = tensor.extract %b[] : $b
      %r0 = scf.if %adds -> $a {
        %never = arith.constant false
        cf.assert %never, "it adds"
        %sum = arith.addi %a, %a$
        scf.yield %sum : $a
      } else {
        scf.yield %a$
      }"""
    artifact = check(body, [a, np.array(False)], [a]).artifact
    with pytest.raises(harness.ToolError, match="assertion failed: it adds"):
        artifact.run(a, np.array(True))
    artifact.plan["assertions"]["flag"] = {"slot": 99}
    (artifact.folder / "plan.json").write_text(json.dumps(artifact.plan))
    with pytest.raises(accy.Error, match="the flag of the assertions is slot 99"):
        accy.load(artifact.folder)


def test_tosa(check, rng):
    a, b = whole(rng, (1, 32, 64), np.float16), whole(rng, (1, 16, 64), np.float16)
    c = rng.integers(0, 256, 40, np.uint8)
    body = """%zero = "tosa.const"() {values = dense<0.0> : tensor<1xf32>} : () -> tensor<1xf32>
      %x = tosa.cast %a : ($a) -> tensor<1x32x64xf32>
      %y = tosa.cast %b : ($b) -> tensor<1x16x64xf32>
      %t = tosa.transpose %y {perms = array<i32: 0, 2, 1>}
          : (tensor<1x16x64xf32>) -> tensor<1x64x16xf32>
      %r0 = tosa.matmul %x, %t, %zero, %zero
          : (tensor<1x32x64xf32>, tensor<1x64x16xf32>, tensor<1xf32>, tensor<1xf32>) -> $r0
      %r1 = tosa.argmax %r0 {axis = 2 : i32} : ($r0) -> $r1
      %shape = tosa.const_shape {values = dense<[5, 8]> : tensor<2xindex>} : () -> !tosa.shape<2>
      %r2 = tosa.reshape %c, %shape : ($c, !tosa.shape<2>) -> $r2"""
    product = np.float32(a) @ np.float32(b).mT
    run = check(body, [a, b, c], [product, np.int32(product.argmax(2)), c.reshape(5, 8)])
    assert run.total("tensor_instructions") > 0
