"""Maps: neighbouring threads take neighbouring elements, and what lies across that passes through shared memory."""

from __future__ import annotations

from contextlib import ExitStack

from akg.backends.gpu.codegen.accesses import contiguous_axis, runs_along, unconditional
from akg.backends.gpu.codegen.points import THREAD, Box, in_widest_runs, run_of_points, with_last
from akg.backends.gpu.codegen.scope import CudaScope
from akg.dsl.ir.expression import Axis, Load, Tensor
from akg.dsl.ir.index import Symbol, ceiling, index, least
from akg.dsl.ir.kernel import Map, Store
from akg.dsl.ir.ranges import Simplifier
from akg.dsl.ir.traversal import Substitution, loads

_BANKS = 32  # the side of a transposed square; one more column puts each element of a column in its own bank
_SHORTEST_SIDE = 16  # a narrower transpose would leave most of the square empty
_MOST_SQUARES = 4


def emit_map(scope: CudaScope, operation: Map) -> None:
    targets, values = [store.target for store in operation.stores], [store.value for store in operation.stores]
    along = contiguous_axis(operation.axes, targets)
    wide = [axis for axis in operation.axes if scope.most(axis.extent) >= _SHORTEST_SIDE]
    distant = [n for n in unconditional(*values) if isinstance(n, Load) and n.tensor not in scope.block.on_chip]
    for across in wide if along in wide else ():
        assert along
        transposed = [
            n for n in distant if runs_along(n, across) and along.symbol in n.symbols and not runs_along(n, along)
        ]
        if transposed:
            return _transpose(scope, operation, along, across, transposed[:_MOST_SQUARES])
    return distribute(scope, operation, contiguous_axis(operation.axes, [*targets, *loads(*values)]))


def distribute(scope: CudaScope, operation: Map, along: Axis | None) -> None:
    """Shares the points out over the block, with consecutive threads along one axis."""
    values = [store.value for store in operation.stores]

    def emit(width: int) -> None:
        box = Box(scope, with_last(operation.axes, along), width)
        with (
            box.shared_out(scope.child(), THREAD, scope.block.threads) as first,
            run_of_points(first, box, values, operation.stores),
        ):
            pass

    in_widest_runs(scope, along, values, operation.stores, emit)


def window(scope: CudaScope, axis: Axis, size: int) -> tuple[Axis, Axis]:
    """Strip-mines an axis: a counter of strips of this size, and the axis within one of them."""
    counter = Axis(Symbol(f"{axis.symbol.name}.outer"), ceiling(axis.extent, size))
    length = Simplifier(scope.ranges.inside([counter]))(least(axis.extent - counter.index * size, size))
    return counter, Axis(Symbol(f"{axis.symbol.name}.inner"), length)


def _transpose(scope: CudaScope, operation: Map, along: Axis, across: Axis, transposed: list[Load]) -> None:
    (outer_row, row), (outer_column, column) = window(scope, across, _BANKS), window(scope, along, _BANKS)
    shift = Substitution(
        {across.symbol: outer_row.index * _BANKS + row.index, along.symbol: outer_column.index * _BANKS + column.index}
    )
    copies, offset = [], scope.block.scratch
    for number, load in enumerate(transposed):
        square = Tensor(f"{load.tensor.name}:square:{number}", load.type, (index(_BANKS), index(_BANKS + 1)))
        scope.block.place(square, offset)
        offset += square.bytes.constant
        copies.append(Store(Load(square, (column.index, row.index)), shift(load)))
    shift = Substitution(shift.values)
    shift.done.update({load: copy.target for load, copy in zip(transposed, copies, strict=True)})
    stores = tuple(
        Store(Load(store.target.tensor, tuple(map(shift, store.target.subscripts))), shift(store.value))
        for store in operation.stores
    )
    with ExitStack() as loops:
        for axis in (*(axis for axis in operation.axes if axis not in (along, across)), outer_row, outer_column):
            scope = loops.enter_context(scope.loop(axis))
        distribute(scope.child(), Map((column, row), tuple(copies)), row)
        scope.writer.barrier()
        distribute(scope.child(), Map((row, column), stores), column)
        scope.writer.barrier()
