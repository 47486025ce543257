"""Maps that read along one axis and write along another: small blocks, which are transposed in registers."""

from __future__ import annotations

import math
from collections.abc import Callable

from akg.backends.cpu.loops import axes
from akg.backends.cpu.loops.addresses import LARGEST_SHUFFLED_STRIDE, step_along, word_start
from akg.backends.cpu.loops.ir import Block, Loop, TransposedBlock, counter, parts_of_stores, when
from akg.backends.cpu.loops.place import Place
from akg.backends.cpu.loops.rows import HEAVY, is_repeatable, part_of, quotients_along
from akg.backends.cpu.loops.traffic import comes_from_afar
from akg.dsl.ir.expression import Apply, Axis, Constant, Expression, Load, Select, compare
from akg.dsl.ir.index import ZERO, Index, Quotient, greatest, least
from akg.dsl.ir.kernel import Map, expressions_of
from akg.dsl.ir.ranges import Simplifier
from akg.dsl.ir.traversal import certainly_evaluated, loads, walk
from akg.dsl.ir.types import Type

_SHORTEST_SIDE = 4
_UNROLLED = 4  # instructions; the rows of a block with a longer body share one copy of it


def _block_shape(place: Place, plane: Map) -> tuple[int, int]:
    """As large as the registers and the axes allow."""
    lanes = axes.machine_lanes(place, [store.value for store in plane.stores])
    height, width = (min(lanes, 1 << axes.length(place, axis).bit_length() - 1) for axis in plane.axes)
    return height, width


def loads_to_transpose(place: Place, operation: Map, down: Axis, across: Axis) -> list[Expression]:
    """The loads, padded or not, that run along `down` and far apart along `across`, if transposing them pays off."""
    values = [store.value for store in operation.stores]
    height, width = _block_shape(place, Map((down, across), operation.stores))
    lanes = axes.machine_lanes(place, values)
    if min(height, width) < min(lanes, _SHORTEST_SIDE) or (width < lanes and axes.weight(values) > HEAVY):
        return []
    if axes.vector_width(place, across, expressions_of(operation), 1) < width:
        return []
    inside = place.inside(*operation.axes)
    certain = frozenset[object]().union(*map(certainly_evaluated, values))

    def is_column(load: Load, steps: tuple[int, ...] = (1, -1, 2)) -> bool:
        [offset] = load.subscripts
        is_far = across.symbol in load.symbols and abs(step_along(load, across) or math.inf) > LARGEST_SHUFFLED_STRIDE
        in_panels = any(isinstance(atom, Quotient) and down.symbol in atom.left.symbols for atom in offset.atoms)
        is_plain = load.type is not Type.BOOL and offset.is_pure and not in_panels
        return step_along(load, down) in steps and is_far and is_plain

    def may_load(load: Load) -> bool:
        return load in certain or (load.symbols <= inside.bound and inside.ranges.is_safe(load))

    found: list[Expression] = []
    for node in walk(*values):
        match node:
            case Load() if is_column(node) and may_load(node):
                found.append(node)
            case Apply(_, fields) if (
                node in certain and (first := word_start(node)) and is_column(first, (len(fields),))
            ):
                found.append(node)
            case Select() if node in certain and (load := _padded_load(node)) and is_column(load):
                found += [node] * (load not in found)
    return found


def _padded_load(node: Expression) -> Load | None:
    """The load that this gives, if it gives constants wherever some conditions on indices fail."""
    match node:
        case Select(test, inner, Constant()) if not loads(test):
            return _padded_load(inner)
    return node if isinstance(node, Load) else None


def lower_transposed(
    place: Place, operation: Map, down: Axis, across: Axis, lower_plainly: Callable[[Map], Block]
) -> Block:
    """The whole blocks, and then the edges."""
    stores, columns = operation.stores, tuple(loads_to_transpose(place, operation, down, across))
    height, width = _block_shape(place, Map((down, across), stores))
    top, left = counter("first", down), counter("first", across)
    is_unrolled = axes.weight([store.value for store in stores if store.value not in columns]) <= _UNROLLED

    def blocks(corner: tuple[Index, Index], bottom: Index, right: Index) -> Block:
        body: Block = (TransposedBlock(down, across, *corner, height, width, columns, stores, is_unrolled),)
        steps = {down: (top, bottom, height), across: (left, right, width)}
        for axis in reversed(_loop_order(place, operation, down, across)):
            variable, stop, step = steps.get(axis, (axis, axis.extent, 1))
            body = (Loop(variable, body, ZERO, stop, step),)
        return body

    if is_repeatable(stores) and not any(quotients_along(axis, stores) for axis in (down, across)):
        # The last block along each axis overlaps the one before it, so there are no edges.
        last_top, last_left = down.extent - height, across.extent - width
        overlapping = blocks((least(top.index, last_top), least(left.index, last_left)), down.extent, across.extent)
        if place.ranges.lowest(spare := least(last_top, last_left)) >= 0:
            return overlapping
        return *when(compare("le", 0, spare), overlapping), *when(compare("lt", spare, 0), lower_plainly(operation))

    simplify = Simplifier(place.ranges)
    bottom, right = (simplify(greatest(axis.extent, 0)) // n * n for axis, n in ((down, height), (across, width)))
    block = blocks((top.index, left.index), bottom, right)
    upper = part_of(operation, down, ZERO, bottom, place.ranges)
    for edge in (
        part_of(upper, upper.axes[operation.axes.index(across)], right, across.extent, place.ranges),
        part_of(operation, down, bottom, down.extent, place.ranges),
    ):
        if all(place.ranges.highest(axis.extent) > 0 for axis in edge.axes):
            block += lower_plainly(edge)
    return block


def _loop_order(place: Place, operation: Map, down: Axis, across: Axis) -> list[Axis]:
    """If only one side lies in far memory, the blocks follow that side, so that prefetchers see a few long streams."""
    roots = parts_of_stores(operation.stores)
    far = [load for load in loads(*roots) if comes_from_afar(place, load)]
    if far and any(all(step_along(load, axis) in (1, -1) for load in far) for axis in (down, across)):
        return axes.by_locality(operation.axes, far)
    return [*axes.by_locality([axis for axis in operation.axes if axis not in (down, across)], roots), down, across]
