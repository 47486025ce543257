"""Index-set splitting: a row is split where a condition on its position changes, so that the condition vanishes."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise

from akg.backends.cpu.loops import axes
from akg.backends.cpu.loops.ir import Block, Statement, Stores, loop, parts_of_stores
from akg.backends.cpu.loops.place import Place, rewrite
from akg.backends.cpu.loops.rows import as_row, part_of, quotients_along
from akg.dsl.ir.expression import Apply, index_of
from akg.dsl.ir.index import Greatest, Index, Least, Quotient, index
from akg.dsl.ir.kernel import Map
from akg.dsl.ir.ranges import Ranges, is_index_test
from akg.dsl.ir.traversal import walk

_MOST_SPLITS = 8


def peel_edges(block: Block, place: Place) -> Block:
    def peel(statement: Statement, place: Place) -> Block | None:
        if not (row := as_row(statement)) or len(parts := list(_split(row, place.ranges))) == 1:
            return None
        widths = [axes.vector_width(place, part.axes[0], parts_of_stores(part.stores)) for part in parts]
        return tuple(loop(part.axes[0], (Stores(part.stores),), n) for part, n in zip(parts, widths, strict=True))

    return rewrite(block, place, peel)


def _split(row: Map, ranges: Ranges, allowance: int = _MOST_SPLITS) -> Iterator[Map]:
    [axis], shortest = row.axes, ranges.lowest(row.axes[0].extent)
    edges = set()
    for margin in _margins(row):
        if (slope := margin.slope(axis.symbol)) and (start := (margin - axis.index * slope).known) is not None:
            edges.add(-(start // slope) if slope > 0 else start // -slope + 1)
    inside = sorted(edge for edge in edges if 0 < edge <= shortest and edge != axis.extent.known)
    if not 0 < len(inside) < allowance or not all(_wraps(row, node) for node in quotients_along(axis, row.stores)):
        yield row
        return
    for begin, end in pairwise([*map(index, [0, *inside]), axis.extent]):
        # Once an inner choice is decided, an outer one may have an edge too.
        yield from _split(part_of(row, axis, begin, end, ranges), ranges, allowance // (len(inside) + 1))


def _margins(row: Map) -> Iterator[Index]:
    """For each choice that rests on indices alone, one whose sign decides it."""
    for node in walk(*parts_of_stores(row.stores)):
        match node:
            case Apply("lt" | "le" as test, [left, right]) if is_index_test(node):
                yield index_of(right) - index_of(left) - (test == "lt")
            case Least(left, right) | Greatest(left, right) if (left - right).is_pure:
                yield left - right
            case Quotient(left, right):
                yield from (left - right * quotient for quotient in _wraps(row, node))


def _wraps(row: Map, node: Quotient) -> range:
    """If it comes from a position that is shifted around a circle, the few values that it takes after its first."""
    ranges, period = Ranges(row.axes), node.right.known
    if not (period and node.left.constant % period and node.left.symbols == {row.axes[0].symbol} and node.left.is_pure):
        return range(0)
    least, most = ranges.lowest(node.left), ranges.highest(node.left)
    return range(int(least) // period + 1, int(most) // period + 1) if most - least <= 2 * period else range(0)
