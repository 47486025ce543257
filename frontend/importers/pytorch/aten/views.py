"""Views, and the operators that only move data."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from akg.dsl.graph import movement
from akg.dsl.graph.builder import Value
from akg.dsl.graph.movement import replaced
from akg.dsl.graph.sizes import Size, greatest
from akg.dsl.graph.terms import Term, all_of, any_of, in_range, term, where
from akg.importers.pytorch.aten.table import lowers
from akg.importers.pytorch.context import Context
from akg.importers.pytorch.nodes import is_mutation


@lowers("alias detach")
def _same(context: Context, x: Value) -> Value:
    return x


@lowers("permute")
def _permute(context: Context, x: Value, axes: Sequence[int]) -> Value:
    return movement.transpose(x, [axis % x.rank for axis in axes])


@lowers("transpose.int t")
def _transpose(context: Context, x: Value, first: int = 0, second: int = -1) -> Value:
    axes = list(range(x.rank))
    if axes:
        axes[first], axes[second] = axes[second], axes[first]
    return movement.transpose(x, axes)


@lowers("view _unsafe_view unsqueeze squeeze squeeze.dim squeeze.dims")
def _view(context: Context, x: Value, *_: Any) -> Value:
    return movement.reshape(x, context.shape)


@lowers("expand")
def _expand(context: Context, x: Value, *_: Any) -> Value:
    return context.broadcast(x, context.shape)


def _from_front(context: Context, position: Size, size: Size) -> Size:
    """A negative position counts from the end. PyTorch has a guard on the sign of a symbolic one."""
    is_negative = context.hint(position) < 0
    context.graph.require(position < 0 if is_negative else position >= 0, f"the sign of {position} has changed")
    return position + size if is_negative else position


def _start(context: Context, start: Size | None, size: Size) -> Size:
    """Where a slice starts. Past the end the slice is empty, so only the front needs a clamp."""
    return 0 if start is None else greatest(_from_front(context, start, size), 0)


def _require_within(context: Context, size: Size, start: Size, length: Size, step: Size) -> None:
    """PyTorch's guards keep a slice within its axis. The proofs must be told so."""
    fits = any_of(length <= 0, start + (length - 1) * step < size)
    context.graph.require(fits, f"a slice reaches past the end of an axis of size {size}")


def _narrow(context: Context, x: Value, axis: int, start: Size, length: Size, step: Size = 1) -> Value:
    _require_within(context, x.shape[axis], start, length, step)
    return movement.narrow(x, axis % x.rank, start, length, step)


@lowers("slice.Tensor")
def _slice(context: Context, x: Value, axis: int, start: Size | None, end: Size | None, step: Size) -> Value:
    return _narrow(context, x, axis, _start(context, start, x.shape[axis]), context.shape[axis], step)


@lowers("select.int")
def _select(context: Context, x: Value, axis: int, index: Size) -> Value:
    axis, position = axis % x.rank, _from_front(context, index, x.shape[axis])
    context.graph.require(in_range(position, x.shape[axis]), f"an axis of size {x.shape[axis]} has no index {index}")
    return context.graph.view(replaced(x.shape, axis), lambda *at: x[(*at[:axis], position, *at[axis:])], x.type)


@lowers("diagonal")
def _diagonal(context: Context, x: Value, offset: int, first: int, second: int) -> Value:
    starts = {first % x.rank: max(-offset, 0), second % x.rank: max(offset, 0)}
    for axis, start in starts.items():
        _require_within(context, x.shape[axis], start, context.shape[-1], 1)

    def element(*at: Term) -> Term:
        rest = iter(at)
        return x[[at[-1] + starts[axis] if axis in starts else next(rest) for axis in range(x.rank)]]

    return context.graph.view(context.shape, element, x.type)


@lowers("split_with_sizes")
def _split(context: Context, x: Value, lengths: Sequence[Size], axis: int) -> list[Value]:
    return [_narrow(context, x, axis, sum(lengths[:n]), length) for n, length in enumerate(lengths)]


@lowers("slice_scatter")
def _slice_scatter(
    context: Context, x: Value, source: Value, axis: int, start: Size | None, end: Size | None, step: Size
) -> Value:
    axis %= x.rank
    first, length = _start(context, start, x.shape[axis]), source.shape[axis]
    if length == 0:
        return x
    source = context.broadcast(source, replaced(x.shape, axis, length))
    if any(map(is_mutation, context.node.users)):  # A scatter can leave the rest of the input untouched.
        _require_within(context, x.shape[axis], first, length, step)
        return context.graph.scatter(
            x, source.shape, lambda *at: replaced(at, axis, at[axis] * step + first), lambda *at: source[at]
        )

    def element(*at: Term) -> Term:
        offset = at[axis] - first
        inside = all_of(in_range(offset, length * step), offset % step == 0)
        return where(inside, source[replaced(at, axis, offset // step)].to(x.type), x[at])

    return context.graph.define(x.shape, element, x.type)


@lowers("select_scatter")
def _select_scatter(context: Context, x: Value, source: Value, axis: int, index: Size) -> Value:
    kept = movement.reshape(source, (*source.shape[: axis % x.rank], 1, *source.shape[axis % x.rank :]))
    return _slice_scatter(context, x, kept, axis, index, None, 1)


@lowers("cat")
def _concatenate(context: Context, parts: Sequence[Value], axis: int) -> Value:
    """A part of the shape [0] is allowed beside parts of any rank."""
    filled = [movement.convert(part, context.type) for part in parts if 0 not in part.shape]
    return movement.concatenate(filled, axis % len(context.shape))


@lowers("flip")
def _flip(context: Context, x: Value, axes: Sequence[int]) -> Value:
    flipped = {axis % x.rank for axis in axes if x.rank}
    return context.graph.define(
        x.shape, lambda *at: x[[term(x.shape[n] - 1) - i if n in flipped else i for n, i in enumerate(at)]]
    )


@lowers("repeat")
def _repeat(context: Context, x: Value, counts: Sequence[Size]) -> Value:
    def element(*at: Term) -> Term:
        own = zip(at[len(at) - x.rank :], x.shape, counts[len(at) - x.rank :], strict=True)
        return x[[i if count == 1 else i % size for i, size, count in own]]

    return context.graph.define(context.shape, element)


@lowers("constant_pad_nd")
def _pad(context: Context, x: Value, amounts: Sequence[Size], fill: Any) -> Value:
    pairs: list[tuple[Size, Size]] = [(0, 0)] * x.rank
    pairs += list(zip(amounts[::2], amounts[1::2], strict=True))[::-1]
    return movement.pad(x, pairs[len(pairs) - x.rank :], fill)


def _pad_from_inside(mode: str, context: Context, x: Value, amounts: Sequence[Size]) -> Value:
    return context.graph.call("pad", x, list(amounts), mode, shape=context.shape)


lowers("reflection_pad1d reflection_pad2d reflection_pad3d")(partial(_pad_from_inside, "reflect"))
lowers("replication_pad1d replication_pad2d replication_pad3d")(partial(_pad_from_inside, "replicate"))
