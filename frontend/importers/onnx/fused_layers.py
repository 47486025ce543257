"""The layers that ONNX Runtime's optimisers fuse, in the domain `com.microsoft`. We take them apart, and fuse anew."""

from __future__ import annotations

import functools
from typing import Any

from akg.dsl.graph.builder import Value
from akg.dsl.graph.movement import broadcast_to, convert, full, transpose
from akg.dsl.graph.terms import Term
from akg.dsl.ir.types import Type
from akg.dsl.sema.values import compute_type
from akg.importers.onnx import pointwise, products, windows
from akg.importers.onnx.builder import Converter, OnnxBuilder, widened
from akg.importers.onnx.normalization import rms_norm
from akg.importers.onnx.tensors import Unsupported

# The attributes of each activation that may be fused, in the order of `activation_params`, with their defaults.
_ACTIVATIONS: dict[str, dict[str, float]] = {
    "Clip": {"min": float("-inf"), "max": float("inf")},
    "HardSigmoid": {"alpha": 0.2, "beta": 0.5},
    "LeakyRelu": {"alpha": 0.01},
    "Relu": {},
    "Sigmoid": {},
    "Tanh": {},
}


def _total(graph: OnnxBuilder, x: Value, *others: Value | None) -> Value:
    """Unrounded, and with the shape of x."""
    terms = [broadcast_to(each, x.shape) and each for each in others if each]
    return functools.reduce(lambda total, each: graph.apply("+", total, each), terms, x)


def _gelu(approximation: str, graph: OnnxBuilder, x: Value, bias: Value | None = None) -> Value:
    return graph.apply("gelu", _total(graph, x, bias), approximation, type=x.type)


def _quick_gelu(graph: OnnxBuilder, x: Value, *, alpha: float = 1.702) -> Value:
    return graph.apply("*", x, graph.apply("sigmoid", graph.apply("*", alpha, x)), type=x.type)


def _layer_norm(graph: OnnxBuilder, x: Value, scale: Value, bias: Value | None, epsilon: float) -> Value:
    return graph.call(
        "layer_norm", widened(x), widened(scale), bias=bias and widened(bias), eps=epsilon, type=scale.type
    )


def _skip_norm(
    graph: OnnxBuilder,
    x: Value,
    skip: Value,
    scale: Value,
    shift: Value | None = None,
    bias: Value | None = None,
    *,
    epsilon: float = 1e-12,
) -> list[Value | None]:
    """The second and third outputs are statistics for training."""
    total = _total(graph, x, skip, bias)
    return [_layer_norm(graph, total, scale, shift, epsilon), None, None, convert(total, x.type)]


def _rms_norm(
    graph: OnnxBuilder, x: Value, scale: Value, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> Value:
    return rms_norm(graph, x, scale, axis=axis, epsilon=epsilon, stash_type=stash_type)


def _skip_rms_norm(
    graph: OnnxBuilder, x: Value, skip: Value, scale: Value, bias: Value | None = None, *, epsilon: float = 1e-12
) -> list[Value | None]:
    total = _total(graph, x, skip, bias)
    return [_rms_norm(graph, total, scale, epsilon=epsilon), None, None, convert(total, x.type)]


def _embed(
    graph: OnnxBuilder,
    tokens: Value,
    segments: Value | None,
    word_table: Value,
    position_table: Value,
    segment_table: Value | None,
    scale: Value,
    shift: Value,
    mask: Value | None = None,
    positions: Value | None = None,
    *,
    epsilon: float = 1e-12,
    mask_index_type: int = 1,
) -> list[Value]:
    (batch, length), width = tokens.shape, word_table.shape[1]
    segments, positions, mask = (each and broadcast_to(each, tokens.shape) for each in (segments, positions, mask))
    if not positions:
        graph.require(length <= position_table.shape[0], f"there are only {position_table.shape[0]} positions")

    def element(b: Term, s: Term, d: Term) -> Term:
        total = word_table[tokens[b, s], d] + position_table[positions[b, s] if positions else s, d]
        return total + segment_table[segments[b, s], d] if segments and segment_table else total

    total = graph.define([batch, length, width], element, compute_type(word_table.type))
    lengths = full(graph, [batch], 0, Type.I32)
    if mask:
        lengths = graph.define(
            [batch], lambda b: graph.reduce("sum", [length], lambda s: (mask[b, s] == 1).to(Type.I32))
        )
    return [_layer_norm(graph, total, scale, shift, epsilon), lengths, convert(total, scale.type)]


def _fused_matmul(
    graph: OnnxBuilder,
    a: Value,
    b: Value,
    *,
    alpha: float = 1,
    transA: int = 0,
    transB: int = 0,
    transBatchA: int = 0,
    transBatchB: int = 0,
) -> Value:
    def arranged(x: Value, is_transposed: int, has_rows_first: int) -> Value:
        order = [*range(1, x.rank - 1), 0, x.rank - 1] if has_rows_first else list(range(x.rank))
        return transpose(x, order[:-2] + order[-2:][::-1] if is_transposed else order)

    operands = arranged(a, transA, transBatchA), arranged(b, transB, transBatchB)
    product = products.CONVERTERS["MatMul"](graph, *operands, compute_type(a.type))
    return convert(product, a.type) if alpha == 1 else graph.apply("*", product, alpha, type=a.type)


def _activated(graph: OnnxBuilder, x: Value, activation: str, numbers: list[float | None]) -> Any:
    if not activation:
        return x
    if activation not in _ACTIVATIONS:
        raise Unsupported(f"the activation {activation} is not supported")
    given = {name: n for name, n in zip(_ACTIVATIONS[activation], numbers, strict=False) if n is not None}
    return pointwise.CONVERTERS[activation](graph, x, **(_ACTIVATIONS[activation] | given))


def _fused_gemm(
    graph: OnnxBuilder,
    *operands: Value,
    activation: str = "",
    activation_alpha: float | None = None,
    activation_beta: float | None = None,
    **attributes: Any,
) -> Any:
    y = products.CONVERTERS["Gemm"](
        graph, *operands, **{"alpha": 1.0, "beta": 1.0, "transA": 0, "transB": 0} | attributes
    )
    return _activated(graph, y, activation, [activation_alpha, activation_beta])


def _fused_conv(
    graph: OnnxBuilder,
    x: Value,
    weight: Value,
    bias: Value | None = None,
    residual: Value | None = None,
    *,
    activation: str = "",
    activation_params: list[float | None] | None = None,
    group: int = 1,
    **layout: Any,
) -> Any:
    y = windows.CONVERTERS["Conv"](graph, x, weight, bias, group=group, **layout)
    return _activated(graph, convert(_total(graph, y, residual), x.type), activation, activation_params or [])


_CONVERTERS: dict[str, Converter] = {
    "BiasGelu": functools.partial(_gelu, "none"),
    "EmbedLayerNormalization": _embed,
    "FastGelu": functools.partial(_gelu, "tanh"),
    "FusedConv": _fused_conv,
    "FusedGemm": _fused_gemm,
    "FusedMatMul": _fused_matmul,
    "Gelu": functools.partial(_gelu, "none"),
    "QuickGelu": _quick_gelu,
    "SimplifiedLayerNormalization": _rms_norm,
    "SkipLayerNormalization": _skip_norm,
    "SkipSimplifiedLayerNormalization": _skip_rms_norm,
}
CONVERTERS = {f"com.microsoft.{name}": converter for name, converter in _CONVERTERS.items()}
