"""Finds the batch dimensions of a sequence of statements and loops: those whose slices never touch each other."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from akg.dsl.analysis.dependences import Access, reads_of
from akg.dsl.ir.expression import TRUE, Axis, Expression, Tensor
from akg.dsl.ir.index import Index
from akg.dsl.ir.program import Assign, Branch, Loop, Statement, assignments
from akg.dsl.ir.statements import writes
from akg.dsl.ir.traversal import loads


@dataclass(frozen=True, eq=False)
class Batch:
    """Every statement has an axis along it, and that axis alone is the subscript in one dimension of each tensor.

    `dimensions` has all the tensors that are written, and those of the others that are read in the same way.
    """

    extent: Index
    axes: Mapping[Assign, Axis]
    dimensions: Mapping[Tensor, int]


def find_batches(block: Sequence[Statement], seed: Assign) -> list[Batch]:
    """In the order of the dimensions that the seed, one of the block's statements, writes."""
    written = {tensor for statement in block for tensor in writes(statement)}
    if not written.isdisjoint(load.tensor for load in loads(*_controls(block))):
        return []
    statements = list(assignments(block))
    found = (_batch(statements, written, seed.target.tensor, n) for n in range(len(seed.target.subscripts)))
    return [batch for batch in found if batch]


def _controls(block: Sequence[Statement]) -> Iterator[Expression | Index]:
    for statement in block:
        match statement:
            case Assign(axes):
                yield from (axis.extent for axis in axes)
            case Loop(axis, body):
                yield from (axis.extent, *_controls(body))
            case Branch(condition, then, otherwise):
                yield from (condition, *_controls(then + otherwise))


def _accesses(statement: Assign) -> list[Access]:
    return [(statement.target, (), TRUE), *reads_of(statement)]


def _batch(statements: list[Assign], written: set[Tensor], start: Tensor, dimension: int) -> Batch | None:
    extent, axes = start.shape[dimension], dict[Assign, Axis]()
    dimensions: dict[Tensor, int | None] = {start: dimension}
    reached = [start]
    for tensor in reached:  # the list grows
        for statement in statements:
            load = next((load for load, _, _ in _accesses(statement) if load.tensor is tensor), None)
            if statement in axes or load is None:
                continue
            position = dimensions[tensor]
            assert position is not None
            axis = next((a for a in statement.axes if a.index is load.subscripts[position]), None)
            if axis is None or axis.extent is not extent:
                return None
            axes[statement] = axis
            for access in _accesses(statement):
                other, found = access[0].tensor, _dimension_of(access, axis)
                if other in written and other not in dimensions:
                    reached.append(other)
                if dimensions.setdefault(other, found) != found or found is None:
                    if other in written:
                        return None
                    dimensions[other] = None
    known = {tensor: n for tensor, n in dimensions.items() if n is not None}
    return Batch(extent, axes, known) if len(axes) == len(statements) else None


def _dimension_of(access: Access, axis: Axis) -> int | None:
    load, inner, _ = access
    moved = [n for n, subscript in enumerate(load.subscripts) if axis.symbol in subscript.symbols]
    if len(moved) != 1 or any(other.symbol is axis.symbol for other in inner):
        return None
    [n] = moved
    return n if load.subscripts[n] is axis.index and load.tensor.shape[n] is axis.extent else None
