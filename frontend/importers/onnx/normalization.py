"""Softmax and the normalizations."""

from __future__ import annotations

import functools

from akg.dsl.graph.builder import Value
from akg.dsl.graph.movement import broadcast_to, convert, replaced
from akg.dsl.graph.terms import function, where
from akg.dsl.ir.types import Type
from akg.dsl.sema.values import compute_type
from akg.importers.onnx.builder import Converter, OnnxBuilder, axis_in
from akg.importers.onnx.movement import flatten, reshape
from akg.importers.onnx.reductions import reduce_axes
from akg.importers.onnx.tensors import Unsupported, type_of


def _plain_softmax(graph: OnnxBuilder, x: Value, axis: int) -> Value:
    return graph.call("softmax", x, axis)


def _log_softmax(graph: OnnxBuilder, x: Value, axis: int) -> Value:
    """ONNX wants results near 0 to full relative precision, so the greatest element's 1 stays out of the sum."""
    shifted = graph.apply("-", x, reduce_axes(graph, "reduce_max", x, [axis]))
    others = reduce_axes(
        graph, "reduce_sum", graph.map(lambda s: where(s == 0, 0, function("exp", s)), shifted), [axis]
    )
    tops = reduce_axes(graph, "reduce_sum", graph.map(lambda s: s == 0, shifted, type=Type.I32), [axis])
    logarithm = graph.map(lambda others, tops: function("log1p", others + (tops - 1)), others, tops)
    return graph.apply("-", shifted, logarithm, type=x.type)


def _softmax(along: Converter, graph: OnnxBuilder, x: Value, *, axis: int) -> Value:
    axis = axis_in(x.rank, axis)
    if graph.opset < 13 and axis < x.rank - 1:
        return reshape(graph, along(graph, flatten(graph, x, axis=axis), 1), x.shape)
    result: Value = along(graph, x, axis)
    return result


def _reciprocal_rms(graph: OnnxBuilder, x: Value, axes: list[int], epsilon: float) -> Value:
    mean_square = reduce_axes(graph, "reduce_mean", graph.apply("**", x, 2), axes)
    return graph.apply("rsqrt", graph.apply("+", mean_square, epsilon))


def _layer_norm(
    graph: OnnxBuilder, x: Value, scale: Value, bias: Value | None = None, *, axis: int, epsilon: float, stash_type: int
) -> list[Value]:
    axes = list(range(axis_in(x.rank, axis), x.rank))
    for each in (scale, bias or scale):
        broadcast_to(each, x.shape)  # x may not stretch
    is_plain = all(each.rank == 1 and (each.shape != (1,) or x.shape[-1] == 1) for each in (scale, bias or scale))
    if graph.output_count == 1 and len(axes) == 1 and is_plain:
        return [graph.call("layer_norm", x, scale, bias=bias, eps=epsilon)]
    centre = reduce_axes(graph, "reduce_mean", x, axes)
    centred = graph.apply("-", x, centre)
    factor = _reciprocal_rms(graph, centred, axes, epsilon)
    y = graph.apply("*", graph.apply("*", centred, factor), scale)
    y = graph.apply("+", y, bias) if bias else y
    return [convert(y, x.type), convert(centre, type_of(stash_type)), convert(factor, type_of(stash_type))]


def rms_norm(graph: OnnxBuilder, x: Value, scale: Value, *, axis: int, epsilon: float, stash_type: int) -> Value:
    broadcast_to(scale, x.shape)  # x may not stretch
    factor = _reciprocal_rms(graph, x, list(range(axis_in(x.rank, axis), x.rank)), epsilon)
    return graph.apply("*", graph.apply("*", x, factor), scale, type=scale.type)


def _batch_norm(
    graph: OnnxBuilder,
    x: Value,
    *parts: Value,
    epsilon: float,
    momentum: float,
    training_mode: int = 0,
    spatial: int = 1,
) -> list[Value]:
    if not spatial:
        raise Unsupported("only statistics for each channel are supported")
    types = {each.type for each in (x, *parts)}
    common = x.type if len(types) == 1 else Type.F64 if Type.F64 in types else Type.F32
    scale, bias, mean, variance = (convert(part, common) for part in parts)
    channels = convert(x if x.rank > 1 else reshape(graph, x, (*x.shape, 1)), common)
    running = []
    if training_mode:
        axes = [0, *range(2, channels.rank)]
        centre = reduce_axes(graph, "reduce_mean", channels, axes)
        spread = reduce_axes(graph, "reduce_mean", graph.apply("**", graph.apply("-", channels, centre), 2), axes)
        own = [reshape(graph, each, mean.shape) for each in (centre, spread)]
        running = [
            graph.map(lambda old, new: old * momentum + new * (1 - momentum), old, new, type=old.type)
            for old, new in zip(parts[2:], own, strict=True)
        ]
        mean, variance = (convert(each, common) for each in own)
    y = graph.call("batch_norm", channels, mean, variance, scale, bias, epsilon, type=x.type)
    return [reshape(graph, y, x.shape), *running]


def _group_norm(
    graph: OnnxBuilder, x: Value, scale: Value, bias: Value, *, epsilon: float, num_groups: int, stash_type: int = 1
) -> Value:
    return graph.call("group_norm", x, num_groups, scale, bias, epsilon)


def _response_norm(graph: OnnxBuilder, x: Value, *, size: int, alpha: float, beta: float, bias: float) -> Value:
    if size % 2 == 0:
        raise Unsupported("an even size is not supported")
    return graph.call("local_response_norm", x, size, alpha, beta, bias)


def _lp_norm(graph: OnnxBuilder, x: Value, *, axis: int, p: int) -> Value:
    axis = axis_in(x.rank, axis)
    norm = graph.call("vector_norm", x, p, [axis], True, shape=replaced(x.shape, axis, 1), type=compute_type(x.type))
    return graph.map(lambda x, norm: where(norm == 0, 0, x / norm), x, norm, type=x.type)


CONVERTERS: dict[str, Converter] = {
    "BatchNormalization": _batch_norm,
    "GroupNormalization": _group_norm,
    "InstanceNormalization": lambda graph, *operands, epsilon: graph.call("instance_norm", *operands, epsilon),
    "LRN": _response_norm,
    "LayerNormalization": _layer_norm,
    "LogSoftmax": functools.partial(_softmax, _log_softmax),
    "LpNormalization": _lp_norm,
    "RMSNormalization": rms_norm,
    "Softmax": functools.partial(_softmax, _plain_softmax),
}
