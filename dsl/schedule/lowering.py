"""From a tiling to Kernels: a tile operation for each statement, under the loops that isl generates."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from akg.dsl.budget import answer
from akg.dsl.ir.expression import TRUE, Axis, Expression, Load, Reduction, Tensor
from akg.dsl.ir.index import Index, Symbol, ceiling, least
from akg.dsl.ir.kernel import (
    Contract,
    Fold,
    For,
    Kernel,
    Map,
    Operation,
    Reduce,
    Step,
    Store,
    expressions_of,
    steps_in,
    targets_of,
)
from akg.dsl.ir.kernel import parts_of_operation as parts
from akg.dsl.ir.operations import assemble, map_operations, rewrite_operation
from akg.dsl.ir.program import Assign
from akg.dsl.ir.ranges import Ranges, Simplifier
from akg.dsl.ir.statements import define, reduction_of
from akg.dsl.ir.traversal import Replacement, Substitution, loads
from akg.dsl.polyhedra import Polyhedra
from akg.dsl.schedule import loops
from akg.dsl.schedule.epilogues import with_epilogues
from akg.dsl.schedule.legality import check_tiling
from akg.dsl.schedule.memory import place, tensors_in
from akg.dsl.schedule.operations import merge_neighbours, simplify_operation
from akg.dsl.schedule.planner import Plan, Planner
from akg.dsl.schedule.streams import BLOCKS_LEFT
from akg.dsl.schedule.tiling import TileSplit, Tiling
from akg.dsl.trace import Scheduled, Trace


def lower_plan(plan: Plan, planner: Planner, ranges: Ranges, trace: Trace) -> Iterator[Kernel]:
    return lower_tiling(planner.retiled(plan), planner, ranges, trace)


def lower_tiling(plan: Plan, planner: Planner, ranges: Ranges, trace: Trace) -> Iterator[Kernel]:
    """The region's kernel, and one more for the final step of each split reduction."""
    tiling, region = plan.tiling, plan.tiling.region
    check_tiling(tiling, planner.checked)
    looped = [tile_split for tile_split in tiling.tile_splits if tile_split.tiles_per_task > 1]
    operations: dict[Assign, Operation] = {}
    depths: dict[Tensor, int] = {}
    final_reductions = []
    for statement in region.statements:
        target, final_reduction = _partial_result(statement, tiling, planner)
        final_reductions += [final_reduction] if final_reduction else []
        operations[statement] = _operation(statement, target, tiling)
        # As far out as it is invariant, but no further than what it reads.
        used = frozenset[Symbol]().union(*(interval.symbols for interval in tiling.box(statement).values()))
        depth = max((n + 1 for n, tile_split in enumerate(looped) if tile_split.counter.symbol in used), default=0)
        depth = max([depth, *(depths.get(load.tensor, 0) for load, _, _ in region.reads[statement])])
        depths[statement.target.tensor] = len(looped) if statement in region.in_loop else depth

    inside = ranges.inside(tiling.ranges.axes)

    def merged(operations: Iterable[Operation]) -> list[Step]:
        return [*merge_neighbours([simplify_operation(operation, inside, split=False) for operation in operations])]

    before, after = (region.stream and region.around_loop()) or (region.statements, [])
    levels = [
        merged(operations[s] for s in region.statements if s not in region.in_loop and depths[s.target.tensor] == depth)
        for depth in range(len(looped))
    ]
    first, last = ([operations[s] for s in side if depths[s.target.tensor] == len(looped)] for side in (before, after))
    levels.append(merged(first))
    if region.stream:
        levels[-1] += merged(_reset(operations[update], value) for update, value in region.stream.initial.items())
        levels[-1].append(_loop_over_blocks(tiling, merged(operations[s] for s in operations if s in region.in_loop)))
        levels[-1] += merged(last)

    buffers = set(tiling.buffers.values())
    levels = with_epilogues(_without_unread(levels, buffers), buffers)
    grid, body, schedule = _loop_over_tiles(tiling, levels, ranges)
    placed, scratch = place(
        body, {tensor for step in body for tensor in tensors_in(step)} - buffers, per_iteration=True
    )
    named = region.results[-1]
    kernel = Kernel(named.target.tensor.name, named.origin.place, grid, placed, scratch, body, int(plan.cost.work))
    sizes = {tile_split.tiled.axis.symbol.name: tile_split.size for tile_split in tiling.tile_splits}
    trace.kernels.append(Scheduled(kernel, tuple(dict.fromkeys([*plan.members, *depths])), schedule, sizes, plan.space))
    yield kernel
    for final_reduction in final_reductions:
        yield from lower_plan(planner.plan_final_reduction(final_reduction), planner, ranges, trace)


def _partial_result(statement: Assign, tiling: Tiling, planner: Planner) -> tuple[Load, Assign | None]:
    """Where a tile puts the statement's values, and the statement that combines them if they are only parts."""
    counters = [d.counter for d in tiling.tile_splits if tiling.region.splits_reduction(statement, d.tiled)]
    reduction = reduction_of(statement)
    if not counters or not reduction:
        return statement.target, None
    name = planner.names.fresh(f"{statement.target.tensor.name}.parts")
    held = define(name, [*counters, *statement.axes], reduction, statement.origin).target
    chunks = tuple(Axis(Symbol(f"{name}.{n}"), counter.extent) for n, counter in enumerate(counters))
    chunk = Load(held.tensor, (*(axis.index for axis in chunks), *held.subscripts[len(chunks) :]))
    return held, replace(statement, value=Reduction(reduction.kind, chunks, chunk, TRUE))


def _operation(statement: Assign, target: Load, tiling: Tiling) -> Operation:
    box = tiling.box(statement)
    axes = {symbol: Axis(symbol, interval.length) for symbol, interval in box.items()}
    kept, reduced = tuple(axes.values())[: len(statement.axes)], tuple(axes.values())[len(statement.axes) :]
    operation: Operation = Map(kept, (Store(target, statement.value),))
    if reduction := reduction_of(statement):
        fold = Fold(target, reduction.kind, reduction.value, reduction.where)
        operation = Reduce(kept, reduced, (fold,))
        if each := tiling.region.contractions.get(statement):
            operation = Contract(
                kept, reduced, fold, each.left, each.right, axes[each.rows.symbol], axes[each.columns.symbol]
            )
    shift = Substitution({symbol: axes[symbol].index + interval.first for symbol, interval in box.items()})

    def promote(node: Expression) -> Expression:
        return tiling.promote(node) if isinstance(node, Load) else node

    return rewrite_operation(rewrite_operation(operation, shift), Replacement(promote))


def _reset(update: Operation, value: Expression) -> Map:
    return Map(update.axes, tuple(Store(target, value) for target in targets_of(update)))


def _loop_over_blocks(tiling: Tiling, body: Sequence[Step]) -> For:
    assert tiling.blocks
    blocks, counter = tiling.blocks_to_run(), tiling.blocks.counter.symbol
    axis = Axis(counter, blocks.length)
    here = Substitution({counter: blocks.first + axis.index, BLOCKS_LEFT: axis.extent - 1 - axis.index})
    return For(axis, tuple(map_operations(body, lambda operation: rewrite_operation(operation, here))))


def _without_unread(levels: list[list[Step]], buffers: set[Tensor]) -> list[list[Step]]:
    """Drops the stores to buffers whose values now reach all their readers in registers."""
    unread = set(buffers)
    for step in steps_in(step for level in levels for step in level):
        targets = [store.target for store in parts(step)[2]] if isinstance(step, Operation) else []
        evaluated = [part for part in expressions_of(step) if part not in targets]
        unread -= {load.tensor for load in loads(*evaluated, *(s for target in targets for s in target.subscripts))}

    def trimmed(operation: Operation) -> Operation:
        reduced, folds, stores = parts(operation)
        kept = [store for store in stores if store.target.tensor not in unread]
        return operation if len(kept) == len(stores) else assemble(operation.axes, reduced, folds, kept)

    def without_empty(steps: Iterable[Step]) -> list[Step]:
        kept = [step for step in steps if not isinstance(step, Map) or step.stores]
        return [For(step.axis, tuple(without_empty(step.body))) if isinstance(step, For) else step for step in kept]

    return [without_empty(map_operations(level, trimmed)) for level in levels]


def _at(steps: Sequence[Step], counters: Mapping[Symbol, Index], ranges: Ranges) -> list[Step]:
    """The steps of one tile, with these values for its counters."""
    here = Substitution(counters)

    def placed(step: Step) -> Step:
        if isinstance(step, For):
            axis = Axis(step.axis.symbol, Simplifier(ranges)(here(step.axis.extent)))
            return For(axis, tuple(_at(step.body, counters, ranges.inside([axis]))))
        assert isinstance(step, Operation)
        return simplify_operation(rewrite_operation(step, here), ranges)

    return list(map(placed, steps))


def _loop_over_tiles(
    tiling: Tiling, levels: list[list[Step]], ranges: Ranges
) -> tuple[tuple[Axis, ...], tuple[Step, ...], loops.Schedule]:
    """The grid of tasks, and the steps of one task: each level of operations inside one more loop over its tiles."""
    tasks = {
        d: Axis(Symbol(f"task.{d.tiled.axis.symbol.name}"), ceiling(d.counter.extent, d.tiles_per_task))
        for d in tiling.tile_splits
        if d.tiles_per_task > 1
    }
    grid = tuple(tasks.get(tile_split, tile_split.counter) for tile_split in tiling.parallel_splits)
    inside = ranges.inside(grid)
    found = answer(lambda: _generated_loops(tasks, levels, inside), None)
    steps, schedule = found or (_plain_loops(list(tasks.items()), levels, {}, inside), None)
    return grid, steps, schedule


def _plain_loops(
    tasks: list[tuple[TileSplit, Axis]], levels: list[list[Step]], counters: dict[Symbol, Index], ranges: Ranges
) -> tuple[Step, ...]:
    """The same loops without isl, for extents that are too hard for it."""
    steps = tuple(_at(levels[0], counters, ranges))
    if not tasks:
        return steps
    tile_split, task = tasks[0]
    first = task.index * tile_split.tiles_per_task
    axis = Axis(
        Symbol(f"loop.{len(counters)}"),
        Simplifier(ranges)(least(tile_split.counter.extent - first, tile_split.tiles_per_task)),
    )
    counters = counters | {tile_split.counter.symbol: first + axis.index}
    return *steps, For(axis, _plain_loops(tasks[1:], levels[1:], counters, ranges.inside([axis])))


def _generated_loops(
    tasks: dict[TileSplit, Axis], levels: list[list[Step]], ranges: Ranges
) -> tuple[tuple[Step, ...], loops.Schedule]:
    counters = [tile_split.counter for tile_split in tasks]
    polyhedra = Polyhedra(counter.symbol for counter in counters)
    bounds = []
    for tile_split, task in tasks.items():
        offset = polyhedra.affine(tile_split.counter.index - task.index * tile_split.tiles_per_task)
        bounds.append(f"0 <= {offset} < {tile_split.tiles_per_task} and {polyhedra.within([tile_split.counter])[0]}")

    statements = [
        loops.Instances(f"level{n}", tuple(counter.symbol for counter in counters[:n]), tuple(bounds[:n]))
        for n in range(len(levels))
    ]
    schedule = loops.leaf(polyhedra, statements[-1])
    for n in reversed(range(len(counters))):
        schedule = loops.band(
            polyhedra, schedule, {statement: [counters[n].index] for statement in statements[n + 1 :]}
        )
        schedule = loops.sequence([loops.leaf(polyhedra, statements[n]), schedule])

    def run(label: str, point: list[Index], ranges: Ranges) -> Sequence[Step]:
        return _at(levels[len(point)], {c.symbol: value for c, value in zip(counters, point, strict=False)}, ranges)

    return loops.LoopGenerator(polyhedra, run).generate(schedule, ranges), schedule
