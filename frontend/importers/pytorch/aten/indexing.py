"""Operators whose subscripts come from data."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from akg.dsl.graph import movement
from akg.dsl.graph.builder import Value
from akg.dsl.graph.movement import replaced
from akg.dsl.graph.sizes import Shape
from akg.dsl.graph.terms import Term, term, where
from akg.dsl.ir.types import Type
from akg.importers.pytorch.aten.table import lowers
from akg.importers.pytorch.context import Context
from akg.importers.pytorch.sizes import Unsupported

Subscripts = Callable[..., Sequence[Term]]  # from a point of the selection to a point of the tensor


@lowers("embedding")
def _embedding(context: Context, weight: Value, index: Value, *_: Any) -> Value:
    return context.graph.call("embedding", index, weight, shape=(*index.shape, weight.shape[1]), type=weight.type)


@lowers("index_select")
def _index_select(context: Context, x: Value, axis: int, index: Value) -> Value:
    axis = _axis(axis, x)
    return context.graph.define(context.shape, lambda *at: x[replaced(at, axis, index[[at[axis]] * index.rank])])


@lowers("gather")
def _gather(context: Context, x: Value, axis: int, index: Value, *_: Any) -> Value:
    subscripts = _along(context, x, axis, index)
    return context.graph.define(index.shape, lambda *at: x[subscripts(*at)])


@lowers("scatter.src scatter.value")
def _scatter(context: Context, x: Value, axis: int, index: Value, source: Any, accumulate: bool = False) -> Value:
    if isinstance(source, Value):
        _axis(axis, source)
        for used, size in zip(index.shape, source.shape, strict=True):
            context.graph.require(term(used) <= size, "the index is larger than the source")
    return context.graph.scatter(
        x,
        index.shape,
        _along(context, x, axis, index),
        lambda *at: source[at] if isinstance(source, Value) else term(source),
        _sum_of(x.type) if accumulate else None,
    )


@lowers("scatter_add")
def _scatter_add(context: Context, x: Value, axis: int, index: Value, source: Value) -> Value:
    return _scatter(context, x, axis, index, source, accumulate=True)


@lowers("index.Tensor _unsafe_index.Tensor")
def _index(context: Context, x: Value, keys: Sequence[Value | None]) -> Value:
    shape, subscripts = _selection(context, x, keys)
    return context.graph.define(shape, lambda *at: x[subscripts(*at)])


@lowers("index_put _unsafe_index_put")
def _index_put(context: Context, x: Value, keys: Sequence[Value | None], source: Value, accumulate: bool) -> Value:
    shape, subscripts = _selection(context, x, keys)
    if source.rank > len(shape):  # the extra axes have one element each
        source = movement.reshape(source, source.shape[source.rank - len(shape) :])
    source = context.broadcast(source, shape)
    return context.graph.scatter(x, shape, subscripts, lambda *at: source[at], _sum_of(x.type) if accumulate else None)


def _sum_of(type: Type) -> str:
    return "or" if type is Type.BOOL else "add"


def _axis(axis: int, *tensors: Value) -> int:
    if not all(tensor.rank for tensor in tensors):
        raise Unsupported("it indexes with a tensor of rank 0")
    return axis % tensors[0].rank


def _along(context: Context, x: Value, axis: int, index: Value) -> Subscripts:
    axis = _axis(axis, x, index)
    for used, size in zip(replaced(index.shape, axis), replaced(x.shape, axis), strict=True):
        context.graph.require(term(used) <= size, "the index is larger than the tensor along another axis")
    return lambda *at: replaced(at, axis, index[at])


def _selection(context: Context, x: Value, keys: Sequence[Value | None]) -> tuple[Shape, Subscripts]:
    """NumPy's advanced indexing: the keys' common shape stands in their place, or first if they are apart."""
    given = {axis: key for axis, key in enumerate(keys) if key is not None}
    if any(key.type in (Type.BOOL, Type.U8) for key in given.values()):
        raise Unsupported("it indexes with a mask")
    rank = max(key.rank for key in given.values())
    columns = zip(*((1,) * (rank - key.rank) + key.shape for key in given.values()), strict=True)
    common = tuple(max(sizes, key=lambda size: (context.hint(size) != 1, size != 1)) for sizes in columns)
    given = {axis: context.broadcast(key, common) for axis, key in given.items()}
    place = min(given) if max(given) - min(given) < len(given) else 0
    kept = [size for axis, size in enumerate(x.shape) if axis not in given]

    def subscripts(*at: Term) -> list[Term]:
        rest = iter(at[:place] + at[place + rank :])
        read = {axis: key[at[place : place + rank]].to(Type.I64) for axis, key in given.items()}
        wrapped = {axis: where(i < 0, i + x.shape[axis], i) for axis, i in read.items()}
        return [wrapped[axis] if axis in given else next(rest) for axis in range(x.rank)]

    return (*kept[:place], *common, *kept[place:]), subscripts
