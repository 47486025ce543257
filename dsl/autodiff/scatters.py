"""A contribution as an update in place: for subscripts from data, and inside loops."""

from __future__ import annotations

from collections.abc import Sequence

from akg.dsl.autodiff.expressions import Contribution
from akg.dsl.autodiff.guards import Guarded, all_of
from akg.dsl.ir.expression import Axis, Expression, Load, Tensor, conjuncts
from akg.dsl.ir.program import Assign, Branch, Loop, Statement
from akg.dsl.ir.ranges import Ranges
from akg.dsl.ir.statements import cannot_fault


def scatter(contribution: Contribution, gradient: Tensor, around: Sequence[Axis] = ()) -> Statement:
    """One statement if it can be. Axes become loops until the rest are a box, and no guard protects the target."""
    target, value = Load(gradient, contribution.element.subscripts), contribution.amount.value
    is_safe = cannot_fault(target, Ranges((*around, *contribution.axes)))

    def nest(axes: tuple[Axis, ...], conditions: list[Expression]) -> Statement:
        own = {axis.symbol for axis in axes}
        if is_safe or not conditions:
            is_guard_late = not conditions or all(axis.extent.is_pure for axis in axes)
            if is_guard_late and all(own.isdisjoint(axis.extent.symbols) for axis in axes):
                return Assign(axes, target, Guarded(all_of(conditions), value).or_zero, contribution.origin, "add")
        if conditions and own.isdisjoint(conditions[0].symbols):
            return Branch(conditions[0], (nest(axes, conditions[1:]),), ())
        return Loop(axes[0], (nest(axes[1:], conditions),))

    return nest(contribution.axes, conjuncts(contribution.amount.guard))
