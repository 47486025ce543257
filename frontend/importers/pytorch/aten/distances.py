"""Distances between the rows of matrices."""

from __future__ import annotations

import math
from collections.abc import Callable

from akg.dsl.graph.builder import Value
from akg.dsl.graph.terms import Term, function, term
from akg.dsl.ir.types import Type
from akg.importers.pytorch.aten.table import lowers
from akg.importers.pytorch.context import Context, compute_type


def _norm(x: Value, p: float, difference: Callable[[Term], Term]) -> Term:
    """Over the last axis of x."""

    def over_row(kind: str, formula: Callable[[Term], Term]) -> Term:
        return x.graph.reduce(kind, x.shape[-1:], lambda k: formula(difference(k)))

    if p == 0:
        return over_row("sum", lambda d: (d != 0).to(compute_type(x.type)))
    if p == 2:
        return function("sqrt", over_row("sum", lambda d: d * d))
    if p == math.inf:
        return function("max", over_row("max", abs), 0)
    return over_row("sum", abs) if p == 1 else over_row("sum", lambda d: abs(d) ** p) ** (1 / p)


@lowers("_cdist_forward")
def _between(context: Context, left: Value, right: Value, p: float, _: int | None) -> Value:
    left, right = (context.broadcast(x, (*context.shape[:-2], *x.shape[-2:])) for x in (left, right))
    context.graph.require_equal(left.shape[-1], right.shape[-1], "the rows differ in length")

    def element(*at: Term) -> Term:
        *batch, i, j = at
        return _norm(left, p, lambda k: left[(*batch, i, k)] - right[(*batch, j, k)])

    return context.graph.define(context.shape, element, context.type)


@lowers("_pdist_forward")
def _within(context: Context, x: Value, p: float) -> Value:
    """The pairs are those above the diagonal, row by row."""
    graph, count = context.graph, term(x.shape[0])

    def row(pair: Term) -> Term:
        middle = count.to(Type.F64) - 0.5
        return middle - function("sqrt", middle * middle - (2 * pair + 1).to(Type.F64))

    rows = graph.define(context.shape, row, Type.I64)
    columns = graph.define(context.shape, lambda n: n - count * rows[n] + (rows[n] + 1) * (rows[n] + 2) // 2, Type.I64)
    return graph.define(context.shape, lambda n: _norm(x, p, lambda k: x[rows[n], k] - x[columns[n], k]), x.type)
