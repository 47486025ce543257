"""Statements whose extents come from data, as a slice's length does, in the forms that the scheduler takes."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from akg.dsl.ir.expression import Axis, Expression, IndexValue, Load, index_of, value_of
from akg.dsl.ir.index import Checked, Symbol
from akg.dsl.ir.program import Assign, Loop, Program, Statement, assignments
from akg.dsl.ir.ranges import Ranges
from akg.dsl.ir.statements import Block, map_assigns, map_blocks, reads, rewrite_statement
from akg.dsl.ir.traversal import Replacement
from akg.dsl.transforms.boxes import for_value
from akg.dsl.transforms.values import Usage, count_readers


def name_slice_bounds(program: Program) -> Program:
    """A checked scalar becomes the axis of a loop that acts for that one value, so what it bounds is affine."""
    if all(axis.extent.is_pure for statement in assignments(program.body) for axis in statement.axes):
        return program
    usage = Usage(program)

    def named(block: Block, ranges: Ranges) -> Block:
        for position, statement in enumerate(block):
            match statement:
                case Assign([], Load(tensor, []) as local, IndexValue(value)) if isinstance(
                    check := value.atom, Checked
                ):
                    users = [n for n, other in enumerate(block) if n > position and tensor in reads(other)]
                    scope = block[position + 1 : max(users, default=position) + 1]
                    is_local = tensor not in usage.roles and count_readers(scope)[tensor] == usage.readers[tensor]
                    if scope and is_local and usage.writers[tensor] == 1 and check.size.is_pure:
                        axis = Axis(Symbol(tensor.name), check.size)
                        body = named(_with_value(scope, local, value_of(axis.index)), ranges)
                        rest = named(block[position + 1 + len(scope) :], ranges)
                        return (*block[: position + 1], for_value(axis, index_of(local), *body), *rest)
        return block

    return replace(program, body=map_blocks(program.body, named, Ranges()))


def _with_value(block: Block, local: Load, value: Expression) -> Block:
    swap = Replacement(lambda node: value if node is local else node)
    return tuple(rewrite_statement(statement, swap, lambda same: same) for statement in block)


def loop_over_data_extents(program: Program) -> Program:
    """Any extent that still comes from data becomes a loop's. No point may read what another writes."""

    def looped(statement: Assign, ranges: Ranges) -> Iterator[Statement]:
        depth = max((n + 1 for n, axis in enumerate(statement.axes) if not axis.extent.is_pure), default=0)
        nest: Statement = replace(statement, axes=statement.axes[depth:]) if depth else statement
        for axis in reversed(statement.axes[:depth]):
            nest = Loop(axis, (nest,))
        yield nest

    return map_assigns(program, looped)
