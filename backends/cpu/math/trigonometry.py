"""Circular functions: `x = n pi / 2 + r`, with `r` found in `f64`. And their inverses, all through `atan2`."""

from __future__ import annotations

import math

from akg.backends.cpu.builder import POINTER, LlvmValue, Variable
from akg.backends.cpu.math.coefficients import HALF_PI, TWO_OVER_PI
from akg.backends.cpu.math.floats import (
    INTEGER,
    UNSIGNED,
    absolute,
    bits,
    fma,
    is_nan,
    polynomial,
    shifter,
    sqrt,
    with_sign,
)
from akg.dsl.ir.types import Type

_HUGE = 2.0**20  # below this, n times 32 bits of pi / 2 is exact
_TABLE = "math.two_over_pi"


def sin(x: LlvmValue) -> LlvmValue:
    return x.equals(0).choose(x, _sine(*_reduce(x)))


def cos(x: LlvmValue) -> LlvmValue:
    n, r = _reduce(x)
    return _sine(n + 1, r)


def tan(x: LlvmValue) -> LlvmValue:
    n, r = _reduce(x)
    return x.equals(0).choose(x, _sine(n, r) / _sine(n + 1, r))


def atan2(y: LlvmValue, x: LlvmValue) -> LlvmValue:
    across, up = absolute(x), absolute(y)
    steep = up > across
    slope = steep.choose(across, up) / steep.choose(up, across)
    slope = up.equals(across).choose(up.equals(0).choose(up, 1), slope)
    z = slope * slope
    angle = fma(polynomial("atan", z) * z, slope, slope)
    angle = steep.choose(math.pi / 2 - angle, angle)
    angle = (x.bits_as(INTEGER[x.type]) < 0).choose(math.pi - angle, angle)
    return with_sign(angle, y)


def atan(x: LlvmValue) -> LlvmValue:
    return atan2(x, x.like(1))


def asin(x: LlvmValue) -> LlvmValue:
    return atan2(x, sqrt((1 - x) * (1 + x)))


def acos(x: LlvmValue) -> LlvmValue:
    return atan2(sqrt((1 - x) * (1 + x)), x)


def _sine(n: LlvmValue, r: LlvmValue) -> LlvmValue:
    z = r * r
    value = (n & 1).equals(0).choose(fma(polynomial("sin", z) * z, r, r), fma(polynomial("cos", z), z, 1))
    return (bits(value) ^ (n >> 1 << r.type.bits - 1)).bits_as(r.type)


def _reduce(x: LlvmValue) -> tuple[LlvmValue, LlvmValue]:
    """An integer whose low bits are those of `n`, and `r`."""
    function, single = x.function, x.type is Type.F32
    wide = x.convert("fpext", Type.F64) if single else x
    shifted = fma(wide, 2 / math.pi, shifter(Type.F64))
    n, r, rest = shifted - shifter(Type.F64), wide, HALF_PI
    for place in (129, 0) if single else (129, 97, 65, 0):
        piece = rest >> place << place
        r, rest = fma(n, -piece / 2**160, r), rest - piece
    quarters, remainder = Variable(bits(shifted)), Variable(r)
    with function.when(function.any(absolute(x) > _HUGE), rare=True), function.loop(0, x.lanes) as lane:
        one = wide.lane(lane)
        with function.when((absolute(one) > _HUGE) & ~is_nan(one - one)):
            for variable, value in zip((quarters, remainder), _reduce_huge(one), strict=True):
                variable.set(variable.get().with_lane(lane, value))
    r = remainder.get()
    return quarters.get().resize(UNSIGNED[x.type]), r.convert("fptrunc", Type.F32) if single else r


def _reduce_huge(x: LlvmValue) -> tuple[LlvmValue, LlvmValue]:
    """Payne and Hanek's method, for one `f64`: multiplies by just those bits of 2 / pi that matter at its exponent."""
    function = x.function

    def wide(instruction: str) -> str:
        """Integers of 192 bits and more have no Type."""
        return function.emit(POINTER, 1, instruction).text

    function.unit.declarations[_TABLE] = f"@{_TABLE} = internal constant i1536 {TWO_OVER_PI}"
    exponent = (bits(x) >> 52 & 0x7FF) - 1075
    significand = bits(x) & (1 << 52) - 1 | 1 << 52
    place = (1280 - 190) - exponent  # so that the product has 2 bits of n and 190 of fraction
    start = LlvmValue(function, POINTER, 1, f"@{_TABLE}").offset(place >> 3)
    window = wide(f"lshr i256 {wide(f'load i256, {start}, align 1')}, {wide(f'zext {place & 7} to i256')}")
    product = wide(f"mul i192 {wide(f'trunc i256 {window} to i192')}, {wide(f'zext {significand} to i192')}")

    def word(place: int) -> LlvmValue:
        return function.emit(Type.I64, 1, f"trunc i192 {wide(f'lshr i192 {product}, {place}')} to i64")

    # The fraction is read as signed, in pieces that are each exact.
    fraction = (word(126) >> 16).convert("sitofp", Type.F64) * 2.0**-48
    for low in (94, 46):
        fraction += (word(low) & (1 << 48) - 1).convert("sitofp", Type.F64) * 2.0 ** (low - 190)
    n, r = (word(189).bits_as(Type.U64) + 1) >> 1, fraction * (math.pi / 2)
    return (x < 0).choose(-n, n), (x < 0).choose(-r, r)
