"""Runs small kernels under NVIDIA's compute-sanitizer."""

import functools
import shutil
import subprocess
from collections.abc import Callable

from benchmarks.gpu.forms import FORMS, TARGET, Form
from benchmarks.gpu.results import Json
from benchmarks.gpu.worker import Case, Failure, Session, Skip
from benchmarks.harness import Array, Artifact, compile_file, find_tool, save_array
from benchmarks.programs import make_arguments, write_program
from benchmarks.workloads import WORKLOADS, Workload

HOPPER = (
    "persistent",
    "ffn_turns",
    "unnested_strides",
    "cp_async_producer",
    "staging_producer",
)
# racecheck is for kernels whose threads meet at barriers, and not at mbarriers.
OTHERS = {
    "memcheck": ("gemm_ragged", "attention_ragged", "softmax_ragged"),
    "racecheck": ("transpose", "layernorm", "scan"),
}
FOUND_ERRORS = 86

Build = Callable[[], tuple[Artifact, list[Array]]]


def build_form(session: Session, form: Form) -> tuple[Artifact, list[Array]]:
    return form.compile(session.folder)[0], form.make_arguments(form.small)


def build_workload(session: Session, workload: Workload) -> tuple[Artifact, list[Array]]:
    source = session.folder / f"{workload.name}.mlir"
    source.write_text(write_program(workload), encoding="utf-8")
    artifact = compile_file(source, source.with_suffix(""), "--math=fast", target=session.target)
    return artifact, make_arguments(workload)


def sanitize(session: Session, tool: str, build: Build, row: Json) -> None:
    if session.on_gpu and not shutil.which("compute-sanitizer"):
        raise Skip("there is no compute-sanitizer")
    artifact, arguments = build()
    command = [str(find_tool("accy-run")), str(artifact.folder), f"--device={session.device}"]
    command.append(f"--output-dir={session.folder}/results")
    for index, array in enumerate(arguments):
        save_array(session.folder / f"in{index}.npy", array)
        command.append(f"--input={session.folder}/in{index}.npy")
    if session.on_gpu:
        flags = f"--tool={tool}", f"--error-exitcode={FOUND_ERRORS}", "--target-processes=all"
        # The runtime asks the driver what it supports, and accepts a refusal.
        command = ["compute-sanitizer", *flags, "--report-api-errors=no", *command]
    else:
        row["notes"] = ["under the simulator's checks instead"]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    log = done.stdout + done.stderr
    if "Device not supported" in log:
        raise Skip("compute-sanitizer does not support this GPU")
    if done.returncode == FOUND_ERRORS:
        raise Failure(f"{tool} finds errors", log[:3000])
    if done.returncode != 0:
        raise Failure(f"the run ends with status {done.returncode}", log)
    if session.on_gpu and "SUMMARY: 0 " not in log:
        raise Failure(f"{tool} does not say that it found nothing", log)


def run(session: Session) -> None:
    forms = {each.name: each for each in FORMS}
    workloads = {each.name: each.shrink() for each in WORKLOADS}
    cases: dict[str, Case] = {}
    for name in HOPPER if session.target == TARGET else ():
        build = functools.partial(build_form, session, forms[name])
        cases[f"memcheck/{name}"] = functools.partial(sanitize, session, "memcheck", build)
    for tool, names in OTHERS.items():
        for name in names:
            build = functools.partial(build_workload, session, workloads[name])
            cases[f"{tool}/{name}"] = functools.partial(sanitize, session, tool, build)
    session.serve(cases)
