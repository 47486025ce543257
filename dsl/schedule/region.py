"""A group of statements as one tiled region, whatever the tile's size will be.

The results share an iteration space, which is split into tiles along its tiled dimensions. Every other statement is
pulled into the tile: it computes the box that its consumers there read, into a buffer.

A streamed region has one more tiled dimension, the last, which is serial: each tile runs through its blocks in order.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce

from akg.dsl.analysis.contractions import Contraction, Prepared
from akg.dsl.analysis.dependences import Access, reads_of
from akg.dsl.analysis.footprints import Interval, footprint
from akg.dsl.analysis.work import Sizes
from akg.dsl.ir.expression import COMBINE, TRUE, Axis, Expression, Tensor
from akg.dsl.ir.index import Symbol, index
from akg.dsl.ir.program import Assign
from akg.dsl.ir.ranges import Ranges, Simplifier
from akg.dsl.ir.statements import Names, iteration_axes, reads, reduction_of
from akg.dsl.schedule.streams import Stream


@dataclass(frozen=True)
class TiledDimension:
    """An axis of the shared space. A tile covers it from `first` to `last`."""

    axis: Axis
    first: Symbol
    last: Symbol

    @property
    def interval(self) -> Interval:
        return Interval(index(self.first), index(self.last))


class Region:
    def __init__(
        self,
        statements: Sequence[Assign],
        stored: Collection[Tensor],
        prepared: Sequence[Prepared],
        supports: Mapping[Assign, Expression],
        sizes: Sizes,
        names: Names,
        splittable: Collection[Assign] = (),
        stream: Stream | None = None,
    ) -> None:
        """`stored` are the tensors that go to memory. The others are defined whole, and read only here.

        The reduced axes of the `splittable` results may be tiled too. With a `stream`, the statements are its own.
        """
        self.splittable, self.stream = splittable, stream
        self.statements, self.supports, self.names = statements, supports, names
        self.results = [statement for statement in statements if statement.target.tensor in stored]
        self.locals = {s.target.tensor: s for s in statements if s.target.tensor not in stored}
        self.contractions: dict[Assign, Contraction] = {each.core: each.contraction for each in prepared}
        self.panels = {each.panels.target.tensor: each.core for each in prepared if each.panels}
        self.reads = {statement: reads_of(statement) for statement in statements}

        anchor = max(reversed(self.results), key=lambda result: sizes.points(self._tileable(result)))
        axes = self._in_memory_order(anchor)
        tiled_dimensions = [
            TiledDimension(axis, Symbol(f"first.{n}"), Symbol(f"last.{n}")) for n, axis in enumerate(axes)
        ]
        self.aligned = self._align(anchor, tiled_dimensions)
        self.serial: TiledDimension | None = None
        if stream:
            first, axis = next(iter(stream.blocked.items()))
            self.serial = TiledDimension(axis, Symbol("first.block"), Symbol("last.block"))
            self.aligned |= self._align(first, [self.serial])
        serial = [self.serial] if self.serial else []
        ends = [Axis(end, each.axis.extent) for each in tiled_dimensions + serial for end in (each.first, each.last)]
        self.simplify = Simplifier(Ranges(ends))
        self.boxes: dict[Assign, dict[Symbol, Interval]] = {}
        self.held: dict[Tensor, list[Interval]] = {}
        self._pull_producers_in()
        self.tiled_dimensions = [tiled for tiled in tiled_dimensions if self._can_tile(tiled)] + serial
        self.whole_dimensions = [tiled for tiled in tiled_dimensions if tiled not in self.tiled_dimensions]
        self.in_loop = self._statements_in_loop()

    def axis_along(self, statement: Assign, tiled: TiledDimension) -> Axis | None:
        return self.aligned.get((statement, tiled))

    def splits_reduction(self, statement: Assign, tiled: TiledDimension) -> bool:
        """Whether tiling this dimension splits the result's reduction, so that a final reduction must follow."""
        is_parallel = tiled is not self.serial
        return is_parallel and statement in self.results and self.axis_along(statement, tiled) not in statement.axes

    def around_loop(self) -> tuple[list[Assign], list[Assign]] | None:
        """The statements to run before the loop over blocks and after it, or None if there is no such order."""
        assert self.stream
        carried = {update.target.tensor for update in self.stream.initial}
        if not all(map(self._is_carried_whole, self.stream.initial)):
            return None
        of_one_block = {statement.target.tensor for statement in self.in_loop} - carried
        needed = {tensor for statement in self.in_loop for tensor in reads(statement)}
        before: list[Assign] = []
        after: list[Assign] = []
        for statement in reversed(self.statements):
            sources = reads(statement)
            if statement in self.in_loop:
                may_read_totals = statement in self.stream.initial or statement in self.stream.provisional
                if not (may_read_totals or carried.isdisjoint(sources)):
                    return None
            elif not of_one_block.isdisjoint(sources):
                return None
            elif statement.target.tensor not in needed:
                after.insert(0, statement)
            elif carried.isdisjoint(sources):
                before.insert(0, statement)
                needed.update(sources)
            else:
                return None
        return (before, after) if of_one_block <= self.locals.keys() else None

    def _is_carried_whole(self, update: Assign) -> bool:
        """Whether every block updates the same elements, and all those that any statement reads."""
        assert self.serial
        box, tensor = self.boxes[update], update.target.tensor
        if any(interval.symbols & {self.serial.first, self.serial.last} for interval in box.values()):
            return False
        pairs = zip(update.target.subscripts, self.held.get(tensor, ()), strict=False)
        return all(box[at.atom] == needed for at, needed in pairs if isinstance(at.atom, Symbol))

    def streamed_range(self) -> Interval:
        """The part of the serial axis in which some streamed reduction has terms, in one tile."""
        assert self.stream and self.serial
        ranges = []
        for statement, axis in self.stream.blocked.items():
            box = self.boxes[statement] | {axis.symbol: Interval.whole(axis.extent)}
            support = self.supports.get(statement, TRUE)
            ranges.append(footprint(axis.index, axis.extent, box, (), support, self.simplify))
        whole = self.serial.axis.extent
        return reduce(lambda a, b: a.join(b, whole, self.simplify), ranges)

    def _statements_in_loop(self) -> set[Assign]:
        if not (self.stream and self.serial):
            return set()
        ends = {self.serial.first, self.serial.last}
        moving = [s for s, box in self.boxes.items() if any(interval.symbols & ends for interval in box.values())]
        return {*moving, *self.stream.blocked, *self.stream.initial, *self.stream.provisional}

    def _tileable(self, statement: Assign) -> tuple[Axis, ...]:
        reduction = reduction_of(statement)
        divisible = statement in self.splittable and reduction and reduction.kind in COMBINE
        return iteration_axes(statement) if divisible and statement not in self.supports else statement.axes

    def _in_memory_order(self, anchor: Assign) -> list[Axis]:
        """The anchor's axes, ordered as in the access that uses most of them."""
        axes = self._tileable(anchor)
        candidates = [anchor.target, *(load for load, _, _ in self.reads[anchor])]
        widest = max(candidates, key=lambda load: sum(axis.symbol in load.symbols for axis in axes))
        places = {symbol: n for n, subscript in enumerate(widest.subscripts) for symbol in subscript.symbols}
        return sorted(axes, key=lambda axis: places.get(axis.symbol, -1))

    def _align(
        self, anchor: Assign, tiled_dimensions: list[TiledDimension]
    ) -> dict[tuple[Assign, TiledDimension], Axis]:
        """Finds each tiled dimension in the other statements, through subscripts that are a single axis."""
        links: dict[tuple[Assign | Tensor, Axis | int], list[tuple[Assign | Tensor, Axis | int]]] = {}
        for statement in self.statements:
            axes = {axis.index: axis for axis in iteration_axes(statement)}
            for load in (statement.target, *(load for load, _, _ in self.reads[statement])):
                for dimension, subscript in enumerate(load.subscripts):
                    if axis := axes.get(subscript):
                        links.setdefault((statement, axis), []).append((load.tensor, dimension))
                        links.setdefault((load.tensor, dimension), []).append((statement, axis))
        aligned: dict[tuple[Assign, TiledDimension], Axis] = {}
        seen: set[tuple[Assign | Tensor, Axis | int]] = set()
        queue: list[tuple[Assign | Tensor, Axis | int, TiledDimension]] = [
            (anchor, tiled.axis, tiled) for tiled in tiled_dimensions
        ]
        for owner, place, tiled in queue:
            if (owner, place) in seen or (owner, tiled) in aligned:
                continue
            if isinstance(owner, Assign) and isinstance(place, Axis):
                if place.extent is not tiled.axis.extent:
                    continue
                aligned[owner, tiled] = place
            seen.add((owner, place))
            queue += [(*neighbour, tiled) for neighbour in links.get((owner, place), [])]
        return aligned

    def _pull_producers_in(self) -> None:
        for statement in reversed(self.statements):
            box = {axis.symbol: Interval.whole(axis.extent) for axis in iteration_axes(statement)}
            if (tensor := statement.target.tensor) in self.locals:
                held = self.held.setdefault(tensor, [Interval.whole(size) for size in tensor.shape])
                if tensor in self.panels:
                    held[:] = self._for_all_rows(tensor, held)
                pairs = zip(statement.target.subscripts, held, strict=True)
                box |= {s.atom: interval for s, interval in pairs if isinstance(s.atom, Symbol)}
            else:
                own = ((tiled, axis) for (owner, tiled), axis in self.aligned.items() if owner is statement)
                box |= {axis.symbol: tiled.interval for tiled, axis in own if tiled is not self.serial}
            if self.stream and self.serial and (streamed := self.stream.blocked.get(statement)):
                box[streamed.symbol] = self.serial.interval
            if support := self.supports.get(statement):
                for axis in iteration_axes(statement)[len(statement.axes) :]:
                    box[axis.symbol] = footprint(axis.index, axis.extent, box, (), support, self.simplify)
            self.boxes[statement] = box
            for access in self.reads[statement]:
                if (source := access[0].tensor) in self.locals:
                    if self.stream and self.locals[source] in self.stream.initial:
                        access = (*access[:2], TRUE)  # a guard would make a running value's rows differ between blocks
                    needed = list(self._footprints(statement, access))
                    before = self.held.get(source, needed)
                    self.held[source] = [
                        a.join(b, size, self.simplify) for a, b, size in zip(before, needed, source.shape, strict=True)
                    ]

    def _for_all_rows(self, panels: Tensor, held: list[Interval]) -> list[Interval]:
        """Under a mask, later rows need more of the panels. Packing them all lets every row share one copy."""
        core = self.panels[panels]
        rows = self.boxes[core][self.contractions[core].rows.symbol].symbols
        return [
            Interval(interval.first, size - 1) if interval.first.known == 0 and rows & interval.symbols else interval
            for interval, size in zip(held, panels.shape, strict=True)
        ]

    def _footprints(self, statement: Assign, access: Access) -> Iterator[Interval]:
        load, inner, guard = access
        box = self.boxes[statement]
        # A reduction's axes are in the box only if it is the statement's whole value.
        inner = inner[len(box) - len(statement.axes) :]
        for subscript, size in zip(load.subscripts, load.tensor.shape, strict=True):
            yield (
                footprint(subscript, size, box, inner, guard, self.simplify)
                if size.known != 1
                else Interval.whole(size)
            )

    def _can_tile(self, tiled: TiledDimension) -> bool:
        """Whether every result can be tiled along the dimension, with no tile touching what another writes."""
        for result in self.results:
            axis = self.axis_along(result, tiled)
            if axis not in self._tileable(result):
                return False
            if axis not in result.axes and not self.names.can_hold(iteration_axes(result)):
                return False
            for reader in self.statements:
                for load, inner, _ in self.reads[reader] if reader is not result else ():
                    if load.tensor is result.target.tensor:
                        pairs = zip(
                            result.target.subscripts, self._footprints(reader, (load, inner, TRUE)), strict=True
                        )
                        if (axis.index, tiled.interval) not in pairs:
                            return False
        return True
