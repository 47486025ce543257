"""Proves conditions on indices with isl, and turns what holds only for some sizes into requirements.

isl is imported only once a proof needs it: the form of most subscripts shows that they are in range.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial, reduce
from typing import TYPE_CHECKING, Any

from akg.dsl.errors import CompileError, Span
from akg.dsl.ir.expression import (
    FALSE,
    TRUE,
    Apply,
    Axis,
    Constant,
    Expression,
    IndexValue,
    Select,
    apply,
    both,
    compare,
    conjuncts,
    either,
)
from akg.dsl.ir.index import (
    Greatest,
    Index,
    Least,
    Quotient,
    Remainder,
    Symbol,
    index,
)
from akg.dsl.ir.program import Requirement
from akg.dsl.ir.traversal import Part, loads, substitute, walk
from akg.dsl.ir.types import Type
from akg.dsl.sema.diagnostics import ArgumentMismatch, Counterexample, ErrorDiagnostic

if TYPE_CHECKING:
    from akg.dsl.polyhedra import Polyhedra, Set

Witness = Callable[[Index], Index]  # evaluates an index at a counterexample

_LARGEST_SIZE = 24  # in atoms; isl sees a larger expression of sizes as one opaque parameter
# Limits on the disjuncts and the divisions in all the requirements that a proof assumes, which keep isl fast.
_MOST_CASES, _MOST_DIVISIONS = 8, 10


@dataclass(frozen=True)
class Domain:
    """An iteration domain: the points of some axes at which some conditions hold."""

    axes: tuple[Axis, ...] = ()
    conditions: tuple[Expression, ...] = ()

    @property
    def symbols(self) -> list[Symbol]:
        return [axis.symbol for axis in self.axes]

    def constraints(self, polyhedra: Polyhedra, unknown: str = "true") -> list[str]:
        return [*polyhedra.within(self.axes), *(polyhedra.condition(c, True, unknown) for c in self.conditions)]

    def within(self, axes: Sequence[Axis] = (), condition: Expression = TRUE) -> Domain:
        return Domain((*self.axes, *axes), self.conditions if condition is TRUE else (*self.conditions, condition))


@dataclass(frozen=True)
class Claim:
    """A condition that must hold at every point of a domain, and how to describe a counterexample."""

    condition: Expression
    domain: Domain
    span: Span
    explain: Callable[[Witness], str]
    about: tuple[Index, ...] = ()  # what the explanation mentions, beside the condition
    fix: str = ""


def is_affine(*parts: Index | Expression) -> bool:
    """Whether isl can represent these exactly, with no opaque terms."""
    return all(map(_is_transparent, walk(*parts)))


@dataclass
class Prover:
    """Holds what is known of one instance's dynamic sizes, and collects the requirements that calls must meet."""

    sizes: dict[Symbol, None] = field(default_factory=dict)
    guarded: set[Symbol] = field(default_factory=set)  # sizes that the compiler, not the user, made dynamic
    lengths: set[Symbol] = field(default_factory=set)  # sizes from data; what is required of them holds only in places
    requirements: dict[Expression, ErrorDiagnostic] = field(default_factory=dict)
    dimensions: dict[Index, None] = field(default_factory=dict)  # a counterexample must leave these above 0
    assumed: tuple[Expression, ...] = ()  # the requirements that are simple enough for proofs to use
    examined: int = 0  # how many requirements have been considered for `assumed`

    def interface_requirements(self) -> tuple[Requirement, ...]:
        return tuple(Requirement(condition, why.cause) for condition, why in self.requirements.items())

    def facts(self, polyhedra: Polyhedra) -> list[str]:
        natural = [compare("le", 0, index(size)) for size in self.sizes]
        return [polyhedra.condition(fact) for fact in (*natural, *self.assumed)]

    def polyhedra(self, domain: Domain) -> Polyhedra:
        """An isl context for a proof about the domain. First adds the new requirements that are simple to `assumed`."""
        from akg.dsl.budget import answer
        from akg.dsl.polyhedra import Polyhedra

        def are_simple(facts: Sequence[Expression]) -> bool:
            trial = Polyhedra((), _LARGEST_SIZE)
            cases = trial.set((), [trial.condition(fact) for fact in facts]).n_basic_set()
            return cases <= _MOST_CASES and len(trial.divisions) <= _MOST_DIVISIONS

        new = [fact for fact in list(self.requirements)[self.examined :] if fact.symbols.isdisjoint(self.lengths)]
        if len(new) > 1 and answer(partial(are_simple, [*self.assumed, *new]), False):
            self.assumed += tuple(new)
        else:
            for fact in new:
                self.assumed += (fact,) * answer(partial(are_simple, [*self.assumed, fact]), False)
        self.examined = len(self.requirements)
        return Polyhedra(domain.symbols, _LARGEST_SIZE)

    def failures(self, condition: Expression, domain: Domain) -> tuple[Polyhedra, Set]:
        polyhedra = self.polyhedra(domain)
        constraints = [*domain.constraints(polyhedra), polyhedra.condition(condition, False), *self.facts(polyhedra)]
        return polyhedra, polyhedra.set(domain.symbols, constraints)

    def decide(self, condition: Expression, domain: Domain) -> bool | None:
        """Whether the condition holds at every point of the domain. None if that is too hard for isl."""
        if condition is TRUE:
            return True
        from akg.dsl.budget import answer

        return answer(lambda: bool(self.failures(condition, domain)[1].is_empty()), None)

    def proves(self, condition: Expression, domain: Domain) -> bool:
        return bool(self.decide(condition, domain))

    def require(self, condition: Expression, domain: Domain, why: ErrorDiagnostic) -> bool:
        """Requires the sizes to meet a condition wherever the domain is reached. False if no sizes can."""
        if condition.symbols.isdisjoint(domain.symbols):
            parts = [part for each in domain.conditions for part in (conjuncts(each) if loads(each) else [each])]
            reached = [c for c in parts if c.symbols <= self.sizes.keys() and not loads(c)]
            condition = reduce(either, [*(apply("not", c) for c in reached), condition])
        else:
            with proving("that the sizes fit here", why.span):
                condition = self._avoiding(*self.failures(condition, domain))
        if condition is not TRUE and condition is not FALSE:
            self.requirements.setdefault(condition, why)
        return condition is not FALSE

    def settle(self, claim: Claim) -> None:
        with proving("that these subscripts are safe", claim.span, claim.fix):
            self.refute(*self.failures(claim.condition, claim.domain), claim)

    def refute(self, polyhedra: Polyhedra, failures: Set, claim: Claim) -> None:
        """Handles the points at which a claim fails: raises a counterexample, or requires sizes that avoid them."""
        if failures.is_empty():
            return
        filled = [polyhedra.condition(compare("lt", 0, size)) for size in self.dimensions]
        assumed = failures.intersect_params(polyhedra.set((), filled).params())
        guard = self._avoiding(polyhedra, failures)
        # A requirement that the proof could not use may rule these sizes out.
        if (
            not assumed.is_empty()
            and (guard is FALSE or len(self.assumed) == self.examined)
            and guard.symbols.isdisjoint(self.guarded)
        ):
            raise CompileError([Counterexample(self._example(polyhedra, assumed, claim), claim.fix).at(claim.span)])
        example = self._example(polyhedra, failures, claim)
        if guard is FALSE:
            raise CompileError([ArgumentMismatch(example).at(claim.span)])
        why = ArgumentMismatch(f"these sizes would go out of bounds, as {example} ({claim.span})")
        self.requirements.setdefault(guard, why.at(claim.span))

    def _avoiding(self, polyhedra: Polyhedra, failures: Set) -> Expression:
        """The condition on the sizes under which there are no failures."""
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
        for n, symbol in enumerate(claim.domain.symbols):
            values[symbol] = index(point.get_coordinate_val(kinds.set, n).to_python())
        used = frozenset[Symbol]().union(claim.condition.symbols, *(part.symbols for part in claim.about))
        used = used.union(*(axis.extent.symbols for axis in claim.domain.axes if axis.symbol in used))
        shown = ", ".join(f"{s.name.split('.')[0]} = {n}" for s, n in values.items() if s in used)
        return claim.explain(lambda value: substitute(value, values)) + (f", when {shown}" if shown else "")

    def check_requirements(self) -> None:
        """Refuses an instance whose requirements leave only empty tensors."""
        if not self.requirements or self.guarded:
            return
        filled = Domain((), tuple(compare("lt", 0, size) for size in self.dimensions))
        trial = Prover(self.sizes)
        if self.proves(FALSE, filled) and not trial.proves(FALSE, filled):
            for condition, why in self.requirements.items():
                trial.requirements[condition] = why
                if trial.proves(FALSE, filled):
                    raise CompileError([why])


@contextmanager
def proving(what: str, span: Span | None, fix: str = "") -> Iterator[None]:
    """Limits isl's work for a proof that no run-time check can replace, so exceeding the limit is an error."""
    from akg.dsl.budget import PROOF, OverBudget, budget

    try:
        with budget(PROOF):
            yield
    except OverBudget:
        cause = f"proving {what} takes more work than the limit allows"
        raise CompileError.at(span, cause, fix or "simplify the subscripts and the conditions around them") from None


def every(conditions: Iterable[Expression]) -> Expression:
    return reduce(both, [TRUE, *conditions])


def _is_transparent(node: Part) -> bool:
    match node:
        case Index(terms):
            return all(len(product) == 1 and index(product[0]).size <= _LARGEST_SIZE for product, _ in terms)
        case Quotient(_, divisor) | Remainder(_, divisor):
            return divisor.known is not None
        case Apply(_, operands, type):
            return type is Type.BOOL and (node.operation in ("and", "or", "not") or operands[0].type is Type.I64)
        case Select():
            return node.type is Type.BOOL
    return isinstance(node, Symbol | Least | Greatest | Constant | IndexValue)
