"""A guarded statement, `y[at[i]] += x[i] if c`, in terms of statements that run at every point."""

from __future__ import annotations

from dataclasses import replace

from akg.dsl.ir.expression import Expression, Load, apply, constant, index_of, select, value_of
from akg.dsl.ir.index import ZERO
from akg.dsl.ir.program import Assign, Branch, Loop, Statement
from akg.dsl.ir.ranges import Ranges
from akg.dsl.prove.coverage import hits_once


def without_branch(statement: Assign, guard: Expression, outer: Ranges) -> Assign | None:
    """One statement that leaves its target as it is where the guard fails, if there is such a statement."""
    target, value, combine = statement.target, statement.value, statement.combine
    ranges, shape = outer.inside(statement.axes), target.tensor.shape
    is_safe = [at.is_pure and ranges.within(at, size) for at, size in zip(target.subscripts, shape, strict=True)]
    if all(is_safe) and hits_once(statement.axes, target.subscripts):
        updated = apply(combine, target, value) if combine else value
        return replace(statement, value=select(guard, updated, target), combine=None)
    if combine == "add" and all(safe or ranges.within(ZERO, size) for safe, size in zip(is_safe, shape, strict=True)):
        # The other points add -0.0, which changes no number, at the subscript 0.
        subscripts = tuple(
            at if safe else index_of(select(guard, value_of(at), value_of(ZERO)))
            for at, safe in zip(target.subscripts, is_safe, strict=True)
        )
        nothing = constant(-0.0, value.type)
        return replace(statement, target=Load(target.tensor, subscripts), value=select(guard, value, nothing))
    return None


def in_loops(statement: Assign, guard: Expression) -> Statement:
    """Loops around a Branch. Neither the statement nor the guard may read the tensor that is written."""
    depth = max((n + 1 for n, axis in enumerate(statement.axes) if axis.symbol in guard.symbols), default=0)
    nest: Statement = Branch(guard, (replace(statement, axes=statement.axes[depth:]),), ())
    for axis in reversed(statement.axes[:depth]):
        nest = Loop(axis, (nest,))
    return nest
