"""Keeps a size or an index from wrapping around when it takes the type of a narrower tensor.

A constant is checked at once. Any other number is marked with a Demand, since the points at which it is evaluated are
not known until its statement is complete. `settle` then proves each Demand, turns it into a requirement on the sizes,
or leaves it as a check at run time.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from akg.dsl.check.faults import Misfit
from akg.dsl.check.proofs import Place, Prover, is_affine, is_plainly_natural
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
    cast,
    compare,
    index_of,
    value_of,
)
from akg.dsl.ir.index import ZERO, Atom, Checked, Data, Index, Site, Symbol, index, volume
from akg.dsl.ir.program import Assign, Branch, Loop, Statement, assignments
from akg.dsl.ir.ranges import Ranges, is_pure
from akg.dsl.ir.statements import evaluated, rewrite_assign
from akg.dsl.ir.traversal import Part, Replacement, Rewriter, guarded, substitute, walk
from akg.dsl.ir.types import Type

MODULAR = ("add", "sub", "mul", "neg", "and", "or", "xor")  # the result's low bits depend only on the operands'
_UNBOUNDED = (1 << 63) - 1
_NOWHERE = Span("", 0, 0, 0, "")


@dataclass(frozen=True)
class Demand(Site):
    """That a number lies in a range. It stands in a Checked index, whose position is the number less `lowest`."""

    lowest: int
    highest: int
    problem: str  # what is said of a number outside the range
    fix: str
    sizes_only: bool  # whether a number that depends on an index is exempt


def _demanded(
    number: Expression, lowest: int, highest: int, problem: str, fix: str, sizes_only: bool = False
) -> Expression:
    demand = Demand(_NOWHERE, "", -1, lowest, highest, problem, fix, sizes_only)
    return value_of(
        index(Checked(index_of(number) - lowest, index(min(highest - lowest + 1, _UNBOUNDED)), demand)) + lowest
    )


def narrowed(number: Expression, type: Type, may_wrap: bool = False) -> Expression:
    """An `i64` in another integer type, which it must fit. With `may_wrap`, only a number made of sizes must."""
    # A hash that has overflowed `i64` may be negative, and still has the right bits for a `u64`.
    may_wrap |= type is Type.U64 and not is_pure(index_of(number))
    lowest, highest = int(type.lowest), min(int(type.highest), _UNBOUNDED)
    fix = f"cast the tensor to a wider type, or write `{type}(...)` to wrap around"
    return cast(_demanded(number, lowest, highest, f"does not fit in {type}", fix, may_wrap), type)


def without_wrapping(value: Expression) -> Expression:
    """For a result that is about to be widened: the indices that it was computed from must fit after all."""
    pending, modular = [value], set[Apply]()
    while pending:
        node = pending.pop()
        if isinstance(node, Apply) and node.operation in MODULAR and node not in modular:
            modular.add(node)
            pending += node.operands
    casts = {part for node in modular for part in node.parts if isinstance(part, Cast) and _demands(part.value)}

    def tighten(node: Expression) -> Expression:
        if node in casts and isinstance(node, Cast) and isinstance(node.value, IndexValue):
            check = node.value.index.atoms[0]
            if isinstance(check, Checked) and isinstance(check.site, Demand):
                return narrowed(value_of(check.index + check.site.lowest), node.type)
        return node

    return Replacement(tighten)(value) if casts else value


def natural_exponent(exponent: Expression) -> Expression:
    """A negative exponent would give a fraction, as it does among constants, and an integer power cannot hold that."""
    return _demanded(exponent, 0, _UNBOUNDED, "is negative, but is an exponent of an integer", "make the base a float")


def without_overflow(number: Expression) -> Expression:
    """For a number that is about to become a float. A power of static sizes keeps its magnitude; others must fit."""

    def limit(node: Expression) -> Expression:
        match node:
            case Apply("pow" | "shl" as name, [Constant(base) as left, exponent], Type.I64) if abs(base) > (
                name == "pow"
            ):
                powers = (abs(base) ** n if name == "pow" else abs(base) * 2**n for n in range(1, 64))
                most = sum(power <= _UNBOUNDED for power in powers)
                problem = "is too large an exponent for `i64`"
                return apply(name, left, _demanded(exponent, -most, most, problem, "make the base a float", True))
        return node

    return Replacement(limit)(number)


def settle(prover: Prover, statements: Sequence[Statement], place: Place) -> list[Statement]:
    """The statements without Demands."""
    settled: list[Statement] = []
    for statement in statements:
        if not _demands(*evaluated(statement)):
            settled.append(statement)
            continue
        span = next(assignments([statement])).origin.span
        match statement:
            case Assign(axes):
                inside = [(part, place.within(axes)) for part in (statement.target, statement.value)]
                extents = [(axis.extent, place) for axis in axes]
                settled.append(rewrite_assign(statement, _decide(prover, span, extents + inside)))
            case Loop(axis, body):
                axis = Axis(axis.symbol, _decide(prover, span, [(axis.extent, place)])(axis.extent))
                settled.append(Loop(axis, tuple(settle(prover, body, place.within([axis])))))
            case Branch(condition, then, otherwise):
                condition = _decide(prover, span, [(condition, place)])(condition)
                arms = (then, condition), (otherwise, apply("not", condition))
                bodies = (tuple(settle(prover, arm, place.within(condition=holds))) for arm, holds in arms)
                settled.append(Branch(condition, *bodies))
    return settled


def settle_requirements(prover: Prover) -> None:
    """Replaces the Demands in the requirements themselves by further requirements."""
    for condition in [condition for condition in prover.requirements if _demands(condition)]:
        why = prover.requirements.pop(condition)
        prover.requirements[_decide(prover, why.span or _NOWHERE, [(condition, Place())])(condition)] = why


def _demands(*roots: Part) -> bool:
    return any(isinstance(node, Checked) and isinstance(node.site, Demand) for node in walk(*roots))


class _Resolver(Rewriter):
    """Drops every Demand but the open ones, which become checks at run time."""

    def __init__(self, open: Iterable[Checked] = (), span: Span = _NOWHERE) -> None:
        super().__init__()
        self.open, self.span = set(open), span

    def _atom(self, node: Atom) -> Index:
        if not (isinstance(node, Checked) and isinstance(demand := node.site, Demand)):
            return super()._atom(node)
        site = Site(self.span, f"a size or an index {demand.problem}; {demand.fix}", -1)
        return index(Checked(self(node.index), node.size, site)) if node in self.open else self(node.index)


def _decide(prover: Prover, span: Span, roots: Iterable[tuple[Expression | Index, Place]]) -> _Resolver:
    plain, open = _Resolver(), []
    for root, outer in roots:
        for node, axes, guard in guarded(root):
            if isinstance(node, Checked) and isinstance(demand := node.site, Demand):
                place = Place((*outer.axes, *axes), tuple(_conjuncts(*outer.conditions, guard)))
                if not _holds(prover, plain(node.index) + demand.lowest, replace(demand, span=span), place):
                    open.append(node)
    return _Resolver(open, span)


def _conjuncts(*conditions: Expression) -> Iterator[Expression]:
    for condition in conditions:
        if isinstance(condition, Select) and condition.otherwise is FALSE:
            yield from _conjuncts(condition.condition, condition.then)
        else:
            yield condition


def _holds(prover: Prover, number: Index, demand: Demand, place: Place) -> bool:
    """Whether the Demand is met in every call that meets the requirements, to which this may add."""
    is_size = number.symbols <= prover.sizes.keys() and not any(isinstance(n, Load | Reduction) for n in walk(number))
    if demand.sizes_only and not is_size:
        return True
    ranges = _Intervals(place.axes)
    too_low = ranges.lowest(number) < demand.lowest
    too_high = demand.highest < _UNBOUNDED and ranges.highest(number) > demand.highest
    if not too_low and not too_high:
        return True

    def inside(low: Index, high: Index) -> Expression:
        above = compare("le", demand.lowest, low if too_low else demand.lowest)
        return both(above, compare("le", high if too_high else demand.highest, demand.highest))

    why = Misfit(f"`{number}` {demand.problem}", demand.fix).at(demand.span)
    if is_size or is_affine(number, *(axis.extent for axis in place.axes), *place.conditions):
        if not prover.require(inside(number, number), place, why):
            raise CompileError([why])
        return True
    # Where only billions of points could overflow, a requirement that may be too strict spares a check at each point.
    low, high = _polynomial_bound(-number, place.axes), _polynomial_bound(number, place.axes)
    is_roomy = demand.highest >= Type.I32.highest and not (too_low and demand.lowest == 0)
    if is_roomy and low and high and prover.require(inside(-low, high), Place((), place.conditions), why):
        return True
    return is_pure(number) and prover.proves(inside(number, number), place)


def _polynomial_bound(number: Index, axes: Sequence[Axis]) -> Index | None:
    """An upper bound in terms of sizes, if the number is a polynomial in sizes and axes."""
    for axis in reversed(axes):
        if axis.symbol in number.symbols:
            if not all(isinstance(atom, Symbol) for atom in number.atoms) or not is_plainly_natural(axis.extent):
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
