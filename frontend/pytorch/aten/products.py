"""Matrix products and convolutions. A constant weight is read from panels, which the matrix unit need not pack."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from akg.pytorch.aten.reductions import reduction
from akg.pytorch.aten.table import lowers
from akg.pytorch.aten.views import padded, reshaped
from akg.pytorch.nodes import derive
from akg.pytorch.sizes import Size, Unsupported, listed, shape_of, shifted
from akg.pytorch.writer import Element, Value, Writer, literal


def panels(weight: torch.Tensor, order: Sequence[int], width: int) -> torch.Tensor:
    """With its axes in this order, and the last cut into panels, whose number becomes the first axis."""
    return weight.permute(*order).unflatten(-1, (-1, width)).movedim(-2, 0).contiguous()


def _in_panels(writer: Writer, weight: Value, order: Sequence[int]) -> Value | None:
    if not (weight.weight and writer.columns):
        return None
    count, width = weight.shape[order[-1]], writer.columns * 4 // max(4, weight.dtype.itemsize)
    with writer.node.graph.inserting_before(writer.node):
        return writer.input(derive(panels, weight.weight, order, count if count % width else width), is_weight=True)


def _by_panels(writer: Writer, element: Element, outer: Sequence[Size], packed: Value) -> Value:
    """A result whose last axis is computed as a panel and a column within it."""
    count, width = packed.shape[0], packed.shape[-1]
    result = writer.define(element, role="panels", shape=(*outer, count, width))
    return reshaped(writer, result, (*outer, count * width))


@lowers("mm bmm mv dot")
def _multiply(writer: Writer, left: Value, right: Value) -> Value:
    if right.rank != 2 or not (packed := _in_panels(writer, right, (0, 1))):
        return writer.assign(f"{writer.whole(left)} @ {writer.whole(right)}")
    writer.require(left.shape[1], "==", right.shape[0])

    def element(i: str, panel: str, column: str) -> str:
        return reduction("sum", lambda k: f"{left.at(i, k)} * {packed.at(panel, k, column)}", right.shape[:1])

    return _by_panels(writer, element, left.shape[:1], packed)


@lowers("addmm baddbmm")
def _multiply_add(writer: Writer, x: Value, left: Value, right: Value, beta: Any, alpha: Any) -> Value:
    product = _multiply(writer, left, right)

    def element(*at: str) -> str:
        terms = [(alpha, product), (beta, x)] if beta != 0 else [(alpha, product)]
        return " + ".join(
            ("" if factor == 1 else f"{literal(factor, x.dtype)} * ") + writer.broadcast(term, at, product.shape)
            for factor, term in terms
        )

    return writer.define(element)


@lowers("convolution")
def _convolve(writer: Writer, x: Value, weight: Value, bias: Value | None, *options: Any) -> Value:
    *lists, groups = options
    transposed = lists.pop(3)
    stride, padding, dilation, extra = (list(each) * (x.rank - 2 if len(each) == 1 else 1) for each in lists)
    if not x.dtype.is_floating_point or not all(isinstance(n, int) for n in (groups, *stride, *padding, *extra)):
        raise Unsupported("it convolves integers, or has a symbolic stride or padding")
    # With few channels, such as an image's three, whole rows make better vectors.
    if groups == 1 and not transposed and isinstance(x.shape[1], int) and x.shape[1] >= writer.columns:
        if packed := _in_panels(writer, weight, (*range(2, x.rank), 1, 0)):
            framed = padded(writer, x, [(0, 0), (0, 0), *zip(padding, padding, strict=True)])
            return _channels_last(writer, framed, packed, bias, stride, dilation)
    arguments = [writer.whole(x), writer.whole(weight), *([writer.whole(bias)] if bias else [])]
    named = {"stride": stride, "padding": padding, "dilation": dilation} | (
        {"output_padding": extra} if transposed else {}
    )
    arguments += [f"{name} = [{listed(sizes)}]" for name, sizes in named.items()] + [f"groups = {groups}"]
    return writer.assign(f"conv{'_transpose' if transposed else ''}{x.rank - 2}d({', '.join(arguments)})")


def _channels_last(
    writer: Writer, x: Value, packed: Value, bias: Value | None, stride: Sequence[int], dilation: Sequence[int]
) -> Value:
    batch, _, *image = shape = shape_of(writer.example)

    def element(n: str, *rest: str) -> str:
        *pixel, panel, column = rest

        def term(*taps: str) -> str:
            return f"{x.at(n, taps[-1], *window(pixel, taps, stride, dilation))} * {packed.at(panel, *taps, column)}"

        return reduction("sum", term, packed.shape[1:-1])

    result = _by_panels(writer, element, (batch, *image), packed)

    def biased(n: str, channel: str, *pixel: str) -> str:
        return result.at(n, *pixel, channel) + (f" + {bias.at(channel)}" if bias else "")

    return writer.define(biased, (0, *range(2, len(shape)), 1))


def window(pixel: Sequence[str], taps: Sequence[str], stride: Sequence[int], dilation: Sequence[int]) -> list[str]:
    """The subscripts of one tap of the window for one pixel of the result."""
    terms = zip(pixel, taps, stride, dilation, strict=False)
    return [shifted(i, 0, step) + ("" if k == "0" else f" + {shifted(k, 0, gap)}") for i, k, step, gap in terms]
