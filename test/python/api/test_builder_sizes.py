"""accy.Size, and symbolic programs from accy.Builder, each run at several sizes."""

import numpy as np
import pytest
from symbolic_programs import evaluate

import accy
from accy import Size

N, M = Size("n", 100, least=1, typical=6), Size("m", 40, least=4, typical=9)


def numbers(*shape):
    return (np.arange(np.prod(shape), dtype=np.float32).reshape(shape) * 7 % 23) - 11


def check(build, reference, sizes=((1, 4), (6, 9), (33, 17), (100, 40))):
    """Each value's shape must also be that of its result."""
    b = accy.Builder()
    values = build(b, b.argument([N, M], "f32"))
    exe = accy.compile(b.finish(*values), "sm_80", cache=False)
    for n, m in sizes:
        x = numbers(n, m)
        for value, result, expected in zip(values, exe(x), reference(x, n, m), strict=True):
            assert tuple(evaluate(size, {"n": n, "m": m}) for size in value.shape) == np.shape(
                expected
            )
            np.testing.assert_allclose(result, expected, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(
    "formula",
    [
        lambda n, m: (n + 1) * (m - 2) - 3,
        lambda n, m: np.int64(5) - n // 3 + (-n) // m + n % m,
        lambda n, m: n // -4 + n % -4 + 100 // n + 100 % m,
        lambda n, m: Size.min(n, m) + Size.max(n - m, 2),
    ],
)
def test_arithmetic_is_pythons(formula):
    size = formula(N, M)
    for n, m in ((1, 4), (6, 9), (77, 5), (100, 40)):
        assert size.least <= evaluate(size, {"n": n, "m": m}) == formula(n, m) <= size.bound
    assert size.typical == formula(6, 9)


def test_what_the_ranges_decide():
    assert type(N * M // M - N) is int
    assert (N + 1) * 8 // 4 == 2 * N + 2
    assert N > 0 and N <= 100 and N < N + M and N != 0 and N < 2**70 and N > 0.5 and bool(N)
    assert N != 2.5 and N != "n"
    assert Size.min(N, 2**70) is N
    assert Size("k", 100, divisor=8) % 4 == 0


@pytest.mark.parametrize(
    "use",
    [
        *(range, int, float, hash, np.zeros),
        lambda n: n == 6,
        lambda n: n != 6.0,
        lambda n: n < M,
        lambda n: max(n, 7),
        lambda n: bool(n - 1),
        lambda n: n / 2,
        lambda n: n * 0.5,
        lambda n: 10 // (n - 3),
        lambda n: [0] * n,
    ],
)
def test_a_size_never_becomes_a_number(use):
    with pytest.raises(TypeError):
        use(N)


def test_shape_ops():
    def build(b, x):
        return [
            b.reshape(b.transpose(x, [1, 0]), [M * N]),
            b.slice(x, [N // 2, 1], [N, M], [1, 2]),
            b.slice(x, [0, 0], [1, 4]),
            b.full([Size.max(N - 6, 0), 2], 5, "i8"),
            b.pad(x, -1, [M, 1], [2, N], [0, 1]),
            b.concatenate([x, b.full([2, M], 3, "f32"), b.reverse(x, [0])], 0),
            b.broadcast_in_dim(b.iota([M], "i32", 0), [N, M], [1]) * N + b.full([N, M], M, "i32"),
            b.dynamic_slice(x, [b.full([], N - 1, "i32"), b.full([], 2, "i32")], [1, M - 3]),
        ]

    def reference(x, n, m):
        padded = np.full((m + n + 2, 2 * m + n), -1)
        padded[m : m + n, 1 : 2 * m : 2] = x
        return [
            x.T.ravel(),
            x[n // 2 :, 1::2],
            x[:1, :4],
            np.full((max(n - 6, 0), 2), 5),
            padded,
            np.concatenate([x, np.full((2, m), 3), x[::-1]]),
            np.tile(np.arange(m) * n + m, (n, 1)),
            x[-1:, 2:-1],
        ]

    check(build, reference)


def test_ops_that_combine_elements():
    def build(b, x):
        rows = b.gather(
            x,
            b.iota([M], "i32", 0) * 3,
            slice_sizes=[1, M],
            index_vector_dim=1,
            offset_dims=[1],
            collapsed_slice_dims=[0],
            start_index_map=[0],
        )
        ones = b.full([1, 1, 3], 1, "f32")
        return [
            b.reduce(x, 0, [0], "add") / N,
            b.scan(x, 1, "max"),
            b.dot_general(x, rows, ([1], [0])),
            b.top_k(x, 3, 1)[0],
            b.reduce_window(x, -np.inf, [1, 2], "max", strides=[1, 2]),
            b.window(x, [1], [3]),
            b.convolution(b.reshape(x, [N, 1, M]), ones, strides=[2], low=[1], high=[1]),
        ]

    def reference(x, n, m):
        windows = np.lib.stride_tricks.sliding_window_view
        return [
            x.mean(0),
            np.maximum.accumulate(x, 1),
            x @ x[np.minimum(np.arange(m) * 3, n - 1)],
            -np.sort(-x)[:, :3],
            windows(x, 2, 1)[:, ::2].max(-1),
            windows(x, 3, 1),
            windows(np.pad(x, [(0, 0), (1, 1)]), 3, 1)[:, None, ::2].sum(-1),
        ]

    check(build, reference)


def test_regions_see_the_sizes():
    def build(b, x):
        def grow(y):
            return y + y.shape[1]

        branches = [
            lambda y: b.slice(y, [0, 1], y.shape),
            lambda y: b.slice(y, [0, 0], [N, M - 1]),
        ]
        return [*b.loop([x], grow, 2), *b.case(b.full([], N % 2, "i32"), branches, [x])]

    check(build, lambda x, n, m: [x + 2 * m, x[:, :-1] if n % 2 else x[:, 1:]])


def test_a_scalar_argument_and_a_requirement():
    b, count = accy.Builder(), Size('a "count"\n', 50, typical=3)
    x, given = b.argument([N], "f32", name="x"), b.scalar_argument(count, "i32")
    b.require_at_most(count, N, 'too "few" elements')
    exe = accy.compile(b.finish(b.slice(x, [0], [count]), given * 2), "sm_80", cache=False)
    for n, k in ((5, 0), (5, 5), (70, 50)):
        first, doubled = exe(numbers(n), k)
        assert (first.tolist(), doubled) == (numbers(n)[:k].tolist(), 2 * k)
    with pytest.raises(ValueError, match='too "few" elements'):
        exe(numbers(5), 6)
    with pytest.raises(ValueError, match=r"'x'.* 101, past its bound of 100"):
        exe(numbers(101), 6)


def test_packed_weights_beside_dynamic_rows():
    b = accy.Builder()
    rows, weights = b.argument([N, 16], "f32"), b.argument([8, 16], "i4")
    exe = accy.compile(b.finish(b.dot_general(rows, b.convert(weights, "f32"), ([1], [1]))))
    packed = (numbers(8, 16) // 2).astype(weights.dtype)
    for n in (1, 50):
        expected = numbers(n, 16) @ packed.astype(np.float32).T
        np.testing.assert_array_equal(exe(numbers(n, 16), packed)[0], expected)


@pytest.mark.parametrize(
    ("use", "error", "message"),
    [
        (lambda b: Size("k", 4, least=5), ValueError, "bound 4 is less than 5"),
        (lambda b: Size("k", 16, divisor=8, typical=12), ValueError, "no multiple of 8"),
        (lambda b: Size("k", 2**63), OverflowError, "limit"),
        (lambda b: Size("k", 2**40) * 2**40, OverflowError, "limit"),
        (lambda b: N // 0, ZeroDivisionError, "by 0"),
        (lambda b: b.argument([N - 7], "f32"), ValueError, "negative size"),
        (lambda b: b.argument([N], "i4"), TypeError, "dynamic size"),
        (lambda b: b.scalar_argument(N + 1), TypeError, "a symbol"),
        (lambda b: b.scalar_argument(N, "f32"), TypeError, "an integer"),
        (lambda b: b.full([], N * M, "i8"), ValueError, "int8 does not hold"),
        (lambda b: b.require_at_most(M, N, "why"), accy.CompileError, "typical sizes: why"),
        (lambda b: b.top_k(b.argument([M], "f32"), N, 0), TypeError, "size n depends on the call"),
        (lambda b: accy.compile(b.finish(b.iota([N], "i32", 0))), accy.CompileError, "no argument"),
    ],
)
def test_refusals(use, error, message):
    with pytest.raises(error, match=message):
        use(accy.Builder())
