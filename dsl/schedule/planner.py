"""Chooses how a group of statements is tiled, by descending the cost model."""

from __future__ import annotations

import math
from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from akg.dsl.analysis.contractions import Prepared, prepare
from akg.dsl.analysis.masks import find_supports
from akg.dsl.analysis.work import Sizes
from akg.dsl.ir.expression import Axis, Load, Tensor
from akg.dsl.ir.index import Index, Quotient, Remainder
from akg.dsl.ir.program import Assign, Program
from akg.dsl.ir.ranges import Ranges
from akg.dsl.ir.statements import Names
from akg.dsl.ir.traversal import walk
from akg.dsl.options import Options, Tile
from akg.dsl.schedule.cost import Cost, CostModel
from akg.dsl.schedule.outlines import outline_group
from akg.dsl.schedule.region import Region, TiledDimension
from akg.dsl.schedule.tiling import TileSplit, Tiling
from akg.dsl.target import MatrixUnit, Target
from akg.dsl.trace import TileSpace

_PATIENCE = 1.5  # the descent ends once it is this much worse than the best that it has seen
_TILES_PER_TASK = 16  # tiles
_LONGEST_ROW = 1024  # a tile keeps whole the rows of a reshape up to this length, which spares it `//` and `%`


@dataclass(frozen=True)
class Plan:
    tiling: Tiling
    cost: Cost
    space: TileSpace


class Estimate(NamedTuple):
    """What fusion needs to know of a plan."""

    cost: Cost
    footprint: Index


class Planner:
    def __init__(self, program: Program, target: Target, options: Options) -> None:
        self.options = options
        self.supports = find_supports(program)
        self.target, self.sizes, self.names = target, Sizes(program), Names(program)
        hard = None if target.spills else target.memories[-1].bytes
        self.limit = min((limit for limit in (options.memory_limit, hard) if limit is not None), default=math.inf)
        self.prepared: dict[Assign, Prepared | None] = {}
        self.descents: dict[Hashable, tuple[Tile, Cost]] = {}
        self.checked: set[Hashable] = set()  # for `check_tiling`
        self.estimates: dict[Hashable, Estimate | None] = {}

    def estimate(self, statements: Sequence[Assign], stored: Collection[Tensor]) -> Estimate | None:
        """The figures of `plan`, which runs once for all the layers that are equal."""
        if (key := outline_group(statements, stored, self.supports)) not in self.estimates:
            plan = self.plan(statements, stored)
            self.estimates[key] = Estimate(plan.cost, plan.tiling.footprint) if plan else None
        return self.estimates[key]

    def plan(self, statements: Sequence[Assign], stored: Collection[Tensor]) -> Plan | None:
        """The best tiling whose buffers keep the memory limit, if there is one. A single statement always has one."""
        found = {statement: each for statement in statements if (each := self._prepare(statement))}
        supports = {
            found[s].core if s in found else s: support
            for s in statements
            if (support := self.supports.get(s.target.tensor))
        }
        expanded = [part for s in statements for part in (found[s].statements if s in found else [s])]
        plan = self._search(Region(expanded, stored, list(found.values()), supports, self.sizes, self.names))
        if plan is None and found:  # it may fit without packed operands
            return self._search(Region(statements, stored, [], supports, self.sizes, self.names))
        return plan

    def plan_final_reduction(self, statement: Assign) -> Plan:
        """For the statement that combines the partial results of a split reduction. It is not split again."""
        plan = self._search(
            Region([statement], [statement.target.tensor], [], {}, self.sizes, self.names, may_split_reductions=False)
        )
        assert plan
        return plan

    def _prepare(self, statement: Assign) -> Prepared | None:
        if self.target.matrix and statement not in self.prepared:
            self.prepared[statement] = prepare(statement, self.target.matrix, self.sizes)
        return self.prepared.get(statement)

    def _search(self, region: Region) -> Plan | None:
        model = CostModel(region, self.sizes, self.target)
        alignments = [self._alignment(region, tiled) for tiled in region.tiled_dimensions]
        # The model measures a typical tile, without padding: if the largest one is over the limit, aim lower.
        for share in (1, 0.5, 0.1) if self.limit < math.inf else (1,):
            if (key := (model.key, share, *alignments)) not in self.descents:
                self.descents[key] = self._descend(model, alignments, self.limit * share)
            if plan := self._with_tile(region, model, alignments, *self.descents[key]):
                return plan
        return None

    def retiled(self, plan: Plan) -> Plan:
        """The plan with the tile that was chosen for it elsewhere, if there is one and it keeps the limit."""
        tile, region = self.options.tile_for(plan.space.key), plan.tiling.region
        if tile is None or not plan.space.holds(tile):
            return plan
        model = CostModel(region, self.sizes, self.target)
        return self._with_tile(region, model, list(plan.space.alignments), tile, model(tile)) or plan

    def _with_tile(
        self, region: Region, model: CostModel, alignments: list[int], tile: Tile, cost: Cost
    ) -> Plan | None:
        tiling = Tiling(region, list(self._tile_splits(region, model, tile)), self.target)
        if self.limit < math.inf and Ranges().highest(tiling.footprint) > self.limit:
            return None
        axes = ", ".join(f"{tiled.axis.symbol.name} < {tiled.axis.extent}" for tiled in region.tiled_dimensions)
        key = f"{', '.join(result.target.tensor.name for result in region.results)} over {axes}"
        return Plan(tiling, cost, TileSpace(key, model.totals, tuple(alignments), tile))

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
            candidates = [(tile, model(tile)) for tile in _halvings(current[0], alignments)]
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
        if tiled is region.tiled_dimensions[-1] and not region.whole_dimensions:
            alignment = math.lcm(alignment, self.target.vector_bytes // 2 or 1)
        # A short block of rows costs less than the unequal tasks that a coarse alignment makes.
        both = math.lcm(alignment, rows)
        return both if both <= max(alignment, 4 * rows, self.sizes.extent(tiled.axis) // 32) else alignment

    def _tile_splits(self, region: Region, model: CostModel, tile: Tile) -> Iterator[TileSplit]:
        tasks = math.prod(-(-n // (s * r)) for n, s, r in zip(model.totals, tile.sizes, tile.runs, strict=True))
        for n, (tiled, size, run) in enumerate(zip(region.tiled_dimensions, tile.sizes, tile.runs, strict=True)):
            # A dynamic size may be far larger than the guess: tile it anyway, where that repeats no reduction.
            harmless = all(n in stage.depends and n not in stage.splits for stage in model.stages if stage.reduces)
            if size < model.totals[n]:
                yield TileSplit.of(tiled, size, run)
            elif tiled.axis.extent.terms and harmless:
                # Work that is invariant here, such as packing or fetching weights, is done once in each task.
                reuses = any(n not in stage.depends or stage.weight_bytes for stage in model.stages)
                shared = tasks >= self.target.units and reuses
                yield TileSplit.of(tiled, size, _TILES_PER_TASK if shared else 1)


def _row_alignment(rows: Axis, unit: MatrixUnit) -> int:
    """A few rows stay in one tile, where they make blocks of equal height: 7 are 4 and 3, not 6 and a slow 1."""
    count = rows.extent.known or 0
    return count if unit.packs and unit.rows < count < 3 * unit.rows and count % unit.rows else unit.rows


def _halvings(tile: Tile, alignments: list[int]) -> Iterator[Tile]:
    """Each way to halve a task, or to halve the tiles within it."""
    for n, (size, run, alignment) in enumerate(zip(tile.sizes, tile.runs, alignments, strict=True)):
        half = -(-size // (2 * alignment)) * alignment
        moves = [(size, -(-run // 2))] if run > 1 else [(half, 1)] * (half < size)
        for new_size, new_run in moves + [(half, -(-size * run // half))] * (half < size):
            yield Tile(
                (*tile.sizes[:n], new_size, *tile.sizes[n + 1 :]), (*tile.runs[:n], new_run, *tile.runs[n + 1 :])
            )
