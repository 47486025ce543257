"""Resolves each RangeConstraint: it is proven, or becomes a requirement on the sizes or a check at run time."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from akg.dsl.errors import CompileError, Span
from akg.dsl.ir.expression import (
    FALSE,
    Apply,
    Axis,
    Cast,
    Constant,
    Expression,
    IndexValue,
    Load,
    Reduction,
    Select,
    apply,
    both,
    compare,
    index_of,
)
from akg.dsl.ir.index import ZERO, Atom, Checked, Data, Index, Site, Symbol, index, volume
from akg.dsl.ir.program import Assign, Branch, Loop, Statement, assignments
from akg.dsl.ir.ranges import Ranges, is_pure
from akg.dsl.ir.statements import evaluated, rewrite_assign
from akg.dsl.ir.traversal import Rewriter, guarded, substitute, walk
from akg.dsl.ir.types import Type
from akg.dsl.prove.prover import Domain, Prover, is_affine
from akg.dsl.sema.bounds import is_evidently_nonnegative
from akg.dsl.sema.diagnostics import ArgumentMismatch
from akg.dsl.sema.narrowing import NO_SPAN, UNBOUNDED, RangeConstraint, has_constraints


def settle(prover: Prover, statements: Sequence[Statement], domain: Domain) -> list[Statement]:
    """The statements without RangeConstraints."""
    settled: list[Statement] = []
    for statement in statements:
        if not has_constraints(*evaluated(statement)):
            settled.append(statement)
            continue
        span = next(assignments([statement])).origin.span
        match statement:
            case Assign(axes):
                inside = [(part, domain.within(axes)) for part in (statement.target, statement.value)]
                extents = [(axis.extent, domain) for axis in axes]
                settled.append(rewrite_assign(statement, _decide(prover, span, extents + inside)))
            case Loop(axis, body):
                axis = Axis(axis.symbol, _decide(prover, span, [(axis.extent, domain)])(axis.extent))
                settled.append(Loop(axis, tuple(settle(prover, body, domain.within([axis])))))
            case Branch(condition, then, otherwise):
                condition = _decide(prover, span, [(condition, domain)])(condition)
                arms = (then, condition), (otherwise, apply("not", condition))
                bodies = (tuple(settle(prover, arm, domain.within(condition=holds))) for arm, holds in arms)
                settled.append(Branch(condition, *bodies))
    return settled


def settle_requirements(prover: Prover) -> None:
    """Replaces the RangeConstraints in the requirements themselves by further requirements."""
    for condition in [condition for condition in prover.requirements if has_constraints(condition)]:
        why = prover.requirements.pop(condition)
        prover.requirements[_decide(prover, why.span or NO_SPAN, [(condition, Domain())])(condition)] = why


class _Resolver(Rewriter):
    """Drops every RangeConstraint except the unproven ones, which become checks at run time."""

    def __init__(self, open: Iterable[Checked] = (), span: Span = NO_SPAN) -> None:
        super().__init__()
        self.open, self.span = set(open), span

    def _atom(self, node: Atom) -> Index:
        if not (isinstance(node, Checked) and isinstance(constraint := node.site, RangeConstraint)):
            return super()._atom(node)
        site = Site(self.span, f"a size or an index {constraint.problem}; {constraint.fix}", -1)
        return index(Checked(self(node.index), node.size, site)) if node in self.open else self(node.index)


def _decide(prover: Prover, span: Span, roots: Iterable[tuple[Expression | Index, Domain]]) -> _Resolver:
    plain, open = _Resolver(), []
    for root, outer in roots:
        for node, axes, guard in guarded(root):
            if isinstance(node, Checked) and isinstance(constraint := node.site, RangeConstraint):
                domain = Domain((*outer.axes, *axes), tuple(_conjuncts(*outer.conditions, guard)))
                if not _holds(prover, plain(node.index) + constraint.lowest, replace(constraint, span=span), domain):
                    open.append(node)
    return _Resolver(open, span)


def _conjuncts(*conditions: Expression) -> Iterator[Expression]:
    for condition in conditions:
        if isinstance(condition, Select) and condition.otherwise is FALSE:
            yield from _conjuncts(condition.condition, condition.then)
        else:
            yield condition


def _holds(prover: Prover, number: Index, constraint: RangeConstraint, domain: Domain) -> bool:
    """Whether the constraint is met in every call that meets the requirements. This may add requirements."""
    is_size = number.symbols <= prover.sizes.keys() and not any(isinstance(n, Load | Reduction) for n in walk(number))
    if constraint.sizes_only and not is_size:
        return True
    ranges = _Intervals(domain.axes)
    too_low = ranges.lowest(number) < constraint.lowest
    too_high = constraint.highest < UNBOUNDED and ranges.highest(number) > constraint.highest
    if not too_low and not too_high:
        return True

    def inside(low: Index, high: Index) -> Expression:
        above = compare("le", constraint.lowest, low if too_low else constraint.lowest)
        return both(above, compare("le", high if too_high else constraint.highest, constraint.highest))

    why = ArgumentMismatch(f"`{number}` {constraint.problem}", constraint.fix).at(constraint.span)
    if is_size or is_affine(number, *(axis.extent for axis in domain.axes), *domain.conditions):
        if not prover.require(inside(number, number), domain, why):
            raise CompileError([why])
        return True
    # If it takes billions of points to overflow, a conservative requirement is better than a check at each point.
    low, high = _polynomial_bound(-number, domain.axes), _polynomial_bound(number, domain.axes)
    is_wide = constraint.highest >= Type.I32.highest and not (too_low and constraint.lowest == 0)
    if is_wide and low and high and prover.require(inside(-low, high), Domain((), domain.conditions), why):
        return True
    return is_pure(number) and prover.proves(inside(number, number), domain)


def _polynomial_bound(number: Index, axes: Sequence[Axis]) -> Index | None:
    """An upper bound in terms of sizes, if the number is a polynomial in sizes and axes."""
    for axis in reversed(axes):
        if axis.symbol in number.symbols:
            if not all(isinstance(atom, Symbol) for atom in number.atoms) or not is_evidently_nonnegative(axis.extent):
                return None
            terms = [
                (volume(map(index, product)) * n, axis.extent - 1 if n > 0 else ZERO) for product, n in number.terms
            ]
            number = sum((substitute(term, {axis.symbol: end}) for term, end in terms), index(number.constant))
    return number if is_pure(number) else None


class _Intervals(Ranges):
    """Also bounds the choices, counts, masks and remainders that are not polynomials."""

    def _atom(self, atom: Atom) -> tuple[float, float]:
        return self._of(atom.value) if isinstance(atom, Data) else super()._atom(atom)

    def _of(self, value: Expression) -> tuple[float, float]:
        match value:
            case Constant() | IndexValue():
                return self.lowest(index_of(value)), self.highest(index_of(value))
            case Cast(source) if source.type.is_integer and source.type.bits < 64:
                return source.type.lowest, source.type.highest
            case Select(_, then, otherwise):
                lows, highs = zip(self._of(then), self._of(otherwise), strict=True)
                return min(lows), max(highs)
            case Apply("and" | "mod" as name, [_, Constant(limit)]) if limit > 0:
                return 0, limit - (name == "mod")
            case Reduction("sum", axes, term) if all(axis.extent.known for axis in axes):
                low, high = _Intervals((*self.axes, *axes))._of(term)
                count = abs(volume(axis.extent for axis in axes).constant)
                return min(low, 0) * count, max(high, 0) * count
        return -math.inf, math.inf
