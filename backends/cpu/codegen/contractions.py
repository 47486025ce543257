"""A Contract as register tiles: several rows at once, which share each vector of `right`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from akg.backends.cpu import arithmetic
from akg.backends.cpu.codegen import dots, loops, traffic
from akg.backends.cpu.codegen.maps import emit_map, emit_stores
from akg.backends.cpu.codegen.reductions import Folding, fold_in_registers, jam
from akg.backends.cpu.codegen.scope import LoopScope
from akg.backends.layout import power_of_two
from akg.dsl.ir.expression import COMBINE, Axis, Expression, compare, identity, select
from akg.dsl.ir.index import Symbol, ceiling, greatest, least
from akg.dsl.ir.kernel import Contract, Map, parts_of_operation
from akg.dsl.ir.operations import rewrite_fold, rewrite_operation
from akg.dsl.ir.ranges import Simplifier
from akg.dsl.ir.traversal import Substitution, loads
from akg.dsl.ir.words import dots_in

_BLOCK = 1024  # additions in one lane before its sum is carried into a second total
_STREAMS = 16  # distant rows that a core's prefetchers and TLB can follow at once
# Rows that lie a multiple of this many bytes apart share one set of the first-level cache, which has 8 lines or more.
_SET_PERIOD, _ALIASED_ROWS = 4096, 6
_SHORTEST_K_BLOCK = 128  # steps; with fewer, loading and storing the register tile begins to show


def emit_contract(scope: LoopScope, operation: Contract) -> None:
    batch = [axis for axis in operation.axes if axis not in (operation.rows, operation.columns)]
    far = traffic.prefetch_next_panels(scope, operation, _block_height(scope, operation))
    depth = _k_block_depth(scope, operation)
    near = None if depth else traffic.prefetch_next_steps(scope, operation)

    def prefetch(step: LoopScope) -> None:
        for emit in filter(None, (far, near)):
            emit(step)

    if depth:
        plain = replace(operation, epilogue=())
        loops.nest(scope, batch, [], lambda inner: _emit_k_blocks(inner, plain, depth, prefetch))
        if operation.epilogue:
            emit_map(scope.child(), Map(operation.axes, operation.epilogue))
    else:
        loops.nest(scope, batch, [], lambda inner: _emit_tiles(inner, operation, prefetch))


def _block_height(scope: LoopScope, operation: Contract) -> int:
    """The rows of a register tile. A few blocks of equal height waste less than full ones and a thin remainder."""
    unit, most = scope.frame.target.matrix, loops.length(operation.rows, scope.ranges)
    assert unit
    steps = [(loops.step_along(load, operation.rows) or 1) * load.type.bytes for load in loads(operation.left)]
    tallest = min(unit.rows, _ALIASED_ROWS) if any(step % _SET_PERIOD == 0 for step in steps) else unit.rows
    tallest = min(tallest, dots.most_rows(operation.fold.value, unit))
    return tallest if most > 8 * tallest else -(-most // -(-most // tallest))


def _k_block_depth(scope: LoopScope, operation: Contract) -> int | None:
    """How many steps of the reduction to take over the whole result at a time, if all at once would miss the cache."""
    value, [steps, *others] = operation.fold.value, operation.reduced
    length = scope.ranges.highest(steps.extent)
    if others or value.type.is_half or math.isinf(length):
        return None
    if any(traffic.has_long_stride(scope, load, steps) for load in loads(value)):
        depth = _STREAMS
    else:
        row = loops.length(operation.columns, scope.ranges) * value.type.bytes
        depth = max(_SHORTEST_K_BLOCK, power_of_two(traffic.near_bytes(scope) / 2 / row))
    depth = max(depth, power_of_two(length / _BLOCK))  # the K blocks' results are added up one by one
    return depth if length >= 2 * depth else None


def _emit_k_blocks(scope: LoopScope, operation: Contract, depth: int, prefetch: loops.Body) -> None:
    """Each K block of the reduction is folded into what the ones before it left in the target."""
    [steps] = operation.reduced
    k_block = Axis(Symbol(f"k_block.{steps.symbol.name}"), greatest(ceiling(steps.extent, depth), 1))
    first = k_block.index * depth
    inside = Axis(steps.symbol, Simplifier(scope.ranges.inside([k_block]))(least(steps.extent - first, depth)))
    fold = rewrite_fold(operation.fold, Substitution({steps.symbol: first + steps.index}))
    part = replace(operation, reduced=(inside,), fold=fold)
    loops.nest(scope, [k_block], [], lambda inner: _emit_tiles(inner, part, prefetch, compare("lt", 0, k_block.index)))


def _emit_tiles(scope: LoopScope, operation: Contract, prefetch: loops.Body, resumes: Expression | None = None) -> None:
    unit, kind, type = scope.frame.target.matrix, operation.fold.kind, operation.fold.value.type
    assert unit

    def tiles(block: LoopScope, places: Sequence[Substitution]) -> None:
        folds = [rewrite_fold(operation.fold, place) for place in places]
        folding = replace(Folding.of(operation.reduced, folds, block=_BLOCK, unroll=True), at_each_step=prefetch)
        targets = [fold.target for fold in folds]
        if operation.rows.extent.terms:  # the rows are clamped, so they lie no constant distance apart
            rows = [load for load in loads(*folding.roots) if operation.rows.symbol in load.symbols]
            block = block.with_row_starts(load for load in rows if operation.columns.symbol not in load.symbols)

        def tile(lanes: LoopScope) -> None:
            results = fold_in_registers(lanes, folding)
            if resumes is not None:
                before = lanes.values(select(resumes, target, identity(kind, type)) for target in targets)
                results = [arithmetic.apply(COMBINE[kind], *pair) for pair in zip(before, results, strict=True)]
            if not operation.epilogue:
                lanes.store_all(zip(targets, results, strict=True))
                return
            lanes.known.update(zip(targets, results, strict=True))
            for place in places:
                stores = rewrite_operation(Map((), operation.epilogue), place)
                emit_stores(lanes, parts_of_operation(stores)[2])

        loops.strip_mine(block, operation.columns, unit.width(type), tile)

    # Each row of a quantised product reads several tensors, and clamped rows would need a pointer into each.
    height = _block_height(scope, operation)
    tail_height = max(2, height // 3) if dots_in(operation.fold.value) and height > 2 else None
    jam(scope, operation.rows, height, tiles, tail_height)
