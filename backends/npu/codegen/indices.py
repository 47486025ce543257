"""Indices as values: on the scalar unit, or along the lanes of a tile."""

from __future__ import annotations

import operator
from functools import reduce
from typing import TYPE_CHECKING

from akg.backends.npu.codegen import memory
from akg.backends.npu.codegen.formulas import Formula, where
from akg.backends.npu.codegen.frame import FAULTS
from akg.backends.npu.codegen.tiles import Lane, Tile
from akg.dsl.ir.expression import Apply, Expression, Load, constant, index_of, value_of
from akg.dsl.ir.index import OPERATIONS, Checked, Greatest, Index, Least, Quotient, Remainder, Symbol, index
from akg.dsl.ir.traversal import substitute
from akg.dsl.ir.types import Type

if TYPE_CHECKING:
    from akg.backends.npu.codegen.scope import MlirScope

_EXACT = 1 << 23  # sums of two integers below this are exact in f32


def _formula(position: Index | int) -> Formula:
    return Formula(value_of(index(position)))


def count_along(scope: MlirScope, lane: Lane) -> Formula:
    """Each point's distance from the start of the chunk, as `i32`."""
    return Formula(scope.name(Tile(scope.writer.count_up(lane.size), (lane,)), Type.I32))


def evaluate(scope: MlirScope, position: Index) -> Tile:
    match atom := position.atom:
        case Symbol():
            if lane := next((lane for lane in scope.lanes if lane.symbol is atom), None):
                return scope.tile((count_along(scope, lane).to(Type.I64) + _formula(lane.start)).node)
            return Tile(scope.positions.get(atom) or scope.frame.argument(value_of(position)))
        case Checked():
            return _check(scope, atom)
        case Quotient(left, right) if scope.ranges.lowest(left) >= 0 and scope.ranges.lowest(right) > 0:
            result = _formula(left).call("divsi", _formula(right))
        case Remainder(left, right) if scope.ranges.lowest(right) > 0:
            result = _formula(left) - _formula(index(Quotient(left, right))) * _formula(right)
        case Quotient() | Remainder() | Least() | Greatest():
            result = _formula(atom.left).call(OPERATIONS[type(atom)], _formula(atom.right))
        case _:
            terms = [[*map(_formula, map(index, atoms)), *[_formula(n)] * (n != 1)] for atoms, n in position.terms]
            terms += [[_formula(position.constant)]] * (position.constant != 0)
            result = reduce(operator.add, [reduce(operator.mul, factors) for factors in terms])
    return scope.tile(result.node)


def _check(scope: MlirScope, checked: Checked) -> Tile:
    """A core cannot stop the launch. It records the fault, and goes on with the index 0."""
    position, size = (
        Formula(scope.name(Tile(scope.scalar(value_of(part))), Type.I64)) for part in (checked.index, checked.size)
    )
    inside = (position >= 0) & (position < size)
    with scope.when((Formula(scope.active) & ~inside).node) as failed:
        for n, number in enumerate([_formula(scope.frame.sites.index(checked.site) + 1), position, size]):
            memory.write(failed, Load(FAULTS, (index(n),)), failed.tile(number.node))
    return scope.tile(where(inside, position, 0).node)


def compare_lanes(scope: MlirScope, test: Apply) -> Expression | None:
    """A linear condition on lanes, in `f32`: the vector unit cannot compare `i64`."""
    gap = index_of(test.operands[1]) - index_of(test.operands[0])
    slopes = {lane: gap.slope(lane.symbol) or 0 for lane in scope.lanes if lane.symbol in gap.symbols}
    if not slopes or 0 in slopes.values() or sum(abs(n) * lane.size for lane, n in slopes.items()) >= _EXACT:
        return None
    first = _formula(substitute(gap, {lane.symbol: lane.start for lane in slopes}))
    total = first.call("max", -_EXACT).call("min", _EXACT).to(Type.I32).to(Type.F32)
    for lane, slope in slopes.items():
        total += count_along(scope, lane).to(Type.F32) * slope
    return Formula(constant(0, Type.F32)).call(test.operation, total).node
