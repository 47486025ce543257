"""Tile operations as the CPU sees them: every access is one offset into flat memory."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import pairwise

from akg.backends.layout import plain_offset
from akg.dsl.ir.expression import Apply, Axis, Cast, Expression, Load, Tensor
from akg.dsl.ir.index import ZERO, Atom, Checked, Index, Quotient, Symbol, greatest, index, volume
from akg.dsl.ir.kernel import Contract, Operation, expressions_of, parts_of_operation
from akg.dsl.ir.operations import assemble, rewrite_operation
from akg.dsl.ir.ranges import Ranges, Simplifier, without_remainders
from akg.dsl.ir.traversal import Replacement, Substitution, loads
from akg.dsl.ir.types import Type
from akg.dsl.ir.words import PACK

LARGEST_SHUFFLED_STRIDE = 4  # elements; lanes that lie further apart are loaded one by one
LINE = 64  # bytes


def flat(tensor: Tensor) -> Tensor:
    return Tensor(tensor.name, tensor.type, (volume(tensor.shape),))


def flatten(node: Expression) -> Expression:
    if not isinstance(node, Load):
        return node
    return Load(flat(node.tensor), (without_remainders(plain_offset(node)),))


def flatten_operation(operation: Operation, ranges: Ranges) -> Operation:
    """With flat accesses, and with one long axis wherever two are always contiguous."""
    operation = rewrite_operation(operation, Replacement(flatten))
    while joined := next(_joinings(operation, ranges), None):
        operation = joined
    return operation


def _joinings(operation: Operation, ranges: Ranges) -> Iterator[Operation]:
    reduced, folds, stores = parts_of_operation(operation)
    body = expressions_of(assemble((), (), folds, stores))
    for outer, inner in (*pairwise(operation.axes), *pairwise(reduced)):
        if isinstance(operation, Contract) and outer is operation.columns:
            continue
        if not all(_may_join(load.subscripts[0], outer, inner) for load in loads(*body)):
            continue
        without = Substitution({outer.symbol: ZERO})
        joined = Substitution({inner.symbol: outer.index * inner.extent + inner.index})
        if all(joined(without(part)) is part for part in body):
            long = Axis(inner.symbol, outer.extent * Simplifier(ranges)(greatest(inner.extent, 0)))
            kept, folded = (
                tuple(long if a is inner else a for a in side if a is not outer) for side in (operation.axes, reduced)
            )
            shorter = rewrite_operation(operation, without)
            if isinstance(shorter, Contract):
                rows, columns = (long if axis in (outer, inner) else axis for axis in (shorter.rows, shorter.columns))
                yield replace(shorter, axes=kept, reduced=folded, rows=rows, columns=columns)
            else:
                yield assemble(kept, folded, *parts_of_operation(shorter)[1:])


def _may_join(offset: Index, outer: Axis, inner: Axis) -> bool:
    """A quick test that rules most pairs of axes out, by their constant steps."""
    far, near = offset.slope(outer.symbol), offset.slope(inner.symbol)
    return far is None or near is None or inner.extent.known is None or far == near * inner.extent.known


@lru_cache(4096)
def unchecked(offset: Index) -> Index:
    return offset.map_atoms(lambda atom: unchecked(atom.index) if isinstance(atom, Checked) else index(atom))


@lru_cache(4096)
def stride(offset: Index, variable: Symbol, lanes: int) -> Index | None:
    """The step from lane to lane, if it is regular, in a vector that starts at a multiple of its length."""
    if variable not in offset.symbols:
        return ZERO

    def level(atom: Atom) -> Index:
        width = panel_width(atom, variable)
        return index(Symbol("panel")) if width and width % lanes == 0 else index(atom)

    step = ZERO
    for product, factor in unchecked(offset).map_atoms(level).terms:
        others = [index(atom) for atom in product if atom is not variable]
        if len(others) < len(product) - 1 or any(variable in other.symbols for other in others):
            return None
        step += volume(others) * factor if variable in product else ZERO
    return None if Symbol("panel") in step.symbols else step


def step_along(load: Load, axis: Axis) -> int | None:
    """The distance between the elements of neighbouring points, if it is a constant."""
    step = stride(load.subscripts[0], axis.symbol, 4)
    return None if step is None else step.known


def word_start(node: object) -> Load | None:
    """If this packs integers that lie side by side into a word, the first of them."""
    match node:
        case Apply(operation, [Cast(Load(tensor, [offset]) as first), *_] as fields) if operation == PACK:
            neighbours = [Cast(Load(tensor, (offset + n,)), Type.I32) for n in range(4 // first.type.bytes)]
            return first if first.type.is_integer and offset.is_pure and list(fields) == neighbours else None
    return None


def panel_width(atom: Atom, variable: Symbol) -> int | None:
    """If this is `(variable + ...) // n`, the length of the aligned runs over which it is constant."""
    if isinstance(atom, Quotient) and atom.right.known and atom.left.slope(variable) == 1:
        rest = atom.left - index(variable)
        return math.gcd(atom.right.known, rest.constant, *(factor for _, factor in rest.terms))
    return None
