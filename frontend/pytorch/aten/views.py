"""Views, and the operators that only move data."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from akg.pytorch.aten.table import lowers
from akg.pytorch.sizes import Shape, Size, Unsupported, grouped, inverse, listed, order_of, shape_of, shifted, spell
from akg.pytorch.writer import TYPES, Value, Writer, literal


def replaced(items: Sequence[Any], axis: int, *new: Any) -> tuple[Any, ...]:
    return (*items[:axis], *new, *items[axis + 1 :])


@lowers("alias detach")
def _same(writer: Writer, x: Value) -> Value:
    return x


@lowers("permute")
def _permute(writer: Writer, x: Value, axes: Sequence[int]) -> Value:
    axes = [axis % x.rank for axis in axes]
    back = inverse(axes)
    shape, order = tuple(x.shape[axis] for axis in axes), tuple(back[axis] for axis in x.order)
    return Value(shape, x.dtype, lambda *at: x.at(*(at[axis] for axis in back)), order, x.name)


@lowers("transpose.int t")
def _transpose(writer: Writer, x: Value, first: int = 0, second: int = -1) -> Value:
    axes = list(range(x.rank))
    if axes:
        axes[first], axes[second] = axes[second], axes[first]
    return _permute(writer, x, axes)


@lowers("view _unsafe_view unsqueeze squeeze squeeze.dim squeeze.dims")
def _view(writer: Writer, x: Value, *_: Any) -> Value:
    return reshaped(writer, x, shape_of(writer.example))


def reshaped(writer: Writer, x: Value, shape: Shape) -> Value:
    if shape == x.shape:
        return x
    old, new = ([axis for axis, size in enumerate(sizes) if size != 1] for sizes in (x.shape, shape))
    if [x.shape[axis] for axis in old] != [shape[axis] for axis in new]:
        source = x.flat or writer.whole(x)
        value = writer.assign(f"reshape({source}, [{listed(shape)}])", shape=shape, dtype=x.dtype)
        return replace(value, flat=source)
    moved = dict(zip(old, new, strict=True))
    ranked = (moved[axis] for axis in x.order if axis in moved)
    order = tuple(next(ranked) if axis in new else axis for axis in range(len(shape)))

    def element(*at: str) -> str:
        return x.at(*(at[moved[axis]] if axis in moved else "0" for axis in range(x.rank)))

    return Value(shape, x.dtype, element, order, flat=x.flat)


@lowers("expand")
def _expand(writer: Writer, x: Value, *_: Any) -> Value:
    if (shape := shape_of(writer.example)) == x.shape:
        return x
    extra = len(shape) - x.rank
    order = (*range(extra), *(axis + extra for axis in x.order))
    return Value(shape, x.dtype, lambda *at: writer.broadcast(x, at, shape), order)


def _position(index: Size, size: Size) -> Size:
    """A subscript or a slice's start, counted from the front."""
    if isinstance(index, int):
        return index if index >= 0 else max(0, index + size) if isinstance(size, int) else index + size
    if not (index.is_nonnegative or index.is_negative):
        raise Unsupported(f"the sign of the position {index} is not known")
    return index if index.is_nonnegative else index + size


def _start(writer: Writer, start: Size, step: Size, length: Size, size: Size) -> Size:
    """Where a slice starts. One that is as long as its axis may have been clamped."""
    first = 0 if start is None or length == size else _position(start, size)
    writer.require(0, "<=", first)
    writer.require(first + (length - 1) * step + 1, "<=", size)
    return first


def _narrowed(writer: Writer, x: Value, axis: int, start: Size, length: Size, step: Size = 1) -> Value:
    if length == x.shape[axis]:
        return x
    first = _start(writer, start, step, length, x.shape[axis])

    def element(*at: str) -> str:
        return x.at(*replaced(at, axis, shifted(at[axis], first, step)))

    return Value(replaced(x.shape, axis, length), x.dtype, element, x.order)


@lowers("slice.Tensor")
def _slice(writer: Writer, x: Value, axis: int, start: Size, end: Size, step: Size) -> Value:
    return _narrowed(writer, x, axis % x.rank, start, shape_of(writer.example)[axis], step)


@lowers("select.int")
def _select(writer: Writer, x: Value, axis: int, index: Size) -> Value:
    return reshaped(writer, _narrowed(writer, x, axis % x.rank, index, 1), shape_of(writer.example))


@lowers("split_with_sizes")
def _split(writer: Writer, x: Value, lengths: Sequence[Size], axis: int) -> list[Value]:
    return [_narrowed(writer, x, axis % x.rank, sum(lengths[:n]), length) for n, length in enumerate(lengths)]


@lowers("slice_scatter")
def _slice_scatter(writer: Writer, x: Value, source: Value, axis: int, start: Size, end: Size, step: Size) -> Value:
    axis %= x.rank
    first = _start(writer, start, step, source.shape[axis], x.shape[axis])

    def element(*at: str) -> str:
        inner = shifted(at[axis], -first)
        inside = f"0 <= {inner} < {spell(source.shape[axis] * step)}"
        if step != 1:
            inside += f" and {grouped(inner)} % {spell(step, nested=True)} == 0"
            inner = f"{grouped(inner)} // {spell(step, nested=True)}"
        new = writer.broadcast(source, replaced(at, axis, inner), source.shape, x.dtype)
        return f"{new} if {inside} else {x.at(*at)}"

    return writer.define(element, x.order)


@lowers("select_scatter")
def _select_scatter(writer: Writer, x: Value, source: Value, axis: int, index: Size) -> Value:
    kept = reshaped(writer, source, replaced(x.shape, axis % x.rank, 1))
    return _slice_scatter(writer, x, kept, axis, index, None, 1)


@lowers("cat")
def _concatenate(writer: Writer, parts: Sequence[Value], axis: int) -> Value:
    order, dtype = parts[0].order, writer.example.dtype
    texts = [writer.whole(x, order) if x.dtype == dtype else f"{TYPES[dtype]}({writer.whole(x, order)})" for x in parts]
    return writer.assign(f"concat([{', '.join(texts)}], {order.index(axis % len(order))})", order)


@lowers("flip")
def _flip(writer: Writer, x: Value, axes: Sequence[int]) -> Value:
    flipped = {axis % x.rank for axis in axes if x.rank}
    return writer.define(
        lambda *at: x.at(*(f"{spell(x.shape[n] - 1)} - {i}" if n in flipped else i for n, i in enumerate(at))), x.order
    )


@lowers("repeat")
def _repeat(writer: Writer, x: Value, counts: Sequence[Size]) -> Value:
    def element(*at: str) -> str:
        own = zip(at[len(at) - x.rank :], x.shape, counts[len(at) - x.rank :], strict=True)
        return x.at(*(i if count == 1 else f"{i} % {spell(size, nested=True)}" for i, size, count in own))

    return writer.define(element, order_of(writer.example))


@lowers("constant_pad_nd")
def _pad(writer: Writer, x: Value, amounts: Sequence[Size], fill: Any) -> Value:
    pairs = [(0, 0)] * x.rank + list(zip(amounts[::2], amounts[1::2], strict=True))[::-1]
    return padded(writer, x, pairs[len(pairs) - x.rank :], fill)


def padded(writer: Writer, x: Value, amounts: Sequence[tuple[Size, Size]], fill: Any = 0) -> Value:
    """With these amounts before and after each axis."""
    if not (changed := [axis for axis, pair in enumerate(amounts) if pair != (0, 0)]):
        return x

    def element(*at: str) -> str:
        inner = [shifted(i, -before) for i, (before, _) in zip(at, amounts, strict=True)]
        inside = " and ".join(f"0 <= {inner[axis]} < {spell(x.shape[axis])}" for axis in changed)
        return f"{x.at(*inner)} if {inside} else {literal(fill, x.dtype)}"

    shape = tuple(size + sum(pair) for size, pair in zip(x.shape, amounts, strict=True))
    return writer.define(element, x.order, "padded", shape, x.dtype)
