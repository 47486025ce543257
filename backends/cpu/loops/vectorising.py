"""Turns each loop with several lanes into a loop over whole vectors, and a masked vector for what is left."""

from __future__ import annotations

from dataclasses import replace

from akg.backends.cpu.loops import axes
from akg.backends.cpu.loops.ir import (
    Block,
    Folding,
    Loop,
    Misalignment,
    Point,
    Statement,
    Stores,
    counter,
    parts_of_stores,
    when,
)
from akg.backends.cpu.loops.place import Place, rewrite
from akg.backends.cpu.loops.rows import HEAVY, as_row, is_repeatable, quotients_along
from akg.backends.layout import is_multiple, power_of_two
from akg.dsl.ir.expression import Axis, Load, compare
from akg.dsl.ir.index import ZERO, Greatest, Index, Least, Symbol, greatest, index, least
from akg.dsl.ir.kernel import Map
from akg.dsl.ir.ranges import Simplifier

_SMALL_INDEX = 16  # atoms; each minimum in it doubles the cases
_FEWEST_ALIGNED = 8  # vectors in a row, from which aligning them repays the one more that it takes


def align_rows(block: Block, place: Place) -> Block:
    """In a long, light and ragged row, the vectors at the ends overlap their neighbours. The rest are aligned."""

    def align(statement: Statement, place: Place) -> Block | None:
        row = as_row(statement)
        if row and isinstance(statement, Loop) and _gains_by_alignment(place, row, statement.lanes):
            return _aligned(place, row, statement.lanes)
        return None

    return rewrite(block, place, align)


def _gains_by_alignment(place: Place, row: Map, width: int) -> bool:
    [axis], roots = row.axes, parts_of_stores(row.stores)
    lanes, start = axes.machine_lanes(place, roots), row.stores[0].target.subscripts[0] - axis.index
    return (
        axes.length(place, axis) >= _FEWEST_ALIGNED * width
        and axes.weight(roots) <= HEAVY
        and not (is_multiple(start, lanes) and is_multiple(axis.extent, lanes))
        and axis.symbol not in start.symbols
        and is_repeatable(row.stores)
        and not quotients_along(axis, row.stores)
    )


def _aligned(place: Place, row: Map, width: int) -> Block:
    [axis], target, body = row.axes, row.stores[0].target, (Stores(row.stores),)
    lead = Symbol(f"{axis.symbol.name}:lead")
    first = counter("first", Axis(axis.symbol, axis.extent + index(lead)))
    vector = Point(axis, greatest(least(first.index - index(lead), axis.extent - width), 0), body, width)
    start = Load(target.tensor, (target.subscripts[0] - axis.index,))
    lanes = axes.machine_lanes(place, parts_of_stores(row.stores))
    vectors = (Misalignment(lead, start, lanes, (Loop(first, (vector,), ZERO, first.extent, width),)),)
    if place.ranges.lowest(axis.extent) >= width:
        return vectors
    short = when(compare("lt", 0, axis.extent), (Point(axis, ZERO, body, width, axis.extent),))
    return *when(compare("le", width, axis.extent), vectors), *when(compare("lt", axis.extent, width), short)


def vectorise(block: Block, place: Place, may_narrow: bool = True) -> Block:
    """The last vector is no wider than it needs to be, unless it meets accumulators that whole vectors have met."""

    def split(statement: Statement, place: Place) -> Block | None:
        match statement:
            case Loop(lanes=lanes) if lanes > 1:
                return (*_whole_vectors(statement), *_tail(statement, place, may_narrow))
            case Folding():
                return (replace(statement, body=vectorise(statement.body, place, may_narrow=False)),)
        return None

    return rewrite(block, place, split)


def _whole_vectors(loop: Loop) -> Block:
    known, first = loop.stop.known if loop.is_whole else None, counter("first", loop.axis)
    if known is not None and known < 2 * loop.lanes:
        return (Point(loop.axis, ZERO, loop.body, loop.lanes),) * (known >= loop.lanes)
    vector = Point(loop.axis, first.index, loop.body, loop.lanes)
    return (Loop(first, (vector,), loop.start, loop.stop - (loop.lanes - 1), loop.lanes),)


def _tail(loop: Loop, place: Place, may_narrow: bool) -> Block:
    axis, width = loop.axis, loop.lanes
    if is_multiple(axis.extent, width) or not (possible := _remainders(axis.extent, width) - {0}):
        return ()
    rest = Simplifier(place.ranges)(greatest(loop.stop, 0)) % width
    tail = Point(axis, loop.stop - rest, loop.body, width, rest)
    if len(possible) == 1:
        [count] = possible
        lanes = min(width, power_of_two(count)) if may_narrow else width
        body = _with_lanes(loop.body, place.inside(axis), lanes)
        tail = Point(axis, tail.position, body, lanes, None if count == lanes else index(count))
    return when(compare("lt", 0, rest), (tail,))


def _with_lanes(block: Block, place: Place, lanes: int) -> Block:
    """The body of a vector, with accumulators of this width."""

    def narrow(statement: Statement, _: Place) -> Block | None:
        return (replace(statement, lanes=lanes),) if isinstance(statement, Folding) else None

    return rewrite(block, place, narrow)


def _remainders(extent: Index, width: int) -> set[int]:
    """What the extent may leave over. That of a tile of a static dimension is a minimum, and has two cases at most."""
    for product, factor in extent.terms:
        if factor % width:
            if len(product) == 1 and isinstance(atom := product[0], Least | Greatest) and extent.size <= _SMALL_INDEX:
                sides = [extent + (side - index(atom)) * factor for side in (atom.left, atom.right)]
                return _remainders(sides[0], width) | _remainders(sides[1], width)
            return set(range(width))
    return {extent.constant % width}
