"""The error function and its complement."""

from __future__ import annotations

from akg.backends.cpu.builder import LlvmValue
from akg.backends.cpu.math.coefficients import ERF_LIMIT
from akg.backends.cpu.math.exponential import exp
from akg.backends.cpu.math.floats import absolute, at_most, exact_product, fma, outlined, polynomial, with_sign
from akg.dsl.ir.types import Type


def erf(x: LlvmValue) -> LlvmValue:
    """For `f32`, one quotient `N / (N + D)`. Its form damps the polynomials' rounding errors as it nears 1."""
    if x.type is Type.F64:
        return _double_erf(x)
    a = at_most(absolute(x), ERF_LIMIT)
    above = a * polynomial("erf_above", a)
    return with_sign(above / fma(ERF_LIMIT - a, polynomial("erf_below", a), above), x)


def erfc(x: LlvmValue) -> LlvmValue:
    """Of an `f64`."""
    tail = _tail(absolute(x))
    return (absolute(x) < 0.5).choose(1 - _below_one(x), (x < 0).choose(2 - tail, tail))


@outlined
def _double_erf(x: LlvmValue) -> LlvmValue:
    return (absolute(x) < 1).choose(_below_one(x), with_sign(1 - _tail(absolute(x)), x))


def _below_one(x: LlvmValue) -> LlvmValue:
    return fma(polynomial("erf", x * x), x, x)


def _tail(a: LlvmValue) -> LlvmValue:
    """`erfc(a)` from 0.5 up."""
    a = at_most(a, 28)
    return polynomial("erfc", (a - 4) / (a + 4)) / fma(a, 2, 1) * exp(*exact_product(a, -a))
