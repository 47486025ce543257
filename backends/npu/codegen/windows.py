"""Which accesses are one strided copy between global memory and a tile, and the part of it that is in bounds."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import pairwise

from akg.backends.layout import offset_of
from akg.backends.npu.codegen.tiles import Lane
from akg.dsl.ir.expression import TRUE, Expression, Load, apply, compare
from akg.dsl.ir.index import ZERO, Checked, Index, Symbol, ceiling, evaluate, greatest, index, least
from akg.dsl.ir.ranges import Ranges, is_pure
from akg.dsl.ir.traversal import substitute, walk

_TYPICAL_SIZE = 1024  # stands for a dynamic size where strides are put in order


def stride_of(load: Load, symbol: Symbol) -> Index | None:
    """The elements between neighbours along an axis, if that is the same everywhere and no data decides it."""
    offset = offset_of(load)
    if any(atom is not symbol and symbol in index(atom).symbols for atom in offset.atoms):
        return None
    stride = substitute(offset, {symbol: index(symbol) + 1}) - offset
    return stride if symbol not in stride.symbols and is_pure(stride) else None


def typical(stride: Index) -> int:
    return evaluate(stride, defaultdict(lambda: _TYPICAL_SIZE))


def _is_safe(subscript: Index, size: Index, ranges: Ranges) -> bool:
    """A failed check goes on with 0, which an empty dimension lacks."""
    checked = any(isinstance(node, Checked) for node in walk(subscript))
    return ranges.within(subscript, size) and not (checked and ranges.lowest(size) < 1)


def is_safe(load: Load, ranges: Ranges) -> bool:
    return all(_is_safe(*pair, ranges) for pair in zip(load.subscripts, load.tensor.shape, strict=True))


def is_window(load: Load, symbols: Collection[Symbol], ranges: Ranges) -> bool:
    """Whether the access moves forwards along these axes without overlap, and its bounds cut each axis alone."""
    moving = [symbol for symbol in symbols if symbol in load.symbols]
    for symbol in moving:
        stride = stride_of(load, symbol)
        if stride is None or stride is ZERO or ranges.lowest(stride) < 0 or not stride.symbols.isdisjoint(symbols):
            return False
    for subscript, size in zip(load.subscripts, load.tensor.shape, strict=True):
        slopes = {symbol: subscript.slope(symbol) or 0 for symbol in moving if symbol in subscript.symbols}
        if not _is_safe(subscript, size, ranges) and (len(slopes) > 1 or any(n <= 0 for n in slopes.values())):
            return False
        for inner, outer in pairwise(sorted(slopes, key=slopes.__getitem__)):
            if not 0 < slopes[inner] * ranges.highest(ranges.extents[inner]) <= slopes[outer]:
                return False
    return True


@dataclass(frozen=True)
class Window:
    """If `condition` holds, `counts` points from `skips` on are in bounds along each lane, starting at `offset`."""

    lanes: tuple[Lane, ...]
    offset: Index
    strides: tuple[Index, ...]
    skips: tuple[Index, ...]
    counts: tuple[Index, ...]
    condition: Expression


def window_of(load: Load, lanes: Sequence[Lane], ranges: Ranges) -> Window:
    """A load may be out of bounds only where its value is not chosen, so cutting it to the tensor changes nothing."""
    strides = {lane: stride_of(load, lane.symbol) or ZERO for lane in lanes if lane.symbol in load.symbols}
    order = tuple(sorted(strides, key=lambda lane: -typical(strides[lane])))
    starts = {lane.symbol: lane.start for lane in order}
    lows, highs = dict.fromkeys(order, ZERO), {lane: lane.length for lane in order}
    inside: Expression = TRUE
    for subscript, size in zip(load.subscripts, load.tensor.shape, strict=True):
        if _is_safe(subscript, size, ranges):
            continue
        first = substitute(subscript, starts)
        if lane := next((lane for lane in order if lane.symbol in subscript.symbols), None):
            slope = subscript.coefficient(lane.symbol)
            if ranges.lowest(subscript) < 0:
                lows[lane] = least(greatest(lows[lane], ceiling(-first, slope)), lane.size)
            highs[lane] = least(highs[lane], ceiling(size - first, slope))
        else:
            inside = apply("and", inside, apply("and", compare("le", 0, first), compare("lt", first, size)))
    counts = {lane: highs[lane] - lows[lane] for lane in order}
    for lane in order:
        if counts[lane] is not lane.length:
            counts[lane] = greatest(counts[lane], 0)
            inside = apply("and", inside, compare("lt", 0, counts[lane]))
    offset = substitute(offset_of(load), {lane.symbol: lane.start + lows[lane] for lane in order})
    steps = tuple(strides[lane] for lane in order)
    return Window(order, offset, steps, tuple(lows.values()), tuple(counts.values()), inside)
