"""Helps the caches: spots steps between distant rows, streams results too large to stay, and fetches the next tile."""

from __future__ import annotations

import math
from collections.abc import Sequence

from akg.backends.cpu.builder import LlvmValue, Variable
from akg.backends.cpu.codegen import loops
from akg.backends.cpu.codegen.access import LINE
from akg.backends.cpu.codegen.addresses import flat, stride
from akg.backends.cpu.codegen.scope import LoopScope
from akg.dsl.ir.expression import FALSE, TRUE, Axis, Load, Tensor, both, compare
from akg.dsl.ir.index import ZERO, ceiling, greatest, total, volume
from akg.dsl.ir.kernel import Contract, Kernel, Map, Operation, Reduce, box_of, expressions_of, steps_in
from akg.dsl.ir.ranges import is_pure
from akg.dsl.ir.traversal import Substitution, loads
from akg.dsl.ir.types import Type
from akg.dsl.ir.words import dots_in

_FAR = 1024  # bytes between rows; hardware prefetchers stay within a page, which holds few such rows
# Reading several rows at once halves the speed of memory, on Zen 4, if they are this many bytes apart. Nearer ones
# still look like one stream to the prefetcher, and farther ones like several.
_CROWDED = range(257, 8192)
_LONG_ROW = 2048  # bytes; the partial lines at the ends of a streamed row are slow
_ROOM = 0.7  # of the last cache: what a kernel can touch and still find there at its next call
_MOST_PASSES = 64  # over one tile of weights; beyond this, the wait for them hardly shows
_AHEAD = 512  # bytes of a panel
_BUSY = 12  # instructions for each vector; a lighter pass is itself waiting for memory


def near_bytes(scope: LoopScope) -> int:
    """The size of the second-level cache."""
    return scope.frame.target.second_memory.bytes


def has_long_stride(scope: LoopScope, load: Load, axis: Axis) -> bool:
    """Whether each step along the axis lands in a far-off row of a large tensor."""
    step = stride(load.subscripts[0], axis.symbol, 1)
    far = step is not None and (step.known is None or abs(step.known) * load.type.bytes >= _FAR)
    return far and scope.ranges.highest(load.tensor.bytes) > near_bytes(scope)


def _row_bytes(load: Load, rows: Axis) -> int:
    """A step that is not known is taken to be long."""
    step = loops.step_along(load, rows)
    return _CROWDED.stop if step is None else abs(step) * load.type.bytes


def has_distant_rows(roots: loops.Roots, rows: Axis) -> bool:
    """Whether the rows lie so far apart that each is a stream of its own."""
    return any(_row_bytes(load, rows) >= _CROWDED.stop for load in loads(*roots))


def gains_side_by_side(scope: LoopScope, roots: loops.Roots, rows: Axis) -> bool:
    """Rows that are read together share the operands that they have in common, or keep several streams going."""
    shares = any(rows.symbol not in load.symbols for load in loads(*roots))
    is_crowded = any(_comes_from_afar(scope, load) and _row_bytes(load, rows) in _CROWDED for load in loads(*roots))
    return (shares or has_distant_rows(roots, rows)) and not is_crowded


def streamed_tensors(scope: LoopScope, kernel: Kernel, tensors: Sequence[Tensor]) -> dict[Tensor, LlvmValue]:
    """The large tensors that the kernel only writes, each with whether the kernel would flush the last cache anyway."""
    target = scope.frame.target
    if "sse2" not in target.features:
        return {}
    read: set[Tensor] = set()
    for step in steps_in([kernel]):
        evaluated = expressions_of(step)
        if isinstance(step, Map):
            evaluated = [part for store in step.stores for part in (store.value, *store.target.subscripts)]
        read.update(flat(load.tensor) for load in loads(*evaluated))
    room = int(target.memories[-1].bytes * target.units * _ROOM)
    overflows = compare("lt", room, total(tensor.bytes for tensor in tensors))
    tests = {t: both(overflows, compare("lt", room // 4, t.bytes)) for t in tensors if t not in read}
    return {tensor: scope.values([test])[0] for tensor, test in tests.items() if test is not FALSE}


def overlap_fetches(scope: LoopScope, operations: Sequence[Operation], counter: Axis) -> dict[Operation, list[Load]]:
    """What a pass that is busy computing fetches at each of its points, for the earlier passes of the next tile."""
    if len(operations) < 2 or any(isinstance(operation, Contract) for operation in operations):
        return {}
    busiest = max(operations, key=lambda each: _points(scope, each) * loops.weight(expressions_of(each)))
    own = box_of(busiest)
    wanted: dict[Tensor, Load] = {}
    for operation in operations[: operations.index(busiest)]:
        if [axis.extent for axis in box_of(operation)] == [axis.extent for axis in own]:
            there = {theirs.symbol: mine.index for theirs, mine in zip(box_of(operation), own, strict=True)}
            move = Substitution(there | {counter.symbol: counter.index + 1})
            moving = [load for load in loads(*expressions_of(operation)) if counter.symbol in load.symbols]
            wanted |= {
                load.tensor: Load(load.tensor, (move(load.subscripts[0]),))
                for load in moving
                if _comes_from_afar(scope, load)
            }
    fits = _points(scope, busiest) * sum(tensor.type.bytes for tensor in wanted) <= near_bytes(scope) / 2
    return {busiest: list(wanted.values())} if fits and loops.weight(expressions_of(busiest)) >= _BUSY else {}


def _points(scope: LoopScope, operation: Operation) -> int:
    return math.prod(loops.length(axis, scope.ranges) for axis in box_of(operation))


def _comes_from_afar(scope: LoopScope, load: Load) -> bool:
    large = scope.ranges.highest(load.tensor.bytes) > near_bytes(scope) * scope.frame.target.units
    return large and is_pure(load.subscripts[0])


def streams_panels(scope: LoopScope, operation: Reduce, panels: Axis, columns: Axis) -> bool:
    """Whether it reads a large weight once, where each point of `panels` has a long panel of `columns`."""
    unit, [fold, *_] = scope.frame.target.matrix, operation.folds
    if not (unit and columns in operation.axes and columns.extent.known == unit.columns and fold.where is TRUE):
        return False
    return any(
        _comes_from_afar(scope, load)
        and loops.step_along(load, columns) == 1
        and (loops.step_along(load, panels) or 0) * load.type.bytes >= _FAR
        and all(axis.symbol in load.symbols for axis in operation.reduced)
        for load in loads(fold.value)
    )


def emit_fetches(scope: LoopScope) -> None:
    """Asks for the lines of the scope's lanes in each of its `fetches`. A prefetch never faults."""
    for load in scope.fetches if scope.across else ():
        step = stride(load.subscripts[0], scope.across, scope.lanes.width)
        if step and step.known == 1 and load.symbols <= scope.symbols.keys():
            for offset in range(0, scope.lanes.width * load.type.bytes, LINE):
                _prefetch(scope.address(load).offset(offset))


def prefetch_next_panels(scope: LoopScope, operation: Contract, block_height: int) -> loops.Body | None:
    """What each step of a contraction emits to fetch the next tile's packed weights, spread over this tile's time.

    Otherwise the first block of rows waits for memory, and the other blocks leave the memory idle.
    """
    right, unit, own = operation.right, scope.frame.target.matrix, {axis.symbol: ZERO for axis in box_of(operation)}
    if not (unit and isinstance(right, Load) and is_pure(right.subscripts[0])):
        return None
    width, start = unit.width(operation.fold.value.type), Substitution(own)(right.subscripts[0])
    sharing = [axis for axis in operation.axes if axis not in (operation.rows, operation.columns)]
    words = 1 + max(  # that each step reads of a column
        ((load.subscripts[0] - right.subscripts[0]).known or 0) // width
        for load in loads(operation.fold.value)
        if load.tensor is right.tensor
    )
    is_in_panels = loops.step_along(right, operation.reduced[-1]) == words * width and right.tensor.bytes.known
    if not (is_in_panels and start.terms) or any(axis.symbol in right.symbols for axis in sharing):
        return None
    passes = volume([ceiling(operation.rows.extent, block_height), *(axis.extent for axis in sharing)])
    if scope.ranges.lowest(passes) > _MOST_PASSES or scope.ranges.highest(passes) <= 1:
        return None
    length = volume(axis.extent for axis in (operation.columns, *operation.reduced)) * words
    step, count = words * width * right.type.bytes, scope.index(greatest(passes, 1))
    advance = (count + (step - 1)).binary(count, "udiv")
    cursor = Variable(scope.address(Load(right.tensor, (start + length,))))

    def emit(step: LoopScope) -> None:
        _prefetch(address := cursor.get())
        cursor.set(address.offset(advance))

    return emit


def prefetch_next_steps(scope: LoopScope, operation: Contract) -> loops.Body | None:
    """What each step of a quantised product emits to bring its weights into the first-level cache, if they outgrow it.

    That gained 3 to 6% on Ice Lake, and lost 5% where they fit.
    """
    right, target = operation.right, scope.frame.target
    if not (isinstance(right, Load) and 0 < len(dots_in(operation.fold.value)) <= 2 and target.vector_bytes >= LINE):
        return None
    points = math.prod(loops.length(axis, scope.ranges) for axis in (operation.columns, *operation.reduced))
    if points * right.type.bytes <= target.memories[0].bytes:
        return None

    def emit(step: LoopScope) -> None:
        for offset in range(0, step.lanes.width * right.type.bytes, LINE):
            _prefetch(step.address(right).offset(_AHEAD + offset), level=1)

    return emit


def _prefetch(address: LlvmValue, level: int = 2) -> None:
    read, locality, data = (address.function.constant(n, Type.I32) for n in (0, 4 - level, 1))
    address.function.run("llvm.prefetch.p0", address, read, locality, data)


def writes_whole_lines(scope: LoopScope, row: Map) -> bool:
    """Whether the row is long, and few enough lines are open at once for the core to fill each before it leaves."""
    size = min(store.target.type.bytes for store in row.stores)
    return loops.length(row.axes[0], scope.ranges) * size >= _LONG_ROW and len(row.stores) <= 4
