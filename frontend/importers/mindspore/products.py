"""Matrix products and convolution."""

from __future__ import annotations

from akg.dsl.graph.builder import Value
from akg.dsl.graph.movement import pad
from akg.dsl.graph.terms import Term
from akg.dsl.ir.types import Type
from akg.dsl.sema.numbers import widened
from akg.dsl.sema.values import compute_type
from akg.importers.mindspore import layouts
from akg.importers.mindspore.calls import Call, Primitive
from akg.importers.mindspore.schema import Malformed
from akg.importers.mindspore.values import common_shape, convert, elementwise, shape_of


def _matmul(call: Call) -> Value:
    """Version 2 may pass the two flags as the last operands."""
    call.expect(2, 5)
    graph, has_bias = call.graph, len(call.operands) % 2
    if call.flag("pack_b"):
        raise Malformed("pack_b", "packed weights are not supported")
    a, b = _factor(call, 0), _factor(call, 1)
    transposes_a, transposes_b = call.flag("transpose_a", 2 + has_bias), call.flag("transpose_b", 3 + has_bias)
    rows, depth_of_a = shape_of(a)[-2:][:: -1 if transposes_a else 1]
    depth_of_b, columns = shape_of(b)[-2:][:: -1 if transposes_b else 1]
    depth = min(depths := (depth_of_a, depth_of_b))  # a FRACTAL_NZ factor may be padded beyond it
    if any(own > depth and not operand.is_fractal for own, operand in zip(depths, call.operands, strict=False)):
        raise Malformed("shape", f"the inner dimensions are {depth_of_a} and {depth_of_b}")

    def element(*at: Term) -> Term:
        *batch, i, j = at

        def product(k: Term) -> Term:
            left = a.broadcast_at([*batch, k, i] if transposes_a else [*batch, i, k])
            return left * b.broadcast_at([*batch, j, k] if transposes_b else [*batch, k, j])

        return graph.reduce("sum", [depth], product)

    shape, type = (*common_shape(graph, shape_of(a)[:-2], shape_of(b)[:-2]), rows, columns), _product_type(call)
    y = graph.define(shape, element, compute_type(type) if has_bias else call.result_type(type))
    if not call.output.is_fractal and any(operand.is_fractal for operand in call.operands):
        y = layouts.crop(y, call.output.shape)
    if has_bias:
        y = elementwise("+", y, convert(call.loose(2), type), type=call.result_type(type))
    return layouts.to_fractal(y) if call.output.is_fractal else y


def _factor(call: Call, position: int) -> Value:
    x = call.operand(position, rank=2)
    return layouts.to_plain(x) if call.operands[position].is_fractal else x


def _product_type(call: Call) -> Type:
    left, right = (operand.type for operand in call.operands[:2])
    if left is not right:
        raise Malformed("data_type", f"the factors are {left} and {right}")
    return widened(left)


def _convolve(call: Call) -> Value:
    """Images are NHWC and weights OHWI, whatever `format` says."""
    call.expect(2)
    graph, x, weight = call.graph, call.operand(0), call.operand(1)
    if x.rank != 4 or weight.rank != 4 or x.shape[3] != weight.shape[3]:
        raise Malformed("shape", f"{list(x.shape)} and {list(weight.shape)} are not NHWC and OHWI with one group")
    if len(margins := call.integers("pad_list")) != 4 or min(margins) < 0:
        raise Malformed("pad_list", f"{margins} is not four margins")
    strides, dilations = _steps(call, "stride"), _steps(call, "dilation")
    top, bottom, left, right = margins
    x = pad(x, [(0, 0), (top, bottom), (left, right), (0, 0)])
    sizes = [
        (size - (window - 1) * dilation - 1) // stride + 1
        for size, window, stride, dilation in zip(x.shape[1:3], weight.shape[1:3], strides, dilations, strict=True)
    ]
    if (shape := (x.shape[0], *sizes, weight.shape[0])) != call.output.shape:
        raise Malformed("shape", f"the result is {list(shape)}, not {list(call.output.shape)}")

    def element(image: Term, row: Term, column: Term, feature: Term) -> Term:
        def product(down: Term, across: Term, channel: Term) -> Term:
            pixel = row * strides[0] + down * dilations[0], column * strides[1] + across * dilations[1]
            return x[image, *pixel, channel] * weight[feature, down, across, channel]

        return graph.reduce("sum", weight.shape[1:], product)

    return graph.define(shape, element, call.result_type(_product_type(call)))


def _steps(call: Call, name: str) -> list[int]:
    if len(pair := call.integers(name)[-2:]) != 2 or min(pair) < 1:
        raise Malformed(name, f"{pair} is not two positive steps")
    return pair


PRIMITIVES: dict[str, Primitive] = {"MatMul": _matmul, "BatchMatMul": _matmul, "Conv2D": _convolve}
