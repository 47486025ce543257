"""Pooling over the last two axes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from akg.dsl.graph.builder import Value
from akg.dsl.graph.sizes import Shape, decide
from akg.dsl.graph.terms import Term, TermLike, all_of, function, in_range, term
from akg.importers.pytorch.aten.table import lowers
from akg.importers.pytorch.context import Context, compute_type
from akg.importers.pytorch.sizes import Unsupported


class _Windows:
    """Those that give a result of this shape from x."""

    def __init__(self, x: Value, shape: Shape, kernel: Any, stride: Any, padding: Any, dilation: Any) -> None:
        pairs = [(list(each) * 2)[:2] for each in (kernel, stride or kernel, padding, dilation)]
        if not all(isinstance(number, int) for pair in pairs for number in pair):
            raise Unsupported("its window is symbolic")
        self.x, (self.kernel, self.stride, self.padding, self.dilation) = x, pairs
        ends = zip(shape[-2:], self.stride, self.kernel, self.dilation, x.shape[-2:], strict=True)
        fit = all(decide((count - 1) * stride + (taps - 1) * gap < size) for count, stride, taps, gap, size in ends)
        self.may_overhang = any(self.padding) or not fit

    def pixel(self, at: Sequence[Term], taps: Sequence[TermLike]) -> list[Term]:
        """The row and column under one tap of the window for one element of the result."""
        sides = zip(at[-2:], taps, self.stride, self.dilation, self.padding, strict=True)
        return [i * stride + term(tap) * gap - padding for i, tap, stride, gap, padding in sides]

    def taps(self, flat: Term) -> tuple[Term, Term]:
        return flat // self.kernel[1], flat % self.kernel[1]

    def reduce(self, kind: str, at: Sequence[Term]) -> Term:
        """Over the taps that fall on the image. A search counts them with one index."""
        is_search = kind == "argmax"

        def pixel(*counters: Term) -> list[Term]:
            return self.pixel(at, self.taps(*counters) if is_search else counters)

        def is_inside(*counters: Term) -> Term:
            return all_of(*map(in_range, pixel(*counters), self.x.shape[-2:]))

        return self.x.graph.reduce(
            kind,
            [math.prod(self.kernel)] if is_search else self.kernel,
            lambda *counters: self.x[(*at[:-2], *pixel(*counters))],
            is_inside if self.may_overhang else None,
        )

    def divisor(self, at: Sequence[Term], ceil_mode: bool, counts_padding: bool, given: int | None) -> TermLike:
        """Of an average."""
        if not self.x.type.is_float:
            raise Unsupported("it averages integers")
        if given or not self.may_overhang or (counts_padding and not ceil_mode):
            return given or int(math.prod(self.kernel))
        margins = self.padding if counts_padding else (0, 0)
        sides = zip(self.pixel(at, (0, 0)), self.kernel, self.x.shape[-2:], margins, strict=True)
        height, width = (
            function("min", first + taps, size + margin) - function("max", first, -margin)
            for first, taps, size, margin in sides
        )
        return height * width


@lowers("max_pool2d_with_indices")
def _max_pool(context: Context, x: Value, kernel: Any, stride: Any, padding: Any, dilation: Any, _: bool) -> Any:
    graph, shape = context.graph, context.shape
    windows = _Windows(x, shape, kernel, stride, padding, dilation)
    values = graph.define(shape, lambda *at: windows.reduce("max", at), x.type)
    best = graph.define(shape, lambda *at: windows.reduce("argmax", at))

    def position(*at: Term) -> Term:
        row, column = windows.pixel(at, windows.taps(best[at]))
        return row * x.shape[-1] + column

    return values, graph.define(shape, position)


@lowers("avg_pool2d")
def _average(context: Context, x: Value, kernel: Any, stride: Any, padding: Any, *options: Any) -> Value:
    windows = _Windows(x, context.shape, kernel, stride, padding, [1])
    return context.graph.define(
        context.shape, lambda *at: windows.reduce("sum", at) / windows.divisor(at, *options), x.type
    )


@lowers("avg_pool2d_backward")
def _average_backward(
    context: Context, gradient: Value, x: Value, kernel: Any, stride: Any, padding: Any, *options: Any
) -> Value:
    """Each pixel collects from the windows that cover it, counting back from the last."""
    graph, windows = context.graph, _Windows(x, gradient.shape, kernel, stride, padding, [1])
    shares = graph.define(
        gradient.shape, lambda *at: gradient[at] / windows.divisor(at, *options), compute_type(x.type)
    )
    counts = [-(-taps // step) for taps, step in zip(windows.kernel, windows.stride, strict=True)]

    def element(*at: Term) -> Term:
        padded = [i + margin for i, margin in zip(at[-2:], windows.padding, strict=True)]

        def window(*back: Term) -> list[Term]:
            return [i // step - n for i, step, n in zip(padded, windows.stride, back, strict=True)]

        def covers(*back: Term) -> Term:
            sides = zip(padded, windows.stride, back, windows.kernel, strict=True)
            reaches = [i % step + n * step < taps for i, step, n, taps in sides]
            return all_of(*map(in_range, window(*back), shares.shape[-2:]), *reaches)

        return graph.reduce("sum", counts, lambda *back: shares[(*at[:-2], *window(*back))], covers)

    return graph.define(x.shape, element, x.type)
