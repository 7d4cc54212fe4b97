"""A compiled program, and how it is called."""

import json
import os
import warnings
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from accy import _native
from accy._arrays import find_shape
from accy._call import Call, Graph
from accy._devices import parse_device
from accy._errors import Error
from accy._nibbles import holds_nibbles
from accy._profile import Profile, predict
from accy._types import DType, TensorType

StrPath = str | os.PathLike[str]
# A CUDA ordinal, or None for the simulator.
Place = int | None


class Executable:
    """A compiled program, from `accy.compile` or `accy.load`. Threads may call it at once."""

    def __init__(self, artifact: _native.Artifact) -> None:
        self._artifact = artifact
        plan = json.loads(artifact.plan)
        self._entry: str = plan.get("entry", "main")
        self._target: str = plan["target"]
        self._arena_bytes: int = plan["arena_bytes"]
        arguments, results = plan["signature"]["arguments"], plan["signature"]["results"]
        self._arguments = [TensorType.of(entry["shape"], entry["dtype"]) for entry in arguments]
        self._results = [TensorType.of(entry["shape"], entry["dtype"]) for entry in results]
        self._aliases: list[int | None] = [entry["aliases"] for entry in results]
        self._donated = set(plan["signature"].get("donated", ()))
        # By slot. Where a plan is symbolic, these and the arena have its typical sizes.
        self._types = [*self._arguments, *self._results]
        self._stored = [tensor.stored for tensor in self._types]
        self._signature = _native.Signature(
            [tensor.describe_slot() for tensor in self._stored], len(arguments), False, 0
        )
        self._is_symbolic = "symbols" in plan
        entries = list(enumerate([*arguments, *results]))
        self._dynamic = {slot for slot, entry in entries if "shape_at_launch" in entry}
        self._scalars = {slot for slot, entry in entries if "value" in entry}
        self._dynamic_nibbles = [
            slot for slot in self._dynamic if slot < len(arguments) and self._types[slot].is_packed
        ]
        if self._is_symbolic:
            self._signature.make_symbolic(artifact, [])
        self._loaded: dict[Place, _native.Program] = {}
        # For each place, some entry of the artifact that holds the constants there.
        self._siblings: dict[Place, _native.Program] = {}
        self.argument_names = tuple(entry.get("name", "") for entry in arguments)
        self.result_names = tuple(entry.get("name", "") for entry in results)

    @property
    def entries(self) -> tuple[str, ...]:
        """The names of all entries of the artifact."""
        return tuple(dict.fromkeys(entry for entry, _ in self._artifact.builds))

    @property
    def targets(self) -> tuple[str, ...]:
        """`ptx`, `plan`, `report`, `profile` and the simulator take the first."""
        return tuple(target for entry, target in self._artifact.builds if entry == self._entry)

    def entry(self, name: str) -> "Executable":
        """Another entry of the artifact. On a GPU the two have one copy of the constants."""
        other = Executable(self._artifact.get_entry(name))
        other._siblings = self._siblings
        return other

    @cached_property
    def ptx(self) -> str:
        return self._artifact.ptx.decode(errors="replace")

    @cached_property
    def plan(self) -> dict[str, Any]:
        """The contents of plan.json."""
        return dict(json.loads(self._artifact.plan))

    @cached_property
    def report(self) -> dict[str, Any]:
        """The contents of report.json, which an artifact need not have."""
        try:
            return dict(json.loads(self._artifact.report or "{}"))
        except (TypeError, ValueError) as error:
            raise Error(f"report.json is damaged: {error}") from None

    def save(self, folder: StrPath) -> None:
        """Writes the artifact that `accy.load` and accy-run read, whole or not at all."""
        self._artifact.write(_encode_path(folder))

    def __repr__(self) -> str:
        plan = self.plan
        arguments, results = (
            ", ".join(_describe_type(entry, plan) for entry in plan["signature"][row])
            for row in ("arguments", "results")
        )
        return f"<accy.Executable ({arguments}) -> ({results}) for {', '.join(self.targets)}>"

    def __reduce__(self) -> Any:
        return _restore_entry, (self._artifact.files, self._entry)

    def __call__(
        self,
        *arrays: object,
        device: str = "auto",
        stream: int | None = None,
        out: Sequence[object] | None = None,
    ) -> tuple[Any, ...]:
        """Runs the program on NumPy or DLPack arrays, and gives a tuple of its results.

        `device` is "auto", "sim", "cuda" or "cuda:N", and `stream` a CUstream. `out` has an array
        to write, or None, for each result; such an array may be an argument too. The call waits
        only if a result, or an argument of more than 16 bytes, is on the host. Dynamic sizes are
        those of the arrays, and a scalar argument takes an integer.
        """
        call = Call(self, arrays, device, stream, out)
        call.run(call.stream)
        return call.results

    def capture(
        self,
        *arrays: object,
        device: str = "auto",
        stream: int | None = None,
        out: Sequence[object] | None = None,
    ) -> Graph:
        """Binds the arrays of a call once, for `Graph.replay`, and runs nothing."""
        return Graph(Call(self, arrays, device, stream, out), stream)

    def profile(
        self, *arrays: object, memory_gbps: float | None = None, every_block: bool = False
    ) -> Profile:
        """Predicts the time on the target's typical GPU. It needs none, and computes no results.

        Only arguments whose values steer the work matter, such as lengths. Any other may be None,
        and all may be left out, for seeded values. So may a tuple, which gives a dynamic shape.
        Sizes that nothing gives are the typical ones.
        """
        return predict(self, arrays, memory_gbps, every_block)

    def _describe_argument(self, slot: int) -> str:
        name = self.argument_names[slot]
        return f"argument {slot} ({name!r})" if name else f"argument {slot}"

    def _solve(self, arrays: list[Any], takes_typical: bool = False) -> _native.Sizes | None:
        """The sizes of a call whose arguments are the first of `arrays`, unless all are static."""
        if not self._is_symbolic:
            return None
        if self._dynamic_nibbles:
            arrays = arrays.copy()
            for slot in self._dynamic_nibbles:
                # Their bytes do not give their shape.
                if not holds_nibbles(arrays[slot]) and not isinstance(arrays[slot], tuple):
                    arrays[slot] = None
        try:
            return self._signature.solve(arrays, takes_typical)
        except AttributeError:
            shapes = arrays[: len(self._arguments)]
        for slot, array in enumerate(shapes):
            if slot in self._dynamic and not isinstance(array, tuple | None):
                shapes[slot] = find_shape(array, self._describe_argument(slot))
        return self._signature.solve(shapes, takes_typical)

    def _get_type(self, slot: int, sizes: _native.Sizes | None) -> TensorType:
        if sizes is None or slot not in self._dynamic:
            return self._types[slot]
        return TensorType(sizes.get_shape(slot), self._types[slot].dtype)

    def _get_stored(self, slot: int, sizes: _native.Sizes | None) -> tuple[tuple[int, ...], DType]:
        if sizes is None or slot not in self._dynamic:
            return self._stored[slot]
        return sizes.get_layout(slot)[0], self._stored[slot].dtype

    def _choose_place(self, device: str, gpus: set[int]) -> Place:
        named = parse_device(device)
        if device == "sim" and gpus:
            raise ValueError("the simulator cannot read arrays that are on a GPU")
        if device == "sim":
            return None
        wanted = gpus | (set() if named is None else {named})
        if len(wanted) > 1:
            raise ValueError(f"a call runs on one GPU, but this one names {sorted(wanted)}")
        if wanted:
            return wanted.pop()
        if device == "cuda":
            return self._best_gpu
        if not isinstance(self._best_place, Error):
            return self._best_place
        message = f"Accy runs this program on the simulator, and not on a GPU: {self._best_place}"
        warnings.warn(message, RuntimeWarning, stacklevel=4)
        return None

    @cached_property
    def _best_gpu(self) -> int:
        return _native.find_gpu(self._artifact)

    @cached_property
    def _best_place(self) -> Place | Error:
        """An error says why the GPU that is there will not do."""
        try:
            if not _native.list_gpus():
                return None
            self._load(self._best_gpu)
        except Error as error:
            return error.with_traceback(None)
        return self._best_gpu

    def _load(self, place: Place) -> _native.Program:
        if place not in self._loaded:
            program = _native.Program(self._artifact, place, self._siblings.get(place))
            self._siblings.setdefault(place, self._loaded.setdefault(place, program))
        return self._loaded[place]


def _describe_type(entry: dict[str, Any], plan: dict[str, Any]) -> str:
    if "value" in entry:
        return f"{plan['symbols'][entry['value']['symbol']]['name']}: {entry['dtype']}"
    shape = entry.get("shape_at_launch", entry["shape"])
    sizes = "".join(f"{size}x" if isinstance(size, int) else "?x" for size in shape)
    return f"tensor<{sizes}{entry['dtype']}>"


def _encode_path(path: StrPath) -> bytes:
    encoded = os.fsencode(path)
    if b"\0" in encoded:
        raise ValueError(f"the path {path!r} has a null character")
    return encoded


def _restore_entry(files: dict[str, bytes], entry: str) -> Executable:
    return Executable(_native.Artifact.from_files(files).get_entry(entry))


def _restore(*files: bytes) -> Executable:
    """Pickles of the first release name this."""
    return Executable(_native.Artifact.create(*files))


def load(folder: StrPath) -> Executable:
    """Reads the artifact that `Executable.save` or accy-compile wrote."""
    return Executable(_native.Artifact.read(_encode_path(folder)))
