"""The primitives that rearrange elements in a fixed way."""

from __future__ import annotations

import math

from akg.dsl.graph.builder import Value
from akg.dsl.graph.movement import narrow, pad
from akg.dsl.graph.terms import Term
from akg.importers.mindspore import layouts
from akg.importers.mindspore.calls import Call, Primitive, number
from akg.importers.mindspore.schema import Malformed
from akg.importers.mindspore.values import convert, reshape, shape_of, transpose


def _reshape(call: Call) -> Value:
    call.expect(1, 2)
    return reshape(call.loose(0), call.output.stored_shape)


def _broadcast(call: Call) -> Value:
    call.expect(1, 2)
    return call.loose(0)


def _tile(call: Call) -> Value:
    call.expect(1, 2)
    x, shape = call.operand(0), call.output.shape
    sizes = list(zip(shape_of(x), shape[len(shape) - x.rank :], strict=False))
    if x.rank > len(shape) or any(not old or new % old for old, new in sizes):
        raise Malformed("shape", f"{list(shape)} is not made of copies of {list(x.shape)}")
    if all(old in (1, new) for old, new in sizes):
        return x

    def element(*at: Term) -> Term:
        return x[[i if old == new else i % old for i, (old, new) in zip(at[-x.rank :], sizes, strict=True)]]

    return call.graph.define(shape, element)


def _transpose(call: Call) -> Value:
    call.expect(1, 2)
    rank = (x := call.operand(0)).rank
    if sorted(order := call.axes("perm", rank, 1)) != list(range(rank)):
        raise Malformed("perm", f"{order} is not a permutation of {rank} axes")
    return transpose(x, order)


def _concat(call: Call) -> Value:
    call.expect(1, math.inf)
    count = len(call.operands) - (call.operands[-1].is_literal and "axis" not in call.attributes)
    parts = [convert(call.operand(position, rank=1), call.output.type) for position in range(count or 1)]
    axis = call.axis(parts[0].rank, len(parts))
    if len(others := {(part.shape[:axis], part.shape[axis + 1 :], part.rank) for part in parts}) > 1:
        raise Malformed("shape", f"the operands differ in more than axis {axis}")
    [(before, after, _)] = others
    shape = (*before, sum(part.shape[axis] for part in parts), *after)
    return call.graph.call("concat", parts, axis, shape=shape)


def _strided_slice(call: Call) -> Value:
    call.expect(1, 9)
    x = call.operand(0, rank=1)
    bounds = [call.integers(name, position) for position, name in enumerate(("begin", "end", "strides"), 1)]
    kinds = ("begin", "end", "ellipsis", "new_axis", "shrink_axis")
    masks = {kind: call.integer(f"{kind}_mask", position, 0) for position, kind in enumerate(kinds, 4)}
    if len(set(map(len, bounds))) > 1 or 0 in bounds[2]:
        raise Malformed("strides", "begin, end and strides must be equally long, and no stride may be 0")
    slices: list[slice] = []
    gap = x.rank  # where the dimensions that are not mentioned go
    for place, (begin, end, stride) in enumerate(zip(*bounds, strict=True)):
        marks = {kind for kind, mask in masks.items() if mask >> place & 1}
        if "ellipsis" in marks:
            gap = len(slices)
        elif "new_axis" not in marks:
            span = slice(None if "begin" in marks else begin, None if "end" in marks else end, stride)
            slices.append(slice(begin, begin + 1 or None) if "shrink_axis" in marks else span)
    if len(slices) > x.rank:
        raise Malformed("begin", f"{len(slices)} dimensions are sliced, but there are {x.rank}")
    slices[gap:gap] = [slice(None)] * (x.rank - len(slices))
    for axis, (size, part) in enumerate(zip(shape_of(x), slices, strict=True)):
        positions = range(size)[part]
        x = narrow(x, axis, positions.start, len(positions), positions.step if len(positions) > 1 else 1)
    return reshape(x, call.output.shape)


def _pad(call: Call) -> Value:
    call.expect(1)
    x, margins = call.operand(0), {name: call.integers(name) for name in ("head", "tail")}
    for name, sizes in margins.items():
        if len(sizes) != x.rank or any(size < 0 for size in sizes):
            raise Malformed(name, f"{sizes} does not give a margin for each of {x.rank} dimensions")
    filling = number(call.graph, call.setting("pad_val", default=0), x.type, "pad_val")
    return pad(x, list(zip(margins["head"], margins["tail"], strict=True)), filling[()])


def _unpad(call: Call) -> Value:
    call.expect(1)
    return layouts.crop(call.operand(0), call.output.shape)


def _change_layout(call: Call) -> Value:
    call.expect(1)
    if call.operands[0].is_fractal == call.output.is_fractal:
        raise Malformed("format", "only changes to and from FRACTAL_NZ are supported")
    if call.output.is_fractal:
        return layouts.to_fractal(call.operand(0))
    plain, shape = layouts.to_plain(call.operand(0)), call.output.shape
    return layouts.crop(plain, (1,) * (plain.rank - len(shape)) + shape)


PRIMITIVES: dict[str, Primitive] = {
    "Reshape": _reshape,
    "ExpandDims": _reshape,
    "BroadcastTo": _broadcast,
    "Tile": _tile,
    "Transpose": _transpose,
    "Concat": _concat,
    "StridedSlice": _strided_slice,
    "PadAkg": _pad,
    "UnPadAkg": _unpad,
    "TransData": _change_layout,
}
