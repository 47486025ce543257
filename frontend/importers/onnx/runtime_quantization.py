"""The quantised operators of the domain `com.microsoft`, which ONNX Runtime's quantisers write."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from akg.dsl.graph.builder import SourceError, Value
from akg.dsl.graph.movement import concatenate, convert, full, narrow, replaced, reshape, transpose
from akg.dsl.graph.terms import Term, TermLike, function
from akg.dsl.ir.types import Type
from akg.importers.onnx import pooling, quantization, recurrent, reductions
from akg.importers.onnx.builder import Converter, OnnxBuilder, axis_in, widened
from akg.importers.onnx.indexing import from_start
from akg.importers.onnx.quantization import (
    dequantize,
    dynamic_quantize,
    for_matrix,
    matmul_integer,
    quantize,
    requantize,
)
from akg.importers.onnx.tensors import Unsupported

_ROUNDS_ACTIVATIONS = 4  # the `accuracy_level` by which a model asks for products on 8-bit activations


def _matmul_n_bits(
    graph: OnnxBuilder,
    a: Value,
    packed: Value,
    scales: Value,
    zero_points: Value | None = None,
    group_indices: Value | None = None,
    bias: Value | None = None,
    *,
    K: int,
    N: int,
    block_size: int,
    bits: int = 4,
    accuracy_level: int = 0,
    weight_prepacked: int = 0,
) -> Value:
    if group_indices or weight_prepacked or bits not in (2, 4, 8):
        raise Unsupported("only 2, 4 or 8 bits are supported, without g_idx and not prepacked")
    if block_size < 16 or block_size.bit_count() != 1:
        raise SourceError(f"its block_size must be a power of 2 from 16 on, not {block_size}")
    graph.require_equal(a.shape[-1], K, f"its input must have K = {K} columns")
    shape = N, -(-K // block_size)
    if zero_points is None:
        zero_points = full(graph, shape, 1 << bits - 1, Type.U8)
    elif zero_points.type is Type.U8:
        size = -(-shape[1] * bits // 8)
        fields = graph.call("unpack_bits", reshape(zero_points, (N, size)), bits, shape=(N, size * 8 // bits))
        zero_points = narrow(fields, 1, 0, shape[1])
    parts = reshape(packed, (*shape, block_size * bits // 8)), widened(reshape(scales, shape))
    weight = graph.call(
        "dequantize_blocks", *parts, reshape(zero_points, shape), bits, shape=(N, shape[1] * block_size), type=Type.F32
    )
    x = graph.call("round_blocks", a, block_size, type=Type.F32) if accuracy_level == _ROUNDS_ACTIVATIONS else a
    result = (*a.shape[:-1], N)
    return convert(
        graph.call("linear", widened(x), narrow(weight, 1, 0, K), bias=bias and widened(bias), shape=result), a.type
    )


def _matmul_integer_to_float(
    graph: OnnxBuilder,
    a: Value,
    b: Value,
    a_scale: Value,
    b_scale: Value,
    a_zero_point: Value | None = None,
    b_zero_point: Value | None = None,
    bias: Value | None = None,
) -> Value:
    sums = matmul_integer(graph, a, b, a_zero_point, b_zero_point)
    scales = for_matrix(graph, a_scale, a, -2), for_matrix(graph, b_scale, b, -1)
    return graph.map(lambda total, p, q, c: total * (p * q) + c, sums, *scales, bias or 0, type=a_scale.type)


def _dynamic_quantize_matmul(
    graph: OnnxBuilder, a: Value, b: Value, b_scale: Value, b_zero_point: Value | None = None, bias: Value | None = None
) -> Value:
    q, scale, zero_point = dynamic_quantize(graph, a)
    return _matmul_integer_to_float(graph, q, b, scale, b_scale, zero_point, b_zero_point, bias)


def _gemm(
    graph: OnnxBuilder,
    a: Value,
    a_scale: Value,
    a_zero_point: Value,
    b: Value,
    b_scale: Value,
    b_zero_point: Value,
    bias: Value | None = None,
    y_scale: Value | None = None,
    y_zero_point: Value | None = None,
    *,
    alpha: float = 1,
    transA: int = 0,
    transB: int = 0,
) -> Value:
    a, b = (transpose(x, [1, 0]) if is_transposed else x for x, is_transposed in ((a, transA), (b, transB)))
    sums = matmul_integer(graph, a, b, a_zero_point, b_zero_point)
    sums = graph.call_elementwise("+", sums, bias) if bias else sums
    scales = graph.map(lambda scale: scale * alpha, reshape(a_scale, ())), for_matrix(graph, b_scale, b, -1)
    if y_scale and y_zero_point:
        return requantize(graph, sums, scales, y_scale, y_zero_point)
    return graph.map(lambda total, p, q: total * (p * q), sums, *scales, type=Type.F32)


def _dynamic_quantize_lstm(
    graph: OnnxBuilder, x: Value, *operands: Any, direction: str = "forward", **attributes: Any
) -> Any:
    """The LSTM of the dequantised weights. Unlike ONNX Runtime, it does not round the input and the state to 8 bits."""
    if len(operands) != 11:
        raise SourceError("it needs a scale and a zero point for each of its two weights")

    def dequantised(q: Value, scale: Value, zero_point: Value) -> Value:
        if q.rank != 3:
            raise SourceError("its weights must have rank 3")
        # There is one for each direction, or for each of its columns.
        parts = [reshape(each, (q.shape[0], 1, math.prod(each.shape[1:]))) for each in (scale, zero_point)]
        return transpose(graph.call_elementwise("dequantize", q, *parts, type=x.type), [0, 2, 1])

    weights = dequantised(operands[0], *operands[7:9]), dequantised(operands[1], *operands[9:])
    graph.kind = "LSTM"
    return recurrent.CONVERTERS["LSTM"](graph, x, *weights, *operands[2:7], direction=direction, **attributes)


def _gather_block_quantized(
    graph: OnnxBuilder,
    codes: Value,
    index: Value,
    scales: Value,
    zero_points: Value | None = None,
    *,
    gather_axis: int = 0,
    quantize_axis: int = 1,
    block_size: int = 128,
    bits: int = 4,
    has_nibbles: int = 0,
) -> Value:
    """With `has_nibbles`, the file's tensors had a 4-bit type. Otherwise their bytes are packed along the last axis."""
    if bits not in (2, 4, 8) or block_size < 1:
        raise SourceError("it needs 2, 4 or 8 bits and a positive block_size")
    per_byte = 1 if has_nibbles else 8 // bits
    shape = (*codes.shape[:-1], codes.shape[-1] * per_byte)
    axis, blocked = axis_in(codes.rank, gather_axis), axis_in(codes.rank, quantize_axis)
    blocks = replaced(shape, blocked, (shape[blocked] + block_size - 1) // block_size)
    zero_shape = (*blocks[:-1], (blocks[-1] + per_byte - 1) // per_byte)
    if scales.shape != blocks or (zero_points and zero_points.shape != zero_shape):
        raise SourceError(f"it needs a scale, and perhaps a zero point, for each block of {block_size} elements")
    positions, end = from_start(graph, index, shape[axis]), axis + index.rank

    def field(packed: Value, at: Sequence[Term]) -> Term:
        if per_byte == 1:
            return packed[at].to(Type.I32)
        byte = packed[(*at[:-1], at[-1] // per_byte)].to(Type.I32)
        return function("shr", byte, (at[-1] % per_byte * bits).to(Type.I32)) & (1 << bits) - 1

    def element(*at: Term) -> Term:
        source = (*at[:axis], positions[at[axis:end]], *at[end:])
        block = replaced(source, blocked, source[blocked] // block_size)
        zero: TermLike = field(zero_points, block) if zero_points else 0 if has_nibbles else 1 << bits - 1
        return (field(codes, source) - zero).to(scales.type) * scales[block]

    return graph.define(replaced(shape, axis, *index.shape), element, scales.type)


def _in_either_layout(convert_node: Converter, **defaults: Any) -> Converter:
    """An operator on images whose first input and result may have their channels last."""

    def converter(graph: OnnxBuilder, x: Value, *operands: Any, **attributes: Any) -> Any:
        attributes = defaults | attributes
        if not attributes.pop("channels_last", 0):
            return convert_node(graph, x, *operands, **attributes)
        y = convert_node(graph, transpose(x, [0, x.rank - 1, *range(1, x.rank - 1)]), *operands, **attributes)
        return transpose(y[0] if isinstance(y, list) else y, [0, *range(2, x.rank), 1])

    return converter


def _between_pairs(convert_node: Converter, count: int = 1, **defaults: Any) -> Converter:
    """A float operator whose `count` inputs, and then its result, each come with a scale and a zero point."""

    def converter(graph: OnnxBuilder, *operands: Any, **attributes: Any) -> Value:
        inputs = [dequantize(graph, *operands[3 * n : 3 * n + 3]) for n in range(count)]
        scale, *zero_point = operands[3 * count :]
        result = convert_node(graph, *inputs, **defaults | attributes)
        return quantize(graph, result, scale, zero_point[0] if zero_point else full(graph, (), 0, operands[0].type))

    return converter


def _softmax(graph: OnnxBuilder, x: Value, *, opset: int, axis: int = -1) -> Value:
    """Before opset 13, it runs over all the dimensions from the axis on."""
    axis = axis_in(x.rank, axis)
    rows = reshape(x, (*x.shape[:axis], math.prod(x.shape[axis:]))) if opset < 13 else x
    return reshape(graph.call("softmax", rows, axis), x.shape)


def _concat(graph: OnnxBuilder, scale: Value, zero_point: Value, *operands: Value, axis: int) -> Value:
    parts = [dequantize(graph, *operands[n : n + 3]) for n in range(0, len(operands), 3)]
    return quantize(graph, concatenate(parts, axis_in(parts[0].rank, axis)), scale, zero_point)


def _elementwise(callee: str) -> Converter:
    return lambda graph, *operands, **attributes: graph.call_elementwise(callee, *operands, *attributes.values())


_BY_NAME: dict[str, Converter] = {
    "DequantizeLinear": dequantize,
    "DynamicQuantizeLSTM": _dynamic_quantize_lstm,
    "DynamicQuantizeMatMul": _dynamic_quantize_matmul,
    "GatherBlockQuantized": _gather_block_quantized,
    "MatMulIntegerToFloat": _matmul_integer_to_float,
    "MatMulNBits": _matmul_n_bits,
    "NhwcMaxPool": _in_either_layout(pooling.CONVERTERS["MaxPool"], channels_last=1),
    "QGemm": _gemm,
    "QLinearAdd": _between_pairs(_elementwise("+"), 2),
    "QLinearAveragePool": _in_either_layout(_between_pairs(pooling.CONVERTERS["AveragePool"], count_include_pad=0)),
    "QLinearConcat": _concat,
    "QLinearConv": _in_either_layout(quantization.CONVERTERS["QLinearConv"], group=1),
    "QLinearGlobalAveragePool": _in_either_layout(_between_pairs(reductions.CONVERTERS["GlobalAveragePool"])),
    "QLinearLeakyRelu": _between_pairs(_elementwise("leaky_relu"), alpha=0.01),
    "QLinearMul": _between_pairs(_elementwise("*"), 2),
    "QLinearSigmoid": _between_pairs(_elementwise("sigmoid")),
    "QLinearSoftmax": _between_pairs(_softmax),
    "QuantizeLinear": quantize,
}
CONVERTERS = {f"com.microsoft.{name}": converter for name, converter in _BY_NAME.items()}
