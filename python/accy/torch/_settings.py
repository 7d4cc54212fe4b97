"""The backend's options, and what they say to do about ops that Accy lacks."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import torch

import accy

from ._program import Compiled, Program

_COMPILER_OPTIONS = (
    "target",
    "math",
    "fuse_ffn",
    "fuse_attention",
    "pair_n64",
    "certify",
    "tuning",
    "cache",
    "cubin",
    "line_info",
    "print_ir_after",
    "time_stages",
    "reproducer",
)
_OPTIONS = ("strict", "on_compile", "cuda_graphs", *_COMPILER_OPTIONS)

# For each of Dynamo's frames, the ops that its last trace has warned of.
_reported: dict[object, set[str]] = {}


class UnsupportedError(accy.CompileError):
    """In strict mode, a graph has ops that Accy lacks."""


class FallbackWarning(UserWarning):
    """Some ops of a graph run in eager."""


def _find_reported(is_symbolic: bool) -> set[str]:
    """Dynamo traces a function again for its second shape, which should not warn again."""
    trace = torch._guards.CompileContext.current_compile_id()
    if trace is None:
        return set()
    if not (is_symbolic and trace.frame_compile_id):
        _reported[trace.frame_id] = set()
    return _reported.setdefault(trace.frame_id, set())


def _get_flag(options: Mapping[str, Any], name: str) -> bool:
    flag = options.get(name, False)
    if not isinstance(flag, bool):
        raise TypeError(f"the option {name!r} is True or False, not {flag!r}")
    return flag


def read_mode(mode: str | None) -> dict[str, Any]:
    """The options that one of Inductor's modes stands for."""
    if mode not in (None, "default", "reduce-overhead"):
        message = f"Accy has no mode {mode!r}, and does not tune here; accy.tune does"
        warnings.warn(message, stacklevel=2)
    return {"cuda_graphs": mode in ("reduce-overhead", "max-autotune")}


class Settings:
    """Shared by the forward and the backward graph, for all their shapes."""

    def __init__(self, options: Mapping[str, Any], is_symbolic: bool) -> None:
        for name in options:
            if name not in _OPTIONS:
                raise ValueError(f"Accy has no option {name!r}, only {', '.join(_OPTIONS)}")
        self._strict = _get_flag(options, "strict")
        self._cuda_graphs = _get_flag(options, "cuda_graphs")
        self._on_compile = options.get("on_compile")
        if self._on_compile is not None and not callable(self._on_compile):
            raise TypeError(f"the option 'on_compile' is a function, not {self._on_compile!r}")
        self._compiler = {name: options[name] for name in _COMPILER_OPTIONS if name in options}
        self._reported = _find_reported(is_symbolic)
        self.lacking_in_backward: set[str] = set()
        self.tf32 = torch.backends.cuda.matmul.fp32_precision == "tf32"

    def compile(self, programs: Sequence[Program]) -> list[accy.Executable]:
        return [self._compile(each.text, each.device) for each in programs]

    def adopt(self, programs: Sequence[Program], executables: Sequence[accy.Executable]) -> None:
        """Only now does the user hear of them."""
        for program, executable in zip(programs, executables, strict=True):
            program.compiled = self._adopt(executable)

    def _compile(self, text: str, device: torch.device) -> accy.Executable:
        target = accy.find_target(device.index) if device.type == "cuda" else None
        return accy.compile(text, **{"target": target, **self._compiler})

    def _adopt(self, executable: accy.Executable) -> Compiled:
        if self._on_compile is not None:
            self._on_compile(executable)
        waits = self._cuda_graphs and executable.plan.get("waits", False)
        if waits:
            cause = "a branch or a loop in it depends on data"
            message = f"Accy launches this program without a CUDA graph, since {cause}"
            warnings.warn(message, RuntimeWarning, 2)
        return Compiled(executable, self._cuda_graphs and not waits)

    def report_lacking(self, ops: set[str]) -> None:
        if ops and self._strict:
            raise UnsupportedError(
                f"Accy lacks these ops, and strict mode forbids eager: {_list(ops)}"
            )
        if not ops <= self._reported:
            # One warning serves both graphs.
            self._reported |= ops | self.lacking_in_backward
            message = f"Accy lacks these ops, which run in eager: {_list(self._reported)}"
            warnings.warn(message, FallbackWarning, 2)


def _list(ops: set[str]) -> str:
    return ", ".join(sorted(ops))
