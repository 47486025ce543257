"""How the backward of a loop gets at the values that later iterations overwrite.

A tensor that each iteration sets whole gets a time axis, which is known as array expansion. Then only the recurrence
itself has to run backwards in a loop, and sums over time, such as the gradient of a weight, are ordinary statements.
A loop whose history is too long for that keeps checkpoints, and runs again from each.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace

from akg.dsl.analysis.work import Sizes
from akg.dsl.autodiff.stability import overwritten_tensors
from akg.dsl.ir.expression import Axis, Expression, Load, Tensor
from akg.dsl.ir.index import ZERO, Index
from akg.dsl.ir.program import Assign, Loop, Origin, Program, Statement, assignments
from akg.dsl.ir.ranges import Ranges
from akg.dsl.ir.statements import (
    Names,
    assignments_within,
    cannot_fault,
    element_axes,
    is_definition,
    reads,
    rewrite_statement,
    writes,
)
from akg.dsl.ir.traversal import Replacement
from akg.dsl.sema.bounds import not_negative


def steps_between_checkpoints(loop: Loop, sizes: Sizes, limit: int) -> int | None:
    """None if the loop's whole history takes at most `limit` bytes, or if checkpoints would save little."""
    if not loop.axis.extent.is_pure:
        return None
    state, steps = overwritten_tensors((loop,)), sizes.extent(loop.axis)
    stores = [(s.target, axes) for s, axes in assignments_within(loop.body) if s.target.tensor in state]
    per_step = sum(sizes.points(axes) * target.type.bytes for target, axes in stores)
    if steps * per_step <= limit:
        return None
    # With this many, the checkpoints and the history of one stretch between them are equally large.
    between = max(1, math.isqrt(steps * sum(sizes(tensor.bytes) for tensor in state) // per_step))
    return between if 4 * between <= steps else None


def written_regions(loop: Loop, tensors: Collection[Tensor], around: Sequence[Axis]) -> list[Assign]:
    """Statements that each copy a part of these tensors to itself, and together cover all that the loop writes."""
    regions: dict[tuple[Load, tuple[Axis, ...]], Assign] = {}
    for statement, axes in assignments_within([loop]):
        target, own = statement.target, statement.axes
        if target.tensor in tensors:
            moving = {axis.symbol for axis in axes if axis not in own}
            is_fixed = all(
                part.is_pure and moving.isdisjoint(part.symbols)
                for part in (*target.subscripts, *(a.extent for a in own))
            )
            if not (is_fixed and cannot_fault(target, Ranges((*around, *own)))):
                own = element_axes(target.tensor)
                target = Load(target.tensor, tuple(axis.index for axis in own))
            regions[target, own] = Assign(own, target, target, statement.origin)
    return list(regions.values())


def expand_histories(program: Program, loops: Collection[Statement]) -> Program:
    """Gives a time axis to what these loops at the top of the program set whole."""
    names, body = Names(program), list[Statement]()
    for position, statement in enumerate(program.body):
        if not (isinstance(statement, Loop) and statement in loops and names.can_hold([statement.axis])):
            body.append(statement)
            continue
        earlier = {tensor for each in program.body[:position] for tensor in writes(each)}
        later = {tensor for each in program.body[position + 1 :] for tensor in (*reads(each), *writes(each))}
        later |= {parameter.tensor for parameter in program.interface.parameters}
        body += _expanded(statement, earlier, later, names)
    return replace(program, body=tuple(body))


def _expanded(loop: Loop, earlier: set[Tensor], later: set[Tensor], names: Names) -> list[Statement]:
    """`earlier` tensors have values before the loop, and `later` ones are used after it."""
    definitions = [each for each in loop.body if isinstance(each, Assign) and is_definition(each)]
    left = Counter(each.target.tensor for each in definitions)
    writers = Counter(each.target.tensor for each in assignments(loop.body))
    time, steps = loop.axis.index, not_negative(loop.axis.extent)

    def history(tensor: Tensor, length: Index) -> Tensor:
        return Tensor(names.fresh(f"{tensor.name}.history"), tensor.type, (length, *tensor.shape))

    # The last value of each iteration goes after a place for the value from before the loop.
    last = {tensor: history(tensor, steps + 1) for tensor in left if left[tensor] == writers[tensor]}
    current = {tensor: (home, time) for tensor, home in last.items()}

    def moved(node: Expression) -> Expression:
        if isinstance(node, Load) and node.tensor in current:
            home, step = current[node.tensor]
            return Load(home, (step, *node.subscripts))
        return node

    body = []
    for statement in loop.body:
        new = rewrite_statement(statement, Replacement(moved), lambda assign: assign)
        if isinstance(new, Assign) and (tensor := new.target.tensor) in last:
            left[tensor] -= 1
            current[tensor] = (history(tensor, steps), time) if left[tensor] else (last[tensor], time + 1)
            home, step = current[tensor]
            new = replace(new, target=Load(home, (step, *new.target.subscripts)))
        body.append(new)

    origin = next(assignments(loop.body)).origin
    before = [_transfer(t, home, ZERO, origin, into_history=True) for t, home in last.items() if t in earlier]
    after = [_transfer(t, home, steps, origin, into_history=False) for t, home in last.items() if t in later]
    return [*before, Loop(loop.axis, tuple(body)), *after]


def _transfer(tensor: Tensor, history: Tensor, step: Index, origin: Origin, into_history: bool) -> Assign:
    axes = element_axes(tensor)
    element = Load(tensor, tuple(axis.index for axis in axes))
    kept = Load(history, (step, *element.subscripts))
    return Assign(axes, kept, element, origin) if into_history else Assign(axes, element, kept, origin)
