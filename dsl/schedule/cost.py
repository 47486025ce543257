"""How long a region takes with given tile sizes, in cycles: arithmetic, data movement and overheads."""

from __future__ import annotations

import math
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from akg.dsl.analysis.contractions import Contraction
from akg.dsl.analysis.panels import panels_of
from akg.dsl.analysis.work import Sizes
from akg.dsl.ir.expression import Apply, Load, Tensor
from akg.dsl.ir.index import Index, Symbol
from akg.dsl.ir.node import Node, memoised
from akg.dsl.ir.program import Assign
from akg.dsl.ir.statements import reduction_of
from akg.dsl.ir.traversal import loads, walk
from akg.dsl.options import Tile
from akg.dsl.schedule.region import Region
from akg.dsl.target import Target

_STRAGGLER = 0.3  # of a task: how long the other units wait for the last one
_TILING_OVERHEAD = 0.03  # of the work, for each tiled dimension: tails and bounds that nothing else here counts


@dataclass(frozen=True)
class Cost:
    cycles: float  # from start to end, on all units
    work: float  # on all units together
    arithmetic: float
    buffer_bytes: int


@dataclass(frozen=True, eq=False)
class _Access(Node):
    """How a statement moves through a tensor. It is interned, so equal statements share their figures."""

    element_bytes: int
    steps: tuple[tuple[tuple[int, float], ...] | None, ...]  # for each dimension, (axis, slope) pairs, if it is affine
    shape: tuple[int, ...]
    axes: frozenset[int]


class _Work(NamedTuple):
    """One statement in one tile."""

    extents: tuple[int, ...]
    touched: list[tuple[float, float]]  # for each access, the bytes and the contiguous runs that they lie in
    arithmetic: float


class _Use(NamedTuple):
    """What holds for an access in every tile."""

    tiled_dimensions: set[int]  # along which it moves
    far_rate: float | None  # of the memory that it comes from, if this is the region's first use of its tensor
    previous_stage: int  # the last one to use the tensor, or else its own
    is_streamed: bool
    is_on_chip: bool  # a buffer, on a target where none spills


class _Stage:
    """One statement, reduced to numbers."""

    def __init__(self, statement: Assign, region: Region, sizes: Sizes, target: Target) -> None:
        self.sizes, self.costs = sizes, target.costs
        intervals = region.boxes[statement].values()
        self.lengths = tuple(interval.length for interval in intervals)
        symbols = list(region.boxes[statement])
        self.tiled_dimensions = [
            [n for n, c in enumerate(region.tiled_dimensions) if {c.first, c.last} & i.symbols] for i in intervals
        ]
        self.depends = {n for tiled_dimensions in self.tiled_dimensions for n in tiled_dimensions}
        if statement in region.in_loop:
            self.depends.add(len(region.tiled_dimensions) - 1)
        self.work: dict[tuple[int, ...], _Work] = {}
        touched = [*(load for load, _, _ in region.reads[statement]), statement.target]
        last_loads = {load.tensor: load for load in touched}
        self.tensors = list(last_loads)
        is_near = all(load.tensor in region.locals for load in touched[:-1])
        self.start_cycles = (is_near and target.buffer_operation_cycles) or target.operation_cycles
        self.accesses = [_describe(load, tuple(symbols), sizes) for load in last_loads.values()]
        widest = max(self.accesses, key=lambda access: len(access.axes))
        self.inner = next((steps[-1][0] for steps in reversed(widest.steps) if steps), None)
        self.lanes = max(1, target.vector_bytes // max(4, statement.value.type.bytes))
        reduction = reduction_of(statement)
        body = [reduction.value, reduction.where] if reduction else [statement.value]
        self.instructions = 1 + sizes.instructions(*body, along=None if self.inner is None else symbols[self.inner])
        if not reduction and any(_is_strided(access, self.inner) for access in self.accesses):
            self.instructions += self.costs.transpose / self.costs.instruction
        self.reduces = reduction is not None
        folds_lanes = self.inner is not None and self.inner >= len(statement.axes)
        self.row = self.costs.row + self.costs.horizontal * folds_lanes
        self.contraction = region.contractions.get(statement)
        if self.contraction:
            self.inner, self.row = symbols.index(self.contraction.columns.symbol), 0
            self.rows = symbols.index(self.contraction.rows.symbol)
            self.instructions = _combining(statement, self.contraction)
        self.streamed = {load.tensor for load in loads(self.contraction.right)} if self.contraction else set()
        self.weight_bytes = sum(sizes(load.tensor.bytes) for load in touched if panels_of(load))
        self.block_rows = target.matrix.rows if target.matrix else 1
        self.splits = [
            n for n, tiled in enumerate(region.tiled_dimensions) if region.splits_reduction(statement, tiled)
        ]

    def in_tile(self, tile: tuple[int, ...], ends: dict[Symbol, int]) -> _Work:
        key = tuple([tile[tiled] for tiled in self.depends])
        if key not in self.work:
            extents = tuple([max(1, self.sizes(length, ends)) for length in self.lengths])
            self.work[key] = _Work(extents, [_touched(a, extents) for a in self.accesses], self.arithmetic(extents))
        return self.work[key]

    def arithmetic(self, extents: tuple[int, ...]) -> float:
        if self.inner is None:
            return math.prod(extents) * self.instructions * self.costs.instruction
        rows, vectors = math.prod(extents) / extents[self.inner], -(-extents[self.inner] // self.lanes)
        return rows * (vectors * self.instructions * self.costs.instruction + self.row)


def _combining(statement: Assign, contraction: Contraction) -> int:
    """The operations between a contraction's operands. The last of them joins the fold, as in an FMA."""
    both = {contraction.rows.symbol, contraction.columns.symbol}
    return sum(isinstance(node, Apply) and both <= node.symbols for node in walk(statement.value))


def _is_strided(access: _Access, axis: int | None) -> bool:
    """Whether the axis moves the access from row to row, and never along one."""
    rows = [steps for steps, size in zip(access.steps, access.shape, strict=True) if size > 1]
    return axis in access.axes and bool(rows) and rows[-1] is not None and axis not in dict(rows[-1])


@memoised
def _describe(load: Load, symbols: tuple[Symbol, ...], sizes: Sizes) -> _Access:
    steps: list[tuple[tuple[int, float], ...] | None] = []
    panels = panels_of(load)
    for subscript in load.subscripts:
        if panels and panels.columns in subscript.symbols and panels.columns in symbols:
            slope = 1 if subscript is load.subscripts[-1] else 1 / panels.width
            steps.append(((symbols.index(panels.columns), slope),))
            continue
        slopes = [(n, subscript.slope(symbol)) for n, symbol in enumerate(symbols) if symbol in subscript.symbols]
        regular = all(slope for _, slope in slopes) and all(isinstance(a, Symbol) for a in subscript.atoms)
        steps.append(
            tuple(sorted(((n, abs(s or 0)) for n, s in slopes), key=lambda p: (-p[1], -p[0]))) if regular else None
        )
    axes = frozenset(n for n, symbol in enumerate(symbols) if symbol in load.symbols)
    return _Access(load.type.bytes, tuple(steps), tuple(max(1, sizes(size)) for size in load.tensor.shape), axes)


@memoised
def _touched(access: _Access, extents: tuple[int, ...]) -> tuple[float, float]:
    """The bytes that a box touches, and the number of contiguous runs that they lie in."""
    elements = run = 1.0
    joined = True
    for steps, size in zip(access.steps[::-1], access.shape[::-1], strict=True):
        span = size
        if steps is not None and size > 1:
            reach = 0.0
            for n, slope in steps:
                reach += slope * (extents[n] - 1)
            span = min(size, 1 + int(reach))
        elements *= span
        if joined:
            run, joined = run * span, span == size
    if None in access.steps:
        elements = min(elements, math.prod([extents[n] for n in access.axes]))
    return elements * access.element_bytes, max(1, elements / run)


class CostModel:
    def __init__(self, region: Region, sizes: Sizes, target: Target) -> None:
        self.region, self.sizes, self.target = region, sizes, target
        self.totals = tuple(max(1, sizes.extent(tiled.axis)) for tiled in region.tiled_dimensions)
        self.stages = [_Stage(statement, region, sizes, target) for statement in region.statements]
        self.dynamic = tuple(n for n, tiled in enumerate(region.tiled_dimensions) if tiled.axis.extent.terms)
        self.serial = len(self.totals) - 1 if region.serial else None
        self.whole = {tiled.first: 0 for tiled in region.whole_dimensions} | {
            tiled.last: sizes.extent(tiled.axis) - 1 for tiled in region.whole_dimensions
        }
        self.rates = [(memory.bytes * 0.6, memory.bytes_per_cycle) for memory in target.memories]
        self.run_bytes = (not region.contractions and target.costs.exposed_run_bytes) or target.costs.run_bytes
        self.second_rate = target.second_memory.bytes_per_cycle

    @property
    def key(self) -> Hashable:
        """Equal for regions that differ only in the names of their tensors, as the layers of a network do."""
        numbers: dict[Tensor, int] = {}

        def outline(tensor: Tensor) -> Hashable:
            return numbers.setdefault(tensor, len(numbers)), tensor.type, tensor in self.region.locals

        stages = [
            (s.lengths, s.instructions, s.inner, s.row, *s.splits, *s.accesses, *map(outline, s.tensors))
            for s in self.stages
        ]
        return self.totals, self.run_bytes, self.dynamic, self.serial, *self.whole.items(), *stages

    def rate(self, size: float) -> float:
        """Bytes a cycle from the fastest memory that keeps this much, with room to spare for what passes through."""
        for room, rate in self.rates:
            if size <= room:
                return rate
        return self.target.bytes_per_cycle

    @cached_property
    def uses(self) -> list[list[_Use]]:
        """For each access of each stage."""
        uses: list[list[_Use]] = []
        users: dict[Tensor, int] = {}
        for number, stage in enumerate(self.stages):
            uses.append([])
            for tensor, access in zip(stage.tensors, stage.accesses, strict=True):
                fresh = tensor not in users and tensor not in self.region.locals
                far_rate = self.rate(4 * math.prod(access.shape) * access.element_bytes) if fresh else None
                tiled_dimensions = {tiled for axis in access.axes for tiled in stage.tiled_dimensions[axis]}
                previous, is_on_chip = (
                    users.get(tensor, number),
                    tensor in self.region.locals and not self.target.spills,
                )
                uses[-1].append(_Use(tiled_dimensions, far_rate, previous, tensor in stage.streamed, is_on_chip))
                users[tensor] = number
        return uses

    def __call__(self, tile: Tile) -> Cost:
        """The search spends most of its time here, hence the plain loops."""
        counts, tasks, serial, ends, tiles_per_task = [], [], [], dict(self.whole), list(tile.runs)
        for n, tiled in enumerate(self.region.tiled_dimensions):
            total, length = self.totals[n], tile.sizes[n]
            counts.append(-(-total // length))
            if n == self.serial:
                tiles_per_task[n] = counts[n]
            tasks.append(-(-counts[n] // tiles_per_task[n]))
            if tiles_per_task[n] > 1 or n == self.serial:
                serial.append(n)
            ends[tiled.first], ends[tiled.last] = (total - length) // 2, (total + length) // 2 - 1

        blocks_run = self._share_of_blocks(ends, tile)
        works, depths = [], []
        held: dict[int, dict[Tensor, float]] = {depth: {} for depth in (-1, *serial)}
        for stage in self.stages:
            depth = -1
            for n in serial:
                if n in stage.depends:
                    depth = n
            works.append(stage.in_tile(tile.sizes, ends))
            depths.append(depth)
            level = held[depth]
            for tensor, (size, _) in zip(stage.tensors, works[-1].touched, strict=True):
                if size > level.get(tensor, 0):
                    level[tensor] = size
        # What the statements inside a loop over tiles touch stays near, if it fits.
        near, inside = {}, 0.0
        for depth in reversed(held):
            inside += sum(held[depth].values())
            near[depth] = self.rate(inside)

        arithmetic, overhead, costs = 0.0, 0.0, self.target.costs
        for stage, (box, touched, computing), depth, uses in zip(self.stages, works, depths, self.uses, strict=True):
            # A partial tile costs its share along the dimensions that the statement follows, and in full elsewhere.
            times = 1.0
            for n, total in enumerate(self.totals):
                times *= total / tile.sizes[n] if n in stage.depends else counts[n] if n <= depth else tasks[n]
            times *= blocks_run if self.serial in stage.depends else 1
            arithmetic += times * computing
            overhead += times * stage.start_cycles
            for use, (size, runs) in zip(uses, touched, strict=True):
                tiled_dimensions, far_rate, previous, is_streamed, is_on_chip = use
                moves = depth < 0 or depth in tiled_dimensions
                if far_rate:
                    fetches = times if moves else times / tiles_per_task[depth]
                    overhead += fetches * (size + runs * self.run_bytes) / min(far_rate, near[depth])
                if is_on_chip:
                    overhead += times * size / self.rates[-1][1]
                elif is_streamed:
                    overhead += times * self._streaming(size, -(-box[stage.rows] // stage.block_rows))
                elif not (far_rate and moves):
                    overhead += times * size / near[depths[previous] if moves and depths[previous] < depth else depth]
            if stage.splits and any(counts[n] > 1 for n in stage.splits):
                overhead += costs.kernel + times * 3 * (touched[-1][0] + costs.run_bytes) / self.target.bytes_per_cycle

        splits_made = len(counts) - counts.count(1)
        work = (
            costs.kernel
            + math.prod(tasks) * costs.task
            + (arithmetic + overhead) * (1 + _TILING_OVERHEAD * splits_made)
        )
        longest = work * math.prod(
            [min(1, s * r / total) for s, r, total in zip(tile.sizes, tiles_per_task, self.totals, strict=True)]
        )
        shared = max(work / self.target.units, longest) + self.target.launch_cycles + _STRAGGLER * longest
        buffers = sum([int(max([level.get(tensor, 0) for level in held.values()])) for tensor in self.region.locals])
        return Cost(min(work, shared) + self._lost_in_small_calls(tasks), work, arithmetic, buffers)

    def _share_of_blocks(self, ends: dict[Symbol, int], tile: Tile) -> float:
        """What a typical tile runs of its blocks under a mask. The constants for a cache were fitted without this."""
        if self.serial is None or self.target.spills:
            return 1
        points = self.sizes(self._streamed_length, ends)
        return min(1, max(points, tile.sizes[self.serial]) / self.totals[self.serial])

    @cached_property
    def _streamed_length(self) -> Index:
        return self.region.streamed_range().length

    def _lost_in_small_calls(self, tasks: list[int]) -> float:
        """With dynamic sizes a call may have one row, and all its time goes in reading the weights.

        This is what it then loses if that work is shared out only along dynamic axes.
        """
        if not self.dynamic:
            return 0
        lost, units = 0.0, self.target.units
        for stage in self.stages:
            if stage.weight_bytes:
                parts = math.prod([tasks[n] for n in stage.depends if n not in self.dynamic])
                lost += stage.weight_bytes / self.target.bytes_per_cycle * (-(-parts // units) / parts - 1 / units)
        return lost

    def _streaming(self, size: float, passes: int) -> float:
        """A contraction's `right` passes every block of rows: behind the arithmetic, unless it comes from afar."""
        return passes * size * max(0, 1 / self.rate(size) - 1 / self.second_rate)
