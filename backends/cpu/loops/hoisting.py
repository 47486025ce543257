"""Moves what does not change out of loops: values, and the filters of reductions."""

from __future__ import annotations

from dataclasses import replace

from akg.backends.cpu.loops.ir import (
    Accumulate,
    Block,
    Folding,
    Hoist,
    Loop,
    Statement,
    Term,
    When,
    computed_in,
    statements_in,
)
from akg.backends.cpu.loops.place import Place, rewrite, rewrite_body
from akg.dsl.ir.expression import TRUE, Apply, Cast, Expression, Load
from akg.dsl.ir.traversal import loads, walk


def hoist_values(
    block: Block, place: Place, terms: tuple[Term, ...] = (), hoisted: frozenset[Expression] = frozenset()
) -> Block:
    """Before each loop, computes the parts of its body that use only the symbols known so far.

    `terms` are those of the Folding around the block, and `hoisted` is what has been computed outside it.
    """

    def hoist(statement: Statement, place: Place) -> Block | None:
        if isinstance(statement, Folding):
            return (replace(statement, body=hoist_values(statement.body, place, statement.terms, hoisted)),)
        if not isinstance(statement, Loop):
            return None
        if any(isinstance(each, Folding) and each.is_register_tile for each in statements_in(statement.body)):
            return (statement,)
        nodes = walk(*computed_in(statement.body, terms))
        known = (node for node in nodes if isinstance(node, Load | Apply | Cast) and node.symbols <= place.bound)
        values = tuple(node for node in known if node not in hoisted and place.is_safe(node))
        body = hoist_values(statement.body, place.within(statement), terms, hoisted.union(values))
        return (Hoist(values, (replace(statement, body=body),)) if values else replace(statement, body=body),)

    return rewrite(block, place, hoist)


def hoist_filters(folding: Folding, place: Place) -> Folding:
    """A filter on indices that all the folds share is tested as soon as the loops around it decide it."""
    [where, *others] = dict.fromkeys(term.where for term in folding.terms)
    is_storing = any(isinstance(each, Accumulate) and each.stores for each in statements_in(folding.body))
    if where is TRUE or others or loads(where) or is_storing or folding.across in where.symbols:
        return folding
    deciding = next((axis for axis in reversed(folding.reduced) if axis.symbol in where.symbols), None)

    def guard(statement: Statement, _: Place) -> Block | None:
        if isinstance(statement, Loop) and statement.axis is deciding:
            return (replace(statement, body=(When(where, statement.body),)),)
        if isinstance(statement, Loop) and statement.axis is folding.reduced[0] and deciding is None:
            return (When(where, (statement,)),)
        return None

    return folding if deciding is folding.reduced[-1] else rewrite_body(folding, place, guard)
