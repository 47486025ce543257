"""Convolution, and the windows that it shares with pooling."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from akg.dsl.graph.builder import SourceError, Value
from akg.dsl.graph.sizes import Shape, least
from akg.importers.onnx.builder import Converter, OnnxBuilder, concrete
from akg.importers.onnx.tensors import Unsupported


@dataclass(frozen=True)
class Window:
    image: Shape  # of the result
    arguments: dict[str, Any]  # the library's, without those that have their defaults


def window_of(
    x: Value,
    kernel: Sequence[Any],
    auto_pad: str = "NOTSET",
    strides: list[int] | None = None,
    dilations: list[int] | None = None,
    pads: list[int] | None = None,
    ceil_mode: int = 0,
) -> Window:
    rank = _image_rank(x)
    strides, dilations, pads = strides or [1] * rank, dilations or [1] * rank, list(pads or [0] * 2 * rank)
    if not len(kernel) == len(strides) == len(dilations) == len(pads) / 2 == rank or min(strides + dilations) < 1:
        raise SourceError(
            f"it needs a kernel size, two pads, and a positive stride and dilation for each of {rank} axes"
        )
    is_ceiling, image = bool(ceil_mode) and auto_pad == "NOTSET", []
    for axis, (size, stride) in enumerate(zip(x.shape[2:], strides, strict=True)):
        reach = dilations[axis] * (kernel[axis] - 1) + 1
        if auto_pad.startswith("SAME"):
            total = max(concrete(reach) - 1 - (0 if stride == 1 else (concrete(size) - 1) % stride), 0)
            pads[axis] = total // 2 if auto_pad == "SAME_UPPER" else total - total // 2
            pads[rank + axis] = total - pads[axis]
        spare = size + pads[axis] + pads[rank + axis] - reach
        image.append((least(spare + stride - 1, size + pads[axis] - 1) if is_ceiling else spare) // stride + 1)
    arguments = {
        "stride": strides,
        "padding": pads[:rank] if any(pads) else None,
        "end_padding": pads[rank:] if pads[rank:] != pads[:rank] else None,
        "dilation": dilations if max(dilations) > 1 else None,
        "ceil_mode": is_ceiling or None,
    }
    return Window(tuple(image), arguments)


def convolution_window(graph: OnnxBuilder, x: Value, kernel: Sequence[Any], **layout: Any) -> Window:
    """A convolution, unlike a pooling, may not have an empty image as its result."""
    window = window_of(x, kernel, **layout)
    for axis, size in enumerate(window.image, 2):
        graph.require(size >= 1, f"axis {axis} of the input, with its padding, is shorter than the window")
    return window


def _image_rank(x: Value) -> int:
    if not 3 <= x.rank <= 5:
        raise Unsupported(f"only inputs of rank 3, 4 or 5 are supported, not {x.rank}")
    return x.rank - 2


def _conv(
    graph: OnnxBuilder,
    x: Value,
    weight: Value,
    bias: Any = None,
    *,
    group: int,
    kernel_shape: Any = None,
    **layout: Any,
) -> Value:
    window = convolution_window(graph, x, weight.shape[2:], **layout)
    shape, groups = (x.shape[0], weight.shape[0], *window.image), group if group > 1 else None
    return graph.call(f"conv{x.rank - 2}d", x, weight, bias=bias, groups=groups, shape=shape, **window.arguments)


def _conv_transpose(
    graph: OnnxBuilder,
    x: Value,
    weight: Value,
    bias: Value | None = None,
    *,
    group: int,
    auto_pad: str,
    kernel_shape: Any = None,
    strides: Any = None,
    dilations: Any = None,
    pads: Any = None,
    output_padding: Any = None,
    output_shape: Any = None,
) -> Value:
    rank = _image_rank(x)
    strides, dilations, pads = strides or [1] * rank, dilations or [1] * rank, pads or [0] * 2 * rank
    if auto_pad.startswith("SAME") or output_shape:
        wanted = (
            output_shape[-rank:] if output_shape else [size * n for size, n in zip(x.shape[2:], strides, strict=True)]
        )
        reaches = [gap * (taps - 1) + 1 for gap, taps in zip(dilations, weight.shape[2:], strict=True)]
        sides = zip(x.shape[2:], strides, output_padding or [0] * rank, reaches, wanted, strict=True)
        totals = [concrete((size - 1) * stride + more + reach - result) for size, stride, more, reach, result in sides]
        before = [max(total // 2 if auto_pad == "SAME_UPPER" else total - total // 2, 0) for total in totals]
        pads = before + [total - first for total, first in zip(totals, before, strict=True)]
    extra = [more + pads[axis] - pads[rank + axis] for axis, more in enumerate(output_padding or [0] * rank)]
    image = [
        (size - 1) * strides[axis] + dilations[axis] * (weight.shape[2 + axis] - 1) + 1 - 2 * pads[axis] + extra[axis]
        for axis, size in enumerate(x.shape[2:])
    ]
    layout: dict[str, Any] = {"stride": strides, "padding": pads[:rank], "output_padding": extra, "dilation": dilations}
    shape = (x.shape[0], weight.shape[1] * group, *image)
    return graph.call(f"conv_transpose{rank}d", x, weight, bias=bias, groups=group, shape=shape, **layout)


CONVERTERS: dict[str, Converter] = {"Conv": _conv, "ConvTranspose": _conv_transpose}
