"""Exponentials: `x = n ln 2 + r`, a polynomial in `r`, and `n` added to the exponent."""

from __future__ import annotations

import math

from akg.backends.cpu.builder import LlvmValue
from akg.backends.cpu.math.floats import (
    BIAS,
    FRACTION_BITS,
    Pair,
    absolute,
    at_least,
    at_most,
    bits,
    clamp,
    fma,
    polynomial,
    shifter,
)
from akg.dsl.ir.types import Type

# In two parts, of which the first is short enough for its product with any exponent to be exact.
LN2 = {Type.F32: (0.693359375, -2.1219444005469057e-4), Type.F64: (0.6931471803691238, 1.9082149292705877e-10)}


def exp(x: LlvmValue, correction: LlvmValue | None = None, doublings: int = 0) -> LlvmValue:
    """`e ** (x + correction) * 2 ** doublings`, for a tiny correction."""
    shifted, r = _reduce(clamp(x, 1.3 * BIAS[x.type]), 2 * BIAS[x.type] + doublings)
    if correction is not None:
        r += correction
    return _scale(fma(polynomial("exp", r), r, 1) if x.type is Type.F32 else _near_zero(r) + 1, shifted)


def exp2(x: LlvmValue) -> LlvmValue:
    x = clamp(x, 1.9 * BIAS[x.type])
    offset = shifter(x.type) + 2 * BIAS[x.type]
    shifted = x + offset
    r = x - (shifted - offset)
    return _scale(fma(polynomial("exp2", r), r, 1), shifted)


def expm1(x: LlvmValue) -> LlvmValue:
    # Half of the result is computed, since 2 ** n may overflow where the result does not.
    shifted, r = _reduce(at_least(at_most(x, (BIAS[x.type] + 1.25) * math.log(2)), -40), BIAS[x.type] - 1)
    scale = _power_of_two(bits(shifted), x.type)
    half = fma(_near_zero(r), scale, scale - 0.5)
    return (absolute(x) < 2.0**-60).choose(x, half + half)


def moderate_expm1(x: LlvmValue) -> LlvmValue:
    """For `x` from 0 to 80."""
    shifted, r = _reduce(x, BIAS[x.type])
    scale = _power_of_two(bits(shifted), x.type)
    return fma(_near_zero(r), scale, scale - 1)


def _reduce(x: LlvmValue, bias: int) -> Pair:
    """A float whose low bits are `n + bias`, and `r`."""
    offset = shifter(x.type) + bias
    shifted = fma(x, 1 / math.log(2), offset)
    n = shifted - offset
    high, low = LN2[x.type]
    return shifted, fma(n, -low, fma(n, -high, x))


def _near_zero(r: LlvmValue) -> LlvmValue:
    """`e ** r - 1`."""
    return fma(polynomial("expm1", r), r * r, r)


def _scale(x: LlvmValue, shifted: LlvmValue) -> LlvmValue:
    """Multiplies by `2 ** n`, doubly biased, in two steps: so overflow and subnormals need no test."""
    whole = bits(shifted)
    half = whole >> 1
    return x * _power_of_two(half, x.type) * _power_of_two(whole - half, x.type)


def _power_of_two(biased: LlvmValue, type: Type) -> LlvmValue:
    return (biased << FRACTION_BITS[type]).bits_as(type)
