"""The `f32` functions that the vendor's compiler lacks, or expands into a formula that cancels (`exp(x) - 1`)."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from akg.backends.npu.codegen.formulas import Formula, Recurrence, polynomial, where
from akg.backends.npu.codegen.powers import MANTISSA, exp2, power
from akg.dsl.ir.types import Type

_LARGE = 4096.0  # beyond this, x * x + 1 is x * x
_ERFC_END = 10.5  # beyond this, erfc is 0
_STEP = 39  # bits by which an i64 can shift a mantissa


def _odd(positive: Callable[[Formula], Formula]) -> Callable[[Formula], Formula]:
    """Extends a function from the positive numbers. Zeros and NaN stay as they are."""

    def extended(x: Formula) -> Formula:
        value = positive(abs(x))
        return where(x > 0, value, where(x < 0, -value, x))

    return extended


def _round(size: Formula) -> Formula:
    below = size.call("floor")
    odd = ((below * 0.5).call("floor") * 2).differs(below)
    return where((size - below > 0.5) | ((size - below).equals(0.5) & odd), below + 1, below)


def _expm1(x: Formula) -> Formula:
    series = x + x * x * polynomial(x, [1 / math.factorial(n) for n in range(2, 11)])
    return where(x.equals(0), x, where(abs(x) < 0.7, series, x.call("exp") - 1))


def _log1p(x: Formula) -> Formula:
    """The second term makes up for the rounding of `1 + x`."""
    rounded = 1 + x
    lost = where((rounded > 0) & (rounded < 2**24), (x - (rounded - 1)) / rounded, 0)
    return where(rounded.equals(1), x, rounded.call("log") + lost)


def _half_exp(size: Formula) -> Formula:
    """`exp(size) / 2`, which is finite for a little longer than `exp(size)`."""
    root = (size * 0.5).call("exp")
    return where(size < 88, size.call("exp") * 0.5, root * 0.5 * root)


def _sinh(size: Formula) -> Formula:
    series = size + size * size * size * polynomial(size * size, [1 / math.factorial(n) for n in range(3, 13, 2)])
    return where(size < 1, series, _half_exp(size) - 0.25 / _half_exp(size))


def _tanh(size: Formula) -> Formula:
    grown = _expm1(2 * size)
    return where(size < 1, grown / (grown + 2), 1 - 2 / (grown + 2))


def _asinh(size: Formula) -> Formula:
    near = _log1p(size + size * size / (1 + (size * size + 1).call("sqrt")))
    return where(size < _LARGE, near, size.call("log") + math.log(2))


def _acosh(x: Formula) -> Formula:
    over = x - 1
    near = _log1p(over + (over * over + 2 * over).call("sqrt"))
    return where(x < 1, math.nan, where(x < _LARGE, near, x.call("log") + math.log(2)))


@cache
def _erfc_coefficients() -> list[float]:
    """Of `erfc(x) * exp(x * x) * (1 + 2 * x)`, which is nearly flat, in powers of `(x - 2) / (x + 2)`."""

    def flattened(ratio: float) -> float:
        x = 2 * (1 + ratio) / (1 - ratio)
        return math.erfc(x) * math.exp(x * x) * (1 + 2 * x)

    series = np.polynomial.Chebyshev.interpolate(np.vectorize(flattened), 11, (-1, (_ERFC_END - 2) / (_ERFC_END + 2)))
    return list(map(float, series.convert(kind=np.polynomial.Polynomial).coef))


def _erfc(x: Formula) -> Formula:
    size = abs(x).call("min", _ERFC_END)
    short = (size * 256).call("floor") * (1 / 256)  # its square is exact
    scaled = polynomial((size - 2) / (size + 2), _erfc_coefficients()) / (1 + 2 * size)
    tail = scaled * ((short - size) * (short + size)).call("exp") * (-short * short).call("exp")
    return where(x < 0, 2 - tail, tail)


def _divide_once(rest: Formula, divisor: Formula, bits: Formula) -> list[Formula]:
    shifted = rest.call("shli", bits.call("min", _STEP))
    return [shifted.call("remsi", divisor), divisor, bits - bits.call("min", _STEP)]


LONG_DIVISION = Recurrence(math.ceil(254 / _STEP), _divide_once)  # enough for any two exponents


def _fmod(x: Formula, y: Formula) -> Formula:
    """Long division of the mantissas, which is exact."""

    def split(number: Formula) -> tuple[Formula, Formula]:
        bits = abs(number).raw("bitcast", Type.I32).to(Type.I64)
        exponent = bits.call("shrsi", MANTISSA).call("max", 1)
        return bits - (exponent - 1) * (1 << MANTISSA), exponent

    (rest, high), (divisor, low) = split(x), split(y)
    rest = rest.call("long_division", divisor.call("max", 1), (high - low).call("max", 0))
    size = rest.to(Type.F32) * 2.0**-MANTISSA * (low.to(Type.I32) * (1 << MANTISSA)).raw("bitcast", Type.F32)
    return where(abs(x) < abs(y), x, where(x.call("isfinite") & (abs(y) > 0), where(x < 0, -size, size), math.nan))


def _falls_short(x: Formula, y: Formula) -> Formula:
    """Whether `fmod` leaves a rest whose sign is not the divisor's."""
    return _fmod(x, y).differs(0) & ((y < 0) ^ (_fmod(x, y) < 0))


def _mod(x: Formula, y: Formula) -> Formula:
    rest = _fmod(x, y)
    return where(rest.equals(0), where(y < 0, x.like(-0.0), 0), where(_falls_short(x, y), rest + y, rest))


def _floordiv(x: Formula, y: Formula) -> Formula:
    near = (x - _fmod(x, y)) / y
    near = where(_falls_short(x, y), near - 1, near)
    whole = where(near - near.call("floor") > 0.5, near.call("floor") + 1, near.call("floor"))
    return where(y.equals(0), x / y, where(near.equals(0), x / y * 0, whole))


FUNCTIONS: dict[str, Callable[..., Formula]] = {
    "fma": lambda a, b, c: a * b + c,
    "rsqrt": lambda x: 1 / x.call("sqrt"),
    "isnan": lambda x: x.differs(x),
    "isinf": lambda x: abs(x).equals(math.inf),
    "isfinite": lambda x: abs(x) < math.inf,
    "sign": lambda x: where(x > 0, 1, where(x < 0, -1, where(x.equals(0), 0, x))),
    "trunc": lambda x: where(x < 0, x.call("ceil"), x.call("floor")),
    "round": _odd(_round),
    "fmod": _fmod,
    "mod": _mod,
    "floordiv": _floordiv,
    "exp2": exp2,
    "pow": power,
    "erfc": _erfc,
    "expm1": _expm1,
    "log1p": _log1p,
    "sinh": _odd(_sinh),
    "cosh": lambda x: _half_exp(abs(x)) + 0.25 / _half_exp(abs(x)),
    "tanh": _odd(_tanh),
    "asinh": _odd(_asinh),
    "acosh": _acosh,
    "atanh": _odd(lambda size: where(size > 1, math.nan, 0.5 * _log1p(2 * size / (1 - size)))),
}
