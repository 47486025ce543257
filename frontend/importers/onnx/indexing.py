"""Gathering and scattering. ONNX counts a negative index from the end, which the library does not."""

from __future__ import annotations

from akg.dsl.graph.builder import SourceError, Value
from akg.dsl.graph.movement import replaced
from akg.dsl.graph.sizes import Size
from akg.dsl.graph.terms import Term, all_of, where
from akg.dsl.ir.types import Type
from akg.dsl.sema.diagnostics import listed
from akg.importers.onnx.builder import Converter, Known, OnnxBuilder, axis_in, concrete
from akg.importers.onnx.tensors import Unsupported

# For each reduction of ScatterElements, the library's name for it, and what it is on bools.
_REDUCTIONS = {"add": ("sum", "or"), "mul": ("prod", "and"), "max": ("amax", "or"), "min": ("amin", "and")}


def _wrapped(index: Term, size: Size) -> Term:
    """An index that is out of range stays as it is, for the error to quote."""
    index = index.to(Type.I64)
    return where(all_of(index < 0, index >= -size), index + size, index)


def _from_start(graph: OnnxBuilder, index: Value, size: Size) -> Value:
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
    positions, end = _from_start(graph, index, x.shape[axis]), axis + index.rank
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
    return _from_start(graph, index, x.shape[axis])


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
    if reduction != "none" and reduction not in _REDUCTIONS:
        raise Unsupported(f"the reduction {reduction} is not supported")
    positions = _element_positions(graph, x, index, axis := axis_in(x.rank, axis))
    message = f"the indices have the shape {listed(index.shape)}, but the updates {listed(updates.shape)}"
    if updates.rank != index.rank:
        raise SourceError(message)
    for first, second in zip(index.shape, updates.shape, strict=True):
        graph.require_equal(first, second, message)
    if replaced(index.shape, axis) == replaced(x.shape, axis) and x.type is not Type.BOOL:
        if reduction == "none":
            return graph.call("scatter", x, axis, positions, updates)
        return graph.call("scatter_reduce", x, axis, positions, updates, _REDUCTIONS[reduction][0])
    combine = None if reduction == "none" else _REDUCTIONS[reduction][1] if x.type is Type.BOOL else reduction
    return graph.scatter(
        x, index.shape, lambda *at: replaced(at, axis, positions[at]), lambda *at: updates[at], combine
    )


CONVERTERS: dict[str, Converter] = {
    "Gather": _gather,
    "GatherElements": _gather_elements,
    "GatherND": _gather_nd,
    "ScatterElements": _scatter,
}
