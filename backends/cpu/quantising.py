"""`Q(round(x / scale) + zero_point)` for a narrow Q, with the bits that its steps give, in half of their time."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from akg.backends.cpu.builder import LlvmValue
from akg.backends.cpu.conversion import clamped
from akg.backends.cpu.math.floats import shifter
from akg.dsl.ir.expression import Apply, Cast, Constant, Expression, cast, constant
from akg.dsl.ir.types import Type

_SHIFTER_BITS = 0x4B400000  # those of `shifter(Type.F32)`
_LARGEST_SCALE = 2.0**60  # and its reciprocal the smallest; within these, no product beside a tie is subnormal
_NEIGHBOURS = 6  # on each side of a tie; they move the quotient by 3 ulp or more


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
    zero, scale, parts = evaluate(zero_point), 1.0, None
    match real:
        case Apply("div", [value, Constant(divisor)]) if zero.function.unit.has_fma:
            if parts := _reciprocal(divisor, type.bits):
                real, scale = value, divisor
    ends = (type.lowest - zero) * scale, (type.highest - zero) * scale
    x = clamped(evaluate(real), *ends, -zero * scale if type.is_signed else None)
    x = x.function.fma(x, parts[0], x * parts[1]) if parts else x
    rounded = (x + shifter(Type.F32)).bits_as(Type.I32) - _SHIFTER_BITS
    return (rounded + evaluate(cast(zero_point, Type.I32))).resize(result)


@lru_cache(1024)
def _reciprocal(divisor: float, bits: int) -> tuple[float, float] | None:
    """Its high and low part, if `x * high + x * low` rounds as `x / divisor` does, to whole numbers of these bits.

    The two are an ulp apart at most, so only an x beside a tie can tell them apart, and each of those is tried.
    """
    if not 1 / _LARGEST_SCALE < divisor < _LARGEST_SCALE:
        return None
    high = np.float32(1 / divisor)
    low = np.float32(1 / divisor - float(high))
    ties = ((np.arange(1 << bits) + 0.5) * divisor).astype(np.float32)
    x = (ties.view(np.int32) + np.arange(-_NEIGHBOURS, _NEIGHBOURS + 1, dtype=np.int32)[:, None]).view(np.float32)
    sums, want = x.astype(np.float64) * float(high) + x * low, np.round(x / np.float32(divisor))
    # An FMA rounds the exact sum, which lies between these two.
    is_same = all((np.round(np.nextafter(sums, end).astype(np.float32)) == want).all() for end in (0, np.inf))
    return (float(high), float(low)) if is_same else None
