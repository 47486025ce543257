"""Logarithms: `x = 2 ** n * (1 + f)`, with `1 + f` between the roots of a half and of two."""

from __future__ import annotations

import math
from collections.abc import Callable

from akg.backends.cpu.builder import LlvmValue, Variable
from akg.backends.cpu.math.exponential import LN2
from akg.backends.cpu.math.floats import (
    FRACTION_BITS,
    INTEGER,
    Pair,
    bits,
    exact_product,
    exact_sum,
    fma,
    outlined,
    polynomial,
    smallest_normal,
)
from akg.dsl.ir.types import Type

_ROOT_HALF = {Type.F32: 0x3F3504F3, Type.F64: 0x3FE6A09E667F3BCD}
_TWO_THIRDS_ERROR = 2.0**-53 / 3


def log(x: LlvmValue) -> LlvmValue:
    return _guarded(x, _natural, _any_log)


def log2(x: LlvmValue) -> LlvmValue:
    return _guarded(x, _binary, _any_log2)


def log1p(x: LlvmValue) -> LlvmValue:
    rounded = x + 1
    plain, correction = log(rounded), (x - (rounded - 1)) / rounded
    return correction.differs(correction).choose(plain, x.equals(0).choose(x, plain + correction))


def precise_log(x: LlvmValue) -> Pair:
    """Of a positive finite `f64`, to about 64 bits: `2 s + 2/3 s ** 3 + ...`, where `s = f / (2 + f)`."""
    n, f = split(x)
    below, below_error = exact_sum(f, f.like(2))
    s = f / below
    back, back_error = exact_product(s, below)
    s_error = (f - back - back_error - s * below_error) / below
    z, z_error = exact_product(s, s)
    cube, cube_error = exact_product(z, s)
    third, third_error = exact_product(cube, s.like(2 / 3))
    small = (cube_error + z_error * s) * (2 / 3) + cube * _TWO_THIRDS_ERROR + third_error + 2 * s_error / (1 - z)
    series, series_error = exact_sum(s + s, third)
    high, low = LN2[Type.F64]
    total, total_error = exact_sum(n * high, series)
    return exact_sum(total, fma(cube * z, polynomial("atanh_tail", z), small + series_error + total_error + n * low))


def split(x: LlvmValue) -> Pair:
    """`n` and `f` of a positive finite number."""
    subnormal = x < smallest_normal(x.type)
    n, f = _split_normal(subnormal.choose(x * 2.0**64, x))
    return subnormal.choose(n - 64, n), f


def _split_normal(x: LlvmValue) -> Pair:
    whole, places = x.bits_as(INTEGER[x.type]), FRACTION_BITS[x.type]
    exponent = (whole - _ROOT_HALF[x.type]) >> places
    return exponent.resize(Type.I32).convert("sitofp", x.type), (whole - (exponent << places)).bits_as(x.type) - 1


def _near_one(f: LlvmValue) -> LlvmValue:
    if f.type is Type.F32:
        return fma(polynomial("log", f), f * f, f)
    s = f / (f + 2)
    z = s * s
    return fma(s, fma(polynomial("atanh", z), z, -f), f)


def _natural(n: LlvmValue, f: LlvmValue) -> LlvmValue:
    return fma(n, math.log(2), _near_one(f))


def _binary(n: LlvmValue, f: LlvmValue) -> LlvmValue:
    return fma(_near_one(f), 1 / math.log(2), n)


def _guarded(
    x: LlvmValue, combine: Callable[[LlvmValue, LlvmValue], LlvmValue], general: Callable[[LlvmValue], LlvmValue]
) -> LlvmValue:
    """Positive normal numbers, which are the rule, pay for one test of the whole vector."""
    result = Variable(combine(*_split_normal(x)))
    least = 1 << FRACTION_BITS[x.type]
    unusual = bits(x) - least >= (1 << x.type.bits - 1) - 2 * least
    with x.function.when(x.function.any(unusual), rare=True):
        result.set(general(x))
    return result.get()


def _with_limits(x: LlvmValue, ordinary: LlvmValue) -> LlvmValue:
    return (x > 0).choose((x < math.inf).choose(ordinary, x), x.equals(0).choose(x.like(-math.inf), math.nan))


@outlined
def _any_log(x: LlvmValue) -> LlvmValue:
    return _with_limits(x, _natural(*split(x)))


@outlined
def _any_log2(x: LlvmValue) -> LlvmValue:
    return _with_limits(x, _binary(*split(x)))
