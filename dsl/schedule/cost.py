"""How long a region takes with given tile sizes, in cycles: arithmetic, data movement and overheads."""

from __future__ import annotations

import math
from collections.abc import Hashable
from dataclasses import dataclass
from typing import NamedTuple

from akg.dsl.ir.expression import Apply, Load, Tensor
from akg.dsl.ir.index import Symbol
from akg.dsl.ir.program import Assign
from akg.dsl.ir.statements import reduction_of
from akg.dsl.ir.traversal import loads, walk
from akg.dsl.options import Tile
from akg.dsl.schedule.contractions import Contraction
from akg.dsl.schedule.panels import panels_of
from akg.dsl.schedule.region import Region
from akg.dsl.schedule.work import Sizes
from akg.dsl.target import Target

# Orders of magnitude for a core that issues two vector instructions a cycle. Only their ratios matter.
_INSTRUCTION = 0.5
_ROW = 4  # starting an inner loop
_HORIZONTAL = 20  # folding a vector's lanes
_TURN = 24  # instructions' worth, for a vector that is transposed: its shuffles, and its half-used lines
_TASK = 60
_KERNEL = 100
_STRAGGLER = 0.3  # of a task: how long the other units wait for the last one
_CUT = 0.03  # of the work: each further cut brings tails and bounds that nothing else here counts
_LINE = 64  # bytes; memory moves in whole lines
_RAMP = 256  # bytes' worth of time that a prefetcher needs to pick up a new run


@dataclass(frozen=True)
class Cost:
    cycles: float  # from start to end, on all units
    work: float  # on all units together
    arithmetic: float
    buffer_bytes: int


class _Access(NamedTuple):
    tensor: Tensor
    steps: tuple[tuple[tuple[int, float], ...] | None, ...]  # for each dimension, (axis, slope) pairs, if it is affine
    shape: tuple[int, ...]
    axes: frozenset[int]


class _Work(NamedTuple):
    """One statement in one tile."""

    extents: list[int]
    touched: list[tuple[float, float]]  # for each access, the bytes and the contiguous runs that they lie in
    arithmetic: float


class _Stage:
    """One statement, reduced to numbers."""

    def __init__(self, statement: Assign, region: Region, sizes: Sizes, target: Target) -> None:
        self.sizes = sizes
        intervals = region.boxes[statement].values()
        self.lengths = tuple(interval.length for interval in intervals)
        symbols = list(region.boxes[statement])
        self.cuts = [[n for n, c in enumerate(region.cuts) if {c.first, c.last} & i.symbols] for i in intervals]
        self.depends = {n for cuts in self.cuts for n in cuts}
        self.work: dict[tuple[int, ...], _Work] = {}
        touched = [*(load for load, _, _ in region.reads[statement]), statement.target]
        self.accesses = list({load.tensor: _describe(load, symbols, sizes) for load in touched}.values())
        widest = max(self.accesses, key=lambda access: len(access.axes))
        self.inner = next((steps[-1][0] for steps in reversed(widest.steps) if steps), None)
        self.lanes = max(1, target.vector_bytes // max(4, statement.value.type.bytes))
        reduction = reduction_of(statement)
        body = [reduction.value, reduction.where] if reduction else [statement.value]
        self.instructions = 1 + sizes.instructions(*body, along=None if self.inner is None else symbols[self.inner])
        if not reduction and any(_leaps(access, self.inner) for access in self.accesses):
            self.instructions += _TURN
        self.reduces = reduction is not None
        self.row = _ROW + (_HORIZONTAL if self.inner is not None and self.inner >= len(statement.axes) else 0)
        self.contraction = region.contractions.get(statement)
        if self.contraction:
            self.inner, self.row = symbols.index(self.contraction.columns.symbol), 0
            self.rows = symbols.index(self.contraction.rows.symbol)
            self.instructions = _combining(statement, self.contraction)
        self.streamed = {load.tensor for load in loads(self.contraction.right)} if self.contraction else set()
        self.weight_bytes = sum(sizes(load.tensor.bytes) for load in touched if panels_of(load))
        self.block_rows = target.matrix.rows if target.matrix else 1
        self.splits = [n for n, cut in enumerate(region.cuts) if region.splits_reduction(statement, cut)]

    def in_tile(self, tile: tuple[int, ...], ends: dict[Symbol, int]) -> _Work:
        key = tuple([tile[cut] for cut in self.depends])
        if key not in self.work:
            extents = [max(1, self.sizes(length, ends)) for length in self.lengths]
            self.work[key] = _Work(extents, [_touched(a, extents) for a in self.accesses], self.arithmetic(extents))
        return self.work[key]

    def arithmetic(self, extents: list[int]) -> float:
        if self.inner is None:
            return math.prod(extents) * self.instructions * _INSTRUCTION
        rows, vectors = math.prod(extents) / extents[self.inner], -(-extents[self.inner] // self.lanes)
        return rows * (vectors * self.instructions * _INSTRUCTION + self.row)


def _combining(statement: Assign, contraction: Contraction) -> int:
    """The operations between a contraction's operands. The last of them joins the fold, as in an FMA."""
    operands = set(walk(contraction.left, contraction.right))
    return sum(isinstance(node, Apply) and node not in operands for node in walk(statement.value))


def _leaps(access: _Access, axis: int | None) -> bool:
    """Whether the axis moves the access from row to row, and never along one."""
    rows = [steps for steps, size in zip(access.steps, access.shape, strict=True) if size > 1]
    return axis in access.axes and bool(rows) and rows[-1] is not None and axis not in dict(rows[-1])


def _describe(load: Load, symbols: list[Symbol], sizes: Sizes) -> _Access:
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
    return _Access(load.tensor, tuple(steps), tuple(max(1, sizes(size)) for size in load.tensor.shape), axes)


def _touched(access: _Access, extents: list[int]) -> tuple[float, float]:
    """The bytes that a box touches, and the number of contiguous runs that they lie in."""
    elements = run = 1.0
    joined = True
    for steps, size in zip(reversed(access.steps), reversed(access.shape), strict=True):
        span = size if steps is None else min(size, 1 + int(sum([slope * (extents[n] - 1) for n, slope in steps])))
        elements *= span
        if joined:
            run, joined = run * span, span == size
    if None in access.steps:
        elements = min(elements, math.prod([extents[n] for n in access.axes]))
    return elements * access.tensor.type.bytes, max(1, elements / run)


class CostModel:
    def __init__(self, region: Region, sizes: Sizes, target: Target) -> None:
        self.region, self.target = region, target
        self.totals = tuple(max(1, sizes.extent(cut.axis)) for cut in region.cuts)
        self.stages = [_Stage(statement, region, sizes, target) for statement in region.statements]
        self.dynamic = tuple(n for n, cut in enumerate(region.cuts) if cut.axis.extent.terms)
        self.whole = {cut.first: 0 for cut in region.uncut} | {
            cut.last: sizes.extent(cut.axis) - 1 for cut in region.uncut
        }

    @property
    def key(self) -> Hashable:
        """Equal for regions that differ only in the names of their tensors, as the layers of a network do."""
        numbers: dict[Tensor, int] = {}

        def outline(access: _Access) -> Hashable:
            tensor = access.tensor
            return numbers.setdefault(tensor, len(numbers)), tensor.type, tensor in self.region.locals, *access[1:]

        stages = [
            (s.lengths, s.instructions, s.inner, s.row, *s.splits, *map(outline, s.accesses)) for s in self.stages
        ]
        return self.totals, self.dynamic, *self.whole.items(), *stages

    def rate(self, size: float) -> float:
        """Bytes a cycle from the fastest memory that keeps this much, with room to spare for what passes through."""
        fitting = (memory.bytes_per_cycle for memory in self.target.memories if size <= memory.bytes * 0.6)
        return next(fitting, self.target.bytes_per_cycle)

    def __call__(self, tile: Tile) -> Cost:
        counts = [-(-total // size) for total, size in zip(self.totals, tile.sizes, strict=True)]
        tasks = [-(-count // run) for count, run in zip(counts, tile.runs, strict=True)]
        serial = [n for n, run in enumerate(tile.runs) if run > 1]
        ends = dict(self.whole)
        for cut, total, length in zip(self.region.cuts, self.totals, tile.sizes, strict=True):
            ends[cut.first], ends[cut.last] = (total - length) // 2, (total + length) // 2 - 1

        works = [stage.in_tile(tile.sizes, ends) for stage in self.stages]
        depths = [max((n for n in serial if n in stage.depends), default=-1) for stage in self.stages]
        held: dict[int, dict[Tensor, float]] = {depth: {} for depth in (-1, *serial)}
        for stage, (_, touched, _), depth in zip(self.stages, works, depths, strict=True):
            for access, (size, _) in zip(stage.accesses, touched, strict=True):
                held[depth][access.tensor] = max(held[depth].get(access.tensor, 0), size)
        # What the statements inside a loop over tiles touch stays near, if it fits.
        near = {d: self.rate(sum(sum(held[inner].values()) for inner in held if inner >= d)) for d in held}

        arithmetic = overhead = 0.0
        seen: dict[Tensor, int] = {}
        for stage, (box, touched, computing), depth in zip(self.stages, works, depths, strict=True):
            # A partial tile costs its share along the cuts that the statement follows, and in full along the others.
            times = math.prod(
                self.totals[n] / tile.sizes[n] if n in stage.depends else counts[n] if n <= depth else tasks[n]
                for n in range(len(counts))
            )
            arithmetic += times * computing
            overhead += times * self.target.operation_cycles
            for access, (size, runs) in zip(stage.accesses, touched, strict=True):
                moves = depth < 0 or any(depth in stage.cuts[axis] for axis in access.axes)
                fresh = access.tensor not in seen and access.tensor not in self.region.locals
                if fresh:
                    far = self.rate(4 * math.prod(access.shape) * access.tensor.type.bytes)
                    fetches = times if moves else times / tile.runs[depth]
                    overhead += fetches * (size + runs * (_LINE + _RAMP)) / min(far, near[depth])
                if access.tensor in stage.streamed:
                    overhead += times * self._streaming(size, -(-box[stage.rows] // stage.block_rows))
                elif not (fresh and moves):
                    overhead += times * size / near[min(depth, seen.get(access.tensor, depth)) if moves else depth]
                seen[access.tensor] = depth
            if any(counts[n] > 1 for n in stage.splits):
                overhead += _KERNEL + times * 3 * (touched[-1][0] + _RAMP) / self.target.bytes_per_cycle

        count = math.prod(tasks)
        work = _KERNEL + count * _TASK + (arithmetic + overhead) * (1 + _CUT * sum(n > 1 for n in counts))
        longest = work * math.prod(
            min(1, s * r / total) for s, r, total in zip(tile.sizes, tile.runs, self.totals, strict=True)
        )
        shared = max(work / self.target.units, longest) + self.target.launch_cycles + _STRAGGLER * longest
        buffers = sum(int(max(level.get(tensor, 0) for level in held.values())) for tensor in self.region.locals)
        return Cost(min(work, shared) + self._lost_in_small_calls(tasks), work, arithmetic, buffers)

    def _lost_in_small_calls(self, tasks: list[int]) -> float:
        """With dynamic sizes a call may have one row, and all its time goes in reading the weights.

        This is what it then loses if only the cuts along dynamic axes share that work out.
        """
        if not self.dynamic:
            return 0
        lost, units = 0.0, self.target.units
        for stage in self.stages:
            parts = math.prod(tasks[n] for n in stage.depends if n not in self.dynamic)
            lost += stage.weight_bytes / self.target.bytes_per_cycle * (-(-parts // units) / parts - 1 / units)
        return lost

    def _streaming(self, size: float, passes: int) -> float:
        """A contraction's `right` passes every block of rows: behind the arithmetic, unless it comes from afar."""
        second = self.target.second_memory.bytes_per_cycle
        return passes * size * max(0, 1 / self.rate(size) - 1 / second)
