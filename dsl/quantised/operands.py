"""Reads an expression as small integers, less a zero point, times a scale. No format is known here."""

from __future__ import annotations

from collections.abc import Iterator, Set
from dataclasses import dataclass, replace

from akg.dsl.analysis.value_ranges import value_range
from akg.dsl.ir.expression import Apply, Cast, Constant, Expression, Select, apply, bitcast, cast, constant, select
from akg.dsl.ir.index import Symbol
from akg.dsl.ir.ranges import Ranges
from akg.dsl.ir.statements import cannot_fault
from akg.dsl.ir.traversal import loads
from akg.dsl.ir.types import Type

NO_ZERO_POINT, NO_SCALE, NO_OFFSET = constant(0, Type.I32), constant(1, Type.F32), constant(0, Type.F32)

_LARGEST_CODE = 1 << 16
_EXACT_IN_HALVES = 256  # every whole number up to this is a bf16 and an f16


@dataclass(frozen=True)
class Operand:
    """`(codes - zero_point) * scale + offset`, where only the codes vary within a block.

    The codes are `i32` with a small range, or else any `f32` values, which then have no zero point.
    """

    codes: Expression
    zero_point: Expression = NO_ZERO_POINT
    scale: Expression = NO_SCALE
    offset: Expression = NO_OFFSET
    is_bf16: bool = False  # the codes are then the values' bits

    @property
    def parts(self) -> tuple[Expression, ...]:
        return self.codes, self.zero_point, self.scale, self.offset

    @property
    def symbols(self) -> frozenset[Symbol]:
        return frozenset[Symbol]().union(*(part.symbols for part in self.parts))

    def times(self, factor: Expression) -> Operand:
        return replace(self, scale=times(self.scale, factor), offset=times(self.offset, factor))


def bf16_operand(value: Expression) -> Operand | None:
    match value:
        case Cast(inner) if inner.type is Type.BF16:
            return Operand(cast(bitcast(inner, Type.I16), Type.I32), is_bf16=True)
        case Select(condition, then, padding) if padding is constant(0, Type.F32) and (inside := bf16_operand(then)):
            return replace(inside, codes=select(condition, inside.codes, constant(0, Type.I32)))
    return None


def is_number(value: Expression, number: int) -> bool:
    return isinstance(value, Constant) and value.value == number


def plus(left: Expression, right: Expression) -> Expression:
    if isinstance(left, Constant) and isinstance(right, Constant):
        return constant(left.value + right.value, left.type)
    return right if is_number(left, 0) else left if is_number(right, 0) else apply("add", left, right)


def negated(value: Expression) -> Expression:
    return constant(0 - value.value, value.type) if isinstance(value, Constant) else apply("neg", value)


def minus(left: Expression, right: Expression) -> Expression:
    return plus(left, negated(right)) if isinstance(right, Constant) else apply("sub", left, right)


def times(left: Expression, right: Expression) -> Expression:
    """A first factor of 0 stands for an absent term, so it gives 0 whatever the second is."""
    if is_number(left, 0) or is_number(right, 1):
        return left
    return right if is_number(left, 1) else apply("mul", left, right)


class OperandReader:
    """`varying` are the symbols that run within a block."""

    def __init__(self, varying: Set[Symbol], ranges: Ranges) -> None:
        self.varying, self.ranges = varying, ranges

    def varies(self, value: Expression) -> bool:
        return not self.varying.isdisjoint(value.symbols)

    def factors(self, value: Expression) -> Iterator[Expression]:
        """Those of a product, as far as it takes to part its varying ones."""
        match value:
            case Apply("mul", operands) if self._varying_factors(value) > 1:
                for operand in operands:
                    yield from self.factors(operand)
            case Cast(Apply("mul", operands) as product, Type.F32) if self._is_exact_product(product):
                for operand in operands:
                    yield from self.factors(cast(operand, Type.F32))
            case _:
                yield value

    def _varying_factors(self, value: Expression) -> int:
        match value:
            case Apply("mul", operands) | Cast(Apply("mul", operands), Type.F32):
                return sum(map(self._varying_factors, operands))
        return self.varies(value)

    def _is_exact_product(self, product: Apply) -> bool:
        return product.type.is_signed and product.type.bits >= 32 and self._is_small(product, 1 << 24)

    def _is_small(self, value: Expression, limit: int = _LARGEST_CODE) -> bool:
        return value.type.is_integer and value_range(value, self.ranges).magnitude <= limit

    def read(self, value: Expression) -> Operand | None:
        """Gives None unless the codes are integers."""
        match value:
            case Select(condition, then, Constant(0)) if not loads(condition):
                return self._padded(condition, self.read(then))
        if value.type.is_float:
            return self._real(value)
        return self._integer(value) if self._is_small(value) else None

    def _padded(self, condition: Expression, inside: Operand | None) -> Operand | None:
        """A zero is the code that equals the zero point."""
        if inside and inside.offset is NO_OFFSET:
            if cannot_fault(inside.scale, self.ranges) and cannot_fault(inside.zero_point, self.ranges):
                return replace(inside, codes=select(condition, inside.codes, inside.zero_point))
        return None

    def _integer(self, value: Expression) -> Operand | None:
        match value:
            case Cast(inner) if self._is_small(inner) and value_range(inner, self.ranges).fits(value.type):
                return self.read(inner)
            case Apply("sub" | "add" as operation, [inner, shift]) if not self.varies(shift) and value.type.bits >= 32:
                if self._is_small(shift) and (operand := self.read(inner)):
                    move = plus if operation == "sub" else minus
                    return replace(operand, zero_point=move(operand.zero_point, cast(shift, Type.I32)))
        return Operand(cast(value, Type.I32))

    def _real(self, value: Expression) -> Operand | None:
        match value:
            case Cast(Apply("mul", operands) as product, Type.F32) if self._is_exact_product(product):
                return self._real(apply("mul", *(cast(operand, Type.F32) for operand in operands)))
            case Cast(inner, Type.F32) if inner.type.is_integer or inner.type.is_half:
                return self.read(inner)
            case Cast(Cast(inner, Type.F32) | inner) if value.type.is_half and self._is_small(inner, _EXACT_IN_HALVES):
                return self.read(inner)
            case Apply("mul" | "add" as operation, [fixed, inner], Type.F32) if not self.varies(fixed):
                return self._real(apply(operation, inner, fixed)) if self.varies(inner) else None
            case Apply("mul" | "div" | "add" | "sub" as operation, [inner, fixed], Type.F32) if not self.varies(fixed):
                operand = self.read(inner)
                return operand and self._with_step(operand, operation, fixed)
        return None

    def _with_step(self, operand: Operand, operation: str, fixed: Expression) -> Operand | None:
        if operation == "mul":
            return operand.times(fixed)
        if operation == "div":
            return replace(operand, scale=apply("div", operand.scale, fixed)) if operand.offset is NO_OFFSET else None
        if (operand.scale, operand.offset) == (NO_SCALE, NO_OFFSET) and (whole := self._whole_number(fixed)):
            return replace(operand, zero_point=(plus if operation == "sub" else minus)(operand.zero_point, whole))
        return replace(operand, offset=plus(operand.offset, fixed if operation == "add" else negated(fixed)))

    def _whole_number(self, value: Expression) -> Expression | None:
        match value:
            case Cast(inner) if self._is_small(inner):
                return cast(inner, Type.I32)
            case Constant(float(number)) if number.is_integer() and abs(number) <= _LARGEST_CODE:
                return constant(number, Type.I32)
        return None
