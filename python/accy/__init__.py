"""Accy compiles tensor programs to PTX, and runs them on a GPU or on its simulator."""

from importlib import import_module
from typing import TYPE_CHECKING

from accy._errors import CompileError, Error, Fault

__all__ = [
    "Builder",
    "CompileError",
    "DeviceArray",
    "Error",
    "Executable",
    "Fault",
    "Graph",
    "Profile",
    "Size",
    "Value",
    "compile",
    "find_target",
    "load",
    "release_memory",
    "tune",
]

if TYPE_CHECKING:
    from accy._arrays import DeviceArray
    from accy._builder import Builder
    from accy._call import Graph
    from accy._compile import compile
    from accy._devices import find_target, release_memory
    from accy._executable import Executable, load
    from accy._profile import Profile
    from accy._size import Size
    from accy._tune import tune
    from accy._value import Value
else:
    # Names load on first use, so that the tools start without NumPy, and Accy without JAX.
    _HOMES = {
        "Builder": "_builder",
        "DeviceArray": "_arrays",
        "Executable": "_executable",
        "Graph": "_call",
        "Profile": "_profile",
        "Size": "_size",
        "Value": "_value",
        "compile": "_compile",
        "find_target": "_devices",
        "load": "_executable",
        "release_memory": "_devices",
        "tune": "_tune",
    }

    def __getattr__(name: str) -> object:
        if name in ("jax", "torch"):
            return import_module(f"accy.{name}")
        if name == "__version__":
            return import_module("accy._native").VERSION
        if name not in _HOMES:
            raise AttributeError(f"module 'accy' has no attribute {name!r}")
        return getattr(import_module(f"accy.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
