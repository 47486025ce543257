"""Asks for memory while the core is busy computing: the next tile's inputs, and the next panels of a weight."""

from __future__ import annotations

from collections.abc import Sequence

from akg.backends.cpu.loops import axes
from akg.backends.cpu.loops.addresses import LINE, step_along, stride
from akg.backends.cpu.loops.ir import Accumulate, Block, Point, Prefetch, PrefetchStream, Statement, Stores
from akg.backends.cpu.loops.place import Place, rewrite, rewrite_body
from akg.backends.cpu.loops.traffic import comes_from_afar, near_bytes
from akg.dsl.ir.expression import Axis, Load, Tensor
from akg.dsl.ir.index import ONE, ZERO, ceiling, greatest, volume
from akg.dsl.ir.kernel import Contract, Operation, box_of, expressions_of
from akg.dsl.ir.traversal import Substitution, loads
from akg.dsl.ir.words import dots_in, has_several_words

_MOST_PASSES = 64  # over one tile of weights; beyond this, the wait for them hardly shows
_AHEAD = 512  # bytes of a panel
_BUSY = 12  # instructions for each vector; a lighter pass is itself waiting for memory, if it needs any


def next_tile(place: Place, operations: Sequence[Operation], counter: Axis) -> dict[Operation, list[Load]]:
    """What a pass that is busy computing fetches at each of its points, for the earlier passes of the next tile."""
    if len(operations) < 2 or any(isinstance(operation, Contract) for operation in operations):
        return {}
    busiest = max(operations, key=lambda each: axes.points(place, box_of(each)) * axes.weight(expressions_of(each)))
    own = box_of(busiest)
    wanted: dict[Tensor, Load] = {}
    for operation in operations[: operations.index(busiest)]:
        if [axis.extent for axis in box_of(operation)] == [axis.extent for axis in own]:
            there = {theirs.symbol: mine.index for theirs, mine in zip(box_of(operation), own, strict=True)}
            move = Substitution(there | {counter.symbol: counter.index + 1})
            for load in loads(*expressions_of(operation)):
                if counter.symbol in load.symbols and comes_from_afar(place, load):
                    wanted[load.tensor] = Load(load.tensor, (move(load.subscripts[0]),))
    fits = axes.points(place, own) * sum(tensor.type.bytes for tensor in wanted) <= near_bytes(place) / 2
    far = [load.tensor for load in loads(*expressions_of(busiest)) if comes_from_afar(place, load)]
    leaves_memory_idle = axes.weight(expressions_of(busiest)) >= _BUSY or wanted.keys() >= set(far)
    return {busiest: list(wanted.values())} if fits and leaves_memory_idle else {}


def add_prefetches(block: Block, place: Place, elements: Sequence[Load]) -> Block:
    """Each vector asks for those of the elements that are contiguous along its lanes."""

    def in_vector(vector: Statement, place: Place) -> Block | None:
        if not (isinstance(vector, Point) and vector.lanes > 1):
            return None
        contiguous = [x for x in elements if stride(x.subscripts[0], vector.axis.symbol, vector.lanes) is ONE]

        def prefetch(statement: Statement, place: Place) -> Block | None:
            if isinstance(statement, Stores | Accumulate):
                return *(Prefetch(element) for element in contiguous if element.symbols <= place.bound), statement
            return None

        return (rewrite_body(vector, place, prefetch),)

    return rewrite(block, place, in_vector) if elements else block


def next_panels(place: Place, operation: Contract, block_height: int) -> PrefetchStream | None:
    """The stream, still with no body, that fetches the next tile's packed weights, spread over this tile's steps.

    Otherwise the first block of rows waits for memory, and the other blocks leave the memory idle.
    """
    right, own = operation.right, {axis.symbol: ZERO for axis in box_of(operation)}
    if not (isinstance(right, Load) and right.subscripts[0].is_pure):
        return None
    width, start = place.unit.width(operation.fold.value.type), Substitution(own)(right.subscripts[0])
    sharing = [axis for axis in operation.axes if axis not in (operation.rows, operation.columns)]
    words = 1 + max(  # that each step reads of a column
        ((load.subscripts[0] - right.subscripts[0]).known or 0) // width
        for load in loads(operation.fold.value)
        if load.tensor is right.tensor
    )
    is_in_panels = step_along(right, operation.reduced[-1]) == words * width and right.tensor.bytes.known
    if not (is_in_panels and start.terms) or any(axis.symbol in right.symbols for axis in sharing):
        return None
    passes = volume([ceiling(operation.rows.extent, block_height), *(axis.extent for axis in sharing)])
    if place.ranges.lowest(passes) > _MOST_PASSES or place.ranges.highest(passes) <= 1:
        return None
    length = volume(axis.extent for axis in (operation.columns, *operation.reduced)) * words
    step, count = words * width * right.type.bytes, greatest(passes, 1)
    return PrefetchStream(Load(right.tensor, (start + length,)), (count + (step - 1)) // count, ())


def next_steps(place: Place, operation: Contract) -> Block:
    """What each step of a quantised product does to bring its weights into the first-level cache, if they outgrow it.

    That gained 3 to 6% on Ice Lake, and lost 5% where they fit.
    """
    right, value, target = operation.right, operation.fold.value, place.target
    if not (isinstance(right, Load) and dots_in(value) and not has_several_words(value)) or target.vector_bytes < LINE:
        return ()
    size = axes.points(place, (operation.columns, *operation.reduced)) * right.type.bytes
    return (Prefetch(right, level=1, ahead=_AHEAD),) if size > target.memories[0].bytes else ()
