"""A reduction over a sliding window, such as a depthwise convolution, as register tiles.

Neighbouring rows read nearly the same elements, one step of the window apart. So several rows are folded side by side,
that axis of the window is unrolled, and each vector is loaded once for all the rows that want it.
"""

from __future__ import annotations

from collections.abc import Sequence

from akg.backends.cpu.loops import axes
from akg.backends.cpu.loops.addresses import step_along
from akg.backends.cpu.loops.ir import Accumulate, Block, Finish, Folding, Loop, Point, counter, loop, nest, terms_of
from akg.backends.cpu.loops.place import Place
from akg.backends.cpu.loops.rows import is_repeatable, quotients_along
from akg.backends.cpu.loops.unrolling import LIGHT, even_height, jam_rows
from akg.dsl.ir.expression import COMBINE, TRUE, Axis, Expression
from akg.dsl.ir.index import ZERO, index, least
from akg.dsl.ir.kernel import Reduce, Store
from akg.dsl.ir.operations import rewrite_fold
from akg.dsl.ir.traversal import Substitution, loads

_LONGEST_SIDE = 15  # of a window, to be unrolled
_TAIL_ROWS = 2  # in each block after the last whole one


def lower_window(place: Place, operation: Reduce, kept: Sequence[Axis], across: Axis) -> Block | None:
    """None if it has no such window. The lanes run along `across`, and `kept` are the other axes of the result."""
    [fold, *others] = operation.folds
    if others or operation.stores or fold.kind not in COMBINE or fold.where is not TRUE:
        return None
    sides = {axis: side for axis in kept for side in operation.reduced if _slides(fold.value, axis, side)}
    if not (sides and place.target.matrix) or axes.weight([fold.value]) > LIGHT:
        return None
    *other_sliding, rows = sides
    side, lanes = sides[rows], axes.vector_width(place, across, [fold.value], registers=1)
    reduced = [axis for axis in operation.reduced if axis is not side]

    def block_of_rows(_: Place, picks: Sequence[Substitution]) -> Block:
        folds = [rewrite_fold(fold, pick) for pick in picks]
        steps = tuple(Point(side, index(n), (Accumulate(),)) for n in range(side.extent.constant))
        body = *nest(reduced, steps), Finish(tuple(each.target for each in folds))
        # Innermost, the window moves on through what the first-level cache holds.
        tiles = nest(other_sliding, (Folding((*reduced, side), terms_of(folds), body, across.symbol, lanes),))
        return _vectors(place, across, tiles, lanes, Store(fold.target, fold.value))

    # A row takes one register for its result and one for what it reads, as a row of a product's tile takes two.
    height = even_height(axes.length(place, rows), place.unit.rows + 1)
    outer = [axis for axis in kept if axis not in sides]
    return nest(outer, jam_rows(place.inside(*outer), rows, height, block_of_rows, _TAIL_ROWS))


def _vectors(place: Place, across: Axis, body: Block, lanes: int, store: Store) -> Block:
    """Where it can, the last vector overlaps the one before, so that it needs neither masks nor code of its own."""
    if place.ranges.lowest(across.extent) < lanes or quotients_along(across, [store]) or not is_repeatable([store]):
        return (loop(across, body, lanes),)
    first = counter("first", across)
    vector = Point(across, least(first.index, across.extent - lanes), body, lanes)
    return (Loop(first, (vector,), ZERO, across.extent, lanes),)


def _slides(value: Expression, axis: Axis, side: Axis) -> bool:
    """Whether a later step along this side of the window reads what the next point of the axis reads first."""
    if not 1 < (length := side.extent.known or 0) <= _LONGEST_SIDE:
        return False
    steps = [(step_along(load, axis), step_along(load, side)) for load in loads(value)]
    return any(far and near and far % near == 0 and abs(far // near) < length for far, near in steps)
