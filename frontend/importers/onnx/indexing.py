"""Gathering and scattering. ONNX counts a negative index from the end, which the library does not."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence

from akg.dsl.graph.builder import SourceError, Value
from akg.dsl.graph.movement import convert, full, replaced
from akg.dsl.graph.sizes import Size
from akg.dsl.graph.terms import Term, all_of, where
from akg.dsl.ir.types import Type
from akg.dsl.sema.diagnostics import listed
from akg.dsl.sema.values import compute_type
from akg.importers.onnx.builder import Converter, Known, OnnxBuilder, axis_in, concrete

# For each reduction of ScatterElements, the library's name for it, and what it is on bools.
_REDUCTIONS = {"add": ("sum", "or"), "mul": ("prod", "and"), "max": ("amax", "or"), "min": ("amin", "and")}


def _wrapped(index: Term, size: Size) -> Term:
    """An index that is out of range stays as it is, for the error to quote."""
    index = index.to(Type.I64)
    return where(all_of(index < 0, index >= -size), index + size, index)


def from_start(graph: OnnxBuilder, index: Value, size: Size) -> Value:
    """The result is data, which is checked when it is used, or else it is known to be in range."""
    if not index.type.is_integer:
        raise SourceError(f"the indices must be integers, not {index.type}")
    if isinstance(index, Known) and index.data.size and (index.rank == 0 or not index.is_symbolic):
        ends = graph.elements(index) if index.rank == 0 else [int(index.data.min()), int(index.data.max())]
        for end in ends:
            graph.require(all_of(end >= -size, end < size), f"index {end} is out of range for an axis of {size}")
        if not graph.is_negative(ends[0]):
            return index
        if index.rank == 0:
            return graph.known(ends[0] + size, Type.I64)
    return graph.map(lambda each: _wrapped(each, size), index, type=Type.I64)


def _gather(graph: OnnxBuilder, x: Value, index: Value, *, axis: int) -> Value:
    axis = axis_in(x.rank, axis)
    positions, end = from_start(graph, index, x.shape[axis]), axis + index.rank
    if isinstance(index, Known) and not index.is_symbolic:
        if folded := graph.fold(lambda data, at: data.take(at, axis), x.type, x, index):
            return folded
    shape = replaced(x.shape, axis, *index.shape)
    return graph.define(shape, lambda *at: x[(*at[:axis], positions[at[axis:end]], *at[end:])], x.type)


def _element_positions(graph: OnnxBuilder, x: Value, index: Value, axis: int) -> Value:
    message = f"indices of the shape {listed(index.shape)} do not fit a tensor of the shape {listed(x.shape)}"
    if index.rank != x.rank:
        raise SourceError(message)
    for count, size in zip(replaced(index.shape, axis), replaced(x.shape, axis), strict=True):
        graph.require(count <= size, message)
    return from_start(graph, index, x.shape[axis])


def _gather_elements(graph: OnnxBuilder, x: Value, index: Value, *, axis: int) -> Value:
    positions = _element_positions(graph, x, index, axis := axis_in(x.rank, axis))
    return graph.define(index.shape, lambda *at: x[replaced(at, axis, positions[at])], x.type)


def _gather_nd(graph: OnnxBuilder, x: Value, index: Value, *, batch_dims: int = 0) -> Value:
    message = f"indices of the shape {listed(index.shape)} do not fit a tensor of the shape {listed(x.shape)}"
    if not 0 <= batch_dims < index.rank or batch_dims + (depth := concrete(index.shape[-1])) > x.rank:
        raise SourceError(message)
    for axis in range(batch_dims):
        graph.require_equal(x.shape[axis], index.shape[axis], message)
    lead = index.rank - 1

    def coordinate(n: int) -> Value:
        size = x.shape[batch_dims + n]
        return graph.define(index.shape[:-1], lambda *at: _wrapped(index[(*at, n)], size), Type.I64)

    coordinates = [coordinate(n) for n in range(depth)]
    return graph.define(
        index.shape[:-1] + x.shape[batch_dims + depth :],
        lambda *at: x[(*at[:batch_dims], *(each[at[:lead]] for each in coordinates), *at[lead:])],
        x.type,
    )


def _scatter(
    graph: OnnxBuilder, x: Value, index: Value, updates: Value, *, axis: int, reduction: str = "none"
) -> Value:
    positions = _element_positions(graph, x, index, axis := axis_in(x.rank, axis))
    message = f"the indices have the shape {listed(index.shape)}, but the updates {listed(updates.shape)}"
    if updates.rank != index.rank:
        raise SourceError(message)
    for first, second in zip(index.shape, updates.shape, strict=True):
        graph.require_equal(first, second, message)
    if replaced(index.shape, axis) == replaced(x.shape, axis) and x.type is not Type.BOOL and reduction != "mean":
        if reduction == "none":
            return graph.call("scatter", x, axis, positions, updates)
        return graph.call("scatter_reduce", x, axis, positions, updates, _REDUCTIONS[reduction][0])
    return _updated(graph, x, updates, lambda *at: replaced(at, axis, positions[at]), reduction)


def _updated(
    graph: OnnxBuilder, x: Value, updates: Value, subscripts: Callable[..., Sequence[Term]], reduction: str
) -> Value:
    if reduction == "mean":  # of an element and its updates
        wide = compute_type(x.type) if x.type.is_float else Type.I64 if x.type.is_signed else Type.U64
        totals = _updated(graph, convert(x, wide), updates, subscripts, "add")
        counts = graph.scatter(full(graph, x.shape, 1, wide), updates.shape, subscripts, lambda *at: 1, "add")
        return graph.map(operator.truediv if x.type.is_float else operator.floordiv, totals, counts, type=x.type)
    combine = None if reduction == "none" else _REDUCTIONS[reduction][1] if x.type is Type.BOOL else reduction
    return graph.scatter(x, updates.shape, subscripts, lambda *at: updates[at], combine)


def _scatter_nd(graph: OnnxBuilder, x: Value, index: Value, updates: Value, *, reduction: str = "none") -> Value:
    message = f"indices {listed(index.shape)} and updates {listed(updates.shape)} do not fit {listed(x.shape)}"
    if not index.rank or (depth := concrete(index.shape[-1])) > x.rank:
        raise SourceError(message)
    if updates.rank != len(shape := index.shape[:-1] + x.shape[depth:]):
        raise SourceError(message)
    for first, second in zip(updates.shape, shape, strict=True):
        graph.require_equal(first, second, message)
    lead = index.rank - 1

    def subscripts(*at: Term) -> list[Term]:
        return [*(_wrapped(index[(*at[:lead], n)], x.shape[n]) for n in range(depth)), *at[lead:]]

    return _updated(graph, x, updates, subscripts, reduction)


def _tensor_scatter(
    graph: OnnxBuilder, cache: Value, update: Value, starts: Value | None = None, *, axis: int, mode: str
) -> Value:
    axis, message = axis_in(cache.rank, axis), f"{listed(update.shape)} cannot be written into {listed(cache.shape)}"
    for first, second in zip(replaced(cache.shape, axis), replaced(update.shape, axis), strict=True):
        graph.require_equal(first, second, message)
    graph.require(update.shape[axis] <= cache.shape[axis], message)

    def subscripts(*at: Term) -> Sequence[Term]:
        position = at[axis] + starts[at[0]] if starts else at[axis]
        return replaced(at, axis, {"linear": position, "circular": position % cache.shape[axis]}[mode])

    return _updated(graph, cache, update, subscripts, "none")


def _one_hot(graph: OnnxBuilder, index: Value, depth: Value, values: Value, *, axis: int) -> Value:
    (count,), axis = graph.elements(depth), axis_in(index.rank + 1, axis)
    count = int(count) if isinstance(count, float) else count
    if values.shape != (2,):
        raise SourceError(f"it needs two values, not {listed(values.shape)}")

    def element(*at: Term) -> Term:
        return where(_wrapped(index[replaced(at, axis)], count) == at[axis], values[1], values[0])

    return graph.define((*index.shape[:axis], count, *index.shape[axis:]), element, values.type)


def _reverse_sequence(graph: OnnxBuilder, x: Value, lengths: Value, *, batch_axis: int, time_axis: int) -> Value:
    graph.require_equal(lengths.shape[0], x.shape[batch_axis], "it needs a length for each sequence")

    def element(*at: Term) -> Term:
        step, length = at[time_axis], lengths[at[batch_axis]]
        return x[replaced(at, time_axis, where(step < length, length - 1 - step, step))]

    return graph.define(x.shape, element, x.type)


CONVERTERS: dict[str, Converter] = {
    "Gather": _gather,
    "GatherElements": _gather_elements,
    "GatherND": _gather_nd,
    "OneHot": _one_hot,
    "ReverseSequence": _reverse_sequence,
    "Scatter": _scatter,
    "ScatterElements": _scatter,
    "ScatterND": _scatter_nd,
    "TensorScatter": _tensor_scatter,
}
