"""Proves conditions on indices with isl, and turns what holds only for some sizes into requirements."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import TYPE_CHECKING, Any

from akg.dsl.errors import CallError, CompileError, Span
from akg.dsl.ir.expression import FALSE, TRUE, Axis, Expression, Load, apply, both, compare, either
from akg.dsl.ir.index import ZERO, Checked, Index, Quotient, Remainder, Symbol, index
from akg.dsl.ir.program import Requirement
from akg.dsl.ir.traversal import substitute, walk

if TYPE_CHECKING:
    from akg.dsl.polyhedra import Polyhedra, Set

Witness = Callable[[Index], Index]


@dataclass(frozen=True)
class Place:
    """The points at which something is evaluated."""

    axes: tuple[Axis, ...] = ()
    conditions: tuple[Expression, ...] = ()

    @property
    def symbols(self) -> list[Symbol]:
        return [axis.symbol for axis in self.axes]

    def constraints(self, polyhedra: Polyhedra, unknown: str = "true") -> list[str]:
        return [*polyhedra.within(self.axes), *(polyhedra.condition(c, True, unknown) for c in self.conditions)]


@dataclass(frozen=True)
class Claim:
    """A condition that must hold at every point of a place, and how to tell of a point where it does not."""

    condition: Expression
    place: Place
    span: Span
    explain: Callable[[Witness], str]
    about: tuple[Index, ...] = ()
    fix: str = ""


def extreme(value: Index, axes: Sequence[Axis], sign: int) -> Index | None:
    """An upper (sign 1) or lower (sign -1) bound of `value` over the axes, if it is linear in them."""
    for axis in reversed(axes):
        if axis.symbol in value.symbols:
            if (slope := value.slope(axis.symbol)) is None:
                return None
            value = substitute(value, {axis.symbol: axis.extent - 1 if slope * sign > 0 else ZERO})
    return value


def is_plainly_natural(value: Index | None) -> bool:
    """Whether a polynomial of sizes is never negative."""
    if value is None or value.constant < 0:
        return False
    return all(n > 0 and all(isinstance(atom, Symbol) for atom in product) for product, n in value.terms)


def is_affine(*parts: Index | Expression) -> bool:
    """Whether isl knows all there is to know about these."""
    for node in walk(*parts):
        if isinstance(node, Load | Checked) or (isinstance(node, Index) and any(len(p) > 1 for p, _ in node.terms)):
            return False
        if isinstance(node, Quotient | Remainder) and node.right.known is None:
            return False
    return True


@dataclass
class Prover:
    sizes: dict[Symbol, None] = field(default_factory=dict)
    guarded: set[Symbol] = field(default_factory=set)
    requirements: dict[Expression, str] = field(default_factory=dict)
    dimensions: dict[Index, None] = field(default_factory=dict)  # all that the proof assumes not to be empty

    def interface_requirements(self) -> tuple[Requirement, ...]:
        return tuple(Requirement(*pair) for pair in self.requirements.items())

    def facts(self, polyhedra: Polyhedra) -> list[str]:
        natural = [compare("le", 0, index(size)) for size in self.sizes]
        return [polyhedra.condition(fact) for fact in (*natural, *self.requirements)]

    def failures(self, condition: Expression, place: Place) -> tuple[Polyhedra, Set]:
        from akg.dsl.polyhedra import Polyhedra

        polyhedra = Polyhedra(place.symbols)
        constraints = [*place.constraints(polyhedra), polyhedra.condition(condition, False), *self.facts(polyhedra)]
        return polyhedra, polyhedra.set(place.symbols, constraints)

    def proves(self, condition: Expression, place: Place) -> bool:
        if condition is TRUE:
            return True
        from akg.dsl.polyhedra import LOCK

        with LOCK:
            return bool(self.failures(condition, place)[1].is_empty())

    def require(self, condition: Expression, place: Place, message: str) -> bool:
        """Demands a condition of the sizes wherever the place is reached. False if no sizes can meet it."""
        if condition.symbols.isdisjoint(place.symbols):
            outer = [
                c
                for c in place.conditions
                if c.symbols <= self.sizes.keys() and not any(isinstance(n, Load) for n in walk(c))
            ]
            condition = reduce(either, [*(apply("not", c) for c in outer), condition])
        else:
            from akg.dsl.polyhedra import LOCK

            with LOCK:
                condition = self._avoiding(*self.failures(condition, place))
        if condition is FALSE:
            return False
        if condition is not TRUE:
            self.requirements.setdefault(condition, message)
        return True

    def settle(self, claim: Claim) -> None:
        from akg.dsl.polyhedra import LOCK

        with LOCK:
            self.refute(*self.failures(claim.condition, claim.place), claim)

    def refute(self, polyhedra: Polyhedra, failures: Set, claim: Claim) -> None:
        """Deals with the points (of the claim's place) at which it fails: an error, or else a requirement."""
        if failures.is_empty():
            return
        filled = [polyhedra.condition(compare("lt", 0, size)) for size in self.dimensions]
        assumed = failures.intersect_params(polyhedra.set((), filled).params())
        guard = self._avoiding(polyhedra, failures)
        is_guarded = guard is not FALSE and not guard.symbols.isdisjoint(self.guarded)
        if not assumed.is_empty() and not is_guarded:
            raise CompileError.at(claim.span, self._example(polyhedra, assumed, claim), claim.fix)
        message = f"{claim.span}: {self._example(polyhedra, failures, claim)}"
        if guard is FALSE:
            raise CallError(message)
        self.requirements.setdefault(guard, f"these sizes are refused; for example, at {message}")

    def _avoiding(self, polyhedra: Polyhedra, failures: Set) -> Expression:
        known = polyhedra.set((), self.facts(polyhedra)).params()
        allowed = known.subtract(failures.params())
        return FALSE if allowed.is_empty() else polyhedra.read_set(allowed.gist(known).coalesce())

    def _example(self, polyhedra: Polyhedra, failures: Set, claim: Claim) -> str:
        import islpy as isl

        point: Any = failures.sample_point()
        space, kinds = point.get_space(), isl.dim_type
        values: dict[Symbol, Index] = {}
        for n in range(space.dim(kinds.param)):
            if isinstance(atom := polyhedra.meanings[space.get_dim_name(kinds.param, n)].atom, Symbol):
                values[atom] = index(point.get_coordinate_val(kinds.param, n).to_python())
        for n, symbol in enumerate(claim.place.symbols):
            values[symbol] = index(point.get_coordinate_val(kinds.set, n).to_python())
        used = frozenset[Symbol]().union(claim.condition.symbols, *(part.symbols for part in claim.about))
        shown = ", ".join(f"{s.name.split('.')[0]} = {n}" for s, n in values.items() if s in used)
        return claim.explain(lambda value: substitute(value, values)) + (f", when {shown}" if shown else "")


def every(conditions: Iterable[Expression]) -> Expression:
    return reduce(both, [TRUE, *conditions])
