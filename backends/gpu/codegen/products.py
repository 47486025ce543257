"""Any contraction as a batch of matrix products, cut into the tiles that a block computes at once."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from akg.backends.gpu.codegen.accesses import contiguous_axis
from akg.backends.gpu.codegen.points import with_last
from akg.backends.gpu.codegen.scope import CudaScope
from akg.dsl.ir.expression import Axis, Expression, Load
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
        moved = Substitution(self.rows.positions() | self.columns.positions() | self.depth.positions())
        self.left, self.right = moved(operation.left), moved(operation.right)
        self.target = Load(operation.fold.target.tensor, tuple(map(moved, operation.fold.target.subscripts)))

    @contextmanager
    def tiles(self, scope: CudaScope) -> Iterator[CudaScope]:
        with ExitStack() as loops:
            for axis in (*self.batch, self.rows.tiles, self.columns.tiles):
                scope = loops.enter_context(scope.loop(axis))
            yield scope

    def store(self, scope: CudaScope, row: str, column: str, value: str) -> None:
        """Stores one result of the tile, unless it is padding."""
        places = {self.rows.actual(scope): row, self.columns.actual(scope): column}
        scope = scope.child()
        with scope.writer.when(*(f"{place} < {scope.index(axis.extent)}" for axis, place in places.items())):
            for axis, place in places.items():
                scope = scope.at(axis, place)
            scope.writer.line(f"{scope.element(self.target)} = {value};")
