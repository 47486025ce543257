"""Reads and writes tiles: by copies to and from global memory, or as the buffers that stay in UB."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from akg.backends.npu.codegen.formulas import Formula
from akg.backends.npu.codegen.frame import CORE, Spill, pitch
from akg.backends.npu.codegen.mlir import Extent, MlirValue, box, listed, static, strided
from akg.backends.npu.codegen.primitives import NARROW, held_as, stored_as
from akg.backends.npu.codegen.tiles import Lane, Tile, arrange, shape_of
from akg.backends.npu.codegen.windows import Window, window_of
from akg.dsl.ir.expression import FALSE, TRUE, Expression, Load, Tensor
from akg.dsl.ir.index import ZERO, Index, index
from akg.dsl.ir.types import Type

if TYPE_CHECKING:
    from akg.backends.npu.codegen.scope import MlirScope


@dataclass(frozen=True)
class Held:
    """A buffer's contents, with the buffer's dimension for each of the tile's. Its other subscripts are 0."""

    value: MlirValue
    dimensions: tuple[int, ...]


def read(scope: MlirScope, load: Load) -> Tile:
    if load.tensor in scope.frame.resident:
        return _read_buffer(scope, load)
    tile = copy_in(scope, load)
    if load.type not in (*NARROW, Type.BOOL):
        return tile
    wide = Tile(scope.writer.convert("extsi", tile.value, "i32"), tile.lanes)
    number = Formula(scope.name(wide, Type.I32))
    return scope.tile(number.to(load.type).node) if load.type in (Type.U8, Type.BOOL) else wide


def write(scope: MlirScope, target: Load, tile: Tile) -> None:
    writer = scope.writer
    if target.tensor in scope.frame.resident:
        return _write_buffer(scope, target, tile)
    if target.type is Type.BOOL:
        tile = scope.tile(Formula(scope.name(tile, Type.BOOL)).to(Type.I32).node)
    window = window_of(target, scope.lanes, scope.ranges)
    value = arrange(writer, tile, window.lanes)
    if held_as(target.type) != stored_as(target.type):
        value = writer.convert("trunci", value, stored_as(target.type))
    with scope.when(window.condition) as inside:
        counts = _extents(inside, window.counts, 1)
        part, view = writer.corner(value, counts), _view(inside, target.tensor, window, counts)
        types = f"({part.type}, {view.type}) -> ()"
        writer.run(f"bufferization.materialize_in_destination {part} in writable {view} : {types}")
    return None


def copy_in(scope: MlirScope, load: Load, zero_when: Expression = FALSE) -> Tile:
    """The elements as they are stored. What the copy leaves out is zero if `zero_when` holds."""
    writer, window = scope.writer, window_of(load, scope.lanes, scope.ranges)
    element, shape = stored_as(load.type), shape_of(window.lanes)
    room = part = writer.emit("memref.alloc() :", element, shape, "")
    if zero_when is not FALSE:
        zero = writer.constant(0, element)
        with scope.when(zero_when, " {hivm.unlikely_condition}" * (zero_when is not TRUE)):
            writer.run(f"linalg.fill ins({zero.typed}) outs({room.typed})")
    with scope.when(window.condition) as inside:
        skips, counts = _extents(inside, window.skips, 0), _extents(inside, window.counts, 1)
        if static(counts) != shape:
            strides = tuple(math.prod(lane.size for lane in window.lanes[n + 1 :]) for n in range(len(shape)))
            fixed = [skip * stride for skip, stride in zip(skips, strides, strict=True) if isinstance(skip, int)]
            layout = strided(strides, sum(fixed) if len(fixed) == len(skips) else None)
            text = f"memref.subview {room}{box(skips, counts)} : {room.type} to"
            part = writer.emit(text, element, static(counts), layout)
        view = _view(inside, load.tensor, window, counts)
        writer.run(f"memref.copy {view}, {part} : {view.type} to {part.type}")
    result = writer.fresh(element, shape)
    writer.run(f"{result} = bufferization.to_tensor {room} restrict writable : {room.type}")
    return Tile(result, window.lanes)


def _extents(scope: MlirScope, values: Sequence[Index], alone: int) -> list[Extent]:
    """`alone` serves the one dimension of a tile without lanes."""
    return [scope.extent(value) for value in values] or [alone]


def _view(scope: MlirScope, tensor: Tensor, window: Window, counts: Sequence[Extent]) -> MlirValue:
    pointer, strides = scope.frame.pointer(tensor), _extents(scope, window.strides, 1)
    own = index(CORE) * pitch(tensor) if tensor in scope.frame.private else ZERO
    offset = scope.extent(window.offset + own)
    place = f"offset: [{offset}], sizes: [{listed(counts)}], strides: [{listed(strides)}]"
    layout = strided(static(strides), *static([offset]))
    text = f"memref.reinterpret_cast {pointer} to {place} : {pointer.type} to"
    return scope.writer.emit(text, pointer.element, static(counts), layout)


def _lanes_of(scope: MlirScope, access: Load) -> dict[int, Lane]:
    """The lane along each dimension of a buffer. Only a tile's corner is sure to be aligned, so no other is taken."""
    whole = {index(lane.symbol): lane for lane in scope.lanes if lane.start is ZERO}
    lanes = {n: whole.pop(subscript, None) for n, subscript in enumerate(access.subscripts) if subscript is not ZERO}
    if None in lanes.values():
        raise Spill(access.tensor)
    return {n: lane for n, lane in lanes.items() if lane}


def _write_buffer(scope: MlirScope, target: Load, tile: Tile) -> None:
    lanes = _lanes_of(scope, target)
    dimensions = {lane: n for n, lane in lanes.items()}
    order = tile.lanes if len(tile.lanes) == len(lanes) else tuple(dimensions)
    scope.buffers[target.tensor] = Held(arrange(scope.writer, tile, order), tuple(dimensions[lane] for lane in order))


def _read_buffer(scope: MlirScope, load: Load) -> Tile:
    held, lanes = scope.buffers.get(load.tensor), _lanes_of(scope, load)
    if held is None or sorted(held.dimensions) != list(lanes):
        raise Spill(load.tensor)
    order = tuple(lanes[n] for n in held.dimensions)
    if any(lane.size > (size or 0) for lane, size in zip(order, held.value.shape or (), strict=False)):
        raise Spill(load.tensor)
    return Tile(scope.writer.corner(held.value, [lane.size for lane in order] or [1]), order)
