"""Maps with a long axis and a short last one, such as pixels and their colours: vectors run along the long one."""

from __future__ import annotations

import math
from itertools import permutations

from akg.backends.cpu.loops import axes
from akg.backends.cpu.loops.addresses import step_along
from akg.backends.cpu.loops.ir import Block, InterleavedStores, Loop, Point, Stores, counter, nest
from akg.backends.cpu.loops.place import Place
from akg.backends.cpu.loops.rows import part_of, quotients_along
from akg.backends.layout import is_multiple
from akg.dsl.ir.expression import Axis, Load
from akg.dsl.ir.index import ZERO, greatest, index
from akg.dsl.ir.kernel import Map
from akg.dsl.ir.operations import rewrite_operation
from akg.dsl.ir.ranges import Simplifier
from akg.dsl.ir.traversal import Substitution, loads
from akg.dsl.ir.types import Type

_MOST_INTERLEAVED = 8  # vectors
_LONGEST_INTERLEAVED = 200  # instructions, for all of them


def interleaved_plane(place: Place, operation: Map, plain_cost: float) -> Map | None:
    """The long axis and the short one, if the results hold them end to end and interleaving costs less."""
    targets, values = [store.target for store in operation.stores], [store.value for store in operation.stores]
    lanes = axes.machine_lanes(place, values)
    for long, short in permutations(operation.axes, 2):
        count = short.extent.known or 0
        if (
            1 < count <= min(_MOST_INTERLEAVED, lanes // 2)
            and all((step_along(target, long), step_along(target, short)) == (count, 1) for target in targets)
            and all(target.subscripts[0].is_pure and target.type is not Type.BOOL for target in targets)
            and axes.weight(values) * count <= _LONGEST_INTERLEAVED
            and axes.vector_width(place, long, values, 1) == lanes
            and axes.vector_cost(place, long, values) + (count + 2) / lanes < plain_cost
        ):
            return Map((long, short), operation.stores)
    return None


def split_into_phases(place: Place, operation: Map, across: Axis) -> list[Map] | None:
    """If a row reads at `across // n`, its whole periods with an axis for the phase, and then the few points left.

    The vectors of each phase then read neighbouring elements, where the row's own would have to gather them.
    """
    periods = {node.right.known for node in quotients_along(across, operation.stores)}
    if len(periods) != 1 or not (period := periods.pop()) or axes.length(place, across) < 2 * period:
        return None
    count = Simplifier(place.ranges)(greatest(across.extent, 0)) // period
    long, phase = Axis(across.symbol, count), Axis(counter("phase", across).symbol, index(period))
    box = tuple(part for axis in operation.axes for part in ((long, phase) if axis is across else (axis,)))
    moved = Substitution({across.symbol: long.index * period + phase.index})
    split = rewrite_operation(Map(box, operation.stores), moved)
    split = rewrite_operation(split, Simplifier(place.ranges.inside(box)))
    assert isinstance(split, Map)
    values = [store.value for store in split.stores]
    if not (
        all(step_along(load, long) in (0, 1) for load in loads(*values)) and interleaved_plane(place, split, math.inf)
    ):
        return None
    if is_multiple(across.extent, period):
        return [split]
    return [split, part_of(operation, across, count * period, across.extent, place.ranges)]


def lower_interleaved(place: Place, plane: Map) -> Block:
    """One vector along the long axis for each point of the short one, shuffled into the order of memory."""
    (long, short), stores = plane.axes, plane.stores
    lanes = axes.machine_lanes(place, [store.value for store in stores])
    picks = [Substitution({short.symbol: index(n)}) for n in range(short.extent.constant)]
    simplify = Simplifier(place.inside(long).ranges)
    interleaved = InterleavedStores(
        tuple(Load(store.target.tensor, (picks[0](store.target.subscripts[0]),)) for store in stores),
        tuple(tuple(simplify(pick(store.value)) for pick in picks) for store in stores),
    )
    first, whole = counter("first", long), Simplifier(place.ranges)(greatest(long.extent, 0)) // lanes * lanes
    vectors = Loop(first, (Point(long, first.index, (interleaved,), lanes),), ZERO, whole, lanes)
    if is_multiple(long.extent, lanes):
        return (vectors,)
    rest = part_of(plane, long, whole, long.extent, place.ranges)
    return vectors, *nest(rest.axes, (Stores(rest.stores),))
