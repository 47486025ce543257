"""A scatter on many units: each task owns some rows of the target, scans all the indices, and does its own updates.

Every element then takes its updates in source order, so there are no atomics, and the result has the same bits as
that of a single task. Scanning is repeated in each task, so this is for a Target that `filters_loops`.
"""

from __future__ import annotations

from akg.dsl.analysis.work import Sizes
from akg.dsl.ir.expression import FALSE, TRUE, Axis, Expression, Select, apply, both, compare, constant, value_of
from akg.dsl.ir.index import ZERO, Atom, Checked, Index, Symbol, ceiling, index, least, volume
from akg.dsl.ir.kernel import For, If, Kernel, Map, Step, Store
from akg.dsl.ir.operations import rewrite_operation
from akg.dsl.ir.program import Assign, Statement
from akg.dsl.ir.ranges import Ranges, Simplifier
from akg.dsl.ir.statements import cannot_fault
from akg.dsl.ir.traversal import Replacement, Rewriter, Substitution, loads, walk
from akg.dsl.schedule.operations import simplify_operation
from akg.dsl.target import Target

_FEWEST_UPDATES = 16  # in order; a single task is as quick with fewer


def scatter_by_owners(statement: Statement, sizes: Sizes, target: Target, ranges: Ranges) -> Kernel | None:
    """None for any other statement, and for a scatter that would not gain."""
    if not (target.filters_loops and isinstance(statement, Assign)) or not (found := _key(statement, sizes, ranges)):
        return None
    key, size = found
    element, symbols = statement.target, {axis.symbol for axis in statement.axes}
    # Points that differ along one of these axes never share an element.
    apart = [
        axis
        for axis in statement.axes
        if any(
            at.is_pure and at.symbols & symbols == {axis.symbol} and at.slope(axis.symbol) for at in element.subscripts
        )
    ]
    serial = [axis for axis in statement.axes if axis not in apart]
    grid = [axis for axis in apart if axis.symbol in key.symbols]
    row = [axis for axis in apart if axis not in grid]
    if sizes.points(serial) < _FEWEST_UPDATES:
        return None

    wanted = -(-target.units // max(1, sizes.points(grid)))
    owner = Axis(Symbol("owner"), index(max(1, min(wanted, sizes(size)))))
    grid, places = [*grid, owner], dict[Symbol, Index]()
    if row and (parts := -(-wanted // owner.extent.constant)) > 1:  # too few rows, so they are split too
        widest, step = max(row, key=sizes.extent), max(1, target.line_bytes // element.type.bytes)
        width = max(1, -(-sizes.extent(widest) // (parts * step))) * step
        grid.append(tile := Axis(Symbol(f"tile.{widest.symbol.name}"), ceiling(widest.extent, width)))
        row[row.index(widest)] = Axis(widest.symbol, least(widest.extent - tile.index * width, width))
        places[widest.symbol] = tile.index * width + widest.index
    serial, joined = _joined(serial)

    value = apply(statement.combine, element, statement.value) if statement.combine else statement.value
    inside, moved = ranges.inside([*grid, *serial]), Substitution(places | joined)
    update = rewrite_operation(Map((), (Store(element, value),)), moved)
    assert isinstance(update, Map)
    body: Step = simplify_operation(Map(tuple(row), update.stores), inside, split=False)
    if owner.extent.constant > 1:
        is_mine = both(_guard(statement, key), compare("eq", key % owner.extent, owner.index))
        body = If(Simplifier(inside)(moved(is_mine)), (body,))
    for axis in reversed(serial):
        body = For(axis, (body,))
    cycles = sizes.points(statement.axes) * (1 + sizes.instructions(value))
    return Kernel(element.tensor.name, statement.origin.place, tuple(grid), (), ZERO, (body,), int(cycles))


def _key(statement: Assign, sizes: Sizes, ranges: Ranges) -> tuple[Index, Index] | None:
    """The subscript from data along the longest dimension, and that size. Only its owner checks that it is in range."""
    element, inside = statement.target, ranges.inside(statement.axes)
    reads_target = any(load.tensor is element.tensor for load in loads(statement.value, *element.subscripts))
    if reads_target or not all(axis.extent.is_pure for axis in statement.axes):
        return None
    keys = zip(map(_Unchecked(), element.subscripts), element.tensor.shape, strict=True)
    safe = [(key, size) for key, size in keys if loads(key) and cannot_fault(value_of(key), inside)]
    return max(safe, key=lambda pair: sizes(pair[1]), default=None)


class _Unchecked(Rewriter):
    def atom(self, node: Atom) -> Index:
        return node.index if isinstance(node, Checked) else index(node)


def _guard(statement: Assign, key: Index) -> Expression:
    """Where this fails, a guarded sum adds nothing at the subscript 0, whose owner would have to do all of those."""
    match statement.value, value_of(key):
        case Select(condition, _, nothing), Select(same) if condition is same and statement.combine == "add":
            elsewhere = Replacement(lambda node: FALSE if node is condition else node)(statement.target)
            is_checked = any(isinstance(node, Checked) for node in walk(elsewhere))
            return condition if nothing is constant(-0.0, nothing.type) and not is_checked else TRUE
    return TRUE


def _joined(axes: list[Axis]) -> tuple[list[Axis], dict[Symbol, Index]]:
    """With the innermost axes as one, as far as constants can take that apart, and the values of those."""
    start = max(n for n, axis in enumerate(axes) if n == 0 or (axis.extent.known or 0) <= 0)
    whole = Axis(Symbol("update"), volume(axis.extent for axis in axes[start:]))
    number, values = whole.index, {}
    for axis in reversed(axes[start + 1 :]):
        values[axis.symbol], number = number % axis.extent, number // axis.extent
    return [*axes[:start], whole], values | {axes[start].symbol: number}
