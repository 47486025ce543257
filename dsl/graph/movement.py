"""The ways of moving data that all importers need. Most give views, which cost no node."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TypeVar

from akg.dsl.graph.builder import GraphBuilder, Value
from akg.dsl.graph.sizes import Size
from akg.dsl.graph.terms import Term, TermLike, all_of, in_range, term, where
from akg.dsl.ir.types import Type
from akg.dsl.sema.diagnostics import SourceError, listed

_Item = TypeVar("_Item")


def replaced(items: Sequence[_Item], axis: int, *new: _Item) -> tuple[_Item, ...]:
    """A shape or subscripts, with any number of items in the place of one."""
    return (*items[:axis], *new, *items[axis + 1 :])


def coordinate(flat: Term, shape: Sequence[Size], axis: Term) -> Term:
    """The subscript along an axis of the element at a position of the flattened tensor."""
    chosen = flat
    for number in reversed(range(len(shape))):
        chosen = where(axis == number, flat % shape[number] if number else flat, chosen)
        flat = flat // shape[number]
    return chosen


def full(graph: GraphBuilder, shape: Sequence[Size], number: TermLike, type: Type) -> Value:
    return graph.view(shape, lambda *at: number, type)


def convert(x: Value, type: Type) -> Value:
    return x if x.type is type else x.graph.map(lambda element: element, x, type=type)


def transpose(x: Value, order: Sequence[int]) -> Value:
    """Axis `n` of the result is axis `order[n]` of x."""
    if sorted(order) != list(range(x.rank)):
        raise SourceError(f"{listed(order)} is not a permutation of {x.rank} axes")
    if list(order) == sorted(order):
        return x
    back = [order.index(axis) for axis in range(x.rank)]
    return x.graph.view([x.shape[axis] for axis in order], lambda *at: x[[at[axis] for axis in back]], x.type)


def reshape(x: Value, shape: Sequence[Size]) -> Value:
    if tuple(shape) == x.shape:
        return x
    old, new = ([axis for axis, size in enumerate(sizes) if size != 1] for sizes in (x.shape, shape))
    if [x.shape[axis] for axis in old] == [shape[axis] for axis in new]:  # only axes of 1 come or go
        moved = dict(zip(old, new, strict=True))
        return x.graph.view(shape, lambda *at: x[[at[moved[n]] if n in moved else 0 for n in range(x.rank)]], x.type)
    volumes = math.prod(x.shape), math.prod(shape)
    if all(isinstance(volume, int) for volume in volumes) and volumes[0] != volumes[1]:
        raise SourceError(f"{listed(x.shape)} cannot be reshaped to {listed(shape)}")
    return x.graph.call("reshape", x, shape, shape=shape)


def broadcast_to(x: Value, shape: Sequence[Size]) -> Value:
    if tuple(shape) == x.shape:
        return x
    message = f"the shape {listed(x.shape)} does not broadcast to {listed(shape)}"
    if x.rank > len(shape):
        raise SourceError(message)
    for size, wanted in zip(reversed(x.shape), reversed(shape), strict=False):
        if size != 1:
            x.graph.require_equal(size, wanted, message)
    return x.graph.view(shape, lambda *at: x.broadcast_at(at), x.type)


def narrow(x: Value, axis: int, start: Size, length: Size, step: Size = 1) -> Value:
    """`length` elements along an axis, `step` apart. Nothing is clamped: all of them must exist."""
    if (start, length, step) == (0, x.shape[axis], 1):
        return x
    return x.graph.view(
        replaced(x.shape, axis, length), lambda *at: x[replaced(at, axis, at[axis] * step + start)], x.type
    )


def pad(x: Value, amounts: Sequence[tuple[Size, Size]], fill: TermLike = 0) -> Value:
    """With these amounts before and after each axis. A negative one crops."""
    if not (changed := [axis for axis, pair in enumerate(amounts) if pair != (0, 0)]):
        return x

    def element(*at: Term) -> Term:
        inner = [position - before for position, (before, _) in zip(at, amounts, strict=True)]
        inside = all_of(*(in_range(inner[axis], x.shape[axis]) for axis in changed))
        return where(inside, x[inner], term(fill).to(x.type))

    shape = [size + before + after for size, (before, after) in zip(x.shape, amounts, strict=True)]
    return x.graph.define(shape, element, x.type)


def concatenate(parts: Sequence[Value], axis: int) -> Value:
    """Of parts that have one type."""
    graph, shape = parts[0].graph, list(parts[0].shape)
    for part in parts[1:]:
        message = f"{listed(parts[0].shape)} and {listed(part.shape)} cannot be joined along axis {axis}"
        if part.rank != len(shape):
            raise SourceError(message)
        for n, size in enumerate(part.shape):
            shape[n] = shape[n] + size if n == axis else graph.require_equal(shape[n], size, message)
    filled = [part for part in parts if part.shape[axis] != 0] or parts[:1]
    return filled[0] if len(filled) == 1 else graph.call("concat", filled, axis, shape=shape)
