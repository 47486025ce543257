"""The primitives that rearrange elements in a fixed way."""

from __future__ import annotations

import math

from akg.composite import layouts
from akg.composite.calls import Call, Primitive, number
from akg.composite.schema import Malformed
from akg.composite.terms import Term, scaled
from akg.drafts import indices


def _reshape(call: Call) -> Term:
    call.expect(1, 2)
    return call.body.reshape(call.loose(0), call.output.stored_shape)


def _broadcast(call: Call) -> Term:
    call.expect(1, 2)
    return call.loose(0)


def _tile(call: Call) -> Term:
    call.expect(1, 2)
    x, shape = call.term(0), call.output.shape
    at = indices(len(shape))
    dimensions = list(zip(at[::-1], x.shape[::-1], shape[::-1], strict=False))[::-1]
    if len(x.shape) > len(shape) or any(not old or new % old for _, old, new in dimensions):
        raise Malformed("shape", f"{list(shape)} is not made of copies of {list(x.shape)}")
    if all(old in (1, new) for _, old, new in dimensions):
        return x
    subscripts = [index if old == new else f"{index} % {old}" for index, old, new in dimensions]
    return Term(call.body.element(x, subscripts), x.type, shape, at)


def _transpose(call: Call) -> Term:
    call.expect(1, 2)
    rank = len((x := call.term(0)).shape)
    if sorted(order := call.axes("perm", rank, 1)) != list(range(rank)):
        raise Malformed("perm", f"{order} is not a permutation of {rank} axes")
    return call.body.transpose(x, order)


def _concat(call: Call) -> Term:
    call.expect(1, math.inf)
    count = len(call.operands) - (call.operands[-1].is_literal and "axis" not in call.attributes)
    parts = [call.term(position, rank=1).converted(call.output.type) for position in range(count or 1)]
    axis = call.axis(len(parts[0].shape), len(parts))
    if len(others := {(part.shape[:axis], part.shape[axis + 1 :], len(part.shape)) for part in parts}) > 1:
        raise Malformed("shape", f"the operands differ in more than axis {axis}")
    [(before, after, _)] = others
    shape = (*before, sum(part.shape[axis] for part in parts), *after)
    return Term(f"concat([{', '.join(map(call.body.whole, parts))}], {axis})", call.output.type, shape)


def _strided_slice(call: Call) -> Term:
    call.expect(1, 9)
    x = call.term(0, rank=1)
    bounds = [call.integers(name, position) for position, name in enumerate(("begin", "end", "strides"), 1)]
    kinds = ("begin", "end", "ellipsis", "new_axis", "shrink_axis")
    masks = {kind: call.integer(f"{kind}_mask", position, 0) for position, kind in enumerate(kinds, 4)}
    if len(set(map(len, bounds))) > 1 or 0 in bounds[2]:
        raise Malformed("strides", "begin, end and strides must be equally long, and no stride may be 0")
    slices: list[slice] = []
    gap = len(x.shape)  # where the dimensions that are not mentioned go
    for place, (begin, end, stride) in enumerate(zip(*bounds, strict=True)):
        marks = {kind for kind, mask in masks.items() if mask >> place & 1}
        if "ellipsis" in marks:
            gap = len(slices)
        elif "new_axis" not in marks:
            span = slice(None if "begin" in marks else begin, None if "end" in marks else end, stride)
            slices.append(slice(begin, begin + 1 or None) if "shrink_axis" in marks else span)
    if len(slices) > len(x.shape):
        raise Malformed("begin", f"{len(slices)} dimensions are sliced, but there are {len(x.shape)}")
    slices[gap:gap] = [slice(None)] * (len(x.shape) - len(slices))
    ranges, at = [range(size)[part] for size, part in zip(x.shape, slices, strict=True)], indices(len(x.shape))
    element = call.body.element(x, [scaled(index, r.step, r.start) for index, r in zip(at, ranges, strict=True)])
    return call.body.reshape(Term(element, x.type, tuple(map(len, ranges)), at), call.output.shape)


def _pad(call: Call) -> Term:
    call.expect(1)
    x, margins = call.term(0), {name: call.integers(name) for name in ("head", "tail")}
    for name, sizes in margins.items():
        if len(sizes) != len(x.shape) or any(size < 0 for size in sizes):
            raise Malformed(name, f"{sizes} does not give a margin for each of {len(x.shape)} dimensions")
    filling = number(call.setting("pad_val", default=0), x.type, "pad_val")
    return layouts.pad(call.body, x, margins["head"], margins["tail"], filling)


def _unpad(call: Call) -> Term:
    call.expect(1)
    return layouts.crop(call.body, call.term(0), call.output.shape)


def _change_layout(call: Call) -> Term:
    call.expect(1)
    if call.operands[0].is_fractal == call.output.is_fractal:
        raise Malformed("format", "only changes to and from FRACTAL_NZ are supported")
    if call.output.is_fractal:
        return layouts.to_fractal(call.body, call.term(0))
    plain, shape = layouts.to_plain(call.body, call.term(0)), call.output.shape
    return layouts.crop(call.body, plain, (1,) * (len(plain.shape) - len(shape)) + shape)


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
