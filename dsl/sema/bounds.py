"""Bounds on indices that follow from their form alone, without isl."""

from __future__ import annotations

from collections.abc import Sequence

from akg.dsl.ir.expression import (
    Axis,
)
from akg.dsl.ir.index import (
    REBUILD,
    ZERO,
    Atom,
    Checked,
    Data,
    Greatest,
    Index,
    Least,
    Quotient,
    Symbol,
    greatest,
    index,
)
from akg.dsl.ir.node import memoised
from akg.dsl.ir.traversal import substitute


def extreme(value: Index, axes: Sequence[Axis], sign: int) -> Index | None:
    """An upper (sign 1) or lower (sign -1) bound of `value` over the axes, if it is linear in them."""
    for axis in reversed(axes):
        if axis.symbol in value.symbols:
            if (slope := value.slope(axis.symbol)) is None:
                return None
            value = substitute(value, {axis.symbol: axis.extent - 1 if slope * sign > 0 else ZERO})
    return value


def upper_bound(size: Index, axes: Sequence[Axis]) -> Index | None:
    """Like `extreme`, but it also sees through `min`, `max` and division by a constant."""
    if (linear := extreme(size, axes, 1)) is not None:
        return linear
    own = {axis.symbol for axis in axes}
    for product, n in size.terms:
        atom = product[0]
        if len(product) == 1 and n > 0 and isinstance(atom, Least | Greatest | Quotient) and index(atom).symbols & own:
            rest = size - index(atom) * n
            if isinstance(atom, Quotient):
                whole = upper_bound(atom.left, axes) if (atom.right.known or 0) > 0 else None
                return whole and upper_bound(rest + whole // atom.right * n, axes)
            left, right = (upper_bound(rest + side * n, axes) for side in (atom.left, atom.right))
            return left and right and REBUILD[type(atom)](left, right)
    return None


def not_negative(size: Index) -> Index:
    return size if is_evidently_nonnegative(size) else greatest(size, 0)


@memoised
def is_evidently_nonnegative(value: Index | None) -> bool:
    """Whether the form of an expression of sizes and axes shows that it is never negative."""
    if value is None or value.constant < 0:
        return False
    return all(n > 0 and all(map(_is_nonnegative, product)) for product, n in value.terms)


def _is_nonnegative(atom: Atom) -> bool:
    if isinstance(atom, Symbol | Data | Checked):
        return isinstance(atom, Symbol)
    return (any if isinstance(atom, Greatest) else all)(map(is_evidently_nonnegative, (atom.left, atom.right)))
