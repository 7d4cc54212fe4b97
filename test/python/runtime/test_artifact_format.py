"""Artifacts of earlier releases keep running, and damaged ones are refused."""

import json
import shutil

import numpy as np
import pytest
from jax_programs import whole

import accy
from benchmarks import harness

KEPT = harness.ROOT / "test/artifacts/format_1"
A, B = np.random.default_rng(0).integers(-4, 5, (2, 64, 64)).astype(np.float16)
ARGUMENTS = A, B, np.int32([10, 20, 30, 40])


@pytest.mark.parametrize("target", ["sm_80", "sm_90a"])
def test_format_1_still_runs(target):
    artifact = harness.Artifact(KEPT / target)
    assert artifact.plan["format_version"] == 1
    artifact.assemble()
    expected = (np.float32(A) @ np.float32(B)).cumsum(1), [12, 23, 35, 47], A
    for results in (artifact.run(*ARGUMENTS).results, accy.load(KEPT / target)(*ARGUMENTS)):
        for actual, wanted in zip(results, expected, strict=True):
            np.testing.assert_array_equal(actual, wanted)


def test_format_2_still_runs(rng):
    artifact = harness.Artifact(KEPT.parent / "format_2/sm_90a")
    assert artifact.plan["format_version"] == 2
    artifact.assemble()
    c, a = whole(rng, (140, 16, 16), np.float32), whole(rng, (140, 16, 32), np.float32)
    # Only rounding gives whole numbers back.
    b = whole(rng, a.shape, np.float32) * np.float32(1 - 2**-14)
    (result,) = artifact.run(c, a, b).results
    np.testing.assert_array_equal(result, c + a @ b.round().mT)


@pytest.mark.parametrize("index", [0, 1])
def test_steps_still_run(index):
    artifact = harness.Artifact(KEPT.parent / "format_2/steps")
    x = np.int32([1, 2, 3, 4])
    expected = x
    for _ in range(3):
        expected = expected + expected[::-1]
    while expected.sum() < 1000:
        expected = expected * 2 + x
    (result,) = artifact.run(x, np.int32(index)).results
    np.testing.assert_array_equal(result, [expected, -expected][index])


@pytest.mark.parametrize(("m", "k"), [(0, 8), (1, 256), (65, 72), (2100, 8)])
def test_symbols_still_run(rng, m, k):
    folder = KEPT.parent / "format_2/symbols"
    a, b = whole(rng, (m, k), np.float16), whole(rng, (k, 64), np.float16)
    expected = (np.float32(a) @ np.float32(b)).cumsum(1) + 3
    for results in (
        harness.Artifact(folder).run(a, b, np.int32(3)).results,
        accy.load(folder)(a, b, 3),
    ):
        np.testing.assert_array_equal(results[0], expected, strict=True)
    with pytest.raises(ValueError, match="the shift is too low"):
        accy.load(folder)(a[:1], b, -2)


def test_stored_schedules_still_hold(run_program):
    """Both files are what the release of format 1 made of its source."""
    run = run_program((KEPT / "scheduled.txt").read_text(), *ARGUMENTS, target="sm_90a")
    np.testing.assert_array_equal(run.results[0], (np.float32(A) @ np.float32(B)).cumsum(1))
    tuned = accy.compile(KEPT / "source.txt", "sm_90a", tuning=KEPT / "tuning.json")
    stored = json.loads((KEPT / "tuning.json").read_bytes())["works"]
    assert [each["schedule"] for each in tuned.report["kernels"] if "members" not in each] == [
        each["schedule"] for each in stored
    ]


def replace(old, new):
    return lambda data: data.replace(old, new, 1)


def cut_before(text):
    return lambda data: data[: data.index(text)]


@pytest.mark.parametrize(
    ("file", "damage", "message"),
    [
        ("plan.json", replace(b'version": 1', b'version": 3'), "plan.json: .*use a newer Accy"),
        ("plan.json", cut_before(b"launches"), "plan.json: .*cut short"),
        ("plan.json", replace(b"16384", b"16383"), "plan.json: slot 0 .*outside the arena"),
        ("plan.json", replace(b"[128]", b"[256]"), "plan.json: tensor map 0 .*outside its buffer"),
        ("constants.bin", lambda data: data[:-1], "constants.bin: .*cut short"),
        ("kernels.ptx", cut_before(b"wgmma.commit"), r"kernels.ptx:\d+"),
        ("kernels.ptx", cut_before(b".visible .entry scan"), "'scan_1' in kernels.ptx"),
        ("kernels.ptx", lambda data: b"", "kernels.ptx"),
    ],
)
def test_damage_gets_a_clear_error(tmp_path, file, damage, message):
    folder = shutil.copytree(KEPT / "sm_90a", tmp_path / "damaged")
    (folder / file).write_bytes(damage((folder / file).read_bytes()))
    with pytest.raises(accy.Error, match=message):
        accy.load(folder)(*ARGUMENTS, device="sim")
    with pytest.raises(harness.ToolError, match="error: .*" + message):
        harness.Artifact(folder).run(*ARGUMENTS)
