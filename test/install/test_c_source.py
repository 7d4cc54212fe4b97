"""Compiles what --emit=c writes, and runs it on a libcuda that is the simulator."""

import os
import re
import subprocess
import sys

import numpy as np
import pytest

from benchmarks.harness import BIN, ROOT, attempt, call, find_tool

DRIVER = BIN.parent / "unittests/fake-cuda"
CACHE = (BIN.parent / "CMakeCache.txt").read_text()
CUDA_INCLUDE, COMPILER = (
    re.search(rf"^{name}:\w+=(.*)", CACHE, re.M)[1]
    for name in ("ACCY_CUDA_INCLUDE_DIR", "CMAKE_C_COMPILER")
)
FLAGS = ["-std=c11", "-Wall", "-Wextra", "-Werror", "-trigraphs", f"-isystem{CUDA_INCLUDE}"]
ODD = r"*/ \22??/\0A %s 7\C3\A9\5C"
PROGRAM = f"""
!m = tensor<256x64xf16>
!r = tensor<256x256xf32>
func.func @"gram {ODD}"(%a: !m {{accy.name = "int"}}, %b: !m {{accy.name = "{ODD}int"}})
    -> (!r {{accy.name = "{ODD}"}}) {{
  %r = accy.dot_general %a, %b contract = [1] x [1] : !m, !m -> !r
  %c = accy.constant dense<{[float(n) for n in range(256)]}> : tensor<256xf32>
  %wide = accy.broadcast_in_dim %c dims = [1] : tensor<256xf32> -> !r
  %sum = accy.add %r, %wide : !r
  return %sum : !r
}}
func.func @positive(%x: tensor<i32>) -> tensor<i32> {{
  %value = tensor.extract %x[] : tensor<i32>
  %zero = arith.constant 0 : i32
  %holds = arith.cmpi sgt, %value, %zero : i32
  cf.assert %holds, "not positive"
  return %x : tensor<i32>
}}
""" + (ROOT / "test/artifacts/format_2/steps.txt").read_text().replace("@main", "@load")
MAIN = r"""
#include "2 models.h"
#include <stdio.h>
#define CHECK(call) if ((call) != CUDA_SUCCESS) return __LINE__
static uint16_t halves[256 * 64];
static float sums[256 * 256];
int main(void) {
  CUcontext context;
  CUdeviceptr pool;
  model_2_models_module *module;
  CHECK(cuInit(0));
  CHECK(cuDevicePrimaryCtxRetain(&context, 0));
  CHECK(cuCtxPushCurrent(context));
  CHECK(model_2_models_load(0, &module));
  CHECK(cuMemAlloc(&pool, 1 << 20));
  char *base = (char *)pool, *out = base + (1 << 16), *arena = base + (1 << 19);
  CHECK(fread(halves, sizeof halves, 1, stdin) - 1);
  CHECK(cuMemcpyHtoDAsync(pool, halves, sizeof halves, NULL));
  if (model_2_models_gram_s_7(module, (uint16_t *)(base + 2), (uint16_t *)base, (float *)out, arena,
                              NULL) != CUDA_ERROR_INVALID_VALUE) return __LINE__;
  CHECK(model_2_models_gram_s_7(module, (uint16_t *)base, (uint16_t *)base, (float *)out, arena,
                                NULL));
  CHECK(cuMemcpyDtoHAsync(sums, (CUdeviceptr)out, sizeof sums, NULL));
  int32_t values[5] = {1, 2, 3, 4, 1};
  CHECK(cuMemcpyHtoDAsync(pool, values, sizeof values, NULL));
  CHECK(model_2_models_load_2(module, (int32_t *)base, (int32_t *)(base + 16), (int32_t *)out,
                              arena, NULL));
  CHECK(model_2_models_positive(module, (int32_t *)base, arena, NULL));
  CHECK(model_2_models_positive(module, (int32_t *)out, arena, NULL) - CUDA_ERROR_ASSERT);
  CHECK(cuMemcpyDtoHAsync(values, (CUdeviceptr)out, 16, NULL));
  CHECK(cuStreamSynchronize(NULL));
  fwrite(sums, sizeof sums, 1, stdout);
  fwrite(values, 16, 1, stdout);
  model_2_models_unload(module);
}
"""
SYMBOLIC_MAIN = r"""
#include "sized.h"
#include <stdio.h>
#define CHECK(call) if ((call) != CUDA_SUCCESS) return __LINE__
#define REFUSED(call) if ((call) != CUDA_ERROR_INVALID_VALUE) return __LINE__
static uint16_t halves[72 * 72];
static float sums[72 * 64];
int main(void) {
  CUcontext context;
  CUdeviceptr in, out, arena;
  sized_module *module;
  sized_main_sizes sizes;
  CHECK(cuInit(0));
  CHECK(cuDevicePrimaryCtxRetain(&context, 0));
  CHECK(cuCtxPushCurrent(context));
  CHECK(sized_load(0, &module));
  CHECK(fread(halves, sizeof halves, 1, stdin) - 1);
  CHECK(cuMemAlloc(&in, sizeof halves));
  CHECK(cuMemcpyHtoDAsync(in, halves, sizeof halves, NULL));
  REFUSED(sized_main_get_sizes(8193, 8, 0, &sizes));
  REFUSED(sized_main_get_sizes(4, 12, 0, &sizes));
  REFUSED(sized_main_get_sizes(4, 8, -5, &sizes));
  REFUSED(sized_main(module, 4, 8, 0, (uint16_t *)in, (uint16_t *)in, NULL, NULL, NULL));
  CHECK(sized_main(module, 0, 8, 0, NULL, (uint16_t *)in, NULL, NULL, NULL));
  for (int m = 3, k = 72; m < 72; m += 67, k -= 64) {
    CHECK(sized_main_get_sizes(m, k, -2, &sizes));
    CHECK(sizes.out0.shape[0] - m);
    CHECK(cuMemAlloc(&out, (size_t)sizes.out0.bytes));
    CHECK(cuMemAlloc(&arena, (size_t)sizes.arena_bytes));
    CHECK(sized_main(module, m, k, -2, (uint16_t *)in, (uint16_t *)in, (float *)out, (void *)arena,
                     NULL));
    CHECK(cuMemcpyDtoHAsync(sums, out, (size_t)sizes.out0.bytes, NULL));
    CHECK(cuStreamSynchronize(NULL));
    fwrite(sums, (size_t)sizes.out0.bytes, 1, stdout);
  }
}
"""
# Steps the Fibonacci numbers n times.
LOOP = """
#n = #accy.size<symbol("n", bound = 9, least = -9)>
!i = tensor<i32>
!v = tensor<2xi32>
func.func @main(%n: !i {accy.value = #n}) -> !v {
  %zero = accy.constant dense<0> : !i
  %first = accy.constant dense<[1, 0]> : !v
  %r:2 = accy.loop ins(%n : !i) carries(%zero, %first : !i, !v) while (%end: !i, %i: !i, %x: !v) {
    %more = accy.compare lt %i, %end : !i
    accy.yield %more : tensor<i1>
  } do (%end: !i, %i: !i, %x: !v) {
    %one = accy.constant dense<1> : !i
    %next = accy.add %i, %one : !i
    %step = accy.constant dense<[[1, 1], [1, 0]]> : tensor<2x2xi32>
    %y = accy.dot_general %step, %x contract = [1] x [0] : tensor<2x2xi32>, !v -> !v
    accy.yield %next, %y : !i, !v
  }
  return %r#1 : !v
}
"""
LOOP_MAIN = r"""
#include "loop.h"
#include <stdio.h>
#define CHECK(call) if ((call) != CUDA_SUCCESS) return __LINE__
int main(void) {
  CUcontext context;
  CUdeviceptr pool;
  loop_module *module;
  CHECK(cuInit(0));
  CHECK(cuDevicePrimaryCtxRetain(&context, 0));
  CHECK(cuCtxPushCurrent(context));
  CHECK(loop_load(0, &module));
  CHECK(cuMemAlloc(&pool, 4096));
  for (int32_t n = -3, number; n <= 6; n += 3) {
    CHECK(loop_main(module, n, (int32_t *)pool, (char *)pool + 256, NULL));
    CHECK(cuMemcpyDtoHAsync(&number, pool, sizeof number, NULL));
    CHECK(cuStreamSynchronize(NULL));
    printf("%d\n", number);
  }
}
"""


@pytest.fixture(autouse=True)
def driver(monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(DRIVER))


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    folder = tmp_path_factory.mktemp("c")
    (folder / "program.mlir").write_text(PROGRAM)
    (folder / "main.c").write_text(MAIN)
    entries = ['--entry=gram */ "??/\n %s 7é\\', "--entry=load", "--entry=positive"]
    flags = ["--target=sm_86", "--target=sm_90a", f"--ptxas={find_tool('ptxas')}", "--emit=c"]
    call("accy-compile", folder / "program.mlir", *entries, *flags, "-o", folder / "2 models.c")
    files = "main.c", "2 models.c", DRIVER / "libcuda.so.1"
    subprocess.run([COMPILER, *FLAGS, *files, "-o", "main"], cwd=folder, check=True)
    return folder / "main"


@pytest.mark.parametrize("gpu", ["86", "90:3", "120"])
def test_entries_with_odd_names_on_each_gpu(program, gpu):
    a = np.random.default_rng(0).integers(-3, 4, (256, 64)).astype(np.float16)
    settings = os.environ | {"ACCY_FAKE_GPUS": gpu}
    done = subprocess.run(program, input=a.tobytes(), env=settings, capture_output=True, check=True)
    sums = np.frombuffer(done.stdout[:-16], np.float32).reshape(256, 256)
    np.testing.assert_array_equal(sums, np.float32(a) @ np.float32(a).T + np.arange(256))
    assert np.frombuffer(done.stdout[-16:], np.int32).tolist() == [-335, -350, -365, -380]
    assert "cuTensorMapEncodeTiled" in program.with_name("2 models.c").read_text()


def test_a_gpu_with_no_build_is_refused(program):
    done = subprocess.run(program, env=os.environ | {"ACCY_FAKE_GPUS": "80"}, check=False)
    assert "_load(0" in MAIN.splitlines()[done.returncode - 1]


def test_a_symbolic_entry_takes_its_sizes(tmp_path):
    source = ROOT / "test/artifacts/format_2/symbols.txt"
    flags = ["--target=sm_80", "--target=sm_90a", "--emit=c"]
    call("accy-compile", source, *flags, "-o", tmp_path / "sized")
    (tmp_path / "main.c").write_text(SYMBOLIC_MAIN)
    files = "main.c", "sized.c", DRIVER / "libcuda.so.1"
    subprocess.run([COMPILER, *FLAGS, *files, "-o", "main"], cwd=tmp_path, check=True)
    x = np.random.default_rng(0).integers(-3, 4, 72 * 72).astype(np.float32)
    expected = [
        (x[: m * k].reshape(m, k) @ x[: k * 64].reshape(k, 64)).cumsum(1) - 2
        for m, k in [(3, 72), (70, 8)]
    ]
    for gpu in ("80", "90"):
        settings = os.environ | {"ACCY_FAKE_GPUS": gpu}
        printed = subprocess.check_output(
            tmp_path / "main", input=np.float16(x).tobytes(), env=settings
        )
        np.testing.assert_array_equal(
            np.frombuffer(printed, np.float32), np.concatenate(expected, None)
        )


def test_a_loop_takes_its_count_from_a_size(tmp_path):
    (tmp_path / "loop.mlir").write_text(LOOP)
    call(
        "accy-compile",
        tmp_path / "loop.mlir",
        "--target=sm_86",
        "--emit=c",
        "-o",
        tmp_path / "loop",
    )
    (tmp_path / "main.c").write_text(LOOP_MAIN)
    files = "main.c", "loop.c", DRIVER / "libcuda.so.1"
    subprocess.run([COMPILER, *FLAGS, *files, "-o", "main"], cwd=tmp_path, check=True)
    assert subprocess.check_output(tmp_path / "main").split() == [b"1", b"1", b"3", b"13"]
    assert "cuMemcpyDtoH" not in (tmp_path / "loop.c").read_text()


def test_nothing_is_half_written(tmp_path):
    (tmp_path / "model.c").mkdir()
    source, flags = ROOT / "examples/dense_layer.mlir", ["--target=sm_80", "--emit=c"]
    assert "model.c" in attempt("accy-compile", source, *flags, "-o", tmp_path / "model").stderr
    assert [each.name for each in tmp_path.iterdir()] == ["model.c"]
    assert "needs -o NAME" in attempt("accy-compile", source, *flags).stderr


def test_the_pages_exported_model_runs_with_no_python(tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    (tmp_path / "libcuda.so").symlink_to(DRIVER / "libcuda.so.1")
    (tmp_path / "cc").symlink_to(subprocess.getoutput(f"command -v {COMPILER}"))
    page = (ROOT / "docs/embedding.md").read_text()
    commands = re.search(r"```sh\n(python examples/standalone.*?)```", page, re.S)[1]
    path = [str(tmp_path), str(BIN), os.path.dirname(sys.executable), os.environ["PATH"]]
    settings = {
        "PATH": os.pathsep.join(path),
        "PYTHONPATH": str(BIN.parent / "python"),
        "CPATH": CUDA_INCLUDE,
        "LIBRARY_PATH": str(tmp_path),
        "LD_LIBRARY_PATH": str(tmp_path),
    }
    printed = subprocess.check_output(
        ["bash", "-ec", commands], cwd=tmp_path, env=os.environ | settings, text=True
    )
    eager, ours = np.loadtxt(printed.splitlines())
    np.testing.assert_allclose(ours, eager, atol=2e-3)
