"""Values that are only evaluated under a condition, and are 0 elsewhere."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce

from akg.dsl.ir.expression import (
    TRUE,
    Apply,
    Expression,
    apply,
    both,
    conjuncts,
    constant,
    either,
    select,
)


@dataclass(frozen=True)
class Guarded:
    guard: Expression
    value: Expression

    @property
    def or_zero(self) -> Expression:
        return select(self.guard, self.value, constant(0, self.value.type))

    def under(self, condition: Expression) -> Guarded:
        return Guarded(all_of([*conjuncts(self.guard), *conjuncts(condition)]), self.value)


def all_of(conditions: Iterable[Expression]) -> Expression:
    start: Expression = TRUE
    return reduce(both, dict.fromkeys(conditions), start)


def negated(condition: Expression) -> Expression:
    is_negation = isinstance(condition, Apply) and condition.operation == "not"
    return condition.operands[0] if isinstance(condition, Apply) and is_negation else apply("not", condition)


def total(terms: Sequence[Guarded]) -> Guarded:
    """Their sum, under a guard that holds wherever one of theirs does."""
    conditions = [conjuncts(term.guard) for term in terms]
    shared = 0
    while all(len(each) > shared and each[shared] is conditions[0][shared] for each in conditions):
        shared += 1
    own: dict[Expression, Expression] = {}
    for term, each in zip(terms, conditions, strict=True):
        guard = all_of(each[shared:])
        own[guard] = _added(own[guard], term.value) if guard in own else term.value

    covers_all, value = TRUE in own, None
    while own:
        guard, part = own.popitem()
        if (opposite := negated(guard)) in own:
            covers_all, part = True, select(opposite, own.pop(opposite), part)
        else:
            part = Guarded(guard, part).or_zero
        value = part if value is None else _added(part, value)
    assert value is not None
    anywhere = TRUE if covers_all else reduce(either, dict.fromkeys(all_of(each[shared:]) for each in conditions))
    return Guarded(all_of([*conditions[0][:shared], *conjuncts(anywhere)]), value)


def _added(first: Expression, second: Expression) -> Expression:
    return apply("mul", first, constant(2, first.type)) if first is second else apply("add", first, second)
