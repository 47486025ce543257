"""Results of `f16` and `bf16`. Each is elaborated in an `f32` local, which is dropped if that changes no value."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from akg.dsl.ir.expression import Axis, Expression, Load, Tensor, apply, cast
from akg.dsl.ir.program import Assign, Branch, Loop, Statement
from akg.dsl.ir.statements import reads, retarget, rewrite_statement
from akg.dsl.ir.traversal import Replacement
from akg.dsl.ir.types import Type
from akg.dsl.prove.coverage import hits_once


def accumulates(statements: Sequence[Statement], tensor: Tensor) -> bool:
    """Whether an element of the tensor may be accumulated into more than once."""
    updates = list(_updates(statements, tensor, ()))
    return len(updates) > 1 or not all(updates)


def _updates(statements: Sequence[Statement], tensor: Tensor, loops: tuple[Axis, ...]) -> Iterator[bool]:
    for statement in statements:
        match statement:
            case Assign(axes, target, combine=combine) if combine and target.tensor is tensor:
                yield hits_once(loops + axes, target.subscripts)
            case Loop(axis, body):
                yield from _updates(body, tensor, (*loops, axis))
            case Branch(_, then, otherwise):
                yield from _updates(then + otherwise, tensor, loops)


def redirected(statements: Sequence[Statement], homes: dict[Tensor, Tensor]) -> tuple[Statement, ...]:
    """The statements with each local in `homes` replaced by its parameter, which may be a half float."""

    def moved(node: Expression) -> Expression:
        if isinstance(node, Load) and node.tensor in homes:
            return cast(Load(homes[node.tensor], node.subscripts), node.type)
        return node

    def stored(statement: Assign) -> Assign:
        statement = retarget(statement, homes.get(statement.target.tensor, statement.target.tensor))
        target, value, combine = statement.target, statement.value, statement.combine
        if combine and target.type.is_half:
            value, combine = apply(combine, cast(target, Type.F32), value), None
        return replace(statement, value=cast(value, target.type), combine=combine)

    change = Replacement(moved)
    return tuple(rewrite_statement(statement, change, stored) for statement in statements)


def is_read(statements: Sequence[Statement], tensor: Tensor) -> bool:
    """Whether the tensor is read or accumulated into."""
    return any(tensor in reads(statement) for statement in statements)
