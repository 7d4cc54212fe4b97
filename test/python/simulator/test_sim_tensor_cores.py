"""Fragment layouts, shared layouts and the sums of mma.sync and wgmma."""

import itertools
import math
from fractions import Fraction

import numpy as np
import pytest
from ml_dtypes import bfloat16, float8_e4m3fn, float8_e5m2
from numpy.testing import assert_array_equal
from sim_floats import FORMATS, Format
from sim_kernels import assemble, make_kernel, small_integers

from benchmarks.ptx_launch import simulate

DTYPES = {"f16": np.float16, "bf16": bfloat16, "tf32": np.float32, "f32": np.float32}
DTYPES |= {"e4m3": float8_e4m3fn, "e5m2": float8_e5m2}
DTYPES |= {"s8": np.int8, "u8": np.uint8, "s32": np.int32}


def list_registers(first, count):
    return "{" + ", ".join(f"%r{first + i}" for i in range(count)) + "}"


def to_fragment(matrix):
    """A, or the transpose of B, as words by thread: 8 rows by 16 bytes make one register."""
    words = np.ascontiguousarray(matrix).view(np.uint32)
    halves = min(len(words) // 8, 2)
    tiles = words.reshape(-1, halves, 8, words.shape[1] // 4, 4)
    return tiles.transpose(0, 2, 4, 3, 1).reshape(len(tiles) * 32, -1)


def to_accumulators(matrix):
    tiles = matrix.reshape(-1, 2, 8, matrix.shape[1] // 8, 4, 2).transpose(0, 2, 4, 3, 1, 5)
    return np.ascontiguousarray(tiles.reshape(len(tiles) * 32, -1))


def with_registers(instructions, *fragments, target, **options):
    """Loads the fragments into %r0 and on, and writes the first one back after `instructions`."""
    words = np.hstack([fragment.view(np.uint32) for fragment in fragments])
    count = words.shape[1]
    loads = "".join(f"ld.global.b32 %r{i}, [%rd0+{4 * i}];\n" for i in range(count))
    stores = "".join(f"st.global.b32 [%rd0+{4 * i}], %r{i};\n" for i in range(count))
    body = f"mad.wide.u32 %rd0, %t, {4 * count}, %rd0;\n{loads}{instructions}\n{stores}"
    others = options.pop("arguments", ())
    ptx = assemble(make_kernel(body, target, 1 + len(others)))
    counters = simulate(ptx, words, *others, block=len(words), **options)
    first = fragments[0]
    return words[:, : first.nbytes // len(first) // 4].copy().view(first.dtype), counters


def run_mma(target, kinds, a, b, c, suffix=""):
    """One m16n8 product for each 16 rows of A, all with the same B."""
    fragments = to_accumulators(c), to_fragment(a), np.tile(to_fragment(b.T), (len(a) // 16, 1))
    counts = [fragment.nbytes // len(fragment) // 4 for fragment in fragments]
    d, x, y = (list_registers(sum(counts[:i]), counts[i]) for i in range(3))
    k = len(b) * (2 if "s4" in kinds else 1)
    mnemonic = f"mma.sync.aligned.m16n8k{k}.row.col{suffix}.{kinds}.{kinds.split('.')[0]}"
    result, counters = with_registers(f"{mnemonic} {d}, {x}, {y}, {d};", *fragments, target=target)
    assert counters["tensor_instructions"] == len(a) // 16
    return result


def add_products(row, column, total, forms, block, fraction_bits):
    """The rule of docs/simulator.md, for one result."""
    result, left, right = forms
    cut = result if result.bits == 16 else Format(8, min(fraction_bits, 23))
    for start in range(0, len(row), block):
        pairs = list(zip(row[start : start + block], column[start : start + block], strict=True))
        if not math.isfinite(rough := total + sum(a * b for a, b in pairs)):
            total = rough
            continue
        terms = [(a * b, left.get_exponent(a) + right.get_exponent(b)) for a, b in pairs if a * b]
        terms += [(total, result.get_exponent(total))] if total else []
        unit = Fraction(2) ** (max((e for _, e in terms), default=0) - fraction_bits)
        exact = sum(math.trunc(Fraction(value) / unit) for value, _ in terms) * unit
        total = cut.round(exact, "rn" if cut is result or abs(exact) >= 2**128 else "rz")
    return total


def draw_floats(rng, shape, kind):
    """Rows of ordinary values, of all magnitudes, of one large sign, and with many zeros."""
    dtype, form = DTYPES[kind], FORMATS[kind]
    values = rng.normal(0, 1, shape)
    values[1::4] *= (
        2.0 ** rng.integers(form.smallest_exponent - 3, -form.smallest_exponent, shape)[1::4]
    )
    values[2::4] = 2 - 2.0**-form.fraction_bits
    values[3::4] *= (rng.random(shape)[3::4] < 0.3) * 2.0**form.smallest_exponent
    values[5, 1] = np.inf
    with np.errstate(over="ignore"):
        bits = values.astype(dtype).view(f"u{form.bits // 8}")
    return (bits >> form.padding << form.padding).view(dtype)


@pytest.mark.parametrize(
    ("target", "kinds", "k", "block", "fraction_bits"),
    [
        ("sm_80", "f32.f16.f16", 16, 8, 24),
        ("sm_80", "f32.bf16.bf16", 8, 8, 24),
        ("sm_86", "f16.f16.f16", 16, 8, 24),
        ("sm_87", "f32.tf32.tf32", 8, 4, 24),
        ("sm_120", "f32.tf32.tf32", 8, 8, 25),
        ("sm_120", "f32.e4m3.e5m2", 32, 32, 25),
        ("sm_89", "f32.e4m3.e5m2", 32, 16, 13),
        ("sm_89", "f16.e4m3.e4m3", 16, 16, 13),
        ("sm_90a", "f32.f16.f16", 16, 16, 25),
        ("sm_90a", "f32.bf16.bf16", 16, 16, 25),
        ("sm_90a", "f32.tf32.tf32", 4, 8, 25),
    ],
)
def test_sums_follow_the_rule_to_the_bit(rng, target, kinds, k, block, fraction_bits):
    result, left, right = kinds.split(".")
    a, c = draw_floats(rng, (32, k), left), draw_floats(rng, (32, 8), result)
    b = draw_floats(rng, (8, k), right).T
    # With only ordinary columns, whole rows take the simulator's vector path.
    for columns in (b, b[:, [0, 2, 4, 6, 0, 2, 4, 6]]):
        rule = [FORMATS[kind] for kind in (result, left, right)], block, fraction_bits
        rows, others, totals = (x.astype(float).tolist() for x in (a, columns.T, c))
        expected = [
            [add_products(row, others[n], totals[m][n], *rule) for n in range(8)]
            for m, row in enumerate(rows)
        ]
        got = run_mma(target, kinds, a, columns, c)
        assert_array_equal(got, to_accumulators(np.array(expected)))


@pytest.mark.parametrize(("kinds", "k"), [("s32.s8.u8", 32), ("s32.u8.s8", 16), ("s32.s4.s4", 32)])
@pytest.mark.parametrize("suffix", ["", ".satfinite"])
def test_integer_sums_wrap_or_saturate(rng, kinds, k, suffix):
    left, right = (DTYPES.get(kind, np.int8) for kind in kinds.split(".")[1:])
    a, b = rng.integers(0, 256, (16, k)).astype(left), rng.integers(0, 256, (k, 8)).astype(right)
    c = rng.choice([0, 2**31 - 9, 9 - 2**31], (16, 8)).astype(np.int32)
    parts = [((a >> 4), (b >> 4)), (a << 4 >> 4, b << 4 >> 4)] if "s4" in kinds else [(a, b)]
    exact = c + sum(x.astype(int) @ y for x, y in parts)
    expected = (exact.clip(-(2**31), 2**31 - 1) if suffix else exact).astype(np.int32)
    assert_array_equal(run_mma("sm_80", kinds, a, b, c, suffix), to_accumulators(expected))


@pytest.mark.parametrize(("count", "trans"), [*itertools.product((1, 2, 4), ("", ".trans"))])
def test_stmatrix_then_ldmatrix(rng, count, trans):
    matrices = rng.integers(0, 2**16, (count, 8, 8), np.uint16)
    registers = list_registers(0, count)
    instructions = f"""
        mad.lo.u32 %r9, %t, 48, %s;
        stmatrix.sync.aligned.m8n8.x{count}{trans}.shared.b16 [%r9], {registers};
        bar.warp.sync -1;
        xor.b32 %r8, %t, 1; mad.lo.u32 %r9, %r8, 48, %s;
        ldmatrix.sync.aligned.m8n8.x{count}.shared.b16 {registers}, [%r9];
        movmatrix.sync.aligned.m8n8.trans.b16 %r0, %r0;"""
    fragment = to_fragment(np.hstack(matrices))
    got, _ = with_registers(instructions, fragment, target="sm_90a", shared=1536)
    expected = (matrices.transpose(0, 2, 1) if trans else matrices)[:, np.arange(8) ^ 1]
    expected[0] = expected[0].T.copy()
    assert_array_equal(got, to_fragment(np.hstack(expected)))


def place(memory, start, matrix, swizzle, is_mn_major):
    """Writes an M or N by K matrix in the ISA's canonical layout, and gives its descriptor."""
    size, width = matrix.itemsize, max(swizzle, 16)
    leading, stride = 4096, 1024 if swizzle else 256
    for (mn, k), value in np.ndenumerate(matrix):
        if not is_mn_major:
            along = k * size if swizzle else k * size // 16 * leading + k * size % 16
            address = mn // 8 * stride + mn % 8 * width + along
        else:
            over_mn, over_k = (leading, stride) if swizzle else (stride, leading)
            address = mn * size // width * over_mn + mn * size % width
            address += k // 8 * over_k + k % 8 * width
        address += start
        address ^= (address >> 7) % (width // 16) << 4
        memory[address : address + size] = np.array([value]).view(np.uint8)
    mode = {0: 0, 128: 1, 64: 2, 32: 3}[swizzle]
    return start >> 4 | leading >> 4 << 16 | stride >> 4 << 32 | mode << 62


WGMMA_CASES = [
    *(("f32.f16.f16", s, major, 24) for s in (0, 32, 64, 128) for major in ("km", "mk")),
    ("f16.f16.f16", 64, "rm", 72),
    ("f32.bf16.bf16", 128, "mm", 128),
    ("f32.tf32.tf32", 0, "rk", 8),
    ("f16.e5m2.e4m3", 32, "kk", 16),
    ("s32.s8.s8", 128, "rk", 48),
]


@pytest.mark.parametrize(("kinds", "swizzle", "majors", "n"), WGMMA_CASES)
def test_wgmma_layouts(rng, kinds, swizzle, majors, n):
    """`majors` is for A and B: K-major, MN-major or in registers."""
    result, left, right = (DTYPES[kind] for kind in kinds.split("."))
    k = 32 // np.dtype(left).itemsize
    a, b = small_integers(rng, (64, k), left), small_integers(rng, (n, k), right)
    c = small_integers(rng, (64, n), result)
    memory = np.zeros(32768, np.uint8)
    of_a = place(memory, 0, a, swizzle, majors[0] == "m")
    of_b = place(memory, 16384, b, swizzle, majors[1] == "m")
    count, copy = c.nbytes // 512, "cp.async.cg.shared.global [%r200+{0}], [%rd1+{0}], 16;"
    options = [] if result == np.int32 else [1, -1]
    options += [int(major == "m") for major in majors if major != "r" and k == 16]
    instructions = f"""
        mad.lo.u32 %r200, %t, 16, %s; mad.wide.u32 %rd1, %t, 16, %rd1;
        {"".join(copy.format(offset) for offset in range(0, memory.size, 2048))}
        cp.async.wait_all; bar.sync 0;
        shr.u32 %r200, %s, 4; cvt.u64.u32 %rd2, %r200;
        add.u64 %rd3, %rd2, {of_a}; add.u64 %rd4, %rd2, {of_b};
        wgmma.fence.sync.aligned;
        wgmma.mma_async.sync.aligned.m64n{n}k{k}.{kinds} {list_registers(0, count)},
            {list_registers(count, 4) if majors[0] == "r" else "%rd3"}, %rd4, 1
            {"".join(f", {option}" for option in options)};
        wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;"""
    fragments = to_accumulators(c), to_fragment(a)
    launch = {"target": "sm_90a", "shared": memory.size, "arguments": [memory]}
    got, _ = with_registers(instructions, *fragments, **launch)
    product = a.astype(float) @ b.astype(float).T
    assert_array_equal(got, to_accumulators(c + (product if result == np.int32 else -product)))
