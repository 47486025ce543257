"""How accesses meet the caches: steps between distant rows, and results that are too large to stay."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from akg.backends.cpu.loops import axes
from akg.backends.cpu.loops.addresses import flat, step_along, stride
from akg.backends.cpu.loops.ir import Block, Loop, Statement, Stores
from akg.backends.cpu.loops.place import Place, rewrite
from akg.backends.cpu.loops.rows import as_row
from akg.dsl.ir.expression import FALSE, TRUE, Axis, Expression, Load, Tensor, both, compare
from akg.dsl.ir.index import total
from akg.dsl.ir.kernel import Kernel, Map, Reduce, expressions_of, steps_in
from akg.dsl.ir.traversal import loads
from akg.dsl.target import Target

_FAR = 1024  # bytes between rows; hardware prefetchers stay within a page, which holds few such rows
# Reading several rows at once halves the speed of memory, on Zen 4, if they are this many bytes apart. Nearer ones
# still look like one stream to the prefetcher, and farther ones like several.
_CROWDED = range(257, 8192)
_LONG_ROW = 2048  # bytes; the partial lines at the ends of a streamed row are slow
_MOST_STREAMED = 4  # rows at once; with more, a line leaves the core before it is full
_ROOM = 0.7  # of the last cache: what a kernel can touch and still find there at its next call


def near_bytes(place: Place) -> int:
    """The size of the second-level cache."""
    return place.target.second_memory.bytes


def comes_from_afar(place: Place, load: Load) -> bool:
    is_large = place.ranges.highest(load.tensor.bytes) > near_bytes(place) * place.target.units
    return is_large and load.subscripts[0].is_pure


def has_long_stride(place: Place, load: Load, axis: Axis) -> bool:
    """Whether each step along the axis lands in a far-off row of a large tensor."""
    step = stride(load.subscripts[0], axis.symbol, 1)
    far = step is not None and (step.known is None or abs(step.known) * load.type.bytes >= _FAR)
    return far and place.ranges.highest(load.tensor.bytes) > near_bytes(place)


def _row_bytes(load: Load, rows: Axis) -> int:
    """A step that is not known is taken to be long."""
    step = step_along(load, rows)
    return _CROWDED.stop if step is None else abs(step) * load.type.bytes


def has_distant_rows(roots: axes.Roots, rows: Axis) -> bool:
    """Whether the rows lie so far apart that each is a stream of its own."""
    return any(_row_bytes(load, rows) >= _CROWDED.stop for load in loads(*roots))


def gains_side_by_side(place: Place, roots: axes.Roots, rows: Axis) -> bool:
    """Rows that are read together share the operands that they have in common, or keep several streams going."""
    shares = any(rows.symbol not in load.symbols for load in loads(*roots))
    is_crowded = any(comes_from_afar(place, load) and _row_bytes(load, rows) in _CROWDED for load in loads(*roots))
    return (shares or has_distant_rows(roots, rows)) and not is_crowded


def streams_panels(place: Place, operation: Reduce, panels: Axis, columns: Axis) -> bool:
    """Whether it reads a large weight once, where each point of `panels` has a long panel of `columns`."""
    unit, [fold, *_] = place.target.matrix, operation.folds
    if not (unit and columns in operation.axes and columns.extent.known == unit.columns and fold.where is TRUE):
        return False
    return any(
        comes_from_afar(place, load)
        and step_along(load, columns) == 1
        and (step_along(load, panels) or 0) * load.type.bytes >= _FAR
        and all(axis.symbol in load.symbols for axis in operation.reduced)
        for load in loads(fold.value)
    )


def streamed_tensors(target: Target, kernel: Kernel, tensors: Sequence[Tensor]) -> dict[Tensor, Expression]:
    """The large tensors that the kernel only writes, each with whether the kernel would flush the last cache anyway."""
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
    return {tensor: test for tensor, test in tests.items() if test is not FALSE}


def stream_long_rows(block: Block, place: Place) -> Block:
    """Marks the stores that fill whole lines, which may therefore go straight to memory."""

    def mark(statement: Statement, place: Place) -> Block | None:
        if not (isinstance(statement, Loop) and (row := as_row(statement))) or len(row.stores) > _MOST_STREAMED:
            return None
        row_bytes = axes.length(place, statement.axis) * min(store.target.type.bytes for store in row.stores)
        return (replace(statement, body=(Stores(row.stores, streaming=row_bytes >= _LONG_ROW),)),)

    return rewrite(block, place, mark)
