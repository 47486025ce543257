"""ONNX's quantised operators, as their formulas. The optimiser finds the integer products in them."""

from __future__ import annotations

from typing import Any

from akg.dsl.graph.builder import SourceError, Value
from akg.dsl.graph.movement import broadcast_to, convert, full, replaced, reshape
from akg.dsl.graph.terms import function
from akg.dsl.ir.types import Type
from akg.dsl.sema.diagnostics import listed
from akg.importers.onnx import products, windows
from akg.importers.onnx.builder import Converter, Known, OnnxBuilder, axis_in
from akg.importers.onnx.tensors import type_of

# Products on weights within these take fewer instructions or bytes: 4 bits, and the 7 bits of a "reduced range".
_NARROW_RANGES = ((0, 15), (-8, 7), (-64, 64), (0, 127))


def _within_range(graph: OnnxBuilder, q: Value) -> Value:
    """Stored weights are clamped to a narrow range that holds them all, which tells the optimiser of that range."""
    if not (isinstance(q, Known) and q.type.bytes == 1 and q.rank > 1 and q.data.size):
        return q
    lowest, highest = q.data.min(), q.data.max()
    for low, high in _NARROW_RANGES:
        if q.type.lowest <= low <= lowest and highest <= high:
            return graph.map(lambda code, low, high: function("min", function("max", code, low), high), q, low, high)
    return q


def _spread(graph: OnnxBuilder, parameter: Value, x: Value, axis: int, block_size: int = 0) -> Value:
    """A scale or a zero point in a shape that broadcasts to x: one in all, one for each position, or for each block."""
    if all(size == 1 for size in parameter.shape):
        return reshape(parameter, ())
    axis = axis_in(x.rank, axis)
    wanted = replaced(x.shape, axis, (x.shape[axis] + block_size - 1) // block_size) if block_size > 0 else None
    wanted = wanted or (x.shape[axis],)
    message = f"a scale or zero point must have the shape {listed(wanted)}, not {listed(parameter.shape)}"
    if parameter.rank != len(wanted):
        raise SourceError(message)
    for size, other in zip(parameter.shape, wanted, strict=True):
        graph.require_equal(size, other, message)
    if isinstance(parameter, Known) and parameter.type.is_integer and parameter.data.size:
        if parameter.data.min() == parameter.data.max():  # symmetric weights then need no correction at run time
            return graph.known(parameter.data.min(), parameter.type)
    if block_size > 0:
        return graph.view(x.shape, lambda *at: parameter[replaced(at, axis, at[axis] // block_size)], parameter.type)
    return reshape(parameter, (*parameter.shape, *[1] * (x.rank - 1 - axis)))


def _zero_or(graph: OnnxBuilder, zero_point: Value | None, type: Type) -> Value:
    return zero_point or full(graph, (), 0, type)


def quantize(
    graph: OnnxBuilder,
    x: Value,
    scale: Value,
    zero_point: Value | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,
) -> Value:
    zero_point = _zero_or(graph, zero_point, type_of(output_dtype) if output_dtype else Type.U8)
    if output_dtype and type_of(output_dtype) is not zero_point.type:
        raise SourceError(f"its zero point must be {type_of(output_dtype)}, not {zero_point.type}")
    scale, zero_point = (_spread(graph, each, x, axis, block_size) for each in (scale, zero_point))
    type = type_of(precision) if precision else scale.type if scale.type.is_float else Type.F32
    x, scale = convert(x, type), convert(scale, type)
    if type.is_half:  # the quotient is rounded to a half float before it is rounded to a whole number
        x, scale = graph.call_elementwise("/", x, scale), full(graph, (), 1, type)
    return graph.call("quantize", x, scale, zero_point, type=zero_point.type)


def dequantize(
    graph: OnnxBuilder,
    q: Value,
    scale: Value,
    zero_point: Value | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Value:
    type = type_of(output_dtype) if output_dtype else scale.type
    scale, zero_point = (_spread(graph, x, q, axis, block_size) for x in (scale, _zero_or(graph, zero_point, q.type)))
    return graph.call("dequantize", _within_range(graph, q), convert(scale, type), zero_point, type=type)


def dynamic_quantize(graph: OnnxBuilder, x: Value) -> list[Value]:
    return graph.call_for([(Type.U8, x.shape), (Type.F32, ()), (Type.U8, ())], "quantize_dynamic", x)


def for_matrix(graph: OnnxBuilder, parameter: Value, matrix: Value, axis: int) -> Value:
    """A scale or a zero point for each row or column of a matrix, or of a batch of them."""
    if parameter.rank <= 1:
        return _spread(graph, parameter, matrix, axis)
    return broadcast_to(parameter, replaced(matrix.shape, matrix.rank - 3 - axis, 1))


def _centred(graph: OnnxBuilder, q: Value, zero_point: Value) -> Value:
    q = _within_range(graph, q)
    return graph.map(lambda code, zero: code.to(Type.I32) - zero.to(Type.I32), q, zero_point, type=Type.I32)


def matmul_integer(
    graph: OnnxBuilder, a: Value, b: Value, a_zero_point: Value | None = None, b_zero_point: Value | None = None
) -> Value:
    a = _centred(graph, a, for_matrix(graph, _zero_or(graph, a_zero_point, a.type), a, -2))
    b = _centred(graph, b, for_matrix(graph, _zero_or(graph, b_zero_point, b.type), b, -1))
    product: Value = products.CONVERTERS["MatMul"](graph, a, b)
    return product


def _conv_integer(
    graph: OnnxBuilder,
    x: Value,
    weight: Value,
    x_zero_point: Value | None = None,
    weight_zero_point: Value | None = None,
    **attributes: Any,
) -> Value:
    x_zero_point = reshape(_zero_or(graph, x_zero_point, x.type), ())
    weight_zero_point = _spread(graph, _zero_or(graph, weight_zero_point, weight.type), weight, 0)
    if x.rank != 4:  # an f64 holds every such sum exactly
        pairs = (x, x_zero_point), (weight, weight_zero_point)
        operands = [convert(_centred(graph, *pair), Type.F64) for pair in pairs]
        return convert(convert(windows.CONVERTERS["Conv"](graph, *operands, **attributes), Type.I64), Type.I32)
    group, _ = attributes.pop("group"), attributes.pop("kernel_shape", None)
    window = windows.convolution_window(graph, x, weight.shape[2:], **attributes)
    zero_points = x_zero_point, reshape(broadcast_to(weight_zero_point, (weight.shape[0], 1, 1, 1)), weight.shape[:1])
    shape = (x.shape[0], weight.shape[0], *window.image)
    weight = _within_range(graph, weight)
    return graph.call(
        "conv2d_integer", x, weight, *zero_points, groups=group, shape=shape, type=Type.I32, **window.arguments
    )


def requantize(
    graph: OnnxBuilder, sums: Value, scales: tuple[Value, Value], y_scale: Value, y_zero_point: Value
) -> Value:
    """`scales` are those of the two operands, in shapes that broadcast to the sums."""
    multiplier = graph.map(lambda a, b, y: a * b / y, *scales, reshape(y_scale, ()), type=Type.F32)
    return graph.call("requantize", sums, multiplier, reshape(y_zero_point, ()), type=y_zero_point.type)


def _qlinear_matmul(graph: OnnxBuilder, *operands: Value) -> Value:
    a, a_scale, a_zero_point, b, b_scale, b_zero_point, y_scale, y_zero_point = operands
    scales = for_matrix(graph, a_scale, a, -2), for_matrix(graph, b_scale, b, -1)
    return requantize(graph, matmul_integer(graph, a, b, a_zero_point, b_zero_point), scales, y_scale, y_zero_point)


def _qlinear_conv(graph: OnnxBuilder, *operands: Value, **attributes: Any) -> Value:
    x, x_scale, x_zero_point, weight, weight_scale, weight_zero_point, y_scale, y_zero_point, *bias = operands
    sums = _conv_integer(graph, x, weight, x_zero_point, weight_zero_point, **attributes)
    if bias:
        sums = graph.call_elementwise("+", sums, _spread(graph, bias[0], sums, 1))
    scales = reshape(x_scale, ()), _spread(graph, weight_scale, sums, 1)
    return requantize(graph, sums, scales, y_scale, y_zero_point)


CONVERTERS: dict[str, Converter] = {
    "ConvInteger": _conv_integer,
    "DequantizeLinear": dequantize,
    "DynamicQuantizeLinear": dynamic_quantize,
    "MatMulInteger": matmul_integer,
    "QLinearConv": _qlinear_conv,
    "QLinearMatMul": _qlinear_matmul,
    "QuantizeLinear": quantize,
}
