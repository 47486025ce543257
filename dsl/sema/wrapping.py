"""Integer arithmetic that overflows: in a hash of a position or of a key, or in a constant such as `10 ** 20`."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from akg.dsl.ir.expression import Axis, Cast, IndexValue, apply, value_of
from akg.dsl.ir.index import Atom, Checked, Data, Index, Product, Quotient, Remainder, Symbol, greatest, index, least
from akg.dsl.ir.node import memoised
from akg.dsl.ir.traversal import loads
from akg.dsl.ir.types import Scalar, Type
from akg.dsl.sema.values import SourceValue, Weak

_INDIFFERENT = ("add", "sub", "mul", "neg", "pos")
_ON_FLOATS: dict[str, Callable[..., Any]] = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "neg": np.negative}
_ON_FLOATS |= {"pow": np.power, "shl": lambda value, count: value * np.exp2(count)}
_LIMIT = 1 << 63
_FAR = 1 << 61  # a difference of numbers within this leaves room for a loop's own arithmetic
# Assumed upper bounds on a position in a dynamic dimension, and on a product of dynamic sizes. The second is low since
# an expression of sizes may be a shape, and so must stay an Index: it does for every coefficient below 2 ** 40.
_POSITIONS, _SIZES = 1 << 36, 1 << 23


class _Overflowed(int):
    """An integer constant that has wrapped around, but that converts to a float with its true magnitude."""

    magnitude: float

    def __float__(self) -> float:
        return self.magnitude


def with_magnitude(result: int, operation: str, operands: Sequence[Scalar]) -> int:
    """A folded constant. If it comes from a power that overflowed, it also records its true magnitude."""
    is_power = operation in ("pow", "shl") and operands[1] >= 0
    if operation in _ON_FLOATS and (is_power or any(isinstance(operand, _Overflowed) for operand in operands)):
        with np.errstate(all="ignore"):
            magnitude = float(_ON_FLOATS[operation](*map(float, operands)))
        if abs(magnitude) >= _LIMIT:
            result = _Overflowed(result)
            result.magnitude = magnitude
    return result


def for_floats(value: Scalar) -> Scalar:
    return float(value) if isinstance(value, _Overflowed) else value


def exact_value(value: int) -> int:
    """A constant's value before it wrapped around. Beyond 64 bits, any integer of that sign outside every type."""
    if not isinstance(value, _Overflowed):
        return value
    if value < 0 < value.magnitude <= 2 * _LIMIT:
        return value + 2 * _LIMIT
    return -2 * _LIMIT if value.magnitude < 0 else 2 * _LIMIT


def as_it_wraps(operation: str, operand: SourceValue, axes: Sequence[Axis]) -> SourceValue:
    """The operand in a form that the operation cannot simplify wrongly.

    An Index is simplified as if integers had no bounds. Sums and products come out the same either way, but a division
    or a comparison does not. So before those, an operand that may wrap around is spelt as plain `i64` operations.
    """
    if operation in _INDIFFERENT or not (isinstance(operand, Weak) and isinstance(operand.expression, IndexValue)):
        return operand
    value = operand.expression.index
    if value.atom or _reach(value, tuple(axes)) < _LIMIT:
        return operand
    factors = [[*map(index, product), *[index(n)] * (n != 1)] for product, n in value.terms]
    factors += [[index(value.constant)]] * (value.constant != 0)
    products = [reduce(partial(apply, "mul"), map(value_of, each)) for each in factors]
    return Weak(reduce(partial(apply, "add"), products))


def safe_to_subtract(low: Index, high: Index, axes: Sequence[Axis]) -> tuple[Index, Index]:
    """Ends for the same range, whose difference cannot wrap around however far data makes them cross."""
    if not loads(high - low):
        return low, high
    is_low_far, is_high_far = (_reach(end, tuple(axes)) >= _FAR for end in (low, high))
    if is_low_far and is_high_far:
        return low, greatest(low, high)
    return least(low, _FAR) if is_low_far else low, greatest(high, -_FAR) if is_high_far else high


@memoised
def _reach(value: Index, axes: tuple[Axis, ...]) -> int:
    """A bound on the magnitude."""
    return abs(value.constant) + sum(abs(n) * _product_reach(product, axes) for product, n in value.terms)


def _product_reach(product: Product, axes: tuple[Axis, ...]) -> int:
    """Distinct dynamic positions and sizes are assumed to index one tensor, so their product has a single bound."""
    extents = {axis.symbol: axis.extent for axis in axes}
    dynamic = [atom for atom in product if isinstance(atom, Symbol) and (atom not in extents or extents[atom].terms)]
    power = max(Counter(atom for atom in dynamic if atom in extents).values(), default=0)
    others = math.prod(_atom_reach(atom, axes) for atom in product if atom not in dynamic)
    return others * (int(_POSITIONS**power) if power else _SIZES if dynamic else 1)


def _atom_reach(atom: Atom, axes: tuple[Axis, ...]) -> int:
    match atom:
        case Symbol():
            return next(abs(axis.extent.constant) for axis in reversed(axes) if axis.symbol is atom)
        case Data(Cast(source)) if not source.type.is_float:
            return 1 << min(source.type.bits, Type.I64.bits - 1)
        case Data():
            return _LIMIT
        case Checked(_, limit) | Remainder(_, limit):
            return _reach(limit, axes)
        case Quotient(left, right):
            return _reach(left, axes) // (right.known or 1) + 1
    return max(_reach(atom.left, axes), _reach(atom.right, axes))
