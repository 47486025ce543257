"""Operators whose subscripts come from data."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from akg.dsl.graph import movement
from akg.dsl.graph.builder import Value
from akg.dsl.graph.movement import replaced
from akg.dsl.graph.sizes import Shape, Size
from akg.dsl.graph.terms import Term, function, term, where
from akg.dsl.ir.types import Type
from akg.importers.pytorch.aten.table import lowers
from akg.importers.pytorch.context import Context
from akg.importers.pytorch.sizes import Unsupported

Subscripts = Callable[..., Sequence[Term]]  # from a point of the selection to a point of the tensor

# How a scatter combines numbers, and how it combines booleans.
_COMBINATIONS = {
    **dict.fromkeys(("add", "sum"), ("add", "or")),
    **dict.fromkeys(("multiply", "prod"), ("mul", "and")),
    "amax": ("max", "or"),
    "amin": ("min", "and"),
}


@lowers("embedding")
def _embedding(context: Context, weight: Value, index: Value, *_: Any) -> Value:
    return context.graph.call("embedding", index, weight, shape=(*index.shape, weight.shape[1]), type=weight.type)


@lowers("index_select")
def _index_select(context: Context, x: Value, axis: int, index: Value) -> Value:
    x, index = _with_axis(x), _with_axis(index)
    axis %= x.rank
    picked = context.graph.define(
        replaced(x.shape, axis, *index.shape), lambda *at: x[replaced(at, axis, index[at[axis]])]
    )
    return movement.reshape(picked, context.shape)


@lowers("gather")
def _gather(context: Context, x: Value, axis: int, index: Value, *_: Any) -> Value:
    x, index = _with_axis(x), _with_axis(index)
    subscripts = _along(context, x, axis, index)
    return movement.reshape(context.graph.define(index.shape, lambda *at: x[subscripts(*at)]), context.shape)


@lowers("scatter.src scatter.value scatter.reduce scatter.value_reduce")
def _scatter(context: Context, x: Value, axis: int, index: Value, source: Any, reduction: str | None = None) -> Value:
    if 0 in index.shape:
        return x
    base, index = _with_axis(x), _with_axis(index)
    if isinstance(source, Value):
        source = _with_axis(source)
        for used, size in zip(index.shape, source.shape, strict=True):
            context.graph.require(term(used) <= size, "the index is larger than the source")
    updated = context.graph.scatter(
        base,
        index.shape,
        _along(context, base, axis, index),
        lambda *at: source[at] if isinstance(source, Value) else term(source),
        reduction and _combination(reduction, x.type),
    )
    return movement.reshape(updated, x.shape)


@lowers("scatter_add")
def _scatter_add(context: Context, x: Value, axis: int, index: Value, source: Value) -> Value:
    return _scatter(context, x, axis, index, source, "sum")


@lowers("scatter_reduce.two")
def _scatter_reduce(
    context: Context, x: Value, axis: int, index: Value, source: Value, reduction: str, include_self: bool
) -> Value:
    identity = {"prod": 1, "amax": x.type.lowest, "amin": x.type.highest}.get(reduction, 0)
    base = x if include_self else _scatter(context, x, axis, index, identity)
    combined = _scatter(context, base, axis, index, source, "sum" if reduction == "mean" else reduction)
    if reduction != "mean":
        return combined
    own = movement.full(context.graph, x.shape, int(include_self), Type.I64)
    divide = operator.truediv if x.type.is_float else operator.floordiv
    counts = _scatter(context, own, axis, index, 1, "sum")
    return context.graph.map(lambda total, n: divide(total, function("max", n, 1)), combined, counts, type=x.type)


@lowers("masked_scatter")
def _masked_scatter(context: Context, x: Value, mask: Value, source: Value) -> Value:
    graph, shape, flat = context.graph, context.shape, _flat(source)
    x, mask = context.broadcast(x, shape), context.broadcast(mask, shape)
    places = movement.reshape(_counts_so_far(mask), shape)
    return graph.define(shape, lambda *at: where(mask[at], flat[places[at] - 1], x[at]), x.type)


@lowers("nonzero nonzero_static")
def _nonzero(context: Context, x: Value, _: Size | None = None, fill: int = -1) -> Value:
    """For `nonzero`, an earlier region has counted."""
    count = context.shape[0]
    graph, flat, places = context.graph, _flat(x), _counts_so_far(x)

    def place(i: Term) -> list[Term]:
        """The zeros, and what does not fit, all go to one place behind the last."""
        return [where(flat[i].to(Type.BOOL), function("min", places[i] - 1, count), count)]

    found = graph.scatter(movement.full(graph, [count + 1], -1, Type.I64), flat.shape, place, lambda i: i)
    return graph.define(
        context.shape, lambda n, axis: where(found[n] < 0, fill, movement.coordinate(found[n], x.shape, axis)), Type.I64
    )


def _flat(x: Value) -> Value:
    return movement.reshape(x, [math.prod(x.shape)])


def _counts_so_far(x: Value) -> Value:
    """Of the elements that are not zero, in the flattened tensor."""
    return x.graph.call("cumsum", x.graph.map(lambda element: element.to(Type.BOOL), _flat(x), type=Type.I64), 0)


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
    combination = _combination("sum", x.type) if accumulate else None
    return context.graph.scatter(x, shape, subscripts, lambda *at: source[at], combination)


def _combination(reduction: str, type: Type) -> str:
    return _COMBINATIONS[reduction][type is Type.BOOL]


def _with_axis(x: Value) -> Value:
    """PyTorch indexes a tensor of rank 0 as one of one element."""
    return movement.reshape(x, x.shape or [1])


def _along(context: Context, x: Value, axis: int, index: Value) -> Subscripts:
    axis %= x.rank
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
