"""Any contraction as a batch of matrix products, cut into the tiles that a block computes at once."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from akg.backends.gpu.codegen.accesses import contiguous_axis
from akg.backends.gpu.codegen.points import with_last
from akg.backends.gpu.codegen.scope import CudaScope
from akg.dsl.ir.expression import Axis, Expression, Load, Reduction
from akg.dsl.ir.index import Index, Symbol, ceiling, index, least
from akg.dsl.ir.kernel import Contract
from akg.dsl.ir.ranges import Simplifier
from akg.dsl.ir.traversal import Substitution, loads

THREADS = 256


@dataclass(frozen=True)
class Side:
    """The rows, columns or depth of a product: some axes taken as one, and cut into tiles."""

    axes: tuple[Axis, ...]
    length: Index
    size: int
    tiles: Axis
    within: Symbol

    @classmethod
    def of(cls, scope: CudaScope, name: str, axes: Sequence[Axis], size: int) -> Side:
        length = scope.count(axis.extent for axis in axes)
        return cls(tuple(axes), length, size, Axis(Symbol(f"{name}:tile"), ceiling(length, size)), Symbol(f"{name}:"))

    @property
    def rest(self) -> Index:
        """The points from the start of the tile to the end of the side."""
        return self.length - self.tiles.index * self.size

    @property
    def padded(self) -> Axis:
        return Axis(self.within, index(self.size))

    def actual(self, scope: CudaScope) -> Axis:
        return Axis(self.within, Simplifier(scope.ranges)(least(self.rest, self.size)))

    def positions(self) -> dict[Symbol, Index]:
        number, positions = self.tiles.index * self.size + index(self.within), {}
        for axis in reversed(self.axes[1:]):
            positions[axis.symbol], number = number % axis.extent, number // axis.extent
        return positions | {axis.symbol: number for axis in self.axes[:1]}


def outer_axes(operation: Contract) -> tuple[list[Axis], list[Axis]]:
    """The axes that only the left operand varies along, and those for the right."""

    def only(mine: Expression, other: Expression, named: Axis) -> list[Axis]:
        axes = [a for a in operation.axes if a is named or a.symbol in mine.symbols - other.symbols]
        return with_last(axes, contiguous_axis(axes, loads(mine)))

    left, right = operation.left, operation.right
    return only(left, right, operation.rows), only(right, left, operation.columns)


class Product:
    """A Contract whose expressions are in terms of its three sides."""

    def __init__(self, scope: CudaScope, operation: Contract, rows: int, columns: int, depth: int) -> None:
        down, across = outer_axes(operation)
        self.batch = [axis for axis in operation.axes if axis not in down + across]
        self.rows, self.columns = Side.of(scope, "row", down, rows), Side.of(scope, "column", across, columns)
        self.depth = Side.of(scope, "depth", operation.reduced, depth)
        fold, outer = operation.fold, self.rows.positions() | self.columns.positions()
        self.moved = moved = Substitution(outer | self.depth.positions())
        self.whole = Reduction(fold.kind, operation.reduced, Substitution(outer)(fold.value), fold.where)
        self.target = Load(operation.fold.target.tensor, tuple(map(moved, operation.fold.target.subscripts)))

    def contiguous_side(self, operand: Expression, side: Side) -> Side:
        """Which runs along memory in one of the Contract's own operands: its side, or the depth."""
        along = contiguous_axis([*side.axes, *self.depth.axes], loads(operand))
        return side if along in side.axes else self.depth

    @contextmanager
    def tiles(self, scope: CudaScope) -> Iterator[CudaScope]:
        with ExitStack() as loops:
            for axis in (*self.batch, self.rows.tiles, self.columns.tiles):
                scope = loops.enter_context(scope.loop(axis))
            yield scope

    def store(self, scope: CudaScope, row: str, column: str, value: str) -> None:
        """Stores one result of the tile, unless it is padding."""
        with self._result(scope, row, column) as point:
            scope.writer.line(f"{point.element(self.target)} = {value};")

    def compute_alone(self, scope: CudaScope, row: str, column: str) -> None:
        """The same, for a result that this thread works out from the operands, with no staging."""
        with self._result(scope, row, column) as point:
            scope.writer.line(f"{point.element(self.target)} = {point.values([self.whole])[0]};")

    @contextmanager
    def _result(self, scope: CudaScope, row: str, column: str) -> Iterator[CudaScope]:
        places = {self.rows.actual(scope): row, self.columns.actual(scope): column}
        scope = scope.child()
        with scope.writer.when(*(f"{place} < {scope.index(axis.extent)}" for axis, place in places.items())):
            for axis, place in places.items():
                scope = scope.at(axis, place)
            yield scope
