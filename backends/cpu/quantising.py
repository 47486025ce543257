"""`Q(round(x / scale) + zero_point)` for a narrow Q, with the bits that its steps give, in half of their time."""

from __future__ import annotations

from collections.abc import Callable

from akg.backends.cpu.builder import LlvmValue
from akg.backends.cpu.conversion import clamped
from akg.backends.cpu.math.floats import shifter
from akg.dsl.ir.expression import Apply, Cast, Constant, Expression, cast, constant
from akg.dsl.ir.types import Type

_SHIFTER_BITS = 0x4B400000  # those of `shifter(Type.F32)`
_LARGEST_SCALE = (
    2.0**60
)  # and its reciprocal the smallest; within these, no step of the division leaves the normal range


def quantised(node: Cast, evaluate: Callable[[Expression], LlvmValue]) -> LlvmValue | None:
    """None if the cast has another form. It may widen the result again, as one does that is about to dequantise it."""
    result = node.type
    if result is Type.I32 and isinstance(node.value, Cast):
        node = node.value
    type = node.type
    if not (type.is_integer and type.bits < 32 and node.value.type is Type.F32):
        return None
    match node.value:
        case Apply("round", [real]):
            zero_point: Expression = constant(0, Type.F32)
        case Apply("add", [Apply("round", [real]), Cast(whole) as zero_point]) if whole.type is type:
            pass
        case Apply("add", [Apply("round", [real]), Constant(number) as zero_point]):
            if not (float(number).is_integer() and type.lowest <= number <= type.highest):
                return None
        case _:
            return None
    zero, scale = evaluate(zero_point), 1.0
    match real:
        case Apply("div", [value, Constant(divisor)]) if 1 / _LARGEST_SCALE < divisor < _LARGEST_SCALE:
            real, scale = (value, divisor) if zero.function.unit.has_fma else (real, scale)
    ends = (type.lowest - zero) * scale, (type.highest - zero) * scale
    x = clamped(evaluate(real), *ends, -zero * scale if type.is_signed else None)
    rounded = (_divided(x, scale) + shifter(Type.F32)).bits_as(Type.I32) - _SHIFTER_BITS
    return (rounded + evaluate(cast(zero_point, Type.I32))).resize(result)


def _divided(x: LlvmValue, divisor: float) -> LlvmValue:
    """Markstein's step: the exact remainder of an estimate corrects it to the rounded quotient."""
    if divisor == 1:
        return x
    function, reciprocal = x.function, constant(1 / divisor, Type.F32).value
    estimate = x * reciprocal
    return function.intrinsic("fma", function.intrinsic("fma", estimate, -divisor, x), reciprocal, estimate)
