"""Each kind of kernel takes dynamic sizes, in all its variants, and its work follows them."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from attention_programs import attend
from jax import lax
from jax_programs import BF16, kinds_of, matmul, works_of
from random_graphs import TARGETS
from symbolic_plans import find_variant_edges
from symbolic_programs import check_call, draw, list_bounds, trace

from benchmarks.model_workloads import convolve, decode, pool, prefill, with_gradients

BOTH = ["sm_80", "sm_90a"]


@pytest.fixture
def check(compile_program, rng):
    """Runs the calls, and both sides of each variant's edge around the last. Gives their runs."""

    def run_calls(function, shapes, bounds, calls, *flags, dtype=BF16, atol=0.0, target="sm_80"):
        exported = trace(function, shapes, dtype=dtype)
        limits = list_bounds(exported, bounds)
        artifact = compile_program(exported.mlir_module(), *limits, *flags, target=target)
        artifact.assemble()
        assert [symbol["name"] for symbol in artifact.plan["symbols"]] == list(bounds)
        runs = {}
        for call in dict.fromkeys([*calls, *find_variant_edges(artifact.plan, calls[-1])]):
            arrays = draw(rng, exported, dict(zip(bounds, call, strict=True)))
            runs[call] = check_call(artifact, function, arrays, 4 * bool(atol), atol)
        return [runs[call] for call in calls]

    return run_calls


@pytest.mark.parametrize("target", TARGETS)
def test_a_dot_with_every_size_dynamic(check, target):
    bounds = {"b": 3, "m": 80, "k": 130, "n": 70}
    calls = [(1, 1, 1, 1), (3, 80, 130, 70), (2, 33, 72, 24)]
    runs = check(matmul, ["b, m, k", "b, k, n"], bounds, calls, target=target)
    assert all(run.total("tensor_instructions") for run in runs)


@pytest.mark.parametrize("target", BOTH)
def test_a_split_sum_takes_the_parts_that_its_depth_needs(check, target):
    """The depths are none, and each side of the end of a part, of a team and of all parts."""

    def weight_gradient(x, grad):
        return matmul(x[1:].T, grad[1:])

    calls = [(depth + 1,) for depth in (0, 1, 256, 257, 1024, 1025, 2049, 3001, 8192, 8193)]
    runs = check(weight_gradient, ["r, 136", "r, 128"], {"r": 65536}, calls, target=target)
    schedules = [work["schedule"] for work in works_of(runs[0].artifact)]
    assert any(each.get("atomic") and each["splits"] >= 16 for each in schedules)
    short, long = (runs[number].total("global_store_sectors") for number in (2, -1))
    assert short == runs[2].results[0].nbytes // 32 and 4 * short < long
    assert [len(runs[number].counters) for number in (2, -1)] == [1, 2]


@pytest.mark.parametrize("target", BOTH)
def test_sizes_of_zero(check, target):
    def function(x, y):
        return matmul(x, y), x.astype(np.float32).sum(1), y.T, jnp.sort(x, 0)

    calls = [(1, 1), (1, 9), (9, 1), (2, 2)]
    check(function, ["m - 1, k - 1", "k - 1, 8"], {"m": 20, "k": 20}, calls, target=target)


@pytest.mark.parametrize("target", BOTH)
def test_a_paired_ffn(check, target):
    def ffn(x, up, down):
        return matmul(jnp.clip(matmul(x, up), 0, 5).astype(BF16), down)

    shapes, flags = ["b, s, 64", "64, 256", "256, 64"], ("--fuse-ffn=require", "--pair-n64=require")
    calls = [(1, 1), (3, 100), (2, 33)]
    run = check(ffn, shapes, {"b": 3, "s": 100}, calls, *flags, target=target)[0]
    assert set(kinds_of(run)) == {"ffn"}
    assert all(kernel["schedule"]["pair"] for kernel in run.artifact.report["kernels"])


def test_persistent_attention_with_a_short_last_section(check):
    # Its sections have 16 heads, since they are made for the longest call.
    bounds, calls = {"b": 19, "s": 4096}, [(1, 1), (16, 70), (19, 200)]
    shapes = ["b, s, 1, 64"] * 3
    runs = check(
        prefill, shapes, bounds, [*calls, (1, 9)], "--math=fast", atol=0.05, target="sm_90a"
    )
    assert any(each["schedule"].get("persistent") for each in runs[0].artifact.report["kernels"])


@pytest.mark.parametrize("target", BOTH)
def test_the_gradient_of_attention(check, target):
    def function(q, k, v, grad):
        return with_gradients(prefill)(q / 8, k, v, grad)

    calls = [(1, 1), (2, 128), (1, 70)]
    runs = check(function, ["b, s, 1, 32"] * 4, {"b": 2, "s": 130}, calls, atol=0.3, target=target)
    assert "dot_general" not in kinds_of(runs[0])


@pytest.mark.parametrize("target", BOTH)
@pytest.mark.parametrize("least", [0, 128])
def test_many_short_sequences_are_proved(compile_program, rng, target, least):
    """A variant or the user may leave their length one value."""

    def function(q, k, v, grad):
        return with_gradients(prefill)(q / 8, k, v, grad)

    exported = trace(function, ["b, s, 2, 32"] * 4, dtype=BF16)
    bounds = [f"--bound={n}.{dim}" for n in range(4) for dim in ("0=1024", f"1=128:least={least}")]
    artifact = compile_program(exported.mlir_module(), *bounds, target=target)
    check_call(artifact, function, draw(rng, exported, {"b": 2, "s": 128}), 4, 0.3)


def test_decoding_takes_the_parts_that_a_call_needs(check):
    def function(q, k, v):
        return decode(q, k, v, jnp.full(q.shape[0], k.shape[1]))

    shapes, calls = ["b, 1, 4, 32", *["b, s, 1, 32"] * 2], [(1, 2000), (1, 100), (2, 520)]
    runs = check(function, shapes, {"b": 16, "s": 2048}, calls, "--math=fast", atol=0.05)
    long, short = (run.counters[0]["warp_instructions"] for run in runs[:2])
    assert [len(run.counters) for run in runs[:2]] == [2, 1] and 5 * short < long


@pytest.mark.parametrize("target", BOTH)
def test_copies_pad_a_dynamic_image(check, target):
    def function(image, kernel):
        return convolve(image, kernel) + 1

    bounds, calls = {"b": 4, "h": 40, "w": 40}, [(1, 1, 1), (1, 40, 3), (2, 5, 7)]
    run = check(function, ["b, h, w, 8", "3, 3, 8, 8"], bounds, calls, atol=1e-6, target=target)[0]
    assert set(kinds_of(run)) == {"dot_general"}


@pytest.mark.parametrize(("batch", "side"), [("512:divisor=8", "64"), ("4096", "77:least=77")])
def test_the_padding_of_many_small_images_is_proved(compile_program, rng, batch, side):
    exported = trace(convolve, ["b, s, s, 32", "3, 3, 32, 64"], dtype=BF16)
    bounds = f"--bound=0.0={batch}", f"--bound=0.1={side}", f"--bound=0.2={side}"
    artifact = compile_program(exported.mlir_module(), *bounds)
    sizes = {"b": 8, "s": 5} if side == "64" else {"b": 1, "s": 77}
    check_call(artifact, convolve, draw(rng, exported, sizes), 4, 1e-6)


def test_the_gradients_of_windows(check):
    def loss(image, kernel):
        sums = convolve(convolve(image, kernel, 2), kernel)
        pooled = lax.reduce_window(image, -np.inf, lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID")
        return (sums * sums).sum() + pooled.sum() + pool(image).sum()

    shapes, bounds = ["b, 2 * h, 2 * w, 2", "3, 3, 2, 2"], {"b": 3, "h": 4, "w": 4}
    calls = [(1, 1, 1), (3, 4, 4), (2, 3, 2)]
    check(jax.grad(loss, (0, 1)), shapes, bounds, calls, dtype=np.float32, atol=0.5)


def test_a_sort_that_merges_follows_its_length(check):
    calls = [(20_000,), (9_000,), (50,)]
    long, shorter, short = check(jnp.argsort, ["n"], {"n": 20_000}, calls, dtype=np.float32)
    assert 30 * short.total("warp_instructions") < long.total("warp_instructions")
    assert len(short.counters) == 1 < len(shorter.counters) == len(long.counters) - 1


def test_a_top_k_of_a_long_dynamic_line(check):
    bounds, calls = {"r": 512, "n": 30_000}, [(1, 30_000), (2, 1), (60, 1), (2, 700)]
    runs = check(lambda x: lax.top_k(x, 3), ["r, n + 2"], bounds, calls, dtype=np.float32)
    assert 5 * runs[1].total("warp_instructions") < runs[2].total("warp_instructions")


def test_a_ragged_dot_follows_its_rows(check):
    def function(x, experts):
        sizes = jnp.array([x.shape[0] // 2, 0, x.shape[0] - x.shape[0] // 2])
        return lax.ragged_dot(x, experts, sizes, preferred_element_type=np.float32) + 1

    few, many = check(function, ["m, 16", "3, 16, 8"], {"m": 4000}, [(5,), (4000,)])
    assert 5 * few.total("warp_instructions") < many.total("warp_instructions")


@pytest.mark.parametrize("target", BOTH)
@pytest.mark.parametrize("bound", [192, 768, 1000])
def test_a_ragged_dot_has_lower_tiles_for_fewer_rows(check, target, bound):
    def function(x, experts):
        rows = x.shape[0]
        sizes = jnp.array([rows // 7, rows - rows // 7 - rows // 100, rows // 100])
        return lax.ragged_dot(x, experts, sizes, preferred_element_type=np.float32)

    # The last tiles of the calls near the bound start before their rows.
    calls = [(rows,) for rows in (3, 100, bound - 17, bound - 1, bound)]
    few, *_ = check(function, ["m, 64", "3, 64, 32"], {"m": bound}, calls, target=target)
    if target == "sm_80":
        tiles, products_of_tile = 3, 64 // 16 * 32 // 8
        assert few.total("tensor_instructions") == tiles * products_of_tile


@pytest.mark.parametrize("target", BOTH)
@pytest.mark.parametrize("spec", ["nk,km->nm", "nk,mk->nm"])
def test_weights_on_the_left_of_few_columns(check, target, spec):
    def function(weights, x):
        return jnp.einsum(spec, weights, x, preferred_element_type=np.float32)

    shapes = ["528, 1024", "1024, m" if "km" in spec else "m, 1024"]
    few, _ = check(function, shapes, {"m": 80}, [(8,), (33,)], target=target)
    schedules = {each["kernel"]: each["schedule"] for each in few.artifact.report["kernels"]}
    assert schedules[few.counters[-1]["kernel"]]["tile_m"] == 16


def test_few_lines_are_sorted_by_more_lanes(check):
    few, _ = check(jnp.sort, ["m, 256"], {"m": 1100}, [(1,), (17,)], dtype=np.float32)
    lanes = {each["kernel"]: each["schedule"]["lanes"] for each in few.artifact.report["kernels"]}
    assert lanes[few.counters[0]["kernel"]] > min(lanes.values())


def test_a_result_that_is_less_than_what_others_read(check):
    def function(x):
        doubled = x * 2
        chosen = lax.cond(x.sum() > 0, lambda y: y[:, 1:], lambda y: y[:, :-1], x)
        return doubled[:, :-1], doubled.sum(1), doubled, x[:, :-1], chosen

    check(function, ["2, n"], {"n": 40}, [(1,), (2,), (9,), (10,), (40,)], dtype=np.float32)


def test_joined_rows_are_proved_at_large_bounds(check):
    def function(*parts):
        return jnp.concatenate(parts, -1)

    check(function, ["b, s, 768"] * 3, {"b": 64, "s": 4096}, [(1, 1), (2, 5)])


@pytest.mark.parametrize("target", BOTH)
def test_queries_keys_and_values_share_a_launch(check, target):
    def project(x, *weights):
        return [matmul(x, each.T) for each in weights]

    shapes = ["m, 128", "256, 128", "64, 128", "64, 128"]
    runs = check(project, shapes, {"m": 300}, [(1,), (20,), (300,)], target=target)
    assert [len(run.counters) for run in runs] == [1, 1, 1]


def test_works_of_any_sizes_share_a_launch(check):
    def function(x, y, z, w):
        return x * 2, y.T + 1, z - 1, w.sum(1), jnp.cumsum(z)

    shapes = ["a - 1", "b - 1, 40", "77", "c - 1, 24"]
    calls = [(1, 1, 1), (3000, 1, 9), (1, 70, 1), (2, 2, 2), (1030, 41, 300)]
    runs = check(function, shapes, {"a": 3000, "b": 70, "c": 300}, calls, dtype=np.float32)
    assert all(len(run.counters) == 1 for run in runs)


def test_sizes_that_would_overflow_the_parameters_start_another_launch(check):
    def function(*arrays):
        return [each[1:].T + number for number, each in enumerate(arrays)]

    shapes = [f"a + {number}, b + {number % 3}" for number in range(90)]
    (run,) = check(function, shapes, {"a": 20, "b": 5}, [(3, 2)], dtype=np.float32)
    assert 1 < len(run.counters) < 20


@pytest.mark.parametrize("target", BOTH)
@pytest.mark.parametrize("own", ["", ":i8"])
def test_odd_rows_of_dynamic_tensors(check, target, own):
    def function(x, y, z):
        return matmul(x, y), matmul(x.swapaxes(0, 1), y), matmul(z, z.T)

    shapes = [f"b, s, 43{own}", f"43, 37{own}", f"33, s{own}"]
    check(function, shapes, {"b": 3, "s": 70}, [(1, 1), (3, 70), (2, 33), (3, 19)], target=target)


@pytest.mark.parametrize("scale", [None, 0.5])
def test_a_dynamic_cache_of_bytes_is_copied(check, scale):
    def function(q, k, v):
        k, v = (x.astype(BF16) if scale is None else (x.astype(BF16) + 1) * scale for x in (k, v))
        return attend(q, k, v)

    shapes, calls = ["b, 1, 4, 64", *["b, s, 1, 64:f8"] * 2], [(1, 1), (1, 200), (2, 37)]
    run = check(function, shapes, {"b": 2, "s": 200}, calls, "--math=fast", atol=0.05)[0]
    assert "st.shared" not in run.artifact.ptx


@pytest.mark.parametrize("target", BOTH)
def test_a_query_past_the_last_key_may_see_only_the_fill(check, target):
    """A window lets each query see its own key, but here there may be fewer keys."""

    def attention(q, k, v):
        near = abs(jnp.arange(q.shape[1])[:, None] - jnp.arange(k.shape[1])) < 4
        return attend(q / 8, k, v, lambda scores: jax.nn.softmax(jnp.where(near, scores, -1e9)))

    shapes = ["1, t, 1, 32", "1, s, 1, 32", "1, s, 1, 32", "1, t, 1, 32"]
    bounds, calls = {"t": 256, "s": 256}, [(256, 5), (5, 256), (200, 70)]
    function = with_gradients(attention)
    check(function, shapes, bounds, calls, "--math=fast", atol=0.3, target=target)


@pytest.mark.parametrize("target", BOTH)
@pytest.mark.parametrize("form", ["columns", "twins", "few_columns", "fp8", "turned"])
def test_narrow_weights_across_k(check, target, form):
    def multiply(x, packed, scales):
        fields = jnp.stack([packed & 15, (packed >> 4) & 15], -1).reshape(scales.shape[0], 32, -1)
        weights = (fields.astype(BF16) - 8) * scales[:, None]
        return matmul(x, weights.reshape(x.shape[1], -1))

    def twins(x, *weights):
        return jnp.clip(multiply(x, *weights[:2]), -1, 1) * multiply(x, *weights[2:])

    function, shapes = {
        "columns": (multiply, ["m, 128", "128, n:i8", "4, 2*n"]),
        "twins": (twins, ["m, 32*n", *["32*n, 64:i8", "n, 128"] * 2]),
        "few_columns": (lambda x, w: matmul(w.astype(BF16), x.T), ["m, 576", "20*n, 576:i8"]),
        "fp8": (matmul, ["m, 16*n:f8", "16*n, 80:f8"]),
        "turned": (matmul, ["200*m, 32*n:i8", "32*n, 640:i8"]),
    }[form]
    check(function, shapes, {"m": 20, "n": 48}, [(1, 1), (3, 48), (2, 17)], target=target)


@pytest.mark.parametrize("reverse", [False, True])
def test_a_sole_dynamic_line_is_scanned_in_vectors(check, reverse):
    def function(x):
        return lax.cumsum(x, reverse=reverse), lax.cummax(x, reverse=reverse)

    calls = [(size,) for size in (1, 2, 4, 5, 130, 70_003)]
    check(function, ["n"], {"n": 1 << 18}, calls, dtype=np.float32)


@pytest.mark.parametrize("dtype", [np.float32, BF16])
def test_a_held_row_takes_the_pieces_of_its_length(check, dtype):
    """Between two variants, each number of whole parts, and each side of a part's end."""

    def function(x):
        shifted = x - x.max(1, keepdims=True)
        return shifted + (shifted < 0).sum(1, keepdims=True).astype(dtype) % 3

    calls = [(length,) for length in (*range(257, 512, 31), 288, 289, 511, 512)]
    runs = check(function, ["5, n"], {"n": 512}, calls, dtype=dtype)
    assert set(kinds_of(runs[0])) == {"row_pipeline"}
    assert 1.2 * runs[0].total("warp_instructions") < runs[-2].total("warp_instructions")


def test_a_long_dynamic_line_keeps_its_order(check):
    calls = [(length,) for length in (1, 511, 512, 513, 1500, 6000)]
    check(lambda x: x.argmax(1), ["3, n"], {"n": 6000}, calls, dtype=np.float32)


@pytest.mark.parametrize("target", BOTH)
def test_a_split_dot_has_tiles_for_few_rows(check, target):
    def function(x, weights):
        return matmul(x, weights.T)

    shapes = ["m, 4096", "256, 4096"]
    few, many = check(function, shapes, {"m": 128}, [(2,), (128,)], target=target)
    assert any(work["schedule"].get("atomic") for work in works_of(many.artifact))
    assert few.total("warp_instructions") < many.total("warp_instructions") / 2


def test_rows_that_a_slice_shortens_have_variants(check):
    def function(x, weights):
        return matmul(x, weights)[:, :-1] + 1

    shapes, calls = ["b, s, 64", "64, 512"], [(1, 1), (1, 2), (3, 40)]
    runs = check(function, shapes, {"b": 16, "s": 2048}, calls)
    assert runs[1].counters[0]["kernel"] != works_of(runs[1].artifact)[-1]["kernel"]


@pytest.mark.parametrize("rows", [128, 512])
def test_a_division_by_a_size_is_exact_at_its_bounds(compile_program, rows):
    """With the fewer rows, a dividend times a divisor stays just below 2^31."""
    exported = trace(lambda x: jnp.arange(x.shape[0])[:, None] + x, ["r, c"], dtype=np.int32)
    artifact = compile_program(exported.mlir_module(), f"--bound=0.0={rows}", "--bound=0.1=4095")
    for columns in (1, 4091, 4093, 4095):
        (numbers,) = artifact.run(np.zeros((rows, columns), np.int32)).results
        assert (numbers == np.arange(rows)[:, None]).all()


def test_rows_whose_variant_leaves_their_sizes_one_value(check):
    def function(x):
        return x - x.max((1, 2, 3, 4), keepdims=True)

    calls = [(1, 1), (1, 2), (5, 16)]
    check(function, ["3, 16, a, 2, b + 1"], {"a": 5, "b": 16}, calls, dtype=np.float32)


def test_rows_that_every_call_has_are_proved(check):
    def function(x, y):
        return jnp.einsum("akb,kn->abn", x, y, preferred_element_type=np.float32).astype(BF16)

    check(function, ["a + 1, k, a + 1", "k, 99"], {"a": 3, "k": 70}, [(1, 1), (3, 70)])


def test_the_end_of_a_first_row_is_proved(check):
    def function(x, weights):
        return matmul(x.T, x * weights[0])

    check(function, ["n, m", "m, m"], {"n": 100, "m": 8}, [(1, 1), (100, 8), (33, 7)])


def count_sectors(run):
    return run.total("global_load_sectors") + run.total("global_store_sectors")


@pytest.mark.parametrize("shape", ["2, 3, h, w", "2, h, w, 8"])
def test_an_image_is_held_while_it_is_normalized(check, shape):
    axes = (2, 3) if shape.endswith("w") else (1, 2)

    def function(x):
        shifted = x - x.max(axes, keepdims=True)
        return shifted + (shifted < 0).sum(axes, keepdims=True)

    calls = [(1, 1), (5, 7), (33, 31), (64, 64), (16, 12)]
    run = check(function, [shape], {"h": 64, "w": 64}, calls, dtype=np.float32)[-1]
    assert count_sectors(run) < 2.5 * run.results[0].nbytes / 32


def test_what_follows_from_sizes_alone_takes_no_launch(compile_program, rng):
    def function(image, kernel):
        twice = convolve(convolve(image, kernel).astype(BF16) % 3, kernel)
        return pool(twice.astype(np.float32))

    bounds = {"b": 32, "h": 128, "w": 128}
    exported = trace(function, ["b, h, w, 32", "3, 3, 32, 32"], dtype=BF16)
    artifact = compile_program(exported.mlir_module(), *list_bounds(exported, bounds))
    assert all(work["inputs"] for work in works_of(artifact))
    check_call(artifact, function, draw(rng, exported, {"b": 2, "h": 5, "w": 6}))


@pytest.mark.parametrize("target", BOTH)
def test_a_prologue_and_an_epilogue_load_vectors(check, target):
    def function(x, scales, weights, residual):
        return matmul(x * scales, weights.T).astype(BF16) + residual

    shapes, calls = ["32, k", "k", "n, k", "32, n"], [(1, 1), (71, 33), (68, 36), (64, 64)]
    odd, _, aligned = check(function, shapes, {"k": 80, "n": 80}, calls, target=target)[1:]
    assert 2 * aligned.total("global_load_sectors") < odd.total("global_load_sectors")


@pytest.mark.parametrize(
    ("function", "shape"),
    [
        (lambda x: x[:, ::-1], "r, c"),
        (lambda x: jnp.concatenate([x, x + 1], 1), "r, c"),
        (lambda x: x[:, : x.shape[1] // 2] - x[:, x.shape[1] // 2 :], "r, 2*c"),
        (lambda x: jnp.roll(x, 8, 1), "r, c"),
    ],
    ids=["reverse", "concatenate", "halves", "roll"],
)
def test_rows_that_a_size_shifts_move_in_vectors(check, function, shape):
    calls = [(1, 1), (3, 63), (3, 66), (3, 68), (8, 256)]
    run = check(function, [shape], {"r": 8, "c": 256}, calls)[-1]
    assert count_sectors(run) <= 2 * 2 * 8 * 256 * 2 / 32


def test_a_gather_that_a_size_shifts_still_clamps(check):
    def function(x):
        return jnp.take(x, jnp.arange(2 * x.shape[1]) + x.shape[1] - 12, 1, mode="clip")

    check(function, ["2, c"], {"c": 64}, [(1,), (4,), (8,), (64,)], dtype=np.float32)


def test_aligned_bytes_are_copied_by_tma(check):
    def function(x, y):
        return matmul(x, y.T)

    calls = [(8,), (24,), (128,)]
    run = check(function, ["128, k:i8"] * 2, {"k": 256}, calls, target="sm_90a")[-1]
    launch = next(
        each
        for each in run.artifact.plan["launches"]
        if each["kernel"] == run.counters[0]["kernel"]
    )
    assert sum("tensor_map" in each for each in launch["arguments"]) >= 2


def test_a_batch_of_single_tiles_with_a_deep_ring_is_proved(compile_program, rng):
    exported = trace(matmul, ["b, s, d", "b, d, 64"], dtype=BF16)
    bounds = list_bounds(exported, {"b": 16, "s": 16, "d": 1024})
    artifact = compile_program(exported.mlir_module(), *bounds, target="sm_90a")
    check_call(artifact, matmul, draw(rng, exported, {"b": 2, "s": 15, "d": 132}))


def test_a_variant_of_no_lines_is_left_out(check):
    def function(x):
        return x[..., 1:].min((0, 1))

    check(function, ["33, a, a"], {"a": 9}, [(1,), (2,), (9,)], dtype=np.float32)


@pytest.mark.parametrize("fusion", ["require", "off"])
def test_attention_to_no_keys_gives_zeros(check, fusion):
    def function(q, k, v, bias):
        return attend(q, k, v, lambda scores: jax.nn.softmax(scores + bias))

    shapes = ["1, 3, 2, 32", *["1, s - 1, 2, 32"] * 2, "3, s - 1"]
    flags = "--math=fast", f"--fuse-attention={fusion}"
    check(function, shapes, {"s": 1025}, [(1,), (2,)], *flags, atol=0.05)


def test_a_line_of_two_symbols_may_be_empty(check):
    def function(x):
        return x + x.sum((1, 2), keepdims=True)

    calls = [(1, 1), (1, 9), (9, 1), (6, 8)]
    check(function, ["4, h - 1, w - 1"], {"h": 20, "w": 20}, calls, dtype=np.float32)
