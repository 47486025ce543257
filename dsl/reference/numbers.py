"""Every operation and conversion, on arrays. Callers silence NumPy's floating-point warnings."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from akg.dsl.ir.dtypes import DTYPES, TYPES
from akg.dsl.ir.expression import BITCASTS
from akg.dsl.ir.types import Type
from akg.dsl.reference.words import WORD_OPERATIONS

Values = Any  # a NumPy array or scalar


def convert(values: Values, type: Type) -> Values:
    """A cast: rounded once to a float, truncated and saturated from a float to an integer, wrapped between integers."""
    if TYPES[values.dtype].is_half:
        values = values.astype(np.float32)
    if type.is_integer and values.dtype.kind == "f":
        wide, dtype = values.astype(np.float64), DTYPES[type]
        too_high = wide >= float(type.highest + 1)
        inside = np.where(too_high | np.isnan(wide), 0, np.maximum(wide, float(type.lowest))).astype(dtype)
        return np.where(too_high, dtype.type(type.highest), inside)
    if type is Type.BF16 and values.dtype != np.float32:
        values = _round_to_odd(_sticky_double(values))
    return values.astype(DTYPES[type])


def _sticky_double(values: Values) -> Values:
    """As `f64`, where the bits that a 64-bit integer loses are kept as one low bit rather than rounded."""
    if values.dtype.kind not in "iu" or values.dtype.itemsize < 8:
        return values.astype(np.float64)
    magnitude, low = np.abs(values).astype(np.uint64), np.uint64(0x7FF)
    shortened = (magnitude | ((magnitude & low) + low)) & ~low
    return np.where(magnitude < 1 << 53, magnitude, shortened).astype(np.float64) * np.where(values < 0, -1, 1)


def _round_to_odd(wide: Values) -> Values:
    """To `f32`, in the one way that leaves a second rounding, to a narrower type, correct."""
    nearest = np.asarray(wide.astype(np.float32))
    towards_zero = nearest.view(np.uint32) - (np.abs(nearest) > np.abs(wide)).astype(np.uint32)
    return np.asarray(towards_zero | (nearest != wide).astype(np.uint32)).view(np.float32)


def _in_double(function: Callable[..., Values]) -> Callable[..., Values]:
    def rounded(*operands: Values) -> Values:
        return np.asarray(function(*(operand.astype(np.float64) for operand in operands))).astype(operands[0].dtype)

    return rounded


def _power(base: Values, exponent: Values) -> Values:
    if base.dtype.kind == "f":
        # `np.power` takes a square root for the exponent 0.5, which is wrong at -0.0 and -inf.
        return np.float_power(base, exponent).astype(base.dtype)
    negative = exponent < 0
    powers = np.power(base, np.where(negative, exponent & 1, exponent))
    return np.where(negative & (np.abs(base) != 1), base.dtype.type(0), powers)


def _shift_left(value: Values, count: Values) -> Values:
    fits = (count >= 0) & (count < 8 * value.dtype.itemsize)
    return np.where(fits, value << np.where(fits, count, 0), 0)


def _shift_right(value: Values, count: Values) -> Values:
    fits = (count >= 0) & (count < 8 * value.dtype.itemsize)
    return np.where(fits, value >> np.where(fits, count, 0), -(value < 0).astype(value.dtype))


def _viewed_as(type: Type) -> Callable[[Values], Values]:
    return lambda values: values.view(DTYPES[type])


_SAME_NAME = ("isnan", "isinf", "isfinite", "abs", "sign", "add", "mod", "fmod", "floor", "ceil", "trunc", "sqrt")
_FUNCTIONS = ("exp", "exp2", "expm1", "log", "log2", "log1p", "sin", "cos", "tan", "sinh", "cosh", "tanh")
_INVERSES = ("asin", "acos", "atan", "atan2", "asinh", "acosh", "atanh")

OPERATIONS: dict[str, Callable[..., Values]] = {
    **{name: getattr(np, name) for name in _SAME_NAME},
    **{name: _in_double(getattr(np, name)) for name in _FUNCTIONS + _INVERSES},
    **{name: _viewed_as(type) for name, type in BITCASTS.items()},
    **WORD_OPERATIONS,
    "lt": np.less,
    "le": np.less_equal,
    "eq": np.equal,
    "ne": np.not_equal,
    "neg": np.negative,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "floordiv": np.floor_divide,
    "pow": _power,
    "max": np.maximum,
    "min": np.minimum,
    "not": np.invert,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "shl": _shift_left,
    "shr": _shift_right,
    "round": np.rint,
    "fma": lambda a, b, c: a * b + c,
    "rsqrt": _in_double(lambda x: 1 / np.sqrt(x)),
    "erf": _in_double(np.frompyfunc(math.erf, 1, 1)),
    "erfc": _in_double(np.frompyfunc(math.erfc, 1, 1)),
}
