"""Tiles, the values of an expression over a chunk of a box, and what the vector unit does with them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from akg.backends.npu.codegen.mlir import Extent, MlirValue, MlirWriter, Shape, box, listed, static
from akg.dsl.ir.index import Index, Symbol


@dataclass(frozen=True)
class Lane:
    """An axis along which a chunk holds `size` points from `start`, of which the first `length` are real."""

    symbol: Symbol
    size: int
    start: Index
    length: Index


@dataclass(frozen=True)
class Tile:
    """A tensor with a dimension for each lane. With no lane it is a scalar, or a tensor of one element.

    Past a lane's length, and in the arm of a choice that is not taken, a tile holds anything at all.
    """

    value: MlirValue
    lanes: tuple[Lane, ...] = ()


def shape_of(lanes: Sequence[Lane]) -> Shape:
    return tuple(lane.size for lane in lanes) or (1,)


def arrange(writer: MlirWriter, tile: Tile, lanes: Sequence[Lane]) -> MlirValue:
    """The tile as a tensor over these lanes, which include its own: transposed and broadcast as needed."""
    value = tile.value
    if not tile.lanes:
        return value if value.shape == shape_of(lanes) else writer.fill(writer.scalar(value), shape_of(lanes))
    own = tuple(lane for lane in lanes if lane in tile.lanes)
    if own != tile.lanes:
        order = f"permutation = [{listed([tile.lanes.index(lane) for lane in own])}]"
        value = writer.structured("transpose", value, writer.empty(value.element, shape_of(own)), order)
    if added := [n for n, lane in enumerate(lanes) if lane not in own]:
        into = writer.empty(value.element, shape_of(lanes))
        value = writer.structured("broadcast", value, into, f"dimensions = [{listed(added)}]")
    return value


def pad(writer: MlirWriter, tensor: MlirValue, lengths: Sequence[Extent], filler: MlirValue) -> MlirValue:
    """The tensor, with the filler everywhere past these lengths."""
    if static(lengths) == tensor.shape or tensor.shape is None:
        return tensor
    real, ground = writer.corner(tensor, lengths), writer.fill(filler, tensor.shape)
    place = box([0] * len(lengths), lengths)
    return writer.emit(
        f"tensor.insert_slice {real} into {ground}{place} : {real.type} into", real.element, tensor.shape
    )


def reduce_lane(writer: MlirWriter, tile: Tile, lane: Lane, instruction: str, identity: MlirValue) -> Tile:
    """Always from the identity: the vendor's compiler drops any other start."""
    rest = tuple(other for other in tile.lanes if other != lane)
    start = writer.fill(identity, tuple(other.size for other in rest))
    item, total, combined = (writer.fresh(identity.element) for _ in range(3))
    step = f"{combined} = {instruction} {item}, {total.typed} linalg.yield {combined.typed}"
    detail = f"dimensions = [{tile.lanes.index(lane)}] ({item.typed}, {total.typed}) {{ {step} }}"
    result = Tile(writer.structured("reduce", tile.value, start, detail), rest)
    return result if rest else replace(result, value=writer.scalar(result.value))
