"""Makes the shapes of a JAX function's arguments symbolic, and names their bounds."""

import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import jax

Bounds = Mapping[str, int | str]
_PLACE = re.compile(r"(\d+)\.(\d+)")
# Not a function, such as the floordiv of floordiv(b, 2).
_NAME = re.compile(r"\b[A-Za-z_]\w*\b(?!\()")


def _is_none(node: object) -> bool:
    return node is None


def _list_positional(function: Callable[..., Any]) -> list[str]:
    with suppress(TypeError, ValueError):
        parameters = inspect.signature(function).parameters.values()
        return [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]
    return []


class SymbolicShapes:
    """The options `shapes` and `bounds` of accy.jax.jit."""

    def __init__(self, function: Callable[..., Any], shapes: Any, bounds: Bounds | None) -> None:
        if shapes is not None and (isinstance(shapes, str) or not isinstance(shapes, Sequence)):
            raise TypeError("shapes must be a sequence, with a shape or None for each argument")
        self._shapes = list(shapes or ())
        self._by_name = dict(zip(_list_positional(function), self._shapes, strict=False))
        self._bounds = dict(bounds or {})
        # JAX finds its earlier trace only if the symbols are of the same scope.
        self._scope = jax.export.SymbolicScope()

    def _list_texts(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[str | None]:
        """The shape of each leaf, as it was written."""
        shapes = [*self._shapes, *[None] * len(args)]
        pairs = [
            *zip(shapes, args, strict=False),
            *((self._by_name.get(name), kwargs[name]) for name in sorted(kwargs)),
        ]
        texts: list[str | None] = []
        for prefix, argument in pairs:
            jax.tree.map(
                lambda text, part: texts.extend([text] * len(jax.tree.leaves(part))),
                prefix,
                argument,
                is_leaf=_is_none,
            )
        return texts

    def describe(
        self, args: Sequence[Any], kwargs: Mapping[str, Any], types: Sequence[Any]
    ) -> list[Any]:
        """The symbolic form of `types`, which are those of the arguments' leaves."""
        shapes = [
            list(jax.export.symbolic_shape(text, like=each.shape, scope=self._scope))
            for text, each in zip(self._list_texts(args, kwargs), types, strict=True)
        ]
        for place in filter(None, map(_PLACE.fullmatch, self._bounds)):
            leaf, dim = map(int, place.groups())
            if leaf >= len(shapes) or dim >= len(shapes[leaf]):
                raise ValueError(f"bounds has {place[0]!r}, but the arguments have no such size")
            if isinstance(shapes[leaf][dim], int):
                name = f"size_{leaf}_{dim}"
                (shapes[leaf][dim],) = jax.export.symbolic_shape(name, scope=self._scope)
        return [
            jax.ShapeDtypeStruct(shape, each.dtype, weak_type=each.weak_type)
            for shape, each in zip(shapes, types, strict=True)
        ]

    def _get_bound(self, name: str) -> str:
        if name not in self._bounds:
            raise ValueError(f"the dynamic size {name!r} needs an entry in bounds")
        return str(self._bounds[name])

    def _find_bound(self, size: str) -> str:
        if _NAME.fullmatch(size):
            return self._get_bound(size)
        # A sum or a multiple is largest where its symbols are.
        largest = _NAME.sub(lambda name: self._get_bound(name[0]).partition(":")[0], size)
        return str(jax.export.symbolic_shape(largest)[0])

    def list_bounds(self, types: Sequence[Any]) -> dict[str, int | str]:
        """Those of each dynamic dimension of the symbolic `types`, for `accy.compile`."""
        sizes = {
            f"{leaf}.{dim}": str(size)
            for leaf, each in enumerate(types)
            for dim, size in enumerate(each.shape)
            if not isinstance(size, int)
        }
        known = {*sizes, *_NAME.findall(" ".join(sizes.values()))}
        if unknown := sorted(self._bounds.keys() - known):
            raise ValueError(f"bounds has {unknown[0]!r}, which is in no shape")
        return {
            place: self._bounds[place] if place in self._bounds else self._find_bound(size)
            for place, size in sizes.items()
        }
