"""Loops around products whose batch rows never meet, such as a recurrent layer's: each task runs the loop for its rows.

Left on the host, such a loop launches its kernels at every step, and the units wait for each other after each.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

from akg.dsl.analysis.batches import Batch, find_batches
from akg.dsl.ir.expression import Axis
from akg.dsl.ir.index import ZERO, Symbol, greatest, index
from akg.dsl.ir.kernel import For, Kernel, Step
from akg.dsl.ir.program import Assign, Loop
from akg.dsl.ir.ranges import Ranges
from akg.dsl.ir.statements import reads, writes
from akg.dsl.schedule.grouping import Group
from akg.dsl.schedule.lowering import lower_tiling
from akg.dsl.schedule.planner import Plan, Planner
from akg.dsl.schedule.region import Region, TiledDimension
from akg.dsl.schedule.tiling import TileSplit
from akg.dsl.trace import Scheduled, Trace


def lower_batched_loop(
    loop: Loop, groups: Sequence[object], planner: Planner, ranges: Ranges, trace: Trace
) -> Kernel | None:
    """`groups` are those of the loop's body. None if the loop has no batch, or is quicker on the host."""
    tiled, target = [group for group in groups if isinstance(group, Group)], planner.target
    if not (target.carries_state and target.units > 1 and tiled and len(tiled) == len(groups)):
        return None
    seed = loop.body[-1]
    assert isinstance(seed, Assign)
    steps = planner.sizes.extent(loop.axis)
    for batch in find_batches([loop], seed):
        if (rows := batch.extent.known or 0) < 2:
            continue
        plans = [group.plan(planner, ranges.inside([loop.axis])) for group in tiled]
        width = math.ceil(rows / target.units)
        counter = Axis(Symbol(planner.names.fresh("tile.batch")), index(math.ceil(rows / width)))
        shared = [each for plan in plans if (each := _with_batch_tiled(plan, loop, batch, width, counter, planner))]
        work = steps * sum(plan.cost.work for plan in shared)
        on_host = steps * sum(plan.cost.cycles for plan in plans)
        if len(shared) == len(plans) and work * width / rows + target.launch_cycles < on_host:
            kernel = _kernel(loop, shared, counter, int(work), planner, ranges)
            trace.kernels.append(Scheduled(kernel, tuple(writes(loop)), None, {batch.axes[seed].symbol.name: width}))
            return kernel
    return None


def _with_batch_tiled(plan: Plan, loop: Loop, batch: Batch, width: int, counter: Axis, planner: Planner) -> Plan | None:
    region = plan.tiling.region
    tiled = next((each for each in region.tiled_dimensions if _runs_along(region, each, loop, batch)), None)
    if tiled is None or (shared := planner.with_split(plan, TileSplit(tiled, width, 1, counter))) is None:
        return None
    splits = [split.tiled for split in shared.tiling.tile_splits]
    return None if any(region.splits_reduction(s, each) for s in region.results for each in splits) else shared


def _runs_along(region: Region, tiled: TiledDimension, loop: Loop, batch: Batch) -> bool:
    """Whether a tile then touches only its own rows of what the loop writes."""
    for result in region.results:
        axis, dimension = region.axis_along(result, tiled), batch.dimensions.get(result.target.tensor)
        if axis is None or dimension is None or result.target.subscripts[dimension] is not axis.index:
            return False
    readers = [statement for statement in region.statements if not set(writes(loop)).isdisjoint(reads(statement))]
    return all(tiled.interval in region.boxes[statement].values() for statement in readers)


def _kernel(loop: Loop, plans: Sequence[Plan], counter: Axis, cycles: int, planner: Planner, ranges: Ranges) -> Kernel:
    inside = ranges.inside([loop.axis])
    kernels = [kernel for plan in plans for kernel in lower_tiling(plan, planner, inside, Trace())]
    body: list[Step] = []
    for kernel in kernels:
        steps = kernel.body
        for axis in reversed(kernel.grid):
            steps = steps if axis.symbol is counter.symbol else (For(axis, steps),)
        body += steps
    return replace(
        kernels[-1],
        grid=(counter,),
        buffers=tuple(buffer for kernel in kernels for buffer in kernel.buffers),  # those of two kernels may overlap
        scratch=reduce(greatest, (kernel.scratch for kernel in kernels), ZERO),
        body=(For(loop.axis, tuple(body)),),
        cycles=cycles,
    )
