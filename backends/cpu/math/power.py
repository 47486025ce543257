"""`x ** y` for floats, with the special cases of IEEE 754."""

from __future__ import annotations

import math
from collections.abc import Callable

from akg.backends.cpu.builder import LlvmValue
from akg.backends.cpu.math.exponential import exp
from akg.backends.cpu.math.floats import absolute, clamp, exact_product, fma, is_nan, outlined, sqrt, with_sign
from akg.backends.cpu.math.logarithm import log, precise_log
from akg.backends.cpu.math.rounding import trunc
from akg.dsl.ir.types import Type

_SATURATING = 2.0**80  # an even exponent that takes every base but 1 out of range


def _root(x: LlvmValue) -> LlvmValue:
    return x.equals(-math.inf).choose(math.inf, absolute(sqrt(x)))


_BY_EXPONENT: dict[float | None, Callable[[LlvmValue], LlvmValue]] = {
    -1: lambda x: 1 / x,
    -0.5: lambda x: 1 / _root(x),
    0: lambda x: x.like(1),
    0.5: _root,
    1: lambda x: x,
    2: lambda x: x * x,
    3: lambda x: x * x * x,
    4: lambda x: (square := x * x) * square,
}


def power(x: LlvmValue, y: LlvmValue) -> LlvmValue:
    return _BY_EXPONENT[y.known](x) if y.known in _BY_EXPONENT else _any_power(x, y)


@outlined
def _any_power(x: LlvmValue, y: LlvmValue) -> LlvmValue:
    base, y = absolute(x), clamp(y, _SATURATING)
    ordinary = (base > 0) & (base < math.inf)
    limit = ((base > 1) ^ (y > 0)).choose(x.like(0), math.inf)
    result = ordinary.choose(_positive_power(base, y), limit)
    whole = trunc(y).equals(y)
    odd = whole & trunc(y * 0.5).differs(y * 0.5)
    undefined = is_nan(x) | is_nan(y) | (ordinary & (x < 0) & ~whole)
    result = undefined.choose(math.nan, odd.choose(with_sign(result, x), result))
    return (y.equals(0) | x.equals(1)).choose(1, result)


def _positive_power(x: LlvmValue, y: LlvmValue) -> LlvmValue:
    """The logarithm needs more bits than the result, since the exponential magnifies its error."""
    if x.type is Type.F32:
        exponent = log(x.convert("fpext", Type.F64)) * y.convert("fpext", Type.F64)
        return exp(exponent).convert("fptrunc", Type.F32)
    high, low = precise_log(x)
    exponent, error = exact_product(high, y)
    return exp(exponent, clamp(fma(low, y, error), 2.0**-30))
