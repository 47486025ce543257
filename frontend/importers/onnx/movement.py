"""Operators that measure, make or rearrange tensors. On small known tensors, such as shapes, most are folded."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from akg.dsl.graph import movement
from akg.dsl.graph.builder import SourceError, Value
from akg.dsl.graph.movement import replaced
from akg.dsl.graph.sizes import Size, SymbolicSize, ceil_divide, decide, exact_quotient, greatest
from akg.dsl.graph.terms import Term, function, term, where
from akg.dsl.ir.types import Type
from akg.dsl.sema.diagnostics import listed
from akg.importers.onnx.builder import Converter, Known, OnnxBuilder, axes_in, axis_in, concrete, is_small
from akg.importers.onnx.tensors import type_of


def reshape(graph: OnnxBuilder, x: Value, shape: Sequence[Size]) -> Value:
    if tuple(shape) == x.shape:
        return x
    graph.require_equal(
        math.prod(x.shape), math.prod(shape), f"{listed(x.shape)} cannot be reshaped to {listed(shape)}"
    )
    folded = graph.fold(lambda data: data.reshape(shape), x.type, x) if is_small(tuple(shape)) else None
    return folded or movement.reshape(x, shape)


def _shape(graph: OnnxBuilder, x: Value, *, start: int = 0, end: int | None = None) -> Value:
    return graph.known(np.array(x.shape[start:end], object), Type.I64)


def _dimensions(graph: OnnxBuilder, shape: Value) -> list[Size]:
    sizes = graph.elements(shape)
    for size in sizes:
        graph.require(size >= 0, f"the shape {listed(sizes)} has a negative dimension")
    return sizes


def _reshape(graph: OnnxBuilder, x: Value, shape: Value, *, allowzero: int = 0) -> Value:
    new = graph.elements(shape)
    message = f"{listed(x.shape)} cannot be reshaped to {listed(new)}"
    for axis, size in enumerate(new):
        if isinstance(size, SymbolicSize):
            # At a call it might be a 0 that copies a dimension, or a -1.
            least = 0 if allowzero or x.shape[axis : axis + 1] == (size,) else 1
            graph.assume(size >= least, f"{size} is at least {least}")
        elif size < -1 or (size == 0 and not allowzero and axis >= x.rank) or new.count(-1) > 1:
            raise SourceError(message)
        elif size == 0 and not allowzero:
            new[axis] = x.shape[axis]
    if -1 in new:
        rest = -math.prod(new)
        graph.require(rest > 0, f"{message}: the -1 could stand for any size")
        new[new.index(-1)] = exact_quotient(math.prod(x.shape), rest)
    return reshape(graph, x, new)


def flatten(graph: OnnxBuilder, x: Value, *, axis: int) -> Value:
    axis = axis if axis == x.rank else axis_in(x.rank, axis)
    return reshape(graph, x, (math.prod(x.shape[:axis]), math.prod(x.shape[axis:])))


def _squeeze(graph: OnnxBuilder, x: Value, axes: Any = None) -> Value:
    if axes is None:
        for size in x.shape:
            if decide(term(size) == 1) is None:
                graph.assume(term(size) != 1, f"{size} is not 1")
                graph.is_inconclusive = True  # later nodes may count on a lower rank
        return reshape(graph, x, [size for size in x.shape if size != 1])
    dropped = axes_in(x.rank, graph.integers(axes))
    for axis in dropped:
        graph.require_equal(x.shape[axis], 1, f"axis {axis} of {listed(x.shape)} must have the size 1")
    kept = [axis for axis in range(x.rank) if axis not in dropped]
    shape = [x.shape[axis] for axis in kept]
    return graph.fold(lambda data: data.reshape(shape), x.type, x) or graph.view(
        shape, lambda *at: x[[at[kept.index(axis)] if axis in kept else 0 for axis in range(x.rank)]], x.type
    )


def _unsqueeze(graph: OnnxBuilder, x: Value, axes: Any) -> Value:
    shape, added = list(x.shape), graph.integers(axes)
    for axis in sorted(axes_in(x.rank + len(added), added)):
        shape.insert(axis, 1)
    return reshape(graph, x, shape)


def _transpose(graph: OnnxBuilder, x: Value, *, perm: list[int] | None = None) -> Value:
    order = perm or list(reversed(range(x.rank)))
    transposed = movement.transpose(x, order)
    return graph.fold(lambda data: data.transpose(order), x.type, x) or transposed


def _concat(graph: OnnxBuilder, *parts: Value, axis: int) -> Value:
    axis = axis_in(parts[0].rank, axis)
    if len({(part.rank, replaced(part.shape, axis)) for part in parts}) == 1:
        if folded := graph.fold(lambda *arrays: np.concatenate(arrays, axis), parts[0].type, *parts):
            return folded
    return movement.concatenate(parts, axis)


def _expand(graph: OnnxBuilder, x: Value, shape: Value) -> Value:
    common = graph.broadcast_shapes(x.shape, tuple(_dimensions(graph, shape)))
    folded = (
        graph.fold(lambda data: np.broadcast_to(data, graph.integers(list(common))), x.type, x)
        if is_small(common)
        else None
    )
    return folded or movement.broadcast_to(x, common)


def _constant_of_shape(graph: OnnxBuilder, shape: Value, *, value: Value | None = None) -> Value:
    return _expand(graph, reshape(graph, value or graph.known(0, Type.F32), ()), shape)


def _float_range(graph: OnnxBuilder, start: Value, limit: Value, delta: Value) -> Value:
    first, last, step = (reshape(graph, each, ())[()].to(Type.F64) for each in (start, limit, delta))
    if isinstance(delta, Known) and graph.elements(delta) == [0]:
        raise SourceError("the step must not be 0")
    is_plain = all(isinstance(x, Known) and graph.elements(x) == [n] for x, n in ((start, 0), (delta, 1)))
    if is_plain and limit in graph.whole_numbers:
        (length,) = graph.elements(graph.whole_numbers[limit])
        graph.assume(length <= 2**24, f"{length} is exact as a float")
    else:
        steps = graph.define(
            (), lambda: where(step == 0, -1, function("max", function("ceil", (last - first) / step), 0)), Type.I64
        )
        length = graph.size_from(steps)
        graph.require(length >= 0, "the step must not be 0")
    return graph.define([greatest(length, 0)], lambda i: i.to(Type.F64) * step + first, start.type)


def _range(graph: OnnxBuilder, start: Value, limit: Value, delta: Value, *, stash_type: int = 1) -> Value:
    if start.type.is_float:
        return _float_range(graph, start, limit, delta)
    (first,), (last,), (step,) = map(graph.elements, (start, limit, delta))
    if (step := concrete(step)) == 0:
        raise SourceError("the step must not be 0")
    count = ceil_divide(greatest(last - first if step > 0 else first - last, 0), abs(step))
    if is_small((count,)):
        return graph.known(np.array([first + step * n for n in range(concrete(count))], object), start.type)
    return graph.view([count], lambda i: i * step + first, start.type)


def _tile(graph: OnnxBuilder, x: Value, repeats: Value) -> Value:
    if len(counts := _dimensions(graph, repeats)) != x.rank:
        raise SourceError(f"a tensor of rank {x.rank} cannot be repeated by {listed(counts)}")
    if is_small((*x.shape, *counts)) and (
        folded := graph.fold(lambda data: np.tile(data, graph.integers(counts)), x.type, x)
    ):
        return folded
    for axis, count in enumerate(counts):
        if count != 1:
            x = graph.call("tile", x, count, axis, shape=replaced(x.shape, axis, x.shape[axis] * count))
    return x


def _triangle(graph: OnnxBuilder, x: Value, k: Value | None = None, *, upper: int) -> Value:
    if x.rank < 2:
        raise SourceError(f"the input must have rank 2 or more, not {x.rank}")
    if k is None or isinstance(k, Known):
        return graph.call("triu" if upper else "tril", x, *graph.elements(k))
    diagonal = reshape(graph, k, ())

    def element(*at: Term) -> Term:
        offset = at[-1] - at[-2]
        return where(offset >= diagonal[()] if upper else offset <= diagonal[()], x[at], term(0).to(x.type))

    return graph.define(x.shape, element, x.type)


def _eye_like(graph: OnnxBuilder, x: Value, *, k: int, dtype: int | None = None) -> Value:
    if x.rank != 2:
        raise SourceError(f"the input must have rank 2, not {x.rank}")
    return graph.define(x.shape, lambda i, j: j - i == k, type_of(dtype) if dtype else x.type)


def _blocks(graph: OnnxBuilder, size: Size, block: int) -> Size:
    graph.require(term(size % block) == 0, f"{size} is not a multiple of {block}")
    return exact_quotient(size, block)


def _depth_to_space(graph: OnnxBuilder, x: Value, *, blocksize: int, mode: str = "DCR") -> Value:
    batch, channels, height, width = x.shape
    depth, block = _blocks(graph, channels, blocksize**2), (blocksize, blocksize)
    parts, order = ((*block, depth), [0, 3, 4, 1, 5, 2]) if mode == "DCR" else ((depth, *block), [0, 1, 4, 2, 5, 3])
    moved = movement.transpose(movement.reshape(x, (batch, *parts, height, width)), order)
    return movement.reshape(moved, (batch, depth, height * blocksize, width * blocksize))


def _space_to_depth(graph: OnnxBuilder, x: Value, *, blocksize: int, mode: str = "DCR") -> Value:
    batch, channels, *image = x.shape
    height, width = (_blocks(graph, size, blocksize) for size in image)
    blocks = movement.reshape(x, (batch, channels, height, blocksize, width, blocksize))
    moved = movement.transpose(blocks, [0, 3, 5, 1, 2, 4] if mode == "DCR" else [0, 1, 3, 5, 2, 4])
    return movement.reshape(moved, (batch, channels * blocksize * blocksize, height, width))


CONVERTERS: dict[str, Converter] = {
    "Concat": _concat,
    "ConstantOfShape": _constant_of_shape,
    "DepthToSpace": _depth_to_space,
    "Expand": _expand,
    "EyeLike": _eye_like,
    "Flatten": flatten,
    "Range": _range,
    "Reshape": _reshape,
    "Shape": _shape,
    "Size": lambda graph, x: graph.known(np.array(math.prod(x.shape), object), Type.I64),
    "SpaceToDepth": _space_to_depth,
    "Squeeze": _squeeze,
    "Tile": _tile,
    "Transpose": _transpose,
    "Trilu": _triangle,
    "Unsqueeze": _unsqueeze,
}
