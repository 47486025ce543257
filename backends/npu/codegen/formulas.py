"""Expressions with Python's operators, so that a formula reads as mathematics."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

from akg.dsl.ir.expression import Apply, Expression, apply, cast, constant, select
from akg.dsl.ir.types import Type


def _operator(operation: str, swapped: bool = False) -> Callable[[Formula, Formula | float], Formula]:
    def build(self: Formula, other: Formula | float) -> Formula:
        return self.like(other).call(operation, self) if swapped else self.call(operation, other)

    return build


@dataclass(frozen=True, eq=False)
class Formula:
    node: Expression

    @property
    def type(self) -> Type:
        return self.node.type

    def like(self, other: Formula | float) -> Formula:
        """A number takes this formula's type."""
        return other if isinstance(other, Formula) else Formula(constant(other, self.type))

    def call(self, operation: str, *others: Formula | float) -> Formula:
        return Formula(apply(operation, self.node, *(self.like(other).node for other in others)))

    def to(self, type: Type) -> Formula:
        return Formula(cast(self.node, type))

    def raw(self, conversion: str, type: Type) -> Formula:
        """One of MLIR's own conversions, which neither saturates nor wraps."""
        return Formula(Apply(conversion, (self.node,), type))

    def __neg__(self) -> Formula:
        return self.call("neg")

    def __invert__(self) -> Formula:
        return self.call("not")

    def __abs__(self) -> Formula:
        return self.call("abs")

    __add__, __sub__, __mul__, __truediv__ = _operator("add"), _operator("sub"), _operator("mul"), _operator("div")
    __radd__, __rsub__ = _operator("add", True), _operator("sub", True)
    __rmul__, __rtruediv__ = _operator("mul", True), _operator("div", True)
    __and__, __or__, __xor__ = _operator("and"), _operator("or"), _operator("xor")
    __lt__, __le__, __gt__, __ge__ = _operator("lt"), _operator("le"), _operator("lt", True), _operator("le", True)
    equals, differs = _operator("eq"), _operator("ne")


class Recurrence(NamedTuple):
    """Steps a state some times, and gives its first part. The vendor's compiler is slow on long straight code."""

    times: int
    step: Callable[..., Sequence[Formula]]


def where(condition: Formula, then: Formula | float, otherwise: Formula | float) -> Formula:
    """At least one arm is a Formula."""
    model = next(arm for arm in (then, otherwise) if isinstance(arm, Formula))
    return Formula(select(condition.node, model.like(then).node, model.like(otherwise).node))


def polynomial(x: Formula, coefficients: Sequence[float]) -> Formula:
    """The lowest power comes first."""
    return reduce(lambda total, c: total * x + c, reversed(coefficients[:-1]), x.like(coefficients[-1]))
