"""The operations of expressions, on scalars and vectors. None traps or gives poison, whatever its operands hold.

An operand whose `known` is not None is a constant, which makes `max`, `min` and `pow` cheaper.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import partial

from akg.backends.cpu.builder import LlvmValue, Variable
from akg.backends.cpu.conversion import convert
from akg.backends.cpu.math import FUNCTIONS
from akg.backends.cpu.math.floats import absolute, at_least, at_most, bits, is_finite, is_nan, outlined
from akg.backends.cpu.words import WORD_OPERATIONS
from akg.dsl.ir.expression import BITCASTS
from akg.dsl.ir.types import Type

__all__ = ["apply", "convert"]


def apply(operation: str, *operands: LlvmValue) -> LlvmValue:
    """An operation of `akg.dsl.ir.expression`. Scalars beside a vector are splatted."""
    if operation in BITCASTS:
        return operands[0].bits_as(BITCASTS[operation])
    table = WORD_OPERATIONS if operation in WORD_OPERATIONS else _FLOAT if operands[0].type.is_float else _INTEGER
    return table[operation](*operands[0].function.align(*operands))


def _float_extreme(
    name: str, limit: Callable[[LlvmValue, LlvmValue], LlvmValue], a: LlvmValue, b: LlvmValue
) -> LlvmValue:
    if "neon" in a.function.unit.features:
        return a.function.intrinsic(name, a, b)
    for x, other in ((a, b), (b, a)):
        if other.known is not None and not math.isnan(other.known):
            return limit(x, other)
    # A lane of all ones is a NaN, and an `or` is cheaper than a blend.
    result = bits(limit(a, b))
    return (result | is_nan(b).convert("sext", result.type)).bits_as(a.type)


def _integer_extreme(name: str, a: LlvmValue, b: LlvmValue) -> LlvmValue:
    if a.type is Type.BOOL:
        return a | b if name == "max" else a & b
    return a.function.intrinsic(("s" if a.type.is_signed else "u") + name, a, b)


def _sign(x: LlvmValue) -> LlvmValue:
    return (x > 0).choose(1, (x < 0).choose(-1, x.equals(0).choose(0, x)))


def _truncated_division(a: LlvmValue, b: LlvmValue) -> tuple[LlvmValue, LlvmValue]:
    """The quotient and remainder, which are both 0 for a divisor of 0."""
    negates = b.equals(-1) & b.type.is_signed
    safe = (b.equals(0) | negates).choose(1, b)
    quotient = a / safe
    return b.equals(0).choose(0, negates.choose(-a, quotient)), a - quotient * safe


def _floored_division(a: LlvmValue, b: LlvmValue) -> tuple[LlvmValue, LlvmValue]:
    if (divisor := int(b.known or 0)) > 0 and divisor.bit_count() == 1:
        return a >> divisor.bit_length() - 1, a & divisor - 1
    quotient, remainder = _truncated_division(a, b)
    overshoots = remainder.differs(0) & ((remainder ^ b) < 0)
    return quotient - overshoots.resize(a.type), overshoots.choose(remainder + b, remainder)


def _integer_power(base: LlvmValue, exponent: LlvmValue) -> LlvmValue:
    if exponent.known is None or exponent.known < 0:
        return _any_integer_power(base, exponent)
    result = base.like(1)
    for digit in f"{exponent.known:b}":
        result = result * result * base if digit == "1" else result * result
    return result


@outlined
def _any_integer_power(base: LlvmValue, exponent: LlvmValue) -> LlvmValue:
    function, negative = base.function, exponent < 0
    # Only 1 and -1 survive a negative power, and for them its parity is all that counts.
    result = Variable((negative & base.differs(1) & base.differs(-1)).choose(base.like(0), 1))
    square, digits = Variable(base), Variable(negative.choose(exponent & 1, exponent))
    with function.repeat(lambda: function.any(digits.get().differs(0))):
        result.set(result.get() * (digits.get() & 1).equals(0).choose(1, square.get()))
        square.set(square.get() * square.get())
        digits.set(digits.get() >> 1)
    return result.get()


def _shift_left(a: LlvmValue, count: LlvmValue) -> LlvmValue:
    return _within_width(count).choose(a << (count & a.type.bits - 1), 0)


def _shift_right(a: LlvmValue, count: LlvmValue) -> LlvmValue:
    last = a.type.bits - 1
    return _within_width(count).choose(a >> (count & last), a >> last if a.type.is_signed else 0)


def _within_width(count: LlvmValue) -> LlvmValue:
    return (count & -count.type.bits).equals(0)


_COMMON: dict[str, Callable[..., LlvmValue]] = {
    "lt": operator.lt,
    "le": operator.le,
    "eq": LlvmValue.equals,
    "ne": LlvmValue.differs,
    "neg": operator.neg,
    "sign": _sign,
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
}
_FLOAT: dict[str, Callable[..., LlvmValue]] = {
    **_COMMON,
    **FUNCTIONS,
    "div": operator.truediv,
    "abs": absolute,
    "max": partial(_float_extreme, "maximum", at_least),
    "min": partial(_float_extreme, "minimum", at_most),
    "isnan": is_nan,
    "isinf": lambda x: absolute(x).equals(math.inf),
    "isfinite": is_finite,
}
_INTEGER: dict[str, Callable[..., LlvmValue]] = {
    **_COMMON,
    "abs": lambda x: (x < 0).choose(-x, x),
    "max": partial(_integer_extreme, "max"),
    "min": partial(_integer_extreme, "min"),
    "floordiv": lambda a, b: _floored_division(a, b)[0],
    "mod": lambda a, b: _floored_division(a, b)[1],
    "fmod": lambda a, b: _truncated_division(a, b)[1],
    "pow": _integer_power,
    "not": operator.invert,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "shl": _shift_left,
    "shr": _shift_right,
}
