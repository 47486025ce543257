"""The pieces that the math functions are made of."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import wraps

from akg.backends.cpu.builder import Function, LlvmValue, Operand, mangle
from akg.backends.cpu.math.coefficients import POLYNOMIALS
from akg.dsl.ir.types import Type

FRACTION_BITS = {Type.F32: 23, Type.F64: 52}
BIAS = {Type.F32: 127, Type.F64: 1023}
INTEGER = {Type.F32: Type.I32, Type.F64: Type.I64}
UNSIGNED = {Type.F32: Type.U32, Type.F64: Type.U64}

Pair = tuple[LlvmValue, LlvmValue]  # a number and the error of rounding it


def smallest_normal(type: Type) -> float:
    return 2.0 ** (1 - BIAS[type])


def shifter(type: Type) -> float:
    """Adding this to a small number rounds it to an integer, which is then the low bits of the sum."""
    return 1.5 * 2.0 ** FRACTION_BITS[type]


def bits(x: LlvmValue) -> LlvmValue:
    return x.bits_as(UNSIGNED[x.type])


def fma(a: Operand, b: Operand, c: Operand) -> LlvmValue:
    return next(x for x in (a, b, c) if isinstance(x, LlvmValue)).function.fma(a, b, c)


def sqrt(x: LlvmValue) -> LlvmValue:
    return x.function.intrinsic("sqrt", x)


def absolute(x: LlvmValue) -> LlvmValue:
    return x.function.intrinsic("fabs", x)


def with_sign(magnitude: Operand, sign: LlvmValue) -> LlvmValue:
    return sign.function.intrinsic("copysign", *sign.function.align(sign, magnitude)[::-1])


def is_nan(x: LlvmValue) -> LlvmValue:
    return x.differs(x)


def is_finite(x: LlvmValue) -> LlvmValue:
    return absolute(x) < math.inf


def at_most(x: LlvmValue, limit: Operand) -> LlvmValue:
    """One instruction on x86. It keeps a NaN in `x`, and ignores one in `limit`."""
    return (x > limit).choose(limit, x)


def at_least(x: LlvmValue, limit: Operand) -> LlvmValue:
    return (x < limit).choose(limit, x)


def clamp(x: LlvmValue, limit: float) -> LlvmValue:
    return at_least(at_most(x, limit), -limit)


def polynomial(name: str, x: LlvmValue) -> LlvmValue:
    *lower, highest = POLYNOMIALS[name, x.type.bits]
    total = x.like(highest)
    for coefficient in reversed(lower):
        total = fma(total, x, coefficient)
    return total


def exact_sum(a: LlvmValue, b: LlvmValue) -> Pair:
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


def exact_product(a: LlvmValue, b: LlvmValue) -> Pair:
    """Of two `f64` values, far from overflow."""
    product = a * b
    if a.function.unit.has_fma:
        return product, fma(a, b, -product)
    (a_high, a_low), (b_high, b_low) = halves(a), halves(b)
    return product, a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low


def halves(x: LlvmValue) -> Pair:
    """The leading 26 bits of an `f64`, and the rest."""
    high = (bits(x) & -(1 << 27)).bits_as(Type.F64)
    return high, x - high


def in_double(compute: Callable[..., LlvmValue]) -> Callable[..., LlvmValue]:
    """Extends a function of `f64` values to `f32`."""

    @wraps(compute)
    def widened(*operands: LlvmValue) -> LlvmValue:
        if operands[0].type is Type.F64:
            return compute(*operands)
        return compute(*(x.convert("fpext", Type.F64) for x in operands)).convert("fptrunc", Type.F32)

    return widened


def outlined(compute: Callable[..., LlvmValue]) -> Callable[..., LlvmValue]:
    """Emits a function, whose operands and result have one type, once for each Unit and type, and calls it."""

    def call(*operands: LlvmValue) -> LlvmValue:
        first = operands[0]
        unit, name = first.function.unit, f"math.{compute.__name__}.{first.type}.{mangle(first)}"
        if name not in unit.functions:
            body = Function(unit, name, first.llvm, [(first.type, first.lanes)] * len(operands))
            body.leave(compute(*body.parameters))
        return first.function.call(name, first.type, first.lanes, *operands)

    return call
