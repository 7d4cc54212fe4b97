"""The timing model, on kernels that are each bound by one thing."""

import numpy as np
import pytest
from sim_kernels import make_kernel

from benchmarks import harness
from benchmarks import microkernels as micro
from benchmarks.ptx_launch import Zeros, predict

# The multiprocessors, the bytes a microsecond, and mma.sync's flops a microsecond.
GPUS = {
    "sm_80": (108, 2039e3, 312e6),
    "sm_86": (82, 936e3, 71e6),
    "sm_87": (16, 205e3, 43e6),
    "sm_89": (128, 1008e3, 165e6),
    "sm_90a": (132, 3350e3, 0.629 * 989e6),
    "sm_100": (148, 7700e3, 562e6),
    "sm_103": (148, 7700e3, 562e6),
    "sm_120": (170, 1792e3, 209e6),
    "sm_121": (48, 273e3, 125e6),
}


def time(kernel, target="sm_80", *flags):
    return kernel.predict(target, *flags)["microseconds"]


@pytest.mark.parametrize(
    ("bound", "kernel"),
    [
        ("tensor cores", micro.mma(216, 512)),
        ("DRAM", micro.copy(2**24)),
        ("L2", micro.read_again(864, 32)),
        ("shared memory", micro.read_shared(432, 256)),
        ("issue", micro.multiply_add(864, 256)),
        ("latency", micro.chase(108, 64)),
        ("too few blocks", micro.mma(8, 512)),
        ("launch", micro.copy(4096)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_names_the_bound(bound, kernel):
    assert kernel.predict("sm_80")["bound"] == bound


@pytest.mark.parametrize("target", GPUS)
def test_each_gpu_nears_its_data_sheet(target):
    multiprocessors, bandwidth, flops = GPUS[target]
    least = 16 * 2**26 / bandwidth
    # A copy of 8 bytes a thread has too little under way to fill the fastest memories.
    assert least < time(micro.copy(2**26, 512), target) < least * (1.5 if bandwidth < 4e6 else 3)
    least = 2 * multiprocessors * 8 * 1024 * 8 * 4096 / flops
    assert least < 1.01 * time(micro.mma(2 * multiprocessors, 1024), target) < 1.1 * least


def test_wgmma_reaches_the_peak():
    launch = micro.wgmma(132, 512).predict("sm_90a")
    assert launch["bound"] == "tensor cores"
    assert 0.95 < launch["fraction_of_roofline"] <= 1


def test_scattered_reads_move_whole_granules():
    dense, scattered = (micro.copy(2**22, stride=each).predict("sm_80") for each in (1, 16))
    assert dense["bytes"]["dram"] == pytest.approx(2**22 * (8 + 8), rel=0.01)
    assert scattered["bytes"]["dram"] == pytest.approx(2**22 * (64 + 8), rel=0.01)
    assert scattered["bytes"]["l2"] == pytest.approx(2**22 * (32 + 8), rel=0.01)
    assert scattered["microseconds"] > 4 * dense["microseconds"]


def test_blocks_that_read_the_same_share_one_fetch():
    launch = micro.read_again(864, 32).predict("sm_80")
    assert launch["bytes"]["dram"] == pytest.approx(32 * 16384 + 864 * 1024, rel=0.05)


def test_bank_conflicts_take_their_turns():
    free, conflicting = (time(micro.read_shared(432, 512, stride)) for stride in (1, 8))
    assert 7 < conflicting / free < 8


def test_one_block_too_many_costs_a_wave():
    assert 1.8 < time(micro.mma(109, 1024)) / time(micro.mma(108, 1024)) < 2


def test_spills_cost_time():
    roomy, tight = (micro.multiply_add(432, 64, 64, most).predict("sm_80") for most in (0, 32))
    assert roomy["spilled_bytes"] == 0 < tight["spilled_bytes"]
    assert tight["microseconds"] > 2 * roomy["microseconds"]


def test_the_worst_line_is_the_one_that_waits():
    kernel = micro.chase(108, 64)
    launch = kernel.predict("sm_80")
    stall = launch["stalls"][0]
    assert stall["cause"] == next(iter(launch["waits"])) == "global memory"
    assert stall["share"] > 0.9
    assert kernel.write("sm_80").splitlines()[stall["line"] - 1].startswith("add.u64 %a, %a, %d")


def test_memory_gbps_changes_the_bandwidth():
    slow, slower = (time(micro.copy(2**26), "sm_80", f"--memory-gbps={n}") for n in (1000, 500))
    assert slower / slow == pytest.approx(2, rel=0.02)


def test_a_long_loop_is_extended():
    kernel = micro.multiply_add(108, 20_000)
    short = micro.multiply_add(108, 2_000)
    assert time(kernel) - 2.2 == pytest.approx(10 * (time(short) - 2.2), rel=0.02)


def write_loop(trips):
    """Each trip is a dependent multiplication, and `trips` computes their number in %r1."""
    return make_kernel(
        f"""{trips} mov.u32 %r2, 0; mov.b32 %r3, %t;
        again: .pragma "nounroll"; mul.f32 %r3, %r3, %r3; add.u32 %r2, %r2, 1;
        setp.lt.u32 %p0, %r2, %r1; @%p0 bra again;
        st.global.b32 [%rd1], %r3;""",
        pointers=2,
    )


def test_a_sample_follows_uneven_blocks():
    ptx = write_loop("rem.u32 %r1, %b, 24; shl.b32 %r1, %r1, 2;")
    whole, sample = (
        predict(ptx, Zeros(4), Zeros(4), grid=4800, block=512, flags=flags)["microseconds"]
        for flags in (["--every-block"], [])
    )
    assert sample == pytest.approx(whole, rel=0.03)


@pytest.mark.parametrize(
    "trips",
    [
        "mad.wide.u32 %rd0, %b, 4, %rd0; ld.global.u32 %r1, [%rd0];",
        """mad.wide.u32 %rd0, %b, 4, %rd0; ld.global.u32 %r0, [%rd0]; setp.eq.u32 %p1, %t, 0;
        @%p1 st.shared.u32 [%s], %r0; bar.sync 0; ld.shared.u32 %r1, [%s];""",
    ],
    ids=["directly", "through shared memory"],
)
def test_one_long_block_among_many_is_found(trips):
    lengths = np.ones(300, np.int32)
    options = {"grid": 300, "block": 64, "shared": 4}
    short = predict(write_loop(trips), lengths, Zeros(4), **options)["microseconds"]
    lengths[217] = 5000
    assert predict(write_loop(trips), lengths, Zeros(4), **options)["microseconds"] > 10 * short


def test_the_last_block_to_arrive_does_its_extra_work():
    ptx = write_loop(
        """setp.ne.u32 %p1, %t, 0; @%p1 ret;
        atom.global.add.u32 %r0, [%rd0], 1; setp.eq.u32 %p1, %r0, 199;
        selp.u32 %r1, 5000, 1, %p1;"""
    )
    few, all_ = (predict(ptx, Zeros(4), Zeros(4), grid=n)["microseconds"] for n in (199, 200))
    assert all_ > 10 * few


def test_the_last_block_to_arrive_has_the_memory_to_itself():
    ptx = make_kernel(
        """mad.wide.u32 %rd0, %t, 4, %rd0; atom.global.add.u32 %r0, [%rd0], 1;
        mov.u32 %r1, %nctaid.x; sub.u32 %r1, %r1, 1; setp.ne.u32 %p1, %r0, %r1;
        mov.u32 %r2, 0; mov.b32 %r3, %t;
        common: .pragma "nounroll"; mul.f32 %r3, %r3, %r3; add.u32 %r2, %r2, 1;
        setp.lt.u32 %p0, %r2, 600; @%p0 bra common;
        @%p1 ret; mad.wide.u32 %rd1, %t, 16, %rd1; mov.u32 %r2, 0;
        tail: .pragma "nounroll"; st.global.v4.b32 [%rd1], {%r3, %r3, %r3, %r3};
        add.u64 %rd1, %rd1, 4096; add.u32 %r2, %r2, 1;
        setp.lt.u32 %p0, %r2, 100; @%p0 bra tail;""",
        pointers=2,
    )
    alone, many = (
        predict(ptx, Zeros(1024), Zeros(409600), grid=n, block=256)["microseconds"]
        for n in (1, 100)
    )
    assert many == pytest.approx(alone, rel=0.1)


def test_blocks_that_wait_for_each_other_are_refused():
    ptx = make_kernel(
        "spin: ld.volatile.global.u32 %r0, [%rd0]; setp.eq.u32 %p0, %r0, 0; @%p0 bra spin;"
    )
    with pytest.raises(harness.ToolError, match="wait for each other"):
        predict(ptx, Zeros(4), grid=2)


def test_a_buffer_that_is_too_small_faults():
    with pytest.raises(harness.ToolError, match="out_of_bounds"):
        predict(micro.copy(4096).write("sm_80"), Zeros(16), Zeros(16), grid=4, block=1024)


def test_without_ptxas_the_registers_are_estimated():
    kernel = micro.mma(216, 64)
    options = {"grid": kernel.blocks, "block": kernel.threads}
    known, guessed, failed = (
        predict(kernel.write("sm_80"), Zeros(2**20), Zeros(2**20), flags=flags, **options)
        for flags in ([], ["--ptxas=none"], ["--ptxas=false"])
    )
    assert known["notes"] == []
    assert "there is no ptxas" in guessed["notes"][0]
    assert "ptxas failed" in failed["notes"][0]
    registers = [profile["launches"][0]["registers"] for profile in (known, guessed)]
    assert registers[1] == pytest.approx(registers[0], rel=0.3)
