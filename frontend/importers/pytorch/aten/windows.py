"""Pooling over the last two or three axes, and sampling by a grid. PyTorch pools a sequence as an image of one row."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import partial
from typing import Any

from akg.dsl.graph.builder import Value
from akg.dsl.graph.sizes import Shape, Size, ceil_divide, decide
from akg.dsl.graph.terms import Term, TermLike, all_of, function, in_range, term
from akg.importers.pytorch.aten.table import lowers
from akg.importers.pytorch.context import Context, compute_type
from akg.importers.pytorch.sizes import Unsupported


class _Windows(ABC):
    """Those that give a result of this shape from x. `kernel` bounds their sizes."""

    def __init__(self, x: Value, shape: Shape, kernel: Sequence[Size]) -> None:
        self.x, self.shape, self.kernel, self.rank = x, shape, kernel, len(kernel)
        self.image, self.counts = x.shape[-self.rank :], shape[-self.rank :]

    @abstractmethod
    def pixel(self, at: Sequence[Term], taps: Sequence[TermLike]) -> list[Term]:
        """The position under one tap of the window for one element of the result."""

    @abstractmethod
    def is_inside(self, at: Sequence[Term], taps: Sequence[TermLike]) -> Term: ...

    def taps(self, flat: Term) -> list[Term]:
        quotients = [flat // math.prod(self.kernel[axis + 1 :]) for axis in range(self.rank)]
        return [quotients[0], *(each % size for each, size in zip(quotients[1:], self.kernel[1:], strict=True))]

    def reduce(self, kind: str, at: Sequence[Term]) -> Term:
        """Over the taps that fall on the image. A search counts them with one index."""
        is_search = kind == "argmax"

        def taps(counters: Sequence[Term]) -> Sequence[Term]:
            return self.taps(*counters) if is_search else counters

        return self.x.graph.reduce(
            kind,
            [math.prod(self.kernel)] if is_search else self.kernel,
            lambda *counters: self.x[(*at[: -self.rank], *self.pixel(at, taps(counters)))],
            lambda *counters: self.is_inside(at, taps(counters)),
        )

    def maxima(self) -> tuple[Value, Value]:
        """With their positions in the flattened image."""
        graph = self.x.graph
        best = graph.define(self.shape, lambda *at: self.reduce("argmax", at))

        def position(*at: Term) -> TermLike:
            pixel = self.pixel(at, self.taps(best[at]))
            return sum(i * math.prod(self.image[axis + 1 :]) for axis, i in enumerate(pixel))

        values = graph.define(self.shape, lambda *at: self.reduce("max", at), self.x.type)
        return values, graph.define(self.shape, position)


class _AdaptiveWindows(_Windows):
    """They cover the image evenly, and overlap where their number does not divide its size."""

    def __init__(self, rank: int, x: Value, shape: Shape) -> None:
        sides = zip(x.shape[-rank:], shape[-rank:], strict=True)
        super().__init__(x, shape, [ceil_divide(size, count) + (size % count != 0) for size, count in sides])

    def pixel(self, at: Sequence[Term], taps: Sequence[TermLike]) -> list[Term]:
        sides = zip(at[-self.rank :], taps, self.image, self.counts, strict=True)
        return [_adaptive_range(i, size, count)[0] + tap for i, tap, size, count in sides]

    def is_inside(self, at: Sequence[Term], taps: Sequence[TermLike]) -> Term:
        sides = zip(self.pixel(at, taps), at[-self.rank :], self.image, self.counts, strict=True)
        return all_of(*(position < _adaptive_range(i, size, count)[1] for position, i, size, count in sides))

    def area(self, at: Sequence[Term]) -> TermLike:
        ranges = map(_adaptive_range, at[-self.rank :], self.image, self.counts)
        return math.prod(end - start for start, end in ranges)


def _adaptive_range(i: Term, size: Size, count: Size) -> tuple[Term, Term]:
    """The start and the end of part `i` of `count`."""
    return i * size // count, ((i + 1) * size + count - 1) // count


class _SlidingWindows(_Windows):
    def __init__(
        self, rank: int, x: Value, shape: Shape, kernel: Any, stride: Any, padding: Any, dilation: Any
    ) -> None:
        lists = [(list(each) * rank)[:rank] for each in (kernel, stride or kernel, padding, dilation)]
        if not all(isinstance(number, int) for numbers in lists for number in numbers):
            raise Unsupported("its window is symbolic")
        super().__init__(x, shape, lists[0])
        self.stride, self.padding, self.dilation = lists[1:]
        ends = zip(self.counts, self.stride, self.kernel, self.dilation, self.image, strict=True)
        fit = all(decide((count - 1) * stride + (taps - 1) * gap < size) for count, stride, taps, gap, size in ends)
        self.may_overhang = any(self.padding) or not fit

    def pixel(self, at: Sequence[Term], taps: Sequence[TermLike]) -> list[Term]:
        sides = zip(at[-self.rank :], taps, self.stride, self.dilation, self.padding, strict=True)
        return [i * stride + term(tap) * gap - padding for i, tap, stride, gap, padding in sides]

    def is_inside(self, at: Sequence[Term], taps: Sequence[TermLike]) -> Term:
        return all_of(*map(in_range, self.pixel(at, taps), self.image)) if self.may_overhang else term(True)

    def divisor(self, at: Sequence[Term], ceil_mode: bool, counts_padding: bool, given: int | None) -> TermLike:
        """Of an average."""
        if given or not self.may_overhang or (counts_padding and not ceil_mode):
            return given or math.prod(self.kernel)
        margins = self.padding if counts_padding else [0] * self.rank
        sides = zip(self.pixel(at, [0] * self.rank), self.kernel, self.image, margins, strict=True)
        return math.prod(
            function("min", first + taps, size + margin) - function("max", first, -margin)
            for first, taps, size, margin in sides
        )


def _max_pool(rank: int, context: Context, x: Value, kernel: Any, stride: Any, padding: Any, *options: Any) -> Any:
    return _SlidingWindows(rank, x, context.shape, kernel, stride, padding, options[0]).maxima()


def _adaptive_max_pool(rank: int, context: Context, x: Value, _: Any) -> Any:
    return _AdaptiveWindows(rank, x, context.shape).maxima()


def _average(rank: int, context: Context, x: Value, kernel: Any, stride: Any, padding: Any, *options: Any) -> Value:
    windows = _SlidingWindows(rank, x, context.shape, kernel, stride, padding, [1])

    def element(*at: Term) -> Term:
        total, divisor = windows.reduce("sum", at), windows.divisor(at, *options)
        return total / divisor if x.type.is_float else (total - function("fmod", total, divisor)) // divisor

    return context.graph.define(context.shape, element, x.type)


def _adaptive_average(rank: int, context: Context, x: Value, _: Any) -> Value:
    windows = _AdaptiveWindows(rank, x, context.shape)
    return context.graph.define(context.shape, lambda *at: windows.reduce("sum", at) / windows.area(at), x.type)


def _adaptive_average_backward(rank: int, context: Context, gradient: Value, x: Value) -> Value:
    """The windows that cover a pixel are the adaptive window from the result back to the image."""
    graph, windows = context.graph, _AdaptiveWindows(rank, x, gradient.shape)
    shares = graph.define(gradient.shape, lambda *at: gradient[at] / windows.area(at), compute_type(x.type))
    covering = _AdaptiveWindows(rank, shares, x.shape)
    return graph.define(x.shape, lambda *at: covering.reduce("sum", at), x.type)


def _average_backward(
    rank: int, context: Context, gradient: Value, x: Value, kernel: Any, stride: Any, padding: Any, *options: Any
) -> Value:
    """Each pixel collects from the windows that cover it, counting back from the last."""
    graph, windows = context.graph, _SlidingWindows(rank, x, gradient.shape, kernel, stride, padding, [1])
    shares = graph.define(
        gradient.shape, lambda *at: gradient[at] / windows.divisor(at, *options), compute_type(x.type)
    )
    counts = [ceil_divide(taps, step) for taps, step in zip(windows.kernel, windows.stride, strict=True)]

    def element(*at: Term) -> Term:
        padded = [i + margin for i, margin in zip(at[-rank:], windows.padding, strict=True)]

        def window(*back: Term) -> list[Term]:
            return [i // step - n for i, step, n in zip(padded, windows.stride, back, strict=True)]

        def covers(*back: Term) -> Term:
            sides = zip(padded, windows.stride, back, windows.kernel, strict=True)
            reaches = [i % step + n * step < taps for i, step, n, taps in sides]
            return all_of(*map(in_range, window(*back), shares.shape[-rank:]), *reaches)

        return graph.reduce("sum", counts, lambda *back: shares[(*at[:-rank], *window(*back))], covers)

    return graph.define(x.shape, element, x.type)


for _rank in (2, 3):
    lowers(f"max_pool{_rank}d_with_indices")(partial(_max_pool, _rank))
    lowers(f"adaptive_max_pool{_rank}d")(partial(_adaptive_max_pool, _rank))
    lowers(f"avg_pool{_rank}d")(partial(_average, _rank))
    lowers(f"avg_pool{_rank}d_backward")(partial(_average_backward, _rank))
    lowers(f"_adaptive_avg_pool{_rank}d")(partial(_adaptive_average, _rank))
    lowers(f"_adaptive_avg_pool{_rank}d_backward")(partial(_adaptive_average_backward, _rank))


@lowers("grid_sampler_2d grid_sampler_3d")
def _grid_sample(context: Context, x: Value, grid: Value, mode: int, padding: int, align_corners: bool) -> Value:
    modes = ("bilinear", "nearest", "bicubic")[mode], ("zeros", "border", "reflection")[padding]
    callee = "grid_sample" if x.rank == 4 else "grid_sample3d"
    return context.graph.call(callee, x, grid, align_corners, *modes, shape=context.shape)
