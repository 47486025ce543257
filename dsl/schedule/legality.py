"""Checks a finished tiling against the accesses, with isl, trusting nothing that chose it."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator

from akg.dsl.analysis.dependences import Access, relation
from akg.dsl.analysis.footprints import Box, Interval
from akg.dsl.budget import answer
from akg.dsl.errors import InternalError
from akg.dsl.ir.expression import TRUE, Axis, Expression, Tensor
from akg.dsl.ir.index import Symbol, index
from akg.dsl.ir.program import Assign
from akg.dsl.ir.ranges import Ranges
from akg.dsl.ir.statements import iteration_axes
from akg.dsl.polyhedra import Map, Polyhedra
from akg.dsl.schedule.outlines import outline_group
from akg.dsl.schedule.tiling import Tiling


def check_tiling(tiling: Tiling, checked: set[Hashable]) -> None:
    """A tiling is legal by construction and this is a second opinion, so it ends where isl's budget does.

    `checked` holds the tilings that have passed, in a form that leaves out only the names of their tensors.
    """
    region = tiling.region
    supports = {statement.target.tensor: support for statement, support in region.supports.items()}
    outline = outline_group(region.statements, [result.target.tensor for result in region.results], supports)
    boxes = [tuple(tiling.box(statement).items()) for statement in region.statements]
    if (key := (outline, *boxes, *(tile_split.counter for tile_split in tiling.tile_splits))) not in checked:
        answer(lambda: _check(tiling), None)
        checked.add(key)


def _check(tiling: Tiling) -> None:
    tiles = _Tiles(tiling)
    region = tiling.region
    for reader in region.statements:
        for access in region.reads[reader]:
            producer = region.locals.get(access[0].tensor)
            if producer and not tiles.touched(reader, access).is_subset(tiles.written(producer)):
                raise InternalError(f"a tile reads part of {access[0]} that it has not computed")
    if tiling.blocks and region.stream:
        blocks, tiles = tiles, _Tiles(Tiling(region, tiling.parallel_splits, tiling.target))
        for statement, axis in region.stream.blocked.items():
            if not blocks.run_each_term_once(
                statement, axis, tiling.blocks_to_run(), region.supports.get(statement, TRUE)
            ):
                raise InternalError(f"the blocks do not run each term of {statement.target} once")
    for result in region.results if tiling.parallel_splits else ():
        if not tiles.run_each_point_once(result, region.supports.get(result, TRUE)):
            raise InternalError(f"the tiles do not run each point of {result.target} once")
        for reader in region.statements:
            for access in region.reads[reader]:
                if access[0].tensor is result.target.tensor and tiles.cross(tiles.touched(reader, access), result):
                    raise InternalError(f"a tile reads part of {access[0]} that another tile writes")


class _Tiles:
    """Relations from a tile's counters to what happens in it."""

    def __init__(self, tiling: Tiling) -> None:
        self.counters = [tile_split.counter for tile_split in tiling.tile_splits]
        self.symbols = [counter.symbol for counter in self.counters]
        self.boxes = {statement: tiling.box(statement) for statement in tiling.region.statements}
        self.polyhedra = Polyhedra([*self.symbols, *(symbol for box in self.boxes.values() for symbol in box)])
        self.writes: dict[Assign, Map] = {}
        ends = [end for box in self.boxes.values() for each in box.values() for end in (each.first, each.last)]
        axes = [*self.counters, *(axis for statement in self.boxes for axis in iteration_axes(statement))]
        for bound in (*ends, *(axis.extent for axis in axes)):
            self.polyhedra.affine(bound)  # this names the parameters
        self.known = list(self._parameter_bounds())

    def _parameter_bounds(self) -> Iterator[str]:
        """What the boxes were simplified by: a size is not negative, and a term such as `6 // N` is at most 6."""
        ranges = Ranges()
        for value, name in self.polyhedra.names.items():
            if value.symbols.isdisjoint(self.polyhedra.variables):
                if math.isfinite(lowest := ranges.lowest(value)):
                    yield f"{int(lowest)} <= {name}"
                if math.isfinite(highest := ranges.highest(value)):
                    yield f"{name} <= {int(highest)}"

    def _domain(self, statement: Assign, count: int | None = None) -> list[str]:
        box = dict(list(self.boxes[statement].items())[:count])
        return [*self.known, *self.polyhedra.within(self.counters), *self._bounds(box)]

    def _bounds(self, box: Box) -> list[str]:
        affine = self.polyhedra.affine
        return [f"{affine(i.first)} <= {affine(index(symbol))} <= {affine(i.last)}" for symbol, i in box.items()]

    def _points(self, statement: Assign) -> Map:
        """The points that it runs in each tile. The text is slow to parse, so all its accesses share this one."""
        return self.polyhedra.map(self.symbols, list(map(index, self.boxes[statement])), self._domain(statement))

    def _elements(self, tensor: Tensor) -> Map:
        axes = [Axis(Symbol(f"element {n}"), size) for n, size in enumerate(tensor.shape)]
        self.polyhedra.variables.update(axis.symbol for axis in axes)
        return self.polyhedra.set([axis.symbol for axis in axes], self.polyhedra.within(axes))

    def touched(self, statement: Assign, access: Access) -> Map:
        reached = self._points(statement).apply_range(relation(self.polyhedra, list(self.boxes[statement]), access, []))
        return reached.intersect_range(self._elements(access[0].tensor))

    def written(self, statement: Assign) -> Map:
        if statement not in self.writes:
            domain = self._domain(statement, len(statement.axes))
            self.writes[statement] = relation(self.polyhedra, self.symbols, (statement.target, (), TRUE), domain)
        return self.writes[statement]

    def cross(self, touched: Map, writer: Assign) -> bool:
        """Whether some tile touches an element that another writes."""
        return not touched.apply_range(self.written(writer).reverse()).is_subset(touched.domain().identity())

    def run_each_point_once(self, statement: Assign, support: Expression) -> bool:
        """Points outside the support may be left out."""
        axes = iteration_axes(statement)
        points = self._points(statement)
        every = self.polyhedra.set([axis.symbol for axis in axes], [*self.known, *self.polyhedra.within(axes)])
        needed = self.polyhedra.set([axis.symbol for axis in axes], [self.polyhedra.condition(support)]).intersect(
            every
        )
        return bool(points.is_injective() and needed.is_subset(points.range()) and points.range().is_subset(every))

    def run_each_term_once(self, statement: Assign, axis: Axis, blocks: Interval, support: Expression) -> bool:
        """Whether, in each tile, these values of the last counter cover the statement's streamed axis exactly."""
        polyhedra, (*parallel, block), box = self.polyhedra, self.counters, self.boxes[statement]
        point = [*(counter.symbol for counter in parallel), *box]
        running = self._domain(statement) + self._bounds({block.symbol: blocks})
        ran = polyhedra.map([block.symbol], list(map(index, point)), running)
        others = self._bounds({symbol: interval for symbol, interval in box.items() if symbol is not axis.symbol})
        needed = polyhedra.set(
            point, [*self.known, *polyhedra.within([*parallel, axis]), *others, polyhedra.condition(support)]
        )
        return bool(ran.is_injective() and needed.is_subset(ran.range()))
