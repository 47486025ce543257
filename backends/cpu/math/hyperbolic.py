"""Hyperbolic functions, in forms that neither cancel near zero nor overflow early."""

from __future__ import annotations

import math

from akg.backends.cpu.builder import LlvmValue
from akg.backends.cpu.math.exponential import exp, moderate_expm1
from akg.backends.cpu.math.floats import absolute, at_most, fma, sqrt, with_sign
from akg.backends.cpu.math.logarithm import log1p

_FLAT = 20  # from here on, e ** -x is lost beside e ** x
_HUGE = 2.0**60  # and from here on, 1 is lost beside x


def tanh(x: LlvmValue) -> LlvmValue:
    a = at_most(absolute(x), _FLAT)
    grown = moderate_expm1(a + a)
    return with_sign(grown / (grown + 2), x)


def sinh(x: LlvmValue) -> LlvmValue:
    a = absolute(x)
    grown = moderate_expm1(a)
    return with_sign((a < _FLAT).choose((grown + grown / (grown + 1)) * 0.5, exp(a, doublings=-1)), x)


def cosh(x: LlvmValue) -> LlvmValue:
    half = exp(absolute(x), doublings=-1)
    return half + 0.25 / half


def asinh(x: LlvmValue) -> LlvmValue:
    a = absolute(x)
    return with_sign(_inverse(a, a + a * a / (sqrt(fma(a, a, 1)) + 1)), x)


def acosh(x: LlvmValue) -> LlvmValue:
    above = x - 1
    return (x < 1).choose(math.nan, _inverse(x, above + sqrt(above * (x + 1))))


def atanh(x: LlvmValue) -> LlvmValue:
    a = absolute(x)
    return with_sign(log1p((a + a) / (1 - a)) * 0.5, x)


def _inverse(a: LlvmValue, excess: LlvmValue) -> LlvmValue:
    """`log(1 + excess)`, where the excess tends to `2 a` and may have overflowed."""
    huge = a > _HUGE
    return log1p(huge.choose(a, excess)) + huge.choose(a.like(math.log(2)), 0)
