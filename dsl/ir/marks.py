"""What the elaborator adds to a Program that will be differentiated. No backend ever sees these marks.

An operator's declared backward has two forms. If the operator is applied to single elements, its result is
`own_rule(result, seed, x, grad_x, ...)`, where each `grad_x` is a formula in which `seed` stands for the result's
gradient. Otherwise each result is `declared(result)`, and a Branch on BACKWARD follows with the backward's statements.
Those read `gradient_of(result)`, and end by handing a gradient to each input with `pass_back(x, grad_x)`.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from akg.dsl.ir.expression import TRUE, Apply, Expression
from akg.dsl.ir.program import Branch, Program, Statement
from akg.dsl.ir.ranges import Ranges
from akg.dsl.ir.statements import Block, map_blocks, rewrite_statement
from akg.dsl.ir.traversal import Replacement
from akg.dsl.ir.types import Type

STOP_GRADIENT, DECLARED, OWN_RULE = "stop_gradient", "declared", "own_rule"
SEED, GRADIENT_OF, PASS_BACK = "seed", "gradient_of", "pass_back"
BACKWARD = Apply("backward", (TRUE,), Type.BOOL)


def marked(mark: str, value: Expression, *others: Expression) -> Expression:
    """A value that is `value` in the forward computation."""
    return Apply(mark, (value, *others), value.type)


def is_backward(statement: Statement) -> bool:
    return isinstance(statement, Branch) and statement.condition is BACKWARD


def without_backwards(block: Sequence[Statement]) -> Block:
    def kept(statements: Block, ranges: Ranges) -> Iterator[Statement]:
        return (statement for statement in statements if not is_backward(statement))

    return map_blocks(tuple(block), kept, Ranges())


def without_marks(program: Program) -> Program:
    """The plain Program, which computes the same."""

    def plain(node: Expression) -> Expression:
        is_mark = isinstance(node, Apply) and node.operation in (STOP_GRADIENT, DECLARED, OWN_RULE)
        return node.operands[0] if isinstance(node, Apply) and is_mark else node

    unmark = Replacement(plain)
    body = [rewrite_statement(each, unmark, lambda assign: assign) for each in without_backwards(program.body)]
    return replace(program, body=tuple(body))
