"""Cuts the loops of a reduction into blocks: to keep a float sum accurate, and to let a long one be interrupted."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace

from akg.backends.cpu.loops import axes
from akg.backends.cpu.loops.addresses import unchecked
from akg.backends.cpu.loops.ir import Block, Flush, Folding, Loop, Poll, Statement, computed_in, counter
from akg.backends.cpu.loops.place import Place, rewrite_body
from akg.backends.cpu.loops.work import most_points
from akg.dsl.ir.expression import Axis
from akg.dsl.ir.index import Index, greatest, index, least
from akg.dsl.ir.traversal import loads

_BLOCK = 64  # additions in one lane before its sum is carried into a wider total
_BLOCK_OF_TILE = 1024  # the same in a register tile, whose second total is no wider
_COUNTED = 64  # points; a shorter reduction is counted as part of the loop around it
_STEPS_PER_POLL = 1 << 12  # along an axis that no tensor's size bounds


def block_sums(folding: Folding, place: Place) -> Folding:
    """The error of a float sum grows with its length, so a long one is added up in blocks."""
    if not any(term.kind == "sum" and term.value.type.is_float for term in folding.terms):
        return folding
    if not (found := _axis_to_block(folding, place)):
        return folding
    axis, steps = found

    def block(statement: Statement, _: Place) -> Block | None:
        if isinstance(statement, Loop) and statement.axis is axis:
            return (_in_blocks(statement, "block", steps, lambda _: Flush()),)
        return None

    return replace(rewrite_body(folding, place, block), has_totals=True)


def _axis_to_block(folding: Folding, place: Place) -> tuple[Axis, int] | None:
    """The innermost whose loop makes a sum too long, and its steps in a block."""
    longest, inside = _BLOCK_OF_TILE if folding.is_register_tile else _BLOCK, 1
    for n, axis in reversed(list(enumerate(folding.reduced))):
        lanes = folding.lanes if axis.symbol is folding.across else 1
        trips = place.inside(*folding.reduced[:n]).ranges.highest(axis.extent) / lanes
        if inside * trips > 2 * longest:
            return axis, max(1, longest // inside)
        inside *= max(1, math.ceil(max(trips, 0)))
    return None


def add_polls(folding: Folding, place: Place) -> Folding:
    """Counts each loop of the reduction before it starts. One that might never end is counted block by block."""
    roots = computed_in((folding,))
    weight = 1 + axes.weight(roots)

    def poll(statement: Statement, place: Place) -> Block | None:
        if not (isinstance(statement, Loop) and statement.axis in folding.reduced):
            return None
        loop, remaining = rewrite_body(statement, place, poll), folding.reduced[folding.reduced.index(statement.axis) :]
        if _is_endless(place, loop.axis, roots):
            return (_in_blocks(loop, "polled", _STEPS_PER_POLL, lambda points: Poll(points * weight)),)
        if not folding.is_register_tile and most_points(remaining, place.ranges) >= _COUNTED:
            return Poll(greatest(loop.axis.extent, 1) * weight), loop
        return (loop,)

    return rewrite_body(folding, place, poll)


def _is_endless(place: Place, axis: Axis, roots: axes.Roots) -> bool:
    """Whether the axis may be long, and does not step through a tensor, which would end it within one pass."""
    for load in loads(*roots):
        moving = [atom for atom in unchecked(load.subscripts[0]).atoms if axis.symbol in index(atom).symbols]
        if moving == [axis.symbol]:
            return False
    return place.ranges.highest(axis.extent) > _STEPS_PER_POLL


def _in_blocks(loop: Loop, role: str, steps: int, after: Callable[[Index], Statement]) -> Loop:
    """`after` gives what follows each block, from its number of points."""
    first, length = counter(role, loop.axis), steps * loop.lanes
    part = replace(loop, start=first.index, stop=least(first.index + length, loop.stop))
    return Loop(first, (part, after(part.stop - part.start)), loop.start, loop.stop, length)
