"""Profiles of compiled programs, from accy-run and from Python."""

import json
from collections import defaultdict
from itertools import pairwise

import numpy as np
import pytest

import accy
from benchmarks import harness


def write_product(weights="f16", rows=256):
    b = accy.Builder()
    x, w = b.argument([rows, 2048], "f16"), b.argument([4096, 2048], weights)
    return b.finish(b.dot_general(x, b.convert(w, "f16"), ([1], [1])))


def write_chain(size):
    """Two launches, of which the second reads what the first wrote."""
    b = accy.Builder()
    x = b.argument([size, 1024], "f32")
    scanned = b.scan(x, 1, "add")
    return b.finish(b.scan(scanned, 1, "max"))


def write_weight_gradient():
    b = accy.Builder()
    x, grad = (b.argument([32768, 256], "bf16") for _ in range(2))
    return b.finish(b.dot_general(x, grad, ([0], [0])))


def write_gather(count, computes):
    b = accy.Builder()
    table, rows = b.argument([65536, 1024], "f32"), b.argument([count], "i32")
    dims = {"offset_dims": [1], "collapsed_slice_dims": [0], "start_index_map": [0]}
    rows = b.scan(rows, 0, "add") if computes else rows
    return b.finish(b.gather(table, rows, slice_sizes=[1, 1024], index_vector_dim=1, **dims))


def test_the_file_the_table_and_python_agree(compile_program, tmp_path):
    artifact = compile_program(write_chain(512))
    output = tmp_path / "new/profile.json"
    flags = "--input=random", f"--profile={output}", f"--ptxas={harness.find_tool('ptxas')}"
    table = harness.call("accy-run", artifact.folder, *flags).stdout
    profile = json.loads(output.read_text())
    launches = profile["launches"]
    assert [each["kernel"] for each in launches] == [
        each["kernel"] for each in artifact.plan["launches"]
    ]
    assert profile["microseconds"] == pytest.approx(
        sum(each["microseconds"] for each in launches), abs=0.01
    )
    longest = max(launches, key=lambda each: each["microseconds"])
    assert "not measured" in table
    assert table.splitlines()[3].startswith(longest["kernel"])
    printed = harness.call("accy-run", artifact.folder, flags[0], "--profile=-", flags[2]).stdout
    assert json.loads(printed) == profile
    ours = accy.load(artifact.folder).profile()
    assert (ours.launches, str(ours)) == (launches, table.rstrip())


def test_a_small_result_stays_in_l2_and_a_large_one_does_not(compile_program):
    for size, passes in ((512, 1), (2**20, 2)):
        last = compile_program(write_chain(size)).profile()["launches"][-1]
        assert last["bytes"]["dram"] == pytest.approx(passes * size * 4096, rel=0.05)


@pytest.mark.parametrize("computes", [False, True])
def test_indices_steer_whether_given_or_computed(computes):
    exe = accy.compile(write_gather(1024, computes), "sm_80")
    spread = np.ones(1024, np.int32) if computes else np.arange(1024, dtype=np.int32)
    for rows, read in ((spread, 1024), (0 * spread, 1)):
        profile = exe.profile(None, rows)
        assert profile.notes == []
        assert profile.launches[-1]["bytes"]["dram"] == pytest.approx(
            (1024 + read) * 4096, rel=0.05
        )


def test_indices_that_are_too_many_to_compute_get_a_note():
    profile = accy.compile(write_gather(2**23, True), "sm_80").profile()
    assert f"'{profile.launches[-1]['kernel']}' is steered by results" in profile.notes[-1]


def test_the_trace_shows_a_producer_that_starves_its_consumers():
    direct, converted = (
        accy.compile(write_product(each), "sm_90a").profile() for each in ("f16", "i16")
    )
    assert converted.microseconds > 1.5 * direct.microseconds
    slices = [event for event in json.loads(converted.trace)["traceEvents"] if event["ph"] == "X"]
    warps = defaultdict(list)
    for event in slices:
        warps[event["pid"], event["tid"]].append(event)
    (launch,) = warps.pop((1, 1))
    assert launch["dur"] == converted.microseconds

    def get_longest_state(events):
        assert all(a["ts"] + a["dur"] <= b["ts"] + 1e-6 for a, b in pairwise(events))
        totals = defaultdict(float)
        for event in events:
            totals[event["name"]] += event["dur"] * (event["name"] != "running")
        return max(totals, key=totals.get)

    assert get_longest_state(warps[min(warps)]) == "mbarrier"
    assert get_longest_state(warps[max(warps)]) == "global memory"


def test_random_inputs_also_run(compile_program, tmp_path):
    b = accy.Builder()
    types = ("f16", "bf16", "f8E4M3FN", "f64", "i32", "i1")
    program = b.finish(*(b.convert(b.argument([4096], each), "f32") for each in types))
    inputs = ["--input=random"] * len(types)
    harness.call(
        "accy-run",
        compile_program(program).folder,
        *inputs,
        "--device=sim",
        f"--output-dir={tmp_path}",
    )
    *floats, integers, flags = (np.load(tmp_path / f"out{i}.npy") for i in range(len(types)))
    for values in floats:
        assert 1 / 16 <= abs(values).min() < abs(values).max() <= 1
        assert 0.4 < (values > 0).mean() < 0.6
    assert ({*integers}, {*flags}) == ({*range(128)}, {0, 1})


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--profile=p --output-dir=out", "computes no results"),
        ("--profile=p --device=cuda", "does not go with --device=cuda"),
        ("--profile=p --memory-gbps=nan", "takes a number from 1"),
        ("--profile=p --trace=./p", "name the same file"),
        ("--profile=p --ptxas=/missing", "cannot run /missing"),
        ("--profile=.", "is a folder"),
        ("--output-dir=out --trace=t", "--trace needs --profile"),
    ],
)
def test_bad_flags(compile_program, tmp_path, monkeypatch, flags, message):
    monkeypatch.chdir(tmp_path)
    done = harness.attempt(
        "accy-run", compile_program(write_chain(4)).folder, "--input=random", *flags.split()
    )
    assert done.returncode == 1
    assert message in done.stderr
    assert not (tmp_path / "p").exists()


def test_bad_arguments_in_python():
    exe = accy.compile(write_chain(4), "sm_80")
    with pytest.raises(TypeError, match="takes 1 arguments, not 2"):
        exe.profile(None, None)
    with pytest.raises(TypeError, match="argument 0 must be"):
        exe.profile(np.zeros((4, 1024)))
    with pytest.raises(ValueError, match="argument 0 must be"):
        exe.profile(np.zeros(4, np.float32))
    with pytest.raises(ValueError, match="memory_gbps"):
        exe.profile(memory_gbps=0)


@pytest.mark.parametrize("target", ["sm_80", "sm_90a"])
def test_a_sample_has_the_block_that_ends_a_split_sum(compile_program, target):
    artifact = compile_program(write_weight_gradient(), target=target)
    whole, sample = (artifact.profile(flags=flags) for flags in (["--every-block"], []))
    assert sample["microseconds"] == pytest.approx(whole["microseconds"], rel=0.03)
