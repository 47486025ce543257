"""Computes folded weights. The reference runs their statements, except plain sums of products, which NumPy has."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from akg.dsl.ir.expression import TRUE, Apply, Axis, Load, Reduction
from akg.dsl.ir.program import Assign, Interface, Program
from akg.dsl.reference.statements import Memory, run_in

_MOST_AXES = 52  # that einsum can tell apart
_LONGEST_SUM = 64  # terms; einsum adds them one by one, in their own type


def evaluate_statements(statements: Iterable[Assign], memory: Memory) -> None:
    """Each statement defines a whole tensor."""
    for statement in statements:
        if operands := _einsum_operands(statement, memory):
            np.einsum(*operands, out=memory[statement.target.tensor].reshape(_extents(statement.axes)))
        else:
            run_in(memory, Program(Interface("", ()), (statement,)))


def _extents(axes: Iterable[Axis]) -> list[int]:
    return [axis.extent.constant for axis in axes]


def _einsum_operands(statement: Assign, memory: Memory) -> list[Any] | None:
    match statement.value:
        case Reduction("sum", reduced, Apply("mul", [Load() as left, Load() as right]), where) if where is TRUE:
            axes = [*statement.axes, *reduced]
        case _:
            return None
    is_in_order = [at for at in statement.target.subscripts if at.terms] == [axis.index for axis in statement.axes]
    is_box = all(axis.extent.known and axis.symbol in left.symbols | right.symbols for axis in axes)
    if not (is_in_order and is_box and len(axes) <= _MOST_AXES and np.prod(_extents(reduced)) <= _LONGEST_SUM):
        return None
    first, second = (_view(load, axes, memory[load.tensor]) for load in (left, right))
    return [*first, *second, list(range(len(statement.axes)))] if first and second else None


def _view(load: Load, axes: list[Axis], array: NDArray[Any]) -> tuple[NDArray[Any], list[int]] | None:
    """The elements that the load reads, and the axis along each of their dimensions, if slices can say that."""
    picks: list[int | slice] = []
    labels = []
    for at in load.subscripts:
        if not at.terms:
            picks.append(at.constant)
            continue
        moving = [n for n, axis in enumerate(axes) if axis.symbol in at.symbols]
        if len(moving) != 1 or not (step := at.slope(axes[moving[0]].symbol)):
            return None
        stop = at.constant + step * axes[moving[0]].extent.constant
        picks.append(slice(at.constant, stop if stop >= 0 else None, step))
        labels += moving
    return array[(*picks, ...)], labels
