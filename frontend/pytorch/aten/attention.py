"""Scaled dot-product attention and its gradients. Several query heads may share one head of keys and values."""

from __future__ import annotations

from typing import Any

from akg.pytorch.aten.reductions import reduction
from akg.pytorch.aten.table import lowers
from akg.pytorch.sizes import Shape, Unsupported, order_of, shifted, spell
from akg.pytorch.writer import Element, Value, Writer, literal


class _Attention:
    def __init__(self, writer: Writer, q: Value, k: Value, dropout: float, causal: bool, mask: Any, scale: Any) -> None:
        if dropout:
            raise Unsupported("it has dropout")
        if q.shape[1] != k.shape[1] and not isinstance(q.shape[1] + k.shape[1], int):
            raise Unsupported("its number of heads is symbolic")
        self.writer, self.dtype = writer, q.dtype
        self.group = 1 if q.shape[1] == k.shape[1] else q.shape[1] // k.shape[1]
        self.scale = f"rsqrt({spell(q.shape[3])})" if scale is None else literal(scale)
        self.shape = (*q.shape[:3], k.shape[2])
        products = self.row_products("products", q, k)

        def score(b: str, h: str, i: str, j: str) -> str:
            text = f"{products.at(b, h, i, j)} * {self.scale}"
            text += f" + {writer.broadcast(mask, (b, h, i, j), self.shape)}" if mask else ""
            return f"{text} if {j} <= {i} else -inf" if causal else text

        self.scores = self.define("scores", self.shape, score)

    def define(self, role: str, shape: Shape, element: Element, like: Any = None) -> Value:
        order, dtype = (None, self.dtype) if like is None else (order_of(like), like.dtype)
        return self.writer.define(element, order, role, shape, dtype)

    def shared(self, head: str) -> str:
        return head if self.group == 1 else f"{head} // {self.group}"

    def row_products(self, role: str, rows: Value, keys: Value) -> Value:
        """Every row of a query's head, times every row of its shared head."""

        def element(b: str, h: str, i: str, j: str) -> str:
            return reduction(
                "sum", lambda d: f"{rows.at(b, h, i, d)} * {keys.at(b, self.shared(h), j, d)}", rows.shape[3:]
            )

        return self.define(role, self.shape, element)

    def over_keys(self, weights: Value, rows: Value) -> Element:
        return lambda b, h, i, d: reduction(
            "sum", lambda j: f"{weights.at(b, h, i, j)} * {rows.at(b, self.shared(h), j, d)}", self.shape[3:]
        )

    def over_queries(self, weights: Value, rows: Value) -> Element:
        def element(b: str, h: str, j: str, d: str) -> str:
            def term(member: str, i: str) -> str:
                head = h if member == "0" else f"{shifted(h, 0, self.group)} + {member}"
                return f"{weights.at(b, head, i, j)} * {rows.at(b, head, i, d)}"

            return reduction("sum", term, (self.group, self.shape[2]))

        return element

    def along_rows(self, role: str, kind: str, term: Element, length: Any) -> Value:
        return self.define(role, self.shape[:3], lambda *at: reduction(kind, lambda j: term(*at, j), (length,)))


@lowers("_scaled_dot_product_flash_attention_for_cpu")
def _forward(writer: Writer, q: Value, k: Value, v: Value, *options: Any) -> tuple[Value, Value]:
    """A row that is wholly masked gives zeros. In any other, the greatest score adds 1 to the total."""
    attention = _Attention(writer, q, k, *options)
    define, scores, rows, length = attention.define, attention.scores, q.shape[:3], k.shape[2]
    top = attention.along_rows("top", "max", scores.at, length)
    shift = define("shift", rows, lambda *at: f"0 if {top.at(*at)} == -inf else {top.at(*at)}")
    weights = define("weights", scores.shape, lambda *at: f"exp({scores.at(*at)} - {shift.at(*at[:3])})")
    total = attention.along_rows("total", "sum", weights.at, length)
    mixed = define("mixed", shape := (*rows, v.shape[3]), attention.over_keys(weights, v))
    result, logarithm = writer.example
    return (
        define("", shape, lambda *at: f"{mixed.at(*at)} / max({total.at(*at[:3])}, 1)", result),
        define("logsumexp", rows, lambda *at: f"{shift.at(*at)} + log(max({total.at(*at)}, 1))", logarithm),
    )


@lowers("_scaled_dot_product_flash_attention_for_cpu_backward")
def _backward(
    writer: Writer, gradient: Value, q: Value, k: Value, v: Value, result: Value, logarithm: Value, *options: Any
) -> tuple[Value, Value, Value]:
    attention = _Attention(writer, q, k, *options)
    define, scores = attention.define, attention.scores
    weights = define("weights", scores.shape, lambda *at: f"exp({scores.at(*at)} - {logarithm.at(*at[:3])})")
    pull = attention.row_products("pull", gradient, v)
    mean = attention.along_rows("mean", "sum", lambda *at: f"{gradient.at(*at)} * {result.at(*at)}", v.shape[3])
    slopes = define(
        "slopes",
        scores.shape,
        lambda *at: f"{weights.at(*at)} * ({pull.at(*at)} - {mean.at(*at[:3])}) * {attention.scale}",
    )
    return (
        define("q", q.shape, attention.over_keys(slopes, k), writer.example[0]),
        define("k", k.shape, attention.over_queries(slopes, q), writer.example[1]),
        define("v", v.shape, attention.over_queries(weights, gradient), writer.example[2]),
    )
