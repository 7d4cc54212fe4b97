"""Turns JAX's exports and StableHLO's portable artifacts into text, through jaxlib.

MLIR's reader trusts its bytecode, so a child process runs this file to read stored bytes.
"""

import re
import subprocess
import sys
from importlib.util import find_spec
from typing import Any, Protocol, runtime_checkable

_MAGIC = b"ML\xefR"
# The magic number, the bytecode's version and its producer.
_HEADER = re.compile(re.escape(_MAGIC) + b".StableHLO_v", re.DOTALL)


@runtime_checkable
class Exported(Protocol):
    """A jax.export.Exported, without importing JAX."""

    @property
    def mlir_module_serialized(self) -> bytes: ...


def is_stored(content: bytearray) -> bool:
    """Whether it is a portable artifact, or a serialized Exported, which holds one."""
    find = _HEADER.match if content.startswith(_MAGIC) else _HEADER.search
    return find(content) is not None


def _wrap_main(module: Any, exported: Any) -> None:
    """Gives main the arguments of the function: JAX drops unused ones, and adds the platform."""
    from jax.interpreters import mlir
    from jaxlib.mlir import ir
    from jaxlib.mlir.dialects import func, stablehlo

    inner: Any = ir.SymbolTable(module.operation)["main"]
    skipped = int(len(exported.platforms) > 1)
    kept = list(exported.module_kept_var_idx)
    if len(inner.type.inputs) != skipped + len(kept):
        raise ValueError("it has effects, which Accy does not support")
    if not skipped and len(kept) == len(exported.in_avals):
        return
    dynamic = ir.ShapedType.get_dynamic_size()
    types = [
        ir.RankedTensorType.get(
            [size if isinstance(size, int) else dynamic for size in each.shape],
            mlir.dtype_to_ir_type(each.dtype),
        )
        if number not in kept
        else inner.type.inputs[skipped + kept.index(number)]
        for number, each in enumerate(map(_get_stored_type, exported.in_avals))
    ]
    marks = [ir.DictAttr.get({})] * len(types)
    if "arg_attrs" in inner.attributes:
        for number, mark in zip(kept, list(inner.arg_attrs)[skipped:], strict=True):
            marks[number] = mark
    inner.attributes["sym_name"] = ir.StringAttr.get("accy.exported")
    with inner.location, ir.InsertionPoint(module.body):
        main: Any = func.FuncOp("main", (types, inner.type.results))
        main.arg_attrs = ir.ArrayAttr.get(marks)
        with ir.InsertionPoint(main.add_entry_block()):
            operands = [main.arguments[number] for number in kept]
            if skipped:
                index = exported.platforms.index("cuda") if "cuda" in exported.platforms else 0
                kind = inner.type.inputs[0]
                value = ir.IntegerAttr.get(kind.element_type, index)
                operands.insert(0, stablehlo.constant(ir.DenseElementsAttr.get_splat(kind, value)))
            func.ReturnOp(func.CallOp(inner, operands).results)


def _get_stored_type(traced: Any) -> Any:
    import jax

    if traced.dtype == jax.dtypes.float0:
        return jax.ShapeDtypeStruct(traced.shape, bool)
    if jax.dtypes.issubdtype(traced.dtype, jax.dtypes.prng_key):
        return jax.eval_shape(jax.random.key_data, jax.ShapeDtypeStruct(traced.shape, traced.dtype))
    return traced


def _print(artifact: bytes, exported: Any = None) -> bytes:
    from jax.interpreters import mlir
    from jaxlib.mlir import ir
    from jaxlib.mlir.dialects import stablehlo

    with mlir.make_ir_context() as context, ir.Location.unknown():
        module = stablehlo.deserialize_portable_artifact(context, artifact)
        if exported is not None:
            _wrap_main(module, exported)
        # Any version of StableHLO prints this form alike.
        text: str = module.operation.get_asm(print_generic_op_form=True, enable_debug_info=True)
    return text.encode()


def print_exported(exported: Any) -> bytes:
    """Raises ValueError for what Accy cannot compile."""
    if exported.nr_devices > 1:
        raise ValueError(f"it is for {exported.nr_devices} devices, and Accy compiles for one GPU")
    return _print(exported.mlir_module_serialized, exported)


def print_stored(content: bytes) -> bytes:
    """Raises ValueError with the cause."""
    if find_spec("jax") is None:
        raise ValueError("reading a portable artifact takes JAX: pip install 'accy[jax]'")
    start = f"import runpy, sys; sys.path = {sys.path!a}; runpy.run_path({__file__!a})['_serve']()"
    seconds = 120 + len(content) / 2**18
    try:
        done = subprocess.run(
            [sys.executable, "-c", start],
            input=content,
            capture_output=True,
            timeout=seconds,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise ValueError(f"jaxlib did not read it within {seconds:.0f} seconds") from None
    if done.returncode == 0:
        return done.stdout
    cause = done.stdout.decode(errors="replace")
    raise ValueError(cause or "it is damaged, and jaxlib crashed on it")


def _serve() -> None:
    content = sys.stdin.buffer.read()
    try:
        if content.startswith(_MAGIC):
            text = _print(content)
        else:
            from jax import export

            text = print_exported(export.deserialize(bytearray(content)))
    except Exception as error:
        print(str(error) or type(error).__name__, end="")
        sys.exit(1)
    sys.stdout.buffer.write(text)
