"""A product's operands in types that tensor cores take, with no change to any value."""

from __future__ import annotations

import math
from dataclasses import dataclass

from akg.dsl.analysis.value_ranges import value_range
from akg.dsl.ir.expression import Apply, Cast, Constant, Expression, Select, apply, cast, constant, select
from akg.dsl.ir.kernel import Contract, box_of
from akg.dsl.ir.ranges import Ranges
from akg.dsl.ir.types import Type

_EXACT_UP_TO = {Type.F16: 2048, Type.BF16: 256}  # every integer
_TWO_BYTES = 127 * 256 + 127  # the most that two digits of `i8` reach
_FLOAT_PIECES = {Type.F16: 2, Type.F32: 3}  # of 8 bits each


@dataclass(frozen=True)
class NarrowOperand:
    """If the value has another type than the tensor cores are to take, it is split into pieces of that type."""

    value: Expression
    type: Type

    def pieces(self, value: Expression | None = None) -> list[Expression]:
        """The largest first. `value` stands for the operand's own, as when that has been padded."""
        value = value or self.value
        return [value] if value.type is self.type else _float_pieces(value) if self.type.is_float else _digits(value)


def narrow_operands(operation: Contract) -> tuple[NarrowOperand, NarrowOperand] | None:
    """For a sum of products of small integers, or of a half float and any float."""
    fold, operands, ranges = operation.fold, (operation.left, operation.right), Ranges(box_of(operation))
    if fold.kind != "sum" or not (isinstance(fold.value, Apply) and fold.value.operation == "mul"):
        return None
    if fold.value.operands not in (operands, operands[::-1]):
        return None
    if fold.value.type is Type.I32:
        left, right = (_as_bytes(each, ranges) for each in operands)
        return (left, right) if left and right else None
    if fold.value.type is not Type.F32:
        return None
    (left_f16, right_f16), (left_bf16, right_bf16) = (
        [_narrowed(each, type, ranges) for each in operands] for type in (Type.F16, Type.BF16)
    )
    if left_f16 and right_f16:
        return NarrowOperand(left_f16, Type.F16), NarrowOperand(right_f16, Type.F16)
    first, second = left_bf16 or left_f16, right_bf16 or right_f16
    if not (first or second):
        return None
    return NarrowOperand(first or operands[0], Type.BF16), NarrowOperand(second or operands[1], Type.BF16)


def _as_bytes(value: Expression, ranges: Ranges) -> NarrowOperand | None:
    """Less a zero point, a byte needs two."""
    extent = value_range(value, ranges)
    for type in (Type.I8, Type.U8):
        if extent.fits(type):
            return NarrowOperand(_narrowed(value, type, ranges) or cast(value, type), type)
    return NarrowOperand(value, Type.I8) if extent.magnitude <= _TWO_BYTES else None


def _narrowed(value: Expression, type: Type, ranges: Ranges) -> Expression | None:
    match value:
        case Cast(narrow) if narrow.type is type:
            return narrow
        case Cast(whole) if type.is_half and whole.type.is_integer:
            return cast(value, type) if value_range(whole, ranges).magnitude <= _EXACT_UP_TO[type] else None
        case Constant(0 as zero):
            return constant(zero, type)
        case Select(condition, then, otherwise):
            first, second = _narrowed(then, type, ranges), _narrowed(otherwise, type, ranges)
            return first and second and select(condition, first, second)
    return None


def _digits(value: Expression) -> list[Expression]:
    """Two of `i8`, in base 256."""
    high = apply("shr", apply("add", value, constant(128, value.type)), constant(8, value.type))
    return [cast(high, Type.I8), cast(value, Type.I8)]


def _float_pieces(value: Expression) -> list[Expression]:
    """Values of `bf16` whose sum is this one, or else of which one is not finite.

    That is so for what rounds to an infinity, and for an `f32` under 2 ** -110 with bits that no `bf16` reaches.
    """
    rest, pieces = cast(value, Type.F32), []
    for _ in range(_FLOAT_PIECES[value.type]):
        pieces.append(cast(rest, Type.BF16))
        rest = apply("sub", rest, cast(pieces[-1], Type.F32))
    if value.type is Type.F32:
        is_exact = apply("eq", rest, constant(0, Type.F32))
        pieces[-1] = select(is_exact, pieces[-1], constant(math.nan, Type.BF16))
    return pieces
