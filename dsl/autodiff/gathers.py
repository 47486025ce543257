"""Turns a contribution around, so that each element of a gradient sums what belongs to it.

Such a gather is parallel, and the scheduler fuses it and finds its contractions like those of any other statement.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace

from akg.dsl.analysis.contractions import contractions_in
from akg.dsl.autodiff.expressions import Contribution
from akg.dsl.autodiff.formulas import Formula
from akg.dsl.autodiff.guards import Guarded, all_of
from akg.dsl.autodiff.inversion import Inverse, invert
from akg.dsl.ir.expression import TRUE, Apply, Axis, Constant, Expression, Load, Reduction, apply, conjuncts, constant
from akg.dsl.ir.index import Quotient, Remainder, Symbol
from akg.dsl.ir.ranges import Ranges, Simplifier
from akg.dsl.ir.statements import cannot_fault
from akg.dsl.ir.traversal import loads, substitute, walk

Define = Callable[[tuple[Axis, ...], Expression], Load | None]
"""Computes a new local with an element for each point of the axes, if a tensor can have that shape."""


def gather(contribution: Contribution, element: tuple[Axis, ...], define: Define) -> Guarded | None:
    """What the contribution adds to one element, or None if it must be scattered."""
    contribution = _with_groups_split(contribution)
    if (inverse := invert(contribution.element.subscripts, contribution.axes, element)) is None:
        return None
    if shorter := _with_product_first(contribution, inverse, define):
        contribution = shorter
        inverse = replace(inverse, free=tuple(axis for axis in inverse.free if axis in shorter.axes))
    simplify = Simplifier(Ranges((*element, *inverse.free)))
    guard, value = (substitute(part, inverse.solved) for part in (contribution.amount.guard, contribution.amount.value))
    conditions, value = conjuncts(simplify(all_of([*inverse.conditions, guard]))), simplify(value)
    if not inverse.free:
        return Guarded(all_of(conditions), value)

    free = {axis.symbol for axis in inverse.free}
    outer = [each for each in conditions if free.isdisjoint(each.symbols) and not loads(each)]
    inner = [each for each in conditions if each not in outer]
    if inner and not all(axis.extent.is_pure for axis in inverse.free):
        return None  # a condition might guard what the range reads
    reduction = _with_masked_operand(Reduction("sum", inverse.free, value, all_of(inner)), element)
    return Guarded(all_of(outer), _with_factors_outside(reduction))


def _with_groups_split(contribution: Contribution) -> Contribution:
    """An axis that a subscript divides, as for the groups of a convolution, becomes a group and a place within it."""
    own = {axis.index: axis for axis in contribution.axes}
    for node in walk(*contribution.element.subscripts):
        if isinstance(node, Quotient | Remainder) and (axis := own.get(node.left)) and (size := node.right.known):
            is_box = all(axis.symbol not in other.extent.symbols for other in contribution.axes)
            if is_box and axis.extent.known and axis.extent.known % size == 0:
                group = Axis(Symbol(f"{axis.symbol.name}.group"), axis.extent // size)
                place = Axis(Symbol(f"{axis.symbol.name}.place"), node.right)
                axes = tuple(new for old in contribution.axes for new in ((group, place) if old is axis else (old,)))
                simplify, joined = Simplifier(Ranges(axes)), {axis.symbol: group.index * size + place.index}
                parts = contribution.element, contribution.amount.guard, contribution.amount.value
                element, guard, value = (simplify(substitute(part, joined)) for part in parts)
                assert isinstance(element, Load)
                return _with_groups_split(Contribution(element, axes, Guarded(guard, value), contribution.origin))
    return contribution


def _with_product_first(contribution: Contribution, inverse: Inverse, define: Define) -> Contribution | None:
    """Where windows overlap, a plain contraction sums the channels first, and the windows gather from that."""
    amount, axes = contribution.amount, contribution.axes
    fixed = contribution.element.symbols | amount.guard.symbols
    channels = tuple(axis for axis in inverse.free if axis.symbol not in fixed)
    window = [axis for axis in inverse.free if axis.symbol in contribution.element.symbols]
    if not (channels and window and cannot_fault(amount.value, Ranges(axes))):
        return None
    places = {symbol: n for n, subscript in enumerate(contribution.element.subscripts) for symbol in subscript.symbols}
    others = [axis for axis in axes if axis not in channels]
    kept = tuple(sorted(others, key=lambda axis: (axis not in window, places.get(axis.symbol, -1))))
    product = Reduction("sum", channels, amount.value, TRUE)
    is_box = all(axis.extent.symbols.isdisjoint(other.symbol for other in axes) for axis in axes)
    if is_box and any(contractions_in(kept, product)) and (stored := define(kept, product)):
        return replace(contribution, axes=tuple(others), amount=replace(amount, value=stored))
    return None


def _with_masked_operand(reduction: Reduction, kept: tuple[Axis, ...]) -> Reduction:
    """A condition on the indices of one factor pads that factor with zeros, if that makes the sum a contraction."""
    if reduction.where is TRUE or loads(reduction.where):
        return reduction
    if isinstance(product := reduction.value, Apply) and product.operation == "mul":
        for padded, other in (product.operands, product.operands[::-1]):
            if reduction.where.symbols <= padded.symbols and cannot_fault(other, Ranges(kept + reduction.axes)):
                value = apply("mul", other, Guarded(reduction.where, padded).or_zero)
                if any(contractions_in(kept, plain := Reduction("sum", reduction.axes, value, TRUE))):
                    return plain
    return reduction


def _with_factors_outside(reduction: Reduction) -> Expression:
    """What is the same for all terms multiplies their sum. A sum that may be empty gives up only its constants."""
    own = {axis.symbol for axis in reduction.axes}
    has_terms = reduction.where is TRUE and all(axis.extent.known for axis in reduction.axes)

    def is_shared(factor: Expression) -> bool:
        is_finite = isinstance(factor, Constant) and 0 < abs(factor.value) < math.inf
        return is_finite or (has_terms and own.isdisjoint(factor.symbols))

    def split(term: Expression) -> tuple[Expression, Callable[[Formula], Formula]]:
        """The part that stays inside, and what to do to its sum."""
        match term:
            case Apply("neg", [operand]):
                inside, finish = split(operand)
                return inside, lambda total: -finish(total)
            case Apply("mul" | "div" as operation, [varying, shared]) if is_shared(shared):
                inside, finish = split(varying)
                return inside, lambda total: finish(total).apply(operation, Formula(shared))
            case Apply("mul", [shared, varying]) if is_shared(shared):
                return split(apply("mul", varying, shared))
            case Apply("mul", [left, right]):
                (first, finish_first), (second, finish_second) = split(left), split(right)
                return apply("mul", first, second), lambda total: finish_second(finish_first(total))
        return term, lambda total: total

    if has_terms and own.isdisjoint(reduction.value.symbols):
        count = math.prod(axis.extent.constant for axis in reduction.axes)
        return apply("mul", reduction.value, constant(count, reduction.type))
    inside, finish = split(reduction.value)
    return finish(Formula(Reduction("sum", reduction.axes, inside, reduction.where))).value
