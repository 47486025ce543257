"""Scaled dot-product attention and its gradients. Several query heads may share one head of keys and values."""

from __future__ import annotations

import math
from typing import Any

from akg.dsl.graph.builder import ElementFunction, Value
from akg.dsl.graph.sizes import Shape, Size
from akg.dsl.graph.terms import Term, function, term, where
from akg.importers.pytorch.aten.table import lowers
from akg.importers.pytorch.context import Context, compute_type
from akg.importers.pytorch.sizes import Unsupported


class _Attention:
    """The scores, and the products that both passes need. All intermediates have the compute type."""

    def __init__(
        self, context: Context, q: Value, k: Value, v: Value, dropout: float, causal: bool, mask: Any, scale: Any
    ) -> None:
        self.graph, self.type = context.graph, compute_type(q.type)
        if dropout:
            raise Unsupported("it has dropout")
        if 0 in (*k.shape, *v.shape):
            raise Unsupported("it has no keys")
        self.group = context.hint(q.shape[1]) // context.hint(k.shape[1])
        expected = (k.shape[0], k.shape[1] * self.group, k.shape[3], *k.shape[:3])
        for size, wanted in zip((*q.shape[:2], q.shape[3], *v.shape[:3]), expected, strict=True):
            self.graph.require_equal(size, wanted, "the queries, keys and values do not fit each other")
        self.scale = (function("rsqrt", q.shape[3]) if scale is None else term(scale)).to(self.type)
        self.shape = (*q.shape[:3], k.shape[2])
        products, mask = self.row_products(q, k), mask and context.broadcast(mask, self.shape)

        def score(*at: Term) -> Term:
            scaled = products[at] * self.scale + mask[at] if mask else products[at] * self.scale
            return where(at[3] <= at[2], scaled, -math.inf) if causal else scaled

        self.scores = self.define(self.shape, score)

    def define(self, shape: Shape, element: ElementFunction) -> Value:
        return self.graph.define(shape, element, self.type)

    def row_products(self, rows: Value, keys: Value) -> Value:
        """Every row of a query's head, times every row of its shared head."""

        def element(b: Term, h: Term, i: Term, j: Term) -> Term:
            return self.graph.reduce("sum", rows.shape[3:], lambda d: rows[b, h, i, d] * keys[b, h // self.group, j, d])

        return self.define(self.shape, element)

    def over_keys(self, weights: Value, rows: Value) -> ElementFunction:
        return lambda b, h, i, d: self.graph.reduce(
            "sum", self.shape[3:], lambda j: weights[b, h, i, j] * rows[b, h // self.group, j, d]
        )

    def over_queries(self, weights: Value, rows: Value) -> ElementFunction:
        def element(b: Term, h: Term, j: Term, d: Term) -> Term:
            def product(member: Term, i: Term) -> Term:
                head = h * self.group + member
                return weights[b, head, i, j] * rows[b, head, i, d]

            return self.graph.reduce("sum", (self.group, self.shape[2]), product)

        return element

    def along_rows(self, kind: str, length: Size, element: ElementFunction) -> Value:
        return self.define(self.shape[:3], lambda *at: self.graph.reduce(kind, [length], lambda j: element(*at, j)))


@lowers("_scaled_dot_product_flash_attention_for_cpu")
def _forward(context: Context, q: Value, k: Value, v: Value, *options: Any) -> tuple[Value, Value]:
    """A row that is wholly masked gives zeros. In any other, the greatest score adds 1 to the total."""
    attention = _Attention(context, q, k, v, *options)
    define, scores, rows, length = attention.define, attention.scores, q.shape[:3], k.shape[2]
    top = attention.along_rows("max", length, lambda *at: scores[at])
    shift = define(rows, lambda *at: where(top[at] == -math.inf, 0, top[at]))
    weights = define(scores.shape, lambda *at: function("exp", scores[at] - shift[at[:3]]))
    total = attention.along_rows("sum", length, lambda *at: weights[at])
    mixed = define((*rows, v.shape[3]), attention.over_keys(weights, v))
    return (
        context.graph.define(mixed.shape, lambda *at: mixed[at] / function("max", total[at[:3]], 1), q.type),
        define(rows, lambda *at: shift[at] + function("log", function("max", total[at], 1))),
    )


@lowers("_scaled_dot_product_flash_attention_for_cpu_backward")
def _backward(
    context: Context, gradient: Value, q: Value, k: Value, v: Value, result: Value, logarithm: Value, *options: Any
) -> tuple[Value, Value, Value]:
    attention = _Attention(context, q, k, v, *options)
    define, scores = attention.define, attention.scores
    weights = define(scores.shape, lambda *at: function("exp", scores[at] - logarithm[at[:3]]))
    pull = attention.row_products(gradient, v)
    mean = attention.along_rows("sum", v.shape[3], lambda *at: gradient[at] * result[at])
    slopes = define(scores.shape, lambda *at: weights[at] * (pull[at] - mean[at[:3]]) * attention.scale)
    return (
        context.graph.define(q.shape, attention.over_keys(slopes, k), q.type),
        context.graph.define(k.shape, attention.over_queries(slopes, q), k.type),
        context.graph.define(v.shape, attention.over_queries(weights, gradient), v.type),
    )
