"""Takes a traced function from JAX as StableHLO, and gives it back as a custom call."""

import hashlib
import weakref
from collections import defaultdict, deque
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.interpreters import mlir
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo

from accy import _devices, _native
from accy._errors import CompileError
from accy._executable import Executable
from accy._nibbles import holds_nibbles

_CALL = "accy_run"
# A platform that JAX does not know gets its generic rules. Those for a GPU call NVIDIA's libraries,
# and those for a CPU draw random numbers in a loop.
_PLATFORMS = ("accy",)
# The call's attributes for these files. Any other has its file's name.
_ATTRIBUTES = {"plan.json": "plan", "kernels.ptx": "ptx", "constants.bin": "constants"}
jax.ffi.register_ffi_target(_CALL, _native.XLA_HOST_HANDLER, platform="cpu")
jax.ffi.register_ffi_target(_CALL, _native.XLA_GPU_HANDLER, platform="CUDA")


class _Key(str):
    """Names a program in the handler's cache, for as long as JAX keeps the trace that holds it."""

    exe: Executable

    def __call__(self) -> Executable:
        """JAX's caches hold a parameter weakly only if it is callable."""
        return self.exe


def _is_gpu(device: Any) -> bool:
    return bool(device.platform == "gpu")


def has_gpus() -> bool:
    return _is_gpu(jax.local_devices()[0])


def find_named(device: str) -> Any:
    """The JAX device for the arrays of a call on "sim" or "cuda:N"."""
    ordinal = _devices.parse_device(device)
    named = [x for x in jax.local_devices() if _is_gpu(x) and x.local_hardware_id == ordinal]
    return named[0] if named else jax.local_devices(backend="cpu")[0]


def find_home(arguments: Any) -> Any:
    """The device that JAX would run a call on."""
    for leaf in jax.tree.leaves(arguments):
        if isinstance(leaf, jax.Array) and not isinstance(leaf, jax.core.Tracer) and leaf.committed:
            return min(leaf.devices(), key=lambda each: each.id)
    default = jax.config.jax_default_device
    return default if isinstance(default, jax.Device) else jax.local_devices(backend=default)[0]


def find_target(home: Any, device: str) -> str | None:
    ordinal = home.local_hardware_id if _is_gpu(home) else _devices.parse_device(device)
    return _devices.find_target(ordinal or 0)


@cache
def find_only_target() -> str | None:
    """The target of all JAX's devices, if they agree."""
    targets = {find_target(each, "auto") for each in jax.local_devices()}
    return targets.pop() if len(targets) == 1 else None


def describe(leaf: Any) -> Any:
    """A leaf's type, without its value or its device."""
    traced = jax.typeof(leaf)
    return jax.ShapeDtypeStruct(traced.shape, traced.dtype, weak_type=traced.weak_type)


def _mark_arguments(
    module: Any, traced: Any, donated: Sequence[bool], names: Sequence[str]
) -> None:
    """JAX marks donations only for platforms that it knows. These are the pairs that it chooses."""
    main: Any = ir.SymbolTable(module.operation)["main"]

    def list_kinds(types: Any, avals: Any) -> list[str]:
        # MLIR's types do not tell one dynamic size from another.
        return [f"{kind} {each.shape}" for kind, each in zip(types, avals, strict=True)]

    spare: defaultdict[str, deque[int]] = defaultdict(deque)
    for index, kind in enumerate(list_kinds(main.type.inputs, traced.jaxpr.in_avals)):
        if donated[index]:
            spare[kind].append(index)
    with module.context:
        marks: list[dict[str, Any]] = [{"accy.name": ir.StringAttr.get(name)} for name in names]
        for index, kind in enumerate(list_kinds(main.type.results, traced.jaxpr.out_avals)):
            if spare[kind]:
                number = ir.IntegerAttr.get(ir.IntegerType.get_signless(32), index)
                marks[spare[kind].popleft()]["tf.aliasing_output"] = number
        main.attributes["arg_attrs"] = ir.ArrayAttr.get(list(map(ir.DictAttr.get, marks)))


def _keep_ragged_dots() -> Any:
    """The rules of lowering for that, if any. JAX's generic rule multiplies by every group."""
    try:
        from jax._src.lax.lax import _ragged_dot_general_lower, ragged_dot_general_p
    except ImportError:
        return None
    return ((ragged_dot_general_p, _ragged_dot_general_lower),)


def _lower_static(traced: Any) -> Any:
    options = {}
    with suppress(ImportError):
        from jax._src.interpreters.mlir import LoweringParameters

        rules = _keep_ragged_dots()
        options = {"_private_parameters": LoweringParameters(override_lowering_rules=rules)}
    return traced.lower(lowering_platforms=_PLATFORMS, **options).compiler_ir()


def _lower_symbolic(jitted: Any, types: Sequence[Any]) -> Any:
    """Only an export computes the symbols from the arguments' shapes."""
    export = jax.export.export(
        jitted, platforms=_PLATFORMS, _override_lowering_rules=_keep_ragged_dots()
    )
    stored = export(*types).mlir_module_serialized
    return stablehlo.deserialize_portable_artifact(mlir.make_ir_context(), stored)


def lower(
    jitted: Any, types: Sequence[Any], traced: Any, donated: Sequence[bool], names: Sequence[str]
) -> str:
    """`traced` is the trace of `jitted` at `types`."""
    is_static = all(isinstance(size, int) for each in types for size in each.shape)
    try:
        module = _lower_static(traced) if is_static else _lower_symbolic(jitted, types)
    except (NotImplementedError, ValueError) as error:
        raise CompileError(f"error: JAX cannot lower this function for Accy: {error}") from error
    if names:
        _mark_arguments(module, traced, donated, names)
    return str(module.operation.get_asm(print_generic_op_form=True, enable_debug_info=True))


def _is_key(value: Any) -> bool:
    return bool(jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key))


def _to_stored(leaf: Any) -> Any:
    traced = jax.typeof(leaf)
    if traced.dtype == jax.dtypes.float0:
        return np.zeros(traced.shape, bool)
    if holds_nibbles(traced):
        pairs = jnp.pad(jnp.ravel(leaf), (0, traced.size % 2)).reshape(-1, 2)
        return jax.lax.bitcast_convert_type(pairs, np.uint8)
    return jax.random.key_data(leaf) if _is_key(traced) else leaf


def _from_stored(array: Any, traced: Any) -> Any:
    if traced.dtype == jax.dtypes.float0:
        return np.zeros(traced.shape, traced.dtype)
    if holds_nibbles(traced):
        pairs = jax.lax.bitcast_convert_type(array, traced.dtype)
        return pairs.reshape(-1)[: traced.size].reshape(traced.shape)
    return jax.random.wrap_key_data(array, dtype=traced.dtype) if _is_key(traced) else array


def _name_places(exe: Executable, key: str, device: str) -> dict[str, str]:
    """Where the handler runs the program for arrays on the host, and on a GPU."""
    if has_gpus() and device != "sim" and _devices.parse_device(device) is None:
        # Loading it now could open a GPU that the call does not use.
        return {"host_place": str(jax.local_devices()[0].local_hardware_id), "gpu_place": "any"}
    place = exe._choose_place(device, set())
    _native.cache_for_xla(key, place, exe._load(place))
    name = "sim" if place is None else str(place)
    return {"host_place": name, "gpu_place": name}


def call(exe: Executable, leaves: Sequence[Any], results: Any, device: str) -> Any:
    """Stages the executable into the trace. `results` is a pytree of their types."""
    stored = exe._artifact.files.items()
    files = {_ATTRIBUTES.get(name, name): data for name, data in stored if "report" not in name}
    key = _Key(hashlib.sha256(b"\0".join(files.values())).hexdigest())
    key.exe = exe
    weakref.finalize(key, _native.forget_for_xla, key[:]).atexit = False
    arguments = list(map(_to_stored, leaves))
    sizes = exe._solve(
        [
            np.shape(leaf if holds_nibbles(leaf) else argument)
            for leaf, argument in zip(leaves, arguments, strict=True)
        ]
    )
    declared, structure = jax.tree.flatten(results)
    traced, types = [], []
    for slot, each in enumerate(declared, len(leaves)):
        # A random key has a further dimension in the program.
        shape = exe._get_type(slot, sizes).shape[: each.ndim]
        traced.append(jax.ShapeDtypeStruct(shape, each.dtype))
        types.append(jax.ShapeDtypeStruct(*exe._get_stored(slot, sizes), weak_type=each.weak_type))
    # XLA's memory is of use to the kernels only where it is a GPU's.
    arena = (sizes.arena_bytes if sizes else exe._arena_bytes) if has_gpus() else 0
    # XLA copies such an argument first, unless it is donated.
    aliases = {argument: result for result, argument in enumerate(exe._aliases)}
    aliases.pop(None, None)
    run = jax.ffi.ffi_call(
        _CALL, [*types, jax.ShapeDtypeStruct([arena], np.uint8)], input_output_aliases=aliases
    )
    *arrays, _ = run(*arguments, key=key, **files, **_name_places(exe, key, device))
    return jax.tree.unflatten(structure, list(map(_from_stored, arrays, traced)))


def find_key(traced: Any) -> _Key:
    """That of a trace which `call` has made."""
    (call,) = (each for each in traced.jaxpr.eqns if each.params.get("target_name") == _CALL)
    key: _Key = dict(call.params["attributes"])["key"]
    return key
