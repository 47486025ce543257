"""Finds the tensors whose elements are each written once, so that the backward can still read them all."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial, reduce

import islpy as isl

from akg.dsl.budget import answer
from akg.dsl.ir.expression import TRUE, Axis, Expression, Tensor, apply, both
from akg.dsl.ir.program import Assign, Branch, Loop
from akg.dsl.ir.statements import Block, is_definition
from akg.dsl.polyhedra import Polyhedra

_Write = tuple[Assign, tuple[Axis, ...], Expression]  # with the loops and the condition around it


def overwritten_tensors(block: Block) -> set[Tensor]:
    """Those for which isl cannot show it."""
    writers: dict[Tensor, list[_Write]] = {}
    for write in _writes(block, (), TRUE):
        writers.setdefault(write[0].target.tensor, []).append(write)
    return {tensor for tensor, writes in writers.items() if not answer(partial(_are_disjoint, writes), False)}


def _writes(block: Block, loops: tuple[Axis, ...], condition: Expression) -> Iterator[_Write]:
    for statement in block:
        match statement:
            case Assign():
                yield statement, loops, condition
            case Loop(axis, body):
                yield from _writes(body, (*loops, axis), condition)
            case Branch(test, then, otherwise):
                yield from _writes(then, loops, both(condition, test))
                yield from _writes(otherwise, loops, both(condition, apply("not", test)))


def _are_disjoint(writes: list[_Write]) -> bool:
    if any(statement.combine for statement, _, _ in writes):
        return False
    if any(is_definition(statement) and not loops and condition is TRUE for statement, loops, condition in writes):
        return len(writes) == 1
    polyhedra = Polyhedra(axis.symbol for statement, loops, _ in writes for axis in loops + statement.axes)
    maps = []
    for number, (statement, loops, condition) in enumerate(writes):
        axes = loops + statement.axes
        domain = [*polyhedra.within(axes), polyhedra.condition(condition)]
        access = polyhedra.map([axis.symbol for axis in axes], statement.target.subscripts, domain, (f"S{number}", ""))
        maps.append(isl.UnionMap.from_map(access))
    return bool(reduce(lambda first, second: first.union(second), maps).is_injective())
