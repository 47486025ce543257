"""Rounding floats to whole numbers, and exact remainders."""

from __future__ import annotations

import math

from akg.backends.cpu.builder import LlvmValue, Variable
from akg.backends.cpu.math.floats import (
    FRACTION_BITS,
    absolute,
    at_least,
    bits,
    halves,
    in_double,
    is_finite,
    outlined,
    smallest_normal,
    with_sign,
)
from akg.dsl.ir.types import Type


def nearest(x: LlvmValue) -> LlvmValue:
    if _has_rounding(x):
        return x.function.intrinsic("roundeven", x)
    a, whole = absolute(x), 2.0 ** FRACTION_BITS[x.type]
    return (a < whole).choose(with_sign(a + whole - whole, x), x)


def floor(x: LlvmValue) -> LlvmValue:
    if _has_rounding(x):
        return x.function.intrinsic("floor", x)
    near = nearest(x)
    return (near > x).choose(near - 1, near)


def ceil(x: LlvmValue) -> LlvmValue:
    return x.function.intrinsic("ceil", x) if _has_rounding(x) else -floor(-x)


def trunc(x: LlvmValue) -> LlvmValue:
    return x.function.intrinsic("trunc", x) if _has_rounding(x) else with_sign(floor(absolute(x)), x)


@outlined
@in_double
def fmod(x: LlvmValue, y: LlvmValue) -> LlvmValue:
    """Long division, 24 bits a step, in which every product and difference is exact."""
    function = x.function
    ordinary = is_finite(x) & (absolute(y) > 0)
    divisor, remainder = absolute(y), Variable(ordinary.choose(absolute(x), math.nan))
    significand = _significand(divisor)
    with function.repeat(lambda: function.any(remainder.get() >= divisor)):
        rest = remainder.get()
        step = at_least(significand * (rest / _significand(rest) * 2.0**-24), divisor)
        times, (high, low) = trunc(rest / step), halves(step)
        less = rest - times * high - times * low
        remainder.set((rest >= divisor).choose((less < 0).choose(less + step, less), rest))
    return with_sign(remainder.get(), x)


def mod(x: LlvmValue, y: LlvmValue) -> LlvmValue:
    rest = fmod(x, y)
    return with_sign(_overshoots(rest, y).choose(rest + y, rest), y)


def floordiv(x: LlvmValue, y: LlvmValue) -> LlvmValue:
    """As Python does it, so that it agrees with `mod`."""
    rest = fmod(x, y)
    quotient = (x - rest) / y
    quotient = _overshoots(rest, y).choose(quotient - 1, quotient)
    whole = floor(quotient)
    whole = (quotient - whole > 0.5).choose(whole + 1, whole)
    plain = x / y
    return y.equals(0).choose(plain, quotient.equals(0).choose(with_sign(0, plain), whole))


def _overshoots(rest: LlvmValue, y: LlvmValue) -> LlvmValue:
    return rest.differs(0) & ((rest < 0) ^ (y < 0))


def _significand(x: LlvmValue) -> LlvmValue:
    """From 1 up to 2, for a positive `f64`."""
    normal = (x < smallest_normal(Type.F64)).choose(x * 2.0**64, x)
    return (bits(normal) & (1 << 52) - 1 | 1023 << 52).bits_as(Type.F64)


def _has_rounding(x: LlvmValue) -> bool:
    return bool(x.function.unit.features & {"sse4.1", "neon"})
