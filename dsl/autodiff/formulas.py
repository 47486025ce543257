"""Arithmetic on expressions with Python's operators, so that a derivative reads as it does in a textbook."""

from __future__ import annotations

from dataclasses import dataclass

from akg.dsl.ir.expression import Apply, Constant, Expression, apply, constant, select


@dataclass(frozen=True)
class Formula:
    """A float expression. A number beside it takes its type."""

    value: Expression

    def operand(self, other: Formula | float) -> Expression:
        return other.value if isinstance(other, Formula) else constant(other, self.value.type)

    def apply(self, operation: str, *others: Formula | float) -> Formula:
        return Formula(apply(operation, self.value, *map(self.operand, others)))

    def test(self, operation: str, *others: Formula | float) -> Expression:
        return self.apply(operation, *others).value

    def unless(self, condition: Expression, otherwise: Formula | float = 0) -> Formula:
        return Formula(select(condition, self.operand(otherwise), self.value))

    def __neg__(self) -> Formula:
        match self.value:
            case Apply("neg", [inner]):
                return Formula(inner)
            case Constant(number, type):
                return Formula(constant(-number, type))
        return self.apply("neg")

    def __add__(self, other: Formula | float) -> Formula:
        return self.apply("add", other)

    def __sub__(self, other: Formula | float) -> Formula:
        return self.apply("sub", other)

    def __rsub__(self, other: float) -> Formula:
        return Formula(self.operand(other)) - self

    def __mul__(self, other: Formula | float) -> Formula:
        return self if self.operand(other) is self.operand(1) else self.apply("mul", other)

    def __truediv__(self, other: Formula | float) -> Formula:
        return self.apply("div", other)
