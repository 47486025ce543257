"""Unrolling: of a register tile's innermost loops, and, with jamming, of the rows that share operands."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

from akg.backends.cpu.loops import axes, traffic
from akg.backends.cpu.loops.ir import Accumulate, Block, Folding, Hoist, Loop, Point, Statement, computed_in, counter
from akg.backends.cpu.loops.place import Place, rewrite, rewrite_body
from akg.backends.layout import is_multiple, power_of_two
from akg.dsl.ir.expression import Axis
from akg.dsl.ir.index import ZERO, greatest, index, least
from akg.dsl.ir.ranges import Simplifier
from akg.dsl.ir.traversal import Substitution, loads
from akg.dsl.ir.words import has_several_words

SIDE_BY_SIDE = 4  # rows of a light reduction
LIGHT = 4  # instructions for each vector

_SMALL_WINDOW = 9  # points of a contraction's innermost reduced axes
_SHORTEST_BODY = 20  # multiply-adds in one pass of a contraction's innermost loop


def unroll_register_tile(folding: Folding, place: Place) -> Folding:
    """A small window is unrolled whole. Otherwise, the innermost step is repeated until it hides the loop's cost."""
    if not folding.is_register_tile:
        return folding

    def unroll(statement: Statement, place: Place) -> Block | None:
        if not (isinstance(statement, Loop) and statement.axis in folding.reduced):
            return None
        loop, remaining = (
            rewrite_body(statement, place, unroll),
            folding.reduced[folding.reduced.index(statement.axis) :],
        )
        points = math.prod(axis.extent.known or math.inf for axis in remaining)
        if _would_spill(folding, loop.axis, place):
            return (loop,)
        if 0 < points <= _SMALL_WINDOW and loop.is_whole and not folding.sums_dots:
            return tuple(Point(loop.axis, index(n), loop.body) for n in range(loop.stop.constant))
        copies = _copies(folding, place) if len(remaining) == 1 else 1
        return _in_groups(loop, place, copies, lambda repeat: repeat(loop.body))

    return rewrite_body(folding, place, unroll)


def _registers(folding: Folding, place: Place) -> int:
    """That the accumulators take."""
    size = folding.lanes * folding.terms[0].value.type.bytes
    return len(set(folding.terms)) * max(1, size // place.target.vector_bytes)


def _would_spill(folding: Folding, axis: Axis, place: Place) -> bool:
    """Whether a window slides over the rows of a large tile.

    A later step of one row then reads what the next row has read. Unrolled, LLVM would keep all those in registers.
    """
    if len(folding.terms) < 2 or _registers(folding, place) <= place.unit.rows:
        return False
    first, second = (loads(term.value) for term in folding.terms[:2])
    steps = [
        Substitution({axis.symbol: axis.index + n}) for n in range(1, min(axes.length(place, axis), _SMALL_WINDOW))
    ]
    return any(axis.symbol in load.symbols and step(load) in second for load in first for step in steps)


def _copies(folding: Folding, place: Place) -> int:
    value = folding.terms[0].value
    # A step that is more than one multiply-add needs the last free register, and its copies would spill.
    if has_several_words(value) or (not folding.sums_dots and axes.weight([value]) > 1):
        return 1
    return min(4, power_of_two(_SHORTEST_BODY / _registers(folding, place)))


def jam_strip_rows(folding: Folding, place: Place) -> Folding:
    """A strip takes several distant rows in one pass over its accumulators, which keeps several streams going."""
    rows, roots = folding.reduced[-1], computed_in((folding,))
    if not (folding.strip and axes.weight(roots) <= LIGHT and traffic.has_distant_rows(roots, rows)):
        return folding

    def jam(statement: Statement, place: Place) -> Block | None:
        if not (isinstance(statement, Loop) and statement.axis is rows):
            return None

        def body(repeat: Callable[[Block], Block]) -> Block:
            return rewrite(statement.body, place, lambda s, _: repeat((s,)) if isinstance(s, Accumulate) else None)

        return _in_groups(statement, place, SIDE_BY_SIDE, body)

    return rewrite_body(folding, place, jam)


def _in_groups(loop: Loop, place: Place, size: int, body: Callable[[Callable[[Block], Block]], Block]) -> Block:
    """A loop over groups of neighbouring points, and the last few one by one. The size is a power of two.

    `body` makes the body for a group, from a function that repeats some statements at each point of it.
    """
    if size == 1:
        return (loop,)
    first = counter("group", loop.axis)
    grouped = body(lambda block: tuple(Point(loop.axis, first.index + n, block) for n in range(size)))
    groups = Loop(first, grouped, loop.start, loop.stop - (size - 1), size)
    if is_multiple(loop.axis.extent, size):
        return (groups,)
    return groups, replace(loop, start=loop.stop - Simplifier(place.ranges)(greatest(loop.stop, 0)) % size)


def even_height(count: int, tallest: int) -> int:
    """Of the fewest blocks that hold this many rows. Equal ones waste less than full ones and a thin remainder."""
    return -(-count // -(-count // tallest))


def jam_rows(
    place: Place,
    rows: Axis,
    height: int,
    body: Callable[[Place, Sequence[Substitution]], Block],
    tail_height: int | None = None,
) -> Block:
    """Loops over blocks of rows. `body` makes the body for a block, from the substitution for each of its rows.

    Where the extent is dynamic, rows past the end repeat the last one, so that one piece of code serves every block.
    With `tail_height`, only the rows after the whole blocks are treated so, in blocks of that height.
    """
    extent = rows.extent

    def block(count: int, may_overrun: bool) -> Block:
        clamped = may_overrun and not is_multiple(extent, count)
        positions = [least(rows.index + n, extent - 1) if clamped and n else rows.index + n for n in range(count)]
        inner = body(place.inside(rows), [Substitution({rows.symbol: position}) for position in positions])
        return (Hoist(tuple(positions[1:]), inner),) if clamped else inner

    has_tail = not extent.terms or (tail_height and not is_multiple(extent, height))
    whole = greatest(extent, 0) // height * height if has_tail else extent
    blocks: Block = (Loop(rows, block(height, not has_tail), ZERO, whole, height),) if whole is not ZERO else ()
    if extent.terms and has_tail and tail_height:
        blocks += (Loop(rows, block(tail_height, True), whole, extent, tail_height),)
    elif not extent.terms and (left := max(extent.constant, 0) % height):
        blocks += (Point(rows, whole, block(left, False)),)
    return blocks
