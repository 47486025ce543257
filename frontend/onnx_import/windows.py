"""Convolution and pooling."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from akg.onnx_import.sizes import Refused, Shape, ceil_divide, concrete, floor_divide, least
from akg.onnx_import.values import Value
from akg.onnx_import.writer import Converter, Writer


@dataclass(frozen=True)
class _Window:
    image: Shape  # of the result
    arguments: dict[str, Any]  # the library's, without those that have their defaults


def _window(
    x: Value,
    kernel: Sequence[Any],
    auto_pad: str = "NOTSET",
    strides: list[int] | None = None,
    dilations: list[int] | None = None,
    pads: list[int] | None = None,
    ceil_mode: int = 0,
) -> _Window:
    rank = _image_rank(x)
    strides, dilations, pads = strides or [1] * rank, dilations or [1] * rank, list(pads or [0] * 2 * rank)
    is_ceiling, image = bool(ceil_mode) and auto_pad == "NOTSET", []
    for axis, (size, stride) in enumerate(zip(x.shape[2:], strides, strict=True)):
        reach = dilations[axis] * (kernel[axis] - 1) + 1
        if auto_pad.startswith("SAME"):
            total = max(concrete(reach) - 1 - (0 if stride == 1 else (concrete(size) - 1) % stride), 0)
            pads[axis] = total // 2 if auto_pad == "SAME_UPPER" else ceil_divide(total, 2)
            pads[rank + axis] = total - pads[axis]
        spare = size + pads[axis] + pads[rank + axis] - reach
        image.append(
            floor_divide(least(spare + stride - 1, size + pads[axis] - 1) if is_ceiling else spare, stride) + 1
        )
    arguments = {
        "stride": strides,
        "padding": pads[:rank] if any(pads) else None,
        "end_padding": pads[rank:] if pads[rank:] != pads[:rank] else None,
        "dilation": dilations if max(dilations) > 1 else None,
        "ceil_mode": is_ceiling or None,
    }
    return _Window(tuple(image), arguments)


def _image_rank(x: Value) -> int:
    if not 3 <= x.rank <= 5:
        raise Refused(f"the input must have rank 3, 4 or 5, not {x.rank}")
    return x.rank - 2


def _conv(
    writer: Writer, x: Value, weight: Value, bias: Any = None, *, group: int, kernel_shape: Any = None, **layout: Any
) -> Value:
    window = _window(x, weight.shape[2:], **layout)
    shape, groups = (x.shape[0], weight.shape[0], *window.image), group if group > 1 else None
    return writer.call(f"conv{x.rank - 2}d", x, weight, bias=bias, groups=groups, shape=shape, **window.arguments)


def _conv_transpose(
    writer: Writer,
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
    if auto_pad.startswith("SAME") or output_shape:
        raise Refused("padding that follows from the result's shape is not supported")
    rank = _image_rank(x)
    strides, dilations, pads = strides or [1] * rank, dilations or [1] * rank, pads or [0] * 2 * rank
    extra = [more + pads[axis] - pads[rank + axis] for axis, more in enumerate(output_padding or [0] * rank)]
    image = [
        (size - 1) * strides[axis] + dilations[axis] * (weight.shape[2 + axis] - 1) + 1 - 2 * pads[axis] + extra[axis]
        for axis, size in enumerate(x.shape[2:])
    ]
    layout = {"stride": strides, "padding": pads[:rank], "output_padding": extra, "dilation": dilations}
    shape = (x.shape[0], weight.shape[1] * group, *image)
    return writer.call(f"conv_transpose{rank}d", x, weight, bias=bias, groups=group, shape=shape, **layout)


def _max_pool(writer: Writer, x: Value, *, kernel_shape: list[int], storage_order: int = 0, **layout: Any) -> Value:
    window = _window(x, kernel_shape, **layout)
    return writer.call(f"max_pool{x.rank - 2}d", x, kernel_shape, shape=x.shape[:2] + window.image, **window.arguments)


def _average_pool(writer: Writer, x: Value, *, kernel_shape: list[int], count_include_pad: int, **layout: Any) -> Value:
    window = _window(x, kernel_shape, **layout)
    if window.arguments["dilation"]:
        raise Refused("dilations are not supported")
    arguments = window.arguments | {"count_include_pad": bool(count_include_pad)}
    return writer.call(f"avg_pool{x.rank - 2}d", x, kernel_shape, shape=x.shape[:2] + window.image, **arguments)


CONVERTERS: dict[str, Converter] = {
    "AveragePool": _average_pool,
    "Conv": _conv,
    "ConvTranspose": _conv_transpose,
    "MaxPool": _max_pool,
}
