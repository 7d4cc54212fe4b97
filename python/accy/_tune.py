"""Chooses each work's schedule by trying its candidates."""

import json
import os
import warnings
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from accy import _native, _ptxas
from accy._call import Call
from accy._compile import (
    Math,
    Mode,
    Program,
    Source,
    choose_target,
    compile_source,
    list_bounds,
    read_source,
)
from accy._errors import Error
from accy._executable import Executable, StrPath
from accy._types import Array, TensorType

FORMAT_VERSION = 1
Json = dict[str, Any]


def _make_input(tensor: TensorType) -> Array:
    # Integers may be indices, which are clamped or skipped if they are out of range.
    values = np.random.default_rng(0).random(tensor.shape, np.float32)
    return np.asarray(values * 128 if tensor.dtype.kind in "iu" else values).astype(tensor.dtype)


def _time(gpu: int, exe: Executable) -> Json:
    """Dynamic sizes and scalar arguments are the typical ones."""
    inputs: list[object] = [
        _make_input(tensor if slot in exe._dynamic else tensor.stored)
        for slot, tensor in enumerate(exe._arguments)
    ]
    for slot in exe._scalars:
        symbol = exe.plan["signature"]["arguments"][slot]["value"]["symbol"]
        inputs[slot] = exe.plan["symbols"][symbol]["typical"]
    return {"seconds": Call(exe, inputs, f"cuda:{gpu}", None, None).time()}


def _predict(exe: Executable) -> Json:
    profile = exe.profile()
    launches = profile.launches
    return {
        "predicted_seconds": profile.microseconds / 1e6,
        "registers": max((launch["registers"] for launch in launches), default=0),
        "spilled_bytes": sum(launch["spilled_bytes"] for launch in launches),
        "serialized": any(launch["serialized"] for launch in launches),
    }


def _rank(trial: Json) -> tuple[float, float]:
    return trial["seconds" if "seconds" in trial else "predicted_seconds"], trial["cost"]


def _choose_method(exe: Executable, device: str) -> tuple[str, Callable[[Executable], Json], bool]:
    """What to say of the method, what measures one candidate, and whether that is a time."""
    gpu = exe._choose_place(device, set())
    if gpu is not None:
        return f"timed on {_native.list_gpus()[gpu][0]}", partial(_time, gpu), True
    registers = "ptxas's" if _ptxas.find() else "estimated"
    return f"not timed: ranked by the timing model, with {registers} registers", _predict, False


def _write(path: Path, text: str) -> None:
    scratch = path.with_name(f".accy-{os.urandom(8).hex()}")
    try:
        scratch.write_text(text, encoding="utf-8")
        scratch.replace(path)
    except OSError as error:
        raise Error(f"{path}: cannot write: {error.strerror}") from None
    finally:
        scratch.unlink(missing_ok=True)


def _check_output(output: Path, source: Source) -> None:
    if output.is_dir() or not output.parent.is_dir():
        raise Error(f"{output}: cannot write: it is not a file in a folder that exists")
    if output == Path(os.fsdecode(source.name)).resolve():
        raise Error(f"{output}: the output would replace the program")


def tune(
    program: Program,
    output: StrPath,
    target: str | None = None,
    *,
    math: Math = "precise",
    fuse_ffn: Mode = "auto",
    fuse_attention: Mode = "auto",
    pair_n64: Mode = "auto",
    entry: str | None = None,
    bounds: Mapping[str, int | str] | None = None,
    device: str = "auto",
    candidates: int = 16,
) -> Json:
    """Writes a tuning file for `accy.compile` and accy-compile, and returns its contents.

    Each distinct work is compiled alone with each of its first `candidates` schedules. A GPU times
    them. Without one, or with device="sim", the timing model ranks them, and a warning says so.
    """
    if candidates < 1:
        raise ValueError(f"candidates must be at least 1, not {candidates}")
    if not all(isinstance(each, str | None) for each in (target, entry)):
        raise TypeError("accy.tune takes one target and one entry")
    source, path = read_source(program), Path(output).resolve()
    _check_output(path, source)
    common: dict[str, str | bytes | None] = {"target": choose_target(target), "math": math}
    fusion = {"fuse-ffn": fuse_ffn, "fuse-attention": fuse_attention, "pair-n64": pair_n64}
    whole = compile_source(
        source,
        {
            **common,
            **fusion,
            "entry": entry,
            "bound": list_bounds(bounds),
            "list-candidates": "true",
        },
        cache=False,
    )
    method, measure, is_timed = _choose_method(whole, device)
    if not is_timed:
        warnings.warn(f"accy.tune has no GPU, so the candidates are {method}", stacklevel=2)
    header = {"format_version": FORMAT_VERSION, "target": whole._target, "math": math}

    def build(work: Json, choice: Json) -> Executable:
        chosen = {**header, "works": [{"work": work["work"], "schedule": choice["schedule"]}]}
        alone = Source(bytearray(work["program"], "utf-8"), b"<work>")
        return compile_source(alone, {**common, "tuning": json.dumps(chosen)}, cache=False)

    works = []
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for work in whole.report.get("candidates", []):
            choices = work["choices"][:candidates]
            built = list(pool.map(partial(build, work), choices))
            # One at a time has the GPU, or the simulator, to itself.
            figures = map(measure, built)
            trials = sorted(map(dict.__or__, choices, figures), key=_rank)
            described = {key: work[key] for key in ("work", "kind", "location")}
            works.append({**described, "schedule": trials[0]["schedule"], "trials": trials})
    contents = {**header, "method": method, "works": works}
    _write(path, json.dumps(contents, indent=2) + "\n")
    return contents
