"""Interval arithmetic: every value that an operation may give, under the liberties that docs/language.md allows.

Rounding to nearest is monotonic, so an operation that rounds once maps the ends of its operands to the ends of its
result, and exact operands give an exact result. Width arises only from these:

- A product may be left unrounded for an FMA, so it lies between its two neighbours in the type.
- A quotient may use a reciprocal, which makes two roundings.
- A math function is within the 4 ULP (6 for `f64`) of docs/cpu.md.
- A sum or a product of n terms, in any order, has an error of at most ((1 + u) ** n - 1) times the sum or product of
  their magnitudes, where u is the unit roundoff (Higham, Accuracy and Stability of Numerical Algorithms, chapter 4).
"""

import functools
import itertools
from typing import Any, NamedTuple

import numpy as np

from akg.dsl.ir.dtypes import DTYPES, TYPES
from akg.dsl.ir.expression import COMPARISONS, FLOAT_TESTS, ROUNDING
from akg.dsl.reference.numbers import OPERATIONS, convert

MONOTONIC = "sqrt rsqrt exp exp2 expm1 log log2 log1p erf erfc asin acos atan sinh tanh asinh acosh atanh".split()  # noqa: SIM905


class Interval(NamedTuple):
    """Arrays that broadcast. -0.0 counts as less than 0.0, and a value that must be NaN has NaN at both ends."""

    low: Any
    high: Any
    may_be_nan: Any = np.False_

    @property
    def is_exact(self):
        if self.low.dtype.kind in "biu":
            return self.low == self.high
        same = (self.low == self.high) & (np.signbit(self.low) == np.signbit(self.high))
        return np.isnan(self.low) | (same & ~self.may_be_nan)

    @property
    def has_zero(self):
        return (self.low <= 0) & (self.high >= 0)

    @property
    def has_infinity(self):
        return np.isinf(self.low) | np.isinf(self.high)

    def holds(self, values):
        if values.dtype.kind in "biu":
            return (self.low <= values) & (values <= self.high)
        inside = ~_before(values, self.low) & ~_before(self.high, values) & ~np.isnan(self.low)
        return np.where(np.isnan(values), self.may_be_nan, inside)


def exactly(values):
    return Interval(values, values, np.False_ if values.dtype.kind in "biu" else np.isnan(values))


def anything(dtype):
    if dtype.kind in "biu":
        return Interval(dtype.type(TYPES[dtype].lowest), dtype.type(TYPES[dtype].highest))
    return Interval(dtype.type(-np.inf), dtype.type(np.inf), np.True_)


def where(condition, then, otherwise):
    if not condition.any():
        return otherwise
    return Interval(*(np.where(condition, a, b) for a, b in zip(then, otherwise, strict=True)))


def hull(a, b):
    if a.low.dtype.kind in "biu":
        return Interval(np.minimum(a.low, b.low), np.maximum(a.high, b.high))
    low = np.where(_before(b.low, a.low) | np.isnan(a.low), b.low, a.low)
    high = np.where(_before(a.high, b.high) | np.isnan(a.high), b.high, a.high)
    return Interval(low, high, a.may_be_nan | b.may_be_nan)


def choose(condition, then, otherwise):
    chosen, is_open = where(condition.low, then, otherwise), ~condition.is_exact
    return where(is_open, hull(then, otherwise), chosen) if is_open.any() else chosen


def cast(value, type):
    source = TYPES[value.low.dtype]
    if type == "bool" and source.is_float:
        return operate("ne", cast(value, TYPES[np.dtype("f8")]), exactly(np.float64(0)))
    ends = Interval(convert(value.low, type), convert(value.high, type))
    if type.is_float:
        return ends._replace(may_be_nan=value.may_be_nan)
    if source.is_float:
        return where(value.may_be_nan, hull(ends, exactly(DTYPES[type].type(0))), ends)
    return where(~value.is_exact & (source != "bool"), anything(DTYPES[type]), ends)


def operate(name, *operands):
    a, b = operands[0], operands[-1]
    dtype = a.low.dtype
    if name in COMPARISONS:
        return _compare(name, a, b)
    if dtype.kind in "biu" or name in FLOAT_TESTS:
        return _only_if_exact(exactly(np.asarray(OPERATIONS[name](*(o.low for o in operands)))), operands)
    if name == "abs":
        ends = _corners(np.abs, [a])
        return ends._replace(low=np.where(a.has_zero, dtype.type(0), ends.low))
    if name in ("neg", "add", "sub", *ROUNDING):
        return _corners(OPERATIONS[name], operands)
    if name in ("sign", "max", "min"):  # which zero these give is not specified
        result = _corners(OPERATIONS[name], operands)
        return where(a.has_zero & b.has_zero, _either_zero(result), result)
    if name == "mul":
        # Two `f32` have an exact product in `f64`. Long doubles have at least 64 bits.
        product = _corners(np.multiply, [_widened(o) for o in operands])
        product = _rounded(product, dtype, 2.0**-62 * (dtype == np.float64))
        invalid = (a.has_zero & b.has_infinity) | (b.has_zero & a.has_infinity)
        return product._replace(may_be_nan=product.may_be_nan | invalid)
    if name == "div":
        quotient = _within_ulps(_corners(np.divide, [_widened(o) for o in operands]), dtype, 2)
        return where(b.has_zero & ~(a.is_exact & b.is_exact), anything(dtype), quotient)
    if name in ("mod", "fmod", "floordiv"):
        low, high = OPERATIONS[name](a.low, b.low), OPERATIONS[name](a.high, b.low)
        is_one_period = b.is_exact & (a.high - a.low < np.abs(b.low) / 2) & (low < high)
        return where(is_one_period, Interval(low, high, a.may_be_nan), _only_if_exact(exactly(low), operands))
    if name == "pow":
        operands = [where(b.is_exact & (b.low % 2 == 0), operate("abs", a), a), b]
    doubles = [cast(operand, TYPES[np.dtype("f8")]) for operand in operands]
    # NumPy's own `f64` functions take one ULP more.
    result = _within_ulps(_widened(_corners(OPERATIONS[name], doubles)), dtype, 4 if dtype == np.float32 else 7)
    is_monotonic = ~np.signbit(operands[0].low) & b.is_exact if name == "pow" else np.bool_(name in MONOTONIC)
    return where(is_monotonic, result, _only_if_exact(result, operands))


def total(terms, add_up):
    """A sum of floats in any order. `add_up` sums an array in the same way as the terms."""
    dtype, (low, high, may_be_nan) = terms.low.dtype, _widened(terms)
    limits = np.finfo(dtype)
    # One term more covers the rounding of these sums themselves, which are at least 11 bits wider.
    growth = np.expm1((add_up((low != 0) | (high != 0)) * (1 + 2.0**-10) + 1) * np.log1p(float(limits.eps) / 2))
    # The computed sum is that of the terms, each changed by at most that share of itself.
    least, most = (
        add_up(end) + side * growth * add_up(np.where(np.isinf(end), 0, np.abs(end)))
        for end, side in ((low, -1), (high, 1))
    )
    falls = -add_up(np.minimum(low, 0)) * (1 + growth) > limits.max
    rises = add_up(np.maximum(high, 0)) * (1 + growth) > limits.max
    is_nan = add_up(np.isnan(low)) > 0
    least = np.where(falls & ~is_nan & (least != np.inf), -np.inf, least)
    most = np.where(rises & ~is_nan & (most != -np.inf), np.inf, most)
    result = _rounded(Interval(least, most, (add_up(may_be_nan) > 0) | (falls & rises)), dtype)
    return _either_zero(result)


def product(terms, axes):
    """A product of floats in any order, unless some order would leave the range of normal numbers."""
    dtype, magnitudes = terms.low.dtype, _widened(operate("abs", terms))
    limits, count = np.finfo(dtype), np.prod([terms.low.shape[axis] for axis in axes])
    error = np.expm1((count + 1) * np.log1p(float(limits.eps) / 2))
    is_safe = np.maximum(magnitudes.high, 1).prod(axes) < limits.max / 2
    is_safe &= np.where(magnitudes.high == 0, 1, np.minimum(magnitudes.low, 1)).prod(axes) > limits.tiny * 2
    is_safe &= ~terms.may_be_nan.any(axes)
    most = magnitudes.high.prod(axes)
    result = where(terms.is_exact.all(axes), exactly(_widened(terms).low.prod(axes)), Interval(-most, most))
    return where(~is_safe, anything(dtype), _rounded(result, dtype, error))


def extreme(kind, terms, axes):
    fold = np.max if kind == "max" else np.min
    result = Interval(fold(terms.low, axes), fold(terms.high, axes), terms.may_be_nan.any(axes))
    return result if terms.low.dtype.kind in "biu" else _either_zero(result)


def _before(a, b):
    with np.errstate(invalid="ignore"):
        return (a < b) | ((a == b) & np.signbit(a) & ~np.signbit(b))


def _either_zero(value):
    zero = value.low.dtype.type(0)
    return value._replace(low=np.where(value.low == 0, -zero, value.low), high=value.high + zero)


def _only_if_exact(result, operands):
    return where(~functools.reduce(np.logical_and, (o.is_exact for o in operands)), anything(result.low.dtype), result)


def _compare(name, a, b):
    if name in ("eq", "ne"):
        may_hold, may_fail = (a.low <= b.high) & (b.low <= a.high), (a.low != b.high) | (a.high != b.low)
    else:
        may_hold, may_fail = OPERATIONS[name](a.low, b.high), ~OPERATIONS[name](a.high, b.low)
    may_fail = may_fail | a.may_be_nan | b.may_be_nan
    return Interval(~may_hold, may_fail) if name == "ne" else Interval(~may_fail, may_hold)


def _corners(function, operands):
    """A function that is monotonic in each operand while the others stand still, wherever it is not NaN."""
    ends = [[o.low] if o.low is o.high else [o.low, o.high] for o in operands]
    result = functools.reduce(hull, (exactly(np.asarray(function(*corner))) for corner in itertools.product(*ends)))
    is_nan = functools.reduce(np.logical_or, (np.isnan(o.low) for o in operands)) & np.isnan(result.low)
    result = where(result.may_be_nan & ~is_nan, _only_if_exact(result, operands), result)
    return result._replace(may_be_nan=functools.reduce(np.logical_or, (o.may_be_nan for o in (result, *operands))))


def _widened(value):
    wide = np.float64 if value.low.dtype == np.float32 else np.longdouble
    low = value.low.astype(wide)
    return Interval(low, low if value.low is value.high else value.high.astype(wide), value.may_be_nan)


def _rounded(value, dtype, relative=0.0):
    """Widens by a relative error, and rounds each end outwards."""
    ends = []
    for end, side in ((value.low, -1), (value.high, 1)):
        end = np.where(np.isfinite(end) & (end != 0), end + side * relative * np.abs(end), end)
        near = end.astype(dtype)
        ends.append(np.where(near * side < end * side, np.nextafter(near, dtype.type(side * np.inf)), near))
    return Interval(*ends, value.may_be_nan)


def _within_ulps(value, dtype, ulps):
    """Zeros and infinities stay exact."""
    limits = np.finfo(dtype)
    step = ulps * limits.smallest_subnormal
    low = np.where(value.low == 0, value.low, value.low - step)
    high = np.where(value.high == 0, value.high, value.high + step)
    return _rounded(Interval(low, high, value.may_be_nan), dtype, ulps * float(limits.eps))
