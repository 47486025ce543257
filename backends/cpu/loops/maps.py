"""A Map as loops: vectors along the axis with the cheapest accesses, transposed or interleaved where that pays."""

from __future__ import annotations

import math
from functools import partial

from akg.backends.cpu.loops import axes
from akg.backends.cpu.loops.interleaving import interleaved_plane, lower_interleaved, split_into_phases
from akg.backends.cpu.loops.ir import Block, Stores, loop, nest, parts_of_stores
from akg.backends.cpu.loops.place import Place
from akg.backends.cpu.loops.transposes import loads_to_transpose, lower_transposed
from akg.dsl.ir.kernel import Map


def lower_map(place: Place, operation: Map, transposing: bool = True) -> Block:
    stores, roots = operation.stores, parts_of_stores(operation.stores)
    targets = [store.target for store in stores]
    # A scattered store is worse than a gathered load, so the targets count once more.
    costs = {
        axis: axes.vector_cost(place, axis, roots) + axes.vector_cost(place, axis, targets) for axis in operation.axes
    }
    across = min(reversed(costs), key=costs.__getitem__, default=None)
    if across and (parts := split_into_phases(place, operation, across)):
        return tuple(statement for part in parts for statement in lower_map(place, part, transposing))
    if across and (pixels := interleaved_plane(place, operation, costs[across])):
        others = axes.by_locality([axis for axis in operation.axes if axis not in pixels.axes], roots)
        return nest(others, lower_interleaved(place.inside(*others), pixels))
    if across is None or math.isinf(costs[across]):
        return nest(operation.axes, (Stores(stores),))

    outer = axes.by_locality([axis for axis in operation.axes if axis is not across], roots)
    down = next((axis for axis in reversed(outer) if loads_to_transpose(place, operation, axis, across)), None)
    if down and transposing:
        return lower_transposed(place, operation, down, across, partial(lower_map, place, transposing=False))
    return nest(outer, (loop(across, (Stores(stores),), axes.vector_width(place.inside(*outer), across, roots)),))
