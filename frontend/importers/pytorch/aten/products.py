"""Matrix products and convolutions."""

from __future__ import annotations

from typing import Any

from akg.dsl.graph.builder import Value
from akg.dsl.graph.terms import Term, term
from akg.dsl.ir.types import Type
from akg.importers.pytorch.aten.table import lowers
from akg.importers.pytorch.context import Context, compute_type
from akg.importers.pytorch.sizes import Unsupported


@lowers("mm bmm mv dot")
def _multiply(context: Context, left: Value, right: Value, type: Type | None = None) -> Value:
    inner = right.shape[-2] if right.rank > 1 else right.shape[0]
    context.graph.require_equal(left.shape[-1], inner, "the inner dimensions of the product differ")
    return context.graph.call("@", left, right, shape=context.shape, type=type or context.type)


@lowers("addmm baddbmm")
def _multiply_add(context: Context, x: Value, left: Value, right: Value, beta: Any, alpha: Any) -> Value:
    """Where `beta` is 0, x is not read, so its NaNs do not spread."""
    wide = compute_type(context.type)
    product, x = _multiply(context, left, right, wide), context.broadcast(x, context.shape)

    def scaled(factor: Any, element: Term) -> Term:
        return element if _is(factor, 1) else term(factor).to(wide) * element

    def formula(product: Term, x: Term) -> Term:
        return scaled(alpha, product) if _is(beta, 0) else scaled(alpha, product) + scaled(beta, x)

    return context.graph.map(formula, product, x, type=context.type)


def _is(number: Any, value: int) -> bool:
    return isinstance(number, int | float) and number == value


@lowers("convolution")
def _convolve(context: Context, x: Value, weight: Value, bias: Value | None, *options: Any) -> Value:
    *lists, groups = options
    transposed = lists.pop(3)
    stride, padding, dilation, extra = (list(each) * (x.rank - 2 if len(each) == 1 else 1) for each in lists)
    if not x.type.is_float or not all(isinstance(n, int) for n in (groups, *stride, *padding, *dilation, *extra)):
        raise Unsupported("it convolves integers, or has a symbolic stride or padding")
    named = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
    if transposed:
        named["output_padding"] = extra
    callee = f"conv{'_transpose' if transposed else ''}{x.rank - 2}d"
    return context.graph.call(callee, x, weight, *([bias] if bias else []), shape=context.shape, **named)
