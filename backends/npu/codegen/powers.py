"""`exp2` and `pow` in `f32`. The vendor's `exp(y * log(x))` loses as many bits as the result's exponent has."""

from __future__ import annotations

import math

from akg.backends.npu.codegen.formulas import Formula, polynomial, where
from akg.dsl.ir.types import Type

MANTISSA, _BIAS = 23, 127
_SATURATED = 200  # 2 ** n is 0 or infinite beyond this
_HUGE = 2.0**40  # as an exponent, it saturates any base but 1
_SCALE = 2 / (3 * math.log(2))
_SCALE_HEAD = math.floor(_SCALE * 4096) / 4096


def _clamp(x: Formula, limit: float) -> Formula:
    return x.call("max", -limit).call("min", limit)


def _head(x: Formula) -> Formula:
    """The leading 12 bits, so that the product of two heads is exact."""
    return (x.raw("bitcast", Type.I32) & -4096).raw("bitcast", Type.F32)


def _two_to(whole: Formula) -> Formula:
    biased = where(whole.equals(whole), whole + _BIAS, 0).raw("fptosi", Type.I32)
    return (biased * (1 << MANTISSA)).raw("bitcast", Type.F32)


def exp2(high: Formula, low: Formula | float = 0) -> Formula:
    """Of `high + low`. The power of two comes in two halves, since the result may be subnormal."""
    whole = (_clamp(high + low, _SATURATED) + 0.5).call("floor")
    half = (whole * 0.5).call("floor")
    return (_clamp(high - whole + low, 1) * math.log(2)).call("exp") * _two_to(half) * _two_to(whole - half)


def _log2(size: Formula) -> tuple[Formula, Formula]:
    """As a head and a rest: `log(m) = 2 / 3 * s * (3 + s ** 2 + 3 / 5 * s ** 4 + ...)`, `s = (m - 1) / (m + 1)`."""
    tiny = size < 2.0 ** (1 - _BIAS)
    bits = where(tiny, size * 2**24, size).raw("bitcast", Type.I32)
    power = (bits - 0x3F3504F3) & -(1 << MANTISSA)  # from the bits of sqrt(1 / 2), which centres m on 1
    m = (bits - power).raw("bitcast", Type.F32)
    exponent = power.to(Type.F32) * 2.0**-MANTISSA - where(tiny, size.like(24), 0)

    s = (m - 1) / (m + 1)
    s_head, sum_head = _head(s), _head(m + 1)
    s_rest = (m - 1 - s_head * sum_head - s_head * (m - (sum_head - 1))) / (m + 1)
    square = s * s
    small = square * square * polynomial(square, [3 / n for n in range(5, 15, 2)]) + s_rest * (s_head + s)
    series_head = _head(3 + s_head * s_head + small)
    series_rest = small - (series_head - 3 - s_head * s_head)

    exact, others = s_head * series_head, s_rest * series_head + series_rest * s
    product_head = _head(exact + others)
    high = product_head * _SCALE_HEAD
    low = product_head * (_SCALE - _SCALE_HEAD) + (others - (product_head - exact)) * _SCALE
    head = _head(high + low + exponent)
    return head, low - (head - exponent - high)


def power(x: Formula, y: Formula) -> Formula:
    size, times = abs(x), _clamp(y, _HUGE)
    head, rest = _log2(size)
    value = exp2(_head(times) * head, (times - _head(times)) * head + times * rest)
    extreme = size.equals(0) | size.equals(math.inf)
    value = where(extreme, where(y < 0, 1 / size, size), value)
    whole, negative = y.call("floor").equals(y), (x < 0) | (1 / x < 0)
    value = where(negative & whole & (y * 0.5).call("floor").differs(y * 0.5), -value, value)
    undefined = (negative & ~whole & ~extreme) | x.differs(x) | y.differs(y)
    return where(x.equals(1) | y.equals(0), 1, where(undefined, math.nan, value))
