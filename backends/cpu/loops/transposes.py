"""Maps that read along one axis and write along another: square blocks, which are transposed in registers."""

from __future__ import annotations

import math
from collections.abc import Callable

from akg.backends.cpu.loops import axes
from akg.backends.cpu.loops.addresses import LARGEST_SHUFFLED_STRIDE, step_along, word_start
from akg.backends.cpu.loops.ir import Block, Loop, TransposedSquare, counter, when
from akg.backends.cpu.loops.place import Place
from akg.backends.cpu.loops.rows import HEAVY, is_repeatable, part_of, quotients_along
from akg.dsl.ir.expression import Apply, Axis, Constant, Expression, Load, Select, compare
from akg.dsl.ir.index import ZERO, Index, Quotient, greatest, least
from akg.dsl.ir.kernel import Map, expressions_of
from akg.dsl.ir.ranges import Simplifier
from akg.dsl.ir.traversal import certainly_evaluated, loads, walk
from akg.dsl.ir.types import Type


def loads_to_transpose(place: Place, operation: Map, down: Axis, across: Axis) -> list[Expression]:
    """The loads, padded or not, that run along `down` and far apart along `across`, if transposing them pays off."""
    values = [store.value for store in operation.stores]
    side = axes.machine_lanes(place, values)
    if axes.weight(values) > HEAVY or min(axes.length(place, axis) for axis in (down, across)) < side:
        return []
    if axes.vector_width(place, across, expressions_of(operation), 1) < side:
        return []
    inside = place.inside(*operation.axes)
    certain = frozenset[object]().union(*map(certainly_evaluated, values))

    def is_column(load: Load, step: int = 1) -> bool:
        [offset] = load.subscripts
        is_far = across.symbol in load.symbols and abs(step_along(load, across) or math.inf) > LARGEST_SHUFFLED_STRIDE
        in_panels = any(isinstance(atom, Quotient) and down.symbol in atom.left.symbols for atom in offset.atoms)
        is_plain = load.type is not Type.BOOL and offset.is_pure and not in_panels
        return step_along(load, down) == step and is_far and is_plain

    def may_load(load: Load) -> bool:
        return load in certain or (load.symbols <= inside.bound and inside.ranges.is_safe(load))

    found: list[Expression] = []
    for node in walk(*values):
        match node:
            case Load() if is_column(node) and may_load(node):
                found.append(node)
            case Apply(_, fields) if node in certain and (first := word_start(node)) and is_column(first, len(fields)):
                found.append(node)
            case Select(test, Load() as load, Constant()) if node in certain and not loads(test) and is_column(load):
                found += [node] * (load not in found)
    return found


def lower_transposed(place: Place, plane: Map, lower_plainly: Callable[[Place, Map], Block]) -> Block:
    """The squares of a plane, and then its edges."""
    (down, across), stores, simplify = plane.axes, plane.stores, Simplifier(place.ranges)
    columns = tuple(loads_to_transpose(place, plane, down, across))
    side = axes.machine_lanes(place, [store.value for store in stores])
    top, left = counter("first", down), counter("first", across)

    def squares(corner: tuple[Index, Index], bottom: Index, right: Index) -> Block:
        square = TransposedSquare(down, across, *corner, side, columns, stores)
        return (Loop(top, (Loop(left, (square,), ZERO, right, side),), ZERO, bottom, side),)

    if is_repeatable(stores) and not any(quotients_along(axis, stores) for axis in plane.axes):
        # The last square along each axis overlaps the one before it, so there are no edges.
        corner = least(top.index, down.extent - side), least(left.index, across.extent - side)
        overlapping, shorter = squares(corner, down.extent, across.extent), least(down.extent, across.extent)
        if place.ranges.lowest(shorter) >= side:
            return overlapping
        plain = when(compare("lt", shorter, side), lower_plainly(place, plane))
        return *when(compare("le", side, shorter), overlapping), *plain

    bottom, right = (simplify(greatest(axis.extent, 0)) // side * side for axis in plane.axes)
    block = squares((top.index, left.index), bottom, right)
    upper = part_of(plane, down, ZERO, bottom, place.ranges)
    for edge in (
        part_of(upper, upper.axes[1], right, across.extent, place.ranges),
        part_of(plane, down, bottom, down.extent, place.ranges),
    ):
        if all(place.ranges.highest(axis.extent) > 0 for axis in edge.axes):
            block += lower_plainly(place, edge)
    return block
