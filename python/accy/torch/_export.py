"""A program of torch.export, as one program whose constants are its weights."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind, TensorArgument
from torch.fx import Node
from torch.utils._pytree import keystr, tree_leaves_with_path
from torch.utils._sympy.symbol import SymT, symbol_is_type

from accy import CompileError, Value, _native

from ._attention import taking_attention_over
from ._decompositions import decompositions
from ._lowering import SEED, Emitter, Unsupported, drop_unread_lists
from ._nodes import traced_value, uses_gpu
from ._regions import Region
from ._settings import UnsupportedError
from ._sizes import OpenSymbols, clip_range, open_symbols
from ._symbols import pair_up, solve_symbols

aten: Any = torch.ops.aten

_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd
_ASSERTIONS = aten._assert_async.default, aten._assert_async.msg
_ON_DATA = SymT.UNBACKED_INT, SymT.UNBACKED_FLOAT
_UPDATES = OutputKind.BUFFER_MUTATION, OutputKind.USER_INPUT_MUTATION


class _WholeRegion(Region):
    """No other program can follow this one, for other values of a symbol."""

    symbols: OpenSymbols

    def _call(self, node: Node) -> Any:
        value = super()._call(node)
        if pinned := self.symbols.guards.pinned:
            raise Unsupported(f"on the dynamic size {', '.join(sorted(pinned))}")
        return value

    def translate(self, arguments: Sequence[Any]) -> list[Any]:
        results = super().translate(arguments)
        if self.symbols.guards.pinned:
            raise Unsupported("with a result that needs a dynamic size as a number")
        return results


def _decompose(exported: ExportedProgram) -> ExportedProgram:
    if any(
        symbol_is_type(x, _ON_DATA)
        for each in exported.range_constraints
        for x in each.free_symbols
    ):
        raise CompileError("error: the program has dynamic sizes or numbers that depend on data")
    examples = [each.meta.get("val") for each in exported.graph.find_nodes(op="placeholder")]
    with taking_attention_over(exported.graph_module, examples):
        # Unlike torch.compile, an export keeps whole the ops that are made of others.
        composites = {
            op: function
            for op, function in torch.export.default_decompositions().items()
            if op.has_kernel_for_dispatch_key(_COMPOSITE) or _COMPOSITE in op.py_kernels
        }
        decomposed = exported.run_decompositions(composites | decompositions())
    if drop_unread_lists(decomposed.graph):
        decomposed.graph.eliminate_dead_code()
    return decomposed


def _open_symbols(exported: ExportedProgram, examples: Iterable[Any]) -> OpenSymbols:
    """The examples give the typical sizes."""
    numbers = [n for x in examples for n, _ in pair_up(x, x) if isinstance(n, torch.SymInt)]
    values = solve_symbols((each, each.node.hint) for each in numbers)
    ranges = {symbol: clip_range(exported.range_constraints.get(symbol)) for symbol in values}
    # Tracing assumes that a size is at least 2, but PyTorch lets an export take 1 too.
    ranges = {x: (1 if least == 2 else least, most) for x, (least, most) in ranges.items()}
    symbols = open_symbols(exported.graph_module, values, ranges, is_final=True)
    for guard in numbers[0].node.shape_env.guards if numbers else ():
        symbols.assume(guard.expr)
    return symbols


def _translate(exported: ExportedProgram) -> tuple[Emitter, list[Value], list[str]]:
    graph, signature = exported.graph, exported.graph_signature
    if any(node.target in _ASSERTIONS for node in graph.nodes):
        raise Unsupported("with an assertion")
    tf32 = torch.backends.cuda.matmul.fp32_precision == "tf32"
    b = Emitter(tf32=tf32, for_gpu=uses_gpu(graph))
    examples = {node.name: traced_value(node) for node in graph.find_nodes(op="placeholder")}
    symbols = _open_symbols(exported, examples.values())
    region = _WholeRegion(exported.graph_module, symbols, b)
    updated = {each.target for each in signature.output_specs if each.kind in _UPDATES}
    stored = exported.state_dict | exported.constants

    values: dict[str, Any] = {}
    named: dict[str | None, Value] = {}
    # What the caller passes comes before the buffers that the program updates.
    for spec in sorted(signature.input_specs, key=lambda each: each.kind != InputKind.USER_INPUT):
        name = spec.arg.name
        if not isinstance(spec.arg, TensorArgument):
            values[name] = examples[name]
            if symbols.varies(examples[name]):
                b.scalar_argument(symbols.evaluate(examples[name]), name=name)
        elif spec.kind == InputKind.USER_INPUT or spec.target in updated:
            label, tensor = spec.target or name, region._type(examples[name])
            values[name] = named[label] = b.argument(tensor.shape, tensor.dtype, name=label)
        else:
            values[name] = region.embed(stored[spec.target])

    outputs = zip(
        signature.output_specs, region.translate([values[name] for name in examples]), strict=True
    )
    if SEED in b.inputs:
        raise Unsupported("with random numbers")
    for condition, size in symbols.guards.conditions.items():
        b.require_at_most(0, size, f"the program was exported for {condition}")
    results = sorted(
        ((spec, value) for spec, value in outputs if value is not None),
        key=lambda each: each[0].kind in _UPDATES,
    )
    for number, (spec, _) in enumerate(results):
        if spec.kind in _UPDATES and spec.target is not None:
            b.alias_result(number, named[spec.target])
        elif spec.kind != OutputKind.USER_OUTPUT:
            raise Unsupported(f"with a result of kind {spec.kind.name}")
    returned = exported.call_spec.out_spec
    places = tree_leaves_with_path(returned.unflatten([0] * returned.num_leaves))
    labels = (f"result{keystr(path)}" for path, _ in places)
    given = {id(spec): spec.target or next(labels) for spec in signature.output_specs}
    names = [given[id(spec)] for spec, _ in results]
    return b, [value for _, value in results], names


def _build(exported: ExportedProgram) -> tuple[Emitter, list[Value], list[str]]:
    try:
        return _translate(_decompose(exported))
    except Unsupported as reason:
        raise UnsupportedError(f"error: Accy cannot compile a program {reason}") from None


def print_exported(exported: ExportedProgram) -> str:
    """Its Accy IR, with the weights, which `accy.compile` and accy-compile take."""
    b, results, names = _build(exported)
    return b.finish(*results, names=names)


def compile_exported(
    exported: ExportedProgram, settings: Sequence[tuple[str, bytes]]
) -> _native.Artifact:
    """The weights never become text."""
    b, results, names = _build(exported)
    with b._returning(results, names) as numbers:
        return b._native.compile(numbers, settings)
