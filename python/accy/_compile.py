"""Compiles a program's text, through the disk cache."""

import itertools
import os
import sys
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol, TypeGuard, cast

from accy import _cache, _native, _portable, _ptxas
from accy._arrays import is_instance
from accy._devices import find_target
from accy._errors import CompileError
from accy._executable import Executable, StrPath

Math = Literal["precise", "fast"]
Mode = Literal["auto", "off", "require"]
_UNNAMED = "<program>"


class TorchExported(Protocol):
    """A torch.export.ExportedProgram, without importing PyTorch."""

    @property
    def graph_signature(self) -> Any: ...


Program = StrPath | bytes | bytearray | _portable.Exported | TorchExported


class Source(NamedTuple):
    text: bytearray
    """A compile empties it."""
    name: bytes


def _is_text(program: str) -> bool:
    """Every program has a brace, and few paths do."""
    if "\n" in program or not program:
        return True
    return "{" in program and not os.path.isfile(program)


def _is_torch_export(program: Program) -> TypeGuard[Any]:
    return is_instance(program, "torch.export", "ExportedProgram")


def _read_content(program: Program) -> tuple[bytearray, str]:
    """What a text or a file holds, and its name for messages."""
    if isinstance(program, str) and _is_text(program):
        return bytearray(program, "utf-8", "surrogateescape"), _UNNAMED
    if isinstance(program, bytes | bytearray):
        return bytearray(program), _UNNAMED
    path = cast(StrPath, program)
    return read_file(path), os.fspath(path)


def read_source(program: Program) -> Source:
    """Any program as text, or as bytecode that the compiler reads."""
    if _is_torch_export(program):
        from accy.torch._export import print_exported

        return read_source(print_exported(program))
    name = _UNNAMED
    try:
        if isinstance(program, _portable.Exported):
            content = bytearray(_portable.print_exported(program))
        else:
            content, name = _read_content(program)
            if _portable.is_stored(content):
                content = bytearray(_portable.print_stored(bytes(content)))
    except ValueError as error:
        raise CompileError(f"error: {name}: cannot be read: {error}") from None
    return Source(content, os.fsencode(name))


def read_file(path: StrPath) -> bytearray:
    content = bytearray()
    try:
        with Path(path).open("rb") as file:
            while piece := file.read(1 << 24):
                content += piece
        return content
    except OSError as error:
        raise CompileError(f"error: {path}: cannot be read: {error.strerror}") from None


def choose_target(target: str | None) -> str:
    return target if target is not None else find_target() or "sm_80"


Setting = str | bytes | Sequence[str] | None
# With these a user wants to see the compile run.
_WATCHING = ("print-ir-after", "time-stages")


def _list_settings(options: Mapping[str, Setting]) -> list[tuple[str, bytes]]:
    settings = []
    for name, given in options.items():
        values = () if given is None else [given] if isinstance(given, str | bytes) else given
        if given is not None and not values:
            raise ValueError(f"the list for {name} is empty")
        settings += [(name, os.fsencode(value)) for value in values]
    for name, value in settings:
        if b"\0" in value:
            shown = os.fsdecode(dict(settings).get(f"{name}-name", name))
            raise CompileError(f"error: {shown}: has a null character")
    return settings


def list_bounds(bounds: Mapping[str, int | str] | None) -> list[str] | None:
    if bounds is not None and not isinstance(bounds, Mapping):
        raise TypeError(f"bounds must be a mapping, not a {type(bounds).__name__}")
    for place in bounds or ():
        # As numbers, 0.1 and 0.10 would be one key.
        if not isinstance(place, str):
            raise TypeError(f'a key of bounds must be a text such as "0.1", not {place!r}')
    return [f"{place}={bound}" for place, bound in sorted((bounds or {}).items())] or None


def compile_source(
    source: Source, options: Mapping[str, Setting], cache: bool | StrPath
) -> Executable:
    """`options` are by accy-compile's names. Those that are None are left out."""
    settings = _list_settings(options)
    entry = None
    if cache is not False and not any(options.get(name) for name in _WATCHING):
        folder = _cache.default_folder() if cache is True else Path(cache)
        ptxas = dict(settings).get("ptxas")
        assembler = ptxas and os.stat(ptxas).st_mtime_ns
        entry = _cache.Entry(folder, [*source, repr((settings, assembler)).encode()])
    if entry and (stored := entry.read()):
        files = dict(zip(map(bytes.decode, stored[1::2]), stored[2::2], strict=True))
        artifact, warning = _native.Artifact.from_files(files), stored[0].decode()
    else:
        artifact = _native.compile(source.text, source.name, settings)
        warning = _native.get_warnings(artifact)
        if entry:
            parts = ((name.encode(), content) for name, content in artifact.files.items())
            entry.write([warning.encode(), *itertools.chain.from_iterable(parts)])
    return _deliver(artifact, warning)


def _deliver(artifact: _native.Artifact, warning: str) -> Executable:
    if log := _native.get_log(artifact):
        sys.stderr.write(log)
    if warning:
        warnings.warn(warning.rstrip(), stacklevel=4)
    return Executable(artifact)


def _compile_exported(program: Any, options: Mapping[str, Setting]) -> Executable:
    from accy.torch._export import compile_exported

    artifact = compile_exported(program, _list_settings(options))
    return _deliver(artifact, _native.get_warnings(artifact))


def compile(
    program: Program,
    target: str | Sequence[str] | None = None,
    *,
    math: Math = "precise",
    fuse_ffn: Mode = "auto",
    fuse_attention: Mode = "auto",
    pair_n64: Mode = "auto",
    entry: str | Sequence[str] | None = None,
    bounds: Mapping[str, int | str] | None = None,
    certify: bool = False,
    tuning: StrPath | None = None,
    cache: bool | StrPath = True,
    cubin: bool = False,
    line_info: bool = False,
    print_ir_after: str | None = None,
    time_stages: bool = False,
    reproducer: StrPath | None = None,
) -> Executable:
    """Compiles the text, or the file, of a program of Accy, StableHLO, linalg or TOSA.

    With JAX installed, it may also be a portable artifact, or a jax.export.Exported that is
    serialized or not. It may be a program of torch.export too, whose weights become constants.
    That is never cached.

    The options are accy-compile's. `target` defaults to the first GPU's, or else to sm_80. `cache`
    is False, or the folder to use instead of the default one. `bounds` maps "ARGUMENT.DIMENSION"
    to the bound of that dynamic dimension, or to a text such as "4096:divisor=8:typical=512".
    """
    options: dict[str, Setting] = {
        "target": choose_target(None) if target is None else target,
        "math": math,
        "fuse-ffn": fuse_ffn,
        "fuse-attention": fuse_attention,
        "pair-n64": pair_n64,
        "entry": entry,
        "bound": list_bounds(bounds),
        "certify": "true" if certify else None,
        "line-info": "true" if line_info else None,
        "print-ir-after": print_ir_after,
        "time-stages": "true" if time_stages else None,
        "reproducer": None if reproducer is None else os.fspath(reproducer),
    }
    for given in (program, tuning) if reproducer is not None else ():
        with suppress(OSError, TypeError, ValueError):
            if os.path.samefile(cast(StrPath, given), cast(StrPath, reproducer)):
                raise CompileError(f"error: {reproducer}: the reproducer would replace an input")
    if cubin:
        options["ptxas"] = _ptxas.find()
        if not options["ptxas"]:
            raise CompileError("error: cubin=True finds no ptxas on PATH or in CUDA_HOME")
    if tuning is not None:
        options |= {"tuning": bytes(read_file(tuning)), "tuning-name": os.fspath(tuning)}
        if not options["tuning"]:
            raise CompileError(f"error: {tuning}: is empty")
    if _is_torch_export(program):
        return _compile_exported(program, options)
    return compile_source(read_source(program), options, cache)
