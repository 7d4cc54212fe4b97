"""accy-run and Python take dynamic sizes from the arrays. Most tests need no compiler."""

import json
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import accy
from benchmarks import harness

BY_HAND = harness.ROOT / "test/artifacts/by_hand"
SOURCE = harness.ROOT / "test/artifacts/format_2/symbols.txt"


def count(n):
    return np.arange(n, dtype=np.int32)


@pytest.fixture(scope="module")
def exe():
    return accy.load(BY_HAND)


def run_tool(folder, *inputs):
    flags = [f"--input={each}" for each in inputs]
    harness.call("accy-run", BY_HAND, *flags, "--device=sim", f"--output-dir={folder}")
    return [np.load(folder / f"out{index}.npy") for index in range(2)]


@pytest.mark.parametrize(("n", "m"), [(0, 2), (4, 50), (5, 2), (33, 4), (100, 20)])
def test_sizes_come_from_the_arrays(exe, n, m):
    x, y = count(n), count(n + m)
    for results in (exe(x, y, -5), harness.Artifact(BY_HAND).run(x, y, np.int32(-5)).results):
        assert_array_equal(results[0], x - 4, strict=True)
        assert_array_equal(results[1], y + m, strict=True)


@pytest.mark.parametrize(
    ("n", "total", "k", "message"),
    [
        (101, 103, 0, r"dimension 0 of argument 0 \('x'\) is 101, past its bound of 100"),
        (4, 7, 0, r"argument 1 \('y'\) is 7, not a multiple of 2"),
        (4, 6, 1001, r"argument 2 \('k'\) is 1001, past its bound of 1000"),
        (100, 130, 0, r"n \+ m is at most 120, where dimension 0 of argument 0"),
    ],
)
def test_wrong_sizes_are_refused(exe, n, total, k, message):
    with pytest.raises(ValueError, match=message):
        exe(count(n), count(total), k)
    with pytest.raises(harness.ToolError, match="error: .*" + message):
        harness.Artifact(BY_HAND).run(count(n), count(total), np.int32(k))


def test_wrong_kinds_of_argument_are_refused(exe):
    x, y = count(3), count(5)
    with pytest.raises(TypeError, match=r"argument 2 .* takes an integer, not a float"):
        exe(x, y, 1.5)
    with pytest.raises(ValueError, match=r"argument 2 .* bound"):
        exe(x, y, 2**70)
    with pytest.raises(ValueError, match=r"argument 2 .* is not given"):
        exe(x, y, None)
    with pytest.raises(ValueError, match=r"argument 0 .* has rank 1, not 2"):
        exe(x[None], y, 1)
    with pytest.raises(TypeError, match=r"argument 0 .* not float32"):
        exe(np.float32(x), y, 1)
    for wrong in ([0, 1, 2], (3,)):
        with pytest.raises(TypeError, match=r"argument 0 .* not a NumPy or DLPack array"):
            exe(wrong, y, 1)
    with pytest.raises(ValueError, match=r"out\[1\] is a tensor<5xi32>"):
        exe(x, y, 1, out=[None, count(7)])


def test_any_array_and_any_integer(exe):
    class OnlyDlpack:
        __dlpack__, __dlpack_device__ = count(3).__dlpack__, count(3).__dlpack_device__

    out = np.zeros(10, np.int32)
    for k in (np.int64(2), np.array(2, np.int32)):
        first, _ = exe(OnlyDlpack(), count(10)[::2], k, out=[None, out[::2]])
        assert first.tolist() == [3, 4, 5]
    assert out[::2].tolist() == [2, 4, 6, 8, 10]


def test_is_shown_saved_and_pickled(exe, tmp_path):
    assert "(tensor<?xi32>, tensor<?xi32>, k: i32) -> (tensor<?xi32>," in repr(exe)
    exe.save(tmp_path / "saved")
    for copy in (accy.load(tmp_path / "saved"), pickle.loads(pickle.dumps(exe))):
        assert copy(count(1), count(3), 1)[0].tolist() == [2]


def test_random_inputs_have_typical_sizes_unless_others_fix_them(tmp_path):
    assert [len(each) for each in run_tool(tmp_path, *["random"] * 3)] == [40, 48]
    np.save(tmp_path / "x.npy", count(3))
    first, second = run_tool(tmp_path, tmp_path / "x.npy", "random", "random")
    assert (first.tolist(), len(second)) == ([4, 5, 6], 11)
    first, second = run_tool(tmp_path, tmp_path / "x.npy", "random:9", -1)
    assert (first.tolist(), len(second)) == ([0, 1, 2], 9)
    with pytest.raises(harness.ToolError, match="needs a shape"):
        run_tool(tmp_path, "random:3x", "random", "random")


def test_a_profile_is_of_the_launches_that_run(exe, tmp_path):
    assert len(exe.profile().launches) == len(exe.profile(count(3), None, 7).launches) == 3
    empty = exe.profile((0,), None, None)
    flags = ["--input=random:0", "--input=random", "--input=random"]
    harness.call("accy-run", BY_HAND, *flags, f"--profile={tmp_path / 'profile.json'}")
    launches = json.loads((tmp_path / "profile.json").read_bytes())["launches"]
    assert len(launches) == len(empty.launches) == 1


def test_builds_share_the_larger_arena_at_each_size(tmp_path):
    """How a sum is split depends on the number of multiprocessors."""
    (tmp_path / "sum.mlir").write_text("""
    #rows = #accy.size<symbol("rows", bound = 1048576, typical = 262144)>
    #columns = #accy.size<symbol("columns", bound = 16, typical = 4)>
    func.func @main(%x: tensor<262144x4xf32> {accy.shape = [#rows, #columns]}) -> tensor<4xf32> {
      %zero = accy.constant dense<0.0> : tensor<f32>
      %r = accy.reduce %x init %zero dims = [0] : tensor<262144x4xf32> -> tensor<4xf32> with add
      return %r : tensor<4xf32>
    }""")
    artifact = harness.compile_file(
        tmp_path / "sum.mlir", tmp_path / "both", "--target=sm_90a", target="sm_86"
    )
    assert "max" in artifact.plan["arena_bytes_at_launch"]
    x = np.float32(count(9000).reshape(-1, 3) % 5)
    for target in ("sm_86", "sm_90a"):
        assert_array_equal(artifact.run(x, flags=[f"--target={target}"]).results[0], x.sum(0))


@pytest.mark.filterwarnings("ignore:accy.tune has no GPU")
@pytest.mark.filterwarnings("error:.*stale")
def test_a_symbolic_program_is_tuned_at_its_typical_sizes(tmp_path):
    tuning = accy.tune(SOURCE, tmp_path / "tuning.json", "sm_80", device="sim", candidates=2)
    assert [len(work["trials"]) for work in tuning["works"]] == [2, 2]
    tuned = accy.compile(SOURCE, "sm_80", tuning=tmp_path / "tuning.json")
    best = tuning["works"][0]["trials"][0]["predicted_seconds"]
    assert tuned.profile().launches[0]["microseconds"] == pytest.approx(best * 1e6, rel=0.05)


@pytest.mark.filterwarnings("ignore:accy.tune has no GPU")
@pytest.mark.filterwarnings("error:.*stale")
def test_tuning_and_reports_go_by_the_typical_size_of_a_bound(tmp_path):
    program = """func.func @main(%x: tensor<?x64xf32>) -> tensor<?x64xf32> {
      %y = stablehlo.tanh %x : tensor<?x64xf32>
      return %y : tensor<?x64xf32>
    }"""
    bounds, path = {"0.0": "128:typical=32"}, tmp_path / "tuning.json"
    (work,) = accy.tune(program, path, "sm_80", bounds=bounds, device="sim")["works"]
    (kernel,) = accy.compile(program, "sm_80", bounds=bounds, tuning=path).report["kernels"]
    assert kernel["schedule"] == work["schedule"]
    assert (kernel["flops"], kernel["bytes"]) == (32 * 64, 2 * 32 * 64 * 4)
