"""An operator called in one arm of a whole-tensor conditional must not fail a check where that arm is not chosen."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from akg.dsl.ir.expression import Expression, Load, Tensor
from akg.dsl.ir.index import Checked
from akg.dsl.ir.program import Assign, Statement
from akg.dsl.ir.statements import element_at, evaluated, is_definition, reads, writes
from akg.dsl.ir.traversal import Replacement, walk
from akg.dsl.sema.values import Array


def deferred(statements: Sequence[Statement], results: Sequence[Array]) -> tuple[Sequence[Statement], Sequence[Array]]:
    """Moves the statements with run-time checks, and those that depend on them, into the results' expressions.

    Nothing moves if one of them is a loop, a branch or an update, which has no expression for a single element.
    """
    moved: dict[Tensor, Assign] = {}

    def expand(node: Expression) -> Expression:
        if isinstance(node, Load) and node.tensor in moved:
            return element_at(moved[node.tensor], node.subscripts)
        return node

    def lazy(result: Array) -> Array:
        return replace(result, at=lambda subscripts: Replacement(expand)(result.at(subscripts)))

    writers = Counter(tensor for statement in statements for tensor in writes(statement))
    pending, kept = writers.copy(), []
    for statement in statements:
        may_fail = any(isinstance(node, Checked) for node in walk(*evaluated(statement)))
        if not may_fail and moved.keys().isdisjoint(reads(statement)):
            kept.append(statement)
        elif (
            isinstance(statement, Assign)
            and is_definition(statement)
            and writers[statement.target.tensor] == 1
            and not any(pending[tensor] for tensor in reads(statement))
        ):
            moved[statement.target.tensor] = replace(statement, value=Replacement(expand)(statement.value))
        else:
            return statements, results
        pending.subtract(writes(statement))
    return kept, list(map(lazy, results))
