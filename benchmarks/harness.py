"""Drives accy-compile, accy-run and ptxas, for the benchmarks and the tests."""

import json
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from accy._types import DTYPES as DTYPES
from accy._types import Array as Array

ROOT = Path(__file__).resolve().parents[1]
BIN = Path(os.environ.get("ACCY_BIN") or ROOT / "build/bin").resolve()

STORED_AS_BITS = (DTYPES["bf16"], DTYPES["f8E4M3FN"], DTYPES["f8E5M2"])


class ToolError(Exception):
    """A tool failed. `status` is 1 after an error, and 3 after a simulator fault."""

    def __init__(self, message: str, status: int = 1) -> None:
        super().__init__(message)
        self.status = status


def find_tool(name: str) -> Path:
    """One of Accy's tools, or one of NVIDIA's."""
    others = os.pathsep.join([str(ROOT / ".venv/bin"), *os.get_exec_path()])
    found = shutil.which(name, path=BIN if name.startswith("accy-") else others)
    if not found:
        raise ToolError(f"error: found no {name}; run `make build`")
    return Path(found)


def attempt(tool: str, *arguments: object) -> subprocess.CompletedProcess[str]:
    command = [str(word) for word in (find_tool(tool), *arguments)]
    return subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)


def call(tool: str, *arguments: object) -> subprocess.CompletedProcess[str]:
    """Like `attempt`, but raises ToolError if the tool fails."""
    done = attempt(tool, *arguments)
    if done.returncode != 0:
        raise ToolError(done.stderr.strip() or f"{tool} exits {done.returncode}", done.returncode)
    return done


def save_array(path: Path, array: Array) -> None:
    array = np.asarray(array)
    np.save(path, array.view(f"u{array.itemsize}") if array.dtype in STORED_AS_BITS else array)


def load_array(path: Path, dtype: str) -> Array:
    array: Array = np.load(path)
    return array.view(DTYPES[dtype]) if DTYPES[dtype] in STORED_AS_BITS else array


@dataclass(frozen=True)
class Resources:
    """What ptxas reports of one kernel."""

    registers: int
    spilled_bytes: int


def read_resources(log: str) -> dict[str, Resources]:
    """`log` is the standard error of `ptxas -v`."""
    entries = re.findall(
        r"entry function '([^']+)'.*?(\d+) bytes spill stores.*?Used (\d+) registers", log, re.S
    )
    return {name: Resources(int(used), int(spilled)) for name, spilled, used in entries}


def serializes_wgmma(log: str) -> bool:
    """ptxas only informs of this, and succeeds."""
    return re.search(r"\(C75\d\d\)", log) is not None


@dataclass(frozen=True)
class Run:
    artifact: "Artifact"
    results: tuple[Array, ...]
    counters: list[dict[str, Any]]
    """One entry for each launch on the simulator, and none on a GPU."""

    def total(self, counter: str) -> int:
        return sum(launch[counter] for launch in self.counters)


@dataclass(frozen=True)
class Artifact:
    folder: Path

    @property
    def ptx_path(self) -> Path:
        return self.folder / "kernels.ptx"

    @cached_property
    def ptx(self) -> str:
        return self.ptx_path.read_text(encoding="utf-8")

    @cached_property
    def plan(self) -> Any:
        return json.loads((self.folder / "plan.json").read_bytes())

    @cached_property
    def report(self) -> Any:
        return json.loads((self.folder / "report.json").read_bytes())

    def assemble(self, cubin: Path | None = None) -> dict[str, Resources]:
        """Runs ptxas, and returns what each kernel uses."""
        if not self.plan["launches"]:
            return {}
        with tempfile.TemporaryDirectory() as scratch:
            output = cubin or Path(scratch, "kernels.cubin")
            arch = f"-arch={self.plan['target']}"
            log = call("ptxas", "-v", arch, self.ptx_path, "-o", output).stderr
        if serializes_wgmma(log):
            raise ToolError(log)
        return read_resources(log)

    def run(self, *arguments: Array, device: str = "sim", flags: Sequence[str] = ()) -> Run:
        with tempfile.TemporaryDirectory() as name:
            scratch = Path(name)
            words = [f"--device={device}", f"--output-dir={scratch}", *flags]
            for index, array in enumerate(arguments):
                save_array(scratch / f"in{index}.npy", array)
                words.append(f"--input={scratch}/in{index}.npy")
            counters = scratch / "counters.json"
            if device == "sim":
                words.append(f"--counters={counters}")
            call("accy-run", self.folder, *words)
            results = tuple(
                load_array(scratch / f"out{index}.npy", result["dtype"])
                for index, result in enumerate(self.plan["signature"]["results"])
            )
            launches = json.loads(counters.read_bytes())["launches"] if device == "sim" else []
        return Run(self, results, launches)

    def profile(self, *arguments: Array | None, flags: Sequence[str] = ()) -> Any:
        """The timing model's prediction. An argument that is None, or left out, is random."""
        with tempfile.TemporaryDirectory() as scratch:
            inputs = ["--input=random"] * len(self.plan["signature"]["arguments"])
            for index, array in enumerate(arguments):
                if array is not None:
                    save_array(Path(scratch, f"in{index}.npy"), array)
                    inputs[index] = f"--input={scratch}/in{index}.npy"
            return predict("accy-run", self.folder, *inputs, *flags)


def predict(tool: str, *arguments: object) -> Any:
    """What accy-run or accy-sim writes for --profile."""
    with tempfile.TemporaryDirectory() as scratch:
        output = Path(scratch, "profile.json")
        call(tool, f"--profile={output}", f"--ptxas={find_tool('ptxas')}", *arguments)
        return json.loads(output.read_bytes())


def compile_file(program: Path, folder: Path, *flags: str, target: str = "sm_80") -> Artifact:
    call("accy-compile", program, f"--target={target}", "-o", folder, *flags)
    return Artifact(folder)
