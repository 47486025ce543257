"""Simplifying the boxes of tile operations, and running neighbours over the same box as one."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice, permutations

from akg.dsl.ir.expression import Axis, Expression, Load, Tensor
from akg.dsl.ir.index import ZERO, Quotient, Remainder, Symbol, index
from akg.dsl.ir.kernel import Contract, Fold, Operation, Reduce, Store, box_of, expressions_of, parts_of_operation
from akg.dsl.ir.operations import assemble, rewrite_operation
from akg.dsl.ir.ranges import Ranges, Simplifier
from akg.dsl.ir.traversal import Replacement, Substitution, loads, walk

_LARGEST_BODY = 300  # nodes; beyond this a loop body only spills registers
_MOST_PAIRINGS = 24


def simplify_operation(operation: Operation, ranges: Ranges, split: bool = True) -> Operation:
    """Drops axes of one point, and splits those that are read through `//` and `%` into rows and columns."""
    reduced, folds, _ = parts_of_operation(operation)
    axes = [Axis(axis.symbol, Simplifier(ranges)(axis.extent)) for axis in operation.axes + reduced]
    single = {axis.symbol: ZERO for axis in axes if axis.extent.known == 1}
    if reduced and all(axis.symbol in single for axis in reduced):
        del single[reduced[-1].symbol]  # a fold needs an axis
    if isinstance(operation, Contract):
        return rewrite_operation(operation, Simplifier(ranges.inside(axes)))
    operation = rewrite_operation(rewrite_operation(operation, Substitution(single)), Simplifier(ranges.inside(axes)))
    pieces: dict[Symbol, list[Axis]] = {axis.symbol: [] if axis.symbol in single else [axis] for axis in axes}
    counts = any(fold.kind.startswith("arg") for fold in folds)  # positions are counted along the axis as it is
    found = next(_splits(operation, axes), None) if split and not counts else None
    if found:
        axis, width = found
        row = Axis(Symbol(f"{axis.symbol.name}/{width}"), axis.extent // width)
        column = Axis(Symbol(f"{axis.symbol.name}%{width}"), index(width))
        pieces[axis.symbol] = [row, column]
        operation = rewrite_operation(operation, Substitution({axis.symbol: row.index * width + column.index}))
    kept, reduced = (
        tuple(piece for axis in side for piece in pieces[axis.symbol]) for side in (operation.axes, reduced)
    )
    operation = assemble(kept, reduced, *parts_of_operation(operation)[1:])
    return simplify_operation(operation, ranges) if found else operation


def _splits(operation: Operation, axes: list[Axis]) -> Iterator[tuple[Axis, int]]:
    for node in walk(*expressions_of(operation)):
        if isinstance(node, Quotient | Remainder) and (width := node.right.known):
            for axis in axes:
                rest = node.left - axis.index
                if axis.symbol in node.left.symbols - rest.symbols and axis.extent % width is ZERO:
                    if rest % width is ZERO and axis.extent.known != width:
                        yield axis, width


def merge_neighbours(operations: Sequence[Operation]) -> list[Operation]:
    """Values then pass from one to the next in registers, and what both read is read once."""
    merged: list[Operation] = []
    for operation in operations:
        both = _merge(merged[-1], operation) if merged else None
        merged[len(merged) - bool(both) :] = [both or operation]
    return merged


def _merge(first: Operation, second: Operation) -> Operation | None:
    if isinstance(first, Contract) or isinstance(second, Contract):
        return None
    if sum(1 for _ in walk(*expressions_of(first), *expressions_of(second))) > _LARGEST_BODY:
        return None
    reduced, folds, stores = parts_of_operation(first)
    own, theirs = box_of(first), box_of(second)
    if len(own) != len(theirs):
        return None
    touched = loads(*expressions_of(first))
    for order in islice(permutations(own), _MOST_PAIRINGS):
        if all(a.extent is b.extent for a, b in zip(order, theirs, strict=True)):
            kept, folded = order[: len(second.axes)], order[len(second.axes) :]
            if folds and (set(folded) != set(reduced) or not isinstance(second, Reduce)):
                continue
            renamed = rewrite_operation(
                second, Substitution({b.symbol: a.index for a, b in zip(order, theirs, strict=True)})
            )
            if _agree(first, touched, renamed) and not _cross(first, renamed):
                _, more_folds, more_stores = parts_of_operation(_with_stored_values(renamed, stores))
                overwritten = {store.target for store in more_stores}
                kept_stores = tuple(store for store in stores if store.target not in overwritten)
                return assemble(kept, folded, folds + more_folds, kept_stores + more_stores)
    return None


def _with_stored_values(operation: Operation, earlier: Sequence[Store]) -> Operation:
    """With the values of earlier stores in place of its reads of them. What it writes stays where it is."""
    values: dict[Expression, Expression] = {store.target: store.value for store in earlier}
    forward = Replacement(lambda node: values.get(node, node))
    reduced, folds, stores = parts_of_operation(operation)

    def moved(target: Load) -> Load:
        return Load(target.tensor, tuple(map(forward, target.subscripts)))

    folds = tuple(Fold(moved(fold.target), fold.kind, forward(fold.value), forward(fold.where)) for fold in folds)
    return assemble(operation.axes, reduced, folds, [Store(moved(s.target), forward(s.value)) for s in stores])


def _cross(first: Operation, second: Operation) -> bool:
    """Whether the two store along different axes, so that one loop over both would have to scatter."""
    axes = {axis.symbol for axis in box_of(first)}
    rows = [
        {
            store.target.subscripts[-1].symbols & axes
            for store in parts_of_operation(operation)[2]
            if store.target.subscripts
        }
        for operation in (first, second)
    ]
    return any(mine and theirs and mine.isdisjoint(theirs) for mine in rows[0] for theirs in rows[1])


def _agree(first: Operation, touched: list[Load], second: Operation) -> bool:
    """Whether the two meet in some element at the same point, and in no written element at different points."""
    others = loads(*expressions_of(second))
    written: dict[Tensor, Load] = {}
    for operation in (first, second):
        _, folds, stores = parts_of_operation(operation)
        written |= {store.target.tensor: store.target for store in stores}
        unfinished = {fold.target.tensor for fold in folds}
        if any(load.tensor in unfinished for load in (others if operation is first else touched)):
            return False
    return not set(touched).isdisjoint(others) and all(
        written.get(load.tensor, load) is load for load in touched + others
    )
