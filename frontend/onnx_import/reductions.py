"""Reductions, scans, products and normalization."""

from __future__ import annotations

import functools
from typing import Any

from akg.dsl.ir.types import Type
from akg.onnx_import.movement import flatten
from akg.onnx_import.sizes import Refused, Shape, common_shape, listed, spell
from akg.onnx_import.values import FLOATS, Value, elements, integers, type_of
from akg.onnx_import.writer import Converter, Writer, fold

_REDUCTIONS = {
    "ReduceL1": "reduce_sum(abs({0}), {axes})",
    "ReduceL2": "sqrt(reduce_sum({0} * {0}, {axes}))",
    "ReduceLogSum": "log(reduce_sum({0}, {axes}))",
    "ReduceLogSumExp": "logsumexp({0}, {axes})",
    "ReduceMax": "reduce_max({0}, {axes})",
    "ReduceMean": "reduce_mean({0}, {axes})",
    "ReduceMin": "reduce_min({0}, {axes})",
    "ReduceProd": "reduce_prod({0}, {axes})",
    "ReduceSum": "reduce_sum({0}, {axes})",
    "ReduceSumSquare": "reduce_sum({0} * {0}, {axes})",
}


def _reduced(x: Value, axes: list[int], keepdims: int) -> Shape:
    return tuple(1 if axis in axes else size for axis, size in enumerate(x.shape) if keepdims or axis not in axes)


def _reduce(
    template: str, writer: Writer, x: Value, axes: Any = None, *, keepdims: int, noop_with_empty_axes: int = 0
) -> Value:
    axes = [x.axis(axis) for axis in integers(axes)] or ([] if noop_with_empty_axes else list(range(x.rank)))
    if writer.kind == "ReduceProd" and (
        folded := fold(lambda data: data.prod(tuple(axes), keepdims=bool(keepdims)), x.type, x)
    ):
        return folded
    shape = _reduced(x, axes, keepdims)
    if not axes:  # each element is reduced alone
        x, axes, keepdims = writer.reshape(x, (*x.shape, 1)), [x.rank], 0
    text = template.format(writer.text(x), axes=listed(axes) + ", keepdims = true" * bool(keepdims))
    return writer.assign(text if x.type in (*FLOATS, Type.BOOL) else f"{x.type}({text})", shape, x.type)


def _globally(kind: str, writer: Writer, x: Value) -> Value:
    return _reduce(_REDUCTIONS[kind], writer, x, list(range(2, x.rank)), keepdims=1)


def _best(name: str, writer: Writer, x: Value, *, axis: int, keepdims: int, select_last_index: int = 0) -> Value:
    size = x.shape[axis := x.axis(axis)]
    last = f"{spell(size - 1)} - " if select_last_index else ""

    def element(at: list[str]) -> str:
        read = writer.at(x, [*at[:axis], f"{last}k", *at[axis + bool(keepdims) :]])
        return f"{last}{name}({read} for k in range({spell(size)}))"

    return writer.define(element, _reduced(x, [axis], keepdims), Type.I64)


def _top(writer: Writer, x: Value, k: Any, *, axis: int, largest: int = 1, sorted: int = 1) -> list[Value]:
    (count,) = elements(k)
    shape = x.resized(axis := x.axis(axis), count)
    template = "narrow(argsort({0}, {axis}, {largest}), {axis}, 0, {count})"
    index = writer.formula(template, shape, Type.I64, x, axis=axis, largest=bool(largest), count=count)
    return [writer.call("gather", x, axis, index, shape=shape), index]


def _cumsum(writer: Writer, x: Value, axis: Value, *, exclusive: int, reverse: int) -> Value:
    return writer.call("cumsum", x, *integers(axis), bool(exclusive), bool(reverse))


def _plain_softmax(writer: Writer, x: Value, axis: int) -> Value:
    return writer.call("softmax", x, axis)


def _log_softmax(writer: Writer, x: Value, axis: int) -> Value:
    """ONNX wants results near 0 to full relative precision, so the greatest element's 1 stays out of the sum."""
    shifted = writer.formula("{0} - reduce_max({0}, {axis}, true)", x.shape, x.type, x, axis=axis)
    rest = "reduce_sum(0 if {0} == 0 else exp({0}), {axis}, true) + (reduce_sum({0} == 0, {axis}, true) - 1)"
    return writer.formula(f"{{0}} - log1p({rest})", x.shape, x.type, shifted, axis=axis)


def _softmax(along: Converter, writer: Writer, x: Value, *, axis: int) -> Any:
    if writer.opset >= 13 or x.axis(axis) == x.rank - 1:
        return along(writer, x, x.axis(axis))
    return writer.reshape(along(writer, flatten(writer, x, axis=axis), 1), x.shape)


def _matmul(writer: Writer, a: Value, b: Value) -> Value:
    shape = (*common_shape(a.shape[:-2], b.shape[:-2]), *a.shape[-2:-1], *(b.shape[-1:] if b.rank > 1 else ()))
    return writer.formula("{0} @ {1}", shape, a.type, a, b)


def _gemm(
    writer: Writer, a: Value, b: Value, c: Value | None = None, *, alpha: float, beta: float, transA: int, transB: int
) -> Value:
    if b.rank != 2 or (transA and a.rank != 2):
        raise Refused("B, and A if it is transposed, must be matrices")
    a, b = (writer.transpose(x, [1, 0]) if is_turned else x for x, is_turned in ((a, transA), (b, transB)))
    template, operands = "{0} @ {1}" if alpha == 1 else "{alpha} * ({0} @ {1})", [a, b]
    if c and beta:
        template, operands = template + (" + {2}" if beta == 1 else " + {beta} * {2}"), [a, b, c]
    template = template if a.type in FLOATS else f"{{T}}({template})"
    return writer.formula(template, (*a.shape[:-1], b.shape[1]), a.type, *operands, alpha=alpha, beta=beta)


def _einsum(writer: Writer, *operands: Value, equation: str) -> Value:
    left, arrow, right = equation.replace(" ", "").replace("...", ".").partition("->")
    terms = left.split(",")
    right = right if arrow else "." + "".join(sorted(c for c in left if c.isalpha() and left.count(c) == 1))

    def labels(term: str, dots: int) -> list[str]:
        return [each for c in term for each in ([str(n) for n in range(-dots, 0)] if c == "." else [c])]

    axes = [labels(term, x.rank - len(term) + 1) for term, x in zip(terms, operands, strict=True)]
    extents: dict[str, Any] = {}
    for names, x in zip(axes, operands, strict=True):
        for name, size in zip(names, x.shape, strict=True):
            (extents[name],) = common_shape((extents.get(name, 1),), (size,))
    kept = labels(right, sum(not name.isalpha() for name in extents))
    summed = {name: f"k{n}" for n, name in enumerate(extents) if name not in kept and extents[name] != 1}

    def element(at: list[str]) -> str:
        index = dict(zip(kept, at, strict=True)) | summed
        product = " * ".join(
            writer.at(x, ["0" if size == 1 else index[name] for name, size in zip(names, x.shape, strict=True)])
            for names, x in zip(axes, operands, strict=True)
        )
        return f"sum({product} for {', '.join(summed.values())})" if summed else product

    return writer.define(element, [extents[name] for name in kept], operands[0].type)


def _layer_norm(
    writer: Writer, x: Value, scale: Value, bias: Value | None = None, *, axis: int, epsilon: float, stash_type: int
) -> list[Value]:
    axes = list(range(x.axis(axis), x.rank))
    if writer.outputs == 1 and len(axes) == 1 and all(each.shape == x.shape[-1:] for each in (scale, bias or scale)):
        return [writer.call("layer_norm", x, scale, bias=bias, eps=epsilon)]
    shape, type = _reduced(x, axes, 1), type_of(stash_type)
    centre = writer.call("reduce_mean", x, axes, True, shape=shape)
    template = "rsqrt(reduce_mean(({0} - {1}) ** 2, {axes}, true) + {eps})"
    factor = writer.formula(template, shape, x.type, x, centre, axes=axes, eps=epsilon)
    template = "({0} - {1}) * {2} * {3}" + " + {4}" * bool(bias)
    y = writer.formula(template, x.shape, x.type, x, centre, factor, scale, bias or scale)
    return [y, writer.cast(centre, type), writer.cast(factor, type)]


def _rms_norm(writer: Writer, x: Value, scale: Value, *, axis: int, epsilon: float, stash_type: int) -> Value:
    template = "{0} * rsqrt(reduce_mean({0} ** 2, {axes}, true) + {eps}) * {1}"
    return writer.formula(template, x.shape, scale.type, x, scale, axes=[*range(x.axis(axis), x.rank)], eps=epsilon)


def _batch_norm(
    writer: Writer, x: Value, *parts: Value, epsilon: float, momentum: float, training_mode: int = 0, spatial: int = 1
) -> Value:
    if training_mode or not spatial:
        raise Refused("only inference, with statistics for each channel, is supported")
    scale, bias, mean, variance = (writer.cast(part, x.type) for part in parts)
    return writer.call("batch_norm", x, mean, variance, scale, bias, epsilon)


def _group_norm(
    writer: Writer, x: Value, scale: Value, bias: Value, *, epsilon: float, num_groups: int, stash_type: int = 1
) -> Value:
    return writer.call("group_norm", x, num_groups, scale, bias, epsilon)


def _response_norm(writer: Writer, x: Value, *, size: int, alpha: float, beta: float, bias: float) -> Value:
    if size % 2 == 0:
        raise Refused("an even size is not supported")
    return writer.call("local_response_norm", x, size, alpha, beta, bias)


def _lp_norm(writer: Writer, x: Value, *, axis: int, p: int) -> Value:
    norm = writer.call("vector_norm", x, p, [x.axis(axis)], True, shape=x.resized(x.axis(axis), 1))
    return writer.formula("0 if {1} == 0 else {0} / {1}", x.shape, x.type, x, norm)


CONVERTERS: dict[str, Converter] = {
    **{name: functools.partial(_reduce, template) for name, template in _REDUCTIONS.items()},
    "ArgMax": functools.partial(_best, "argmax"),
    "ArgMin": functools.partial(_best, "argmin"),
    "BatchNormalization": _batch_norm,
    "CumSum": _cumsum,
    "Einsum": _einsum,
    "Gemm": _gemm,
    "GlobalAveragePool": functools.partial(_globally, "ReduceMean"),
    "GlobalMaxPool": functools.partial(_globally, "ReduceMax"),
    "GroupNormalization": _group_norm,
    "InstanceNormalization": lambda writer, *operands, epsilon: writer.call("instance_norm", *operands, epsilon),
    "LRN": _response_norm,
    "LayerNormalization": _layer_norm,
    "LogSoftmax": functools.partial(_softmax, _log_softmax),
    "LpNormalization": _lp_norm,
    "MatMul": _matmul,
    "RMSNormalization": _rms_norm,
    "Softmax": functools.partial(_softmax, _plain_softmax),
    "TopK": _top,
}
