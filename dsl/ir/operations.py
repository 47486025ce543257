"""Ways to rebuild tile operations."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from akg.dsl.ir.expression import Axis, Load
from akg.dsl.ir.kernel import Contract, Fold, For, If, Kernel, Map, Operation, Reduce, Step, Store, parts_of_operation
from akg.dsl.ir.traversal import Rewriter


def assemble(
    axes: Sequence[Axis], reduced: Sequence[Axis], folds: Sequence[Fold], stores: Sequence[Store]
) -> Operation:
    return (
        Reduce(tuple(axes), tuple(reduced), tuple(folds), tuple(stores)) if folds else Map(tuple(axes), tuple(stores))
    )


def map_operations(steps: Iterable[Step], change: Callable[[Operation], Operation]) -> list[Step]:
    """Passes every operation, at any depth, through a function."""

    def changed(step: Step) -> Step:
        match step:
            case For(body=body) | Kernel(body=body):
                return replace(step, body=tuple(map(changed, body)))
            case If(condition, then, otherwise):
                return If(condition, tuple(map(changed, then)), tuple(map(changed, otherwise)))
        return change(step)

    return list(map(changed, steps))


def rewrite_operation(operation: Operation, rewriter: Rewriter) -> Operation:
    def axis(old: Axis) -> Axis:
        return Axis(old.symbol, rewriter(old.extent))

    reduced, folds, stores = parts_of_operation(operation)
    axes, reduced = tuple(map(axis, operation.axes)), tuple(map(axis, reduced))
    folds = tuple(rewrite_fold(fold, rewriter) for fold in folds)
    stores = tuple(Store(_target(store.target, rewriter), rewriter(store.value)) for store in stores)
    if isinstance(operation, Contract):
        operands = rewriter(operation.left), rewriter(operation.right)
        return Contract(axes, reduced, folds[0], *operands, axis(operation.rows), axis(operation.columns), stores)
    return assemble(axes, reduced, folds, stores)


def rewrite_fold(fold: Fold, rewriter: Rewriter) -> Fold:
    return Fold(_target(fold.target, rewriter), fold.kind, rewriter(fold.value), rewriter(fold.where))


def _target(load: Load, rewriter: Rewriter) -> Load:
    rewritten = rewriter(load)
    assert isinstance(rewritten, Load)
    return rewritten
