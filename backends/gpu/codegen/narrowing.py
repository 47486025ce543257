"""A product's operands in types that tensor cores take, with no change to any value."""

from __future__ import annotations

import math

from akg.dsl.ir.expression import Cast, Constant, Expression, Select, apply, cast, constant, select
from akg.dsl.ir.types import Type

_HALVES, _BYTES = (Type.F16, Type.BF16), (Type.I8, Type.U8)
_PIECES = {Type.F16: 2, Type.F32: 3}  # of 8 bits each


def narrow_operands(left: Expression, right: Expression) -> tuple[Expression, Expression] | None:
    """Two bytes, or a half float and any float. Floats of different types must then be `split`."""
    first, second = (_narrowest(each, _BYTES if left.type is Type.I32 else _HALVES) for each in (left, right))
    if (first and second) or (left.type is Type.F32 and (first or second)):
        return first or left, second or right
    return None


def _narrowest(value: Expression, types: tuple[Type, ...]) -> Expression | None:
    return next(filter(None, (_narrowed(value, type) for type in types)), None)


def _narrowed(value: Expression, type: Type) -> Expression | None:
    match value:
        case Cast(narrow, wide) if narrow.type is type and wide is (Type.F32 if type.is_float else Type.I32):
            return narrow
        case Constant(0 as zero, Type.F32 | Type.I32):
            return constant(zero, type)
        case Select(condition, then, otherwise):
            first, second = _narrowed(then, type), _narrowed(otherwise, type)
            return first and second and select(condition, first, second)
    return None


def split(value: Expression) -> list[Expression]:
    """Values of `bf16` whose sum is this one, the largest first, or else of which one is not finite.

    That is so for what rounds to an infinity, and for an `f32` under 2 ** -110 with bits that no `bf16` reaches.
    """
    if value.type is Type.BF16:
        return [value]
    rest, pieces = cast(value, Type.F32), []
    for _ in range(_PIECES[value.type]):
        pieces.append(cast(rest, Type.BF16))
        rest = apply("sub", rest, cast(pieces[-1], Type.F32))
    if value.type is Type.F32:
        is_exact = apply("eq", rest, constant(0, Type.F32))
        pieces[-1] = select(is_exact, pieces[-1], constant(math.nan, Type.BF16))
    return pieces
