"""Builds programs op by op. docs/ops.md has the meaning of each."""

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Literal, TypeVar, cast, get_args

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from accy import _native, _shapes
from accy._attributes import print_attributes
from accy._elementwise import Direction, ElementwiseOps
from accy._nibble_builder import NibbleBuilder
from accy._size import Size, get_typical, is_dynamic
from accy._size_builder import SizeBuilder
from accy._types import TensorType, to_dtype
from accy._value import Number, Operand, Value

Dims = Sequence[int]
Sizes = Sequence[int | Size]
# One value gives one result, and several give a tuple.
Inputs = TypeVar("Inputs", Value, Sequence[Value])
Region = Callable[..., Value | Sequence[Value]]
# The name of a binary op, "replace", or a function of the left operands and then the right ones.
# A comparator may also be a direction, in which the first input is compared.
Combiner = str | Region
Precision = Literal["default", "tf32", "highest"]


def _as_list(values: Operand | Sequence[Operand]) -> list[Value]:
    return cast(list[Value], list(values) if isinstance(values, Sequence) else [values])


def _check_name(name: str) -> str:
    if "\0" in name:
        raise ValueError(f"the name {name!r} has a null character")
    return name


class Builder(ElementwiseOps):
    """Makes the text of one program. An op that is wrong raises CompileError and is left out.

    Nothing is broadcast or converted implicitly, except that a number beside a Value takes its
    type. A dtype is MLIR's name, such as "bf16" or "ui8", or anything that numpy.dtype takes.
    A Size may stand for a number, for a size, for the start of a slice, and for an edge's padding.
    """

    def __init__(self) -> None:
        self._native = _native.Builder()
        self._nibbles = NibbleBuilder(self)
        self._sizes = SizeBuilder(self)
        self._location: tuple[str | None, int, int, str] = (None, 0, 0, "")

    def argument(
        self, shape: Sizes, dtype: DTypeLike, *, writable: bool = False, name: str = ""
    ) -> Value:
        """A `writable` one on a GPU may be updated in place, and then holds a result."""
        tensor = TensorType.of(shape, dtype)
        number = self._native.add_argument(str(self._nibbles.store(tensor)))
        if writable:
            self._native.make_writable(number)
        if name:
            self._native.name_argument(number, _check_name(name))
        value = Value(self, number)
        if is_dynamic(tensor.shape):
            self._sizes.set_shape(value, tensor.shape, is_declared=not self._nibbles.is_in_region)
        return self._nibbles.declare_argument(value, tensor)

    def scalar_argument(self, symbol: Size, dtype: DTypeLike = "i64", *, name: str = "") -> Value:
        """An integer that a call passes by value, and that gives the symbol."""
        return self._sizes.add_argument(symbol, to_dtype(dtype), name)

    def require_at_most(self, small: int | Size, large: int | Size, message: str) -> None:
        """A call in which that does not hold is refused, with the message."""
        self._sizes.require(large - small, _check_name(message))

    def alias_result(self, result: int, argument: Value) -> None:
        """Makes the result of that number live in `argument`, which must have its type."""
        if operator.index(result) < 0:
            raise ValueError(f"results are numbered from 0, so there is no result {result}")
        self._native.alias_result(result, *self._numbers([self._nibbles.find_stored(argument)]))

    def finish(self, *results: Value, names: Sequence[str] = ()) -> str:
        """The text of the program that returns `results`, for `accy.compile`."""
        with self._returning(results, names) as numbers:
            return self._native.print(numbers)

    @contextmanager
    def _returning(self, results: Sequence[Value], names: Sequence[str]) -> Iterator[list[int]]:
        if isinstance(names, str) or len(names) not in (0, len(results)):
            raise ValueError(f"names must have a string for each of the {len(results)} results")
        try:
            for number, name in enumerate(names):
                self._native.name_result(number, _check_name(name))
            yield self._numbers(self._nibbles.declare_results(results))
        finally:
            for number in range(len(names)):
                self._native.name_result(number, "")

    @contextmanager
    def location(self, file: str, line: int, column: int = 0, *, name: str = "") -> Iterator[None]:
        """Diagnostics and the report give this place for the ops that are added inside.

        Their kernels carry the name.
        """
        outer = self._location
        self._native.set_location(file, line, column, name)
        self._location = file, line, column, name
        try:
            yield
        finally:
            self._location = outer
            self._native.set_location(*outer)

    def constant(self, array: ArrayLike) -> Value:
        array = np.asarray(array)
        tensor = TensorType.of(array.shape, array.dtype)
        if tensor.is_packed:
            return self._nibbles.constant(array)
        elements = array.astype(tensor.dtype, copy=False).tobytes()
        return Value(self, self._native.add_constant(str(tensor), elements))

    def full(self, shape: Sizes, value: Number, dtype: DTypeLike) -> Value:
        tensor = TensorType.of(shape, dtype)
        if tensor.is_packed:
            return self._nibbles.full(tensor, value)
        if isinstance(value, Size) and not tensor.shape:
            return self._sizes.make_scalar(value, tensor.dtype)
        # A constant that is empty at the typical sizes would lose its value.
        if isinstance(value, Size) or (is_dynamic(tensor.shape) and 0 in map(get_typical, shape)):
            return self.broadcast_in_dim(self.full((), value, dtype), shape, ())
        with np.errstate(over="ignore"):
            element = np.array(value, tensor.dtype)
        if element.ndim or (tensor.dtype.kind in "biu" and element.item() != value):
            raise ValueError(f"{value!r} is not a value of {tensor.dtype}")
        splat = Value(self, self._native.add_constant(str(tensor), element.tobytes()))
        if is_dynamic(tensor.shape):
            self._sizes.set_shape(splat, tensor.shape, is_declared=True)
        return splat

    def iota(self, shape: Sizes, dtype: DTypeLike, dim: int) -> Value:
        return self._op("iota", [], TensorType.of(shape, dtype), iota_dimension=dim)

    def convert(self, x: Value, dtype: DTypeLike) -> Value:
        return self._op("convert", [x], TensorType.of(x.shape, dtype))

    def bitcast(self, x: Value, dtype: DTypeLike) -> Value:
        return self._op("bitcast", [x], TensorType.of(x.shape, dtype))

    def broadcast_in_dim(self, x: Value, shape: Sizes, dims: Dims) -> Value:
        result = TensorType.of(shape, x.dtype)
        return self._op("broadcast_in_dim", [x], result, broadcast_dimensions=dims)

    def reshape(self, x: Value, shape: Sizes) -> Value:
        return self._op("reshape", [x], TensorType.of(shape, x.dtype))

    def transpose(self, x: Value, dims: Dims) -> Value:
        return self._op("transpose", [x], permutation=dims)

    def reverse(self, x: Value, dims: Dims) -> Value:
        return self._op("reverse", [x], dimensions=dims)

    def slice(self, x: Value, starts: Sizes, limits: Sizes, strides: Dims | None = None) -> Value:
        strides = [1] * len(starts) if strides is None else strides
        return self._op("slice", [x], start_indices=starts, limit_indices=limits, strides=strides)

    def pad(
        self, x: Value, value: Operand, low: Sizes, high: Sizes, interior: Dims | None = None
    ) -> Value:
        return self._op(
            "pad",
            [x, self._scalar(value, x.dtype)],
            edge_padding_low=low,
            edge_padding_high=high,
            interior_padding=[0] * len(low) if interior is None else interior,
        )

    def concatenate(self, values: Sequence[Value], dim: int) -> Value:
        return self._op("concatenate", values, dimension=dim)

    def dynamic_slice(self, x: Value, starts: Sequence[Value], sizes: Sizes) -> Value:
        return self._op("dynamic_slice", [x, *starts], slice_sizes=sizes)

    def dynamic_update_slice(self, x: Value, update: Value, starts: Sequence[Value]) -> Value:
        return self._op("dynamic_update_slice", [x, update, *starts])

    def dot_general(
        self,
        x: Value,
        y: Value,
        contract: tuple[Dims, Dims],
        batch: tuple[Dims, Dims] = ((), ()),
        dtype: DTypeLike | None = None,
        precision: Precision = "default",
    ) -> Value:
        """`contract` and `batch` pair dimensions of `x` with those of `y`."""
        # The verifier names a dimension that is out of range.
        shape = [x.shape[dim] for dim in batch[0] if 0 <= dim < len(x.shape)]
        for side, operand in enumerate((x, y)):
            paired = {*batch[side], *contract[side]}
            shape += [size for dim, size in enumerate(operand.shape) if dim not in paired]
        return self._op(
            "dot_general",
            [x, y],
            TensorType.of(shape, x.dtype if dtype is None else dtype),
            lhs_batching_dimensions=batch[0],
            rhs_batching_dimensions=batch[1],
            lhs_contracting_dimensions=contract[0],
            rhs_contracting_dimensions=contract[1],
            precision=f"#accy<precision {precision}>",
        )

    def attention(
        self,
        queries: Value,
        keys: Value,
        values: Value,
        score: Callable[..., Value | Sequence[Value]],
        sides: Sequence[Value] = (),
        *,
        zero_empty_rows: bool = False,
        precision: Precision = "default",
    ) -> tuple[Value, ...]:
        """Gives the output, and each row's maximum and log_sum.

        `score` takes a query's product with a key, and an element of each side. It returns the
        score, or that and a factor for the weight.
        """
        operands = self._check([queries, keys, values, *sides])
        attributes = {
            "zero_empty_rows": bool(zero_empty_rows),
            "precision": f"#accy<precision {precision}>",
        }
        self._add_region(["f32", *(side.dtype for side in sides)], score)
        return self._add("attention", operands, None, 3, attributes)

    def attention_grad(
        self,
        queries: Value,
        keys: Value,
        values: Value,
        output_grad: Value,
        maximum: Value,
        log_sum: Value,
        delta: Value,
        score: Callable[..., Sequence[Value]],
        sides: Sequence[Value] = (),
        *,
        precision: Precision = "default",
    ) -> tuple[Value, ...]:
        """Gives the gradients of the queries, keys, values and scores.

        `score` takes the product, the score's gradient and an element of each side. It returns the
        score, the product's gradient, and the factor if there is one.
        """
        rows = maximum, log_sum, delta
        operands = self._check([queries, keys, values, output_grad, *rows, *sides])
        attributes = {"precision": f"#accy<precision {precision}>"}
        self._add_region(["f32", "f32", *(side.dtype for side in sides)], score)
        return self._add("attention_grad", operands, None, 4, attributes)

    def gather(
        self,
        x: Value,
        indices: Value,
        *,
        slice_sizes: Sizes,
        index_vector_dim: int,
        offset_dims: Dims = (),
        collapsed_slice_dims: Dims = (),
        start_index_map: Dims = (),
        operand_batching_dims: Dims = (),
        start_indices_batching_dims: Dims = (),
    ) -> Value:
        return self._op(
            "gather",
            [x, indices],
            slice_sizes=slice_sizes,
            index_vector_dim=index_vector_dim,
            offset_dims=offset_dims,
            collapsed_slice_dims=collapsed_slice_dims,
            start_index_map=start_index_map,
            operand_batching_dims=operand_batching_dims,
            start_indices_batching_dims=start_indices_batching_dims,
        )

    def reduce(
        self, x: Inputs, init: Operand | Sequence[Operand], dims: Dims, combiner: Combiner
    ) -> Inputs:
        return self._combine("reduce", x, self._initial_values(x, init), combiner, dimensions=dims)

    def scan(self, x: Inputs, dim: int, combiner: Combiner, reverse: bool = False) -> Inputs:
        return self._combine("scan", x, [], combiner, dimension=dim, reverse=bool(reverse))

    def scatter(
        self,
        x: Inputs,
        indices: Value,
        updates: Inputs,
        combiner: Combiner,
        *,
        index_vector_dim: int,
        update_window_dims: Dims = (),
        inserted_window_dims: Dims = (),
        scatter_dims_to_operand_dims: Dims = (),
        input_batching_dims: Dims = (),
        scatter_indices_batching_dims: Dims = (),
        unique_indices: bool = False,
    ) -> Inputs:
        return self._combine(
            "scatter",
            x,
            [indices, *_as_list(updates)],
            combiner,
            index_vector_dim=index_vector_dim,
            update_window_dims=update_window_dims,
            inserted_window_dims=inserted_window_dims,
            scatter_dims_to_operand_dims=scatter_dims_to_operand_dims,
            input_batching_dims=input_batching_dims,
            scatter_indices_batching_dims=scatter_indices_batching_dims,
            unique_indices=bool(unique_indices),
        )

    def window(
        self, x: Value, dims: Dims, sizes: Dims, strides: Dims = (), dilations: Dims = ()
    ) -> Value:
        steps = {"window_strides": strides, "window_dilations": dilations}
        return self._op("window", [x], None, dimensions=dims, window_dimensions=sizes, **steps)

    def convolution(
        self,
        x: Value,
        kernel: Value,
        *,
        strides: Dims = (),
        low: Dims = (),
        high: Dims = (),
        lhs_dilations: Dims = (),
        rhs_dilations: Dims = (),
        feature_groups: int = 1,
        batch_groups: int = 1,
        dims: tuple[Dims, Dims, Dims] | None = None,
        dtype: DTypeLike | None = None,
        precision: Precision = "default",
    ) -> Value:
        """`dims` are the op's lhs_dims, rhs_dims and result_dims. By default they are in order."""
        dims = dims or (range(len(x.shape)),) * 3
        lists = strides, rhs_dilations, low, high, lhs_dilations
        shape = _shapes.convolve(x.shape, kernel.shape, dims, lists, batch_groups)
        return self._op(
            "convolution",
            [x, kernel],
            TensorType.of(shape, x.dtype if dtype is None else dtype),
            lhs_dimensions=dims[0],
            rhs_dimensions=dims[1],
            result_dimensions=dims[2],
            window_strides=strides,
            padding_low=low,
            padding_high=high,
            lhs_dilations=lhs_dilations,
            rhs_dilations=rhs_dilations,
            feature_group_count=feature_groups,
            batch_group_count=batch_groups,
            precision=f"#accy<precision {precision}>",
        )

    def reduce_window(
        self,
        x: Inputs,
        init: Operand | Sequence[Operand],
        sizes: Dims,
        combiner: Combiner,
        *,
        strides: Dims = (),
        low: Dims = (),
        high: Dims = (),
        base_dilations: Dims = (),
        dilations: Dims = (),
    ) -> Inputs:
        return self._combine(
            "reduce_window",
            x,
            self._initial_values(x, init),
            combiner,
            window_dimensions=sizes,
            window_strides=strides,
            padding_low=low,
            padding_high=high,
            base_dilations=base_dilations,
            window_dilations=dilations,
        )

    def select_and_scatter(
        self,
        x: Value,
        source: Value,
        init: Operand,
        sizes: Dims,
        select: Combiner,
        combiner: Combiner,
        *,
        strides: Dims = (),
        low: Dims = (),
        high: Dims = (),
    ) -> Value:
        operands = self._check([x, source, self._scalar(init, source.dtype)])
        lists = {"window_strides": strides, "padding_low": low, "padding_high": high}
        attributes = {"window_dimensions": sizes, **lists}
        self._add_combiner([x], select)
        self._add_combiner([source], combiner, follows=True)
        return self._add("select_and_scatter", operands, None, 1, attributes)[0]

    def sort(
        self, x: Inputs, dim: int, comparator: Combiner = "lt", limit: int | None = None
    ) -> Inputs:
        return self._combine("sort", x, [], comparator, dimension=dim, limit=limit)

    def top_k(self, x: Value, k: int, dim: int) -> Sequence[Value]:
        """The k greatest in total order, and their i32 places. Of equal ones the first."""

        def is_greater(left: Value, _: Value, right: Value, __: Value) -> Value:
            return self.compare("gt", left, right, total_order=x.dtype.kind not in "biu")

        return self.sort([x, self.iota(x.shape, "i32", dim)], dim, is_greater, k)

    def ragged_dot(
        self,
        x: Value,
        y: Value,
        group_sizes: Value,
        dtype: DTypeLike | None = None,
        precision: Precision = "default",
    ) -> Value:
        leading = x.shape[:1] if len(y.shape) == 3 else (*group_sizes.shape, *x.shape[1:])
        result = TensorType.of((*leading, *y.shape[-1:]), x.dtype if dtype is None else dtype)
        attributes = {"precision": f"#accy<precision {precision}>"}
        return self._op("ragged_dot", [x, y, group_sizes], result, **attributes)

    def loop(
        self,
        carried: Sequence[Value],
        body: Region,
        steering: int | Region,
        inputs: Sequence[Value] = (),
    ) -> tuple[Value, ...]:
        """Runs `body` a number of times, or while a function says so.

        Both take the `inputs` and then the carried values, and can use no other.
        """
        taken = self._check([*inputs, *carried])
        attributes = {"count": None if callable(steering) else operator.index(steering)}
        if callable(steering):
            self._add_region(taken, steering)
        self._add_region(taken, body, follows=callable(steering))
        return self._add_control_flow("loop", taken, carried, attributes)

    def case(
        self, index: Value, branches: Sequence[Region], inputs: Sequence[Value] = ()
    ) -> tuple[Value, ...]:
        """Each branch takes the `inputs`, and can use no other value."""
        operands, yielded = self._check([index, *inputs]), []
        for number, branch in enumerate(branches):
            yielded = self._add_region(inputs, branch, follows=number > 0)
        return self._add_control_flow("case", operands, yielded, {})

    def _check(self, values: Sequence[Value]) -> Sequence[Value]:
        """An op's operands are checked before its regions are built."""
        self._numbers(values)
        return values

    def _numbers(self, values: Sequence[Value]) -> list[int]:
        for value in values:
            if not isinstance(value, Value):
                raise TypeError(f"expected an accy.Value, not a {type(value).__name__}")
            if value._builder is not self:
                raise ValueError(f"{value} belongs to another Builder")
            self._nibbles.refuse(value.dtype)
        return [value._number for value in values]

    def _scalar(self, value: Operand, dtype: DTypeLike) -> Value:
        return value if isinstance(value, Value) else self.full((), value, to_dtype(dtype))

    def _splat_numbers(self, *operands: Operand) -> list[Value]:
        like = next((operand for operand in operands if isinstance(operand, Value)), None)
        if like is None:
            raise TypeError("some operand must be an accy.Value, to give the numbers a type")
        return [
            operand if isinstance(operand, Value) else self.full(like.shape, operand, like.dtype)
            for operand in operands
        ]

    def _add(
        self,
        name: str,
        operands: Sequence[Value],
        result: TensorType | None,
        count: int,
        attributes: Mapping[str, object],
    ) -> tuple[Value, ...]:
        numbers, printed = self._numbers(operands), print_attributes(attributes)
        numbers = self._native.add_op(name, numbers, printed, result and str(result), count)
        results = tuple(Value(self, number) for number in numbers)
        self._sizes.infer(name, operands, attributes, result, results)
        return results

    def _add_control_flow(
        self,
        name: str,
        operands: Sequence[Value],
        like: Sequence[Value],
        attributes: Mapping[str, object],
    ) -> tuple[Value, ...]:
        numbers, printed = self._numbers(operands), print_attributes(attributes)
        numbers = self._native.add_op(name, numbers, printed, None, len(like))
        results = tuple(Value(self, number) for number in numbers)
        for value, model in zip(results, like, strict=True):
            value.shape = model.shape
        return results

    def _op(
        self,
        name: str,
        operands: Sequence[Value],
        result: TensorType | None = None,
        **attributes: object,
    ) -> Value:
        if self._nibbles.are_in(operands, result):
            return self._nibbles.apply(name, operands, result, attributes)
        return self._add(name, operands, result, 1, attributes)[0]

    def _add_region(
        self, taken: Sequence[Value | DTypeLike], body: Region, *, follows: bool = False
    ) -> list[Value]:
        """The next op takes it, after the one before if it `follows`. Gives its results.

        It takes tensors of the types of the values, and scalars of the dtypes.
        """
        (self._native.begin_region if follows else self._native.begin_combiner)()
        yielded: list[int] = []
        try:
            types = [(x.shape, x.dtype) if isinstance(x, Value) else ((), x) for x in taken]
            with self._nibbles.in_region():
                results = body(*(self.argument(*each) for each in types))
            yielded = self._numbers(_as_list(results))
        finally:
            self._native.end_combiner(yielded)
        return _as_list(results)

    def _add_combiner(
        self, inputs: list[Value], combiner: Combiner, *, follows: bool = False
    ) -> None:
        def combine(*scalars: Value) -> Value | Sequence[Value]:
            left, right = scalars[: len(inputs)], scalars[len(inputs) :]
            if combiner == "replace":
                return right
            if combiner in get_args(Direction):
                return self.compare(cast(Direction, combiner), left[0], right[0])
            if isinstance(combiner, str):
                return [self._op(combiner, pair) for pair in zip(left, right, strict=True)]
            return combiner(*scalars)

        self._add_region([value.dtype for value in inputs] * 2, combine, follows=follows)

    def _initial_values(self, x: Inputs, init: Operand | Sequence[Operand]) -> list[Value]:
        inputs, inits = _as_list(x), _as_list(init)
        if len(inits) != len(inputs):
            raise ValueError(f"reduce has {len(inputs)} inputs, but {len(inits)} initial values")
        return [self._scalar(a, b.dtype) for a, b in zip(inits, inputs, strict=True)]

    def _combine(
        self, name: str, x: Inputs, others: list[Value], combiner: Combiner, **attributes: object
    ) -> Inputs:
        inputs = _as_list(x)
        operands = self._check(inputs + others)
        self._add_combiner(inputs, combiner)
        results: Any = self._add(name, operands, None, len(inputs), attributes)
        shaped: Inputs = results[0] if isinstance(x, Value) else results
        return shaped
