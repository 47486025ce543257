"""Chooses how a group of statements is tiled, by descending the cost model."""

from __future__ import annotations

import math
from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from akg.dsl.analysis.exponentials import is_row_maximum
from akg.dsl.ir.expression import Axis, Load, Tensor
from akg.dsl.ir.index import Index, Quotient, Remainder
from akg.dsl.ir.program import Assign, Program
from akg.dsl.ir.ranges import Ranges
from akg.dsl.ir.statements import is_recomputed, reduction_of
from akg.dsl.ir.traversal import walk
from akg.dsl.options import Options, Tile
from akg.dsl.schedule.candidates import Candidates
from akg.dsl.schedule.cost import Cost, CostModel
from akg.dsl.schedule.outlines import outline_group
from akg.dsl.schedule.region import Region, TiledDimension
from akg.dsl.schedule.tiling import TileSplit, Tiling
from akg.dsl.target import MatrixUnit, Target
from akg.dsl.trace import TileSpace

_PATIENCE = 1.5  # the descent ends once it is this much worse than the best that it has seen
_TILES_PER_TASK = 16
_LONGEST_ROW = 1024  # a tile keeps whole the rows of a reshape up to this length, which spares it `//` and `%`
_MOST_BLOCKS = 2048  # of a streamed reduction, whose results are added up one by one
_OVERFLOW_PENALTY = 2  # a softmax whose rows outgrow the cache is streamed unless that costs this many times as much
_FAR_BEYOND_CACHE = 8  # times its size; a backward that recomputes in order to save memory then pays the penalty twice


@dataclass(frozen=True)
class Plan:
    tiling: Tiling
    cost: Cost
    space: TileSpace
    members: tuple[Tensor, ...] = ()  # what the group's own statements set, though the region may do without some
    alternatives: tuple[Plan, ...] = ()  # of the same group, with its reductions streamed or split otherwise


class Estimate(NamedTuple):
    """What fusion needs to know of a plan."""

    cost: Cost
    footprint: Index
    streams_softmax: bool

    @classmethod
    def of(cls, plan: Plan) -> Estimate:
        stream = plan.tiling.region.stream
        return cls(plan.cost, plan.tiling.footprint, bool(stream and stream.provisional))


class Planner:
    def __init__(self, program: Program, target: Target, options: Options) -> None:
        self.options = options
        self.candidates = Candidates(program, target)
        self.target, self.sizes, self.names = target, self.candidates.sizes, self.candidates.names
        hard = None if target.spills else target.memories[-1].bytes
        self.limit = min((limit for limit in (options.memory_limit, hard) if limit is not None), default=math.inf)
        self.descents: dict[Hashable, tuple[Tile, Cost]] = {}
        self.checked: set[Hashable] = set()  # for `check_tiling`
        self.estimates: dict[Hashable, Estimate | None] = {}

    def estimate(self, statements: Sequence[Assign], stored: Collection[Tensor], ranges: Ranges) -> Estimate | None:
        """The figures of `plan`, which runs once for all the layers that are equal."""
        if (key := (outline_group(statements, stored, self.candidates.supports), ranges.axes)) not in self.estimates:
            plan = self.plan(statements, stored, ranges)
            self.estimates[key] = Estimate.of(plan) if plan else None
        return self.estimates[key]

    def plan(self, statements: Sequence[Assign], stored: Collection[Tensor], ranges: Ranges) -> Plan | None:
        """The best tiling whose buffers keep the memory limit, if there is one. A single statement always has one."""
        members = tuple(statement.target.tensor for statement in statements)
        regions = self.candidates.packed(statements, stored, ranges)
        if plans := [replace(plan, members=members) for region in regions if (plan := self._search(region))]:
            best = min(plans, key=_preference)
            cheapest = min((plan.cost for plan in plans), key=lambda cost: cost.cycles)
            cost = best.cost if _recomputes(statements) else cheapest  # so that no fusion takes its streaming away
            return replace(best, cost=cost, alternatives=tuple(plan for plan in plans if plan is not best))
        return self._search(self.candidates.unpacked(statements, stored))

    def plan_final_reduction(self, statement: Assign) -> Plan:
        plan = self._search(self.candidates.final_reduction(statement))
        assert plan
        return plan

    def _search(self, region: Region) -> Plan | None:
        model = CostModel(region, self.sizes, self.target)
        alignments = [self._alignment(region, tiled) for tiled in region.tiled_dimensions]
        limit = min(self.limit, self.target.second_memory.bytes) if region.serial else self.limit
        # The model measures a typical tile, without padding: if the largest one is over the limit, aim lower.
        for share in (1, 0.5, 0.1) if self.limit < math.inf else (1,):
            if (key := (model.key, share, *alignments)) not in self.descents:
                self.descents[key] = self._descend(model, alignments, limit * share)
            if plan := self._with_tile(region, model, alignments, *self.descents[key]):
                return plan
        return None

    def retiled(self, plan: Plan) -> Plan:
        """The plan with the tile that was chosen for it elsewhere, if there is one and it keeps the limit."""
        for each in (plan, *plan.alternatives):
            if (tile := self.options.tile_for(each.space.key)) and each.space.holds(tile):
                model = CostModel(region := each.tiling.region, self.sizes, self.target)
                tuned = self._with_tile(region, model, list(each.space.alignments), tile, model(tile))
                return replace(tuned, members=plan.members) if tuned else plan
        return plan

    def with_split(self, plan: Plan, split: TileSplit) -> Plan | None:
        """The plan with this split of one dimension, if that keeps the limit."""
        region, (sizes, runs) = plan.tiling.region, map(list, (plan.space.chosen.sizes, plan.space.chosen.runs))
        n = region.tiled_dimensions.index(split.tiled)
        sizes[n], runs[n] = split.size, split.tiles_per_task
        model, tile = CostModel(region, self.sizes, self.target), Tile(tuple(sizes), tuple(runs))
        if (found := self._with_tile(region, model, list(plan.space.alignments), tile, model(tile))) is None:
            return None
        splits = [split if each.tiled is split.tiled else each for each in found.tiling.tile_splits]
        return replace(found, tiling=Tiling(region, splits, self.target), members=plan.members)

    def _with_tile(
        self, region: Region, model: CostModel, alignments: list[int], tile: Tile, cost: Cost
    ) -> Plan | None:
        tiling = Tiling(region, list(self._tile_splits(region, model, tile)), self.target)
        if self.limit < math.inf and Ranges().highest(tiling.footprint) > self.limit:
            return None
        if _repeats_without_bound(tiling):
            return None
        axes = ", ".join(f"{tiled.axis.symbol.name} < {tiled.axis.extent}" for tiled in region.tiled_dimensions)
        axes += " in blocks" * bool(region.serial)
        results = tuple(result.target.tensor.name for result in region.results)
        return Plan(tiling, cost, TileSpace(results, axes, model.totals, tuple(alignments), tile))

    def _descend(self, model: CostModel, alignments: list[int], limit: float) -> tuple[Tile, Cost]:
        """Starts from one tile and keeps making the halving that costs least."""

        def rank(candidate: tuple[Tile, Cost]) -> float:
            cost = candidate[1]
            return cost.cycles * (1e3 * (cost.buffer_bytes / max(limit, 1)) ** 2 if cost.buffer_bytes > limit else 1)

        whole = Tile(model.totals, (1,) * len(model.totals))
        best = current = whole, model(whole)
        if best[1].work < self.target.launch_cycles and best[1].buffer_bytes <= limit:
            return best
        while rank(current) <= _PATIENCE * rank(best):
            candidates = [(tile, model(tile)) for tile in _halvings(current[0], alignments, model.serial)]
            if not candidates:
                break
            current = min(candidates, key=rank)
            best = min(best, current, key=rank)
        return best

    def _alignment(self, region: Region, tiled: TiledDimension) -> int:
        """What a tile's size is a multiple of, so that vectors, register tiles and reshaped rows stay whole."""
        alignment = rows = 1
        for statement in region.statements:
            if axis := region.axis_along(statement, tiled):
                if (contraction := region.contractions.get(statement)) and (unit := self.target.matrix):
                    rows = _row_alignment(axis, unit) if axis == contraction.rows else rows
                    alignment = math.lcm(
                        alignment, unit.width(statement.value.type) if axis == contraction.columns else 1
                    )
                for node in walk(statement.value):
                    if isinstance(node, Load) and len(node.subscripts) > 1 and node.subscripts[-1] is axis.index:
                        alignment = math.lcm(alignment, self.target.line_bytes // node.type.bytes or 1)
                    if isinstance(node, Quotient | Remainder) and node.left.coefficient(axis.symbol) == 1:
                        divisor = node.right.known or 1
                        alignment = math.lcm(alignment, divisor) if divisor <= _LONGEST_ROW else alignment
        if tiled is region.serial:
            shortest = max(
                self.candidates.long // 16, 1 << (self.sizes.extent(tiled.axis) // _MOST_BLOCKS).bit_length()
            )
            return math.lcm(alignment, shortest)
        if tiled is region.tiled_dimensions[-1 - bool(region.serial)] and not region.whole_dimensions:
            alignment = math.lcm(alignment, self.target.vector_bytes // 2 or 1)
        # A short block of rows costs less than the unequal tasks that a coarse alignment makes.
        both = math.lcm(alignment, rows)
        return both if both <= max(alignment, 4 * rows, self.sizes.extent(tiled.axis) // 32) else alignment

    def _tile_splits(self, region: Region, model: CostModel, tile: Tile) -> Iterator[TileSplit]:
        counts = [-(-n // (s * r)) for n, s, r in zip(model.totals, tile.sizes, tile.runs, strict=True)]
        tasks = math.prod(counts[: model.serial])
        for n, (tiled, size, run) in enumerate(zip(region.tiled_dimensions, tile.sizes, tile.runs, strict=True)):
            # A dynamic size may be far larger than the guess: tile it anyway, where that repeats no reduction.
            harmless = all(n in stage.depends and n not in stage.splits for stage in model.stages if stage.reduces)
            if tiled is region.serial:
                is_guess = tiled.axis.extent.terms and size == model.totals[n]
                yield TileSplit.of(tiled, self.candidates.long // 2 if is_guess else size, 1, "block")
            elif size < model.totals[n]:
                yield TileSplit.of(tiled, size, run)
            elif tiled.axis.extent.terms and harmless:
                # Work that is invariant here, such as packing or fetching weights, is done once in each task.
                reuses = any(n not in stage.depends or stage.weight_bytes for stage in model.stages)
                shared = tasks >= self.target.units and reuses
                yield TileSplit.of(tiled, size, _TILES_PER_TASK if shared else 1)


def _repeats_without_bound(tiling: Tiling) -> bool:
    """Whether each tile along a dynamic size computes a part of some reduction that grows with that size.

    The work is then quadratic, which the cost model misses, since it takes the size to be small.
    """
    counters = [split.counter.symbol for split in tiling.parallel_splits if split.counter.extent.terms]
    for statement in filter(reduction_of, tiling.region.locals.values()) if counters else ():
        box = tiling.box(statement).values()
        for counter in counters:
            lengths = [tiling.ranges.highest(interval.length) for interval in box if counter in interval.symbols]
            if lengths and all(map(math.isinf, lengths)):
                return True
    return False


def _row_alignment(rows: Axis, unit: MatrixUnit) -> int:
    """A few rows stay in one tile, where they make blocks of equal height: 7 are 4 and 3, not 6 and a slow 1."""
    count = rows.extent.known or 0
    return count if unit.packs and unit.rows < count < 3 * unit.rows and count % unit.rows else unit.rows


def _preference(plan: Plan) -> float:
    """A softmax, or its backward, is streamed if its rows would outgrow the cache, as a dynamic length may."""
    region, room = plan.tiling.region, plan.tiling.target.second_memory.bytes
    recomputes = _recomputes(region.statements)
    footprint = 0 if region.serial else Ranges().highest(plan.tiling.footprint)
    if recomputes and footprint > _FAR_BEYOND_CACHE * room:
        return plan.cost.cycles * _OVERFLOW_PENALTY**2
    overflows = footprint > room and (recomputes or any(map(is_row_maximum, region.statements)))
    return plan.cost.cycles * (_OVERFLOW_PENALTY if overflows else 1)


def _recomputes(statements: Sequence[Assign]) -> bool:
    return any(map(is_recomputed, statements))


def _halvings(tile: Tile, alignments: list[int], serial: int | None) -> Iterator[Tile]:
    """Each way to halve a task, or to halve the tiles within it. A task runs all the blocks of a serial dimension."""
    for n, (size, run, alignment) in enumerate(zip(tile.sizes, tile.runs, alignments, strict=True)):
        half = -(-size // (2 * alignment)) * alignment
        moves = [(size, -(-run // 2))] if run > 1 else [(half, 1)] * (half < size)
        for new_size, new_run in moves + [(half, -(-size * run // half))] * (half < size and n != serial):
            yield Tile(
                (*tile.sizes[:n], new_size, *tile.sizes[n + 1 :]), (*tile.runs[:n], new_run, *tile.runs[n + 1 :])
            )
