"""Simplifies the control flow that data steers, so that fewer masks and jumps are left."""

from __future__ import annotations

from dataclasses import replace

from akg.dsl.ir.expression import Load, Reduction, select
from akg.dsl.ir.program import ENDLESS, Assign, Branch, Loop, Program, Statement
from akg.dsl.ir.ranges import Ranges
from akg.dsl.ir.statements import map_blocks, writes
from akg.dsl.ir.traversal import loads, walk
from akg.dsl.transforms.values import count_readers


def simplify_control_flow(program: Program) -> Program:
    readers = count_readers(program.body)

    def simpler(statement: Statement) -> Statement:
        match statement:
            # A `while` with a plain condition and no `break` needs no flag.
            case Loop(axis, [Branch(Load() as flag, [Assign([], target, test), Branch(again, body, []) as rest], [])]):
                is_flag = flag is target is again and flag.tensor not in writes(rest) and readers[flag.tensor] == 2
                if axis.extent is ENDLESS and is_flag and not any(isinstance(n, Reduction) for n in walk(test)):
                    return Loop(axis, (Branch(test, body, ()),))
            # If-conversion, where both arms set the same element.
            case Branch(test, [Assign([], target, first, _, None) as then], [Assign([], same, second, _, None)]):
                if target is same and loads(test):
                    return replace(then, value=select(test, first, second))
        return statement

    return replace(program, body=map_blocks(program.body, lambda block, _: map(simpler, block), Ranges()))
