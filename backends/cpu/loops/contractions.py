"""A Contract as register tiles: several rows at once, which share each vector of `right`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from akg.backends.cpu.loops import axes, prefetching, traffic
from akg.backends.cpu.loops.addresses import step_along
from akg.backends.cpu.loops.ir import (
    Accumulate,
    Block,
    Finish,
    Folding,
    Hoist,
    PrefetchNext,
    Stores,
    loop,
    nest,
    terms_of,
)
from akg.backends.cpu.loops.maps import lower_map
from akg.backends.cpu.loops.place import Place
from akg.backends.cpu.loops.unrolling import even_height, jam_rows
from akg.backends.layout import power_of_two
from akg.dsl.ir.expression import FALSE, Axis, Expression, compare
from akg.dsl.ir.index import Symbol, ceiling, greatest, least
from akg.dsl.ir.kernel import Contract, Map, parts_of_operation
from akg.dsl.ir.operations import rewrite_fold, rewrite_operation
from akg.dsl.ir.ranges import Simplifier
from akg.dsl.ir.traversal import Substitution, loads
from akg.dsl.ir.words import dots_in, most_rows

_MOST_K_BLOCKS = 1024  # their results are added up one by one
_STREAMS = 16  # distant rows that a core's prefetchers and TLB can follow at once
# Rows that lie a multiple of this many bytes apart share one set of the first-level cache, which has 8 lines or more.
_SET_PERIOD, _ALIASED_ROWS = 4096, 6
_SHORTEST_K_BLOCK = 128  # steps; with fewer, loading and storing the register tile begins to show


def lower_contract(place: Place, operation: Contract) -> Block:
    batch = [axis for axis in operation.axes if axis not in (operation.rows, operation.columns)]
    stream = prefetching.next_panels(place, operation, _block_height(place, operation))
    step: Block = (Accumulate(), PrefetchNext()) if stream else (Accumulate(),)
    if depth := _k_block_depth(place, operation):
        block = nest(batch, _k_blocks(place.inside(*batch), replace(operation, epilogue=()), depth, step))
        block += lower_map(place, Map(operation.axes, operation.epilogue)) if operation.epilogue else ()
    else:
        block = nest(batch, _tiles(place.inside(*batch), operation, step + prefetching.next_steps(place, operation)))
    return (replace(stream, body=block),) if stream else block


def _block_height(place: Place, operation: Contract) -> int:
    """The rows of a register tile."""
    most, tallest = axes.length(place, operation.rows), most_rows(operation.fold.value, place.unit.rows)
    steps = [(step_along(load, operation.rows) or 1) * load.type.bytes for load in loads(operation.left)]
    if any(step % _SET_PERIOD == 0 for step in steps):
        tallest = min(tallest, _ALIASED_ROWS)
    return tallest if most > 8 * tallest else even_height(most, tallest)


def _k_block_depth(place: Place, operation: Contract) -> int | None:
    """How many steps of the reduction to take over the whole result at a time, if all at once would miss the cache."""
    value, [steps, *others] = operation.fold.value, operation.reduced
    length = place.ranges.highest(steps.extent)
    if others or value.type.is_half or math.isinf(length):
        return None
    if any(traffic.has_long_stride(place, load, steps) for load in loads(value)):
        depth = _STREAMS
    else:
        # An operand that is read in place brings whole rows into the cache, however few of their elements are wanted.
        strides = sum(abs(step_along(load, steps) or 0) for load in loads(value))
        row = max(axes.length(place, operation.columns), strides) * value.type.bytes
        depth = max(_SHORTEST_K_BLOCK, power_of_two(traffic.near_bytes(place) / 2 / row))
    depth = max(depth, power_of_two(length / _MOST_K_BLOCKS))
    return depth if length >= 2 * depth else None


def _k_blocks(place: Place, operation: Contract, depth: int, step: Block) -> Block:
    """Each K block of the reduction is folded into what the ones before it left in the target."""
    [steps] = operation.reduced
    k_block = Axis(Symbol(f"k_block.{steps.symbol.name}"), greatest(ceiling(steps.extent, depth), 1))
    first, inner = k_block.index * depth, place.inside(k_block)
    inside = Axis(steps.symbol, Simplifier(inner.ranges)(least(steps.extent - first, depth)))
    fold = rewrite_fold(operation.fold, Substitution({steps.symbol: first + steps.index}))
    part = replace(operation, reduced=(inside,), fold=fold)
    return nest([k_block], _tiles(inner, part, step, compare("lt", 0, k_block.index)))


def _tiles(place: Place, operation: Contract, step: Block, resumes: Expression = FALSE) -> Block:
    """`step` is what runs at each point of the reduced axes."""
    rows, columns, lanes = operation.rows, operation.columns, place.unit.width(operation.fold.value.type)

    def block_of_rows(_: Place, picks: Sequence[Substitution]) -> Block:
        folds = [rewrite_fold(operation.fold, pick) for pick in picks]
        epilogues = [rewrite_operation(Map((), operation.epilogue), pick) for pick in picks if operation.epilogue]
        epilogue = tuple(Stores(parts_of_operation(each)[2]) for each in epilogues)
        body = *nest(operation.reduced, step), Finish(tuple(fold.target for fold in folds), resumes, epilogue)
        tile = Folding(operation.reduced, terms_of(folds), body, columns.symbol, lanes, is_register_tile=True)
        tiles = (loop(columns, (tile,), lanes),)
        if not rows.extent.terms:
            return tiles
        # Clamped rows lie no constant distance apart. LLVM would find each one's address in the innermost loop.
        read = loads(*(part for fold in folds for part in (fold.value, fold.where)))
        return (
            Hoist((), tiles, tuple(x for x in read if rows.symbol in x.symbols and columns.symbol not in x.symbols)),
        )

    # Each row of a quantised product reads several tensors, and clamped rows would need a pointer into each.
    height = _block_height(place, operation)
    tail_height = max(2, height // 3) if dots_in(operation.fold.value) and height > 2 else None
    return jam_rows(place, rows, height, block_of_rows, tail_height)
