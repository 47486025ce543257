"""The FRACTAL_NZ layout, which stores `[.., M, N]` as `[.., N/16, M/16, 16, 16]`, padded with zeros."""

from __future__ import annotations

from akg.dsl.graph.builder import Value
from akg.dsl.graph.movement import pad
from akg.importers.mindspore.schema import Malformed
from akg.importers.mindspore.values import Shape, reshape, shape_of, transpose, volume_of

_BLOCK = 16


def crop(x: Value, shape: Shape) -> Value:
    if len(shape) != x.rank or any(new > old for new, old in zip(shape, shape_of(x), strict=True)):
        raise Malformed("shape", f"{list(shape)} is not a part of {list(x.shape)}")
    return x if shape == x.shape else x.graph.view(shape, lambda *at: x[at], x.type)


def to_plain(x: Value) -> Value:
    """The padding stays."""
    if x.rank < 4:
        raise Malformed("format", f"a FRACTAL_NZ tensor cannot have the shape {list(x.shape)}")
    *batch, column_blocks, row_blocks, rows, columns = shape_of(x)
    first = len(batch)
    ordered = transpose(x, [*range(first), first + 1, first + 2, first, first + 3])
    return reshape(ordered, (*batch, row_blocks * rows, column_blocks * columns))


def to_fractal(x: Value) -> Value:
    *batch, rows, columns = shape_of(x := _padded_matrix(x, keep_ones=False))
    first, blocks = len(batch), reshape(x, (*batch, rows // _BLOCK, _BLOCK, columns // _BLOCK, _BLOCK))
    return transpose(blocks, [*range(first), first + 2, first, first + 1, first + 3])


def beside_fractal(x: Value) -> Value:
    """A plain tensor, arranged to broadcast against a FRACTAL_NZ one by its logical position."""
    if volume_of(x) == 1:
        return x
    if x.rank > 1 and 1 not in x.shape[-2:]:
        return to_fractal(x)
    *batch, rows, columns = shape_of(x := _padded_matrix(x, keep_ones=True))
    blocks = (columns // _BLOCK, 1, 1, _BLOCK) if rows == 1 else (1, rows // _BLOCK, _BLOCK, 1)
    return reshape(x, (*batch, *blocks))


def _padded_matrix(x: Value, keep_ones: bool) -> Value:
    x = reshape(x, (1,) * (2 - x.rank) + shape_of(x))
    tails = [0 if keep_ones and size == 1 else -size % _BLOCK for size in shape_of(x)[-2:]]
    return pad(x, [(0, tail) for tail in [0] * (x.rank - 2) + tails])
