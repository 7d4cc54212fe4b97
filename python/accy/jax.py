"""Runs JAX functions with Accy.

To JAX, such a function is a jax.jit of one custom call. So JAX's own caches say when to trace
again, and XLA gives the call its memory and its stream.
"""

import functools
import inspect
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NamedTuple, overload
from weakref import WeakKeyDictionary

import jax

from accy import _native, _xla
from accy._compile import compile
from accy._devices import parse_device
from accy._errors import CompileError
from accy._executable import Executable
from accy._jax_shapes import SymbolicShapes

__all__ = ["Jitted", "export", "jit"]

_TRANSFORMED = (
    "JAX cannot transform a function that Accy runs; "
    "put accy.jax.jit outermost, as in accy.jax.jit(jax.grad(f))"
)
_is_tracing = ContextVar("is_tracing", default=False)


@dataclass(frozen=True)
class _Static:
    """An argument that is part of the program. To JAX it is a pytree without leaves."""

    value: Any
    # 1, 1.0 and True are equal, but trace differently.
    kind: type


jax.tree_util.register_static(_Static)


def _unwrap(argument: Any) -> Any:
    return argument.value if isinstance(argument, _Static) else argument


def _wrap(value: Any, is_static: bool) -> Any:
    if not is_static:
        return value
    try:
        hash(value)
    except TypeError as error:
        raise TypeError(f"a static argument must be hashable: {error}") from None
    return _Static(value, type(value))


def _has_tracer(tree: Any) -> bool:
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(tree))


def _mark_leaves(value: Any, mark: bool) -> Any:
    return jax.tree.map(lambda _: mark, value)


def _name_leaves(
    function: Callable[..., Any], args: list[Any], kwargs: dict[str, Any]
) -> list[str]:
    """As JAX would, such as "weights['w']", in the order of the leaves."""
    names = [f"args[{number}]" for number in range(len(args))]
    with suppress(TypeError, ValueError):
        for number, each in enumerate(inspect.signature(function).parameters.values()):
            if number < len(args) and each.kind <= each.POSITIONAL_OR_KEYWORD:
                names[number] = each.name
    return [
        name + jax.tree_util.keystr(path)
        for name, value in [*zip(names, args, strict=True), *sorted(kwargs.items())]
        for path, _ in jax.tree.leaves_with_path(value)
    ]


class _Selection:
    """Some arguments of a function, whether they are passed by position or by name."""

    def __init__(
        self,
        function: Callable[..., Any],
        numbers: int | Iterable[int] | None,
        names: str | Iterable[str] | None,
        purpose: str,
    ) -> None:
        self.numbers = {numbers} if isinstance(numbers, int) else {*(numbers or ())}
        self.names = {names} if isinstance(names, str) else {*(names or ())}
        if not self.numbers and not self.names:
            return
        parameters = inspect.signature(function).parameters
        kinds = {parameter.kind for parameter in parameters.values()}
        positional = [
            name for name, each in parameters.items() if each.kind <= each.POSITIONAL_OR_KEYWORD
        ]
        unknown: set[object] = set()
        if inspect.Parameter.VAR_KEYWORD not in kinds:
            unknown |= self.names - parameters.keys()
        if inspect.Parameter.VAR_POSITIONAL not in kinds:
            unknown |= self.numbers - set(range(-len(positional), len(positional)))
        if unknown:
            raise ValueError(f"the function has no argument {unknown.pop()!r} to {purpose}")
        for number, name in enumerate(positional):
            if number in self.numbers or name in self.names:
                self.numbers.add(number)
                self.names.add(name)

    def map(
        self, function: Callable[[Any, bool], Any], args: Iterable[Any], kwargs: dict[str, Any]
    ) -> tuple[list[Any], dict[str, Any]]:
        """Gives `function` each argument, and whether it is selected."""
        args = list(args)
        numbers = {number + len(args) if number < 0 else number for number in self.numbers}
        return (
            [function(value, number in numbers) for number, value in enumerate(args)],
            {name: function(value, name in self.names) for name, value in kwargs.items()},
        )


class _Trace(NamedTuple):
    arguments: tuple[list[Any], dict[str, Any]]
    leaves: list[Any]
    types: list[Any]
    jitted: Any
    """The function of the leaves."""
    traced: Any


@dataclass
class _Symbolic:
    """XLA needs a call for each size, and these let all of them share one trace and one compile."""

    shapes: SymbolicShapes
    jits: dict[Any, Any] = field(default_factory=dict)
    """By the arguments' tree. JAX's cache of each says whether a trace still holds."""
    compiled: WeakKeyDictionary[Any, dict[str | None, Executable]] = field(
        default_factory=WeakKeyDictionary
    )
    """By the trace's jaxpr, and the target."""


class Jitted:
    """What `jit` returns. It compiles whenever jax.jit would, but not for a dynamic size."""

    # Pickles of the first release lack these.
    _shapes: tuple[Any, Any] = None, None
    _symbolic: _Symbolic | None = None

    def __init__(
        self,
        function: Callable[..., Any],
        static_argnums: int | Iterable[int] | None,
        static_argnames: str | Iterable[str] | None,
        device: str,
        options: dict[str, Any],
        donate_argnums: int | Iterable[int] | None = (),
        donate_argnames: str | Iterable[str] | None = (),
    ) -> None:
        if not callable(function):
            raise TypeError(f"expected a function, not a {type(function).__name__}")
        functools.update_wrapper(self, function, updated=())
        options = dict(options)
        self._shapes = options.pop("shapes", None), options.pop("bounds", None)
        inspect.signature(compile).bind("", **options)
        self._function = function
        self._device = device
        self._options = options
        self._static = _Selection(function, static_argnums, static_argnames, "make static")
        self._donated = _Selection(function, donate_argnums, donate_argnames, "donate")
        self._jits: dict[str | None, Any] = {}
        # Chosen by the first call, since a decorator must not start JAX's backends.
        self._dispatch: Callable[..., Any] | None = None

    def _trace(self, args: Iterable[Any], kwargs: dict[str, Any]) -> _Trace:
        wrapped = self._static.map(_wrap, args, kwargs)
        leaves, tree = jax.tree.flatten(wrapped)

        def flat(*traced: Any) -> Any:
            args, kwargs = jax.tree.unflatten(tree, traced)
            named = {name: _unwrap(value) for name, value in kwargs.items()}
            token = _is_tracing.set(True)
            try:
                return self._function(*map(_unwrap, args), **named)
            finally:
                _is_tracing.reset(token)

        jitted, types = jax.jit(flat, keep_unused=True), list(map(_xla.describe, leaves))
        if self._shapes != (None, None):
            if self._symbolic is None:
                self._symbolic = _Symbolic(SymbolicShapes(self._function, *self._shapes))
            jitted = self._symbolic.jits.setdefault(tree, jitted)
            types = self._symbolic.shapes.describe(*wrapped, types)
        traced = jitted.trace(*types)
        # Traced values that the function closes over become inputs too.
        if len(traced.jaxpr.in_avals) != len(leaves) or _has_tracer(traced.jaxpr.consts):
            raise TypeError(_TRANSFORMED)
        return _Trace(wrapped, leaves, types, jitted, traced)

    def _lower(self, trace: _Trace) -> str:
        donated = jax.tree.leaves(self._donated.map(_mark_leaves, *trace.arguments))
        names = _name_leaves(self._function, *trace.arguments)
        return _xla.lower(trace.jitted, trace.types, trace.traced, donated, names)

    def _compile(self, trace: _Trace, target: str | None) -> Executable:
        options = {**self._options, "target": self._options.get("target") or target}
        if self._symbolic is None:
            return compile(self._lower(trace), **options)
        compiled = self._symbolic.compiled.setdefault(trace.traced.jaxpr, {})
        if target not in compiled:
            options["bounds"] = self._symbolic.shapes.list_bounds(trace.types)
            compiled[target] = compile(self._lower(trace), **options)
        return compiled[target]

    def _get_jit(self, target: str | None) -> Any:
        """`target` is that of the arrays' GPU, and an option overrides it."""

        def stage(*args: Any, **kwargs: Any) -> Any:
            trace = self._trace(args, kwargs)
            exe = self._compile(trace, target)
            return _xla.call(exe, trace.leaves, trace.traced.out_info, self._device)

        if target not in self._jits:
            stage.__name__ = getattr(self._function, "__name__", "accy")
            self._jits[target] = jax.jit(
                stage,
                static_argnums=sorted(self._static.numbers),
                static_argnames=sorted(self._static.names),
                donate_argnums=sorted(self._donated.numbers),
                donate_argnames=sorted(self._donated.names),
            )
        return self._jits[target]

    def _is_device_named(self) -> bool:
        return self._device == "sim" or parse_device(self._device) is not None

    @contextmanager
    def _at_home(self, arguments: object) -> Iterator[Any]:
        """Gives the jax.jit for the device that these arguments are on, or will be put on."""
        is_named = self._is_device_named()
        home = _xla.find_named(self._device) if is_named else _xla.find_home(arguments)
        with jax.default_device(home) if is_named else nullcontext():
            yield self._get_jit(_xla.find_target(home, self._device))

    def _call_at_home(self, *args: Any, **kwargs: Any) -> Any:
        """The slower way, for the simulator, a named device, or GPUs of several kinds."""
        # With its inputs ready, XLA runs a call for the host on this thread, which hears Ctrl-C.
        if self._device == "sim" or not _xla.has_gpus():
            jax.block_until_ready((args, kwargs))
        with self._at_home((args, kwargs)) as jitted:
            return jitted(*args, **kwargs)

    def _choose_dispatch(self) -> Callable[..., Any]:
        target = None if self._is_device_named() else _xla.find_only_target()
        self._dispatch = self._get_jit(target) if target else self._call_at_home
        return self._dispatch

    def _explain_failure(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        _native.raise_xla_failure()
        if _has_tracer(self._static.map(_wrap, args, kwargs)):
            raise TypeError(_TRANSFORMED)

    def executable(self, *args: Any, **kwargs: Any) -> Executable:
        """What a call with these arguments runs. It takes and gives the pytrees' leaves."""
        with self._at_home((args, kwargs)) as jitted:
            return _xla.find_key(jitted.trace(*args, **kwargs)).exe

    def clear_cache(self) -> None:
        """Forgets what this function has traced and compiled."""
        self._jits, self._dispatch, self._symbolic = {}, None, None

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if _is_tracing.get():
            return self._function(*args, **kwargs)
        try:
            results = (self._dispatch or self._choose_dispatch())(*args, **kwargs)
        except CompileError:
            raise
        except Exception:
            self._explain_failure(args, kwargs)
            raise
        _native.raise_xla_failure()
        return results

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_jits": {}, "_dispatch": None, "_symbolic": None}

    def __get__(self, instance: object, owner: object = None) -> Any:
        return self if instance is None else functools.partial(self, instance)


@overload
def jit(function: Callable[..., Any], **options: Any) -> Jitted: ...
@overload
def jit(function: None = None, **options: Any) -> Callable[[Callable[..., Any]], Jitted]: ...
def jit(
    function: Callable[..., Any] | None = None,
    *,
    static_argnums: int | Iterable[int] | None = (),
    static_argnames: str | Iterable[str] | None = (),
    donate_argnums: int | Iterable[int] | None = (),
    donate_argnames: str | Iterable[str] | None = (),
    device: str = "auto",
    **options: Any,
) -> Any:
    """Like jax.jit, but Accy compiles and runs the function. `options` are `accy.compile`'s.

    With `shapes` or `bounds`, one compile serves many sizes. `shapes` has, for each argument, None
    or a symbolic shape of jax.export such as "b, s, _", or a pytree of them. `bounds` maps each
    symbol to its bound, and a key such as "0.1" makes that dimension of that leaf dynamic.

    Without a function, it gives a decorator.
    """

    def decorate(function: Callable[..., Any]) -> Jitted:
        static, donated = (static_argnums, static_argnames), (donate_argnums, donate_argnames)
        return Jitted(function, *static, device, options, *donated)

    return decorate if function is None else decorate(function)


def export(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> str:
    """The StableHLO of a function, as accy-compile reads it.

    The arguments are examples, and may be jax.ShapeDtypeStruct. For static ones, give a function
    from `jit`. The program takes and gives the pytrees' leaves.
    """
    jitted = function if isinstance(function, Jitted) else jit(function)
    return jitted._lower(jitted._trace(args, kwargs))
