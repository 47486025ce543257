"""From a tiling to Kernels: a tile operation for each statement, under the loops that isl generates."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from akg.dsl.budget import answer
from akg.dsl.ir.expression import TRUE, Axis, Expression, Load, Reduction, Tensor
from akg.dsl.ir.index import Index, Symbol, ceiling, least
from akg.dsl.ir.kernel import Contract, Fold, For, Kernel, Map, Operation, Reduce, Step, Store, expressions_of
from akg.dsl.ir.kernel import parts_of_operation as parts
from akg.dsl.ir.operations import assemble, rewrite_operation
from akg.dsl.ir.program import Assign
from akg.dsl.ir.ranges import Ranges, Simplifier
from akg.dsl.ir.statements import define, reduction_of
from akg.dsl.ir.traversal import Replacement, Substitution, loads
from akg.dsl.polyhedra import Polyhedra
from akg.dsl.schedule import loops
from akg.dsl.schedule.legality import check_tiling
from akg.dsl.schedule.memory import place, tensors_in
from akg.dsl.schedule.operations import merge_neighbours, simplify_operation
from akg.dsl.schedule.planner import Plan, Planner
from akg.dsl.schedule.tiling import TileSplit, Tiling
from akg.dsl.trace import Scheduled, Trace


def lower_plan(plan: Plan, planner: Planner, ranges: Ranges, trace: Trace) -> Iterator[Kernel]:
    """The region's kernel, and one more for the final step of each split reduction."""
    plan = planner.retiled(plan)
    tiling, region = plan.tiling, plan.tiling.region
    check_tiling(tiling, planner.checked)
    serial = [tile_split for tile_split in tiling.tile_splits if tile_split.tiles_per_task > 1]
    levels: list[list[Operation]] = [[] for _ in range(len(serial) + 1)]
    depths: dict[Tensor, int] = {}
    final_reductions = []
    for statement in region.statements:
        target, final_reduction = _partial_result(statement, tiling, planner)
        final_reductions += [final_reduction] if final_reduction else []
        operation = _operation(statement, target, tiling)
        # As far out as it is invariant, but no further than what it reads.
        used = frozenset[Symbol]().union(*(interval.symbols for interval in tiling.box(statement).values()))
        depth = max((n + 1 for n, tile_split in enumerate(serial) if tile_split.counter.symbol in used), default=0)
        depth = max([depth, *(depths.get(load.tensor, 0) for load, _, _ in region.reads[statement])])
        depths[statement.target.tensor] = depth
        levels[depth].append(operation)

    buffers = set(tiling.buffers.values())
    inside = ranges.inside(tiling.ranges.axes)
    levels = [
        merge_neighbours([simplify_operation(operation, inside, split=False) for operation in level])
        for level in levels
    ]
    grid, body, schedule = _loop_over_tiles(tiling, _without_unread(levels, buffers), ranges)
    placed, scratch = place(
        body, {tensor for step in body for tensor in tensors_in(step)} - buffers, per_iteration=True
    )
    last = region.results[-1]
    kernel = Kernel(last.target.tensor.name, last.origin.span, grid, placed, scratch, body, int(plan.cost.work))
    sizes = {tile_split.tiled.axis.symbol.name: tile_split.size for tile_split in tiling.tile_splits}
    trace.kernels.append(Scheduled(kernel, tuple(depths), schedule, sizes, plan.space))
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


def _without_unread(levels: list[list[Operation]], buffers: set[Tensor]) -> list[list[Operation]]:
    """Drops the stores to buffers whose values now reach all their readers in registers."""
    unread = set(buffers)
    for operation in (operation for level in levels for operation in level):
        targets = [store.target for store in parts(operation)[2]]
        evaluated = [part for part in expressions_of(operation) if part not in targets]
        unread -= {load.tensor for load in loads(*evaluated, *(s for target in targets for s in target.subscripts))}

    def trimmed(operation: Operation) -> Operation:
        reduced, folds, stores = parts(operation)
        kept = [store for store in stores if store.target.tensor not in unread]
        return operation if len(kept) == len(stores) else assemble(operation.axes, reduced, folds, kept)

    return [[trimmed(operation) for operation in level] for level in levels]


def _loop_over_tiles(
    tiling: Tiling, levels: list[list[Operation]], ranges: Ranges
) -> tuple[tuple[Axis, ...], tuple[Step, ...], loops.Schedule]:
    """The grid of tasks, and the steps of one task: each level of operations inside one more loop over its tiles."""
    tasks = {
        d: Axis(Symbol(f"task.{d.tiled.axis.symbol.name}"), ceiling(d.counter.extent, d.tiles_per_task))
        for d in tiling.tile_splits
        if d.tiles_per_task > 1
    }
    grid = tuple(tasks.get(tile_split, tile_split.counter) for tile_split in tiling.tile_splits)
    inside = ranges.inside(grid)
    found = answer(lambda: _generated_loops(tasks, levels, inside), None)
    steps, schedule = found or (_plain_loops(list(tasks.items()), levels, {}, inside), None)
    return grid, steps, schedule


def _plain_loops(
    tasks: list[tuple[TileSplit, Axis]], levels: list[list[Operation]], counters: dict[Symbol, Index], ranges: Ranges
) -> tuple[Step, ...]:
    """The same loops without isl, for extents that are too hard for it."""
    steps = tuple(simplify_operation(rewrite_operation(each, Substitution(counters)), ranges) for each in levels[0])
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
    tasks: dict[TileSplit, Axis], levels: list[list[Operation]], ranges: Ranges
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
        here = Substitution({counter.symbol: value for counter, value in zip(counters, point, strict=False)})
        return [simplify_operation(rewrite_operation(operation, here), ranges) for operation in levels[len(point)]]

    return loops.LoopGenerator(polyhedra, run).generate(schedule, ranges), schedule
