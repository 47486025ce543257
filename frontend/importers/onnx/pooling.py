"""Pooling, and its inverses."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from akg.dsl.graph.builder import Value
from akg.dsl.graph.movement import broadcast_to, full
from akg.dsl.graph.sizes import Shape, exact_quotient
from akg.dsl.graph.terms import Term, all_of, in_range, term, where
from akg.dsl.ir.types import Type
from akg.importers.onnx.builder import Converter, OnnxBuilder
from akg.importers.onnx.movement import reshape
from akg.importers.onnx.tensors import Unsupported
from akg.importers.onnx.windows import Window, window_of


class _Taps:
    """The pixels under each window, for the kinds of pooling that the library lacks."""

    def __init__(self, x: Value, kernel: Sequence[int], window: Window) -> None:
        self.x, self.kernel, self.shape, given = x, kernel, x.shape[:2] + window.image, window.arguments
        self.strides, self.dilations = given["stride"], given["dilation"] or [1] * len(kernel)
        self.before = given["padding"] or [0] * len(kernel)
        self.after = given["end_padding"] or self.before

    def pixel(self, at: Sequence[Term], taps: Sequence[Term]) -> list[Term]:
        sides = zip(at[2:], taps, self.strides, self.dilations, self.before, strict=True)
        return [i * stride + tap * gap - margin for i, tap, stride, gap, margin in sides]

    def reduce(self, kind: str, at: Sequence[Term], formula: Callable[[Term, list[Term]], Term]) -> Term:
        """The formula takes an element of the image, and its position there."""

        def element(*taps: Term) -> Term:
            return formula(self.x[(*at[:2], *self.pixel(at, taps))], self.pixel(at, taps))

        return self.x.graph.reduce(
            kind, self.kernel, element, lambda *taps: all_of(*map(in_range, self.pixel(at, taps), self.x.shape[2:]))
        )

    def count(self, at: Sequence[Term], with_padding: bool) -> Term:
        def counts(*taps: Term) -> Term:
            sides = zip(self.pixel(at, taps), self.x.shape[2:], self.after, strict=True)
            return all_of(*(i < size + margin if with_padding else in_range(i, size) for i, size, margin in sides))

        return self.x.graph.reduce("sum", self.kernel, lambda *taps: counts(*taps).to(Type.I32))


def _flattened(position: Sequence[Term], shape: Shape) -> Term:
    return functools.reduce(lambda flat, pair: flat * pair[1] + pair[0], zip(position, shape, strict=True), term(0))


def _max_pool(
    graph: OnnxBuilder, x: Value, *, kernel_shape: list[int], storage_order: int = 0, **layout: Any
) -> list[Value]:
    taps = _Taps(x, kernel_shape, window := window_of(x, kernel_shape, **layout))
    y = graph.call(f"max_pool{x.rank - 2}d", x, kernel_shape, shape=taps.shape, **window.arguments)
    if graph.output_count == 1:
        return [y]
    image, pixels = x.shape[2:], math.prod(x.shape[2:])

    def first_best(*at: Term) -> Term:
        def candidate(element: Term, pixel: list[Term]) -> Term:
            is_best = (element == y[at]) | (element != element)
            return where(is_best, _flattened(pixel, image).to(Type.I64), pixels)

        return taps.reduce("min", at, candidate)

    def position(*at: Term) -> Term:
        flat = best[at]
        if storage_order:  # by columns
            pixel = [flat // math.prod(image[axis + 1 :]) % size for axis, size in enumerate(image)]
            flat = _flattened(pixel[::-1], image[::-1])
        return flat + _flattened(at[:2], x.shape[:2]) * pixels

    best = graph.define(taps.shape, first_best, Type.I64)
    return [y, graph.define(taps.shape, position, Type.I64)]


def _average_pool(
    graph: OnnxBuilder, x: Value, *, kernel_shape: list[int], count_include_pad: int, **layout: Any
) -> Value:
    taps = _Taps(x, kernel_shape, window := window_of(x, kernel_shape, **layout))
    if window.arguments["dilation"]:
        if window.arguments["ceil_mode"] and count_include_pad:  # ONNX's tests and ONNX Runtime disagree on the divisor
            raise Unsupported("dilations with both ceil_mode and count_include_pad are not supported")
        return graph.define(
            taps.shape,
            lambda *at: taps.reduce("sum", at, lambda element, _: element) / taps.count(at, bool(count_include_pad)),
            x.type,
        )
    arguments: dict[str, Any] = window.arguments | {"count_include_pad": bool(count_include_pad)}
    return graph.call(f"avg_pool{x.rank - 2}d", x, kernel_shape, shape=taps.shape, **arguments)


def _lp_pool(graph: OnnxBuilder, x: Value, *, kernel_shape: list[int], p: int, **layout: Any) -> Value:
    taps = _Taps(x, kernel_shape, window_of(x, kernel_shape, **layout))
    return graph.define(
        taps.shape, lambda *at: taps.reduce("sum", at, lambda element, _: abs(element) ** p) ** (1 / p), x.type
    )


def _max_unpool(
    graph: OnnxBuilder,
    x: Value,
    index: Value,
    output_shape: Value | None = None,
    *,
    kernel_shape: list[int],
    strides: Any = None,
    pads: Any = None,
) -> Value:
    rank = len(kernel_shape)
    strides, pads = strides or [1] * rank, pads or [0] * 2 * rank
    sides = zip(x.shape[2:], strides, pads[:rank], pads[rank:], kernel_shape, strict=True)
    image = [(size - 1) * stride - before - after + taps for size, stride, before, after, taps in sides]
    shape, index = graph.elements(output_shape) or [*x.shape[:2], *image], broadcast_to(index, x.shape)
    flat = graph.scatter(
        full(graph, [math.prod(shape)], 0, x.type), x.shape, lambda *at: [index[at]], lambda *at: x[at]
    )
    return reshape(graph, flat, shape)


def _columns_to_image(graph: OnnxBuilder, x: Value, image_shape: Value, block_shape: Value, **layout: Any) -> Value:
    image, kernel = graph.elements(image_shape), graph.integers(block_shape)
    batch, channels = x.shape[0], exact_quotient(x.shape[1], math.prod(kernel))
    blank = full(graph, [batch, channels, *image], 0, x.type)
    taps = _Taps(blank, kernel, window_of(blank, kernel, **layout))
    columns = reshape(graph, x, [batch, channels, *kernel, *taps.shape[2:]])

    def element(*at: Term) -> Term:
        def offsets(tap: Sequence[Term]) -> list[Term]:
            return [
                i + margin - r * gap for i, margin, r, gap in zip(at[2:], taps.before, tap, taps.dilations, strict=True)
            ]

        def block(*tap: Term) -> list[Term]:
            return [offset // stride for offset, stride in zip(offsets(tap), taps.strides, strict=True)]

        def covers(*tap: Term) -> Term:
            aligned = [offset % stride == 0 for offset, stride in zip(offsets(tap), taps.strides, strict=True)]
            return all_of(*aligned, *map(in_range, block(*tap), taps.shape[2:]))

        return graph.reduce("sum", kernel, lambda *tap: columns[(*at[:2], *tap, *block(*tap))], covers)

    return graph.define(blank.shape, element, x.type)


CONVERTERS: dict[str, Converter] = {
    "AveragePool": _average_pool,
    "Col2Im": _columns_to_image,
    "LpPool": _lp_pool,
    "MaxPool": _max_pool,
    "MaxUnpool": _max_unpool,
}
