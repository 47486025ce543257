"""Floating-point results rounded once, in any of PTX's four directions."""

from __future__ import annotations

from fractions import Fraction
from typing import Any

import numpy as np

from akg.backends.gpu.sim.counters import Array

_SPLITTER = float((1 << 27) + 1)
_SAFE = 2.0**400  # within this factor of 1, the parts of an exact product neither overflow nor underflow


def _two_sum(a: Array, b: Array) -> tuple[Array, Array]:
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


def odd_sum(a: Array, b: Array) -> Array:
    """The `f64` sum rounded to odd, which any narrower rounding takes as it would the exact sum."""
    total, error = _two_sum(a, b)
    is_even = (error != 0) & np.isfinite(total) & (total.view(np.int64) & 1 == 0)
    return np.where(is_even, np.nextafter(total, np.copysign(np.inf, error)), total) if is_even.any() else total


def narrowed(wide: Array, dtype: np.dtype[Any], mode: str) -> Array:
    """`mode` is `rn`, `rz`, `rm` or `rp`."""
    nearest = wide.astype(dtype)
    if mode == "rn":
        return nearest
    if mode == "rz":
        return np.where(np.abs(nearest) > np.abs(wide), np.nextafter(nearest, dtype.type(0)), nearest)
    overshot, limit = (nearest > wide, -np.inf) if mode == "rm" else (nearest < wide, np.inf)
    return np.where(overshot, np.nextafter(nearest, dtype.type(limit)), nearest)


def integer_as_double(values: Array) -> Array:
    """Rounded to odd."""
    if values.itemsize < 8:
        return values.astype(np.float64)
    return odd_sum((values >> 32).astype(np.float64) * 2.0**32, (values & 0xFFFFFFFF).astype(np.float64))


def fma32(a: Array, b: Array, c: Array, mode: str) -> Array:
    return narrowed(odd_sum(a.astype(np.float64) * b, c.astype(np.float64)), np.dtype(np.float32), mode)


def fma64(a: Array, b: Array, c: Array) -> Array:
    """Dekker's exact product, added as Boldo and Melquiond do; fractions where that would overflow or underflow."""
    a, b, c = np.broadcast_arrays(a, b, c)
    a_high, b_high = (x * _SPLITTER - (x * _SPLITTER - x) for x in (a, b))
    a_low, b_low, product = a - a_high, b - b_high, a * b
    error = ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low
    high, low = _two_sum(c, product)
    ordinary = np.isfinite(a) & np.isfinite(b) & (a != 0) & (b != 0)
    result = np.where(ordinary, np.where(np.isfinite(c), high + odd_sum(low, error), c), product + c)
    sizes = np.abs([a, b, np.where(c == 0, 1, c)])
    for n in np.flatnonzero(ordinary & np.isfinite(c) & ((sizes > _SAFE) | (sizes < 1 / _SAFE)).any(axis=0)):
        exact = Fraction(a[n]) * Fraction(b[n]) + Fraction(c[n])
        try:
            result[n] = float(exact)
        except OverflowError:
            result[n] = np.inf if exact > 0 else -np.inf
    return result


def to_bfloat16(values: Array) -> Array:
    bits = values.view(np.uint32)
    return np.where(np.isnan(values), 0x7FFF, (bits + 0x7FFF + (bits >> 16 & 1)) >> 16).astype(np.uint16)


def from_bfloat16(bits: Array) -> Array:
    return (bits.astype(np.uint32) << 16).view(np.float32)


def flushed(values: Array) -> Array:
    """With subnormals as zeros."""
    if values.dtype.kind != "f":
        return values
    return np.where(np.abs(values) < np.finfo(values.dtype).tiny, values * 0, values)
