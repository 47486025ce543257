"""A region with a tile size: the counters that name a tile, the box that each statement runs there, the buffers."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

from akg.dsl.analysis.footprints import Interval
from akg.dsl.ir.expression import Axis, Load, Tensor
from akg.dsl.ir.index import ZERO, Index, Symbol, ceiling, index, least, total
from akg.dsl.ir.program import Assign
from akg.dsl.ir.ranges import Ranges, Simplifier
from akg.dsl.ir.traversal import Substitution
from akg.dsl.schedule.memory import aligned
from akg.dsl.schedule.region import Region, TiledDimension
from akg.dsl.target import Target


@dataclass(frozen=True)
class TileSplit:
    """A dimension split into tiles of `size`. `counter` numbers them, and one task runs `tiles_per_task` in a row."""

    tiled: TiledDimension
    size: int
    tiles_per_task: int
    counter: Axis

    @classmethod
    def of(cls, tiled: TiledDimension, size: int, tiles_per_task: int, stem: str = "tile") -> TileSplit:
        counter = Axis(Symbol(f"{stem}.{tiled.axis.symbol.name}"), ceiling(tiled.axis.extent, size))
        return cls(tiled, size, tiles_per_task, counter)

    @property
    def interval(self) -> Interval:
        first = self.counter.index * self.size
        exact = (self.tiled.axis.extent % self.size) is ZERO
        return Interval(first, (first + self.size if exact else least(first + self.size, self.tiled.axis.extent)) - 1)


class Tiling:
    def __init__(self, region: Region, tile_splits: list[TileSplit], target: Target) -> None:
        self.region, self.tile_splits, self.target = region, tile_splits, target
        self.ranges = Ranges(tile_split.counter for tile_split in tile_splits)
        self.simplify = Simplifier(self.ranges)
        self.blocks = next((each for each in tile_splits if each.tiled is region.serial), None)
        self.parallel_splits = [each for each in tile_splits if each is not self.blocks]
        made = {tile_split.tiled: tile_split.interval for tile_split in tile_splits}
        ends: dict[Symbol, Index] = {}
        for tiled in region.tiled_dimensions + region.whole_dimensions:
            interval = made.get(tiled) or Interval.whole(tiled.axis.extent)
            ends |= {tiled.first: interval.first, tiled.last: interval.last}
        self.place = Substitution(ends)

    def concrete(self, interval: Interval) -> Interval:
        return Interval(self.simplify(self.place(interval.first)), self.simplify(self.place(interval.last)))

    def box(self, statement: Assign) -> dict[Symbol, Interval]:
        """The points that the statement runs in one tile."""
        return {symbol: self.concrete(interval) for symbol, interval in self.region.boxes[statement].items()}

    def blocks_to_run(self) -> Interval:
        """The numbers of the blocks of the serial dimension that hold any work for one tile."""
        assert self.blocks
        needed = self.concrete(self.region.streamed_range())
        return Interval(*(self.simplify(end // self.blocks.size) for end in (needed.first, needed.last)))

    @cached_property
    def buffers(self) -> dict[Tensor, Tensor]:
        """The buffer that stands for each local, with room for its largest box."""
        buffers = {}
        for tensor in self.region.locals:
            most = [self.ranges.highest(self.concrete(interval).length) for interval in self.region.held[tensor]]
            shape = [
                size if math.isinf(n) else index(max(0, int(n))) for n, size in zip(most, tensor.shape, strict=True)
            ]
            if tensor in self.region.panels:
                width = self.panel_width(tensor)
                shape = [ceiling(shape[-1], width), *shape[:-1], index(width)]
            buffers[tensor] = Tensor(tensor.name, tensor.type, tuple(shape))
        return buffers

    @property
    def footprint(self) -> Index:
        """The bytes that a task's buffers take at most."""
        return total(aligned(buffer.bytes) for buffer in self.buffers.values())

    def panel_width(self, tensor: Tensor) -> int:
        assert self.target.matrix
        return self.target.matrix.width(tensor.type)

    def promote(self, load: Load) -> Load:
        """The same element, in the buffer that holds it."""
        if load.tensor not in self.buffers:
            return load
        held = map(self.concrete, self.region.held[load.tensor])
        subscripts = [subscript - interval.first for subscript, interval in zip(load.subscripts, held, strict=True)]
        if load.tensor in self.region.panels:
            width = self.panel_width(load.tensor)
            subscripts = [subscripts[-1] // width, *subscripts[:-1], subscripts[-1] % width]
        return Load(self.buffers[load.tensor], tuple(subscripts))
