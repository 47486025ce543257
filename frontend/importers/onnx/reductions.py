"""Reductions, scans and sorting."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from akg.dsl.graph.builder import SourceError, Value
from akg.dsl.graph.movement import convert, narrow, pad, replaced
from akg.dsl.graph.sizes import Shape, greatest
from akg.dsl.graph.terms import Term, all_of, term
from akg.dsl.ir.types import Type
from akg.dsl.sema.values import compute_type
from akg.importers.onnx.builder import Converter, OnnxBuilder, axes_in, axis_in
from akg.importers.onnx.movement import flatten, reshape
from akg.importers.onnx.pointwise import truncated_quotient
from akg.importers.onnx.size_arithmetic import fold_integers

Reducer = Callable[[str, Value], Value]  # calls a reduction by its name, over the node's axes


def _reduced(shape: Shape, axes: Sequence[int], keepdims: bool) -> Shape:
    return tuple(1 if axis in axes else size for axis, size in enumerate(shape) if keepdims or axis not in axes)


def reduce_axes(graph: OnnxBuilder, callee: str, x: Value, axes: Sequence[int], keepdims: bool = True) -> Value:
    """A half float's result stays an unrounded `f32`."""
    shape = _reduced(x.shape, axes, keepdims)
    return graph.call(callee, x, axes, keepdims=keepdims or None, shape=shape, type=compute_type(x.type))


def _as_float(x: Value) -> Value:
    return x if x.type.is_float else convert(x, Type.F64)


def _sum_of_squares(graph: OnnxBuilder, reduce: Reducer, x: Value) -> Value:
    return reduce("reduce_sum", graph.apply("*", x, x))


# Each takes the builder, a Reducer and the input. What it gives is then converted to the input's type.
_REDUCTIONS: dict[str, Callable[[OnnxBuilder, Reducer, Value], Value]] = {
    "ReduceL1": lambda graph, reduce, x: reduce("reduce_sum", graph.apply("abs", x)),
    "ReduceL2": lambda graph, reduce, x: graph.apply("sqrt", _sum_of_squares(graph, reduce, _as_float(x))),
    "ReduceLogSum": lambda graph, reduce, x: graph.apply("log", reduce("reduce_sum", _as_float(x))),
    "ReduceLogSumExp": lambda graph, reduce, x: reduce("logsumexp", _as_float(x)),
    "ReduceMax": lambda graph, reduce, x: reduce("reduce_max", x),
    "ReduceMean": lambda graph, reduce, x: reduce("reduce_mean", x),
    "ReduceMin": lambda graph, reduce, x: reduce("reduce_min", x),
    "ReduceProd": lambda graph, reduce, x: reduce("reduce_prod", x),
    "ReduceSum": lambda graph, reduce, x: reduce("reduce_sum", x),
    "ReduceSumSquare": _sum_of_squares,
}
_ON_SIZES: dict[str, Callable[..., Any]] = {"ReduceProd": np.prod, "ReduceSum": np.sum}


def _reduce(
    kind: str, graph: OnnxBuilder, x: Value, axes: Any = None, *, keepdims: int, noop_with_empty_axes: int = 0
) -> Value:
    axes = sorted({axis_in(x.rank, axis) for axis in graph.integers(axes)})
    axes = axes or ([] if noop_with_empty_axes else list(range(x.rank)))
    if kind in _ON_SIZES:
        function = functools.partial(_ON_SIZES[kind], axis=tuple(axes), keepdims=bool(keepdims))
        if folded := fold_integers(graph, function, x.type, x):
            return folded
    if not axes:  # each element is reduced alone
        x, axes, keepdims = reshape(graph, x, (*x.shape, 1)), [x.rank], 0
    if kind == "ReduceMean" and x.type.is_integer:
        return _integer_mean(graph, x, axes, bool(keepdims))
    result = _REDUCTIONS[kind](graph, lambda callee, y: reduce_axes(graph, callee, y, axes, bool(keepdims)), x)
    return convert(result, x.type)


def _integer_mean(graph: OnnxBuilder, x: Value, axes: list[int], keepdims: bool) -> Value:
    wide = Type.I64 if x.type.is_signed else Type.U64
    total = reduce_axes(graph, "reduce_sum", convert(x, wide), axes, keepdims)
    count = term(greatest(math.prod(x.shape[axis] for axis in axes), 1)).to(wide)
    return graph.map(truncated_quotient, total, count, type=x.type)


def _global_pool(kind: str, graph: OnnxBuilder, x: Value) -> Value:
    return _reduce(kind, graph, x, list(range(2, x.rank)), keepdims=1, noop_with_empty_axes=1)


def _best(name: str, graph: OnnxBuilder, x: Value, *, axis: int, keepdims: int, select_last_index: int = 0) -> Value:
    size = x.shape[axis := axis_in(x.rank, axis)]
    graph.require(size > 0, f"axis {axis} is empty")

    def counted(position: Term) -> Term:
        return term(size - 1) - position if select_last_index else position

    def element(*at: Term) -> Term:
        before, after = at[:axis], at[axis + bool(keepdims) :]
        return counted(graph.reduce(name, [size], lambda k: x[(*before, counted(k), *after)]))

    return graph.define(_reduced(x.shape, [axis], bool(keepdims)), element, Type.I64)


def _top(graph: OnnxBuilder, x: Value, k: Any, *, axis: int, largest: int = 1, sorted: int = 1) -> list[Value]:
    (count,), axis = graph.elements(k), axis_in(x.rank, axis)
    graph.require(all_of(count >= 0, count <= x.shape[axis]), f"an axis of {x.shape[axis]} has no top {count}")
    shape = replaced(x.shape, axis, count)
    return graph.call_for([(x.type, shape), (Type.I64, shape)], "topk", x, count, axis, bool(largest))


def _only_axis(graph: OnnxBuilder, x: Value, axis: Value) -> int:
    if len(axes := axes_in(x.rank, graph.integers(axis))) != 1:
        raise SourceError(f"it takes one axis, not {len(axes)}")
    return axes[0]


def _cumsum(graph: OnnxBuilder, x: Value, axis: Value, *, exclusive: int, reverse: int) -> Value:
    return graph.call("cumsum", x, _only_axis(graph, x, axis), bool(exclusive), bool(reverse))


def _running(
    callee: str, identity: float, graph: OnnxBuilder, x: Value, axis: Value, *, exclusive: int = 0, reverse: int = 0
) -> Value:
    along = _only_axis(graph, x, axis)

    def in_order(y: Value) -> Value:
        return narrow(y, along, y.shape[along] - 1, y.shape[along], -1) if reverse else y

    totals = graph.call(callee, in_order(x), along)
    return in_order(pad(totals, replaced([(0, 0)] * x.rank, along, (exclusive, -exclusive)), identity))


def _hardmax(graph: OnnxBuilder, x: Value, *, axis: int) -> Value:
    axis = axis_in(x.rank, axis)
    rows, axis = (flatten(graph, x, axis=axis), 1) if graph.opset < 13 else (x, axis)
    best = _best("argmax", graph, rows, axis=axis, keepdims=0)
    return reshape(graph, graph.define(rows.shape, lambda *at: best[replaced(at, axis)] == at[axis], x.type), x.shape)


def _global_norm(graph: OnnxBuilder, x: Value, *, p: int) -> Value:
    axes = list(range(2, x.rank))
    return graph.call("vector_norm", x, p, axes, True, shape=_reduced(x.shape, axes, True))


CONVERTERS: dict[str, Converter] = {
    **{kind: functools.partial(_reduce, kind) for kind in _REDUCTIONS},
    "ArgMax": functools.partial(_best, "argmax"),
    "ArgMin": functools.partial(_best, "argmin"),
    "CumProd": functools.partial(_running, "cumprod", 1),
    "CumSum": _cumsum,
    "GlobalAveragePool": functools.partial(_global_pool, "ReduceMean"),
    "GlobalMaxPool": functools.partial(_global_pool, "ReduceMax"),
    "GlobalLpPool": _global_norm,
    "Hardmax": _hardmax,
    "LogCumSumExp": functools.partial(_running, "logcumsumexp", -math.inf),
    "TopK": _top,
}
