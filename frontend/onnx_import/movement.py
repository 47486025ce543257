"""Operators that measure, make or rearrange tensors. On known tensors, such as shapes, most are folded."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from akg.dsl.ir.types import Type
from akg.onnx_import import sizes
from akg.onnx_import.sizes import Refused, Shape, Size, ceil_divide, floor_divide, greatest, is_symbolic, least, spell
from akg.onnx_import.values import FLOATS, Value, elements, integers, known
from akg.onnx_import.writer import Converter, Writer, fold

_ENDLESS = 2**31 - 1  # exporters write this bound, or a greater one, for "to the end"
_LONGEST_SHAPE = 64  # a known tensor that is no larger is taken for shape arithmetic, and made at import
_PAD_MODES = {"constant": "constant", "edge": "replicate", "reflect": "reflect", "wrap": "circular"}


def _shape(writer: Writer, x: Value, *, start: int = 0, end: int | None = None) -> Value:
    return known(np.array(x.shape[start:end], object), Type.I64)


def _reshape(writer: Writer, x: Value, shape: Value, *, allowzero: int = 0) -> Value:
    new = [x.shape[axis] if size == 0 and not allowzero else size for axis, size in enumerate(elements(shape))]
    if -1 in new:
        new[new.index(-1)] = floor_divide(math.prod(x.shape), -math.prod(new))
    return writer.reshape(x, new)


def flatten(writer: Writer, x: Value, *, axis: int) -> Value:
    axis = axis if axis == x.rank else x.axis(axis)
    return writer.reshape(x, (math.prod(x.shape[:axis]), math.prod(x.shape[axis:])))


def _squeeze(writer: Writer, x: Value, axes: Any = None) -> Value:
    if axes is None:
        return writer.reshape(x, [size for size in x.shape if not sizes.are_equal(size, 1)])
    dropped = [x.axis(axis) for axis in integers(axes)]
    return writer.reshape(x, [size for axis, size in enumerate(x.shape) if axis not in dropped])


def _unsqueeze(writer: Writer, x: Value, axes: Any) -> Value:
    shape, added = list(x.shape), integers(axes)
    for axis in sorted(x.axis(axis, len(added)) for axis in added):
        shape.insert(axis, 1)
    return writer.reshape(x, shape)


def _transpose(writer: Writer, x: Value, *, perm: list[int] | None = None) -> Value:
    return writer.transpose(x, perm or list(reversed(range(x.rank))))


def _concat(writer: Writer, *parts: Value, axis: int) -> Value:
    first, axis = parts[0], parts[0].axis(axis)
    if folded := fold(lambda *arrays: np.concatenate(arrays, axis), first.type, *parts):
        return folded
    names = ", ".join(writer.text(part) for part in parts if part.shape[axis] != 0)
    shape = first.resized(axis, sum(part.shape[axis] for part in parts))
    return writer.assign(f"concat([{names}], {axis})", shape, first.type)


def _strided(writer: Writer, x: Value, cuts: dict[int, tuple[Size, Size, int]]) -> Value:
    """Each axis in `cuts` has a start, a count and a step."""
    shape = tuple(cuts[axis][1] if axis in cuts else size for axis, size in enumerate(x.shape))

    def take(data: Any) -> Any:
        for axis, (start, count, step) in cuts.items():
            data = data.take(sizes.concrete(start) + step * np.arange(sizes.concrete(count)), axis)
        return data

    def element(at: list[str]) -> str:
        for axis, (start, _, step) in cuts.items():
            at = [*at[:axis], spell(start + step * sizes.symbol(at[axis])), *at[axis + 1 :]]
        return writer.at(x, at)

    return fold(take, x.type, x) or writer.define(element, shape, x.type)


def _bound(bound: Size, size: Size, low: int, high: Size) -> Size:
    if is_symbolic(size) and not is_symbolic(bound) and abs(bound) >= _ENDLESS:
        return high if bound > 0 else low
    return least(greatest(bound + size if sizes.is_negative(bound) else bound, low), high)


def _slice(writer: Writer, x: Value, starts: Any, ends: Any, axes: Any = None, steps: Any = None) -> Value:
    starts, cuts = elements(starts), {}
    axes, steps = integers(axes) or range(len(starts)), integers(steps) or [1] * len(starts)
    for axis, start, end, step in zip(map(x.axis, axes), starts, elements(ends), steps, strict=True):
        size = x.shape[axis]
        high = size if step > 0 else size - 1
        start, end = _bound(start, size, 0, high), _bound(end, size, 0 if step > 0 else -1, high)
        count = ceil_divide(greatest(end - start if step > 0 else start - end, 0), abs(step))
        cuts[axis] = start, count, 1 if count == 1 else step
    return _strided(writer, x, cuts)


def _split(writer: Writer, x: Value, split: Any = None, *, axis: int, num_outputs: int = 0) -> list[Value]:
    size = x.shape[axis := x.axis(axis)]
    even = ceil_divide(size, writer.outputs)
    counts = elements(split) or [even] * (writer.outputs - 1) + [size - even * (writer.outputs - 1)]
    if not is_symbolic(spare := size - sum(counts)) and spare:
        raise Refused(f"the parts {sizes.listed(counts)} do not add up to {spell(size)}")
    return [_strided(writer, x, {axis: (sum(counts[:part]), count, 1)}) for part, count in enumerate(counts)]


def _is_small(shape: Shape) -> bool:
    return not any(map(is_symbolic, shape)) and math.prod(shape) <= _LONGEST_SHAPE


def _expand(writer: Writer, x: Value, shape: Value) -> Value:
    common = sizes.common_shape(x.shape, tuple(elements(shape)))
    folded = fold(lambda data: np.broadcast_to(data, common), x.type, x) if _is_small(common) else None
    return folded or writer.call("broadcast", x, common, shape=common)


def _constant_of_shape(writer: Writer, shape: Value, *, value: Value | None = None) -> Value:
    return _expand(writer, writer.reshape(value or known(0, Type.F32), ()), shape)


def _range(writer: Writer, start: Value, limit: Value, delta: Value, *, stash_type: int = 1) -> Value:
    (first,), (last,), (step,) = map(elements, (start, limit, delta))
    if start.type in FLOATS:
        return known(first + step * np.arange(math.ceil((last - first) / step)), start.type)
    step = sizes.concrete(step)
    count = ceil_divide(greatest(last - first if step > 0 else first - last, 0), abs(step))
    if _is_small((count,)):
        return known(first + step * np.arange(count).astype(object), start.type)
    return writer.define(lambda at: spell(first + step * sizes.symbol(at[0])), (count,), start.type)


def _tile(writer: Writer, x: Value, repeats: Value) -> Value:
    for axis, count in enumerate(elements(repeats)):
        x = x if count == 1 else writer.call("tile", x, count, axis, shape=x.resized(axis, x.shape[axis] * count))
    return x


def _pad(writer: Writer, x: Value, pads: Any, value: Any = None, axes: Any = None, *, mode: str) -> Value:
    pads, axes = elements(pads), [x.axis(axis) for axis in integers(axes) or range(x.rank)]
    value = writer.reshape(value, ()) if isinstance(value, Value) else known(value or 0, x.type)
    for axis, before, after in zip(axes, pads[: len(axes)], pads[len(axes) :], strict=True):
        if (cut := (greatest(-before, 0), greatest(-after, 0))) != (0, 0):
            if sizes.is_negative(x.shape[axis] - sum(cut)):
                raise Refused("cropping more than a whole axis is not supported")
            x = _strided(writer, x, {axis: (cut[0], x.shape[axis] - sum(cut), 1)})
        if (added := (greatest(before, 0), greatest(after, 0))) != (0, 0):
            shape = x.resized(axis, x.shape[axis] + sum(added))
            x = writer.call("pad_axis", x, axis, *added, _PAD_MODES[mode], value, shape=shape)
    return x


def _triangle(writer: Writer, x: Value, k: Value | None = None, *, upper: int) -> Value:
    return writer.call("triu" if upper else "tril", x, *elements(k))


def _depth_to_space(writer: Writer, x: Value, *, blocksize: int, mode: str = "DCR") -> Value:
    batch, channels, height, width = x.shape
    depth, block = floor_divide(channels, blocksize**2), (blocksize, blocksize)
    parts, order = ((*block, depth), [0, 3, 4, 1, 5, 2]) if mode == "DCR" else ((depth, *block), [0, 1, 4, 2, 5, 3])
    moved = writer.transpose(writer.reshape(x, (batch, *parts, height, width)), order)
    return writer.reshape(moved, (batch, depth, height * blocksize, width * blocksize))


def _space_to_depth(writer: Writer, x: Value, *, blocksize: int, mode: str = "DCR") -> Value:
    batch, channels, *image = x.shape
    height, width = (floor_divide(size, blocksize) for size in image)
    blocks = writer.reshape(x, (batch, channels, height, blocksize, width, blocksize))
    moved = writer.transpose(blocks, [0, 3, 5, 1, 2, 4] if mode == "DCR" else [0, 1, 3, 5, 2, 4])
    return writer.reshape(moved, (batch, channels * blocksize**2, height, width))


CONVERTERS: dict[str, Converter] = {
    "Concat": _concat,
    "ConstantOfShape": _constant_of_shape,
    "DepthToSpace": _depth_to_space,
    "Expand": _expand,
    "Flatten": flatten,
    "Pad": _pad,
    "Range": _range,
    "Reshape": _reshape,
    "Shape": _shape,
    "Size": lambda writer, x: known(np.array(math.prod(x.shape), object), Type.I64),
    "Slice": _slice,
    "SpaceToDepth": _space_to_depth,
    "Split": _split,
    "Squeeze": _squeeze,
    "Tile": _tile,
    "Transpose": _transpose,
    "Trilu": _triangle,
    "Unsqueeze": _unsqueeze,
}
