"""Questions about the stores along one axis, which decide how that row may be cut into vectors."""

from __future__ import annotations

from collections.abc import Sequence

from akg.backends.cpu.loops.ir import Loop, Statement, Stores, parts_of_stores
from akg.dsl.ir.expression import Axis
from akg.dsl.ir.index import Index, Quotient
from akg.dsl.ir.kernel import Map, Store
from akg.dsl.ir.operations import rewrite_operation
from akg.dsl.ir.ranges import Ranges, Simplifier
from akg.dsl.ir.traversal import Substitution, loads, walk

HEAVY = 30  # instructions in a body, beside which the way that it loads and stores hardly matters


def as_row(statement: Statement) -> Map | None:
    """If the statement is a vector loop that only stores, the same as a Map of one axis."""
    match statement:
        case Loop(axis, [Stores(stores)], lanes=lanes) if lanes > 1:
            return Map((axis,), stores)
    return None


def is_repeatable(stores: Sequence[Store]) -> bool:
    """Whether computing some points twice changes nothing."""
    read = {load.tensor for load in loads(*(store.value for store in stores))}
    return all(store.target.subscripts[0].is_pure and store.target.tensor not in read for store in stores)


def quotients_along(axis: Axis, stores: Sequence[Store]) -> list[Quotient]:
    """With any, vectors must start at multiples of their width, to stay within one panel."""
    nodes = walk(*parts_of_stores(stores))
    return [node for node in nodes if isinstance(node, Quotient) and axis.symbol in node.left.symbols]


def part_of(operation: Map, axis: Axis, start: Index, stop: Index, ranges: Ranges) -> Map:
    """The points from `start` to `stop` along one axis, simplified for that range."""
    axes = tuple(Axis(axis.symbol, stop - start) if other is axis else other for other in operation.axes)
    shifted = rewrite_operation(Map(axes, operation.stores), Substitution({axis.symbol: axis.index + start}))
    simpler = rewrite_operation(shifted, Simplifier(ranges.inside(axes)))
    assert isinstance(simpler, Map)
    return simpler
