"""Operators whose subscripts come from data."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch

from akg.pytorch.aten.table import lowers
from akg.pytorch.aten.views import replaced
from akg.pytorch.sizes import Shape, Unsupported, shape_of, spell
from akg.pytorch.writer import Value, Writer, indices, ranges

Subscripts = Callable[..., Sequence[str]]  # from a point of the selection to a point of the tensor


@lowers("embedding")
def _embedding(writer: Writer, weight: Value, index: Value, *_: Any) -> Value:
    return writer.assign(f"embedding({writer.whole(index)}, {writer.whole(weight)})")


@lowers("index_select")
def _index_select(writer: Writer, x: Value, axis: int, index: Value) -> Value:
    axis = _axis(axis, x)
    return writer.define(lambda *at: x.at(*replaced(at, axis, index.at(*[at[axis]] * index.rank))), x.order)


@lowers("gather")
def _gather(writer: Writer, x: Value, axis: int, index: Value, *_: Any) -> Value:
    subscripts = _along(writer, x, axis, index)
    return writer.define(lambda *at: x.at(*subscripts(*at)))


@lowers("scatter.src scatter.value")
def _scatter(writer: Writer, x: Value, axis: int, index: Value, source: Any, sign: str = "=") -> Value:
    if isinstance(source, Value):
        for used, size in zip(index.shape, source.shape, strict=False):
            writer.require(used, "<=", size)
        source = Value(index.shape, source.dtype, source.at, source.order)
    return _updated(writer, x, index.shape, _along(writer, x, axis, index), sign, source)


@lowers("scatter_add")
def _scatter_add(writer: Writer, x: Value, axis: int, index: Value, source: Value) -> Value:
    return _scatter(writer, x, axis, index, source, "+=")


@lowers("index.Tensor _unsafe_index.Tensor")
def _index(writer: Writer, x: Value, keys: Sequence[Value | None]) -> Value:
    _, subscripts = _selection(writer, x, keys)
    return writer.define(lambda *at: x.at(*subscripts(*at)), shape=shape_of(writer.example))


@lowers("index_put _unsafe_index_put")
def _index_put(writer: Writer, x: Value, keys: Sequence[Value | None], source: Value, accumulate: bool) -> Value:
    shape, subscripts = _selection(writer, x, keys)
    if source.rank > len(shape):
        raise Unsupported("the values have more dimensions than their places")
    return _updated(writer, x, shape, subscripts, "+=" if accumulate else "=", source)


def _axis(axis: int, *tensors: Value) -> int:
    if not all(tensor.rank for tensor in tensors):
        raise Unsupported("it indexes with a tensor of rank 0")
    return axis % tensors[0].rank


def _along(writer: Writer, x: Value, axis: int, index: Value) -> Subscripts:
    axis = _axis(axis, x, index)
    for other in range(x.rank):
        if other != axis:
            writer.require(index.shape[other], "<=", x.shape[other])
    return lambda *at: replaced(at, axis, index.at(*at))


def _selection(writer: Writer, x: Value, keys: Sequence[Value | None]) -> tuple[Shape, Subscripts]:
    """NumPy's advanced indexing: the keys' common shape stands in their place, or first if they are apart."""
    given = {axis: key for axis, key in enumerate(keys) if key is not None}
    if any(key.dtype in (torch.bool, torch.uint8) for key in given.values()):
        raise Unsupported("it indexes with a mask")
    rank = max(key.rank for key in given.values())
    columns = zip(*((1,) * (rank - key.rank) + key.shape for key in given.values()), strict=True)
    common = tuple(next((size for size in sizes if size != 1), 1) for sizes in columns)
    place = min(given) if max(given) - min(given) < len(given) else 0
    kept = [size for axis, size in enumerate(x.shape) if axis not in given]

    def subscripts(*at: str) -> list[str]:
        rest = iter(at[:place] + at[place + rank :])
        read = {axis: writer.broadcast(key, at[place : place + rank], common) for axis, key in given.items()}
        wrapped = {axis: f"{i} + {spell(x.shape[axis])} if {i} < 0 else {i}" for axis, i in read.items()}
        return [f"({wrapped[axis]})" if axis in given else next(rest) for axis in range(x.rank)]

    return (*kept[:place], *common, *kept[place:]), subscripts


def _updated(writer: Writer, x: Value, shape: Shape, subscripts: Subscripts, sign: str, source: Any) -> Value:
    """A copy of x, in which each point of the shape updates one element."""
    if x.dtype == torch.bool and sign == "+=":
        sign = "|="
    result, at = writer.define(x.at, x.order), indices(shape)
    update = f"{result.at(*subscripts(*at))} {sign} {writer.broadcast(source, at, shape, x.dtype)}"
    loops = ranges(at, shape)
    writer.add(f"for {loops} {{\n  {update}\n}}" if loops else update, str(result.name))
    return result
