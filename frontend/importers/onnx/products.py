"""Matrix products and Einsum."""

from __future__ import annotations

import functools
import operator

from akg.dsl.graph.builder import SourceError, Value
from akg.dsl.graph.movement import broadcast_to, convert, transpose
from akg.dsl.graph.sizes import Size
from akg.dsl.graph.terms import Term, term
from akg.dsl.ir.types import Type
from akg.dsl.sema.diagnostics import listed
from akg.dsl.sema.values import compute_type
from akg.importers.onnx.builder import Converter, OnnxBuilder
from akg.importers.onnx.tensors import Unsupported


def _matmul(graph: OnnxBuilder, a: Value, b: Value, type: Type | None = None) -> Value:
    message = f"{listed(a.shape)} cannot be multiplied by {listed(b.shape)}"
    if not a.rank or not b.rank:
        raise SourceError(message)
    graph.require_equal(a.shape[-1], b.shape[-min(2, b.rank)], message)
    batch = graph.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    return graph.call("@", a, b, shape=(*batch, *a.shape[-2:-1], *(b.shape[-1:] if b.rank > 1 else ())), type=type)


def _gemm(
    graph: OnnxBuilder,
    a: Value,
    b: Value,
    c: Value | None = None,
    *,
    alpha: float,
    beta: float,
    transA: int,
    transB: int,
) -> Value:
    if b.rank != 2 or (transA and a.rank != 2):
        raise Unsupported("only matrices are supported as B, and as A if it is transposed")
    type, c = a.type, c if beta else None
    a, b = (transpose(x, [1, 0]) if is_transposed else x for x, is_transposed in ((a, transA), (b, transB)))
    if alpha == 1 and c is None:
        return _matmul(graph, a, b)
    product = _matmul(graph, a, b, compute_type(type))
    bias = broadcast_to(c, product.shape) if c else None  # only the bias may stretch
    if not type.is_float:
        return _scaled_integers(graph, [(alpha, product), *([(beta, bias)] if bias else [])])
    product = product if alpha == 1 else graph.apply("*", alpha, product)
    if c is None:
        return convert(product, type)
    return graph.apply("+", product, c if beta == 1 else graph.apply("*", beta, c), type=type)


def _scaled_integers(graph: OnnxBuilder, parts: list[tuple[float, Value]]) -> Value:
    """The sum of each factor times its tensor. It is exact unless a factor is a fraction."""
    type = parts[0][1].type
    is_exact = all(factor.is_integer() for factor, _ in parts)
    factors = [term(int(factor)).to(type) if is_exact else term(factor).to(Type.F64) for factor, _ in parts]

    def total(*elements: Term) -> Term:
        return functools.reduce(Term.__add__, map(Term.__mul__, factors, elements))

    return graph.map(total, *(tensor for _, tensor in parts), type=type)


def _labels(subscripts: str, hidden: int) -> list[str]:
    """The axes behind an ellipsis, here a dot, are numbered from the last."""
    return [label for c in subscripts for label in ([str(n) for n in range(-hidden, 0)] if c == "." else [c])]


def _einsum(graph: OnnxBuilder, *operands: Value, equation: str) -> Value:
    left, arrow, right = equation.replace(" ", "").replace("...", ".").partition("->")
    right = right if arrow else "." + "".join(sorted(c for c in left if c.isalpha() and left.count(c) == 1))
    axes = [_labels(each, x.rank - len(each) + 1) for each, x in zip(left.split(","), operands, strict=False)]
    mismatch = SourceError(f"the equation {equation} does not fit {' and '.join(listed(x.shape) for x in operands)}")
    if left.count(",") + 1 != len(operands) or [len(labels) for labels in axes] != [x.rank for x in operands]:
        raise mismatch
    extents: dict[str, Size] = {}
    for labels, x in zip(axes, operands, strict=True):
        for label, size in zip(labels, x.shape, strict=True):
            graph.require_equal(size, x.shape[labels.index(label)], mismatch.cause)  # a diagonal does not broadcast
            (extents[label],) = graph.broadcast_shapes((extents.get(label, 1),), (size,))
    kept = _labels(right, sum(not label.isalpha() for label in extents))
    if len(set(kept) & set(extents)) < len(kept):
        raise mismatch
    summed = [label for label in extents if label not in kept]

    def product(*at: Term) -> Term:
        position = dict(zip(kept + summed, at, strict=True))
        factors = [
            x.broadcast_at([position[label] for label in labels]) for labels, x in zip(axes, operands, strict=True)
        ]
        return functools.reduce(operator.mul, factors)

    def element(*at: Term) -> Term:
        return graph.reduce("sum", [extents[label] for label in summed], lambda *inner: product(*at, *inner))

    return graph.define([extents[label] for label in kept], element, operands[0].type)


CONVERTERS: dict[str, Converter] = {"Einsum": _einsum, "Gemm": _gemm, "MatMul": _matmul}
