"""Which elements a box of a statement's points reads: isl applies the access relation, and we take the bounds."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache, reduce

from akg.dsl.budget import answer
from akg.dsl.ir.expression import TRUE, Axis, Expression
from akg.dsl.ir.index import ZERO, Index, Symbol, ceiling, greatest, index, least, symbol, total
from akg.dsl.ir.ranges import Simplifier
from akg.dsl.ir.traversal import Substitution
from akg.dsl.polyhedra import Polyhedra

_LARGEST_BOUND = 24  # atoms. Each producer's bounds are made of its consumers', so a chain of them multiplies this


@dataclass(frozen=True)
class Interval:
    """From `first` to `last`, both included. Neither end lies beyond its own side of the whole, but it may be empty."""

    first: Index
    last: Index

    @classmethod
    def whole(cls, size: Index) -> Interval:
        return cls(ZERO, size - 1)

    @property
    def length(self) -> Index:
        return self.last - self.first + 1

    @property
    def symbols(self) -> frozenset[Symbol]:
        return self.first.symbols | self.last.symbols

    def join(self, other: Interval, whole: Index, simplify: Simplifier) -> Interval:
        """An interval that holds both, within `range(whole)`."""
        first, last = simplify(least(self.first, other.first)), simplify(greatest(self.last, other.last))
        return Interval(_unless_large(first, ZERO), _unless_large(last, whole - 1))


Box = Mapping[Symbol, Interval]
_Bounds = tuple[tuple[Index, ...], tuple[Index, ...]]


def footprint(
    subscript: Index, size: Index, box: Box, inner: tuple[Axis, ...], guard: Expression, simplify: Simplifier
) -> Interval:
    """The values that a subscript takes over a box and the further axes inside it, where the guard holds."""
    if subscript.atom in box and guard is TRUE:
        interval = box[subscript.atom]  # type: ignore[index]
        firsts, lasts = [interval.first], [interval.last]
    else:
        used = subscript.symbols.union(guard.symbols, *(axis.extent.symbols for axis in inner))
        moving = tuple(variable for variable in box if variable in used)
        ends = {_end(v, "first"): box[v].first for v in moving} | {_end(v, "last"): box[v].last for v in moving}
        place = Substitution(ends)
        firsts, lasts = ([place(bound) for bound in side] for side in _bounds(subscript, moving, inner, guard))
    return Interval(
        reduce(lambda a, b: _unless_large(simplify(greatest(a, b)), a), firsts, ZERO),
        reduce(lambda a, b: _unless_large(simplify(least(a, b)), a), lasts, size - 1),
    )


def _unless_large(bound: Index, looser: Index) -> Index:
    return bound if bound.size <= _LARGEST_BOUND else looser


def _end(variable: Symbol, side: str) -> Symbol:
    return Symbol(f"{side} {variable.name}")


@lru_cache(4096)
def _bounds(subscript: Index, moving: tuple[Symbol, ...], inner: tuple[Axis, ...], guard: Expression) -> _Bounds:
    """Lower and upper bounds, in terms of the two ends of each moving variable. What isl finds too hard has none."""
    found = answer(lambda: _hull(subscript, moving, inner, guard), None)
    return found or (((), ()) if guard is TRUE else _bounds(subscript, moving, inner, TRUE))


def _hull(subscript: Index, moving: tuple[Symbol, ...], inner: tuple[Axis, ...], guard: Expression) -> _Bounds:
    element = symbol("the element")
    polyhedra = Polyhedra([*moving, *(axis.symbol for axis in inner)])
    if (position := polyhedra.affine(subscript)) is None:
        return (), ()
    name = polyhedra.name
    box = [f"{name(index(_end(v, 'first')))} <= {name(index(v))} <= {name(index(_end(v, 'last')))}" for v in moving]
    constraints = [f"{name(element)} = {position}", *box, *polyhedra.within(inner), polyhedra.condition(guard)]
    touched = polyhedra.set([Symbol("the element")], constraints).remove_divs()
    lower, upper = [], []
    for constraint in touched.simple_hull().get_constraints():
        factors = {key: value.to_python() for key, value in constraint.get_coefficients_by_name().items()}
        own = factors.pop(name(element), 0)
        rest = total(index(n) if key == 1 else polyhedra.meanings[key] * n for key, n in factors.items())
        for sign in (1, -1) if constraint.is_equality() else (1,):
            if own * sign > 0:
                lower.append(ceiling(-rest * sign, own * sign))
            elif own:
                upper.append(rest * sign // -(own * sign))
    return tuple(lower), tuple(upper)
