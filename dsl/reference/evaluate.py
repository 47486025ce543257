"""Evaluates an expression at many points at once.

Each variable is an array along a dimension of its own, and each further one is added in front, so NumPy's broadcasting
gives every value just the dimensions that it depends on. What must not be evaluated at some points (an arm that is not
chosen) is computed there anyway, from clamped subscripts, under a mask that keeps it from faulting.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from akg.dsl.errors import InternalError
from akg.dsl.ir.dtypes import DTYPES
from akg.dsl.ir.expression import (
    COMBINE,
    Apply,
    Cast,
    Constant,
    Expression,
    IndexValue,
    Load,
    Reduction,
    Select,
    Tensor,
    identity,
)
from akg.dsl.ir.index import Atom, Checked, Data, Greatest, Index, Least, Quotient, Remainder, Site, Symbol
from akg.dsl.ir.traversal import Part, loads, parts_of
from akg.dsl.ir.types import Type
from akg.dsl.reference.numbers import OPERATIONS, Values, convert

POINTS_AT_ONCE = 1 << 16  # bounds the memory of every temporary

_ATOMS: dict[type, Callable[..., Values]] = {
    Quotient: np.floor_divide,
    Remainder: np.mod,
    Least: np.minimum,
    Greatest: np.maximum,
}
Partial = tuple[Values, ...]  # a reduction so far: its value and, for `argmax` and `argmin`, the position


class OutOfBounds(Exception):
    """A Checked index was out of range."""

    def __init__(self, site: Site, index: int, size: int) -> None:
        super().__init__(site, index, size)
        self.site, self.index, self.size = site, index, size


@dataclass
class Points:
    """The points at which expressions are evaluated, and the values found so far."""

    memory: Mapping[Tensor, NDArray[Any]]
    variables: Mapping[Symbol, Values]
    rank: int = 0
    live: Values = np.True_  # where the evaluation really happens
    # Values that the mask cannot change, in a table for each variable added: a value outlasts those it doesn't use.
    levels: tuple[tuple[Symbol | None, dict[Part, Values]], ...] = field(default_factory=lambda: ((None, {}),))
    masked: dict[Part, Values] = field(default_factory=dict)  # the other values

    def where(self, condition: Values) -> Points:
        return self if condition.all() else replace(self, live=self.live & condition, masked={})

    def along(self, symbol: Symbol, start: int, stop: int) -> Points:
        variables = {**self.variables, symbol: np.arange(start, stop).reshape(-1, *[1] * self.rank)}
        return Points(self.memory, variables, self.rank + 1, self.live, (*self.levels, (symbol, {})))

    def value(self, node: Expression | Index) -> Values:
        if _needs_mask(node):
            known = self.masked
        else:
            known = next(table for symbol, table in reversed(self.levels) if symbol is None or symbol in node.symbols)
        if node not in known:
            known[node] = self._compute(node)
        return known[node]

    def subscripts(self, load: Load) -> tuple[Values, ...]:
        """The subscripts, clamped at the points that are not live."""
        subscripts = []
        for subscript, size in zip(load.subscripts, self.memory[load.tensor].shape, strict=True):
            position = self.value(subscript)
            if (outside := (position < 0) | (position >= size)).any():
                if (outside & self.live).any():
                    raise InternalError(f"{load} is out of bounds, although it was proven not to be")
                position = np.where(outside, 0, position)
            subscripts.append(position)
        return tuple(subscripts)

    def offsets(self, load: Load) -> Values:
        """Its positions in the flattened tensor. NumPy gathers by these much faster than by several subscripts."""
        terms, stride = [], 1
        for position, size in zip(self.subscripts(load)[::-1], self.memory[load.tensor].shape[::-1], strict=True):
            terms.append(position * stride)
            stride *= size
        return sum(sorted(terms, key=np.size), start=np.int64(0))  # so that only the last sum has every dimension

    def _compute(self, node: Expression | Index) -> Values:
        match node:
            case Index(terms, constant):
                products = (math.prod(map(self._atom, atoms), start=_wrapped(n)) for atoms, n in terms)
                return sum(products, start=_wrapped(constant))
            case Constant(number, type):
                return DTYPES[type].type(number)
            case IndexValue(position):
                return self.value(position)
            case Load(tensor):
                offsets, array = self.offsets(node), self.memory[tensor]
                return array.take(offsets) if array.size else array.dtype.type(0)
            case Apply(operation, operands):
                return OPERATIONS[operation](*[self.value(operand) for operand in operands])
            case Cast(operand, type):
                return convert(self.value(operand), type)
            case Select(condition, then, otherwise):
                chosen = self.value(condition)
                if chosen.all() or not chosen.any():
                    return self.value(then if chosen.all() else otherwise)
                return np.where(chosen, self.where(chosen).value(then), self.where(~chosen).value(otherwise))
        result = np.asarray(self._fold(node, 0)[-1]).astype(DTYPES[node.type])
        # Without its leading ones, the result also fits the fewer dimensions of an outer level.
        return result.reshape(result.shape[next((n for n, size in enumerate(result.shape) if size > 1), result.ndim) :])

    def _atom(self, atom: Atom) -> Values:
        match atom:
            case Symbol():
                return self.variables[atom]
            case Data(value):
                return self.value(value)
            case Checked(inner, size, site):
                position, limit = self.value(inner), self.value(size)
                if (faulty := ((position < 0) | (position >= limit)) & self.live).any():
                    first = (int(np.broadcast_to(v, faulty.shape).flat[faulty.argmax()]) for v in (position, limit))
                    raise OutOfBounds(site, *first)
                return position
        return _ATOMS[type(atom)](self.value(atom.left), self.value(atom.right))

    def _fold(self, node: Reduction, depth: int) -> Partial:
        """Reduces over the axes from `depth` on, as a balanced tree."""
        nothing = _nothing(node)
        if depth == len(node.axes):
            counts = self.value(node.where)
            if not counts.any():
                return nothing
            found = [self.where(counts).value(node.value).astype(nothing[0].dtype)]
            found += [] if node.kind in COMBINE else [self.variables[node.axes[0].symbol]]
            return _only_where(counts, tuple(found), nothing)

        axis, merge = node.axes[depth], functools.partial(_merge, node)
        extents = self.value(axis.extent)
        if _needs_mask(node):
            extents = np.where(self.live, extents, 0)  # elsewhere they may be anything
        outer = np.broadcast_shapes(self.live.shape, *(np.shape(values) for values in self.variables.values()))
        step = max(1, POINTS_AT_ONCE // math.prod(outer))

        def over(start: int, stop: int) -> Partial:
            if stop - start > step:
                middle = start + -(-(stop - start) // step) // 2 * step
                return merge(over(start, middle), over(middle, stop))
            inner = self.along(axis.symbol, start, stop)
            inside = inner.variables[axis.symbol] < extents
            found = _only_where(inside, inner.where(inside)._fold(node, depth + 1), nothing)
            return _fold_rows(tuple(np.broadcast_arrays(inside, *found)[1:]), merge)

        longest = int(extents.max())
        return merge(nothing, over(0, longest)) if longest > 0 else nothing


def evaluate_on_sizes(node: Expression | Index, sizes: Mapping[Symbol, int]) -> int:
    """The value of a size, or of a condition on sizes."""
    with np.errstate(all="ignore"):
        return int(Points({}, {symbol: np.int64(size) for symbol, size in sizes.items()}).value(node))


def _wrapped(number: int) -> Values:
    return np.int64((number + (1 << 63)) % (1 << 64) - (1 << 63))


_masked_nodes: WeakKeyDictionary[Part, bool] = WeakKeyDictionary()


def _needs_mask(node: Part) -> bool:
    """Whether evaluating this where it is not live could fault, or loop for as long as stray data says."""
    if (needs := _masked_nodes.get(node)) is None:
        needs = _masked_nodes[node] = (
            isinstance(node, Checked)
            or (isinstance(node, Reduction) and bool(loads(*(axis.extent for axis in node.axes))))
            or any(map(_needs_mask, parts_of(node)))
        )
    return needs


def _nothing(node: Reduction) -> Partial:
    """The reduction of no points, in the type that it is accumulated in."""
    type = Type.F64 if node.value.type.is_float else node.value.type
    value = DTYPES[type].type(identity(node.kind, type).value)
    return (value,) if node.kind in COMBINE else (value, np.int64(-1))


def _only_where(condition: Values, found: Partial, otherwise: Partial) -> Partial:
    if condition.all():
        return found
    return tuple(np.where(condition, *pair) for pair in zip(found, otherwise, strict=True))


def _merge(node: Reduction, earlier: Partial, later: Partial) -> Partial:
    if node.kind in COMBINE:
        return (OPERATIONS[COMBINE[node.kind]](earlier[0], later[0]),)
    (old, old_position), (new, new_position) = earlier, later
    better = (new > old if node.kind == "argmax" else new < old) | (np.isnan(new) & ~np.isnan(old))
    wins = (new_position >= 0) & (better | (old_position < 0))
    return np.where(wins, new, old), np.where(wins, new_position, old_position)


def _fold_rows(rows: Partial, merge: Callable[[Partial, Partial], Partial]) -> Partial:
    """Merges neighbours along the first dimension until one row is left."""
    count = len(rows[0])
    if count == 1:
        return tuple(part[0] for part in rows)
    pairs = merge(tuple(part[: count - 1 : 2] for part in rows), tuple(part[1::2] for part in rows))
    folded = _fold_rows(pairs, merge)
    return merge(folded, tuple(part[-1] for part in rows)) if count % 2 else folded
