"""Convolution, plain and transposed, and its gradients."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from accy import Value
from accy._size import is_dynamic

from .emitter import Emitter, widened
from .registry import aten, lowers
from .windows import Sweep, plan_sweeps, trim


def _convolve(b: Emitter, x: Value, kernel: Value, sweeps: Sequence[Sweep], **more: Any) -> Value:
    """The result is not yet rounded to a narrow type."""
    y = b.convolution(
        x,
        kernel,
        strides=[each.stride for each in sweeps],
        low=[each.low for each in sweeps],
        high=[each.high for each in sweeps],
        lhs_dilations=[each.base_dilation for each in sweeps],
        rhs_dilations=[each.dilation for each in sweeps],
        dtype=widened(x.dtype),
        precision=b.precision(x.dtype),
        **more,
    )
    return trim(b, y, sweeps)


@dataclass(frozen=True)
class _Convolution:
    """The three products among an image, a weight and the features that these two give."""

    b: Emitter
    sweeps: Sequence[Sweep]
    groups: int

    def features(self, image: Value, weight: Value) -> Value:
        return _convolve(self.b, image, weight, self.sweeps, feature_groups=self.groups)

    def image(self, features: Value, weight: Value) -> Value:
        b, groups, (outputs, inputs, *taps) = self.b, self.groups, weight.shape
        # Within each group, the weight's inputs and outputs change places.
        kernel = b.reverse(weight, range(2, len(weight.shape)))
        kernel = b.view(kernel, (groups, outputs // groups, inputs, *taps))
        kernel = b.permute(kernel, [0, 2, 1, *range(3, len(kernel.shape))])
        kernel = b.view(kernel, (groups * inputs, outputs // groups, *taps))
        sweeps = [each.adjoint for each in self.sweeps]
        return _convolve(b, features, kernel, sweeps, feature_groups=groups)

    def weight(self, image: Value, features: Value) -> Value:
        """This one sums over the batch, which so changes places with the channels."""
        dims = ([1, 0, *range(2, len(image.shape))],) * 3
        sweeps = [each.by_taps for each in self.sweeps]
        if is_dynamic(missing := [each.missing for each in sweeps]):
            # With static padding, the number of taps would be dynamic.
            image = self.b.pad(image, 0, [0] * len(image.shape), [0, 0, *missing])
            sweeps = [replace(each, length=each.length + each.missing) for each in sweeps]
        return _convolve(self.b, image, features, sweeps, batch_groups=self.groups, dims=dims)


def _pin_channels(groups: int, x: Value, weight: Value, *others: Value) -> int:
    """Only static ones can be cut in groups."""
    if groups > 1:
        _ = [int(each.shape[1]) for each in (x, weight, *others)], int(weight.shape[0])
    return groups


@lowers(aten.convolution)
def convolution(
    b: Emitter,
    x: Value,
    weight: Value,
    bias: Value | None,
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    transposed: bool,
    output_padding: Sequence[int],
    groups: int,
) -> Value:
    shapes = (b.result.shape, x.shape) if transposed else (x.shape, b.result.shape)
    sweeps = plan_sweeps(len(x.shape) - 2, *shapes, weight.shape, stride, padding, dilation)
    products = _Convolution(b, sweeps, _pin_channels(groups, x, weight))
    y = products.image(x, weight) if transposed else products.features(x, weight)
    return y if bias is None else y + b.broadcast_in_dim(b.cast(bias, y.dtype), y.shape, [1])


@lowers(aten.convolution_backward)
def convolution_backward(
    b: Emitter,
    upstream: Value,
    x: Value,
    weight: Value,
    bias_shape: Any,
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    transposed: bool,
    output_padding: Sequence[int],
    groups: int,
    wanted: Sequence[bool],
) -> list[Value | None]:
    image, features = (upstream, x) if transposed else (x, upstream)
    rank = len(x.shape) - 2
    sweeps = plan_sweeps(rank, image.shape, features.shape, weight.shape, stride, padding, dilation)
    products = _Convolution(b, sweeps, _pin_channels(groups, x, weight, upstream))
    of_input = products.features if transposed else products.image
    return [
        of_input(upstream, weight) if wanted[0] else None,
        products.weight(image, features) if wanted[1] else None,
        b.fold("add", b.widen(upstream), [0, *range(2, 2 + rank)]) if wanted[2] else None,
    ]
